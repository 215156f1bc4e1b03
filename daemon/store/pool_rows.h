/* What was done to pools while the daemon ran: `pool set` and `pool pause`. Store thread only. */
#pragma once

#include "proto/pool_settings.h"

/* `overrides` is NULL for a pool that exists only through the config file. */
void store_pool_save(const char *name, const pool_settings *overrides, bool paused);
void store_pool_remove(const char *name);
void store_pools_each(void (*visit)(const char *name, const pool_settings *overrides, bool paused));
