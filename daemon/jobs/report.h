/* Jobs as clients and hooks see them. Store thread only; results are new references. */
#pragma once

#include "daemon/store/job_rows.h"

enum { REPORT_ATTEMPTS = 1, REPORT_ENV_AND_INPUT = 2 };

json_t *report_job(const job_row *job, unsigned details);

/* The `submit` request that would make the job again. */
json_t *report_request(const job_spec *spec);

/* Loads a job that the user may see; UNSET sees all. Another user's job looks like none. */
bool report_load_visible(int64_t id, int64_t uid, job_row *job, problem *why);
void report_missing_job(int64_t id, problem *why);
