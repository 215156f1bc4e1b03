#include "conf/config_schedule.h"

#include "proto/base/environment.h"
#include "proto/base/text.h"

void config_schedule_init(config_schedule *self, const char *name, int line) {
    snprintf(self->name, sizeof self->name, "%s", name);
    self->line = line;
    fields_init(SCHEDULE_FIELDS, &self->rule);
    fields_init(JOB_FIELDS, &self->job);
}

static bool add_variable(job_spec *job, const char *assignment, problem *why) {
    const char *equals = strchr(assignment, '=');
    if (!equals || equals == assignment || !text_is_plain(assignment, (size_t)(equals - assignment)))
        return FAIL_BAD(why, "env: must be NAME=VALUE");
    environment_set(&job->env, assignment);
    return true;
}

static const field *find_key(const field *table, const char *key, text_suggestion *suggestion) {
    for (; table->name; table++) {
        if (table->kind == FIELD_WORDS || strcmp(table->name, "clusterJob") == 0)
            continue;
        if (strcasecmp(table->name, key) == 0)
            return table;
        text_suggest(suggestion, table->name);
    }
    return NULL;
}

bool config_schedule_add_label(const field *setting, void *record, const char *value, problem *why) {
    if (!*value)
        buffer_reserve(field_member(setting, record), 0);
    return !*value || field_add_label(setting, record, value, why);
}

bool config_schedule_set(config_schedule *self, const char *key, const char *value, problem *why) {
    text_suggestion suggestion = {.word = key};
    const field *setting = find_key(SCHEDULE_FIELDS, key, &suggestion);
    void *record = setting ? (void *)&self->rule : (void *)&self->job;
    setting = setting ? setting : find_key(JOB_FIELDS, key, &suggestion);
    if (!setting)
        return FAIL_BAD(why, "unknown key \"%.80s\"%s", key, text_suggestion_hint(&suggestion, "\"", "\"").text);
    if (!job_spec_check_name_for_daemon(setting->name, why))
        return false;
    if (setting->kind == FIELD_ENVIRONMENT)
        return add_variable(&self->job, value, why);
    if (setting->check_label)
        return config_schedule_add_label(setting, record, value, why);
    if (field_is_set(setting, record))
        return FAIL_BAD(why, "%s is set twice%s; remove one", setting->name, *self->name ? " in this section" : "");
    return field_parse_text(setting, record, value, why);
}

json_t *config_schedule_finish(const config_schedule *self, problem *why) {
    const char *warning;
    if (!schedule_rule_check_form(&self->rule, &warning, why) || !job_spec_check(&self->job, why)) {
        problem_prefix(why, "schedule %s: ", self->name);
        return NULL;
    }
    if (self->job.key.data) /* not an error, which would keep the daemon from starting after an upgrade */
        warning = "key is ignored: " WHY_NO_KEY;
    return json_pack("{sisososs*}", "line", self->line, "rule", fields_to_json(SCHEDULE_FIELDS, &self->rule), "job",
                     fields_to_json(JOB_FIELDS, &self->job), "warning", warning);
}

void config_schedule_free(config_schedule *self) {
    fields_free(SCHEDULE_FIELDS, &self->rule);
    fields_free(JOB_FIELDS, &self->job);
    *self->name = '\0';
}
