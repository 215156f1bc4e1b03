/* A cron expression, read by the rules of Debian's cron, with L and with fields for seconds and years. Pure functions.
 */
#pragma once

#include "proto/base/problem.h"

#include <stdint.h>

enum { LONGEST_CRON_EXPRESSION = 4096 };
enum { CRON_MINUTE, CRON_HOUR, CRON_DAY, CRON_MONTH, CRON_WEEKDAY, CRON_SECOND, CRON_YEAR };
enum { CRON_FIELDS = 5, CRON_LONG_FIELDS = 7, CRON_FIRST_YEAR = 1970, CRON_LAST_YEAR = 2099 };

typedef struct {
    /* A bit for each. Sunday is 0, and so is a month's last day. Years take three words, from CRON_FIRST_YEAR. */
    uint64_t values[CRON_YEAR + 3];
    bool has_years;
    bool has_last_day;
    bool needs_both_days; /* a day field starts with a star */
    bool is_wildcard;     /* the minute or the hour does, so it follows the clock through its changes */
    bool is_reboot;
    const char *warning; /* NULL, or why it may not do what was meant */
} cron_expression;

/* Five fields, seven, or a macro. `seed` fixes what A~B draws. An error names the field and the cause. */
bool cron_expression_parse(const char *text, uint64_t seed, cron_expression *out, problem *why);

/* The first matching second at or after `local`, in seconds on a calendar that has no zone. UNSET if there is none. */
int64_t cron_expression_next_local(const cron_expression *self, int64_t local);
