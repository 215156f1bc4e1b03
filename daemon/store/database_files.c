#include "daemon/store/database_files.h"

#include "daemon/os/active_config.h"
#include "daemon/os/free_space.h"
#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "daemon/store/database.h"
#include "proto/base/memory.h"
#include "proto/base/units.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    CHECKPOINT_PAGES = 250,
    USUAL_LOG_SIZE = 1100 * KIB,
    LARGEST_KEPT_LOG = 16 * MIB,
    GROWTH_STEP = 32 * KIB,
    LEAST_PAGES_WORTH_A_REWRITE = 32,
};

typedef struct {
    char *path;
    struct statx as_opened;
} watched_file;

static watched_file main_file;
static watched_file log_file;
static int64_t page_size;
static int64_t main_size;
static int log_pages;
static int last_commit_pages;
static bool needs_checkpoint;

static int64_t size_of(int which_file) {
    sqlite3_file *file = database_file(which_file);
    sqlite3_int64 size = 0;
    if (file)
        file->pMethods->xFileSize(file, &size);
    return size;
}

static int note_commit(void *unused, sqlite3 *connection, const char *name, int pages) {
    (void)unused, (void)connection, (void)name;
    last_commit_pages = pages - log_pages;
    log_pages = pages;
    needs_checkpoint = true;
    return SQLITE_OK;
}

/* Not the times: once those were asked for, newer kernels update them with every write. */
static bool look_at(const watched_file *self, struct statx *out) {
    return statx(AT_FDCWD, self->path, 0, STATX_INO | STATX_SIZE, out) == 0;
}

static void watch(watched_file *self, const char *name) {
    free(self->path);
    self->path = memory_format("%s/%s", site.state_folder, name);
    look_at(self, &self->as_opened);
}

static void limit_log(int size) {
    char pragma[48];
    snprintf(pragma, sizeof pragma, "PRAGMA journal_size_limit = %d", size);
    database_execute(pragma);
}

void database_files_init(void) {
    watch(&main_file, DATABASE_FILE);
    watch(&log_file, DATABASE_LOG_FILE);
    page_size = sql_value(sql("PRAGMA page_size", ""));
    main_size = size_of(SQLITE_FCNTL_FILE_POINTER);
    needs_checkpoint = true;
    sqlite3_file_control(database_handle(), "main", SQLITE_FCNTL_CHUNK_SIZE, &(int){GROWTH_STEP});
    limit_log(LARGEST_KEPT_LOG);
    /* In place of the automatic checkpoint, which would delay replies and hide its errors. */
    sqlite3_wal_hook(database_handle(), note_commit, NULL);
}

static bool check_in_place(const watched_file *self, int64_t least_size, problem *why) {
    struct statx now;
    const struct statx *before = &self->as_opened;
    bool is_gone = !look_at(self, &now) || now.stx_ino != before->stx_ino ||
                   now.stx_dev_major != before->stx_dev_major || now.stx_dev_minor != before->stx_dev_minor;
    if (is_gone && active_config_source.is_state_temporary)
        log_fatal("%s has been removed. Exiting; the next start makes a new state.", self->path);
    if (is_gone)
        return FAIL(why, PROBLEM_STORAGE,
                    "%s has been removed, moved or replaced, so nothing can be stored; `jobctl backup FILE` saves what "
                    "the daemon holds. Then restart it, after `jobd --restore FILE` if the database itself is gone",
                    self->path);
    if ((int64_t)now.stx_size < least_size)
        log_fatal("%s has been cut short. Exiting; the next start tells what is missing.", self->path);
    return true;
}

bool database_files_check(problem *why) {
    return check_in_place(&main_file, main_size, why) && check_in_place(&log_file, log_pages * page_size, why);
}

