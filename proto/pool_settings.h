/* A pool's settings. A layer (the config file, or `pool set`) holds only what was written; resolving layers gives
 * what applies. Use it with POOL_FIELDS and the functions of field.h. */
#pragma once

#include "proto/field.h"

enum { POOL_FIXED, POOL_SCHEDULED, POOL_FORK_JOIN, POOL_SINGLE, POOL_SINGLE_SCHEDULED, POOL_CACHED };
enum { POOL_ABORT, POOL_CALLER_RUNS, POOL_DISCARD, POOL_DISCARD_OLDEST, POOL_BLOCK };
enum { POOL_BY_TURNS, POOL_BY_AGE };
enum { POOL_QUEUE_FIRST, POOL_EAGER };
enum { POOL_IO_REALTIME, POOL_IO_BEST_EFFORT, POOL_IO_IDLE };

/* How a pool's workers start jobs; UNSET is "as the daemon was started". */
typedef struct {
    int64_t nice;
    int64_t io_class;
    int64_t umask;
    int64_t memory_limit;
    int64_t cpu_time_limit;
    int64_t open_files_limit;
    int64_t process_limit;
} worker_settings;

typedef struct {
    int64_t type;
    int64_t size;
    int64_t core_size;
    int64_t maximum_size;
    int64_t keep_alive;
    int64_t core_times_out;
    int64_t queue_capacity;
    int64_t policy;
    int64_t growth;
    int64_t order;
    int64_t most_running_per_user;
    int64_t locked;
    buffer interpreter;
    buffer before_execute;
    buffer after_execute;
    buffer on_rejected;
    buffer on_terminated;
    buffer needs;
    worker_settings worker;
    bool has_preset_size; /* once resolved: no layer names its type or a size */
} pool_settings;

extern const field POOL_FIELDS[];

/* A hook may hold a secret, so only the daemon's owner sees it. */
bool pool_settings_is_hook(const field *setting);

/* Replaces `size` with the two settings that it stands for, where those are not set. */
void pool_settings_expand_size(pool_settings *layer);

/* Lays `overrides` over `file` over the preset, whose size follows from `cpus`. On success the caller frees `resolved`.
 */
bool pool_settings_resolve(const pool_settings *file, const pool_settings *overrides, int64_t cpus,
                           pool_settings *resolved, problem *why);
