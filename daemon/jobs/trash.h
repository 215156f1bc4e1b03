/* Gives the disk back what removed jobs took: their output files, and their pages in the database. Store thread. */
#pragma once

#include "daemon/store/store.h"

/* Part of a request that waits until the space is back. All zero to begin with. */
typedef struct trash_waiter {
    store_op *op; /* woken when it is no longer listed */
    bool is_listed;
    LIST_ENTRY(trash_waiter) link;
} trash_waiter;

/* Starts the work, which goes on in the background. `waiter` may be NULL. */
void trash_empty(trash_waiter *waiter);
void trash_stop_waiting(trash_waiter *waiter);
