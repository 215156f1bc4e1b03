#include "daemon/store/job_insert.h"

#include "daemon/os/log.h"
#include "daemon/store/database.h"
#include "proto/base/memory.h"

enum { ROWS_AT_ONCE = 32, MOST_COLUMNS = 64, MOST_INSERTERS = 24 };

typedef enum { VALUE_NUMBER, VALUE_TEXT, VALUE_BLOB } value_type;

/* What a job's row takes besides its spec, which is borrowed. */
typedef struct {
    int64_t id, state, waits_for, ready_at, finished_at, uid, newest_first, parent, submitted_at, has_after, origin;
    int64_t paused, after_kinds; /* NULL for 0, which spares most statements the column */
    int64_t priority;            /* never NULL, unlike the spec's, since an index sorts by it */
    job_blobs blobs;
    buffer batch;
    buffer pool;
    char pool_name[LONGEST_NAME + 1];
    const job_spec *spec;
} new_job;

typedef struct {
    const char *name;
    size_t offset;
    value_type type;
    bool is_in_spec;
} column;

/* A bit for each column. SQLite's work for a row grows with those that vary, and most are NULL or alike in all. */
typedef struct {
    size_t row_count;
    uint64_t shared;
    uint64_t varying;
    buffer text;
} inserter;

#define NUMBER(name, member)                                                                                           \
    { name, offsetof(new_job, member), VALUE_NUMBER, false }

/* The columns of JOB_FIELDS follow. */
static column columns[MOST_COLUMNS] = {
    NUMBER("id", id),
    NUMBER("state", state),
    NUMBER("waits_for", waits_for),
    NUMBER("ready_at", ready_at),
    NUMBER("finished_at", finished_at),
    NUMBER("uid", uid),
    NUMBER("newest_first", newest_first),
    NUMBER("parent", parent),
    NUMBER("submitted_at", submitted_at),
    NUMBER("has_after", has_after),
    NUMBER("origin", origin),
    NUMBER("priority", priority),
    NUMBER("paused", paused),
    NUMBER("after_kinds", after_kinds),
    NUMBER("shared_env", blobs.shared_env),
    NUMBER("own_env", blobs.own_env),
    NUMBER("input", blobs.input),
    {"pool", offsetof(new_job, pool), VALUE_TEXT, false},
    {"batch", offsetof(new_job, batch), VALUE_TEXT, false},
};
static size_t column_count;

static new_job pending[ROWS_AT_ONCE];
static size_t pending_count;
static int64_t previous_id;

static void list_columns(void) {
    while (columns[column_count].name)
        column_count++;
    for (const field *each = JOB_FIELDS; each->name; each++) {
        if (!each->column || each->offset == offsetof(job_spec, priority))
            continue;
        INVARIANT(column_count < MOST_COLUMNS - 1);
        value_type type = field_is_number(each) ? VALUE_NUMBER : field_is_text(each) ? VALUE_TEXT : VALUE_BLOB;
        columns[column_count++] = (column){each->column, each->offset, type, true};
    }
}

#define EACH_COLUMN(index, bits)                                                                                       \
    for (size_t index = 0; (index) < column_count; (index)++)                                                          \
        if ((bits) >> (index)&1)

static void write_statement(inserter *self) {
    /* OR FAIL spares SQLite a statement journal; a failure ends the daemon anyway. */
    buffer_add_text(&self->text, "INSERT OR FAIL INTO jobs(attempt, attempts_before, cancel_requested, bytes,"
                                 " stdout_length, stderr_length, output_lost");
    EACH_COLUMN (i, self->shared)
        buffer_format(&self->text, ", %s", columns[i].name);
    EACH_COLUMN (i, self->varying)
        buffer_format(&self->text, ", %s", columns[i].name);
    buffer_add_text(&self->text, ") SELECT 0,0,0,0,0,0,0");
    EACH_COLUMN (i, self->shared)
        buffer_add_text(&self->text, ",?");
    for (size_t row = 0; self->varying && row < self->row_count; row++) {
        const char *separator = row ? "), (" : ", * FROM (VALUES (";
        EACH_COLUMN (i, self->varying) {
            buffer_format(&self->text, "%s?", separator);
            separator = ",";
        }
    }
    buffer_add_text(&self->text, self->varying ? "))" : "");
}

static const void *member_of(const new_job *row, const column *of) {
    return (of->is_in_spec ? (const char *)row->spec : (const char *)row) + of->offset;
}

/* A number, or the size of bytes; UNSET for NULL. */
static int64_t value_of(const new_job *row, const column *of) {
    const void *member = member_of(row, of);
    const buffer *bytes = member;
    return of->type == VALUE_NUMBER ? *(const int64_t *)member : bytes->data ? (int64_t)bytes->size : UNSET;
}

