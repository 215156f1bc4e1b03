#include "daemon/pools/pools.h"

#include "daemon/attempts/attempt.h"
#include "daemon/attempts/hooks.h"
#include "daemon/attempts/worker.h"
#include "daemon/os/loop.h"
#include "daemon/os/process_limit.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <pthread.h>

enum { RETRY_GROWTH_MS = 250 };

/* Other threads read the list, the settings, `paused` and `deleted` under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, pool) pools = TAILQ_HEAD_INITIALIZER(pools);
static bool all_held = true;

pool *pools_next(const pool *previous) {
    pool *next = previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&pools);
    while (next && next->deleted)
        next = TAILQ_NEXT(next, link);
    return next;
}

static pool *find_even_if_deleted(const char *name) {
    pool *self;
    TAILQ_FOREACH (self, &pools, link)
        if (strcmp(self->name, name) == 0)
            break;
    return self;
}

pool *pools_find(const char *name) {
    pool *self = find_even_if_deleted(name);
    return self && !self->deleted ? self : NULL;
}

pool *pools_require(const char *name, problem *why) {
    pool *self = pools_find(name);
    if (self)
        return self;
    text_suggestion suggestion = {.word = name};
    while ((self = pools_next(self)))
        text_suggest(&suggestion, self->name);
    problem_set(why, PROBLEM_NOT_FOUND,
                "there is no pool %s; the nearest is %s, and `jobctl pool set %s size=N` makes it", name,
                suggestion.nearest, name);
    return NULL;
}

static void on_starved(void *owner) {
    loop_set_timer(((pool *)owner)->growth_timer, RETRY_GROWTH_MS);
}

static void retry_growth(evutil_socket_t fd, short what, void *owner) {
    (void)fd, (void)what;
    executor_retry_growth(((pool *)owner)->executor);
}

static bool on_tidy(void *owner) {
    pool *self = owner;
    bool has_hook = self->has_terminated_hook;
    if (has_hook)
        store_wake(&self->tidy_op);
    return !has_hook;
}

static void finish_tidying(void *owner) {
    executor_finish_tidying(((pool *)owner)->executor);
}

static void start_terminated_hook(void *owner, int64_t unused) {
    (void)unused;
    pool *self = owner;
    hook_start(hook_create("onTerminated", &self->settings.on_terminated, self->name, NULL), finish_tidying, self);
}

static store_status tidy(store_op *op) {
    store_defer(start_terminated_hook, NULL, CONTAINER_OF(op, pool, tidy_op), 0);
    return STORE_PARKED;
}

static executor_settings executor_settings_of(const pool_settings *settings) {
    static const rejection_policy policies[] = {[POOL_ABORT] = POLICY_ABORT,
                                                [POOL_CALLER_RUNS] = POLICY_CALLER_RUNS,
                                                [POOL_DISCARD] = POLICY_DISCARD,
                                                [POOL_DISCARD_OLDEST] = POLICY_DISCARD_OLDEST,
                                                [POOL_BLOCK] = POLICY_BLOCK};
    return (executor_settings){.core_size = settings->core_size,
                               .maximum_size = settings->maximum_size,
                               .queue_capacity = settings->queue_capacity,
                               .keep_alive_ms = settings->keep_alive,
                               .core_times_out = settings->core_times_out,
                               .eager = settings->growth == POOL_EAGER,
                               .policy = policies[settings->policy]};
}

static pool *create(const char *name, const executor_settings *sizes) {
    static const executor_callbacks callbacks = {.assigned = attempts_on_assigned,
                                                 .finished = attempts_on_finished,
                                                 .may_grow = process_limit_allows_worker,
                                                 .starved = on_starved,
                                                 .tidy = on_tidy,
                                                 .prepare = worker_prepare,
                                                 .run = worker_run,
                                                 .retired = worker_retire};
    pool *self = memory_zeroed(sizeof *self);
    snprintf(self->name, sizeof self->name, "%s", name);
    fields_init(POOL_FIELDS, &self->overrides);
    self->executor = executor_create(name, sizes, &callbacks, self);
    self->tidy_op.run = tidy;
    self->growth_timer = evtimer_new(loop_base(), retry_growth, self);
    backlog_init_pool(self);
    claim_ahead_init_pool(self);
    executor_pause(self->executor, PAUSED_BY_DAEMON, all_held);
    return self;
}

pool *pools_configure(const char *name, pool_settings *resolved) {
    executor_settings sizes = executor_settings_of(resolved);
    pool *known = find_even_if_deleted(name);
    pool *self = known ? known : create(name, &sizes);
    if (self->deleted) {
        executor_restart(self->executor);
        self->closed = false;
    }
    pthread_mutex_lock(&lock);
    if (!known)
        TAILQ_INSERT_TAIL(&pools, self, link);
    fields_free(POOL_FIELDS, &self->settings);
    self->settings = *resolved;
    self->deleted = false;
    pthread_mutex_unlock(&lock);
    self->has_terminated_hook = resolved->on_terminated.size > 0;
    attempts_release_ahead(self, INT64_MAX); /* they carry the old settings */
    executor_configure(self->executor, &sizes);
    backlog_refill(self);
    return self;
}

