/* wait, and the verbs that change jobs. */
#include "client/batch_options.h"
#include "client/job_choice.h"
#include "client/job_control.h"
#include "client/job_options.h"
#include "client/job_status.h"
#include "client/screen/terminal.h"
#include "client/set_wait.h"
#include "client/slips.h"
#include "client/verbs.h"
#include "proto/base/memory.h"

#include <inttypes.h>
#include <unistd.h>

#define UNFINISHED "waiting,queued,running"
#define ENDED "succeeded,failed,timedOut,cancelled,discarded,skipped,interrupted"

static daemon_link jobd;

static int wait_for_one(const invocation *command, int64_t id, int64_t timeout) {
    failure_status = EXIT_NO_STATUS;
    json_t *request = json_pack("{sssIso}", "op", "wait", "id", (json_int_t)id, "timeout",
                                field_number_to_json(FIELD_DURATION, timeout));
    link_add_caller(request);
    json_t *reply = link_call(&jobd, request);
    const json_t *job = json_object_get(reply, "job");
    if (option_is_on(command, "json"))
        print_json(job);
    int status = job_status_conclude(job);
    json_decref(reply);
    return status;
}

int verb_wait(const invocation *command) {
    int64_t timeout = option_number(command, "timeout", FIELD_DURATION);
    job_choice choice = job_choice_make(command, &jobd, "wait");
    set_wait plan = {&choice.ids, option_value(command, "batch"), timeout,
                     .prints_json = option_is_on(command, "json")};
    bool is_one = choice.is_explicit && command->word_count == 1 && id_set_size(&choice.ids) == 1;
    int status = is_one ? wait_for_one(command, choice.ids.ranges->first, timeout) : set_wait_run(&plan, &jobd);
    id_set_free(&choice.ids);
    return status;
}

static void report_count(const invocation *command, const char *what, int64_t count) {
    json_t *object = json_pack("{sI}", what, (json_int_t)count);
    if (option_is_on(command, "json"))
        print_json(object);
    else
        printf("%s %" PRId64 " job%s\n", what, count, count == 1 ? "" : "s");
    json_decref(object);
}

static int control(const invocation *command, const char *op, const char *done, json_t *changes) {
    job_choice choice = job_choice_make(command, &jobd, op);
    int64_t sample = id_set_before(&choice.ids, INT64_MAX);
    int status;
    if (choice.is_explicit) {
        status = job_control_each(command, &jobd, &choice.ids, op, changes);
    } else {
        control_counts counts = job_control_in_parts(&jobd, &choice.ids, op, done, changes);
        report_count(command, done, counts.changed);
        status = counts.refused > 0;
    }
    if (!status && (json_object_get(changes, "command") || json_object_get(changes, "argv")))
        slips_check_changed_program(&jobd, sample);
    id_set_free(&choice.ids);
    return status;
}

static bool is_root_without_scope(const invocation *command) {
    return !geteuid() && !option_is_on(command, "user") && !option_is_on(command, "all-users");
}

/* Of the jobs that the request would select for all users. It takes the request over. */
static int64_t count_of_other_users(json_t *request) {
    json_object_set_new(request, "allUsers", json_true());
    id_set all = job_choice_try_select(&jobd, request);
    if (!all.count)
        return 0;
    /* By their ids, since their states may have changed meanwhile. */
    id_set own = job_choice_select(&jobd, json_pack("{soss}", "ids", id_set_to_json(&all), "user", "0"));
    int64_t count = id_set_size(&all) - id_set_size(&own);
    id_set_free(&all);
    id_set_free(&own);
    return count;
}

int verb_cancel(const invocation *command) {
    int status = control(command, "cancel", "cancelled", NULL);
    if (!option_is_on(command, "all") || !is_root_without_scope(command))
        return status;
    json_t *request = json_pack("{sssb}", "state", UNFINISHED, "scheduled", false);
    job_choice_add_to(request, command, &jobd);
    int64_t left = count_of_other_users(request);
    if (left)
        say("%" PRId64 " job%s of other users remain%s; --all-users cancels those too", left, left == 1 ? "" : "s",
            left == 1 ? "s" : "");
    return status;
}

int verb_retry(const invocation *command) {
    return control(command, "retry", "retried", NULL);
}

int verb_pause(const invocation *command) {
    return control(command, "pause", "paused", NULL);
}

int verb_resume(const invocation *command) {
    return control(command, "resume", "resumed", NULL);
}

