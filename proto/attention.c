#include "proto/attention.h"

#include "proto/base/members.h"
#include "proto/base/units.h"
#include "proto/job_state.h"

#include <string.h>

#define MINUTE_MS (60 * SECOND_MS)

enum { LEAST_RESULTS = 10 };

typedef struct {
    json_t *concerns;
    int64_t now;
} findings;

/* Takes over `text`, and `subject`: the members that say where to look. */
static void add(findings *found, const char *kind, bool is_critical, json_t *text, json_t *subject) {
    json_t *concern =
        json_pack("{ssssso}", "kind", kind, "severity", is_critical ? "critical" : "warning", "text", text);
    json_object_update_new(concern, subject);
    size_t place = json_array_size(found->concerns);
    while (is_critical && place && !has_text(json_array_get(found->concerns, place - 1), "severity", "critical"))
        place--;
    json_array_insert_new(found->concerns, place, concern);
}

static bool is_recent(const findings *found, const json_t *object, const char *key, int minutes) {
    return time_at(object, key) > found->now - minutes * MINUTE_MS;
}

static json_t *jobs_of(const char *pool, const char *state) {
    return json_pack("{ssss*}", "pool", pool, "state", state);
}

static void look_at_queue(findings *found, const char *name, const json_t *pool) {
    long long queued = integer_at(pool, "queueSize");
    long long waiting = integer_at(pool, "waitingCount");
    long long without_room = integer_at(pool, "waitingForRoomCount");
    double oldest = json_number_value(json_object_get(pool, "oldestQueuedSeconds"));
    if (is_true_at(pool, "paused") && queued + waiting)
        add(found, "paused", false,
            json_sprintf("Pool %s is paused: %lld queued, %lld waiting.", name, queued, waiting),
            jobs_of(name, "queued,waiting"));
    else if (oldest >= LATE_SECONDS)
        add(found, "backedUp", false,
            json_sprintf("Pool %s is backed up: %lld queued, the oldest for %s.", name, queued,
                         units_format_duration((int64_t)(oldest * 1000)).text),
            jobs_of(name, "queued"));
    else if (without_room)
        add(found, "full", false,
            json_sprintf("Pool %s is full: %lld%s waiting for room.", name, without_room,
                         without_room >= MOST_AWAITING_ROOM ? " or more" : ""),
            jobs_of(name, "waiting"));
}

static void look_at_pool(findings *found, const char *name, const json_t *pool) {
    look_at_queue(found, name, pool);
    if (is_recent(found, pool, "lastRejectedAt", 10))
        add(found, "rejecting", false, json_sprintf("Pool %s has turned jobs away in the last 10 minutes.", name),
            jobs_of(name, NULL));
    long long results = integer_at(pool, "recentResults");
    long long failures = integer_at(pool, "recentFailures");
    if (results >= LEAST_RESULTS && failures * 10 > results)
        add(found, "failing", false,
            json_sprintf("In pool %s, %lld of the last %lld jobs have failed.", name, failures, results),
            jobs_of(name, "failed,timedOut,interrupted"));
}

static json_t *schedule_itself(const json_t *schedule) {
    return json_pack("{sOsO}", "schedule", json_object_get(schedule, "name"), "owner",
                     json_object_get(schedule, "owner"));
}

static void look_at_schedule(findings *found, const json_t *schedule) {
    const char *name = text_at(schedule, "name");
    const char *state = text_at(schedule, "lastState");
    if (job_state_in(job_state_from_name(state), FAILURE_STATES)) {
        json_t *subject = schedule_itself(schedule);
        if (is_true_at(schedule, "lastJobIsKept"))
            json_object_set(subject, "job", json_object_get(schedule, "lastJob"));
        add(found, "scheduleFailed", true,
            json_sprintf("Schedule %s: its last run %s%s.", name, strcmp(state, "failed") == 0 ? "" : "ended as ",
                         state),
            subject);
    }
    bool has_missed_since_its_run = time_at(schedule, "lastMissedAt") > time_at(schedule, "lastFinishedAt");
    if (*text_at(schedule, "error"))
        add(found, "scheduleError", true,
            json_sprintf("Schedule %s cannot fire: %s.", name, text_at(schedule, "error")), schedule_itself(schedule));
    else if (value_or(time_at(schedule, "dueAt"), UNBOUNDED) < found->now - LATE_SECONDS * SECOND_MS)
        add(found, "overdue", false, json_sprintf("Schedule %s is overdue.", name), schedule_itself(schedule));
    else if (is_recent(found, schedule, "lastMissedAt", 15) ||
             (has_missed_since_its_run && !is_true_at(schedule, "paused")))
        add(found, "missed", false,
            json_sprintf("Schedule %s has missed a firing; %lld in all.", name,
                         (long long)integer_at(schedule, "missed")),
            schedule_itself(schedule));
}

void attention_add_concerns(json_t *figures) {
    findings found = {json_array(), time_at(figures, "now")};
    if (!is_true_at(figures, "storageHealthy"))
        add(&found, "storage", true, json_string("Jobs cannot be stored: the daemon's disk is full."), NULL);
    size_t index;
    const char *name;
    const json_t *each;
    json_array_foreach (json_object_get(figures, "nodes"), index, each)
        if (!is_true_at(each, "live") && !is_true_at(each, "draining"))
            add(&found, "nodeDown", true, json_sprintf("Node %s is down.", text_at(each, "name")),
                json_pack("{sO}", "node", json_object_get(each, "name")));
    json_object_foreach (json_object_get(figures, "pools"), name, each)
        look_at_pool(&found, name, each);
    json_array_foreach (json_object_get(figures, "schedules"), index, each)
        look_at_schedule(&found, each);
    if (is_true_at(figures, "isOwner") && is_recent(&found, figures, "lastNoticeGivenUpAt", 60))
        add(&found, "noticeGivenUp", false, json_string("A notice was given up in the last hour."),
            jobs_of("notices+", "failed,timedOut,interrupted"));
    json_object_set_new(figures, "concerns", found.concerns);
}
