#include "daemon/runner/protocol/journal.h"

#include <string.h>
#include <unistd.h>

static const char MAGIC[8] = {'j', 'o', 'b', 'd', 'j', 'r', 'n', 'l'};

/* FNV-1a, seeded with the slot so that a record in the wrong place fails too. */
static uint64_t checksum(const journal_record *record, size_t slot) {
    const unsigned char *bytes = (const unsigned char *)record;
    uint64_t sum = UINT64_C(0xcbf29ce484222325) + slot;
    for (size_t i = sizeof record->checksum; i < sizeof *record; i++)
        sum = (sum ^ bytes[i]) * UINT64_C(0x100000001b3);
    return sum;
}

void journal_seal(journal_record *record, size_t slot) {
    record->checksum = checksum(record, slot);
}

void journal_init(journal *self) {
    memset(self, 0, sizeof *self);
    memcpy(self->magic, MAGIC, sizeof MAGIC);
    self->version = JOURNAL_VERSION;
    self->version_inverted = ~self->version;
    for (size_t slot = 0; slot < JOURNAL_SLOTS; slot++) {
        self->slots[slot].kind = RECORD_EMPTY;
        journal_seal(&self->slots[slot], slot);
    }
}

bool journal_write(int fd, journal_record *record, size_t slot) {
    journal_seal(record, slot);
    off_t offset = (off_t)(offsetof(journal, slots) + slot * sizeof *record);
    return pwrite(fd, record, sizeof *record, offset) == sizeof *record;
}

journal_health journal_parse(const void *data, size_t size, journal *out) {
    memset(out, 0, sizeof *out);
    if (size)
        memcpy(out, data, size < sizeof *out ? size : sizeof *out);
    bool has_header = memcmp(out->magic, MAGIC, sizeof MAGIC) == 0 && out->version_inverted == ~out->version;
    bool too_new = has_header && out->version > JOURNAL_VERSION;
    bool intact = has_header && size == sizeof *out;
    for (size_t slot = 0; slot < JOURNAL_SLOTS; slot++) {
        journal_record *record = &out->slots[slot];
        if (too_new || record->checksum != checksum(record, slot) || record->kind < RECORD_EMPTY ||
            record->kind > RECORD_FINISHED) {
            *record = (journal_record){.kind = RECORD_EMPTY};
            intact = false;
        }
    }
    return too_new ? JOURNAL_TOO_NEW : intact ? JOURNAL_INTACT : JOURNAL_DAMAGED;
}

const journal_record *journal_find(const journal *self, int64_t job, int64_t attempt) {
    for (const journal_record *record = self->slots; record < self->slots + JOURNAL_SLOTS; record++)
        if (record->kind != RECORD_EMPTY && record->job == job && record->attempt == attempt)
            return record;
    return NULL;
}

const journal_record *journal_find_running(const journal *self) {
    for (const journal_record *record = self->slots; record < self->slots + JOURNAL_SLOTS; record++)
        if (record->kind == RECORD_STARTED)
            return record;
    return NULL;
}

const char *launch_step_text(uint32_t step) {
    static const char *const texts[] = {"start",
                                        "set up the descriptors",
                                        "set the pool's nice",
                                        "set the pool's ioClass",
                                        "set the pool's limits",
                                        "switch to the job's user",
                                        "enter the directory",
                                        "run",
                                        "enter its cgroup",
                                        "pass PAM's check of its account",
                                        "open a PAM session",
                                        "read its envFile"};
    return texts[step <= STEP_ENV_FILE ? step : STEP_NONE];
}
