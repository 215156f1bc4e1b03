-- The ops that look at jobs.

-- Of the latest attempt. Its times are the node's once it has ended.
CREATE OR REPLACE FUNCTION report_attempt(job jobs) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT '{"leftoversKilled": null}' || coalesce(job.result,
        '{"exitCode": null, "signal": null, "cpuSeconds": null, "maxRssBytes": null, "error": null,
        "stdoutBytes": null, "stderrBytes": null, "outputTruncated": false}' ||
        jsonb_build_object('node', CASE WHEN job.state = 'running' THEN job.node END, 'state', job.state,
            'startedAt', CASE WHEN job.state = 'running' THEN stamp(job.claimed_at) END,
            'finishedAt', stamp(job.ended_at))) || jsonb_build_object('attempt', job.attempt)
$$;

-- `jobDefaults` has the fields that are reported also where a job has not set them.
CREATE OR REPLACE FUNCTION report_job(job jobs, request jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT request->'jobDefaults' || '{"name": null, "batch": null, "schedule": null, "dueAt": null, "parent": null}' ||
        job.spec || report_attempt(job) || jsonb_build_object(
            'id', job.id, 'state', job.state,
            'waitingFor', CASE WHEN job.state = 'waiting'
                THEN CASE WHEN job.is_blocked THEN 'jobs' ELSE 'time' END END,
            'readyAt', CASE WHEN job.state = 'waiting' AND NOT job.is_blocked THEN stamp(job.ready_at) END)
$$;

CREATE OR REPLACE FUNCTION reply_with_job(request jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('job', report_job(job, request)) FROM require_job(request) job
$$;

-- Its env and stdin, laid over those of its span.
CREATE OR REPLACE FUNCTION secrets_of(job jobs) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    common jsonb := (SELECT secrets FROM shared_secrets WHERE hash = (SELECT shared FROM spans WHERE first = job.span));
BEGIN
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'env', coalesce(common->'env', '{}') || coalesce(nullif(job.secrets->'env', 'null'), '{}'),
        'stdin', coalesce(nullif(job.secrets->'stdin', 'null'), common->'stdin')));
END $$;

