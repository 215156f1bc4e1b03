/* Moves jobs from state to state, with all that follows: queues, dependents, retries, waiters and events.
 * Store thread, inside a transaction. Each function takes a row that was just loaded, changes it and stores it. */
#pragma once

#include "daemon/pools/pools.h"
#include "proto/base/id_set.h"

/* Tells the rest of the daemon of a job that was just inserted. */
void lifecycle_announce_new(const job_row *job);

/* Records that the pool's executor has taken the job, so that a rollback takes it out again. */
void lifecycle_note_admitted(pool *home, const job_row *job);

/* For a job that has yet to start: queues it, or has it wait for its parents, its time or room. */
void lifecycle_advance(job_row *job);

/* Queues a job that is ready. False, with nothing changed, if its pool has no room. */
bool lifecycle_try_queue(job_row *job);

void lifecycle_mark_running(job_row *job, int64_t attempt, int64_t started_at);

/* For a job whose claimed attempt did not start after all. It is `queued` again; the caller sees to the queue. */
void lifecycle_mark_unstarted(job_row *job);

/* Ends the job with this result, or has it wait for its next attempt. */
void lifecycle_finish_attempt(job_row *job, int64_t attempt, const attempt_result *result);

/* Ends a queued job that the executor has dropped. */
void lifecycle_discard(pool *home, job_row *job);

/* A running job stays so until its processes are gone. */
void lifecycle_cancel(job_row *job);

/* False, and nothing is changed, if an attempt is under way. */
bool lifecycle_cancel_unstarted(job_row *job);

/* Cancels those that are unfinished. Adds those that end at once to `ended`, which may be NULL. */
void lifecycle_cancel_set(const id_set *ids, id_set *ended);

/* Gives an ended job a new round of attempts, and brings back the jobs that were skipped for it. */
bool lifecycle_retry(job_row *job, problem *why);
