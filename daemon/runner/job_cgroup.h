/* The cgroup of one attempt. Each function does nothing for a plan that names none. The runner has one thread. */
#pragma once

#include "daemon/runner/launch_plan.h"

/* Makes it, with its limits. Returns the file to which the job's first process writes "0", or minus the errno. */
int job_cgroup_create(const launch_plan *plan);
void job_cgroup_kill(const launch_plan *plan);
/* Notes whether the kernel has killed it for memory, and then its peak. */
void job_cgroup_describe(const launch_plan *plan, journal_record *record);
void job_cgroup_remove(const launch_plan *plan);
