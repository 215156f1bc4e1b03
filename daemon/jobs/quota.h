/* The limit on each user's unfinished jobs, which spares the daemon's owner. Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/lifecycle.h"

bool quota_check(int64_t uid, int64_t more_jobs, problem *why);

job_observer quota_observe;
