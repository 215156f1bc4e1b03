-- From version 1 of the tables to version 2.

-- A key would stop every run of a schedule but the first.
UPDATE schedules SET job = job - 'key';

-- So that a tally need not read each result.
CREATE INDEX jobs_with_leftovers ON jobs(id) WHERE result->'leftoversKilled' > '0';

-- An edge moves here when its parent succeeds, and back when that is retried.
CREATE TABLE met_edges(parent bigint, child bigint, PRIMARY KEY (parent, child));
CREATE INDEX met_edges_by_child ON met_edges(child);
INSERT INTO met_edges
SELECT named::bigint, id FROM jobs, jsonb_array_elements(spec->'after') named
WHERE NOT EXISTS (SELECT FROM edges WHERE parent = named::bigint AND child = id)
ON CONFLICT DO NOTHING;

-- These have other names or parameters now.
DROP FUNCTION IF EXISTS trade, announce, join_cluster, lapsed_claims, expire;
