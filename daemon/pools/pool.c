#include "daemon/pools/pool.h"

#include "daemon/os/blocking.h"
#include "daemon/os/log.h"
#include "daemon/os/loop.h"
#include "daemon/os/process_limit.h"
#include "daemon/pools/resources.h"
#include "daemon/store/store.h"
#include "proto/base/memory.h"
#include "proto/job_spec.h"
#include "proto/needs.h"

#include <pthread.h>
#include <stdatomic.h>

enum { RETRY_GROWTH_MS = 250, MOST_OBSERVERS = 12 };

typedef struct {
    pool_settings resolved;
    pool_settings overrides;
    bool has_overrides;
} pool_config;

struct pool {
    char name[LONGEST_NAME + 1];
    executor *executor;
    pool_config *config; /* other threads read it under the lock */
    atomic_uint pause_reasons;
    atomic_bool has_terminated_hook;
    atomic_int references;
    bool is_retired;
    struct event *growth_timer;
    blocking_task join_task;
    store_op free_op;
    void *parts[MOST_OBSERVERS];
};

static pthread_mutex_t config_lock = PTHREAD_MUTEX_INITIALIZER;
static const pool_observer *observers[MOST_OBSERVERS];
static size_t observer_count;
static executor_callbacks callbacks;

void pool_add_observer(pool_observer *observer) {
    INVARIANT(observer_count < MOST_OBSERVERS);
    observer->index = observer_count;
    observers[observer_count++] = observer;
}

void pool_notify(pool *self, pool_event event) {
    for (size_t i = 0; i < observer_count; i++)
        if (observers[i]->notify)
            observers[i]->notify(self, self->parts[i], event);
}

void *pool_part(const pool *self, const pool_observer *observer) {
    return self->parts[observer->index];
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
        pool_notify(self, POOL_TIDYING);
    return !has_hook;
}

void pool_set_worker_callbacks(const executor_callbacks *workers) {
    callbacks = *workers;
    callbacks.may_grow = process_limit_allows_worker;
    callbacks.starved = on_starved;
    callbacks.tidy = on_tidy;
}

static executor_settings executor_settings_of(const pool *self, const pool_settings *settings) {
    static const rejection_policy policies[] = {[POOL_ABORT] = POLICY_ABORT,
                                                [POOL_CALLER_RUNS] = POLICY_CALLER_RUNS,
                                                [POOL_DISCARD] = POLICY_DISCARD,
                                                [POOL_DISCARD_OLDEST] = POLICY_DISCARD_OLDEST,
                                                [POOL_BLOCK] = POLICY_BLOCK};
    bool is_single = settings->type == POOL_SINGLE || settings->type == POOL_SINGLE_SCHEDULED;
    return (executor_settings){.core_size = settings->core_size,
                               .maximum_size = settings->maximum_size,
                               .queue_capacity = settings->queue_capacity,
                               .keep_alive_ms = settings->keep_alive,
                               .core_times_out = settings->core_times_out,
                               .eager = settings->growth == POOL_EAGER,
                               .policy = policies[settings->policy],
                               .is_strict = is_single && settings->order == POOL_BY_AGE,
                               .takes_turns = settings->order == POOL_BY_TURNS,
                               .most_for_each_user =
                                   settings->most_running_per_user == UNBOUNDED ? 0 : settings->most_running_per_user,
                               .needs = settings->needs.data,
                               .implies_cpu = settings->has_preset_size && strcmp(self->name, DEFAULT_POOL) == 0 &&
                                              needs_amount(settings->needs.data, CPUS) == UNSET};
}

static pool_config *create_config(pool_settings *resolved, const pool_settings *overrides) {
    pool_config *config = memory_zeroed(sizeof *config);
    *config = (pool_config){.resolved = *resolved, .has_overrides = overrides != NULL};
    fields_init(POOL_FIELDS, &config->overrides);
    if (overrides)
        fields_copy_missing(POOL_FIELDS, &config->overrides, overrides);
    return config;
}

static void free_config(pool_config *config) {
    fields_free(POOL_FIELDS, &config->resolved);
    fields_free(POOL_FIELDS, &config->overrides);
    free(config);
}

pool *pool_create(const char *name, const pool_settings *resolved) {
    pool_settings copy = {.has_preset_size = resolved->has_preset_size};
    fields_init(POOL_FIELDS, &copy);
    fields_copy_missing(POOL_FIELDS, &copy, resolved);
    pool *self = memory_zeroed(sizeof *self);
    snprintf(self->name, sizeof self->name, "%s", name);
    self->references = 1;
    self->config = create_config(&copy, NULL);
    executor_settings sizes = executor_settings_of(self, resolved);
    self->executor = executor_create(name, &sizes, &callbacks, self);
    self->growth_timer = evtimer_new(loop_base(), retry_growth, self);
    for (size_t i = 0; i < observer_count; i++)
        self->parts[i] = memory_zeroed(observers[i]->part_size);
    pool_notify(self, POOL_CREATED);
    return self;
}

static store_status do_nothing(store_op *op) {
    (void)op;
    return STORE_FINISHED;
}

