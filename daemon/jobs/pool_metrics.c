#include "daemon/jobs/pool_metrics.h"

#include "daemon/jobs/backlog.h"
#include "daemon/pools/pools.h"
#include "daemon/store/job_search.h"
#include "daemon/store/store.h"
#include "proto/attention.h"
#include "proto/base/clock.h"

#include <sys/param.h>

typedef struct {
    int64_t waiting;
    int64_t results[JOB_STATE_COUNT];
    histogram queue_wait;
    histogram run_time;
} readings;

enum { RECENT_MINUTES = 15 };

typedef struct {
    int64_t minute;
    int64_t results;
    int64_t failures;
} minute_of_results;

typedef struct {
    minute_of_results recent[RECENT_MINUTES]; /* a ring */
    int64_t rejected_at;                      /* 0 for never */
    readings stored;
    readings pending; /* of the transaction in progress */
    bool has_pending;
    bool has_counted_waiting;
    int64_t queue_cursor;
} pool_metrics;

static pool_observer observer = {.part_size = sizeof(pool_metrics)};

void pool_metrics_init(void) {
    pool_add_observer(&observer);
}

static void add_readings(readings *sum, const readings *more) {
    sum->waiting += more->waiting;
    for (int state = 0; state < JOB_STATE_COUNT; state++)
        sum->results[state] += more->results[state];
    histogram_add(&sum->queue_wait, &more->queue_wait);
    histogram_add(&sum->run_time, &more->run_time);
}

static int64_t current_minute(void) {
    return clock_steady_ms() / (60 * SECOND_MS);
}

static void add_recent(pool_metrics *self, const readings *more) {
    int64_t minute = current_minute();
    minute_of_results *slot = &self->recent[minute % RECENT_MINUTES];
    if (slot->minute != minute)
        *slot = (minute_of_results){.minute = minute};
    for (int state = JOB_SUCCEEDED; state < JOB_STATE_COUNT; state++) {
        slot->results += more->results[state];
        slot->failures += job_state_in(state, FAILURE_STATES) ? more->results[state] : 0;
    }
}

static void settle_pending(void *subject, int64_t is_committed) {
    pool_metrics *self = subject;
    if (is_committed) {
        add_readings(&self->stored, &self->pending);
        add_recent(self, &self->pending);
    }
    self->pending = (readings){0};
    self->has_pending = false;
}

static readings *pending_of(const job_row *job) {
    pool_metrics *self = pool_part(pools_find(job->pool), &observer);
    if (!self->has_pending) {
        store_on_rollback(settle_pending, self, false);
        store_after_commit(settle_pending, self, true);
    }
    self->has_pending = true;
    return &self->pending;
}

void pool_metrics_observe(const job_change *change) {
    const job_row *job = change->after;
    const attempt_result *result = change->facts->result;
    if (change->before->state == JOB_WAITING)
        pending_of(change->before)->waiting--;
    if (job->state == JOB_WAITING)
        pending_of(job)->waiting++;
    if (job_change_ends(change))
        pending_of(job)->results[job->state]++;
    if (change->event == JOB_EVENT_START && job_change_moves(change) && job->last.started_at != UNSET)
        histogram_observe(&pending_of(job)->queue_wait, (double)(job->last.started_at - job_queued_at(job)) / 1000);
    if (change->event == JOB_EVENT_FINISH && result->started_at != UNSET && result->outcome != JOB_INTERRUPTED)
        histogram_observe(&pending_of(job)->run_time, (double)(result->finished_at - result->started_at) / 1000);
}

void pool_metrics_note_rejection(const pool *home) {
    ((pool_metrics *)pool_part(home, &observer))->rejected_at = clock_wall_ms();
}

static json_t *describe_lately(const pool *home, const pool_metrics *self) {
    json_int_t results = 0;
    json_int_t failures = 0;
    for (const minute_of_results *slot = self->recent; slot < self->recent + RECENT_MINUTES; slot++) {
        if (slot->minute > current_minute() - RECENT_MINUTES) {
            results += slot->results;
            failures += slot->failures;
        }
    }
    return json_pack("{sIsIsIso}", "recentResults", results, "recentFailures", failures, "waitingForRoomCount",
                     (json_int_t)backlog_count_jobs(home, MOST_AWAITING_ROOM), "lastRejectedAt",
                     field_number_to_json(FIELD_TIME, self->rejected_at ? self->rejected_at : UNSET));
}

void pool_metrics_describe(const pool *home, json_t *stats) {
    pool_metrics *self = pool_part(home, &observer);
    if (!self->has_counted_waiting)
        self->stored.waiting = store_jobs_count_waiting(pool_name(home)) - self->pending.waiting;
    self->has_counted_waiting = true;
    int64_t cursor = self->queue_cursor;
    int64_t oldest = store_jobs_earliest_queued_at(pool_name(home), &cursor);
    store_assign(&self->queue_cursor, cursor);

    json_object_update_new(stats, describe_lately(home, self));
    readings now = self->stored;
    add_readings(&now, &self->pending);
    json_t *results = json_object();
    for (int state = JOB_SUCCEEDED; state < JOB_STATE_COUNT; state++)
        json_object_set_new(results, JOB_STATE_NAMES[state], json_integer(now.results[state]));
    json_object_update_new(stats,
                           json_pack("{sIsfsososo}", "waitingCount", (json_int_t)now.waiting, "oldestQueuedSeconds",
                                     (double)MAX(0, clock_wall_ms() - oldest) / 1000, "results", results, "queueWait",
                                     histogram_to_json(&now.queue_wait), "runTime", histogram_to_json(&now.run_time)));
}
