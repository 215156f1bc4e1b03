#include "client/top/styled.h"

#include "client/top/paint.h"
#include "proto/base/text.h"

#include <curses.h>
#include <stdlib.h>
#include <sys/param.h>

/* In a folded line, MARK and two more bytes set the style: a digit for the colour, or '-', and 'b' for bold, or '-'. */
enum { TAB_WIDTH = 8, MARK = '\x01', MARK_SIZE = 3 };

typedef struct {
    folded lines;
    char style[MARK_SIZE];
    int column;
} folder;

/* The length of the sequence that starts here, if it sets colours or erases the line; else 0. */
static size_t measure_sequence(const char *at, const char *end) {
    if (end - at < 3 || at[0] != '\x1b' || at[1] != '[')
        return 0;
    const char *last = at + 2;
    while (last < end - 1 && ((*last >= '0' && *last <= '9') || *last == ';'))
        last++;
    return *last == 'm' || *last == 'K' ? (size_t)(last + 1 - at) : 0;
}

/* The nearest of the eight colours, for one of 256 or for red, green and blue. Returns the rest of the numbers. */
static char *read_extended_colour(char *at, long *shade) {
    long kind = *at == ';' ? strtol(at + 1, &at, 10) : 0;
    long parts[3] = {0};
    for (int i = 0; i < (kind == 2 ? 3 : 1) && *at == ';'; i++)
        parts[i] = strtol(at + 1, &at, 10);
    long cube = parts[0] - 16;
    if (kind == 2)
        *shade = (parts[0] > 127) + 2 * (parts[1] > 127) + 4 * (parts[2] > 127);
    else
        *shade = cube < 0     ? parts[0] % 8
                 : cube < 216 ? (cube / 36 > 2) + 2 * (cube / 6 % 6 > 2) + 4 * (cube % 6 > 2)
                              : 7;
    return at;
}

/* `at` is the '[' of a sequence that ends with 'm'. Backgrounds are left out. */
static void apply_colours(char *style, char *at) {
    while (*at != 'm') {
        long code = strtol(at + 1, &at, 10);
        long shade = code % 10;
        if (code == 38 || code == 48)
            at = read_extended_colour(at, &shade);
        if (code == 0 || code == 39)
            style[1] = '-';
        else if ((code >= 30 && code <= 38) || (code >= 90 && code <= 97))
            style[1] = (char)('0' + shade);
        if (code == 0 || code == 1 || code == 22)
            style[2] = code == 1 ? 'b' : '-';
    }
}

static void end_line(folder *self) {
    buffer_add(&self->lines.words, "", 1);
    buffer_add(&self->lines.words, self->style, MARK_SIZE);
    self->lines.count++;
    self->column = 0;
}

static void add_escaped(folder *self, const char *text) {
    for (size_t bytes; *text; text += bytes) {
        self->column += terminal_measure(text, MAX(COLS, 2) - self->column, &bytes);
        buffer_add(&self->lines.words, text, bytes);
        if (text[bytes])
            end_line(self);
    }
}

/* Of a line that was rewritten with \r: where the last state that has any text begins. */
static const char *last_state(const char *at, const char *end) {
    const char *found = at;
    for (const char *state = at; at < end;) {
        size_t size = measure_sequence(at, end);
        if (*at == '\r')
            state = at + 1;
        else if (!size)
            found = state;
        at += MAX(size, 1);
    }
    return found;
}

/* Colours that were set in the line's other states count too. */
static void add_line(folder *self, const char *at, const char *end) {
    const char *shown = last_state(at, end);
    const char *shown_end = memchr(shown, '\r', (size_t)(end - shown));
    shown_end = shown_end ? shown_end : end;
    for (size_t size; at < end; at += size) {
        buffer text = {0};
        if ((size = measure_sequence(at, end))) {
            if (at[size - 1] == 'm')
                apply_colours(self->style, (char *)at + 1);
            buffer_add(&self->lines.words, self->style, MARK_SIZE);
            continue;
        }
        for (size = 1; *at != '\t' && *at != '\r' && at + size < end && !strchr("\t\r\x1b", at[size]);)
            size++;
        bool is_shown = at >= shown && at < shown_end;
        if (is_shown && *at == '\t')
            buffer_format(&text, "%*s", TAB_WIDTH - self->column % TAB_WIDTH, "");
        else if (is_shown)
            text_escape(&text, at, size);
        add_escaped(self, text.size ? text.data : "");
        buffer_free(&text);
    }
    end_line(self);
}

folded styled_fold(const buffer *output) {
    folder self = {.style = {MARK, '-', '-'}};
    for (size_t start = 0; start < output->size;) {
        const char *end = memchr(output->data + start, '\n', output->size - start);
        end = end ? end : output->data + output->size;
        add_line(&self, output->data + start, end);
        start = (size_t)(end - output->data) + 1;
    }
    if (self.lines.count)
        buffer_truncate(&self.lines.words, self.lines.words.size - MARK_SIZE);
    return self.lines;
}

void styled_paint(int row, const char *line) {
    paint_line(row, false);
    move(row, 0);
    while (*line) {
        if (*line == MARK) {
            paint_use_output_style(line[1] == '-' ? -1 : line[1] - '0', line[2] == 'b');
            line += MARK_SIZE;
        }
        size_t size = strcspn(line, (const char[]){MARK, 0});
        addnstr(line, (int)size);
        line += size;
    }
    paint_use_output_style(-1, false);
}
