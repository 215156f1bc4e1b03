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

json_t *exchange_poll(exchange *self) {
    while (self->is_open) {
        const char *line;
        size_t length;
        if (frame_reader_next(&self->input, &line, &length) == FRAME_LINE) {
            json_t *reply = json_loadb(line, length, 0, NULL);
            if (!reply)
                exchange_close(self);
            return reply;
        }
        ssize_t count = frame_reader_fill(&self->input, self->fd);
        if (count < 0 && errno == EAGAIN)
            break;
        if (count <= 0)
            exchange_close(self);
    }
    return NULL;
}

/* It reads while it writes, since a daemon stops reading from a client that does not. A line that is too
 * long is answered before its end, which must still be sent. */
static void converse(exchange *self, const buffer *lines, json_t *replies, size_t expected) {
    for (size_t sent = 0; self->is_open && (json_array_size(replies) < expected || sent < lines->size);) {
        ssize_t count = sent < lines->size ? send(self->fd, lines->data + sent, lines->size - sent, MSG_NOSIGNAL) : 0;
        sent += count > 0 ? (size_t)count : 0;
        if (count < 0 && errno != EAGAIN) /* its reason may have come before it hung up */
            sent = lines->size;
        if (sent == lines->size && json_array_size(replies) == expected)
            break;
        struct pollfd wanted = {self->fd, sent < lines->size ? POLLIN | POLLOUT : POLLIN, 0};
        if (poll(&wanted, 1, self->patience_ms) == 0)
            exchange_close(self);
        for (json_t *reply; json_array_size(replies) < expected && (reply = exchange_poll(self));)
            json_array_append_new(replies, reply);
    }
}

json_t *exchange_ask_all(exchange *self, json_t *requests) {
    size_t expected = json_array_size(requests);
    buffer lines = {0};
    for (size_t i = 0; i < expected; i++)
        frame_add_line(&lines, json_array_get(requests, i));
    json_decref(requests);
    if (!self->is_open)
        self->is_open = (self->fd = paths_connect(self->path, SOCK_NONBLOCK)) >= 0;
    json_t *replies = json_array();
    converse(self, &lines, replies, expected);
    buffer_free(&lines);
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
