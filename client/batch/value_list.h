/* The values of one source of a sweep: rows of one or more columns. Pure functions.
 * All zero is the empty list, and the holder calls value_list_free. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/problem.h"

typedef struct {
    size_t start; /* in `words` */
    size_t line;  /* from 1 */
} value_row;

typedef struct {
    buffer words; /* of all rows */
    value_row *rows;
    size_t count;
    size_t width;       /* of the widest row */
    size_t uneven_line; /* the first whose width is not that of the lines before it; or 0 */
    size_t padded_line; /* the first whose value starts or ends with a blank; or 0 */
    buffer names;       /* of the columns, if it has a header */
    bool has_number_as_name;
} value_list;

typedef struct {
    bool is_exact;         /* values end with a NUL, and nothing in them is tidied */
    char column_separator; /* 0 for one column */
} list_format;

void value_list_add_row(value_list *self, const buffer *words, size_t line);

/* The same for text whose columns are still to be split. */
void value_list_add_text(value_list *self, list_format format, const char *text, size_t line);

/* Adds the values of a file, and overwrites `input` on the way. An error names the line. */
bool value_list_parse(value_list *self, list_format format, buffer *input, problem *why);

/* It points into the list. */
buffer value_list_row(const value_list *self, size_t row);
void value_list_free(value_list *self);
