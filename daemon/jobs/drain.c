#include "daemon/jobs/drain.h"

#include "daemon/attempts/hook_queue.h"
#include "daemon/jobs/attempt_records.h"
#include "daemon/jobs/bulk.h"
#include "daemon/jobs/lifecycle.h"
#include "daemon/jobs/nesting.h"
#include "daemon/jobs/queueing.h"
#include "daemon/jobs/steps.h"
#include "daemon/os/active_config.h"
#include "daemon/os/loop.h"
#include "daemon/pools/notice_pool.h"
#include "daemon/pools/pools.h"
#include "daemon/store/claims.h"
#include "daemon/store/job_rows.h"
#include "daemon/store/job_search.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <inttypes.h>
#include <stdatomic.h>

enum { CANCELS_A_STEP = 16 };

static atomic_bool draining;

/* The last try of the notices, once no job runs. */
static int64_t notices_end_at; /* on the steady clock; 0 before it has begun */
static int64_t notices_below = INT64_MAX;

void drain_pool(pool *self, bool stop_running_jobs, id_set *cancelled) {
    id_set doomed = {0};
    unsigned states = stop_running_jobs ? UNFINISHED_STATES : STATE_BIT(JOB_WAITING);
    store_jobs_select(&(job_filter){.states = states, .uid = UNSET, .pool = pool_name(self)}, &doomed);
    pool_pause(self, PAUSED_TO_STOP, stop_running_jobs); /* so that no worker takes what is about to be cancelled */
    id_set stopped = {0};
    bulk_cancel(&doomed, &stopped);
    id_set_add_others(cancelled, &doomed, &stopped);
    id_set_free(&stopped);
    pool_shut_down(self, stop_running_jobs);
    /* Only a task that a worker has just handed back can be left. Its job is marked, and ends with its claim. */
    if (stop_running_jobs && !steps_left_by_operation().last)
        queueing_clear(self);
    pool_pause(self, PAUSED_TO_STOP, false);
    id_set_free(&doomed);
}

static void stop_loop(void *unused, int64_t unused_too) {
    (void)unused, (void)unused_too;
    if (hook_queue_is_empty()) /* this transaction may have added one */
        loop_stop();
}

/* False if some are left for the next step. */
static bool hurry_notices(void) {
    job_filter waiting = {STATE_BIT(JOB_WAITING), UNSET, .pool = NOTICE_POOL};
    job_row job;
    while (notices_below && store_jobs_find(&waiting, notices_below, &job.id, 1) && store_job_load(job.id, &job)) {
        store_assign(&notices_below, job.id);
        job.ready_at = clock_wall_ms();
        lifecycle_apply(&job, JOB_EVENT_ADVANCE);
        if (store_time_is_up())
            return false;
    }
    store_assign(&notices_below, 0);
    return true;
}

/* So that their notices tell of it. False if none was left. */
static bool cancel_some_that_would_be_lost(void) {
    job_filter unstarted = {STATE_BIT(JOB_WAITING) | STATE_BIT(JOB_QUEUED), UNSET, .hides_notices = true};
    int64_t ids[CANCELS_A_STEP];
    size_t count = store_jobs_find(&unstarted, INT64_MAX, ids, COUNT_OF(ids));
    id_set doomed = {0};
    for (size_t i = count; i--;) {
        store_log(LOG_WARNING, "job %" PRId64 " is cancelled, since the state is temporary", ids[i]);
        id_set_add(&doomed, ids[i]);
    }
    bulk_cancel_unstarted(&doomed);
    id_set_free(&doomed);
    return count > 0;
}

/* They may start for hookTimeout, and the rest are left to the next daemon. */
static bool have_tried_notices(store_op *op) {
    static struct event *timer;
    if (!notices_end_at) { /* the last job's result, and so its notice, may be behind this operation */
        int64_t patience = active_config()->daemon.hook_timeout;
        store_assign(&notices_end_at, clock_steady_ms() + patience);
        timer = timer ? timer : evtimer_new(loop_base(), store_wake_on_timer, op);
        loop_set_timer(timer, patience + LOOP_TICK_MS);
        store_wake(op);
        return false;
    }
    const pool *home = pools_find(NOTICE_POOL);
    bool is_late = clock_steady_ms() >= notices_end_at;
    if (!is_late && active_config_source.is_state_temporary && cancel_some_that_would_be_lost()) {
        store_wake(op);
        return false;
    }
    if (!home)
        return true;
    if (is_late) {
        pools_hold(HOLD_ALL);
    } else if (!hurry_notices()) {
        store_wake(op);
        return false;
    }
    executor_stats stats = executor_snapshot(pool_executor(home));
    return !stats.active_count && (is_late || !stats.queue_size);
}

/* A job that waits for queued jobs would keep the daemon for ever. It stays for the next daemon, like them. */
static store_status stop_if_drained(store_op *op) {
    int64_t active = 0;
    POOLS_EACH (each)
        active += notice_pool_lets_see(each, NULL) ? executor_snapshot(pool_executor(each)).active_count : 0;
    if (draining && active <= nesting_count_stalled() && have_tried_notices(op))
        store_after_commit(stop_loop, NULL, 0);
    return STORE_PARKED;
}

bool drain_has_begun(void) {
    return draining;
}

void drain_look_again(void) {
    static store_op op = {.run = stop_if_drained};
    if (draining)
        store_wake(&op);
}

static void on_pool_event(pool *subject, void *part, pool_event event) {
    (void)subject, (void)part;
    if (event == POOL_TASK_FINISHED)
        drain_look_again();
}

void drain_init(void) {
    static pool_observer observer = {.notify = on_pool_event};
    pool_add_observer(&observer);
}

static void set_draining(void *unused, int64_t value) {
    (void)unused;
    draining = value;
}

static void cancel_running_jobs(void) {
    id_set assigned = {0};
    id_set claimed = {0};
    attempts_list_assigned(&assigned);
    job_row job;
    ID_SET_EACH (id, &assigned)
        if (store_claim_exists(id) && store_job_load(id, &job) && !job_is_notice(&job))
            id_set_add(&claimed, id);
    bulk_cancel(&claimed, NULL);
    id_set_free(&assigned);
    id_set_free(&claimed);
}

int64_t drain_find_frozen_job(void) {
    id_set assigned = {0};
    attempts_list_assigned(&assigned);
    int64_t frozen = UNSET;
    job_row job;
    ID_SET_EACH (id, &assigned)
        if (frozen == UNSET && store_job_load(id, &job) && job.paused && !job.cancel_requested)
            frozen = id;
    id_set_free(&assigned);
    return frozen;
}

void drain_begin(bool stop_running_jobs) {
    store_on_rollback(set_draining, NULL, draining);
    draining = true;
    pools_hold(HOLD_ALL_BUT_NOTICES);
    if (stop_running_jobs)
        cancel_running_jobs();
    drain_look_again();
}

static store_status stop_claiming(store_op *op) {
    (void)op;
    pools_hold(HOLD_ALL);
    attempt_records_stop_claiming();
    return STORE_FINISHED;
}

void drain_leave(void) {
    static store_op op = {.run = stop_claiming};
    store_wake(&op);
    store_stop();
}
