/* What users and pools do to jobs that exist: cancel, discard and retry. Store thread, inside a transaction. A function
 * that takes a row takes one that was just loaded, and leaves the new one there. */
#pragma once

#include "daemon/model/job.h"
#include "proto/base/id_set.h"

/* Takes an unfinished job away from its queue or its worker, so that it is `waiting` or `queued` and in no queue.
 * False, and nothing is changed, if an attempt is under way. */
bool change_withdraw(job_row *job);

/* A running job stays so until its processes are gone. */
void change_cancel(job_row *job);

/* Does nothing if an attempt is under way. */
void change_cancel_unstarted(job_row *job);

/* For a job that the executor has dropped from its queue. */
void change_discard(job_row *job);

/* Whether an ended job could have a new round of attempts. */
bool change_may_reopen(const job_row *job, problem *why);
bool change_retry(job_row *job, bool is_for_owner, problem *why);

/* Holds a job back, or freezes it if an attempt is under way; or ends that. */
bool change_pause(job_row *job, bool paused, problem *why);
