#include "daemon/schedule/ticker.h"

#include "conf/calendar/cron_clock.h"
#include "conf/calendar/time_zone.h"
#include "daemon/jobs/lifecycle.h"
#include "daemon/os/log.h"
#include "daemon/os/wall_alarm.h"
#include "daemon/schedule/firing.h"
#include "daemon/schedule/sources.h"
#include "proto/base/clock.h"

#include <sys/param.h>

enum { SCHEDULES_A_STEP = 200 };

static wall_alarm *alarm_clock;
static bool has_started;
static int64_t started_since_boot;
static int64_t up_since; /* on the wall clock, and moved back with it */

static store_status tick(store_op *op);
static store_op tick_op = {.run = tick};

static void wake_ticker(void *unused, int64_t unused_too) {
    (void)unused, (void)unused_too;
    store_wake(&tick_op);
}

/* After the commit, since a reload makes its pools only then. */
static void look_at(schedule_row *row, int64_t time) {
    row->fire_at = row->paused || *row->fault ? UNSET : time;
    store_defer(wake_ticker, NULL, NULL, 0);
}

void ticker_plan(schedule_row *row, const timetable *times, int64_t due_at) {
    row->due_at = due_at;
    look_at(row, due_at == UNSET ? UNSET : due_at + times->jitter);
}

void ticker_plan_held(schedule_row *row) {
    look_at(row, clock_wall_ms());
}

/* Returns true if the due time must wait for the runs to end. */
static bool deal_with_overlap(const timetable *times, const id_set *unfinished) {
    if (times->rule.overlap == OVERLAP_REPLACE)
        lifecycle_cancel_set(unfinished, NULL);
    return timetable_overlap(times) != OVERLAP_SKIP;
}

static void fire(schedule_row *row, const timetable *times, int64_t now) {
    int64_t due = row->due_at;
    bool was_down = row->fire_at < up_since;
    bool is_in_time = timetable_runs_late(times, now - row->fire_at, was_down);
    id_set unfinished = {0};
    if (times->rule.overlap != OVERLAP_ALLOW)
        store_firings_unfinished(row->id, &unfinished);
    int64_t job = UNSET;
    problem why;
    problem_set(&why, PROBLEM_CONFLICT,
                is_in_time ? "its last run has not ended"
                : was_down ? "the daemon was down"
                           : "the clock has jumped, or the daemon was held up");
    if (is_in_time && unfinished.count) {
        /* Saved first, since cancelling a run that has not started ends it at once, which plans the row again. */
        row->fire_at = UNSET;
        store_schedule_save_progress(row);
        bool waits = deal_with_overlap(times, &unfinished);
        id_set_free(&unfinished);
        if (waits)
            return;
    } else if (is_in_time && firing_is_held_by_pause(row)) {
        problem_set(&why, PROBLEM_CONFLICT, "its last run still waits for its pool, which is paused");
    } else if (is_in_time) {
        job = firing_submit(row, due, &why);
    }
    id_set_free(&unfinished);
    if (job == UNSET)
        log_message(LOG_WARNING, "schedule %s did not run at %s: %s", row->name, units_format_time(due).text,
                    why.message);
    row->missed += job == UNSET;
    row->last_due = due;
    row->due_at = timetable_advance(times, due, now, was_down, is_in_time, job != UNSET);
    look_at(row, timetable_fire_time(times, row->due_at, now));
    store_schedule_save_progress(row);
    firing_note_new(job);
}

/* The last daemon may have had another clock, another zone, or other rules for the zone. */
static int64_t due_after_start(const schedule_row *row, const timetable *times, int64_t now) {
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

bool ticker_check(schedule_row *row, const timetable *times, const char *other_fault) {
    problem why;
    const char *fault = other_fault ? other_fault : timetable_check_zone(times, &why) ? "" : why.message;
    if (strncmp(row->fault, fault, sizeof row->fault - 1) == 0)
        return !*fault;
    log_message(*fault ? LOG_ERR : LOG_NOTICE, *fault ? "schedule %s cannot fire: %s" : "schedule %s can fire again%s",
                row->name, fault);
    snprintf(row->fault, sizeof row->fault, "%.*s", (int)sizeof row->fault - 1, fault);
    time_zone_forget();
    /* A due time that has passed meanwhile is late, as after any other delay. */
    ticker_plan(row, times,
                *fault || row->due_at == UNSET || times->expression.is_reboot
                    ? row->due_at
                    : due_after_start(row, times, clock_wall_ms()));
    store_schedule_save_progress(row);
    return !*fault;
}

static int64_t due_after_step(const schedule_row *row, const timetable *times, int64_t now, int64_t step) {
    if (!times->rule.cron.data)
        return row->due_at + step;
    bool repeats = step < (times->expression.is_wildcard ? 0 : -CRON_LARGE_JUMP_SECONDS * SECOND_MS);
    return repeats ? MIN(row->due_at, value_or(timetable_next(times, now, now), UNBOUNDED)) : row->due_at;
}

/* `step` is how far the wall clock has jumped, or 0 at the start. */
static void adjust(schedule_row *row, const timetable *times, int64_t step, bool is_new_boot) {
    int64_t now = clock_wall_ms();
    bool waits_for_run = row->fire_at == UNSET && !row->paused;
    int64_t due = row->due_at;
    if (times->expression.is_reboot)
        due = is_new_boot && !row->paused ? now + value_or(times->rule.initial_delay, 0) : due;
    else if (due != UNSET && !waits_for_run)
        due = step ? due_after_step(row, times, now, step) : due_after_start(row, times, now);
    if (due == row->due_at)
        return;
    ticker_plan(row, times, due);
    store_schedule_save_progress(row);
}

static void adjust_all(int64_t step, bool is_new_boot) {
    id_set all = {0};
    store_schedules_select(UNSET, &all);
    ID_SET_EACH (id, &all) {
        schedule_row row;
        store_schedule_load(id, &row);
        timetable times = timetable_of(row.definition);
        adjust(&row, &times, step, is_new_boot);
        timetable_free(&times);
        store_schedule_free(&row);
    }
    id_set_free(&all);
}

static void note_started(void *unused, int64_t unused_too) {
    (void)unused, (void)unused_too;
    has_started = true;
}

void ticker_follow_clock(int64_t step) {
    if (has_started)
        adjust_all(step, false);
    store_wake(&tick_op);
}

static store_status tick(store_op *op) {
    int64_t now = clock_wall_ms();
    if (!sources_are_applied())
        return STORE_LATER;
    if (!has_started) {
        adjust_all(0, store_note_boot() && sources_claim_reboot());
        store_defer(note_started, NULL, NULL, 0);
    }
    up_since = MIN(up_since, now - (clock_since_boot_ms() - started_since_boot));
    int64_t fire_at = UNBOUNDED;
    for (int count = 0; count < SCHEDULES_A_STEP; count++) {
        int64_t id = store_schedule_first(&fire_at);
        if (fire_at > now)
            break;
        if (!store_has_disk_space())
            return STORE_LATER;
        schedule_row row;
        store_schedule_load(id, &row);
        timetable times = timetable_of(row.definition);
        if (ticker_check(&row, &times, NULL))
            fire(&row, &times, now);
        else
            sources_look_again_later();
        timetable_free(&times);
        store_schedule_free(&row);
    }
    (void)op;
    wall_alarm_set(alarm_clock, fire_at);
    return STORE_PARKED;
}

void ticker_init(void) {
    up_since = clock_wall_ms();
    started_since_boot = clock_since_boot_ms();
    alarm_clock = wall_alarm_create(store_wake_on_timer, &tick_op);
    store_wake(&tick_op);
}
