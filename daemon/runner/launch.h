/* Turns a start request into a process in a clean state. For the runner, which has one thread. */
#pragma once

#include "daemon/runner/protocol/wire.h"

#include <sys/types.h>

/* A request, with pointers into its bytes. */
typedef struct {
    const start_request *request;
    const gid_t *groups;
    char **words; /* the allocation behind the next four; the caller frees it */
    const char *output_prefix;
    const char *cwd;
    char **arguments;
    char **variables;
    const char *input;
    const char *cgroup;
    const char *granted;
    start_extras extras;
    /* For the caller to set. */
    signal_set early_signals;
    int cgroup_members; /* the open cgroup.procs of `cgroup`, or minus the errno of making it */
} launch_plan;

/* What the child tells the runner before it becomes the job. It lies in memory that both see. */
typedef struct {
    int64_t born_before_us;
    launch_step failed_step;
    int failed_errno;
    bool missed_directory;
} launch_report;

bool launch_plan_parse(launch_plan *plan, char *bytes, size_t size);

/* Starts the job with `stdio` as its descriptors 0 to 2. The child first adds its pid to a copy of `record` in the
 * journal, if there is one, so that no job lives without a trace. -1 with errno set if there is no child. */
pid_t launch_job(const launch_plan *plan, const int stdio[3], int journal_fd, const journal_record *record);

/* Of the last job; whole once that has been reaped. */
const launch_report *launch_last_report(void);