/* On the store thread between transactions, where none of the parts' operations is under way. */
static void free_pool(store_op *op) {
    pool *self = CONTAINER_OF(op, pool, free_op);
    event_free(self->growth_timer);
    pool_notify(self, POOL_FREED);
    for (size_t i = 0; i < observer_count; i++)
        free(self->parts[i]);
    executor_destroy(self->executor);
    free_config(self->config);
    free(self);
}

static void join_workers(blocking_task *task) {
    pool *self = CONTAINER_OF(task, pool, join_task);
    executor_join(self->executor);
    self->free_op = (store_op){.run = do_nothing, .finished = free_pool};
    store_wake_soon(&self->free_op);
}

pool *pool_retain(pool *self) {
    self->references++;
    return self;
}

void pool_release(pool *self) {
    if (--self->references)
        return;
    self->join_task.run = join_workers;
    blocking_add(BLOCKING_FILES, &self->join_task);
}

void pool_retire(pool *self) {
    self->is_retired = true;
    self->has_terminated_hook = false;
    executor_shutdown(self->executor);
    pool_release(self);
}

bool pool_is_retired(const pool *self) {
    return self->is_retired;
}

const char *pool_name(const pool *self) {
    return self->name;
}

executor *pool_executor(const pool *self) {
    return self->executor;
}

bool pool_is_closed(const pool *self) {
    return executor_snapshot(self->executor).state != EXECUTOR_RUNNING;
}

bool pool_is_paused_by_user(const pool *self) {
    return self->pause_reasons & PAUSED_BY_USER;
}

const pool_settings *pool_settings_of(const pool *self) {
    return &self->config->resolved;
}

const pool_settings *pool_overrides(const pool *self) {
    return self->config->has_overrides ? &self->config->overrides : NULL;
}

void pool_describe_settings(pool *self, bool with_hooks, json_t *object) {
    pthread_mutex_lock(&config_lock);
    for (const field *setting = POOL_FIELDS; setting->name; setting++)
        if (setting->offset != offsetof(pool_settings, size) && (with_hooks || !pool_settings_is_hook(setting)))
            json_object_set_new(object, setting->name, field_to_json(setting, &self->config->resolved));
    pthread_mutex_unlock(&config_lock);
}

static void note_change_undone(void *self, int64_t unused) {
    (void)unused;
    pool_notify(self, POOL_CHANGE_UNDONE);
    pool_notify(self, POOL_MAY_HAVE_ROOM);
}

static void begin_change(pool *self) {
    pool_notify(self, POOL_CHANGING);
    store_on_rollback(note_change_undone, self, 0);
}

/* The config that is not in force, until the transaction ends. */
typedef struct {
    pool *pool;
    pool_config *other;
} config_swap;

static void swap_config(config_swap *swap) {
    pool *self = swap->pool;
    pool_config *wanted = swap->other;
    pthread_mutex_lock(&config_lock);
    swap->other = self->config;
    self->config = wanted;
    pthread_mutex_unlock(&config_lock);
    self->has_terminated_hook = wanted->resolved.on_terminated.size > 0 && !self->is_retired;
    executor_settings sizes = executor_settings_of(self, &wanted->resolved);
    resources_expect(sizes.needs);
    executor_configure(self->executor, &sizes);
}

static void end_swap(void *subject, int64_t is_undone) {
    config_swap *swap = subject;
    if (is_undone)
        swap_config(swap);
    free_config(swap->other);
    free(swap);
}

void pool_configure(pool *self, pool_settings *resolved, const pool_settings *overrides) {
    config_swap *swap = memory_zeroed(sizeof *swap);
    *swap = (config_swap){self, create_config(resolved, overrides)};
    begin_change(self);
    swap_config(swap);
    store_on_rollback(end_swap, swap, true);
    store_after_commit(end_swap, swap, false);
    pool_notify(self, POOL_MAY_HAVE_ROOM);
}

static void set_pause_reasons(void *subject, int64_t reasons) {
    pool *self = subject;
    self->pause_reasons = (unsigned)reasons;
    executor_pause(self->executor, (unsigned)reasons, true);
    executor_pause(self->executor, ~(unsigned)reasons, false);
}

void pool_pause(pool *self, pause_reason reason, bool paused) {
    begin_change(self);
    store_on_rollback(set_pause_reasons, self, self->pause_reasons);
    set_pause_reasons(self, paused ? self->pause_reasons | reason : self->pause_reasons & ~(unsigned)reason);
    pool_notify(self, POOL_MAY_HAVE_ROOM);
}

static void restore_run_state(void *self, int64_t state) {
    executor_restore_state(((pool *)self)->executor, (run_state)state);
}

void pool_shut_down(pool *self, bool now) {
    run_state before = executor_snapshot(self->executor).state;
    if (before >= EXECUTOR_TIDYING)
        return;
    store_on_rollback(restore_run_state, self, before);
    (now ? executor_shutdown_now : executor_shutdown)(self->executor);
    pool_notify(self, POOL_CLOSED);
}

bool pool_reopen(pool *self) {
    if (executor_restart(self->executor))
        store_on_rollback(restore_run_state, self, EXECUTOR_TERMINATED);
    return !pool_is_closed(self);
}
