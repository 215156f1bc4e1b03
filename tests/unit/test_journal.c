#include "daemon/attempts/results.h"
#include "proto/base/memory.h"
#include "tests/unit/suites.h"

static journal written;
static journal parsed;

static void write_one_record(void) {
    journal_init(&written);
    written.slots[3] = (journal_record){.job = 7, .attempt = 2, .kind = RECORD_FINISHED};
    journal_seal(&written.slots[3], 3);
}

START_TEST(every_cut_or_zeroed_journal_counts_as_damaged) {
    write_one_record();
    ck_assert_int_eq(journal_parse(&written, sizeof written, &parsed), JOURNAL_INTACT);
    size_t record_end = offsetof(journal, slots) + 4 * sizeof(journal_record);
    for (size_t size = 0; size < sizeof written; size += 16) {
        ck_assert_int_eq(journal_parse(&written, size, &parsed), JOURNAL_DAMAGED);
        ck_assert(size < record_end || journal_find(&parsed, 7, 2));
    }
    for (size_t slot = JOURNAL_SLOTS; slot--;) {
        written.slots[slot] = (journal_record){0};
        ck_assert_int_eq(journal_parse(&written, sizeof written, &parsed), JOURNAL_DAMAGED);
    }
}
END_TEST

START_TEST(a_record_with_any_bit_flipped_is_not_believed) {
    write_one_record();
    unsigned char *bytes = (unsigned char *)&written.slots[3];
    for (size_t bit = 0; bit < 8 * sizeof(journal_record); bit++) {
        bytes[bit / 8] ^= (unsigned char)(1U << bit % 8);
        ck_assert_int_eq(journal_parse(&written, sizeof written, &parsed), JOURNAL_DAMAGED);
        ck_assert_int_eq(parsed.slots[3].kind, RECORD_EMPTY);
        bytes[bit / 8] ^= (unsigned char)(1U << bit % 8);
    }
}
END_TEST

static const journal_record STARTED = {.kind = RECORD_STARTED};
static const journal_record FINISHED = {.kind = RECORD_FINISHED};
static const struct {
    attempt_evidence evidence;
    attempt_verdict verdict;
} VERDICTS[] = {
    {{true, &STARTED, true, false}, VERDICT_ADOPT},
    {{true, &STARTED, false, false}, VERDICT_KILL_AND_INTERRUPT},
    {{true, &FINISHED, false, true}, VERDICT_RECORD},
    {{true, NULL, true, false}, VERDICT_QUEUE_AGAIN},
    {{true, NULL, false, true}, VERDICT_KILL_AND_INTERRUPT},
    {{false, &FINISHED, false, false}, VERDICT_RECORD},
    {{false, &STARTED, false, false}, VERDICT_INTERRUPT},
    {{false, NULL, false, false}, VERDICT_INTERRUPT},
};

START_TEST(recovery_follows_its_table) {
    ck_assert_int_eq(verdict_decide(&VERDICTS[_i].evidence), VERDICTS[_i].verdict);
}
END_TEST

void add_journal_tests(TCase *tests) {
    tcase_add_test(tests, every_cut_or_zeroed_journal_counts_as_damaged);
    tcase_add_test(tests, a_record_with_any_bit_flipped_is_not_believed);
    tcase_add_loop_test(tests, recovery_follows_its_table, 0, COUNT_OF(VERDICTS));
}
