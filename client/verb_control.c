/* wait, cancel, retry, signal and clean. */
#include "client/job_status.h"
#include "client/screen/terminal.h"
#include "client/set_wait.h"
#include "client/verbs.h"
#include "proto/base/memory.h"
#include "proto/job_state.h"

#include <inttypes.h>
#include <sys/param.h>

#define UNFINISHED "waiting,queued,running"

enum { JOBS_A_REQUEST = 2000 };

static daemon_link jobd;

static id_set ids_of_words(const invocation *command) {
    id_range *ranges = memory_resize(NULL, command->word_count, sizeof *ranges);
    for (size_t i = 0; i < command->word_count; i++)
        ranges[i].first = ranges[i].last = parse_job_id(command, command->words[i]);
    id_set ids = {0};
    id_set_add_unsorted(&ids, ranges, command->word_count);
    free(ranges);
    return ids;
}

static id_set select_jobs(const invocation *command, const char *states) {
    json_t *request = json_pack("{ssss*sb}", "op", "select", "state", states, "hold", true);
    if (option_is_on(command, "all"))
        json_object_set_new(request, "scheduled", json_false());
    link_add_option(request, command, "pool");
    link_add_option(request, command, "batch");
    json_t *reply = link_call(&jobd, request);
    id_set ids = {0};
    id_set_from_json(&ids, json_object_get(reply, "ids"));
    json_decref(reply);
    return ids;
}

/* `batch_states` may be NULL for all. */
static id_set choose_jobs(const invocation *command, const char *batch_states) {
    const char *batch = option_value(command, "batch");
    if ((command->word_count > 0) + (batch != NULL) + option_is_on(command, "all") != 1)
        usage_error(command,
                    command->verb->run == verb_retry ? "give job ids or --batch" : "give job ids, --batch or --all");
    if (command->word_count && option_is_on(command, "pool"))
        usage_error(command, "--pool goes with --all or --batch");
    if (command->word_count)
        return ids_of_words(command);
    id_set ids = select_jobs(command, batch ? batch_states : UNFINISHED);
    if (batch && !ids.count) {
        id_set whole = select_jobs(command, NULL);
        if (!whole.count)
            die("you have no batch \"%s\"; `jobctl list` shows the jobs that are kept", batch);
        id_set_free(&whole);
    }
    /* A job that asks for all does not mean itself. */
    id_set others = {0};
    ID_SET_EACH (id, &ids)
        if (id != link_calling_job())
            id_set_add(&others, id);
    id_set_free(&ids);
    return others;
}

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
    id_set ids = choose_jobs(command, NULL);
    set_wait plan = {&ids, option_value(command, "batch"), timeout, .prints_json = option_is_on(command, "json")};
    int status =
        command->word_count == 1 ? wait_for_one(command, ids.ranges->first, timeout) : set_wait_run(&plan, &jobd);
    id_set_free(&ids);
    return status;
}

/* One request for each, so that a wrong id does not hold up the others. */
static int control_each(const invocation *command, const id_set *ids, const char *op) {
    int status = 0;
    json_t *jobs = json_array();
    bool cancels = command->verb->run == verb_cancel;
    /* Children are cancelled before their parents, so that they are not skipped; a retry goes the other way. */
    for (size_t i = 0; i < ids->count; i++) {
        id_range range = ids->ranges[cancels ? ids->count - 1 - i : i];
        for (int64_t step = 0; step <= range.last - range.first; step++) {
            json_int_t id = cancels ? range.last - step : range.first + step;
            json_t *reply =
                link_try(&jobd, json_pack("{sssIso*}", "op", op, "id", id, "token", cancels ? NULL : token_create()));
            json_t *job = json_object_get(reply, "job");
            job_state state = job_state_from_name(text_at(job, "state"));
            if (!job) {
                say("%s", reply_error_message(reply));
                status = 1;
            } else if (cancels && job_state_has_ended(state) && state != JOB_CANCELLED) {
                say("job %" PRId64 " had already ended as %s", (int64_t)id, text_at(job, "state"));
            }
            if (job)
                json_array_insert(jobs, cancels ? 0 : json_array_size(jobs), job);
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

int verb_cancel(const invocation *command) {
    id_set ids = choose_jobs(command, UNFINISHED);
    int64_t count = id_set_size(&ids);
    int status = command->word_count ? control_each(command, &ids, "cancel") : 0;
    while (!command->word_count && ids.count)
        json_decref(link_call(&jobd, json_pack("{ssso}", "op", "cancel", "ids", take_some(&ids, true))));
    if (!command->word_count)
        report_count(command, "cancelled", count);
    id_set_free(&ids);
    return status;
}

static int retry_in_parts(const invocation *command, id_set *ids) {
    int64_t count = id_set_size(ids);
    int64_t refused = 0;
    while (ids->count) {
        json_t *reply = link_call(
            &jobd, json_pack("{sssoso}", "op", "retry", "ids", take_some(ids, false), "token", token_create()));
        size_t index;
        const json_t *refusal;
        json_array_foreach (json_object_get(reply, "refused"), index, refusal)
            if (refused++ < 20)
                say("job %" PRId64 " was not retried: %s", integer_at(refusal, "id"), reply_error_message(refusal));
        if (is_true_at(reply, "unconfirmed"))
            say("the daemon was restarted meanwhile, and cannot tell of every job that it refused to retry");
        json_decref(reply);
    }
    report_count(command, "retried", count - refused);
    return refused > 0;
}

int verb_retry(const invocation *command) {
    id_set ids = choose_jobs(command, "failed,timedOut,cancelled,discarded,skipped,interrupted");
    int status = command->word_count ? control_each(command, &ids, "retry") : retry_in_parts(command, &ids);
    id_set_free(&ids);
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
    json_t *reply =
        link_call(&jobd, json_pack("{sssisIso}", "op", "signal", "signal", number, "id",
                                   (json_int_t)parse_job_id(command, command->words[1]), "token", token_create()));
    if (option_is_on(command, "json"))
        print_json(json_object_get(reply, "job"));
    json_decref(reply);
    return 0;
}

int verb_clean(const invocation *command) {
    static const char *const filters[] = {"pool", "state", "name", "batch"};
    require_words(command, 0, 0);
    json_t *request =
        json_pack("{ssso}", "op", "clean", "olderThan",
                  field_number_to_json(FIELD_DURATION, option_number(command, "older-than", FIELD_DURATION)));
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        link_add_option(request, command, filters[i]);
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
