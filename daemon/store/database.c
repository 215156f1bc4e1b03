#include "daemon/store/database.h"

#include "daemon/log.h"
#include "daemon/site.h"
#include "daemon/store/schema.h"
#include "proto/memory.h"
#include "proto/units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEW_DATABASE_FILE DATABASE_FILE ".new"

enum {
    STATEMENT_SLOTS = 251,
    CHECKPOINT_PAGES = 250,
    USUAL_LOG_SIZE = 1100 * 1024,
    LARGEST_CHECKED_AT_START = 16 * 1024 * 1024, /* above it the check would delay the start; damage is met on use */
};

static sqlite3 *database;
static int log_pages;
static int last_commit_pages;
static void (*held_back)(void);
static struct {
    const char *text;
    sqlite3_stmt *statement;
} prepared[STATEMENT_SLOTS];

static _Noreturn void refuse_damaged(const char *detail) {
    log_fatal("the database %s/" DATABASE_FILE
              " is damaged (%s), and has been left as it is. Move the folder %s aside, "
              "then either start afresh or put a copy made by `jobctl backup` in a new one as " DATABASE_FILE
              ". `sqlite3 " DATABASE_FILE " .recover` may save some of its content.",
              site.state_folder, detail, site.state_folder);
}

static _Noreturn void give_up(void) {
    int code = sqlite3_errcode(database) & 0xff;
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
        refuse_damaged(sqlite3_errmsg(database));
    if (code == SQLITE_BUSY)
        log_fatal("%s/" DATABASE_FILE " is open in another program; close that and start again", site.state_folder);
    int cause = sqlite3_system_errno(database);
    log_fatal("%s/" DATABASE_FILE ": %s%s%s. Exiting; the next start recovers from what is on disk.", site.state_folder,
              sqlite3_errmsg(database), cause ? ": " : "", cause ? strerrordesc_np(cause) : "");
}

static sqlite3_file *file_of(int which_file) {
    sqlite3_file *file = NULL;
    sqlite3_file_control(database, "main", which_file, &file);
    return file && file->pMethods ? file : NULL;
}

/* sqlite3_system_errno has forgotten the cause by the time that a commit returns. */
static int last_errno(int which_file) {
    sqlite3_file *file = file_of(which_file);
    int cause = 0;
    if (file)
        file->pMethods->xFileControl(file, SQLITE_FCNTL_LAST_ERRNO, &cause);
    return cause;
}

static bool failed_for_lack_of_room(int which_file) {
    int code = sqlite3_extended_errcode(database);
    if (code != SQLITE_IOERR_WRITE && code != SQLITE_IOERR_TRUNCATE)
        return code == SQLITE_FULL;
    int cause = last_errno(which_file);
    return cause == EDQUOT || cause == EFBIG || cause == ENOSPC;
}

static void execute(const char *text) {
    if (sqlite3_exec(database, text, NULL, NULL, NULL) != SQLITE_OK)
        give_up();
}

static sqlite3_stmt *prepare(const char *text) {
    size_t slot = (uintptr_t)text % STATEMENT_SLOTS;
    while (prepared[slot].text && prepared[slot].text != text)
        slot = (slot + 1) % STATEMENT_SLOTS;
    if (!prepared[slot].text &&
        sqlite3_prepare_v3(database, text, -1, SQLITE_PREPARE_PERSISTENT, &prepared[slot].statement, NULL) != SQLITE_OK)
        give_up();
    prepared[slot].text = text;
    return prepared[slot].statement;
}

void sql_bind_integer(sqlite3_stmt *statement, int index, int64_t value) {
    if (value == UNSET)
        sqlite3_bind_null(statement, index);
    else
        sqlite3_bind_int64(statement, index, value);
}

void database_before_next_statement(void (*write)(void)) {
    held_back = write;
}

