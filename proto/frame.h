/* The protocol's framing: one JSON object a line. One thread for each reader; the holder calls frame_reader_free. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/members.h"
#include "proto/base/problem.h"

#include <stdint.h>
#include <sys/types.h>

enum {
    LONGEST_REQUEST = 8 * 1024 * 1024,
    DEEPEST_NESTING = 32,
    MOST_VALUES = 1000000,
    LARGEST_LIST_REPLY = 16 * 1024 * 1024,
    LARGEST_OUTPUT_PIECE = 512 * 1024,
    LARGEST_CRONTAB = 4 * 1024 * 1024,
    USUAL_LIST_LIMIT = 100,
    USUAL_BATCH_LIMIT = 20,
    MOST_BATCHES_LISTED = 1000,
};

typedef struct {
    size_t limit; /* on a line's length; 0 for none */
    buffer input;
    size_t start;   /* of the first line that was not returned */
    size_t scanned; /* no newline lies between start and here */
    bool skipping;  /* the rest of a line that was too long */
    bool ended;
} frame_reader;

typedef enum { FRAME_NONE, FRAME_LINE, FRAME_TOO_LONG } frame_status;

/* One read(2), with its result. */
ssize_t frame_reader_fill(frame_reader *self, int fd);

/* The next line that is not blank, valid until the next call. After the input's end it needs no newline. */
frame_status frame_reader_next(frame_reader *self, const char **line, size_t *length);
void frame_reader_free(frame_reader *self);

/* A new object, or NULL. Refuses duplicate keys, and input that would take far more memory than its length. */
json_t *frame_parse(const char *line, size_t length, problem *why);

/* Appends bytes as text_to_json would give them. */
void frame_add_bytes(buffer *out, const char *data, size_t size);
/* Appends a job's id, or null for one below 1. */
void frame_add_id(buffer *out, int64_t id);

void frame_add_line(buffer *out, const json_t *value);
