/* When a schedule fires, as a user asks for it. Use it with SCHEDULE_FIELDS and the functions of field.h. */
#pragma once

#include "conf/calendar/cron_expression.h"
#include "proto/field.h"

#define CRON_POOL "cron"
#define WHY_NO_KEY "a key would stop every run of a schedule but the first; `overlap` and `unique` keep runs apart"

enum { RECENT_RUNS = 10, TIMED_RUNS = 100, MOST_SCHEDULES_PER_USER = 10000 };
enum { OVERLAP_SKIP, OVERLAP_QUEUE, OVERLAP_REPLACE, OVERLAP_ALLOW };

typedef struct {
    buffer cron;
    buffer zone;
    int64_t fixed_rate;
    int64_t fixed_delay;
    int64_t initial_delay;
    int64_t overlap;
    int64_t catches_up;
    int64_t jitter;
    int64_t stops_on_failure;
} schedule_rule;

extern const field SCHEDULE_FIELDS[];

/* Any thread. `warning` is set to NULL, or to why the expression may not do what was meant. */
bool schedule_rule_check(const schedule_rule *self, const char **warning, problem *why);

/* The same, but its zone need not be installed. */
bool schedule_rule_check_form(const schedule_rule *self, const char **warning, problem *why);

/* Any thread. Moves the rule's fields out of a request, into a new object. NULL if they are not valid. */
json_t *schedule_rule_take(json_t *request, problem *why);
