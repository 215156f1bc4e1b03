/* The ops that bring jobs: submit, batch and schedule.add. */
#include "conf/calendar/schedule_rule.h"
#include "daemon/cluster/agent.h"
#include "daemon/cluster/ops.h"
#include "daemon/cluster/timing.h"
#include "daemon/os/accounts.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/job_spec.h"

#include <sys/param.h>

static bool resolve_user(query *self, buffer *user) {
    int64_t uid;
    if (user->data)
        return account_resolve(self->client->peer.uid, user, &uid, &self->why);
    buffer_add_text(user, self->client->name.data);
    return true;
}

/* With its whole fields, but only its own env and stdin. */
static bool add_job(query *self, job_reader *reader, const json_t *fields, json_t *jobs) {
    job_spec own;
    job_spec whole;
    bool is_valid = job_reader_next(reader, fields, &own, &whole, &self->why) &&
                    fields_check_for_cluster(JOB_FIELDS, &whole, &self->why) &&
                    (!own.user.data || resolve_user(self, &own.user));
    if (is_valid) {
        whole.user = own.user.data ? own.user : whole.user;
        whole.input = own.input;
        whole.output_limit = whole.output_limit == UNSET ? UNSET : MIN(whole.output_limit, agent.output_limit);
        json_t *job = fields_to_json(JOB_FIELDS, &whole);
        json_object_set_new(job, "pool", json_string(job_spec_pool(&whole)));
        json_array_append_new(jobs, job);
    }
    fields_free(JOB_FIELDS, &own);
    return is_valid;
}

static json_t *secrets_of(const job_spec *defaults) {
    job_spec secrets;
    fields_init(JOB_FIELDS, &secrets);
    secrets.env = defaults->env;
    secrets.input = defaults->input;
    return fields_to_json(JOB_FIELDS, &secrets);
}

/* The request that hands it to a daemon adds a little. */
static bool check_size(const json_t *job, size_t shared_size, problem *why) {
    return json_dumpb(job, NULL, 0, JSON_COMPACT) + shared_size <= LONGEST_REQUEST - 4 * KIB ||
           FAIL(why, PROBLEM_TOO_LARGE,
                "in a cluster a job may take 8 MiB less 4 KiB as JSON, where a control character takes 6 bytes; have "
                "it read a file");
}

static bool read_batch(query *self, const json_t *given_defaults, const json_t *given, bool is_batch) {
    job_spec defaults;
    fields_init(JOB_FIELDS, &defaults);
    bool is_valid = !given_defaults || fields_parse(JOB_FIELDS, &defaults, given_defaults, "field", &self->why) ||
                    (is_batch && FAIL_AT(&self->why, "defaults: "));
    is_valid = is_valid && resolve_user(self, &defaults.user);
    job_reader reader = {.defaults = &defaults, .is_for_owner = self->client->is_owner};
    json_t *secrets = secrets_of(&defaults);
    size_t shared_size = json_dumpb(secrets, NULL, 0, JSON_COMPACT);
    json_t *jobs = json_array();
    for (size_t i = 0; is_valid && i < json_array_size(given); i++)
        is_valid = (add_job(self, &reader, json_array_get(given, i), jobs) &&
                    check_size(json_array_get(jobs, i), shared_size, &self->why)) ||
                   (is_batch && problem_blame_job(&self->why, i));
    query_set(self, "jobs", jobs);
    query_set(self, "secrets", secrets);
    query_set(self, "facts", json_pack("{sO*}", "batch", json_object_get(self->parameters, "batch")));
    fields_free(JOB_FIELDS, &defaults);
    return is_valid;
}

/* As a batch of one that has only defaults, so that its environment is stored once for all that share it. */
static bool read_job(query *self) {
    json_t *one = json_pack("[{}]");
    bool is_valid = read_batch(self, self->rest, one, false);
    json_decref(one);
    return is_valid;
}

json_t *serve_submit(query *self) {
    json_t *reply = read_job(self) ? query_change(self) : NULL;
    if (reply)
        id_set_add(&self->ids, integer_at(reply, "id"));
    return reply;
}

json_t *serve_batch(query *self) {
    if (!read_batch(self, self->arguments.defaults, self->arguments.jobs, true))
        return NULL;
    json_array_clear(self->arguments.jobs);
    json_t *reply = self->arguments.check == true ? query_ask(self, "check_submission") : query_change(self);
    id_set_from_json(&self->ids, json_object_get(reply, "ids"));
    return reply;
}

json_t *serve_schedule_add(query *self) {
    const char *name = self->arguments.name.data;
    json_t *rule = field_check_name(name, &self->why) ? schedule_rule_take(self->rest, &self->why) : NULL;
    if (!rule)
        return NULL;
    buffer identity = {0};
    buffer_format(&identity, "%s %s", name, self->client->name.data);
    json_object_update_new(self->parameters, json_pack("{sosIsi}", "rule", rule, "seed",
                                                       (json_int_t)(text_hash(identity.data, identity.size) >> 11),
                                                       "mostSchedules", MOST_SCHEDULES_PER_USER));
    buffer_free(&identity);
    json_t *clock = read_job(self) ? query_ask(self, "read_clock") : NULL;
    if (!clock)
        return NULL;
    json_object_update_new(self->parameters, clock);
    json_t *timing = timing_of_new(self->parameters, &self->why);
    if (!timing)
        return NULL;
    json_object_update_new(self->parameters, timing);
    return query_change(self);
}
