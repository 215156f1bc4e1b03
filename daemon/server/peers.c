#include "daemon/server/peers.h"

#include "daemon/accounts.h"
#include "daemon/active_config.h"
#include "daemon/id_tree.h"
#include "daemon/site.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/socket.h>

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
    gid_t *groups;
    size_t group_count;
};

static void *usages;
static int64_t connections;
static int64_t strangers;

/* Those of the calling process, as the kernel saw them when it connected. */
static void read_groups(peer *self, int fd, gid_t primary) {
    socklen_t size = 0;
    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    self->groups = memory_resize(NULL, size / sizeof(gid_t) + 1, sizeof(gid_t));
    self->groups[0] = primary;
    self->group_count =
        1 + (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, self->groups + 1, &size) == 0 ? size / sizeof(gid_t) : 0);
}

client *peers_client(peer *self) {
    bool is_allowed = self->client.is_owner;
    int64_t socket_gid = is_allowed || account_of_owner()->uid != 0 ? UNSET : active_config_socket_gid();
    for (size_t i = 0; i < self->group_count; i++)
        is_allowed = is_allowed || self->groups[i] == socket_gid;
    self->client.is_allowed = is_allowed;
    return &self->client;
}

static bool check_room(const peer *self, problem *why) {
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
    struct ucred credentials;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof credentials}) < 0) {
        problem_set(why, PROBLEM_DENIED, "cannot tell who you are: %m");
        return NULL;
    }
    peer *self = memory_zeroed(sizeof *self);
    self->client.uid = credentials.uid;
    self->client.is_owner = credentials.uid == account_of_owner()->uid;
    if (!self->client.is_owner)
        read_groups(self, fd, credentials.gid);
    self->came_as_stranger = !peers_client(self)->is_allowed;
    self->usage = id_tree_find(&usages, credentials.uid);
    if (!self->usage) {
        self->usage = memory_zeroed(sizeof *self->usage);
        self->usage->uid = credentials.uid;
        id_tree_add(&usages, self->usage);
    }
    count(self, 1);
    if (check_room(self, why))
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
    free(self->groups);
    free(self);
}

bool peers_note_input(peer *self, size_t bytes, problem *why) {
    bool grows = bytes > self->input_bytes;
    self->usage->input_bytes += bytes - self->input_bytes;
    self->input_bytes = bytes;
    return !grows || self->client.is_owner || self->usage->input_bytes <= MOST_INPUT_PER_USER ||
           FAIL(why, PROBLEM_TOO_LARGE, "your connections hold more than 128 MiB of unfinished requests");
}
