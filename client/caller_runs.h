/* The callerRuns policy: the pool is full, so jobctl runs the job itself. */
#pragma once

#include "proto/job_spec.h"

/* Returns the status that `run` would exit with. */
int caller_runs(job_spec *spec, const json_t *reply);
