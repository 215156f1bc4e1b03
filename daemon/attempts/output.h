/* The files that hold jobs' output. Any thread that may block; the functions keep no state. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>

typedef struct {
    char text[80];
} output_path;

/* Without the stream's suffix. */
output_path output_prefix(int64_t job, int64_t attempt);

/* -1 if there is no file. */
int64_t output_file_size(int64_t job, int64_t attempt, int stream);

/* Whether a file is shorter than the stream that was recorded for it. */
bool output_files_are_short(int64_t job, int64_t attempt, const int64_t lengths[2]);

void output_remove(int64_t job, int64_t attempts);

typedef struct {
    int64_t job;
    int64_t attempt;
    int stream;
    int64_t limit;
    int64_t length; /* of the stream; UNSET while the attempt runs */
    int64_t offset;
    int64_t tail; /* above 0: pass over all but this many of the last bytes that can be read */
} output_query;

typedef struct {
    buffer data; /* the caller frees it */
    int64_t next;
    int64_t skipped; /* bytes from the offset on that are gone */
    bool at_end;
} output_piece;

/* Offsets count in the stream as the job wrote it, whatever was dropped from its middle. False with errno set. */
bool output_read(const output_query *query, output_piece *piece);

/* How much of a running attempt's stream can be read: its tail cannot, while that is being overwritten. */
int64_t output_readable_while_running(int64_t limit, int64_t length);
