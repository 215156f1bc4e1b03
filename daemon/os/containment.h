/* The cgroup below which jobs with limits get one each. Any thread, once it is set up. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Main thread, before any other starts. `given` is from --cgroup; without it, the daemon's own will do if that is
 * delegated to it. The processes in that cgroup move to one below it, since a cgroup cannot have both. */
void containment_init(const char *given);

/* NULL if jobs are contained; else the cause, and how to change it. */
const char *containment_why_not(void);
/* Whether jobs' cgroups have "memory", "cpu" or "pids". */
bool containment_has(const char *controller);

/* The folder of an attempt's cgroup, for the caller to free; NULL if jobs are not contained. */
char *containment_folder_of(int64_t job, int64_t attempt);
