/* Says in words why a job has not started. Store thread only. */
#pragma once

#include "daemon/model/job.h"

#include <jansson.h>

/* A new string; null unless the job is waiting, queued or skipped. It names no job of another user. */
json_t *reasons_describe(const job_row *job);
