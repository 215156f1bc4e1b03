/* The reader of jobd.conf. It may block on the file and the group database; one thread at a time. The caller frees
 * the result with config_free. */
#pragma once

#include "proto/pool_settings.h"

#include <sys/types.h>

enum { LARGEST_CONFIG = 4 * 1024 * 1024, MOST_POOLS = 1000, LONGEST_ADDRESS = 80 };

typedef struct {
    buffer http;
    buffer socket_group;
    buffer pam_service;
    int64_t max_connections;
    int64_t max_connections_per_user;
    int64_t max_jobs_per_user;
    int64_t max_workers_per_user;
    int64_t max_bytes_per_user; /* UNSET for a part of the disk */
    int64_t max_memory_per_user;
    int64_t max_firing_time_per_user;
    int64_t history_age;
    int64_t history_jobs;
    int64_t history_bytes;
    int64_t hook_timeout;
} daemon_settings;

extern const field DAEMON_FIELDS[];

typedef struct {
    char name[LONGEST_NAME + 1];
    int line; /* of its last setting */
    pool_settings settings;
} config_pool;

typedef struct {
    daemon_settings daemon; /* with defaults filled in */
    int socket_group_line;
    int64_t socket_gid; /* UNSET if there is no such group; only config_load looks it up */
    buffer resources;   /* a text of needs.h */
    config_pool *pools;
    size_t pool_count;
    json_t *sources; /* of schedules: the settings of [cron], `schedules`, the sections by name, and a rising
                        `generation` */
} config;

/* NULL on an error, whose message starts with FILE:LINE. */
config *config_parse(const char *file_name, const char *text, size_t size, problem *why);

/* A file that is not `required` may be missing, and its path NULL. `defaults_folder` may be NULL; the [daemon] and
 * [cron] settings of its *.conf files apply where this one has none. */
config *config_load(const char *path, bool required, const char *defaults_folder, problem *why);

/* Whether this machine has the schedules' users and zones, and any path that looks like a slip. A daemon starts without
 * them, since they may have gone after the file was written. */
bool config_check_on_machine(const config *self, const char *path, problem *why);

/* NULL if the file has no such pool. */
const pool_settings *config_find_pool(const config *self, const char *name);
void config_free(config *self);
