/* What a runner keeps from job to job: its journal, and its line to the daemon, if there is one just now.
 * The runner has one thread. */
#pragma once

#include "daemon/runner/protocol/wire.h"

typedef struct {
    int control;  /* -1 while no daemon is connected */
    int listener; /* for the next daemon; -1 in a runner that is never adopted, like the journal's descriptor */
    int journal_fd;
    int signals;
    const char *socket_path;
    bool leaving; /* it takes no further job */
    journal journal;
} runner_state;

bool runner_state_open(runner_state *self, const char *socket_path);

/* Takes the next daemon's connection. Only for when the last one's has been read to its end. */
void runner_state_accept(runner_state *self);
void runner_state_hang_up(runner_state *self);

/* Reads the signals that are pending. True if one of them asks the runner to stop. */
bool runner_state_read_signals(runner_state *self);

/* Writes a slot of `journal` to the file. */
bool runner_state_record(runner_state *self, size_t slot);

/* Gives up the sockets and the journal's lock. */
void runner_state_close(runner_state *self);
