/* submit and batch. */
#include "daemon/jobs/batch_notices.h"
#include "daemon/os/accounts.h"
#include "daemon/pools/pools.h"
#include "daemon/pools/resources.h"
#include "daemon/server/handlers.h"
#include "daemon/store/job_rows.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/frame.h"

#include <sys/param.h>

static submission *begin_submission(call *self, size_t count) {
    submission *request = self->state = memory_zeroed(sizeof *request);
    fields_init(JOB_FIELDS, &request->defaults);
    request->jobs = memory_zeroed(count * sizeof *request->jobs);
    request->reader = (job_reader){.defaults = &request->defaults, .is_for_owner = self->client->is_owner};
    request->is_uniform = true;
    if (self->arguments.batch.data)
        buffer_add_text(&request->batch, self->arguments.batch.data);
    request->submitter = self->client->uid;
    request->caller = self->arguments.caller;
    return request;
}

static bool add_job(call *self, const json_t *fields) {
    submission *request = self->state;
    submitted_job *job = &request->jobs[request->count++];
    job->uid = self->client->uid;
    bool is_valid = job_reader_next(&request->reader, fields, &job->spec, &job->whole, &self->why) &&
                    job_spec_check_for_daemon(&job->whole, self->client->is_owner, &self->why);
    request->is_uniform = request->is_uniform && !job->spec.pool.data && !job->spec.needs.data &&
                          !job->spec.notify.targets.data && !job->spec.after.data && !job->spec.after_any.data &&
                          !job->spec.after_failure.data;
    return is_valid;
}

static bool resolve_user(call *self, buffer *user, int64_t *uid) {
    return account_resolve((uid_t)self->client->uid, user, uid, &self->why) &&
           (self->client->is_owner || *uid == self->client->uid ||
            FAIL(&self->why, PROBLEM_DENIED, "your uid belongs to another account by now"));
}

static void resolve_users(call *self) {
    submission *request = self->state;
    int64_t default_uid = UNSET;
    bool resolved = resolve_user(self, &request->defaults.user, &default_uid);
    for (submitted_job *job = request->jobs; resolved && job < request->jobs + request->count; job++) {
        job->uid = default_uid;
        resolved = !job->spec.user.data || resolve_user(self, &job->spec.user, &job->uid) ||
                   (request->is_batch && problem_blame_job(&self->why, (size_t)(job - request->jobs)));
        job->whole.user = job->spec.user.data ? job->spec.user : request->defaults.user;
    }
    if (!resolved)
        call_fail(self);
}

/* So that a job for more GPUs than there are is refused, also as the first. */
static void await_gpus_and_resolve_users(call *self) {
    resources_await_gpus();
    resolve_users(self);
}

static bool finish_parsing(call *self) {
    const submission *request = self->state;
    bool needs_look_up = !self->client->is_owner || request->defaults.user.data;
    bool awaits_gpus = false;
    for (const submitted_job *job = request->jobs; job < request->jobs + request->count; job++) {
        needs_look_up = needs_look_up || job->spec.user.data;
        awaits_gpus = awaits_gpus || (job->whole.needs.size && resources_expect(job->whole.needs.data));
    }
    if (awaits_gpus)
        call_prepare_in(self, BLOCKING_GPUS, await_gpus_and_resolve_users);
    else if (needs_look_up)
        call_prepare_in(self, BLOCKING_ACCOUNTS, resolve_users);
    else
        resolve_users(self);
    return !self->has_failed;
}

bool op_submit_parse(call *self, const json_t *job) {
    begin_submission(self, 1);
    return add_job(self, job) && finish_parsing(self);
}

static bool op_batch_parse(call *self, const json_t *job) {
    (void)job;
    request_arguments *arguments = &self->arguments;
    size_t count = json_array_size(arguments->jobs);
    submission *request = begin_submission(self, count);
    request->is_batch = true;
    request->feeds = arguments->feed == true;
    request->batch_changes = &arguments->batch_settings;
    request->batch_settings = NO_BATCH_SETTINGS;
    if (!request_take_batch_defaults(arguments, &request->defaults, &self->why))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!add_job(self, json_array_get(arguments->jobs, i)))
            return problem_blame_job(&self->why, i);
    json_array_clear(arguments->jobs);
    call_add_memory(self, count * sizeof(submitted_job));
    return finish_parsing(self);
}

