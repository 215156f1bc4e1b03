/* Changes to pools, from the config file and from requests: checks them, stores them, and makes them. Store thread,
 * inside a transaction. */
#pragma once

#include "conf/config.h"
#include "daemon/pools/pools.h"

/* Main thread, at the start: makes the pools of the active config, the stored ones, and any that unfinished jobs name.
 */
void pool_control_load(void);

/* Checks that a new config fits the stored overrides. Appends "POOL.KEY" to `masked` for each key that those hide. */
bool pool_control_check_config(const config *replacement, json_t *masked, problem *why);

/* Brings the pools in line with the active config. */
void pool_control_apply_config(void);

/* A null in `settings` drops that override. */
bool pool_control_set(const char *name, const json_t *settings, problem *why);
bool pool_control_reset(pool *self, problem *why);
void pool_control_pause(pool *self, bool paused);
bool pool_control_start(pool *self, problem *why);
bool pool_control_delete(pool *self, problem *why);
