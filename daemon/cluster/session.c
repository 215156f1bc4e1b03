#include "daemon/cluster/session.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/schema.h"
#include "daemon/os/log.h"
#include "proto/base/embed.h"
#include "proto/base/memory.h"

EMBED(sql_session, "daemon/cluster/sql/session.sql");

static recurring_error reaching = {.subject = "the database"};

void session_check_settings(void) {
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
    database_prepare(self);
    if (PQstatus(self->connection) != CONNECTION_OK) {
        database_close_after_loss(self, why);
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

bool session_open(database *self, problem *why) {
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
