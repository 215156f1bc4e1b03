#include "client/top/viewer.h"

#include "client/screen/job_table.h"
#include "client/top/paint.h"
#include "client/top/styled.h"
#include "proto/base/text.h"

#include <curses.h>
#include <sys/param.h>

enum { TAIL_BYTES = 128 * 1024, HEADER_LINES = 2 };

static const char *const STREAMS[] = {"stdout", "stderr"};

/* Past the output limit, the end comes in several pieces. */
static bool read_end(viewer *self, int stream, model *known, buffer *complaint) {
    buffer text = {0};
    int64_t offset = 0;
    bool is_live = false;
    for (bool has_more = true; has_more;) {
        json_t *reply =
            model_ask(known,
                      json_pack("{sssIsssIsisi}", "op", "logs", "id", (json_int_t)self->id, "stream", STREAMS[stream],
                                "offset", (json_int_t)offset, "tail", TAIL_BYTES, "newest", TAIL_BYTES),
                      complaint);
        if (!reply) {
            buffer_free(&text);
            return false;
        }
        const json_t *piece = json_object_get(reply, "newest") ? json_object_get(reply, "newest") : reply;
        if (integer_at(reply, "skipped") || piece != reply)
            buffer_free(&text);
        text_from_json(json_object_get(piece, "data"), &text);
        offset = integer_at(piece, "next");
        is_live = is_true_at(reply, "live");
        has_more = !is_live && !is_true_at(reply, "eof");
        json_decref(reply);
    }
    if (is_live && offset < self->ends[stream]) { /* the newest output was overwritten while it was read */
        buffer_free(&text);
        return true;
    }
    buffer_free(&self->streams[stream]);
    self->streams[stream] = text;
    self->ends[stream] = offset;
    return true;
}

void viewer_refresh(viewer *self, model *known, buffer *complaint) {
    json_t *reply = model_ask(known, json_pack("{sssI}", "op", "get", "id", (json_int_t)self->id), complaint);
    if (!reply)
        return;
    if (integer_at(json_object_get(reply, "job"), "attempt") != integer_at(self->job, "attempt")) {
        self->lines_from_end = 0;
        self->ends[0] = self->ends[1] = 0;
    }
    json_decref(self->job);
    self->job = json_incref(json_object_get(reply, "job"));
    json_decref(reply);
    /* Scrolled back, the text stands still. */
    for (int stream = 0; stream < 2 && !self->lines_from_end; stream++)
        if (!read_end(self, stream, known, complaint))
            return;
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

/* `height` counts the title. Returns how far back it could be scrolled. */
static int draw_stream(const viewer *self, int stream, const folded *lines, int top, int height) {
    if (height < 1)
        return 0;
    paint_line(top, false);
    paint_format(0, stream ? YELLOW : CYAN, "── %s%s ──", STREAMS[stream],
                 self->ends[stream] > (int64_t)self->streams[stream].size ? ": its end; `jobctl logs` has more" : "");
    int hidden = lines->count - (height - 1);
    int row = 1 - MAX(0, hidden - self->lines_from_end);
    BUFFER_EACH_WORD (line, &lines->words) {
        if (row >= 1 && row < height)
            styled_paint(top + row, line);
        row++;
    }
    return hidden;
}

void viewer_draw(viewer *self) {
    draw_header(self);
    folded out = styled_fold(&self->streams[0]);
    folded errors = styled_fold(&self->streams[1]);
    int room = MAX(LINES - HEADER_LINES - 1, 0);
    int wanted_below = errors.count + (errors.count > 0);
    int above = MIN(out.count + (out.count > 0), MAX(room / 2, room - wanted_below));
    int hidden_above = draw_stream(self, 0, &out, HEADER_LINES, above);
    int hidden_below = draw_stream(self, 1, &errors, HEADER_LINES + above, MIN(wanted_below, room - above));
    self->lines_from_end = MAX(0, MIN(self->lines_from_end, MAX(hidden_above, hidden_below)));
    if (!out.count && !errors.count) {
        paint_line(HEADER_LINES, false);
        paint_text(0, DIM, "No output.");
    }
    buffer_free(&out.words);
    buffer_free(&errors.words);
}

void viewer_close(viewer *self) {
    json_decref(self->job);
    buffer_free(&self->streams[0]);
    buffer_free(&self->streams[1]);
    *self = (viewer){0};
}