int verb_first(const invocation *command) {
    return control(command, "first", "moved", NULL);
}

static bool names_whole_batch(const invocation *command) {
    bool names_more = command->words_before_separator;
    for (const option *each = FILTER_OPTIONS; each->name; each++)
        names_more = names_more || (option_is_on(command, each->name) && strcmp(each->name, "batch") != 0 &&
                                    strcmp(each->name, "user") != 0);
    return !names_more && option_is_on(command, "batch");
}

static void set_batch(const invocation *command, json_t *settings, bool reports) {
    if (!names_whole_batch(command))
        usage_error(command, "-j, --stagger and --fail-fast belong to a whole batch; name it with --batch alone");
    json_t *reply = link_expect(batch_options_store(command, &jobd, settings, false));
    buffer line = {0};
    batch_options_describe(&line, reply);
    if (reports && option_is_on(command, "json"))
        print_json(reply);
    else if (reports)
        printf("the batch now has %s\n", line.size ? line.data : "no settings");
    buffer_free(&line);
    json_decref(reply);
}

int verb_set(const invocation *command) {
    json_t *changes = job_options_read_changes(command);
    json_t *settings = batch_options_read(command);
    if (names_whole_batch(command))
        batch_options_move_notices(settings, changes);
    if (json_object_size(settings))
        set_batch(command, settings, !json_object_size(changes));
    else if (!json_object_size(changes))
        usage_error(command, "say what to change, by an option or a command after --%s",
                    job_choice_has_filter(command) ? "; " JOB_CHOICE_FILTERS_ONLY_CHOOSE : "");
    int status = json_object_size(changes) ? control(command, "update", "changed", changes) : 0;
    json_decref(settings);
    json_decref(changes);
    return status;
}

static int parse_signal(const invocation *command, const char *word) {
    int64_t number;
    if (units_parse_integer(word, &number) && number > 0 && number < NSIG)
        return (int)number;
    const char *name = strncasecmp(word, "SIG", 3) == 0 ? word + 3 : word;
    for (int candidate = 1; candidate < NSIG; candidate++)
        if (sigabbrev_np(candidate) && strcasecmp(sigabbrev_np(candidate), name) == 0)
            return candidate;
    usage_error(command, "\"%s\" is not a signal; give a name such as TERM or USR1, or a number", word);
}

int verb_signal(const invocation *command) {
    require_words(command, 2, 2);
    int number = parse_signal(command, command->words[0]);
    json_t *reply = link_call(&jobd, json_pack("{sssisIso}", "op", "signal", "signal", number, "id",
                                               (json_int_t)job_choice_one(command, &jobd, command->words[1]), "token",
                                               token_create()));
    if (option_is_on(command, "json"))
        print_json(json_object_get(reply, "job"));
    json_decref(reply);
    return 0;
}

/* Unless root agrees, the request is narrowed to root's own jobs. */
static void ask_before_cleaning_others(json_t *request) {
    json_t *search = json_copy(request);
    json_object_update_missing_new(search, json_pack("{ss}", "state", ENDED));
    int64_t count = count_of_other_users(search);
    char question[100];
    snprintf(question, sizeof question, "jobctl: also remove %" PRId64 " ended job%s of other users?", count,
             count == 1 ? "" : "s");
    if (count && !terminal_confirm(question))
        json_object_set_new(request, "user", json_string("0"));
}

int verb_clean(const invocation *command) {
    json_t *request =
        json_pack("{ssso}", "op", "clean", "olderThan",
                  field_number_to_json(FIELD_DURATION, option_number(command, "older-than", FIELD_DURATION)));
    job_choice_add_to(request, command, &jobd);
    if (is_root_without_scope(command) && !option_is_on(command, "batch") && isatty(STDIN_FILENO) &&
        isatty(STDERR_FILENO))
        ask_before_cleaning_others(request);
    json_t *reply = link_call(&jobd, request);
    report_count(command, "removed", integer_at(reply, "removed"));
    if (integer_at(reply, "kept"))
        say("kept %" PRId64 " that a waiting job or a client still needs", integer_at(reply, "kept"));
    int64_t emptied = integer_at(reply, "outputRemoved");
    if (emptied)
        say("since the disk was full, removed the output of %" PRId64 " job%s among those", emptied,
            emptied == 1 ? "" : "s");
    json_decref(reply);
    return 0;
}
