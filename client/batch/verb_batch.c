/* batch. */
#include "client/batch/interrupt_notice.h"
#include "client/batch/resume.h"
#include "client/batch/sending.h"
#include "client/batch_options.h"
#include "client/job_control.h"
#include "client/progress.h"
#include "client/screen/terminal.h"
#include "client/set_wait.h"
#include "client/verbs.h"
#include "proto/base/memory.h"
#include "proto/base/shell_text.h"
#include "proto/base/text.h"
#include "proto/job_state.h"

#include <inttypes.h>
#include <unistd.h>

typedef struct {
    const invocation *command;
    daemon_link jobd;
    batch_jobs jobs;
    buffer name;
    json_t *settings; /* those that were given */
    int64_t *ids;     /* for each job; 0 for one that was refused */
    resumption found;
    sending parts;
    bool has_refusals;
} batch;

static void check_interpreter(const batch *self, const char *interpreter, const char *whose) {
    if (option_is_on(self->command, "shell") && interpreter && *interpreter && !shell_is_posix(interpreter))
        usage_error(self->command,
                    "--shell quotes values for sh and its kin, not for %s%s; pass them with -- PROGRAM {}", whose,
                    interpreter);
}

static void check_interpreter_of_pool(batch *self) {
    if (!option_is_on(self->command, "shell") || self->jobs.defaults.interpreter.data || !self->jobs.count)
        return;
    const char *pool = job_spec_pool(&self->jobs.defaults);
    json_t *reply = link_try(&self->jobd, json_pack("{ssss}", "op", "stats", "pool", pool));
    check_interpreter(self, text_at(json_object_get(json_object_get(reply, "pools"), pool), "interpreter"),
                      "the pool's ");
    json_decref(reply);
}

static void print_command(batch *self, size_t job, bool is_watched) {
    json_t *fields = batch_jobs_to_json(&self->jobs, job);
    buffer line = {0};
    if (option_is_on(self->command, "tag")) {
        buffer values = {0};
        batch_jobs_add_tag(&self->jobs, job, &values);
        text_escape(&line, values.data, values.size);
        buffer_add_text(&line, "\t");
        buffer_free(&values);
    }
    if (is_watched)
        describe_program(&line, fields);
    else if (!text_from_json(json_object_get(fields, "command"), &line))
        describe_words_for_shell(&line, json_object_get(fields, "argv"));
    if (option_is_on(self->command, "json"))
        print_json(fields);
    else
        puts(line.data);
    buffer_free(&line);
    json_decref(fields);
}

static void print_commands(batch *self) {
    if (option_is_on(self->command, "json") && json_object_size(self->jobs.lines.references))
        usage_error(self->command, "--dry-run --json cannot show lines that wait for other lines by name");
    bool is_watched = isatty(STDOUT_FILENO);
    for (size_t job = 0; job < self->jobs.count; job++)
        if (!self->ids[job] || id_set_contains(&self->found.to_retry, self->ids[job]))
            print_command(self, job, is_watched);
}

static json_t *describe_request(batch *self, bool waits) {
    json_t *token = token_create();
    const char *given = option_value(self->command, "batch");
    if (given)
        buffer_add_text(&self->name, given);
    else
        buffer_format(&self->name, "batch-%s", json_string_value(token) + json_string_length(token) - 8);
    json_decref(token);
    json_t *request = json_pack("{sssosbsbso}", "op", "batch", "batch", text_to_json(self->name.data, self->name.size),
                                "feed", true, "hold", waits || json_object_size(self->jobs.lines.references),
                                "defaults", fields_to_json(JOB_FIELDS, &self->jobs.defaults));
    json_object_update(request, self->settings);
    link_add_caller(request);
    return request;
}

