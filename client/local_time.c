#include "client/local_time.h"

#include "proto/base/memory.h"
#include "proto/base/units.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

/* Returns what follows the day, or NULL if the text starts with none. */
static const char *take_day(const char *text, struct tm *day) {
    static const char *const names[] = {"yesterday", "today", "tomorrow"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strncasecmp(text, names[i], strlen(names[i])) == 0) {
            day->tm_mday += (int)i - 1;
            return text + strlen(names[i]);
        }
    }
    struct tm date = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &date);
    struct tm normal = date;
    if (!rest || timegm(&normal) < 0 || normal.tm_mday != date.tm_mday)
        return NULL;
    *day = date;
    return rest + (*rest == 'T');
}

/* Returns what follows the time of day, or NULL. */
static const char *take_time_of_day(const char *text, struct tm *time) {
    static const char *const forms[] = {" %I:%M:%S %p", " %I:%M %p", " %I %p", " %H:%M:%S", " %H:%M"};
    const char *rest = NULL;
    for (size_t i = 0; !rest && i < COUNT_OF(forms); i++) {
        *time = (struct tm){0};
        rest = strptime(text, forms[i], time);
    }
    return rest;
}

static int64_t join(struct tm day, int days_on, struct tm time) {
    struct tm whole = {.tm_year = day.tm_year,
                       .tm_mon = day.tm_mon,
                       .tm_mday = day.tm_mday + days_on,
                       .tm_hour = time.tm_hour,
                       .tm_min = time.tm_min,
                       .tm_sec = time.tm_sec,
                       .tm_isdst = -1};
    return mktime(&whole) * SECOND_MS;
}

bool local_time_parse(const char *text, int64_t now, bool looks_back, int64_t *time) {
    if (units_parse_time(text, time))
        return true;
    struct tm day;
    localtime_r(&(time_t){now / 1000}, &day);
    const char *after_day = take_day(text, &day);
    struct tm wanted = {0};
    const char *rest = after_day ? after_day + (strncasecmp(after_day, " at ", 4) == 0 ? 3 : 0) : text;
    rest = after_day && !*after_day ? rest : take_time_of_day(rest, &wanted);
    if (!rest)
        return false;
    if (*rest) { /* an offset, which needs a date: the day that "tomorrow" means would depend on the zone */
        char whole[80];
        snprintf(whole, sizeof whole, "%04d-%02d-%02dT%02d:%02d:%02d%.20s", day.tm_year + 1900, day.tm_mon + 1,
                 day.tm_mday, wanted.tm_hour, wanted.tm_min, wanted.tm_sec, rest);
        return after_day && isdigit((unsigned char)*text) && units_parse_time(whole, time);
    }
    *time = join(day, 0, wanted);
    if (!after_day && (looks_back ? *time > now : *time <= now))
        *time = join(day, looks_back ? -1 : 1, wanted);
    return *time >= 0;
}
