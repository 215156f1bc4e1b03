#include "tests/unit/suites.h"

int main(void) {
    TCase *tests = tcase_create("unit");
    tcase_set_timeout(tests, 120);
    add_attempt_life_tests(tests);
    add_config_tests(tests);
    add_executor_tests(tests);
    add_job_life_tests(tests);
    add_journal_tests(tests);
    add_proto_tests(tests);
    add_scheduler_tests(tests);
    add_task_queue_tests(tests);
    add_template_tests(tests);
    add_text_tests(tests);
    Suite *suite = suite_create("jobd");
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed > 0;
}
