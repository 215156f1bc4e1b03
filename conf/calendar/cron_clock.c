#include "conf/calendar/cron_clock.h"

#include "conf/calendar/time_zone.h"

#include <sys/param.h>

#define DAY_SECONDS INT64_C(86400)
#define SEARCHED_SECONDS (DAY_SECONDS * 366 * (CRON_LAST_YEAR + 1 - CRON_FIRST_YEAR))

/* The first second after `from`, and up to `to`, whose offset is another. */
static int64_t find_change(const char *zone, int64_t from, int64_t to) {
    int64_t offset = time_zone_offset(zone, from);
    while (to - from > 1) {
        int64_t middle = from + (to - from) / 2;
        *(time_zone_offset(zone, middle) == offset ? &from : &to) = middle;
    }
    return to;
}

static bool makes_up_for_gap(const cron_expression *expression, const char *zone, int64_t now, int64_t offset) {
    int64_t gap = offset - time_zone_offset(zone, now - 1);
    if (gap <= 0 || gap >= (expression->is_wildcard ? CRON_SMALL_JUMP_SECONDS : CRON_LARGE_JUMP_SECONDS))
        return false;
    int64_t skipped = cron_expression_next_local(expression, now + offset - gap);
    return skipped != UNSET && skipped < now + offset;
}

static bool is_repeat(const char *zone, int64_t now, int64_t offset) {
    int64_t back = time_zone_offset(zone, now - CRON_LARGE_JUMP_SECONDS) - offset;
    return back > 0 && back <= CRON_LARGE_JUMP_SECONDS && time_zone_offset(zone, now - back) == offset + back;
}

int64_t cron_clock_next(const cron_expression *expression, const char *zone, int64_t after) {
    for (int64_t now = after + 1; now < after + SEARCHED_SECONDS;) {
        int64_t offset = time_zone_offset(zone, now);
        if (makes_up_for_gap(expression, zone, now, offset))
            return now;
        int64_t local = cron_expression_next_local(expression, now + offset);
        if (local == UNSET)
            return UNSET;
        /* No zone changes twice in a day, and a change matters only near the start and near the match. */
        int64_t due = local - offset;
        int64_t horizon = MIN(due, now + DAY_SECONDS);
        if (time_zone_offset(zone, horizon) != offset)
            now = find_change(zone, now, horizon);
        else if (horizon < due)
            now = MAX(horizon, due - 2 * DAY_SECONDS);
        else if (expression->is_wildcard || !is_repeat(zone, due, offset))
            return due;
        else
            now = due + 1;
    }
    return UNSET;
}
