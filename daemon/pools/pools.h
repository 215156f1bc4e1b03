/* The list of pools. Store thread; another thread may read it between pools_lock and pools_unlock. A change takes
 * effect at once, and is undone with its transaction. */
#pragma once

#include "daemon/pools/pool.h"

void pools_lock(void);
void pools_unlock(void);

/* NULL past the last. */
pool *pools_at(size_t index);
size_t pools_count(void);

#define POOLS_EACH(each)                                                                                               \
    for (size_t pool_index = 0; pool_index < pools_count(); pool_index++)                                              \
        for (pool * (each) = pools_at(pool_index); (each); (each) = NULL)

pool *pools_find(const char *name);

/* NULL, with an error that names the nearest pool. */
pool *pools_require(const char *name, problem *why);

/* Creates the pool if there is none, and then does as pool_configure. */
pool *pools_configure(const char *name, pool_settings *resolved, const pool_settings *overrides);

/* Only for a pool with no jobs. */
void pools_remove(pool *self);

/* Stops or allows starts, also in pools that are made later. They begin stopped. */
typedef enum { HOLD_NOTHING, HOLD_ALL_BUT_NOTICES, HOLD_ALL } hold_level;
void pools_hold(hold_level level);

/* Main thread. Only the daemon and its owner may submit to the pool of this name, which is for `purpose`. */
void pools_reserve(const char *name, const char *purpose);

/* NULL unless the name is reserved. */
const char *pools_reserved_for(const char *name);
/* Whether a client may put a job into the pool. */
bool pools_check_open_to(const char *name, bool is_owner, problem *why);
