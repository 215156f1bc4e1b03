#include "daemon/store/job_changes.h"

#include "daemon/model/task_queue.h"
#include "daemon/store/blobs.h"
#include "daemon/store/charges.h"
#include "daemon/store/database.h"
#include "proto/base/memory.h"

#include <sys/param.h>

#define PAST_SIZE "coalesce(length(CAST(command AS BLOB)), length(argv))"

void store_job_save_settings(const job_row *job) {
    sql_run(sql(
        "UPDATE jobs SET (pool, priority, newest_first, has_after, after_kinds, has_past_settings, paused, ready_at,"
        " retry_at) = (?,?,?,?,?,?,?,?,?) WHERE id = ?",
        "siiiiiiiii", job->pool, job->priority, job->newest_first, job->has_after, job->after_kinds,
        job->has_past_settings, job->paused, job->ready_at, job->retry_at, job->id));
}

/* A statement is found by the address of its text, so each column's is made once. */
static const char *statement_for(const field *column) {
    static char *texts[64];
    char **text = &texts[column - JOB_FIELDS];
    return *text = *text ? *text : memory_format("UPDATE jobs SET %s = ? WHERE id = ?", column->column);
}

static int64_t add_blob(const buffer *data, int64_t payer) {
    int64_t blob = store_blob_intern(data, payer);
    store_blob_count_uses(blob, 1);
    return blob;
}

void store_job_save_fields(const job_row *job, const job_spec *whole, const json_t *named, int64_t payer) {
    for (const field *each = JOB_FIELDS; each->name; each++) {
        if (!each->column || !json_object_get(named, each->name))
            continue;
        if (field_is_number(each))
            sql_run(sql(statement_for(each), "ii", *(const int64_t *)field_member(each, whole), job->id));
        else
            sql_run(sql(statement_for(each), field_is_text(each) ? "ti" : "bi", field_member(each, whole), job->id));
    }
    if (json_object_get(named, "env")) {
        int64_t shared = sql_value(sql("SELECT shared_env FROM jobs WHERE id = ?", "i", job->id));
        int64_t own = sql_value(sql("SELECT own_env FROM jobs WHERE id = ?", "i", job->id));
        sql_run(sql("UPDATE jobs SET shared_env = NULL, own_env = ? WHERE id = ?", "ii", add_blob(&whole->env, payer),
                    job->id));
        store_blob_count_uses(shared, -1);
        store_blob_count_uses(own, -1);
    }
    if (json_object_get(named, "stdin")) {
        int64_t before = sql_value(sql("SELECT input FROM jobs WHERE id = ?", "i", job->id));
        sql_run(sql("UPDATE jobs SET input = ? WHERE id = ?", "ii", add_blob(&whole->input, payer), job->id));
        store_blob_count_uses(before, -1);
    }
}

static void charge_rows(const job_row *job, sqlite3_stmt *sizes, int sign) {
    int64_t size = 0;
    while (sql_row(sizes))
        size += sql_integer(sizes, 0);
    store_user_charge(job->uid, (history_size){0}, sign * size);
}

void store_past_settings_add(const job_row *job) {
    charge_rows(job,
                sql("INSERT OR IGNORE INTO past_settings SELECT id, attempt, command, argv, ? FROM jobs WHERE id = ?"
                    " RETURNING " PAST_SIZE,
                    "ii", job->output_limit, job->id),
                1);
}

void store_past_settings_remove(const job_row *job) {
    if (job->has_past_settings)
        charge_rows(job, sql("DELETE FROM past_settings WHERE job = ? RETURNING " PAST_SIZE, "i", job->id), -1);
}

#define OF_ATTEMPT " FROM past_settings WHERE job = ? AND attempt >= ? ORDER BY attempt LIMIT 1"

bool store_past_settings_load(const job_row *job, int64_t attempt, job_spec *spec) {
    fields_init(JOB_FIELDS, spec);
    for (sqlite3_stmt *row = sql("SELECT command, argv, output_limit" OF_ATTEMPT, "ii", job->id, attempt);
         sql_row(row);) {
        sql_bytes(row, 0, &spec->command);
        sql_bytes(row, 1, &spec->argv);
        spec->output_limit = sql_integer(row, 2);
    }
    return spec->output_limit != UNSET;
}

int64_t store_attempt_output_limit(const job_row *job, int64_t attempt) {
    int64_t past =
        job->has_past_settings ? sql_value(sql("SELECT output_limit" OF_ATTEMPT, "ii", job->id, attempt)) : UNSET;
    return value_or(past, job->output_limit);
}

static void drop_lead(int64_t lead, int64_t job) {
    sql_run(sql("DELETE FROM leads WHERE lead = ? AND job = ?", "ii", lead, job));
    sql_run(sql("UPDATE jobs SET newest_first = 0 WHERE id = ? AND newest_first = ?", "ii", job, lead));
}

/* A row is of use while its job is unfinished and has that lead. The others are dropped when they come to the top, some
 * at each call, so that leads start again from the bottom. */
int64_t store_lead_next(void) {
    enum { MOST_DROPPED = 1000 };
    for (int dropped = 0;; dropped++) {
        sqlite3_stmt *row = sql("SELECT lead, leads.job, state < {succeeded} AND newest_first = lead FROM leads"
                                " LEFT JOIN jobs ON id = leads.job ORDER BY lead DESC, leads.job DESC LIMIT 1",
                                "");
        if (!sql_row(row))
            return LEAD_FIRST;
        int64_t lead = sql_integer(row, 0);
        int64_t job = sql_integer(row, 1);
        bool is_in_use = sql_integer(row, 2) == 1;
        sqlite3_reset(row);
        if (is_in_use || dropped == MOST_DROPPED)
            return MIN(lead + 1, LARGEST_LEAD);
        drop_lead(lead, job);
    }
}

void store_lead_add(const job_row *job) {
    sql_run(
        sql("DELETE FROM leads WHERE job = ?1 AND lead = (SELECT newest_first FROM jobs WHERE id = ?1)", "i", job->id));
    sql_run(sql("INSERT OR IGNORE INTO leads VALUES(?, ?)", "ii", job->newest_first, job->id));
}

void store_lead_remove(job_row *job) {
    if (job->newest_first < LEAD_FIRST)
        return;
    drop_lead(job->newest_first, job->id);
    job->newest_first = LEAD_NONE;
}
