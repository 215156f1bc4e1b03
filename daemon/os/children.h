/* The daemon's child processes. It starts only runners; as a subreaper it also inherits what a killed runner leaves.
 * Any thread that may block, unless said otherwise. */
#pragma once

#include "daemon/os/processes.h"

#include <sys/types.h>

/* Main thread, before any runner is started. Reaps children on the event loop from then on. */
void children_init(void);

/* -1 with errno set. `socket_path` is NULL and `journal_fd` -1 for a runner that has no journal. */
pid_t children_spawn_runner(const char *socket_path, int control_fd, int journal_fd);

/* True until it has been reaped. */
bool children_is_runner(pid_t pid);

/* Adds the children that are no runners, and were born no earlier than this. */
void children_add_orphans(process_set *found, int64_t born_after_us);
