/* A job as the daemon sees it. It owns no memory. A value that is absent or unknown is UNSET. */
#pragma once

#include "proto/job_spec.h"
#include "proto/job_state.h"

/* The state of a job that is not stored yet. */
#define JOB_NEW JOB_STATE_COUNT

/* What has made a job, where no client has. A schedule's origin is that of its jobs. The numbers are stored. */
enum { ORIGIN_ADDED = 1, ORIGIN_CONFIG, ORIGIN_CRONTAB, ORIGIN_NOTICE };

/* Why a job is `waiting`. The numbers are stored. */
enum {
    WAITS_FOR_NOTHING,
    WAITS_FOR_JOBS,
    WAITS_FOR_TIME,
    WAITS_FOR_ROOM,
    WAITS_FOR_TURN, /* it is held back and its queue is full, yet the executor has it in line; users see `room` */
    WAITS_FOR_RESUME,
    WAIT_REASON_COUNT,
};
extern const char *const WAIT_REASON_NAMES[WAIT_REASON_COUNT];

typedef struct {
    int64_t outcome; /* a job_state, once the attempt has ended */
    int64_t started_at;
    int64_t finished_at; /* in a job's row, also when it ended without an attempt */
    int64_t exit_code;
    int64_t signal;
    int64_t cpu_us;
    int64_t max_rss;
    int64_t length[2]; /* of stdout and stderr, as the job wrote them */
    int64_t output_lost;
    int64_t leftovers_killed;
    int64_t out_of_memory; /* true or UNSET */
    char error[256];
} attempt_result;

extern const attempt_result NO_RESULT;

typedef struct {
    int64_t id;
    int64_t state;
    int64_t attempt;         /* how many have started */
    int64_t attempts_before; /* those before the last `retry`, which do not count against `retries` */
    int64_t waits_for;
    int64_t ready_at; /* once it is queued: when that was, or UNSET if at its submission */
    int64_t cancel_requested;
    int64_t bytes; /* of output, in all its attempts */
    int64_t paused;
    attempt_result last;
    /* The rest changes only by `update` and `first`. */
    char pool[LONGEST_NAME + 1];
    int64_t uid;
    int64_t priority;
    int64_t newest_first; /* its lead; see task_make */
    int64_t parent;       /* the job that submitted it */
    int64_t submitted_at;
    int64_t retries;
    int64_t retry_delay;
    int64_t delay;
    int64_t output_limit;
    int64_t has_after;         /* how many ids it has in the three fields; in older rows just 1 */
    int64_t after_kinds;       /* the bits of afterAny and afterFailure, if it has those */
    int64_t has_past_settings; /* an `update` has come after one of its attempts */
    int64_t retry_at;          /* a time that it was given after its end, to which a `retry` keeps; or 0 */
    int64_t has_demand;        /* a batch, or needs or locks of its own */
    int64_t origin;            /* ORIGIN_*, or 0 */
    int64_t notifies;          /* it has targets in `notify` */
} job_row;

static inline bool job_is_notice(const job_row *job) {
    return job->origin == ORIGIN_NOTICE;
}

static inline int64_t job_queued_at(const job_row *job) {
    return job->ready_at > job->submitted_at ? job->ready_at : job->submitted_at;
}

static inline bool job_waits_for_room(const job_row *job) {
    return job->waits_for == WAITS_FOR_ROOM || job->waits_for == WAITS_FOR_TURN;
}

/* Whether an attempt has started since its submission or its last `retry`. */
static inline bool job_has_started(const job_row *job) {
    return job->attempt > job->attempts_before;
}

/* Whether it goes on, whatever becomes of its parents. An attempt that is not known to have begun, as after a loss of
 * state, does not earn that. */
static inline bool job_is_past_its_parents(const job_row *job) {
    if (job->state == JOB_RUNNING)
        return job->last.started_at != UNSET;
    return job_has_started(job) && !job_state_has_ended(job->state) && job->waits_for != WAITS_FOR_JOBS;
}

/* The rule that the row breaks, or NULL. */
const char *job_find_broken_rule(const job_row *job);
