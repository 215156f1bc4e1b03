/* What belongs to the attempts in a runner's journal, and does not fit a record: the grant, each stream while it is
 * short, and its ring_mark once it has reached its limit. It lies in files beside the journal, which have a place for
 * each slot and exist only if needed. Like the journal, they are never synced. The functions keep no state. */
#pragma once

#include "daemon/runner/protocol/journal.h"
#include "proto/base/buffer.h"

#define GRANT_FILE_SUFFIX ".grants"
#define OUTPUT_FILE_SUFFIX ".output"

/* A longer stream gets a file of its own. */
enum { LONGEST_SHORT_OUTPUT = 2000 };

typedef enum {
    SIDE_STDOUT = STREAM_STDOUT,
    SIDE_STDERR = STREAM_STDERR,
    SIDE_GRANT,
    SIDE_RING_MARK /* plus the stream */
} side_part;

typedef struct {
    char runner[48]; /* the path of its files, without a suffix; empty if it has none */
    size_t slot;
    int64_t job;
    int64_t attempt;
} side_place;

/* In place of what was there. False with errno set. */
bool side_file_write(const side_place *place, side_part part, const char *data, size_t size);
/* Appends the bytes. False if they are missing or damaged. */
bool side_file_read(const side_place *place, side_part part, buffer *out);