static call_status reply_for_one(call *self, const submitted_job *job) {
    static const char *const outcomes[] = {"accepted", "duplicate", "discarded", "callerRuns"};
    if (job->refusal) {
        self->why = *job->refusal;
        return call_fail(self);
    }
    json_t *id = job->id == UNSET ? NULL : json_integer(job->id);
    call_reply(self, json_pack("{so*ss}", "id", id, "outcome", outcomes[job->outcome]));
    const buffer *interpreter = &pool_settings_of(pools_find(job_spec_pool(&job->whole)))->interpreter;
    if (job->outcome == OUTCOME_CALLER_RUNS && strcmp(interpreter->data, DEFAULT_INTERPRETER) != 0)
        json_object_set_new(self->reply, "interpreter", text_to_json(interpreter->data, interpreter->size));
    return CALL_REPLIED;
}

/* Most have the same cause as the one before. */
static void add_refusals(buffer *out, const submission *request) {
    const problem *last = NULL;
    buffer error = {0};
    for (size_t i = 0; i < request->count; i++) {
        const problem *refusal = request->jobs[i].refusal;
        if (!refusal)
            continue;
        if (!last || last->code != refusal->code || strcmp(last->message, refusal->message) != 0) {
            json_t *object = problem_to_json(refusal);
            buffer_truncate(&error, 0);
            text_add_json(&error, object);
            json_decref(object);
        }
        buffer_format(out, "%s{\"index\":%zu,\"error\":%s}", last ? "," : "", i, error.data);
        last = refusal;
    }
    buffer_free(&error);
}

/* As text, since a tree would cost a tenth of what storing the jobs does. */
static call_status reply_for_batch(call *self, const submission *request) {
    buffer_add_text(&self->line, "{\"ok\":true,\"ids\":[");
    json_t *discarded = json_array();
    for (size_t i = 0; i < request->count; i++) {
        buffer_add_text(&self->line, i ? "," : "");
        frame_add_id(&self->line, request->jobs[i].id);
        if (request->jobs[i].outcome == OUTCOME_DISCARDED)
            json_array_append_new(discarded, json_integer((json_int_t)i));
    }
    buffer_add_text(&self->line, "],\"refused\":[");
    add_refusals(&self->line, request);
    buffer_add_text(&self->line, "]");
    json_t *rest = json_pack("{sososs*}", "discarded", discarded, "displaced", id_set_to_json(&request->displaced),
                             "warning", request->warning.data);
    json_object_update_new(rest, fields_to_json(BATCH_FIELDS, &request->batch_settings));
    call_end_line(self, rest);
    return CALL_REPLIED;
}

static void note_batch(const call *self, const submission *request) {
    int64_t first_job = store_job_highest_id() + 1;
    for (size_t i = request->count; i--;)
        if (request->jobs[i].id != UNSET && request->jobs[i].outcome != OUTCOME_DUPLICATE)
            first_job = request->jobs[i].id;
    if (!store_batch_name_is_used(request->batch.data))
        return;
    for (size_t i = 0; i < MAX(request->count, 1); i++)
        if (!i || request->jobs[i].uid != request->jobs[i - 1].uid)
            batch_notices_note_jobs(
                (batch_id){request->batch.data, request->count ? request->jobs[i].uid : request->submitter},
                &self->arguments.notify, first_job, self->arguments.more == true);
}

static call_status op_submit(call *self) {
    submission *request = self->state;
    if (!submit_check_notifiers(&self->arguments.notify, self->client->is_owner, &self->why))
        return call_fail(self);
    if (self->arguments.check == true)
        return submit_check(request, &self->why) ? call_reply(self, NULL) : call_fail(self);
    request->memory = self->memory;
    bool gives_up = self->is_abandoned && request->blocked.pool;
    submission_status status = gives_up ? SUBMISSION_BLOCKED : submit_jobs(request, &self->store_op, &self->why);
    if (status == SUBMISSION_FAILED)
        return call_fail(self);
    if (status == SUBMISSION_BLOCKED)
        return self->is_abandoned ? CALL_FAIL(self, PROBLEM_REJECTED, "the client left while the pool was full")
                                  : CALL_PARKED;
    for (size_t i = 0; i < request->count; i++)
        if (request->jobs[i].id != UNSET)
            call_hold(self, request->jobs[i].id, request->jobs[i].id);
    if (request->batch.data)
        note_batch(self, request);
    return request->is_batch ? reply_for_batch(self, request) : reply_for_one(self, request->jobs);
}

static void op_submit_leave(call *self) {
    backlog_unblock(&((submission *)self->state)->blocked);
}

void op_submit_release(call *self) {
    submission_free(self->state);
    free(self->state);
}

const op_handler SUBMIT_HANDLERS[] = {
    {"submit", op_submit, .parse = op_submit_parse, .leave = op_submit_leave, .release = op_submit_release},
    {"batch", op_submit, .parse = op_batch_parse, .leave = op_submit_leave, .release = op_submit_release},
    {0},
};
