#include "daemon/jobs/nesting.h"

#include "daemon/model/outlook.h"
#include "daemon/os/loop.h"
#include "daemon/pools/pools.h"
#include "daemon/store/edges.h"
#include "daemon/store/job_search.h"
#include "proto/base/clock.h"
#include "proto/base/id_tree.h"

enum { PAUSES_PER_SEARCH = 10, MOST_AWAITED_OF_A_WAIT = 256 };

typedef struct waiting_job {
    int64_t id;
    pool *pool;
    bool lends;
    uint64_t reached_by; /* the last search that came here */
    uint64_t freed_by;   /* the last that found it able to go on */
    LIST_HEAD(, job_wait) waits;
    LIST_ENTRY(waiting_job) link;
} waiting_job;

static store_status break_deadlock(store_op *op);

static void *by_id;
static LIST_HEAD(, waiting_job) newest_first = LIST_HEAD_INITIALIZER(newest_first);
static uint64_t searches;
static void on_pool_event(pool *subject, void *part, pool_event event);
static pool_observer observer = {.notify = on_pool_event, .part_size = sizeof(int64_t)};
static store_op search_op = {.run = break_deadlock};
static struct event *search_timer;

/* New settings, or a new config, may take away what a job could have had. */
static void on_pool_event(pool *subject, void *part, pool_event event) {
    (void)subject, (void)part;
    if (event == POOL_CHANGING && !LIST_EMPTY(&newest_first))
        store_wake_soon(&search_op);
}

void nesting_init(void) {
    pool_add_observer(&observer);
    search_timer = evtimer_new(loop_base(), store_wake_on_timer, &search_op);
}

static int64_t *waiting_workers_of(const pool *home) {
    return pool_part(home, &observer);
}

static waiting_job *find_waiter(int64_t job) {
    return id_tree_find(&by_id, job);
}

const job_wait *nesting_first_wait(int64_t job) {
    const waiting_job *waiter = find_waiter(job);
    return waiter ? LIST_FIRST(&waiter->waits) : NULL;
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
                         (job.state != JOB_RUNNING || find_waiter(job.id));
        count += is_stalled;
    }
    return count;
}

static void count_waiter(waiting_job *waiter, int change) {
    *waiting_workers_of(waiter->pool) += change;
    if (waiter->lends) {
        executor_lend(pool_executor(waiter->pool), waiter->id, change > 0);
        pool_notify(waiter->pool, POOL_MAY_HAVE_ROOM);
    }
}

void nesting_join(job_wait *wait) {
    job_row caller;
    if (wait->waiter || wait->caller == UNSET || !store_job_load(wait->caller, &caller) ||
        caller.state != JOB_RUNNING || (wait->uid != UNSET && caller.uid != wait->uid))
        return;
    waiting_job *waiter = find_waiter(caller.id);
    if (!waiter) {
        waiter = memory_zeroed(sizeof *waiter);
        waiter->id = caller.id;
        waiter->pool = pool_retain(pools_find(caller.pool));
        waiter->lends = pool_settings_of(waiter->pool)->type == POOL_FORK_JOIN;
        id_tree_add(&by_id, waiter);
        LIST_INSERT_HEAD(&newest_first, waiter, link);
        count_waiter(waiter, 1);
    }
    wait->waiter = waiter;
    LIST_INSERT_HEAD(&waiter->waits, wait, waiter_link);
    store_wake_soon(&search_op);
}

void nesting_leave(job_wait *wait) {
    waiting_job *waiter = wait->waiter;
    if (!waiter)
        return;
    wait->waiter = NULL;
    LIST_REMOVE(wait, waiter_link);
    store_wake_soon(&search_op);
    if (!LIST_EMPTY(&waiter->waits))
        return;
    count_waiter(waiter, -1);
    id_tree_remove(&by_id, waiter->id);
    LIST_REMOVE(waiter, link);
    pool_release(waiter->pool);
    free(waiter);
}

