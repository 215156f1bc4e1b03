/* Puts jobs into their pool's executor and takes them out, so that a rollback undoes it. No row is changed here. Store
 * thread, inside a transaction. */
#pragma once

#include "daemon/pools/pool.h"

/* SUBMIT_ACCEPTED, SUBMIT_IN_LINE or SUBMIT_NO_ROOM: the pool's policy does not apply. */
submit_result queueing_offer(pool *home, const job_row *job, const buffer *demand, bool can_wait);
submit_result queueing_offer_stored(const job_row *job);
/* If the queue has room, loads the first job in line, which counts as queued from now on. */
bool queueing_promote(pool *home, job_row *job);
/* With the pool's policy. After SUBMIT_DISPLACED, the caller discards the job `displaced`. */
submit_result queueing_submit(pool *home, const job_row *job, const buffer *demand, int64_t *displaced);

/* What a job waits for after that answer. */
static inline int64_t queueing_wait_after(submit_result result) {
    return result == SUBMIT_NO_ROOM ? WAITS_FOR_ROOM : result == SUBMIT_IN_LINE ? WAITS_FOR_TURN : WAITS_FOR_NOTHING;
}

/* For a job that is queued, running, or waits for its turn. False if an attempt is under way; else the job is in no
 * queue now. */
bool queueing_withdraw(const job_row *job);
/* Takes out whatever is left. */
void queueing_clear(pool *home);
