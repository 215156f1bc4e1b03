-- Which jobs a node takes, by the rules of docs/resources.md. It looks only at the first job of each lane, and at
-- those that others wait for, so a claim costs no more for a long queue.
--
-- The node `wants` by pool: the `most` jobs, of which so many could start `now`. The rest are claimed ahead, which is
-- only for jobs that have no needs of their own and no gate.

CREATE FUNCTION running_on(holder text) RETURNS SETOF jobs LANGUAGE plpgsql SET enable_sort = off AS $$
BEGIN
    RETURN QUERY SELECT * FROM jobs WHERE state = 'running' AND node = holder ORDER BY node, fence;
END $$;

CREATE FUNCTION running_jobs() RETURNS SETOF jobs LANGUAGE sql AS $$
    SELECT job.* FROM nodes, running_on(name) job
$$;

-- The first job of each lane.
CREATE FUNCTION lanes_of(of_pool text) RETURNS SETOF jobs LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    job jobs;
BEGIN
    job.lane := '00000000-0000-0000-0000-000000000000';
    LOOP
        SELECT * INTO job FROM jobs WHERE state = 'queued' AND pool = of_pool AND lane > job.lane
        ORDER BY pool, lane, place LIMIT 1;
        EXIT WHEN NOT FOUND;
        RETURN NEXT job;
    END LOOP;
END $$;

CREATE FUNCTION first_in_lane(of_pool text, of_lane uuid) RETURNS jobs
LANGUAGE plpgsql SET enable_sort = off AS $$
BEGIN
    RETURN (SELECT jobs FROM jobs WHERE state = 'queued' AND pool = of_pool AND lane = of_lane
        ORDER BY pool, lane, place LIMIT 1);
END $$;

-- What the lane offers the node from this job on; null if something other than resources holds it back. It notes in
-- jobd.rest when the first batch that rests may go on.
CREATE FUNCTION head_for(host nodes, job jobs) RETURNS lane_head LANGUAGE plpgsql AS $$
DECLARE
    batch batches := CASE WHEN job.spec ? 'batch' THEN limited_batch(job) END;
    room record := room_on_node(host, job.pool, job.owner);
    rest timestamptz;
BEGIN
    IF job.id IS NULL OR least(room.in_pool, room.in_all) <= 0 THEN
        RETURN NULL;
    ELSIF batch.key IS NOT NULL THEN
        rest := end_of_rest(batch);
        PERFORM set_config('jobd.rest', least(to_ms(rest), first_end_of_rest())::text, true) WHERE isfinite(rest);
        IF rest IS NOT NULL OR is_full(batch) THEN
            RETURN NULL;
        END IF;
    END IF;
    IF job.lock_set IS NOT NULL AND NOT has_free_locks(job.spec->'locks', job.owner) THEN
        job := first_with_free_locks(job.pool, job.lane);
    END IF;
    RETURN CASE WHEN job.id IS NOT NULL AND NOT is_doomed(job) THEN (job.pool, job.lane, job.owner, job.id,
        job.priority,
        job.place, needs_on(host, job.spec), job.spec ? 'needs', job.lock_set IS NOT NULL
            OR batch.key IS NOT NULL)::lane_head END;
END $$;

CREATE FUNCTION first_end_of_rest() RETURNS bigint LANGUAGE sql AS $$
    SELECT nullif(current_setting('jobd.rest', true), '')::bigint
$$;

