#include "daemon/store/database_open.h"

#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "daemon/store/database.h"
#include "daemon/store/database_files.h"
#include "daemon/store/disk.h"
#include "daemon/store/log_rescue.h"
#include "daemon/store/schema.h"
#include "daemon/store/watermark.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/units.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEW_DATABASE_FILE DATABASE_FILE ".new"

enum { LARGEST_CHECKED_AT_START = 16 * MIB }; /* above it the check would delay the start; damage is met on use */

static void migrate(int64_t version) {
    for (; version < SCHEMA_VERSION; version++) {
        char *script = memory_format("BEGIN; %s PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
                                     SCHEMA_MIGRATIONS[version], SCHEMA_APPLICATION_ID, (int)version + 1);
        if (!database_try(script))
            log_fatal("cannot write %s/" DATABASE_FILE ", since its disk is full; free 1 MiB there, and start again",
                      site.state_folder);
        free(script);
    }
}

/* Under another name first, so that a database without tables is always a damaged one. */
static void create(void) {
    if (access(DATABASE_LOG_FILE, F_OK) == 0 || access(RUNNERS_FOLDER, F_OK) == 0 || access(WATERMARK_FILE, F_OK) == 0)
        database_refuse_damaged("the file is missing, but the rest of the state is there");
    unlink(NEW_DATABASE_FILE);
    database_connect(NEW_DATABASE_FILE, SQLITE_OPEN_CREATE);
    database_execute("PRAGMA journal_mode = MEMORY; PRAGMA auto_vacuum = INCREMENTAL");
    migrate(0);
    database_execute("PRAGMA journal_mode = WAL");
    database_close();
    if (rename(NEW_DATABASE_FILE, DATABASE_FILE) < 0 || !paths_sync("."))
        log_fatal("cannot create %s/" DATABASE_FILE ": %m", site.state_folder);
}

static void check_integrity(void) {
    char verdict[200] = "";
    sqlite3_stmt *check = sql("PRAGMA quick_check(1)", "");
    if (sql_row(check))
        sql_string(check, 0, verdict, sizeof verdict);
    sqlite3_reset(check);
    if (strcmp(verdict, "ok") != 0)
        database_refuse_damaged(verdict);
}

static int64_t read_version(void) {
    int64_t version = sql_value(sql("PRAGMA user_version", ""));
    if (version > SCHEMA_VERSION)
        log_fatal("%s/" DATABASE_FILE " was written by a newer jobd: its format is version %lld, and this one reads up "
                  "to version %d. It has been left as it is; upgrade jobd.",
                  site.state_folder, (long long)version, SCHEMA_VERSION);
    if (version < 1 || sql_value(sql("PRAGMA application_id", "")) != SCHEMA_APPLICATION_ID)
        database_refuse_damaged("it is not a jobd database");
    return version;
}

static void configure(void) {
    /* A thorough secure_delete would write every page that it frees, which a full disk has no space for. */
    database_execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_spill = OFF;"
                     "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST");
    database_files_init();
}

/* A daemon from before version 3 could fill the disk with a log that it then had no space to checkpoint. */
static void make_space_to_migrate(void) {
    if (!database_files_grow(0) && !database_checkpoint()) {
        sqlite3_db_config(database_handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true, NULL);
        database_close();
        log_rescue_begin();
        database_connect(DATABASE_FILE, 0);
        configure();
    }
    database_checkpoint();
    database_files_init();
}

static int keep_number(void *out, int count, char **values, char **names) {
    (void)count, (void)names;
    *(int64_t *)out = values[0] ? strtoll(values[0], NULL, 10) : 0;
    return SQLITE_OK;
}

/* Reads the file as if it had no log; 0 on an error. Only while it is not open, since closing it drops its lock. */
static int64_t ask_file_alone(const char *query) {
    sqlite3 *alone;
    int64_t number = 0;
    sqlite3_open_v2("file:" DATABASE_FILE "?immutable=1", &alone, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL);
    sqlite3_exec(alone, query, keep_number, &number, NULL);
    sqlite3_close(alone);
    return number;
}

/* After a checkpoint the log still holds its old commits. If it is damaged then, SQLite lays the first of them over
 * the newer file. */
static void connect_without_stale_log(void) {
    static const char count_commits[] = "SELECT commits FROM history";
    int64_t in_file = ask_file_alone(count_commits);
    int64_t with_log = 0;
    database_connect(DATABASE_FILE, 0);
    sqlite3_exec(database_handle(), count_commits, keep_number, &with_log, NULL);
    if (with_log >= in_file)
        return;
    sqlite3_db_config(database_handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true, NULL);
    database_close();
    if (ask_file_alone("SELECT quick_check = 'ok' FROM pragma_quick_check(1)") &&
        rename(DATABASE_LOG_FILE, DATABASE_LOG_FILE ".damaged") == 0)
        log_message(LOG_WARNING,
                    "%s/" DATABASE_LOG_FILE " is damaged, and older than the database; it has been renamed",
                    site.state_folder);
    database_connect(DATABASE_FILE, 0);
}

void database_open(bool accepts_loss) {
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    if (disk_is_full())
        disk_release_reserve();
    log_rescue_finish();
    struct stat file = {0};
    if (stat(DATABASE_FILE, &file) < 0 && errno == ENOENT)
        create();
    else if (!file.st_size)
        database_refuse_damaged("the file is empty"); /* SQLite would take it for a new one, and delete its log */
    connect_without_stale_log();
    int64_t version = read_version();
    if (file.st_size <= LARGEST_CHECKED_AT_START)
        check_integrity();
    watermark_load(version);
    if (!accepts_loss)
        watermark_refuse_loss();
    configure();
    if (version < SCHEMA_VERSION)
        make_space_to_migrate();
    migrate(version);
    database_files_lengthen_log();
}
