#include "daemon/cluster/local_request.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/local.h"
#include "daemon/model/notice_message.h"
#include "daemon/os/accounts.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/job_spec.h"

#include <sys/param.h>

json_t *local_request_batch_name(void) {
    return json_sprintf("cluster-%s", agent.node.data);
}

static json_t *own_socket(void) {
    return text_to_json(agent.socket.data, agent.socket.size);
}

static json_t *variables_of(const claim *self, const json_t *order) {
    return json_pack("{sososssosO*sO*}", "JOBD_JOB_ID", json_sprintf("%lld", (long long)self->id), "JOBD_ATTEMPT",
                     json_sprintf("%lld", (long long)integer_at(self->about, "attempt")), "JOBD_NODE", agent.node.data,
                     "JOBD_SOCKET", own_socket(), "JOBD_SCHEDULE", json_object_get(order, "schedule"), "JOBD_DUE_AT",
                     json_object_get(order, "dueAt"));
}

static void move_member(json_t *from, json_t *to, const char *name) {
    json_object_set(to, name, json_object_get(from, name));
    json_object_del(from, name);
}

/* Takes what the cluster sees to itself out of the fields, and returns it as a `clusterJob`. The daemon refuses a field
 * that it does not know, so none is lost unseen. */
static json_t *take_cluster_job(const claim *self, json_t *fields) {
    static const char *const facts[] = {"batch", "schedule", "dueAt", "parent", "submittedAt", "slot"};
    json_t *job =
        json_pack("{sIsOsssosnsn}", "id", (json_int_t)self->id, "attempt", json_object_get(self->about, "attempt"),
                  "node", agent.node.data, "socket", own_socket(), "batch", "key");
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        move_member(fields, job, facts[i]);
    for (const field *each = JOB_FIELDS; each->name; each++)
        if (each->in_cluster == CLUSTER_QUEUE)
            move_member(fields, job, each->name);
    buffer text = {0};
    text_add_json(&text, job);
    json_decref(job);
    job = json_string(text.data);
    buffer_free(&text);
    return job;
}

/* As a batch that feeds, it is never refused for a full pool, and the job's environment, as its defaults, is stored
 * once. */
static json_t *request_for_job(const claim *self, const json_t *order, json_t *fields) {
    claim_key key = local_key_of(self);
    int64_t limit =
        json_is_integer(json_object_get(order, "outputLimit")) ? integer_at(order, "outputLimit") : USUAL_OUTPUT_LIMIT;
    return json_pack("{sssosbsOs[{sssIsoso}]}", "op", "batch", "batch", local_request_batch_name(), "feed", true,
                     "defaults", fields, "jobs", "key", key.text, "outputLimit",
                     (json_int_t)MIN(limit, agent.output_limit), "env", variables_of(self, order), "clusterJob",
                     take_cluster_job(self, fields));
}

static json_t *last_lines(const json_t *tails) {
    buffer lines = {0};
    buffer_reserve(&lines, 0);
    size_t index;
    const json_t *stream;
    json_array_foreach (tails, index, stream) {
        buffer tail = {0};
        text_from_json(json_object_get(stream, "data"), &tail);
        notice_message_add_lines(&lines, &tail, is_true_at(stream, "isCut"));
        buffer_free(&tail);
    }
    json_t *text = text_to_json_escaped(lines.data);
    buffer_free(&lines);
    return text;
}

/* Where the job ran, or else the one node that it was for, or else this one. */
static const char *host_of(const json_t *job) {
    const char *host = *text_at(job, "node") ? text_at(job, "node") : job_spec_only_node(job);
    return host ? host : agent.node.data;
}

/* From the facts that sql/notices.sql has stored. */
static json_t *describe_message(const claim *self, const json_t *order) {
    json_t *message = json_loads(text_at(order, "stdin"), 0, NULL);
    json_t *job = json_object_get(message, "job");
    json_object_update_missing_new(job, agent_job_defaults());
    json_object_update_new(message,
                           json_pack("{sossso}", "id", json_sprintf("%s-%lld", local.cluster, (long long)self->id),
                                     "host", host_of(job), "output", last_lines(json_object_get(message, "tails"))));
    json_object_del(message, "tails");
    return message;
}

static json_t *request_for_notice(const claim *self, const json_t *order, json_t *fields) {
    static const char *const taken[] = {"user", "cwd", "umask"};
    json_t *message = describe_message(self, order);
    json_t *variables = json_pack("{so}", "JOBD_SOCKET", own_socket());
    json_object_update_missing(variables, json_object_get(order, "env"));
    json_t *request = json_pack("{sssOsssososo}", "op", "notify", "target", json_object_get(order, "command"), "key",
                                local_key_of(self).text, "message", message, "env", variables, "clusterJob",
                                take_cluster_job(self, fields));
    move_member(message, request, "pool");
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        move_member(fields, request, taken[i]);
    return request;
}

json_t *local_request_create(const claim *self) {
    json_t *order = json_object_get(self->about, "order");
    json_t *fields = json_copy(order);
    if (has_text(order, "user", account_of_owner()->name) ||
        (claim_is_notice(self) && has_text(order, "user", NOTIFIERS_USER)))
        json_object_del(fields, "user");
    json_t *request = (claim_is_notice(self) ? request_for_notice : request_for_job)(self, order, fields);
    json_object_update_new(request, json_pack("{sssb}", "token", local_key_of(self).text, "hold", true));
    json_decref(fields);
    return request;
}
