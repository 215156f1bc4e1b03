#include "proto/frame.h"

#include "proto/base/text.h"

#include <unistd.h>

enum { READ_STEP = 64 * 1024 };

ssize_t frame_reader_fill(frame_reader *self, int fd) {
    if (self->start) {
        memmove(self->input.data, self->input.data + self->start, self->input.size - self->start);
        buffer_truncate(&self->input, self->input.size - self->start);
        self->scanned -= self->start;
        self->start = 0;
    }
    ssize_t count = read(fd, buffer_reserve(&self->input, READ_STEP), READ_STEP);
    if (count > 0)
        buffer_advance(&self->input, (size_t)count);
    self->ended = count == 0;
    return count;
}

frame_status frame_reader_next(frame_reader *self, const char **line, size_t *length) {
    while (self->start < self->input.size) {
        const char *newline = memchr(self->input.data + self->scanned, '\n', self->input.size - self->scanned);
        size_t end = newline ? (size_t)(newline - self->input.data) : self->input.size;
        *line = self->input.data + self->start;
        *length = end - self->start;
        self->scanned = end + (newline != NULL);
        bool too_long = self->limit && *length > self->limit;
        bool skipped = self->skipping;
        if (!newline && !self->ended && !too_long && !skipped)
            return FRAME_NONE;
        self->start = self->scanned;
        self->skipping = !newline && (too_long || skipped);
        if (too_long && !skipped)
            return FRAME_TOO_LONG;
        if (!skipped && strspn(*line, " \t\r") < *length)
            return FRAME_LINE;
    }
    frame_reader_free(self); /* an idle connection holds no memory */
    return FRAME_NONE;
}

void frame_reader_free(frame_reader *self) {
    buffer_free(&self->input);
    self->start = self->scanned = 0;
}

static bool check_shape(const char *line, size_t length, problem *why) {
    int depth = 0;
    size_t values = 0;
    bool in_string = false;
    for (size_t at = 0; at < length; at++) {
        char character = line[at];
        if (character == '"') {
            in_string = !in_string;
        } else if (in_string) {
            at += character == '\\';
        } else if (character == '{' || character == '[') {
            values++;
            if (++depth > DEEPEST_NESTING)
                return FAIL_BAD(why, "JSON may be nested at most %d deep", DEEPEST_NESTING);
        } else if (character == '}' || character == ']') {
            depth--;
        } else {
            values += character == ',';
        }
    }
    return values <= MOST_VALUES || FAIL(why, PROBLEM_TOO_LARGE, "a request may hold at most %d values", MOST_VALUES);
}

json_t *frame_parse(const char *line, size_t length, problem *why) {
    size_t mark = text_bom_length(line, length);
    if (!check_shape(line, length, why))
        return NULL;
    json_error_t error;
    json_t *value = json_loadb(line + mark, length - mark, JSON_REJECT_DUPLICATES, &error);
    if (json_is_object(value))
        return value;
    if (value)
        problem_set(why, PROBLEM_BAD_REQUEST, "expected a JSON object, not an array");
    else if (json_error_code(&error) == json_error_null_character)
        problem_set(why, PROBLEM_BAD_REQUEST, "a string holds a NUL; only stdin may, and then as {\"base64\":...}");
    else
        problem_set(why, PROBLEM_BAD_REQUEST, "not a valid JSON object: %s, at byte %d", error.text, error.position);
    json_decref(value);
    return NULL;
}

void frame_add_bytes(buffer *out, const char *data, size_t size) {
    size_t simple = 0;
    while (simple < size && data[simple] >= ' ' && data[simple] <= '~' && data[simple] != '"' && data[simple] != '\\')
        simple++;
    if (simple == size) {
        buffer_add_text(out, "\"");
        buffer_add(out, data, size);
        buffer_add_text(out, "\"");
        return;
    }
    json_t *value = text_to_json(data, size);
    text_add_json(out, value);
    json_decref(value);
}

void frame_add_id(buffer *out, int64_t id) {
    char digits[20];
    char *first = digits + sizeof digits;
    for (int64_t rest = id; rest > 0; rest /= 10)
        *--first = (char)('0' + rest % 10);
    if (id > 0)
        buffer_add(out, first, (size_t)(digits + sizeof digits - first));
    else
        buffer_add_text(out, "null");
}

void frame_add_line(buffer *out, const json_t *value) {
    text_add_json(out, value);
    buffer_add(out, "\n", 1);
}
