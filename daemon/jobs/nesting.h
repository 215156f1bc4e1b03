/* Running jobs that wait for other jobs: lending their place, and finding waits that can never end.
 * Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/job_wait.h"
#include "daemon/jobs/lifecycle.h"

/* Main thread, before the first pool is made. */
void nesting_init(void);

/* Counts the wait against its caller, if that is a running job which the wait's user may see. */
void nesting_join(job_wait *wait);
void nesting_leave(job_wait *wait);

/* The first of the job's waits, or NULL. The others follow by `waiter_link`. */
const job_wait *nesting_first_wait(int64_t job);

/* How many running jobs only another job's start could free. */
int64_t nesting_count_stalled(void);

/* Whether the job that the wait watches could only start or end after the wait has ended. */
bool nesting_is_deadlocked(const job_wait *wait);

/* Fails one wait if a change leaves it stuck for workers, resources or locks. */
job_observer nesting_observe;
