/* From a job as it was reported to what a person and a script hear of it. */
#pragma once

#include <jansson.h>

/* The exit status of `run` and `wait`. Where the job has none of its own, it also says why on stderr. */
int job_status_conclude(const json_t *job);
