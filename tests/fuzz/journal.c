/* A runner's journal, and the start request that a runner reads. */
#include "daemon/attempts/results.h"
#include "daemon/runner/launch.h"
#include "tests/fuzz/fuzz.h"

static void read_as_recovery_would(const void *data, size_t size) {
    static journal parsed;
    journal_parse(data, size, &parsed);
    for (const journal_record *record = parsed.slots; record < parsed.slots + JOURNAL_SLOTS; record++) {
        require(record->kind == RECORD_EMPTY || journal_find(&parsed, record->job, record->attempt));
        require(record->kind != RECORD_FINISHED || job_state_has_ended(result_from_record(record).outcome));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_as_recovery_would(data, size);

    /* Once more with right checksums, which the fuzzer would never find. */
    static journal sealed;
    journal_init(&sealed);
    for (size_t slot = 0; slot < JOURNAL_SLOTS && (slot + 1) * sizeof(journal_record) <= size; slot++) {
        memcpy(&sealed.slots[slot], data + slot * sizeof(journal_record), sizeof(journal_record));
        journal_seal(&sealed.slots[slot], slot);
    }
    read_as_recovery_would(&sealed, sizeof sealed);

    buffer request = text_of(data, size);
    launch_plan plan;
    if (launch_plan_parse(&plan, request.data, size)) {
        require(plan.arguments[0] + strlen(plan.arguments[0]) < request.data + size);
        free(plan.words);
    }
    buffer_free(&request);
    return 0;
}
