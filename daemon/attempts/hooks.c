#include "daemon/attempts/hooks.h"

#include "daemon/attempts/results.h"
#include "daemon/attempts/runner_link.h"
#include "daemon/attempts/start_message.h"
#include "daemon/os/active_config.h"
#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "daemon/os/usage.h"
#include "daemon/runner/protocol/output_layout.h"
#include "proto/base/clock.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"
#include "proto/frame.h"

#include <inttypes.h>
#include <unistd.h>

enum { HOOK_KILL_GRACE_MS = 2000, KEPT_OUTPUT = 4096, START_TRIES = 20, START_PAUSE_MS = 500 };

struct hook {
    const char *name;
    job_spec spec;
    int64_t cause;
};

job_spec *hook_spec(hook *self) {
    return &self->spec;
}

void hook_set_cause(hook *self, int64_t user) {
    if (self)
        self->cause = user;
}

int64_t hook_cause(const hook *self) {
    return self->cause;
}

void hook_add_variable(hook *self, const char *name, const char *value) {
    if (self)
        environment_set_value(&self->spec.env, name, value);
}

static void add_number(hook *self, const char *name, int64_t value) {
    char digits[24] = "";
    if (value != UNSET)
        snprintf(digits, sizeof digits, "%" PRId64, value);
    hook_add_variable(self, name, digits);
}

void hook_describe_job(hook *self, const job_row *job) {
    hook_set_cause(self, job->uid);
    add_number(self, "JOBD_JOB_ID", job->id);
    add_number(self, "JOBD_ATTEMPT", job->attempt);
    add_number(self, "JOBD_EXIT_CODE", job->last.exit_code);
    add_number(self, "JOBD_SIGNAL", job->last.signal);
    hook_add_variable(self, "JOBD_STATE", JOB_STATE_NAMES[job->state]);
}

hook *hook_create_empty(const char *name, const char *pool) {
    hook *self = memory_zeroed(sizeof *self);
    self->name = name;
    self->cause = account_of_owner()->id;
    fields_init(JOB_FIELDS, &self->spec);
    buffer_add_text(&self->spec.pool, pool);
    self->spec.timeout = active_config_settings().hook_timeout;
    self->spec.kill_grace = HOOK_KILL_GRACE_MS;
    self->spec.output_limit = KEPT_OUTPUT;
    return self;
}

hook *hook_create(const char *name, const buffer *command, const char *pool, json_t *input) {
    hook *self = command->size ? hook_create_empty(name, pool) : NULL;
    if (self)
        buffer_add(&self->spec.command, command->data, command->size);
    if (self && input)
        frame_add_line(&self->spec.input, input);
    json_decref(input);
    hook_add_variable(self, "JOBD_HOOK", name);
    hook_add_variable(self, "JOBD_POOL", pool);
    hook_add_variable(self, "JOBD_SOCKET", site.socket_path);
    const char *path = getenv("PATH");
    if (path)
        hook_add_variable(self, "PATH", path);
    return self;
}

void hook_free(hook *self) {
    if (self)
        fields_free(JOB_FIELDS, &self->spec);
    free(self);
}

/* One run of a hook. */
typedef struct {
    void (*route)(void *context, int fd); /* optional */
    void *context;
    buffer *output; /* optional: for its stdout */
    int64_t exit_code;
} hook_call;

/* Removes the hook's files, and keeps what they held. */
static void collect_output(const char *prefix, buffer *output, buffer *complaint) {
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        char *path = memory_format("%s%s", prefix, output_suffix(stream));
        if (stream == STREAM_STDERR || output)
            buffer_read_file(stream == STREAM_STDERR ? complaint : output, path, KEPT_OUTPUT);
        unlink(path);
        free(path);
    }
    if (output && output->size && !complaint->size) /* some programs complain on stdout */
        buffer_add(complaint, output->data, output->size);
    while (complaint->size && complaint->data[complaint->size - 1] == '\n')
        buffer_truncate(complaint, complaint->size - 1);
}

static hook_status judge(const hook *self, hook_call *call, const journal_record *record, const buffer *complaint,
                         problem *why) {
    attempt_result result = result_from_record(record);
    call->exit_code = result.exit_code;
    if (result.outcome == JOB_SUCCEEDED)
        return HOOK_SUCCEEDED;
    problem_set(why, PROBLEM_CONFLICT, "%s%.180s", complaint->size ? ": " : "", complaint->size ? complaint->data : "");
    if (result.outcome == JOB_TIMED_OUT)
        problem_prefix(why, "%s ran past %s (%s)", self->name, call->output ? "its time limit" : "hookTimeout",
                       units_format_duration(self->spec.timeout).text);
    else if (result.signal != UNSET)
        problem_prefix(why, "%s was killed by signal %" PRId64, self->name, result.signal);
    else
        problem_prefix(why, "%s exited with %" PRId64, self->name, value_or(result.exit_code, 126));
    return HOOK_FAILED;
}

static hook_status run_as(const hook *self, hook_call *call, problem *why) {
    call->exit_code = UNSET;
    problem_set(why, PROBLEM_CONFLICT, "%s could not be started", self->name);
    runner_link *runner = runner_link_start(NULL);
    if (!runner)
        return HOOK_NOT_STARTED;
    char prefix[40];
    snprintf(prefix, sizeof prefix, HOOKS_FOLDER "/%d", runner_link_pid(runner));
    buffer message = {0};
    start_message_build(
        &(start_order){
            .output_prefix = prefix, .spec = &self->spec, .user = account_of_owner(), .variables = &(buffer){0}},
        &message);
    wire_send(runner_link_fd(runner), MESSAGE_START, message.data, message.size);
    buffer_free(&message);

    journal_record record;
    if (call->route)
        call->route(call->context, runner_link_fd(runner));
    bool answered = runner_link_await(runner, 0, 0, &record, NULL);
    if (call->route)
        call->route(call->context, -1);
    buffer complaint = {0};
    collect_output(prefix, call->output, &complaint);
    runner_link_close(runner);
    hook_status status = answered ? HOOK_NOT_STARTED : HOOK_FAILED;
    if (!answered)
        problem_set(why, PROBLEM_CONFLICT, "the runner of %s was killed", self->name);
    else if (record.ending != ENDING_NOT_STARTED)
        status = judge(self, call, &record, &complaint, why);
    buffer_free(&complaint);
    return status;
}

hook_status hook_run(const hook *self, void (*route)(void *context, int fd), void *context, problem *why) {
    return run_as(self, &(hook_call){route, context, .output = NULL}, why);
}

bool hook_run_for_output(const hook *self, buffer *output, int64_t *exit_code, problem *why) {
    hook_call call = {.output = output};
    hook_status status = run_as(self, &call, why);
    *exit_code = call.exit_code;
    return status == HOOK_SUCCEEDED;
}

void hook_run_and_log(const hook *self) {
    problem why;
    hook_status status = self ? run_as(self, &(hook_call){0}, &why) : HOOK_SUCCEEDED;
    for (int tries = 1; status == HOOK_NOT_STARTED && tries < START_TRIES; tries++) {
        clock_sleep_ms(START_PAUSE_MS);
        status = run_as(self, &(hook_call){0}, &why);
    }
    if (status != HOOK_SUCCEEDED)
        usage_log(self->cause, LOG_WARNING, "pool %s: %s", self->spec.pool.data, why.message);
}
