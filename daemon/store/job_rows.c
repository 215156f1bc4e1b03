#include "daemon/store/job_rows.h"

#include "daemon/model/demand.h"
#include "daemon/os/accounts.h"
#include "daemon/store/blobs.h"
#include "daemon/store/database.h"
#include "proto/base/environment.h"

#define RESULT_COLUMNS                                                                                                 \
    "outcome, started_at, finished_at, exit_code, signal, cpu_us, max_rss, stdout_length, stderr_length, "             \
    "output_lost, leftovers_killed, out_of_memory, error"
#define RESULT_TYPES "iiiiiiiiiiiis"
#define RESULT_VALUES(result)                                                                                          \
    (result).outcome, (result).started_at, (result).finished_at, (result).exit_code, (result).signal, (result).cpu_us, \
        (result).max_rss, (result).length[0], (result).length[1], (result).output_lost, (result).leftovers_killed,     \
        (result).out_of_memory, *(result).error ? (result).error : NULL

static void read_result(sqlite3_stmt *row, int column, attempt_result *out) {
    sql_integers(row, &column,
                 (int64_t *[]){&out->outcome, &out->started_at, &out->finished_at, &out->exit_code, &out->signal,
                               &out->cpu_us, &out->max_rss, &out->length[0], &out->length[1], &out->output_lost,
                               &out->leftovers_killed, &out->out_of_memory, NULL});
    sql_string(row, column, out->error, sizeof out->error);
}

int64_t store_job_highest_id(void) {
    return sql_value(sql("SELECT max(highest_removed_id, coalesce((SELECT max(id) FROM jobs), 0)) FROM history", ""));
}

bool store_job_load(int64_t id, job_row *job) {
    sqlite3_stmt *row =
        sql("SELECT pool, state, attempt, attempts_before, waits_for, ready_at, cancel_requested, bytes,"
            " uid, priority, newest_first, parent, submitted_at, retries, retry_delay, delay, output_limit,"
            " has_after, batch IS NOT NULL OR " HAS_DEMAND
            ", origin, coalesce(paused, 0), coalesce(after_kinds, 0), coalesce(has_past_settings, 0),"
            " coalesce(retry_at, 0), coalesce(length(notify), 0) > 0, " RESULT_COLUMNS " FROM jobs WHERE id = ?",
            "i", id);
    if (!sql_row(row))
        return false;
    job->id = id;
    int column = 0;
    sql_string(row, column++, job->pool, sizeof job->pool);
    sql_integers(row, &column,
                 (int64_t *[]){&job->state,
                               &job->attempt,
                               &job->attempts_before,
                               &job->waits_for,
                               &job->ready_at,
                               &job->cancel_requested,
                               &job->bytes,
                               &job->uid,
                               &job->priority,
                               &job->newest_first,
                               &job->parent,
                               &job->submitted_at,
                               &job->retries,
                               &job->retry_delay,
                               &job->delay,
                               &job->output_limit,
                               &job->has_after,
                               &job->has_demand,
                               &job->origin,
                               &job->paused,
                               &job->after_kinds,
                               &job->has_past_settings,
                               &job->retry_at,
                               &job->notifies,
                               NULL});
    read_result(row, column, &job->last);
    sqlite3_reset(row);
    const job_spec *defaults = job_spec_defaults();
    job->retries = value_or(job->retries, defaults->retries);
    job->retry_delay = value_or(job->retry_delay, defaults->retry_delay);
    job->output_limit = value_or(job->output_limit, defaults->output_limit);
    return true;
}

void store_job_update(const job_row *job) {
    sql_run(sql("UPDATE OR FAIL jobs SET (state, attempt, attempts_before, waits_for, ready_at, cancel_requested, "
                "bytes, paused, " RESULT_COLUMNS ") = (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?) WHERE id = ?",
                "iiiiiiii" RESULT_TYPES "i", job->state, job->attempt, job->attempts_before, job->waits_for,
                job->ready_at, job->cancel_requested, job->bytes, job->paused, RESULT_VALUES(job->last), job->id));
}

static void load_variables(int64_t shared_blob, int64_t own_blob, buffer *out) {
    buffer shared = {0};
    buffer own = {0};
    store_blob_load(shared_blob, &shared);
    store_blob_load(own_blob, &own);
    environment_merge(out, &shared, &own);
    buffer_free(&shared);
    buffer_free(&own);
}

void store_job_load_variables(int64_t id, buffer *out) {
    for (sqlite3_stmt *row = sql("SELECT shared_env, own_env FROM jobs WHERE id = ?", "i", id); sql_row(row);)
        load_variables(sql_integer(row, 0), sql_integer(row, 1), out);
}

static const char *spec_query(void) {
    static buffer text;
    if (text.data)
        return text.data;
    buffer_add_text(&text, "SELECT shared_env, own_env, input, batch");
    for (const field *each = JOB_FIELDS; each->name; each++)
        if (each->column)
            buffer_format(&text, ", %s", each->column);
    buffer_add_text(&text, " FROM jobs WHERE id = ?");
    return text.data;
}

