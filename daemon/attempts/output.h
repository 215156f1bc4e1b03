/* The files that hold jobs' output. Any thread that may block; the functions keep no state. */
#pragma once

#include "daemon/runner/protocol/side_file.h"

typedef struct {
    char text[80];
} output_path;

/* Without the stream's suffix. */
output_path output_prefix(int64_t job, int64_t attempt);

/* -1 if there is no file. */
int64_t output_file_size(int64_t job, int64_t attempt, int stream);

/* Into an empty buffer: what the runner keeps of a stream, unless a file has taken that over. */
void output_read_beside_journal(const side_place *place, int stream, buffer *out);

void output_remove(int64_t job, int64_t attempts);

typedef struct {
    int64_t job;
    int64_t attempt;
    int stream;
    int64_t limit;
    int64_t length; /* of the stream; UNSET while the attempt runs */
    int64_t offset;
    int64_t tail; /* above 0: pass over all but this many of the last bytes that can be read */
    struct {
        size_t size; /* 0 for a stream that has a file, or is empty */
        char data[LONGEST_SHORT_OUTPUT];
    } short_stream;
} output_query;

typedef struct {
    buffer data; /* the caller frees it */
    int64_t next;
    int64_t skipped; /* bytes from the offset on that are gone */
    bool at_end;
} output_piece;

static inline bool output_needs_no_file(const output_query *query) {
    return query->short_stream.size || !query->length;
}

/* Offsets count in the stream as the job wrote it, whatever was dropped from its middle. False with errno set. */
bool output_read(const output_query *query, output_piece *piece);

/* For a running attempt that has reached its limit: up to `most` of the newest bytes. None if that cannot be done now.
 */
output_piece output_read_newest(const output_query *query, const side_place *place, int64_t most);

enum { LONGEST_MAILED_OUTPUT = 8 * 1024 * 1024 };
/* Appends an ended attempt's stream, and stops with the piece that reaches the offset `end`. */
bool output_read_up_to(output_query query, int64_t end, buffer *out);

/* How much of a running attempt's stream can be read: its tail cannot, while that is being overwritten. */
int64_t output_readable_while_running(int64_t limit, int64_t length);
