/* submit and run. */
#include "client/caller_runs.h"
#include "client/foreground.h"
#include "client/job_options.h"
#include "client/screen/terminal.h"
#include "client/verbs.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LAST_CHANCE_MS = 1000 };

static json_t *submit_request(const invocation *command, const job_spec *spec) {
    json_t *request = fields_to_json(JOB_FIELDS, spec);
    json_object_set_new(request, "op", json_string("submit"));
    json_object_set_new(request, "token", token_create());
    link_add_option(request, command, "batch");
    link_add_caller(request);
    return request;
}

static bool has_outcome(const json_t *reply, const char *outcome) {
    return has_text(reply, "outcome", outcome);
}

int verb_submit(const invocation *command) {
    static daemon_link jobd;
    job_spec spec;
    job_options_read_with_program(command, &spec);
    json_t *reply = link_try(&jobd, submit_request(command, &spec));
    if (strcmp(reply_error_code(reply), "rejected") == 0 || strcmp(reply_error_code(reply), "shutdown") == 0)
        failure_status = EXIT_REFUSED;
    link_expect(reply);
    int status = 0;
    if (option_is_on(command, "json"))
        print_json(reply);
    else if (!has_outcome(reply, "callerRuns"))
        foreground_print_ids(reply);
    if (has_outcome(reply, "callerRuns"))
        status = caller_runs(&spec, reply);
    if (has_outcome(reply, "discarded")) {
        say("pool %s is full, and discarded the job", job_spec_pool(&spec));
        status = EXIT_REFUSED;
    }
    json_decref(reply);
    fields_free(JOB_FIELDS, &spec);
    return status;
}

static void warn_of_unread_input(void) {
    struct stat input;
    struct pollfd pipe = {STDIN_FILENO, POLLIN, 0};
    /* Not for an empty pipe with no writer left, nor one that a parent merely holds open. */
    if (fstat(STDIN_FILENO, &input) == 0 && S_ISFIFO(input.st_mode) && poll(&pipe, 1, 0) > 0 && (pipe.revents & POLLIN))
        say("the job did not get the input that was piped here; pass it on with --stdin -");
}

static json_t *await_admission(daemon_link *jobd) {
    json_t *reply;
    /* An interruption must not lose the id of a job that was accepted, so the reply gets a moment longer. */
    if (!link_await(&jobd, 1, -1, false, &reply) && !link_await(&jobd, 1, LAST_CHANCE_MS, false, &reply))
        die("interrupted before the pool had taken the job");
    return link_expect(reply);
}

int verb_run(const invocation *command) {
    static daemon_link jobd;
    failure_status = EXIT_NO_STATUS;
    job_spec spec;
    job_options_read_with_program(command, &spec);
    spec.output_limit = value_or(spec.output_limit, UNBOUNDED);
    json_t *request = submit_request(command, &spec);
    json_object_set_new(request, "hold", json_true());
    foreground_catch_interruptions();
    link_send(&jobd, request);
    json_t *reply = await_admission(&jobd);
    int status = has_outcome(reply, "callerRuns") ? caller_runs(&spec, reply) : foreground_run(&jobd, reply);
    if (!spec.input.data)
        warn_of_unread_input();
    json_decref(reply);
    fields_free(JOB_FIELDS, &spec);
    return status;
}
