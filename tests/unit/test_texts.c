/* Seeded properties of the readers and writers of text that notices and schedules use. */
#include "conf/calendar/cron_clock.h"
#include "conf/calendar/time_zone.h"
#include "daemon/model/notice_message.h"
#include "proto/base/env_file.h"
#include "proto/base/environment.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "tests/unit/suites.h"

static void add_awkward_text(buffer *out, unsigned *seed, int most_pieces, bool with_returns) {
    static const char *const pieces[] = {"a", " ", "\t", "\n", "\"", "'",    "\\",           "#", "$",
                                         "`", "=", "=?", "<",  "&",  "\xff", "\xe2\x82\xac", "\r"};
    buffer_reserve(out, 0);
    for (int count = draw(seed, most_pieces); count--;)
        buffer_add_text(out, pieces[draw(seed, (int)COUNT_OF(pieces) - !with_returns)]);
}

START_TEST(a_value_in_double_quotes_comes_back_whole) {
    for (unsigned seed = 1, round = 0; round < 5000; round++) {
        buffer value = {0};
        buffer file = {0};
        buffer environment = {0};
        add_awkward_text(&value, &seed, 12, false);
        const char *line_end = draw(&seed, 2) ? "\n" : "\r\n";
        buffer_format(&file, "A=1%s B = \"", line_end);
        for (const char *at = value.data; *at; at++)
            buffer_format(&file, "%s%c",
                          strchr("\"\\", *at)                ? "\\"
                          : *at == '\n' && *line_end == '\r' ? "\r"
                                                             : "",
                          *at);
        buffer_format(&file, "\" # it's%sC=a#b #c", line_end);
        ASSERT_QUIETLY(env_file_parse(&file, &environment, &(problem){0}));
        ASSERT_QUIETLY(strcmp(environment_get(&environment, "B"), value.data) == 0);
        ASSERT_QUIETLY(strcmp(environment_get(&environment, "C"), "a#b") == 0);
        buffer_free(&value);
        buffer_free(&file);
        buffer_free(&environment);
    }
}
END_TEST

static void check_mail(const buffer *mail) {
    const char *body = strstr(mail->data, "\n\n");
    int headers = 0;
    ASSERT_QUIETLY(body && text_is_plain(mail->data, mail->size) && !strchr(mail->data, '\r'));
    for (const char *line = mail->data; *line; line += strcspn(line, "\n") + 1) {
        headers += line < body && *line != ' ';
        ASSERT_QUIETLY(strcspn(line, "\n") <= 998);
    }
    ASSERT_QUIETLY(headers == 10);
    for (const char *at = mail->data; at < body; at++)
        ASSERT_QUIETLY(*at == '\n' || (*at >= ' ' && *at <= '~'));
}

START_TEST(no_name_or_output_changes_the_shape_of_a_notice) {
    for (unsigned seed = 1, round = 0; round < 1000; round++) {
        buffer name = {0};
        buffer tail = {0};
        buffer lines = {0};
        buffer mail = {0};
        add_awkward_text(&name, &seed, 200, true);
        add_awkward_text(&tail, &seed, 1000, true);
        notice_message_add_lines(&lines, &tail, draw(&seed, 2));
        json_t *message = json_pack("{sssssssss{sisssoss}}", "id", "1", "event", "failure", "host", "h", "output",
                                    lines.size ? lines.data : "", "job", "id", 1, "state", "failed", "name",
                                    text_to_json(name.data, name.size), "command", "c");
        notice_message_complete(message);
        notice_message_add_mail(&mail, message, "ops");
        check_mail(&mail);
        int backticks = 0;
        for (const char *at = text_at(message, "text"); *at; at++)
            backticks += *at == '`';
        ASSERT_QUIETLY(backticks == (lines.size ? 8 : 2) && !strpbrk(text_at(message, "text"), "<>"));
        json_decref(message);
        buffer_free(&name);
        buffer_free(&tail);
        buffer_free(&lines);
        buffer_free(&mail);
    }
}
END_TEST

/* Also through the night in which London's clocks go back. */
START_TEST(a_second_only_shifts_the_times_of_five_fields) {
    static const char *const expressions[] = {"30 1 * * *", "*/20 * * * *", "0 0 L * *", "59 0,1,2 * * sun"};
    const int64_t change = 1824944400; /* 2027-10-31T01:00Z */
    time_zone_init();
    for (unsigned seed = 1, round = 0; round < 500; round++) {
        const char *text = expressions[draw(&seed, (int)COUNT_OF(expressions))];
        int second = draw(&seed, 60);
        char *longer = memory_format("%d %s *", second, text);
        cron_expression five;
        cron_expression seven;
        ASSERT_QUIETLY(cron_expression_parse(text, 0, &five, &(problem){0}));
        ASSERT_QUIETLY(cron_expression_parse(longer, 0, &seven, &(problem){0}));
        int64_t after = change - 7200 + draw(&seed, 14400);
        ASSERT_QUIETLY(cron_clock_next(&seven, "Europe/London", after + second) ==
                       cron_clock_next(&five, "Europe/London", after) + second);
        free(longer);
    }
}
END_TEST

void add_text_tests(TCase *tests) {
    tcase_add_test(tests, a_value_in_double_quotes_comes_back_whole);
    tcase_add_test(tests, no_name_or_output_changes_the_shape_of_a_notice);
    tcase_add_test(tests, a_second_only_shifts_the_times_of_five_fields);
}