sqlite3_stmt *sql(const char *text, const char *types, ...) {
    if (held_back)
        held_back();
    sqlite3_stmt *statement = prepare(text);
    va_list arguments;
    va_start(arguments, types);
    for (int index = 1; *types; types++, index++) {
        if (*types == 'i') {
            sql_bind_integer(statement, index, va_arg(arguments, int64_t));
        } else if (*types == 'n') {
            sqlite3_bind_int(statement, index, va_arg(arguments, int));
        } else if (*types == 's') {
            sqlite3_bind_text(statement, index, va_arg(arguments, const char *), -1, SQLITE_STATIC);
        } else {
            const buffer *bytes = va_arg(arguments, const buffer *);
            if (*types == 't')
                sqlite3_bind_text(statement, index, bytes->data, (int)bytes->size, SQLITE_STATIC);
            else
                sqlite3_bind_blob(statement, index, bytes->data, (int)bytes->size, SQLITE_STATIC);
        }
    }
    va_end(arguments);
    return statement;
}

bool sql_row(sqlite3_stmt *statement) {
    int result = sqlite3_step(statement);
    if (result == SQLITE_ROW)
        return true;
    if (result != SQLITE_DONE)
        give_up();
    sqlite3_reset(statement);
    return false;
}

void sql_run(sqlite3_stmt *statement) {
    while (sql_row(statement)) {
    }
}

int64_t sql_value(sqlite3_stmt *statement) {
    int64_t value = sql_row(statement) ? sql_integer(statement, 0) : UNSET;
    sqlite3_reset(statement);
    return value;
}

int64_t sql_integer(sqlite3_stmt *statement, int column) {
    return sqlite3_column_type(statement, column) == SQLITE_NULL ? UNSET : sqlite3_column_int64(statement, column);
}

void sql_integers(sqlite3_stmt *statement, int *column, int64_t *const *members) {
    for (; *members; members++)
        **members = sql_integer(statement, (*column)++);
}

void sql_string(sqlite3_stmt *statement, int column, char *out, size_t size) {
    const char *text = (const char *)sqlite3_column_text(statement, column);
    size_t length = text ? strnlen(text, size - 1) : 0;
    memcpy(out, text ? text : "", length);
    out[length] = '\0';
}

void sql_bytes(sqlite3_stmt *statement, int column, buffer *out) {
    if (sqlite3_column_type(statement, column) == SQLITE_NULL)
        return;
    const void *data = sqlite3_column_blob(statement, column);
    buffer_add(out, data, (size_t)sqlite3_column_bytes(statement, column));
}

