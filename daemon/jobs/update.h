/* Changes the fields of a job that is not running. */
#pragma once

#include "daemon/model/job.h"

/* Any thread: the checks that need no job. `set` has a job's fields, where null stands for the default. */
bool update_check(const json_t *set, bool is_for_owner, problem *why);

/* Store thread, inside a transaction, for a row that was just loaded and a `set` that has passed update_check. It
 * changes all or nothing. */
bool update_job(job_row *job, const json_t *set, int64_t asker, problem *why);
