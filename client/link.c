#include "client/link.h"

#include "client/autostart.h"
#include "client/container_daemon.h"
#include "client/health_watch.h"
#include "client/screen/terminal.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"
#include "proto/ops.h"

#include <errno.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

enum { PATIENCE_MS = 60000, LONGEST_PAUSE_MS = 200, MOST_LINKS = 4 };

static struct {
    char *socket_path;
    char *state_folder; /* set only for the user's own default daemon */
    bool creates_work;
    bool may_start;
    bool may_search;
    bool is_of_container;
    bool sends_work;
    bool is_cluster;
    bool is_for_nodes_hook;
    int64_t calling_job;
    bool was_reached;
    bool has_answered;
    bool has_warned;
    int64_t lost_at; /* 0 while it answers */
    const sigset_t *mask_while_waiting;
} target;

static char *cluster_socket(const char *daemon_socket, bool is_named) {
    if (is_named && getenv("JOBD_NODE") && strcmp(daemon_socket, SYSTEM_SOCKET) != 0)
        return memory_string(daemon_socket); /* a cluster's job has that as its JOBD_SOCKET */
    char *path = daemon_socket ? paths_cluster_socket(daemon_socket) : NULL;
    if (is_named || (path && access(path, F_OK) == 0))
        return path;
    /* Most users have no node of their own. */
    free(path);
    return paths_cluster_socket(SYSTEM_SOCKET);
}

void link_choose_daemon(const invocation *command) {
    const char *from_environment = getenv("JOBD_SOCKET");
    const char *named = option_value(command, "socket");
    if (named && (option_is_on(command, "system") || option_is_on(command, "cluster")))
        usage_error(command, "--socket goes with neither --system nor --cluster");
    if (!named)
        named = option_is_on(command, "system")         ? SYSTEM_SOCKET
                : from_environment && *from_environment ? from_environment
                                                        : NULL;
    if (!named && command->is_for_system)
        named = SYSTEM_SOCKET;
    target.state_folder = named ? NULL : paths_default_state();
    target.socket_path = named ? memory_string(named) : paths_default_socket(target.state_folder);
    target.creates_work = command->verb->creates_work || command->verb->autostart == AUTOSTART_ALWAYS;
    target.may_start = !named && command->verb->autostart != AUTOSTART_NEVER;

    target.is_cluster = option_is_on(command, "cluster");
    target.may_search = !named && !target.is_cluster;
    target.sends_work = command->verb->creates_work || command->verb->sets_fields || command->verb->sends_secrets;
    if (target.is_cluster) {
        char *daemon_socket = target.socket_path;
        named = target.socket_path = cluster_socket(daemon_socket, named != NULL);
        target.may_start = false;
        free(daemon_socket);
    }

    target.is_for_nodes_hook = getenv("JOBD_HOOK") && getenv("JOBD_NODE");
    const char *job = getenv("JOBD_JOB_ID");
    if (!job || getenv("JOBD_HOOK") || !from_environment || !named || strcmp(from_environment, named) != 0 ||
        !units_parse_integer(job, &target.calling_job) || target.calling_job < 1)
        target.calling_job = UNSET;
}

const char *link_socket_path(void) {
    return target.socket_path;
}

bool link_is_to_container(void) {
    return target.is_of_container;
}

int64_t link_calling_job(void) {
    return target.calling_job;
}

void link_allow_signals(const sigset_t *mask_while_waiting) {
    target.mask_while_waiting = mask_while_waiting;
}

static _Noreturn void report_no_daemon(int cause) {
    const char *path = target.socket_path;
    if (cause != ENOENT && cause != ECONNREFUSED)
        die("cannot connect to %s: %s", path, strerror(cause));
    if (target.is_cluster || strcmp(basename(path), CLUSTER_SOCKET_NAME) == 0)
        die("no jobd-cluster is running on %s; `man jobd-cluster` tells how to join a cluster", path);
    if (strcmp(path, SYSTEM_SOCKET) == 0 && !(target.state_folder && autostart_is_allowed()))
        die("no daemon is running on %s; root starts it with `systemctl start jobd`, or `jobd`", path);
    if (target.state_folder)
        die("no daemon is running on %s; submitting a job starts one", path);
    die("no daemon is running on %s; start one with `jobd --socket %s`", path, path);
}

