/* cron next and cron check, which need no daemon. */
#include "client/table.h"
#include "client/verbs.h"
#include "conf/cron_clock.h"
#include "conf/crontab.h"
#include "conf/time_zone.h"
#include "proto/clock.h"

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

void cron_read_table(const char *path, buffer *text) {
    if (!(strcmp(path, "-") == 0 ? buffer_read_fd(text, STDIN_FILENO, LARGEST_CRONTAB)
                                 : buffer_read_file(text, path, LARGEST_CRONTAB)))
        die("cannot read %s: %s", path, errno == EFBIG ? "a crontab may hold at most 4 MiB" : strerror(errno));
}

bool cron_report_faults(const crontab *parsed) {
    for (size_t i = 0; i < json_array_size(parsed->warnings); i++)
        say("warning: %s", json_string_value(json_array_get(parsed->warnings, i)));
    for (size_t i = 0; i < json_array_size(parsed->errors); i++)
        say("%s", json_string_value(json_array_get(parsed->errors, i)));
    return json_array_size(parsed->errors) > 0;
}

static void print_entries(const json_t *entries) {
    static const table_column columns[] = {
        {"LINE", true, 0}, {"WHEN", false, 0}, {"USER", false, 0}, {"COMMAND", false, 0}, {0}};
    static const char *const keys[] = {"line", "cron", "user", "command"};
    table rows = {.columns = columns};
    for (size_t cell = 0; cell < 4 * json_array_size(entries); cell++)
        describe_value(table_add(&rows, PLAIN), json_object_get(json_array_get(entries, cell / 4), keys[cell % 4]));
    table_print(&rows);
}

int verb_cron_check(const invocation *command) {
    require_words(command, 1, 1);
    buffer text = {0};
    cron_read_table(command->words[0], &text);
    crontab parsed = crontab_parse(command->words[0], text.data, text.size, option_is_on(command, "system"));
    if (option_is_on(command, "json"))
        print_json(parsed.entries);
    else if (json_array_size(parsed.entries))
        print_entries(parsed.entries);
    bool has_errors = cron_report_faults(&parsed);
    crontab_free(&parsed);
    buffer_free(&text);
    return has_errors;
}
