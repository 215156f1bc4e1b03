#include "daemon/store/schedule_rows.h"

#include "daemon/os/site.h"
#include "daemon/store/charges.h"
#include "daemon/store/database.h"
#include "proto/base/text.h"

#define PROGRESS_COLUMNS                                                                                               \
    "paused, due_at, fire_at, last_due, missed, last_job, last_state, last_exit_code, last_finished_at, "              \
    "last_run_time, last_success_at, failures, untold_failures, failure_told_at, untold_misses, miss_told_at, "        \
    "last_missed_at, fault"
#define SMALL_COLUMNS "uid, origin, line, " PROGRESS_COLUMNS ", name"
#include <string.h>

/* Returns the next column. */
static int read_small_columns(sqlite3_stmt *found, schedule_row *row) {
    int column = 0;
    sql_integers(found, &column,
                 (int64_t *[]){&row->uid,
                               &row->origin,
                               &row->line,
                               &row->paused,
                               &row->due_at,
                               &row->fire_at,
                               &row->last_due,
                               &row->missed,
                               &row->last_job,
                               &row->last_state,
                               &row->last_exit_code,
                               &row->last_finished_at,
                               &row->last_run_time,
                               &row->last_success_at,
                               &row->failures,
                               &row->failure_notices.untold,
                               &row->failure_notices.told_at,
                               &row->missed_notices.untold,
                               &row->missed_notices.told_at,
                               &row->last_missed_at,
                               NULL});
    sql_string(found, column++, row->fault, sizeof row->fault);
    sql_string(found, column, row->name, sizeof row->name);
    return column + 1;
}

void store_schedules_each_progress(int64_t uid, void (*visit)(void *context, const schedule_row *row), void *context) {
    for (sqlite3_stmt *found =
             sql("SELECT " SMALL_COLUMNS " FROM schedules WHERE coalesce(uid = ?, 1) ORDER BY id", "i", uid);
         sql_row(found);) {
        schedule_row row = {0};
        read_small_columns(found, &row);
        visit(context, &row);
    }
}

bool store_schedule_load(int64_t id, schedule_row *row) {
    *row = (schedule_row){.id = id};
    sqlite3_stmt *found =
        sql("SELECT " SMALL_COLUMNS
            ", file, definition, input FROM schedules LEFT JOIN schedule_inputs ON schedule = id WHERE id = ?",
            "i", id);
    if (!sql_row(found))
        return false;
    int column = read_small_columns(found, row);
    sql_bytes(found, column++, &row->file);
    row->definition = json_loads((const char *)sqlite3_column_text(found, column++), 0, NULL);
    const char *input = (const char *)sqlite3_column_text(found, column);
    if (input)
        json_object_set_new(json_object_get(row->definition, "job"), "stdin", json_string_nocheck(input));
    sqlite3_reset(found);
    return true;
}

void store_schedule_reload_progress(schedule_row *row) {
    for (sqlite3_stmt *found = sql("SELECT " SMALL_COLUMNS " FROM schedules WHERE id = ?", "i", row->id);
         sql_row(found);)
        read_small_columns(found, row);
}

void store_schedule_free(schedule_row *row) {
    buffer_free(&row->file);
    json_decref(row->definition);
}

void store_schedule_save_progress(const schedule_row *row) {
    sql_run(sql("UPDATE schedules SET (" PROGRESS_COLUMNS ") = (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?) WHERE id = ?",
                "iiiiiiiiiiiiiiiiisi", row->paused, row->due_at, row->fire_at, row->last_due, row->missed,
                row->last_job, row->last_state, row->last_exit_code, row->last_finished_at, row->last_run_time,
                row->last_success_at, row->failures, row->failure_notices.untold, row->failure_notices.told_at,
                row->missed_notices.untold, row->missed_notices.told_at, row->last_missed_at,
                *row->fault ? row->fault : NULL, row->id));
}

/* The job's input is kept apart, since JSON is slow to read, and each firing writes the schedule's row anew. */
void store_schedule_save(schedule_row *row) {
    json_t *job = json_copy(json_object_get(row->definition, "job"));
    const char *input = json_string_value(json_object_get(json_object_get(row->definition, "job"), "stdin"));
    if (input)
        json_object_del(job, "stdin");
    json_t *rest = json_copy(row->definition);
    json_object_set_new(rest, "job", job);
    buffer text = {0};
    text_add_json(&text, rest);
    json_decref(rest);
    store_schedule_remove(row->id);
    store_user_charge(row->uid, (history_size){0}, (int64_t)(text.size + (input ? strlen(input) : 0)));
    row->id = sql_value(sql("INSERT OR REPLACE INTO schedules(id, uid, origin, line, name, file, definition)"
                            " VALUES(?,?,?,?,?,?,?) RETURNING id",
                            "iiiistt", row->id, row->uid, row->origin, row->line, row->name, &row->file, &text));
    if (input)
        sql_run(sql("INSERT INTO schedule_inputs VALUES(?, ?)", "is", row->id, input));
    buffer_free(&text);
    store_schedule_save_progress(row);
}

