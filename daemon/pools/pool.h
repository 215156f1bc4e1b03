/* One pool: an executor, its settings, and what higher layers keep for it. Store thread, unless said otherwise.
 *
 * A change takes effect at once, and is undone with its transaction. A pointer to a pool stays valid until the end of
 * the transaction; whoever keeps it longer takes a reference. */
#pragma once

#include "daemon/executor/executor.h"
#include "daemon/model/job.h"
#include "proto/pool_settings.h"

typedef struct pool pool;

typedef enum {
    POOL_CREATED,
    POOL_CHANGING, /* its settings or its pause are about to change, or it is being deleted */
    POOL_CHANGE_UNDONE,
    POOL_MAY_HAVE_ROOM,
    POOL_CLOSED, /* shut down or deleted */
    POOL_FREED,
    /* On any thread, under the executor's lock. */
    POOL_TASK_RETURNED, /* a worker is free, and has no result to store */
    POOL_TASK_FINISHED, /* in any way */
    POOL_TIDYING,       /* it has an onTerminated hook, and waits for executor_finish_tidying */
} pool_event;

/* A module that hears of every pool's events, and may keep a part of its own for each. The part starts as zero. */
typedef struct {
    void (*notify)(pool *subject, void *part, pool_event event);
    size_t part_size;
    size_t index; /* set by pool_add_observer */
} pool_observer;

/* Main thread, before the first pool is made. `workers` lacks the callbacks that concern the pool itself. */
void pool_add_observer(pool_observer *observer);
void pool_set_worker_callbacks(const executor_callbacks *workers);

/* For the list of pools. The second is for a pool that has left the list for good. */
pool *pool_create(const char *name, const pool_settings *resolved);
void pool_retire(pool *self);

/* Any thread. */
void pool_notify(pool *self, pool_event event);
void *pool_part(const pool *self, const pool_observer *observer);
pool *pool_retain(pool *self);
void pool_release(pool *self);
const char *pool_name(const pool *self);
executor *pool_executor(const pool *self);
bool pool_is_closed(const pool *self);
bool pool_is_paused_by_user(const pool *self);

/* Any thread. Adds the settings to the object. */
void pool_describe_settings(pool *self, bool with_hooks, json_t *object);

bool pool_is_retired(const pool *self);
const pool_settings *pool_settings_of(const pool *self);

/* What `pool set` has changed, or NULL. Even an empty set keeps a pool that the config file does not name. */
const pool_settings *pool_overrides(const pool *self);

/* It takes `resolved` over, and copies `overrides`, which may be NULL. */
void pool_configure(pool *self, pool_settings *resolved, const pool_settings *overrides);

/* No job starts while any reason is set. */
typedef enum { PAUSED_BY_USER = 1, PAUSED_BY_DAEMON = 2, PAUSED_TO_STOP = 4 } pause_reason;
void pool_pause(pool *self, pause_reason reason, bool paused);

/* The caller sees to the jobs first. */
void pool_shut_down(pool *self, bool now);

/* False unless it runs or has terminated. */
bool pool_reopen(pool *self);

static inline task task_of_job(const job_row *job) {
    return task_make(job->id, (int)job->priority, job->newest_first);
}
