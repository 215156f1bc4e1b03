#include "daemon/cluster/maintenance.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/claims.h"
#include "daemon/cluster/clients.h"
#include "daemon/cluster/notifications.h"
#include "daemon/cluster/session.h"
#include "daemon/cluster/timing.h"
#include "daemon/os/log.h"
#include "proto/base/clock.h"
#include "proto/frame.h"

#include <poll.h>
#include <sys/param.h>

enum { LONGEST_PAUSE_MS = 1000, RETRY_MS = 200, TIDY_PAUSE_MS = 3000, HOLDS_LIFETIME_MS = 30000, RETURN_MS = 10000 };

static database session;

/* Since when this node has had the database without a break. Before a whole lease of that, a node that is silent may
 * only have been kept out too. */
static int64_t connected_since;

static bool call(const char *function, json_t *arguments, problem *why) {
    json_t *reply = database_call_new(&session, function, arguments, why);
    json_decref(reply);
    return reply != NULL;
}

/* After an outage, the nodes need a moment to come back and be counted for `eachNode`. That wait must not make the
 * firing a whole lease late, which would count as the cluster's having been down. */
static bool waits_for_nodes(const json_t *schedule, int64_t lease) {
    int64_t time_left = agent.lease - (integer_at(schedule, "now") - integer_at(schedule, "fireAt"));
    return is_true_at(schedule, "lacksNode") && clock_steady_ms() - connected_since < MIN(lease / 2, RETURN_MS) &&
           (time_left < 0 || time_left > LONGEST_PAUSE_MS);
}

static bool fire(const json_t *due, int64_t lease, int64_t *pause, problem *why) {
    static recurring_error with_zones = {.subject = "schedules"};
    problem zone_fault = {0};
    bool is_fine = true;
    size_t index;
    const json_t *schedule;
    json_array_foreach (due, index, schedule) {
        if (!timing_check_zone(json_object_get(schedule, "rule"), &zone_fault)) {
            problem_prefix(&zone_fault, "this node cannot fire %s: ", text_at(schedule, "name"));
            *pause = RETRY_MS; /* it stays due, for a node that can */
            continue;
        }
        if (waits_for_nodes(schedule, lease)) {
            *pause = RETRY_MS;
            continue;
        }
        json_t *reply = database_call_new(&session, "fire", timing_plan_firing(schedule), why);
        if (*text_at(reply, "obstacle"))
            log_message(LOG_WARNING, "schedule %s did not run at %s: %s", text_at(schedule, "name"),
                        units_format_time(integer_at(schedule, "dueAt")).text, text_at(reply, "obstacle"));
        is_fine = is_fine && reply;
        json_decref(reply);
    }
    recurring_error_note(&with_zones, *zone_fault.message ? &zone_fault : NULL);
    return is_fine;
}

static bool expire(const json_t *lapsed, const char *now, problem *why) {
    json_t *results = json_array();
    size_t index;
    const json_t *about;
    json_array_foreach (lapsed, index, about) {
        log_message(LOG_WARNING, "node %s is gone past its lease, with job %lld", text_at(about, "node"),
                    (long long)integer_at(about, "id"));
        json_t *result = claim_result_without_record(about, JOB_INTERRUPTED, "its node was gone past its lease", now);
        json_array_append_new(results, claim_outcome(about, result));
        json_decref(result);
    }
    return call("expire", json_pack("{so}", "results", results), why);
}

static bool publish_holds(problem *why) {
    static json_t *published;
    static int64_t renew_at;
    json_t *held = clients_held();
    bool is_fine = true;
    if (!json_equal(held, published) || clock_steady_ms() >= renew_at) {
        is_fine = call("store_holds", json_pack("{sssO}", "node", agent.node.data, "held", held), why);
        renew_at = is_fine ? clock_steady_ms() + HOLDS_LIFETIME_MS : 0;
    }
    json_decref(published);
    published = held;
    return is_fine;
}

static json_t *limit(int64_t value) {
    return value == UNBOUNDED ? json_null() : json_integer(value);
}

