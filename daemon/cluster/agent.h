/* What all of jobd-cluster's threads know. Any thread; `agent` is set before the first starts. */
#pragma once

#include "proto/field.h"

typedef struct {
    buffer database;
    buffer node;
    buffer daemon_socket;
    buffer socket;
    buffer labels;
    int64_t lease;
    int64_t allows_root;
    int64_t output_limit;
    int64_t history_age;
    int64_t history_jobs;
    int64_t history_bytes;
} agent_settings;

extern agent_settings agent;

/* For a job that names none. */
#define USUAL_OUTPUT_LIMIT (16 * MIB)

/* A new object of the fields that are reported also where a job has not set them. */
json_t *agent_job_defaults(void);

/* The local daemon's rules for its socket, which hold for the agent's too. */
typedef struct {
    int64_t socket_gid;
    int64_t max_connections;
    int64_t max_connections_per_user;
    int64_t max_jobs_per_user;
} socket_rules;

/* From a reply to daemon.show. */
void agent_learn_rules(const json_t *daemon);

/* False while the daemon has never answered. */
bool agent_rules(socket_rules *out);

/* A detached thread. False if the system has none to spare. */
bool agent_start_thread(void *(*run)(void *), void *argument);

/* An eventfd, by which threads wake each other. */
int wakeup_create(void);
void wakeup_send(int wakeup_fd);
void wakeup_clear(int wakeup_fd);

/* Logs an error once, however often it recurs, and then its end, which NULL stands for. */
typedef struct {
    const char *subject;
    problem last;
} recurring_error;
void recurring_error_note(recurring_error *self, const problem *why);
