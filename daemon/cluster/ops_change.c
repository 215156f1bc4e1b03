/* The ops that change jobs or a batch's settings. */
#include "daemon/cluster/agent.h"
#include "daemon/cluster/filters.h"
#include "daemon/cluster/links.h"
#include "daemon/cluster/ops.h"
#include "proto/base/memory.h"
#include "proto/job_state.h"
#include "proto/job_update.h"

#include <sys/param.h>

json_t *serve_set(query *self) {
    static const char *const names_of_done[][2] = {
        {"retry", "retried"}, {"update", "updated"}, {"pause", "paused"}, {"resume", "resumed"}, {"first", "moved"}};
    for (size_t i = 0; i < COUNT_OF(names_of_done); i++)
        if (strcmp(self->op, names_of_done[i][0]) == 0)
            query_set(self, "done", json_string(names_of_done[i][1]));
    bool is_valid =
        filters_find_named_jobs(self) &&
        (id_set_size(&self->ids) <= MOST_JOBS_IN_A_REQUEST ||
         FAIL(&self->why, PROBLEM_TOO_LARGE, "one request may name at most %d jobs", MOST_JOBS_IN_A_REQUEST));
    return is_valid ? query_change(self) : NULL;
}

/* Of a stored job, the checks that span fields depend only on which program it has. NULL if they pass. */
static json_t *fault_for_job_with(const char *program, const json_t *named) {
    json_t *job =
        strcmp(program, "argv") == 0 ? json_pack("{s[s]}", program, "true") : json_pack("{ss}", program, "true");
    json_object_update(job, (json_t *)named);
    job_spec spec;
    fields_init(JOB_FIELDS, &spec);
    problem why;
    bool is_valid = fields_parse(JOB_FIELDS, &spec, job, "field", &why) && job_spec_check(&spec, &why);
    fields_free(JOB_FIELDS, &spec);
    json_decref(job);
    return is_valid ? NULL : problem_to_json(&why);
}

static json_t *describe_change(const json_t *set, job_spec *given) {
    json_t *named = job_update_name_fields(set, given);
    if (given->output_limit != UNSET)
        given->output_limit = MIN(given->output_limit, agent.output_limit);
    json_object_update_new(named, fields_to_json(JOB_FIELDS, given));
    if (json_is_null(json_object_get(named, "pool")))
        json_object_set_new(named, "pool", json_string(DEFAULT_POOL));
    for (const field *each = JOB_FIELDS; each->name; each++) {
        const json_t *value = json_object_get(named, each->name);
        if ((each->kind == FIELD_NEEDS && value && !json_object_size(value)) ||
            (each->kind == FIELD_LABELS && value && !json_array_size(value)))
            json_object_set_new(named, each->name, json_null());
    }
    unsigned kinds = 0;
    EACH_AFTER_KIND (kind)
        kinds |= json_object_get(named, job_spec_after_field(kind)->name) ? kind : 0;
    json_t *links = links_take(given, named, true);
    return json_pack("{sis{so*so*}sososi}", "largestJob", LARGEST_JOB, "faults", "command",
                     fault_for_job_with("command", named), "argv", fault_for_job_with("argv", named), "set", named,
                     "links", links, "kinds", (int)kinds);
}

json_t *serve_update(query *self) {
    job_spec given;
    bool is_valid =
        (job_update_read(self->arguments.set, &given, &self->why) &&
         fields_check_for_cluster(JOB_FIELDS, &given, &self->why) &&
         (given.each_node == UNSET || FAIL_BAD(&self->why, "eachNode: it makes new jobs; submit it anew"))) ||
        FAIL_AT(&self->why, "set: ");
    if (is_valid)
        query_set(self, "change", describe_change(self->arguments.set, &given));
    json_object_del(self->parameters, "set");
    fields_free(JOB_FIELDS, &given);
    return is_valid ? serve_set(self) : NULL;
}

json_t *serve_batch_set(query *self) {
    json_t *changes = json_object();
    const char *name;
    const json_t *value;
    json_object_foreach (self->arguments.settings, name, value) {
        bool is_for_notice = field_find(NOTIFY_FIELDS, name) != NULL;
        const field *table = is_for_notice ? NOTIFY_FIELDS : BATCH_FIELDS;
        void *record = is_for_notice ? (void *)&self->arguments.notify : (void *)&self->arguments.batch_settings;
        json_t *one = json_pack("{sO}", name, value);
        bool is_valid = fields_parse(table, record, one, "setting", &self->why);
        json_decref(one);
        if (!is_valid) { /* a daemon tells of an unknown batch first */
            query_set(self, "settingsFault", problem_to_json(&self->why));
            break;
        }
        json_object_set_new(changes, name, field_to_json(field_find(table, name), record));
    }
    query_set(self, "settings", changes);
    return filters_describe(self, ALL_STATES, true) ? query_change(self) : NULL;
}
