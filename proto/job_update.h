/* The `set` of an update: a job's fields, in which null stands for the default. Pure functions. */
#pragma once

#include "proto/job_spec.h"

/* The checks that need no job. The caller frees `given`, which gets what the set has, also after a failure. */
bool job_update_read(const json_t *set, job_spec *given, problem *why);

/* A new object: the set, and as nulls the fields that it pushes out. */
json_t *job_update_name_fields(const json_t *set, const job_spec *given);
