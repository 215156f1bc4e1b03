-- How jobs end, are cancelled and come back. The caller holds the lock.

-- For a job that has not ended and does not run.
CREATE OR REPLACE FUNCTION state_before_start(is_blocked boolean, ready_at timestamptz) RETURNS job_state
LANGUAGE sql AS $$
    SELECT CASE WHEN is_blocked OR ready_at > clock_timestamp() THEN 'waiting' ELSE 'queued' END::job_state
$$;

-- Tells the jobs that depend on these, as far as they have ended.
CREATE OR REPLACE FUNCTION settle(ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    good bigint[];
    bad bigint[];
    children bigint[];
BEGIN
    IF NOT EXISTS (SELECT FROM edges WHERE parent = ANY (ids)) THEN
        RETURN;
    END IF;
    SELECT array_agg(id) FILTER (WHERE state = 'succeeded'), array_agg(id) FILTER (WHERE state > 'succeeded')
    INTO good, bad FROM jobs WHERE id = ANY (ids);

    WITH met AS (DELETE FROM edges WHERE parent = ANY (good) RETURNING parent, child),
        kept AS (INSERT INTO met_edges SELECT * FROM met)
    SELECT array_agg(child) INTO children FROM met;
    UPDATE jobs SET is_blocked = false, queued_at = clock_timestamp(),
        state = CASE WHEN state = 'waiting' THEN state_before_start(false, ready_at) ELSE state END
    WHERE id = ANY (children) AND is_blocked AND NOT EXISTS (SELECT FROM edges WHERE child = id OFFSET 0);

    WITH RECURSIVE doomed(id) AS (
        SELECT unnest(bad)
        UNION SELECT child FROM doomed, LATERAL (SELECT child FROM edges WHERE parent = doomed.id OFFSET 0) edge
        WHERE (SELECT state = 'waiting' AND is_blocked FROM jobs WHERE jobs.id = child))
    SELECT array_agg(id) INTO children FROM doomed;
    UPDATE jobs SET state = 'skipped', ended_at = clock_timestamp()
    WHERE id = ANY (children) AND state::text = 'waiting';
END $$;

CREATE OR REPLACE FUNCTION observe(pool text, owner text, what text, took interval, bounds jsonb) RETURNS tallies[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY[(pool, owner, what || ' sum', NULL, extract(epoch FROM took) * 1000)::tallies,
        (pool, owner, what || ' ' || width_bucket(extract(epoch FROM took) - 1e-9,
            translate(bounds::text, '[]', '{}')::numeric[]), NULL, 1)::tallies]
$$;

-- Each of `results` has a claim's `id`, `fence` and `node`. One without a `result` never started. With a `delay` in
-- milliseconds, another attempt follows. One whose claim no longer stands changes nothing.
CREATE OR REPLACE FUNCTION end_claims(results jsonb, bounds jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := ARRAY(SELECT (given->'id')::bigint FROM jsonb_array_elements(results) given);
    moment timestamptz := clock_timestamp();
    amounts tallies[];
BEGIN
    WITH valid AS MATERIALIZED (
        SELECT given.*, job.attempt, job.pool, job.owner, job.claimed_at - job.queued_at AS waited,
        CASE WHEN given.result IS NULL
            THEN CASE WHEN job.cancel_requested THEN 'cancelled' ELSE 'queued' END::job_state
            WHEN given.delay IS NULL OR job.cancel_requested THEN (given.result->>'state')::job_state
            WHEN given.delay = 0 THEN 'queued' ELSE 'waiting' END AS next
        FROM jsonb_to_recordset(results) given(id bigint, fence bigint, node text, result jsonb, delay bigint),
        LATERAL (SELECT * FROM jobs WHERE id = given.id OFFSET 0) job
        WHERE job.state = 'running' AND job.fence = given.fence AND job.node = given.node
    ), archived AS (
        INSERT INTO earlier_attempts SELECT id, attempt, result FROM valid
        WHERE result IS NOT NULL AND next < 'succeeded'
    ), changed AS (
        UPDATE jobs SET state = next, local_id = NULL, signals = NULL,
        attempt = jobs.attempt - (valid.result IS NULL)::integer,
        result = CASE WHEN next >= 'succeeded' THEN valid.result END,
        ended_at = CASE WHEN next >= 'succeeded' THEN moment END,
        ready_at = moment + delay * interval '1 ms',
        queued_at = CASE WHEN valid.result IS NULL THEN queued_at ELSE moment END,
        bytes = bytes + (SELECT coalesce(sum(length(data)), 0) FROM outputs
            WHERE job = jobs.id AND attempt = jobs.attempt)
        FROM valid WHERE jobs.id = valid.id AND jobs.id = ANY (ids)
    )
    SELECT array_agg(seen) INTO amounts FROM valid,
        unnest(observe(pool, owner, 'queueWait', waited, bounds) ||
            observe(pool, owner, 'runTime',
                (result->>'finishedAt')::timestamptz - (result->>'startedAt')::timestamptz, bounds)) seen
    WHERE result->>'state' <> 'interrupted' AND seen.measure IS NOT NULL;
    PERFORM add_to_tallies(amounts);
    PERFORM settle(ids);
END $$;

CREATE OR REPLACE FUNCTION cancel_jobs(ids bigint[], spares_running boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    runs_on text;
BEGIN
    UPDATE jobs SET state = 'cancelled', ended_at = clock_timestamp()
    WHERE id = ANY (ids) AND state::text IN ('waiting', 'queued');
    FOR runs_on IN UPDATE jobs SET cancel_requested = true
        WHERE id = ANY (ids) AND state::text = 'running' AND NOT spares_running RETURNING node LOOP
        PERFORM announce('node ' || runs_on);
    END LOOP;
    PERFORM settle(ids);
END $$;

-- Why an ended job cannot have a new round; null if it can.
CREATE OR REPLACE FUNCTION obstacle_to_retry(job jobs) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    other bigint;
    its_state job_state;
BEGIN
    IF job.pool <> 'default' AND NOT EXISTS (SELECT FROM served_pools WHERE pool = job.pool) THEN
        RETURN no_such_pool(job.pool);
    END IF;
    SELECT parent, state INTO other, its_state
    FROM edges LEFT JOIN LATERAL (SELECT state FROM jobs WHERE id = parent OFFSET 0) needed ON true
    WHERE child = job.id AND coalesce(state > 'succeeded', true) LIMIT 1;
    IF FOUND THEN
        RETURN format('job %s needs job %s, which did not succeed%s', job.id, other,
            CASE WHEN its_state IS NULL THEN ' and is no longer kept; submit it anew'
                ELSE '; retry that one' END);
    END IF;
    other := (SELECT id FROM jobs WHERE unique_hash = job.unique_hash AND ended_at IS NULL);
    RETURN 'job ' || other || ' now holds the unique value of job ' || job.id;
END $$;

CREATE OR REPLACE FUNCTION reopen(job jobs) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    children bigint[];
    needs_others boolean := EXISTS (SELECT FROM edges WHERE child = job.id OFFSET 0);
BEGIN
    INSERT INTO earlier_attempts SELECT job.id, job.attempt, job.result WHERE job.result IS NOT NULL;
    UPDATE jobs SET state = state_before_start(needs_others, job.ready_at), is_blocked = needs_others,
        ready_at = job.ready_at,
        queued_at = clock_timestamp(), ended_at = NULL, result = NULL, attempts_before = attempt,
        cancel_requested = false
    WHERE id = job.id;
    IF job.state <> 'succeeded' THEN
        RETURN;
    END IF;
    -- Its children need its new result, unless they have started.
    WITH unmet AS (DELETE FROM met_edges WHERE parent = job.id RETURNING parent, child),
        kept AS (INSERT INTO edges SELECT * FROM unmet)
    SELECT array_agg(child) INTO children FROM unmet;
    UPDATE jobs SET state = 'waiting', is_blocked = true
    WHERE id = ANY (children) AND state::text IN ('waiting', 'queued') AND attempt = attempts_before;
END $$;

-- Those of these jobs that have ended, and all that were skipped for them. Parents come first, as their ids are lower.
CREATE OR REPLACE FUNCTION candidates_for_retry(ids int8multirange) RETURNS bigint[] LANGUAGE sql AS $$
    WITH RECURSIVE reached(id) AS (
        SELECT id FROM jobs_in(ids) WHERE state >= 'succeeded'
        UNION SELECT child FROM reached, LATERAL (SELECT child FROM edges WHERE parent = reached.id OFFSET 0) edge
        WHERE (SELECT state FROM jobs WHERE jobs.id = child) = 'skipped')
    SELECT ARRAY(SELECT id FROM reached ORDER BY id)
$$;

-- `mostJobs` is absent for the node's owner.
CREATE OR REPLACE FUNCTION check_quota(request jsonb) RETURNS void LANGUAGE sql AS $$
    SELECT refuse('rejected',
        format('you would have %s unfinished jobs, and maxJobsPerUser is %s; wait for some, or cancel them',
            sum(amount), request->'mostJobs'))
    FROM tallies WHERE request ? 'mostJobs' AND owner = request->>'asker'
        AND measure IN ('waiting', 'queued', 'running')
    HAVING sum(amount) > (request->'mostJobs')::bigint
$$;

CREATE OR REPLACE FUNCTION op_cancel(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_alone();
    PERFORM op_tally(request);
    PERFORM cancel_jobs(ARRAY(SELECT id FROM jobs_in((request->>'ids')::int8multirange) WHERE state < 'succeeded'),
        request->'unstarted' IS NOT DISTINCT FROM 'true');
    RETURN CASE WHEN request ? 'id' THEN reply_with_job(request) ELSE op_tally(request) END;
END $$;

CREATE OR REPLACE FUNCTION op_retry(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    ids int8multirange := request->>'ids';
    job jobs;
    wanted bigint;
    obstacle text;
    retried int8range[];
    refused jsonb[] := '{}';
BEGIN
    IF request ? 'id' THEN
        job := require_job(request);
        IF job.state < 'succeeded' THEN
            PERFORM refuse('conflict', format('job %s is still %s; only a job that has ended can be retried', job.id,
                job.state));
        END IF;
    END IF;
    PERFORM op_tally(request);
    FOREACH wanted IN ARRAY candidates_for_retry(ids) LOOP
        SELECT * INTO job FROM jobs WHERE id = wanted;
        obstacle := obstacle_to_retry(job);
        IF obstacle IS NULL THEN
            job.ready_at := CASE WHEN NOT ids @> wanted THEN job.ready_at END;
            PERFORM reopen(job);
        END IF;
        CONTINUE WHEN NOT ids @> wanted;
        IF obstacle IS NULL THEN
            retried := retried || int8range(wanted, wanted + 1);
        ELSIF request ? 'id' THEN
            PERFORM refuse('conflict', obstacle);
        ELSE
            refused := refused || jsonb_build_object('id', wanted,
                'error', jsonb_build_object('code', 'conflict', 'message', obstacle));
        END IF;
    END LOOP;
    PERFORM check_quota(request);
    RETURN CASE WHEN request ? 'id' THEN reply_with_job(request)
        ELSE jsonb_build_object('retried', ids_to_json((SELECT range_agg(part) FROM unnest(retried) part)),
            'refused', refused) END;
END $$;

CREATE OR REPLACE FUNCTION op_signal(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    job jobs := require_job(request);
BEGIN
    IF job.state <> 'running' THEN
        PERFORM refuse('conflict', format('job %s is %s; only a running job can get a signal', job.id, job.state));
    END IF;
    UPDATE jobs SET signals = signals || (request->'signal')::integer WHERE id = job.id;
    PERFORM announce('node ' || job.node);
    RETURN reply_with_job(request);
END $$;
