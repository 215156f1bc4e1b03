/* The reply to `metrics`: the stats, and more numbers about pools, schedules and storage. Results are new references.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* Store thread, inside a transaction. It has the schedules of the user `viewer`, or all for UNSET. */
json_t *metrics_gather(int64_t viewer);

/* Any thread: what can be said while the store does not answer. */
json_t *metrics_without_store(void);
