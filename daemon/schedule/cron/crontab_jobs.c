#include "daemon/schedule/cron/crontab_jobs.h"

#include "conf/calendar/schedule_rule.h"
#include "daemon/os/site.h"
#include "daemon/schedule/cron/own_table.h"
#include "daemon/schedule/schedules.h"
#include "daemon/store/schedule_rows.h"
#include "proto/base/environment.h"
#include "proto/base/members.h"
#include "proto/base/text.h"

static json_t *bytes_of(const char *text) {
    return text_to_json(text, strlen(text));
}

static json_t *environment_of(const json_t *entry, const account *user, json_t *machine_variables) {
    json_t *variables = json_pack("{ss}", "PATH", "/usr/bin:/bin");
    json_object_update(variables, machine_variables);
    json_object_update_new(variables, json_pack("{ssso}", "SHELL", "/bin/sh", "HOME", bytes_of(user->home)));
    json_object_update(variables, json_object_get(entry, "env"));
    json_object_update(variables, json_object_get(json_object_get(entry, "options"), "env"));
    json_object_update_new(variables,
                           json_pack("{soso}", "LOGNAME", bytes_of(user->name), "USER", bytes_of(user->name)));
    return variables;
}

/* The daemon's own environment goes under these at each start. */
static json_t *job_of_own_table(const json_t *entry) {
    json_t *variables = json_copy(json_object_get(entry, "env"));
    json_object_update(variables, json_object_get(json_object_get(entry, "options"), "env"));
    json_object_set_new(variables, OWN_TABLE_VARIABLE, bytes_of(site.crontab_path));
    return json_pack("{soso}", "env", variables, "cwd", bytes_of(site.start_folder));
}

static json_t *job_as_under_cron(json_t *variables) {
    const char *home = json_string_value(json_object_get(variables, "HOME"));
    return json_pack("{sssoss*}", "umask", "0022", "env", variables, "cwd", home && *home == '/' ? home : NULL);
}

static void complete_job(json_t *job, const json_t *entry, const account *user) {
    json_t *named = json_object_get(json_object_get(job, "env"), "SHELL");
    json_t *shell = named ? json_incref(named) : json_string("/bin/sh");
    json_t *command = json_object_get(entry, "command");
    json_object_update_new(job,
                           json_pack("{ssssso}", "pool", CRON_POOL, "leftovers", "keep", "user", bytes_of(user->name)));
    if (json_is_string(shell) && strcmp(json_string_value(shell), "/bin/sh") == 0)
        json_object_update_new(job, json_pack("{sOsO}", "command", command, "interpreter", shell));
    else
        json_object_set_new(job, "argv", json_pack("[OsO]", shell, "-c", command));
    if (!json_is_null(json_object_get(entry, "stdin")))
        json_object_set(job, "stdin", json_object_get(entry, "stdin"));
    json_decref(shell);
}

static void lay_over(json_t *rule, json_t *job, json_t *fields) {
    const char *name;
    json_t *value;
    json_object_foreach (fields, name, value)
        if (strcmp(name, "name") != 0 && strcmp(name, "env") != 0)
            json_object_set(field_find(SCHEDULE_FIELDS, name) ? rule : job, name, value);
}

json_t *crontab_job_define(const json_t *entry, const account *user, json_t *machine_variables, json_t *defaults) {
    const json_t *settings = json_object_get(entry, "env");
    const char *zone = json_string_value(json_object_get(settings, "CRON_TZ"));
    const char *delay = json_string_value(json_object_get(settings, "RANDOM_DELAY"));
    json_t *rule =
        json_pack("{sOssss*so*}", "cron", json_object_get(entry, "cron"), "overlap", "allow", "tz",
                  zone && *zone ? zone : NULL, "jitter", delay ? json_integer(60 * strtoll(delay, NULL, 10)) : NULL);
    json_t *job =
        machine_variables ? job_as_under_cron(environment_of(entry, user, machine_variables)) : job_of_own_table(entry);
    complete_job(job, entry, user);
    json_t *options = json_object_get(entry, "options");
    lay_over(rule, job, defaults);
    lay_over(rule, job, options);
    json_t *definition = schedules_define(rule, job, user->id);
    json_object_update_new(
        definition, json_pack("{sbsbsO*sO*}", "logsRuns", !is_true_at(entry, "isQuiet") && !site.crontab_path,
                              "queuesOnceInPause", true, "mailsOnlyFailures",
                              json_object_get(entry, "mailsOnlyFailures"), "name", json_object_get(options, "name")));
    return definition;
}

void crontab_job_adjust_order(const job_row *job, attempt_order *order) {
    if (job->origin != ORIGIN_CRONTAB)
        return;
    const char *home = environment_get(&order->spec.env, "HOME");
    order->cwd_is_optional = !order->spec.cwd.data || (home && strcmp(home, order->spec.cwd.data) == 0);
    order->merges_streams = order->needs_session = true;
}