void store_schedule_remove(int64_t id) {
    int64_t input_size = value_or(
        sql_value(sql("DELETE FROM schedule_inputs WHERE schedule = ? RETURNING length(CAST(input AS BLOB))", "i", id)),
        0);
    for (sqlite3_stmt *row =
             sql("DELETE FROM schedules WHERE id = ? RETURNING uid, length(CAST(definition AS BLOB))", "i", id);
         sql_row(row);)
        store_user_charge(sql_integer(row, 0), (history_size){0}, -sql_integer(row, 1) - input_size);
}

int64_t store_schedule_named(int64_t uid, const char *name) {
    return sql_value(
        sql("SELECT iif(count(*) = 1, min(id), NULL) FROM schedules WHERE name = ? AND coalesce(uid = ?, 1)", "si",
            name, uid));
}

int64_t store_schedule_named_by_uid(int64_t uid, const char *name) {
    return sql_value(sql("SELECT max(id) FROM schedules WHERE name = ? AND uid & 0xffffffff = ?", "si", name, uid));
}

int64_t store_schedule_origin(int64_t id) {
    return sql_value(sql("SELECT origin FROM schedules WHERE id = ?", "i", id));
}

bool store_schedules_have_crontab_of(int64_t uid) {
    return sql_value(sql("SELECT 1 FROM schedules WHERE uid = ? AND origin = ?", "in", uid, ORIGIN_CRONTAB)) == 1;
}

static void add_ids(sqlite3_stmt *row, id_set *out) {
    while (sql_row(row))
        id_set_add(out, sql_integer(row, 0));
}

void store_schedules_select(int64_t uid, id_set *out) {
    add_ids(sql("SELECT id FROM schedules WHERE coalesce(uid = ?, 1) ORDER BY id", "i", uid), out);
}

due_schedule store_schedule_first(const char *users_left_out) {
    due_schedule first = {UNSET, UNBOUNDED, UNSET};
    for (sqlite3_stmt *row = sql("SELECT id, fire_at, uid FROM schedules WHERE fire_at IS NOT NULL"
                                 " AND (?1 IS NULL OR instr(?1, ' ' || uid || ' ') = 0) ORDER BY fire_at, id LIMIT 1",
                                 "s", users_left_out);
         sql_row(row);)
        first = (due_schedule){sql_integer(row, 0), sql_integer(row, 1), sql_integer(row, 2)};
    return first;
}

bool store_note_boot(void) {
    sql_run(sql("UPDATE last_boot SET id = ?1 WHERE id <> ?1", "s", site.boot_id));
    return sqlite3_changes(database_handle()) > 0;
}

void store_firing_add(int64_t job, const schedule_row *schedule, int64_t due_at) {
    sql_run(sql("INSERT INTO firings VALUES(?, ?, ?, ?, 0)", "iisi", job, schedule->id, schedule->name, due_at));
}

bool store_firing_load(int64_t job, firing_row *firing) {
    sqlite3_stmt *row = sql("SELECT schedule, due_at, name FROM firings WHERE job = ?", "i", job);
    if (!sql_row(row))
        return false;
    *firing = (firing_row){sql_integer(row, 0), sql_integer(row, 1), ""};
    sql_string(row, 2, firing->name, sizeof firing->name);
    sqlite3_reset(row);
    return true;
}

void store_firing_set_ended(int64_t job, bool has_ended) {
    sql_run(sql("UPDATE firings SET ended = ? WHERE job = ?", "ni", has_ended, job));
}

void store_firings_unfinished(int64_t schedule, id_set *out) {
    add_ids(schedule == UNSET
                ? sql("SELECT job FROM firings INDEXED BY unfinished_firings WHERE ended = 0", "")
                : sql("SELECT job FROM firings INDEXED BY unfinished_firings WHERE ended = 0 AND schedule = ?", "i",
                      schedule),
            out);
}

size_t store_firings_recent(int64_t schedule, int64_t *jobs, size_t limit) {
    size_t count = 0;
    for (sqlite3_stmt *row = sql("SELECT job FROM firings WHERE schedule = ? ORDER BY job DESC LIMIT ?", "ii", schedule,
                                 (int64_t)limit);
         sql_row(row);)
        jobs[count++] = sql_integer(row, 0);
    return count;
}

size_t store_firings_run_times(int64_t schedule, int64_t *times, size_t limit) {
    size_t count = 0;
    for (sqlite3_stmt *row = sql("SELECT max(0, finished_at - started_at) FROM jobs WHERE id IN"
                                 " (SELECT job FROM firings WHERE schedule = ? ORDER BY job DESC LIMIT ?)"
                                 " AND started_at AND state IN ({succeeded}, {failed}, {timedOut}) ORDER BY 1",
                                 "ii", schedule, (int64_t)limit);
         sql_row(row);)
        times[count++] = sql_integer(row, 0);
    return count;
}
