#include "daemon/cluster/ops.h"

#include "conf/calendar/schedule_rule.h"
#include "daemon/cluster/agent.h"
#include "daemon/cluster/database.h"
#include "daemon/cluster/filters.h"
#include "daemon/cluster/timing.h"
#include "daemon/cluster/wording.h"
#include "daemon/os/accounts.h"
#include "proto/attention.h"
#include "proto/base/memory.h"
#include "proto/frame.h"
#include "proto/job_spec.h"
#include "proto/job_state.h"
#include "proto/version.h"

#include <sys/param.h>

static json_t *serve_plainly(query *self) {
    return query_ask(self, self->function);
}

static json_t *serve_list(query *self) {
    query_set(self, "limit",
              json_integer(MIN(value_or(self->arguments.limit, USUAL_LIST_LIMIT), MOST_JOBS_IN_A_REQUEST)));
    query_set(self, "mostBytes", json_integer(LARGEST_LIST_REPLY));
    return filters_describe(self, ALL_STATES, false) ? serve_plainly(self) : NULL;
}

static json_t *serve_select(query *self) {
    bool is_for_own = !self->arguments.ids || request_has_filter(&self->arguments, false);
    json_t *reply = filters_describe(self, ALL_STATES, is_for_own) ? serve_plainly(self) : NULL;
    filters_replace_ids(self, reply);
    return reply;
}

static json_t *serve_batch_list(query *self) {
    query_set(self, "limit",
              json_integer(MIN(value_or(self->arguments.limit, USUAL_BATCH_LIMIT), MOST_BATCHES_LISTED)));
    return serve_plainly(self);
}

static json_t *clean_in_steps(query *self) {
    json_int_t removed = 0;
    json_int_t kept = 0;
    for (bool has_more = true; has_more;) {
        query_set(self, "held", clients_held());
        json_t *step = serve_plainly(self);
        if (!step)
            return NULL;
        removed += integer_at(step, "removed");
        kept += integer_at(step, "kept");
        has_more = integer_at(step, "before") > 0;
        json_object_set(self->parameters, "before", json_object_get(step, "before"));
        json_decref(step);
        json_decref(query_ask(self, "empty_trash"));
    }
    return json_pack("{sIsI}", "removed", removed, "kept", kept);
}

/* Notices that are about no job go too, and are not counted. */
static json_t *serve_clean(query *self) {
    if (!filters_describe(self, ENDED_STATES, self->arguments.batch.data))
        return NULL;
    query_set(self, "node", json_string(agent.node.data));
    json_t *reply = clean_in_steps(self);
    json_object_del(self->parameters, "before");
    if (reply && !self->arguments.pool.data) {
        json_object_update_new(self->parameters, json_pack("{sssb}", "pool", NOTICE_POOL, "isForNotices", true));
        json_decref(clean_in_steps(self));
    }
    return reply;
}

/* `errors` has those found so far, by zone, since each check reads a file. */
static void add_zone_error(json_t *schedule, json_t *errors) {
    const char *zone = text_at(schedule, "tz");
    problem why;
    if (!json_object_get(errors, zone))
        json_object_set_new(errors, zone, timing_check_zone(schedule, &why) ? json_null() : json_string(why.message));
    json_object_set(schedule, "error", json_object_get(errors, zone));
}

static json_t *serve_schedules(query *self) {
    json_t *reply = serve_plainly(self);
    json_t *errors = json_object();
    add_zone_error(json_object_get(reply, "schedule"), errors);
    for (size_t i = 0; i < json_array_size(json_object_get(reply, "schedules")); i++)
        add_zone_error(json_array_get(json_object_get(reply, "schedules"), i), errors);
    json_decref(errors);
    return reply;
}

static json_t *serve_metrics(query *self) {
    query_set(self, "bounds", database_bounds());
    query_set(self, "version", json_string(JOBD_VERSION));
    json_t *figures = serve_schedules(self);
    for (size_t i = 0; i < json_array_size(json_object_get(figures, "schedules")); i++)
        json_object_del(json_array_get(json_object_get(figures, "schedules"), i), "tz");
    if (figures)
        attention_add_concerns(figures);
    return figures;
}

static json_t *serve_pool_control(query *self) {
    if (!self->arguments.pool.data)
        query_set(self, "pool", json_string(DEFAULT_POOL));
    return query_change(self);
}

static json_t *serve_node_control(query *self) {
    if (!self->arguments.node.data)
        query_set(self, "node", json_string(agent.node.data));
    return query_change(self);
}

static json_t *serve_schedule_resume(query *self) {
    json_t *schedule = query_ask(self, "timetable_of");
    bool can_go_on = schedule && timing_check_zone(json_object_get(schedule, "rule"), &self->why);
    if (can_go_on)
        json_object_update_new(self->parameters, timing_after_pause(schedule));
    json_decref(schedule);
    return can_go_on ? query_change(self) : NULL;
}

typedef struct {
    const char *name;
    json_t *(*serve)(query *self);
    const char *function;
} cluster_op;

