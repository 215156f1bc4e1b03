#include "daemon/cluster/clients.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/database.h"
#include "daemon/os/accounts.h"
#include "proto/base/memory.h"

#include <poll.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { OWN_DESCRIPTORS = 32, MOST_THREADS = 2048, MOST_WITH_STRANGERS = 64, MOST_INPUT_PER_USER = 128 * MIB };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, client) clients = LIST_HEAD_INITIALIZER(clients);

static bool check_connection_limit(const client *self, problem *why) {
    socket_rules rules;
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    int64_t most = MIN(MOST_THREADS, ((int64_t)MIN(files.rlim_cur, INT32_MAX) - OWN_DESCRIPTORS) / 2);
    if (agent_rules(&rules))
        most = MIN(most, rules.max_connections);
    else if (!self->is_owner)
        return FAIL(why, PROBLEM_REJECTED, "this node's daemon has yet to tell who may use it; try again");
    /* Enough for those who are not served to hear so. */
    if (!clients_check_access(self, why))
        most = MIN(most / 4, MOST_WITH_STRANGERS);
    int64_t all = 0;
    int64_t own = 0;
    const client *each;
    LIST_FOREACH (each, &clients, link) {
        all++;
        own += each->peer.uid == self->peer.uid;
    }
    if (all >= (self->is_owner ? most : most - most / 4))
        return FAIL(why, PROBLEM_REJECTED, "too many connections: jobd-cluster takes %lld", (long long)most);
    return self->is_owner || own < rules.max_connections_per_user ||
           FAIL(why, PROBLEM_REJECTED, "too many connections: maxConnectionsPerUser is %lld",
                (long long)rules.max_connections_per_user);
}

client *clients_admit(int fd, problem *why) {
    unix_peer peer;
    if (!unix_peer_identify(fd, &peer, why))
        return NULL;
    client *self = memory_zeroed(sizeof *self);
    *self = (client){.fd = fd, .peer = peer, .is_owner = peer.uid == account_of_owner()->uid};
    pthread_mutex_lock(&lock);
    bool is_admitted = check_connection_limit(self, why) && ((self->wakeup_fd = wakeup_create()) >= 0 ||
                                                             FAIL(why, PROBLEM_REJECTED, "too many connections: %m"));
    if (is_admitted)
        LIST_INSERT_HEAD(&clients, self, link);
    pthread_mutex_unlock(&lock);
    if (is_admitted)
        return self;
    free(peer.groups);
    free(self);
    return NULL;
}

void clients_leave(client *self) {
    pthread_mutex_lock(&lock);
    LIST_REMOVE(self, link);
    pthread_mutex_unlock(&lock);
    close(self->fd);
    close(self->wakeup_fd);
    id_set_free(&self->held);
    buffer_free(&self->name);
    free(self->peer.groups);
    free(self);
}

bool clients_check_access(const client *self, problem *why) {
    socket_rules rules;
    return self->is_owner ||
           (account_of_owner()->uid == 0 && agent_rules(&rules) && unix_peer_is_in(&self->peer, rules.socket_gid)) ||
           FAIL(why, PROBLEM_DENIED,
                "this node serves only its owner and, if that is root, the members of its daemon's socketGroup");
}

bool clients_note_input(client *self, size_t bytes, problem *why) {
    pthread_mutex_lock(&lock);
    bool grows = bytes > self->input_bytes;
    self->input_bytes = bytes;
    size_t total = 0;
    const client *each;
    LIST_FOREACH (each, &clients, link)
        total += each->peer.uid == self->peer.uid ? each->input_bytes : 0;
    pthread_mutex_unlock(&lock);
    return !grows || self->is_owner || total <= MOST_INPUT_PER_USER ||
           FAIL(why, PROBLEM_TOO_LARGE, "your connections hold more than 128 MiB of unfinished requests");
}

static void add_all(id_set *to, const id_set *ids) {
    for (size_t i = 0; ids && i < ids->count; i++)
        id_set_add_range(to, ids->ranges[i].first, ids->ranges[i].last);
}

void clients_hold(client *self, const id_set *ids) {
    pthread_mutex_lock(&lock);
    add_all(&self->held, ids);
    pthread_mutex_unlock(&lock);
}

void clients_await(client *self, const id_set *ids) {
    pthread_mutex_lock(&lock);
    self->awaited = ids;
    pthread_mutex_unlock(&lock);
}

json_t *clients_held(void) {
    id_set all = {0};
    pthread_mutex_lock(&lock);
    const client *each;
    LIST_FOREACH (each, &clients, link) {
        /* The thread of one that has just left may have yet to notice. */
        if ((each->held.count || each->awaited) && poll(&(struct pollfd){each->fd, 0, 0}, 1, 0) > 0)
            continue;
        add_all(&all, &each->held);
        add_all(&all, each->awaited);
    }
    pthread_mutex_unlock(&lock);
    json_t *ranges = database_ranges(&all);
    id_set_free(&all);
    return ranges;
}

bool client_pause(const client *self, int64_t milliseconds) {
    /* One that has closed only its sending side still wants the reply. */
    struct pollfd sources[] = {{self->fd, 0, 0}, {self->wakeup_fd, POLLIN, 0}};
    poll(sources, 2, (int)MAX(0, MIN(milliseconds, INT32_MAX)));
    return !sources[0].revents;
}

bool client_send(const client *self, const buffer *lines) {
    size_t sent = 0;
    for (ssize_t count;
         sent < lines->size && (count = send(self->fd, lines->data + sent, lines->size - sent, MSG_NOSIGNAL)) > 0;)
        sent += (size_t)count;
    return sent == lines->size;
}
