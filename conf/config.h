/* What the texts of jobd.conf mean; config_files.h finds them. One thread at a time. The caller frees the result with
 * config_free. */
#pragma once

#include "proto/notify.h"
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
    notify_settings notify;
} daemon_settings;

extern const field DAEMON_FIELDS[];

typedef struct {
    char name[LONGEST_NAME + 1];
    buffer place; /* FILE:LINE of its last setting */
    pool_settings settings;
} config_pool;

typedef struct {
    daemon_settings daemon; /* with defaults filled in */
    buffer socket_group_place;
    int64_t socket_gid; /* UNSET if there is no such group; only config_load looks it up */
    buffer resources;   /* a text of needs.h */
    config_pool *pools;
    size_t pool_count;
    /* What schedules are made of: the settings of [cron]; `schedules`, the sections by name; `notifiers`, their targets
     * by name; `notices`, the default for notify; `socketGid`; and a rising `generation`. */
    json_t *sources;
} config;

/* NULL on an error, whose message starts with FILE:LINE. */
config *config_parse(const char *file_name, const char *text, size_t size, problem *why);

/* The same for several files. A later one's settings replace an earlier one's. */
typedef struct config_reader config_reader;
config_reader *config_reader_create(void);
/* For a crontab that no file names, so that it gets its pool. */
void config_reader_expect_crontab(config_reader *self);
/* `part` is what the file's path has after that of the first file. */
bool config_reader_add(config_reader *self, const char *path, const char *part, const buffer *text, problem *why);
/* Frees the reader. NULL unless the files were valid, and fit together. `defaults` may be NULL; its [daemon] and [cron]
 * settings apply where the files have none. */
config *config_reader_finish(config_reader *self, bool is_valid, const config *defaults, problem *why);

/* NULL if the file has no such pool. */
const pool_settings *config_find_pool(const config *self, const char *name);
void config_free(config *self);
