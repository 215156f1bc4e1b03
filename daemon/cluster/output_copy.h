/* Reads the claims' output from the daemon, as pieces for store_output. Dispatcher thread only. */
#pragma once

#include "daemon/cluster/claims.h"

/* The claim has its result now. `limit` is the output limit of its job in the daemon. */
void output_copy_note_end(claim *self, int64_t limit);

/* The claim has its result, but the rest of its output is gone. */
void output_copy_give_up(claim *self);

/* Appends a few MiB at most, of those that are due. False if the daemon was lost. */
bool output_copy_gather(json_t *pieces);

/* When there will be more to do, on the steady clock. */
int64_t output_copy_next_time(void);
