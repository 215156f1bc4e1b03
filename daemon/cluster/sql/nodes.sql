-- Nodes, their leases, and their claims.

-- A name has one session. `isJoined` is false while another agent has it, or a node elsewhere may still come back.
CREATE OR REPLACE FUNCTION join_cluster(joining jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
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
    RETURN jsonb_build_object('isJoined', true, 'cluster', (SELECT identity FROM cluster));
END $$;

CREATE OR REPLACE FUNCTION describe_claim(job jobs) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('id', job.id, 'fence', job.fence, 'node', job.node, 'daemon', job.daemon,
        'pool', job.pool, 'attempt', job.attempt, 'round', job.attempt - job.attempts_before,
        'retries', job.spec->'retries',
        'retryDelay', job.spec->'retryDelay', 'claimedAt', stamp(job.claimed_at), 'localId', job.local_id,
        'isCancelled', job.cancel_requested, 'signals', job.signals)
$$;

-- What a daemon needs to run it.
CREATE OR REPLACE FUNCTION describe_order(job jobs) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT job.spec - 'after' || secrets_of(job) || jsonb_build_object('user', job.owner)
$$;

-- What an agent needs to take up a claim that came without its order, or its predecessor's.
CREATE OR REPLACE FUNCTION recall_claim(claim jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT coalesce((SELECT jsonb_build_object(
        'order', CASE WHEN claim->'localId' = 'null' THEN describe_order(jobs) END,
        'stored', ARRAY[output_length(id, attempt, 'stdout'), output_length(id, attempt, 'stderr')])
        FROM jobs WHERE id = (claim->'id')::bigint AND fence = (claim->'fence')::bigint), '{}')
$$;

CREATE OR REPLACE FUNCTION claims_of(holder text) RETURNS jsonb LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
BEGIN
    RETURN to_jsonb(ARRAY(SELECT describe_claim(jobs) FROM jobs
        WHERE state = 'running' AND node = holder ORDER BY fence));
END $$;

CREATE OR REPLACE FUNCTION lock_head_of_lane(of_pool text, of_owner text, most integer)
RETURNS TABLE (job bigint, rank smallint, size integer) LANGUAGE plpgsql SET enable_sort = off AS $$
BEGIN
    RETURN QUERY SELECT id, priority, weight FROM jobs WHERE state = 'queued' AND pool = of_pool AND owner = of_owner
        ORDER BY priority DESC, id LIMIT most FOR UPDATE SKIP LOCKED;
END $$;

-- Claims up to `most` jobs, or 16 MB. `has_more` tells whether asking again at once is worth it.
-- A reply is sent while the lock is held, which a slow link must not prolong. So only the first 500 kB of orders go with it.
CREATE OR REPLACE FUNCTION claim_jobs(of_pool text, most integer, users text[], claimer text, by_daemon text,
    OUT claims jsonb[], OUT has_more boolean) LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[];
    locked bigint;
    moment timestamptz := clock_timestamp();
BEGIN
    SELECT array_agg(job) FILTER (WHERE place <= most AND size_before < 16e6), count(*) INTO ids, locked
    FROM (SELECT job, row_number() OVER line AS place, sum(size) OVER line - size AS size_before
        FROM unnest(users) owner, lock_head_of_lane(of_pool, owner, most)
        WINDOW line AS (ORDER BY rank DESC, job)) heads;
    has_more := locked >= most OR locked > cardinality(ids);
    IF locked = 0 THEN
        RETURN;
    ELSIF locked > cardinality(ids) THEN
        PERFORM announce('work'); -- others have skipped what was locked here and not taken
    END IF;
    -- From the clock, so that no fence comes twice even if a failover has lost the last one.
    WITH claimed AS (UPDATE jobs
        SET state = 'running', attempt = attempt + 1, node = claimer, daemon = by_daemon, claimed_at = moment,
        fence = greatest(fence + 1, to_ms(moment))
        WHERE id = ANY (ids) RETURNING jobs AS job)
    SELECT array_agg(describe_claim(job)
        || CASE WHEN size_so_far <= 5e5 THEN jsonb_build_object('order', describe_order(job)) ELSE '{}' END
        ORDER BY (job).priority DESC, (job).id)
    INTO claims
    FROM (SELECT job, sum((job).weight) OVER (ORDER BY (job).priority DESC, (job).id) AS size_so_far FROM claimed) sized;
END $$;

CREATE OR REPLACE FUNCTION lock_for_results(results jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := ARRAY(SELECT (given->'id')::bigint FROM jsonb_array_elements(results) given);
BEGIN
    PERFORM lock_shared();
    IF EXISTS (SELECT FROM edges WHERE parent = ANY (ids))
        OR (SELECT count(schedule) FROM jobs WHERE id = ANY (ids)) > 0 THEN
        RAISE SQLSTATE 'JD001'; -- which lets go of the shared lock
    END IF;
EXCEPTION WHEN SQLSTATE 'JD001' THEN
    PERFORM lock_alone();
END $$;

-- A node takes its pool's figures before it claims, just when workers have come free. So the claims are counted in.
CREATE OR REPLACE FUNCTION with_claims(figures jsonb, claimed integer) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    active bigint := figures->'activeCount';
    taken bigint := least(claimed, greatest((figures->'poolSize')::bigint - active, 0));
BEGIN
    RETURN figures || jsonb_build_object('activeCount', active + taken,
        'taskCount', (figures->'taskCount')::bigint + claimed,
        'queueSize', (figures->'queueSize')::bigint + claimed - taken);
END $$;

-- A node's whole turn: it renews its lease, stores output and results, and claims what it `wants` for its `users`.
-- It hears of the claims that it `holds` if it asks for a `review`, or if its lease had lapsed.
CREATE OR REPLACE FUNCTION sync_node(turn jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    me text := turn->>'node';
    users text[] := ARRAY(SELECT jsonb_array_elements_text(turn->'users'));
    report jsonb := turn->'pools';
    before nodes;
    answer jsonb := jsonb_build_object('schema', (SELECT number FROM version));
    wish record;
    got record;
    claims jsonb[] := '{}';
    has_more boolean := false;
BEGIN
    PERFORM lock_for_results(turn->'results');
    SELECT * INTO before FROM nodes WHERE name = me;
    IF before.agent IS DISTINCT FROM turn->>'agent' THEN
        PERFORM refuse('conflict', format('node %s has been removed', me));
    END IF;
    IF NOT is_live(before) THEN
        turn := turn || '{"review": true}';
    END IF;
    PERFORM store_output(piece, me) FROM jsonb_array_elements(turn->'output') piece;
    IF turn->'results' <> '[]' THEN
        PERFORM end_claims(turn->'results', turn->'bounds');
    END IF;
    FOR wish IN SELECT * FROM jsonb_to_recordset(turn->'handed') handed(id bigint, fence bigint, "localId" bigint) LOOP
        UPDATE jobs SET local_id = wish."localId" WHERE id = wish.id AND fence = wish.fence AND state::text = 'running';
    END LOOP;
    IF (turn->'review')::boolean THEN
        answer := answer || jsonb_build_object('holds', claims_of(me));
    END IF;
    FOR wish IN SELECT key AS pool, value::integer AS most FROM jsonb_each(turn->'wants')
        WHERE NOT before.draining AND NOT EXISTS (SELECT FROM paused_pools WHERE pool = key) LOOP
        got := claim_jobs(wish.pool, wish.most, users, me, turn->>'daemon');
        claims := claims || got.claims;
        has_more := has_more OR got.has_more;
        report := jsonb_set(report, ARRAY[wish.pool],
            with_claims(report->wish.pool, coalesce(cardinality(got.claims), 0)));
    END LOOP;
    UPDATE nodes SET heartbeat_at = clock_timestamp(), pools = report WHERE name = me;
    IF (SELECT count(*) FROM lanes) <> (turn->'lanes')::bigint THEN
        answer := answer || (SELECT jsonb_build_object('lanes', count(*),
            'users', coalesce(jsonb_agg(DISTINCT owner), '[]')) FROM lanes);
    END IF;
    RETURN answer || jsonb_build_object('claims', claims, 'hasMore', has_more);
END $$;

-- The claims of nodes that are gone. The asker must have had the database for a node's whole lease: `connected_for`
-- milliseconds.
CREATE OR REPLACE FUNCTION lapsed_claims(connected_for bigint) RETURNS jsonb LANGUAGE sql AS $$
    SELECT coalesce(jsonb_agg(claim), '[]') FROM nodes, jsonb_array_elements(claims_of(name)) claim
    WHERE NOT is_live(nodes) AND lease <= connected_for * interval '1 ms'
$$;

CREATE OR REPLACE FUNCTION expire(outcomes jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_alone();
    PERFORM end_claims((SELECT coalesce(jsonb_agg(given), '[]') FROM jsonb_array_elements(outcomes->'results') given
        WHERE NOT (SELECT is_live(nodes) FROM nodes WHERE name = given->>'node')), '[]');
    RETURN '{}';
END $$;

CREATE OR REPLACE FUNCTION op_node_list(request jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('nodes', coalesce(jsonb_agg(jsonb_build_object(
        'name', name, 'live', is_live(nodes), 'draining', draining, 'lastHeartbeatAt', stamp(heartbeat_at),
        'lease', trim_scale(extract(epoch FROM lease)), 'allowsRoot', allows_root,
        'claims', jsonb_array_length(claims_of(name)), 'pools', pools) ORDER BY name), '[]'))
    FROM nodes
$$;

-- node.drain, node.resume and node.remove.
CREATE OR REPLACE FUNCTION op_node_control(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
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
    END IF;
    PERFORM announce('work');
    RETURN '{}';
END $$;

-- pool.pause and pool.resume.
CREATE OR REPLACE FUNCTION op_pool_control(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_alone();
    PERFORM require_pool(request);
    DELETE FROM paused_pools WHERE pool = request->>'pool';
    INSERT INTO paused_pools SELECT request->>'pool' WHERE request->>'op' = 'pool.pause';
    PERFORM announce('work');
    RETURN '{}';
END $$;
