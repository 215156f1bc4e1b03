#include "daemon/jobs/pool_metrics.h"

#include "daemon/pools/pools.h"
#include "daemon/store/job_search.h"
#include "proto/base/clock.h"

#include <sys/param.h>

static void add_readings(meter_readings *sum, const meter_readings *more) {
    sum->waiting += more->waiting;
    for (int state = 0; state < JOB_STATE_COUNT; state++)
        sum->results[state] += more->results[state];
    histogram_add(&sum->queue_wait, &more->queue_wait);
    histogram_add(&sum->run_time, &more->run_time);
}

static void drop_pending(void *subject, int64_t unused) {
    (void)unused;
    pool_meters *self = subject;
    self->pending = (meter_readings){0};
    self->has_pending = false;
}

static void keep_pending(void *subject, int64_t unused) {
    pool_meters *self = subject;
    add_readings(&self->stored, &self->pending);
    drop_pending(self, unused);
}

static meter_readings *pending_of(const job_row *job) {
    pool_meters *self = &pools_find(job->pool)->meters;
    if (!self->has_pending)
        store_defer(keep_pending, drop_pending, self, 0);
    self->has_pending = true;
    return &self->pending;
}

void meters_note_state(const job_row *job, int64_t before) {
    int waiting = (job->state == JOB_WAITING) - (before == JOB_WAITING);
    if (waiting)
        pending_of(job)->waiting += waiting;
    if (job_state_has_ended(job->state))
        pending_of(job)->results[job->state]++;
}

void meters_note_start(const job_row *job, int64_t started_at) {
    if (started_at != UNSET)
        histogram_observe(&pending_of(job)->queue_wait, (double)(started_at - job_queued_at(job)) / 1000);
}

void meters_note_result(const job_row *job, const attempt_result *result) {
    if (result->started_at != UNSET && result->outcome != JOB_INTERRUPTED)
        histogram_observe(&pending_of(job)->run_time, (double)(result->finished_at - result->started_at) / 1000);
}

static void restore_cursor(void *subject, int64_t cursor) {
    ((pool_meters *)subject)->queue_cursor = cursor;
}

void meters_describe(pool *home, json_t *stats) {
    pool_meters *self = &home->meters;
    if (!self->has_counted_waiting)
        self->stored.waiting = store_jobs_count_waiting(home->name) - self->pending.waiting;
    self->has_counted_waiting = true;
    store_defer(NULL, restore_cursor, self, self->queue_cursor);
    int64_t oldest = store_jobs_earliest_queued_at(home->name, &self->queue_cursor);

    meter_readings now = self->stored;
    add_readings(&now, &self->pending);
    json_t *results = json_object();
    for (int state = JOB_SUCCEEDED; state < JOB_STATE_COUNT; state++)
        json_object_set_new(results, JOB_STATE_NAMES[state], json_integer(now.results[state]));
    json_object_update_new(stats,
                           json_pack("{sIsfsososo}", "waitingCount", (json_int_t)now.waiting, "oldestQueuedSeconds",
                                     (double)MAX(0, clock_wall_ms() - oldest) / 1000, "results", results, "queueWait",
                                     histogram_to_json(&now.queue_wait), "runTime", histogram_to_json(&now.run_time)));
}
