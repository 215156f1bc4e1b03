/* Waiting for a set of jobs, also from inside a job. A wait watches one unfinished job of its set at a time, so its
 * cost does not depend on the set's size. Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/job_wait.h"
#include "daemon/store/job_search.h"

typedef enum { WAIT_OVER, WAIT_PENDING, WAIT_FAILED } wait_status;

/* Looks at the jobs. WAIT_PENDING has `op` woken when it is worth looking again, and does not occur when `impatient`.
 * With WAIT_OVER the caller frees the tally. */
wait_status waits_step(job_wait *self, store_op *op, bool impatient, job_tally *tally, problem *why);
void waits_end(job_wait *self);

/* A failure cancels the rest of a wait that asks for that. A cancel of a running job also cancels the unfinished jobs
 * that it has submitted and waits for. */
job_observer waits_observe;
