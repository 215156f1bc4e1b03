#include "daemon/jobs/lifecycle.h"

#include "daemon/attempts/attempt.h"
#include "daemon/jobs/event_feed.h"
#include "daemon/jobs/quota.h"
#include "daemon/jobs/retention.h"
#include "daemon/jobs/waits.h"
#include "daemon/jobs/watches.h"
#include "daemon/os/crash_point.h"
#include "daemon/schedule/firing.h"
#include "daemon/store/claims.h"
#include "daemon/store/edges.h"
#include "daemon/store/history.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <inttypes.h>
#include <sys/param.h>

/* Jobs whose children have yet to hear of them. A list, since a chain may be far deeper than the stack. */
typedef struct {
    int64_t *ids;
    size_t count;
} work_list;

static void push(work_list *list, int64_t id) {
    list->ids = memory_grow(list->ids, list->count, sizeof *list->ids);
    list->ids[list->count++] = id;
}

static void announce(const job_row *job, bool was_unfinished) {
    bool ended = job_state_has_ended(job->state);
    if (ended == was_unfinished)
        quota_count(job->uid, ended ? -1 : 1);
    if (ended) {
        store_history_count(job, 1);
        retention_note_ended();
    }
    if (job->waits_for == WAITS_FOR_TIME)
        backlog_note_time(job->ready_at);
    if (job->waits_for == WAITS_FOR_ROOM)
        pools_find(job->pool)->backlog.has_jobs = true;
    events_publish(job);
}

void lifecycle_announce_new(const job_row *job) {
    announce(job, false);
    meters_note_state(job, UNSET);
}

static void move_to(job_row *job, job_state state, int64_t waits_for) {
    if (job->state == state && job->waits_for == waits_for)
        return;
    int64_t before = job->state;
    bool was_unfinished = !job_state_has_ended(job->state);
    job->state = state;
    job->waits_for = waits_for;
    if (job_state_has_ended(state))
        job->last.finished_at = value_or(job->last.finished_at, clock_wall_ms());
    store_job_update(job);
    announce(job, was_unfinished);
    meters_note_state(job, before);
    if (job->origin && was_unfinished == job_state_has_ended(state))
        firing_note_change(job);
    watches_wake(job->id);
    waits_note_change(job, before == JOB_RUNNING);
}

static void take_out_of_queue(void *subject, int64_t queued) {
    attempts_withdraw(subject, (task)queued);
}

static void put_back_in_queue(void *subject, int64_t queued) {
    executor_restore(((pool *)subject)->executor, (task)queued);
}

void lifecycle_note_admitted(pool *home, const job_row *job) {
    store_defer(NULL, take_out_of_queue, home, (int64_t)task_of_job(job));
}

static void note_removed(pool *home, const job_row *job) {
    store_defer(NULL, put_back_in_queue, home, (int64_t)task_of_job(job));
    backlog_refill(home);
}

bool lifecycle_try_queue(job_row *job) {
    pool *home = pools_find(job->pool);
    if (executor_offer(home->executor, task_of_job(job)) != SUBMIT_ACCEPTED)
        return false;
    lifecycle_note_admitted(home, job);
    if (job->state != JOB_QUEUED)
        job->ready_at = clock_wall_ms();
    move_to(job, JOB_QUEUED, WAITS_FOR_NOTHING);
    return true;
}

void lifecycle_advance(job_row *job) {
    if (job->has_after && store_edge_find(job->id, EDGE_PENDING) != UNSET)
        move_to(job, JOB_WAITING, WAITS_FOR_JOBS);
    else if (job->ready_at > clock_wall_ms())
        move_to(job, JOB_WAITING, WAITS_FOR_TIME);
    else if (!lifecycle_try_queue(job))
        move_to(job, JOB_WAITING, WAITS_FOR_ROOM);
}

/* `visit` returns true for a child whose own children are to follow. */
static void spread(int64_t origin, edge_state from, edge_state to, bool (*visit)(job_row *child)) {
    work_list parents = {0};
    for (int64_t parent = origin; parent; parent = parents.count ? parents.ids[--parents.count] : 0) {
        id_set children = {0};
        store_edges_change(parent, from, to, &children);
        ID_SET_EACH (id, &children) {
            job_row child;
            if (store_job_load(id, &child) && visit(&child))
                push(&parents, id);
        }
        id_set_free(&children);
    }
    free(parents.ids);
}

static bool release_child(job_row *child) {
    if (child->waits_for == WAITS_FOR_JOBS) {
        lifecycle_advance(child);
        CRASH_POINT("dependent-released");
    }
    return false;
}

static bool skip_child(job_row *child) {
    if (child->state != JOB_WAITING)
        return false;
    move_to(child, JOB_SKIPPED, WAITS_FOR_NOTHING);
    return true;
}

static void end(job_row *job, job_state state) {
    move_to(job, state, WAITS_FOR_NOTHING);
    if (state == JOB_SUCCEEDED)
        spread(job->id, EDGE_PENDING, EDGE_MET, release_child);
    else
        spread(job->id, EDGE_PENDING, EDGE_BROKEN, skip_child);
    if (job_state_in(state, FAILURE_STATES))
        waits_note_failure(job->id);
}

void lifecycle_mark_running(job_row *job, int64_t attempt, int64_t started_at) {
    if (job->state != JOB_RUNNING)
        meters_note_start(job, started_at);
    job->attempt = attempt;
    job->last.started_at = started_at;
    move_to(job, JOB_RUNNING, WAITS_FOR_NOTHING);
}

