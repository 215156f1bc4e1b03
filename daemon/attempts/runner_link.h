/* The daemon's end of one runner: its process, its socket and its journal. The journal and its row in the database stay
 * until the link is closed and every result in it has been stored. A link is used by one worker at a time; the
 * functions that say so are for any thread. */
#pragma once

#include "daemon/runner/protocol/side_file.h"
#include "daemon/runner/protocol/wire.h"
#include "proto/base/buffer.h"

#include <sys/types.h>

typedef struct runner_link runner_link;

typedef struct {
    char text[48];
} runner_path;

/* `suffix` is ".journal", ".sock" or that of a side file. */
runner_path runner_link_path(int64_t id, const char *suffix);
side_place runner_link_place(int64_t id, size_t slot, int64_t job, int64_t attempt);

/* Starts a runner for the pool; without one, a runner that has no journal. NULL, with errno set, if the system has no
 * process, descriptor or disk space to spare. */
runner_link *runner_link_start(const char *pool);

/* For a runner of an earlier daemon. `fd` is -1 if it is gone. */
runner_link *runner_link_recover(int64_t id, int fd);

int runner_link_fd(const runner_link *self);

/* 0 for a runner that is not this daemon's child. */
pid_t runner_link_pid(const runner_link *self);

/* Waits until the runner may be given a job, and returns the journal slot for it. */
size_t runner_link_take_slot(runner_link *self);

/* Keeps the journal, as a slot does, for a runner that gets no more jobs. Undone by freeing slot 0. */
void runner_link_hold(runner_link *self);

/* Any thread. */
void runner_link_free_slot(runner_link *self, size_t slot);

/* It hears how long a job's streams have become, and what they hold if the runner echoes them. */
typedef struct {
    void (*on_lengths)(void *context, const int64_t lengths[STREAM_COUNT]);
    void (*on_bytes)(void *context, int stream, const buffer *bytes);
    void *context;
} output_listener;

/* Reads messages until the attempt's result. `listener` may be NULL. False if the runner is gone. */
bool runner_link_await(runner_link *self, int64_t job, int64_t attempt, journal_record *result,
                       const output_listener *listener);

/* Reads the journal's file. Any thread. It waits for a descriptor if it must. */
journal_health runner_link_read_journal(int64_t id, journal *out);
int64_t runner_link_id(const runner_link *self);

/* An idle runner exits when its socket closes. */
void runner_link_close(runner_link *self);
