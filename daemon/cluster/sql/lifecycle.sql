-- How jobs wait, end, are cancelled and come back. The caller holds the lock.

CREATE FUNCTION state_before_start(parents text, ready_at timestamptz, paused boolean) RETURNS job_state
LANGUAGE sql AS $$
    SELECT CASE WHEN parents IN ('broken', 'unneeded') THEN 'skipped'
        WHEN parents = 'pending' OR ready_at > clock_timestamp() OR paused THEN 'waiting' ELSE 'queued' END::job_state
$$;

-- The high bits of a place are the priority's. `first` gives a job low bits below those of any id.
CREATE FUNCTION place_of(priority integer, rank bigint) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT ((100 - priority)::bigint << 54) + (1::bigint << 53) + rank
$$;

CREATE FUNCTION rank_of(place bigint) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT (place & ((1::bigint << 54) - 1)) - (1::bigint << 53)
$$;

CREATE FUNCTION lane_of(spec jsonb, owner text) RETURNS uuid LANGUAGE sql STABLE AS $$
    SELECT fingerprint(jsonb_build_array(spec->'pool', spec->'needs', spec->'on', spec->'batch', spec ? 'locks'), owner)
$$;

-- Whether it is for a cancel that is still at work, and must not start meanwhile.
CREATE FUNCTION is_doomed(job jobs, only_by_large boolean DEFAULT false) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM intents WHERE action = 'cancel' AND NOT is_done AND flag(details, 'newestFirst')
        AND (flag(details, 'isLarge') OR NOT only_by_large) AND coalesce(job.id < cursor, true) AND ids @> job.id
            AND is_to_be_cancelled(job, details));
END $$;