CREATE OR REPLACE FUNCTION op_get(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    one jobs := require_job(request);
    wanted text[] := ARRAY(SELECT name FROM unnest('{env,stdin}'::text[]) name WHERE request->name = 'true');
    attempts jsonb[] := ARRAY(SELECT '{"leftoversKilled": null}' || result || jsonb_build_object('attempt', attempt)
        FROM earlier_attempts WHERE job = one.id AND attempt > one.attempt - 100 ORDER BY attempt);
    secrets jsonb := '{}';
BEGIN
    IF one.state = 'running' OR one.result IS NOT NULL THEN
        attempts := attempts || report_attempt(one);
    END IF;
    IF wanted <> '{}' THEN
        SELECT coalesce(jsonb_object_agg(key, value), '{}') INTO secrets FROM jsonb_each(secrets_of(one))
        WHERE key = ANY (wanted);
    END IF;
    RETURN jsonb_build_object('job', report_job(one, request) || secrets || jsonb_build_object('attempts', attempts));
END $$;

CREATE OR REPLACE FUNCTION newest_in_lane(lane lanes, wanted job_state, below bigint, most bigint) RETURNS SETOF bigint
LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
BEGIN
    RETURN QUERY SELECT id FROM jobs WHERE pool = lane.pool AND owner = lane.owner AND state = wanted AND -id > -below
        ORDER BY -id LIMIT most;
END $$;

-- The newest jobs that pass the request's filters, of which `states` is always there. `most` may be null.
CREATE OR REPLACE FUNCTION find_jobs(request jsonb, most bigint) RETURNS bigint[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    states text[] := request->>'states';
    below bigint := coalesce((request->'before')::bigint, 1::bigint << 62);
    in_pool text := request->>'pool';
    viewer text := CASE WHEN NOT (request->'seesAll')::boolean THEN request->>'asker' END;
BEGIN
    IF NOT EXISTS (SELECT FROM lanes WHERE pool = in_pool) THEN
        PERFORM require_pool(request);
    END IF;
    IF request ? 'name' THEN
        RETURN ARRAY(SELECT id FROM (SELECT * FROM jobs
            WHERE name_hash = digest(request->'name') AND -id > -below ORDER BY -id OFFSET 0) named
            WHERE state::text = ANY (states) AND coalesce(pool = in_pool, true)
                AND coalesce(owner = viewer, true) AND coalesce(request->'batch' = spec->'batch', true)
            LIMIT most);
    ELSIF request ? 'batch' THEN
        RETURN ARRAY(SELECT id FROM (SELECT * FROM spans
            WHERE batch = (request->'batch')::text ORDER BY batch DESC, first DESC OFFSET 0) spans,
            LATERAL (SELECT id, state, pool, owner FROM jobs
                WHERE id >= first AND id <= least(last, below - 1) ORDER BY id DESC OFFSET 0) job
            WHERE state::text = ANY (states) AND coalesce(pool = in_pool, true)
                AND coalesce(job.owner = viewer, true) LIMIT most);
    END IF;
    RETURN ARRAY(SELECT id FROM lanes, unnest(states::job_state[]) state, newest_in_lane(lanes, state, below, most) id
        WHERE coalesce(pool = in_pool, true) AND coalesce(owner = viewer, true) ORDER BY id DESC LIMIT most);
END $$;

CREATE OR REPLACE FUNCTION op_list(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    most bigint := request->'limit';
    ids bigint[] := find_jobs(request, most + 1);
    bytes_left bigint := request->'mostBytes';
    reports jsonb[] := '{}';
    report jsonb;
BEGIN
    FOR report IN SELECT report_job(job, request)
        FROM unnest(ids[:most]) wanted, LATERAL (SELECT * FROM jobs WHERE id = wanted OFFSET 0) job LOOP
        reports := reports || report;
        bytes_left := bytes_left - pg_column_size(report);
        EXIT WHEN bytes_left < 0;
    END LOOP;
    RETURN jsonb_build_object('jobs', reports, 'more', cardinality(reports) < cardinality(ids));
END $$;

CREATE OR REPLACE FUNCTION op_select(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    ids int8multirange := (SELECT range_agg(int8range(id, id + 1))
        FROM unnest(find_jobs(request || '{"seesAll": false}', NULL)) id);
BEGIN
    IF request->'scheduled' = 'false' THEN
        ids := ids - (SELECT coalesce(range_agg(int8range(id, id + 1)), '{}') FROM jobs
            WHERE schedule IS NOT NULL AND ended_at IS NULL);
    END IF;
    RETURN jsonb_build_object('ids', ids_to_json(ids));
END $$;

CREATE OR REPLACE FUNCTION no_counts() RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_object_agg(state, 0) FROM unnest(enum_range(NULL::job_state)) state
$$;

CREATE OR REPLACE FUNCTION op_tally(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    ids int8multirange := request->>'ids';
    viewer text := CASE WHEN NOT (request->'seesAll')::boolean THEN request->>'asker' END;
    counts jsonb;
    total bigint;
BEGIN
    SELECT coalesce(jsonb_object_agg(state, count), '{}'), coalesce(sum(count), 0) INTO counts, total
    FROM (SELECT state, count(*) FROM jobs_in(ids) WHERE coalesce(owner = viewer, true) GROUP BY state) by_state;
    IF total < (SELECT sum(upper(part) - lower(part)) FROM unnest(ids) part) THEN
        PERFORM refuse('notFound', no_such_job(lower(ids - coalesce(range_agg(int8range(id, id + 1)), '{}'))))
        FROM jobs_in(ids) WHERE coalesce(owner = viewer, true);
    END IF;
    RETURN jsonb_build_object('counts', no_counts() || counts,
        'failed', ids_to_json(CASE WHEN counts ?| '{failed,timedOut,interrupted}'
            THEN (SELECT range_agg(int8range(id, id + 1)) FROM jobs_in(ids) WHERE is_failure(state)) END),
        'withLeftoversKilled', ids_to_json((SELECT range_agg(int8range(id, id + 1)) FROM unnest(ids) part, jobs
            WHERE id >= lower(part) AND id < upper(part) AND result->'leftoversKilled' > '0')));
END $$;

CREATE OR REPLACE FUNCTION last_unfinished(ids int8multirange) RETURNS bigint
LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
DECLARE
    parts int8range[] := ARRAY(SELECT unnest(ids));
    last bigint;
BEGIN
    FOR place IN REVERSE cardinality(parts)..1 LOOP
        SELECT id INTO last FROM jobs WHERE id >= lower(parts[place]) AND id < upper(parts[place])
            AND state::text IN ('waiting', 'queued', 'running') ORDER BY id DESC LIMIT 1;
        EXIT WHEN FOUND;
    END LOOP;
    RETURN last;
END $$;

-- The reply, or the `unfinished` job to watch. With `watched`, the jobs above that one are known to have ended.
CREATE OR REPLACE FUNCTION op_wait(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    ids int8multirange := request->>'ids';
    unfinished bigint;
    tally jsonb;
BEGIN
    IF request ? 'watched' THEN
        unfinished := last_unfinished(ids * int8multirange(int8range(NULL, (request->'watched')::bigint + 1)));
    END IF;
    IF unfinished IS NULL THEN
        tally := op_tally(request);
        unfinished := last_unfinished(ids);
    END IF;
    RETURN CASE WHEN unfinished IS NOT NULL
        THEN jsonb_build_object('unfinished', unfinished, 'hasFailure', tally->'failed' <> '[]')
        WHEN request ? 'id' THEN reply_with_job(request) ELSE tally END;
END $$;

CREATE OR REPLACE FUNCTION op_batch_list(request jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('batches',
        coalesce(jsonb_agg(jsonb_build_object('name', batch::jsonb, 'counts', no_counts() || counts)
            ORDER BY newest DESC), '[]'))
    FROM (SELECT batch, max(first) AS newest
        FROM (SELECT * FROM spans WHERE batch IS NOT NULL ORDER BY first DESC LIMIT 10000) recent
        WHERE may_see(request, owner) GROUP BY batch ORDER BY 2 DESC LIMIT (request->'limit')::bigint) named,
        LATERAL (SELECT jsonb_object_agg(state, count) AS counts FROM (
            SELECT state, count(*) FROM spans, jobs_in(int8multirange(int8range(first, last + 1))) job
            WHERE spans.batch = named.batch AND may_see(request, job.owner) GROUP BY state) by_state) counted
    WHERE counts IS NOT NULL
$$;
