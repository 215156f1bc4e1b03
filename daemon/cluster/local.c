#include "daemon/cluster/local.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/claim_budget.h"
#include "daemon/os/log.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/exchange.h"
#include "proto/job_spec.h"

#include <unistd.h>

enum { PATIENCE_MS = 10000, HOLD_LIFETIME_MS = 10000 };

local_daemon local;

static exchange requests;
static exchange events;

int local_events_fd(void) {
    return events.is_open ? events.fd : -1;
}

json_t *local_ask_all(json_t *all) {
    json_t *replies = exchange_ask_all(&requests, all);
    if (!replies)
        exchange_close(&events);
    return replies;
}

bool local_lacks_storage(const json_t *replies) {
    size_t index;
    const json_t *reply;
    json_array_foreach (replies, index, reply)
        if (has_text(json_object_get(reply, "error"), "code", "storage"))
            return true;
    return false;
}

claim_key local_key_of(const claim *self) {
    claim_key key;
    if (self)
        snprintf(key.text, sizeof key.text, CLUSTER_KEY_PREFIX "%s:%lld:%lld", local.cluster, (long long)self->id,
                 (long long)self->fence);
    else
        snprintf(key.text, sizeof key.text, CLUSTER_KEY_PREFIX "%s:", local.cluster);
    return key;
}

void local_give_up(claim *self, job_state state, const char *reason) {
    claim_end(self, claim_result_without_record(self->about, state, reason, units_format_time(clock_wall_ms()).text));
}

static void look_at_all(void) {
    EACH_CLAIM (each)
        each->needs_look = true;
}

/* Whether the cluster wants to know when it has started, and with what. */
static bool tells_of_start(const claim *self) {
    const json_t *pool = json_object_get(local.pools, text_at(self->about, "pool"));
    return is_true_at(self->about, "hasOwnNeeds") || is_true_at(self->about, "isStaggered") ||
           json_object_size(json_object_get(pool, "needs"));
}

static void take_events(void) {
    for (json_t *event; (event = exchange_poll(&events)); json_decref(event)) {
        claim *concerned = has_text(event, "event", "job") ? claims_find_local(integer_at(event, "id")) : NULL;
        job_state state = job_state_from_name(text_at(event, "state"));
        if (has_text(event, "event", "missed"))
            look_at_all();
        if (!concerned)
            continue;
        if (state == JOB_RUNNING)
            concerned->has_started = true;
        if (state == JOB_WAITING) /* it was put off, as for lack of a lease */
            concerned->has_started = concerned->is_withdrawal_sent = false;
        if (job_state_has_ended(state) || (state == JOB_RUNNING && tells_of_start(concerned)))
            concerned->needs_look = true;
    }
}

static bool subscribe(void) {
    exchange_close(&requests);
    events = requests = (exchange){.path = agent.daemon_socket.data, .patience_ms = PATIENCE_MS};
    look_at_all();
    json_t *reply = exchange_ask(&events, json_pack("{ss}", "op", "events"));
    if (has_text(json_object_get(reply, "error"), "code", "denied"))
        log_fatal("the daemon on %s is another user's; jobd-cluster must run as the same user", events.path);
    if (!is_true_at(reply, "ok"))
        exchange_close(&events);
    json_decref(reply);
    return events.is_open;
}

static void take_description(const json_t *reply) {
    if (!is_true_at(reply, "ok"))
        log_fatal("jobd-cluster must run beside a jobd of the same user, but %s says: %s", agent.daemon_socket.data,
                  text_at(json_object_get(reply, "error"), "message"));
    /* The host's name, as at the start, tells apart machines that were made from one image. */
    static char host[65];
    if (!*host)
        gethostname(host, sizeof host - 1);
    snprintf(local.identity, sizeof local.identity, "%.40s@%s", text_at(reply, "identity"), host);
    local.starts_jobs = is_true_at(reply, "startsJobs");
    agent_learn_rules(reply);
}

