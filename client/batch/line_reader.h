/* Walks the lines of a batch's input in place, as any editor may have saved them. Pure functions. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/problem.h"

typedef struct {
    buffer *input; /* its separators are overwritten */
    char separator;
    /* The rest starts as zero. */
    size_t next;
    size_t number; /* of the last line, from 1 */
} line_reader;

/* The line points into the input, and ends with a NUL. */
bool line_reader_next(line_reader *self, buffer *line);

/* Takes off a byte order mark and carriage returns. Fails for what is no text; `advice` is for a NUL. */
bool line_reader_tidy(const line_reader *self, buffer *line, const char *advice, problem *why);

/* Fails for a whole file that is UTF-16, or a workbook. */
bool line_reader_check_encoding(const buffer *input, problem *why);
