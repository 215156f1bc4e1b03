/* Orderly stops: of one pool, and of the daemon. Store thread, inside a transaction, unless said otherwise. */
#pragma once

#include "daemon/pools/pool.h"
#include "proto/base/id_set.h"

/* Main thread, before the first pool is made. */
void drain_init(void);

/* Shuts the pool down. Adds the jobs that were cancelled before they started. */
void drain_pool(pool *self, bool stop_running_jobs, id_set *cancelled);

/* For `shutdown`. Starts no more jobs. Once none runs, it tries the pending notices, and stops the event loop. */
void drain_begin(bool stop_running_jobs);
/* One that would keep the daemon until it is resumed, or UNSET. */
int64_t drain_find_frozen_job(void);
bool drain_has_begun(void);

/* Any thread: a hook has ended, or a job has begun to wait for others. */
void drain_look_again(void);

/* Main thread, after the event loop. Gives up the claims that have not started, and stops the store. Jobs that still
 * run are left to the next daemon. */
void drain_leave(void);
