#include "daemon/jobs/change.h"

#include "daemon/attempts/attempt.h"
#include "daemon/jobs/lifecycle.h"
#include "daemon/jobs/queueing.h"
#include "daemon/jobs/quota.h"
#include "daemon/pools/pools.h"
#include "daemon/store/edges.h"
#include "daemon/store/job_changes.h"
#include "daemon/store/job_rows.h"
#include "proto/notify.h"
#include "proto/phrases.h"

#include <inttypes.h>

/* A job in a queue is still `running` if a worker has handed it back just now. */
static void undo_start(job_row *job) {
    if (job->state == JOB_RUNNING)
        lifecycle_apply(job, JOB_EVENT_UNSTART);
}

bool change_withdraw(job_row *job) {
    bool has_task = job->state != JOB_WAITING || job->waits_for == WAITS_FOR_TURN;
    if (has_task && !queueing_withdraw(job))
        return false;
    undo_start(job);
    return true;
}

void change_cancel(job_row *job) {
    bool is_withdrawn = change_withdraw(job);
    lifecycle_apply(job, is_withdrawn ? JOB_EVENT_CANCEL : JOB_EVENT_STOP);
}

void change_cancel_unstarted(job_row *job) {
    if (change_withdraw(job))
        lifecycle_apply(job, JOB_EVENT_CANCEL);
}

void change_discard(job_row *job) {
    undo_start(job);
    if (job->waits_for == WAITS_FOR_TURN)
        lifecycle_apply(job, JOB_EVENT_TURN);
    lifecycle_apply(job, JOB_EVENT_DISCARD);
}

bool change_may_reopen(const job_row *job, problem *why) {
    const pool *home = pools_require(job->pool, why);
    if (!home)
        return false;
    if (pool_is_closed(home))
        return FAIL(why, PROBLEM_SHUTDOWN, "pool %s is shut down; `jobctl pool start %s` opens it", job->pool,
                    job->pool);
    int64_t other = job->has_after ? store_edge_find(job->id, EDGE_BROKEN) : UNSET;
    job_row needed;
    if (other != UNSET)
        return FAIL(why, PROBLEM_CONFLICT, PHRASE_NEEDS_FAILED_JOB, job->id, other,
                    !store_job_load(other, &needed)  ? PHRASE_PARENT_IS_GONE
                    : store_job_is_unneeded(&needed) ? PHRASE_PARENT_IS_UNNEEDED
                                                     : PHRASE_RETRY_PARENT);
    if (store_edges_sum_up(job) == PARENTS_NEED_NOTHING)
        return FAIL(why, PROBLEM_CONFLICT, PHRASE_RUNS_ONLY_AFTER_FAILURE, job->id);
    other = store_job_rival(job);
    return other == UNSET || FAIL(why, PROBLEM_CONFLICT, PHRASE_NOW_HOLDS_KEY, other, job->id);
}

/* Only the owner may set a notifier off. */
static bool check_notifiers(const job_row *job, problem *why) {
    job_spec spec;
    store_job_load_spec(job, false, &spec, NULL);
    bool has_none = notify_check_notifiers(&spec.notify.targets, NULL, why);
    fields_free(JOB_FIELDS, &spec);
    return has_none || FAIL(why, PROBLEM_DENIED, PHRASE_RETRY_TELLS_NOTIFIER, job->id);
}

bool change_retry(job_row *job, bool is_for_owner, problem *why) {
    if (!job_state_has_ended(job->state))
        return FAIL(why, PROBLEM_CONFLICT, PHRASE_STILL_UNFINISHED, job->id, JOB_STATE_NAMES[job->state]);
    if (!pools_check_open_to(job->pool, is_for_owner, why) || !change_may_reopen(job, why) ||
        !quota_check(job->uid, 1, why) || (job->notifies && !is_for_owner && !check_notifiers(job, why)))
        return false;
    lifecycle_apply(job, JOB_EVENT_RETRY);
    return true;
}

static void tell_attempt(void *unused, int64_t id) {
    (void)unused;
    job_row job;
    if (store_job_load(id, &job))
        attempts_freeze(id, job.paused);
}

bool change_pause(job_row *job, bool paused, problem *why) {
    if (job->paused == paused && !job_state_has_ended(job->state))
        return true;
    if (job_state_has_ended(job->state) && job->paused <= paused)
        return FAIL(why, PROBLEM_CONFLICT, PHRASE_HAS_ENDED, job->id, JOB_STATE_NAMES[job->state]);
    if (!attempts_can_freeze(job->id))
        return FAIL(why, PROBLEM_CONFLICT,
                    "job %" PRId64
                    " was started by an older version, which cannot freeze it; `jobctl signal STOP` comes near",
                    job->id);
    bool is_withdrawn = !job_state_has_ended(job->state) && change_withdraw(job);
    job_row unchanged = *job;
    job->paused = paused;
    store_job_save_settings(job);
    if (is_withdrawn)
        lifecycle_follow_change(job, &unchanged, (job_facts){0});
    else
        store_after_commit(tell_attempt, NULL, job->id);
    return true;
}
