-- Running jobs that wait for others. An agent renews each such wait every second, and asks whether it can ever end.

CREATE VIEW live_waits AS SELECT * FROM waits WHERE renewed_at > clock_timestamp() - interval '5 s'
    AND (SELECT state FROM jobs WHERE id = caller) = 'running';

CREATE FUNCTION is_awaited(job bigint) RETURNS boolean LANGUAGE sql AS $$
    WITH RECURSIVE below(id) AS (SELECT job WHERE EXISTS (SELECT FROM waits)
        UNION SELECT child FROM below, LATERAL (SELECT child FROM edges WHERE parent = id LIMIT 100) edge)
    SELECT EXISTS (SELECT FROM (SELECT id FROM below LIMIT 1000) near, live_waits WHERE ids @> near.id)
$$;

-- A wait watches the last of its jobs. This is the first of them that is queued in the same lane, if that is near.
CREATE FUNCTION first_queued_for(wait waits) RETURNS bigint LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    last jobs := (SELECT jobs FROM jobs WHERE id = wait.watched);
BEGIN
    RETURN (SELECT id FROM (SELECT id FROM jobs WHERE state = 'queued' AND pool = last.pool AND lane = last.lane
        AND place >= place_of(last.priority, lower(wait.ids)) ORDER BY pool, lane, place LIMIT 1000) near
        WHERE wait.ids @> id LIMIT 1);
END $$;

-- For each wait, a job that it waits for, one unfinished job that this needs, and so on.
CREATE FUNCTION next_awaited() RETURNS SETOF bigint LANGUAGE sql AS $$
    WITH RECURSIVE needed(id) AS (
        SELECT coalesce(first_queued_for(waits), watched) FROM waits WHERE id IN (SELECT id FROM live_waits)
        UNION SELECT parent FROM needed,
            LATERAL (SELECT parent FROM edges WHERE child = id AND state = 'pending' LIMIT 1) edge)
    SELECT id FROM needed LIMIT 1000
$$;

-- The caller holds the lock.
CREATE FUNCTION cancel_awaited_children(parent bigint) RETURNS void LANGUAGE sql AS $$
    SELECT cancel_set(ids, jsonb_build_object('parent', parent)) FROM live_waits WHERE caller = parent
$$;

-- Whether the stuck jobs have all the workers there, or what else the job would need.
CREATE FUNCTION is_filled_by(host nodes, job jobs, stuck bigint[]) RETURNS boolean LANGUAGE sql AS $$
    SELECT count(*) FILTER (WHERE pool = job.pool) >= limit_at(host.pools->job.pool, 'workers')
        OR count(*) FILTER (WHERE pool = job.pool AND owner = job.owner) >= limit_at(host.pools->job.pool,
            'maxRunningPerUser')
        OR (job.owner <> host.about->>'user'
            AND count(*) FILTER (WHERE owner = job.owner) >= limit_at(host.about, 'maxWorkersPerUser'))
        OR NOT fits(needs_on(host, job.spec), add_amounts(host.about->'totals', sum_amounts(held), -1))
    FROM jobs_of(stuck) waiter WHERE waiter.node = host.name
$$;

-- For a queued job. A pool that is paused, or has no node at work, waits for a person.
CREATE FUNCTION is_shut_out_by(one jobs, stuck bigint[]) RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM lock_holders(one.spec->'locks', one.owner) WHERE job = ANY (stuck) AND NOT is_lost)
        OR EXISTS (SELECT FROM limited_batch(one) batch WHERE limit_at(settings, 'maxRunning') <=
            (SELECT count(*) FROM holdings WHERE key = batch.key AND job = ANY (stuck) AND NOT is_lost))
        OR (NOT EXISTS (SELECT FROM paused_pools WHERE pool = one.pool)
            AND (SELECT bool_and(is_filled_by(host, one, stuck) IS TRUE) FROM nodes_at_work(one.spec) host) IS TRUE)
$$;

-- Whether the job, or one that it needs, cannot end before one of the stuck jobs does.
CREATE FUNCTION is_held_up(wanted bigint, stuck bigint[]) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (WITH RECURSIVE needed(id) AS (SELECT wanted UNION SELECT parent FROM needed,
            LATERAL (SELECT parent FROM edges WHERE child = id AND state = 'pending' OFFSET 0) edge)
        SELECT FROM (SELECT DISTINCT ON (state, CASE WHEN state = 'running' THEN job.id END, lane, lock_set) job
            FROM needed, jobs_of(ARRAY[needed.id]) job WHERE state IN ('queued', 'running')) kinds
        WHERE CASE WHEN (job).state = 'running' THEN (job).id = ANY (stuck) ELSE is_shut_out_by(job, stuck) END);
END $$;

-- Each waiter counts as stuck until it is shown that it can go on, which the end of any one of its waits may let it.
CREATE FUNCTION is_deadlocked(awaited bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    stuck bigint[] := ARRAY(SELECT DISTINCT caller FROM live_waits
        WHERE NOT (SELECT cancel_requested FROM jobs WHERE id = caller));
    freed bigint;
BEGIN
    WHILE is_held_up(awaited, stuck) LOOP
        SELECT caller INTO freed FROM live_waits WHERE caller = ANY (stuck) AND NOT is_held_up(watched, stuck) LIMIT 1;
        IF NOT FOUND THEN
            RETURN true;
        END IF;
        stuck := array_remove(stuck, freed);
    END LOOP;
    RETURN false;
END $$;

CREATE FUNCTION end_wait(request jsonb) RETURNS jsonb LANGUAGE sql AS $$
    DELETE FROM waits WHERE id = request->>'waitId';
    SELECT '{}'::jsonb
$$;

-- One search at a time, and a wait that fails leaves in the same transaction, so that a deadlock costs only one.
CREATE FUNCTION renew_wait(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO waits SELECT request->>'waitId', request->>'node', id, (request->>'ids')::int8multirange,
        (request->'watched')::bigint, clock_timestamp()
    FROM jobs WHERE id = (request->'caller')::bigint AND state::text = 'running' AND may_see(request, owner)
    ON CONFLICT (id) DO UPDATE SET watched = excluded.watched, renewed_at = excluded.renewed_at;
    IF NOT FOUND OR NOT is_deadlocked((request->'watched')::bigint) THEN
        RETURN '{}';
    END IF;
    PERFORM pg_advisory_xact_lock(1785684580, 4);
    RETURN CASE WHEN is_deadlocked((request->'watched')::bigint) THEN end_wait(request) || '{"isDeadlocked": true}'
        ELSE '{}' END;
END $$;
