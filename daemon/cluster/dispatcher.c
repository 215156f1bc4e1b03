#include "daemon/cluster/dispatcher.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/claim_budget.h"
#include "daemon/cluster/hand_over.h"
#include "daemon/cluster/local.h"
#include "daemon/cluster/notifications.h"
#include "daemon/cluster/output_copy.h"
#include "daemon/cluster/schema.h"
#include "daemon/cluster/session.h"
#include "daemon/os/log.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/token.h"

#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    LONGEST_HEARTBEAT_MS = 1000,
    REPORT_DELAY_MS = 150, /* for figures that have changed, where nothing else is to be said */
    GATHERING_MS = 10,     /* for results, while the daemon has work in stock */
    RETRY_MS = 100,
    USERS_LIFETIME_MS = 30000,
};

static struct {
    database session;
    bool is_joined;
    json_t *identity; /* of this run of the agent */
    json_t *output;   /* pieces that have yet to be stored */
    json_t *report;   /* as it was last stored */
    json_t *users;
    int64_t lanes;
    int64_t users_expire_at;
    int64_t synced_at;
    int64_t heartbeat_at;
    int64_t lease_ends_at; /* on a clock that counts a suspension too */
    int sweeps_left;
    int64_t sweep_at;
} self;

static int64_t boot_clock_ms(void) {
    return clock_microseconds(CLOCK_BOOTTIME) / 1000;
}

/* Twice, since a hand-over that got no answer may still be on its way. */
static void plan_sweeps(void) {
    self.sweeps_left = 2;
    self.sweep_at = 0;
}

static bool join(problem *why) {
    if (!session_open(&self.session, why))
        return false;
    json_t *reply = database_call_new(
        &self.session, "join_cluster",
        json_pack("{sssOs[so]sIsb}", "node", agent.node.data, "agent", self.identity, "place",
                  strchr(local.identity, '@') + 1, text_to_json(agent.daemon_socket.data, agent.daemon_socket.size),
                  "lease", (json_int_t)agent.lease, "allowsRoot", agent.allows_root == true && !geteuid()),
        why);
    self.is_joined = is_true_at(reply, "isJoined");
    if (reply && !self.is_joined)
        problem_set(why, PROBLEM_CONFLICT, "another jobd-cluster has the name %s; give each node its own with --node",
                    agent.node.data);
    if (self.is_joined && !has_text(reply, "cluster", local.cluster)) {
        log_message(LOG_NOTICE, "joined the cluster as node %s", agent.node.data);
        snprintf(local.cluster, sizeof local.cluster, "%s", text_at(reply, "cluster"));
        plan_sweeps();
    }
    self.heartbeat_at = self.users_expire_at = 0;
    json_decref(reply);
    return self.is_joined;
}

/* Drops the claims that the database no longer lists, and takes up those that this agent did not know of. */
static void review(const json_t *holds) {
    EACH_CLAIM (each)
        each->is_listed = false;
    size_t index;
    json_t *about;
    json_array_foreach (holds, index, about) {
        claim *known = claims_find(integer_at(about, "id"), integer_at(about, "fence"));
        if (!known) {
            known = claims_add(about);
            known->local_id = integer_at(about, "localId");
            known->local_id_is_stored = known->local_id > 0;
            known->may_be_handed = known->needs_look = known->needs_recall = true;
        }
        json_object_update(known->about, about);
        known->is_listed = true;
        if (!known->has_ended && !has_text(about, "daemon", local.identity))
            local_give_up(known, JOB_INTERRUPTED, "its node has lost its state");
    }
    for (claim *each = TAILQ_FIRST(&claims), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->is_listed)
            continue;
        plan_sweeps();
        claims_remove(each);
    }
}

static json_t *describe_turn(json_t *wants, json_t *report, bool is_heartbeat, int64_t now) {
    json_t *results = json_array();
    json_t *handed = json_array();
    EACH_CLAIM (each) {
        if (claim_is_complete(each))
            json_array_append_new(results, claim_outcome(each->about, each->result));
        else if (is_heartbeat && each->local_id && !each->local_id_is_stored)
            json_array_append_new(handed, json_pack("{sIsIsI}", "id", (json_int_t)each->id, "fence",
                                                    (json_int_t)each->fence, "localId", (json_int_t)each->local_id));
    }
    return json_pack("{sssOsssosososOsOsOsOsIsb}", "node", agent.node.data, "agent", self.identity, "daemon",
                     local.identity, "results", results, "handed", handed, "bounds", database_bounds(), "output",
                     self.output, "wants", wants, "pools", report, "users", self.users, "lanes",
                     (json_int_t)(now >= self.users_expire_at ? -1 : self.lanes), "review", is_heartbeat);
}

static void take_answer(const json_t *answer, bool is_heartbeat, int64_t now) {
    schema_refuse_newer(integer_at(answer, "schema"));
    json_array_clear(self.output);
    for (claim *each = TAILQ_FIRST(&claims), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        each->local_id_is_stored = each->local_id_is_stored || (is_heartbeat && each->local_id);
        if (claim_is_complete(each))
            claims_remove(each);
    }
    if (json_object_get(answer, "holds"))
        review(json_object_get(answer, "holds"));
    size_t index;
    json_t *about;
    json_array_foreach (json_object_get(answer, "claims"), index, about)
        claims_add(about)->needs_recall = !json_object_get(about, "order");
    if (json_object_get(answer, "users")) {
        json_decref(self.users);
        self.users = claim_budget_filter_users(json_object_get(answer, "users"));
        self.lanes = integer_at(answer, "lanes");
        self.users_expire_at = now + USERS_LIFETIME_MS;
    }
    if (is_true_at(answer, "hasMore") || json_object_get(answer, "users"))
        notifications.has_work = true;
}

