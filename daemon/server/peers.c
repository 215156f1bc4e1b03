#include "daemon/server/peers.h"

#include "daemon/os/accounts.h"
#include "daemon/os/active_config.h"
#include "daemon/os/site.h"
#include "daemon/os/unix_socket.h"
#include "daemon/os/usage.h"
#include "proto/base/memory.h"

#include <inttypes.h>
#include <sys/param.h>

enum { DESCRIPTORS_FOR_THE_DAEMON = 24, MOST_STRANGERS = 256, MOST_PER_STRANGER = 8 };

struct peer {
    client client;
    unix_peer identity;
    bool came_as_stranger;
    size_t buffer_bytes;
    /* For looking the user up. */
    int fd;
    admission *then;
    account user;
    account_status status;
    blocking_task task;
    loop_message message;
};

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
    int64_t most_strangers = MAX(2, MIN(MOST_STRANGERS, most / 4));
    int64_t own = usage_add(self->client.uid, USAGE_CONNECTIONS, 0);
    int64_t most_own = MIN(MOST_PER_STRANGER, most_strangers / 2);
    if (self->came_as_stranger && own > most_own)
        return FAIL(why, PROBLEM_REJECTED, "too many connections: a user outside socketGroup may have %" PRId64,
                    most_own);
    if (connections > most || (self->came_as_stranger && strangers > most_strangers))
        return FAIL(why, PROBLEM_REJECTED,
                    "too many connections: the daemon takes %" PRId64 ", by maxConnections and "
                    "its limit on open files",
                    most);
    return self->client.is_owner || own <= limits.max_connections_per_user ||
           FAIL(why, PROBLEM_REJECTED, "too many connections: maxConnectionsPerUser is %" PRId64,
                limits.max_connections_per_user);
}

static void count(peer *self, int change) {
    connections += change;
    strangers += self->came_as_stranger ? change : 0;
    usage_add(self->client.uid, USAGE_CONNECTIONS, change);
}

static void refuse(peer *self, const problem *why) {
    self->then(self->fd, NULL, why);
    peers_leave(self);
}

static void on_looked_up(loop_message *message) {
    peer *self = CONTAINER_OF(message, peer, message);
    if (self->status == ACCOUNT_TRY_LATER) {
        refuse(self, &(problem){PROBLEM_REJECTED, .message = "the user database cannot be read just now; try again"});
        return;
    }
    self->client.uid = self->user.name ? self->user.id : account_id_without_name(self->identity.uid);
    self->client.name = self->user.name ? self->user.name : "a user without a name";
    self->then(self->fd, self, NULL);
}

static void look_up(blocking_task *started) {
    peer *self = CONTAINER_OF(started, peer, task);
    self->status = account_find(self->identity.uid, &self->user);
    loop_post(&self->message);
}

void peers_admit(int fd, admission *then) {
    unix_peer identity;
    problem why;
    if (!unix_peer_identify(fd, &identity, &why)) {
        then(fd, NULL, &why);
        return;
    }
    const account *owner = account_of_owner();
    if (site.crontab_path && identity.uid == 0) /* as from `docker exec -u root` */
        identity.uid = owner->uid;
    peer *self = memory_zeroed(sizeof *self);
    *self = (peer){.client = {.uid = identity.uid, .name = owner->name, .is_owner = identity.uid == owner->uid},
                   .identity = identity,
                   .fd = fd,
                   .then = then,
                   .task = {.run = look_up, .user = identity.uid},
                   .message.deliver = on_looked_up};
    TAILQ_INIT(&self->client.held_calls);
    self->came_as_stranger = !peers_client(self)->is_allowed;
    count(self, 1);
    if (!check_connection_limit(self, &why))
        refuse(self, &why);
    else if (self->client.is_owner)
        then(fd, self, NULL);
    else
        blocking_add(BLOCKING_ACCOUNTS, &self->task);
}

void peers_leave(peer *self) {
    count(self, -1);
    peers_note_buffers(self, 0);
    if (self->client.hold)
        retention_hold_release(self->client.hold);
    account_free(&self->user);
    free(self->identity.groups);
    free(self);
}

void peers_note_buffers(peer *self, size_t bytes) {
    if (!self->client.is_owner && bytes != self->buffer_bytes)
        usage_add(self->client.uid, USAGE_MEMORY, (int64_t)bytes - (int64_t)self->buffer_bytes);
    self->buffer_bytes = bytes;
}
