/* Puts jobs into their pool's executor and takes them out, so that a rollback undoes it. No row is changed here. Store
 * thread, inside a transaction. */
#pragma once

#include "daemon/pools/pool.h"

/* False if the pool has no room. Its policy does not apply. */
bool queueing_offer(const job_row *job);

/* With the pool's policy. After SUBMIT_DISPLACED, the caller discards the job `displaced`. */
submit_result queueing_submit(const job_row *job, int64_t *displaced);

/* For a queued or running job. False if an attempt is under way; else the job is in no queue now. */
bool queueing_withdraw(const job_row *job);
