/* list and show. */
#include "client/job_choice.h"
#include "client/leftovers.h"
#include "client/link.h"
#include "client/screen/job_table.h"
#include "client/verbs.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/job_state.h"

#include <inttypes.h>
#include <sys/param.h>

enum { USUAL_LIMIT = 100, JOBS_A_PAGE = 2000 };

static daemon_link jobd;

/* Appends up to `limit` of the jobs that the request finds, a page at a time. True if there are more. */
static bool fetch_jobs(json_t *request, int64_t limit, json_t *jobs) {
    bool has_more = true;
    while (has_more && limit > 0) {
        json_object_set_new(request, "limit", json_integer(MIN(limit, JOBS_A_PAGE)));
        json_t *reply = link_call(&jobd, json_incref(request));
        json_t *page = json_object_get(reply, "jobs");
        json_array_extend(jobs, page);
        limit -= (int64_t)json_array_size(page);
        if (json_array_size(page))
            json_object_set(request, "before", json_object_get(json_array_get(page, json_array_size(page) - 1), "id"));
        has_more = is_true_at(reply, "more");
        json_decref(reply);
    }
    return has_more;
}

static void print_table(const invocation *command, json_t *request, json_t *jobs, bool has_more) {
    size_t newest = json_array_size(jobs);
    int64_t oldest = integer_at(request, "before");
    unsigned states = ALL_STATES;
    if (option_is_on(command, "state"))
        job_states_parse(option_value(command, "state"), &states, &(problem){0});
    if (has_more && job_state_in(JOB_RUNNING, states)) {
        json_object_set_new(request, "state", json_string("running"));
        fetch_jobs(request, INT64_MAX, jobs);
    }
    if (json_array_size(jobs))
        job_table_print(jobs);
    else
        say("no jobs");
    if (has_more && newest && states != STATE_BIT(JOB_RUNNING))
        say("these are the newest %zu%s; other jobs before %" PRId64 " are left out, and --limit N or --all shows more",
            newest, json_array_size(jobs) > newest ? " and all that run" : "", oldest);
}

int verb_list(const invocation *command) {
    bool only_ids = option_is_on(command, "quiet");
    int64_t limit = option_is_on(command, "all") ? INT64_MAX : option_number(command, "limit", FIELD_INTEGER);
    json_t *request = json_pack("{ssso}", "op", "list", "before",
                                field_number_to_json(FIELD_INTEGER, option_number(command, "before", FIELD_INTEGER)));
    job_choice_add_to(request, command, &jobd);
    json_t *jobs = json_array();
    /* A script that acts on the ids must get them all. */
    bool has_more = true;
    for (int64_t left = value_or(limit, INT64_MAX); only_ids && has_more && left > 0; left -= JOBS_A_PAGE) {
        json_t *page = json_array();
        has_more = fetch_jobs(request, MIN(left, JOBS_A_PAGE), page);
        for (size_t i = 0; i < json_array_size(page); i++)
            json_array_append(jobs, json_object_get(json_array_get(page, i), "id"));
        json_decref(page);
    }
    has_more = !only_ids && fetch_jobs(request, value_or(limit, USUAL_LIMIT), jobs);
    if (option_is_on(command, "json"))
        print_json(jobs);
    else if (!only_ids)
        print_table(command, request, jobs, has_more);
    else
        for (size_t i = json_array_size(jobs); i--;)
            printf("%lld\n", json_integer_value(json_array_get(jobs, i)));
    json_decref(request);
    json_decref(jobs);
    return 0;
}

/* Prints the line unless it is empty, and clears it. */
static void print_line(const char *label, buffer *value) {
    if (value->size)
        printf("%s%-12s%s %s\n", terminal_colour(stdout, DIM), label, terminal_colour(stdout, PLAIN), value->data);
    buffer_truncate(value, 0);
}

static void print_settings(const json_t *job, buffer *value) {
    static const char *const leading[] = {"name",     "batch",        "schedule",    "pool",   "node",
                                          "user",     "cwd",          "interpreter", "parent", "after",
                                          "afterAny", "afterFailure", "key",         "unique"};
    json_t *rest = json_copy((json_t *)job);
    for (size_t i = 0; i < COUNT_OF(leading); i++) {
        describe_value(value, json_object_get(job, leading[i]));
        print_line(leading[i], value);
        json_object_del(rest, leading[i]);
    }
    for (const field *each = JOB_FIELDS; each->name; each++) {
        json_t *usual = field_to_json(each, job_spec_defaults());
        const json_t *own = json_object_get(rest, each->name);
        if (!each->is_unlisted && !json_is_false(own) && !json_equal(own, usual))
            describe_field(value, each, own);
        print_line(each->name, value);
        json_decref(usual);
    }
    json_decref(rest);
}

