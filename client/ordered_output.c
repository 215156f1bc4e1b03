#include "client/ordered_output.h"

#include "client/output_stream.h"
#include "client/progress.h"
#include "proto/base/clock.h"
#include "proto/base/id_set.h"
#include "proto/base/text.h"

enum {
    JOBS_A_REQUEST = 500,
    /* Asking again at once would cost a request for each job, and so take CPU time from the jobs. */
    PAUSE_MS = 40,
    FEW_JOBS = 100,
};

static const char *const STREAMS[] = {"stdout", "stderr"};

bool ordered_output_is_done(ordered_output *self) {
    while (self->next < self->order.count && !self->order.ids[self->next])
        self->next++;
    return self->next == self->order.count;
}

/* A set has no order but that of its ids. */
static json_t *next_rising_ids(const ordered_output *self) {
    id_set ids = {0};
    const int64_t *next = self->order.ids + self->next;
    for (size_t i = 0; i < JOBS_A_REQUEST && self->next + i < self->order.count && (!i || next[i] > next[i - 1]); i++)
        id_set_add(&ids, next[i]);
    json_t *array = id_set_to_json(&ids);
    id_set_free(&ids);
    return array;
}

int64_t ordered_output_ask(ordered_output *self, bool have_all_ended) {
    if (self->link.unanswered.size || ordered_output_is_done(self))
        return UNBOUNDED;
    if (!have_all_ended && clock_steady_ms() < self->ask_at)
        return self->ask_at;
    link_send(&self->link, self->asks_one_by_one
                               ? json_pack("{sssI}", "op", "wait", "id", (json_int_t)self->order.ids[self->next])
                               : json_pack("{ssso}", "op", "outputs", "ids", next_rising_ids(self)));
    return UNBOUNDED;
}

/* `known` has those of the streams that need no further request. */
static void write_next(ordered_output *self, int64_t attempt, const json_t *known, daemon_link *helper) {
    buffer values = {0};
    buffer tag = {0};
    if (self->order.add_tag) {
        self->order.add_tag(self->order.subject, self->next, &values);
        buffer_truncate(&tag, 0);
        text_escape(&tag, values.data, values.size);
    }
    for (int stream = 0; stream < 2; stream++) {
        output_stream copy = {
            .job = self->order.ids[self->next], .stream = stream, .attempt = attempt, .tag = tag.data};
        const json_t *data = json_object_get(known, STREAMS[stream]);
        if (json_is_string(data) && !json_string_length(data))
            continue;
        progress_erase();
        if (data)
            output_stream_write_whole(&copy, data);
        else
            output_stream_catch_up(&copy, helper);
        buffer_free(&copy.held);
    }
    buffer_free(&values);
    buffer_free(&tag);
    self->next++;
}

static void take_one(ordered_output *self, const json_t *job, daemon_link *helper) {
    if (integer_at(job, "stdoutBytes") || integer_at(job, "stderrBytes") || is_true_at(job, "outputTruncated"))
        write_next(self, integer_at(job, "attempt"), NULL, helper);
    else
        self->next++;
}

void ordered_output_take(ordered_output *self, json_t *reply, daemon_link *helper) {
    const json_t *outputs = json_object_get(reply, "outputs");
    if (self->asks_one_by_one)
        take_one(self, json_object_get(link_expect(reply), "job"), helper);
    for (size_t i = 0; i < json_array_size(outputs); i++)
        write_next(self, integer_at(json_array_get(outputs, i), "attempt"), json_array_get(outputs, i), helper);
    self->asks_one_by_one = !outputs;
    self->ask_at = outputs && json_array_size(outputs) < FEW_JOBS ? clock_steady_ms() + PAUSE_MS : 0;
    json_decref(reply);
}