/* Every worker waits, and the pool will add none for what is queued. A paused pool waits for a person. */
static bool is_stalled(const pool *home) {
    const pool_settings *settings = pool_settings_of(home);
    int64_t waiting = *waiting_workers_of(home);
    if (settings->type == POOL_FORK_JOIN || pool_is_paused_by_user(home) || !waiting)
        return false;
    executor_stats stats = executor_snapshot(pool_executor(home));
    return stats.pool_size == waiting && stats.pool_size >= settings->core_size;
}

/* The waiters that a wait depends on. Each counts as stuck until it is shown that it can go on. */
typedef struct {
    waiting_job **reached;
    size_t count;
} search;

static bool is_thought_stuck(search *self, waiting_job *waiter) {
    if (waiter->reached_by != searches) {
        waiter->reached_by = searches;
        self->reached = memory_grow(self->reached, self->count, sizeof(waiting_job *));
        self->reached[self->count++] = waiter;
    }
    return waiter->freed_by != searches;
}

static bool is_stuck_waiter(int64_t job, void *self) {
    waiting_job *waiter = find_waiter(job);
    return waiter && is_thought_stuck(self, waiter);
}

/* Whether it cannot start for the resources or locks that stuck jobs hold, or is behind such a job. */
static bool lacks_what_waiters_hold(search *self, const pool *home, const job_row *job) {
    buffer demand = {0};
    store_job_load_demand(job, &demand);
    scheduler *shared = executors_lock();
    const scheduler_pool *place = executor_place(pool_executor(home));
    const lane *front = place->is_strict ? scheduler_front(shared, place) : NULL;
    bool lacks = outlook_is_held_up_by(shared, place, &demand, is_stuck_waiter, self) ||
                 (front && front->node.head < task_of_job(job) &&
                  outlook_is_held_up_by(shared, place, &front->demand, is_stuck_waiter, self));
    executors_unlock();
    buffer_free(&demand);
    return lacks;
}

static bool is_held_up_itself(const job_row *job, void *subject) {
    search *self = subject;
    if (job_state_has_ended(job->state) || job->waits_for == WAITS_FOR_TIME || job->waits_for == WAITS_FOR_RESUME)
        return false;
    if (job->state == JOB_RUNNING)
        return is_stuck_waiter(job->id, self);
    const pool *home = pools_find(job->pool);
    if (lacks_what_waiters_hold(self, home, job))
        return true;
    if (!is_stalled(home) || (job->waits_for == WAITS_FOR_ROOM && executor_has_room(pool_executor(home))))
        return false;
    waiting_job *waiter;
    LIST_FOREACH (waiter, &newest_first, link)
        if (waiter->pool == home && !is_thought_stuck(self, waiter))
            return false;
    return true;
}

/* Visits the job, or if it waits for parents, those that it needs and that wait for none. Stops at the first true. */
static bool visit_needed(int64_t id, bool (*visit)(const job_row *job, void *context), void *context) {
    buffer pending = {0}; /* of int64_t */
    void *seen = NULL;
    bool found = false;
    buffer_add(&pending, &id, sizeof id);
    for (size_t at = 0; at < pending.size && !found; at += sizeof id) {
        memcpy(&id, pending.data + at, sizeof id);
        job_row job;
        if (id_tree_find(&seen, id) || !store_job_load(id, &job))
            continue;
        if (job.waits_for != WAITS_FOR_JOBS) {
            found = visit(&job, context);
            continue;
        }
        id_tree_add(&seen, memcpy(memory_zeroed(sizeof id), &id, sizeof id));
        store_edges_unfinished_parents(id, INT64_MAX, &pending);
    }
    tdestroy(seen, free);
    buffer_free(&pending);
    return found;
}

static bool is_held_up(search *self, int64_t id) {
    return visit_needed(id, is_held_up_itself, self);
}

/* True if this shows that the waiter can go on, which the end of any one of its waits may let it. */
static bool try_to_free(search *self, waiting_job *waiter) {
    const job_wait *wait;
    LIST_FOREACH (wait, &waiter->waits, waiter_link) {
        if (waiter->freed_by != searches && (wait->is_deadlocked || !is_held_up(self, wait->watch.job))) {
            waiter->freed_by = searches;
            return true;
        }
    }
    return false;
}

