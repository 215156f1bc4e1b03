#include "daemon/model/job_life.h"

#include <sys/param.h>

enum { POSTPONEMENT_MS = 500 };

static void wait_for(job_row *job, int64_t reason) {
    job->state = JOB_WAITING;
    job->waits_for = reason;
}

static void enter(job_row *job, job_state state, int64_t now) {
    job->state = state;
    job->waits_for = WAITS_FOR_NOTHING;
    if (job_state_has_ended(state))
        job->last.finished_at = value_or(job->last.finished_at, now);
    if (job_state_has_ended(state) && state != JOB_SKIPPED) /* a skipped one may come back by itself */
        job->paused = false;
}

bool job_is_ready(const job_row *job, const job_facts *facts) {
    return facts->parents == PARENTS_SUCCEEDED && job->ready_at <= facts->now && !job->paused;
}

/* Where a job belongs that is due to run, and does not. */
static void place(job_transition *next, const job_row *before, const job_facts *facts) {
    job_row *job = &next->job;
    parents_state parents =
        job_is_past_its_parents(before) && !facts->has_new_parents ? PARENTS_SUCCEEDED : facts->parents;
    /* A job that was ready stays so, even if the clock has been set back since. */
    bool was_ready = (before->state == JOB_QUEUED || job_waits_for_room(before)) && !facts->has_new_time;
    if (parents == PARENTS_FAILED || parents == PARENTS_NEED_NOTHING) {
        enter(job, JOB_SKIPPED, facts->now);
    } else if (parents == PARENTS_UNFINISHED) {
        wait_for(job, WAITS_FOR_JOBS);
    } else if (!was_ready && job->ready_at > facts->now) {
        wait_for(job, WAITS_FOR_TIME);
    } else if (job->paused) {
        wait_for(job, WAITS_FOR_RESUME);
    } else if (facts->queue_wait) {
        wait_for(job, facts->queue_wait);
    } else {
        if (before->state != JOB_QUEUED && before->state != JOB_NEW)
            job->ready_at = facts->now;
        enter(job, JOB_QUEUED, facts->now);
        next->effects |= EFFECT_ENQUEUE;
    }
}

static bool may_run(const job_row *job, const job_facts *facts) {
    return !job->cancel_requested && !facts->is_pool_closed && !facts->is_doomed;
}

static void discard(job_transition *next, const job_row *before, const job_facts *facts) {
    (void)before;
    enter(&next->job, JOB_DISCARDED, facts->now);
}

static void cancel(job_transition *next, const job_row *before, const job_facts *facts) {
    (void)before;
    enter(&next->job, JOB_CANCELLED, facts->now);
}

static void advance(job_transition *next, const job_row *before, const job_facts *facts) {
    (may_run(before, facts) ? place : cancel)(next, before, facts);
}

static void start(job_transition *next, const job_row *before, const job_facts *facts) {
    (void)before;
    next->job.attempt = facts->attempt;
    next->job.last.started_at = facts->started_at;
    enter(&next->job, JOB_RUNNING, facts->now);
}

static void unstart(job_transition *next, const job_row *before, const job_facts *facts) {
    next->job.attempt--;
    next->job.last = NO_RESULT;
    next->job.ready_at = job_queued_at(before);
    enter(&next->job, JOB_QUEUED, facts->now);
}

static void postpone(job_transition *next, const job_row *before, const job_facts *facts) {
    if (!may_run(before, facts)) {
        cancel(next, before, facts);
        return;
    }
    next->job.ready_at = facts->now + POSTPONEMENT_MS;
    wait_for(&next->job, WAITS_FOR_TIME);
}

static void archive(job_transition *next, const attempt_result *result) {
    next->job.last = NO_RESULT;
    next->archived = result;
    next->effects |= result->outcome == UNSET ? 0 : EFFECT_ARCHIVE;
}

static void finish(job_transition *next, const job_row *before, const job_facts *facts) {
    job_row *job = &next->job;
    const attempt_result *result = facts->result;
    job_state outcome = (job_state)result->outcome;
    job->bytes += MIN(result->length[0], job->output_limit) + MIN(result->length[1], job->output_limit);
    int64_t delay = job_retry_delay(outcome, job->attempt - job->attempts_before, job->retries, job->retry_delay);
    if (delay == UNSET || !may_run(job, facts)) {
        job->last = *result;
        enter(job, outcome, facts->now);
        return;
    }
    delay = job_is_notice(job) ? MIN(delay, NOTICE_LONGEST_DELAY_MS) : delay;
    job->ready_at = MIN(result->finished_at, facts->now) + delay; /* the clock may have been set back since */
    archive(next, result);
    place(next, before, facts);
}

