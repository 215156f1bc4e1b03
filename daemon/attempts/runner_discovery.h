/* Finds out what became of an earlier daemon's runners. Main thread, at the start; it blocks. */
#pragma once

#include "daemon/runner/protocol/journal.h"
#include "daemon/store/claims.h"

typedef struct {
    runner_row row;
    int fd; /* a connection to the runner, or -1 if it is gone */
    bool is_damaged;
    journal journal; /* final: the runner will start nothing that is not in it */
} discovered_runner;

/* Also removes the files that belong to no runner. The caller frees the array, and closes the connections. */
discovered_runner *runner_discovery_run(size_t *count);
