#include "daemon/runner/protocol/wire.h"
#include "proto/base/memory.h"
#include "tests/unit/suites.h"

#include <string.h>
#include <sys/socket.h>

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

START_TEST(a_message_may_be_longer_or_shorter_than_its_reader_knows) {
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    int64_t sent[100] = {7, 8, 9};
    size_t sizes[] = {sizeof sent, sizeof *sent, 0, 2 * sizeof *sent};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        ck_assert(wire_send(ends[0], MESSAGE_OUTPUT, sent, sizes[i]));
    const int64_t expected[][2] = {{7, 8}, {7, 0}, {0, 0}, {7, 8}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        message_header header;
        int64_t got[2] = {-1, -1};
        ck_assert(wire_read(ends[1], &header, sizeof header) && wire_read_payload(ends[1], &header, got, sizeof got));
        ck_assert_mem_eq(got, expected[i], sizeof got);
    }
}
END_TEST

void add_journal_tests(TCase *tests) {
    tcase_add_test(tests, a_message_may_be_longer_or_shorter_than_its_reader_knows);
    tcase_add_test(tests, every_cut_or_zeroed_journal_counts_as_damaged);
    tcase_add_test(tests, a_record_with_any_bit_flipped_is_not_believed);
}
