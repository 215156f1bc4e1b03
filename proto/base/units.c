#include "proto/base/units.h"

#include "proto/base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static const struct {
    const char *name;
    int64_t milliseconds;
    const char *spellings; /* with a space on both sides of each */
} DURATION_UNITS[] = {
    {"w", 7 * DAY_MS, " w wk wks week weeks "}, {"d", DAY_MS, " d day days "},
    {"h", 3600000, " h hr hrs hour hours "},    {"m", 60000, " m min mins minute minutes "},
    {"s", 1000, " s sec secs second seconds "}, {"ms", 1, " ms msec msecs millisecond milliseconds "}};

static bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

bool units_parse_integer(const char *text, int64_t *value) {
    if (!is_digit(text[*text == '-' || *text == '+']))
        return false;
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return !errno && !*end && *value != UNSET && *value != UNBOUNDED;
}

/* Reads digits with an optional fraction; strtod alone would also take "inf", "1e9" and hexadecimal. */
static bool take_decimal(const char **text, double *value) {
    char digits[40];
    size_t length = strspn(*text, "0123456789.");
    if (!length || length >= sizeof digits)
        return false;
    memcpy(digits, *text, length);
    digits[length] = '\0';
    char *end;
    *value = strtod(digits, &end);
    *text += length + strspn(*text + length, " ");
    return !*end;
}

bool units_seconds_to_duration(double seconds, int64_t *milliseconds) {
    if (!(seconds >= 0 && seconds * 1000 <= (double)LONGEST_DURATION_MS))
        return false;
    *milliseconds = (int64_t)(seconds * 1000 + 0.5);
    if (seconds > 0 && !*milliseconds)
        *milliseconds = 1;
    return true;
}

bool units_parse_duration(const char *text, int64_t *milliseconds) {
    double seconds = 0;
    size_t unit = 0;
    do {
        double amount;
        if (!take_decimal(&text, &amount))
            return false;
        if (!*text && unit == 0)
            return units_seconds_to_duration(amount, milliseconds);
        size_t length = 0;
        while (isalpha((unsigned char)text[length]))
            length++;
        char spelling[20];
        snprintf(spelling, sizeof spelling, " %.*s ", (int)(length < 16 ? length : 16), text);
        while (unit < COUNT_OF(DURATION_UNITS) && !strcasestr(DURATION_UNITS[unit].spellings, spelling))
            unit++;
        if (unit == COUNT_OF(DURATION_UNITS))
            return false;
        seconds += amount * (double)DURATION_UNITS[unit++].milliseconds / 1000;
        text += length + strspn(text + length, " ");
    } while (*text);
    return units_seconds_to_duration(seconds, milliseconds);
}

bool units_parse_size(const char *text, int64_t *bytes) {
    static const char prefixes[] = "KMGT";
    double amount;
    if (!take_decimal(&text, &amount))
        return false;
    const char *prefix = *text ? strchr(prefixes, toupper((unsigned char)*text)) : NULL;
    if (prefix) {
        amount *= (double)(KIB << (10 * (prefix - prefixes)));
        text++;
    }
    /* "MB" is refused: it means 1,000,000 to some and 1,048,576 to others. */
    if ((*text && strcasecmp(text, prefix ? "iB" : "B") != 0) || amount > (double)LARGEST_SIZE)
        return false;
    *bytes = (int64_t)amount;
    return prefix || (double)*bytes == amount;
}

/* Reads `count` digits and then one of `separators`, if any are given. */
static bool take_digits(const char **text, int count, const char *separators, int *value) {
    for (*value = 0; count--; ++*text) {
        if (!is_digit(**text))
            return false;
        *value = *value * 10 + (**text - '0');
    }
    return !*separators || (**text && strchr(separators, *(*text)++));
}

