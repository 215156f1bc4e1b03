/* Jobs that wait for a time or for room in their pool, and submits that a full pool holds up. The jobs are found
 * through the database's indexes, and take no memory. Store thread only. */
#pragma once

#include "daemon/store/store.h"

struct pool;

/* Part of a request that waits for room. All zero to begin with. */
typedef struct blocked_submit {
    store_op *op;
    struct pool *pool; /* NULL unless it is in line */
    TAILQ_ENTRY(blocked_submit) link;
} blocked_submit;

typedef struct {
    store_op refill_op;
    bool has_jobs; /* it may be true with none left, but is never false with some */
    TAILQ_HEAD(, blocked_submit) blocked;
} pool_backlog;

void backlog_init(void);
void backlog_init_pool(struct pool *self);

/* The wall clock has jumped by `step`, or by an unknown amount for 0. Jobs that wait for a duration keep what was left
 * of it, and at most the whole. */
void backlog_follow_clock(int64_t step);

/* A job has begun to wait until this time on the wall clock. */
void backlog_note_time(int64_t ready_at);

/* The pool may have room: admit waiting jobs, then let the first blocked submit try again. */
void backlog_refill(struct pool *self);

/* The same from any thread, for a worker that comes free with no result to store. */
void backlog_note_free_worker(struct pool *self);

/* Whether jobs or earlier submits are ahead of this one. */
bool backlog_is_ahead_of(const struct pool *self, const blocked_submit *request);
void backlog_block(struct pool *self, blocked_submit *request);
void backlog_unblock(blocked_submit *request);

/* The pool takes no more jobs, and they must hear of it. */
void backlog_wake_blocked(struct pool *self);
