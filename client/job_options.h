/* A job as the command line describes it. Wrong usage ends the program. */
#pragma once

#include "client/options.h"
#include "proto/job_spec.h"

/* All but the program: the options, and the caller's directory, umask and environment. A schedule keeps only the
 * directory and PATH. The caller frees the spec. */
void job_options_read(const invocation *command, job_spec *spec);

/* The same with the program, which is in the words after the verb's own. */
void job_options_read_with_program(const invocation *command, job_spec *spec);

/* For `set`: a new object of only the fields that were named. An empty value stands for the default, as null. */
json_t *job_options_read_changes(const invocation *command);
