#include "client/batch/value_list.h"

#include "client/batch/line_reader.h"
#include "proto/base/memory.h"

#include <sys/param.h>

#define BLANKS " \t"

/* Its words are those from `start` on. */
static void close_row(value_list *self, size_t start, size_t line) {
    self->rows = memory_grow(self->rows, self->count, sizeof *self->rows);
    self->rows[self->count++] = (value_row){start, line};
    buffer row = value_list_row(self, self->count - 1);
    size_t width = 0;
    BUFFER_EACH_WORD (word, &row)
        width++;
    if (self->count > 1 && width != self->width && !self->uneven_line)
        self->uneven_line = line;
    self->width = MAX(self->width, width);
}

void value_list_add_row(value_list *self, const buffer *words, size_t line) {
    size_t start = self->words.size;
    buffer_add(&self->words, words->data, words->size);
    close_row(self, start, line);
}

void value_list_add_text(value_list *self, list_format format, const char *text, size_t line) {
    size_t start = self->words.size;
    bool trims = format.column_separator && !format.is_exact;
    for (const char *next = text; next;) {
        const char *first = next;
        const char *end = strchrnul(first, format.column_separator);
        next = *end ? end + 1 : NULL;
        while (trims && first < end && strchr(BLANKS, *first))
            first++;
        while (trims && first < end && strchr(BLANKS, end[-1]))
            end--;
        buffer_add(&self->words, first, (size_t)(end - first));
        buffer_add(&self->words, "", 1);
    }
    close_row(self, start, line);
}

bool value_list_parse(value_list *self, list_format format, buffer *input, problem *why) {
    line_reader lines = {.input = input, .separator = format.is_exact ? '\0' : '\n'};
    for (buffer line; line_reader_next(&lines, &line);) {
        if (!format.is_exact && !line_reader_tidy(&lines, &line, "for values that end with one, add -0", why))
            return FAIL_AT(why, "line %zu: ", lines.number);
        if (!format.is_exact && !line.data[strspn(line.data, BLANKS)])
            continue;
        if (!format.is_exact && !format.column_separator && !self->padded_line &&
            (strchr(BLANKS, *line.data) || strchr(BLANKS, line.data[line.size - 1])))
            self->padded_line = lines.number;
        value_list_add_text(self, format, line.data, lines.number);
    }
    return true;
}

buffer value_list_row(const value_list *self, size_t row) {
    size_t end = row + 1 < self->count ? self->rows[row + 1].start : self->words.size;
    return (buffer){self->words.data + self->rows[row].start, end - self->rows[row].start, 0};
}

void value_list_free(value_list *self) {
    buffer_free(&self->words);
    buffer_free(&self->names);
    free(self->rows);
}
