#include "daemon/pools/batches.h"

#include "daemon/os/loop.h"
#include "daemon/pools/pools.h"
#include "daemon/store/job_rows.h"
#include "daemon/store/notice_rows.h"
#include "daemon/store/store.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/phrases.h"

#include <inttypes.h>
#include <sys/param.h>

static struct event *rest_timer;

static void end_rests(evutil_socket_t fd, short what, void *unused) {
    (void)fd, (void)what, (void)unused;
    int64_t now = clock_steady_us();
    int64_t next_end = lanes_end_rests(&executors_lock()->supplies, now);
    executors_unlock();
    if (next_end != UNBOUNDED)
        loop_set_timer(rest_timer, (next_end - now) / 1000 + 1);
}

void batches_watch_rests(void) {
    event_active(rest_timer, 0, 0);
}

static batch_limits read_limits(const char *key) {
    batch_limits limits = lanes_batch_limits(&executors_lock()->supplies, key);
    executors_unlock();
    return limits;
}

/* On the steady clock. */
static int64_t find_last_start(batch_id batch) {
    int64_t stored = store_batch_last_start(batch);
    return stored == UNSET ? UNSET : clock_steady_us() - MAX(0, clock_wall_ms() - stored) * 1000;
}

static void follow_settings(batch_id batch) {
    batch_settings settings = store_batch_load(batch);
    buffer key = {0};
    demand_add_batch_key(&key, store_demand_user(batch.uid), batch.name);
    batch_limits limits = {value_or(settings.max_running, UNBOUNDED), value_or(settings.start_interval, 0) * 1000,
                           UNSET};
    if (limits.start_interval && !read_limits(key.data).start_interval)
        limits.last_start = find_last_start(batch);
    lane_supplies *supplies = &executors_lock()->supplies;
    limits.last_start = MAX(limits.last_start, lanes_batch_limits(supplies, key.data).last_start);
    lanes_limit_batch(supplies, key.data, limits);
    executors_unlock();
    if (limits.start_interval)
        batches_watch_rests();
    buffer_free(&key);
}

void batches_load(void) {
    rest_timer = evtimer_new(loop_base(), end_rests, NULL);
    store_batch_settings_each(follow_settings);
}

static void free_name(void *name, int64_t unused) {
    (void)unused;
    free(name);
}

/* The database is as before by now. Jobs may have been given to workers only because of the change. */
static void undo(void *name, int64_t uid) {
    follow_settings((batch_id){name, uid});
    POOLS_EACH (each)
        pool_notify(each, POOL_CHANGE_UNDONE);
    free(name);
}

void batches_configure(batch_id batch, batch_settings settings) {
    settings.start_interval = settings.start_interval ? settings.start_interval : UNSET;
    settings.fail_fast = settings.fail_fast ? settings.fail_fast : UNSET;
    batch_settings before = store_batch_load(batch);
    if (memcmp(&settings, &before, sizeof before) == 0)
        return;
    store_batch_save(batch, &settings);
    char *name = memory_string(batch.name);
    store_on_rollback(undo, name, batch.uid);
    store_after_commit(free_name, name, 0);
    follow_settings(batch);
}

void batches_forget_if_empty(const char *name) {
    if (store_batch_name_is_used(name))
        return;
    store_batch_watches_remove(name);
    for (int64_t uid; (uid = store_batch_any_user(name)) != UNSET;)
        batches_configure((batch_id){name, uid}, NO_BATCH_SETTINGS);
}

void batches_warn_of_fewer(buffer *out, const pool *home, int64_t uid, int64_t max_running) {
    const pool_settings *settings = pool_settings_of(home);
    bool grows = settings->growth == POOL_EAGER || settings->queue_capacity != UNBOUNDED;
    int64_t workers = grows ? settings->maximum_size : MAX(settings->core_size, 1);
    int64_t for_user = executors_lock()->most_for_each_user;
    executors_unlock();
    int64_t most = MIN(MIN(workers, settings->most_running_per_user),
                       store_demand_user(uid) == DEMAND_OWNER ? UNBOUNDED : for_user);
    if (most < max_running)
        buffer_format(out, PHRASE_FEWER_AT_ONCE, most, max_running,
                      most == workers                           ? "the size of pool"
                      : most == settings->most_running_per_user ? "maxRunningPerUser of pool"
                                                                : "the daemon's",
                      most == workers || most == settings->most_running_per_user ? pool_name(home)
                                                                                 : "maxWorkersPerUser");
}
