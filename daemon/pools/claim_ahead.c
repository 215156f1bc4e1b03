#include "daemon/pools/claim_ahead.h"

#include "daemon/attempts/attempt.h"
#include "daemon/os/loop.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <sys/param.h>

enum {
    LEAST_HORIZON_US = 16000,
    LONGEST_SHORT_JOB_US = 20000,
    STREAK_BEFORE_CLAIMING = 4,
    MOST_CLAIMS = 512,
};

/* What the claims must still cover when the next commit is asked for: that may have to wait for one under way. */
static int64_t reserve_us(void) {
    return MAX(LEAST_HORIZON_US / 4, store_commit_time_us() * 5 / 2);
}

static int64_t horizon_us(void) {
    return MAX(LEAST_HORIZON_US, 2 * reserve_us());
}

void claim_ahead_note_duration(pool *self, int64_t microseconds) {
    pool_lookahead *lookahead = &self->lookahead;
    if (microseconds > LONGEST_SHORT_JOB_US) {
        lookahead->short_streak = 0;
        return;
    }
    int64_t streak = ++lookahead->short_streak;
    lookahead->typical_us += (microseconds - lookahead->typical_us) / MIN(streak, 16);
}

bool claim_ahead_runs_low(const pool *self) {
    return self->lookahead.claim_count < self->lookahead.low_water;
}

static store_status expire(store_op *op) {
    pool *self = CONTAINER_OF(op, pool, lookahead.expiry_op);
    if (attempts_release_ahead(self, clock_steady_us() - 2 * horizon_us()))
        loop_set_timer(self->lookahead.expiry_timer, horizon_us() / 1000);
    return STORE_PARKED;
}

static store_status top_up(store_op *op) {
    pool *self = CONTAINER_OF(op, pool, lookahead.top_up_op);
    pool_lookahead *lookahead = &self->lookahead;
    int64_t due = executor_snapshot(self->executor).active_count * horizon_us() / MAX(lookahead->typical_us, 1);
    /* The streak bounds it too, so that a few quick jobs do not vouch for hundreds. */
    task next[MOST_CLAIMS];
    size_t count = executor_peek(self->executor, next, (size_t)MIN(MIN(due, lookahead->short_streak), MOST_CLAIMS));
    lookahead->low_water = count * (size_t)reserve_us() / (size_t)horizon_us();
    attempts_claim_ahead(self, next, count);
    /* While claims are made this comes before the timer, which then never wakes the event loop. */
    expire(&lookahead->expiry_op);
    return STORE_PARKED;
}

void claim_ahead_top_up(pool *self) {
    if (self->lookahead.short_streak >= STREAK_BEFORE_CLAIMING)
        store_wake(&self->lookahead.top_up_op);
}

void claim_ahead_init_pool(pool *self) {
    pool_lookahead *lookahead = &self->lookahead;
    TAILQ_INIT(&lookahead->claims);
    lookahead->top_up_op.run = top_up;
    lookahead->expiry_op.run = expire;
    lookahead->expiry_timer = evtimer_new(loop_base(), store_wake_on_timer, &lookahead->expiry_op);
}
