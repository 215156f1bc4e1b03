#include "daemon/cluster/timing.h"

#include "conf/calendar/time_zone.h"
#include "conf/calendar/timetable.h"
#include "daemon/cluster/agent.h"
#include "proto/frame.h"

#include <pthread.h>

/* For the process's time zone. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static timetable open_timetable(const json_t *schedule) {
    pthread_mutex_lock(&lock);
    time_zone_forget();
    timetable times = timetable_of(schedule);
    if (!times.rule.zone.data)
        buffer_add_text(&times.rule.zone, "UTC");
    return times;
}

static json_t *close_timetable(timetable *times, json_t *result) {
    timetable_free(times);
    pthread_mutex_unlock(&lock);
    return result;
}

static json_t *number(int64_t value) {
    return field_number_to_json(FIELD_INTEGER, value);
}

json_t *timing_of_new(const json_t *schedule, problem *why) {
    timetable times = open_timetable(schedule);
    if (times.expression.is_reboot) {
        problem_set(why, PROBLEM_BAD_REQUEST, "cron: a cluster has no boot; add @reboot to one node's own daemon");
        return close_timetable(&times, NULL);
    }
    return close_timetable(&times,
                           json_pack("{soso}", "dueAt", number(timetable_first(&times, integer_at(schedule, "now"))),
                                     "jitter", number(times.jitter)));
}

json_t *timing_after_pause(const json_t *schedule) {
    timetable times = open_timetable(schedule);
    int64_t now = integer_at(schedule, "now") - times.jitter;
    int64_t due = integer_at(schedule, "dueAt");
    return close_timetable(&times,
                           json_pack("{so}", "dueAt", number(due > now ? due : timetable_next(&times, due, now))));
}

static json_t *next_times(const timetable *times, int64_t due, int64_t now) {
    return json_pack("[oo]", number(due), number(timetable_fire_time(times, due, now)));
}

json_t *timing_plan_firing(const json_t *schedule) {
    static const char *const while_running[] = {
        [OVERLAP_SKIP] = "miss", [OVERLAP_QUEUE] = "wait", [OVERLAP_REPLACE] = "replace", [OVERLAP_ALLOW] = "run"};
    timetable times = open_timetable(schedule);
    int64_t now = integer_at(schedule, "now");
    int64_t due = integer_at(schedule, "dueAt");
    int64_t lateness = now - integer_at(schedule, "fireAt");
    bool was_down = lateness > agent.lease;
    bool is_in_time = timetable_runs_late(&times, lateness, was_down);
    bool is_running = is_true_at(schedule, "isRunning");
    return close_timetable(
        &times,
        json_pack("{sOsOsbsssoso}", "id", json_object_get(schedule, "id"), "version",
                  json_object_get(schedule, "version"), "isRunning", is_running, "action",
                  !is_in_time  ? "miss"
                  : is_running ? while_running[timetable_overlap(&times)]
                               : "run",
                  "then", next_times(&times, timetable_advance(&times, due, now, was_down, is_in_time, true), now),
                  "else", next_times(&times, timetable_advance(&times, due, now, was_down, is_in_time, false), now)));
}

bool timing_check_zone(const json_t *fields, problem *why) {
    return !*text_at(fields, "tz") || time_zone_is_installed(text_at(fields, "tz"), why);
}
