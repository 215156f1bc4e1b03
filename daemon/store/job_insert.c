/* New jobs are written many to a statement, which takes SQLite half the time. */
#include "daemon/store/database.h"
#include "daemon/store/job_rows.h"

#define COLUMNS                                                                                                        \
    "attempt, attempts_before, cancel_requested, bytes, stdout_length, stderr_length, output_lost, id, state,"         \
    " waits_for, ready_at, finished_at, uid, priority, newest_first, parent, submitted_at, retries, has_after, "       \
    "origin,"                                                                                                          \
    " retry_delay, output_limit, umask, timeout, kill_grace, delay, at, leftovers, shared_env, own_env, input, pool,"  \
    " user, batch, name, key, unique_value, cwd, command, interpreter, argv"
#define ROW "(0,0,0,0,0,0,0,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)"
#define ROWS_4 ROW "," ROW "," ROW "," ROW
#define ROWS_32 ROWS_4 "," ROWS_4 "," ROWS_4 "," ROWS_4 "," ROWS_4 "," ROWS_4 "," ROWS_4 "," ROWS_4

enum { NUMBERS = 24, TEXTS = 9, ROWS_AT_ONCE = 32 };

typedef struct {
    int64_t numbers[NUMBERS];
    char pool[LONGEST_NAME + 1];
    buffer texts[TEXTS]; /* borrowed; the last is a blob */
} new_row;

/* A statement keeps its parameters, and most are the same from job to job. */
typedef struct {
    const char *text;
    new_row *bound;
    bool has_run;
} inserter;

static new_row pending[ROWS_AT_ONCE];
static size_t pending_count;

static void bind_row(sqlite3_stmt *statement, int index, const new_row *row, new_row *bound, bool binds_all) {
    for (int i = 0; i < NUMBERS; i++, index++)
        if (binds_all || row->numbers[i] != bound->numbers[i])
            sql_bind_integer(statement, index, row->numbers[i]);
    sqlite3_bind_text(statement, index++, row->pool, -1, SQLITE_STATIC);
    for (int i = 0; i < TEXTS; i++, index++) {
        const buffer *text = &row->texts[i];
        if (!binds_all && !text->data && !bound->texts[i].data)
            continue;
        if (i < TEXTS - 1)
            sqlite3_bind_text(statement, index, text->data, (int)text->size, SQLITE_STATIC);
        else
            sqlite3_bind_blob(statement, index, text->data, (int)text->size, SQLITE_STATIC);
    }
    *bound = *row;
}

static void insert(inserter *self, const new_row *rows, size_t count) {
    sqlite3_stmt *statement = sql(self->text, "");
    for (size_t i = 0; i < count; i++)
        bind_row(statement, 1 + (int)i * (NUMBERS + 1 + TEXTS), &rows[i], &self->bound[i], !self->has_run);
    self->has_run = true;
    sql_run(statement);
}

static void write_pending(void) {
    /* OR FAIL spares SQLite a statement journal; a failure ends the daemon anyway. */
    static new_row bound[1 + ROWS_AT_ONCE];
    static inserter one = {"INSERT OR FAIL INTO jobs(" COLUMNS ") VALUES " ROW, bound, false};
    static inserter many = {"INSERT OR FAIL INTO jobs(" COLUMNS ") VALUES " ROWS_32, bound + 1, false};
    database_before_next_statement(NULL);
    if (pending_count == ROWS_AT_ONCE)
        insert(&many, pending, ROWS_AT_ONCE);
    else
        for (size_t i = 0; i < pending_count; i++)
            insert(&one, &pending[i], 1);
    pending_count = 0;
}

void store_job_insert(const job_row *job, const job_spec *spec, const buffer *batch, const job_blobs *blobs) {
    new_row *row = &pending[pending_count++];
    *row = (new_row){{job->id,         job->state,        job->waits_for,    job->ready_at,     job->last.finished_at,
                      job->uid,        job->priority,     job->newest_first, job->parent,       job->submitted_at,
                      job->retries,    job->has_after,    job->origin,       spec->retry_delay, spec->output_limit,
                      spec->umask,     spec->timeout,     spec->kill_grace,  spec->delay,       spec->at,
                      spec->leftovers, blobs->shared_env, blobs->own_env,    blobs->input},
                     "",
                     {spec->user, *batch, spec->name, spec->key, spec->unique, spec->cwd, spec->command,
                      spec->interpreter, spec->argv}};
    memcpy(row->pool, job->pool, sizeof row->pool);
    if (pending_count == ROWS_AT_ONCE)
        write_pending();
    else
        database_before_next_statement(write_pending);
}

void store_batch_add(const buffer *name, int64_t first_job, int64_t last_job) {
    sql_run(sql("INSERT INTO batch_spans VALUES(?, ?, ?)", "iit", first_job, last_job, name));
}
