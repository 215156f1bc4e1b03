#include "daemon/pools/pool_control.h"

#include "daemon/jobs/lifecycle.h"
#include "daemon/os/active_config.h"
#include "daemon/os/log.h"
#include "daemon/store/job_search.h"
#include "daemon/store/pool_rows.h"
#include "proto/base/memory.h"

typedef struct {
    char name[LONGEST_NAME + 1];
    pool_settings overrides;
    pool_settings resolved;
} pool_change;

static const pool_settings *overrides_of(const pool *self) {
    return self && self->has_overrides ? &self->overrides : NULL;
}

static bool is_declared(const char *name) {
    return config_find_pool(active_config(), name) || strcmp(name, DEFAULT_POOL) == 0;
}

static bool has_unfinished_jobs(const pool *self) {
    int64_t id;
    job_filter filter = {.states = UNFINISHED_STATES, .uid = UNSET, .pool = self->name};
    return store_jobs_find(&filter, INT64_MAX, &id, 1) || executor_snapshot(self->executor).active_count;
}

/* The daemon must start even if the file no longer fits the overrides, or nobody could reset them. */
static pool *configure(const char *name, const pool_settings *overrides) {
    const pool_settings *file = config_find_pool(active_config(), name);
    pool_settings resolved;
    problem why;
    if (!pool_settings_resolve(file, overrides, &resolved, &why)) {
        log_message(LOG_WARNING,
                    "pool %s: the config file does not fit what `pool set` changed (%s); only the file "
                    "applies, and `jobctl pool reset %s` ends this",
                    name, why.message, name);
        pool_settings_resolve(file, NULL, &resolved, &why);
    }
    return pools_configure(name, &resolved);
}

static void restore_overrides(const char *name, const pool_settings *overrides, bool paused) {
    (void)paused;
    if (!overrides)
        return;
    pool *self = configure(name, overrides);
    self->has_overrides = true;
    fields_copy_missing(POOL_FIELDS, &self->overrides, overrides);
}

static void restore_for_jobs(const char *name) {
    if (pools_find(name))
        return;
    log_message(LOG_WARNING, "pool %s is no longer in the config file but has jobs; it runs them with default settings",
                name);
    configure(name, NULL);
}

static void restore_pause(const char *name, const pool_settings *overrides, bool paused) {
    (void)overrides;
    pool *self = pools_find(name);
    if (self)
        pools_set_paused(self, paused);
}

void pool_control_load(void) {
    pool_control_apply_config();
    store_pools_each(restore_overrides);
    store_jobs_each_pool(restore_for_jobs);
    store_pools_each(restore_pause);
}

bool pool_control_check_config(const config *replacement, json_t *masked, problem *why) {
    for (const pool *self = NULL; (self = pools_next(self));) {
        const pool_settings *file = config_find_pool(replacement, self->name);
        pool_settings resolved;
        if (!pool_settings_resolve(file, overrides_of(self), &resolved, why))
            return FAIL_AT(
                why, "the file does not fit what `pool set` changed (`jobctl pool reset %s` drops that): ", self->name);
        fields_free(POOL_FIELDS, &resolved);
        for (const field *setting = POOL_FIELDS; file && setting->name; setting++)
            if (field_is_set(setting, file) && field_is_set(setting, &self->overrides))
                json_array_append_new(masked, json_sprintf("%s.%s", self->name, setting->name));
    }
    return true;
}

void pool_control_apply_config(void) {
    const config *file = active_config();
    if (!pools_find(DEFAULT_POOL))
        configure(DEFAULT_POOL, NULL);
    for (size_t i = 0; i < file->pool_count; i++)
        if (!pools_find(file->pools[i].name))
            configure(file->pools[i].name, NULL);
    for (pool *self = NULL; (self = pools_next(self));) {
        if (is_declared(self->name) || self->has_overrides)
            configure(self->name, overrides_of(self));
        else if (has_unfinished_jobs(self))
            log_message(LOG_WARNING, "pool %s is no longer in the config file; it stays while it has jobs", self->name);
        else
            pools_hide(self);
    }
}

static void drop_change(void *subject, int64_t unused) {
    (void)unused;
    pool_change *change = subject;
    fields_free(POOL_FIELDS, &change->overrides);
    fields_free(POOL_FIELDS, &change->resolved);
    free(change);
}

static void apply_change(void *subject, int64_t has_overrides) {
    pool_change *change = subject;
    pool *self = pools_configure(change->name, &change->resolved);
    fields_free(POOL_FIELDS, &self->overrides);
    self->overrides = change->overrides;
    self->has_overrides = has_overrides;
    free(change);
}

static pool_change *new_change(const char *name) {
    pool_change *change = memory_zeroed(sizeof *change);
    snprintf(change->name, sizeof change->name, "%s", name);
    fields_init(POOL_FIELDS, &change->overrides);
    return change;
}

static bool resolve_change(pool_change *change, problem *why) {
    return pool_settings_resolve(config_find_pool(active_config(), change->name), &change->overrides, &change->resolved,
                                 why) ||
           FAIL_AT(why, "pool %s: ", change->name);
}

