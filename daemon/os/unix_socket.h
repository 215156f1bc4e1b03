/* The serving end of a Unix socket, for jobd and jobd-cluster. */
#pragma once

#include "proto/base/problem.h"

#include <stdint.h>
#include <sys/types.h>

/* Main thread. Binds a socket in place of a stale one. A failure ends the program. */
int unix_socket_bind(const char *path, bool is_open_to_all);

/* Main thread. Removes the socket that was bound, unless another has taken its place. */
void unix_socket_remove(const char *path);

/* The calling process, as the kernel saw it when it connected. */
typedef struct {
    uid_t uid;
    gid_t *groups; /* the caller frees them */
    size_t group_count;
} unix_peer;

/* Any thread. */
bool unix_peer_identify(int fd, unix_peer *out, problem *why);
bool unix_peer_is_in(const unix_peer *self, int64_t group);
