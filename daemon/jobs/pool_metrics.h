/* What monitoring wants to know of a pool beyond its executor's counts. Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/lifecycle.h"
#include "daemon/pools/pool.h"

/* Main thread, before the first pool is made. */
void pool_metrics_init(void);

/* Adds the pool's metrics to its stats. */
void pool_metrics_describe(const pool *home, json_t *stats);

void pool_metrics_note_rejection(const pool *home);
job_observer pool_metrics_observe;
