#include "daemon/jobs/nesting.h"

#include "daemon/pools/pools.h"
#include "daemon/store/edges.h"
#include "proto/base/id_tree.h"

static void *by_id;
static LIST_HEAD(, waiting_job) newest_first = LIST_HEAD_INITIALIZER(newest_first);
static uint64_t searches;

waiting_job *nesting_find(int64_t job) {
    return id_tree_find(&by_id, job);
}

int64_t nesting_count_stalled(void) {
    int64_t count = 0;
    const waiting_job *waiter;
    LIST_FOREACH (waiter, &newest_first, link) {
        job_row job;
        bool is_stalled = store_job_load(waiter->id, &job) && !job.cancel_requested;
        const job_wait *wait;
        LIST_FOREACH (wait, &waiter->waits, waiter_link)
            is_stalled = is_stalled && store_job_load(wait->watch.job, &job) && !job_state_has_ended(job.state) &&
                         (job.state != JOB_RUNNING || nesting_find(job.id));
        count += is_stalled;
    }
    return count;
}

static void count_waiter(waiting_job *waiter, int change) {
    waiter->pool->waiting_workers += change;
    if (waiter->lends) {
        executor_lend(waiter->pool->executor, change);
        backlog_refill(waiter->pool);
    }
}

void nesting_join(job_wait *wait) {
    job_row caller;
    if (wait->waiter || wait->caller == UNSET || !store_job_load(wait->caller, &caller) ||
        caller.state != JOB_RUNNING || (wait->uid != UNSET && caller.uid != wait->uid))
        return;
    waiting_job *waiter = nesting_find(caller.id);
    if (!waiter) {
        waiter = memory_zeroed(sizeof *waiter);
        waiter->id = caller.id;
        waiter->pool = pools_find(caller.pool);
        waiter->lends = waiter->pool->settings.type == POOL_FORK_JOIN;
        id_tree_add(&by_id, waiter);
        LIST_INSERT_HEAD(&newest_first, waiter, link);
        count_waiter(waiter, 1);
    }
    wait->waiter = waiter;
    LIST_INSERT_HEAD(&waiter->waits, wait, waiter_link);
}

void nesting_leave(job_wait *wait) {
    waiting_job *waiter = wait->waiter;
    if (!waiter)
        return;
    wait->waiter = NULL;
    LIST_REMOVE(wait, waiter_link);
    if (!LIST_EMPTY(&waiter->waits))
        return;
    count_waiter(waiter, -1);
    id_tree_remove(&by_id, waiter->id);
    LIST_REMOVE(waiter, link);
    free(waiter);
}

/* Every worker waits, and the pool will add none for what is queued. A paused pool waits for a person. */
static bool is_stalled(const pool *self) {
    if (self->settings.type == POOL_FORK_JOIN || self->paused || !self->waiting_workers)
        return false;
    executor_stats stats = executor_snapshot(self->executor);
    return stats.pool_size == self->waiting_workers && stats.pool_size >= self->settings.core_size;
}

typedef struct {
    waiting_job **pending;
    size_t count;
} search;

static void visit(search *self, waiting_job *waiter) {
    if (waiter->visited_by == searches)
        return;
    waiter->visited_by = searches;
    self->pending = memory_grow(self->pending, self->count, sizeof(waiting_job *));
    self->pending[self->count++] = waiter;
}

/* False if the job can get on by itself. Else it adds the waiting jobs of which any one would free it. */
static bool follow(search *self, int64_t id) {
    job_row job;
    bool found;
    while ((found = store_job_load(id, &job)) && job.waits_for == WAITS_FOR_JOBS)
        id = store_edge_find(id, EDGE_PENDING);
    if (!found || job_state_has_ended(job.state) || job.waits_for == WAITS_FOR_TIME)
        return false;
    waiting_job *waiter = nesting_find(id);
    if (job.state == JOB_RUNNING) {
        if (waiter)
            visit(self, waiter);
        return waiter != NULL;
    }
    const pool *home = pools_find(job.pool);
    if (!is_stalled(home) || (job.waits_for == WAITS_FOR_ROOM && executor_has_room(home->executor)))
        return false;
    LIST_FOREACH (waiter, &newest_first, link)
        if (waiter->pool == home)
            visit(self, waiter);
    return true;
}

bool nesting_is_deadlocked(const job_wait *wait) {
    if (!wait->waiter)
        return false;
    searches++;
    search self = {0};
    bool stuck = follow(&self, wait->watch.job);
    while (stuck && self.count) {
        const job_wait *other;
        const waiting_job *waiter = self.pending[--self.count];
        LIST_FOREACH (other, &waiter->waits, waiter_link)
            stuck = stuck && !other->is_deadlocked && follow(&self, other->watch.job);
    }
    free(self.pending);
    return stuck;
}

static store_status break_deadlock(store_op *op) {
    (void)op;
    waiting_job *waiter;
    LIST_FOREACH (waiter, &newest_first, link) {
        job_wait *wait = LIST_FIRST(&waiter->waits);
        if (is_stalled(waiter->pool) && nesting_is_deadlocked(wait)) {
            wait->is_deadlocked = true;
            store_wake(wait->watch.op);
            break;
        }
    }
    return STORE_PARKED;
}

void nesting_look_again(void) {
    static store_op op = {.run = break_deadlock};
    if (!LIST_EMPTY(&newest_first))
        store_wake_soon(&op);
}