static bool tidy(int64_t *pause, problem *why) {
    static int64_t tidy_at;
    static json_t *cursor; /* while a pass over the history lasts */
    if (!cursor && clock_steady_ms() < tidy_at)
        return true;
    if (!cursor && !call("tidy", json_object(), why))
        return false;
    json_t *reply = database_call_new(&session, "prune",
                                      json_pack("{sssososososo*}", "node", agent.node.data, "held", clients_held(),
                                                "age", limit(agent.history_age), "jobs", limit(agent.history_jobs),
                                                "bytes", limit(agent.history_bytes), "cursor", cursor),
                                      why);
    cursor = json_incref(json_object_get(reply, "cursor"));
    *pause = cursor ? 0 : *pause;
    tidy_at = clock_steady_ms() + TIDY_PAUSE_MS;
    json_decref(reply);
    return reply && call("empty_trash", json_object(), why);
}

/* After each tick. A long gap since the last means that the database was frozen, or held up by a lock. */
static bool has_stayed_connected(int64_t lease) {
    static int64_t ticked_at;
    int64_t now = clock_steady_ms();
    bool has_stayed = now - ticked_at < lease / 2;
    connected_since = has_stayed ? connected_since : now;
    ticked_at = now;
    return has_stayed;
}

static void evict(problem *why) {
    json_t *reply = database_call_new(&session, "evict", json_object(), why);
    size_t index;
    const json_t *evicted;
    json_array_foreach (json_object_get(reply, "evicted"), index, evicted)
        log_message(LOG_WARNING,
                    "evicted the database's session %lld from %s: its agent held the cluster's lock and did not go on",
                    (long long)integer_at(evicted, "pid"), text_at(evicted, "from"));
    json_decref(reply);
}

static bool work_for_others(int64_t *pause, problem *why) {
    json_t *reply = database_call_new(&session, "work_for_others", json_object(), why);
    *pause = is_true_at(reply, "hasMore") ? 0 : *pause;
    json_decref(reply);
    return reply != NULL;
}

static bool do_round(int64_t *pause, problem *why) {
    static int64_t evict_at;
    if (clock_steady_ms() >= evict_at) {
        evict_at = clock_steady_ms() + TIDY_PAUSE_MS;
        /* Its failure, as for another role's session, must not hold up the rest. */
        evict(why);
    }
    if (!call("pass_lock", json_object(), why))
        return false;
    json_t *state = database_call_new(
        &session, "tick", json_pack("{sI}", "connectedFor", (json_int_t)(clock_steady_ms() - connected_since)), why);
    int64_t lease = integer_at(state, "shortestLease") ? integer_at(state, "shortestLease") : agent.lease;
    const json_t *lapsed = has_stayed_connected(lease) ? json_object_get(state, "lapsed") : NULL;
    *pause = MIN(LONGEST_PAUSE_MS, lease / 5);
    if (json_is_integer(json_object_get(state, "pause")))
        *pause = MAX(0, MIN(*pause, integer_at(state, "pause")));
    if (!state)
        return false;
    /* A step that the database refuses does not hold up the others. After any other failure the session is closed. */
    bool is_fine = fire(json_object_get(state, "due"), lease, pause, why);
    is_fine &= !json_array_size(lapsed) || expire(lapsed, text_at(state, "now"), why);
    is_fine &= !is_true_at(state, "hasWork") || work_for_others(pause, why);
    is_fine &= publish_holds(why) && tidy(pause, why);
    json_decref(state);
    return is_fine;
}

static bool open_session(problem *why) {
    if (session.connection)
        return true;
    /* So that a frozen holder of the lock cannot keep this thread from evicting it. */
    bool is_open = session_open(&session, why) && database_do(&session, "SET lock_timeout = '5s'", why);
    connected_since = clock_steady_ms();
    return is_open;
}

static void *run(void *unused) {
    recurring_error with_maintenance = {.subject = "the cluster's maintenance"};
    for (;;) {
        wakeup_clear(notifications.maintenance_wakeup_fd);
        problem why;
        int64_t pause = RETRY_MS;
        bool is_fine = open_session(&why) && do_round(&pause, &why);
        recurring_error_note(&with_maintenance, !is_fine && session.connection ? &why : NULL);
        poll(&(struct pollfd){notifications.maintenance_wakeup_fd, POLLIN, 0}, 1, (int)(is_fine ? pause : RETRY_MS));
    }
    return unused;
}

void maintenance_start(void) {
    if (!agent_start_thread(run, NULL))
        log_fatal("cannot start a thread");
}
