/* Waiting for a set of jobs, also from inside a job. A wait watches one unfinished job of its set at a time, so its
 * cost does not depend on the set's size. Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/watches.h"
#include "daemon/store/job_rows.h"
#include "daemon/store/job_search.h"

/* Part of the request. It must be ended before it is freed. */
typedef struct job_wait {
    const id_set *ids;
    int64_t uid;    /* whose jobs it may see; UNSET for everyone's */
    int64_t caller; /* the job that waits, or UNSET */
    bool cancels_on_failure;

    /* The rest starts as zero. */
    job_watch watch;
    struct waiting_job *waiter;
    bool is_listed;
    bool has_cancelled;
    bool is_deadlocked;
    LIST_ENTRY(job_wait) set_link;
    LIST_ENTRY(job_wait) waiter_link;
} job_wait;

typedef enum { WAIT_OVER, WAIT_PENDING, WAIT_FAILED } wait_status;

/* Looks at the jobs. WAIT_PENDING has `op` woken when it is worth looking again, and does not occur when `impatient`.
 * With WAIT_OVER the caller frees the tally. */
wait_status waits_step(job_wait *self, store_op *op, bool impatient, job_tally *tally, problem *why);
void waits_end(job_wait *self);

/* Whether a wait in progress needs the job. */
bool waits_cover(int64_t job);

void waits_note_change(const job_row *job, bool was_running);
void waits_note_failure(int64_t job);

/* Cancels the unfinished jobs that this one submitted and waits for. */
void waits_cancel_children(int64_t job);