void pools_set_paused(pool *self, bool paused) {
    pthread_mutex_lock(&lock);
    self->paused = paused;
    pthread_mutex_unlock(&lock);
    executor_pause(self->executor, PAUSED_BY_USER, paused);
    attempts_release_ahead(self, INT64_MAX);
    backlog_refill(self);
}

void pools_hide(pool *self) {
    self->has_terminated_hook = false;
    self->has_overrides = false;
    fields_free(POOL_FIELDS, &self->overrides);
    executor_shutdown(self->executor);
    executor_finish_tidying(self->executor);
    pools_set_paused(self, false);
    pthread_mutex_lock(&lock);
    self->deleted = true;
    pthread_mutex_unlock(&lock);
    backlog_wake_blocked(self);
}

void pools_hold(bool held) {
    all_held = held;
    pool *self;
    TAILQ_FOREACH (self, &pools, link) {
        executor_pause(self->executor, PAUSED_BY_DAEMON, held);
        attempts_release_ahead(self, INT64_MAX);
        backlog_refill(self);
    }
}

static json_t *counts_to_json(const executor_stats *stats) {
    return json_pack("{sIsIsIsIsIsIsI}", "poolSize", (json_int_t)stats->pool_size, "activeCount",
                     (json_int_t)stats->active_count, "taskCount",
                     (json_int_t)stats->completed_count + stats->active_count + stats->queue_size, "completedTaskCount",
                     (json_int_t)stats->completed_count, "queueSize", (json_int_t)stats->queue_size, "largestPoolSize",
                     (json_int_t)stats->largest_pool_size, "rejectedCount", (json_int_t)stats->rejected_count);
}

static json_t *describe(const pool *self, bool for_owner, executor_stats *sum) {
    executor_stats stats = executor_snapshot(self->executor);
    sum->pool_size += stats.pool_size;
    sum->active_count += stats.active_count;
    sum->completed_count += stats.completed_count;
    sum->queue_size += stats.queue_size;
    sum->largest_pool_size += stats.largest_pool_size;
    sum->rejected_count += stats.rejected_count;
    json_t *object = counts_to_json(&stats);
    json_object_set_new(object, "runState", json_string(executor_state_name(stats.state)));
    json_object_set_new(object, "paused", json_boolean(self->paused));
    for (const field *setting = POOL_FIELDS; setting->name; setting++)
        if (setting->offset != offsetof(pool_settings, size) && (for_owner || !pool_settings_is_hook(setting)))
            json_object_set_new(object, setting->name, field_to_json(setting, &self->settings));
    return object;
}

json_t *pools_stats(const char *name, bool for_owner, problem *why) {
    executor_stats sum = {0};
    json_t *by_name = json_object();
    pthread_mutex_lock(&lock);
    bool known = !name || pools_require(name, why);
    for (pool *self = NULL; (self = pools_next(self));)
        if (!name || strcmp(self->name, name) == 0)
            json_object_set_new(by_name, self->name, describe(self, for_owner, &sum));
    pthread_mutex_unlock(&lock);
    json_t *stats = !known ? NULL : name ? json_copy(json_object_get(by_name, name)) : counts_to_json(&sum);
    json_object_set_new(stats, "pools", by_name); /* which frees it when there are no stats */
    return stats;
}