void store_job_load_spec(const job_row *job, bool with_env_and_input, job_spec *spec, buffer *batch) {
    fields_init(JOB_FIELDS, spec);
    sqlite3_stmt *row = sql(spec_query(), "i", job->id);
    if (!sql_row(row))
        return;
    job_blobs blobs;
    int column = 0;
    sql_integers(row, &column, (int64_t *[]){&blobs.shared_env, &blobs.own_env, &blobs.input, NULL});
    if (batch)
        sql_bytes(row, column, batch);
    for (const field *each = JOB_FIELDS; each->name; each++) {
        if (each->column && field_is_number(each))
            *(int64_t *)field_member(each, spec) = sql_integer(row, ++column);
        else if (each->column)
            sql_bytes(row, ++column, field_member(each, spec));
    }
    sqlite3_reset(row);
    buffer_add_text(&spec->pool, job->pool);
    spec->paused = job->paused;
    fields_copy_missing(JOB_FIELDS, spec, job_spec_defaults());
    if (!with_env_and_input)
        return;
    load_variables(blobs.shared_env, blobs.own_env, &spec->env);
    store_blob_load(blobs.input, &spec->input);
}

void store_job_load_labels(int64_t id, buffer *name, buffer *batch) {
    for (sqlite3_stmt *row = sql("SELECT name, batch FROM jobs WHERE id = ?", "i", id); sql_row(row);) {
        sql_bytes(row, 0, name);
        sql_bytes(row, 1, batch);
    }
}

int64_t store_demand_user(int64_t uid) {
    return account_is_owner(uid) ? DEMAND_OWNER : uid;
}

void store_job_read_demand(sqlite3_stmt *row, int column, const buffer *batch, buffer *demand) {
    buffer needs = {0};
    buffer locks = {0};
    if (sqlite3_column_count(row) > column + 1) {
        sql_bytes(row, column + 1, &needs);
        sql_bytes(row, column + 2, &locks);
    }
    demand_build(demand, store_demand_user(sqlite3_column_int64(row, column)), &needs, &locks, batch);
    buffer_free(&needs);
    buffer_free(&locks);
}

void store_job_load_demand(const job_row *job, buffer *demand) {
    buffer batch = {0};
    if (!job->has_demand) {
        demand_build(demand, store_demand_user(job->uid), &(buffer){0}, &(buffer){0}, &batch);
        return;
    }
    for (sqlite3_stmt *row = sql("SELECT batch, " DEMAND_COLUMNS " FROM jobs WHERE id = ?", "i", job->id);
         sql_row(row);) {
        sql_bytes(row, 0, &batch);
        store_job_read_demand(row, 1, &batch, demand);
    }
    buffer_free(&batch);
}

/* A job that the pool discarded does not hold its key, or it could never be submitted again. */
int64_t store_job_with_key(int64_t uid, const buffer *key) {
    return sql_value(sql("SELECT id FROM jobs INDEXED BY jobs_by_key WHERE uid = ? AND key = ? AND state <> ?"
                         " ORDER BY id DESC",
                         "itn", uid, key, JOB_DISCARDED));
}

int64_t store_job_with_unique(int64_t uid, const buffer *value) {
    return sql_value(
        sql("SELECT id FROM jobs INDEXED BY jobs_by_unique WHERE uid = ? AND unique_value = ? AND state < {succeeded}",
            "it", uid, value));
}

int64_t store_job_rival(const job_row *job) {
    return sql_value(sql("SELECT id FROM jobs INDEXED BY jobs_by_unique WHERE uid = ?1 AND state < {succeeded}"
                         " AND unique_value = (SELECT unique_value FROM jobs WHERE id = ?2)"
                         " UNION ALL SELECT id FROM jobs INDEXED BY jobs_by_key WHERE uid = ?1 AND state <> ?3"
                         " AND id <> ?2 AND key = (SELECT key FROM jobs WHERE id = ?2)",
                         "iin", job->uid, job->id, JOB_DISCARDED));
}

void store_attempt_archive(const job_row *job, const attempt_result *result) {
    sql_run(sql("INSERT OR REPLACE INTO earlier_attempts(job, attempt, " RESULT_COLUMNS ")"
                " VALUES(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
                "ii" RESULT_TYPES, job->id, job->attempt, RESULT_VALUES(*result)));
}

bool store_attempt_load(const job_row *job, int64_t attempt, attempt_result *result) {
    *result = job->last;
    if (attempt == job->attempt && (job->state == JOB_RUNNING || job->last.outcome != UNSET))
        return true;
    sqlite3_stmt *row =
        sql("SELECT " RESULT_COLUMNS " FROM earlier_attempts WHERE job = ? AND attempt = ?", "ii", job->id, attempt);
    if (!sql_row(row))
        return false;
    read_result(row, 0, result);
    sqlite3_reset(row);
    return true;
}