static void connect_to(const char *path, int flags) {
    if (sqlite3_open_v2(path, &database, flags | SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        give_up();
    /* Holding the lock for good spares two system calls a transaction, and needs no -shm file, which could not be made
     * on a full disk. */
    execute("PRAGMA locking_mode = EXCLUSIVE");
}

static void migrate(int64_t version) {
    for (; version < SCHEMA_VERSION; version++) {
        char *script = memory_format("BEGIN; %s PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
                                     SCHEMA_MIGRATIONS[version], SCHEMA_APPLICATION_ID, (int)version + 1);
        execute(script);
        free(script);
    }
}

/* Under another name first, so that a database without tables is always a damaged one. */
static void create(void) {
    if (access(DATABASE_FILE "-wal", F_OK) == 0 || access(RUNNERS_FOLDER, F_OK) == 0)
        refuse_damaged("the file is missing, but the rest of the state is there");
    unlink(NEW_DATABASE_FILE);
    connect_to(NEW_DATABASE_FILE, SQLITE_OPEN_CREATE);
    execute("PRAGMA journal_mode = MEMORY");
    migrate(0);
    execute("PRAGMA journal_mode = WAL");
    sqlite3_close(database);
    int folder = open(".", O_RDONLY | O_CLOEXEC);
    if (rename(NEW_DATABASE_FILE, DATABASE_FILE) < 0 || fsync(folder) < 0)
        log_fatal("cannot create %s/" DATABASE_FILE ": %m", site.state_folder);
    close(folder);
}

static void check_integrity(void) {
    char verdict[200] = "";
    sqlite3_stmt *check = sql("PRAGMA quick_check(1)", "");
    if (sql_row(check))
        sql_string(check, 0, verdict, sizeof verdict);
    sqlite3_reset(check);
    if (strcmp(verdict, "ok") != 0)
        refuse_damaged(verdict);
}

static int note_log_size(void *unused, sqlite3 *connection, const char *name, int pages) {
    (void)unused, (void)connection, (void)name;
    last_commit_pages = pages - log_pages;
    log_pages = pages;
    return SQLITE_OK;
}

/* A sync that lengthens a file takes twice as long, so the log gets its usual length at once. SQLite reads it only up
 * to the first frame that is not valid. On a full disk this stops early. */
static void lengthen_log(void) {
    static const char zeros[4096];
    sqlite3_file *log = file_of(SQLITE_FCNTL_JOURNAL_POINTER);
    sqlite3_int64 size = 0;
    if (!log || log->pMethods->xFileSize(log, &size) != SQLITE_OK)
        return;
    while (size < USUAL_LOG_SIZE && log->pMethods->xWrite(log, zeros, sizeof zeros, size) == SQLITE_OK)
        size += (sqlite3_int64)sizeof zeros;
}

void database_open(void) {
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    struct stat file = {0};
    if (stat(DATABASE_FILE, &file) < 0 && errno == ENOENT)
        create();
    else if (!file.st_size)
        refuse_damaged("the file is empty"); /* SQLite would take it for a new one, and delete its log */
    connect_to(DATABASE_FILE, 0);
    int64_t version = sql_value(sql("PRAGMA user_version", ""));
    if (version > SCHEMA_VERSION)
        log_fatal("%s/" DATABASE_FILE " was written by a newer jobd: its format is version %lld, and this one reads up "
                  "to version %d. It has been left as it is; upgrade jobd.",
                  site.state_folder, (long long)version, SCHEMA_VERSION);
    if (version < 1 || sql_value(sql("PRAGMA application_id", "")) != SCHEMA_APPLICATION_ID)
        refuse_damaged("it is not a jobd database");
    if (file.st_size <= LARGEST_CHECKED_AT_START)
        check_integrity();
    execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_spill = OFF;"
            "PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 16777216");
    migrate(version);
    lengthen_log();
    /* In place of the automatic checkpoint, which would delay replies and hide its errors. */
    sqlite3_wal_hook(database, note_log_size, NULL);
}

void database_close(void) {
    for (size_t slot = 0; slot < STATEMENT_SLOTS; slot++)
        sqlite3_finalize(prepared[slot].statement);
    memset(prepared, 0, sizeof prepared);
    sqlite3_close(database);
}

sqlite3 *database_handle(void) {
    return database;
}

void database_begin(void) {
    sql_run(sql("BEGIN", ""));
}

bool database_commit(void) {
    sqlite3_stmt *commit = sql("COMMIT", "");
    bool committed = sqlite3_step(commit) == SQLITE_DONE;
    if (!committed && !failed_for_lack_of_room(SQLITE_FCNTL_JOURNAL_POINTER))
        give_up();
    sqlite3_reset(commit);
    if (!sqlite3_get_autocommit(database))
        execute("ROLLBACK");
    return committed;
}

void database_checkpoint(bool always) {
    /* Large commits let the log grow further, or each would bring a checkpoint. */
    if (!always && log_pages < MAX(CHECKPOINT_PAGES, MIN(8 * last_commit_pages, 8 * CHECKPOINT_PAGES)))
        return;
    log_pages = 0;
    if (sqlite3_wal_checkpoint(database, "main") != SQLITE_OK && !failed_for_lack_of_room(SQLITE_FCNTL_FILE_POINTER))
        give_up();
}
