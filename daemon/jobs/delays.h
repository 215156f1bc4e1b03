/* Jobs that wait for a time. They are found through an index of the database, and take no memory. Store thread, inside
 * a transaction. */
#pragma once

#include "daemon/jobs/lifecycle.h"

/* Main thread. */
void delays_init(void);

/* The wall clock has jumped by `step`, or by an unknown amount for 0. */
void delays_follow_clock(int64_t step);

job_observer delays_observe;
