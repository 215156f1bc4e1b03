#include "daemon/schedule/ticker.h"

#include "conf/calendar/cron_clock.h"
#include "daemon/jobs/bulk.h"
#include "daemon/jobs/drain.h"
#include "daemon/os/site.h"
#include "daemon/os/usage.h"
#include "daemon/os/wall_alarm.h"
#include "daemon/schedule/firing.h"
#include "daemon/schedule/plan.h"
#include "daemon/schedule/schedule_notices.h"
#include "daemon/schedule/sources.h"
#include "proto/base/clock.h"

#include <sys/param.h>

static wall_alarm *alarm_clock;
static bool (*claims_boot)(void);
static int64_t has_started;
static int64_t started_since_boot;
static int64_t up_since; /* on the wall clock, and moved back with it */

static store_status tick(store_op *op);
static store_op tick_op = {.run = tick};

/* Returns true if the due time must wait for the runs to end. */
static bool deal_with_overlap(const timetable *times, const id_set *unfinished) {
    if (times->rule.overlap == OVERLAP_REPLACE)
        bulk_cancel(unfinished, NULL);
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
        store_schedule_reload_progress(row); /* the new run may have displaced an earlier one */
    }
    id_set_free(&unfinished);
    if (job == UNSET)
        schedule_notices_note_miss(row, due, why.message);
    row->last_due = due;
    row->due_at = timetable_advance(times, due, now, was_down, is_in_time, job != UNSET);
    plan_look_at(row, timetable_fire_time(times, row->due_at, now));
    store_schedule_save_progress(row);
    firing_note_new(job);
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
        due = step ? due_after_step(row, times, now, step) : plan_due_after_start(row, times, now);
    if (due == row->due_at)
        return;
    plan_due_time(row, times, due);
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

void ticker_follow_clock(int64_t step) {
    if (has_started)
        adjust_all(step, false);
    store_wake(&tick_op);
}

static void look_at(int64_t id, int64_t now) {
    int64_t began_us = clock_steady_us();
    schedule_row row;
    store_schedule_load(id, &row);
    timetable times = timetable_of(row.definition);
    if (plan_check_faults(&row, &times, NULL))
        fire(&row, &times, now);
    else
        sources_look_again_later();
    timetable_free(&times);
    store_schedule_free(&row);
    usage_spend(row.uid, USAGE_FIRING_MICROSECONDS, clock_steady_us() - began_us);
}

/* Returns when to go on. The schedules of a user who has had too much of the store's time are late. */
static int64_t look_at_those_due(int64_t now) {
    buffer debtors = {0};
    int64_t next_at = UNBOUNDED;
    due_schedule first = store_schedule_first(NULL);
    for (bool has_time = true; has_time && first.fire_at <= now; first = store_schedule_first(debtors.data)) {
        int64_t debt_ms = usage_spend(first.uid, USAGE_FIRING_MICROSECONDS, 0);
        if (debt_ms) {
            buffer_format(&debtors, " %lld ", (long long)first.uid);
            next_at = MIN(next_at, now + debt_ms);
        } else {
            look_at(first.id, now);
            has_time = !store_time_is_up();
        }
    }
    buffer_free(&debtors);
    return MIN(next_at, first.fire_at);
}

static store_status tick(store_op *op) {
    int64_t now = clock_wall_ms();
    if (!sources_are_applied())
        return STORE_LATER;
    if (site.crontab_path && drain_has_begun()) /* there may be no next daemon to run a firing */
        return STORE_PARKED;
    if (!has_started) {
        /* A container's start is its boot, though it has the boot id of its host. */
        adjust_all(0, (store_note_boot() && claims_boot()) || site.crontab_path);
        store_assign(&has_started, true);
    }
    up_since = MIN(up_since, now - (clock_since_boot_ms() - started_since_boot));
    if (store_schedule_first(NULL).fire_at <= now && !store_has_disk_space())
        return STORE_LATER;
    (void)op;
    wall_alarm_set(alarm_clock, look_at_those_due(now));
    return STORE_PARKED;
}

void ticker_init(bool (*claim_boot)(void)) {
    claims_boot = claim_boot;
    plan_init(&tick_op);
    up_since = clock_wall_ms();
    started_since_boot = clock_since_boot_ms();
    alarm_clock = wall_alarm_create(store_wake_on_timer, &tick_op);
    store_wake(&tick_op);
}
