/* What {}, {2/.}, {NAME} and their like are, and what they stand for. Pure functions. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>

#define UNKNOWN_COLUMNS SIZE_MAX /* where a source is empty */

typedef struct {
    size_t count; /* 0 if numbers and names are no placeholders */
    buffer names; /* of the first columns; borrowed */
} column_set;

typedef struct {
    buffer pointers; /* to its values, each a const char * */
    size_t number;   /* from 1 */
    bool is_short;   /* the values ran out, so the last columns are empty */
} job_values;

static inline size_t job_values_count(const job_values *self) {
    return self->pointers.size / sizeof(const char *);
}

static inline const char *job_values_at(const job_values *self, size_t index) {
    return ((const char *const *)(const void *)self->pointers.data)[index];
}

typedef enum { STANDS_FOR_ALL, STANDS_FOR_COLUMN, STANDS_FOR_NUMBER, STANDS_FOR_SLOT } placeholder_kind;
typedef enum { PART_WHOLE, PART_FOLDER, PART_STEM, PART_BASE, PART_WITHOUT_EXTENSION } path_part;

typedef struct {
    const char *start; /* NULL if none was found */
    size_t length;
    placeholder_kind kind;
    path_part part;
    int64_t column; /* from 1; -1 is the last. It may be out of range. */
} placeholder;

/* The first one from `from` on, in the text that starts at `text`. */
placeholder placeholder_find(const char *text, const char *from, const column_set *columns);

static inline bool placeholder_is_value(const placeholder *self) {
    return self->kind == STANDS_FOR_ALL || self->kind == STANDS_FOR_COLUMN;
}

void placeholder_add_part(buffer *out, const char *value, path_part part);

/* Appends a sentence on the first thing in the text that looks like a placeholder, but is none. */
bool placeholder_describe_lookalike(buffer *out, const char *text, const column_set *columns);
