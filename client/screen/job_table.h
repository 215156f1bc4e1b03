/* Jobs and their times, for people to read. */
#pragma once

#include "client/screen/terminal.h"

/* These append nothing for what is unknown. */
void describe_local_time(buffer *out, int64_t time, bool in_full);
/* In short, with its zone. */
void describe_due_time(buffer *out, int64_t time);
void describe_run_time(buffer *out, const json_t *job);

/* A job that was skipped keeps its flag `paused`, and is not. */
bool job_table_is_paused(const json_t *job);
bool job_table_has_several_users(const json_t *jobs);
/* `jobs` has the newest first. */
void job_table_print(const json_t *jobs);
