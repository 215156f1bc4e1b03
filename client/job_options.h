/* A job as the command line describes it. Wrong usage ends the program. */
#pragma once

#include "client/options.h"
#include "proto/job_spec.h"

/* All but the program: the options, and the caller's directory, umask and environment. A schedule keeps only the
 * directory and PATH. The caller frees the spec. */
void job_options_read(const invocation *command, job_spec *spec);

/* The same with the program, which is in the words after the verb's own. */
void job_options_read_with_program(const invocation *command, job_spec *spec);

/* The time of a local HH:MM or HH:MM:SS that comes next after `now`. False for other text. */
bool job_options_next_local_time(const char *text, int64_t now, int64_t *at);
