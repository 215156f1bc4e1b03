/* The one SQLite connection, for the files of this folder. Store thread only, once that runs.
 *
 * Pages reach the disk only in a commit, so no other statement can fail for lack of disk space. Any other failure means
 * that the disk or the file cannot be trusted, and ends the daemon; callers never see an error. */
#pragma once

#include "proto/base/buffer.h"

#include <sqlite3.h>
#include <stdint.h>

#define DATABASE_FILE "jobd.db"
#define DATABASE_LOG_FILE "jobd.db-wal"

/* `flags` are for sqlite3_open_v2. */
void database_connect(const char *path, int flags);
void database_close(void);
sqlite3 *database_handle(void);

/* For SQLITE_FCNTL_FILE_POINTER the database's file, for SQLITE_FCNTL_JOURNAL_POINTER its log. NULL if not open. */
sqlite3_file *database_file(int which_file);
_Noreturn void database_refuse_damaged(const char *detail);

void database_begin(void);
bool database_has_changes(void);
void database_rollback(void);

/* These are false if the disk is full; the first two have then rolled everything back. */
bool database_commit(void);
bool database_try(const char *script);
bool database_checkpoint(void);

void database_execute(const char *text);

/* A statement with its parameters bound. `text` must never change or move, since its address finds the prepared
 * statement. A name in braces is the number of that state or reason to wait; states from {succeeded} on have ended.
 * Each letter of `types` takes an argument: i int64_t (UNSET is NULL), n int, s string, t buffer* as text, b buffer* as
 * blob. The arguments must stay until the statement has been run. */
sqlite3_stmt *sql(const char *text, const char *types, ...);

/* While writes are held back to be made together, a statement could miss them, and so is a bug. */
void database_forbid_statements(bool forbids);

void sql_bind_integer(sqlite3_stmt *statement, int index, int64_t value);

/* Steps to the next row. After the last one, the statement is reset; to stop earlier, call sqlite3_reset. */
bool sql_row(sqlite3_stmt *statement);

/* These run a statement to its end. The second returns its first value, or UNSET. */
void sql_run(sqlite3_stmt *statement);
int64_t sql_value(sqlite3_stmt *statement);

int64_t sql_integer(sqlite3_stmt *statement, int column);

/* Reads one column after the other into the members, up to a NULL. */
void sql_integers(sqlite3_stmt *statement, int *column, int64_t *const *members);
void sql_string(sqlite3_stmt *statement, int column, char *out, size_t size);

/* Appends the column; NULL leaves the buffer without a value. */
void sql_bytes(sqlite3_stmt *statement, int column, buffer *out);
