#include "daemon/pools/wide_pool.h"

#include "daemon/pools/pools.h"

static pool *configure(void) {
    const pool *model = pools_find(DEFAULT_POOL);
    pool_settings settings = {.has_preset_size = false};
    fields_init(POOL_FIELDS, &settings);
    fields_copy_missing(POOL_FIELDS, &settings, pool_settings_of(model));
    settings.type = settings.type == POOL_FORK_JOIN ? POOL_FORK_JOIN : POOL_CACHED;
    settings.core_size = 0;
    settings.maximum_size = settings.queue_capacity = UNBOUNDED;
    settings.growth = POOL_EAGER;
    settings.policy = POOL_ABORT;
    buffer_free(&settings.on_terminated);
    executors_suspend();
    pool *self = pools_configure(WIDE_POOL, &settings, NULL);
    pool_pause(self, PAUSED_BY_USER, pool_is_paused_by_user(model));
    executors_resume();
    return self;
}

bool wide_pool_is_for(int64_t max_running) {
    const pool *usual = pools_find(DEFAULT_POOL);
    return max_running > pool_settings_of(usual)->maximum_size && !pool_is_closed(usual);
}

pool *wide_pool_open(void) {
    pool *self = pools_find(WIDE_POOL);
    return self ? self : configure();
}

pool *wide_pool_behind(const pool *model) {
    return strcmp(pool_name(model), DEFAULT_POOL) == 0 ? pools_find(WIDE_POOL) : NULL;
}

void wide_pool_follow_default(void) {
    if (pools_find(WIDE_POOL))
        configure();
}

bool wide_pool_check_is_other(const char *name, problem *why) {
    return strcmp(name, WIDE_POOL) != 0 ||
           FAIL(why, PROBLEM_CONFLICT,
                "pool " WIDE_POOL " is built in, and has the settings and the pause of pool " DEFAULT_POOL
                "; change that one, or a batch's -j with `jobctl set --batch NAME -j N`");
}
