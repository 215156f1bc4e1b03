/* Who is connected to the agent's socket, within the daemon's limits, and which jobs they hold. Any thread. */
#pragma once

#include "daemon/os/unix_socket.h"
#include "proto/base/buffer.h"
#include "proto/base/id_set.h"

#include <sys/queue.h>

/* It belongs to its connection's thread. */
typedef struct client {
    int fd;
    int wakeup_fd;
    unix_peer peer;
    bool is_owner;
    buffer name; /* once a request has needed it */

    /* Under the lock. */
    id_set held;
    const id_set *awaited;
    size_t input_bytes;
    LIST_ENTRY(client) link;
} client;

/* NULL if the connection is refused. clients_leave closes the socket. */
client *clients_admit(int fd, problem *why);
void clients_leave(client *self);

/* The daemon's rule: its owner, and for root's the members of socketGroup. */
bool clients_check_access(const client *self, problem *why);

/* False if this user's connections hold too much of unfinished requests. */
bool clients_note_input(client *self, size_t bytes, problem *why);

/* Keeps jobs in the history: while the connection lasts, and while a wait lasts, which NULL ends. */
void clients_hold(client *self, const id_set *ids);
void clients_await(client *self, const id_set *ids);

/* All that is held, as from database_ranges. */
json_t *clients_held(void);

/* Waits until the client's thread is woken, or for so long. False if the client has left. */
bool client_pause(const client *self, int64_t milliseconds);

/* False if the client has left. */
bool client_send(const client *self, const buffer *lines);
