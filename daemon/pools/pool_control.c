#include "daemon/pools/pool_control.h"

#include "daemon/os/active_config.h"
#include "daemon/os/site.h"
#include "daemon/pools/notice_pool.h"
#include "daemon/pools/resources.h"
#include "daemon/pools/wide_pool.h"
#include "daemon/store/job_search.h"
#include "daemon/store/pool_rows.h"
#include "daemon/store/store.h"

#include <sys/param.h>

static bool is_declared(const char *name) {
    return config_find_pool(active_config(), name) || strcmp(name, DEFAULT_POOL) == 0;
}

static bool has_unfinished_jobs(const pool *self) {
    int64_t id;
    job_filter filter = {.states = UNFINISHED_STATES, .uid = UNSET, .pool = pool_name(self)};
    return store_jobs_find(&filter, INT64_MAX, &id, 1) || executor_snapshot(pool_executor(self)).active_count;
}

static bool resolve(const char *name, const pool_settings *overrides, pool_settings *resolved, problem *why) {
    const config *file = active_config();
    return pool_settings_resolve(config_find_pool(file, name), overrides, resources_preset_size(&file->resources),
                                 resolved, why);
}

/* The daemon must start even if the file no longer fits the overrides, or nobody could reset them. */
static void configure_from_file(const char *name, const pool_settings *overrides) {
    pool_settings resolved;
    problem why;
    if (!resolve(name, overrides, &resolved, &why)) {
        store_log(LOG_WARNING,
                  "pool %s: the config file does not fit what `pool set` changed (%s); only the file "
                  "applies, and `jobctl pool reset %s` ends this",
                  name, why.message, name);
        resolve(name, NULL, &resolved, &why);
    }
    pools_configure(name, &resolved, overrides);
}

static void restore_overrides(const char *name, const pool_settings *overrides, bool paused) {
    (void)paused;
    if (overrides)
        configure_from_file(name, overrides);
}

static void restore_for_jobs(const char *name) {
    if (pools_find(name))
        return;
    store_log(LOG_WARNING, "pool %s is no longer in the config file but has jobs; it runs them with default settings",
              name);
    configure_from_file(name, NULL);
}

static void restore_pause(const char *name, const pool_settings *overrides, bool paused) {
    (void)overrides;
    pool *self = pools_find(name);
    if (self)
        pool_pause(self, PAUSED_BY_USER, paused);
}

void pool_control_load(void) {
    resources_apply_config();
    pool_control_apply_config();
    store_pools_each(restore_overrides);
    int64_t any; /* an ended job may be retried */
    if (store_jobs_find(&(job_filter){ALL_STATES, UNSET, .pool = WIDE_POOL}, INT64_MAX, &any, 1))
        wide_pool_open();
    if (store_jobs_find(&(job_filter){ALL_STATES, UNSET, .pool = NOTICE_POOL}, INT64_MAX, &any, 1))
        notice_pool_open();
    store_jobs_each_pool(restore_for_jobs);
    store_pools_each(restore_pause);
    wide_pool_follow_default();
}

bool pool_control_check_config(const config *replacement, json_t *masked, problem *why) {
    POOLS_EACH (each) {
        const pool_settings *file = config_find_pool(replacement, pool_name(each));
        const pool_settings *overrides = pool_overrides(each);
        pool_settings resolved;
        if (!pool_settings_resolve(file, overrides, resources_preset_size(&replacement->resources), &resolved, why))
            return FAIL_AT(why, "the file does not fit what `pool set` changed (`jobctl pool reset %s` drops that): ",
                           pool_name(each));
        fields_free(POOL_FIELDS, &resolved);
        for (const field *setting = POOL_FIELDS; file && overrides && setting->name; setting++)
            if (field_is_set(setting, file) && field_is_set(setting, overrides))
                json_array_append_new(masked, json_sprintf("%s.%s", pool_name(each), setting->name));
    }
    return true;
}

/* Half of the descriptors are for workers, each of which is taken to need two. The users
 * together may have three quarters of those, and each of them half of that. */
static void cap_users(void *unused, int64_t most_workers) {
    (void)unused;
    int64_t for_all = (int64_t)MIN(site.open_files.rlim_max, INT32_MAX) / 2 * 3 / 4 / 2;
    scheduler *shared = executors_lock();
    shared->most_for_all_users = MAX(for_all, 2);
    shared->most_for_each_user = MIN(most_workers, MAX(for_all / 2, 1));
    executors_unlock();
}

