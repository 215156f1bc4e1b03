#include "daemon/jobs/backlog.h"

#include "daemon/jobs/lifecycle.h"
#include "daemon/os/wall_alarm.h"
#include "daemon/pools/pools.h"
#include "daemon/store/job_search.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <sys/param.h>

enum { JOBS_A_STEP = 1000 };

static wall_alarm *alarm_clock;
static int64_t alarm_at = INT64_MAX;

static void set_alarm(int64_t at) {
    alarm_at = at;
    wall_alarm_set(alarm_clock, at);
}

static store_status release_due_jobs(store_op *op) {
    int64_t now = clock_wall_ms();
    job_row job;
    for (int count = 0; count < JOBS_A_STEP; count++) {
        bool found = store_job_load(store_jobs_first_awaiting_time(), &job);
        if (!found || job.ready_at > now) {
            set_alarm(found ? job.ready_at : INT64_MAX);
            return STORE_PARKED;
        }
        lifecycle_advance(&job);
    }
    store_wake(op);
    return STORE_PARKED;
}

static store_op release_op = {.run = release_due_jobs};

void backlog_init(void) {
    alarm_clock = wall_alarm_create(store_wake_on_timer, &release_op);
    store_wake(&release_op);
}

static int64_t whole_delay_of(const job_row *job) {
    int64_t attempts = job->attempt - job->attempts_before;
    return attempts ? job_retry_delay(JOB_FAILED, attempts, attempts, job->retry_delay) : value_or(job->delay, 0);
}

void backlog_follow_clock(int64_t step) {
    int64_t now = clock_wall_ms();
    id_set delayed = {0};
    store_jobs_select_delayed(step ? UNSET : now, &delayed);
    job_row job;
    ID_SET_EACH (id, &delayed) {
        store_job_load(id, &job);
        job.ready_at = MIN(job.ready_at + step, now + whole_delay_of(&job));
        store_job_update(&job);
    }
    id_set_free(&delayed);
    store_wake(&release_op);
}

static void advance_alarm(void *unused, int64_t ready_at) {
    (void)unused;
    if (ready_at < alarm_at)
        set_alarm(ready_at);
}

void backlog_note_time(int64_t ready_at) {
    if (ready_at < alarm_at)
        store_defer(advance_alarm, NULL, NULL, ready_at);
}

static void restore_has_jobs(void *subject, int64_t unused) {
    (void)unused;
    ((pool *)subject)->backlog.has_jobs = true;
}

static store_status refill(store_op *op) {
    pool *self = CONTAINER_OF(op, pool, backlog.refill_op);
    job_row job;
    for (int count = 0; store_job_load(store_jobs_first_awaiting_room(self->name), &job); count++) {
        if (count == JOBS_A_STEP)
            store_wake(op);
        if (count == JOBS_A_STEP || !lifecycle_try_queue(&job))
            return STORE_PARKED;
    }
    self->backlog.has_jobs = false;
    store_defer(NULL, restore_has_jobs, self, 0);
    if (!TAILQ_EMPTY(&self->backlog.blocked) &&
        (self->settings.policy != POOL_BLOCK || executor_has_room(self->executor)))
        store_wake(TAILQ_FIRST(&self->backlog.blocked)->op);
    return STORE_PARKED;
}

void backlog_init_pool(pool *self) {
    self->backlog.refill_op.run = refill;
    self->backlog.has_jobs = true;
    TAILQ_INIT(&self->backlog.blocked);
}

void backlog_refill(pool *self) {
    if (self->backlog.has_jobs || !TAILQ_EMPTY(&self->backlog.blocked))
        store_wake(&self->backlog.refill_op);
}

void backlog_note_free_worker(pool *self) {
    store_wake(&self->backlog.refill_op);
}

bool backlog_is_ahead_of(const pool *self, const blocked_submit *request) {
    const blocked_submit *first = TAILQ_FIRST(&self->backlog.blocked);
    return self->backlog.has_jobs || (first && first != request);
}

void backlog_block(pool *self, blocked_submit *request) {
    if (request->pool)
        return;
    request->pool = self;
    TAILQ_INSERT_TAIL(&self->backlog.blocked, request, link);
    backlog_refill(self);
}

void backlog_unblock(blocked_submit *request) {
    pool *self = request->pool;
    if (!self)
        return;
    TAILQ_REMOVE(&self->backlog.blocked, request, link);
    request->pool = NULL;
    backlog_refill(self);
}

void backlog_wake_blocked(pool *self) {
    blocked_submit *request;
    TAILQ_FOREACH (request, &self->backlog.blocked, link)
        store_wake(request->op);
}
