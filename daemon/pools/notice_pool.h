/* The built-in pool NOTICE_POOL. It exists from its first use, and only a request that names it sees it. Store thread,
 * unless said otherwise. */
#pragma once

#include "daemon/pools/pool.h"

pool *notice_pool_open(void);

/* Any thread. Whether a request for the pool `named`, or for all with NULL, covers this one. */
bool notice_pool_lets_see(const pool *each, const char *named);

/* Fails for its name, since no op may change it. */
bool notice_pool_check_is_other(const char *name, problem *why);
