/* cron next, and what the verbs that take a crontab share. None needs a daemon. */
#include "client/screen/terminal.h"
#include "client/verbs.h"
#include "conf/calendar/cron_clock.h"
#include "conf/calendar/time_zone.h"
#include "conf/crontab.h"
#include "proto/base/clock.h"

#include <errno.h>
#include <unistd.h>

enum { USUAL_COUNT = 5, MOST_TIMES = 100000 };

int verb_cron_next(const invocation *command) {
    require_words(command, 1, 1);
    const char *zone = option_value(command, "tz");
    int64_t from = clock_wall_ms();
    int64_t count = value_or(option_number(command, "count", FIELD_INTEGER), USUAL_COUNT);
    if (option_is_on(command, "from") && !units_parse_time(option_value(command, "from"), &from))
        usage_error(command, "--from must be an RFC 3339 time such as 2027-03-28T09:00:00+02:00");
    if (count > MOST_TIMES)
        usage_error(command, "-n may be at most %d", MOST_TIMES);
    cron_expression expression;
    problem why;
    if (!cron_expression_parse(command->words[0], 0, &expression, &why) || (zone && !time_zone_check(zone, &why)))
        die("%s", why.message);
    if (expression.warning || expression.is_reboot || strchr(command->words[0], '~'))
        say("warning: %s", expression.warning     ? expression.warning
                           : expression.is_reboot ? "@reboot has no times; it runs once after each boot"
                                                  : "each schedule draws its own value for ~");
    time_zone_init();
    json_t *times = json_array();
    for (int64_t due = from / 1000; count-- && (due = cron_clock_next(&expression, zone, due)) != UNSET;)
        json_array_append_new(times, json_string(time_zone_format(zone, due).text));
    if (option_is_on(command, "json"))
        print_json(times);
    else
        for (size_t i = 0; i < json_array_size(times); i++)
            puts(json_string_value(json_array_get(times, i)));
    json_decref(times);
    return 0;
}

bool cron_read_table(const char *path, buffer *text) {
    bool was_read = strcmp(path, "-") == 0 ? buffer_read_fd(text, STDIN_FILENO, LARGEST_CRONTAB)
                                           : buffer_read_file(text, path, LARGEST_CRONTAB);
    if (!was_read)
        say("cannot read %s: %s", path, errno == EFBIG ? "a crontab may hold at most 4 MiB" : strerror(errno));
    return was_read;
}

bool cron_report_faults(const crontab *parsed) {
    for (size_t i = 0; i < json_array_size(parsed->warnings); i++)
        say("warning: %s", json_string_value(json_array_get(parsed->warnings, i)));
    for (size_t i = 0; i < json_array_size(parsed->bad_options); i++)
        say("%s", json_string_value(json_array_get(parsed->bad_options, i)));
    for (size_t i = 0; i < json_array_size(parsed->errors); i++)
        say("%s", json_string_value(json_array_get(parsed->errors, i)));
    return json_array_size(parsed->errors) > 0;
}
