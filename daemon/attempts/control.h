/* Cancels, pauses and signals on their way to an attempt's runner. They wait here while it has none, or its socket is
 * full. Not locked: attempt.c calls it under its own mutex. All zero to begin with. */
#pragma once

#include "daemon/runner/protocol/wire.h"

/* A hook gets cancels, but no signals. */
typedef enum { CONTROL_NOWHERE, CONTROL_TO_HOOK, CONTROL_TO_JOB } control_target;

typedef struct {
    control_target target;
    int fd;
    bool is_cancelled;
    bool cannot_freeze;
    bool is_frozen;
    bool must_tell_frozen;
    int64_t runner_id; /* while the target is the job */
    signal_set pending_signals;
} attempt_control;

void control_add_signal(attempt_control *self, int number);

/* Sends what it can, without blocking. */
void control_send(attempt_control *self);