/* A name that is used again brings its settings with it. */
static void tell_of_kept_settings(const batch *self, const json_t *stored) {
    json_t *kept = json_copy((json_t *)stored);
    const char *name;
    const json_t *value;
    json_object_foreach (self->settings, name, value)
        json_object_del(kept, name);
    buffer options = {0};
    batch_options_describe(&options, kept);
    if (options.size)
        say("batch %s keeps its %s; `jobctl set --batch` changes that", self->name.data, options.data);
    buffer_free(&options);
    json_decref(kept);
}

/* So that a sweep can be resumed with a longer --timeout. A JSON line may have fields of its own, which must stay. */
static void change_known_jobs(batch *self) {
    json_t *changes = resume_find_changes(self->command, &self->jobs);
    id_set jobs = {0};
    id_set_add_all(&jobs, &self->found.to_retry);
    if (json_object_size(changes) && !option_is_on(self->command, "jsonl"))
        self->has_refusals = job_control_in_parts(&self->jobd, &jobs, "update", "changed", changes).refused;
    id_set_free(&jobs);
    json_decref(changes);
}

/* The settings go first, so that they hold for the jobs that are retried. */
static void retry_known_jobs(batch *self) {
    json_t *settings = json_pack("{sO*}", "failFast", self->found.is_running ? NULL : json_false());
    json_object_update(settings, self->settings);
    bool notifies = json_object_get(settings, "notify");
    json_t *reply = batch_options_store(self->command, &self->jobd, settings, notifies);
    if (*reply_error_code(reply))
        json_object_del(self->parts.request, "failFast");
    if (json_object_size(self->settings) > option_is_on(self->command, "fail-fast"))
        link_expect(reply);
    if (!notifies && self->parts.part_count && json_object_get(reply, "notify")) {
        /* The notice that it has already must wait for the new jobs too. */
        json_t *kept = json_object();
        batch_options_move_notices(kept, reply);
        json_decref(link_expect(batch_options_store(self->command, &self->jobd, kept, true)));
        json_object_update_new(self->parts.request, kept);
    }
    if (!self->parts.part_count)
        tell_of_kept_settings(self, reply);
    json_decref(reply);
    change_known_jobs(self);
    size_t known = self->found.succeeded + self->found.unfinished + (size_t)id_set_size(&self->found.to_retry);
    control_counts retried = job_control_in_parts(&self->jobd, &self->found.to_retry, "retry", "retried", NULL);
    self->has_refusals = self->has_refusals || retried.refused;
    json_object_del(settings, "failFast"); /* it may be used up by now */
    if (notifies && !self->parts.part_count)
        json_decref(link_expect(batch_options_store(self->command, &self->jobd, settings, false)));
    json_decref(settings);
    say("resuming batch %s: %zu succeeded, %zu unfinished, %" PRId64 " retried, %zu new", self->name.data,
        self->found.succeeded, self->found.unfinished, retried.changed, self->jobs.count - known);
}

static void submit(batch *self) {
    interrupt_notice_arm(self->name.data, false);
    if (self->found.has_jobs)
        retry_known_jobs(self);
    else if (option_is_on(self->command, "resume") && self->jobs.count)
        say("you have no batch %s yet, so all %zu jobs are new", self->name.data, self->jobs.count);
    /* Such lines may name a pool or a job that does not exist, which only the daemon knows. */
    sending_run(&self->parts, option_is_on(self->command, "jsonl"));
    interrupt_notice_arm(self->name.data, true);
    self->has_refusals = self->has_refusals || self->parts.refused.count;
    if (self->parts.first_reply)
        tell_of_kept_settings(self, self->parts.first_reply);
}

static id_set accepted_ids(const batch *self) {
    id_set ids = {0};
    for (size_t job = 0; job < self->jobs.count; job++)
        if (self->ids[job])
            id_set_add(&ids, self->ids[job]);
    return ids;
}

