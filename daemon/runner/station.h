/* What a runner keeps from job to job: its journal, and its line to the daemon, if there is one just now.
 * The runner has one thread. */
#pragma once

#include "daemon/runner/wire.h"

typedef struct {
    int control;  /* -1 while no daemon is connected */
    int listener; /* for the next daemon; -1 in a runner that is never adopted, like the journal's descriptor */
    int journal_fd;
    int signals;
    const char *socket_path;
    bool leaving; /* it takes no further job */
    journal journal;
} station;

bool station_open(station *self, const char *socket_path);

/* Takes the next daemon's connection. Only for when the last one's has been read to its end. */
void station_accept(station *self);
void station_hang_up(station *self);

/* Reads the signals that are pending. True if one of them asks the runner to stop. */
bool station_read_signals(station *self);

/* Writes a slot of `journal` to the file. */
bool station_record(station *self, size_t slot);

/* Gives up the sockets and the journal's lock. */
void station_close(station *self);
