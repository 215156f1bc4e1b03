#include "proto/base/id_set.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/base/units.h"
#include "proto/frame.h"
#include "proto/job_spec.h"
#include "proto/job_state.h"
#include "proto/request.h"
#include "tests/unit/suites.h"

#include <unistd.h>

static const struct {
    bool (*parse)(const char *text, int64_t *value);
    const char *text;
    int64_t value; /* UNSET if it must be refused */
} UNITS[] = {
    {units_parse_duration, "250ms", 250},
    {units_parse_duration, "1h30m", 5400000},
    {units_parse_duration, "1H 30M", 5400000},
    {units_parse_duration, "2d", 172800000},
    {units_parse_duration, "1.5", 1500},
    {units_parse_duration, "0.0001", 1},
    {units_parse_duration, "", UNSET},
    {units_parse_duration, "-1", UNSET},
    {units_parse_duration, "1h30", UNSET},
    {units_parse_duration, "1s1h", UNSET},
    {units_parse_duration, "1e3", UNSET},
    {units_parse_duration, "1,5s", UNSET},
    {units_parse_duration, "99999999999d", UNSET},
    {units_parse_size, "64M", 64 * MIB},
    {units_parse_size, "64 mib", 64 * MIB},
    {units_parse_size, "1.5K", 1536},
    {units_parse_size, "4096", 4096},
    {units_parse_size, "64MB", UNSET},
    {units_parse_size, "1.5", UNSET},
    {units_parse_size, "9999999999T", UNSET},
    {units_parse_time, "1970-01-02T00:00:00.25Z", DAY_MS + 250},
    {units_parse_time, "2027-03-28t03:00:00+02:00", 1806195600000},
    {units_parse_time, "2027-02-29T00:00:00Z", UNSET},
    {units_parse_time, "2027-03-28T24:00:00Z", UNSET},
    {units_parse_time, "2027-03-28T03:00:00", UNSET},
};

START_TEST(units_are_read_or_refused) {
    int64_t value;
    ck_assert_int_eq(UNITS[_i].parse(UNITS[_i].text, &value) ? value : UNSET, UNITS[_i].value);
}
END_TEST

START_TEST(any_bytes_come_back_from_json_and_are_escaped_to_plain_text) {
    unsigned seed = 1;
    for (int round = 0; round < 3000; round++) {
        char bytes[12];
        size_t size = (size_t)draw(&seed, sizeof bytes);
        for (size_t i = 0; i < size; i++)
            bytes[i] = (char)(round % 2 ? draw(&seed, 256) : "a\xc3\xa9\xe2\x80\x1b"[draw(&seed, 6)]);
        json_t *request = json_pack("{so}", "v", text_to_json(bytes, size));
        buffer line = {0};
        buffer back = {0};
        buffer shown = {0};
        problem why;
        text_add_json(&line, request);
        json_t *parsed = frame_parse(line.data, line.size, &why);
        ck_assert(text_from_json(json_object_get(parsed, "v"), &back));
        ck_assert(back.size == size && memcmp(back.data, bytes, size) == 0);
        text_escape(&shown, bytes, size);
        ck_assert(text_is_plain(shown.data, shown.size) && !strpbrk(shown.data, "\033\n\r\177"));
        json_decref(request);
        json_decref(parsed);
        buffer_free(&line);
        buffer_free(&back);
        buffer_free(&shown);
    }
}
END_TEST

START_TEST(lines_are_the_same_however_they_arrive) {
    static const char input[] = "one\n\n \r\nmuch too long\ntwo\r\n12345678\nlast";
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    frame_reader reader = {.limit = 8};
    buffer seen = {0};
    for (size_t at = 0; !reader.ended; at += (size_t)_i) {
        if (at < strlen(input))
            ck_assert_int_gt(write(ends[1], input + at, strnlen(input + at, (size_t)_i)), 0);
        else
            close(ends[1]);
        frame_reader_fill(&reader, ends[0]);
        const char *line;
        size_t length;
        for (frame_status status; (status = frame_reader_next(&reader, &line, &length)) != FRAME_NONE;)
            buffer_format(&seen, "[%.*s]", status == FRAME_LINE ? (int)length : 0, line);
    }
    ck_assert_str_eq(seen.data, "[one][][two\r][12345678][last]");
    buffer_free(&seen);
}
END_TEST

