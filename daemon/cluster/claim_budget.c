#include "daemon/cluster/claim_budget.h"

#include "conf/calendar/schedule_rule.h"
#include "daemon/cluster/agent.h"
#include "daemon/cluster/claims.h"
#include "daemon/model/job_life.h"
#include "daemon/os/accounts.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/frame.h"

#include <sys/param.h>

enum {
    LONGEST_SHORT_JOB_MS = 20,
    HORIZON_MS = 25, /* claims are made ahead only for jobs that are due to start within it */
    STREAK_BEFORE_AHEAD = 4,
    MOST_AHEAD = 64,
    MOST_AT_ONCE = 128,
    PAUSE_AFTER_REFUSAL_MS = 1000,
};

typedef struct {
    char name[LONGEST_NAME + 1];
    int64_t short_streak;
    double typical_ms;
    int64_t paused_until;
} pool_timing;

static pool_timing *timing_of(const char *pool) {
    static pool_timing *timings;
    static size_t count;
    for (size_t i = 0; i < count; i++)
        if (strcmp(timings[i].name, pool) == 0)
            return &timings[i];
    timings = memory_grow(timings, count, sizeof *timings);
    timings[count] = (pool_timing){0};
    snprintf(timings[count].name, sizeof timings->name, "%s", pool);
    return &timings[count++];
}

bool claim_budget_allows_user(const char *name) {
    const account *own = account_of_owner();
    if (strcmp(name, NOTIFIERS_USER) == 0)
        return true;
    if (strcmp(name, own->name) == 0)
        return own->uid != 0 || agent.allows_root == true;
    account found = {0};
    /* The name of a uid that has no account elsewhere is its number, which may be anyone's here. */
    bool is_allowed = own->uid == 0 && account_find_named(name, &found) == ACCOUNT_FOUND &&
                      strcmp(found.name, name) == 0 && (found.uid != 0 || agent.allows_root == true);
    account_free(&found);
    return is_allowed;
}

json_t *claim_budget_filter_users(const json_t *names, bool are_allowed) {
    json_t *chosen = json_array();
    size_t index;
    json_t *name;
    json_array_foreach (names, index, name)
        if (claim_budget_allows_user(json_string_value(name)) == are_allowed)
            json_array_append(chosen, name);
    return chosen;
}

bool claim_budget_is_shared(const char *pool) {
    return strcmp(pool, CRON_POOL) != 0 && strcmp(pool, WIDE_POOL) != 0;
}

static int64_t limit_at(const json_t *pool, const char *key) {
    return json_is_integer(json_object_get(pool, key)) ? integer_at(pool, key) : INT32_MAX;
}

int64_t claim_budget_workers(const json_t *pool) {
    if (has_text(pool, "growth", "eager") || !limit_at(pool, "queueCapacity"))
        return limit_at(pool, "maximumPoolSize");
    return MIN(limit_at(pool, "maximumPoolSize"),
               MAX(1, MAX(integer_at(pool, "corePoolSize"), integer_at(pool, "poolSize"))));
}

static int64_t ahead_of(const char *name, const json_t *pool) {
    const pool_timing *self = timing_of(name);
    if (self->short_streak < STREAK_BEFORE_AHEAD)
        return 0;
    int64_t due = (int64_t)((double)claim_budget_workers(pool) * HORIZON_MS / MAX(self->typical_ms, 0.5));
    return MIN(MIN(due, self->short_streak), MIN(MOST_AHEAD, limit_at(pool, "queueCapacity")));
}

/* Jobs that wait for room are not in the daemon's figures, and nor are claims that it has yet to get. */
static int64_t load_of(const char *name, const json_t *pool) {
    int64_t own = 0;
    EACH_CLAIM (each)
        own += !each->has_ended && has_text(each->about, "pool", name);
    return MAX(own, integer_at(pool, "activeCount") + integer_at(pool, "queueSize"));
}

static void add_wish(json_t *wants, const char *pool, int64_t free_workers, int64_t ahead) {
    json_int_t most = MIN(free_workers + ahead, MOST_AT_ONCE);
    if (most > 0)
        json_object_set_new(wants, pool, json_pack("{sIsI}", "most", most, "now", MAX(0, MIN(most, free_workers))));
}

json_t *claim_budget_by_pool(json_t *pools) {
    json_t *wants = json_object();
    const char *name;
    const json_t *pool;
    json_object_foreach (pools, name, pool) {
        if (!claim_budget_is_shared(name) || is_true_at(pool, "paused") || !has_text(pool, "runState", "RUNNING") ||
            clock_steady_ms() < timing_of(name)->paused_until)
            continue;
        add_wish(wants, name, claim_budget_workers(pool) - load_of(name, pool), ahead_of(name, pool));
    }
    return wants;
}

void claim_budget_add_notices(json_t *wants) {
    if (clock_steady_ms() >= timing_of(NOTICE_POOL)->paused_until)
        add_wish(wants, NOTICE_POOL, NOTICES_AT_ONCE - load_of(NOTICE_POOL, NULL), 0);
}

bool claim_budget_has_enough_ahead(json_t *pools) {
    EACH_CLAIM (each) {
        const char *name = text_at(each->about, "pool");
        const json_t *pool = json_object_get(pools, name);
        if (each->has_ended &&
            (!pool || 2 * integer_at(pool, "queueSize") <= MAX(ahead_of(name, pool), 1) || !ahead_of(name, pool)))
            return false;
    }
    return true;
}

void claim_budget_note_duration(const char *pool, int64_t milliseconds) {
    pool_timing *self = timing_of(pool);
    self->short_streak = milliseconds > LONGEST_SHORT_JOB_MS ? 0 : self->short_streak + 1;
    if (self->short_streak)
        self->typical_ms += ((double)milliseconds - self->typical_ms) / (double)MIN(self->short_streak, 16);
}

void claim_budget_note_release(const char *pool, bool was_refused) {
    pool_timing *self = timing_of(pool);
    self->short_streak = 0;
    if (was_refused)
        self->paused_until = clock_steady_ms() + PAUSE_AFTER_REFUSAL_MS;
}
