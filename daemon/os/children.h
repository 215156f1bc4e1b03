/* The daemon's child processes. It starts only runners; as a subreaper it also inherits what a killed runner leaves.
 * Any thread that may block, unless said otherwise. */
#pragma once

#include "daemon/os/processes.h"

#include <spawn.h>
#include <sys/types.h>

/* Main thread, before any runner is started. Reaps children on the event loop from then on. */
void children_init(void);

/* As posix_spawn, for a runner. -1 with errno set. */
pid_t children_spawn(const char *program, char *const *arguments, const posix_spawn_file_actions_t *files,
                     const posix_spawnattr_t *attributes);

/* True until it has been reaped. */
bool children_is_runner(pid_t pid);

/* Adds the children that are no runners, and were born no earlier than this. */
void children_add_orphans(process_set *found, int64_t born_after_us);
