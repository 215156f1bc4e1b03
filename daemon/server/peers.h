/* Who is at the other end of a socket, whether they are served, and how much of the daemon they take up.
 * Event loop only. */
#pragma once

#include "daemon/server/call.h"

typedef struct peer peer;

/* Calls `then`, at once or when the user has been looked up. The peer is NULL past a limit on connections. */
typedef void admission(int fd, peer *admitted, const problem *why);
void peers_admit(int fd, admission *then);
void peers_leave(peer *self);

/* With the rights that the config gives now. It lives as long as the peer. */
client *peers_client(peer *self);

/* Charges the user for what the connection's buffers hold now. */
void peers_note_buffers(peer *self, size_t bytes);
