-- The ops that look at jobs.

-- With what older versions did not record.
CREATE FUNCTION report_result(result jsonb, attempt integer) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT '{"leftoversKilled": null, "outOfMemory": false, "granted": null}' || result ||
        jsonb_build_object('attempt', attempt)
$$;

-- Of the latest attempt. Its times are the node's once it has ended.
CREATE FUNCTION report_attempt(job jobs) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT report_result(coalesce(job.result,
        '{"exitCode": null, "signal": null, "cpuSeconds": null, "maxRssBytes": null, "error": null,
        "stdoutBytes": null, "stderrBytes": null, "outputTruncated": false}' ||
        jsonb_build_object('node', CASE WHEN job.state = 'running' THEN job.node END, 'state', job.state,
            'startedAt', CASE WHEN job.state = 'running' THEN stamp(job.claimed_at) END,
            'finishedAt', stamp(job.ended_at), 'granted', job.granted)), job.attempt)
$$;

CREATE FUNCTION waiting_for(job jobs) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN job.state <> 'waiting' THEN NULL WHEN job.is_blocked THEN 'jobs'
        WHEN job.ready_at IS NOT NULL THEN 'time' ELSE 'resume' END
$$;

-- `jobDefaults` has the fields that are reported also where a job has not set them.
CREATE FUNCTION report_job(job jobs, request jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT request->'jobDefaults' || '{"name": null, "batch": null, "schedule": null, "dueAt": null, "parent": null}' ||
        job.spec || (report_attempt(job) - '{command,argv}'::text[]) || jsonb_build_object(
            'id', job.id, 'state', job.state, 'paused', job.paused, 'waitingFor', waiting_for(job),
            'readyAt', CASE WHEN waiting_for(job) = 'time' THEN stamp(job.ready_at) END) ||
        member('unneeded', CASE WHEN job.is_unneeded THEN 'true'::jsonb END)
$$;

CREATE FUNCTION reply_with_job(request jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('job', report_job(job, request)) FROM require_job(request) job
$$;

-- Its env and stdin, laid over those of its span unless an update has made them whole.
CREATE FUNCTION secrets_of(job jobs) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    common jsonb := (SELECT secrets FROM shared_secrets
        WHERE hash = (SELECT shared FROM spans WHERE first = job.span) AND NOT flag(job.secrets, 'isWhole'));
BEGIN
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'env', coalesce(common->'env', '{}') || coalesce(nullif(job.secrets->'env', 'null'), '{}'),
        'stdin', coalesce(nullif(job.secrets->'stdin', 'null'), common->'stdin')));
END $$;

