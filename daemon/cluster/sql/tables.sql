-- Version 1 of the tables. A later version is a further script; see schema.c.

CREATE TABLE version(number integer NOT NULL);
INSERT INTO version VALUES (0);

-- As in proto/job_state.h. From succeeded on, a job has ended.
CREATE TYPE job_state AS ENUM ('waiting', 'queued', 'running', 'succeeded', 'failed', 'timedOut', 'cancelled',
                               'discarded', 'skipped', 'interrupted');
CREATE DOMAIN word AS text COLLATE "C";

-- One row. Ids come from here and not from a sequence, so that a request's jobs have consecutive ones.
CREATE TABLE cluster(identity text NOT NULL, last_id bigint NOT NULL, created_at timestamptz NOT NULL);
INSERT INTO cluster VALUES (left(gen_random_uuid()::text, 8), 0, now());

CREATE TABLE jobs(
    id bigint PRIMARY KEY,
    span bigint NOT NULL,
    schedule bigint,
    ready_at timestamptz,
    queued_at timestamptz,
    claimed_at timestamptz,
    ended_at timestamptz,
    fence bigint NOT NULL DEFAULT 0,          -- rises with each claim
    local_id bigint,                          -- the claim's job in the node's daemon, once it has lasted a moment
    bytes bigint NOT NULL DEFAULT 0,          -- of kept output
    weight integer NOT NULL,                  -- of spec and secrets, with those of its span
    attempt integer NOT NULL DEFAULT 0,
    attempts_before integer NOT NULL DEFAULT 0, -- its present round of retries
    state job_state NOT NULL,
    priority smallint NOT NULL,
    is_blocked boolean NOT NULL,              -- it has edges
    cancel_requested boolean NOT NULL DEFAULT false,
    pool word NOT NULL,
    owner word NOT NULL,
    node word,
    daemon word,                              -- which state the claim was handed to
    signals integer[],
    name_hash bytea,                          -- the texts can be too long for an index
    key_hash bytea,
    unique_hash bytea,
    spec jsonb NOT NULL,                      -- as it is reported
    secrets jsonb,                            -- its own env and stdin
    result jsonb                              -- of the latest attempt, once that has ended
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000);
CREATE INDEX jobs_by_state ON jobs(pool, owner, state, (-id)); -- an order that the primary key cannot give
CREATE INDEX jobs_in_line ON jobs(pool, owner, priority DESC, id) WHERE state = 'queued';
CREATE INDEX jobs_by_age ON jobs(pool, queued_at) WHERE state = 'queued';
CREATE INDEX jobs_by_node ON jobs(node, fence) WHERE state = 'running';
CREATE INDEX jobs_by_time ON jobs(ready_at) WHERE state = 'waiting' AND NOT is_blocked;
CREATE INDEX jobs_by_end ON jobs(ended_at, id) WHERE ended_at IS NOT NULL;
CREATE INDEX jobs_by_name ON jobs(name_hash, (-id)) WHERE name_hash IS NOT NULL;
CREATE UNIQUE INDEX jobs_by_key ON jobs(key_hash) WHERE key_hash IS NOT NULL;
CREATE UNIQUE INDEX jobs_by_unique ON jobs(unique_hash) WHERE unique_hash IS NOT NULL AND ended_at IS NULL;
CREATE INDEX jobs_by_schedule ON jobs(schedule, (-id)) WHERE schedule IS NOT NULL;
CREATE INDEX unfinished_runs ON jobs(schedule) WHERE schedule IS NOT NULL AND ended_at IS NULL;

-- The jobs of one request, and the env and stdin that they share. Each distinct one of those is stored once.
CREATE TABLE spans(first bigint PRIMARY KEY, last bigint NOT NULL, owner word NOT NULL, batch word, shared bytea);
CREATE INDEX spans_by_batch ON spans(batch, first) WHERE batch IS NOT NULL;
CREATE INDEX named_spans ON spans(first) WHERE batch IS NOT NULL;
CREATE INDEX spans_by_shared ON spans(shared) WHERE shared IS NOT NULL;
CREATE TABLE shared_secrets(hash bytea PRIMARY KEY, secrets jsonb NOT NULL);

CREATE TABLE earlier_attempts(job bigint, attempt integer, result jsonb NOT NULL, PRIMARY KEY (job, attempt));

-- An edge goes when its parent succeeds.
CREATE TABLE edges(parent bigint, child bigint, PRIMARY KEY (parent, child));
CREATE INDEX edges_by_child ON edges(child);

CREATE TABLE outputs(job bigint, attempt integer, stream word, start bigint, data bytea NOT NULL,
                     PRIMARY KEY (job, attempt, stream, start));

-- Who has ever had jobs in which pool.
CREATE TABLE lanes(pool word, owner word, PRIMARY KEY (pool, owner));
CREATE TABLE paused_pools(pool word PRIMARY KEY);

-- Counts, so that none needs a scan of the jobs. Each writer has its own shard, and never waits for another.
CREATE TABLE tallies(pool word, owner word, measure word, shard bigint, amount bigint NOT NULL,
                     PRIMARY KEY (pool, owner, measure, shard)) WITH (fillfactor = 30);

CREATE TYPE change AS (pool word, owner word, state job_state, jobs bigint, bytes bigint);

CREATE TABLE nodes(
    name word PRIMARY KEY,
    agent text NOT NULL,                      -- new with each start
    place jsonb NOT NULL,                     -- its host, and its daemon's socket
    lease interval NOT NULL,
    heartbeat_at timestamptz NOT NULL,
    draining boolean NOT NULL DEFAULT false,
    allows_root boolean NOT NULL,
    pools jsonb NOT NULL DEFAULT '{}'
) WITH (fillfactor = 30);

-- The jobs that each node's clients need kept.
CREATE TABLE holds(node word PRIMARY KEY, ids int8multirange NOT NULL, renewed_at timestamptz NOT NULL);

CREATE TABLE tokens(hash bytea PRIMARY KEY, used_at timestamptz NOT NULL, reply jsonb NOT NULL);
CREATE INDEX tokens_by_age ON tokens(used_at);

-- Times are in milliseconds, as conf/calendar/timetable.h has them.
CREATE TABLE schedules(
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name word NOT NULL,
    owner word NOT NULL,
    rule jsonb NOT NULL,
    seed bigint NOT NULL,
    jitter bigint NOT NULL,
    job jsonb NOT NULL,
    version bigint NOT NULL DEFAULT 0,        -- rises with each change
    paused boolean NOT NULL DEFAULT false,
    due_at bigint,
    fire_at bigint,                           -- null while it is paused, or waits for a run to end
    missed bigint NOT NULL DEFAULT 0,
    last_run jsonb NOT NULL DEFAULT '{"lastJob": null, "lastState": null, "lastExitCode": null,
                                      "lastFinishedAt": null, "lastSuccessAt": null}',
    UNIQUE (name, owner)
);
CREATE INDEX schedules_by_time ON schedules(fire_at) WHERE fire_at IS NOT NULL;
