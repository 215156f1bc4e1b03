/* Tells the user of background processes that are stopped when their job ends: ahead of time where shell text shows it,
 * and afterwards. */
#pragma once

#include "proto/job_spec.h"

#include <jansson.h>

#define LEFTOVERS_REMEDY                                                                                               \
    "end the command with `wait`, or give --leftovers keep; bash's `&>` needs --interpreter /bin/bash"

/* Warns at most once. `command` is the job's shell text, or NULL; `line` is that of a batch's input, or 0. */
void leftovers_warn_ahead(const char *command, const job_spec *spec, size_t line);

/* Appends how many a reported job had, and the remedy. Nothing if it had none. */
void leftovers_describe(buffer *out, const json_t *job);