CREATE FUNCTION op_get(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    one jobs := require_job(request);
    attempts jsonb[] := ARRAY(SELECT report_result(result, attempt)
        FROM earlier_attempts WHERE job = one.id AND attempt > one.attempt - 100 ORDER BY attempt);
BEGIN
    IF one.state = 'running' OR one.result IS NOT NULL THEN
        attempts := attempts || report_attempt(one);
    END IF;
    -- Once its command has been changed, each attempt tells what it ran.
    IF EXISTS (SELECT FROM unnest(attempts) attempt WHERE attempt ?| '{command,argv}') THEN
        attempts := ARRAY(SELECT CASE WHEN attempt ?| '{command,argv}' THEN attempt
            ELSE attempt || only_keys(one.spec, 'command', 'argv') END FROM unnest(attempts) attempt);
    END IF;
    RETURN jsonb_build_object('job', report_job(one, request) ||
        CASE WHEN flag(request, 'env') OR flag(request, 'stdin') THEN only_keys(secrets_of(one),
            VARIADIC ARRAY(SELECT name FROM unnest('{env,stdin}'::text[]) name WHERE flag(request, name)))
                ELSE '{}' END ||
        report_notices(ARRAY(SELECT job FROM notices WHERE subject = one.id ORDER BY job + 0 DESC LIMIT 16)) ||
        member('dependants', (SELECT jsonb_agg(id ORDER BY id) FROM jobs_of(ARRAY(SELECT child FROM edges
            WHERE parent = one.id ORDER BY parent, child LIMIT 20)) WHERE may_see(request, owner))) ||
        jsonb_build_object('attempts', attempts, 'reason', reason_of(one),
            'position', CASE WHEN one.state = 'queued' THEN position_of(one) END));
END $$;

-- `ids` has one more than the request's `limit` if there are more. Each position takes a walk through the lanes.
CREATE FUNCTION reply_with_jobs(request jsonb, ids bigint[], with_reasons boolean) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    bytes_left bigint := request->'mostBytes';
    settings jsonb := only_keys(request, 'jobDefaults');
    reports jsonb[] := '{}';
    report jsonb;
    job jobs;
BEGIN
    FOR job IN SELECT * FROM jobs_of(ids[:(request->'limit')::integer]) LOOP
        report := report_job(job, settings);
        IF with_reasons THEN
            report := report || jsonb_build_object('reason', reason_of(job),
                'position', CASE WHEN job.state = 'queued' AND cardinality(reports) < 200 THEN position_of(job) END) ||
                member('needs', (SELECT (pools->job.pool->'ownNeeds') || coalesce(job.spec->'needs', '{}') FROM nodes
                    WHERE pools->job.pool ? 'ownNeeds' ORDER BY name = job.node DESC NULLS LAST, name LIMIT 1));
        END IF;
        reports := reports || report;
        bytes_left := bytes_left - pg_column_size(report);
        EXIT WHEN bytes_left < 0;
    END LOOP;
    RETURN jsonb_build_object('jobs', reports, 'more', bytes_left < 0 AND cardinality(reports) < cardinality(ids)
        OR cardinality(ids) > (request->'limit')::integer);
END $$;

CREATE FUNCTION op_list(request jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT reply_with_jobs(request, find_jobs(request, (request->'limit')::bigint + 1), false)
$$;

CREATE FUNCTION op_failures(request jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT reply_with_jobs(request, ARRAY(
        SELECT id FROM (SELECT DISTINCT owner FROM pool_users WHERE may_see(request, owner)) users,
            LATERAL (SELECT id, ended_at FROM jobs WHERE state IN ('failed', 'timedOut', 'interrupted')
                AND owner = users.owner AND pool <> 'notices+' ORDER BY ended_at DESC, id DESC
                LIMIT (request->'limit')::bigint + 1) job
        ORDER BY ended_at DESC, id DESC LIMIT (request->'limit')::bigint + 1), false)
$$;

CREATE FUNCTION op_select(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    ids int8multirange := to_ranges(find_jobs(request, NULL));
BEGIN
    IF request->'scheduled' = 'false' THEN
        ids := ids - to_ranges(ARRAY(SELECT id FROM jobs WHERE schedule IS NOT NULL AND ended_at IS NULL));
    END IF;
    RETURN jsonb_build_object('ids', ids_to_json(ids));
END $$;

CREATE FUNCTION no_counts() RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_object_agg(state, 0) FROM unnest(enum_range(NULL::job_state)) state
$$;

CREATE FUNCTION op_tally(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    ids int8multirange := request->>'ids';
    viewer text := CASE WHEN NOT flag(request, 'seesAll') THEN request->>'asker' END;
    counts jsonb;
    total bigint;
BEGIN
    SELECT coalesce(jsonb_object_agg(state, count), '{}'), coalesce(sum(count), 0) INTO counts, total
    FROM (SELECT state, count(*) FROM jobs_in(ids) WHERE coalesce(owner = viewer, true) GROUP BY state) by_state;
    PERFORM require_jobs(request) WHERE total < count_ids(ids);
    RETURN jsonb_build_object('counts', no_counts() || counts,
        'failed', ids_to_json(CASE WHEN counts ?| '{failed,timedOut,interrupted}'
            THEN to_ranges(ARRAY(SELECT id FROM jobs_in(ids) WHERE is_failure(state))) END),
        'withLeftoversKilled', ids_to_json((SELECT range_agg(int8range(id, id + 1)) FROM unnest(ids) part, jobs
            WHERE id >= lower(part) AND id < upper(part) AND result->'leftoversKilled' > '0'))) ||
        member('unneeded', nullif(ids_to_json(CASE WHEN counts ? 'skipped'
            THEN to_ranges(ARRAY(SELECT id FROM jobs_in(ids) WHERE is_unneeded)) END), '[]'));
END $$;

CREATE FUNCTION last_unfinished(ids int8multirange) RETURNS bigint
LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
DECLARE
    parts int8range[] := ARRAY(SELECT unnest(ids));
    last bigint;
BEGIN
    FOR number IN REVERSE cardinality(parts)..1 LOOP
        SELECT id INTO last FROM jobs WHERE id >= lower(parts[number]) AND id < upper(parts[number])
            AND state::text IN ('waiting', 'queued', 'running') ORDER BY id DESC LIMIT 1;
        EXIT WHEN FOUND;
    END LOOP;
    RETURN last;
END $$;

-- The reply, or the `unfinished` job to watch. With `watched`, the jobs above that one are known to have ended.
CREATE FUNCTION op_wait(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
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