-- What a claim counts for in its user's turns: its needs, and a worker of its pool.
CREATE FUNCTION load_of(pool text, needs jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT coalesce(needs, '{}') || jsonb_build_object('pool ' || pool, 1)
$$;

-- By user, what they hold on all nodes; and under the empty name, what there is.
CREATE FUNCTION loads_of_users() RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_object_agg(owner, amounts) FROM (
        SELECT owner, sum_amounts(add_amounts('{}', load_of(pool, held), count)) AS amounts
        FROM (SELECT owner, pool, held, count(*) FROM running_jobs() GROUP BY 1, 2, 3) kinds GROUP BY owner
        UNION ALL SELECT '', sum_amounts((about->'totals') ||
            (SELECT coalesce(jsonb_object_agg('pool ' || key, value->'workers'), '{}') FROM jsonb_each(pools)))
        FROM nodes WHERE is_live(nodes)) loads
$$;

-- The user's share of what the job needs most.
CREATE FUNCTION share_of(head lane_head, loads jsonb) RETURNS numeric LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    main text := coalesce((SELECT key FROM jsonb_each(head.needs) WHERE value > '0'
        ORDER BY value::numeric / nullif((loads->''->>key)::numeric, 0) DESC LIMIT 1), 'pool ' || head.pool);
BEGIN
    RETURN coalesce((loads->head.owner->>main)::numeric, 0) / greatest((loads->''->>main)::numeric, 1);
END $$;

-- `loads` is null while all are one user's.
CREATE FUNCTION in_start_order(heads lane_head[], host nodes, loads jsonb) RETURNS lane_head[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF loads IS NULL THEN
        RETURN ARRAY(SELECT head FROM unnest(heads) head ORDER BY place);
    END IF;
    RETURN ARRAY(SELECT head FROM (
        SELECT head, first_value(head) OVER (PARTITION BY pool, owner, priority ORDER BY place) AS first,
            host.pools->pool->>'order' IS DISTINCT FROM 'oldest' AS takes_turns FROM unnest(heads) head) users
        ORDER BY (head).priority DESC, CASE WHEN takes_turns THEN share_of(first, loads) ELSE 0 END,
            CASE WHEN takes_turns THEN host.turns->(head).owner END NULLS FIRST, (first).id, (head).place);
END $$;

-- The node's protections that still stand. One that would fit but for the jobs claimed since it was passed `bars`
-- others.
CREATE FUNCTION review_protections(host nodes) RETURNS jsonb LANGUAGE sql AS $$
    SELECT coalesce(jsonb_object_agg(key, value || jsonb_build_object('needs', head.needs, 'priority', head.priority,
        'bars', fits(head.needs, add_amounts(host.about->'free', (SELECT sum_amounts(held) FROM running_on(host.name)
            WHERE fence >= (value->'since')::bigint))))), '{}')
    FROM jsonb_each(host.protected), jobs_of(ARRAY[(value->'id')::bigint]) job, head_for(host, job) head
    WHERE job.state = 'queued' AND job.pool = key AND head.id = job.id AND suitability(host, job.spec) = 4
        AND host.pools->key->>'runState' = 'RUNNING' AND NOT flag(host.pools->key, 'paused')
        AND NOT EXISTS (SELECT FROM paused_pools WHERE pool = key)
$$;

-- The protected and the awaited jobs. Others are held up for them, so they are looked at wherever they stand.
CREATE FUNCTION privileged_jobs(host nodes, wants jsonb) RETURNS jobs[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT job FROM jobs_of(ARRAY(SELECT (value->'id')::bigint FROM jsonb_each(host.protected)
        UNION SELECT next_awaited())) job WHERE state = 'queued' AND wants ? pool);
END $$;

-- The protected job that this one must let go first, or null.
CREATE FUNCTION bar_to(protected jsonb, job bigint, of_pool text, needs jsonb) RETURNS jsonb
LANGUAGE sql AS $$
    SELECT value FROM jsonb_each(protected)
    WHERE flag(value, 'bars') AND (value->'id')::bigint <> job AND share_a_resource(needs, value->'needs')
        AND ((protected->of_pool->'id')::bigint = job
            AND (protected->of_pool->'since', job) < (value->'since', (value->'id')::bigint)) IS NOT TRUE
        AND NOT is_awaited(job) LIMIT 1
$$;

-- The first of each pool that the taker has passed on a resource becomes protected, unless one of its priority is.
CREATE FUNCTION protect(protected jsonb, passed lane_head[], taker lane_head, since bigint) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT protected || coalesce(jsonb_object_agg(pool,
        jsonb_build_object('id', id, 'since', since, 'priority', priority) ORDER BY ordinality DESC), '{}')
    FROM unnest(passed) WITH ORDINALITY
    WHERE share_a_resource(needs, taker.needs) AND coalesce((protected->pool->'priority')::integer < priority, true)
$$;

-- Claims up to `most` jobs of a lane, from its head to before a place, within `bytes` but at least one. Behind a gate
-- it is one at a time.
CREATE FUNCTION claim_from(head lane_head, most bigint, below bigint, bytes bigint, host nodes, by_daemon text)
RETURNS jobs[] LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    ids bigint[];
    locked bigint;
    claimed jobs[];
BEGIN
    IF head.has_gate THEN
        PERFORM lock_gates();
        head := head_for(host, coalesce((SELECT job FROM jobs_of(ARRAY[head.id]) job WHERE state = 'queued'),
            first_in_lane(head.pool, head.lane)));
        ids := ARRAY(SELECT id FROM jobs WHERE id = head.id AND state::text = 'queued' FOR UPDATE SKIP LOCKED);
    ELSE
        SELECT array_agg(id) FILTER (WHERE size_before < bytes AND NOT is_doomed), count(*) INTO ids, locked
        FROM (SELECT (job).id, sum((job).weight) OVER (ROWS UNBOUNDED PRECEDING) - (job).weight AS size_before,
            CASE WHEN EXISTS (SELECT FROM intents) THEN is_doomed(job) ELSE false END AS is_doomed
            FROM (SELECT jobs AS job FROM jobs WHERE state = 'queued' AND pool = head.pool AND lane = head.lane
                AND place >= head.place AND place < below
                ORDER BY pool, lane, place LIMIT most FOR UPDATE SKIP LOCKED) first) sized;
        PERFORM announce('work') WHERE locked > cardinality(ids); -- others have skipped what was locked and not taken
    END IF;
    -- From the clock, so that no fence comes twice even if a failover has lost the last one.
    WITH changed AS (UPDATE jobs SET state = 'running', attempt = attempt + 1, node = host.name, daemon = by_daemon,
        claimed_at = moment, held = head.needs, fence = greatest(fence + 1, to_ms(moment))
        WHERE id = ANY (ids) RETURNING jobs AS job)
    SELECT array_agg(job) INTO claimed FROM changed;
    PERFORM pass_gates(claimed[1]) WHERE head.has_gate AND cardinality(ids) > 0;
    RETURN claimed;
END $$;

-- What the lanes offer the node from these jobs on.
CREATE FUNCTION offers(host nodes, users text[], firsts jobs[]) RETURNS lane_head[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT head FROM unnest(firsts) job,
        LATERAL (SELECT head_for(host, job) AS head WHERE job.owner = ANY (users)
            AND suitability(host, job.spec) = 4 OFFSET 0) offer
        WHERE (head).id IS NOT NULL AND NOT EXISTS (SELECT FROM paused_pools WHERE pool = job.pool));
END $$;

CREATE FUNCTION lanes_in(wants jsonb) RETURNS jobs[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT job FROM jsonb_object_keys(wants) wanted, lanes_of(wanted) job);
END $$;

-- Looking at many lanes takes long, so it is done before the lock is taken. Returns the foremost of each pool and user
-- that offer something, or null if there are so few that all can be looked at under the lock.
CREATE FUNCTION shortlist_lanes(turn jsonb) RETURNS lane_head[] LANGUAGE plpgsql AS $$
DECLARE
    firsts jobs[] := lanes_in(turn->'wants');
    host nodes;
BEGIN
    IF cardinality(firsts) <= 200 THEN
        RETURN NULL;
    END IF;
    SELECT * INTO host FROM nodes WHERE name = turn->>'node';
    host.about := turn->'about';
    host.pools := turn->'pools';
    RETURN ARRAY(SELECT head FROM (SELECT head, row_number() OVER (PARTITION BY pool, owner ORDER BY place) AS rank
        FROM unnest(offers(host, ARRAY(SELECT jsonb_array_elements_text(turn->'users')), firsts)) head) ranked
        WHERE rank <= 50);
END $$;

-- Returns the node with its protections and turns. `has_more` tells whether asking again at once is worth it, and
-- `lacks_resources` whether it is once more are free.
CREATE FUNCTION claim_jobs(INOUT host nodes, wants jsonb, users text[], by_daemon text, shortlist lane_head[],
    OUT claimed jobs[], OUT has_more boolean, OUT lacks_resources boolean) LANGUAGE plpgsql AS $$
DECLARE
    began_at timestamptz := clock_timestamp();
    free jsonb := host.about->'free';
    bytes bigint := 16e6;
    heads lane_head[] := offers(host, users, CASE WHEN shortlist IS NULL THEN lanes_in(wants)
        ELSE ARRAY(SELECT first_in_lane(pool, lane) FROM unnest(shortlist)) END);
    loads jsonb;
    passed lane_head[] := '{}';
    head lane_head;
    wish jsonb;
    ahead bigint;
    most bigint;
    room record;
    is_privileged boolean;
    taken jobs[];
    count integer;
BEGIN
    claimed := '{}';
    has_more := false;
    lacks_resources := false;
    host.protected := CASE WHEN host.protected = '{}' THEN '{}' ELSE review_protections(host) END;
    IF host.protected <> '{}' OR shortlist IS NOT NULL THEN
        heads := ARRAY(SELECT DISTINCT one FROM unnest(heads || offers(host, users, privileged_jobs(host, wants))) one);
    END IF;
    loads := CASE WHEN (SELECT min(owner) <> max(owner) FROM unnest(heads)) THEN loads_of_users() END;
    heads := in_start_order(heads, host, loads);
    WHILE cardinality(heads) > 0 LOOP
        head := heads[1];
        heads := heads[2:];
        wish := wants->head.pool;
        CONTINUE WHEN wish->'most' <= '0';
        IF cardinality(claimed) > 0 AND (bytes <= 0 OR clock_timestamp() > began_at + interval '30 ms') THEN
            has_more := true;
            EXIT;
        END IF;
        most := least((wish->'now')::bigint, CASE WHEN head.needs <> '{}' THEN times_within(head.needs, free) END);
        ahead := (wish->'most')::bigint - (wish->'now')::bigint;
        IF host.protected <> '{}' AND bar_to(host.protected, head.id, head.pool, head.needs) IS NOT NULL THEN
            lacks_resources := true;
            CONTINUE;
        ELSIF NOT head.has_own_needs AND NOT head.has_gate AND ahead > 0 THEN
            most := most + ahead;
        ELSIF NOT fits(head.needs, free) THEN
            lacks_resources := true;
            passed := passed || head;
            CONTINUE;
        ELSIF most = 0 THEN -- it is next, so no more are claimed ahead of it
            wants := wants || jsonb_build_object(head.pool, '{"most": 0}'::jsonb);
            CONTINUE;
        END IF;
        room := room_on_node(host, head.pool, head.owner);
        is_privileged := host.protected <> '{}' AND EXISTS (SELECT FROM jsonb_each(host.protected)
            WHERE flag(value, 'bars') AND share_a_resource(head.needs, value->'needs'));
        -- One at a time where the next may be another user's turn, or may be barred.
        taken := claim_from(head, greatest(least(most, room.in_pool, room.in_all,
                CASE WHEN loads IS NOT NULL OR is_privileged THEN 1 END), 0),
            coalesce(CASE WHEN loads IS NULL THEN heads[1].place END, 1::bigint << 62), bytes, host, by_daemon);
        count := cardinality(taken);
        CONTINUE WHEN count IS NULL;
        claimed := claimed || taken;
        bytes := bytes - (SELECT sum(weight) FROM unnest(taken));
        free := CASE WHEN head.needs = '{}' THEN free ELSE add_amounts(free, head.needs, -count) END;
        wants := wants || jsonb_build_object(head.pool, jsonb_build_object(
            'most', (wish->'most')::bigint - count, 'now', greatest((wish->'now')::bigint - count, 0)));
        has_more := has_more OR is_privileged OR wants->head.pool->'most' <= '0';
        IF passed <> '{}' THEN
            host.protected := protect(host.protected, passed, head, to_ms(taken[1].claimed_at));
        END IF;
        host.turns := host.turns || jsonb_build_object(head.owner, extract(epoch FROM clock_timestamp()));
        IF loads IS NOT NULL THEN
            loads := loads || jsonb_build_object(head.owner,
                add_amounts(coalesce(loads->head.owner, '{}'), load_of(head.pool, head.needs)));
        END IF;
        head := CASE WHEN wants->head.pool->'most' > '0' THEN head_for(host, first_in_lane(head.pool, head.lane)) END;
        heads := in_start_order(CASE WHEN head.id IS NULL OR head = ANY (heads) THEN heads ELSE heads || head END,
            host, loads);
    END LOOP;
    host.about := host.about || jsonb_build_object('free', free);
END $$;
