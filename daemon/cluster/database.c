#include "daemon/cluster/database.h"

#include "proto/base/histogram.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/base/units.h"

/* libpq passes a notice on within the call that reads it. */
static _Thread_local bool is_commit_unconfirmed;

/* This warning has no code of its own, and its text is in the server's language. */
static void take_notice(void *unused, const PGresult *notice) {
    (void)unused;
    const char *source = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
    is_commit_unconfirmed = is_commit_unconfirmed || (source && strcmp(source, "SyncRepWaitForLSN") == 0);
}

void database_watch_notices(database *self) {
    PQsetNoticeReceiver(self->connection, take_notice, NULL);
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

PGresult *database_run(database *self, const char *script, problem *why) {
    return check(self, PQexec(self->connection, script), why);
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
    PGresult *result = check(
        self, PQexecParams(self->connection, statement, 1, NULL, (const char *[]){text.data}, NULL, NULL, 0), why);
    buffer_free(&text);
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
