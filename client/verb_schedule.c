/* The schedule verbs. */
#include "client/job_options.h"
#include "client/link.h"
#include "client/screen/job_table.h"
#include "client/screen/table.h"
#include "client/verbs.h"
#include "conf/calendar/schedule_rule.h"
#include "proto/base/text.h"

#include <inttypes.h>

static daemon_link jobd;

static json_t *named_request(const invocation *command, const char *op) {
    json_t *request = json_pack("{ssso}", "op", op, "name", text_to_json(command->words[0], strlen(command->words[0])));
    link_add_token(request);
    return request;
}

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
    json_t *request = named_request(command, "schedule.add");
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
                      units_format_duration((int64_t)(json_number_value(period) * 1000)).text);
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
    describe_local_time(next, time_at(schedule, "nextAt"), false);
    buffer_add_text(next, has_error ? "error" : is_paused ? "paused" : next->size ? "" : "-");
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

int verb_schedule_list(const invocation *command) {
    require_words(command, 0, 0);
    json_t *reply = link_call(&jobd, json_pack("{ss}", "op", "schedule.list"));
    const json_t *schedules = json_object_get(reply, "schedules");
    if (option_is_on(command, "json"))
        print_json(schedules);
    else if (json_array_size(schedules))
        print_schedules(schedules);
    else
        say("no schedules");
    json_decref(reply);
    return 0;
}

static bool is_time(const char *name) {
    return strcmp(name, "nextAt") == 0 || strcmp(name, "lastFinishedAt") == 0 || strcmp(name, "lastSuccessAt") == 0;
}

static void print_schedule(json_t *schedule) {
    const char *name;
    json_t *value;
    json_object_foreach (schedule, name, value) {
        buffer text = {0};
        int64_t time = is_time(name) ? time_at(schedule, name) : UNSET;
        describe_local_time(&text, time, true);
        if (time == UNSET && strcmp(name, "runs") != 0)
            describe_value(&text, value);
        if (text.size)
            printf("%-15s %s\n", name, text.data);
        buffer_free(&text);
    }
    if (json_array_size(json_object_get(schedule, "runs"))) {
        putchar('\n');
        job_table_print(json_object_get(schedule, "runs"));
    }
}

int verb_schedule_show(const invocation *command) {
    require_words(command, 1, 1);
    json_t *reply = link_call(&jobd, named_request(command, "schedule.show"));
    if (option_is_on(command, "json"))
        print_json(json_object_get(reply, "schedule"));
    else
        print_schedule(json_object_get(reply, "schedule"));
    json_decref(reply);
    return 0;
}

int verb_schedule_control(const invocation *command) {
    require_words(command, 1, 1);
    json_t *reply = link_call(&jobd, named_request(command, command->verb->op));
    json_t *schedule = json_object_get(reply, "schedule");
    if (option_is_on(command, "json"))
        print_json(schedule ? schedule : reply);
    else if (integer_at(reply, "id"))
        printf("%" PRId64 "\n", integer_at(reply, "id"));
    json_decref(reply);
    return 0;
}