static void bind_value(sqlite3_stmt *statement, int index, const new_job *row, const column *of) {
    int64_t value = value_of(row, of);
    const buffer *bytes = member_of(row, of);
    if (of->type == VALUE_NUMBER || value == UNSET)
        sql_bind_integer(statement, index, value);
    else if (of->type == VALUE_TEXT)
        sqlite3_bind_text(statement, index, bytes->data, (int)value, SQLITE_STATIC);
    else
        sqlite3_bind_blob(statement, index, bytes->data, (int)value, SQLITE_STATIC);
}

static void insert(inserter *self, const new_job *rows) {
    if (!self->text.data)
        write_statement(self);
    sqlite3_stmt *statement = sql(self->text.data, "");
    int index = 1;
    EACH_COLUMN (i, self->shared)
        bind_value(statement, index++, rows, &columns[i]);
    int stride = __builtin_popcountll(self->varying);
    EACH_COLUMN (i, self->varying) {
        for (size_t row = 0; row < self->row_count; row++)
            bind_value(statement, index + (int)row * stride, &rows[row], &columns[i]);
        index++;
    }
    sql_run(statement);
}

static bool varies(const column *of) {
    int64_t value = value_of(pending, of);
    const buffer *first = member_of(pending, of);
    for (const new_job *row = pending + 1; row < pending + ROWS_AT_ONCE; row++) {
        const buffer *bytes = member_of(row, of);
        if (value_of(row, of) != value || (of->type != VALUE_NUMBER && value != UNSET && bytes->data != first->data &&
                                           memcmp(bytes->data, first->data, first->size) != 0))
            return true;
    }
    return false;
}

/* Statements are never freed, so the last place is for one that suits any rows. */
static inserter *inserter_for_pending(void) {
    static inserter inserters[MOST_INSERTERS];
    uint64_t shared = 0;
    uint64_t varying = 0;
    for (size_t i = 0; i < column_count; i++) {
        if (varies(&columns[i]))
            varying |= 1ULL << i;
        else if (value_of(pending, &columns[i]) != UNSET)
            shared |= 1ULL << i;
    }
    inserter *self = inserters;
    inserter *last = inserters + MOST_INSERTERS - 1;
    while (self < last && self->row_count && (self->shared != shared || self->varying != varying))
        self++;
    self->row_count = ROWS_AT_ONCE;
    self->shared = self < last ? shared : 0;
    self->varying = self < last ? varying : (1ULL << column_count) - 1;
    return self;
}

void store_jobs_flush(void) {
    static inserter one = {.row_count = 1, .shared = UINT64_MAX};
    if (!column_count)
        list_columns();
    database_forbid_statements(false);
    if (pending_count == ROWS_AT_ONCE)
        insert(inserter_for_pending(), pending);
    else
        for (size_t i = 0; i < pending_count; i++)
            insert(&one, &pending[i]);
    pending_count = 0;
}

void store_job_insert(const job_row *job, const job_details *details) {
    new_job *row = &pending[pending_count++];
    /* A new id is the highest, so SQLite gives the next row the one after it, and need not search for its place. */
    row->id = pending_count > 1 && job->id == previous_id + 1 ? UNSET : job->id;
    previous_id = job->id;
    row->state = job->state;
    row->waits_for = job->waits_for;
    row->ready_at = job->ready_at;
    row->finished_at = job->last.finished_at;
    row->uid = job->uid;
    row->newest_first = job->newest_first;
    row->parent = job->parent;
    row->submitted_at = job->submitted_at;
    row->has_after = job->has_after;
    row->origin = job->origin;
    row->priority = job->priority;
    row->paused = job->paused ? true : UNSET;
    row->after_kinds = job->after_kinds ? job->after_kinds : UNSET;
    row->blobs = details->blobs;
    row->batch = *details->batch;
    row->spec = details->spec;
    memcpy(row->pool_name, job->pool, sizeof row->pool_name);
    row->pool = (buffer){.data = row->pool_name, .size = strlen(job->pool)};
    if (pending_count == ROWS_AT_ONCE)
        store_jobs_flush();
    else
        database_forbid_statements(true);
}

int64_t store_job_text_size(const job_spec *spec) {
    return (int64_t)(spec->command.size + spec->name.size + spec->key.size + spec->unique.size + spec->cwd.size +
                     spec->argv.size + spec->locks.size + spec->env_file.size + spec->notify.targets.size +
                     EDGE_BYTES * job_spec_parent_count(spec));
}
