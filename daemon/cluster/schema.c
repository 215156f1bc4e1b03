#include "daemon/cluster/schema.h"

#include "daemon/model/job_life.h"
#include "daemon/model/notice_message.h"
#include "daemon/os/log.h"
#include "proto/base/embed.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/base/units.h"
#include "proto/phrases.h"

EMBED(sql_tables, "daemon/cluster/sql/tables.sql");
EMBED(sql_version_2, "daemon/cluster/sql/version_2.sql");
EMBED(sql_basics, "daemon/cluster/sql/basics.sql");
EMBED(sql_changes, "daemon/cluster/sql/changes.sql");
EMBED(sql_steps, "daemon/cluster/sql/steps.sql");
EMBED(sql_lifecycle, "daemon/cluster/sql/lifecycle.sql");
EMBED(sql_dependencies, "daemon/cluster/sql/dependencies.sql");
EMBED(sql_limits, "daemon/cluster/sql/limits.sql");
EMBED(sql_placement, "daemon/cluster/sql/placement.sql");
EMBED(sql_gates, "daemon/cluster/sql/gates.sql");
EMBED(sql_batches, "daemon/cluster/sql/batches.sql");
EMBED(sql_notices, "daemon/cluster/sql/notices.sql");
EMBED(sql_submit, "daemon/cluster/sql/submit.sql");
EMBED(sql_filters, "daemon/cluster/sql/filters.sql");
EMBED(sql_queries, "daemon/cluster/sql/queries.sql");
EMBED(sql_steering, "daemon/cluster/sql/steering.sql");
EMBED(sql_output, "daemon/cluster/sql/output.sql");
EMBED(sql_claims, "daemon/cluster/sql/claims.sql");
EMBED(sql_lineup, "daemon/cluster/sql/lineup.sql");
EMBED(sql_nesting, "daemon/cluster/sql/nesting.sql");
EMBED(sql_nodes, "daemon/cluster/sql/nodes.sql");
EMBED(sql_metrics, "daemon/cluster/sql/metrics.sql");
EMBED(sql_schedules, "daemon/cluster/sql/schedules.sql");
EMBED(sql_history, "daemon/cluster/sql/history.sql");
EMBED(sql_maintenance, "daemon/cluster/sql/maintenance.sql");

/* Each leads from one version to the next. The functions are made anew after any of them. */
static const char *const MIGRATIONS[CLUSTER_SCHEMA_VERSION] = {sql_tables, sql_version_2};
static const char *const FUNCTIONS[] = {
    sql_basics,  sql_changes, sql_steps,  sql_lifecycle, sql_dependencies, sql_limits,   sql_placement,  sql_gates,
    sql_batches, sql_notices, sql_submit, sql_filters,   sql_queries,      sql_steering, sql_output,     sql_claims,
    sql_lineup,  sql_nesting, sql_nodes,  sql_metrics,   sql_schedules,    sql_history,  sql_maintenance};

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
                    "CREATE TRIGGER guard_states AFTER UPDATE OF state ON jobs FOR EACH ROW"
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

/* What else the functions take from the daemon's code. SQL's format() has only %s. */
static bool add_constants(database *self, problem *why) {
    json_t *phrases = json_object();
#define ADD_PHRASE(name, text) json_object_set_new(phrases, #name, json_string(text));
    PHRASES(ADD_PHRASE)
    buffer script = {0};
    buffer_add_text(&script, "CREATE FUNCTION phrase(name text) RETURNS text LANGUAGE sql IMMUTABLE AS $$"
                             " SELECT regexp_replace($phrases$");
    text_add_json(&script, phrases);
    buffer_format(&script,
                  "$phrases$::jsonb->>name, '%%[.0-9l]*[ds]', '%%s', 'g') $$;"
                  "CREATE FUNCTION notice_settings() RETURNS jsonb LANGUAGE sql STABLE AS $$ SELECT jsonb_build_object("
                  "'retries', %d, 'retryDelay', %d, 'outputLimit', %d, 'mergeOutput', true) $$",
                  NOTICE_RETRIES, NOTICE_FIRST_DELAY_MS / 1000, NOTICE_OUTPUT_BYTES);
    bool is_done = database_do(self, script.data, why);
    buffer_free(&script);
    json_decref(phrases);
    return is_done;
}

static bool migrate(database *self, int64_t version, problem *why) {
    /* A role that was given the schema need not be allowed to create one. */
    static const char begin[] =
        "BEGIN; SET LOCAL check_function_bodies = off; SELECT pg_advisory_xact_lock(1785684580, 1);"
        "DO $$ BEGIN IF to_regnamespace('jobd') IS NULL THEN CREATE SCHEMA jobd; END IF; END $$";
    /* With them go the triggers, so that nothing of an older version is left or runs during a migration. */
    static const char drop_functions[] =
        "DO $$ DECLARE named text; BEGIN FOREACH named IN ARRAY ARRAY(SELECT oid::regprocedure::text FROM pg_proc"
        " WHERE pronamespace = 'jobd'::regnamespace ORDER BY prokind) LOOP"
        " EXECUTE format('DROP ROUTINE IF EXISTS %s CASCADE', named); END LOOP; END $$;"
        "DROP VIEW IF EXISTS pools, served_pools, totals, live_waits";
    bool is_fine = database_do(self, begin, why) && database_do(self, drop_functions, why);
    for (int64_t step = version; is_fine && step < CLUSTER_SCHEMA_VERSION; step++)
        is_fine = database_do(self, MIGRATIONS[step], why) &&
                  database_do(self, "UPDATE version SET number = number + 1", why);
    for (size_t i = 0; is_fine && i < COUNT_OF(FUNCTIONS); i++)
        is_fine = database_do(self, FUNCTIONS[i], why);
    is_fine = is_fine && add_constants(self, why) && guard_states(self, why) && database_do(self, "COMMIT", why);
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
