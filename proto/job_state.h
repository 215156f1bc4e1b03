/* A job's states, and the rules for moving between them. Pure functions. */
#pragma once

#include "proto/base/problem.h"

#include <stdint.h>

/* The numbers are stored in the database. */
typedef enum {
    JOB_WAITING,
    JOB_QUEUED,
    JOB_RUNNING,
    JOB_SUCCEEDED,
    JOB_FAILED,
    JOB_TIMED_OUT,
    JOB_CANCELLED,
    JOB_DISCARDED,
    JOB_SKIPPED,
    JOB_INTERRUPTED,
    JOB_STATE_COUNT,
} job_state;

/* Sets of states, one bit each. */
#define STATE_BIT(state) (1U << (state))
#define ALL_STATES (STATE_BIT(JOB_STATE_COUNT) - 1)
#define UNFINISHED_STATES (STATE_BIT(JOB_WAITING) | STATE_BIT(JOB_QUEUED) | STATE_BIT(JOB_RUNNING))
#define ENDED_STATES (ALL_STATES & ~UNFINISHED_STATES)
#define FAILURE_STATES (STATE_BIT(JOB_FAILED) | STATE_BIT(JOB_TIMED_OUT) | STATE_BIT(JOB_INTERRUPTED))

extern const char *const JOB_STATE_NAMES[];

/* JOB_STATE_COUNT for a name that is no state. */
job_state job_state_from_name(const char *name);

/* Reads names with commas between as a set. */
bool job_states_parse(const char *names, unsigned *states, problem *why);

/* A new object, with a count for each state. */
json_t *job_state_counts_to_json(const int64_t counts[JOB_STATE_COUNT]);

static inline bool job_state_in(int64_t state, unsigned states) {
    return (STATE_BIT(state) & states) != 0;
}

static inline bool job_state_has_ended(int64_t state) {
    return state >= JOB_SUCCEEDED;
}

/* The wait before the next attempt, after `attempts` in a row have ended as `outcome`; UNSET if there is none. */
int64_t job_retry_delay(job_state outcome, int64_t attempts, int64_t retries, int64_t first_delay);
