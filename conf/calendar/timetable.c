#include "conf/calendar/timetable.h"

#include "conf/calendar/cron_clock.h"
#include "conf/calendar/time_zone.h"
#include "proto/base/text.h"

#include <sys/param.h>

timetable timetable_of(const json_t *definition) {
    timetable self = {0};
    problem checked_before;
    fields_init(SCHEDULE_FIELDS, &self.rule);
    fields_parse(SCHEDULE_FIELDS, &self.rule, json_object_get(definition, "rule"), "field", &checked_before);
    uint64_t seed = (uint64_t)json_integer_value(json_object_get(definition, "seed"));
    if (self.rule.cron.data)
        cron_expression_parse(self.rule.cron.data, seed, &self.expression, &checked_before);
    self.jitter = (int64_t)(seed % (uint64_t)(value_or(self.rule.jitter, 0) + 1));
    return self;
}

void timetable_free(timetable *self) {
    fields_free(SCHEDULE_FIELDS, &self->rule);
}

bool timetable_check_zone(const timetable *self, problem *why) {
    return !self->rule.cron.data || self->expression.is_reboot || time_zone_is_installed(self->rule.zone.data, why);
}

int64_t timetable_next(const timetable *self, int64_t earlier_due, int64_t now) {
    if (self->rule.cron.data) {
        int64_t seconds = cron_clock_next(&self->expression, self->rule.zone.data, now / 1000);
        return seconds == UNSET ? UNSET : seconds * 1000;
    }
    int64_t period = value_or(self->rule.fixed_rate, self->rule.fixed_delay);
    return earlier_due > now ? earlier_due : earlier_due + ((now - earlier_due) / period + 1) * period;
}

int64_t timetable_first(const timetable *self, int64_t now) {
    int64_t start = now + value_or(self->rule.initial_delay, 0);
    return self->rule.cron.data ? timetable_next(self, start, start) : start;
}

/* For a due time on a grid that was noticed in time. */
static int64_t follow(const timetable *self, int64_t due, int64_t now) {
    int64_t lateness = now - self->jitter - due;
    bool replays = self->rule.overlap == OVERLAP_QUEUE ||
                   (self->rule.overlap == OVERLAP_ALLOW && lateness < CRON_SMALL_JUMP_SECONDS * SECOND_MS);
    return timetable_next(self, due, replays ? due : MAX(due, now - self->jitter));
}

bool timetable_runs_late(const timetable *self, int64_t lateness, bool was_down) {
    /* A fixed delay has no grid to miss, and @reboot is due whenever the daemon first starts. */
    if (self->rule.catches_up == true || self->rule.fixed_delay != UNSET || self->expression.is_reboot)
        return true;
    if (!self->rule.cron.data)
        return !was_down;
    if (was_down)
        return lateness < 60 * SECOND_MS; /* its minute still lasts */
    return lateness < (self->expression.is_wildcard ? CRON_SMALL_JUMP_SECONDS : CRON_LARGE_JUMP_SECONDS) * SECOND_MS;
}

int64_t timetable_overlap(const timetable *self) {
    return value_or(self->rule.overlap, self->rule.cron.data ? OVERLAP_SKIP : OVERLAP_QUEUE);
}

int64_t timetable_advance(const timetable *self, int64_t due, int64_t now, bool was_down, bool is_in_time,
                          bool has_fired) {
    if (self->rule.fixed_delay != UNSET) /* after a run, its end tells */
        return has_fired ? UNSET : now + self->rule.fixed_delay;
    if (!is_in_time) /* on to the first that may still be in time */
        return timetable_next(self, due, MAX(due, now - self->jitter - (self->rule.cron.data ? 60 * SECOND_MS : 0)));
    return was_down ? timetable_next(self, due, now - self->jitter) : follow(self, due, now);
}

int64_t timetable_fire_time(const timetable *self, int64_t due, int64_t now) {
    if (due == UNSET)
        return UNSET;
    /* The time that it has spent in line does not make it late. */
    return self->rule.overlap == OVERLAP_QUEUE ? MAX(due + self->jitter, now) : due + self->jitter;
}