static bool parse_offset(const char *text, int64_t *seconds) {
    *seconds = 0;
    text += *text == ' ';
    if (strcasecmp(text, "Z") == 0 || strcasecmp(text, "UTC") == 0)
        return true;
    char sign = *text++;
    int hours;
    int minutes = 0;
    if ((sign != '+' && sign != '-') || !take_digits(&text, 2, "", &hours))
        return false;
    bool has_minutes = *text;
    text += *text == ':';
    if (has_minutes && !take_digits(&text, 2, "", &minutes))
        return false;
    *seconds = (int64_t)(sign == '-' ? -60 : 60) * (hours * 60 + minutes);
    return !*text && hours < 24 && minutes < 60;
}

bool units_parse_time(const char *text, int64_t *milliseconds) {
    struct tm date = {0};
    int second = 0;
    if (!take_digits(&text, 4, "-", &date.tm_year) || !take_digits(&text, 2, "-", &date.tm_mon) ||
        !take_digits(&text, 2, "Tt ", &date.tm_mday) || !take_digits(&text, 2, ":", &date.tm_hour) ||
        !take_digits(&text, 2, "", &date.tm_min))
        return false;
    bool has_seconds = *text == ':';
    text += has_seconds;
    if (has_seconds && !take_digits(&text, 2, "", &second))
        return false;
    int64_t fraction = 0;
    if (has_seconds && *text == '.' && is_digit(text[1]))
        for (int64_t weight = 100; is_digit(*++text); weight /= 10)
            fraction += (*text - '0') * weight;
    date.tm_year -= 1900;
    date.tm_mon -= 1;
    struct tm normal = date;
    int64_t start = timegm(&normal);
    int64_t offset;
    if (normal.tm_mon != date.tm_mon || normal.tm_mday != date.tm_mday || normal.tm_min != date.tm_min || second > 60 ||
        !parse_offset(text, &offset))
        return false;
    *milliseconds = (start + second - offset) * 1000 + fraction;
    return *milliseconds >= 0 && *milliseconds < INT64_C(253402300800000); /* the years 1970 to 9999 */
}

units_text units_format_duration(int64_t milliseconds) {
    units_text out;
    if (milliseconds < 1000) {
        snprintf(out.text, sizeof out.text, "%" PRId64 "ms", milliseconds);
    } else if (milliseconds < 60000) {
        snprintf(out.text, sizeof out.text, "%.3gs", (double)milliseconds / 1000);
    } else {
        size_t unit = 1; /* days, and not weeks */
        while (milliseconds < DURATION_UNITS[unit].milliseconds)
            unit++;
        int64_t rest = milliseconds % DURATION_UNITS[unit].milliseconds / DURATION_UNITS[unit + 1].milliseconds;
        int length = snprintf(out.text, sizeof out.text, "%" PRId64 "%s",
                              milliseconds / DURATION_UNITS[unit].milliseconds, DURATION_UNITS[unit].name);
        if (rest)
            snprintf(out.text + length, sizeof out.text - (size_t)length, "%" PRId64 "%s", rest,
                     DURATION_UNITS[unit + 1].name);
    }
    return out;
}

units_text units_format_exact_duration(int64_t milliseconds) {
    if (milliseconds < 60000 && milliseconds % 100 == 0)
        return units_format_duration(milliseconds);
    units_text out = {""};
    for (size_t unit = 1, length = 0; unit < COUNT_OF(DURATION_UNITS); unit++) {
        int64_t count = milliseconds / DURATION_UNITS[unit].milliseconds;
        milliseconds %= DURATION_UNITS[unit].milliseconds;
        if (count)
            length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%" PRId64 "%s", count,
                                       DURATION_UNITS[unit].name);
    }
    return out;
}

units_text units_format_size(int64_t bytes) {
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < COUNT_OF(names); unit++)
        amount /= 1024;
    units_text out;
    snprintf(out.text, sizeof out.text, amount < 100 ? "%.3g%s" : "%.0f%s", amount, names[unit]);
    return out;
}

units_text units_format_time(int64_t milliseconds) {
    time_t seconds = milliseconds / 1000;
    struct tm date;
    units_text out;
    size_t length = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &date));
    snprintf(out.text + length, sizeof out.text - length, ".%03dZ", (int)(milliseconds % 1000));
    return out;
}
