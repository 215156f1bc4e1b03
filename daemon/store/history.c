#include "daemon/store/history.h"

#include "daemon/model/task_queue.h"
#include "daemon/os/accounts.h"
#include "daemon/store/blobs.h"
#include "daemon/store/charges.h"
#include "daemon/store/database.h"
#include "daemon/store/grants.h"
#include "daemon/store/job_changes.h"
#include "daemon/store/schema.h"
#include "daemon/store/short_outputs.h"

#include <sys/param.h>

static history_size stored = {.jobs = UNSET}; /* as last read; UNSET once it may have changed */
static history_size change;
static int64_t highest_removed_id;
static uint64_t revision;

uint64_t store_history_revision(void) {
    return revision;
}

history_size store_history_size(void) {
    if (stored.jobs == UNSET)
        for (sqlite3_stmt *row = sql("SELECT ended_jobs, bytes FROM history", ""); sql_row(row);)
            stored = (history_size){sql_integer(row, 0), sql_integer(row, 1)};
    return (history_size){stored.jobs + change.jobs, stored.bytes + change.bytes};
}

void store_history_count(const job_row *job, int direction) {
    change.jobs += direction;
    change.bytes += direction * job->bytes;
    revision += direction < 0;
    store_user_charge(job->uid, (history_size){direction, direction * job->bytes}, 0);
}

void store_history_flush(void) {
    if (change.jobs || change.bytes || highest_removed_id)
        sql_run(sql("UPDATE history SET ended_jobs = ended_jobs + ?, bytes = bytes + ?,"
                    " highest_removed_id = max(highest_removed_id, ?)",
                    "iii", change.jobs, change.bytes, highest_removed_id));
    stored.jobs = UNSET;
    change = (history_size){0};
    highest_removed_id = 0;
}

bool store_history_next(history_cursor *at) {
    /* In two steps, since SQLite cannot seek on a row value that ends in the row id. */
    sqlite3_stmt *row = sql("SELECT finished_at, id, uid FROM jobs INDEXED BY jobs_by_end WHERE state >= {succeeded}"
                            " AND finished_at = ? AND id > ? ORDER BY id",
                            "ii", at->finished_at, at->id);
    if (!sql_row(row)) {
        row = sql("SELECT finished_at, id, uid FROM jobs INDEXED BY jobs_by_end WHERE state >= {succeeded} AND "
                  "finished_at > ?"
                  " ORDER BY finished_at, id",
                  "i", at->finished_at);
        if (!sql_row(row))
            return false;
    }
    *at = (history_cursor){sql_integer(row, 0), sql_integer(row, 1), sql_integer(row, 2)};
    sqlite3_reset(row);
    return true;
}

static void remove_output(const job_row *job) {
    int64_t in_files = job->bytes ? job->bytes - store_short_outputs_remove(job->id) : 0;
    if (in_files || job->attempt > 1 || job->last.output_lost)
        sql_run(sql("INSERT OR REPLACE INTO trash VALUES(?, ?)", "ii", job->id, job->attempt));
}

void store_history_drop_output(const job_row *job) {
    change.bytes -= job->bytes;
    store_user_charge(job->uid, (history_size){0, -job->bytes}, 0);
    sql_run(
        sql("UPDATE jobs SET bytes = 0, output_lost = output_lost OR stdout_length + stderr_length > 0 WHERE id = ?",
            "i", job->id));
    sql_run(sql("UPDATE earlier_attempts SET output_lost = 1 WHERE job = ? AND stdout_length + stderr_length > 0", "i",
                job->id));
    remove_output(job);
}

void store_history_remove(const job_row *job) {
    int64_t blobs[3] = {UNSET, UNSET, UNSET};
    for (sqlite3_stmt *row = sql("SELECT shared_env, own_env, input FROM jobs WHERE id = ?", "i", job->id);
         sql_row(row);)
        for (int column = 0; column < 3; column++)
            blobs[column] = sql_integer(row, column);
    for (int column = 0; column < 3; column++)
        store_blob_count_uses(blobs[column], -1);
    if (!account_is_owner(job->uid))
        store_user_charge(job->uid, (history_size){0},
                          -sql_value(sql("SELECT " JOB_TEXT_SIZE " FROM jobs WHERE id = ?", "i", job->id)));
    sql_run(sql("DELETE FROM jobs WHERE id = ?", "i", job->id));
    if (job->attempt > 1 || job->last.outcome == UNSET)
        sql_run(sql("DELETE FROM earlier_attempts WHERE job = ?", "i", job->id));
    store_grants_remove(job->id, 1);
    store_past_settings_remove(job);
    if (job->newest_first >= LEAD_FIRST)
        sql_run(sql("DELETE FROM leads WHERE lead = ? AND job = ?", "ii", job->newest_first, job->id));
    if (job_is_notice(job))
        sql_run(sql("DELETE FROM notices WHERE job = ?", "i", job->id));
    else if (job->origin)
        sql_run(sql("DELETE FROM firings WHERE job = ?", "i", job->id));
    if (job->has_after)
        sql_run(sql("DELETE FROM edges WHERE child = ?", "i", job->id));
    remove_output(job);
    store_history_count(job, -1);
    highest_removed_id = MAX(highest_removed_id, job->id);
}

size_t store_trash_load(trash_row *rows, size_t limit) {
    size_t count = 0;
    for (sqlite3_stmt *row = sql("SELECT job, attempts FROM trash LIMIT ?", "i", (int64_t)limit); sql_row(row);)
        rows[count++] = (trash_row){sql_integer(row, 0), sql_integer(row, 1)};
    return count;
}

void store_trash_remove(const trash_row *row) {
    sql_run(sql("DELETE FROM trash WHERE job = ? AND attempts = ?", "ii", row->job, row->attempts));
}
