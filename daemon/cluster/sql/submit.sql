-- New jobs. A submission has its jobs in `parts`, each job with its whole fields but only its own env and stdin; the
-- `secrets` that they share; `facts` that are reported with each; and the `payer`, if limits apply.

-- Their ids run from `first_id`. The first job of a span is charged for the secrets that they share.
CREATE FUNCTION insert_jobs(submission jsonb, given jsonb, span bigint, first_id bigint, parents text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    facts jsonb := submission->'facts' || jsonb_build_object('submittedAt', stamp(moment));
    schedule bigint := submission->'schedule';
    shared_weight integer := submission->'secretsWeight';
    is_skipped boolean := parents IN ('broken', 'unneeded');
BEGIN
    INSERT INTO jobs(id, span, schedule, ready_at, queued_at, ended_at, weight, text_bytes, state, priority, is_blocked,
        is_unneeded, paused, pool, owner, lane, lock_set, place, name_hash, key_hash, unique_hash, spec, secrets)
    SELECT id, span, schedule, CASE WHEN ready_at > moment THEN ready_at END, moment, CASE WHEN is_skipped
        THEN moment END,
        shared_weight + pg_column_size(job), (id = span)::integer * shared_weight + pg_column_size(job),
        state_before_start(parents, ready_at, flag(job, 'paused')), priority, parents = 'pending', parents = 'unneeded',
        flag(job, 'paused'), job->>'pool', job->>'user', lane_of(spec, job->>'user'),
        fingerprint(job->'locks', job->>'user'), place_of(priority, id),
        digest(job->'name'), digest(job->'key', job->>'user'), digest(job->'unique', job->>'user'), spec,
        CASE WHEN job ?| '{env,stdin}' THEN jsonb_build_object('env', job->'env', 'stdin', job->'stdin') END
    FROM (SELECT job, first_id + number - 1 AS id, coalesce((job->'priority')::smallint, 0::smallint) AS priority,
            job - '{env,stdin,paused,links}'::text[] || facts AS spec,
            coalesce(moment + (job->'delay')::float8 * interval '1 s', (job->>'at')::timestamptz) AS ready_at
        FROM jsonb_array_elements(given) WITH ORDINALITY numbered(job, number) OFFSET 0) prepared;
    IF is_skipped THEN
        PERFORM settle(ARRAY[first_id]);
    END IF;
END $$;

-- What only the tables can tell of a job's fields, but for its parents.
CREATE FUNCTION obstacle_to_fields(job jsonb, request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN CASE WHEN job ? 'pool' AND NOT EXISTS (SELECT FROM served_pools WHERE pool = job->>'pool')
        THEN refusal('notFound', no_such_pool(job->>'pool')) ELSE obstacle_to_notifiers(job->'notify', request) END;
END $$;

CREATE FUNCTION check_submission(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    known text[] := ARRAY(SELECT pool FROM served_pools);
    asker jsonb := only_keys(request, 'asker', 'seesAll');
    wrong record;
BEGIN
    IF request ? 'notify' THEN
        PERFORM refuse_if(obstacle_to_notifiers(request->'notify', asker));
    END IF;
    SELECT place, obstacle INTO wrong
    FROM jsonb_path_query(request, 'strict $.parts[*][*]') WITH ORDINALITY numbered(job, place),
        LATERAL (SELECT coalesce(
            CASE WHEN job->>'pool' <> ALL (known) OR job ? 'notify' THEN obstacle_to_fields(job, asker) END,
            CASE WHEN job ? 'links' THEN missing_parent(job->'links', asker, place - 1) END)
            AS obstacle OFFSET 0) checked
    WHERE obstacle IS NOT NULL LIMIT 1;
    IF FOUND THEN
        PERFORM refuse_job(request, wrong.place, wrong.obstacle->>'code', wrong.obstacle->>'message');
    END IF;
    RETURN '{}';
END $$;

-- The rest of this file is for one who holds the lock, up to op_submit.

-- One job that concerns others, or may be past a limit. Returns its id, that of the job that it duplicates, or an
-- error.
CREATE FUNCTION admit_one(submission jsonb, job jsonb, span bigint, new_id bigint) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    twin bigint := coalesce((SELECT id FROM jobs WHERE key_hash = digest(job->'key', job->>'user')),
        (SELECT id FROM jobs WHERE unique_hash = digest(job->'unique', job->>'user')
                AND ended_at IS NULL));
    payer text := submission->>'payer';
    room bigint := CASE WHEN payer IS NOT NULL THEN room_for_jobs(payer) END;
    obstacle jsonb;
BEGIN
    obstacle := CASE WHEN twin IS NOT NULL THEN to_jsonb(twin)
        WHEN room <= 0 THEN too_many_jobs(payer, room)
        WHEN payer IS NOT NULL AND room_for_bytes(payer) < pg_column_size(job) +
            (new_id = span)::integer * (submission->'secretsWeight')::integer THEN too_many_bytes(payer) END;
    IF obstacle IS NULL AND job ? 'links' THEN
        -- Of many, only the newest is looked at: if that one was stored, so were the others.
        obstacle := missing_parent((SELECT jsonb_agg(jsonb_build_object('field', field,
            'ids', CASE WHEN is_for_later(ids) THEN to_ranges(ARRAY[upper(ids) - 1]) ELSE ids END::text))
            FROM jsonb_to_recordset(job->'links') given(field text, ids int8multirange)), submission);
    END IF;
    IF obstacle IS NOT NULL THEN
        RETURN obstacle;
    END IF;
    PERFORM link_parents(new_id, job->'links') WHERE job ? 'links';
    PERFORM insert_jobs(submission, jsonb_build_array(job), span, new_id, parents_of(new_id, job));
    RETURN to_jsonb(new_id);
END $$;

-- Stores one part as a span, with ids from `span` on. `outcomes` has what admit_one would return for each job.
CREATE FUNCTION admit(submission jsonb, given jsonb, span bigint, OUT outcomes jsonb[], OUT stored bigint)
LANGUAGE plpgsql AS $$
DECLARE
    shared bytea := digest(nullif(submission->'secrets', '{}'));
    common jsonb := only_keys(submission, 'facts', 'schedule', 'payer', 'asker', 'seesAll') ||
        jsonb_build_object('secretsWeight', pg_column_size(submission->'secrets'));
    payer text := submission->>'payer';
    job jsonb;
BEGIN
    stored := jsonb_array_length(given);
    -- First, since the notice of a job that is skipped at once takes its variables.
    INSERT INTO spans
    VALUES (span, span + stored - 1, given->0->>'user', nullif(submission->'facts'->'batch', 'null'), shared);
    INSERT INTO shared_secrets SELECT shared, submission->'secrets'
    WHERE shared IS NOT NULL AND NOT EXISTS (SELECT FROM shared_secrets WHERE hash = shared);
    INSERT INTO pool_users SELECT DISTINCT one->>'pool', one->>'user'
    FROM jsonb_array_elements(given) one ON CONFLICT DO NOTHING;
    IF NOT EXISTS (SELECT FROM jsonb_array_elements(given) one WHERE one ?| '{key,unique,links}') AND (payer IS NULL
        OR (room_for_jobs(payer) < stored
            OR room_for_bytes(payer) < pg_column_size(given) + (common->'secretsWeight')::integer) IS NOT TRUE) THEN
        PERFORM insert_jobs(common, given, span, span, 'met');
        outcomes := ARRAY(SELECT to_jsonb(generate_series(span, span + stored - 1)));
        RETURN;
    END IF;
    stored := 0;
    FOR job IN SELECT jsonb_array_elements(given) LOOP
        outcomes := outcomes || admit_one(common, job, span, span + stored);
        stored := stored + (outcomes[cardinality(outcomes)] = to_jsonb(span + stored))::integer;
    END LOOP;
    UPDATE spans SET last = span + stored - 1 WHERE first = span;
    PERFORM forget_empty_spans(ARRAY[span]) WHERE stored = 0;
END $$;

-- Sets ids aside for all its jobs, so that they are consecutive whatever comes between its parts. Returns the first.
CREATE FUNCTION begin_submission(submission jsonb, count bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    first bigint;
BEGIN
    UPDATE cluster SET last_id = last_id + count RETURNING last_id - count + 1 INTO first;
    PERFORM open_batch(submission, owner, first) FROM jsonb_array_elements_text(submission->'batchUsers') owner;
    RETURN first;
END $$;

CREATE FUNCTION end_submission(submission jsonb, first_unused bigint, beyond bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE cluster SET last_id = first_unused - 1 WHERE first_unused < beyond AND last_id = beyond - 1;
    PERFORM close_batch(submission->'facts'->'batch') WHERE submission ? 'batchUsers';
END $$;

CREATE FUNCTION submit_part(intent intents, given jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    count bigint := intent.details->'count';
    first bigint := coalesce(intent.cursor, begin_submission(intent.details, count));
    admitted record := admit(intent.details, given, first);
BEGIN
    UPDATE intents SET cursor = first + admitted.stored,
        ids = CASE WHEN cursor IS NULL THEN int8multirange(int8range(first, first + count)) ELSE ids END
    WHERE id = intent.id;
    -- The batch's failFast was set off by an earlier part.
    PERFORM cancel_jobs(ARRAY(SELECT generate_series(first, first + admitted.stored - 1)),
        jsonb_build_object('owner', intent.details->'failedFor', 'sparesCleanUps', true))
    WHERE intent.details ? 'failedFor';
    RETURN to_jsonb(admitted.outcomes);
END $$;

CREATE FUNCTION admit_at_once(submission jsonb, given jsonb, OUT outcomes jsonb[], OUT stored bigint)
LANGUAGE plpgsql AS $$
DECLARE
    count bigint := jsonb_array_length(given);
    first bigint := begin_submission(submission, count);
BEGIN
    outcomes := '{}';
    stored := 0;
    IF count > 0 THEN
        SELECT * INTO outcomes, stored FROM admit(submission, given, first);
    END IF;
    PERFORM end_submission(submission, first + stored, first + count);
END $$;

-- A submit or a firing: one job, or with `eachNode` one for each node, all or none. Returns the reply.
CREATE FUNCTION submit_one(submission jsonb, job jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    given jsonb := jsonb_build_array(job - 'eachNode');
    answer jsonb := '{}';
    admitted record;
BEGIN
    IF flag(job, 'eachNode') THEN
        SELECT jsonb_agg(job_for_node(job, name) ORDER BY name), jsonb_build_object('nodes', jsonb_agg(name
            ORDER BY name),
            'batch', coalesce(submission->'facts'->'batch',
                to_jsonb(format('%s-%s', coalesce(submission->'facts'->>'schedule', 'each-node'),
                    (SELECT last_id + 1 FROM cluster)))))
        INTO given, answer FROM nodes_at_work(job);
        PERFORM refuse('notFound', 'eachNode: ' || CASE WHEN jsonb_typeof(cause) = 'string' THEN cause #>> '{}'
            ELSE 'no node has enough for the job''s needs' END)
        FROM coalesce(warning_of_no_node(job), '"no node has joined yet"') cause
        WHERE given IS NULL;
        submission := jsonb_set(submission, '{facts,batch}', answer->'batch');
        answer := answer || member('warning', to_jsonb(warning_of_nodes_left_out(job)));
    END IF;
    admitted := admit_at_once(submission, given);
    PERFORM refuse_if(outcome) FROM unnest(admitted.outcomes) outcome WHERE jsonb_typeof(outcome) = 'object';
    IF answer ? 'batch' AND admitted.stored = 0 THEN
        answer := answer || (SELECT only_keys(spec, 'batch') FROM jobs WHERE id = admitted.outcomes[1]::bigint);
    END IF;
    RETURN answer || member('ids', CASE WHEN answer ? 'nodes' THEN to_jsonb(admitted.outcomes) END) ||
        jsonb_build_object('id', admitted.outcomes[1],
            'outcome', CASE WHEN admitted.stored > 0 THEN 'accepted' ELSE 'duplicate' END);
END $$;

-- `outcomes` is there if the request was stored at once.
CREATE FUNCTION reply_to_batch(request jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT '{"discarded": [], "displaced": []}' || without_dropped(coalesce(request->'settings', '{}')) ||
        report_batch_limits(batch_key(request->'batch', request->'batchUsers'->>-1)) || only_keys(request, 'warning') ||
        jsonb_build_object('ids', coalesce(jsonb_agg(CASE WHEN NOT is_refused THEN outcome END ORDER BY place), '[]'),
            'refused', coalesce(jsonb_agg(jsonb_build_object('index', place - 1, 'error', outcome) ORDER BY place)
                FILTER (WHERE is_refused), '[]'))
    FROM (SELECT outcome, jsonb_typeof(outcome) = 'object' AS is_refused, row_number() OVER () AS place
        FROM jsonb_array_elements(coalesce(request->'outcomes', (SELECT jsonb_agg(one)
            FROM outcomes_of_request() one))) part,
            jsonb_array_elements(part) outcome) numbered
$$;

-- submit and batch.
CREATE FUNCTION op_submit(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    given jsonb := request->'parts';
    submission jsonb := request - '{parts,jobDefaults}'::text[];
    answer jsonb;
    intent bigint;
BEGIN
    PERFORM check_submission(request);
    answer := member('warning', coalesce(first_placement_warning(given),
        CASE WHEN submission->>'op' = 'batch' THEN warning_of_fewer(report_batch_limits(batch_key(submission->'batch',
            given->0->0->>'user')) || (submission->'settings'), given->0->0) END));
    IF (SELECT state FROM jobs WHERE id = (submission->'caller')::bigint
        AND may_see(submission, owner)) = 'running' THEN
        submission := jsonb_set(submission, '{facts,parent}', submission->'caller');
    END IF;
    IF jsonb_array_length(given) > 1 THEN
        intent := add_intent('submit', submission, '{}');
        INSERT INTO parts(intent, number, jobs)
        SELECT intent, number, part FROM jsonb_array_elements(given) WITH ORDINALITY numbered(part, number);
        RETURN answer || '{"replyWith": "reply_to_batch", "isLarge": true}';
    END IF;
    PERFORM lock_alone();
    IF submission->>'op' = 'submit' THEN
        RETURN answer || submit_one(submission, given->0->0);
    END IF;
    RETURN answer || jsonb_build_object('replyWith', 'reply_to_batch',
        'outcomes', jsonb_build_array((admit_at_once(submission, given->0)).outcomes));
END $$;
