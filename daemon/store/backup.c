#include "daemon/store/backup.h"

#include "daemon/store/database.h"
#include "proto/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAGES_A_STEP = 512 };

struct backup {
    char *path;
    char *partial_path;
    int fd;
    sqlite3 *copy;
    sqlite3_backup *progress;
    int result;
};

static int open_folder_of(const char *path) {
    char *copy = memory_string(path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(copy);
    return fd;
}

static bool check_destination(const char *path, problem *why) {
    struct stat there;
    struct stat state;
    if (*path != '/')
        return FAIL_BAD(why, "path: must be absolute");
    if (lstat(path, &there) == 0 && !S_ISREG(there.st_mode))
        return FAIL_BAD(why, "%s exists and is not a plain file; name a file for the backup", path);
    int folder = open_folder_of(path);
    if (folder < 0)
        return FAIL_BAD(why, "cannot write %s: %m", path);
    bool is_state = fstat(folder, &there) == 0 && stat(".", &state) == 0 && there.st_dev == state.st_dev &&
                    there.st_ino == state.st_ino;
    close(folder);
    return !is_state || FAIL_BAD(why, "%s is in the daemon's state folder; put the backup elsewhere", path);
}

backup *backup_create(const char *path, problem *why) {
    if (!check_destination(path, why))
        return NULL;
    char *partial_path = memory_format("%s.XXXXXX", path);
    int fd = mkostemp(partial_path, O_CLOEXEC);
    if (fd < 0) {
        problem_set(why, PROBLEM_BAD_REQUEST, "cannot write %s: %m", path);
        free(partial_path);
        return NULL;
    }
    backup *self = memory_zeroed(sizeof *self);
    *self = (backup){.path = memory_string(path), .partial_path = partial_path, .fd = fd};
    self->result = sqlite3_open_v2(partial_path, &self->copy, SQLITE_OPEN_READWRITE, NULL);
    if (self->result == SQLITE_OK)
        self->result =
            sqlite3_exec(self->copy, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF", NULL, NULL, NULL);
    return self;
}

bool backup_has_more(const backup *self) {
    return self->result == SQLITE_OK;
}

void backup_step(backup *self) {
    if (!self->progress)
        self->progress = sqlite3_backup_init(self->copy, "main", database_handle(), "main");
    self->result = self->progress ? sqlite3_backup_step(self->progress, PAGES_A_STEP) : SQLITE_NOMEM;
    if (self->result != SQLITE_OK)
        sqlite3_backup_finish(self->progress);
}

static bool publish(const backup *self, problem *why) {
    if (self->result != SQLITE_DONE)
        return FAIL(why, PROBLEM_STORAGE, "cannot write %s: %s", self->path, sqlite3_errstr(self->result));
    int folder = open_folder_of(self->path);
    char *old_log = memory_format("%s-wal", self->path); /* SQLite would lay it over the new file */
    bool published = (fsync(self->fd) == 0 && rename(self->partial_path, self->path) == 0 &&
                      (unlink(old_log) == 0 || errno == ENOENT) && fsync(folder) == 0) ||
                     FAIL(why, PROBLEM_STORAGE, "cannot write %s: %m", self->path);
    free(old_log);
    if (folder >= 0)
        close(folder);
    return published;
}

bool backup_finish(backup *self, problem *why) {
    sqlite3_close(self->copy);
    bool published = publish(self, why);
    if (!published)
        unlink(self->partial_path);
    close(self->fd);
    free(self->partial_path);
    free(self->path);
    free(self);
    return published;
}
