/* The one place where a job's state changes. It takes a step of model/job_life.h, checks and writes the new row,
 * carries out the effects, and tells the observers. Store thread, inside a transaction. */
#pragma once

#include "daemon/model/job_life.h"
#include "daemon/store/job_insert.h"

typedef struct {
    const job_row *before; /* in the state JOB_NEW for a new job */
    const job_row *after;
    job_event event;
    const job_facts *facts;
    const job_details *details; /* NULL unless the job is new */
} job_change;

/* It may change other jobs. One that hears of a new, unfinished job must not use the database; see job_insert.h. */
typedef void job_observer(const job_change *change);

/* Main thread, before the first transaction. The list ends with NULL, and is called in its order. */
void lifecycle_init(job_observer *const *observers);

/* `job` was just loaded, and becomes the new row. Of the facts, the caller gives only those of its event. An event that
 * cannot happen in the job's state ends the daemon. */
void lifecycle_apply_with(job_row *job, job_event event, job_facts facts);
void lifecycle_apply(job_row *job, job_event event);

/* For a job that is out of its queue, and whose new settings are stored: puts it where it belongs now. */
void lifecycle_follow_change(job_row *job, const job_row *unchanged, job_facts facts);

/* For a job in the state JOB_NEW. The caller gives all the facts, and has dealt with the queue. */
void lifecycle_add(job_row *job, job_event event, const job_facts *facts, const job_details *details);

static inline bool job_change_is_new(const job_change *self) {
    return self->before->state == JOB_NEW;
}

/* Whether its state has changed, or what it waits for. */
static inline bool job_change_moves(const job_change *self) {
    return self->before->state != self->after->state || self->before->waits_for != self->after->waits_for;
}

/* Also true of a new job that has ended at once. */
static inline bool job_change_ends(const job_change *self) {
    return !job_state_in(self->before->state, ENDED_STATES) && job_state_has_ended(self->after->state);
}

static inline bool job_change_reopens(const job_change *self) {
    return job_state_in(self->before->state, ENDED_STATES) && !job_state_has_ended(self->after->state);
}
