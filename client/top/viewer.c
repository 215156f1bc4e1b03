#include "client/top/viewer.h"

#include "client/job_table.h"
#include "client/top/paint.h"
#include "proto/memory.h"
#include "proto/text.h"

#include <curses.h>
#include <sys/param.h>

enum { TAIL_BYTES = 128 * 1024, HEADER_LINES = 2, TAB_WIDTH = 8 };

static const char *const STREAMS[] = {"stdout", "stderr"};

void viewer_refresh(viewer *self, model *known, buffer *complaint) {
    json_t *reply = model_ask(known, json_pack("{sssI}", "op", "get", "id", (json_int_t)self->id), complaint);
    if (!reply)
        return;
    json_decref(self->job);
    self->job = json_incref(json_object_get(reply, "job"));
    json_decref(reply);
    /* Scrolled back, the text stands still. */
    for (int stream = 0; stream < 2 && !self->lines_from_end; stream++) {
        reply = model_ask(known,
                          json_pack("{sssIsssi}", "op", "logs", "id", (json_int_t)self->id, "stream", STREAMS[stream],
                                    "tail", TAIL_BYTES),
                          complaint);
        if (!reply)
            return;
        buffer_truncate(&self->streams[stream], 0);
        text_from_json(json_object_get(reply, "data"), &self->streams[stream]);
        self->is_cut[stream] = integer_at(reply, "next") > (int64_t)self->streams[stream].size;
        json_decref(reply);
    }
}

/* Lines as they fit the screen. Each is a word of the buffer, whose first byte is its colour plus one. */
typedef struct {
    buffer words;
    int count;
} folded;

static void add_folded(folded *out, colour shade, const char *text) {
    do {
        size_t bytes;
        terminal_measure(text, MAX(COLS, 2), &bytes);
        buffer_format(&out->words, "%c%.*s%c", shade + 1, (int)bytes, text, 0);
        out->count++;
        text += bytes;
    } while (*text);
}

static void add_line(folded *out, const char *start, const char *end) {
    buffer line = {0};
    buffer_reserve(&line, 0);
    end -= end > start && end[-1] == '\r';
    int width = 0;
    for (const char *tab; (tab = memchr(start, '\t', (size_t)(end - start))); start = tab + 1) {
        size_t known = line.size;
        text_escape(&line, start, (size_t)(tab - start));
        width += terminal_measure(line.data + known, INT32_MAX / 2, &known);
        buffer_format(&line, "%*s", TAB_WIDTH - width % TAB_WIDTH, "");
        width = 0;
    }
    text_escape(&line, start, (size_t)(end - start));
    add_folded(out, PLAIN, line.data);
    buffer_free(&line);
}

static void add_stream(folded *out, const viewer *self, int stream) {
    const buffer *data = &self->streams[stream];
    if (!data->size)
        return;
    char *title =
        memory_format("── %s%s ──", STREAMS[stream], self->is_cut[stream] ? ": its end; `jobctl logs` has all" : "");
    add_folded(out, stream ? YELLOW : CYAN, title);
    free(title);
    for (const char *start = data->data, *stop = start + data->size; start < stop;) {
        const char *end = memchr(start, '\n', (size_t)(stop - start));
        add_line(out, start, end ? end : stop);
        start = end ? end + 1 : stop;
    }
}

static void draw_header(const viewer *self) {
    buffer text = {0};
    paint_line(0, false);
    paint_format(0, BOLD, "Job %lld", (long long)self->id);
    describe_outcome(&text, self->job);
    paint_buffer(0, colour_of_state(text_at(self->job, "state")), &text);
    describe_run_time(&text, self->job);
    paint_buffer(0, PLAIN, &text);
    if (integer_at(self->job, "attempt") > 1)
        paint_format(0, PLAIN, "attempt %lld", (long long)integer_at(self->job, "attempt"));
    describe_value(&text, json_object_get(self->job, "name"));
    paint_buffer(0, PLAIN, &text);
    paint_line(1, false);
    describe_program(&text, self->job);
    paint_buffer(0, DIM, &text);
}

void viewer_draw(viewer *self) {
    draw_header(self);
    folded lines = {0};
    add_stream(&lines, self, 0);
    add_stream(&lines, self, 1);
    if (!lines.count)
        add_folded(&lines, DIM, "No output.");
    int height = MAX(LINES - HEADER_LINES - 1, 0);
    self->lines_from_end = MAX(0, MIN(self->lines_from_end, lines.count - height));
    int row = MIN(0, height + self->lines_from_end - lines.count);
    BUFFER_EACH_WORD (line, &lines.words) {
        if (row >= 0 && row < height) {
            paint_line(HEADER_LINES + row, false);
            paint_text(0, (colour)(*line - 1), line + 1);
        }
        row++;
    }
    buffer_free(&lines.words);
}

void viewer_close(viewer *self) {
    json_decref(self->job);
    buffer_free(&self->streams[0]);
    buffer_free(&self->streams[1]);
    *self = (viewer){0};
}
