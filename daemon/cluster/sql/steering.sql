-- The ops that change jobs: cancel, retry, update, pause, resume, first and signal.

CREATE FUNCTION reply_to_cancel(request jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN request ? 'id' THEN reply_with_job(request) ELSE op_tally(request) END
$$;

CREATE FUNCTION op_cancel(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    ids int8multirange := request->>'ids';
    manner jsonb := only_keys(request, 'unstarted', 'sparesCleanUps');
BEGIN
    PERFORM require_jobs(request);
    IF flag(request, 'unstarted') AND count_ids(ids) <= 250 THEN
        PERFORM defer('cancel', manner || '{"effort": 250}', ids); -- oldest first and one by one, as a daemon does
    ELSE
        PERFORM cancel_set(ids, manner);
    END IF;
    RETURN jsonb_build_object('replyWith', 'reply_to_cancel', 'isLarge', count_ids(ids) > 1000);
END $$;

-- The agent's `change` has the `set`, and in `links` and `kinds` what that says of parents.
CREATE FUNCTION spec_after_update(spec jsonb, named jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT (spec || named || CASE WHEN named->'needs' = 'null' OR NOT named ? 'needs' THEN '{}'
            ELSE jsonb_build_object('needs', coalesce(spec->'needs', '{}') || (named->'needs')) END)
        - ARRAY(SELECT key FROM jsonb_each(named) WHERE value = 'null') - '{env,stdin,paused}'::text[]
$$;

CREATE FUNCTION secrets_after_update(job jobs, named jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_strip_nulls(jsonb_build_object('isWhole', true, 'stdin', coalesce(named->'stdin', present->'stdin'),
        'env', CASE WHEN named->'env' IS DISTINCT FROM 'null' THEN (present->'env') || coalesce(named->'env',
            '{}') END))
    FROM secrets_of(job) present
$$;

CREATE FUNCTION obstacle_to_parents(job jobs, details jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    links jsonb := details->'links';
    dependant bigint := CASE WHEN links <> '[]' THEN dependant_among(job.id, links) END;
BEGIN
    RETURN CASE WHEN EXISTS (SELECT FROM edges WHERE parent IN (-1, -2, -4) AND child = job.id)
        THEN refusal('conflict', format(phrase('PARENTS_TO_COME'), job.id))
        WHEN dependant = job.id THEN refusal('badRequest', format(phrase('WAITS_FOR_ITSELF'), job.id))
        WHEN dependant IS NOT NULL THEN refusal('badRequest', format(phrase('CIRCLE'), dependant, job.id))
        WHEN EXISTS (SELECT FROM edges WHERE parent < 0) AND has_parents_to_come_above(links)
        THEN refusal('conflict', phrase('OTHERS_PARENTS_TO_COME')) END;
END $$;

CREATE FUNCTION size_after_update(job jobs, named jsonb) RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT octet_length(spec_after_update(job.spec, named)::text) + octet_length(secrets_after_update(job, named)::text)
$$;

-- Most jobs are too light to be worth measuring, even if each byte of their weight takes six as JSON.
CREATE FUNCTION grows_too_large(job jobs, named jsonb, largest integer) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN 6::bigint * job.weight + octet_length(named::text) > largest
        THEN size_after_update(job, named) > greatest(largest, size_after_update(job, '{}')) END
$$;

-- `faults` are what the agent's checks find in the result, for a job with a `command` and for one with `argv`.
CREATE FUNCTION obstacle_to_update(job jobs, details jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    named jsonb := details->'set';
    other bigint;
    obstacle jsonb;
BEGIN
    IF NOT flag(details, 'seesAll') AND coalesce(named->'priority', to_jsonb(job.priority)) > '0' THEN
        RETURN refusal('denied', phrase('KEEPS_HIGH_PRIORITY'));
    END IF;
    obstacle := coalesce(details->'faults'->(CASE WHEN job.spec ? 'argv' THEN 'argv' ELSE 'command' END),
        details->'obstacle');
    IF obstacle IS NULL AND details->'kinds' > '0' THEN
        obstacle := obstacle_to_parents(job, details);
    END IF;
    IF obstacle IS NULL AND named ?| '{key,unique}' THEN
        other := coalesce((SELECT id FROM jobs WHERE key_hash = digest(named->'key', job.owner) AND id + 0 <> job.id),
            (SELECT id FROM jobs WHERE unique_hash = digest(named->'unique', job.owner) AND ended_at IS NULL
                AND id + 0 <> job.id AND job.ended_at IS NULL));
        obstacle := CASE WHEN other IS NOT NULL THEN refusal('conflict', format(phrase('HOLDS_THAT_KEY'), other)) END;
    END IF;
    RETURN CASE WHEN obstacle IS NOT NULL THEN obstacle
        WHEN NOT flag(details, 'seesAll') AND names_notifier(coalesce(named->'notify', job.spec->'notify'))
        THEN refusal('denied', phrase('NOTIFIER_IS_OWNERS'))
        WHEN grows_too_large(job, named, (details->'largestJob')::integer)
        THEN refusal('tooLarge', phrase('TOO_LARGE_FOR_CLUSTER'))
        WHEN job.state = 'running' AND named - '{notify,notifyOn}'::text[] <> '{}'
        THEN refusal('conflict', format(phrase('RUNS_AND_CANNOT_CHANGE'), job.id)) END;
END $$;

CREATE FUNCTION update_jobs(ids bigint[], details jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    named jsonb := details->'set';
    has_new_time boolean := named ?| '{delay,at}';
    new_time timestamptz := coalesce(clock_timestamp() + (named->>'delay')::float8 * interval '1 s',
        (named->>'at')::timestamptz);
    kinds integer := details->'kinds';
    has_new_program boolean := named ?| '{command,argv}';
BEGIN
    -- Each attempt tells what it ran.
    UPDATE earlier_attempts SET result = (SELECT only_keys(spec, 'command', 'argv') FROM jobs WHERE id = job) || result
    WHERE has_new_program AND job = ANY (ids) AND NOT result ?| '{command,argv}';
    PERFORM unlink_parents(id, kinds), link_parents(id, details->'links') FROM unnest(ids) id WHERE kinds > 0;
    UPDATE jobs SET (spec, secrets, pool, priority, name_hash, key_hash, unique_hash, weight, text_bytes) = (
        SELECT new, new_secrets, new->>'pool', coalesce((new->'priority')::smallint, 0), digest(new->'name'),
            digest(new->'key', owner), digest(new->'unique', owner), greatest(weight + growth, 0),
            greatest(text_bytes + growth, 0)
        FROM spec_after_update(spec, named) new,
            LATERAL (SELECT CASE WHEN named ?| '{env,stdin}' THEN secrets_after_update(jobs, named)
                ELSE secrets END AS new_secrets OFFSET 0) merged,
            LATERAL (SELECT octet_length(new::text) - octet_length(spec::text) +
                coalesce(octet_length(new_secrets::text), 0) - coalesce(octet_length(secrets::text),
                    0) AS growth) grown),
        result = CASE WHEN has_new_program AND NOT result ?| '{command,argv}'
            THEN result || only_keys(spec, 'command', 'argv') ELSE result END,
        paused = CASE WHEN named ? 'paused' THEN flag(named, 'paused') ELSE paused END,
        ready_at = CASE WHEN has_new_time THEN new_time ELSE ready_at END,
        retry_at = CASE WHEN NOT has_new_time THEN retry_at WHEN ended_at IS NOT NULL THEN new_time END,
        is_blocked = is_blocked OR kinds > 0
    WHERE id = ANY (ids);
    PERFORM review_skipped(ids) WHERE kinds > 0;
    INSERT INTO pool_users SELECT DISTINCT pool, owner FROM jobs_of(ids) ON CONFLICT DO NOTHING;
    PERFORM place_jobs(ARRAY(SELECT id FROM jobs_of(ids) WHERE state < 'running'));
    PERFORM announce('work');
END $$;

CREATE FUNCTION pause_jobs(ids bigint[], pauses boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobs SET paused = pauses WHERE id = ANY (ids) AND paused <> pauses;
    PERFORM announce('node ' || node) FROM jobs_of(ids) WHERE state = 'running';
    PERFORM place_jobs(ARRAY(SELECT id FROM jobs_of(ids) WHERE state < 'running'));
END $$;

CREATE FUNCTION obstacle_to_change(job jobs, action text, details jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN action = 'retry' THEN CASE
            WHEN NOT flag(details, 'seesAll') AND names_notifier(CASE WHEN job.pool = 'notices+'
                THEN jsonb_build_array(job.spec->'command') ELSE job.spec->'notify' END)
            THEN refusal('denied', format(phrase('RETRY_TELLS_NOTIFIER'), job.id)) END
        WHEN job.pool = 'notices+' THEN refusal('conflict', format(phrase('IS_A_NOTICE'), job.id))
        WHEN action = 'update' THEN obstacle_to_update(job, details)
        WHEN action = 'first' THEN CASE WHEN job.state >= 'running' THEN refusal('conflict',
            format(phrase('IN_NO_QUEUE'), job.id, CASE WHEN job.state = 'running' THEN 'started' ELSE 'ended' END)) END
        WHEN job.state >= 'succeeded' AND (action = 'pause' OR NOT job.paused)
        THEN refusal('conflict', format(phrase('HAS_ENDED'), job.id, job.state)) END;
END $$;

-- With a job that it was skipped for, which the same retry has reached earlier. It may even have run since.
CREATE FUNCTION has_come_back(job jobs, asked_at timestamptz) RETURNS boolean LANGUAGE sql AS $$
    SELECT job.state < 'succeeded' OR (names_parents(job.spec) AND job.state <> 'skipped'
        AND job.ended_at BETWEEN asked_at AND clock_timestamp())
$$;

-- Returns the refusals.
CREATE FUNCTION change_jobs(intent intents, ids bigint[]) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    refused jsonb;
    more jsonb;
BEGIN
    SELECT coalesce(array_agg(id) FILTER (WHERE obstacle IS NULL), '{}'),
        jsonb_agg(jsonb_build_object('id', id, 'error', obstacle)) FILTER (WHERE obstacle IS NOT NULL) INTO ids, refused
    FROM jobs_of(ids) job, obstacle_to_change(job, intent.action, intent.details) obstacle
    WHERE intent.action <> 'retry' OR NOT has_come_back(job, (intent.details->>'askedAt')::timestamptz);
    IF intent.action = 'retry' THEN
        SELECT coalesce(array_agg(id) FILTER (WHERE obstacle IS NULL), '{}'),
            jsonb_agg(jsonb_build_object('id', id, 'error', obstacle)) FILTER (WHERE obstacle IS NOT NULL)
                INTO ids, more
        FROM obstacles_to_reopening(ids);
        PERFORM reopen(ids, true);
    ELSIF intent.action = 'update' THEN
        PERFORM update_jobs(ids, intent.details);
    ELSIF intent.action = 'first' THEN
        -- The latest lead is the lowest, and the jobs of one keep their order.
        UPDATE jobs SET place = place_of(priority, (intent.details->'lead')::bigint * -(1::bigint << 20) +
            count_ids(intent.ids * int8multirange(int8range(NULL, ids[1]))) + array_position(ids, id))
        WHERE id = ANY (ids);
        PERFORM announce('work');
    ELSE
        PERFORM pause_jobs(ids, intent.action = 'pause');
    END IF;
    RETURN coalesce(refused, '[]') || coalesce(more, '[]');
END $$;

-- `done` is the reply's name for the jobs that were changed.
CREATE FUNCTION reply_to_change(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    refused jsonb[] := ARRAY(SELECT one FROM outcomes_of_request() one ORDER BY one->'id');
    done int8multirange := (request->>'targets')::int8multirange -
        to_ranges(ARRAY(SELECT (one->'id')::bigint FROM unnest(refused) one));
BEGIN
    PERFORM refuse_if(refused[1]->'error') WHERE request ? 'id' OR (isempty(done) AND request->>'op' <> 'retry');
    RETURN CASE WHEN request ? 'id' THEN reply_with_job(request)
        ELSE jsonb_build_object(request->>'done', ids_to_json(done), 'refused', refused) ||
            member('unneeded', nullif(request->'unneeded', '[]')) END ||
        member('warning', (SELECT warning_of_no_node(spec) FROM jobs
            WHERE id = lower(done) AND request->>'op' IN ('update', 'retry')));
END $$;

-- Numbers, switches and the like take no room worth counting.
CREATE FUNCTION brings_text(named jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT EXISTS (SELECT FROM jsonb_each(named - '{pool,at,leftovers,notifyOn,umask}'::text[])
        WHERE jsonb_typeof(value) IN ('string', 'array', 'object') AND value <> '"unbounded"')
$$;

-- retry, update, pause, resume and first.
CREATE FUNCTION op_change(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    action text := request->>'op';
    targets int8multirange := request->>'ids';
    details jsonb := coalesce(request->'change', '{}') || only_keys(request, 'seesAll');
    named jsonb := details->'set';
    unneeded bigint[];
    job jobs;
BEGIN
    PERFORM require_jobs(request);
    IF action = 'retry' AND request ? 'id' THEN
        PERFORM lock_alone();
        job := require_job(request);
        PERFORM refuse('conflict', format(phrase('STILL_UNFINISHED'), job.id, job.state)) WHERE job.state < 'succeeded';
    ELSIF action = 'retry' THEN
        SELECT to_ranges(array_agg(id) FILTER (WHERE NOT is_unneeded)), array_agg(id) FILTER (WHERE is_unneeded)
        INTO targets, unneeded FROM jobs_in(targets) WHERE state >= 'succeeded';
    ELSIF action = 'first' THEN
        details := details || jsonb_build_object('lead', nextval('leads'));
    ELSIF action = 'update' THEN
        details := details || member('obstacle', coalesce(obstacle_to_fields(named, request),
                missing_parent(details->'links', request),
                CASE WHEN brings_text(named)
                    AND octet_length(named::text) * count_ids(targets) > room_for_bytes(request->>'asker')
                    THEN too_many_bytes(request->>'asker') END)) ||
            jsonb_build_object('effort', CASE WHEN named ?| '{key,unique}' OR details->'kinds' > '0' THEN 250
                ELSE 1 + octet_length(named::text) / 5000 END);
    END IF;
    PERFORM defer(action, details || jsonb_build_object('askedAt', clock_timestamp()), targets);
    RETURN jsonb_build_object('replyWith', 'reply_to_change', 'isLarge', count_ids(targets) > 1000,
        'targets', targets::text, 'unneeded', ids_to_json(to_ranges(unneeded)));
END $$;

CREATE FUNCTION op_signal(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    job jobs;
BEGIN
    PERFORM lock_alone();
    job := require_job(request);
    IF job.state <> 'running' THEN
        PERFORM refuse('conflict', format(phrase('SIGNAL_NEEDS_RUNNING_JOB'), job.id, job.state));
    END IF;
    UPDATE jobs SET signals = signals || (request->'signal')::integer WHERE id = job.id;
    PERFORM announce('node ' || job.node);
    RETURN reply_with_job(request);
END $$;
