#include "daemon/jobs/backlog.h"

#include "daemon/pools/pools.h"
#include "daemon/store/job_search.h"
#include "proto/base/memory.h"

enum { LOOK_AHEAD = 32 };

typedef struct {
    pool *pool;
    store_op refill_op;
    int64_t has_jobs; /* it may be true with none left, but is never false with some */
    TAILQ_HEAD(, blocked_submit) blocked;
} backlog;

/* While jobs that are held back fill the queue, one further back may be able to use a free worker. */
static void look_past(const pool *home, job_row job) {
    for (int count = 0; count < LOOK_AHEAD && executor_is_held_back(pool_executor(home)) &&
                        store_job_load(store_jobs_next_awaiting_room(pool_name(home), &job), &job);
         count++)
        lifecycle_apply(&job, JOB_EVENT_ADVANCE);
}

/* Admits waiting jobs, and then lets the first blocked submit try again. */
static store_status refill(store_op *op) {
    backlog *self = CONTAINER_OF(op, backlog, refill_op);
    job_row job;
    for (int count = 0; store_job_load(store_jobs_next_awaiting_room(pool_name(self->pool), NULL), &job); count++) {
        if (count == STORE_LARGEST_STEP) {
            store_wake(op);
            return STORE_PARKED;
        }
        lifecycle_apply(&job, JOB_EVENT_ADVANCE);
        if (job.waits_for == WAITS_FOR_ROOM) {
            look_past(self->pool, job);
            return STORE_PARKED;
        }
    }
    store_assign(&self->has_jobs, false);
    if (!TAILQ_EMPTY(&self->blocked) &&
        (pool_settings_of(self->pool)->policy != POOL_BLOCK || executor_has_room(pool_executor(self->pool))))
        store_wake(TAILQ_FIRST(&self->blocked)->op);
    return STORE_PARKED;
}

static void on_pool_event(pool *subject, void *part, pool_event event) {
    backlog *self = part;
    blocked_submit *request;
    if (event == POOL_CREATED) {
        *self = (backlog){.pool = subject, .refill_op.run = refill, .has_jobs = true};
        TAILQ_INIT(&self->blocked);
    } else if (event == POOL_TASK_RETURNED ||
               (event == POOL_MAY_HAVE_ROOM && (self->has_jobs || !TAILQ_EMPTY(&self->blocked)))) {
        store_wake(&self->refill_op);
    } else if (event == POOL_CLOSED) {
        TAILQ_FOREACH (request, &self->blocked, link)
            store_wake(request->op);
    } else if (event == POOL_FREED) {
        store_cancel(&self->refill_op);
    }
}

static pool_observer observer = {.notify = on_pool_event, .part_size = sizeof(backlog)};

static backlog *backlog_of(const pool *home) {
    return pool_part(home, &observer);
}

void backlog_init(void) {
    pool_add_observer(&observer);
}

void backlog_observe(const job_change *change) {
    if (change->after->waits_for == WAITS_FOR_ROOM)
        backlog_of(pools_find(change->after->pool))->has_jobs = true;
}

bool backlog_is_ahead_of(const pool *home, const blocked_submit *request) {
    const backlog *self = backlog_of(home);
    const blocked_submit *first = TAILQ_FIRST(&self->blocked);
    return (self->has_jobs || (first && first != request)) && !executor_is_held_back(pool_executor(home));
}

void backlog_block(pool *home, blocked_submit *request) {
    if (request->pool == home)
        return;
    backlog_unblock(request); /* from a deleted pool of the same name */
    request->pool = pool_retain(home);
    TAILQ_INSERT_TAIL(&backlog_of(home)->blocked, request, link);
    pool_notify(home, POOL_MAY_HAVE_ROOM);
}

void backlog_unblock(blocked_submit *request) {
    pool *home = request->pool;
    if (!home)
        return;
    TAILQ_REMOVE(&backlog_of(home)->blocked, request, link);
    request->pool = NULL;
    pool_notify(home, POOL_MAY_HAVE_ROOM);
    pool_release(home);
}
