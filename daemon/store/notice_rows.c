#include "daemon/store/notice_rows.h"

#include "daemon/store/charges.h"
#include "daemon/store/database.h"

void store_notice_add(int64_t job, notice_topic topic, const notice_row *row) {
    sql_run(sql("INSERT INTO notices VALUES(?,?,?,?,?,?,?,?,?)", "iiiiissss", job, topic.job, row->mailed_attempt,
                topic.schedule, topic.uid, topic.batch, row->event, row->pool, row->target));
}

bool store_notice_load(int64_t job, notice_row *row) {
    sqlite3_stmt *found =
        sql("SELECT subject, mailed_attempt, event, pool, target FROM notices WHERE job = ?", "i", job);
    if (!sql_row(found))
        return false;
    row->subject = sql_integer(found, 0);
    row->mailed_attempt = sql_integer(found, 1);
    sql_string(found, 2, row->event, sizeof row->event);
    sql_string(found, 3, row->pool, sizeof row->pool);
    sql_string(found, 4, row->target, sizeof row->target);
    sqlite3_reset(found);
    return true;
}

#define NEWEST(condition) "SELECT job FROM notices WHERE " condition " ORDER BY job DESC LIMIT ?"

void store_notices_select(notice_topic topic, int64_t limit, id_set *out) {
    sqlite3_stmt *row = topic.job != UNSET ? sql(NEWEST("subject = ?"), "ii", topic.job, limit)
                        : topic.schedule != UNSET
                            ? sql(NEWEST("schedule = ? AND uid = ?"), "iii", topic.schedule, topic.uid, limit)
                            : sql(NEWEST("batch = ? AND uid = ?"), "sii", topic.batch, topic.uid, limit);
    while (sql_row(row))
        id_set_add(out, sql_integer(row, 0));
}

bool store_notice_awaits_output(int64_t subject) {
    return sql_value(sql("SELECT 1 FROM notices CROSS JOIN jobs ON id = job WHERE subject = ? AND mailed_attempt"
                         " AND state < {succeeded}",
                         "i", subject)) == 1;
}

int64_t store_notices_count_pending(void) {
    return sql_value(sql("SELECT count(*) FROM jobs INDEXED BY jobs_by_state"
                         " WHERE state IN ({waiting}, {queued}, {running}) AND pool = ?",
                         "s", NOTICE_POOL));
}

void store_job_set_had_failed(int64_t job, bool had_failed) {
    sql_run(sql("UPDATE jobs SET had_failed = ? WHERE id = ?", "ni", had_failed, job));
}

bool store_job_had_failed(int64_t job) {
    return sql_value(sql("SELECT had_failed FROM jobs WHERE id = ?", "i", job)) == true;
}

bool store_batch_watch_load(batch_id batch, batch_watch *watch) {
    *watch = (batch_watch){.awaited = UNSET};
    sqlite3_stmt *row = sql("SELECT first_job, awaited, is_open, has_failed, notify, notify_on FROM batch_watches"
                            " WHERE label = ? AND uid = ?",
                            "si", batch.name, batch.uid);
    if (!sql_row(row))
        return false;
    int column = 0;
    sql_integers(row, &column,
                 (int64_t *[]){&watch->first_job, &watch->awaited, &watch->is_open, &watch->has_failed, NULL});
    sql_bytes(row, column, &watch->notify.targets);
    sql_bytes(row, column + 1, &watch->notify.events);
    sqlite3_reset(row);
    return true;
}

/* For all users if the batch's is UNSET. */
static void remove_watches(batch_id batch) {
    for (sqlite3_stmt *row = sql("DELETE FROM batch_watches WHERE label = ? AND coalesce(uid = ?, 1)"
                                 " RETURNING uid, length(notify)",
                                 "si", batch.name, batch.uid);
         sql_row(row);)
        store_user_charge(sql_integer(row, 0), (history_size){0}, -sql_integer(row, 1));
}

void store_batch_watch_save(batch_id batch, const batch_watch *watch) {
    remove_watches(batch);
    if (!watch->notify.targets.size) {
        store_batch_take_removals(batch, &(batch_tally){.last_job = 0});
        return;
    }
    sql_run(sql("INSERT INTO batch_watches(label, uid, notify, notify_on) VALUES(?,?,?,?)", "sibb", batch.name,
                batch.uid, &watch->notify.targets, &watch->notify.events));
    store_user_charge(batch.uid, (history_size){0}, (int64_t)watch->notify.targets.size);
    store_batch_watch_save_progress(batch, watch);
}

void store_batch_watch_save_progress(batch_id batch, const batch_watch *watch) {
    sql_run(sql(
        "UPDATE batch_watches SET (first_job, awaited, is_open, has_failed) = (?,?,?,?) WHERE label = ? AND uid = ?",
        "iiiisi", watch->first_job, watch->awaited, watch->is_open, watch->has_failed, batch.name, batch.uid));
}

void store_batch_watches_remove(const char *name) {
    store_batch_watch_save((batch_id){name, UNSET}, &(batch_watch){.awaited = UNSET});
}

bool store_batch_watch_awaits(int64_t job) {
    return sql_value(sql("SELECT 1 FROM batch_watches WHERE awaited BETWEEN ? AND ?", "ii", value_or(job, 0),
                         value_or(job, INT64_MAX))) == 1;
}

void store_batch_count_removal(batch_id batch, int64_t state, bool is_unneeded) {
    sql_run(sql("INSERT INTO batch_removals VALUES(?, ?, ?, 1, ?4)"
                " ON CONFLICT DO UPDATE SET count = count + 1, unneeded = unneeded + ?4",
                "siin", batch.name, batch.uid, state, is_unneeded));
}

void store_batch_take_removals(batch_id batch, batch_tally *tally) {
    for (sqlite3_stmt *row =
             sql("DELETE FROM batch_removals WHERE label = ? AND coalesce(uid = ?, 1) RETURNING state, count, unneeded",
                 "si", batch.name, batch.uid);
         sql_row(row);) {
        tally->counts[sql_integer(row, 0)] += sql_integer(row, 1);
        tally->unneeded += sql_integer(row, 2);
    }
}
