#include "daemon/pools/pool_stats.h"

#include "daemon/pools/notice_pool.h"
#include "daemon/pools/pools.h"

static json_t *counts_to_json(const executor_stats *stats) {
    return json_pack("{sIsIsIsIsIsIsI}", "poolSize", (json_int_t)stats->pool_size, "activeCount",
                     (json_int_t)stats->active_count, "taskCount",
                     (json_int_t)stats->completed_count + stats->active_count + stats->queue_size, "completedTaskCount",
                     (json_int_t)stats->completed_count, "queueSize", (json_int_t)stats->queue_size, "largestPoolSize",
                     (json_int_t)stats->largest_pool_size, "rejectedCount", (json_int_t)stats->rejected_count);
}

static json_t *describe(pool *self, bool for_owner, executor_stats *sum) {
    executor_stats stats = executor_snapshot(pool_executor(self));
    sum->pool_size += stats.pool_size;
    sum->active_count += stats.active_count;
    sum->completed_count += stats.completed_count;
    sum->queue_size += stats.queue_size;
    sum->largest_pool_size += stats.largest_pool_size;
    sum->rejected_count += stats.rejected_count;
    json_t *object = counts_to_json(&stats);
    json_object_set_new(object, "runState", json_string(executor_state_name(stats.state)));
    json_object_set_new(object, "paused", json_boolean(pool_is_paused_by_user(self)));
    pool_describe_settings(self, for_owner, object);
    return object;
}

json_t *pool_stats_report(const char *name, bool for_owner, problem *why) {
    executor_stats sum = {0};
    json_t *by_name = json_object();
    pools_lock();
    bool known = !name || pools_require(name, why);
    POOLS_EACH (each)
        if (notice_pool_lets_see(each, name))
            json_object_set_new(by_name, pool_name(each), describe(each, for_owner, &sum));
    pools_unlock();
    json_t *stats = !known ? NULL : name ? json_copy(json_object_get(by_name, name)) : counts_to_json(&sum);
    json_object_set_new(stats, "pools", by_name); /* which frees it when there are no stats */
    return stats;
}