static bool sync_node(json_t *wants, json_t *report, problem *why) {
    int64_t now = clock_steady_ms();
    int64_t lease_ends_at = boot_clock_ms() + agent.lease;
    bool is_heartbeat = atomic_exchange(&notifications.needs_review, false) || now >= self.heartbeat_at ||
                        boot_clock_ms() >= self.lease_ends_at;
    notifications.has_work = false;
    json_t *answer =
        database_call_new(&self.session, "sync_node", describe_turn(wants, report, is_heartbeat, now), why);
    if (!answer)
        return false;
    take_answer(answer, is_heartbeat, now);
    json_decref(answer);
    json_decref(self.report);
    self.report = json_incref(report);
    self.synced_at = now;
    self.lease_ends_at = lease_ends_at;
    if (is_heartbeat)
        self.heartbeat_at = now + MIN(LONGEST_HEARTBEAT_MS, agent.lease / 4);
    return true;
}

/* A pool that has no room now asks for work whenever it has some again, since that comes with a result or a report. */
static int64_t time_to_sync(const json_t *wants, const json_t *report) {
    bool has_results = false;
    EACH_CLAIM (each)
        has_results = has_results || claim_is_complete(each);
    bool has_news = has_results || json_array_size(self.output) || (notifications.has_work && json_object_size(wants));
    if (notifications.needs_review)
        return 0;
    if (has_news)
        return has_results && claim_budget_has_enough_ahead(local.pools) ? self.synced_at + GATHERING_MS : 0;
    return MIN(self.heartbeat_at, json_equal(report, self.report) ? UNBOUNDED : self.synced_at + REPORT_DELAY_MS);
}

/* On a slow link it stops for the heartbeat, after which it goes on. */
static bool recall_claims(problem *why) {
    EACH_CLAIM (each) {
        json_t *reply = each->needs_recall ? database_call(&self.session, "recall_claim", each->about, why) : NULL;
        if (each->needs_recall && !reply)
            return false;
        for (size_t stream = 0; reply && stream < 2; stream++)
            each->copied[stream].offset = json_integer_value(json_array_get(json_object_get(reply, "stored"), stream));
        if (json_is_object(json_object_get(reply, "order")))
            json_object_set(each->about, "order", json_object_get(reply, "order"));
        each->needs_recall = false;
        json_decref(reply);
        if (reply && clock_steady_ms() >= self.heartbeat_at)
            break;
    }
    return true;
}

/* Returns when to come back at the latest, or UNSET after a failure. */
static int64_t deal_with_database(problem *why) {
    static recurring_error with_queue = {.subject = "the shared queue"};
    json_t *wants = local.starts_jobs ? claim_budget_by_pool(local.pools) : json_object();
    json_t *report = claim_budget_report(local.pools);
    bool is_fine = self.is_joined || join(why);
    int64_t next = is_fine ? time_to_sync(wants, report) : UNSET;
    if (is_fine && next <= clock_steady_ms()) {
        is_fine = sync_node(wants, report, why) && recall_claims(why);
        next = notifications.has_work ? 0 : self.heartbeat_at;
    }
    if (self.session.connection)
        recurring_error_note(&with_queue, is_fine ? NULL : why);
    if (!is_fine && self.is_joined) {
        database_close(&self.session);
        self.is_joined = false;
    }
    json_decref(wants);
    json_decref(report);
    return is_fine ? next : UNSET;
}

static bool deal_with_daemon(void) {
    /* An agent that was frozen must first learn whether its claims still stand. */
    if ((boot_clock_ms() < self.lease_ends_at && !hand_over_claims()) || !hand_over_controls())
        return false;
    if (!self.sweeps_left || clock_steady_ms() < self.sweep_at)
        return true;
    self.sweep_at = clock_steady_ms() + SECOND_MS;
    bool has_swept = hand_over_stop_unclaimed();
    self.sweeps_left -= has_swept;
    return has_swept;
}

static int64_t take_turn(void) {
    static recurring_error with_daemon = {.subject = "the daemon"};
    problem why;
    bool has_daemon = local_refresh(&why);
    recurring_error_note(&with_daemon, has_daemon ? NULL : &why);
    if (!has_daemon || (!json_array_size(self.output) && !output_copy_gather(self.output)))
        return UNSET;
    int64_t next = deal_with_database(&why);
    if (next == UNSET || !deal_with_daemon())
        return UNSET;
    EACH_CLAIM (each)
        next = claim_is_complete(each) ? MIN(next, self.synced_at + GATHERING_MS) : next;
    return MIN(next, MIN(hand_over_next_time(), json_array_size(self.output) ? UNBOUNDED : output_copy_next_time()));
}

static void *run(void *unused) {
    for (;;) {
        wakeup_clear(notifications.dispatcher_wakeup_fd);
        int64_t next = take_turn();
        struct pollfd sources[] = {{notifications.dispatcher_wakeup_fd, POLLIN, 0}, {local_events_fd(), POLLIN, 0}};
        if (next == UNSET)
            clock_sleep_ms(RETRY_MS);
        else
            poll(sources, 2, (int)MAX(0, next - clock_steady_ms()));
    }
    return unused;
}

void dispatcher_start(void) {
    self.identity = token_create();
    self.output = json_array();
    self.users = json_array();
    if (!agent_start_thread(run, NULL))
        log_fatal("cannot start a thread");
}
