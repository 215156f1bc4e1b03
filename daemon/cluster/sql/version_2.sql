-- From version 1 of the tables to version 2.

-- A key would stop every run of a schedule but the first.
UPDATE schedules SET job = job - 'key';
ALTER TABLE schedules
    ADD failures bigint NOT NULL DEFAULT 0,   -- in a row
    ADD untold jsonb NOT NULL DEFAULT '{}';   -- by event: its `count` since the last notice, and when that was `toldAt`

ALTER TABLE cluster ADD notice_given_up_at timestamptz;
ALTER TABLE lanes RENAME TO pool_users;
ALTER TYPE change ADD ATTRIBUTE text_bytes bigint;

ALTER TABLE jobs
    ADD lane uuid,                            -- the same for all jobs that only their order and locks tell apart
    ADD lock_set uuid,
    ADD place bigint,                         -- the lowest starts first
    ADD retry_at timestamptz,                 -- a time that was set after it had ended
    ADD text_bytes integer NOT NULL DEFAULT 0, -- which its user is charged for
    ADD paused boolean NOT NULL DEFAULT false,
    ADD is_unneeded boolean NOT NULL DEFAULT false,
    ADD had_failed boolean NOT NULL DEFAULT false, -- in its last round
    ADD held jsonb,                           -- what its claim takes of its node
    ADD granted jsonb;                        -- while it runs

-- An ended job gets these when it is retried.
UPDATE jobs SET lane = encode(substr(sha256(convert_to(owner || (spec->'batch' IS NULL) || coalesce(spec->>'batch', ''),
        'UTF8')), 1, 16), 'hex')::uuid,
    place = ((100 - priority)::bigint << 54) + (1::bigint << 53) + id
WHERE ended_at IS NULL;
DROP INDEX jobs_in_line, jobs_by_end;
CREATE INDEX jobs_in_line ON jobs(pool, lane, place) WHERE state = 'queued';
CREATE INDEX jobs_by_locks ON jobs(lane, lock_set, place) WHERE state = 'queued' AND lock_set IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs(owner, ended_at, id) WHERE ended_at IS NOT NULL;
CREATE INDEX failures_by_end ON jobs(owner, ended_at, id) WHERE state IN ('failed', 'timedOut', 'interrupted');
CREATE INDEX jobs_with_leftovers ON jobs(id) WHERE result->'leftoversKilled' > '0';
CREATE SEQUENCE leads;                        -- one for each `first`

-- An edge stays for as long as its child. `kinds` are the bits of after_kind in proto/job_spec.h. A parent below 0
-- stands for the edges of that kind which have yet to be stored.
CREATE TYPE edge_state AS ENUM ('met', 'triggered', 'pending', 'broken');
ALTER TABLE edges ADD kinds integer NOT NULL DEFAULT 1, ADD state edge_state NOT NULL DEFAULT 'pending';
UPDATE edges SET state = 'broken' WHERE NOT EXISTS (SELECT FROM jobs WHERE id = parent AND ended_at IS NULL OFFSET 0);
INSERT INTO edges SELECT named::bigint, id, 1, 'met' FROM jobs, jsonb_array_elements(spec->'after') named
ON CONFLICT DO NOTHING;
DROP INDEX edges_by_child;
CREATE INDEX edges_by_child ON edges(child, state, parent);

-- What is left of a request; see steps.sql. `request` is its token in hex, or empty if nobody waits for it.
ALTER TABLE tokens ADD request jsonb;
CREATE INDEX unanswered_tokens ON tokens(used_at) WHERE request IS NOT NULL;
CREATE TABLE intents(
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    request word NOT NULL,
    action word NOT NULL,
    details jsonb NOT NULL,
    ids int8multirange NOT NULL,              -- the jobs that it keeps in the history
    cursor bigint,
    is_done boolean NOT NULL DEFAULT false
);
CREATE INDEX intents_by_request ON intents(request, id);
CREATE TABLE parts(intent bigint, number bigint, ids int8multirange, jobs jsonb, outcomes jsonb NOT NULL DEFAULT '[]',
                   is_done boolean NOT NULL DEFAULT false, PRIMARY KEY (intent, is_done, number));