void lifecycle_mark_unstarted(job_row *job) {
    if (job->state != JOB_RUNNING)
        return;
    job->attempt--;
    job->last = NO_RESULT;
    job->ready_at = job_queued_at(job);
    move_to(job, JOB_QUEUED, WAITS_FOR_NOTHING);
}

void lifecycle_finish_attempt(job_row *job, int64_t attempt, const attempt_result *result) {
    if (job->state != JOB_RUNNING) {
        /* It was so short that its start was never stored. */
        meters_note_start(job, result->started_at);
        job->state = JOB_RUNNING;
        job->attempt = attempt;
        events_publish(job);
    }
    meters_note_result(job, result);
    job->last = *result;
    for (int stream = 0; stream < 2; stream++)
        job->bytes += result->length[stream] < job->output_limit ? result->length[stream] : job->output_limit;
    job_state outcome = (job_state)result->outcome;
    int64_t delay = job_retry_delay(outcome, attempt - job->attempts_before, job->retries, job->retry_delay);
    if (delay == UNSET || job->cancel_requested || pools_find(job->pool)->closed) {
        end(job, outcome);
        return;
    }
    job->ready_at = MIN(result->finished_at, clock_wall_ms()) + delay; /* the clock may have been set back since */
    store_attempt_archive(job);
    lifecycle_advance(job);
    CRASH_POINT("retry-written");
}

void lifecycle_discard(pool *home, job_row *job) {
    attempts_forget_dropped(job->id);
    note_removed(home, job);
    end(job, JOB_DISCARDED);
}

static void stop_attempt(void *unused, int64_t id) {
    (void)unused;
    job_row job;
    if (store_job_load(id, &job) && job.cancel_requested) /* else it has ended and been retried since */
        attempts_cancel(id);
}

bool lifecycle_cancel_unstarted(job_row *job) {
    pool *home = pools_find(job->pool);
    bool was_withdrawn = job->state != JOB_WAITING && attempts_withdraw(home, task_of_job(job));
    if (was_withdrawn)
        note_removed(home, job);
    if (!was_withdrawn && job->state != JOB_WAITING && store_claim_exists(job->id))
        return false;
    lifecycle_mark_unstarted(job);
    end(job, JOB_CANCELLED);
    return true;
}

void lifecycle_cancel(job_row *job) {
    if (!lifecycle_cancel_unstarted(job) && !job->cancel_requested) {
        job->cancel_requested = true;
        store_job_update(job);
        store_defer(stop_attempt, NULL, NULL, job->id);
        waits_cancel_children(job->id);
    }
}

void lifecycle_cancel_set(const id_set *ids, id_set *ended) {
    /* Newest first: a child is then cancelled and not skipped, and queued jobs go before any worker comes free. */
    work_list all = {0};
    ID_SET_EACH (id, ids)
        push(&all, id);
    job_row job;
    for (size_t i = all.count; i--;) {
        bool is_unfinished = store_job_load(all.ids[i], &job) && !job_state_has_ended(job.state);
        if (is_unfinished)
            lifecycle_cancel(&job);
        if (!is_unfinished || job.state != JOB_CANCELLED)
            all.ids[i] = 0;
    }
    for (size_t i = 0; ended && i < all.count; i++)
        if (all.ids[i])
            id_set_add(ended, all.ids[i]);
    free(all.ids);
}

static bool may_run_again(const job_row *job, problem *why) {
    const pool *home = pools_require(job->pool, why);
    if (!home)
        return false;
    if (home->closed)
        return FAIL(why, PROBLEM_SHUTDOWN, "pool %s is shut down; `jobctl pool start %s` opens it", job->pool,
                    job->pool);
    int64_t other = job->has_after ? store_edge_find(job->id, EDGE_BROKEN) : UNSET;
    job_row needed;
    if (other != UNSET)
        return FAIL(why, PROBLEM_CONFLICT, "job %" PRId64 " needs job %" PRId64 ", which did not succeed%s", job->id,
                    other,
                    store_job_load(other, &needed) ? "; retry that one" : " and is no longer kept; submit it anew");
    other = store_job_rival(job);
    return other == UNSET || FAIL(why, PROBLEM_CONFLICT,
                                  "job %" PRId64 " now holds the key or unique value of job %" PRId64, other, job->id);
}

static void reopen(job_row *job) {
    store_history_count(job, -1);
    store_attempt_archive(job);
    job->attempts_before = job->attempt;
    job->cancel_requested = false;
    lifecycle_advance(job);
}

static bool revive_child(job_row *child) {
    problem ignored;
    if (child->state != JOB_SKIPPED || !may_run_again(child, &ignored))
        return false;
    reopen(child);
    return true;
}

bool lifecycle_retry(job_row *job, problem *why) {
    if (!job_state_has_ended(job->state))
        return FAIL(why, PROBLEM_CONFLICT, "job %" PRId64 " is still %s; only a job that has ended can be retried",
                    job->id, JOB_STATE_NAMES[job->state]);
    if (!may_run_again(job, why) || !quota_check(job->uid, 1, why))
        return false;
    job->ready_at = UNSET;
    reopen(job);
    spread(job->id, EDGE_BROKEN, EDGE_PENDING, revive_child);
    return true;
}
