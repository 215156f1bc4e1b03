/* logs and outputs. The store thread finds out what there is to read, and a blocking task reads it if it is in a file.
 */
#include "daemon/attempts/attempt.h"
#include "daemon/attempts/short_output.h"
#include "daemon/jobs/visibility.h"
#include "daemon/server/handlers.h"
#include "daemon/store/job_changes.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/phrases.h"

#include <inttypes.h>
#include <sys/param.h>

enum { MOST_OUTPUTS_A_REPLY = 500, LARGEST_OUTPUTS_REPLY = 256 * KIB };

typedef struct {
    job_watch watch;
    output_query query;
    side_place place;
    bool has_ended; /* the attempt, or the job without it */
    bool has_later_attempt;
    bool has_lost_output;
} log_reading;

/* NULL if there is none. */
static json_t *describe_newest(const log_reading *reading, int64_t most) {
    if (most == UNSET || reading->query.length != UNSET || output_needs_no_file(&reading->query))
        return NULL;
    output_piece piece = output_read_newest(&reading->query, &reading->place, most);
    json_t *newest = piece.data.size ? json_pack("{sosI}", "data", text_to_json(piece.data.data, piece.data.size),
                                                 "next", (json_int_t)piece.next)
                                     : NULL;
    buffer_free(&piece.data);
    return newest;
}

static void read_piece(call *self) {
    const log_reading *reading = self->state;
    output_piece piece;
    if (output_read(&reading->query, &piece))
        call_reply(self,
                   json_pack("{sosIsbsIsIsbsbsbso*}", "data", text_to_json(piece.data.data, piece.data.size), "next",
                             (json_int_t)piece.next, "eof", piece.at_end && reading->has_ended, "attempt",
                             (json_int_t)reading->query.attempt, "skipped", (json_int_t)piece.skipped, "lost",
                             reading->has_lost_output, "live", !reading->has_ended, "laterAttempt",
                             reading->has_later_attempt, "newest", describe_newest(reading, self->arguments.newest)));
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
        return CALL_FAIL(self, PROBLEM_NOT_FOUND, PHRASE_NO_SUCH_ATTEMPT, job.id, number, job.attempt);
    bool is_running = has_started && result.outcome == UNSET;
    int stream = (int)value_or(arguments->stream, STREAM_STDOUT);
    int64_t length = is_running ? UNSET : has_started ? result.length[stream] : 0;
    reading->query = (output_query){job.id,
                                    number,
                                    stream,
                                    store_attempt_output_limit(&job, number),
                                    length,
                                    value_or(arguments->offset, 0),
                                    .tail = arguments->tail};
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
    reading->place = attempts_place_of(job.id);
    short_output_load(&reading->query, &reading->place);
    if (output_needs_no_file(&reading->query))
        read_piece(self);
    else
        call_conclude_in(self, BLOCKING_FILES, read_piece);
    return CALL_REPLIED;
}

static void add_output(buffer *out, const job_row *job) {
    static const char *const names[] = {",\"stdout\":", ",\"stderr\":"};
    buffer_format(out, "{\"id\":%" PRId64 ",\"attempt\":%" PRId64, job->id, job->attempt);
    for (int stream = 0; stream < STREAM_COUNT && !job->last.output_lost; stream++) {
        output_query query = {job->id, job->attempt, stream, .length = job->last.length[stream]};
        short_output_load(&query, NULL);
        if (!output_needs_no_file(&query))
            continue;
        buffer_add_text(out, names[stream]);
        frame_add_bytes(out, query.short_stream.data, query.short_stream.size);
    }
    buffer_add_text(out, "}");
}

static call_status op_outputs(call *self) {
    if (!self->state)
        self->state = memory_zeroed(sizeof(job_watch));
    int64_t id = id_set_after(&self->ids, INT64_MIN);
    job_row job = {.state = JOB_SUCCEEDED};
    if (id != UNSET && !visibility_load_job(id, call_viewer(self), &job, &self->why))
        return call_fail(self);
    if (!job_state_has_ended(job.state) && !self->is_abandoned) {
        watches_start(self->state, id, &self->store_op);
        return CALL_PARKED;
    }
    buffer_add_text(&self->line, "{\"ok\":true,\"outputs\":[");
    for (int count = 0; id != UNSET && count < MOST_OUTPUTS_A_REPLY && self->line.size < LARGEST_OUTPUTS_REPLY &&
                        visibility_load_job(id, call_viewer(self), &job, &self->why) && job_state_has_ended(job.state);
         count++, id = id_set_after(&self->ids, id)) {
        buffer_add_text(&self->line, count ? "," : "");
        add_output(&self->line, &job);
    }
    buffer_add_text(&self->line, "]}\n");
    return CALL_REPLIED;
}

/* Both states start with their watch. */
static void stop_watching(call *self) {
    watches_stop(self->state);
}

const op_handler LOG_HANDLERS[] = {
    {"logs", op_logs, .goes_alone = true, .leave = stop_watching, .release = call_free_state},
    {"outputs", op_outputs, .goes_alone = true, .leave = stop_watching, .release = call_free_state},
    {0},
};