/* Only the first attempt is the claim's; someone may have retried the job on this node. */
static void take_job(claim *self, const json_t *job) {
    json_t *attempt = json_array_get(json_object_get(job, "attempts"), 0);
    const char *pool = text_at(self->about, "pool");
    self->has_started = attempt != NULL;
    self->is_paused_in_daemon = is_true_at(job, "paused");
    json_decref(self->granted);
    self->granted = json_incref(json_object_get(attempt, "granted"));
    if (!has_text(job, "key", local_key_of(self).text) || (attempt && integer_at(attempt, "attempt") != 1)) {
        local_give_up(self, JOB_INTERRUPTED, "its node's daemon no longer has it");
    } else if (attempt && !has_text(attempt, "state", "running")) {
        self->has_ended = true;
        self->result = json_copy(attempt);
        json_object_set_new(self->result, "node", json_string(agent.node.data));
        claim_note_output_end(self, integer_at(job, "outputLimit"));
        int64_t started_at = time_at(attempt, "startedAt");
        claim_budget_note_duration(pool, started_at == UNSET ? INT32_MAX : time_at(attempt, "finishedAt") - started_at);
    } else if (!attempt && job_state_has_ended(job_state_from_name(text_at(job, "state")))) {
        claim_end(self, NULL);
        claim_budget_note_release(pool, has_text(job, "state", "discarded"));
    }
}

static void take_facts(json_t *reply) {
    static recurring_error with_age = {.subject = "the daemon"};
    json_decref(local.facts);
    local.facts = is_true_at(reply, "ok") ? json_incref(reply) : NULL;
    local.starts_jobs = local.starts_jobs && local.facts;
    recurring_error_note(
        &with_age,
        local.facts ? NULL : &(problem){.message = "it is of an older version, and gets no job until it is upgraded"});
}

/* Events leave out notices. */
static bool is_to_be_seen(const claim *self) {
    return (self->needs_look || claim_is_notice(self)) && self->local_id && !self->needs_recall &&
           !claim_is_complete(self);
}

static json_t *lease_request(void) {
    return json_pack("{ssso*}", "op", "lease", "endsAt",
                     local.lease_ends_at ? json_integer(local.lease_ends_at) : NULL);
}

bool local_renew_lease(void) {
    json_t *replies = local_ask_all(json_pack("[o]", lease_request()));
    json_decref(replies);
    return replies != NULL;
}

static bool look(void) {
    json_t *all = json_pack("[{ss}]", "op", "daemon.show");
    EACH_CLAIM (each)
        if (is_to_be_seen(each))
            json_array_append_new(all,
                                  json_pack("{sssIsb}", "op", "get", "id", (json_int_t)each->local_id, "hold", true));
    json_array_append_new(all, json_pack("{ss}", "op", "stats"));
    json_array_append_new(all, lease_request());
    json_t *replies = local_ask_all(all);
    if (!replies)
        return false;
    size_t next = 0;
    take_description(json_array_get(replies, next++));
    EACH_CLAIM (each) {
        const json_t *reply = is_to_be_seen(each) ? json_array_get(replies, next++) : NULL;
        each->needs_look = each->needs_recall;
        if (!each->has_ended && !has_text(each->about, "daemon", local.identity))
            local_give_up(each, JOB_INTERRUPTED, "its node has lost its state");
        else if (!each->has_ended && reply)
            take_job(each, json_object_get(reply, "job"));
        else if (reply && !has_text(json_object_get(reply, "job"), "key", local_key_of(each).text))
            claim_give_up_output(each);
    }
    json_decref(local.pools);
    local.pools = json_incref(json_object_get(json_array_get(replies, next), "pools"));
    take_facts(json_array_get(replies, next + 1));
    json_decref(replies);
    return true;
}

/* The daemon keeps a job for as long as a connection holds it. So a new one takes over those that are still needed. */
static bool look_through_new_connection(void) {
    exchange old = requests;
    requests = (exchange){.path = old.path, .patience_ms = old.patience_ms};
    look_at_all();
    bool has_looked = look();
    exchange_close(&old);
    return has_looked;
}

bool local_refresh(problem *why) {
    static int64_t renew_at;
    take_events();
    bool renews = clock_steady_ms() > renew_at;
    if (renews)
        renew_at = clock_steady_ms() + HOLD_LIFETIME_MS;
    return ((events.is_open || subscribe()) && (renews ? look_through_new_connection() : look())) ||
           FAIL(why, PROBLEM_TIMEOUT, "no answer on %s", agent.daemon_socket.data);
}
