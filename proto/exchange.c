#include "proto/exchange.h"

#include "proto/base/paths.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

void exchange_close(exchange *self) {
    if (self->is_open)
        close(self->fd);
    self->is_open = false;
    frame_reader_free(&self->input);
}

/* It reads while it writes, since a daemon stops reading from a client that does not. */
void exchange_send(exchange *self, const buffer *lines) {
    for (size_t sent = 0; self->is_open && sent < lines->size;) {
        ssize_t count = send(self->fd, lines->data + sent, lines->size - sent, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (count < 0 && errno != EAGAIN) /* its reason may have come before it hung up */
            return;
        sent += count > 0 ? (size_t)count : 0;
        struct pollfd wanted = {self->fd, POLLIN | POLLOUT, 0};
        if (sent < lines->size && poll(&wanted, 1, self->patience_ms) == 0)
            exchange_close(self);
        if ((wanted.revents & POLLIN) && frame_reader_fill(&self->input, self->fd) == 0)
            return;
    }
}

bool exchange_read(exchange *self) {
    ssize_t count = frame_reader_fill(&self->input, self->fd);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
        exchange_close(self);
    return count > 0;
}

json_t *exchange_take(exchange *self) {
    const char *line;
    size_t length;
    if (frame_reader_next(&self->input, &line, &length) != FRAME_LINE)
        return NULL;
    json_t *value = json_loadb(line, length, 0, NULL);
    return value || self->input.ended ? value : json_null(); /* a line that the end has cut short is no answer */
}

json_t *exchange_poll(exchange *self) {
    json_t *line = NULL;
    while (self->is_open && !(line = exchange_take(self)) && exchange_read(self)) {
    }
    if (!json_is_null(line))
        return line;
    exchange_close(self);
    return NULL;
}

json_t *exchange_ask_all(exchange *self, json_t *requests) {
    size_t expected = json_array_size(requests);
    buffer lines = {0};
    for (size_t i = 0; i < expected; i++)
        frame_add_line(&lines, json_array_get(requests, i));
    json_decref(requests);
    if (!self->is_open)
        self->is_open = (self->fd = paths_connect(self->path, SOCK_NONBLOCK)) >= 0;
    exchange_send(self, &lines);
    buffer_free(&lines);
    json_t *replies = json_array();
    while (self->is_open && json_array_size(replies) < expected) {
        json_t *reply = exchange_poll(self);
        if (reply)
            json_array_append_new(replies, reply);
        else if (self->is_open && poll(&(struct pollfd){self->fd, POLLIN, 0}, 1, self->patience_ms) == 0)
            exchange_close(self);
    }
    if (json_array_size(replies) == expected)
        return replies;
    json_decref(replies);
    return NULL;
}

json_t *exchange_ask(exchange *self, json_t *request) {
    json_t *replies = exchange_ask_all(self, json_pack("[o]", request));
    json_t *reply = json_incref(json_array_get(replies, 0));
    json_decref(replies);
    return reply;
}