void pool_control_apply_config(void) {
    static int64_t most_workers;
    executors_suspend();
    store_on_rollback(cap_users, NULL, most_workers);
    store_assign(&most_workers, active_config()->daemon.max_workers_per_user);
    cap_users(NULL, most_workers);
    for (size_t index = pools_count(); index--;) {
        pool *each = pools_at(index);
        if (strcmp(pool_name(each), WIDE_POOL) == 0 || strcmp(pool_name(each), NOTICE_POOL) == 0)
            continue;
        if (is_declared(pool_name(each)) || pool_overrides(each))
            configure_from_file(pool_name(each), pool_overrides(each));
        else if (has_unfinished_jobs(each))
            store_log(LOG_WARNING, "pool %s is no longer in the config file; it stays while it has jobs",
                      pool_name(each));
        else
            pools_remove(each);
    }
    const config *file = active_config();
    if (!pools_find(DEFAULT_POOL))
        configure_from_file(DEFAULT_POOL, NULL);
    for (size_t i = 0; i < file->pool_count; i++)
        if (!pools_find(file->pools[i].name))
            configure_from_file(file->pools[i].name, NULL);
    wide_pool_follow_default();
    /* Last, so that a rollback has undone it before the pools take back the jobs that it let start. */
    resources_apply_config();
    executors_resume();
}

static bool merge_settings(pool_settings *overrides, const pool_settings *earlier, const json_t *given, problem *why) {
    if (!fields_parse(POOL_FIELDS, overrides, given, "setting", why))
        return false;
    pool_settings_expand_size(overrides);
    pool_settings kept = earlier ? *earlier : *overrides;
    if (json_is_null(json_object_get(given, "size")))
        kept.core_size = kept.maximum_size = UNSET;
    fields_copy_missing(POOL_FIELDS, overrides, &kept);
    for (const field *setting = POOL_FIELDS; setting->name; setting++)
        if (json_is_null(json_object_get(given, setting->name)))
            field_parse(setting, overrides, json_null(), why);
    return true;
}

static bool may_change(const pool *self, const pool_settings *resolved, problem *why) {
    if (!self)
        return pools_count() < MOST_POOLS || FAIL(why, PROBLEM_TOO_LARGE, "there may be at most %d pools", MOST_POOLS);
    json_t *before = fields_to_json(POOL_FIELDS, pool_settings_of(self));
    json_t *after = fields_to_json(POOL_FIELDS, resolved);
    bool changes = !json_equal(before, after);
    json_decref(before);
    json_decref(after);
    return !changes || !pool_settings_of(self)->locked ||
           FAIL(why, PROBLEM_CONFLICT,
                "pool %s is locked against live changes; change the config file and reload, or, "
                "if `pool set` locked it, use `jobctl pool reset %s`",
                pool_name(self), pool_name(self));
}

static void save(const pool *self) {
    store_pool_save(pool_name(self), pool_overrides(self), pool_is_paused_by_user(self));
    if (strcmp(pool_name(self), DEFAULT_POOL) == 0)
        wide_pool_follow_default();
}

bool pool_control_set(const char *name, const json_t *settings, problem *why) {
    const pool *self = pools_find(name);
    pool_settings overrides;
    pool_settings resolved;
    fields_init(POOL_FIELDS, &overrides);
    fields_init(POOL_FIELDS, &resolved);
    bool is_valid = merge_settings(&overrides, self ? pool_overrides(self) : NULL, settings, why) &&
                    (resolve(name, &overrides, &resolved, why) || FAIL_AT(why, "pool %s: ", name)) &&
                    (!json_object_get(settings, "needs") || resources_check(overrides.needs.data, why) ||
                     FAIL_AT(why, "each job of pool %s ", name)) &&
                    may_change(self, &resolved, why);
    if (is_valid)
        save(pools_configure(name, &resolved, &overrides));
    else
        fields_free(POOL_FIELDS, &resolved);
    fields_free(POOL_FIELDS, &overrides);
    return is_valid;
}

bool pool_control_reset(pool *self, problem *why) {
    pool_settings none;
    pool_settings resolved;
    fields_init(POOL_FIELDS, &none);
    if (!resolve(pool_name(self), NULL, &resolved, why))
        return FAIL_AT(why, "pool %s: ", pool_name(self));
    pool_configure(self, &resolved, is_declared(pool_name(self)) ? NULL : &none);
    save(self);
    return true;
}

void pool_control_pause(pool *self, bool paused) {
    pool_pause(self, PAUSED_BY_USER, paused);
    save(self);
}

bool pool_control_start(pool *self, problem *why) {
    return pool_reopen(self) || FAIL(why, PROBLEM_CONFLICT,
                                     "pool %s is still shutting down; start it once it is TERMINATED", pool_name(self));
}

bool pool_control_delete(pool *self, problem *why) {
    const char *name = pool_name(self);
    if (strcmp(name, DEFAULT_POOL) == 0)
        return FAIL(why, PROBLEM_CONFLICT,
                    "pool default always exists; `jobctl pool reset default` undoes its changes");
    if (has_unfinished_jobs(self))
        return FAIL(why, PROBLEM_CONFLICT,
                    "pool %s has unfinished jobs; wait for them, or end them with `jobctl pool shutdown --now %s`",
                    name, name);
    store_pool_remove(name);
    pools_remove(self);
    return true;
}
