-- What any node does for the whole cluster: timers, history, and tidying.

CREATE OR REPLACE FUNCTION store_holds(agent jsonb) RETURNS jsonb LANGUAGE sql AS $$
    INSERT INTO holds VALUES (agent->>'node', (agent->>'held')::int8multirange, now())
    ON CONFLICT (node) DO UPDATE SET ids = excluded.ids, renewed_at = excluded.renewed_at;
    SELECT '{}'::jsonb
$$;

-- Those of these ended jobs that no client holds and no unfinished job needs. `held` is what the asking node holds now.
CREATE OR REPLACE FUNCTION removable(ids bigint[], asker jsonb) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    held int8multirange := (asker->>'held')::int8multirange + (
        SELECT coalesce(range_agg(part), '{}') FROM holds, unnest(holds.ids) part
        WHERE node <> asker->>'node' AND renewed_at > now() - interval '2 min');
BEGIN
    RETURN ARRAY(SELECT wanted FROM unnest(ids) wanted WHERE NOT held @> wanted AND NOT EXISTS (
        SELECT FROM edges WHERE parent = wanted AND (SELECT ended_at FROM jobs WHERE id = child) IS NULL OFFSET 0));
END $$;

-- The caller holds the lock.
CREATE OR REPLACE FUNCTION remove_jobs(ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    touched bigint[];
    unshared bytea[];
BEGIN
    WITH gone AS (DELETE FROM jobs WHERE id = ANY (ids) RETURNING span)
    SELECT array_agg(DISTINCT span) INTO touched FROM gone;
    DELETE FROM earlier_attempts WHERE job = ANY (ids);
    DELETE FROM outputs WHERE job = ANY (ids);
    DELETE FROM edges WHERE child = ANY (ids);
    DELETE FROM met_edges WHERE child = ANY (ids);
    WITH gone AS (DELETE FROM spans WHERE first = ANY (touched)
            AND NOT EXISTS (SELECT FROM jobs WHERE id >= first AND id <= last OFFSET 0) RETURNING shared)
    SELECT array_agg(shared) INTO unshared FROM gone;
    DELETE FROM shared_secrets
    WHERE hash = ANY (unshared) AND NOT EXISTS (SELECT FROM spans WHERE shared = hash OFFSET 0);
END $$;

-- One step of it, which tells from where to go on.
CREATE OR REPLACE FUNCTION op_clean(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    seen bigint[];
    old bigint[];
    doomed bigint[];
BEGIN
    PERFORM lock_alone();
    seen := find_jobs(request || CASE WHEN request ? 'batch' THEN '{"seesAll": false}' ELSE '{}' END::jsonb, 1000);
    old := ARRAY(SELECT id FROM jobs WHERE id = ANY (seen)
            AND coalesce(clock_timestamp() - ended_at >= (request->'olderThan')::float8 * interval '1 s', true));
    doomed := removable(old, request);
    PERFORM remove_jobs(doomed);
    RETURN jsonb_build_object('removed', cardinality(doomed), 'kept', cardinality(old) - cardinality(doomed),
        'before', seen[1000]);
END $$;

-- Up to 1,000 of the oldest jobs that are past a limit, from after the `cursor`. A limit of null is none. A job stays
-- for a few seconds in any case, which gives a client's hold the time to get here.
CREATE OR REPLACE FUNCTION past_limits(limits jsonb, OUT ids bigint[], OUT cursor jsonb)
LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    extra_jobs bigint := (SELECT sum(amount) FROM tallies
        WHERE measure = ANY (enum_range('succeeded'::job_state, NULL)::text[]))
        - (limits->>'jobs')::bigint;
    extra_bytes bigint := (SELECT sum(amount) FROM tallies WHERE measure = 'bytes') - (limits->>'bytes')::bigint;
    job record;
BEGIN
    FOR job IN SELECT id, ended_at, bytes FROM jobs WHERE ended_at < now() - interval '3 s'
        AND (ended_at, id) > (coalesce(limits->'cursor'->>0, '-infinity')::timestamptz,
            coalesce((limits->'cursor'->1)::bigint, 0))
        ORDER BY ended_at, id LIMIT 1000 LOOP
        EXIT WHEN (extra_jobs > 0 OR extra_bytes > 0
                OR now() - job.ended_at > (limits->>'age')::bigint * interval '1 ms') IS NOT TRUE;
        ids := ids || job.id;
        extra_jobs := extra_jobs - 1;
        extra_bytes := extra_bytes - job.bytes;
        cursor := jsonb_build_array(job.ended_at, job.id);
    END LOOP;
END $$;

-- Returns a `cursor` while there may be more to do.
CREATE OR REPLACE FUNCTION prune(limits jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    due record := past_limits(limits);
BEGIN
    IF removable(due.ids, limits) <> '{}' THEN
        PERFORM lock_alone();
        due := past_limits(limits);
        PERFORM remove_jobs(removable(due.ids, limits));
    END IF;
    RETURN jsonb_build_object('cursor', due.cursor);
END $$;

CREATE OR REPLACE FUNCTION tidy(unused jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    merged tallies[];
BEGIN
    DELETE FROM tokens WHERE hash = ANY (ARRAY(SELECT hash FROM tokens WHERE used_at < now() - interval '7 days'
        LIMIT 10000 FOR UPDATE SKIP LOCKED));
    IF (SELECT count(*) - 8 * count(DISTINCT (pool, owner, measure)) FROM tallies) > 100 THEN
        PERFORM lock_alone();
        WITH gone AS (DELETE FROM tallies RETURNING tallies) SELECT array_agg(tallies) INTO merged FROM gone;
        PERFORM add_to_tallies(merged);
    END IF;
    RETURN '{}';
END $$;

-- An agent that freezes while a long reply is on its way would hold the lock for as long as it is frozen.
CREATE OR REPLACE FUNCTION evict(unused jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('evicted', count(pg_terminate_backend(pid)))
    FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND classid = 1785684580 AND objid < 2 AND granted AND datname = current_database()
        AND wait_event_type = 'Client' AND query_start < now() - interval '5 s'
$$;

CREATE OR REPLACE FUNCTION first_ready_at() RETURNS timestamptz LANGUAGE plpgsql SET enable_sort = off AS $$
BEGIN
    RETURN (SELECT ready_at FROM jobs WHERE state = 'waiting' AND NOT is_blocked ORDER BY ready_at LIMIT 1);
END $$;

-- Shows whether nodes can get the lock to renew their leases.
CREATE OR REPLACE FUNCTION pass_lock(unused jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT '{}'::jsonb FROM lock_shared()
$$;

-- Queues the jobs whose time has come. Tells which schedules are due, which claims have lapsed, and when to ask again.
CREATE OR REPLACE FUNCTION tick(agent jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
BEGIN
    IF first_ready_at() <= moment THEN
        PERFORM lock_alone();
        UPDATE jobs SET state = 'queued', queued_at = clock_timestamp() WHERE id = ANY (ARRAY(
            SELECT id FROM jobs WHERE state = 'waiting' AND NOT is_blocked AND ready_at <= moment ORDER BY ready_at
            LIMIT 5000));
    END IF;
    RETURN jsonb_build_object(
        'due', ARRAY(SELECT describe_timetable(schedules) FROM schedules
            WHERE fire_at <= to_ms(moment) ORDER BY fire_at LIMIT 100),
        'lapsed', lapsed_claims((agent->'connectedFor')::bigint), 'now', stamp(moment),
        'shortestLease', (SELECT (extract(epoch FROM min(lease)) * 1000)::bigint FROM nodes),
        'pause', least(to_ms(first_ready_at()) + 1, (SELECT min(fire_at) FROM schedules)) - to_ms(clock_timestamp()));
END $$;
