#include "daemon/attempts/job_log.h"

#include "daemon/os/console.h"
#include "daemon/os/log.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/describe.h"
#include "proto/frame.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

enum { LONGEST_LINE = 64 * KIB, LONGEST_PROGRAM = 1000 };

static json_t *describe_attempt(const attempt_order *order) {
    return json_pack("{sssIsI}", "schedule", order->log_tag, "job", (json_int_t)order->job, "attempt",
                     (json_int_t)order->number);
}

/* It takes `details` over. */
static void log_event(const attempt_order *order, int priority, const buffer *text, json_t *details) {
    buffer message = {0};
    if (!console_writes_json())
        buffer_format(&message, "%s[%" PRId64 "]: ", order->log_tag, order->job);
    buffer_add(&message, text->data, text->size);
    json_t *all = describe_attempt(order);
    json_object_update_new(all, details);
    console_log(priority, message.data, all);
    json_decref(all);
    buffer_free(&message);
}

void job_log_start(const attempt_order *order) {
    if (!*order->log_tag)
        return;
    json_t *program = json_pack("{soso}", "command", field_to_json(field_find(JOB_FIELDS, "command"), &order->spec),
                                "argv", field_to_json(field_find(JOB_FIELDS, "argv"), &order->spec));
    buffer text = {0};
    buffer_format(&text, order->number > 1 ? "started attempt %" PRId64 ": " : "started: ", order->number);
    describe_program(&text, program);
    buffer_truncate(&text, MIN(text.size, LONGEST_PROGRAM));
    log_event(order, LOG_INFO, &text, json_pack("{ss}", "event", "start"));
    buffer_free(&text);
    json_decref(program);
}

void job_log_result(const attempt_order *order, const attempt_result *result) {
    if (!*order->log_tag)
        return;
    int64_t time = result->started_at == UNSET ? UNSET : MAX(0, result->finished_at - result->started_at);
    json_t *details = json_pack("{sssssosososo}", "event", "result", "state", JOB_STATE_NAMES[result->outcome],
                                "exitCode", field_number_to_json(FIELD_INTEGER, result->exit_code), "signal",
                                field_number_to_json(FIELD_INTEGER, result->signal), "seconds",
                                field_number_to_json(FIELD_DURATION, time), "error",
                                *result->error ? text_to_json_escaped(result->error) : json_null());
    buffer text = {0};
    describe_outcome(&text, details);
    if (time != UNSET)
        buffer_format(&text, ", after %s", units_format_duration(time).text);
    log_event(order, result->outcome == JOB_SUCCEEDED ? LOG_INFO : LOG_WARNING, &text, details);
    buffer_free(&text);
}

static void add_head(buffer *out, const attempt_order *order, int stream) {
    if (!console_writes_json()) {
        buffer_format(out, "%s[%" PRId64 "]: ", order->log_tag, order->job);
        return;
    }
    json_t *head = json_pack("{ssssss}", "time", units_format_time(clock_wall_ms()).text, "level", "info", "stream",
                             stream ? "stderr" : "stdout");
    json_object_update_new(head, describe_attempt(order));
    text_add_json(out, head);
    buffer_truncate(out, out->size - strlen("}"));
    buffer_add_text(out, ",\"message\":");
    json_decref(head);
}

static void add_line(buffer *out, const buffer *head, const char *line, size_t size) {
    size -= size && line[size - 1] == '\r';
    buffer_add(out, head->data, head->size);
    if (!console_writes_json()) {
        text_escape_but_tabs(out, line, size);
    } else if (text_is_plain(line, size)) {
        frame_add_bytes(out, line, size);
    } else {
        buffer escaped = {0};
        text_escape_but_tabs(&escaped, line, size);
        frame_add_bytes(out, escaped.data, escaped.size);
        buffer_free(&escaped);
    }
    buffer_add_text(out, console_writes_json() ? "}\n" : "\n");
}

/* A line that is too long is split between two characters. 0 if the line has yet to end. */
static size_t measure_line(const char *start, size_t left, bool is_at_end) {
    const char *newline = memchr(start, '\n', MIN(left, LONGEST_LINE + 1));
    if (newline || left <= LONGEST_LINE)
        return newline ? (size_t)(newline + 1 - start) : is_at_end ? left : 0;
    size_t size = LONGEST_LINE;
    while (size > LONGEST_LINE - 3 && (start[size] & 0xc0) == 0x80)
        size--;
    return size;
}

static void write_lines(job_log *self, int stream, bool is_at_end) {
    buffer *held = &self->unfinished[stream];
    buffer head = {0};
    buffer lines = {0};
    add_head(&head, self->order, stream);
    size_t done = 0;
    for (size_t size; done < held->size && (size = measure_line(held->data + done, held->size - done, is_at_end));
         done += size)
        add_line(&lines, &head, held->data + done, size - (held->data[done + size - 1] == '\n'));
    memmove(held->data, held->data + done, held->size - done);
    buffer_truncate(held, held->size - done);
    if (lines.size)
        console_add(stream ? STDERR_FILENO : STDOUT_FILENO, &lines);
    buffer_free(&head);
    buffer_free(&lines);
}

void job_log_add(job_log *self, int stream, const buffer *bytes) {
    if (!*self->order->log_tag)
        return;
    buffer_add(&self->unfinished[stream], bytes->data, bytes->size);
    write_lines(self, stream, false);
}

void job_log_flush(job_log *self) {
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        if (self->unfinished[stream].size)
            write_lines(self, stream, true);
        buffer_free(&self->unfinished[stream]);
    }
}
