/* When a cron expression is due in a zone, through its clock changes. For the thread that may use time_zone.h. */
#pragma once

#include "conf/calendar/cron_expression.h"

/* The limits of Debian's cron on a jump of the clock. Up to the first, every skipped minute is made up for. Up to the
 * second, fixed times are made up for, or not repeated. Anything larger counts as a correction. */
enum { CRON_SMALL_JUMP_SECONDS = 5 * 60, CRON_LARGE_JUMP_SECONDS = 3 * 3600 };

/* The first due time after `after`, in seconds; UNSET if there is none. It depends on nothing but its arguments. */
int64_t cron_clock_next(const cron_expression *expression, const char *zone, int64_t after);
