/* Keeps the workers within the limits on processes that the daemon shares with its jobs: `ulimit -u`, and the pids.max
 * of its cgroups. A worker that took the last processes would only make its job fail at the first fork. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `workers` is how many there are now, in all pools. */
bool process_limit_allows_worker(int64_t workers);
