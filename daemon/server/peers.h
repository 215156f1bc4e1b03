/* Who is at the other end of a socket, whether they are served, and how much of the daemon they take up.
 * Event loop only. */
#pragma once

#include "daemon/server/call.h"

typedef struct peer peer;

/* NULL, with the reason, past a limit on connections. */
peer *peers_admit(int fd, problem *why);
void peers_leave(peer *self);

/* With the rights that the config gives now. It lives as long as the peer. */
client *peers_client(peer *self);

/* Notes the size of the connection's unfinished input. False if its user now holds more than their share. */
bool peers_note_input(peer *self, size_t bytes, problem *why);
