#include "client/batch/csv_list.h"

#include "client/batch/line_reader.h"
#include "proto/base/text.h"

#include <strings.h>

#ifdef JOBD_WITHOUT_CSV

bool csv_list_parse(value_list *out, char separator, const buffer *input, problem *why) {
    (void)out, (void)separator, (void)input;
    return FAIL_BAD(why,
                    "this jobctl is built without libcsv; for a file without quotes, use --colsep , with :::: FILE");
}

#else

#include <csv.h>

typedef struct {
    value_list *list;
    char separator;
    size_t width; /* of the header; 0 before it */
    /* The row that is being read. */
    buffer words;
    size_t count;
    size_t filled; /* the count up to its last value that is not empty */
    size_t line;
    bool has_ended;
    problem *why;
    bool has_failed;
} reading;

static void take_field(void *data, size_t size, void *subject) {
    reading *self = subject;
    const char *text = data;
    for (size_t i = 0; i < size; i++)
        if (text[i] != '\r' || i + 1 == size || text[i + 1] != '\n')
            buffer_add(&self->words, text[i] == '\r' ? "\n" : &text[i], 1);
    buffer_add(&self->words, "", 1);
    self->count++;
    self->filled = size ? self->count : self->filled;
}

static bool take_header(reading *self) {
    json_t *seen = json_object();
    bool has_name = false;
    const char *repeated = NULL;
    BUFFER_EACH_WORD (name, &self->words) {
        char *end;
        strtod(name, &end);
        has_name = has_name || *end;
        self->list->has_number_as_name = self->list->has_number_as_name || (*name && !*end);
        repeated = *name && json_object_get(seen, name) ? name : repeated;
        json_object_set_new(seen, name, json_true());
    }
    json_decref(seen);
    if (!has_name)
        return FAIL_BAD(self->why, "it holds only numbers, but must name the columns; for a file without a header, "
                                   "use --colsep , with :::: FILE");
    if (repeated)
        return FAIL_BAD(self->why, "two columns have the name \"%.80s\"", repeated);
    self->width = self->filled;
    buffer_add(&self->list->names, self->words.data, self->words.size);
    return true;
}

static bool take_values(reading *self) {
    if (self->count < self->width)
        return FAIL_BAD(self->why, "it has only %zu of the %zu columns that the header names", self->count,
                        self->width);
    if (self->filled > self->width)
        return FAIL_BAD(self->why,
                        "it has %zu columns, but the header names %zu; put quotes around a value with \"%c\" in it, "
                        "and remove any title above the header",
                        self->filled, self->width, self->separator);
    const buffer *names = &self->list->names;
    if (self->words.size != names->size ||
        memcmp(self->words.data, names->data, names->size) != 0) /* files get joined */
        value_list_add_row(self->list, &self->words, self->line);
    return true;
}

/* Spreadsheets add empty rows and columns wherever a cell was once touched. */
static void end_row(int terminator, void *subject) {
    (void)terminator;
    reading *self = subject;
    size_t wanted = self->width > self->filled ? self->width : self->filled;
    if (self->count > wanted)
        buffer_truncate(&self->words, self->words.size - (self->count - wanted));
    if (self->filled && !self->has_failed)
        self->has_failed = !(self->width ? take_values(self) : take_header(self));
    buffer_truncate(&self->words, 0);
    self->count = self->filled = 0;
    self->has_ended = true;
}

/* Where the comma is the decimal mark, spreadsheets save with semicolons. */
static bool find_separator(const char *text, char *separator, problem *why) {
    bool is_quoted = false;
    for (const char *at = text + strspn(text, " \r\n"); *at && (is_quoted || !strchr("\r\n", *at)); at++) {
        is_quoted = is_quoted != (*at == '"');
        if (is_quoted || !strchr(",;\t", *at))
            continue;
        if (*separator && *separator != *at)
            return FAIL_BAD(
                why, "the header has more than one of comma, semicolon and tab; name the separator with --colsep");
        *separator = *at;
    }
    return true;
}

static bool read_line(reading *self, struct csv_parser *parser, const char *line, size_t length) {
    if (!text_is_plain(line, length))
        return FAIL_BAD(self->why, "it is not UTF-8, or holds a NUL; save the sheet as \"CSV UTF-8\"");
    self->has_ended = false;
    if (csv_parse(parser, line, length, take_field, end_row, self) < length)
        return FAIL_BAD(self->why, "a quote is out of place; a value with a quote in it is written \"5\"\" disk\"");
    return !self->has_failed;
}

/* With its end, which may be LF, CRLF or CR. */
static size_t length_of_line(const char *at, const char *end) {
    const char *stop = at;
    while (stop < end && *stop != '\r' && *stop != '\n')
        stop++;
    return (size_t)(stop - at) + (stop < end) + (stop[0] == '\r' && stop[1] == '\n');
}

bool csv_list_parse(value_list *out, char separator, const buffer *input, problem *why) {
    if (!line_reader_check_encoding(input, why))
        return false;
    const char *at = input->data + text_bom_length(input->data, input->size);
    const char *end = input->data + input->size;
    size_t line = 1;
    if (strncasecmp(at, "sep=", 4) == 0 && at[4] && strchr("\r\n", at[5])) { /* Excel's way to name the separator */
        separator = at[4];
        at += length_of_line(at, end);
        line++;
    }
    if (!separator && !find_separator(at, &separator, why))
        return false;
    reading self = {.list = out, .separator = (char)(separator ? separator : ','), .has_ended = true, .why = why};
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_delim(&parser, (unsigned char)self.separator);
    csv_set_blk_size(&parser, 1 << 20); /* it grows by this much at a time */
    bool valid = true;
    for (size_t length; valid && at < end; at += length, line++) {
        self.line = self.has_ended ? line : self.line;
        at += self.has_ended ? text_bom_length(at, (size_t)(end - at)) : 0;
        length = length_of_line(at, end);
        valid = read_line(&self, &parser, at, length);
    }
    if (valid && csv_fini(&parser, take_field, end_row, &self) != 0)
        valid = FAIL_BAD(why, "a quote that opens here is never closed");
    csv_free(&parser);
    buffer_free(&self.words);
    return (valid && !self.has_failed) || FAIL_AT(why, "line %zu: ", self.line);
}

#endif
