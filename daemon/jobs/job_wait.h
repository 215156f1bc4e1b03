/* One request's wait for a set of jobs, as waits.c and nesting.c share it. */
#pragma once

#include "daemon/jobs/retention.h"
#include "daemon/jobs/watches.h"

/* Part of the request. It must be ended with waits_end before it is freed. */
typedef struct job_wait {
    const id_set *ids;
    int64_t uid;    /* whose jobs it may see; UNSET for everyone's */
    int64_t caller; /* the job that waits, or UNSET */
    bool cancels_on_failure;

    /* The rest starts as zero. */
    job_watch watch;
    job_pin pin; /* set for a wait for more than one job */
    struct waiting_job *waiter;
    int64_t has_cancelled;
    bool is_deadlocked;
    LIST_ENTRY(job_wait) set_link;
    LIST_ENTRY(job_wait) waiter_link;
} job_wait;
