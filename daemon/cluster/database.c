#include "daemon/cluster/database.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/schema.h"
#include "daemon/os/log.h"
#include "proto/base/embed.h"
#include "proto/base/histogram.h"
#include "proto/base/memory.h"
#include "proto/frame.h"

EMBED(sql_session, "daemon/cluster/sql/session.sql");

static recurring_error reaching = {.subject = "the database"};

void database_check_settings(void) {
    /* libpq's message would quote the text, which may hold a password. */
    PQconninfoOption *options = PQconninfoParse(agent.database.data, NULL);
    if (!options)
        log_fatal(
            "--database: must be a libpq connection string, such as 'host=db dbname=jobs' or postgresql://db/jobs");
    for (const PQconninfoOption *each = options; each->keyword; each++)
        if (each->val && *each->dispchar == '*')
            log_message(LOG_WARNING, "--database holds a %s, which any user can see with ps; put it in ~/.pgpass",
                        each->keyword);
    PQconninfoFree(options);
}

void database_close(database *self) {
    PQfinish(self->connection);
    self->connection = NULL;
}

static void describe_loss(database *self, problem *why) {
    const char *message = PQerrorMessage(self->connection);
    problem_set(why, PROBLEM_STORAGE, "%.*s", (int)strcspn(message, "\n"), message);
    database_close(self);
}

static void ignore_notice(void *unused, const char *message) {
    (void)unused, (void)message;
}

static bool connect_anew(database *self, problem *why) {
    /* What stands before dbname gives way to the user's string. */
    static const char *const settings[][2] = {{"connect_timeout", "5"},
                                              {"target_session_attrs", "read-write"},
                                              {"keepalives_idle", "5"},
                                              {"keepalives_interval", "2"},
                                              {"tcp_user_timeout", "10000"},
                                              {"fallback_application_name", "jobd-cluster"},
                                              {"dbname", NULL},
                                              {"client_encoding", "UTF8"}};
    const char *keys[COUNT_OF(settings) + 1] = {0};
    const char *values[COUNT_OF(settings) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        keys[i] = settings[i][0];
        values[i] = settings[i][1] ? settings[i][1] : agent.database.data;
    }
    self->connection = memory_check(PQconnectdbParams(keys, values, true));
    PQsetNoticeProcessor(self->connection, ignore_notice, NULL);
    if (PQstatus(self->connection) != CONNECTION_OK) {
        describe_loss(self, why);
        return false;
    }
    const char *encoding = PQparameterStatus(self->connection, "server_encoding");
    if (PQserverVersion(self->connection) < 140000)
        log_fatal("jobd-cluster needs PostgreSQL 14 or later");
    if (strcmp(encoding, "UTF8") != 0 && strcmp(encoding, "SQL_ASCII") != 0)
        log_fatal("the database has the encoding %s, and jobd-cluster needs UTF8", encoding);
    bool is_ready = database_do(self, sql_session, why) && schema_ensure(self, why);
    if (!is_ready && self->connection)
        log_fatal("cannot set up the tables: %s", why->message);
    return is_ready;
}

bool database_open(database *self, problem *why) {
    /* Twice, since a server's last error comes before the end of its stream. */
    for (int look = 0; look < 2 && self->connection; look++)
        if (!PQconsumeInput(self->connection))
            database_close(self);
    if (self->connection)
        return true;
    bool is_open = connect_anew(self, why);
    recurring_error_note(&reaching, is_open ? NULL : why);
    return is_open;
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
    if (PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK)
        return result;
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (!state || PQstatus(self->connection) != CONNECTION_OK || is_transient(state))
        describe_loss(self, why);
    else if (strcmp(state, "JD000") == 0)
        problem_set(why, problem_code_from_name(PQresultErrorField(result, PG_DIAG_MESSAGE_HINT)), "%s", message);
    else
        problem_set(why, PROBLEM_STORAGE, "the database refused: %s", message);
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
    frame_add_value(&text, arguments);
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