static const cluster_op HANDLERS[] = {
    {"submit", serve_submit, "op_submit"},
    {"batch", serve_batch, "op_submit"},
    {"get", serve_plainly, "op_get"},
    {"show", serve_plainly, "op_get"},
    {"list", serve_list, "op_list"},
    {"queue", serve_list, "op_queue"},
    {"failures", serve_list, "op_failures"},
    {"resources", serve_plainly, "op_resources"},
    {"select", serve_select, "op_select"},
    {"tally", serve_plainly, "op_tally"},
    {"batch.list", serve_batch_list, "op_batch_list"},
    {"batch.set", serve_batch_set, "op_batch_set"},
    {"wait", serve_wait, "op_wait"},
    {"logs", serve_logs, "op_logs"},
    {"outputs", serve_outputs, "op_outputs"},
    {"cancel", serve_set, "op_cancel"},
    {"retry", serve_set, "op_change"},
    {"update", serve_update, "op_change"},
    {"pause", serve_set, "op_change"},
    {"resume", serve_set, "op_change"},
    {"first", serve_set, "op_change"},
    {"signal", query_change, "op_signal"},
    {"clean", serve_clean, "op_clean"},
    {"notify", serve_notify, "op_notify"},
    {"events", serve_events, "require_pool"},
    {"stats", serve_plainly, "op_stats"},
    {"metrics", serve_metrics, "op_metrics"},
    {"pool.list", serve_plainly, "op_stats"},
    {"pool.show", serve_plainly, "op_stats"},
    {"pool.pause", serve_pool_control, "op_pool_control"},
    {"pool.resume", serve_pool_control, "op_pool_control"},
    {"schedule.add", serve_schedule_add, "op_schedule_add"},
    {"schedule.list", serve_schedules, "op_schedule_list"},
    {"schedule.show", serve_schedules, "op_schedule_show"},
    {"schedule.pause", query_change, "op_schedule_pause"},
    {"schedule.resume", serve_schedule_resume, "op_schedule_pause"},
    {"schedule.run", query_change, "op_schedule_run"},
    {"schedule.remove", query_change, "op_schedule_remove"},
    {"node.list", serve_plainly, "op_node_list"},
    {"node.drain", serve_node_control, "op_node_control"},
    {"node.resume", serve_node_control, "op_node_control"},
    {"node.remove", serve_node_control, "op_node_control"},
};

static const cluster_op *find_op(const client *asker, const op_form *form, problem *why) {
    for (const cluster_op *op = HANDLERS; op < HANDLERS + COUNT_OF(HANDLERS); op++)
        if (strcmp(op->name, form->name) == 0)
            return ops_check_owner(form, asker->is_owner, "node", why) ? op : NULL;
    problem_set(why, PROBLEM_BAD_REQUEST, "%s has no meaning for a cluster; %s", form->name,
                form->instead_in_cluster ? form->instead_in_cluster
                                         : "it is for one node's own daemon, so leave out --cluster there");
    return NULL;
}

static bool describe(query *self) {
    client *asker = self->client;
    int64_t uid;
    if (!asker->name.data && !account_resolve(asker->peer.uid, &asker->name, &uid, &self->why))
        return false;
    self->parameters = fields_to_json(ARGUMENT_FIELDS, &self->arguments);
    json_object_del(self->parameters, "defaults");
    json_object_del(self->parameters, "jobs");
    json_object_update_new(self->parameters,
                           json_pack("{sssssbsososisi}", "op", self->op, "asker", asker->name.data, "seesAll",
                                     asker->is_owner, "ids", database_ranges(&self->ids), "jobDefaults",
                                     agent_job_defaults(), "recentRuns", RECENT_RUNS, "timedRuns", TIMED_RUNS));
    return true;
}

static json_t *serve(query *self) {
    const op_form *form = ops_find_form(self->rest, &self->why);
    const cluster_op *op =
        form && clients_check_access(self->client, &self->why) ? find_op(self->client, form, &self->why) : NULL;
    if (!op)
        return NULL;
    self->op = op->name;
    self->form = form;
    self->function = op->function;
    bool is_valid = request_take_arguments(form, self->rest, &self->arguments, &self->ids, &self->why) &&
                    fields_check_for_cluster(ARGUMENT_FIELDS, &self->arguments, &self->why) && describe(self);
    json_t *fields = is_valid ? op->serve(self) : NULL;
    wording_complete(fields);
    if (fields && self->arguments.hold == true)
        clients_hold(self->client, &self->ids);
    return fields;
}

json_t *ops_serve(client *asker, const char *line, size_t length) {
    query self = {.client = asker};
    fields_init(ARGUMENT_FIELDS, &self.arguments);
    self.rest = frame_parse(line, length, &self.why);
    json_t *fields = self.rest ? serve(&self) : NULL;
    json_t *reply = fields ? json_pack("{sb}", "ok", true) : problem_to_reply(&self.why);
    if (fields)
        json_object_update_new(reply, fields);
    if (self.has_sent_reply) {
        json_decref(reply);
        reply = NULL;
    }
    json_decref(self.rest);
    json_decref(self.parameters);
    fields_free(ARGUMENT_FIELDS, &self.arguments);
    id_set_free(&self.ids);
    return reply;
}