static void report_ids(const batch *self) {
    bool is_json = option_is_on(self->command, "json");
    bool is_watched = isatty(STDOUT_FILENO);
    buffer text = {0};
    frame_add_bytes(&text, self->name.data, self->name.size);
    if (is_json)
        printf("{\"batch\":%s,\"ids\":[", text.data);
    int64_t first = 0;
    int64_t last = 0;
    for (size_t job = 0; job < self->jobs.count; job++) {
        if (!self->ids[job])
            continue;
        if (is_json || !is_watched) { /* without printf, which is slow for a million */
            buffer_truncate(&text, 0);
            buffer_add_text(&text, is_json && first ? "," : "");
            frame_add_id(&text, self->ids[job]);
            buffer_add_text(&text, is_json ? "" : "\n");
            fwrite_unlocked(text.data, 1, text.size, stdout);
        }
        last = self->ids[job];
        first = first ? first : last;
    }
    buffer_free(&text);
    if (is_json)
        puts("]}");
    else if (first && !self->found.has_jobs && (is_watched || isatty(STDERR_FILENO)))
        say("submitted jobs %" PRId64 " to %" PRId64 " as batch %s", first, last, self->name.data);
}

/* A stored failFast cancels the jobs that are there at the failure, and so not those that were still on their way. */
static bool must_cancel_on_failure(batch *self, const id_set *ids) {
    if (!json_object_get(self->parts.request, "failFast"))
        return option_is_on(self->command, "fail-fast");
    if (self->parts.part_count + self->found.has_jobs < 2)
        return false;
    json_t *reply = link_call(&self->jobd, json_pack("{ssso}", "op", "tally", "ids", id_set_to_json(ids)));
    bool has_failure = progress_count(json_object_get(reply, "counts"), FAILURE_STATES);
    json_decref(reply);
    return has_failure;
}

static int wait_for_batch(batch *self) {
    const invocation *command = self->command;
    id_set ids = accepted_ids(self);
    if (!ids.count)
        return 0;
    bool tags = option_is_on(command, "tag");
    set_wait plan = {.ids = &ids,
                     .batch = self->name.data,
                     .timeout = UNSET,
                     .fails_fast = must_cancel_on_failure(self, &ids),
                     .prints_json = option_is_on(command, "json"),
                     .printed = {self->ids, tags || option_is_on(command, "print") ? self->jobs.count : 0,
                                 tags ? batch_jobs_add_tag : NULL, &self->jobs}};
    int status = set_wait_run(&plan, &self->jobd);
    id_set_free(&ids);
    return status;
}

int verb_batch(const invocation *command) {
    if (option_is_on(command, "eachNode"))
        usage_error(command, "--each-node is for submit, run and schedule add");
    static batch self;
    self.command = command;
    self.settings = batch_options_read(command);
    bool waits = option_is_on(command, "wait") || option_is_on(command, "print") || option_is_on(command, "tag") ||
                 option_is_on(command, "fail-fast");
    if (option_is_on(command, "resume") && !option_is_on(command, "batch"))
        usage_error(command, "--resume needs --batch NAME; `jobctl batches` shows the names");
    check_interpreter(&self, option_value(command, "interpreter"), "");
    batch_jobs_read(&self.jobs, command);
    if (self.jobs.defaults.notify.targets.data) {
        json_object_update_new(self.settings, fields_to_json(NOTIFY_FIELDS, &self.jobs.defaults.notify));
        fields_free(NOTIFY_FIELDS, &self.jobs.defaults.notify);
    }
    self.ids = memory_zeroed((self.jobs.count + 1) * sizeof *self.ids);
    if (option_is_on(command, "resume") && self.jobs.count)
        self.found = resume_find(command, &self.jobd, &self.jobs, self.ids);
    self.parts =
        (sending){.jobd = &self.jobd, .jobs = &self.jobs, .request = describe_request(&self, waits), .ids = self.ids};
    sending_check(&self.parts);
    if (option_is_on(command, "dry-run")) {
        print_commands(&self);
        return 0;
    }
    check_interpreter_of_pool(&self);
    submit(&self);
    if (waits)
        return wait_for_batch(&self) || self.has_refusals;
    report_ids(&self);
    return self.has_refusals ? EXIT_REFUSED : 0;
}
