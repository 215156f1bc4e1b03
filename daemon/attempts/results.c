#include "daemon/attempts/results.h"

#include "daemon/attempts/output.h"
#include "daemon/runner/protocol/output_layout.h"

#include <stdio.h>
#include <sys/wait.h>

journal_trace result_trace_of(const journal_record *record) {
    return !record ? TRACE_NONE : record->kind == RECORD_FINISHED ? TRACE_FINISHED : TRACE_STARTED;
}

attempt_result result_from_record(const journal_record *record) {
    attempt_result result = {.outcome = record->wait_status == 0 ? JOB_SUCCEEDED : JOB_FAILED,
                             .started_at = record->started_at_ms,
                             .finished_at = record->finished_at_ms,
                             .exit_code = WIFEXITED(record->wait_status) ? WEXITSTATUS(record->wait_status) : UNSET,
                             .signal = WIFSIGNALED(record->wait_status) ? WTERMSIG(record->wait_status) : UNSET,
                             .cpu_us = record->cpu_us,
                             .max_rss = record->max_rss_bytes,
                             .length = {record->length[0], record->length[1]},
                             .output_lost = (record->flags & RECORD_OUTPUT_LOST) != 0,
                             .leftovers_killed =
                                 record->flags & RECORD_COUNTS_LEFTOVERS ? record->leftovers_killed : UNSET};
    result.out_of_memory = record->flags & RECORD_OUT_OF_MEMORY ? true : UNSET;
    if (result.out_of_memory == true)
        result.outcome = JOB_FAILED;
    if (record->ending != ENDING_EXITED)
        result.outcome = record->ending == ENDING_TIMED_OUT ? JOB_TIMED_OUT : JOB_CANCELLED;
    if (record->failed_step == STEP_NONE)
        return result;
    /* 126 and 127 are how a failed exec is told. Any earlier step has no exit code of the job's. */
    bool in_exec = record->failed_step == STEP_EXEC;
    if (!in_exec)
        result.exit_code = UNSET;
    const char *cause = record->failed_errno ? strerrordesc_np(record->failed_errno) : "its output has the cause";
    snprintf(result.error, sizeof result.error, "cannot %s%s: %s", launch_step_text(record->failed_step),
             in_exec ? " the program" : "", cause ? cause : "unknown error");
    return result;
}

attempt_result result_without_record(job_state outcome, int64_t now, const char *reason) {
    attempt_result result = NO_RESULT;
    result.outcome = outcome;
    result.finished_at = now;
    snprintf(result.error, sizeof result.error, "%s", reason);
    return result;
}

void result_salvage_output(attempt_result *result, const side_place *place, int64_t output_limit) {
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        buffer short_stream = {0};
        output_read_beside_journal(place, stream, &short_stream);
        int64_t in_file = output_file_size(place->job, place->attempt, stream);
        int64_t size = short_stream.size ? (int64_t)short_stream.size : in_file;
        /* Without the stream's length, nobody knows where its tail begins in the ring. */
        result->length[stream] = size < 0                                ? 0
                                 : size < output_limit || size > in_file ? size
                                                                         : output_head_size(output_limit);
        result->output_lost =
            result->output_lost || in_file >= output_limit || (in_file >= 0 && (!in_file || in_file < size));
        buffer_free(&short_stream);
    }
}
