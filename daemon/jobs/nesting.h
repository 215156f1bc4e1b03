/* Running jobs that wait for other jobs: lending their place, and finding waits that can never end.
 * Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/waits.h"

typedef struct waiting_job {
    int64_t id;
    struct pool *pool;
    bool lends;
    uint64_t visited_by; /* the search that last came here */
    LIST_HEAD(, job_wait) waits;
    LIST_ENTRY(waiting_job) link;
} waiting_job;

/* Counts the wait against its caller, if that is a running job which the wait's user may see. */
void nesting_join(job_wait *wait);
void nesting_leave(job_wait *wait);

/* NULL unless the job is waiting. */
waiting_job *nesting_find(int64_t job);

/* How many of them only another job's start could free. */
int64_t nesting_count_stalled(void);

/* Whether the job that the wait watches could only start or end after the wait has ended. */
bool nesting_is_deadlocked(const job_wait *wait);

/* Something has changed: fail one wait if all of a pool's workers are now stuck. */
void nesting_look_again(void);