bool database_files_grow(int64_t margin) {
    sqlite3_int64 needed = sql_value(sql("PRAGMA page_count", "")) * page_size;
    if (needed <= main_size)
        return true;
    if (margin && free_space_measure().bytes < needed - main_size + margin)
        return false;
    sqlite3_file *file = database_file(SQLITE_FCNTL_FILE_POINTER);
    if (file->pMethods->xFileControl(file, SQLITE_FCNTL_SIZE_HINT, &needed) != SQLITE_OK) {
        if (size_of(SQLITE_FCNTL_FILE_POINTER) > main_size)
            file->pMethods->xTruncate(file, main_size);
        return false;
    }
    main_size = size_of(SQLITE_FCNTL_FILE_POINTER);
    return true;
}

/* A sync that lengthens a file also takes twice as long. SQLite reads the log only up to the first frame that is not
 * valid. */
void database_files_lengthen_log(void) {
    static const char zeros[4096];
    sqlite3_file *log = database_file(SQLITE_FCNTL_JOURNAL_POINTER);
    int64_t size = size_of(SQLITE_FCNTL_JOURNAL_POINTER);
    int64_t wanted =
        MIN(USUAL_LOG_SIZE, size + MIN(free_space_measure().bytes / 2, USUAL_LOG_SIZE)); /* results need some of it */
    while (log && size < wanted && log->pMethods->xWrite(log, zeros, sizeof zeros, size) == SQLITE_OK)
        size += (int64_t)sizeof zeros;
}

static void checkpoint(void) {
    log_pages = 0;
    needs_checkpoint = !database_checkpoint();
    main_size = size_of(SQLITE_FCNTL_FILE_POINTER);
}

static bool is_log_long(void) {
    return size_of(SQLITE_FCNTL_JOURNAL_POINTER) > USUAL_LOG_SIZE;
}

void database_files_shrink(void) {
    if (needs_checkpoint)
        checkpoint();
    if (needs_checkpoint || !is_log_long())
        return;
    /* Only the first commit after a checkpoint can shorten the log safely. */
    limit_log(USUAL_LOG_SIZE);
    database_try("UPDATE vitals SET probes = probes + 1");
    limit_log(LARGEST_KEPT_LOG);
}

void database_files_checkpoint_if_due(void) {
    if (log_pages < CHECKPOINT_PAGES)
        return;
    if (free_space_measure().bytes < LARGEST_KEPT_LOG)
        database_files_shrink();
    else if (log_pages >= MIN(8 * last_commit_pages, 8 * CHECKPOINT_PAGES)) /* else each large commit would bring one */
        checkpoint();
}

static bool can_shrink(void) {
    return sql_value(sql("PRAGMA auto_vacuum", "")) != 0;
}

bool database_files_have_free_pages(void) {
    return can_shrink() && sql_value(sql("PRAGMA freelist_count", "")) > 0;
}

void database_files_drop_free_pages(size_t count) {
    char script[96];
    /* The update makes it count as a change, since the pragma does not. */
    snprintf(script, sizeof script, "PRAGMA incremental_vacuum(%zu); UPDATE vitals SET probes = probes + 1", count);
    database_execute(script);
}

void database_files_enable_shrinking(void) {
    int64_t free_pages = sql_value(sql("PRAGMA freelist_count", ""));
    if (free_pages < LEAST_PAGES_WORTH_A_REWRITE || can_shrink())
        return;
    int64_t used_pages = sql_value(sql("PRAGMA page_count", "")) - free_pages;
    database_files_shrink();
    /* The copy goes through the log, where each page takes a little more. */
    int64_t growth = (used_pages + used_pages / 50) * page_size - size_of(SQLITE_FCNTL_JOURNAL_POINTER);
    if (free_pages < used_pages / 8 || growth > free_space_measure().bytes)
        return;
    log_message(LOG_NOTICE, "rewriting the database once, so that it can shrink from now on");
    database_execute("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA cache_spill = ON; PRAGMA temp_store = FILE");
    if (sqlite3_exec(database_handle(), "VACUUM", NULL, NULL, NULL) != SQLITE_OK)
        log_message(LOG_WARNING, "the database keeps its size for now: %s", sqlite3_errmsg(database_handle()));
    database_execute("PRAGMA cache_spill = OFF; PRAGMA temp_store = MEMORY");
    database_files_shrink();
}
