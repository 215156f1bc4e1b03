/* Sets when a schedule is to be looked at next, and wakes the ticker for it. Store thread, inside a transaction. Unless
 * said otherwise, the caller saves the row. */
#pragma once

#include "conf/calendar/timetable.h"
#include "daemon/store/schedule_rows.h"
#include "daemon/store/store.h"

/* Main thread. */
void plan_init(store_op *ticker);

/* Either time may be UNSET. The first leaves the due time as it is. */
void plan_look_at(schedule_row *row, int64_t time);
void plan_due_time(schedule_row *row, const timetable *times, int64_t due_at);

/* The due time to go on with, where the last daemon may have had another clock, zone, or rules for the zone. */
int64_t plan_due_after_start(const schedule_row *row, const timetable *times, int64_t now);

/* Keeps the schedule from firing while its zone is missing or it has `other_fault`, which may be NULL, and lets it go
 * on after that. Saves the row if that changes. False if it has a fault. */
bool plan_check_faults(schedule_row *row, const timetable *times, const char *other_fault);
