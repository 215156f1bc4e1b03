/* Kills what is left of attempts whose runner has died. Any thread that may block. */
#pragma once

#include "daemon/runner/protocol/journal.h"
#include "proto/base/buffer.h"

#include <sys/types.h>

typedef struct {
    int64_t job;
    int64_t attempt;
    pid_t runner;                 /* 0 if that was not this daemon's child */
    const journal_record *record; /* NULL if the journal has lost it */
} lost_attempt;

/* Returns once their processes are gone. The calls of several threads share the search. */
void orphans_kill(const lost_attempt *attempts, size_t count);

/* Appends the variables that tell an attempt who it is, by which its processes can be known later. One that stands for
 * another job has that one's under the usual names. */
void orphans_add_marks(buffer *out, int64_t job, int64_t attempt, bool has_own_identity);
