/* What to do with a claim whose daemon or runner is gone, given what the journals say. Pure. */
#pragma once

#include <stdbool.h>

typedef enum { TRACE_NONE, TRACE_STARTED, TRACE_FINISHED } journal_trace;

typedef struct {
    bool is_of_this_boot; /* the claim */
    journal_trace trace;
    bool runner_is_alive;    /* the one whose journal holds the attempt */
    bool journal_is_damaged; /* any that might have held it */
} attempt_evidence;

typedef enum {
    RECOVERY_ADOPT,
    RECOVERY_RECORD,
    RECOVERY_QUEUE_AGAIN,
    RECOVERY_KILL_AND_INTERRUPT,
    RECOVERY_INTERRUPT,
} recovery_action;

recovery_action recovery_rule_decide(const attempt_evidence *evidence);
