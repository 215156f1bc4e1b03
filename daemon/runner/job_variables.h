/* A job's variables with those of its envFile. It is for the job's own process, once that has become the job's user and
 * entered its directory. It allocates, and leaves that to the exec. */
#pragma once

#include "daemon/runner/launch_plan.h"
#include "proto/base/problem.h"

/* NULL on an error. That is in errno, unless `why` has been given a message. */
char **job_variables_read(const launch_plan *plan, problem *why);
