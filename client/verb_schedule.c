/* The schedule verbs. */
#include "client/foreground.h"
#include "client/job_options.h"
#include "client/link.h"
#include "client/schedule_choice.h"
#include "client/screen/job_table.h"
#include "client/screen/table.h"
#include "client/verbs.h"
#include "conf/calendar/cron_expression.h"
#include "conf/calendar/schedule_rule.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/job_state.h"

#include <inttypes.h>

static daemon_link jobd;

static json_t *read_rule(const invocation *command) {
    schedule_rule rule;
    fields_init(SCHEDULE_FIELDS, &rule);
    problem why;
    for (const field *entry = SCHEDULE_FIELDS; entry->name; entry++) {
        const char *value = option_value(command, entry->name);
        if (value && !field_parse_text(entry, &rule, entry->kind == FIELD_BOOLEAN ? "true" : value, &why))
            usage_error(command, "--%s: %s", option_name_of(entry).text, problem_cause(&why));
    }
    const char *warning;
    if (!schedule_rule_check(&rule, &warning, &why))
        usage_error(command, "%s", why.message);
    cron_expression expression;
    if (!warning && rule.cron.data && cron_expression_parse(rule.cron.data, 0, &expression, &why) &&
        expression.has_years && cron_expression_next_local(&expression, (clock_wall_ms() - DAY_MS) / 1000) == UNSET)
        warning = "all its times have passed, so it is never due";
    if (warning)
        say("warning: %s", warning);
    json_t *object = fields_to_json(SCHEDULE_FIELDS, &rule);
    fields_free(SCHEDULE_FIELDS, &rule);
    return object;
}

int verb_schedule_add(const invocation *command) {
    job_spec spec;
    job_options_read_with_program(command, &spec);
    if (spec.name.data)
        usage_error(command, "a schedule's jobs have its name, so --name is not needed");
    const char *name = command->words[0];
    json_t *request = json_pack("{sssoso*}", "op", "schedule.add", "name", text_to_json(name, strlen(name)), "replace",
                                option_is_on(command, "replace") ? json_true() : NULL);
    link_add_token(request);
    json_object_update_new(request, read_rule(command));
    json_object_update_new(request, fields_to_json(JOB_FIELDS, &spec));
    json_t *reply = link_call(&jobd, request);
    if (option_is_on(command, "json"))
        print_json(json_object_get(reply, "schedule"));
    json_decref(reply);
    fields_free(JOB_FIELDS, &spec);
    return 0;
}

static void describe_rule(buffer *out, const json_t *schedule) {
    bool has_rate = json_is_number(json_object_get(schedule, "fixedRate"));
    const json_t *period = json_object_get(schedule, has_rate ? "fixedRate" : "fixedDelay");
    if (period)
        buffer_format(out, has_rate ? "every %s" : "%s after each",
                      units_format_exact_duration((int64_t)(json_number_value(period) * 1000 + 0.5)).text);
    describe_value(out, json_object_get(schedule, "cron"));
    buffer_add_text(out, *text_at(schedule, "tz") ? " " : "");
    describe_value(out, json_object_get(schedule, "tz"));
}

static void add_row(table *rows, const json_t *schedule) {
    bool is_paused = is_true_at(schedule, "paused");
    describe_value(table_add(rows, PLAIN), json_object_get(schedule, "name"));
    describe_rule(table_add(rows, PLAIN), schedule);
    bool has_error = *text_at(schedule, "error");
    buffer *next = table_add(rows, has_error ? RED : is_paused ? YELLOW : PLAIN);
    describe_due_time(next, time_at(schedule, "nextAt"));
    buffer_add_text(next, has_error                               ? "error"
                          : is_paused                             ? "paused"
                          : next->size                            ? ""
                          : has_text(schedule, "cron", "@reboot") ? "at boot"
                                                                  : "after its run");
    const char *state = text_at(schedule, "lastState");
    buffer_add_text(table_add(rows, colour_of_state(state)), *state ? state : "-");
    describe_value(table_add(rows, PLAIN), json_object_get(schedule, "user"));
    buffer *source = table_add(rows, PLAIN);
    describe_value(source, json_object_get(schedule, "file"));
    if (source->size)
        buffer_format(source, ":%" PRId64, integer_at(schedule, "line"));
    describe_program(table_add(rows, PLAIN), schedule);
}

