#include "client/local_time.h"

#include "proto/base/memory.h"
#include "proto/base/units.h"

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
    const char *rest = after_day && !*after_day ? after_day : strptime(after_day ? after_day : text, " %H:%M", &wanted);
    if (rest && *rest)
        rest = strptime(rest, ":%S", &wanted);
    if (!rest || *rest)
        return false;
    *time = join(day, 0, wanted);
    if (!after_day && (looks_back ? *time > now : *time <= now))
        *time = join(day, looks_back ? -1 : 1, wanted);
    return *time >= 0;
}
