/* What beforeExecute and afterExecute are told of a job. One that stands for a cluster's job appears as that. Store
 * thread only. */
#pragma once

#include "daemon/attempts/hooks.h"

/* The caller frees it. NULL for an empty command. */
hook *job_hooks_create(const char *name, const buffer *command, const job_row *job);
