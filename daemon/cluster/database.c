#include "daemon/cluster/database.h"

#include "proto/base/clock.h"
#include "proto/base/histogram.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/base/units.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/param.h>

enum { SILENCE_MS = 2000, LEAST_PATIENCE_MS = 1000, LOOK_AGAIN_MS = 100 };

static atomic_int_fast64_t answered_at;

/* libpq passes a notice on within the call that reads it. */
static _Thread_local bool is_commit_unconfirmed;

/* This warning has no code of its own, and its text is in the server's language. */
static void take_notice(void *unused, const PGresult *notice) {
    (void)unused;
    const char *source = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
    is_commit_unconfirmed = is_commit_unconfirmed || (source && strcmp(source, "SyncRepWaitForLSN") == 0);
}

void database_prepare(database *self) {
    PQsetNoticeReceiver(self->connection, take_notice, NULL);
    PQsetnonblocking(self->connection, true);
}

void database_close(database *self) {
    PQfinish(self->connection);
    self->connection = NULL;
}

void database_close_after_loss(database *self, problem *why) {
    const char *message = PQerrorMessage(self->connection);
    problem_set(why, PROBLEM_STORAGE, "%.*s", (int)strcspn(message, "\n"), message);
    database_close(self);
}

/* A lost connection, a rollback, a shutdown, a server that has become a standby, and a lock's timeout. */
static bool is_transient(const char *state) {
    static const char *const prefixes[] = {"08", "40", "57", "25006", "55P03"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(state, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

bool database_is_silent(void) {
    return clock_steady_ms() - answered_at > SILENCE_MS;
}

/* False if it has given up. A connection that is lost shows in the result. */
static bool await_result(const database *self, int64_t sent_at) {
    for (int unsent; (unsent = PQflush(self->connection)) >= 0 && (unsent || PQisBusy(self->connection));) {
        struct pollfd source = {PQsocket(self->connection), unsent ? POLLIN | POLLOUT : POLLIN, 0};
        if (poll(&source, 1, self->deadline ? LOOK_AGAIN_MS : -1) > 0 && !PQconsumeInput(self->connection))
            break;
        if (self->deadline && clock_steady_ms() >= MAX(self->deadline, sent_at + LEAST_PATIENCE_MS) &&
            database_is_silent())
            return false;
    }
    return true;
}

static PGresult *check(database *self, PGresult *result, problem *why) {
    if (is_commit_unconfirmed) { /* a failover could undo it, so it is as doubtful as one that got no answer */
        is_commit_unconfirmed = false;
        problem_set(why, PROBLEM_STORAGE, "the wait for the synchronous standby was cancelled");
        database_close(self);
        PQclear(result);
        return NULL;
    }
    if (PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK)
        return result;
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (!state || PQstatus(self->connection) != CONNECTION_OK || is_transient(state))
        database_close_after_loss(self, why);
    else if (strcmp(state, "JD000") == 0)
        problem_set(why, problem_code_from_name(PQresultErrorField(result, PG_DIAG_MESSAGE_HINT)), "%s", message);
    else
        problem_set(why, PROBLEM_STORAGE, "the database refused: %s", message);
    int64_t index;
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    if (state && strcmp(state, "JD000") == 0 && detail && units_parse_integer(detail, &index))
        problem_blame_job(why, (size_t)index);
    PQclear(result);
    return NULL;
}

/* The last result of what has just been sent. */
static PGresult *receive(database *self, problem *why) {
    int64_t sent_at = clock_steady_ms();
    PGresult *last = NULL;
    while (await_result(self, sent_at)) {
        PGresult *next = PQgetResult(self->connection);
        if (next) {
            PQclear(last);
            last = next;
        }
        if (PQstatus(self->connection) == CONNECTION_OK && !next)
            answered_at = clock_steady_ms();
        if (PQstatus(self->connection) != CONNECTION_OK || !next)
            return check(self, last, why);
    }
    PQclear(last);
    problem_set(why, PROBLEM_STORAGE, "its server does not answer");
    database_close(self);
    return NULL;
}

PGresult *database_run(database *self, const char *script, problem *why) {
    PQsendQuery(self->connection, script);
    return receive(self, why);
}

bool database_do(database *self, const char *script, problem *why) {
    PGresult *result = database_run(self, script, why);
    PQclear(result);
    return result != NULL;
}

json_t *database_call(database *self, const char *function, const json_t *arguments, problem *why) {
    if (!self->connection) {
        problem_set(why, PROBLEM_STORAGE, "the connection was lost");
        return NULL;
    }
    char statement[80];
    snprintf(statement, sizeof statement, "SELECT %s($1)", function);
    buffer text = {0};
    text_add_json(&text, arguments);
    PQsendQueryParams(self->connection, statement, 1, NULL, (const char *[]){text.data}, NULL, NULL, 0);
    buffer_free(&text);
    PGresult *result = receive(self, why);
    json_t *reply = result ? json_loads(PQgetvalue(result, 0, 0), 0, NULL) : NULL;
    if (result && !reply)
        problem_set(why, PROBLEM_STORAGE, "the database's answer to %s cannot be read", function);
    PQclear(result);
    return reply;
}

json_t *database_call_new(database *self, const char *function, json_t *arguments, problem *why) {
    json_t *reply = database_call(self, function, arguments, why);
    json_decref(arguments);
    return reply;
}

json_t *database_ranges(const id_set *ids) {
    buffer text = {0};
    buffer_add_text(&text, "{");
    for (size_t i = 0; i < ids->count; i++)
        buffer_format(&text, "%s[%lld,%lld]", i ? "," : "", (long long)ids->ranges[i].first,
                      (long long)ids->ranges[i].last);
    buffer_add_text(&text, "}");
    json_t *ranges = json_string(text.data);
    buffer_free(&text);
    return ranges;
}

json_t *database_bounds(void) {
    json_t *bounds = json_array();
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++)
        json_array_append_new(bounds, json_real(HISTOGRAM_UPPER_BOUNDS[i]));
    return bounds;
}
