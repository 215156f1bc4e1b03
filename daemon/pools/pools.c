#include "daemon/pools/pools.h"

#include "daemon/store/store.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pool **pools;
static size_t count;
static int64_t held = HOLD_ALL;
static json_t *purposes; /* by the name of a reserved pool */

void pools_lock(void) {
    pthread_mutex_lock(&lock);
}

void pools_unlock(void) {
    pthread_mutex_unlock(&lock);
}

pool *pools_at(size_t index) {
    return index < count ? pools[index] : NULL;
}

size_t pools_count(void) {
    return count;
}

static size_t index_of(const char *name) {
    size_t index = 0;
    while (index < count && strcmp(pool_name(pools[index]), name) != 0)
        index++;
    return index;
}

pool *pools_find(const char *name) {
    return pools_at(index_of(name));
}

pool *pools_require(const char *name, problem *why) {
    pool *found = pools_find(name);
    if (found)
        return found;
    text_suggestion suggestion = {.word = name};
    POOLS_EACH (each)
        text_suggest(&suggestion, pool_name(each));
    problem_set(why, PROBLEM_NOT_FOUND, "there is no pool %s%s; `jobctl pool set %s size=N` makes it", name,
                text_suggestion_hint(&suggestion, "", "").text, name);
    return NULL;
}

static void insert(void *added, int64_t place) {
    size_t index = (size_t)place;
    pools_lock();
    pools = memory_resize(pools, count + 1, sizeof(pool *));
    memmove(&pools[index + 1], &pools[index], (count++ - index) * sizeof(pool *));
    pools[index] = added;
    pools_unlock();
}

static void take_out(size_t index) {
    pools_lock();
    memmove(&pools[index], &pools[index + 1], (--count - index) * sizeof(pool *));
    pools_unlock();
}

static void retire(void *removed, int64_t unused) {
    (void)unused;
    pool_retire(removed);
}

static void undo_creation(void *added, int64_t index) {
    take_out((size_t)index);
    pool_notify(added, POOL_CLOSED);
    pool_retire(added);
}

static void follow_hold(pool *self) {
    pool_pause(self, PAUSED_BY_DAEMON,
               held >= (strcmp(pool_name(self), NOTICE_POOL) == 0 ? HOLD_ALL : HOLD_ALL_BUT_NOTICES));
}

pool *pools_configure(const char *name, pool_settings *resolved, const pool_settings *overrides) {
    pool *self = pools_find(name);
    if (!self) {
        self = pool_create(name, resolved);
        store_on_rollback(undo_creation, self, (int64_t)count);
        insert(self, (int64_t)count);
        follow_hold(self);
    }
    pool_configure(self, resolved, overrides);
    return self;
}

void pools_remove(pool *self) {
    size_t index = index_of(pool_name(self));
    pool_notify(self, POOL_CHANGING);
    take_out(index);
    store_on_rollback(insert, self, (int64_t)index);
    store_after_commit(retire, self, 0);
    pool_notify(self, POOL_CLOSED);
}

void pools_hold(hold_level level) {
    store_assign(&held, level);
    executors_suspend();
    POOLS_EACH (each)
        follow_hold(each);
    executors_resume();
}

void pools_reserve(const char *name, const char *purpose) {
    purposes = purposes ? purposes : json_object();
    json_object_set_new(purposes, name, json_string(purpose));
}

const char *pools_reserved_for(const char *name) {
    return json_string_value(json_object_get(purposes, name));
}

bool pools_check_open_to(const char *name, bool is_owner, problem *why) {
    return is_owner || !pools_reserved_for(name) ||
           FAIL(why, PROBLEM_DENIED, "pool %s is only for %s and the daemon's owner", name, pools_reserved_for(name));
}
