/* A start request, as the runner and the session helper read it. */
#pragma once

#include "daemon/runner/protocol/journal.h"
#include "daemon/runner/protocol/wire.h"

#include <sys/types.h>

/* It points into the request's bytes. */
typedef struct {
    const start_request *request;
    size_t size;
    const gid_t *groups;
    char **words; /* the allocation behind the next four; the caller frees it */
    const char *output_prefix;
    const char *cwd;
    char **arguments;
    char **variables;
    const char *input;
    const char *cgroup;
    const char *granted;
    const char *pam_service;
    const char *user;
    const char *env_file;
    start_extras extras;
    /* For the caller to set. */
    signal_set early_signals;
    int cgroup_members; /* the open cgroup.procs of `cgroup`, or minus the errno of making it */
} launch_plan;

bool launch_plan_parse(launch_plan *plan, char *bytes, size_t size);
