#include "daemon/attempts/claim_ahead.h"

#include "daemon/attempts/attempt.h"
#include "daemon/os/loop.h"
#include "daemon/pools/claim_estimate.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

typedef struct {
    pool *pool;
    store_op top_up_op;
    store_op expiry_op;
    struct event *expiry_timer;
} claimer;

static store_status expire(store_op *op) {
    claimer *self = CONTAINER_OF(op, claimer, expiry_op);
    int64_t horizon_us = claim_estimate_horizon_us();
    if (attempts_expire_ahead(self->pool, clock_steady_us() - 2 * horizon_us))
        loop_set_timer(self->expiry_timer, horizon_us / 1000);
    return STORE_PARKED;
}

static store_status top_up(store_op *op) {
    claimer *self = CONTAINER_OF(op, claimer, top_up_op);
    task next[MOST_CLAIMS_AHEAD];
    size_t count = executor_peek(pool_executor(self->pool), next, claim_estimate_count(self->pool));
    claim_estimate_note_claims(self->pool, count);
    attempts_claim_ahead(self->pool, next, count);
    /* While claims are made this comes before the timer, which then never wakes the event loop. */
    return expire(&self->expiry_op);
}

static void on_pool_event(pool *subject, void *part, pool_event event) {
    claimer *self = part;
    if (event == POOL_CREATED) {
        *self = (claimer){subject, {.run = top_up}, {.run = expire}, NULL};
        self->expiry_timer = evtimer_new(loop_base(), store_wake_on_timer, &self->expiry_op);
    } else if (event == POOL_FREED) {
        event_free(self->expiry_timer);
        store_cancel(&self->top_up_op);
        store_cancel(&self->expiry_op);
    }
}

static pool_observer observer = {.notify = on_pool_event, .part_size = sizeof(claimer)};

void claim_ahead_init(void) {
    claim_estimate_init();
    pool_add_observer(&observer);
}

void claim_ahead_top_up(pool *home) {
    if (claim_estimate_expects_short_jobs(home))
        store_wake(&((claimer *)pool_part(home, &observer))->top_up_op);
}
