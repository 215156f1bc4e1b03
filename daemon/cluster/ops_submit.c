/* The ops that bring jobs: submit, batch, schedule.add and notify. */
#include "conf/calendar/schedule_rule.h"
#include "daemon/cluster/agent.h"
#include "daemon/cluster/links.h"
#include "daemon/cluster/ops.h"
#include "daemon/cluster/timing.h"
#include "daemon/os/accounts.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/job_spec.h"
#include "proto/phrases.h"

#include <sys/param.h>

/* A part is stored in one step. Its jobs go in together unless one concerns others, and then each counts for more. */
enum { EFFORT_OF_A_PART = 500, EFFORT_OF_A_LONE_JOB = 20, EFFORT_OF_A_TARGET = 40, BYTES_AN_EFFORT = 2000 };

typedef struct {
    json_t *parts;
    json_t *users; /* as keys */
    size_t shared_size;
    size_t effort; /* of the last part, beside its number of jobs */
    bool goes_one_by_one;
} intake;

static bool resolve_user(query *self, buffer *user) {
    int64_t uid;
    if (user->data)
        return account_resolve(self->client->peer.uid, user, &uid, &self->why);
    buffer_add_text(user, self->client->name.data);
    return true;
}

static void add_to_part(intake *self, const job_spec *whole, json_t *job, size_t size) {
    size_t parents = job_spec_parent_count(whole);
    bool is_lone = whole->key.data || whole->unique.data || parents;
    size_t effort = size / BYTES_AN_EFFORT + MIN(parents, EFFORT_OF_A_PART) +
                    (parents ? EFFORT_OF_A_TARGET * notify_count_targets(&whole->notify) : 0);
    json_t *part = json_array_get(self->parts, json_array_size(self->parts) - 1);
    size_t count = json_array_size(part);
    if (count && self->effort + effort + count * (is_lone || self->goes_one_by_one ? EFFORT_OF_A_LONE_JOB : 1) >=
                     EFFORT_OF_A_PART) {
        json_array_append_new(self->parts, part = json_array());
        self->effort = 0;
        self->goes_one_by_one = false;
    }
    self->effort += effort;
    self->goes_one_by_one = self->goes_one_by_one || is_lone;
    json_array_append(part, job);
    json_object_set_new(self->users, text_at(job, "user"), json_true());
}

/* With its whole fields, but only its own env and stdin. */
static bool add_job(intake *self, const job_spec *whole, problem *why) {
    json_t *job = fields_to_json(JOB_FIELDS, whole);
    json_object_set_new(job, "pool", json_string(job_spec_pool(whole)));
    for (const field *each = JOB_FIELDS; each->name; each++)
        if ((each->kind == FIELD_NEEDS || each->kind == FIELD_LABELS) &&
            !((const buffer *)field_member(each, whole))->size)
            json_object_del(job, each->name);
    size_t size = json_dumpb(job, NULL, 0, JSON_COMPACT);
    json_t *links = links_take(whole, job, false);
    if (json_array_size(links))
        json_object_set(job, "links", links);
    add_to_part(self, whole, job, size);
    json_decref(links);
    json_decref(job);
    return size + self->shared_size <= LARGEST_JOB || FAIL(why, PROBLEM_TOO_LARGE, "%s", PHRASE_TOO_LARGE_FOR_CLUSTER);
}

