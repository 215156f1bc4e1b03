#include "daemon/cluster/dispatcher.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/claim_budget.h"
#include "daemon/cluster/hand_over.h"
#include "daemon/cluster/local.h"
#include "daemon/cluster/node_report.h"
#include "daemon/cluster/notifications.h"
#include "daemon/cluster/output_copy.h"
#include "daemon/cluster/schema.h"
#include "daemon/cluster/session.h"
#include "daemon/cluster/strays.h"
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
    json_t *refused_users;
    int64_t pool_users;
    int64_t users_expire_at;
    bool lacks_resources;
    int64_t rest_ends_at; /* of a batch with startInterval */
    int64_t synced_at;
    int64_t heartbeat_at;
    int64_t lease_ends_at; /* on clock_since_boot_ms */
    int64_t timeline;
} self = {.rest_ends_at = UNBOUNDED};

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
        strays_expect();
    }
    if (self.is_joined && self.timeline && self.timeline != integer_at(reply, "timeline"))
        log_message(LOG_WARNING,
                    "the database has failed over, or was restored: its server is now %s, port %s, on timeline %lld",
                    PQhost(self.session.connection), PQport(self.session.connection),
                    (long long)integer_at(reply, "timeline"));
    self.timeline = self.is_joined ? integer_at(reply, "timeline") : self.timeline;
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
        strays_expect();
        claims_remove(each);
    }
}

static bool has_untold_start(const claim *each) {
    return each->granted && !each->start_is_stored && !each->has_ended;
}

static bool has_progress(const claim *each, bool is_heartbeat) {
    return has_untold_start(each) || (is_heartbeat && each->local_id && !each->local_id_is_stored);
}

static json_t *describe_turn(json_t *wants, json_t *report, bool is_heartbeat, int64_t now) {
    json_t *results = json_array();
    json_t *progress = json_array();
    bool asks_for_notices = atomic_exchange(&notifications.has_notices, false) || is_heartbeat;
    EACH_CLAIM (each) {
        asks_for_notices = asks_for_notices || claim_is_notice(each);
        if (claim_is_complete(each))
            json_array_append_new(results, claim_outcome(each->about, each->result));
        else if (has_progress(each, is_heartbeat))
            json_array_append_new(progress,
                                  json_pack("{sIsIsIsO*}", "id", (json_int_t)each->id, "fence", (json_int_t)each->fence,
                                            "localId", (json_int_t)each->local_id, "granted", each->granted));
    }
    if (asks_for_notices && local.starts_jobs)
        claim_budget_add_notices(wants);
    json_t *turn =
        json_pack("{sisssOsssosososOsOsOsIsbso*}", "schema", CLUSTER_SCHEMA_VERSION, "node", agent.node.data, "agent",
                  self.identity, "daemon", local.identity, "results", results, "progress", progress, "bounds",
                  database_bounds(), "output", self.output, "wants", wants, "users", self.users, "poolUsers",
                  (json_int_t)(now >= self.users_expire_at ? -1 : self.pool_users), "review", is_heartbeat,
                  "clearedFence", strays_cleared_fence() ? json_integer(strays_cleared_fence()) : NULL);
    json_object_update(turn, report);
    return turn;
}

static void take_users(const json_t *answer, int64_t now) {
    json_decref(self.users);
    json_decref(self.refused_users);
    self.users = claim_budget_filter_users(json_object_get(answer, "users"), true);
    self.refused_users = claim_budget_filter_users(json_object_get(answer, "users"), false);
    self.pool_users = integer_at(answer, "poolUsers");
    self.users_expire_at = now + USERS_LIFETIME_MS;
    notifications.has_work = notifications.has_notices = true;
}

static void take_answer(const json_t *answer, bool is_heartbeat, int64_t now) {
    json_array_clear(self.output);
    for (claim *each = TAILQ_FIRST(&claims), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        each->local_id_is_stored = each->local_id_is_stored || has_progress(each, is_heartbeat);
        each->start_is_stored = each->granted != NULL;
        if (!claim_is_complete(each))
            continue;
        if (claim_is_notice(each))
            claim_log_failed_notice(each->about, each->result);
        claims_remove(each);
    }
    if (json_object_get(answer, "holds")) {
        review(json_object_get(answer, "holds"));
        strays_note_lost_fence(integer_at(answer, "lostFence"));
    }
    size_t index;
    json_t *about;
    json_array_foreach (json_object_get(answer, "claims"), index, about)
        claims_add(about)->needs_recall = !json_object_get(about, "order");
    if (json_object_get(answer, "users"))
        take_users(answer, now);
    if (is_true_at(answer, "hasMore"))
        notifications.has_work = true;
    self.lacks_resources = is_true_at(answer, "lacksResources");
    self.rest_ends_at =
        json_is_integer(json_object_get(answer, "rest")) ? clock_steady_ms() + integer_at(answer, "rest") : UNBOUNDED;
}

static bool sync_node(json_t *wants, json_t *report, problem *why) {
    int64_t now = clock_steady_ms();
    int64_t lease_ends_at = clock_since_boot_ms() + agent.lease;
    bool is_heartbeat = atomic_exchange(&notifications.needs_review, false) || now >= self.heartbeat_at ||
                        clock_since_boot_ms() >= self.lease_ends_at;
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

static bool has_other_free_amounts(const json_t *report) {
    return !json_equal(json_object_get(json_object_get(report, "about"), "free"),
                       json_object_get(json_object_get(self.report, "about"), "free"));
}

/* A pool that has no room now asks for work whenever it has some again, since that comes with a result or a report. */
static int64_t time_to_sync(const json_t *wants, const json_t *report) {
    bool has_results = false;
    bool has_starts = false;
    EACH_CLAIM (each) {
        has_results = has_results || claim_is_complete(each);
        has_starts = has_starts || (has_untold_start(each) && is_true_at(each->about, "isStaggered"));
    }
    bool may_get_work = notifications.has_work || (self.lacks_resources && has_other_free_amounts(report));
    bool has_news = has_results || has_starts || json_array_size(self.output) || notifications.has_notices ||
                    (may_get_work && json_object_size(wants));
    if (notifications.needs_review)
        return 0;
    if (has_news)
        return has_results && claim_budget_has_enough_ahead(local.pools) ? self.synced_at + GATHERING_MS : 0;
    return MIN(MIN(self.heartbeat_at, self.rest_ends_at),
               json_equal(report, self.report) ? UNBOUNDED : self.synced_at + REPORT_DELAY_MS);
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
    json_t *report = node_report_create(self.refused_users);
    bool is_fine = self.is_joined || join(why);
    int64_t next = is_fine ? time_to_sync(wants, report) : UNSET;
    if (is_fine && next <= clock_steady_ms()) {
        is_fine = sync_node(wants, report, why) && recall_claims(why);
        next = notifications.has_work || notifications.has_notices ? 0 : MIN(self.heartbeat_at, self.rest_ends_at);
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

/* The daemon's lease lags by a little, so that most turns need no request for it. It is extended only once the claims
 * that were lost can no longer start. */
static bool deal_with_daemon(void) {
    if (!strays_sweep())
        return false;
    if (strays_are_cancelled() && self.lease_ends_at - local.lease_ends_at > agent.lease / 8) {
        local.lease_ends_at = self.lease_ends_at;
        if (!local_renew_lease())
            return false;
    }
    /* An agent that was frozen must first learn whether its claims still stand. */
    return (clock_since_boot_ms() >= self.lease_ends_at || hand_over_claims()) && hand_over_controls();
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
    self.refused_users = json_array();
    if (!agent_start_thread(run, NULL))
        log_fatal("cannot start a thread");
}
