-- From version 1 of the tables to version 2.

-- A key would stop every run of a schedule but the first.
UPDATE schedules SET job = job - 'key';

-- So that a tally need not read each result.
CREATE INDEX jobs_with_leftovers ON jobs(id) WHERE result->'leftoversKilled' > '0';

-- These have other names or parameters now.
DROP FUNCTION IF EXISTS trade, announce, join_cluster, lapsed_claims, expire;
