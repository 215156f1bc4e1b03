#include "daemon/store/repair.h"

#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "daemon/store/database.h"
#include "daemon/store/database_open.h"
#include "daemon/store/log_rescue.h"
#include "daemon/store/schema.h"
#include "daemon/store/watermark.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define COPY_FILE "restoring.db"

enum { FIRST_VERSION_WITH_IDENTITY = 2 };

/* A cluster hands its claims again to a state that it recognises, and this one may have forgotten them. */
static char *script_to_start_anew(int64_t version) {
    return memory_format(
        "UPDATE history SET highest_removed_id = max(highest_removed_id, %" PRId64 "); %s", watermark_read().highest_id,
        version < FIRST_VERSION_WITH_IDENTITY ? "" : "UPDATE vitals SET identity = lower(hex(randomblob(16)))");
}

void repair_accept_loss(int64_t (*doubt_jobs)(int64_t highest_id)) {
    database_open(true);
    if (!watermark_lost_commits()) {
        database_close();
        log_message(LOG_NOTICE, "nothing is missing from %s, so nothing was changed", site.state_folder);
        return;
    }
    database_begin();
    char *script = script_to_start_anew(SCHEMA_VERSION);
    database_execute(script);
    free(script);
    int64_t doubted = doubt_jobs(watermark_has_lost_claims() ? watermark_read().highest_claimed_id : 0);
    watermark_advance();
    if (!database_commit())
        log_fatal("the disk of %s is full; free some space, and try again", site.state_folder);
    watermark_save();
    database_close();
    log_message(LOG_NOTICE, "the loss is accepted, and jobd can be started; new ids begin at %" PRId64,
                watermark_read().highest_id + 1);
    if (doubted)
        log_message(LOG_WARNING,
                    "%" PRId64 " unfinished jobs may have started in the part that was lost. Unless a runner knows "
                    "better they will be `interrupted`, and `jobctl retry` runs them again",
                    doubted);
}

static void remove_copy(void) {
    unlink(COPY_FILE);
    unlink(COPY_FILE "-wal");
}

static _Noreturn void refuse_backup(const char *backup, const char *fault, const char *detail) {
    remove_copy();
    log_fatal("%s %s%s. Nothing has been changed.", backup, fault, detail);
}

/* Returns the size, or -1 with errno set. */
static int64_t copy_file(const char *from, const char *to) {
    int source = open(from, O_RDONLY | O_CLOEXEC);
    int copy = source < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    static char chunk[256 * KIB];
    int64_t size = 0;
    ssize_t count = copy < 0 ? -1 : read(source, chunk, sizeof chunk);
    for (; count > 0; count = read(source, chunk, sizeof chunk)) {
        errno = ENOSPC; /* for a short write */
        if (write(copy, chunk, (size_t)count) != count)
            break;
        size += count;
    }
    size = count == 0 && fsync(copy) == 0 ? size : -1;
    int cause = errno;
    if (copy >= 0)
        close(copy);
    if (source >= 0)
        close(source);
    errno = cause;
    return size;
}

/* The backup itself is only read. A state that was put aside has a log beside its database. */
static void copy_backup(const char *backup) {
    char *log = memory_format("%s-wal", backup);
    remove_copy();
    int64_t size = copy_file(backup, COPY_FILE);
    if (size < 0 || (access(log, F_OK) == 0 && copy_file(log, COPY_FILE "-wal") < 0))
        refuse_backup(backup, "is not restored, since jobd cannot read or copy it: ", strerrordesc_np(errno));
    if (!size)
        refuse_backup(backup, "is empty", "");
    free(log);
}

static int keep_first_value(void *out, int count, char **values, char **names) {
    (void)count, (void)names;
    buffer_add_text(out, values[0] ? values[0] : "");
    return SQLITE_OK;
}

/* The caller frees the text. */
static char *ask_copy(sqlite3 *copy, const char *backup, const char *script) {
    buffer answer = {0};
    buffer_reserve(&answer, 0);
    if (sqlite3_exec(copy, script, keep_first_value, &answer, NULL) != SQLITE_OK)
        refuse_backup(backup, "is damaged, or cannot be checked: ", sqlite3_errmsg(copy));
    return answer.data;
}

static int64_t ask_copy_for_number(sqlite3 *copy, const char *backup, const char *script) {
    char *answer = ask_copy(copy, backup, script);
    int64_t number = strtoll(answer, NULL, 10);
    free(answer);
    return number;
}

static void check_and_prepare_copy(const char *backup) {
    sqlite3 *copy;
    sqlite3_open_v2(COPY_FILE, &copy, SQLITE_OPEN_READWRITE, NULL);
    free(ask_copy(copy, backup, "PRAGMA locking_mode = EXCLUSIVE"));
    int64_t version = ask_copy_for_number(copy, backup, "PRAGMA user_version");
    if (version < 1 || ask_copy_for_number(copy, backup, "PRAGMA application_id") != SCHEMA_APPLICATION_ID)
        refuse_backup(backup, "is not a jobd database", "");
    if (version > SCHEMA_VERSION)
        refuse_backup(backup, "was written by a newer jobd", "; upgrade this one");
    char *verdict = ask_copy(copy, backup, "PRAGMA integrity_check(1)");
    if (strcmp(verdict, "ok") != 0)
        refuse_backup(backup, "is damaged: ", verdict);
    free(verdict);
    char *script = script_to_start_anew(version);
    free(ask_copy(copy, backup, script));
    free(script);
    free(ask_copy(copy, backup, "PRAGMA wal_checkpoint"));
    sqlite3_close(copy);
}

static void move_aside(const char *name, const char *folder) {
    char *path = memory_format("%s/%s", folder, name);
    if (rename(name, path) < 0 && errno != ENOENT)
        log_fatal("cannot move %s/%s aside: %m", site.state_folder, name);
    free(path);
}

void repair_restore(const char *backup, void (*before_swap)(void)) {
    copy_backup(backup);
    check_and_prepare_copy(backup);
    char aside[64];
    struct tm now;
    strftime(aside, sizeof aside, "before-restore-%Y%m%d-%H%M%S-XXXXXX", localtime_r(&(time_t){time(NULL)}, &now));
    if (!mkdtemp(aside))
        refuse_backup(backup, "is not restored, since the old state cannot be put aside: ", strerrordesc_np(errno));
    before_swap();
    /* The database goes first and the runners' folder last: a daemon refuses a state that has only the second. */
    static const char *const parts[] = {DATABASE_FILE, DATABASE_LOG_FILE, LOG_RESCUE_FILE, OUTPUT_FOLDER,
                                        WATERMARK_FILE};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        move_aside(parts[i], aside);
    if (!paths_sync(aside) || !paths_sync(".") || rename(COPY_FILE, DATABASE_FILE) < 0 || !paths_sync("."))
        log_fatal("cannot put %s/" COPY_FILE " in place: %m", site.state_folder);
    move_aside(RUNNERS_FOLDER, aside);
    if (rmdir(aside) == 0)
        log_message(LOG_NOTICE, "restored %s", backup);
    else
        log_message(LOG_NOTICE, "restored %s; the state before that is in %s/%s", backup, site.state_folder, aside);
}
