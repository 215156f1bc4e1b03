/* Adding, changing and reporting schedules. Store thread, inside a transaction. */
#pragma once

#include "daemon/store/schedule_rows.h"

/* Any thread. A new definition, which takes `rule` and `job` over. */
json_t *schedules_define(json_t *rule, json_t *job, int64_t job_uid);

/* Stores a schedule from `wanted`'s id, uid, name, origin, file, line and definition. Its random draws follow from the
 * uid and name. Unless the id is UNSET, it keeps its pause and its results, and its next due time unless the rule has
 * changed. Returns its id. */
int64_t schedules_put(const schedule_row *wanted);
void schedules_pause(schedule_row *row, bool paused);

json_t *schedules_report(const schedule_row *row);
void schedules_report_run_times(json_t *object, int64_t id);
