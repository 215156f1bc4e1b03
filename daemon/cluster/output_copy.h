/* Reads the claims' output from the daemon, as pieces for store_output. Dispatcher thread only. */
#pragma once

#include "daemon/cluster/claims.h"

/* Appends a few MiB at most, of those that are due. False if the daemon was lost. */
bool output_copy_gather(json_t *pieces);

/* When there will be more to do, on the steady clock. */
int64_t output_copy_next_time(void);
