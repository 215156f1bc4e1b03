-- Nodes, their leases, and their claims.

-- A name has one session. `isJoined` is false while another agent has it, or a node elsewhere may still come back.
CREATE FUNCTION join_cluster(joining jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    lock_key integer := hashtext(joining->>'node') & 2147483647;
BEGIN
    IF EXISTS (SELECT FROM nodes WHERE name = joining->>'node' AND place <> joining->'place'
            AND greatest(heartbeat_at, pg_postmaster_start_time()) + lease > clock_timestamp()) THEN
        RETURN '{"isJoined": false}';
    ELSIF NOT pg_try_advisory_lock(1785684581, lock_key) THEN
        -- The server may take long to notice that a session's host is gone.
        PERFORM pg_terminate_backend(pid) FROM pg_locks, nodes
        WHERE locktype = 'advisory' AND classid = 1785684581 AND objid = lock_key AND name = joining->>'node'
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND (nodes.agent = joining->>'agent' OR NOT is_live(nodes));
        RETURN '{"isJoined": false}';
    END IF;
    PERFORM lock_shared();
    INSERT INTO nodes(name, agent, place, lease, heartbeat_at, allows_root)
    VALUES (joining->>'node', joining->>'agent', joining->'place',
        (joining->'lease')::bigint * interval '1 ms', clock_timestamp(), (joining->'allowsRoot')::boolean)
    ON CONFLICT (name) DO UPDATE
    SET agent = excluded.agent, place = excluded.place, lease = excluded.lease, heartbeat_at = excluded.heartbeat_at,
        allows_root = excluded.allows_root;
    DELETE FROM waits WHERE node = joining->>'node';
    -- A standby that is promoted starts a new timeline.
    RETURN jsonb_build_object('isJoined', true, 'cluster', (SELECT identity FROM cluster),
        'timeline', ('x' || left(pg_walfile_name(pg_current_wal_insert_lsn()), 8))::bit(32)::bigint);
END $$;

CREATE FUNCTION describe_claim(job jobs) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('id', job.id, 'fence', job.fence, 'node', job.node, 'daemon', job.daemon,
        'pool', job.pool, 'attempt', job.attempt, 'round', job.attempt - job.attempts_before,
        'retries', job.spec->'retries', 'retryDelay', job.spec->'retryDelay', 'claimedAt', stamp(job.claimed_at),
        'localId', job.local_id, 'held', job.held, 'isCancelled', job.cancel_requested, 'isPaused', job.paused,
        'signals', job.signals, 'hasOwnNeeds', job.spec ? 'needs',
        'isStaggered', job.spec ? 'batch' AND is_starting(job.id))
$$;

CREATE FUNCTION is_starting(job bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM batches WHERE starting_job = job);
END $$;

-- What a daemon needs to run it.
CREATE FUNCTION describe_order(job jobs) RETURNS jsonb LANGUAGE sql AS $$
    SELECT job.spec - '{after,afterAny,afterFailure}'::text[] || secrets_of(job) || jsonb_build_object('user',
        job.owner) ||
        member('slot', CASE WHEN job.spec ? 'batch' THEN to_jsonb(slot_of(job)) END)
$$;

-- What an agent needs to take up a claim that came without its order, or its predecessor's.
CREATE FUNCTION recall_claim(claim jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT coalesce((SELECT jsonb_build_object(
        'order', CASE WHEN claim->'localId' = 'null' THEN describe_order(jobs) END,
        'stored', ARRAY[output_length(id, attempt, 'stdout'), output_length(id, attempt, 'stderr')])
        FROM jobs WHERE id = (claim->'id')::bigint AND fence = (claim->'fence')::bigint), '{}')
$$;

CREATE FUNCTION claims_of(holder text) RETURNS jsonb LANGUAGE sql AS $$
    SELECT to_jsonb(ARRAY(SELECT describe_claim(job) FROM running_on(holder) job))
$$;

-- A reply is sent while the lock is held, which a slow link must not prolong. So only the first 500 kB of orders go
-- with it.
CREATE FUNCTION describe_new_claims(claimed jobs[]) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN to_jsonb(ARRAY(SELECT describe_claim(job) ||
        CASE WHEN size_so_far <= 5e5 THEN jsonb_build_object('order', describe_order(job)) ELSE '{}' END
        FROM (SELECT job, sum(weight) OVER (ORDER BY place) AS size_so_far FROM unnest(claimed) job) sized));
END $$;

-- A claim that has not started, of a job whose parent may have been retried meanwhile.
CREATE FUNCTION is_returned_child(job jobs, given jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT given->>'result' IS NULL AND names_parents(job.spec)
$$;

-- True if it has taken the lock alone, since one of the results concerns other jobs.
CREATE FUNCTION lock_for_results(results jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_shared();
    IF EXISTS (SELECT FROM jsonb_array_elements(results) given, jobs_of(ARRAY[(given->'id')::bigint]) job
        WHERE schedule IS NOT NULL OR spec ? 'notify' OR pool = 'notices+'
            OR EXISTS (SELECT FROM edges WHERE parent = id OFFSET 0) OR is_returned_child(job, given)
            OR (spec ? 'batch' AND concerns_batch(job, (given->'result'->>'state')::job_state))) THEN
        RAISE SQLSTATE 'JD001'; -- which lets go of the shared lock
    END IF;
    RETURN false;
EXCEPTION WHEN SQLSTATE 'JD001' THEN
    PERFORM lock_alone();
    RETURN true;
END $$;

CREATE FUNCTION store_results(results jsonb, bounds jsonb, are_lost boolean, is_alone boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    ended bigint[] := end_claims(results, bounds, are_lost);
BEGIN
    IF is_alone THEN
        PERFORM settle(ended);
        PERFORM place_jobs(ARRAY(SELECT id FROM jsonb_array_elements(results) given,
            jobs_of(ARRAY[(given->'id')::bigint]) job WHERE is_returned_child(job, given) AND state < 'running'));
        PERFORM work_off();
    END IF;
END $$;

-- Each of `progress` has a claim's `id` and `fence`, its `localId`, and once it has started what it was `granted`.
CREATE FUNCTION store_progress(progress jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    given jsonb;
BEGIN
    FOR given IN SELECT jsonb_array_elements(progress) LOOP
        UPDATE jobs SET local_id = (given->'localId')::bigint, granted = coalesce(given->'granted', granted)
        WHERE id = (given->'id')::bigint AND fence = (given->'fence')::bigint AND state::text = 'running';
        PERFORM note_starts(ARRAY[(given->'id')::bigint]) WHERE FOUND AND given ? 'granted';
    END LOOP;
END $$;

-- A node takes its pool's figures before it claims, just when workers have come free. So the claims are counted in.
CREATE FUNCTION with_claims(figures jsonb, claimed integer) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    active bigint := figures->'activeCount';
    taken bigint := least(claimed, greatest((figures->'poolSize')::bigint - active, 0));
BEGIN
    RETURN figures || jsonb_build_object('activeCount', active + taken,
        'taskCount', (figures->'taskCount')::bigint + claimed,
        'queueSize', (figures->'queueSize')::bigint + claimed - taken);
END $$;

-- A node's whole turn: it renews its lease, stores output and results, and claims what it `wants` for its `users`.
-- It hears of the claims that it `holds` if it asks for a `review`, or if its lease had lapsed; and then also of the
-- last `lostFence` that still has holdings. It gives that back as `clearedFence` once it has stopped those jobs.
CREATE FUNCTION sync_node(turn jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    shortlist lane_head[] := CASE WHEN turn->'wants' <> '{}' THEN shortlist_lanes(turn) END;
    is_alone boolean := lock_for_results(turn->'results');
    me nodes;
    answer jsonb := '{}';
    got record;
BEGIN
    PERFORM require_version(turn);
    SELECT * INTO me FROM nodes WHERE name = turn->>'node';
    IF me.agent IS DISTINCT FROM turn->>'agent' THEN
        PERFORM refuse('conflict', format('node %s has been removed', turn->>'node'));
    END IF;
    PERFORM store_output(piece, me.name) FROM jsonb_array_elements(turn->'output') piece;
    PERFORM store_progress(turn->'progress') WHERE turn->'progress' <> '[]';
    PERFORM store_results(turn->'results', turn->'bounds', false, is_alone) WHERE turn->'results' <> '[]';
    PERFORM release_lost_holdings(me.name, (turn->'clearedFence')::bigint) WHERE turn ? 'clearedFence';
    IF flag(turn, 'review') OR NOT is_live(me) THEN
        answer := jsonb_build_object('holds', claims_of(me.name),
            'lostFence', (SELECT max(fence) FROM holdings WHERE is_lost AND node = me.name));
    END IF;
    me.about := turn->'about';
    me.pools := turn->'pools';
    -- A new user must not be passed over, so the node claims only once it knows of them.
    IF (SELECT count(*) FROM pool_users) <> (turn->'poolUsers')::bigint THEN
        answer := answer || (SELECT jsonb_build_object('poolUsers', count(*),
            'users', coalesce(jsonb_agg(DISTINCT owner), '[]')) FROM pool_users);
    ELSIF turn->'wants' <> '{}' AND NOT me.draining THEN
        got := claim_jobs(me, turn->'wants', ARRAY(SELECT jsonb_array_elements_text(turn->'users')), turn->>'daemon',
            shortlist);
        -- A shortlist does not know what this turn has changed, nor what other nodes have taken since.
        got.has_more := got.has_more OR (shortlist IS NOT NULL AND (turn->'results' <> '[]' OR got.claimed <> '{}'
            OR EXISTS (SELECT FROM unnest(shortlist) head, jobs_of(ARRAY[head.id]) job WHERE job.state <> 'queued')));
        me := got.host;
        me.pools := me.pools || (SELECT coalesce(jsonb_object_agg(pool, with_claims(me.pools->pool, count)), '{}')
            FROM (SELECT pool, count(*)::integer FROM unnest(got.claimed) GROUP BY pool) counted WHERE me.pools ? pool);
        answer := answer || jsonb_build_object('claims', describe_new_claims(got.claimed), 'hasMore', got.has_more,
            'lacksResources', got.lacks_resources, 'rest', first_end_of_rest() + 1 - to_ms(clock_timestamp()));
    END IF;
    UPDATE nodes SET heartbeat_at = clock_timestamp(), pools = me.pools, about = me.about, protected = me.protected,
        turns = me.turns WHERE name = me.name;
    RETURN answer;
END $$;

-- The claims of nodes that are gone. The asker must have had the database for a node's whole lease: `connected_for`
-- milliseconds.
CREATE FUNCTION lapsed_claims(connected_for bigint) RETURNS jsonb LANGUAGE sql AS $$
    SELECT coalesce(jsonb_agg(claim), '[]') FROM nodes, jsonb_array_elements(claims_of(name)) claim
    WHERE NOT is_live(nodes) AND lease <= connected_for * interval '1 ms'
$$;

CREATE FUNCTION expire(outcomes jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_alone();
    PERFORM store_results((SELECT coalesce(jsonb_agg(given), '[]') FROM jsonb_array_elements(outcomes->'results') given
        WHERE NOT (SELECT is_live(nodes) FROM nodes WHERE name = given->>'node')), '[]', true, true);
    RETURN '{}';
END $$;

CREATE FUNCTION op_node_list(request jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('nodes', coalesce(jsonb_agg(jsonb_build_object(
        'name', name, 'live', is_live(nodes), 'draining', draining, 'lastHeartbeatAt', stamp(heartbeat_at),
        'lease', trim_scale(extract(epoch FROM lease)), 'allowsRoot', allows_root,
        'version', about->'version', 'labels', coalesce(about->'labels', '[]'),
        'resources', coalesce(about->'resources', '{}'),
        'claims', (SELECT count(*) FROM running_on(name)), 'pools', pools) ORDER BY name), '[]'))
    FROM nodes
$$;

-- node.drain, node.resume and node.remove.
CREATE FUNCTION op_node_control(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    chosen nodes;
BEGIN
    PERFORM lock_alone();
    UPDATE nodes SET draining = request->>'op' = 'node.drain' WHERE name = request->>'node' RETURNING * INTO chosen;
    IF NOT FOUND THEN
        PERFORM refuse('notFound',
            format('there is no node %s; `jobctl --cluster node list` shows them', request->>'node'));
    ELSIF request->>'op' = 'node.remove' THEN
        IF is_live(chosen) OR claims_of(chosen.name) <> '[]' THEN
            PERFORM refuse('conflict',
                format('node %s is not gone yet; stop its jobd-cluster, and wait for its lease to end', chosen.name));
        END IF;
        DELETE FROM nodes WHERE name = chosen.name;
        PERFORM release_lost_holdings(chosen.name, NULL);
    END IF;
    PERFORM announce('work');
    RETURN jsonb_build_object('node', chosen.name);
END $$;

-- pool.pause and pool.resume.
CREATE FUNCTION op_pool_control(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_alone();
    PERFORM require_pool(request);
    PERFORM refuse('conflict', phrase('NOTICE_POOL_IS_BUILT_IN')) WHERE request->>'pool' = 'notices+';
    DELETE FROM paused_pools WHERE pool = request->>'pool';
    INSERT INTO paused_pools SELECT request->>'pool' WHERE request->>'op' = 'pool.pause';
    PERFORM announce('work');
    RETURN '{}';
END $$;
