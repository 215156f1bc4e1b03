#include "daemon/store/database.h"

#include "daemon/model/job.h"
#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "proto/base/memory.h"
#include "proto/base/units.h"

#include <errno.h>
#include <stdarg.h>

enum { STATEMENT_SLOTS = 509 };

static sqlite3 *database;
static int changes_at_begin;
static bool forbids_statements;
static struct {
    const char *text;
    sqlite3_stmt *statement;
} prepared[STATEMENT_SLOTS];

void database_refuse_damaged(const char *detail) {
    log_fatal("the database %s/" DATABASE_FILE " is damaged (%s), and has been left as it is. `jobd --restore FILE` "
              "puts a copy made by `jobctl backup` in its place; to start afresh, move the folder %s aside. "
              "`sqlite3 " DATABASE_FILE " .recover` may save some of its content.",
              site.state_folder, detail, site.state_folder);
}

static _Noreturn void give_up(void) {
    int code = sqlite3_errcode(database) & 0xff;
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
        database_refuse_damaged(sqlite3_errmsg(database));
    if (code == SQLITE_BUSY)
        log_fatal("%s/" DATABASE_FILE " is open in another program; close that and start again", site.state_folder);
    int cause = sqlite3_system_errno(database);
    log_fatal("%s/" DATABASE_FILE ": %s%s%s. Exiting; the next start recovers from what is on disk.", site.state_folder,
              sqlite3_errmsg(database), cause ? ": " : "", cause ? strerrordesc_np(cause) : "");
}

sqlite3_file *database_file(int which_file) {
    sqlite3_file *file = NULL;
    sqlite3_file_control(database, "main", which_file, &file);
    return file && file->pMethods ? file : NULL;
}

/* sqlite3_system_errno has forgotten the cause by the time that a commit returns. */
static int last_errno(int which_file) {
    sqlite3_file *file = database_file(which_file);
    int cause = 0;
    if (file)
        file->pMethods->xFileControl(file, SQLITE_FCNTL_LAST_ERRNO, &cause);
    return cause;
}

static bool failed_for_lack_of_space(int which_file) {
    int code = sqlite3_extended_errcode(database);
    if (code != SQLITE_IOERR_WRITE && code != SQLITE_IOERR_TRUNCATE)
        return code == SQLITE_FULL;
    int cause = last_errno(which_file);
    return cause == EDQUOT || cause == EFBIG || cause == ENOSPC;
}

void database_execute(const char *text) {
    if (sqlite3_exec(database, text, NULL, NULL, NULL) != SQLITE_OK)
        give_up();
}

/* For a commit, or a script with one. */
static bool conclude_write(bool succeeded) {
    if (!succeeded && !failed_for_lack_of_space(SQLITE_FCNTL_JOURNAL_POINTER))
        give_up();
    return succeeded;
}

bool database_try(const char *script) {
    bool committed = conclude_write(sqlite3_exec(database, script, NULL, NULL, NULL) == SQLITE_OK);
    database_rollback();
    return committed;
}

static int number_of_name(const char *name) {
    int number = (int)job_state_from_name(name);
    for (int reason = WAITS_FOR_JOBS; reason < WAIT_REASON_COUNT; reason++)
        number = strcmp(name, WAIT_REASON_NAMES[reason]) == 0 ? reason : number;
    INVARIANT(number != JOB_STATE_COUNT);
    return number;
}

/* A parameter would not do, since SQLite uses a partial index only where the text has its condition. */
static sqlite3_stmt *prepare_with_names(const char *text) {
    buffer expanded = {0};
    char *copy = memory_string(text);
    for (char *rest = copy; rest;) {
        buffer_add_text(&expanded, strsep(&rest, "{"));
        if (rest)
            buffer_format(&expanded, "%d", number_of_name(strsep(&rest, "}")));
    }
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v3(database, expanded.data, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL) != SQLITE_OK)
        give_up();
    free(copy);
    buffer_free(&expanded);
    return statement;
}

static sqlite3_stmt *prepare(const char *text) {
    size_t slot = (uintptr_t)text % STATEMENT_SLOTS;
    while (prepared[slot].text && prepared[slot].text != text)
        slot = (slot + 1) % STATEMENT_SLOTS;
    if (!prepared[slot].text)
        prepared[slot].statement = prepare_with_names(text);
    prepared[slot].text = text;
    return prepared[slot].statement;
}

void sql_bind_integer(sqlite3_stmt *statement, int index, int64_t value) {
    if (value == UNSET)
        sqlite3_bind_null(statement, index);
    else
        sqlite3_bind_int64(statement, index, value);
}

void database_forbid_statements(bool forbids) {
    forbids_statements = forbids;
}

sqlite3_stmt *sql(const char *text, const char *types, ...) {
    INVARIANT(!forbids_statements);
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

/* An older one would take the statements for errors, and those for damage. */
static void check_library(void) {
    if (sqlite3_libversion_number() < 3035000)
        log_fatal("SQLite %s is too old; jobd needs 3.35 or later. The state has been left as it is",
                  sqlite3_libversion());
    if (sqlite3_libversion_number() < 3038000 && !sqlite3_compileoption_used("ENABLE_JSON1"))
        log_fatal("this SQLite %s lacks JSON; jobd needs that, as 3.38 and later have it", sqlite3_libversion());
}

void database_connect(const char *path, int flags) {
    check_library();
    if (sqlite3_open_v2(path, &database, flags | SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        give_up();
    /* Holding the lock for good spares two system calls a transaction, and needs no -shm file, which could not be made
     * on a full disk. */
    database_execute("PRAGMA locking_mode = EXCLUSIVE");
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
    changes_at_begin = sqlite3_total_changes(database);
}

bool database_has_changes(void) {
    return sqlite3_total_changes(database) != changes_at_begin;
}

void database_rollback(void) {
    if (!sqlite3_get_autocommit(database))
        sql_run(sql("ROLLBACK", ""));
}

bool database_commit(void) {
    sqlite3_stmt *commit = sql("COMMIT", "");
    bool committed = conclude_write(sqlite3_step(commit) == SQLITE_DONE);
    sqlite3_reset(commit);
    database_rollback();
    return committed;
}

bool database_checkpoint(void) {
    bool done = sqlite3_wal_checkpoint(database, "main") == SQLITE_OK;
    if (!done && !failed_for_lack_of_space(SQLITE_FCNTL_FILE_POINTER))
        give_up();
    return done;
}
