#include "daemon/schedule/schedules.h"

#include "daemon/schedule/plan.h"
#include "daemon/store/charges.h"
#include "proto/base/clock.h"
#include "proto/base/members.h"
#include "proto/base/text.h"
#include "proto/frame.h"

#include <unistd.h>

json_t *schedules_define(json_t *rule, json_t *job, int64_t job_uid) {
    return json_pack("{sososI}", "rule", rule, "job", job, "uid", (json_int_t)job_uid);
}

/* With the host's name, so that machines which share a config do not all fire at once. */
static json_t *seed_of(const schedule_row *row) {
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    buffer identity = {0};
    buffer_format(&identity, "%s %lld %s", row->name, (long long)(uid_t)row->uid, host);
    json_t *seed = json_integer((json_int_t)(text_hash(identity.data, identity.size) >> 11));
    buffer_free(&identity);
    return seed;
}

static bool is_in_same_place(const schedule_row *a, const schedule_row *b) {
    return a->uid == b->uid && strcmp(a->name, b->name) == 0 && a->line == b->line &&
           strcmp(a->file.data ? a->file.data : "", b->file.data ? b->file.data : "") == 0;
}

int64_t schedules_put(const schedule_row *wanted) {
    schedule_row old;
    bool is_known = store_schedule_load(wanted->id, &old);
    schedule_row row = old;
    if (!is_known) {
        row = *wanted;
        row.id = row.last_due = row.last_job = row.last_state = row.last_exit_code = row.last_finished_at = UNSET;
        row.last_missed_at = row.last_success_at = row.last_run_time = UNSET;
    }
    row.origin = wanted->origin;
    row.file = wanted->file;
    row.line = wanted->line;
    row.uid = wanted->uid;
    memcpy(row.name, wanted->name, sizeof row.name);
    row.definition = wanted->definition;
    json_object_set_new(row.definition, "seed", seed_of(&row));
    if (!json_equal(json_object_get(old.definition, "rule"), json_object_get(row.definition, "rule"))) {
        timetable times = timetable_of(row.definition);
        plan_due_time(&row, &times, timetable_first(&times, clock_wall_ms()));
        timetable_free(&times);
    }
    if (!json_equal(json_object_get(json_object_get(old.definition, "job"), "notify"),
                    json_object_get(json_object_get(row.definition, "job"), "notify")))
        row.failure_notices.told_at = row.missed_notices.told_at = 0; /* the new targets have not heard yet */
    if (!json_equal(old.definition, row.definition) || !is_in_same_place(&old, &row))
        store_schedule_save(&row);
    bool is_paused = is_true_at(json_object_get(row.definition, "job"), "paused");
    if (is_paused != is_true_at(json_object_get(old.definition, "job"), "paused"))
        schedules_pause(&row, is_paused);
    if (!is_known || row.uid != old.uid)
        store_user_set_name(row.uid, text_at(json_object_get(row.definition, "job"), "user"));
    store_schedule_free(&old);
    return row.id;
}

void schedules_pause(schedule_row *row, bool paused) {
    if (row->paused == paused)
        return;
    timetable times = timetable_of(row->definition);
    int64_t now = clock_wall_ms() - times.jitter;
    row->paused = paused;
    /* What was due during the pause is not made up for. */
    plan_due_time(row, &times,
                  paused || row->due_at == UNSET || row->due_at > now ? row->due_at
                                                                      : timetable_next(&times, row->due_at, now));
    store_schedule_save_progress(row);
    timetable_free(&times);
}

static void put_number(json_t *object, const char *name, field_kind kind, int64_t value) {
    json_object_set_new(object, name, field_number_to_json(kind, value));
}

json_t *schedules_report(const schedule_row *row) {
    static const char *const origins[] = {
        [ORIGIN_ADDED] = "added", [ORIGIN_CONFIG] = "config", [ORIGIN_CRONTAB] = "crontab"};
    json_t *object =
        json_pack("{sssbssso}", "name", row->name, "paused", (int)row->paused, "source", origins[row->origin], "file",
                  row->file.data ? text_to_json(row->file.data, row->file.size) : json_null());
    json_object_set_new(object, "owner", json_sprintf("%u", (uid_t)row->uid));
    json_object_set_new(object, "error", *row->fault ? text_to_json(row->fault, strlen(row->fault)) : json_null());
    put_number(object, "line", FIELD_INTEGER, row->line);
    put_number(object, "nextAt", FIELD_TIME, row->fire_at);
    put_number(object, "missed", FIELD_INTEGER, row->missed);
    put_number(object, "lastJob", FIELD_INTEGER, row->last_job);
    json_object_set_new(object, "lastState",
                        row->last_state == UNSET ? json_null() : json_string(JOB_STATE_NAMES[row->last_state]));
    put_number(object, "lastExitCode", FIELD_INTEGER, row->last_exit_code);
    put_number(object, "lastFinishedAt", FIELD_TIME, row->last_finished_at);
    put_number(object, "lastRunSeconds", FIELD_DURATION, row->last_run_time);
    put_number(object, "lastSuccessAt", FIELD_TIME, row->last_success_at);
    json_object_update(object, json_object_get(row->definition, "rule"));
    json_object_update_missing(object, json_object_get(row->definition, "job"));
    json_object_del(object, "env");
    json_object_del(object, "stdin");
    return object;
}

void schedules_report_run_times(json_t *object, int64_t id) {
    int64_t times[TIMED_RUNS];
    size_t count = store_firings_run_times(id, times, TIMED_RUNS);
    put_number(object, "timedRuns", FIELD_INTEGER, (int64_t)count);
    put_number(object, "medianSeconds", FIELD_DURATION,
               count ? (times[(count - 1) / 2] + times[count / 2]) / 2 : UNSET);
    put_number(object, "longestSeconds", FIELD_DURATION, count ? times[count - 1] : UNSET);
}
