/* A job's life: what each event does to a job in each state. Pure functions. The same table gives the diagram in
 * docs/jobs.md, and the changes of state that a cluster's database accepts. */
#pragma once

#include "daemon/model/job.h"

typedef enum {
    JOB_EVENT_SUBMIT,
    JOB_EVENT_DISCARD,
    JOB_EVENT_ADVANCE, /* what it waits for may have changed; a queued job must be out of its queue */
    JOB_EVENT_TURN,    /* it was in line, and the queue has room or a worker has taken it */
    JOB_EVENT_START,
    JOB_EVENT_UNSTART,  /* the attempt that it was shown as running did not start after all */
    JOB_EVENT_POSTPONE, /* it cannot start just now, for a reason that other jobs do not share */
    JOB_EVENT_FINISH,
    JOB_EVENT_CANCEL, /* no attempt is under way, and it is out of its queue */
    JOB_EVENT_STOP,   /* a cancel while an attempt is under way */
    JOB_EVENT_RETRY,
    JOB_EVENT_REVIVE,     /* the job that it was skipped for is being retried */
    JOB_EVENT_CLOCK_STEP, /* only for a job whose time follows from a delay */
    JOB_EVENT_DOUBT,      /* it may have started in commits that were lost */
    JOB_EVENT_COUNT,
} job_event;

typedef enum {
    PARENTS_SUCCEEDED, /* they have all ended as it needs */
    PARENTS_UNFINISHED,
    PARENTS_FAILED,       /* one in `after` did not succeed */
    PARENTS_NEED_NOTHING, /* they have all ended, and none in `afterFailure` has failed */
} parents_state;

typedef struct {
    int64_t now;
    parents_state parents;
    int64_t queue_wait; /* WAITS_FOR_ROOM or WAITS_FOR_TURN, if the queue has not taken it */
    bool is_pool_closed;
    bool has_new_time;    /* so it may no longer be ready */
    bool has_new_parents; /* which even a job that has started must wait for */
    bool is_doomed;       /* a cancel of many jobs has yet to reach it */
    /* For JOB_EVENT_START. */
    int64_t attempt;
    int64_t started_at;
    /* For JOB_EVENT_FINISH. With JOB_EVENT_START it says that the finish follows at once, so no write is needed. */
    const attempt_result *result;
    /* For JOB_EVENT_CLOCK_STEP; 0 if it is not known. */
    int64_t clock_step;
} job_facts;

/* What must be done for the new row to hold. */
enum {
    EFFECT_WRITE = 1,
    EFFECT_ENQUEUE = 2, /* if the queue does not take it, take the step again with that fact */
    EFFECT_ARCHIVE = 4, /* keep the result in `archived` as an earlier attempt */
    EFFECT_STOP_ATTEMPT = 8,
};

typedef struct {
    job_row job;
    unsigned effects;
    const attempt_result *archived; /* it points into the old row or the facts */
} job_transition;

/* False if the event cannot happen to a job in that state. */
bool job_step(const job_row *job, job_event event, const job_facts *facts, job_transition *out);

/* A notice's delays double up to an hour, and come to a day. */
enum { NOTICE_FIRST_DELAY_MS = 2000, NOTICE_LONGEST_DELAY_MS = 3600 * 1000, NOTICE_RETRIES = 34, NOTICES_AT_ONCE = 4 };

/* Whether JOB_EVENT_SUBMIT would offer this new job to its queue. */
bool job_is_ready(const job_row *job, const job_facts *facts);

/* One row for each event. The sets of states may hold JOB_NEW. */
typedef struct {
    const char *description;
    unsigned from;
    unsigned to;
    void (*apply)(job_transition *next, const job_row *before, const job_facts *facts);
} job_rule;

extern const job_rule JOB_LIFE[JOB_EVENT_COUNT];

/* Whether some event leads from one state to the other. */
bool job_life_allows(int64_t from, int64_t to);
