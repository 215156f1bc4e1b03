/* What a pool's worker does with an attempt: the executor's callbacks that run on the worker's own thread. */
#pragma once

#include "daemon/executor/executor.h"
#include "daemon/store/job_rows.h"

void worker_prepare(void *owner, void **local);
task_outcome worker_run(void *owner, void *assigned, void **local);
void worker_retire(void *owner, void *local);

/* Adds what the files hold to the result of an interrupted attempt whose processes are gone. Any thread that may block.
 */
void worker_salvage_output(attempt_result *result, int64_t job, int64_t attempt, int64_t output_limit);
