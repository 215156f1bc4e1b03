/* The built-in pool WIDE_POOL, for the owner's batches whose maxRunning is above the default pool's maximum. It has no
 * size, and follows the default pool in all else. It exists from its first use. Store thread only. */
#pragma once

#include "daemon/pools/pool.h"

/* Whether such a batch belongs there. */
bool wide_pool_is_for(int64_t max_running);
pool *wide_pool_open(void);

/* NULL unless it exists, and `model` is the default pool. */
pool *wide_pool_behind(const pool *model);

/* After a change of the default pool's settings or pause. */
void wide_pool_follow_default(void);
/* Fails for its name, for the ops that it has no say in. */
bool wide_pool_check_is_other(const char *name, problem *why);
