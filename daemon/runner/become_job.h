/* Turns a new process into the job, in a clean state. Unless the job has an envFile, it may share the runner's memory,
 * so it allocates nothing, and writes only to its report. */
#pragma once

#include "daemon/runner/launch_plan.h"

#include <stdatomic.h>

/* What the process tells the runner before it becomes the job. It lies in memory that both see. */
typedef struct {
    int64_t born_before_us;
    launch_step failed_step;
    int failed_errno;
    bool missed_directory;
    atomic_bool has_become_user;
    atomic_int job_group;       /* below jobd-session, while the job's main process is there; else 0 */
    _Atomic signal_set signals; /* those that came before that, which it sends itself */
} launch_report;

/* With a PAM session that memory is a file, which goes to jobd-session. The request follows this. */
typedef struct {
    launch_report report;
    int64_t cgroup_members;
    size_t request_size;
} session_order;

/* These return the status to exit with. The first returns only if it fails. The second's `cause` may be NULL. */
int become_job(const launch_plan *plan, launch_report *report);
int become_job_fail(const launch_plan *plan, launch_report *report, launch_step step, const char *cause);

/* Gives it the limit on open files that the daemon was started with, unless its pool sets one. */
bool become_job_restore_open_files(const launch_plan *plan);
