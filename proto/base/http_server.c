#include "proto/base/http_server.h"

#include "proto/base/memory.h"
#include "proto/base/tcp_address.h"
#include "proto/base/text.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

enum { MOST_CONNECTIONS = 64, LARGEST_HEADERS = 8192, LARGEST_BODY = 65536, TURN_SECONDS = 10 };

/* evhttp neither counts connections nor ends one that sends a byte now and then. */
typedef struct guest {
    struct bufferevent *stream;
    struct evhttp_connection *connection;
    struct event *timer;
    bool awaits_reply;
    TAILQ_ENTRY(guest) link;
} guest;

static struct evhttp *server;
static struct evhttp_bound_socket *bound;
static struct event_base *loop;
static struct event *resume_timer;
static http_handler *handle;
static TAILQ_HEAD(, guest) guests = TAILQ_HEAD_INITIALIZER(guests); /* the one that was served last is last */
static int guest_count;

int http_server_bind(const char *address, problem *why) {
    tcp_address parsed;
    if (!tcp_address_parse(address, &parsed, why))
        return -1;
    int fd = socket(parsed.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && evutil_make_listen_socket_reuseable(fd) == 0 && bind(fd, &parsed.any, sizeof parsed) == 0 &&
        listen(fd, SOMAXCONN) == 0)
        return fd;
    problem_set(why, PROBLEM_CONFLICT, "cannot listen on %s: %m", address);
    if (fd >= 0)
        close(fd);
    return -1;
}

int http_server_port(int fd) {
    tcp_address address = {0};
    getsockname(fd, &address.any, &(socklen_t){sizeof address});
    return ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port);
}

static void forget(struct evhttp_connection *connection, void *subject) {
    (void)connection;
    guest *self = subject;
    TAILQ_REMOVE(&guests, self, link);
    guest_count--;
    event_free(self->timer);
    free(self);
}

/* The time for taking a reply and sending the whole of the next request. */
static void start_turn(guest *self) {
    self->awaits_reply = false;
    evtimer_add(self->timer, &(struct timeval){.tv_sec = TURN_SECONDS});
    TAILQ_REMOVE(&guests, self, link);
    TAILQ_INSERT_TAIL(&guests, self, link);
}

/* A newcomer displaces the one that has idled longest, so that idlers cannot keep a scrape out. */
static void make_room(evutil_socket_t fd, short what, void *unused) {
    (void)fd, (void)what, (void)unused;
    for (guest *each = TAILQ_FIRST(&guests), *next; each && guest_count > MOST_CONNECTIONS; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->connection && !each->awaits_reply)
            evhttp_connection_free(each->connection);
    }
    if (bound)
        evconnlistener_enable(evhttp_bound_socket_get_listener(bound));
}

static void pause_accepting(struct evconnlistener *listener, suseconds_t microseconds) {
    evconnlistener_disable(listener);
    evtimer_add(resume_timer, &(struct timeval){.tv_usec = microseconds});
}

/* Out of descriptors, the socket would stay readable and the loop would spin. */
static void on_accept_error(struct evconnlistener *listener, void *unused) {
    (void)unused;
    pause_accepting(listener, 100000);
}

static void on_timer(evutil_socket_t fd, short what, void *subject) {
    (void)fd, (void)what;
    guest *self = subject;
    if (self->connection) {
        evhttp_connection_free(self->connection);
        return;
    }
    /* By now evhttp has made its connection the argument of the stream's callbacks, or has given up on it. */
    void *connection = NULL;
    bufferevent_getcb(self->stream, NULL, NULL, NULL, &connection);
    bufferevent_decref(self->stream);
    if (!connection) {
        forget(NULL, self);
        return;
    }
    self->connection = connection;
    evhttp_connection_set_closecb(connection, forget, self);
    start_turn(self);
}

static struct bufferevent *welcome(struct event_base *base, void *unused) {
    (void)unused;
    guest *self = memory_zeroed(sizeof *self);
    self->stream = memory_check(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE));
    bufferevent_incref(self->stream);
    /* Else a client could pile up requests behind one that awaits its reply. */
    bufferevent_setwatermark(self->stream, EV_READ, 0, 2 * (size_t)LARGEST_BODY);
    self->timer = evtimer_new(base, on_timer, self);
    event_active(self->timer, EV_TIMEOUT, 0);
    TAILQ_INSERT_TAIL(&guests, self, link);
    if (++guest_count > MOST_CONNECTIONS)
        pause_accepting(evhttp_bound_socket_get_listener(bound), 0);
    return self->stream;
}

/* NULL if the client has left. */
static guest *guest_of(struct evhttp_request *request) {
    const struct evhttp_connection *connection = evhttp_request_get_connection(request);
    guest *each;
    TAILQ_FOREACH (each, &guests, link)
        if (connection && each->connection == connection)
            break;
    return each;
}

static void on_request(struct evhttp_request *request, void *unused) {
    (void)unused;
    guest *asker = guest_of(request);
    if (asker) {
        asker->awaits_reply = true;
        evtimer_del(asker->timer);
    }
    handle(request);
}

void http_server_init(struct event_base *base, http_handler *handler) {
    loop = base;
    handle = handler;
    resume_timer = evtimer_new(base, make_room, NULL);
    server = memory_check(evhttp_new(base));
    evhttp_set_allowed_methods(server, UINT16_MAX); /* so that the handler can answer 405 */
    evhttp_set_max_headers_size(server, LARGEST_HEADERS);
    evhttp_set_max_body_size(server, LARGEST_BODY);
    evhttp_set_bevcb(server, welcome, NULL);
    evhttp_set_gencb(server, on_request, NULL);
}

void http_server_listen(int fd) {
    if (bound)
        evhttp_del_accept_socket(server, bound);
    bound = NULL;
    if (fd < 0)
        return;
    struct evconnlistener *listener =
        memory_check(evconnlistener_new(loop, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd));
    evconnlistener_set_error_cb(listener, on_accept_error);
    bound = evhttp_bind_listener(server, listener);
}

const char *http_path(const struct evhttp_request *request) {
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    return path ? path : "";
}

void http_add_header(struct evhttp_request *request, const char *name, const char *value) {
    evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

void http_reply(struct evhttp_request *request, int status, const char *type, const char *body, size_t size) {
    guest *asker = guest_of(request);
    if (asker)
        start_turn(asker);
    char length[24];
    snprintf(length, sizeof length, "%zu", size);
    http_add_header(request, "Content-Length", length);
    http_add_header(request, "Content-Type", type);
    http_add_header(request, "Cache-Control", "no-store");
    http_add_header(request, "X-Content-Type-Options", "nosniff");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), body, size);
    evhttp_send_reply(request, status, NULL, NULL);
}

void http_reply_text(struct evhttp_request *request, int status, const char *text) {
    http_reply(request, status, "text/plain; charset=utf-8", text, strlen(text));
}

void http_reply_json(struct evhttp_request *request, int status, json_t *value) {
    buffer line = {0};
    text_add_json(&line, value);
    buffer_add_text(&line, "\n");
    http_reply(request, status, "application/json", line.data, line.size);
    buffer_free(&line);
    json_decref(value);
}
