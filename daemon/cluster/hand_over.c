#include "daemon/cluster/hand_over.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/claim_budget.h"
#include "daemon/cluster/local.h"
#include "daemon/os/accounts.h"
#include "daemon/os/log.h"
#include "proto/base/clock.h"
#include "proto/base/id_set.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/job_spec.h"

#include <sys/param.h>

enum { START_PATIENCE_MS = 250, FIRST_COPY_MS = 150 };

static json_t *batch_name(void) {
    return json_sprintf("cluster-%s", agent.node.data);
}

static json_t *variables_of(const claim *self, const json_t *order) {
    return json_pack("{sososssosO*sO*}", "JOBD_JOB_ID", json_sprintf("%lld", (long long)self->id), "JOBD_ATTEMPT",
                     json_sprintf("%lld", (long long)integer_at(self->about, "attempt")), "JOBD_NODE", agent.node.data,
                     "JOBD_SOCKET", text_to_json(agent.socket.data, agent.socket.size), "JOBD_SCHEDULE",
                     json_object_get(order, "schedule"), "JOBD_DUE_AT", json_object_get(order, "dueAt"));
}

/* All but what the cluster sees to itself. The daemon refuses a field that it does not know, so none is lost unseen. */
static json_t *fields_for_daemon(const json_t *order) {
    static const char *const facts[] = {"batch", "schedule", "dueAt", "parent", "submittedAt"};
    json_t *fields = json_copy((json_t *)order);
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        json_object_del(fields, facts[i]);
    for (const field *each = JOB_FIELDS; each->name; each++)
        if (each->in_cluster == CLUSTER_QUEUE)
            json_object_del(fields, each->name);
    if (has_text(order, "user", account_of_owner()->name))
        json_object_del(fields, "user");
    return fields;
}

/* As a batch that feeds, it is never refused for a full pool, and the job's environment, as its defaults, is stored
 * once. */
static json_t *request_for(const claim *self) {
    const json_t *order = json_object_get(self->about, "order");
    json_t *defaults = fields_for_daemon(order);
    int64_t limit =
        json_is_integer(json_object_get(order, "outputLimit")) ? integer_at(order, "outputLimit") : USUAL_OUTPUT_LIMIT;
    claim_key key = local_key_of(self);
    return json_pack("{sssosssbsbsos[{sssIso}]}", "op", "batch", "batch", batch_name(), "token", key.text, "feed", true,
                     "hold", true, "defaults", defaults, "jobs", "key", key.text, "outputLimit",
                     (json_int_t)MIN(limit, agent.output_limit), "env", variables_of(self, order));
}

static void take_refusal(claim *self, const json_t *error, bool is_recorded) {
    bool may_pass = has_text(error, "code", "rejected") || has_text(error, "code", "storage");
    log_message(LOG_WARNING, "the daemon did not take job %lld: %s", (long long)self->id, text_at(error, "message"));
    /* The daemon checks some things before it looks for the token, so an error says nothing of an earlier hand-over. */
    if (self->may_be_handed && !is_recorded) {
        if (!may_pass)
            local_give_up(self, JOB_INTERRUPTED, text_at(error, "message"));
    } else if (has_text(error, "code", "badRequest") || has_text(error, "code", "tooLarge")) {
        local_give_up(self, JOB_FAILED, text_at(error, "message"));
    } else {
        claim_end(self, NULL);
        claim_budget_note_release(text_at(self->about, "pool"), true);
    }
}

static void take_reply(claim *self, const json_t *reply) {
    self->local_id = json_integer_value(json_array_get(json_object_get(reply, "ids"), 0));
    const json_t *refusal = json_array_get(json_object_get(reply, "refused"), 0);
    if (!self->local_id) {
        take_refusal(self, json_object_get(refusal ? refusal : reply, "error"), refusal != NULL);
        return;
    }
    json_object_del(self->about, "order");
    self->needs_look = self->may_be_handed;
    self->handed_at = clock_steady_ms();
    self->copy_at = self->handed_at + FIRST_COPY_MS;
}

static bool is_to_be_handed(const claim *self) {
    return !self->local_id && !self->has_ended && json_object_get(self->about, "order");
}