static void print_schedules(const json_t *schedules) {
    static const table_column columns[] = {
        {"NAME", false, 0}, {"WHEN", false, 1},   {"NEXT", false, 0},    {"LAST", false, 0},
        {"USER", false, 3}, {"SOURCE", false, 2}, {"COMMAND", false, 0}, {0}};
    table rows = {.columns = columns};
    for (size_t i = 0; i < json_array_size(schedules); i++)
        add_row(&rows, json_array_get(schedules, i));
    table_print(&rows);
    size_t index;
    const json_t *schedule;
    json_array_foreach (schedules, index, schedule)
        if (*text_at(schedule, "error"))
            say("%s cannot fire: %s", text_at(schedule, "name"), text_at(schedule, "error"));
}

static int by_next_time(const void *left, const void *right) {
    const json_t *a = *(const json_t *const *)left;
    const json_t *b = *(const json_t *const *)right;
    int order = strcmp(text_at(a, "nextAt"), text_at(b, "nextAt"));
    return order ? order : strcmp(text_at(a, "name"), text_at(b, "name"));
}

/* A new array. */
static json_t *select_due(const json_t *schedules, int64_t latest) {
    json_t **due = memory_zeroed((json_array_size(schedules) + 1) * sizeof(json_t *));
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(schedules); i++)
        if (value_or(time_at(json_array_get(schedules, i), "nextAt"), UNBOUNDED) <= latest)
            due[count++] = json_array_get(schedules, i);
    qsort(due, count, sizeof(json_t *), by_next_time);
    json_t *sorted = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, due[i]);
    free(due);
    return sorted;
}

int verb_schedule_list(const invocation *command) {
    require_words(command, 0, 0);
    int64_t within = option_number(command, "within", FIELD_DURATION);
    json_t *reply = link_call(&jobd, json_pack("{ss}", "op", "schedule.list"));
    if (within != UNSET)
        json_object_set_new(reply, "schedules",
                            select_due(json_object_get(reply, "schedules"), clock_wall_ms() + within));
    const json_t *schedules = json_object_get(reply, "schedules");
    if (option_is_on(command, "json"))
        print_json(schedules);
    else if (json_array_size(schedules))
        print_schedules(schedules);
    else if (within != UNSET)
        say("no schedule is due within %s", option_value(command, "within"));
    else
        say("no schedules");
    json_decref(reply);
    return 0;
}

static bool is_among(const char *name, const char *names) {
    char spaced[64];
    snprintf(spaced, sizeof spaced, " %s ", name);
    return strstr(names, spaced) != NULL;
}

static void describe_seconds(buffer *out, const json_t *value) {
    describe_field(out, &(field){.kind = FIELD_DURATION}, value);
}

static void describe_member(buffer *out, const json_t *schedule, const char *name) {
    const json_t *value = json_object_get(schedule, name);
    const field *of_rule = field_find(SCHEDULE_FIELDS, name);
    const field *entry = of_rule ? of_rule : field_find(JOB_FIELDS, name);
    if (is_among(name, " nextAt lastFinishedAt lastSuccessAt "))
        describe_local_time(out, time_at(schedule, name), true);
    else if (entry)
        describe_field(out, entry, value);
    else if (!is_among(name, " runs notices lastRunSeconds timedRuns medianSeconds longestSeconds "))
        describe_value(out, value);
}

/* Prints the line unless it is empty, and clears it. */
static void print_line(const char *label, buffer *text) {
    if (text->size)
        printf("%-15s %s\n", label, text->data);
    buffer_truncate(text, 0);
}

static void print_schedule(json_t *schedule) {
    buffer text = {0};
    const char *name;
    const json_t *value;
    json_object_foreach (schedule, name, value) {
        describe_member(&text, schedule, name);
        print_line(name, &text);
    }
    int64_t timed = integer_at(schedule, "timedRuns");
    if (timed) {
        buffer_add_text(&text, "median ");
        describe_seconds(&text, json_object_get(schedule, "medianSeconds"));
        buffer_add_text(&text, ", longest ");
        describe_seconds(&text, json_object_get(schedule, "longestSeconds"));
        buffer_format(&text, ", of %" PRId64 " run%s", timed, timed > 1 ? "s" : "");
    }
    print_line("time", &text);
    const json_t *notices = json_object_get(schedule, "notices");
    for (size_t i = 0; i < json_array_size(notices); i++) {
        if (i + 1 == json_array_size(notices) || !has_text(json_array_get(notices, i), "state", "arrived"))
            describe_notice(&text, json_array_get(notices, i));
        print_line("notice", &text);
    }
    buffer_free(&text);
    if (json_array_size(json_object_get(schedule, "runs"))) {
        putchar('\n');
        job_table_print(json_object_get(schedule, "runs"));
    }
}

