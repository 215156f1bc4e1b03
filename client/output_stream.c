#include "client/output_stream.h"

#include "client/screen/terminal.h"
#include "proto/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

enum { FULL_PIECE = 256 * 1024 };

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
        json_decref(reply);
        return;
    }
    buffer data = {0};
    text_from_json(json_object_get(link_expect(reply), "data"), &data);
    write_out(self, &data);
    warn_of_gaps(self, reply);
    self->attempt = integer_at(reply, "attempt");
    self->offset = integer_at(reply, "next");
    bool has_more = !is_true_at(reply, "eof");
    if (!has_more && self->goes_on_to_later_attempts && is_true_at(reply, "laterAttempt")) {
        self->attempt++;
        self->offset = 0;
        has_more = true;
    }
    bool has_caught_up = is_true_at(reply, "live") && data.size < FULL_PIECE;
    if (has_more && !self->is_broken && (self->follows || !has_caught_up))
        output_stream_ask(self, via);
    buffer_free(&data);
    json_decref(reply);
}

void output_print(daemon_link *via, int64_t job, int64_t attempt) {
    for (int stream = 0; stream < 2; stream++) {
        output_stream self = {.job = job, .stream = stream, .attempt = attempt};
        for (output_stream_ask(&self, via); via->unanswered.size;)
            output_stream_take(&self, via, link_receive(via));
        attempt = self.attempt;
    }
}
