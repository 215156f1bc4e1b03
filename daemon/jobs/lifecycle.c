#include "daemon/jobs/lifecycle.h"

#include "daemon/attempts/attempt.h"
#include "daemon/jobs/queueing.h"
#include "daemon/jobs/steps.h"
#include "daemon/os/log.h"
#include "daemon/pools/pools.h"
#include "daemon/store/edges.h"
#include "daemon/store/grants.h"
#include "daemon/store/history.h"
#include "daemon/store/job_changes.h"
#include "proto/base/clock.h"

#include <inttypes.h>

static job_observer *const *all_observers;

void lifecycle_init(job_observer *const *observers) {
    all_observers = observers;
}

static void take_step(const job_row *job, job_event event, const job_facts *facts, job_transition *next) {
    const char *broken =
        job_step(job, event, facts, next) ? job_find_broken_rule(&next->job) : "the table has no such transition";
    if (broken)
        log_fatal("internal error: event %d of job %" PRId64 " in state %" PRId64 " breaks a rule: %s", event, job->id,
                  job->state, broken);
}

static void stop_attempt(void *unused, int64_t id) {
    (void)unused;
    job_row job;
    if (store_job_load(id, &job) && job.cancel_requested) /* else it has ended and been retried since */
        attempts_cancel(id);
}

/* Of the earlier attempts of a job that is to run again. */
static int64_t output_outside_history(const job_row *job) {
    return job_state_has_ended(job->state) ? 0 : job->bytes;
}

/* `details` is NULL unless the job is new, and `unchanged` unless its settings have just been changed. */
static void apply(job_row *job, job_event event, job_facts facts, const job_details *details,
                  const job_row *unchanged) {
    const job_row before = *job;
    job_transition next;
    take_step(&before, event, &facts, &next);
    if ((next.effects & EFFECT_ENQUEUE) && !details) {
        facts.queue_wait = queueing_wait_after(queueing_offer_stored(job));
        take_step(&before, event, &facts, &next);
    }
    if (event == JOB_EVENT_UNSTART)
        store_grants_remove(job->id, job->attempt);
    *job = next.job;
    job_change change = {unchanged ? unchanged : &before, job, event, &facts, details};

    if (details)
        store_job_insert(job, details);
    else if (next.effects & EFFECT_WRITE)
        store_job_update(job);
    if (details && job_change_ends(&change))
        store_jobs_flush();
    if (next.effects & EFFECT_ARCHIVE)
        store_attempt_archive(job, next.archived);
    if (next.effects & EFFECT_STOP_ATTEMPT)
        store_after_commit(stop_attempt, NULL, job->id);
    if (job_change_ends(&change) || job_change_reopens(&change))
        store_history_count(job, job_change_ends(&change) ? 1 : -1);
    if (before.bytes || job->bytes)
        store_user_charge(job->uid, (history_size){0}, output_outside_history(job) - output_outside_history(&before));

    if (unchanged || job_change_moves(&change) || (next.effects & EFFECT_WRITE))
        for (job_observer *const *observer = all_observers; observer && *observer; observer++)
            (*observer)(&change);
}

static job_facts complete(job_facts facts, const job_row *job) {
    const pool *home = pools_find(job->pool);
    facts.now = clock_wall_ms();
    facts.parents =
        job_is_past_its_parents(job) && !facts.has_new_parents ? PARENTS_SUCCEEDED : store_edges_sum_up(job);
    facts.is_pool_closed = home && pool_is_closed(home);
    facts.is_doomed = steps_dooms(job->id);
    return facts;
}

void lifecycle_apply_with(job_row *job, job_event event, job_facts facts) {
    if (job_state_has_ended(job->state)) /* what `first` did is over when the job comes back */
        store_lead_remove(job);
    apply(job, event, complete(facts, job), NULL, NULL);
}

void lifecycle_follow_change(job_row *job, const job_row *unchanged, job_facts facts) {
    apply(job, JOB_EVENT_ADVANCE, complete(facts, job), NULL, unchanged);
}

void lifecycle_apply(job_row *job, job_event event) {
    lifecycle_apply_with(job, event, (job_facts){0});
}

void lifecycle_add(job_row *job, job_event event, const job_facts *facts, const job_details *details) {
    apply(job, event, *facts, details, NULL);
}
