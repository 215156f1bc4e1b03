/* logs: the store thread finds out what there is to read, and a blocking task reads it. */
#include "daemon/attempts/attempt.h"
#include "daemon/attempts/output.h"
#include "daemon/jobs/visibility.h"
#include "daemon/server/handlers.h"
#include "daemon/store/job_changes.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <inttypes.h>
#include <sys/param.h>

typedef struct {
    job_watch watch;
    output_query query;
    bool has_ended; /* the attempt, or the job without it */
    bool has_later_attempt;
    bool has_lost_output;
} log_reading;

static void read_piece(call *self) {
    const log_reading *reading = self->state;
    output_piece piece;
    if (output_read(&reading->query, &piece))
        call_reply(self, json_pack("{sosIsbsIsIsbsbsb}", "data", text_to_json(piece.data.data, piece.data.size), "next",
                                   (json_int_t)piece.next, "eof", piece.at_end && reading->has_ended, "attempt",
                                   (json_int_t)reading->query.attempt, "skipped", (json_int_t)piece.skipped, "lost",
                                   reading->has_lost_output, "live", !reading->has_ended, "laterAttempt",
                                   reading->has_later_attempt));
    else
        CALL_FAIL(self, PROBLEM_STORAGE, "cannot read the output of job %" PRId64 ": %m", reading->query.job);
    buffer_free(&piece.data);
}

static call_status op_logs(call *self) {
    if (!self->state)
        self->state = memory_zeroed(sizeof(log_reading));
    log_reading *reading = self->state;
    const request_arguments *arguments = &self->arguments;
    job_row job;
    if (!visibility_load_job(arguments->id, call_viewer(self), &job, &self->why))
        return call_fail(self);
    call_hold(self, job.id, job.id);

    /* A request that waits stays with the attempt that was the latest when it came. */
    int64_t number =
        reading->query.attempt ? reading->query.attempt : value_or(arguments->attempt, MAX(job.attempt, 1));
    bool job_has_ended = job_state_has_ended(job.state);
    attempt_result result;
    bool has_started = store_attempt_load(&job, number, &result);
    if (!has_started && number > 1 && (job_has_ended || number > job.attempt + 1))
        return CALL_FAIL(self, PROBLEM_NOT_FOUND, "job %" PRId64 " has no attempt %" PRId64 "; it has had %" PRId64,
                         job.id, number, job.attempt);
    bool is_running = has_started && result.outcome == UNSET;
    int stream = (int)value_or(arguments->stream, STREAM_STDOUT);
    int64_t length = is_running ? UNSET : has_started ? result.length[stream] : 0;
    reading->query = (output_query){job.id,         number,
                                    stream,         store_attempt_output_limit(&job, number),
                                    length,         value_or(arguments->offset, 0),
                                    arguments->tail};
    reading->has_ended = has_started ? !is_running : job_has_ended;
    reading->has_later_attempt = reading->has_ended && (number < job.attempt || !job_has_ended);
    reading->has_lost_output = has_started && result.output_lost;

    if (arguments->wait == true && !reading->has_ended && !self->is_abandoned) {
        int64_t written = is_running ? attempts_follow(job.id, stream) : 0;
        if (output_readable_while_running(job.output_limit, written) <= reading->query.offset) {
            watches_start(&reading->watch, job.id, &self->store_op);
            return CALL_PARKED;
        }
    }
    call_conclude_in(self, BLOCKING_FILES, read_piece);
    return CALL_REPLIED;
}

static void op_logs_leave(call *self) {
    watches_stop(&((log_reading *)self->state)->watch);
}

const op_handler LOG_HANDLERS[] = {
    {"logs", op_logs, .goes_alone = true, .leave = op_logs_leave, .release = call_free_state},
    {0},
};
