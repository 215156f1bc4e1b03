/* The daemon's child processes. It starts only runners; as a subreaper it also inherits what a killed runner leaves.
 * Any thread that may block, unless said otherwise. */
#pragma once

#include "daemon/runner/journal.h"
#include "proto/buffer.h"

#include <sys/types.h>

/* Main thread, before any runner is started. Reaps children on the event loop from then on. */
void children_init(void);

/* -1 with errno set. `socket_path` is NULL and `journal_fd` -1 for a runner that has no journal. */
pid_t children_spawn_runner(const char *socket_path, int control_fd, int journal_fd);

/* Kills what is left of an attempt whose runner has died, and waits until it is gone. `runner` is 0 if that was not
 * this daemon's child; `record` is NULL if the journal has lost it. */
void children_kill_remains(pid_t runner, int64_t job, int64_t attempt, const journal_record *record);

/* Appends the variables that tell an attempt who it is. A cluster's job has the cluster's under the usual names. */
void children_add_marks(buffer *out, int64_t job, int64_t attempt, bool is_of_cluster);
