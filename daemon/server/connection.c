#include "daemon/server/connection.h"

#include "daemon/os/log.h"
#include "daemon/os/usage.h"
#include "daemon/server/dispatch.h"
#include "daemon/server/peers.h"
#include "daemon/server/subscribers.h"
#include "proto/base/memory.h"
#include "proto/frame.h"

#include <errno.h>
#include <malloc.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    /* Nothing more is read from a client whose unanswered requests and unsent replies take this much. */
    MOST_IN_FLIGHT = 8 * MIB,
    REQUESTS_A_TURN = 256,
};

typedef struct {
    int fd;
    peer *peer;
    struct event *readable;
    struct event *writable;
    struct event *next_turn;
    frame_reader input;
    struct evbuffer *output;
    TAILQ_HEAD(call_list, call) calls;
    size_t weight;
    size_t bytes_received;
    subscriber *subscriber;
    bool is_closed_by_client; /* the client has closed its end; what it sent before is still carried out */
    bool watches_hang_up;
} connection;

/* libevent cannot watch for a hang-up alone, which is all that matters on a socket that is not being read. */
static int hang_ups;

static void close_connection(connection *self) {
    if (self->subscriber)
        subscribers_remove(self->subscriber);
    event_free(self->readable);
    event_free(self->writable);
    event_free(self->next_turn);
    evbuffer_free(self->output);
    frame_reader_free(&self->input);
    peers_leave(self->peer);
    /* Closing is not enough while a runner that is being started still holds a copy of the descriptor. */
    if (self->watches_hang_up)
        epoll_ctl(hang_ups, EPOLL_CTL_DEL, self->fd, NULL);
    close(self->fd);
    if (self->bytes_received > MIB) /* else the allocator keeps what its requests took */
        malloc_trim(0);
    free(self);
}

static void note_closed_by_client(connection *self) {
    self->is_closed_by_client = true;
    call *pending;
    TAILQ_FOREACH (pending, &self->calls, link)
        call_abandon(pending);
}

static void count_weight(connection *self, call *pending) {
    if (pending->stage == CALL_PREPARING) /* another thread has it */
        return;
    self->weight += pending->weight - pending->counted_weight;
    pending->counted_weight = pending->weight;
}

static void on_call_progress(call *pending) {
    count_weight(pending->connection, pending);
    event_active(((connection *)pending->connection)->writable, EV_WRITE, 0);
}

static void add_call(connection *self, call *added) {
    added->connection = self;
    count_weight(self, added);
    TAILQ_INSERT_TAIL(&self->calls, added, link);
    if (self->is_closed_by_client)
        call_abandon(added);
}

static void note_buffers(connection *self) {
    peers_note_buffers(self->peer, self->input.input.size + evbuffer_get_length(self->output));
}

static void collect_replies(connection *self) {
    for (call *first; (first = TAILQ_FIRST(&self->calls)) && first->stage == CALL_ANSWERED;) {
        TAILQ_REMOVE(&self->calls, first, link);
        self->weight -= first->counted_weight;
        self->bytes_received += first->text_length;
        evbuffer_add(self->output, first->line.data, first->line.size);
        if (first->takes_connection)
            self->subscriber = subscribers_add(first->client, first->arguments.pool.data, self->output, self->writable);
        note_buffers(self);
        call_free(first);
    }
}

static void send_output(connection *self) {
    while (!self->is_closed_by_client && evbuffer_get_length(self->output)) {
        if (evbuffer_write(self->output, self->fd) < 0) {
            if (errno == EAGAIN)
                return;
            note_closed_by_client(self);
        }
        if (self->subscriber)
            subscribers_catch_up(self->subscriber);
    }
    evbuffer_drain(self->output, evbuffer_get_length(self->output));
}

static bool takes_requests(const connection *self) {
    const call *last = TAILQ_LAST(&self->calls, call_list);
    /* A later request must not reach the store before one that is still being prepared. */
    if (self->subscriber || (last && (last->stage == CALL_PREPARING || call_goes_alone(last))))
        return false;
    bool is_idle = !last && !evbuffer_get_length(self->output);
    /* Well below their limit, a user's requests go one at a time, and so are not refused. */
    return is_idle || (self->weight + evbuffer_get_length(self->output) < MOST_IN_FLIGHT &&
                       usage_has_memory(peers_client(self->peer)->uid, 0, 1, &(problem){0}));
}

