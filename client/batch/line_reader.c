#include "client/batch/line_reader.h"

#include "proto/base/text.h"

bool line_reader_next(line_reader *self, buffer *line) {
    if (self->next >= self->input->size)
        return false;
    char *start = self->input->data + self->next;
    size_t left = self->input->size - self->next;
    const char *end = memchr(start, self->separator, left);
    *line = (buffer){start, end ? (size_t)(end - start) : left, 0};
    start[line->size] = '\0';
    self->next += line->size + 1;
    self->number++;
    return true;
}

static bool starts_with(const buffer *input, const char *mark) {
    return input->size >= strlen(mark) && memcmp(input->data, mark, strlen(mark)) == 0;
}

bool line_reader_check_encoding(const buffer *input, problem *why) {
    if (starts_with(input, "\xff\xfe") || starts_with(input, "\xfe\xff"))
        return FAIL_BAD(why, "it has the mark of UTF-16; save the file as UTF-8, not UTF-16");
    if (starts_with(input, "PK\3\4") || starts_with(input, "\xd0\xcf\x11\xe0"))
        return FAIL_BAD(why, "this is a workbook or an archive, not text; save the sheet as CSV");
    return true;
}

bool line_reader_tidy(const line_reader *self, buffer *line, const char *advice, problem *why) {
    if (self->number == 1 && !line_reader_check_encoding(line, why))
        return false;
    if (strlen(line->data) < line->size)
        return FAIL_BAD(why, "it holds a NUL; %s%ssave the file as UTF-8, not UTF-16", advice, *advice ? ", or " : "");
    size_t mark = text_bom_length(line->data, line->size); /* on any line, since files get joined */
    line->data += mark;
    line->size -= mark;
    while (line->size && line->data[line->size - 1] == '\r')
        line->data[--line->size] = '\0';
    return !strchr(line->data, '\r') ||
           FAIL_BAD(why, "a carriage return stands inside it; save the file with LF or CRLF line ends");
}
