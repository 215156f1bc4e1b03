/* A runner's journal: a header and fixed slots, each with a checksum, also while it is empty. It is never synced, so it
 * speaks for what happened since the last boot. The functions keep no state. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { JOURNAL_VERSION = 1, JOURNAL_SLOTS = 63 };

typedef enum { RECORD_EMPTY = 1, RECORD_STARTED, RECORD_FINISHED } record_kind;

typedef enum {
    ENDING_EXITED,
    ENDING_TIMED_OUT,
    ENDING_CANCELLED,
    ENDING_NOT_STARTED, /* the system was short of processes or descriptors; nothing of the job ran */
} record_ending;

/* The step of starting a job that failed. */
typedef enum {
    STEP_NONE,
    STEP_DESCRIPTORS,
    STEP_NICE,
    STEP_IO_CLASS,
    STEP_LIMITS,
    STEP_USER,
    STEP_DIRECTORY,
    STEP_EXEC,
    STEP_CGROUP,
    /* These two have no errno. */
    STEP_ACCOUNT,
    STEP_SESSION,
    STEP_ENV_FILE, /* without one if the fault is in its text */
} launch_step;

enum {
    RECORD_OUTPUT_LOST = 1,
    RECORD_RUNNER_LINGERS = 2,
    RECORD_RAN_ELSEWHERE = 4,
    RECORD_COUNTS_LEFTOVERS = 8,
    RECORD_HAS_GRANT = 16, /* see side_file.h */
    RECORD_OUT_OF_MEMORY = 32,
    RECORD_CAN_FREEZE = 64,
    RECORD_JOB_SLOT_SHIFT = 32, /* the upper half holds its JOBD_SLOT; older runners leave it 0 */
};
enum { STREAM_STDOUT, STREAM_STDERR, STREAM_COUNT };

typedef struct {
    uint64_t checksum;
    int64_t job;
    int64_t attempt;
    uint32_t kind;
    int32_t pid;
    int64_t
        born_after_us; /* on CLOCK_BOOTTIME; with the next, it tells the job's process from a later one of its pid */
    int64_t born_before_us;
    int64_t started_at_ms;
    int64_t finished_at_ms;
    int64_t cpu_us;
    int64_t max_rss_bytes;
    int64_t length[STREAM_COUNT];
    uint32_t ending;
    int32_t wait_status;
    uint32_t failed_step;
    int32_t failed_errno;
    uint64_t flags;
    int64_t leftovers_killed; /* older runners leave it 0, and lack RECORD_COUNTS_LEFTOVERS */
} journal_record;

typedef struct {
    char magic[8];
    uint64_t version;
    uint64_t version_inverted; /* so that damage is not taken for a newer version */
    char unused[104];
    journal_record slots[JOURNAL_SLOTS];
} journal;

_Static_assert(sizeof(journal_record) == 128 && sizeof(journal) == 8192, "the layout is a stored format");

typedef enum { JOURNAL_INTACT, JOURNAL_DAMAGED, JOURNAL_TOO_NEW } journal_health;

void journal_init(journal *self);
void journal_seal(journal_record *record, size_t slot);

/* Seals the record and writes it to its slot in the file. */
bool journal_write(int fd, journal_record *record, size_t slot);

/* Reads the bytes of a journal. Slots that are cut off or fail their checksum come out empty. */
journal_health journal_parse(const void *data, size_t size, journal *out);

/* NULL if no slot holds the attempt. */
const journal_record *journal_find(const journal *self, int64_t job, int64_t attempt);

/* The record of the job that the runner is busy with, or NULL. */
const journal_record *journal_find_running(const journal *self);

const char *launch_step_text(uint32_t step);