int verb_schedule_show(const invocation *command) {
    json_t *reply = schedule_choice_call(command, &jobd, "schedule.show", true);
    if (option_is_on(command, "json"))
        print_json(json_object_get(reply, "schedule"));
    else
        print_schedule(json_object_get(reply, "schedule"));
    json_decref(reply);
    return 0;
}

/* The newest in one of these states, or NULL. */
static json_t *find_run(const json_t *runs, unsigned states) {
    for (size_t i = 0; i < json_array_size(runs); i++)
        if (job_state_in(job_state_from_name(text_at(json_array_get(runs, i), "state")), states))
            return json_array_get(runs, i);
    return NULL;
}

/* It may lie further back than the recent runs. */
static json_t *ask_for_last_failure(const json_t *schedule) {
    return link_call(&jobd, json_pack("{sssssisOsO}", "op", "list", "state",
                                      "failed,timedOut,cancelled,discarded,interrupted", "limit", 1, "schedule",
                                      json_object_get(schedule, "name"), "user", json_object_get(schedule, "user")));
}

/* Of a firing on each node: the last of its jobs to fail, or else to end. */
static json_t *ask_for_deciding_job(const json_t *schedule) {
    return link_call(&jobd, json_pack("{sss[O]}", "op", "list", "ids", json_object_get(schedule, "lastJob")));
}

int verb_schedule_logs(const invocation *command) {
    json_t *reply = schedule_choice_call(command, &jobd, "schedule.show", true);
    const json_t *schedule = json_object_get(reply, "schedule");
    const json_t *runs = json_object_get(schedule, "runs");
    bool follows = option_is_on(command, "follow");
    bool wants_failure = option_is_on(command, "failed");
    const json_t *run = find_run(runs, wants_failure ? ENDED_STATES & ~STATE_BIT(JOB_SUCCEEDED)
                                       : follows     ? ALL_STATES
                                                     : ENDED_STATES);
    json_t *older =
        !run && wants_failure && json_array_size(runs) == RECENT_RUNS ? ask_for_last_failure(schedule) : NULL;
    if (is_true_at(schedule, "eachNode") && !wants_failure && !follows && integer_at(schedule, "lastJob")) {
        older = ask_for_deciding_job(schedule);
        run = json_array_size(json_object_get(older, "jobs")) ? json_array_get(json_object_get(older, "jobs"), 0) : run;
    }
    run = run ? run : json_array_get(wants_failure ? json_object_get(older, "jobs") : runs, 0);
    if (!run)
        die("no %srun of schedule %s is kept", wants_failure ? "failed " : "", text_at(schedule, "name"));
    buffer about = {0};
    describe_local_time(&about, value_or(time_at(run, "startedAt"), time_at(run, "submittedAt")), true);
    buffer_add_text(&about, ": ");
    describe_outcome(&about, run);
    const char *node = is_true_at(schedule, "eachNode") ? text_at(run, "node") : "";
    say("job %" PRId64 "%s%s, of %s", integer_at(run, "id"), *node ? " on " : "", node, about.data);
    logs_write_job(command, integer_at(run, "id"), follows);
    buffer_free(&about);
    json_decref(older);
    json_decref(reply);
    return 0;
}

int verb_schedule_run(const invocation *command) {
    bool waits = option_is_on(command, "wait");
    failure_status = waits ? EXIT_NO_STATUS : failure_status;
    json_t *reply = schedule_choice_call(command, &jobd, "schedule.run", true);
    if (!waits && option_is_on(command, "json"))
        print_json(reply);
    else if (!waits)
        foreground_print_ids(reply);
    if (waits)
        foreground_catch_interruptions();
    int status = waits ? foreground_run(&jobd, reply) : 0;
    json_decref(reply);
    return status;
}

int verb_schedule_control(const invocation *command) {
    json_t *reply = schedule_choice_call(command, &jobd, command->verb->op, false);
    json_t *schedule = json_object_get(reply, "schedule");
    if (option_is_on(command, "json"))
        print_json(schedule ? schedule : reply);
    json_decref(reply);
    return 0;
}
