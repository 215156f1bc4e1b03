/* Copies one of a job's streams from its pipe: to the runner's side file while it is short, and then to a file of its
 * own. For the runner, which has one thread. */
#pragma once

#include "daemon/runner/launch_plan.h"
#include "daemon/runner/protocol/allowance.h"
#include "daemon/runner/protocol/side_file.h"

typedef struct {
    int read_end;  /* -1 once the stream has ended */
    int write_end; /* the job's; held until the job ends, so that its exit wakes the runner once and not three times */
    int file;      /* -1 while the stream is short */
    int stream;
    const char *path_prefix;
    const side_place *place;
    buffer start; /* all of the stream, while it is short */
    int64_t limit;
    allowance *allowance; /* or NULL */
    const int *echo_fd;   /* the daemon's socket, if that gets a copy; the caller sets it */
    int64_t length;
    bool lost;      /* some could not be written, or its user may keep no more; the rest is dropped */
    bool discard;   /* the result has been reported */
    bool is_marked; /* it has a ring_mark */
    bool widened;
} capture;

/* The plan and the place are borrowed. */
bool capture_open(capture *self, int stream, const launch_plan *plan, const side_place *place);

/* Copies one pipeful; for when poll says that it will not block. */
void capture_pump(capture *self);

/* Copies what the pipe holds now, and no more. */
void capture_flush(capture *self);

/* False if some could not be written, or if its file has been removed. */
bool capture_is_whole(const capture *self);

void capture_release_write_end(capture *self);
void capture_close(capture *self);
