#include "daemon/cluster/query.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/schema.h"
#include "daemon/cluster/session.h"
#include "proto/base/clock.h"
#include "proto/base/units.h"
#include "proto/frame.h"
#include "proto/token.h"

#include <pthread.h>

enum { SESSIONS = 3, RETRY_MS = 100 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
static database idle[SESSIONS]; /* a stack, so that only as many are opened as are needed at once */
static int idle_count = SESSIONS;
static int changes; /* which may wait for the cluster's lock, and so leave one session to reads */

/* False if the deadline has passed while the server is silent. */
static bool borrow(database *session, int64_t deadline, bool is_change) {
    pthread_mutex_lock(&lock);
    bool is_in_time = true;
    while (is_in_time && (!idle_count || (is_change && changes == SESSIONS - 1))) {
        struct timespec until = clock_timespec((clock_steady_ms() + RETRY_MS) * 1000);
        pthread_cond_clockwait(&returned, &lock, CLOCK_MONOTONIC, &until);
        is_in_time = clock_steady_ms() < deadline || !database_is_silent();
    }
    if (is_in_time) {
        changes += is_change;
        *session = idle[--idle_count];
        session->deadline = deadline;
    }
    pthread_mutex_unlock(&lock);
    return is_in_time;
}

static void give_back(database session, bool is_change) {
    pthread_mutex_lock(&lock);
    idle[idle_count++] = session;
    changes -= is_change;
    pthread_cond_broadcast(&returned);
    pthread_mutex_unlock(&lock);
}

/* A change that has been sent cannot be given up, so none goes to a server that seems to be frozen. */
static bool prepare(database *session, bool is_change, problem *why) {
    bool is_open =
        session_open(session, why) && (!is_change || !database_is_silent() || database_do(session, "SELECT", why));
    if (is_change)
        session->deadline = 0;
    return is_open;
}

static json_t *ask(query *self, const char *function, const json_t *parameters, int64_t deadline, bool is_change) {
    char subject[80];
    snprintf(subject, sizeof subject, "a %s request", self->op);
    recurring_error with_change = {.subject = subject};
    problem_set(&self->why, PROBLEM_STORAGE, "its server does not answer");
    for (database session; borrow(&session, deadline, is_change); clock_sleep_ms(RETRY_MS)) {
        bool is_open = prepare(&session, is_change, &self->why);
        json_t *reply = is_open ? database_call(&session, function, parameters, &self->why) : NULL;
        give_back(session, is_change);
        if (is_open && is_change)
            recurring_error_note(&with_change, session.connection ? NULL : &self->why);
        if (session.connection)
            return reply;
        deadline = is_open && is_change ? UNBOUNDED : deadline;
        if (clock_steady_ms() >= deadline || !client_pause(self->client, 0))
            break;
    }
    problem_prefix(&self->why, "the cluster's database cannot be reached: ");
    return NULL;
}

json_t *query_ask(query *self, const char *function) {
    return query_ask_patiently(self, function, clock_steady_ms() + agent.lease);
}

json_t *query_ask_patiently(query *self, const char *function, int64_t deadline) {
    return ask(self, function, self->parameters, deadline, false);
}

/* The request is stored, and will be carried out. So an error such as a full disk must not be its answer. */
static json_t *go_on(query *self, const json_t *pending) {
    char subject[80];
    snprintf(subject, sizeof subject, "a %s request", self->op);
    recurring_error with_step = {.subject = subject};
    for (;; clock_sleep_ms(SECOND_MS)) {
        json_t *reply = ask(self, "go_on", pending, UNBOUNDED, true);
        if (reply || self->why.code != PROBLEM_STORAGE || !client_pause(self->client, 0))
            return reply;
        recurring_error_note(&with_step, &self->why);
    }
}

json_t *query_change_patiently(query *self, const char *function, int64_t deadline) {
    query_set(self, "function", json_string(function));
    query_set(self, "schema", json_integer(CLUSTER_SCHEMA_VERSION));
    query_set(self, "isClientsToken", json_boolean(self->arguments.token.data));
    if (!self->arguments.token.data)
        query_set(self, "token", token_create());
    json_t *reply = ask(self, "once", self->parameters, deadline, true);
    while (json_object_get(reply, "pending")) {
        json_t *pending = reply;
        reply = go_on(self, pending);
        json_decref(pending);
    }
    const json_t *error = json_object_get(reply, "error");
    if (!error)
        return reply;
    problem_set(&self->why, problem_code_from_name(text_at(error, "code")), "%s", text_at(error, "message"));
    json_decref(reply);
    return NULL;
}

json_t *query_change(query *self) {
    return query_change_patiently(self, self->function, clock_steady_ms() + agent.lease);
}

void query_set(query *self, const char *name, json_t *value) {
    json_object_set_new(self->parameters, name, value);
}