bool nesting_is_deadlocked(const job_wait *wait) {
    if (!wait->waiter)
        return false;
    searches++;
    search self = {0};
    bool is_stuck = true;
    for (bool has_learnt = true; has_learnt && (is_stuck = is_held_up(&self, wait->watch.job));) {
        has_learnt = false;
        for (size_t i = 0; i < self.count; i++)
            has_learnt = try_to_free(&self, self.reached[i]) || has_learnt;
        /* Backwards too, so that a chain is freed in one round. */
        for (size_t i = self.count; has_learnt && i--;)
            try_to_free(&self, self.reached[i]);
    }
    free(self.reached);
    return is_stuck;
}

static bool mark_awaited(const job_row *job, void *subject) {
    int *places_left = subject;
    buffer demand = {0};
    store_job_load_demand(job, &demand);
    const pool *home = pools_find(job->pool);
    scheduler *shared = executors_lock();
    queued_task queued;
    if (home && queues_find(executor_place(pool_executor(home)), task_of_job(job), &demand, &queued)) {
        scheduler_add_awaited(shared, queued);
        --*places_left;
    }
    executors_unlock();
    buffer_free(&demand);
    return *places_left <= 0;
}

/* A job that is protected may be waiting for what a waiter holds, so it must not bar what that waiter waits for. Each
 * start brings this up to date, so the first few jobs of a wait are enough. */
static void mark_awaited_jobs(void) {
    scheduler *shared = executors_lock();
    scheduler_forget_awaited(shared);
    bool may_bar = !LIST_EMPTY(&shared->protections);
    executors_unlock();
    for (const waiting_job *waiter = may_bar ? LIST_FIRST(&newest_first) : NULL; waiter;
         waiter = LIST_NEXT(waiter, link)) {
        const job_wait *wait;
        LIST_FOREACH (wait, &waiter->waits, waiter_link) {
            id_set first = {0};
            int places_left = MOST_AWAITED_OF_A_WAIT;
            store_jobs_first_unstarted(wait->ids, MOST_AWAITED_OF_A_WAIT, &first);
            ID_SET_EACH (id, &first)
                if (places_left > 0)
                    visit_needed(id, mark_awaited, &places_left);
            id_set_free(&first);
        }
    }
}

static bool are_resources_contended(void) {
    bool are_contended = !LIST_EMPTY(&executors_lock()->contenders);
    executors_unlock();
    return are_contended;
}

static store_status break_deadlock(store_op *op) {
    (void)op;
    static int64_t not_before_ms;
    int64_t began_ms = clock_steady_ms();
    if (began_ms < not_before_ms) {
        loop_set_timer(search_timer, not_before_ms - began_ms + LOOP_TICK_MS);
        return STORE_PARKED;
    }
    mark_awaited_jobs();
    bool may_lack_resources = are_resources_contended();
    waiting_job *waiter;
    LIST_FOREACH (waiter, &newest_first, link) {
        job_wait *wait = LIST_FIRST(&waiter->waits);
        if ((may_lack_resources || is_stalled(waiter->pool)) && nesting_is_deadlocked(wait)) {
            wait->is_deadlocked = true;
            store_wake(wait->watch.op);
            break;
        }
    }
    /* A search through many parents must not take all the time. */
    not_before_ms = began_ms + PAUSES_PER_SEARCH * (clock_steady_ms() - began_ms);
    return STORE_PARKED;
}

void nesting_observe(const job_change *change) {
    if (LIST_EMPTY(&newest_first) || job_change_is_new(change) || !job_change_moves(change))
        return;
    /* A wait that a job left behind in the background holds no worker. */
    for (waiting_job *waiter; change->before->state == JOB_RUNNING && (waiter = find_waiter(change->after->id));)
        nesting_leave(LIST_FIRST(&waiter->waits));
    store_wake_soon(&search_op);
}
