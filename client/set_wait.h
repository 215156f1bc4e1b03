/* Waits for many jobs, with a progress bar on a terminal and a summary of those that did not succeed. */
#pragma once

#include "client/ordered_output.h"
#include "proto/base/id_set.h"

typedef struct {
    const id_set *ids;
    const char *batch; /* for the advice in the summary; may be NULL */
    int64_t timeout;   /* may be UNSET */
    bool fails_fast;
    bool prints_json;
    output_order printed; /* may be empty */
} set_wait;

/* Returns 0 if all succeeded, else 1. */
int set_wait_run(const set_wait *plan, daemon_link *jobd);
