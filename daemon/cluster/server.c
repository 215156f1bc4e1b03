#include "daemon/cluster/server.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/ops.h"
#include "daemon/os/log.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/frame.h"

#include <libgen.h>
#include <sys/socket.h>
#include <unistd.h>

enum { ACCEPT_PAUSE_MS = 100 };

static int listening_fd;

static void send_reply(const client *asker, json_t *reply) {
    buffer line = {0};
    frame_add_line(&line, reply);
    json_decref(reply);
    client_send(asker, &line);
    buffer_free(&line);
}

static void send_closing_error(const client *asker, const problem *why) {
    json_t *reply = problem_to_reply(why);
    if (why->code == PROBLEM_REJECTED)
        json_object_set_new(reply, "closing", json_true());
    send_reply(asker, reply);
}

/* False once an op has taken the connection over and is done with it. */
static bool serve_lines(client *asker, frame_reader *input) {
    const char *line;
    size_t length;
    for (frame_status status; (status = frame_reader_next(input, &line, &length)) != FRAME_NONE;) {
        json_t *reply =
            status == FRAME_LINE
                ? ops_serve(asker, line, length)
                : problem_to_reply(&(problem){PROBLEM_TOO_LARGE, .message = "a request may hold at most 8 MiB"});
        if (!reply)
            return false;
        send_reply(asker, reply);
    }
    return true;
}

static void *serve_connection(void *subject) {
    client *asker = subject;
    frame_reader input = {.limit = LONGEST_REQUEST};
    for (bool goes_on = true; goes_on;) {
        problem why;
        goes_on = frame_reader_fill(&input, asker->fd) > 0;
        if (!clients_note_input(asker, input.input.size, &why)) {
            send_closing_error(asker, &why);
            break;
        }
        goes_on = serve_lines(asker, &input) && goes_on;
        clients_note_input(asker, input.input.size, &why);
    }
    frame_reader_free(&input);
    clients_leave(asker);
    return NULL;
}

static void *accept_clients(void *unused) {
    for (;;) {
        int fd = accept4(listening_fd, NULL, NULL, SOCK_CLOEXEC);
        problem why;
        client *joining = fd < 0 ? NULL : clients_admit(fd, &why);
        if (fd < 0) {
            clock_sleep_ms(ACCEPT_PAUSE_MS);
        } else if (!joining) {
            send_closing_error(&(client){.fd = fd}, &why);
            close(fd);
        } else if (!agent_start_thread(serve_connection, joining)) {
            send_closing_error(joining,
                               &(problem){PROBLEM_REJECTED,
                                          .message = "too many connections: jobd-cluster cannot start another thread"});
            clients_leave(joining);
        }
    }
    return unused;
}

void server_start(void) {
    /* The daemon, which would make the folder, may be starting just now. */
    char *copy = memory_string(agent.socket.data);
    paths_make_folder(dirname(copy), strcmp(agent.daemon_socket.data, SYSTEM_SOCKET) == 0 ? 0755 : 0700);
    free(copy);
    listening_fd = unix_socket_bind(agent.socket.data, !geteuid());
    if (listen(listening_fd, SOMAXCONN) < 0 || !agent_start_thread(accept_clients, NULL))
        log_fatal("cannot listen on %s: %m", agent.socket.data);
}
