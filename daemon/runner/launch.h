/* Starts a job's first process. For the runner, which has one thread. */
#pragma once

#include "daemon/runner/become_job.h"

/* Starts the job with `stdio` as its descriptors 0 to 2. The child first adds its pid to a copy of `record` in the
 * journal, if there is one, so that no job lives without a trace. -1 with errno set if there is no child. */
pid_t launch_job(const launch_plan *plan, const int stdio[3], int journal_fd, const journal_record *record);

/* Of the last job; whole once that has been reaped. */
const launch_report *launch_last_report(void);

/* The process group of the last job, for which launch_job gave this pid. */
pid_t launch_group(pid_t pid);

/* Sends a signal to the last job's process group, with no more rights than the job's user has. */
void launch_signal(const launch_plan *plan, pid_t pid, int number);