CREATE TABLE spreads(parent bigint PRIMARY KEY, request word NOT NULL, cursor bigint NOT NULL);
CREATE INDEX spreads_by_request ON spreads(request, parent);

DROP INDEX named_spans;
CREATE INDEX named_spans ON spans(owner, first) WHERE batch IS NOT NULL;

-- Only a batch that has settings has a row.
CREATE TABLE batches(
    key uuid PRIMARY KEY,
    name word NOT NULL,                       -- as in spans
    owner word NOT NULL,
    settings jsonb NOT NULL DEFAULT '{}',
    starting_job bigint,                      -- under startInterval, the one that is claimed and has yet to start
    started_at timestamptz,
    -- For its notice: the jobs from first_job up to awaited have ended, and are in the tally.
    first_job bigint NOT NULL DEFAULT 0,
    awaited bigint,
    tally jsonb NOT NULL DEFAULT '{}',
    has_failed boolean NOT NULL DEFAULT false,
    is_open boolean NOT NULL DEFAULT false,
    look_for word                             -- the request that has yet to look at it
);
CREATE INDEX batches_by_name ON batches(name);
CREATE INDEX batches_by_start ON batches(starting_job) WHERE starting_job IS NOT NULL;
CREATE INDEX batches_by_look ON batches(look_for) WHERE look_for IS NOT NULL;

-- The locks, and the places in a batch's limit, that claims have. Those of a lost node outlast their claims.
CREATE TABLE holdings(key uuid, slot integer, job bigint NOT NULL, fence bigint NOT NULL, node word NOT NULL,
                      is_lost boolean NOT NULL DEFAULT false, PRIMARY KEY (key, slot));
CREATE INDEX holdings_by_job ON holdings(job);
CREATE INDEX lost_holdings ON holdings(node) WHERE is_lost;

-- What each job of the pool for notices is about.
CREATE TABLE notices(job bigint PRIMARY KEY, subject bigint, schedule bigint, batch uuid);
CREATE INDEX notices_by_subject ON notices(subject) WHERE subject IS NOT NULL;
CREATE INDEX notices_by_schedule ON notices(schedule, job) WHERE schedule IS NOT NULL;
CREATE INDEX notices_by_batch ON notices(batch, job) WHERE batch IS NOT NULL;

-- The waits of running jobs.
CREATE TABLE waits(id word PRIMARY KEY, node word NOT NULL, caller bigint NOT NULL, ids int8multirange NOT NULL,
                   watched bigint NOT NULL, renewed_at timestamptz NOT NULL);

-- Removed jobs whose output has yet to go.
CREATE TABLE trash(job bigint PRIMARY KEY);

ALTER TABLE nodes
    ADD about jsonb NOT NULL DEFAULT '{}',    -- its labels, resources and limits, from node_report.c
    ADD protected jsonb NOT NULL DEFAULT '{}', -- by pool: the `id` of a job that was passed here, and `since` when
    ADD turns jsonb NOT NULL DEFAULT '{}';    -- by user: when they last started a job here

CREATE TYPE lane_head AS (pool word, lane uuid, owner word, id bigint, priority smallint, place bigint, needs jsonb,
                          has_own_needs boolean, has_gate boolean);

-- A schedule keeps its job's parents as the agent gives them; see dependencies.sql.
UPDATE schedules SET job = job || jsonb_build_object('links', jsonb_build_array(jsonb_build_object('kind', 1,
    'field', 'after', 'ids', (SELECT range_agg(int8range(parent::bigint, parent::bigint + 1))::text
        FROM jsonb_array_elements(job->'after') parent))))
WHERE job->'after' <> '[]';
