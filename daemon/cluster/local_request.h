/* The request that has this node's daemon run a claim. Dispatcher thread only. */
#pragma once

#include "daemon/cluster/claims.h"

/* New references. The claim has its order. */
json_t *local_request_create(const claim *self);

/* Of the daemon's jobs that are claims, other than notices. */
json_t *local_request_batch_name(void);
