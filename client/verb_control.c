/* wait, and the verbs that change jobs. */
#include "client/job_choice.h"
#include "client/job_options.h"
#include "client/job_status.h"
#include "client/screen/terminal.h"
#include "client/set_wait.h"
#include "client/slips.h"
#include "client/verbs.h"
#include "proto/base/memory.h"
#include "proto/job_state.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#define UNFINISHED "waiting,queued,running"
#define ENDED "succeeded,failed,timedOut,cancelled,discarded,skipped,interrupted"

enum { JOBS_A_REQUEST = 2000, MOST_REFUSALS_SHOWN = 20 };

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

/* Children are cancelled before their parents, so that they are not skipped; and what `first` moves last ends up in
 * front. */
static bool goes_backwards(const char *op) {
    return strcmp(op, "cancel") == 0 || strcmp(op, "first") == 0;
}

/* Takes `jobs` over, as the member of this name. */
static json_t *request_for(const char *op, const char *member, json_t *jobs, json_t *changes) {
    json_t *request = json_pack("{sssosO*}", "op", op, member, jobs, "set", changes);
    link_add_token(request);
    return request;
}

/* One request for each, so that a wrong id does not hold up the others. */
static int control_each(const invocation *command, const id_set *ids, const char *op, json_t *changes) {
    int status = 0;
    json_t *jobs = json_array();
    bool backwards = goes_backwards(op);
    for (size_t i = 0; i < ids->count; i++) {
        id_range range = ids->ranges[backwards ? ids->count - 1 - i : i];
        for (int64_t step = 0; step <= range.last - range.first; step++) {
            json_int_t id = backwards ? range.last - step : range.first + step;
            json_t *reply = link_try(&jobd, request_for(op, "id", json_integer(id), changes));
            json_t *job = json_object_get(reply, "job");
            job_state state = job_state_from_name(text_at(job, "state"));
            if (!job) {
                say("%s", reply_error_message(reply));
                status = 1;
            } else if (strcmp(op, "cancel") == 0 && job_state_has_ended(state) && state != JOB_CANCELLED) {
                say("job %" PRId64 " had already ended as %s", (int64_t)id, text_at(job, "state"));
            }
            if (job)
                json_array_insert(jobs, backwards ? 0 : json_array_size(jobs), job);
            json_decref(reply);
        }
    }
    if (option_is_on(command, "json"))
        print_json(jobs);
    json_decref(jobs);
    return status;
}

/* Moves up to one request's worth of ids from either end of the set. */
static json_t *take_some(id_set *ids, bool from_end) {
    id_set some = {0};
    size_t used_up = 0;
    for (int64_t room = JOBS_A_REQUEST; room && used_up < ids->count;) {
        id_range *range = &ids->ranges[from_end ? ids->count - 1 - used_up : used_up];
        int64_t count = MIN(room, range->last - range->first + 1);
        int64_t first = from_end ? range->last - count + 1 : range->first;
        id_set_add_range(&some, first, first + count - 1);
        room -= count;
        range->first += from_end ? 0 : count;
        range->last -= from_end ? count : 0;
        used_up += range->first > range->last;
    }
    ids->count -= used_up;
    if (!from_end)
        memmove(ids->ranges, ids->ranges + used_up, ids->count * sizeof *ids->ranges);
    json_t *array = id_set_to_json(&some);
    id_set_free(&some);
    return array;
}

static void report_count(const invocation *command, const char *what, int64_t count) {
    json_t *object = json_pack("{sI}", what, (json_int_t)count);
    if (option_is_on(command, "json"))
        print_json(object);
    else
        printf("%s %" PRId64 " job%s\n", what, count, count == 1 ? "" : "s");
    json_decref(object);
}

static int64_t size_of_set(const json_t *array) {
    id_set ids = {0};
    id_set_from_json(&ids, array);
    int64_t size = id_set_size(&ids);
    id_set_free(&ids);
    return size;
}

/* `done` is a past participle. */
static int control_in_parts(const invocation *command, id_set *ids, const char *op, const char *done, json_t *changes) {
    int64_t count = id_set_size(ids);
    int64_t refused = 0;
    while (ids->count) {
        json_t *part = take_some(ids, goes_backwards(op));
        int64_t size = size_of_set(part);
        json_t *reply = link_try(&jobd, request_for(op, "ids", part, changes));
        if (strcmp(reply_error_code(reply), "conflict") == 0) { /* for every one of them */
            say("%s", reply_error_message(reply));
            refused += size;
        } else {
            link_expect(reply);
        }
        size_t index;
        const json_t *refusal;
        json_array_foreach (json_object_get(reply, "refused"), index, refusal)
            if (refused++ < MOST_REFUSALS_SHOWN)
                say("job %" PRId64 " was not %s: %s", integer_at(refusal, "id"), done, reply_error_message(refusal));
        if (is_true_at(reply, "unconfirmed"))
            say("the daemon was restarted meanwhile, and cannot tell of every job that was not %s", done);
        count -= strcmp(op, "retry") == 0 ? size_of_set(json_object_get(reply, "unneeded")) : 0;
        json_decref(reply);
    }
    report_count(command, done, count - refused);
    return refused > 0;
}

static int control(const invocation *command, const char *op, const char *done, json_t *changes) {
    job_choice choice = job_choice_make(command, &jobd, op);
    int64_t sample = id_set_before(&choice.ids, INT64_MAX);
    int status = choice.is_explicit ? control_each(command, &choice.ids, op, changes)
                                    : control_in_parts(command, &choice.ids, op, done, changes);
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

int verb_set(const invocation *command) {
    json_t *changes = job_options_read_changes(command);
    if (!json_object_size(changes))
        usage_error(command, "say what to change, by an option or a command after --%s",
                    job_choice_has_filter(command) ? "; " JOB_CHOICE_FILTERS_ONLY_CHOOSE : "");
    int status = control(command, "update", "changed", changes);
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
