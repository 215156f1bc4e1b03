/* An attempt's life, from before its claim until its result is stored: what each event does in each phase. Pure. */
#pragma once

#include <stdbool.h>

typedef enum {
    PHASE_NONE,      /* there is no attempt, or the event cannot happen */
    PHASE_AHEAD,     /* its job is in the queue, and is claimed because it is due to start soon */
    PHASE_ADOPTED,   /* an earlier daemon started it, and it has no worker yet */
    PHASE_CLAIMING,  /* a worker has it, and waits until its claim is on disk */
    PHASE_ACTIVE,    /* a worker has it, and may start it */
    PHASE_ENDED,     /* it has a result, which is to be stored */
    PHASE_RELEASED,  /* its job is in the queue, and its claim is to be given up unless a worker comes first */
    PHASE_POSTPONED, /* its claim is to be given up, and its job is to wait a moment */
    PHASE_DROPPED,   /* its claim is to be given up, and no worker may take it */
    PHASE_CLOSED,    /* all of it is stored */
    PHASE_COUNT,
} attempt_phase;

typedef enum {
    /* From the executor and the worker. */
    ATTEMPT_ASSIGN,
    ATTEMPT_COMPLETE,
    ATTEMPT_HAND_BACK, /* the worker lacks what any job needs */
    ATTEMPT_POSTPONE,  /* the worker has not started it, for a reason of this job's own */
    /* From the store thread. */
    ATTEMPT_CLAIM_STORED,
    ATTEMPT_EXPIRE,   /* no worker came for a claim that was made ahead */
    ATTEMPT_WITHDRAW, /* it changes nothing once the attempt may have started */
    ATTEMPT_SYNC,     /* the database is about to be brought in line with the phase */
    ATTEMPT_CLOSE,
    ATTEMPT_EVENT_COUNT,
} attempt_event;

/* What the database holds of an attempt. It only rises. */
typedef enum {
    CLAIM_NONE,
    CLAIM_INHERITED, /* the claim of an earlier attempt that never started, which this one must renew or give up */
    CLAIM_HELD,
    CLAIM_SHOWN, /* and the job is `running` */
} claim_state;

attempt_phase attempt_phase_after(attempt_phase phase, attempt_event event);

static inline bool attempt_phase_has_worker(attempt_phase phase) {
    return phase == PHASE_CLAIMING || phase == PHASE_ACTIVE;
}