-- What follows when these jobs have ended or come back. Only one who holds the lock alone may call it.
CREATE FUNCTION settle(ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    job jobs;
BEGIN
    IF ids IS NULL THEN
        RETURN;
    END IF;
    PERFORM start_spreads(ids);
    FOR job IN SELECT * FROM jobs_of(ids) WHERE ended_at IS NOT NULL AND (schedule IS NOT NULL OR spec ? 'notify')
        ORDER BY id LOOP
        IF job.schedule IS NOT NULL THEN
            PERFORM note_ended_run(job);
        ELSE
            PERFORM tell_of_job(job, CASE WHEN NOT is_success(job) THEN 'failure'
                WHEN job.had_failed THEN 'recovery' ELSE 'success' END, '{}');
        END IF;
    END LOOP;
    PERFORM note_changes_in_batches(ids);
    PERFORM count_given_up(ids);
END $$;

CREATE FUNCTION is_success(job jobs) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT job.state = 'succeeded' OR job.is_unneeded
$$;

-- Puts jobs that are due to run, and do not, where their parents, time and pause say. One that has started in this
-- round is past its parents.
CREATE FUNCTION place_jobs(ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    turned bigint[];
BEGIN
    IF cardinality(ids) = 0 THEN
        RETURN;
    END IF;
    WITH judged AS MATERIALIZED (
        SELECT id, ended_at IS NOT NULL AS was_ended, parents,
            CASE WHEN ended_at IS NULL AND is_doomed(job, true) THEN 'cancelled'
                ELSE state_before_start(parents, ready_at, paused) END AS next
        FROM jobs_of(ids) job, LATERAL (SELECT CASE WHEN attempt > attempts_before AND NOT is_blocked THEN 'met'
            ELSE parents_of(id, spec) END AS parents OFFSET 0) summed
    ), changed AS (
        UPDATE jobs SET state = next, is_blocked = parents = 'pending', result = NULL,
            is_unneeded = next = 'skipped' AND parents = 'unneeded',
            paused = paused AND next <> 'cancelled',
            ready_at = CASE WHEN ready_at > moment THEN ready_at END,
            queued_at = CASE WHEN state::text = 'queued' THEN queued_at ELSE moment END,
            ended_at = CASE WHEN next >= 'succeeded' THEN moment END,
            lane = lane_of(spec, owner), lock_set = fingerprint(spec->'locks', owner),
            place = place_of(priority, CASE WHEN was_ended THEN jobs.id ELSE rank_of(place) END)
        FROM judged WHERE jobs.id = judged.id AND jobs.id = ANY (ids)
    )
    SELECT array_agg(id) INTO turned FROM judged WHERE was_ended OR next >= 'succeeded';
    PERFORM settle(turned);
END $$;

CREATE FUNCTION observe(pool text, owner text, what text, took interval, bounds jsonb) RETURNS tallies[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY[(pool, owner, what || ' sum', NULL, extract(epoch FROM took) * 1000)::tallies,
        (pool, owner, what || ' ' || width_bucket(extract(epoch FROM took) - 1e-9,
            translate(bounds::text, '[]', '{}')::numeric[]), NULL, 1)::tallies]
$$;

-- Each of `results` has a claim's `id`, `fence` and `node`. One without a `result` never started. With a `delay` in
-- milliseconds, another attempt follows. One whose claim no longer stands changes nothing. Returns the jobs that ended.
CREATE FUNCTION end_claims(results jsonb, bounds jsonb, are_lost boolean) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := ARRAY(SELECT (given->'id')::bigint FROM jsonb_array_elements(results) given);
    moment timestamptz := clock_timestamp();
    amounts tallies[];
    freed bigint[];
    ended bigint[];
BEGIN
    WITH valid AS MATERIALIZED (
        SELECT given.*, job.attempt, job.pool, job.owner, job.claimed_at - job.queued_at AS waited,
        CASE WHEN given.result IS NULL AND job.cancel_requested THEN 'cancelled'
            WHEN given.result IS NOT NULL AND (given.delay IS NULL OR job.cancel_requested)
            THEN (given.result->>'state')::job_state
            WHEN given.delay > 0 OR job.paused THEN 'waiting' ELSE 'queued' END AS next
        FROM jsonb_to_recordset(results) given(id bigint, fence bigint, node text, result jsonb, delay bigint),
        LATERAL (SELECT * FROM jobs WHERE id = given.id OFFSET 0) job
        WHERE job.state = 'running' AND job.fence = given.fence AND job.node = given.node
    ), archived AS (
        INSERT INTO earlier_attempts SELECT id, attempt, result FROM valid
        WHERE result IS NOT NULL AND next < 'succeeded'
    ), outdated AS (
        DELETE FROM outputs WHERE job = ANY (ARRAY(SELECT id FROM valid)) AND stream ^@ 'newest'
    ), changed AS (
        UPDATE jobs SET state = next, local_id = NULL, signals = NULL, held = NULL, granted = NULL,
        attempt = jobs.attempt - (valid.result IS NULL)::integer,
        paused = paused AND next < 'succeeded',
        result = CASE WHEN next >= 'succeeded' THEN valid.result END,
        ended_at = CASE WHEN next >= 'succeeded' THEN moment END,
        ready_at = moment + nullif(delay, 0) * interval '1 ms',
        queued_at = CASE WHEN valid.result IS NULL THEN queued_at ELSE moment END,
        bytes = bytes + (SELECT coalesce(sum(length(data)), 0) FROM outputs
            WHERE job = jobs.id AND attempt = jobs.attempt AND NOT stream ^@ 'newest')
        FROM valid WHERE jobs.id = valid.id AND jobs.id = ANY (ids)
    )
    SELECT (SELECT array_agg(seen) FROM valid,
            unnest(observe(pool, owner, 'queueWait', waited, bounds) ||
                observe(pool, owner, 'runTime',
                    (result->>'finishedAt')::timestamptz - (result->>'startedAt')::timestamptz, bounds)) seen
            WHERE result->>'state' <> 'interrupted' AND seen.measure IS NOT NULL),
        array_agg(id), array_agg(id) FILTER (WHERE next >= 'succeeded')
    INTO amounts, freed, ended FROM valid;
    PERFORM add_to_tallies(amounts);
    PERFORM release_holdings(freed, are_lost);
    RETURN ended;
END $$;

-- `manner` may name the only `owner` or `parent`, spare the running jobs (`unstarted`), and spare those that are there
-- for the case of a failure (`sparesCleanUps`).
CREATE FUNCTION is_to_be_cancelled(job jobs, manner jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT job.state < 'succeeded' AND coalesce(job.owner = manner->>'owner', true)
        AND (NOT manner ? 'parent' OR job.spec->'parent' IS NOT DISTINCT FROM manner->'parent')
        AND NOT (flag(manner, 'unstarted') AND job.state = 'running')
        AND NOT (flag(manner, 'sparesCleanUps') AND job.spec ?| '{afterAny,afterFailure}')
$$;

CREATE FUNCTION cancel_jobs(ids bigint[], manner jsonb DEFAULT '{}') RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    cancelled bigint[];
    stopped record;
BEGIN
    ids := ARRAY(SELECT id FROM jobs_of(ids) job WHERE is_to_be_cancelled(job, manner));
    WITH changed AS (UPDATE jobs SET state = 'cancelled', ended_at = clock_timestamp(), paused = false
        WHERE id = ANY (ids) AND state::text <> 'running' RETURNING id)
    SELECT array_agg(id) INTO cancelled FROM changed;
    FOR stopped IN UPDATE jobs SET cancel_requested = true
        WHERE id = ANY (ids) AND state::text = 'running' AND NOT cancel_requested RETURNING id, node LOOP
        PERFORM announce('node ' || stopped.node);
        PERFORM cancel_awaited_children(stopped.id);
    END LOOP;
    PERFORM settle(cancelled);
END $$;

-- Newest first, so that a child is cancelled and not skipped. The jobs that run need not wait for their turn.
CREATE FUNCTION cancel_set(ids int8multirange, manner jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    is_large boolean := count_ids(ids) > 250;
BEGIN
    PERFORM defer('cancel', manner || jsonb_build_object('newestFirst', true, 'isLarge', is_large), ids);
    IF is_large AND NOT flag(manner, 'unstarted') THEN
        PERFORM lock_alone();
        PERFORM cancel_jobs(ARRAY(SELECT id FROM running_jobs() WHERE ids @> id), manner);
    END IF;
END $$;

CREATE FUNCTION obstacle_among_parents(job jobs) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    parents text := parents_of(job.id, job.spec);
    broken bigint := CASE WHEN parents = 'broken' THEN first_parent(job.id, 'broken') END;
BEGIN
    RETURN refusal('conflict', CASE parents WHEN 'unneeded' THEN format(phrase('RUNS_ONLY_AFTER_FAILURE'), job.id)
        WHEN 'broken' THEN format(phrase('NEEDS_FAILED_JOB'), job.id, broken,
            phrase(coalesce((SELECT CASE WHEN is_unneeded THEN 'PARENT_IS_UNNEEDED' ELSE 'RETRY_PARENT' END
                FROM jobs WHERE id = broken), 'PARENT_IS_GONE'))) END);
END $$;

-- Why each of these ended jobs cannot have a new round, if those before it get theirs; null if it can.
CREATE FUNCTION obstacles_to_reopening(ids bigint[]) RETURNS TABLE (id bigint, obstacle jsonb)
LANGUAGE plpgsql AS $$
DECLARE
    known text[] := ARRAY(SELECT pool FROM served_pools) || '{notices+}';
    job jobs;
    taken jsonb := '{}';
    rooms jsonb := '{}';
BEGIN
    FOR job IN SELECT * FROM jobs_of(ids) one ORDER BY one.id LOOP
        id := job.id;
        obstacle := CASE WHEN job.pool <> ALL (known) THEN refusal('notFound', no_such_pool(job.pool))
            ELSE obstacle_among_parents(job) END;
        IF obstacle IS NULL AND job.unique_hash IS NOT NULL THEN
            SELECT refusal('conflict', format(phrase('NOW_HOLDS_KEY'), other, job.id)) INTO obstacle
            FROM coalesce((taken->>job.unique_hash::text)::bigint,
                (SELECT jobs.id FROM jobs WHERE unique_hash = job.unique_hash AND ended_at IS NULL)) other
            WHERE other IS NOT NULL;
        END IF;
        IF obstacle IS NULL THEN
            rooms := CASE WHEN rooms ? job.owner THEN rooms
                ELSE rooms || jsonb_build_object(job.owner, room_for_jobs(job.owner)) END;
            obstacle := CASE WHEN (rooms->>job.owner)::bigint <= 0
                THEN too_many_jobs(job.owner, (rooms->>job.owner)::bigint) END;
        END IF;
        IF obstacle IS NULL THEN
            rooms := rooms || jsonb_build_object(job.owner, (rooms->>job.owner)::bigint - 1);
            taken := taken || member(job.unique_hash::text, CASE WHEN job.unique_hash IS NOT NULL
                THEN to_jsonb(id) END);
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

-- A job that is retried by name keeps only a time that was set after its end.
CREATE FUNCTION reopen(ids bigint[], are_named boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(ids) = 0 THEN
        RETURN;
    END IF;
    INSERT INTO earlier_attempts SELECT id, attempt, result FROM jobs_of(ids) WHERE result IS NOT NULL;
    UPDATE jobs SET attempts_before = attempt, cancel_requested = false, had_failed = NOT is_success(jobs),
        ready_at = CASE WHEN are_named THEN retry_at ELSE ready_at END
    WHERE id = ANY (ids);
    PERFORM place_jobs(ids);
END $$;
