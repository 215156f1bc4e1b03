/* Jobs and their times, for people to read. */
#pragma once

#include "client/terminal.h"

/* UNSET where the object has no such time. */
int64_t time_at(const json_t *object, const char *key);

/* These append nothing for what is unknown. */
void describe_local_time(buffer *out, int64_t time, bool in_full);
void describe_run_time(buffer *out, const json_t *job);

/* `jobs` has the newest first. */
void job_table_print(const json_t *jobs);