static void print_result(const json_t *job, buffer *value) {
    static const char *const times[][2] = {
        {"submitted", "submittedAt"}, {"ready", "readyAt"}, {"started", "startedAt"}, {"finished", "finishedAt"}};
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        describe_local_time(value, time_at(job, times[i][1]), true);
        print_line(times[i][0], value);
    }
    describe_run_time(value, job);
    if (json_is_number(json_object_get(job, "cpuSeconds")))
        buffer_format(
            value, json_object_get(job, "pid") ? ", %s of CPU, now %s of memory" : ", %s of CPU, at most %s of memory",
            units_format_duration((int64_t)(json_number_value(json_object_get(job, "cpuSeconds")) * 1000)).text,
            units_format_size(integer_at(job, json_object_get(job, "pid") ? "rssBytes" : "maxRssBytes")).text);
    print_line("time", value);
    describe_value(value, json_object_get(job, "pid"));
    print_line("pid", value);
    if (json_is_integer(json_object_get(job, "stdoutBytes")))
        buffer_format(value, "%s on stdout, %s on stderr%s", units_format_size(integer_at(job, "stdoutBytes")).text,
                      units_format_size(integer_at(job, "stderrBytes")).text,
                      is_true_at(job, "outputTruncated") ? "; not all was kept" : "");
    print_line("output", value);
    leftovers_describe(value, job);
    print_line("leftovers", value);
    size_t index;
    const json_t *attempt;
    json_array_foreach (json_object_get(job, "attempts"), index, attempt) {
        if (integer_at(job, "attempt") == 1 && json_is_string(json_object_get(job, "startedAt")))
            break; /* all is said above */
        char label[32];
        snprintf(label, sizeof label, "attempt %" PRId64, integer_at(attempt, "attempt"));
        describe_outcome(value, attempt);
        buffer_add_text(value,
                        json_object_get(attempt, "command") || json_object_get(attempt, "argv") ? "; it ran: " : "");
        describe_program(value, attempt);
        print_line(label, value);
    }
}

static void print_job(const json_t *job) {
    buffer value = {0};
    describe_value(&value, json_object_get(job, "id"));
    print_line("id", &value);
    buffer_add_text(&value, terminal_colour(stdout, colour_of_state(text_at(job, "state"))));
    describe_outcome(&value, job);
    buffer_add_text(&value, terminal_colour(stdout, PLAIN));
    print_line("state", &value);
    describe_value(&value, json_object_get(job, "reason"));
    print_line("reason", &value);
    describe_program(&value, job);
    print_line("command", &value);
    print_settings(job, &value);
    describe_needs(&value, json_object_get(job, "granted"));
    print_line("granted", &value);
    print_result(job, &value);
    for (size_t i = 0; i < json_array_size(json_object_get(job, "notices")); i++) {
        describe_notice(&value, json_array_get(json_object_get(job, "notices"), i));
        print_line("notice", &value);
    }
    const char *name;
    json_t *variable;
    json_object_foreach (json_object_get(job, "env"), name, variable) {
        text_escape(&value, name, strlen(name));
        buffer_add_text(&value, "=");
        describe_value(&value, variable);
        print_line("env", &value);
    }
    describe_value(&value, json_object_get(job, "stdin"));
    print_line("stdin", &value);
    buffer_free(&value);
}

int verb_show(const invocation *command) {
    require_words(command, 0, 1);
    int64_t id = job_choice_one(command, &jobd, command->word_count ? command->words[0] : NULL);
    json_t *request = json_pack("{sssIsbsb}", "op", "get", "id", (json_int_t)id, "env", option_is_on(command, "env"),
                                "stdin", option_is_on(command, "stdin"));
    json_t *reply = link_call(&jobd, json_incref(request));
    const json_t *job = json_object_get(reply, "job");
    if (has_text(job, "state", "running") && !json_object_get(job, "node")) { /* a cluster cannot tell */
        json_object_set_new(request, "usage", json_true());
        json_t *fuller = link_try(&jobd, json_incref(request)); /* an older daemon refuses that */
        json_object_update_existing(reply, fuller);
        json_decref(fuller);
    }
    (option_is_on(command, "json") ? print_json : print_job)(json_object_get(reply, "job"));
    json_decref(request);
    json_decref(reply);
    return 0;
}
