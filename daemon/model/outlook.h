/* Questions about the queues that change nothing: what may come next, and what cannot. Not locked. */
#pragma once

#include "daemon/model/queues.h"

/* Every resource that some queued task wants. */
resource_set outlook_wanted(const scheduler *self);

/* Adds up to `most` tasks that are likely to follow the pool's latest. */
void outlook_guess_next(scheduler *self, const scheduler_pool *pool, size_t most, task_queue *out);

/* Whether a task with this demand could start in the pool, were it not for the jobs for which `is_stuck`: for what they
 * hold, or since they fill a cap on its user. */
typedef bool job_predicate(int64_t job, void *context);
bool outlook_is_held_up_by(scheduler *self, const scheduler_pool *pool, const buffer *demand, job_predicate *is_stuck,
                           void *context);
