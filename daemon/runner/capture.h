/* Copies one of a job's streams from its pipe to its file. For the runner, which has one thread. */
#pragma once

#include "daemon/runner/protocol/allowance.h"
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int read_end;  /* -1 once the stream has ended */
    int write_end; /* the job's; held until the job ends, so that its exit wakes the runner once and not three times */
    int file;      /* -1 until the first byte */
    int stream;
    const char *path_prefix;
    int64_t limit;
    allowance *allowance; /* or NULL */
    int64_t length;
    bool lost;    /* some could not be written, or its user may keep no more; the rest is dropped */
    bool discard; /* the result has been reported */
    bool widened;
} capture;

bool capture_open(capture *self, int stream, const char *path_prefix, int64_t limit, int64_t allowance_slot);

/* Copies one pipeful; for when poll says that it will not block. */
void capture_pump(capture *self);

/* Copies what the pipe holds now, and no more. */
void capture_flush(capture *self);

/* False if some could not be written, or if its file has been removed. */
bool capture_is_whole(const capture *self);

void capture_release_write_end(capture *self);
void capture_close(capture *self);
