/* The named pools: an executor each, with what the job layer keeps beside it. Store thread, unless said otherwise.
 * A pool is never freed, so pointers to it stay valid; a deleted one is hidden until its name is used again. */
#pragma once

#include "daemon/executor/executor.h"
#include "daemon/jobs/backlog.h"
#include "daemon/jobs/pool_metrics.h"
#include "daemon/pools/claim_ahead.h"
#include "daemon/store/job_rows.h"
#include "proto/pool_settings.h"

#include <stdatomic.h>

/* Reasons to start no job. */
enum { PAUSED_BY_USER = 1, PAUSED_BY_DAEMON = 2, PAUSED_TO_STOP = 4 };

typedef struct pool {
    char name[LONGEST_NAME + 1]; /* with the executor, for any thread */
    executor *executor;
    pool_settings settings;
    pool_settings overrides;
    bool has_overrides; /* even none at all keep a pool that the file does not name */
    bool paused;
    bool closed; /* it has been shut down */
    bool deleted;
    int64_t waiting_workers; /* whose job waits for other jobs */
    pool_backlog backlog;
    pool_lookahead lookahead;
    pool_meters meters;
    atomic_bool has_terminated_hook;
    store_op tidy_op;
    struct event *growth_timer;
    TAILQ_ENTRY(pool) link;
} pool;

pool *pools_find(const char *name);

/* NULL, with an error that names the nearest pool. */
pool *pools_require(const char *name, problem *why);

/* The first pool for NULL; NULL after the last. */
pool *pools_next(const pool *previous);

/* Creates the pool or changes it. It takes `resolved` over. */
pool *pools_configure(const char *name, pool_settings *resolved);
void pools_set_paused(pool *self, bool paused);

/* Only for a pool with no jobs. */
void pools_hide(pool *self);

/* Stops or allows starts in every pool, also in those made later. They begin stopped. */
void pools_hold(bool held);

/* Any thread. The stats object of one pool, or of all for NULL; only the owner sees hooks. NULL on an error. */
json_t *pools_stats(const char *name, bool for_owner, problem *why);

static inline task task_of_job(const job_row *job) {
    return task_make(job->id, (int)job->priority, job->newest_first);
}
