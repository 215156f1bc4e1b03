/* Makes an attempt's result of what its runner left behind. */
#pragma once

#include "daemon/model/job.h"
#include "daemon/model/recovery_rule.h"
#include "daemon/runner/protocol/side_file.h"

/* `record` may be NULL. */
journal_trace result_trace_of(const journal_record *record);

/* From a record of the kind RECORD_FINISHED. */
attempt_result result_from_record(const journal_record *record);

/* For an attempt that ends without its job having run, or without a known outcome. */
attempt_result result_without_record(job_state outcome, int64_t now, const char *reason);

/* Adds what the output files still tell of an interrupted attempt whose processes are gone. It may block. */
void result_salvage_output(attempt_result *result, const side_place *place, int64_t output_limit);
