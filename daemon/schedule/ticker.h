/* Fires the schedules that are due, and sleeps until the next. A firing and its schedule's advance are one transaction,
 * so no crash fires a due time twice. Store thread, inside a transaction. */
#pragma once

#include "conf/calendar/timetable.h"
#include "daemon/store/schedule_rows.h"

/* Main thread, at the start, once the schedules have been read. */
void ticker_init(void);

/* Sets the row's next due time, which may be UNSET. The caller saves the row. */
void ticker_plan(schedule_row *row, const timetable *times, int64_t due_at);

/* For a due time that waited for a run to end: it is to fire now. */
void ticker_plan_held(schedule_row *row);

/* The wall clock has jumped by this much. */
void ticker_follow_clock(int64_t step);

/* Keeps the schedule from firing while its zone is missing or it has `other_fault`, which may be NULL, and lets it go
 * on after that. Saves the row if that changes. False if it has a fault. */
bool ticker_check(schedule_row *row, const timetable *times, const char *other_fault);
