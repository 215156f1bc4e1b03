#include "daemon/store/batch_rows.h"

#include "daemon/store/database.h"
#include "daemon/store/edges.h"
#include "daemon/store/job_rows.h"

#define SPAN_BEFORE "(SELECT max(first) FROM batch_spans WHERE first <= ?1)"
#define OF_BATCH                                                                                                       \
    " FROM batch_spans CROSS JOIN jobs NOT INDEXED ON id BETWEEN first AND last WHERE label = ?1 AND jobs.uid = ?2"

void store_batch_add_span(const buffer *name, int64_t submitter, int64_t first_job, int64_t last_job) {
    sql_run(sql("INSERT INTO batch_spans VALUES(?, ?, ?, ?)", "iiti", first_job, last_job, name, submitter));
}

void store_batch_trim_span(int64_t job, buffer *name) {
    for (sqlite3_stmt *row = sql("SELECT label FROM batch_spans WHERE first = " SPAN_BEFORE
                                 " AND NOT EXISTS (SELECT 1 FROM jobs WHERE id BETWEEN first AND last)",
                                 "i", job);
         sql_row(row);)
        sql_bytes(row, 0, name);
    if (name->data)
        sql_run(sql("DELETE FROM batch_spans WHERE first = " SPAN_BEFORE, "i", job));
}

bool store_batch_name_is_used(const char *name) {
    return sql_value(sql("SELECT 1 FROM batch_spans WHERE label = ?", "s", name)) == 1;
}

void store_batch_find_span(int64_t job, batch_span *span) {
    if (job >= span->ids.first && job <= span->ids.last)
        return;
    buffer_free(&span->name);
    span->ids = (id_range){job, INT64_MAX};
    for (sqlite3_stmt *row = sql("SELECT first, last, label FROM batch_spans WHERE first >= coalesce(" SPAN_BEFORE
                                 ", 0) AND last >= ?1 ORDER BY first LIMIT 1",
                                 "i", job);
         sql_row(row);) {
        bool is_inside = sql_integer(row, 0) <= job;
        span->ids.last = is_inside ? sql_integer(row, 1) : sql_integer(row, 0) - 1;
        if (is_inside)
            sql_bytes(row, 2, &span->name);
    }
}

batch_settings store_batch_load(batch_id batch) {
    batch_settings settings = NO_BATCH_SETTINGS;
    for (sqlite3_stmt *row =
             sql("SELECT max_running, start_interval, fail_fast FROM batch_settings WHERE label = ? AND uid = ?", "si",
                 batch.name, batch.uid);
         sql_row(row);)
        settings = (batch_settings){sql_integer(row, 0), sql_integer(row, 1), sql_integer(row, 2)};
    return settings;
}

void store_batch_save(batch_id batch, const batch_settings *settings) {
    if (batch_settings_are_set(settings))
        sql_run(sql("INSERT OR REPLACE INTO batch_settings VALUES(?, ?, ?, ?, ?)", "siiii", batch.name, batch.uid,
                    settings->max_running, settings->start_interval, settings->fail_fast));
    else
        sql_run(sql("DELETE FROM batch_settings WHERE label = ? AND uid = ?", "si", batch.name, batch.uid));
}

void store_batch_settings_each(void (*visit)(batch_id batch)) {
    for (sqlite3_stmt *row = sql("SELECT label, uid FROM batch_settings", ""); sql_row(row);)
        visit((batch_id){(const char *)sqlite3_column_text(row, 0), sql_integer(row, 1)});
}

int64_t store_batch_any_user(const char *name) {
    return sql_value(sql("SELECT uid FROM batch_settings WHERE label = ?", "s", name));
}

bool store_batch_has_unfinished(batch_id batch) {
    return sql_value(sql("SELECT 1" OF_BATCH " AND state < {succeeded} ORDER BY first DESC, id DESC", "si", batch.name,
                         batch.uid)) == 1;
}

int64_t store_batch_last_start(batch_id batch) {
    return sql_value(sql("SELECT max(coalesce(started_at, iif(attempt,"
                         " (SELECT max(started_at) FROM earlier_attempts WHERE job = id), NULL)))" OF_BATCH,
                         "si", batch.name, batch.uid));
}

void store_batch_select_rest(batch_id batch, id_set *out) {
    for (sqlite3_stmt *row =
             sql("SELECT id" OF_BATCH " AND state < {succeeded} AND NOT coalesce(after_kinds, 0) ORDER BY first, id",
                 "si", batch.name, batch.uid);
         sql_row(row);)
        id_set_add(out, sql_integer(row, 0));
}

#define OF_BATCH_FROM                                                                                                  \
    " FROM batch_spans CROSS JOIN jobs NOT INDEXED ON id BETWEEN max(first, ?1) AND last WHERE label = ?2"             \
    " AND first >= coalesce(" SPAN_BEFORE ", 0) AND jobs.uid = ?3"

int64_t store_batch_first_unfinished(batch_id batch, int64_t from) {
    return sql_value(sql("SELECT id" OF_BATCH_FROM " AND state < {succeeded} ORDER BY first, id", "isi", from,
                         batch.name, batch.uid));
}

batch_tally store_batch_tally(batch_id batch, int64_t from) {
    batch_tally tally = {.last_job = 0};
    for (sqlite3_stmt *row =
             sql("SELECT id, state, iif(state = {skipped}, after_kinds, 0)" OF_BATCH_FROM " ORDER BY first, id", "isi",
                 from, batch.name, batch.uid);
         sql_row(row);) {
        int state = sqlite3_column_int(row, 1);
        job_row job;
        tally.counts[state]++;
        tally.last_job = sql_integer(row, 0);
        tally.last_failure = job_state_in(state, FAILURE_STATES) ? tally.last_job : tally.last_failure;
        tally.unneeded += (sqlite3_column_int(row, 2) & AFTER_FAILURE) && store_job_load(tally.last_job, &job) &&
                          store_job_is_unneeded(&job);
    }
    return tally;
}
