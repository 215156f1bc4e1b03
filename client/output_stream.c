#include "client/output_stream.h"

#include "client/screen/terminal.h"
#include "proto/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

enum { FULL_PIECE = 256 * 1024, FIRST_TAIL = 16 * 1024, LONGEST_HELD_LINE = 64 * 1024 };

static const char *const NAMES[] = {"stdout", "stderr"};

void output_stream_ask(const output_stream *self, daemon_link *via) {
    link_send(via, json_pack("{sssIsssIsbsbso}", "op", "logs", "id", (json_int_t)self->job, "stream",
                             NAMES[self->stream], "offset", (json_int_t)self->offset, "wait", self->follows, "hold",
                             true, "attempt", field_number_to_json(FIELD_INTEGER, self->attempt)));
}

static void write_out(output_stream *self, const buffer *data) {
    int fd = self->stream ? STDERR_FILENO : STDOUT_FILENO;
    for (size_t done = 0; done < data->size && !self->is_broken;) {
        ssize_t count = write(fd, data->data + done, data->size - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1);
        else if (errno == EPIPE)
            self->is_broken = true;
        else if (errno != EINTR)
            die("cannot write the %s of job %" PRId64 ": %m; `jobctl logs` still has it", NAMES[self->stream],
                self->job);
    }
}

static void write_lines(output_stream *self, const buffer *data, bool is_last) {
    if (!self->tag && !self->writes_whole_lines) {
        write_out(self, data);
        return;
    }
    buffer_add(&self->held, data->data, data->size);
    buffer ready = {0};
    size_t at = 0;
    while (at < self->held.size) {
        const char *start = self->held.data + at;
        const char *end = memchr(start, '\n', self->held.size - at);
        size_t length = end ? (size_t)(end - start) + 1 : self->held.size - at;
        if (!end && !is_last && length < LONGEST_HELD_LINE)
            break;
        if (self->tag && !self->is_in_line)
            buffer_format(&ready, "%s%s", self->tag, self->after_tag ? self->after_tag : "\t");
        buffer_add(&ready, start, length);
        self->is_in_line = !end;
        at += length;
    }
    if (is_last && self->is_in_line && self->tag)
        buffer_add_text(&ready, "\n");
    self->is_in_line = self->is_in_line && !is_last;
    memmove(self->held.data, self->held.data + at, self->held.size - at);
    buffer_truncate(&self->held, self->held.size - at);
    write_out(self, &ready);
    buffer_free(&ready);
}

void output_stream_end(output_stream *self) {
    write_lines(self, &(buffer){.data = ""}, true);
    buffer_free(&self->held);
}

static void warn_of_gaps(output_stream *self, const json_t *reply) {
    int64_t skipped = integer_at(reply, "skipped");
    if (skipped)
        say("%s of the %s of job %" PRId64 " were not kept", units_format_size(skipped).text, NAMES[self->stream],
            self->job);
    if (is_true_at(reply, "lost") && is_true_at(reply, "eof") && !self->stream)
        say("some of the output of job %" PRId64 " could not be kept", self->job);
}

void output_stream_take(output_stream *self, daemon_link *via, json_t *reply) {
    /* The job was cancelled while it waited for that attempt. */
    if (self->goes_on_to_later_attempts && self->attempt > 1 && strcmp(reply_error_code(reply), "notFound") == 0) {
        self->has_ended = true;
        json_decref(reply);
        return;
    }
    buffer data = {0};
    text_from_json(json_object_get(link_expect(reply), "data"), &data);
    write_lines(self, &data, is_true_at(reply, "eof"));
    warn_of_gaps(self, reply);
    self->attempt = integer_at(reply, "attempt");
    self->offset = integer_at(reply, "next");
    bool has_more = !is_true_at(reply, "eof");
    if (!has_more && self->goes_on_to_later_attempts && is_true_at(reply, "laterAttempt")) {
        self->attempt++;
        self->offset = 0;
        has_more = true;
    }
    self->has_ended = !has_more;
    bool has_caught_up = is_true_at(reply, "live") && data.size < FULL_PIECE;
    if (has_more && !self->is_broken && (self->follows || !has_caught_up))
        output_stream_ask(self, via);
    buffer_free(&data);
    json_decref(reply);
}

void output_stream_catch_up(output_stream *self, daemon_link *via) {
    for (output_stream_ask(self, via); via->unanswered.size;)
        output_stream_take(self, via, link_receive(via));
}

/* Appends about the last `size` bytes, from after any gap, and moves the offset to their start. */
static void read_tail(output_stream *self, daemon_link *via, int64_t size, buffer *out) {
    int64_t next = 0;
    for (bool has_more = true; has_more;) {
        json_t *reply = link_call(via, json_pack("{sssIsssIsosbso}", "op", "logs", "id", (json_int_t)self->job,
                                                 "stream", NAMES[self->stream], "offset", (json_int_t)next, "tail",
                                                 field_number_to_json(FIELD_SIZE, next ? UNSET : size), "hold", true,
                                                 "attempt", field_number_to_json(FIELD_INTEGER, self->attempt)));
        if (integer_at(reply, "skipped"))
            buffer_truncate(out, 0);
        size_t before = out->size;
        text_from_json(json_object_get(reply, "data"), out);
        self->attempt = integer_at(reply, "attempt");
        next = integer_at(reply, "next");
        has_more = !is_true_at(reply, "eof") && out->size > before && (int64_t)out->size < size;
        json_decref(reply);
    }
    self->offset = next - (int64_t)out->size;
}

void output_stream_skip_to_last(output_stream *self, daemon_link *via, int64_t lines) {
    bool is_found = false;
    for (int64_t size = FIRST_TAIL; !is_found; size *= 4) {
        buffer tail = {0};
        read_tail(self, via, size, &tail);
        size_t start = tail.size;
        /* Not memrchr, which the sanitizers make read the whole tail for each line. */
        for (int64_t left = lines; left && start;) {
            start--;
            if (start && tail.data[start - 1] == '\n')
                left--;
        }
        is_found = start || (int64_t)tail.size < size;
        self->offset += (int64_t)start;
        buffer_free(&tail);
    }
}

void output_stream_write_whole(output_stream *self, const json_t *data) {
    buffer bytes = {0};
    text_from_json(data, &bytes);
    if (bytes.size)
        write_lines(self, &bytes, true);
    buffer_free(&bytes);
    buffer_free(&self->held);
}
