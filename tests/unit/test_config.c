#include "conf/config.h"
#include "proto/base/memory.h"
#include "tests/unit/suites.h"

static const char *const SAME_FILES[] = {
    "[pool web]\ncorePoolSize = 3\nafterExecute = a ; b # c\n",
    "\xef\xbb\xbf[pool web]\r\ncorePoolSize = 3\r\n\r\nafterExecute = a ; b # c",
    "; note\n  [ POOL  web ] # note\n\t# note\n    COREPOOLSIZE=3  \n    afterexecute =  a ; b # c\n",
    "[pool web]\ncorePoolSize = 3\n[daemon]\n[pool web]\nafterExecute = a ; b # c\n",
};

START_TEST(a_file_may_be_saved_in_any_way) {
    problem why;
    config *parsed = config_parse("f", SAME_FILES[_i], strlen(SAME_FILES[_i]), &why);
    ck_assert_msg(parsed, "%s", why.message);
    ck_assert_int_eq(config_find_pool(parsed, "web")->core_size, 3);
    ck_assert_str_eq(config_find_pool(parsed, "web")->after_execute.data, "a ; b # c");
    config_free(parsed);
}
END_TEST

static const char *const ERRORS[][2] = {
    {"[pool a]\n\ncorPoolSize = 1\n", "f:3: unknown key \"corPoolSize\"; the nearest is \"corePoolSize\""},
    {"[pool a]\nkeepAliveTime = soon\n", "f:2: keepAliveTime: must be a duration"},
    {"[pool a]\nrejectionPolicy = drop\n", "f:2: rejectionPolicy: must be one of abort, callerRuns"},
    {"[pool a]\nsize = 2 # two\n", "f:2: size: must be a whole number"},
    {"[pool a]\nsize = 1\nsize = 2\n", "f:3: size is set twice"},
    {"[pool a]\ncorePoolSize = 3\nmaximumPoolSize = 2\n", "f:3: pool a: corePoolSize (3) must not be above"},
    {"[pool a]\nrejectionPolicy = discardOldest\nqueueCapacity = 0\n", "f:3: pool a: rejectionPolicy discardOldest"},
    {"size = 1\n", "f:1: \"size\" stands before any section"},
    {"[pools]\n", "f:1: unknown section"},
    {"[pool a\n", "f:1: a section's line"},
    {"[pool a/b]\n", "f:1: pool \"a/b\" is no valid name"},
    {"[daemon]\nnonsense\n", "f:2: expected KEY = VALUE"},
    {"[daemon]\rhistoryJobs = 1\r", "f:1: a carriage return"},
};

START_TEST(an_error_names_its_line_and_cause) {
    problem why;
    ck_assert_ptr_null(config_parse("f", ERRORS[_i][0], strlen(ERRORS[_i][0]), &why));
    ck_assert_msg(strstr(why.message, ERRORS[_i][1]) == why.message, "%s", why.message);
}
END_TEST

START_TEST(a_long_line_is_read_whole_or_refused) {
    buffer text = {0};
    buffer_format(&text, "[pool a]\nafterExecute = x%*s\n", _i ? 200000 : 100000, "y");
    problem why;
    config *parsed = config_parse("f", text.data, text.size, &why);
    if (_i)
        ck_assert(!parsed && strstr(why.message, "f:2: the line is longer"));
    else
        ck_assert_uint_eq(config_find_pool(parsed, "a")->after_execute.size, 100001);
    config_free(parsed);
    buffer_free(&text);
}
END_TEST

void add_config_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_file_may_be_saved_in_any_way, 0, COUNT_OF(SAME_FILES));
    tcase_add_loop_test(tests, an_error_names_its_line_and_cause, 0, COUNT_OF(ERRORS));
    tcase_add_loop_test(tests, a_long_line_is_read_whole_or_refused, 0, 2);
}
