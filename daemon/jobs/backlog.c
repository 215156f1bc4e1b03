#include "daemon/jobs/backlog.h"

#include "daemon/jobs/queueing.h"
#include "daemon/pools/pools.h"
#include "daemon/store/job_rows.h"
#include "daemon/store/job_search.h"
#include "proto/base/memory.h"

#include <sys/param.h>

enum { JOBS_A_STEP = 250 };

typedef struct backlog {
    pool *pool;
    store_op refill_op;
    int64_t has_jobs; /* it may be true with none left, but is never false with some */
    TAILQ_HEAD(, blocked_submit) blocked;
    const blocked_submit *favoured; /* one whose user's turn has come before that of all others that wait */
    LIST_ENTRY(backlog) link;
} backlog;

/* The pools that have blocked submits. */
static LIST_HEAD(, backlog) blocking_pools = LIST_HEAD_INITIALIZER(blocking_pools);

/* While jobs that are held back fill the queue, any of them may be able to use a free worker. */
static void wake_blocked(const backlog *self) {
    executor *workers = pool_executor(self->pool);
    bool wakes_all = !TAILQ_EMPTY(&self->blocked) && executor_is_held_back(workers);
    const blocked_submit *request = TAILQ_FIRST(&self->blocked);
    if (request && (pool_settings_of(self->pool)->policy != POOL_BLOCK || executor_has_room(workers)))
        for (; request; request = wakes_all ? TAILQ_NEXT(request, link) : NULL)
            store_wake(request->op);
}

/* With turns, room goes to the user who has the fewest jobs in the pool. */
static int64_t jobs_in_pool(const pool *home, int64_t uid) {
    const scheduler_pool *place = executor_place(pool_executor(home));
    executors_lock();
    const user_queue *queue = place->takes_turns ? queues_of_user(place, store_demand_user(uid)) : NULL;
    int64_t count = queue ? (int64_t)queue->lanes.size + queue->running : 0;
    executors_unlock();
    return count;
}

/* Its id is UNSET if there is none. */
static awaiting_room choose_job(const pool *home) {
    awaiting_room best = {.id = UNSET};
    for (awaiting_room each = {.uid = -1}; store_jobs_next_awaiting_room(pool_name(home), &each);) {
        int64_t lead = best.id == UNSET ? 1 : each.priority - best.priority;
        lead = lead ? lead : jobs_in_pool(home, best.uid) - jobs_in_pool(home, each.uid);
        if (lead > 0 || (lead == 0 && each.id < best.id))
            best = each;
    }
    return best;
}

/* A blocked submit whose user has fewer jobs in the pool than the one who would be next, or NULL. */
static const blocked_submit *choose_favoured(const backlog *self, awaiting_room next) {
    const blocked_submit *each = TAILQ_FIRST(&self->blocked);
    if (!each || (next.id != UNSET && next.priority > 0))
        return NULL;
    const blocked_submit *best = NULL;
    int64_t user = next.id == UNSET ? each->op->user : next.uid;
    for (int64_t fewest = jobs_in_pool(self->pool, user); each && fewest; each = TAILQ_NEXT(each, link)) {
        int64_t count = each->op->user == user ? fewest : jobs_in_pool(self->pool, each->op->user);
        user = each->op->user;
        if (count < fewest) {
            fewest = count;
            best = each;
        }
    }
    return best;
}

/* Admits waiting jobs, and then lets blocked submits try again. A job that is held back leaves for the executor's line,
 * so the first that stays lacks a worker, and none behind it could start. */
static store_status refill(store_op *op) {
    backlog *self = CONTAINER_OF(op, backlog, refill_op);
    job_row job;
    for (int count = 0; count < JOBS_A_STEP; count++) {
        if (queueing_promote(self->pool, &job)) {
            if (job.waits_for == WAITS_FOR_TURN)
                lifecycle_apply(&job, JOB_EVENT_TURN);
            continue;
        }
        awaiting_room next = choose_job(self->pool);
        self->favoured =
            executor_has_room(pool_executor(self->pool)) && !executor_is_held_back(pool_executor(self->pool))
                ? choose_favoured(self, next)
                : NULL;
        if (self->favoured) {
            store_wake(self->favoured->op);
            return STORE_PARKED;
        }
        if (!store_job_load(next.id, &job)) {
            store_assign(&self->has_jobs, false);
            wake_blocked(self);
            return STORE_PARKED;
        }
        lifecycle_apply(&job, JOB_EVENT_ADVANCE);
        if (job.waits_for == WAITS_FOR_ROOM)
            return STORE_PARKED;
    }
    store_wake(op);
    return STORE_PARKED;
}

static int64_t line_size(const pool *home) {
    executors_lock();
    size_t size = executor_line_size(pool_executor(home));
    executors_unlock();
    return (int64_t)size;
}

int64_t backlog_count_jobs(const pool *home, int64_t most) {
    int64_t count = line_size(home) + store_jobs_count_awaiting_room(pool_name(home), most);
    return MIN(count, most);
}

static void on_pool_event(pool *subject, void *part, pool_event event) {
    backlog *self = part;
    blocked_submit *request;
    if (event == POOL_CREATED) {
        *self = (backlog){.pool = subject, .refill_op.run = refill, .has_jobs = true};
        TAILQ_INIT(&self->blocked);
    } else if (event == POOL_TASK_RETURNED ||
               (event == POOL_MAY_HAVE_ROOM &&
                (self->has_jobs || !TAILQ_EMPTY(&self->blocked) || line_size(subject)))) {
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
    /* What a job of any pool has held or barred may be what a blocked submit lacks. */
    for (backlog *each = job_change_is_new(change) ? NULL : LIST_FIRST(&blocking_pools); each;
         each = LIST_NEXT(each, link))
        if (executor_is_held_back(pool_executor(each->pool)))
            store_wake(&each->refill_op);
}

bool backlog_is_ahead_of(const pool *home, const blocked_submit *request) {
    const backlog *self = backlog_of(home);
    const blocked_submit *first = TAILQ_FIRST(&self->blocked);
    return request != self->favoured && (self->has_jobs || (first && first != request)) &&
           !executor_is_held_back(pool_executor(home));
}

void backlog_block(pool *home, blocked_submit *request) {
    if (request->pool == home)
        return;
    backlog_unblock(request); /* from a deleted pool of the same name */
    request->pool = pool_retain(home);
    if (TAILQ_EMPTY(&backlog_of(home)->blocked))
        LIST_INSERT_HEAD(&blocking_pools, backlog_of(home), link);
    TAILQ_INSERT_TAIL(&backlog_of(home)->blocked, request, link);
    pool_notify(home, POOL_MAY_HAVE_ROOM);
}

void backlog_unblock(blocked_submit *request) {
    pool *home = request->pool;
    if (!home)
        return;
    TAILQ_REMOVE(&backlog_of(home)->blocked, request, link);
    if (backlog_of(home)->favoured == request)
        backlog_of(home)->favoured = NULL;
    if (TAILQ_EMPTY(&backlog_of(home)->blocked))
        LIST_REMOVE(backlog_of(home), link);
    request->pool = NULL;
    pool_notify(home, POOL_MAY_HAVE_ROOM);
    pool_release(home);
}
