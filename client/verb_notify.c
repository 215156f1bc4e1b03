/* notify. */
#include "client/job_options.h"
#include "client/link.h"
#include "client/output_stream.h"
#include "client/screen/terminal.h"
#include "client/verbs.h"
#include "proto/base/text.h"

int verb_notify(const invocation *command) {
    static daemon_link jobd;
    require_words(command, 1, 1);
    const char *target = command->words[0];
    problem why;
    if (!notify_check_target(target, &why))
        usage_error(command, "%s", why.message);
    job_spec spec;
    job_options_read(command, &spec);
    json_t *request =
        json_pack("{sssosb}", "op", "notify", "target", text_to_json(target, strlen(target)), "hold", true);
    json_object_update_new(request, fields_to_json(JOB_FIELDS, &spec));
    fields_free(JOB_FIELDS, &spec);
    link_add_token(request);
    json_t *accepted = link_call(&jobd, request);
    json_t *ended = link_call(&jobd, json_pack("{sssO}", "op", "wait", "id", json_object_get(accepted, "id")));
    const json_t *job = json_object_get(ended, "job");
    bool has_arrived = has_text(job, "state", "succeeded");
    if (option_is_on(command, "json")) {
        print_json(job);
    } else {
        output_stream output = {.job = integer_at(job, "id"), .attempt = UNSET};
        output_stream_catch_up(&output, &jobd);
        output_stream_end(&output);
        buffer outcome = {0};
        describe_outcome(&outcome, job);
        if (has_arrived)
            puts(notify_target_kind(target, NULL) == TARGET_MAIL ? "sendmail has taken the trial"
                                                                 : "the trial has arrived");
        else
            say("the trial did not arrive: its sender ended as %s", outcome.data);
        buffer_free(&outcome);
    }
    json_decref(accepted);
    json_decref(ended);
    return !has_arrived;
}
