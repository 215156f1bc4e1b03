#include "daemon/schedule/plan.h"

#include "conf/calendar/cron_clock.h"
#include "conf/calendar/time_zone.h"
#include "daemon/schedule/schedule_notices.h"
#include "proto/base/clock.h"

#include <sys/param.h>

static store_op *ticker_op; /* NULL during recovery; it then looks at every schedule anyway */

void plan_init(store_op *ticker) {
    ticker_op = ticker;
}

void plan_look_at(schedule_row *row, int64_t time) {
    row->fire_at = row->paused || *row->fault ? UNSET : time;
    if (ticker_op)
        store_wake(ticker_op);
}

void plan_due_time(schedule_row *row, const timetable *times, int64_t due_at) {
    row->due_at = due_at;
    plan_look_at(row, due_at == UNSET ? UNSET : due_at + times->jitter);
}

int64_t plan_due_after_start(const schedule_row *row, const timetable *times, int64_t now) {
    const schedule_rule *rule = &times->rule;
    if (row->due_at <= now)
        return row->due_at;
    if (!rule->cron.data)
        return MIN(row->due_at, now + MAX(value_or(rule->fixed_rate, rule->fixed_delay), rule->initial_delay));
    if (row->last_due == UNSET && rule->initial_delay != UNSET)
        return MIN(row->due_at, timetable_first(times, now));
    bool has_gone_back = row->last_due > now && row->last_due <= now + CRON_LARGE_JUMP_SECONDS * SECOND_MS;
    return timetable_next(times, now, has_gone_back ? row->last_due : now);
}

bool plan_check_faults(schedule_row *row, const timetable *times, const char *other_fault) {
    problem why;
    const char *fault = other_fault ? other_fault : timetable_check_zone(times, &why) ? "" : why.message;
    if (strncmp(row->fault, fault, sizeof row->fault - 1) == 0)
        return !*fault;
    store_log(*fault ? LOG_ERR : LOG_NOTICE, *fault ? "schedule %s cannot fire: %s" : "schedule %s can fire again%s",
              row->name, fault);
    bool was_fine = !*row->fault;
    snprintf(row->fault, sizeof row->fault, "%.*s", (int)sizeof row->fault - 1, fault);
    if (was_fine)
        schedule_notices_note_fault(row);
    time_zone_forget();
    /* A due time that has passed meanwhile is late, as after any other delay. */
    plan_due_time(row, times,
                  *fault || row->due_at == UNSET || times->expression.is_reboot
                      ? row->due_at
                      : plan_due_after_start(row, times, clock_wall_ms()));
    store_schedule_save_progress(row);
    return !*fault;
}
