#include "daemon/pools/notice_pool.h"

#include "daemon/model/job_life.h"
#include "daemon/pools/pools.h"
#include "proto/phrases.h"

enum { KEEP_ALIVE_MS = 5000 };

pool *notice_pool_open(void) {
    pool *self = pools_find(NOTICE_POOL);
    if (self)
        return self;
    pool_settings own = {.has_preset_size = false};
    pool_settings resolved;
    fields_init(POOL_FIELDS, &own);
    own.core_size = own.maximum_size = NOTICES_AT_ONCE;
    own.core_times_out = own.locked = true;
    own.keep_alive = KEEP_ALIVE_MS;
    pool_settings_resolve(&own, NULL, 1, &resolved, &(problem){0});
    return pools_configure(NOTICE_POOL, &resolved, NULL);
}

bool notice_pool_lets_see(const pool *each, const char *named) {
    return named ? strcmp(pool_name(each), named) == 0 : strcmp(pool_name(each), NOTICE_POOL) != 0;
}

bool notice_pool_check_is_other(const char *name, problem *why) {
    return strcmp(name, NOTICE_POOL) != 0 || FAIL(why, PROBLEM_CONFLICT, PHRASE_NOTICE_POOL_IS_BUILT_IN);
}