bool hand_over_claims(void) {
    json_t *requests = json_array();
    EACH_CLAIM (each) {
        if (is_to_be_handed(each) && each->may_be_handed &&
            !claim_budget_allows_user(text_at(json_object_get(each->about, "order"), "user")))
            local_give_up(each, JOB_INTERRUPTED, "its node no longer runs jobs of its user");
        if (is_to_be_handed(each))
            json_array_append_new(requests, request_for(each));
    }
    json_t *replies = local_ask_all(requests);
    size_t next = 0;
    EACH_CLAIM (each) {
        if (!is_to_be_handed(each))
            continue;
        if (replies)
            take_reply(each, json_array_get(replies, next++));
        each->may_be_handed = true;
    }
    json_decref(replies);
    return replies != NULL;
}

static int64_t withdrawal_time(const claim *self) {
    bool may_be_stuck = self->local_id && !self->has_started && !self->has_ended && !self->is_withdrawal_sent;
    return may_be_stuck ? self->handed_at + START_PATIENCE_MS : UNBOUNDED;
}

int64_t hand_over_next_time(void) {
    int64_t next = UNBOUNDED;
    EACH_CLAIM (each)
        next = MIN(next, each->needs_look && each->local_id ? 0 : withdrawal_time(each));
    return next;
}

static void add_controls(const claim *self, int64_t now, json_t *requests) {
    json_int_t id = self->local_id;
    const json_t *signals = json_object_get(self->about, "signals");
    for (size_t i = self->signals_sent; self->has_started && i < json_array_size(signals); i++)
        json_array_append_new(requests,
                              json_pack("{sssIsOso}", "op", "signal", "id", id, "signal", json_array_get(signals, i),
                                        "token", json_sprintf("%s:%zu", local_key_of(self).text, i)));
    bool cancels = is_true_at(self->about, "isCancelled") && !self->is_cancel_sent;
    if (cancels || withdrawal_time(self) <= now)
        json_array_append_new(requests, json_pack("{sssIsb}", "op", "cancel", "id", id, "unstarted", !cancels));
}

bool hand_over_controls(void) {
    int64_t now = clock_steady_ms();
    json_t *requests = json_array();
    EACH_CLAIM (each)
        if (each->local_id && !each->has_ended)
            add_controls(each, now, requests);
    json_t *replies = local_ask_all(requests);
    bool were_all_taken = replies != NULL;
    size_t index;
    const json_t *reply;
    json_array_foreach (replies, index, reply)
        were_all_taken = were_all_taken && !has_text(json_object_get(reply, "error"), "code", "storage");
    EACH_CLAIM (each) {
        each->is_withdrawal_sent = each->is_withdrawal_sent || (replies && withdrawal_time(each) <= now);
        if (!were_all_taken || !each->local_id)
            continue;
        each->is_cancel_sent = is_true_at(each->about, "isCancelled");
        each->signals_sent = each->has_started ? json_array_size(json_object_get(each->about, "signals")) : 0;
    }
    json_decref(replies);
    return replies != NULL;
}

static bool is_unclaimed(const char *key) {
    claim_key prefix = local_key_of(NULL);
    if (strncmp(key, prefix.text, strlen(prefix.text)) != 0)
        return false;
    char *rest;
    int64_t id = strtoll(key + strlen(prefix.text), &rest, 10);
    const claim *held = *rest ? claims_find(id, strtoll(rest + 1, NULL, 10)) : NULL;
    return !held || claim_is_complete(held);
}

bool hand_over_stop_unclaimed(void) {
    for (json_int_t before = LARGEST_ID; before;) {
        json_t *replies = local_ask_all(json_pack("[{sssosssIsi}]", "op", "list", "batch", batch_name(), "state",
                                                  "waiting,queued,running", "before", before, "limit", 1000));
        const json_t *page = json_array_get(replies, 0);
        json_t *cancels = json_array();
        size_t index;
        const json_t *job;
        json_array_foreach (json_object_get(page, "jobs"), index, job) {
            before = integer_at(job, "id");
            if (!is_unclaimed(text_at(job, "key")))
                continue;
            log_message(LOG_WARNING, "stopping the daemon's job %lld, whose claim this node has lost", before);
            json_array_append_new(cancels, json_pack("{sssI}", "op", "cancel", "id", before));
        }
        before = is_true_at(page, "more") ? before : 0;
        json_t *confirmations = local_ask_all(cancels);
        json_decref(replies);
        json_decref(confirmations);
        if (!replies || !confirmations)
            return false;
    }
    return true;
}
