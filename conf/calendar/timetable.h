/* When a schedule is due, and what becomes of a due time that is noticed late. Times are in milliseconds. The results
 * depend only on the arguments; for the thread that may use time_zone.h. */
#pragma once

#include "conf/calendar/schedule_rule.h"

typedef struct {
    schedule_rule rule;
    cron_expression expression; /* all zero unless the rule has one */
    int64_t jitter;             /* this schedule's draw */
} timetable;

/* From an object with a `rule` and a `seed`. The caller frees it with timetable_free. */
timetable timetable_of(const json_t *definition);
void timetable_free(timetable *self);

/* False if its zone has gone. The times would then be those of UTC, and must not be used. */
bool timetable_check_zone(const timetable *self, problem *why);

/* These give UNSET where there is no such time. */
int64_t timetable_first(const timetable *self, int64_t now);

/* The first due time after `now`, given an earlier one. */
int64_t timetable_next(const timetable *self, int64_t earlier_due, int64_t now);

/* Whether a due time still runs when its moment lies `lateness` back, because the daemon was down or the clock jumped.
 */
bool timetable_runs_late(const timetable *self, int64_t lateness, bool was_down);

/* What becomes of a due time while the last run lasts. */
int64_t timetable_overlap(const timetable *self);

/* The due time to go on with after `due` has been dealt with at `now`. */
int64_t timetable_advance(const timetable *self, int64_t due, int64_t now, bool was_down, bool is_in_time,
                          bool has_fired);

/* When to act on the due time that timetable_advance has given. */
int64_t timetable_fire_time(const timetable *self, int64_t due, int64_t now);
