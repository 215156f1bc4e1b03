#include "daemon/store/schema.h"

#include "proto/job_state.h"

_Static_assert(JOB_QUEUED == 1 && JOB_SUCCEEDED == 3, "the released partial indexes have these numbers");

/* Times and durations are in milliseconds. A released entry has the numbers of states, where 3 and above have ended;
 * no other SQL has. */
const char *const SCHEMA_MIGRATIONS[SCHEMA_VERSION] = {
    /* The first columns change during a job's life; from `outcome` on they describe its latest attempt. */
    "CREATE TABLE jobs(id INTEGER PRIMARY KEY, state INTEGER NOT NULL, attempt INTEGER, attempts_before INTEGER,"
    " waits_for INTEGER, ready_at INTEGER, cancel_requested INTEGER, bytes INTEGER,"
    " outcome INTEGER, started_at INTEGER, finished_at INTEGER, exit_code INTEGER, signal INTEGER, cpu_us INTEGER,"
    " max_rss INTEGER, stdout_length INTEGER, stderr_length INTEGER, output_lost INTEGER, error TEXT,"
    " pool TEXT NOT NULL, uid INTEGER NOT NULL, priority INTEGER, newest_first INTEGER, parent INTEGER,"
    " submitted_at INTEGER, retries INTEGER, retry_delay INTEGER, output_limit INTEGER, has_after INTEGER, origin "
    "INTEGER,"
    " umask INTEGER, timeout INTEGER, kill_grace INTEGER, delay INTEGER, at INTEGER, leftovers INTEGER,"
    " shared_env INTEGER, own_env INTEGER, input INTEGER,"
    " user TEXT, batch TEXT, name TEXT, key TEXT, unique_value TEXT, cwd TEXT, command TEXT, argv BLOB);"
    /* It covers the query that fills the queues at a start. */
    "CREATE INDEX jobs_by_state ON jobs(state, pool, uid, id, priority, newest_first);"
    "CREATE INDEX jobs_by_name ON jobs(name) WHERE name IS NOT NULL;"
    "CREATE INDEX jobs_by_key ON jobs(uid, key) WHERE key IS NOT NULL;"
    "CREATE INDEX jobs_by_unique ON jobs(uid, unique_value) WHERE unique_value IS NOT NULL AND state < 3;"
    "CREATE INDEX jobs_by_end ON jobs(finished_at) WHERE state >= 3;"
    "CREATE INDEX jobs_awaiting_time ON jobs(ready_at) WHERE waits_for = 2;"
    "CREATE INDEX jobs_awaiting_room ON jobs(pool, priority DESC) WHERE waits_for = 3;"

    /* The jobs of one request have consecutive ids, so a row for each request does the work of an index. */
    "CREATE TABLE batch_spans(first INTEGER PRIMARY KEY, last INTEGER NOT NULL, label TEXT NOT NULL);"
    "CREATE INDEX batch_spans_by_label ON batch_spans(label);"

    "CREATE TABLE earlier_attempts(job INTEGER, attempt INTEGER,"
    " outcome INTEGER, started_at INTEGER, finished_at INTEGER, exit_code INTEGER, signal INTEGER, cpu_us INTEGER,"
    " max_rss INTEGER, stdout_length INTEGER, stderr_length INTEGER, output_lost INTEGER, error TEXT,"
    " PRIMARY KEY(job, attempt)) WITHOUT ROWID;"

    "CREATE TABLE edges(parent INTEGER, child INTEGER, state INTEGER NOT NULL, PRIMARY KEY(parent, child)) WITHOUT "
    "ROWID;"
    "CREATE INDEX edges_by_child ON edges(child, state);"

    /* Environments and inputs, each distinct one once. The count is apart so that changing it rewrites little. */
    "CREATE TABLE blobs(id INTEGER PRIMARY KEY, data BLOB NOT NULL);"
    "CREATE TABLE blob_uses(blob INTEGER PRIMARY KEY, hash INTEGER NOT NULL, count INTEGER NOT NULL);"
    "CREATE INDEX blobs_by_hash ON blob_uses(hash);"

    "CREATE TABLE claims(job INTEGER PRIMARY KEY, attempt INTEGER NOT NULL, boot TEXT NOT NULL);"
    "CREATE TABLE runners(id INTEGER PRIMARY KEY, pool TEXT NOT NULL, boot TEXT NOT NULL);"
    "CREATE TABLE pools(name TEXT PRIMARY KEY, overrides TEXT, paused INTEGER NOT NULL) WITHOUT ROWID;"

    "CREATE TABLE tokens(uid INTEGER, token TEXT, used_at INTEGER NOT NULL, reply TEXT NOT NULL,"
    " PRIMARY KEY(uid, token)) WITHOUT ROWID;"

    /* An id is never used again, since firings outlast their schedule. */
    "CREATE TABLE schedules(id INTEGER PRIMARY KEY AUTOINCREMENT, uid INTEGER NOT NULL, origin INTEGER NOT NULL,"
    " line INTEGER, paused INTEGER, due_at INTEGER, fire_at INTEGER, last_due INTEGER, missed INTEGER, last_job "
    "INTEGER,"
    " last_state INTEGER, last_exit_code INTEGER, last_finished_at INTEGER, name TEXT NOT NULL, file TEXT,"
    " definition TEXT NOT NULL, UNIQUE(name, uid));"
    "CREATE INDEX schedules_by_time ON schedules(fire_at) WHERE fire_at IS NOT NULL;"
    "CREATE TABLE firings(job INTEGER PRIMARY KEY, schedule INTEGER NOT NULL, name TEXT NOT NULL, due_at INTEGER NOT "
    "NULL,"
    " ended INTEGER NOT NULL);"
    "CREATE INDEX firings_by_schedule ON firings(schedule);"
    "CREATE INDEX unfinished_firings ON firings(schedule) WHERE ended = 0;"
    "CREATE TABLE last_boot(id TEXT NOT NULL);"
    "INSERT INTO last_boot VALUES('');"

    /* Removed jobs whose output files may still be there. */
    "CREATE TABLE trash(job INTEGER PRIMARY KEY, attempts INTEGER NOT NULL);"
    "CREATE TABLE history(ended_jobs INTEGER NOT NULL, bytes INTEGER NOT NULL, highest_removed_id INTEGER NOT NULL);"
    "INSERT INTO history VALUES(0, 0, 0);",

    "ALTER TABLE schedules ADD COLUMN last_success_at INTEGER;"
    "UPDATE schedules SET last_success_at = last_finished_at WHERE last_state = 3;"
    /* Jobs that went straight into the queue are in the order of their age already, and cost no entry. */
    "CREATE INDEX jobs_queued_later ON jobs(pool, max(ready_at, submitted_at)) WHERE state = 1 AND ready_at IS NOT "
    "NULL;"
    "CREATE TABLE vitals(identity TEXT NOT NULL, probes INTEGER NOT NULL);"
    "INSERT INTO vitals VALUES(lower(hex(randomblob(16))), 0);",

    "ALTER TABLE history ADD COLUMN commits INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE claims ADD COLUMN is_doubted INTEGER;"
    "ALTER TABLE jobs ADD COLUMN leftovers_killed INTEGER;"
    "ALTER TABLE jobs ADD COLUMN interpreter TEXT;"
    "ALTER TABLE earlier_attempts ADD COLUMN leftovers_killed INTEGER;"
    "ALTER TABLE jobs ADD COLUMN needs TEXT;"
    "ALTER TABLE jobs ADD COLUMN locks BLOB;"
    "ALTER TABLE jobs ADD COLUMN env_file TEXT;"
    "ALTER TABLE jobs ADD COLUMN cluster_job TEXT;"
    "ALTER TABLE jobs ADD COLUMN notify BLOB;"
    "ALTER TABLE jobs ADD COLUMN notify_on BLOB;"
    "ALTER TABLE jobs ADD COLUMN had_failed INTEGER;"
    "ALTER TABLE jobs ADD COLUMN out_of_memory INTEGER;"
    "ALTER TABLE earlier_attempts ADD COLUMN out_of_memory INTEGER;"
    "CREATE INDEX jobs_with_demand ON jobs(state, pool) WHERE needs IS NOT NULL OR locks IS NOT NULL;"
    "CREATE TABLE grants(job INTEGER, attempt INTEGER, text TEXT NOT NULL, PRIMARY KEY(job, attempt)) WITHOUT ROWID;"
    "CREATE TABLE intents(id INTEGER PRIMARY KEY, request INTEGER NOT NULL, action INTEGER NOT NULL, child INTEGER,"
    " cursor INTEGER NOT NULL, jobs INTEGER NOT NULL, details TEXT);"
    "CREATE TABLE spreads(request INTEGER, parent INTEGER, cursor INTEGER NOT NULL, PRIMARY KEY(request, parent)) "
    "WITHOUT ROWID;"
    "CREATE INDEX spreads_by_parent ON spreads(parent);"
    /* From here on, a column `uid` has a user's id. Those who are stored keep their uid for that, under their last
       name. */
    "CREATE TABLE users(id INTEGER PRIMARY KEY, name TEXT, ended_jobs INTEGER NOT NULL DEFAULT 0,"
    " output_bytes INTEGER NOT NULL DEFAULT 0, other_bytes INTEGER NOT NULL DEFAULT 0);"
    "INSERT INTO users SELECT uid, user, sum(ended), sum(output), sum(other) + 0 * max(age) FROM ("
    " SELECT uid, user, max(id) AS age, sum(finished_at IS NOT NULL) AS ended, sum(iif(finished_at IS NULL, 0, bytes)) "
    "AS output,"
    "  sum(iif(finished_at IS NULL, bytes, 0) + " JOB_TEXT_SIZE ") AS other FROM jobs GROUP BY uid"
    " UNION ALL SELECT json_extract(definition, '$.uid'), json_extract(definition, '$.job.user'), 0, 0, 0, 0 FROM "
    "schedules"
    " UNION ALL SELECT uid, NULL, -1, 0, 0, length(CAST(definition AS BLOB)) FROM schedules"
    " UNION ALL SELECT uid, NULL, -1, 0, 0, sum(length(CAST(token || reply AS BLOB))) FROM tokens GROUP BY uid"
    ") GROUP BY uid;"
    "DROP INDEX jobs_awaiting_room;"
    "CREATE INDEX jobs_awaiting_room ON jobs(pool, uid, priority DESC, max(newest_first, 1) DESC) WHERE waits_for = 3;"
    "ALTER TABLE jobs ADD COLUMN paused INTEGER;"
    "ALTER TABLE jobs ADD COLUMN merge_output INTEGER;"
    "ALTER TABLE jobs ADD COLUMN after_kinds INTEGER;"
    "ALTER TABLE jobs ADD COLUMN has_past_settings INTEGER;"
    "ALTER TABLE jobs ADD COLUMN retry_at INTEGER;"
    "ALTER TABLE edges ADD COLUMN kinds INTEGER NOT NULL DEFAULT 1;"
    /* What the attempts up to this one ran with, where an update has changed that since. */
    "CREATE TABLE past_settings(job INTEGER, attempt INTEGER, command TEXT, argv BLOB, output_limit INTEGER, PRIMARY "
    "KEY(job, attempt));"
    "CREATE TABLE short_outputs(job INTEGER, attempt INTEGER, stream INTEGER, data BLOB NOT NULL,"
    " PRIMARY KEY(job, attempt, stream));"
    "CREATE TABLE batch_settings(label TEXT, uid INTEGER, max_running INTEGER, start_interval INTEGER,"
    " fail_fast INTEGER, PRIMARY KEY(label, uid)) WITHOUT ROWID;"
    "CREATE TABLE leads(lead INTEGER, job INTEGER, PRIMARY KEY(lead, job)) WITHOUT ROWID;"
    "CREATE TABLE schedule_inputs(schedule INTEGER PRIMARY KEY, input TEXT NOT NULL);"
    "ALTER TABLE blob_uses ADD COLUMN payer INTEGER;"
    "ALTER TABLE batch_spans ADD COLUMN uid INTEGER;"
    "CREATE INDEX batch_spans_by_user ON batch_spans(uid) WHERE uid IS NOT NULL;"
    "ALTER TABLE last_boot ADD COLUMN clock_boot TEXT;"
    "ALTER TABLE last_boot ADD COLUMN clock_offset INTEGER;"
    "ALTER TABLE schedules ADD COLUMN fault TEXT;"
    "ALTER TABLE schedules ADD COLUMN last_run_time INTEGER;"
    "ALTER TABLE schedules ADD COLUMN failures INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE schedules ADD COLUMN untold_failures INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE schedules ADD COLUMN failure_told_at INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE schedules ADD COLUMN untold_misses INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE schedules ADD COLUMN miss_told_at INTEGER NOT NULL DEFAULT 0;"
    "UPDATE schedules SET failures = coalesce(last_state > 3, 0),"
    " last_run_time = (SELECT max(0, finished_at - started_at) FROM jobs WHERE id = last_job AND state < 9);"
    "CREATE INDEX schedules_by_user ON schedules(uid, origin);"
    "ALTER TABLE schedules ADD COLUMN last_missed_at INTEGER;"
    /* With IN, SQLite would build a table of the three states for each statement that writes a job. */
    "CREATE INDEX failures_by_end ON jobs(finished_at) WHERE state = 4 OR state = 5 OR state = 9;"
    "CREATE INDEX failures_by_user ON jobs(uid, finished_at) WHERE state = 4 OR state = 5 OR state = 9;"
    /* What a job that is a notice is about. */
    "CREATE TABLE notices(job INTEGER PRIMARY KEY, subject INTEGER, mailed_attempt INTEGER, schedule INTEGER,"
    " uid INTEGER NOT NULL, batch TEXT, event TEXT NOT NULL, pool TEXT NOT NULL, target TEXT NOT NULL);"
    "CREATE INDEX notices_by_subject ON notices(subject) WHERE subject IS NOT NULL;"
    "CREATE INDEX notices_by_schedule ON notices(schedule, uid) WHERE schedule IS NOT NULL;"
    "CREATE INDEX notices_by_batch ON notices(batch, uid) WHERE batch IS NOT NULL;"
    "CREATE TABLE batch_watches(label TEXT, uid INTEGER, first_job INTEGER, awaited INTEGER, is_open INTEGER,"
    " has_failed INTEGER, notify BLOB NOT NULL, notify_on BLOB, PRIMARY KEY(label, uid));"
    "CREATE INDEX batch_watches_by_job ON batch_watches(awaited) WHERE awaited IS NOT NULL;"
    /* The jobs of a round that have left the history before its end. */
    "CREATE TABLE batch_removals(label TEXT, uid INTEGER, state INTEGER, count INTEGER NOT NULL, unneeded INTEGER NOT "
    "NULL,"
    " PRIMARY KEY(label, uid, state)) WITHOUT ROWID;"
    /* Such a name lacks the first 27 letters of its file's. */
    "UPDATE schedules SET name = substr(file, length(rtrim(file, replace(file, '/', ''))) + 1, 27) || name"
    " WHERE name LIKE '-%';",
};
