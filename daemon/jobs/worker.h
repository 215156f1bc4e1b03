/* What a pool's worker does with an attempt: the executor's callbacks that run on the worker's own thread. */
#pragma once

#include "daemon/executor/executor.h"
#include "daemon/store/job_rows.h"

void worker_prepare(void *owner, void **local);
task_outcome worker_run(void *owner, void *assigned, void **local);
void worker_retire(void *owner, void *local);

/* The result of an attempt whose outcome cannot be known. Any thread that may block. */
attempt_result worker_interrupted_result(int64_t job, int64_t attempt, int64_t output_limit, int64_t started_at,
                                         const char *reason);
