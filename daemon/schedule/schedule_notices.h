/* Tells of a schedule's runs and misses, in the log and by notices: of the first failure or miss at once, and of
 * further ones at most hourly. Store thread, inside a transaction. The caller saves the row. */
#pragma once

#include "daemon/store/schedule_rows.h"

/* What stops the schedule is always told, since no later run would. */
void schedule_notices_note_run(schedule_row *row, const job_row *job, bool stops);
void schedule_notices_note_miss(schedule_row *row, int64_t due_at, const char *cause);
/* For one that has just got a `fault`, and so will miss its runs in silence. */
void schedule_notices_note_fault(schedule_row *row);
