-- Who runs, who is next and why the others wait: queue, resources, and a job's `position` and `reason`.

CREATE FUNCTION queued_in_lane(first jobs, lowest bigint, below bigint, most bigint)
RETURNS TABLE (id bigint, place bigint) LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
BEGIN
    RETURN QUERY SELECT job.id, job.place FROM jobs job WHERE state = 'queued' AND pool = first.pool
        AND lane = first.lane
        AND job.place >= lowest AND job.place < below ORDER BY pool, lane, job.place LIMIT most;
END $$;

CREATE FUNCTION takes_turns(of_pool text) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT NOT EXISTS (SELECT FROM nodes WHERE pools->of_pool->>'order' = 'oldest')
$$;

-- Users with a lower one go first in a round: who runs less there, and then who started a job longer ago.
CREATE FUNCTION turn_of(of_pool text, of_owner text) RETURNS numeric[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY[(SELECT coalesce(sum(amount), 0) FROM tallies WHERE pool = of_pool AND owner = of_owner
        AND measure = 'running'),
        (SELECT coalesce(max((turns->of_owner)::numeric), 0) FROM nodes)]
$$;

-- Null past 10,000, since it counts the jobs ahead. Of users who take turns, each has as many ahead as the job's own.
CREATE FUNCTION position_of(job jobs) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    heads jobs[] := ARRAY(SELECT first FROM lanes_of(job.pool) first WHERE job.state = 'queued');
    lowest bigint := place_of(job.priority, -(1::bigint << 53));
    own bigint := (SELECT count(*) FROM (SELECT FROM unnest(heads) first, queued_in_lane(first, lowest, job.place,
        10000)
        WHERE first.owner = job.owner LIMIT 10000) ahead);
    higher bigint := (SELECT count(*) FROM (SELECT FROM unnest(heads) first, queued_in_lane(first, 0, lowest, 10000)
        LIMIT 10000) ahead);
    by_turns boolean := takes_turns(job.pool);
    others bigint := (SELECT coalesce(sum(least(count, CASE WHEN by_turns THEN own +
            ((turn_of(job.pool, owner), oldest) < (turn_of(job.pool, job.owner), job.id))::integer END)), 0)
        FROM (SELECT first.owner, count(*), min(queued.id) AS oldest FROM unnest(heads) first, queued_in_lane(first,
            lowest,
                CASE WHEN by_turns THEN lowest + (1::bigint << 54) ELSE place_of(job.priority, job.id) END,
                CASE WHEN by_turns THEN own + 1 ELSE 10000 END) queued
            WHERE first.owner <> job.owner GROUP BY first.owner) users);
BEGIN
    RETURN CASE WHEN job.state = 'queued' AND own + higher + others < 10000 THEN own + higher + others + 1 END;
END $$;

CREATE FUNCTION explain_skip(job jobs) RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN job.is_unneeded THEN phrase('WAS_NOT_NEEDED') WHEN broken IS NULL THEN phrase('PARENT_HAD_FAILED')
        ELSE coalesce((SELECT format(phrase('PARENT_ENDED_AS'), id, state) FROM jobs WHERE id = broken),
            format(phrase('PARENT_DID_NOT_SUCCEED'), broken)) END
    FROM first_parent(job.id, 'broken') broken
$$;

CREATE FUNCTION explain_lost(job bigint, node text, what text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('job %s may still be running on the lost node %s, so it holds %s until that node is back or removed',
        job, node, what)
$$;

CREATE FUNCTION explain_gates(one jobs) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    batch batches := limited_batch(one);
BEGIN
    RETURN coalesce(to_jsonb((SELECT CASE WHEN is_lost THEN explain_lost(job, node, 'the lock ' || plain_text(name))
            ELSE format(phrase('LOCK_IS_HELD'), job, plain_text(name)) END
            FROM lock_holders(one.spec->'locks', one.owner) ORDER BY is_lost DESC LIMIT 1)),
        CASE WHEN is_full(batch) THEN to_jsonb(format(phrase('BATCH_IS_FULL'), batch.settings->'maxRunning') ||
            coalesce((SELECT '; ' || explain_lost(job, node, 'its place') FROM holdings
                WHERE key = batch.key AND is_lost LIMIT 1), ''))
        WHEN end_of_rest(batch) IS NOT NULL THEN only_keys(batch.settings, 'startInterval') END);
END $$;

-- What keeps it from this node. The lower the `distance`, the nearer it is to a start there.
CREATE FUNCTION explain_node(host nodes, job jobs, OUT distance integer, OUT reason jsonb)
LANGUAGE plpgsql AS $$
DECLARE
    figures jsonb := host.pools->job.pool;
    has_worker boolean := coalesce(limit_at(figures, 'activeCount') + limit_at(figures, 'queueSize') <
        limit_at(figures, 'workers'), true);
    -- To whoever has asked for no cpus, busy workers are the plainer cause.
    needs jsonb := needs_on(host, job.spec) - CASE WHEN has_worker OR job.spec->'needs' ? 'cpus' THEN ''
        ELSE 'cpus' END;
    room record := room_on_node(host, job.pool, job.owner);
    bar jsonb := bar_to(review_protections(host), job.id, job.pool, needs);
BEGIN
    SELECT rank, text INTO distance, reason FROM (VALUES
        (6, flag(figures, 'paused') OR figures->>'runState' <> 'RUNNING',
            to_jsonb(format('pool %s is paused or shut down on node %s', job.pool, host.name))),
        (5, NOT fits(needs, host.about->'free'), shortage('', needs, host.about->'free', NULL)),
        (4, room.in_pool <= 0, to_jsonb(format(phrase('USER_IS_AT_POOLS_LIMIT'), job.pool))),
        (3, room.in_all <= 0, to_jsonb(format(phrase('USER_IS_AT_DAEMONS_LIMIT'), 'its user has'))),
        (2, NOT has_worker, to_jsonb(format(phrase('NO_FREE_WORKER'), job.pool))),
        (1, bar IS NOT NULL, to_jsonb(coalesce((SELECT 'job ' || id FROM jobs
                WHERE id = (bar->'id')::bigint AND owner || '' = job.owner), phrase('ANOTHER_USERS_JOB')) ||
            format(phrase('HAS_BEEN_PASSED'), (SELECT string_agg(key, ' and ' ORDER BY key)
                FROM jsonb_each(bar->'needs') WHERE value > '0' AND needs->key > '0')))),
        (0, true, to_jsonb(phrase('ABOUT_TO_START')))) causes(rank, holds, text)
    WHERE holds ORDER BY rank DESC LIMIT 1;
END $$;

-- A text, or an object that the agent words.
CREATE FUNCTION reason_of(job jobs) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN job.state = 'skipped' THEN to_jsonb(explain_skip(job))
        WHEN job.state >= 'succeeded' THEN NULL
        WHEN job.paused THEN to_jsonb(format(phrase('IS_PAUSED'), job.id))
        WHEN job.state = 'running' THEN NULL
        WHEN job.is_blocked THEN jsonb_build_object('parents', ARRAY(SELECT parent FROM edges
            WHERE child = job.id AND state = 'pending' AND parent > 0 ORDER BY child, state, parent LIMIT 6))
        WHEN job.state = 'waiting' THEN to_jsonb(format(phrase('WAITS_UNTIL'), stamp(job.ready_at),
            CASE WHEN job.attempt > job.attempts_before THEN phrase('TO_BE_TRIED_AGAIN') END))
        WHEN EXISTS (SELECT FROM paused_pools WHERE pool = job.pool) THEN to_jsonb(format(phrase('POOL_IS_PAUSED'),
            job.pool))
        ELSE coalesce(placement_warning(job.spec), explain_gates(job),
            (SELECT reason FROM nodes_at_work(job.spec) host, explain_node(host, job)
                ORDER BY distance, times_within(needs_on(host, job.spec), add_amounts('{}', host.about->'free',
                    1000)) DESC LIMIT 1),
            warning_of_no_node(job.spec)) END;
END $$;

-- Of the queued jobs among these, the first few in their likely order. Pools take the oldest first.
CREATE FUNCTION in_likely_order(ids bigint[], most bigint) RETURNS bigint[] LANGUAGE sql AS $$
    SELECT ARRAY(SELECT id FROM (
        SELECT id, row_number() OVER line AS position,
            max(CASE WHEN bars THEN 0 WHEN is_shared THEN age ELSE place END) OVER line AS key
        FROM (SELECT id, pool, owner, priority, place, id = ANY (barring) AS bars,
            min(owner) OVER () <> max(owner) OVER () AS is_shared,
                max(place_of(priority, id)) OVER own AS age, first_value(id) OVER own AS opener,
                row_number() OVER own AS round
            FROM (SELECT ARRAY(SELECT (value->'id')::bigint FROM nodes, jsonb_each(review_protections(nodes))
                WHERE flag(value, 'bars') AND is_live(nodes)) AS barring OFFSET 0) protections, jobs_of(ids)
            WINDOW own AS (PARTITION BY pool, owner, priority ORDER BY place)) ranked
        WINDOW line AS (PARTITION BY pool ORDER BY bars DESC, priority DESC, CASE WHEN NOT is_shared THEN ARRAY[round]
            WHEN takes_turns(pool) THEN round::numeric || turn_of(pool, owner) || opener::numeric ELSE ARRAY[age,
                round] END)) lined_up
        ORDER BY key, position LIMIT most)
$$;

CREATE FUNCTION oldest_in_state(users pool_users, wanted job_state, most bigint) RETURNS SETOF bigint
LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
BEGIN
    RETURN QUERY SELECT id FROM jobs WHERE pool = users.pool AND owner = users.owner AND state = wanted
        ORDER BY -id DESC LIMIT most;
END $$;

CREATE FUNCTION first_in_state(request jsonb, wanted job_state, most bigint) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := CASE WHEN wanted::text <> ALL ((request->>'states')::text[]) THEN '{}'
        WHEN request ?| '{name,batch}' OR needs_scan(request)
        THEN find_jobs(request || jsonb_build_object('states', ARRAY[wanted]::text), NULL)
        WHEN wanted = 'queued' THEN ARRAY(SELECT queued.id FROM (SELECT DISTINCT pool FROM users_in_view(request)) seen,
            lanes_of(seen.pool) first, queued_in_lane(first, 0, 1::bigint << 62, most) queued
            WHERE is_in_view(request, first.pool, first.owner))
        ELSE ARRAY(SELECT oldest_in_state(users, wanted, most) FROM users_in_view(request) users) END;
BEGIN
    RETURN CASE WHEN wanted = 'queued' THEN in_likely_order(ids, most)
        ELSE ARRAY(SELECT unnest(ids) ORDER BY 1 LIMIT most) END;
END $$;

-- Every user who has running or queued jobs; `with_bytes`, also those who have only something stored.
CREATE FUNCTION report_users(of_pool text, with_bytes boolean) RETURNS jsonb LANGUAGE sql AS $$
    WITH held AS MATERIALIZED (SELECT owner, sum_amounts(held) AS amounts FROM running_jobs() GROUP BY owner)
    SELECT coalesce(jsonb_agg(jsonb_build_object('user', owner, 'running', running, 'queued', queued,
        'held', (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM held, jsonb_each(amounts)
            WHERE held.owner = users.owner AND value > '0')) ||
        member('storedBytes', CASE WHEN with_bytes THEN to_jsonb(bytes) END) ORDER BY owner), '[]')
    FROM (SELECT owner, coalesce(sum(amount) FILTER (WHERE measure = 'running' AND is_seen), 0) AS running,
            coalesce(sum(amount) FILTER (WHERE measure = 'queued' AND is_seen), 0) AS queued,
            coalesce(sum(amount) FILTER (WHERE measure = 'bytes'
                OR (measure = 'text' AND NOT EXISTS (SELECT FROM nodes WHERE about->>'user' = owner))), 0) AS bytes
        FROM totals, coalesce(pool = of_pool, pool <> 'notices+') is_seen GROUP BY owner) users
    WHERE running + queued > 0 OR (with_bytes AND bytes > 0)
$$;

CREATE FUNCTION op_queue(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    most bigint := request->'limit';
    users jsonb := report_users(request->>'pool', flag(request, 'seesAll'));
    ids bigint[] := '{}';
    wanted job_state;
BEGIN
    PERFORM check_filters(request);
    FOREACH wanted IN ARRAY '{running,queued,waiting}'::job_state[] LOOP
        ids := ids || first_in_state(request, wanted, most + 1 - cardinality(ids));
    END LOOP;
    RETURN reply_with_jobs(request, ids, true) || jsonb_build_object('users', users,
        'isShared', EXISTS (SELECT FROM jsonb_array_elements(users) one WHERE one->'user' <> request->'asker'));
END $$;

-- A node's resources, each with the cluster's jobs that hold some: as `jobs` if the asker may see them, else `others`.
CREATE FUNCTION report_resources(host nodes, request jsonb) RETURNS jsonb LANGUAGE sql AS $$
    WITH running AS MATERIALIZED (SELECT id, owner, fence, held, granted, may_see(request, owner) AS is_seen
        FROM running_on(host.name))
    SELECT coalesce(jsonb_object_agg(key, value || (
        SELECT jsonb_build_object('jobs', coalesce(jsonb_agg(share || jsonb_build_object('id', id) ORDER BY fence, id)
                FILTER (WHERE is_seen), '[]')) ||
            member('others', jsonb_agg(share || jsonb_build_object('user', owner) ORDER BY fence, id)
                FILTER (WHERE NOT is_seen))
        FROM running, LATERAL (SELECT jsonb_build_object('amount', held->key, 'node', host.name) ||
            member('devices', CASE WHEN jsonb_typeof(granted->key) = 'array' THEN granted->key END) AS share) shares
        WHERE held->key > '0')), '{}')
    FROM jsonb_each(host.about->'resources')
$$;

-- Summed over the nodes' reports, which are objects by resource.
CREATE FUNCTION sum_resources(reports jsonb[]) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT coalesce(jsonb_object_agg(key, figures || (SELECT coalesce(jsonb_object_agg(list, (
            SELECT coalesce(jsonb_agg(item), '[]') FROM unnest(entries) entry, jsonb_array_elements(entry->list) item)),
                '{}')
        FROM unnest('{devices,jobs,others}'::text[]) list WHERE EXISTS (SELECT FROM unnest(entries) entry
            WHERE entry ? list))), '{}')
    FROM (SELECT key, array_agg(value) AS entries,
            jsonb_build_object('total', sum((value->>'total')::numeric), 'inUse',
                sum((value->>'inUse')::numeric)) AS figures
        FROM unnest(reports) report, jsonb_each(report) GROUP BY key) summed
$$;

-- The containment is that of a node which has the least.
CREATE FUNCTION op_resources(request jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('resources', sum_resources(array_agg(resources ORDER BY name)),
        'containment', (array_agg(about->'containment' ORDER BY flag(about->'containment', 'enabled')))[1],
        'nodes', coalesce(jsonb_object_agg(name,
            jsonb_build_object('resources', resources, 'containment', about->'containment')), '{}'))
    FROM nodes, report_resources(nodes, request) resources WHERE is_live(nodes)
$$;
