/* The reply to `stats`. Any thread: it needs nothing of the store, so it comes even while the disk hangs. */
#pragma once

#include "proto/base/problem.h"

/* A new object, for one pool, or for all with NULL. Only the owner sees hooks. NULL on an error. */
json_t *pool_stats_report(const char *name, bool for_owner, problem *why);
