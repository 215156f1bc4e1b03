/* Each file adds its tests to the one suite. */
#pragma once

#include <check.h>
#include <stdlib.h>

void add_attempt_life_tests(TCase *tests);
void add_config_tests(TCase *tests);
void add_executor_tests(TCase *tests);
void add_job_life_tests(TCase *tests);
void add_journal_tests(TCase *tests);
void add_proto_tests(TCase *tests);
void add_scheduler_tests(TCase *tests);
void add_task_queue_tests(TCase *tests);
void add_template_tests(TCase *tests);
void add_text_tests(TCase *tests);

/* For hot loops: Check writes a record of each ck_assert that passes, which takes longer than the test itself. */
#define ASSERT_QUIETLY(condition) ((condition) ? (void)0 : (void)ck_abort_msg("%s does not hold", #condition))

/* For seeded tests: a number below `bound`. */
static inline int draw(unsigned *seed, int bound) {
    return rand_r(seed) % bound;
}