static void stop(job_transition *next, const job_row *before, const job_facts *facts) {
    (void)facts;
    next->job.cancel_requested = true;
    next->effects |= before->cancel_requested ? 0 : EFFECT_STOP_ATTEMPT;
}

static void revive(job_transition *next, const job_row *before, const job_facts *facts) {
    archive(next, &before->last);
    next->job.attempts_before = before->attempt;
    next->job.cancel_requested = false;
    place(next, before, facts);
}

static void retry(job_transition *next, const job_row *before, const job_facts *facts) {
    next->job.ready_at = before->retry_at > facts->now ? before->retry_at : UNSET;
    revive(next, before, facts);
}

/* It keeps what was left of its delay, and at most the whole. */
static void follow_clock(job_transition *next, const job_row *before, const job_facts *facts) {
    int64_t attempts = before->attempt - before->attempts_before;
    int64_t whole =
        attempts ? job_retry_delay(JOB_FAILED, attempts, attempts, before->retry_delay) : value_or(before->delay, 0);
    next->job.ready_at = MIN(before->ready_at + facts->clock_step, facts->now + whole);
}

/* For a job that is about to get a claim. */
static void stop_waiting(job_transition *next, const job_row *before, const job_facts *facts) {
    (void)before;
    enter(&next->job, JOB_QUEUED, facts->now);
}

#define NEW STATE_BIT(JOB_NEW)
#define WAITING STATE_BIT(JOB_WAITING)
#define QUEUED STATE_BIT(JOB_QUEUED)
#define RUNNING STATE_BIT(JOB_RUNNING)
#define CANCELLED STATE_BIT(JOB_CANCELLED)
#define DISCARDED STATE_BIT(JOB_DISCARDED)
#define SKIPPED STATE_BIT(JOB_SKIPPED)
#define OUTCOMES (STATE_BIT(JOB_SUCCEEDED) | FAILURE_STATES | CANCELLED)

const job_rule JOB_LIFE[JOB_EVENT_COUNT] = {
    [JOB_EVENT_SUBMIT] = {"it is accepted", NEW, WAITING | QUEUED | SKIPPED, place},
    [JOB_EVENT_DISCARD] = {"a full pool drops it", NEW | QUEUED, DISCARDED, discard},
    [JOB_EVENT_ADVANCE] = {"what it needs changes", WAITING | QUEUED, WAITING | QUEUED | SKIPPED | CANCELLED, advance},
    [JOB_EVENT_TURN] = {"its turn comes", WAITING, QUEUED, stop_waiting},
    [JOB_EVENT_START] = {"a worker takes it", QUEUED | RUNNING, RUNNING, start},
    [JOB_EVENT_UNSTART] = {"it did not start", RUNNING, QUEUED, unstart},
    [JOB_EVENT_POSTPONE] = {"it cannot start yet", QUEUED, WAITING | CANCELLED, postpone},
    [JOB_EVENT_FINISH] = {"an attempt ends", RUNNING, WAITING | QUEUED | SKIPPED | OUTCOMES, finish},
    [JOB_EVENT_CANCEL] = {"cancel", WAITING | QUEUED, CANCELLED, cancel},
    [JOB_EVENT_STOP] = {NULL, QUEUED | RUNNING, 0, stop},
    [JOB_EVENT_RETRY] = {"retry", ENDED_STATES, WAITING | QUEUED, retry},
    [JOB_EVENT_REVIVE] = {"its parent is retried", SKIPPED, WAITING | QUEUED, revive},
    [JOB_EVENT_CLOCK_STEP] = {NULL, WAITING, 0, follow_clock},
    [JOB_EVENT_DOUBT] = {"--accept-loss", WAITING, QUEUED, stop_waiting},
};

static bool differs(const job_row *a, const job_row *b) {
    return a->state != b->state || a->waits_for != b->waits_for || a->attempt != b->attempt ||
           a->ready_at != b->ready_at || a->cancel_requested != b->cancel_requested ||
           a->last.started_at != b->last.started_at;
}

bool job_step(const job_row *job, job_event event, const job_facts *facts, job_transition *out) {
    const job_rule *rule = &JOB_LIFE[event];
    if (!job_state_in(job->state, rule->from))
        return false;
    out->job = *job;
    out->effects = 0;
    out->archived = NULL;
    rule->apply(out, job, facts);
    if (differs(job, &out->job) && !(event == JOB_EVENT_START && facts->result))
        out->effects |= EFFECT_WRITE;
    return rule->to ? job_state_in(out->job.state, rule->to) : out->job.state == job->state;
}

bool job_life_allows(int64_t from, int64_t to) {
    for (const job_rule *rule = JOB_LIFE; rule < JOB_LIFE + JOB_EVENT_COUNT; rule++)
        if (job_state_in(from, rule->from) && job_state_in(to, rule->to))
            return true;
    return false;
}