START_TEST(an_id_set_holds_what_was_added) {
    unsigned seed = (unsigned)_i;
    bool added[320] = {false};
    id_set ids = {0};
    for (int round = 0; round < 60; round++) {
        int first = 1 + draw(&seed, 300);
        int last = first + draw(&seed, 6);
        id_set_add_range(&ids, first, last);
        memset(added + first, true, (size_t)last - (size_t)first + 1);
    }
    json_t *array = id_set_to_json(&ids);
    id_set back = {0};
    ck_assert(id_set_from_json(&back, array));
    int64_t size = 0;
    for (int id = 0; id < 320; size += added[id++])
        ck_assert(id_set_contains(&back, id) == added[id]);
    ck_assert_int_eq(id_set_size(&back), size);
    id_set but = {0};
    id_set others = {0};
    for (int first = 1; first < 320; first += 10 + draw(&seed, 20))
        id_set_add_range(&but, first, first + draw(&seed, 15));
    id_set_add_others(&others, &ids, &but);
    for (int id = 0; id < 320; id++)
        ck_assert(id_set_contains(&others, id) == (added[id] && !id_set_contains(&but, id)));
    id_set_free(&but);
    id_set_free(&others);
    json_decref(array);
    id_set_free(&ids);
    id_set_free(&back);
}
END_TEST

START_TEST(the_retry_delay_doubles_up_to_a_day) {
    ck_assert_int_eq(job_retry_delay(JOB_FAILED, 1, 3, 1000), 1000);
    ck_assert_int_eq(job_retry_delay(JOB_TIMED_OUT, 3, 3, 1000), 4000);
    ck_assert_int_eq(job_retry_delay(JOB_INTERRUPTED, 900, 1000, 1000), DAY_MS);
    ck_assert_int_eq(job_retry_delay(JOB_FAILED, 4, 3, 1000), UNSET);
    ck_assert_int_eq(job_retry_delay(JOB_CANCELLED, 1, 3, 1000), UNSET);
}
END_TEST

START_TEST(every_op_names_only_fields_that_exist) {
    for (const op_form *form = OPS; form->name; form++) {
        const char *const *lists[] = {form->required, form->optional, form->either};
        for (size_t i = 0; i < COUNT_OF(lists); i++)
            for (const char *const *name = lists[i]; name && *name; name++)
                ck_assert_msg(field_find(ARGUMENT_FIELDS, *name), "%s: %s", form->name, *name);
    }
}
END_TEST

START_TEST(every_default_of_a_job_field_is_valid) {
    for (const field *each = JOB_FIELDS; each->name; each++)
        ck_assert_msg(field_is_set(each, job_spec_defaults()) == (each->usual != NULL), "%s", each->name);
}
END_TEST

START_TEST(a_cluster_refuses_by_name_a_field_whose_row_does_not_say_who_acts_on_it) {
    static const field table[] = {{"known", FIELD_INTEGER, 0, .in_cluster = CLUSTER_NODE},
                                  {"novel", FIELD_INTEGER, sizeof(int64_t), .help = NULL},
                                  {0}};
    problem why;
    ck_assert(fields_check_for_cluster(table, (int64_t[]){1, UNSET}, &why));
    ck_assert(!fields_check_for_cluster(table, (int64_t[]){1, 1}, &why));
    ck_assert_ptr_eq(strstr(why.message, "novel: "), why.message);
}
END_TEST

void add_proto_tests(TCase *tests) {
    tcase_add_test(tests, every_op_names_only_fields_that_exist);
    tcase_add_test(tests, every_default_of_a_job_field_is_valid);
    tcase_add_test(tests, a_cluster_refuses_by_name_a_field_whose_row_does_not_say_who_acts_on_it);
    tcase_add_loop_test(tests, units_are_read_or_refused, 0, COUNT_OF(UNITS));
    tcase_add_test(tests, any_bytes_come_back_from_json_and_are_escaped_to_plain_text);
    tcase_add_loop_test(tests, lines_are_the_same_however_they_arrive, 1, 12);
    tcase_add_loop_test(tests, an_id_set_holds_what_was_added, 0, 10);
    tcase_add_test(tests, the_retry_delay_doubles_up_to_a_day);
}
