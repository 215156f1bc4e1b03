#include "daemon/pools/claim_estimate.h"

#include "daemon/store/store.h"

#include <stdatomic.h>
#include <sys/param.h>

enum { LEAST_HORIZON_US = 16000, LONGEST_SHORT_JOB_US = 20000, STREAK_BEFORE_CLAIMING = 4 };

typedef struct {
    atomic_int_fast64_t typical_us;
    atomic_int_fast64_t short_streak;
    atomic_size_t low_water;
} estimate;

static pool_observer observer = {.part_size = sizeof(estimate)};

static estimate *estimate_of(const pool *home) {
    return pool_part(home, &observer);
}

void claim_estimate_init(void) {
    pool_add_observer(&observer);
}

/* What the claims must still cover when the next commit is asked for: that may have to wait for one under way. */
static int64_t reserve_us(void) {
    return MAX(LEAST_HORIZON_US / 4, store_commit_time_us() * 5 / 2);
}

int64_t claim_estimate_horizon_us(void) {
    return MAX(LEAST_HORIZON_US, 2 * reserve_us());
}

void claim_estimate_reset(const pool *home) {
    estimate_of(home)->short_streak = 0;
}

void claim_estimate_note_duration(const pool *home, int64_t microseconds) {
    estimate *self = estimate_of(home);
    if (microseconds > LONGEST_SHORT_JOB_US) {
        claim_estimate_reset(home);
        return;
    }
    int64_t streak = ++self->short_streak;
    self->typical_us += (microseconds - self->typical_us) / MIN(streak, 16);
}

bool claim_estimate_expects_short_jobs(const pool *home) {
    return estimate_of(home)->short_streak >= STREAK_BEFORE_CLAIMING;
}

size_t claim_estimate_count(const pool *home) {
    const estimate *self = estimate_of(home);
    int64_t due =
        executor_snapshot(pool_executor(home)).active_count * claim_estimate_horizon_us() / MAX(self->typical_us, 1);
    /* The streak bounds it too, so that a few quick jobs do not vouch for hundreds. */
    return (size_t)MIN(MIN(due, self->short_streak), MOST_CLAIMS_AHEAD);
}

void claim_estimate_note_claims(const pool *home, size_t count) {
    estimate_of(home)->low_water = count * (size_t)reserve_us() / (size_t)claim_estimate_horizon_us();
}

bool claim_estimate_runs_low(const pool *home, size_t claims_left) {
    return claims_left < estimate_of(home)->low_water;
}
