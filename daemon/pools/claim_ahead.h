/* While a pool's jobs are short, claims those that are due within a few milliseconds, so that no sync stands between
 * two jobs. A power cut makes every claimed job `interrupted`, so claims that go unused are given up again. */
#pragma once

#include "daemon/store/store.h"

#include <stdatomic.h>
#include <stddef.h>

struct pool;

typedef struct {
    /* Under the lock of attempts.c. */
    TAILQ_HEAD(, attempt) claims; /* the oldest first */
    size_t claim_count;
    /* Written under that lock, or by the store thread. */
    atomic_int_fast64_t typical_us;
    atomic_int_fast64_t short_streak;
    atomic_size_t low_water;
    /* The store thread's. */
    store_op top_up_op;
    store_op expiry_op;
    struct event *expiry_timer;
} pool_lookahead;

void claim_ahead_init_pool(struct pool *self);

/* Under the lock of attempts.c. */
void claim_ahead_note_duration(struct pool *self, int64_t microseconds);
bool claim_ahead_runs_low(const struct pool *self);

/* Store thread: claims more in the transaction in progress. */
void claim_ahead_top_up(struct pool *self);
