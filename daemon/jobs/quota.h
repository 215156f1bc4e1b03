/* The limit on each user's unfinished jobs, which spares the daemon's owner. Store thread, inside a transaction. */
#pragma once

#include "proto/base/problem.h"

#include <stdint.h>

bool quota_check(int64_t uid, int64_t more_jobs, problem *why);

/* After the change has been written. */
void quota_count(int64_t uid, int change);
