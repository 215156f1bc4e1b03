/* From a job as it was reported to what a person and a script hear of it. */
#pragma once

#include <jansson.h>

/* The exit status of `run` and `wait`. Where the job has none of its own, it also says why on stderr. */
int job_status_conclude(const json_t *job);
/* The same for one job of several, on the node of this name. It tells of every failure, since only one sets the status.
 */
int job_status_conclude_on(const char *node, const json_t *job);
