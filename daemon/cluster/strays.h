/* Stops the daemon's jobs whose claims this node has lost, so that they neither start nor keep their locks. Dispatcher
 * thread only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* There may be some. */
void strays_expect(void);

/* The cluster still keeps what the claims up to this fence held; 0 for none. */
void strays_note_lost_fence(int64_t fence);

/* If it is time to. False if the daemon was lost. */
bool strays_sweep(void);

/* Whether all have been cancelled, so that none can start any more. */
bool strays_are_cancelled(void);

/* The lost fence once they are all gone, until that is next noted; else 0. */
int64_t strays_cleared_fence(void);