static bool conclude_change(pool_change *change, bool valid, bool has_overrides) {
    if (!valid) {
        drop_change(change, 0);
        return false;
    }
    const pool *self = pools_find(change->name);
    store_pool_save(change->name, has_overrides ? &change->overrides : NULL, self && self->paused);
    store_defer(apply_change, drop_change, change, has_overrides);
    return true;
}

static bool merge_settings(pool_change *change, const pool *self, const json_t *settings, problem *why) {
    if (!fields_parse(POOL_FIELDS, &change->overrides, settings, "setting", why))
        return false;
    pool_settings_expand_size(&change->overrides);
    pool_settings kept = self ? self->overrides : change->overrides;
    if (json_is_null(json_object_get(settings, "size")))
        kept.core_size = kept.maximum_size = UNSET;
    fields_copy_missing(POOL_FIELDS, &change->overrides, &kept);
    for (const field *setting = POOL_FIELDS; setting->name; setting++)
        if (json_is_null(json_object_get(settings, setting->name)))
            field_parse(setting, &change->overrides, json_null(), why);
    return true;
}

static bool may_change(const pool *self, const pool_settings *resolved, problem *why) {
    if (!self) {
        int count = 0;
        for (const pool *other = NULL; (other = pools_next(other));)
            count++;
        return count < MOST_POOLS || FAIL(why, PROBLEM_TOO_LARGE, "there may be at most %d pools", MOST_POOLS);
    }
    json_t *before = fields_to_json(POOL_FIELDS, &self->settings);
    json_t *after = fields_to_json(POOL_FIELDS, resolved);
    bool changes = !json_equal(before, after);
    json_decref(before);
    json_decref(after);
    return !changes || !self->settings.locked ||
           FAIL(why, PROBLEM_CONFLICT,
                "pool %s is locked against live changes; change the config file and reload, or, "
                "if `pool set` locked it, use `jobctl pool reset %s`",
                self->name, self->name);
}

bool pool_control_set(const char *name, const json_t *settings, problem *why) {
    const pool *self = pools_find(name);
    pool_change *change = new_change(name);
    bool valid = merge_settings(change, self, settings, why) && resolve_change(change, why) &&
                 may_change(self, &change->resolved, why);
    return conclude_change(change, valid, true);
}

bool pool_control_reset(pool *self, problem *why) {
    pool_change *change = new_change(self->name);
    return conclude_change(change, resolve_change(change, why), !is_declared(self->name));
}

static void apply_pause(void *self, int64_t paused) {
    pools_set_paused(self, paused);
}

void pool_control_pause(pool *self, bool paused) {
    store_pool_save(self->name, overrides_of(self), paused);
    store_defer(apply_pause, NULL, self, paused);
}

static void undo_shutdown(void *subject, int64_t was_closed) {
    pool *self = subject;
    self->closed = was_closed;
    executor_pause(self->executor, PAUSED_TO_STOP, false);
}

static void apply_shutdown(void *subject, int64_t now) {
    pool *self = subject;
    if (now) {
        /* Only a task that a worker has just handed back can be left. Its job is marked, and ends with its claim. */
        task_queue drained = executor_shutdown_now(self->executor);
        task_queue_clear(&drained);
        executor_pause(self->executor, PAUSED_TO_STOP, false);
    } else {
        executor_shutdown(self->executor);
    }
    backlog_wake_blocked(self);
}

void pool_control_shutdown(pool *self, bool now, id_set *cancelled) {
    store_defer(NULL, undo_shutdown, self, self->closed);
    self->closed = true;
    if (now)
        executor_pause(self->executor, PAUSED_TO_STOP, true);
    id_set doomed = {0};
    job_filter filter = {.states = now ? UNFINISHED_STATES : STATE_BIT(JOB_WAITING), .uid = UNSET, .pool = self->name};
    store_jobs_select(&filter, &doomed);
    lifecycle_cancel_set(&doomed, cancelled);
    id_set_free(&doomed);
    store_defer(apply_shutdown, NULL, self, now);
}

bool pool_control_start(pool *self, problem *why) {
    if (self->closed && !executor_restart(self->executor))
        return FAIL(why, PROBLEM_CONFLICT, "pool %s is still shutting down; start it once it is TERMINATED",
                    self->name);
    self->closed = false;
    return true;
}

static void apply_delete(void *self, int64_t unused) {
    (void)unused;
    pools_hide(self);
}

bool pool_control_delete(pool *self, problem *why) {
    if (strcmp(self->name, DEFAULT_POOL) == 0)
        return FAIL(why, PROBLEM_CONFLICT,
                    "pool default always exists; `jobctl pool reset default` undoes its changes");
    if (has_unfinished_jobs(self))
        return FAIL(why, PROBLEM_CONFLICT,
                    "pool %s has unfinished jobs; wait for them, or end them with "
                    "`jobctl pool shutdown --now %s`",
                    self->name, self->name);
    store_pool_remove(self->name);
    store_defer(apply_delete, NULL, self, 0);
    return true;
}
