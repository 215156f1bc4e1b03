/* Wakes parked requests when a job changes its state or prints more. A wake-up is only a hint to look again, so one
 * from a transaction that is rolled back does no harm. Store thread only. */
#pragma once

#include "daemon/jobs/lifecycle.h"
#include "daemon/store/store.h"

/* Part of the request, and all zero to begin with. It must be stopped before it is freed. */
typedef struct job_watch {
    store_op *op;
    int64_t job; /* 0 while it watches none */
    LIST_ENTRY(job_watch) link;
} job_watch;

/* In place of the job that it watched before. */
void watches_start(job_watch *watch, int64_t job, store_op *op);
void watches_stop(job_watch *watch);
void watches_wake(int64_t job);
bool watches_exist(int64_t job);

job_observer watches_observe;
