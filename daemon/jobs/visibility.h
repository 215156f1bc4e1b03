/* Which jobs a user may see. Another user's job looks like none. Store thread only. */
#pragma once

#include "daemon/store/job_rows.h"

/* A `viewer` of UNSET sees all. */
bool visibility_load_job(int64_t id, int64_t viewer, job_row *job, problem *why);
void visibility_report_missing(int64_t id, problem *why);
