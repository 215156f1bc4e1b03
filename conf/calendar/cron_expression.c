#include "conf/calendar/cron_expression.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/base/units.h"

#include <ctype.h>
#include <time.h>

enum { DAY_SECONDS = 86400, SEARCHED_DAYS = 41 * 366 /* a 29 February on one weekday may be 40 years away */ };

typedef struct {
    const char *name;
    int lowest;
    int highest;
    const char *value_names; /* three letters each */
} field_rules;

static const field_rules FIELDS[CRON_LONG_FIELDS] = {
    {"minute", 0, 59, ""},
    {"hour", 0, 23, ""},
    {"day of month", 1, 31, ""},
    {"month", 1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
    {"weekday", 0, 7, "sunmontuewedthufrisat"},
    {"second", 0, 59, ""},
    {"year", CRON_FIRST_YEAR, CRON_LAST_YEAR, ""},
};

static const char *const MACROS[][2] = {
    {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"}, {"@monthly", "0 0 1 * *"}, {"@weekly", "0 0 * * 0"},
    {"@daily", "0 0 * * *"},  {"@midnight", "0 0 * * *"}, {"@hourly", "0 * * * *"}};

typedef struct {
    const char *at;
    const field_rules *rules;
    uint64_t seed;
    cron_expression *out;
    problem *why;
} reading;

static bool ends_item(char character) {
    return !character || strchr(", \t", character);
}

static bool take_number(reading *self, int *number) {
    const char *start = self->at;
    for (*number = 0; isdigit((unsigned char)*self->at); self->at++)
        *number = *number > 100000 ? *number : *number * 10 + (*self->at - '0');
    return self->at > start;
}

static bool take_name(reading *self, int *value) {
    const field_rules *rules = self->rules;
    const char *name = self->at;
    while (isalpha((unsigned char)*self->at))
        self->at++;
    int length = (int)(self->at - name);
    for (int index = 0; length == 3 && rules->value_names[3 * index]; index++) {
        *value = rules->lowest + index;
        if (strncasecmp(name, rules->value_names + 3 * index, 3) == 0)
            return true;
    }
    if (!*rules->value_names)
        return FAIL_BAD(
            self->why,
            "\"%.*s\" is not a number; W, H and names have no meaning here, and L stands alone, for a month's last day",
            length, name);
    return FAIL_BAD(self->why, "\"%.*s\" is not the name of a %s; use three letters, such as %.3s", length, name,
                    rules->name, rules->value_names + 3);
}

static bool take_value(reading *self, const char *role, int *value) {
    const field_rules *rules = self->rules;
    if (isalpha((unsigned char)*self->at))
        return take_name(self, value);
    if (!take_number(self, value))
        return ends_item(*self->at) ? FAIL_BAD(self->why, "%s is missing", role)
                                    : FAIL_BAD(self->why, "%s must be a number, not \"%c\"", role, *self->at);
    if (*value < rules->lowest)
        return FAIL_BAD(self->why, "%d is out of range: it starts at %d", *value, rules->lowest);
    return *value <= rules->highest || FAIL_BAD(self->why, "%d is out of range: above %d", *value, rules->highest);
}

static bool take_random(reading *self, int *first, int *last) {
    self->at++;
    *last = self->rules == &FIELDS[CRON_WEEKDAY] && !*first ? 6 : self->rules->highest;
    if (!ends_item(*self->at) && !take_value(self, "the range's end", last))
        return false;
    if (*last < *first)
        return FAIL_BAD(self->why, "a random range must not be reversed");
    self->seed = self->seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    *first = *last = *first + (int)((self->seed >> 33) % (uint64_t)(*last - *first + 1));
    return true;
}

static bool take_range(reading *self, int *first, int *last) {
    *first = self->rules->lowest;
    *last = self->rules->highest;
    if (*self->at == '*') {
        self->at++;
        return true;
    }
    if (self->rules == &FIELDS[CRON_DAY] && toupper((unsigned char)*self->at) == 'L' && ends_item(self->at[1])) {
        self->at++;
        self->out->has_last_day = true;
        *first = *last = 0;
        return true;
    }
    if (*self->at == '/' || *self->at == '-')
        return FAIL_BAD(self->why, *self->at == '/' ? "nothing stands before the slash; write */N"
                                                    : "the range's start is missing");
    if (*self->at != '~' && !take_value(self, "a list's item", first))
        return false;
    if (*self->at == '~')
        return take_random(self, first, last) &&
               (*self->at != '/' || FAIL_BAD(self->why, "a random value takes no step"));
    if (*self->at == '/')
        return FAIL_BAD(self->why, "a step needs a range, as in %d-%d%.*s", *first, *last,
                        (int)strcspn(self->at, ", \t"), self->at);
    *last = *first;
    if (*self->at == '-' && (self->at++, !take_value(self, "the range's end", last)))
        return false;
    if (self->rules == &FIELDS[CRON_WEEKDAY] && *first > 0 && *last == 0) {
        *last = 7;
        self->out->warning = "a range that ends on Sunday runs here, but Debian's cron never ran it";
    }
    if (*last < *first)
        self->out->warning = "a reversed range selects nothing; write two, as in 22-23,0-2";
    return true;
}

static bool take_field(reading *self, uint64_t *values) {
    for (;; self->at++) {
        int first;
        int last;
        int step = 1;
        if (!take_range(self, &first, &last))
            return false;
        if (*self->at == '/' && (self->at++, !take_number(self, &step) || !step))
            return FAIL_BAD(self->why, "the step %s; it must be a number from 1",
                            ends_item(self->at[-1] == '/' ? *self->at : '0') ? "is missing"
                            : self->at[-1] == '0'                            ? "is zero"
                                                                             : "is not valid");
        if (step > self->rules->highest)
            self->out->warning = "a step that is larger than its field leaves only the first value";
        int base = self->rules == &FIELDS[CRON_YEAR] ? CRON_FIRST_YEAR : 0;
        for (int bit = first - base; bit <= last - base; bit += step)
            values[bit / 64] |= UINT64_C(1) << bit % 64;
        if (*self->at != ',')
            return ends_item(*self->at) || FAIL_BAD(self->why, "unexpected \"%c\"", *self->at);
    }
}

static int count_words(const char *text) {
    int count = 0;
    for (; *(text += strspn(text, " \t")); text += strcspn(text, " \t"))
        count++;
    return count;
}

static bool parse_fields(reading *self) {
    static const int order[] = {CRON_SECOND, CRON_MINUTE, CRON_HOUR, CRON_DAY, CRON_MONTH, CRON_WEEKDAY, CRON_YEAR};
    cron_expression *out = self->out;
    int words = count_words(self->at);
    out->has_years = words == CRON_LONG_FIELDS;
    if (words > CRON_LONG_FIELDS - 2 && !out->has_years)
        return FAIL_BAD(
            self->why,
            "five fields are needed, and there are more; seven begin with the second, and end with the year");
    out->values[CRON_SECOND] = !out->has_years;
    for (int place = !out->has_years; place < CRON_LONG_FIELDS - !out->has_years; place++) {
        int index = order[place];
        self->at += strspn(self->at, " \t");
        self->rules = &FIELDS[index];
        const char *start = self->at;
        if (!*start)
            return FAIL_BAD(self->why, "five fields are needed, and the %s is missing", self->rules->name);
        if (!take_field(self, &out->values[index]))
            return FAIL_AT(self->why, "%s \"%.*s\": ", self->rules->name,
                           (int)strnlen(start, strcspn(start, " \t") % 64), start);
        out->is_wildcard = out->is_wildcard || (*start == '*' && index <= CRON_HOUR);
        out->needs_both_days = out->needs_both_days || (*start == '*' && (index == CRON_DAY || index == CRON_WEEKDAY));
    }
    out->values[CRON_WEEKDAY] = (out->values[CRON_WEEKDAY] | out->values[CRON_WEEKDAY] >> 7) & 0x7f;
    if (!out->warning && cron_expression_next_local(out, 0) == UNSET)
        out->warning = "no date matches, so it is never due";
    return true;
}

bool cron_expression_parse(const char *text, uint64_t seed, cron_expression *out, problem *why) {
    text += strspn(text, " \t");
    size_t length = strcspn(text, " \t");
    bool is_one_word = !text[length + strspn(text + length, " \t")];
    *out = (cron_expression){.is_reboot = is_one_word && length == 7 && strncmp(text, "@reboot", length) == 0};
    for (size_t i = 0; i < COUNT_OF(MACROS) && is_one_word; i++)
        if (length == strlen(MACROS[i][0]) && strncmp(text, MACROS[i][0], length) == 0)
            text = MACROS[i][1];
    if (*text != '@')
        return parse_fields(&(reading){.at = text, .seed = seed, .out = out, .why = why});
    return out->is_reboot ||
           FAIL_BAD(why,
                    "unknown macro \"%.40s\"; there are @hourly, @daily, @midnight, @weekly, @monthly, "
                    "@yearly, @annually and @reboot, in lower case",
                    text);
}

static bool has(const cron_expression *self, int field, int value) {
    return self->values[field + value / 64] >> value % 64 & 1;
}

static bool has_year(const cron_expression *self, int year) {
    return !self->has_years || (year >= CRON_FIRST_YEAR && has(self, CRON_YEAR, year - CRON_FIRST_YEAR));
}

static bool has_day(const cron_expression *self, int64_t day, const struct tm *date) {
    struct tm next;
    bool in_month = has(self, CRON_DAY, date->tm_mday) ||
                    (self->has_last_day && gmtime_r(&(time_t){day + DAY_SECONDS}, &next)->tm_mday == 1);
    return in_month + has(self, CRON_WEEKDAY, date->tm_wday) >= 1 + self->needs_both_days;
}

/* In seconds from midnight; UNSET if none is left. */
static int64_t first_time_from(const cron_expression *self, int earliest) {
    for (int minute = earliest / 60; minute < 24 * 60; minute++) {
        int passed = minute == earliest / 60 ? earliest % 60 : 0;
        uint64_t seconds = self->values[CRON_SECOND] >> passed;
        if (seconds && has(self, CRON_HOUR, minute / 60) && has(self, CRON_MINUTE, minute % 60))
            return minute * 60 + passed + __builtin_ctzll(seconds);
    }
    return UNSET;
}

int64_t cron_expression_next_local(const cron_expression *self, int64_t local) {
    if (!self->values[CRON_SECOND] || !self->values[CRON_MINUTE] || !self->values[CRON_HOUR])
        return UNSET;
    int64_t first_day = local - (local % DAY_SECONDS + DAY_SECONDS) % DAY_SECONDS;
    for (int64_t day = first_day; self->has_years || day < first_day + (int64_t)SEARCHED_DAYS * DAY_SECONDS;
         day += DAY_SECONDS) {
        struct tm date;
        gmtime_r(&(time_t){day}, &date);
        if (self->has_years && date.tm_year + 1900 > CRON_LAST_YEAR)
            break;
        if (!has(self, CRON_MONTH, date.tm_mon + 1) || !has_year(self, date.tm_year + 1900)) {
            day += date.tm_mday < 28 ? (int64_t)(28 - date.tm_mday) * DAY_SECONDS : 0;
            continue;
        }
        int64_t time = has_day(self, day, &date) ? first_time_from(self, day < local ? (int)(local - day) : 0) : UNSET;
        if (time != UNSET)
            return day + time;
    }
    return UNSET;
}
