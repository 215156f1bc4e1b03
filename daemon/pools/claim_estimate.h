/* How many of a pool's queued jobs are worth claiming ahead: while its jobs are short, those that are due to start
 * within a few milliseconds. Store thread, unless said otherwise. */
#pragma once

#include "daemon/pools/pool.h"

enum { MOST_CLAIMS_AHEAD = 512 };

/* Main thread, before the first pool is made. */
void claim_estimate_init(void);

/* Any thread, one at a time. The second is for anything that shows the estimate to be wrong. */
void claim_estimate_note_duration(const pool *home, int64_t microseconds);
void claim_estimate_reset(const pool *home);

bool claim_estimate_expects_short_jobs(const pool *home);
size_t claim_estimate_count(const pool *home);

/* How far claims reach into the future. */
int64_t claim_estimate_horizon_us(void);

/* So many jobs have been claimed just now. */
void claim_estimate_note_claims(const pool *home, size_t count);

/* Any thread. Whether so few are left that the next commit must not wait. */
bool claim_estimate_runs_low(const pool *home, size_t claims_left);
