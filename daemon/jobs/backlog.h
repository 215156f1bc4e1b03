/* Jobs that wait for room in their pool, and submits that a full pool holds up. The jobs are found through an index of
 * the database, and take no memory. Store thread only. */
#pragma once

#include "daemon/jobs/lifecycle.h"
#include "daemon/pools/pool.h"
#include "daemon/store/store.h"

/* Part of a request that waits for room. All zero to begin with. */
typedef struct blocked_submit {
    store_op *op;
    pool *pool; /* NULL unless it is in line */
    TAILQ_ENTRY(blocked_submit) link;
} blocked_submit;

/* Main thread, before the first pool is made. */
void backlog_init(void);

/* Whether jobs or earlier submits are ahead of this one. None is for a free worker that they cannot use. */
bool backlog_is_ahead_of(const pool *home, const blocked_submit *request);

/* Up to `most`, since they are counted one by one. */
int64_t backlog_count_jobs(const pool *home, int64_t most);

/* The request is woken when it is first in line and there may be room, and when the pool closes. */
void backlog_block(pool *home, blocked_submit *request);
void backlog_unblock(blocked_submit *request);

job_observer backlog_observe;
