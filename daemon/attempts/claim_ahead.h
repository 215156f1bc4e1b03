/* Claims a pool's next jobs before a worker takes them, so that no sync stands between two short jobs. A power cut
 * makes every claimed job `interrupted`, so claims that go unused are given up again. */
#pragma once

#include "daemon/pools/pool.h"

/* Main thread, before the first pool is made. */
void claim_ahead_init(void);

/* Store thread: claims more in the transaction in progress. */
void claim_ahead_top_up(pool *home);
