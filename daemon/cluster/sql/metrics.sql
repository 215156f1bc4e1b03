-- stats and metrics. Workers are summed over the live nodes, as of their last heartbeats.

CREATE FUNCTION sum_of(reports jsonb[], figure text) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN bool_or(report->>figure = 'unbounded') THEN '"unbounded"'
        ELSE to_jsonb(coalesce(sum(nullif(report->>figure, 'unbounded')::bigint), 0)) END
    FROM unnest(reports) report
$$;

CREATE FUNCTION counts_of(reports jsonb[]) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT jsonb_object_agg(figure, sum_of(reports, figure))
    FROM unnest(ARRAY['poolSize', 'activeCount', 'taskCount', 'completedTaskCount', 'queueSize', 'largestPoolSize',
        'rejectedCount']) figure
$$;

-- Each pool's tallies, by measure.
CREATE FUNCTION measures_of(of_pool text) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT coalesce(jsonb_object_agg(measure, amount), '{}')
    FROM (SELECT measure, sum(amount) AS amount FROM tallies WHERE pool = of_pool GROUP BY measure) summed
$$;

CREATE FUNCTION stats_of(of_pool text) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    queued jsonb := coalesce(measures_of(of_pool)->'queued', '0');
    reports jsonb[] := ARRAY(SELECT pools->of_pool FROM nodes WHERE is_live(nodes) AND pools ? of_pool);
BEGIN
    RETURN counts_of(reports || jsonb_build_object('queueSize', queued, 'taskCount', queued)) || jsonb_build_object(
        'corePoolSize', sum_of(reports, 'corePoolSize'), 'maximumPoolSize', sum_of(reports, 'maximumPoolSize'),
        'queueCapacity', 'unbounded', 'runState', 'RUNNING', 'nodeCount', cardinality(reports),
        -- Clients go by it to quote values, so an unusual one must not be hidden.
        'interpreter', (SELECT report->'interpreter' FROM unnest(reports) report
            ORDER BY report->>'interpreter' ~ '/(ba|da)?sh$', report->>'interpreter' = '/bin/sh' LIMIT 1),
        'paused', EXISTS (SELECT FROM paused_pools WHERE pool = of_pool));
END $$;

CREATE FUNCTION op_stats(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    by_name jsonb;
    reports jsonb[];
BEGIN
    PERFORM require_pool(request);
    SELECT jsonb_object_agg(pool, stats), array_agg(stats) INTO by_name, reports
    FROM (SELECT pool FROM pools UNION SELECT 'notices+') known, stats_of(pool) stats
    WHERE coalesce(pool = request->>'pool', pool <> 'notices+');
    RETURN CASE WHEN request ? 'pool' THEN reports[1]
        ELSE counts_of(reports) END || jsonb_build_object('pools', by_name);
END $$;

CREATE FUNCTION earliest_queued_at(of_pool text) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
BEGIN
    RETURN (SELECT queued_at FROM jobs WHERE state = 'queued' AND pool = of_pool ORDER BY queued_at LIMIT 1);
END $$;

CREATE FUNCTION histogram_of(measures jsonb, what text, bounds jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('sum', coalesce((measures->(what || ' sum'))::float8 / 1000, 0),
        'counts', jsonb_agg(coalesce(measures->(what || ' ' || bucket), '0') ORDER BY bucket))
    FROM generate_series(0, jsonb_array_length(bounds)) bucket
$$;

-- By pool, of each user's newest 200 results within 15 minutes.
CREATE FUNCTION recent_results() RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_object_agg(pool, counts) FROM (
        SELECT pool, jsonb_build_object('recentResults', count(*),
            'recentFailures', count(*) FILTER (WHERE is_failure(state))) AS counts
        FROM (SELECT DISTINCT owner FROM pool_users) users, LATERAL (SELECT pool, state FROM jobs
            WHERE owner = users.owner AND ended_at > now() - interval '15 min' ORDER BY ended_at DESC LIMIT 200) job
        GROUP BY pool) counted
$$;

CREATE FUNCTION op_metrics(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    stats jsonb := op_stats(request);
    of_notices jsonb := measures_of('notices+');
    recent jsonb := recent_results();
BEGIN
    RETURN stats || op_node_list(request) || jsonb_build_object(
        'pools', (SELECT jsonb_object_agg(key, value ||
            coalesce(recent->key, '{"recentResults": 0, "recentFailures": 0}') || jsonb_build_object(
            'waitingForRoomCount', 0, 'lastRejectedAt', NULL,
            'completedTaskCountTotal', (SELECT coalesce(sum(count.value::bigint), 0)
                FROM jsonb_each(measures) count
                WHERE count.key ~ '^runTime [0-9]'),
            'rejectedCountTotal', 0,
            'waitingCount', coalesce(measures->'waiting', '0'),
            'oldestQueuedSeconds', greatest(extract(epoch FROM now() - earliest_queued_at(key)), 0),
            'results', (SELECT jsonb_object_agg(state, coalesce(measures->('results ' || state), '0'))
                FROM unnest(enum_range('succeeded'::job_state, NULL)) state),
            'queueWait', histogram_of(measures, 'queueWait', request->'bounds'),
            'runTime', histogram_of(measures, 'runTime', request->'bounds')))
            FROM jsonb_each(stats->'pools'), measures_of(key) measures),
        'schedules', ARRAY(SELECT '{"lastRunSeconds": null, "lastMissedAt": null}' || last_run ||
            member('lastJobIsKept', CASE WHEN is_failure((last_run->>'lastState')::job_state)
                THEN to_jsonb(EXISTS (SELECT FROM jobs WHERE jobs.id = (last_run->>'lastJob')::bigint)) END) ||
            jsonb_build_object('name', name, 'owner', owner, 'paused', paused, 'missed', missed, 'tz', rule->'tz',
                'dueAt', CASE WHEN NOT paused THEN stamp(from_ms(coalesce(fire_at, due_at))) END)
            FROM schedules WHERE may_see(request, owner) ORDER BY id),
        'users', ARRAY(SELECT one FROM jsonb_array_elements(report_users(NULL, true)) one
            WHERE may_see(request, one->>'user')),
        'resources', sum_resources(ARRAY(SELECT about->'resources' FROM nodes WHERE is_live(nodes))),
        'noticesPending', (SELECT coalesce(sum(value::bigint), 0) FROM jsonb_each(of_notices)
            WHERE key IN ('waiting', 'queued', 'running')),
        'noticesGivenUp', coalesce(of_notices->'givenUp', '0'),
        'lastNoticeGivenUpAt', (SELECT stamp(notice_given_up_at) FROM cluster),
        'now', stamp(clock_timestamp()), 'isOwner', flag(request, 'seesAll'),
        'stateBytes', (SELECT sum(pg_total_relation_size(oid)) FROM pg_class
            WHERE relnamespace = 'jobd'::regnamespace AND relkind = 'r'),
        'startedAt', (SELECT stamp(created_at) FROM cluster), 'version', request->'version', 'storageHealthy', true);
END $$;