static int connect_first(void) {
    struct sockaddr_un address;
    problem why;
    if (target.socket_path && !paths_socket_address(target.socket_path, &address, &why))
        die("%s", why.message);
    int fd = target.socket_path ? paths_connect(target.socket_path, 0) : -1;
    int cause = errno;
    char *of_container =
        fd < 0 && target.may_search ? container_daemon_find(target.state_folder, target.sends_work) : NULL;
    if (of_container) {
        free(target.socket_path);
        target.socket_path = of_container;
        target.is_of_container = true;
        target.may_start = false;
        fd = paths_connect(of_container, 0);
        cause = errno;
    }
    if (!target.socket_path)
        die("cannot tell where your daemon's socket is; set HOME, or name it with --socket");
    /* A job may begin to talk while its daemon restarts, and a node's hook while its agent does. */
    if (fd >= 0 || target.calling_job != UNSET || target.is_for_nodes_hook)
        return fd;
    if ((cause == ENOENT || cause == ECONNREFUSED) && target.may_start && autostart_is_allowed() &&
        (target.creates_work || access(target.state_folder, F_OK) == 0))
        return autostart_connect(target.state_folder, target.socket_path);
    report_no_daemon(cause);
}

json_t *link_try_once(json_t *request, int patience_ms) {
    target.calling_job = UNSET;
    target.is_for_nodes_hook = false;
    close(connect_first());
    exchange jobd = {.path = target.socket_path, .patience_ms = patience_ms};
    json_t *reply = exchange_ask(&jobd, request);
    exchange_close(&jobd);
    return reply;
}

static int connect_again(void) {
    if (!target.lost_at)
        target.lost_at = clock_steady_ms();
    for (;;) {
        int64_t away = clock_steady_ms() - target.lost_at;
        if (away > PATIENCE_MS)
            die("lost the daemon on %s, and it did not come back within a minute; its jobs carry on",
                target.socket_path);
        struct timespec pause = clock_timespec(MIN(away / 2, LONGEST_PAUSE_MS) * 1000);
        if (ppoll(NULL, 0, &pause, target.mask_while_waiting) < 0)
            die("interrupted while the daemon was away; its jobs carry on");
        int fd = paths_connect(target.socket_path, 0);
        if (fd >= 0)
            return fd;
        /* A socket that is left behind means a crash. After `shutdown` there is none, and the daemon stays down. */
        if (errno == ECONNREFUSED && target.may_start && autostart_is_allowed())
            return autostart_connect(target.state_folder, target.socket_path);
    }
}

static void open_link(daemon_link *self) {
    int fd = target.was_reached ? -1 : connect_first();
    self->connection = (exchange){.patience_ms = -1, .fd = fd < 0 ? connect_again() : fd, .is_open = true};
    target.was_reached = true;
    exchange_send(&self->connection, &self->unanswered);
}

static void reconnect(daemon_link *self) {
    exchange_close(&self->connection);
    self->was_lost = true;
    open_link(self);
}

void link_close(daemon_link *self) {
    exchange_close(&self->connection);
    buffer_free(&self->unanswered);
}

void link_send_line(daemon_link *self, const buffer *line) {
    if (line->size > LONGEST_REQUEST)
        die("the request would hold %s, and the limit is 8 MiB; for large input, have the job read a file",
            units_format_size((int64_t)line->size).text);
    buffer_add(&self->unanswered, line->data, line->size);
    if (self->connection.is_open)
        exchange_send(&self->connection, line);
    else
        open_link(self);
}

void link_send(daemon_link *self, json_t *request) {
    buffer line = {0};
    frame_add_line(&line, request);
    json_decref(request);
    link_send_line(self, &line);
    buffer_free(&line);
}