static bool read_one(query *self, job_reader *reader, const json_t *fields, intake *taken) {
    job_spec own;
    job_spec whole;
    bool is_valid = job_reader_next(reader, fields, &own, &whole, &self->why) &&
                    fields_check_for_cluster(JOB_FIELDS, &whole, &self->why) &&
                    (whole.each_node != true || !self->arguments.jobs ||
                     FAIL_BAD(&self->why, "eachNode: it makes a batch itself, so it is for submit and schedule.add")) &&
                    (!own.user.data || resolve_user(self, &own.user));
    if (is_valid) {
        whole.user = own.user.data ? own.user : whole.user;
        whole.input = own.input;
        whole.output_limit = whole.output_limit == UNSET ? UNSET : MIN(whole.output_limit, agent.output_limit);
        is_valid = add_job(taken, &whole, &self->why);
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

static void describe_batch(query *self, json_t *users) {
    const request_arguments *arguments = &self->arguments;
    json_t *names = json_array();
    for (void *each = json_object_iter(users); each; each = json_object_iter_next(users, each))
        json_array_append_new(names, json_string(json_object_iter_key(each)));
    if (!json_array_size(names))
        json_array_append_new(names, json_string(self->client->name.data));
    query_set(self, "batchUsers", names);
    query_set(self, "settings", fields_to_json(BATCH_FIELDS, &arguments->batch_settings));
    json_object_update_new(self->parameters, fields_to_json(NOTIFY_FIELDS, &arguments->notify));
}

static bool read_jobs(query *self, job_spec *defaults, const json_t *given) {
    bool is_valid = resolve_user(self, &defaults->user);
    job_reader reader = {.defaults = defaults, .is_for_owner = self->client->is_owner};
    json_t *secrets = secrets_of(defaults);
    intake taken = {json_pack("[[]]"), json_object(), .shared_size = json_dumpb(secrets, NULL, 0, JSON_COMPACT)};
    for (size_t i = 0; is_valid && i < json_array_size(given); i++)
        is_valid = read_one(self, &reader, json_array_get(given, i), &taken) ||
                   (self->arguments.jobs && problem_blame_job(&self->why, i));
    json_object_update_new(self->parameters, json_pack("{sosos{sO*}sIss*}", "parts", taken.parts, "secrets", secrets,
                                                       "facts", "batch", json_object_get(self->parameters, "batch"),
                                                       "count", (json_int_t)json_array_size(given), "payer",
                                                       self->client->is_owner ? NULL : self->client->name.data));
    if (self->arguments.batch.data)
        describe_batch(self, taken.users);
    json_decref(taken.users);
    return is_valid;
}

/* As a batch of one that has only defaults, so that its environment is stored once for all that share it. */
static bool read_job(query *self, const json_t *fields) {
    json_t *one = json_pack("[{}]");
    job_spec defaults;
    fields_init(JOB_FIELDS, &defaults);
    bool is_valid = fields_parse(JOB_FIELDS, &defaults, fields, "field", &self->why) && read_jobs(self, &defaults, one);
    fields_free(JOB_FIELDS, &defaults);
    json_decref(one);
    return is_valid;
}

static json_t *store_jobs(query *self) {
    json_t *reply = query_change(self);
    size_t index;
    const json_t *id;
    json_array_foreach (json_object_get(reply, "ids"), index, id)
        if (json_is_integer(id))
            id_set_add(&self->ids, json_integer_value(id));
    if (integer_at(reply, "id"))
        id_set_add(&self->ids, integer_at(reply, "id"));
    return reply;
}

json_t *serve_submit(query *self) {
    return read_job(self, self->rest) ? store_jobs(self) : NULL;
}

json_t *serve_batch(query *self) {
    job_spec defaults;
    fields_init(JOB_FIELDS, &defaults);
    bool is_valid = request_take_batch_defaults(&self->arguments, &defaults, &self->why) &&
                    read_jobs(self, &defaults, self->arguments.jobs);
    fields_free(JOB_FIELDS, &defaults);
    json_array_clear(self->arguments.jobs);
    return !is_valid ? NULL : self->arguments.check == true ? query_ask(self, "check_submission") : store_jobs(self);
}

json_t *serve_notify(query *self) {
    json_t *job = request_trial_as_job(&self->arguments, self->rest, &self->why);
    bool is_valid = job && read_job(self, job);
    json_decref(job);
    return is_valid ? store_jobs(self) : NULL;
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
    json_t *clock = read_job(self, self->rest) ? query_ask(self, "read_clock") : NULL;
    if (!clock)
        return NULL;
    json_object_update_new(self->parameters, clock);
    json_t *timing = timing_of_new(self->parameters, &self->why);
    if (!timing)
        return NULL;
    json_object_update_new(self->parameters, timing);
    return query_change(self);
}
