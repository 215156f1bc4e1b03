/* A cron expression, read by the rules of Debian's cron. Pure functions. */
#pragma once

#include "proto/base/problem.h"

#include <stdint.h>

enum { LONGEST_CRON_EXPRESSION = 4096 };
enum { CRON_MINUTE, CRON_HOUR, CRON_DAY, CRON_MONTH, CRON_WEEKDAY, CRON_FIELDS };

typedef struct {
    uint64_t values[CRON_FIELDS]; /* a bit for each; Sunday is 0 */
    bool needs_both_days;         /* a day field starts with a star */
    bool is_wildcard;             /* the minute or the hour does, so it follows the clock through its changes */
    bool is_reboot;
    const char *warning; /* NULL, or why it may not do what was meant */
} cron_expression;

/* Five fields, or a macro. `seed` fixes what A~B draws. An error names the field and the cause. */
bool cron_expression_parse(const char *text, uint64_t seed, cron_expression *out, problem *why);

/* The first matching minute at or after `local`, in seconds on a calendar that has no zone. UNSET if there is none. */
int64_t cron_expression_next_local(const cron_expression *self, int64_t local);
