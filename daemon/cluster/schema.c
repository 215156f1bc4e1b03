#include "daemon/cluster/schema.h"

#include "daemon/model/job_life.h"
#include "daemon/os/log.h"
#include "proto/base/embed.h"
#include "proto/base/memory.h"
#include "proto/base/units.h"

EMBED(sql_tables, "daemon/cluster/sql/tables.sql");
EMBED(sql_version_2, "daemon/cluster/sql/version_2.sql");
EMBED(sql_basics, "daemon/cluster/sql/basics.sql");
EMBED(sql_changes, "daemon/cluster/sql/changes.sql");
EMBED(sql_metrics, "daemon/cluster/sql/metrics.sql");
EMBED(sql_lifecycle, "daemon/cluster/sql/lifecycle.sql");
EMBED(sql_nodes, "daemon/cluster/sql/nodes.sql");
EMBED(sql_output, "daemon/cluster/sql/output.sql");
EMBED(sql_queries, "daemon/cluster/sql/queries.sql");
EMBED(sql_schedules, "daemon/cluster/sql/schedules.sql");
EMBED(sql_submit, "daemon/cluster/sql/submit.sql");
EMBED(sql_maintenance, "daemon/cluster/sql/maintenance.sql");

/* Each leads from one version to the next. The functions are replaced after any of them. */
static const char *const MIGRATIONS[CLUSTER_SCHEMA_VERSION] = {sql_tables, sql_version_2};
static const char *const FUNCTIONS[] = {sql_basics, sql_changes, sql_lifecycle, sql_submit,    sql_queries,
                                        sql_output, sql_nodes,   sql_metrics,   sql_schedules, sql_maintenance};

void schema_refuse_newer(int64_t version) {
    if (version > CLUSTER_SCHEMA_VERSION)
        log_fatal("the cluster's tables have version %lld, and this jobd-cluster knows only %d; upgrade it",
                  (long long)version, CLUSTER_SCHEMA_VERSION);
}

static bool read_number(database *self, const char *query, int64_t *number, problem *why) {
    PGresult *result = database_run(self, query, why);
    *number = 0;
    if (result && PQntuples(result))
        units_parse_integer(PQgetvalue(result, 0, 0), number);
    PQclear(result);
    return result != NULL;
}

static bool read_version(database *self, int64_t *version, problem *why) {
    bool was_read =
        read_number(self, "SELECT count(*) FROM pg_tables WHERE schemaname = 'jobd' AND tablename = 'version'", version,
                    why) &&
        (!*version || read_number(self, "SELECT number FROM jobd.version", version, why));
    schema_refuse_newer(*version);
    return was_read;
}

/* So the database refuses a change of state that the daemon's own table lacks. */
static bool guard_states(database *self, problem *why) {
    buffer script = {0};
    buffer_add_text(&script,
                    "CREATE OR REPLACE TRIGGER guard_states AFTER UPDATE OF state ON jobs FOR EACH ROW"
                    " WHEN (OLD.state <> NEW.state AND OLD.state::text || '>' || NEW.state::text <> ALL ('{none");
    for (int from = 0; from < JOB_STATE_COUNT; from++)
        for (int to = 0; to < JOB_STATE_COUNT; to++)
            if (job_life_allows(from, to))
                buffer_format(&script, ",%s>%s", JOB_STATE_NAMES[from], JOB_STATE_NAMES[to]);
    buffer_add_text(&script, "}')) EXECUTE FUNCTION refuse_change_of_state()");
    bool is_done = database_do(self, script.data, why);
    buffer_free(&script);
    return is_done;
}

static bool migrate(database *self, int64_t version, problem *why) {
    /* A role that was given the schema need not be allowed to create one. */
    static const char begin[] =
        "BEGIN; SET LOCAL check_function_bodies = off; SELECT pg_advisory_xact_lock(1785684580, 1);"
        "DO $$ BEGIN IF to_regnamespace('jobd') IS NULL THEN CREATE SCHEMA jobd; END IF; END $$";
    bool is_fine = database_do(self, begin, why);
    for (int64_t step = version; is_fine && step < CLUSTER_SCHEMA_VERSION; step++)
        is_fine = database_do(self, MIGRATIONS[step], why) &&
                  database_do(self, "UPDATE version SET number = number + 1", why);
    for (size_t i = 0; is_fine && i < COUNT_OF(FUNCTIONS); i++)
        is_fine = database_do(self, FUNCTIONS[i], why);
    is_fine = is_fine && guard_states(self, why) && database_do(self, "COMMIT", why);
    if (is_fine)
        log_message(LOG_NOTICE, "the cluster's tables now have version %d", CLUSTER_SCHEMA_VERSION);
    return is_fine;
}

bool schema_ensure(database *self, problem *why) {
    int64_t version;
    if (!read_version(self, &version, why))
        return false;
    return version == CLUSTER_SCHEMA_VERSION ||
           (database_do(self, "SELECT pg_advisory_lock(1785684580, 0)", why) && read_version(self, &version, why) &&
            (version == CLUSTER_SCHEMA_VERSION || migrate(self, version, why)) &&
            database_do(self, "SELECT pg_advisory_unlock(1785684580, 0)", why));
}
