/* The time until which this node may start a cluster's jobs. Its agent renews it; the daemon watches it, since an agent
 * that is dead or frozen cannot take back what it has handed over. It is not stored. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* On clock_since_boot_ms, which also counts a suspend. */
void lease_set_end(int64_t ends_at_ms);

/* False until it is first set. */
bool lease_holds(void);
