#include "client/batch_options.h"

#include "client/screen/terminal.h"
#include "proto/base/text.h"
#include "proto/batch_settings.h"
#include "proto/notify.h"

static void read_number(const invocation *command, const char *name, const char *typed, const char *text, json_t *out) {
    const field *entry = field_find(BATCH_FIELDS, name);
    batch_settings settings = NO_BATCH_SETTINGS;
    problem why;
    if (!text)
        return;
    if ((*text || !command->verb->sets_fields) && !field_parse_text(entry, &settings, text, &why))
        usage_error(command, "%s: %s", typed, problem_cause(&why));
    json_object_set_new(out, name, field_to_json(entry, &settings));
}

json_t *batch_options_read(const invocation *command) {
    json_t *settings = json_object();
    read_number(command, "maxRunning", "--jobs", option_value(command, "jobs"), settings);
    read_number(command, "maxRunning", "-j", option_value(command, "max-running"), settings);
    read_number(command, "startInterval", "--stagger", option_value(command, "stagger"), settings);
    if (option_is_on(command, "fail-fast") || option_is_on(command, "no-fail-fast"))
        json_object_set_new(settings, "failFast", json_boolean(!option_is_on(command, "no-fail-fast")));
    return settings;
}

void batch_options_move_notices(json_t *settings, json_t *job_fields) {
    for (const field *entry = NOTIFY_FIELDS; entry->name; entry++) {
        json_object_set(settings, entry->name, json_object_get(job_fields, entry->name));
        json_object_del(job_fields, entry->name);
    }
}

json_t *batch_options_store(const invocation *command, daemon_link *jobd, json_t *settings, bool has_more) {
    json_t *request =
        json_pack("{sssOso*}", "op", "batch.set", "settings", settings, "more", has_more ? json_true() : NULL);
    link_add_option(request, command, "batch");
    link_add_option(request, command, "user");
    return link_try(jobd, request);
}

void batch_options_describe(buffer *out, const json_t *batch) {
    for (const field *entry = BATCH_FIELDS; entry->name; entry++) {
        const json_t *value = json_object_get(batch, entry->name);
        if (!value || json_is_null(value))
            continue;
        bool is_limit = strcmp(entry->name, "maxRunning") == 0;
        buffer_format(out, "%s-%s%s", out->size ? " " : "", is_limit ? "" : "-",
                      is_limit ? "j" : option_name_of(entry).text);
        if (entry->kind == FIELD_BOOLEAN)
            continue;
        buffer_add_text(out, " ");
        describe_field(out, entry, value);
    }
    for (const field *entry = NOTIFY_FIELDS; entry->name; entry++) {
        const json_t *values = json_object_get(batch, entry->name);
        for (size_t i = 0; i < json_array_size(values); i++) {
            buffer_format(out, "%s--%s ", out->size ? " " : "", option_name_of(entry).text);
            describe_value(out, json_array_get(values, i));
        }
    }
}
