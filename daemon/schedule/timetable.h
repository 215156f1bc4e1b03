/* When a schedule is due, and what becomes of a due time that is noticed late. Times are in milliseconds. The results
 * depend only on the arguments; store thread only, because of time zones. */
#pragma once

#include "conf/schedule_rule.h"
#include "daemon/store/schedule_rows.h"

typedef struct {
    schedule_rule rule;
    cron_expression expression; /* all zero unless the rule has one */
    int64_t jitter;             /* this schedule's draw */
} timetable;

/* The caller frees it with timetable_free. */
timetable timetable_of(const schedule_row *row);
void timetable_free(timetable *self);

/* These give UNSET where there is no such time. */
int64_t timetable_first(const timetable *self, int64_t now);

/* The first due time after `now`, given an earlier one. */
int64_t timetable_next(const timetable *self, int64_t earlier_due, int64_t now);

/* The due time to go on with after `due` has been dealt with at `now`. */
int64_t timetable_follow(const timetable *self, int64_t due, int64_t now);

/* Whether a due time still runs when its moment lies `lateness` back, because the daemon was down or the clock jumped.
 */
bool timetable_runs_late(const timetable *self, int64_t lateness, bool was_down);
