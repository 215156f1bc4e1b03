-- What any node does for the whole cluster: timers, lapsed leases, and tidying.

CREATE FUNCTION tidy(unused jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    merged tallies[];
BEGIN
    DELETE FROM tokens WHERE hash = ANY (ARRAY(SELECT hash FROM tokens WHERE used_at < now() - interval '7 days'
        AND request IS NULL LIMIT 10000 FOR UPDATE SKIP LOCKED));
    DELETE FROM waits WHERE id = ANY (ARRAY(SELECT id FROM waits WHERE renewed_at < now() - interval '1 min'
        FOR UPDATE SKIP LOCKED));
    IF (SELECT count(*) - 8 * count(DISTINCT (pool, owner, measure)) FROM tallies) > 100 THEN
        PERFORM lock_alone();
        WITH gone AS (DELETE FROM tallies RETURNING tallies) SELECT array_agg(tallies) INTO merged FROM gone;
        PERFORM add_to_tallies(merged);
    END IF;
    RETURN '{}';
END $$;

-- An agent that freezes while a long reply is on its way would hold the lock for as long as it is frozen.
CREATE FUNCTION evict(unused jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('evicted', coalesce(jsonb_agg(jsonb_build_object('pid', pid,
        'from', coalesce(host(client_addr), 'this host'))) FILTER (WHERE pg_terminate_backend(pid)), '[]'))
    FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND classid = 1785684580 AND objid < 2 AND granted AND datname = current_database()
        AND wait_event_type = 'Client' AND query_start < now() - interval '5 s'
$$;

CREATE FUNCTION first_ready_at() RETURNS timestamptz LANGUAGE plpgsql SET enable_sort = off AS $$
BEGIN
    RETURN (SELECT ready_at FROM jobs WHERE state = 'waiting' AND NOT is_blocked AND ready_at IS NOT NULL
        ORDER BY ready_at LIMIT 1);
END $$;

-- Shows whether nodes can get the lock to renew their leases.
CREATE FUNCTION pass_lock(unused jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT '{}'::jsonb FROM lock_shared()
$$;

-- Queues the jobs whose time has come. Tells which schedules are due, which claims have lapsed, and when to ask again.
CREATE FUNCTION tick(agent jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    connected_for bigint := agent->'connectedFor';
BEGIN
    IF stranded_runs(connected_for) <> '{}' THEN
        PERFORM lock_alone();
        PERFORM cancel_jobs(stranded_runs(connected_for));
        PERFORM work_off();
    END IF;
    IF first_ready_at() <= moment THEN
        PERFORM lock_alone();
        UPDATE jobs SET state = state_before_start('met', NULL, paused), ready_at = NULL, queued_at = clock_timestamp()
        WHERE id = ANY (ARRAY(SELECT id FROM jobs WHERE state = 'waiting' AND NOT is_blocked AND ready_at <= moment
            ORDER BY ready_at LIMIT 1000));
    END IF;
    RETURN jsonb_build_object(
        'due', ARRAY(SELECT describe_timetable(schedules) FROM schedules
            WHERE fire_at <= to_ms(moment) ORDER BY fire_at LIMIT 100),
        'hasWork', has_work() OR EXISTS (SELECT FROM tokens WHERE request IS NOT NULL
            AND used_at < now() - interval '2 s'),
        'lapsed', lapsed_claims(connected_for), 'now', stamp(moment),
        'shortestLease', (SELECT (extract(epoch FROM min(lease)) * 1000)::bigint FROM nodes),
        'pause', least(to_ms(first_ready_at()) + 1, (SELECT min(fire_at) FROM schedules)) - to_ms(clock_timestamp()));
END $$;
