/* What the evidence says about an attempt. Pure functions. */
#pragma once

#include "daemon/runner/protocol/journal.h"
#include "daemon/store/job_rows.h"

typedef struct {
    bool is_of_this_boot;         /* the claim */
    const journal_record *record; /* NULL if no journal holds the attempt */
    bool runner_is_alive;         /* the one whose journal holds it */
    bool journal_is_damaged;      /* any that might have held it */
} attempt_evidence;

typedef enum {
    VERDICT_ADOPT,
    VERDICT_RECORD,
    VERDICT_QUEUE_AGAIN,
    VERDICT_KILL_AND_INTERRUPT,
    VERDICT_INTERRUPT,
} attempt_verdict;

attempt_verdict verdict_decide(const attempt_evidence *evidence);

/* From a record of the kind RECORD_FINISHED. */
attempt_result result_from_record(const journal_record *record);

/* For an attempt that ends without its job having run, or without a known outcome. */
attempt_result result_without_record(job_state outcome, int64_t now, const char *reason);

/* Adds what the output files, whose sizes are given, still tell of an interrupted attempt. */
void verdict_salvage_output(attempt_result *result, const int64_t file_sizes[STREAM_COUNT], int64_t limit);