/* False once the input holds no whole request. */
static bool start_request(connection *self) {
    const char *line;
    size_t length;
    frame_status status = frame_reader_next(&self->input, &line, &length);
    if (status == FRAME_TOO_LONG)
        add_call(self, call_refuse(&(problem){PROBLEM_TOO_LARGE, .message = "a request may hold at most 8 MiB"}));
    else if (status == FRAME_LINE)
        add_call(self,
                 dispatch_line(peers_client(self->peer), line, length, TAILQ_EMPTY(&self->calls), on_call_progress));
    return status != FRAME_NONE;
}

static void watch(struct event *event, bool wanted) {
    if (wanted)
        event_add(event, NULL);
    else if (event_pending(event, EV_READ | EV_WRITE, NULL))
        event_del(event);
}

static void choose_events(connection *self, bool reads) {
    watch(self->readable, reads);
    watch(self->writable, evbuffer_get_length(self->output) > 0);
    bool watches_hang_up = !reads && !self->is_closed_by_client;
    if (watches_hang_up != self->watches_hang_up)
        epoll_ctl(hang_ups, watches_hang_up ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, self->fd,
                  &(struct epoll_event){.data.ptr = self});
    self->watches_hang_up = watches_hang_up;
}

static void check_unfinished_input(connection *self) {
    problem why;
    note_buffers(self);
    if (self->input.input.size <= SMALL_MESSAGE || usage_has_memory(peers_client(self->peer)->uid, 0, 2, &why))
        return;
    frame_reader_free(&self->input);
    self->input.ended = true;
    why.code = PROBLEM_TOO_LARGE;
    add_call(self, call_refuse(&why));
    collect_replies(self);
}

static void make_progress(connection *self) {
    collect_replies(self);
    send_output(self);
    bool has_more = true;
    for (int count = 0; has_more && count < REQUESTS_A_TURN && takes_requests(self); count++) {
        has_more = start_request(self);
        collect_replies(self);
    }
    if (!has_more)
        check_unfinished_input(self);
    send_output(self);
    note_buffers(self);

    bool is_done = self->subscriber ? self->is_closed_by_client : self->input.ended && !has_more;
    if (is_done && TAILQ_EMPTY(&self->calls) && !evbuffer_get_length(self->output)) {
        close_connection(self);
        return;
    }
    choose_events(self, !has_more && !self->input.ended);
    if (has_more && takes_requests(self))
        loop_set_timer(self->next_turn, 0); /* after the other clients have had theirs */
}

static void on_socket(evutil_socket_t fd, short what, void *subject) {
    connection *self = subject;
    if ((what & EV_READ) && frame_reader_fill(&self->input, fd) < 0 && errno != EAGAIN && errno != EINTR)
        self->input.ended = true;
    make_progress(self);
}

static void on_hang_up(evutil_socket_t fd, short what, void *unused) {
    (void)what, (void)unused;
    struct epoll_event event;
    if (epoll_wait(fd, &event, 1, 0) == 1) {
        note_closed_by_client(event.data.ptr);
        make_progress(event.data.ptr);
    }
}

void connections_init(void) {
    static struct event *hang_up_event;
    hang_ups = epoll_create1(EPOLL_CLOEXEC);
    if (hang_ups < 0)
        log_fatal("cannot start the event loop: %m");
    hang_up_event = event_new(loop_base(), hang_ups, EV_READ | EV_PERSIST, on_hang_up, NULL);
    event_add(hang_up_event, NULL);
}

static void refuse(int fd, const problem *why) {
    json_t *reply = problem_to_reply(why);
    json_object_set_new(reply, "closing", json_true());
    buffer line = {0};
    frame_add_line(&line, reply);
    send(fd, line.data, line.size, 0);
    buffer_free(&line);
    json_decref(reply);
    close(fd);
}

static void begin_serving(int fd, peer *admitted, const problem *why) {
    if (!admitted) {
        refuse(fd, why);
        return;
    }
    connection *self = memory_zeroed(sizeof *self);
    self->fd = fd;
    self->peer = admitted;
    self->readable = event_new(loop_base(), fd, EV_READ | EV_PERSIST, on_socket, self);
    self->writable = event_new(loop_base(), fd, EV_WRITE | EV_PERSIST, on_socket, self);
    self->next_turn = evtimer_new(loop_base(), on_socket, self);
    self->input.limit = LONGEST_REQUEST;
    self->output = memory_check(evbuffer_new());
    TAILQ_INIT(&self->calls);
    on_socket(fd, EV_READ, self); /* the first request is often there already */
}

void connection_open(int fd) {
    peers_admit(fd, begin_serving);
}
