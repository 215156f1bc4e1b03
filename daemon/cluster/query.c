#include "daemon/cluster/query.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/session.h"
#include "proto/base/clock.h"
#include "proto/frame.h"
#include "proto/token.h"

#include <pthread.h>

enum { SESSIONS = 3, RETRY_MS = 100 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
static database idle[SESSIONS]; /* a stack, so that only as many are opened as are needed at once */
static int idle_count = SESSIONS;
static int changes; /* which may wait for the cluster's lock, and so leave one session to reads */

static database borrow(bool is_change) {
    pthread_mutex_lock(&lock);
    while (!idle_count || (is_change && changes == SESSIONS - 1))
        pthread_cond_wait(&returned, &lock);
    changes += is_change;
    database session = idle[--idle_count];
    pthread_mutex_unlock(&lock);
    return session;
}

static void give_back(database session, bool is_change) {
    pthread_mutex_lock(&lock);
    idle[idle_count++] = session;
    changes -= is_change;
    pthread_cond_broadcast(&returned);
    pthread_mutex_unlock(&lock);
}

static json_t *ask(query *self, const char *function, int64_t deadline, bool is_change) {
    char subject[80];
    snprintf(subject, sizeof subject, "a %s request", self->op);
    recurring_error with_change = {.subject = subject};
    for (;;) {
        database session = borrow(is_change);
        bool is_open = session_open(&session, &self->why);
        json_t *reply = is_open ? database_call(&session, function, self->parameters, &self->why) : NULL;
        give_back(session, is_change);
        if (is_open && is_change)
            recurring_error_note(&with_change, session.connection ? NULL : &self->why);
        if (session.connection)
            return reply;
        deadline = is_open && is_change ? UNBOUNDED : deadline;
        if (clock_steady_ms() >= deadline || !client_pause(self->client, 0))
            break;
        clock_sleep_ms(RETRY_MS);
    }
    problem_prefix(&self->why, "the cluster's database cannot be reached: ");
    return NULL;
}

json_t *query_ask(query *self, const char *function) {
    return ask(self, function, clock_steady_ms() + agent.lease, false);
}

json_t *query_ask_patiently(query *self, const char *function, int64_t deadline) {
    return ask(self, function, deadline, false);
}

json_t *query_change(query *self) {
    query_set(self, "function", json_string(self->function));
    query_set(self, "isClientsToken", json_boolean(self->arguments.token.data));
    if (!self->arguments.token.data)
        query_set(self, "token", token_create());
    return ask(self, "once", clock_steady_ms() + agent.lease, true);
}

void query_set(query *self, const char *name, json_t *value) {
    json_object_set_new(self->parameters, name, value);
}
