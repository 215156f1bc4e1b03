#include "daemon/server/peers.h"

#include "daemon/os/accounts.h"
#include "daemon/os/active_config.h"
#include "daemon/os/site.h"
#include "daemon/os/unix_socket.h"
#include "proto/base/id_tree.h"

#include <inttypes.h>
#include <sys/param.h>

enum { DESCRIPTORS_FOR_THE_DAEMON = 24, MOST_INPUT_PER_USER = 128 * MIB, MOST_STRANGERS = 64 };

typedef struct {
    int64_t uid;
    int64_t connections;
    size_t input_bytes;
} user_usage;

struct peer {
    client client;
    user_usage *usage;
    bool came_as_stranger;
    size_t input_bytes;
    unix_peer identity;
};

static void *usages;
static int64_t connections;
static int64_t strangers;

client *peers_client(peer *self) {
    bool is_allowed = self->client.is_owner;
    int64_t socket_gid = is_allowed || account_of_owner()->uid != 0 ? UNSET : active_config_socket_gid();
    self->client.is_allowed = is_allowed || unix_peer_is_in(&self->identity, socket_gid);
    return &self->client;
}

static bool check_connection_limit(const peer *self, problem *why) {
    daemon_settings limits = active_config_settings();
    /* Half of the descriptors stay with the workers, so that clients cannot keep jobs from starting. */
    int64_t descriptors = (int64_t)MIN(site.open_files.rlim_max, INT32_MAX);
    int64_t most = MIN(limits.max_connections, MAX(4, (descriptors - DESCRIPTORS_FOR_THE_DAEMON) / 2));
    if (!self->client.is_owner)
        most -= most / 4;
    if (connections > most || (self->came_as_stranger && strangers > MIN(MOST_STRANGERS, most / 4)))
        return FAIL(why, PROBLEM_REJECTED,
                    "too many connections: the daemon takes %" PRId64 ", by maxConnections and "
                    "its limit on open files",
                    most);
    return self->client.is_owner || self->usage->connections <= limits.max_connections_per_user ||
           FAIL(why, PROBLEM_REJECTED, "too many connections: maxConnectionsPerUser is %" PRId64,
                limits.max_connections_per_user);
}

static void count(peer *self, int change) {
    connections += change;
    strangers += self->came_as_stranger ? change : 0;
    self->usage->connections += change;
}

peer *peers_admit(int fd, problem *why) {
    unix_peer identity;
    if (!unix_peer_identify(fd, &identity, why))
        return NULL;
    peer *self = memory_zeroed(sizeof *self);
    self->client.uid = identity.uid;
    self->client.is_owner = identity.uid == account_of_owner()->uid;
    self->identity = identity;
    self->came_as_stranger = !peers_client(self)->is_allowed;
    self->usage = id_tree_find(&usages, identity.uid);
    if (!self->usage) {
        self->usage = memory_zeroed(sizeof *self->usage);
        self->usage->uid = identity.uid;
        id_tree_add(&usages, self->usage);
    }
    count(self, 1);
    if (check_connection_limit(self, why))
        return self;
    peers_leave(self);
    return NULL;
}

void peers_leave(peer *self) {
    count(self, -1);
    self->usage->input_bytes -= self->input_bytes;
    if (!self->usage->connections) {
        id_tree_remove(&usages, self->usage->uid);
        free(self->usage);
    }
    if (self->client.hold)
        retention_hold_release(self->client.hold);
    free(self->identity.groups);
    free(self);
}

bool peers_note_input(peer *self, size_t bytes, problem *why) {
    bool grows = bytes > self->input_bytes;
    self->usage->input_bytes += bytes - self->input_bytes;
    self->input_bytes = bytes;
    return !grows || self->client.is_owner || self->usage->input_bytes <= MOST_INPUT_PER_USER ||
           FAIL(why, PROBLEM_TOO_LARGE, "your connections hold more than 128 MiB of unfinished requests");
}