static json_t *take_reply(daemon_link *self, bool keeps_request) {
    json_t *reply = exchange_take(&self->connection);
    if (!reply)
        return NULL;
    if (!json_is_object(reply))
        die("what listens on %s does not answer as jobd does", target.socket_path);
    /* Having come this far, wait for a free connection as for a restart. */
    if (is_true_at(reply, "closing") && (target.has_answered || target.calling_job != UNSET)) {
        json_decref(reply);
        reconnect(self);
        return NULL;
    }
    if (*text_at(reply, "warning") && !target.has_warned) {
        say("%s", text_at(reply, "warning"));
        target.has_warned = true;
    }
    target.has_answered = true;
    target.lost_at = 0;
    if (!keeps_request) {
        buffer *lines = &self->unanswered;
        size_t answered = strcspn(lines->data, "\n") + 1;
        memmove(lines->data, lines->data + answered, lines->size - answered);
        buffer_truncate(lines, lines->size - answered);
    }
    return reply;
}

static void read_more(daemon_link *self, int64_t waiting_since) {
    exchange_read(&self->connection);
    if (self->connection.is_open)
        return;
    /* A daemon that held the connection for a while was back, even if it had nothing to say yet. */
    if (clock_steady_ms() - waiting_since > SECOND_MS)
        target.lost_at = 0;
    reconnect(self);
}

daemon_link *link_await(daemon_link *const *links, size_t count, int timeout_ms, bool keeps_request, json_t **reply) {
    int64_t give_up_at = timeout_ms < 0 ? UNBOUNDED : clock_steady_ms() + timeout_ms;
    for (;;) {
        struct pollfd fds[MOST_LINKS];
        for (size_t i = 0; i < count; i++) {
            if (links[i]->unanswered.size && (*reply = take_reply(links[i], keeps_request)))
                return links[i];
            fds[i] = (struct pollfd){links[i]->unanswered.size ? links[i]->connection.fd : -1, POLLIN, 0};
        }
        int64_t waiting_since = target.lost_at ? clock_steady_ms() : 0;
        int64_t wake_at =
            MIN(give_up_at, keeps_request || target.is_cluster ? UNBOUNDED : health_watch(target.socket_path));
        struct timespec timeout = clock_timespec(MAX(0, MIN(wake_at - clock_steady_ms(), DAY_MS)) * 1000);
        int ready = ppoll(fds, count, &timeout, target.mask_while_waiting);
        if (ready < 0 || (!ready && clock_steady_ms() >= give_up_at))
            return NULL;
        for (size_t i = 0; i < count; i++)
            if (fds[i].revents)
                read_more(links[i], waiting_since);
    }
}

json_t *link_receive(daemon_link *self) {
    json_t *reply;
    while (!link_await(&self, 1, -1, false, &reply)) {
    }
    return reply;
}

json_t *link_try(daemon_link *self, json_t *request) {
    link_send(self, request);
    return link_receive(self);
}

const char *reply_error_code(const json_t *reply) {
    return text_at(json_object_get(reply, "error"), "code");
}

const char *reply_error_message(const json_t *reply) {
    return text_at(json_object_get(reply, "error"), "message");
}

json_t *link_expect(json_t *reply) {
    if (*reply_error_code(reply))
        die("%s", reply_error_message(reply));
    json_object_del(reply, "ok");
    return reply;
}

json_t *link_call(daemon_link *self, json_t *request) {
    return link_expect(link_try(self, request));
}

void link_add_caller(json_t *request) {
    if (target.calling_job != UNSET)
        json_object_set_new(request, "caller", json_integer(target.calling_job));
}

void link_add_token(json_t *request) {
    problem never;
    for (const char *const *name = ops_find_form(request, &never)->optional; name && *name; name++)
        if (strcmp(*name, "token") == 0)
            json_object_set_new(request, "token", token_create());
}

void link_add_option(json_t *request, const invocation *command, const char *name) {
    const char *value = option_value(command, name);
    if (value)
        json_object_set_new(request, name, text_to_json(value, strlen(value)));
}
