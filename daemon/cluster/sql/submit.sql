-- New jobs. A submission has `jobs`, each with its whole fields but only its own env and stdin; the `secrets` that they
-- share; and `facts` that are reported with each. The caller holds the lock.

-- Their ids run from `first_id`.
CREATE OR REPLACE FUNCTION insert_jobs(submission jsonb, given jsonb, span bigint, first_id bigint, is_blocked boolean,
    is_skipped boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz := clock_timestamp();
    facts jsonb := submission->'facts' || jsonb_build_object('submittedAt', stamp(moment));
    schedule bigint := submission->'schedule';
    shared_weight integer := submission->'secretsWeight';
BEGIN
    INSERT INTO jobs(id, span, schedule, ready_at, queued_at, ended_at, weight, state, priority, is_blocked, pool,
        owner, name_hash, key_hash, unique_hash, spec, secrets)
    SELECT first_id + place - 1, span, schedule, ready_at, moment, CASE WHEN is_skipped THEN moment END,
        shared_weight + pg_column_size(job),
        CASE WHEN is_skipped THEN 'skipped' ELSE state_before_start(is_blocked, ready_at) END,
        coalesce((job->'priority')::smallint, 0), is_blocked, job->>'pool', job->>'user',
        digest(job->'name'), digest(job->'key', job->>'user'), digest(job->'unique', job->>'user'),
        job - 'env' - 'stdin' || facts,
        CASE WHEN job ?| '{env,stdin}' THEN jsonb_build_object('env', job->'env', 'stdin', job->'stdin') END
    FROM jsonb_array_elements(given) WITH ORDINALITY numbered(job, place),
        coalesce(moment + (job->'delay')::float8 * interval '1 s', (job->>'at')::timestamptz) ready_at;
END $$;

CREATE OR REPLACE FUNCTION check_submission(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    newest bigint := (SELECT last_id FROM cluster);
    known text[] := ARRAY(SELECT pool FROM served_pools);
    asker jsonb := jsonb_build_object('asker', request->'asker', 'seesAll', request->'seesAll');
    wrong record;
BEGIN
    SELECT place, job->>'pool' AS pool INTO wrong
    FROM jsonb_array_elements(request->'jobs') WITH ORDINALITY numbered(job, place)
    WHERE job->>'pool' <> ALL (known) LIMIT 1;
    IF FOUND THEN
        PERFORM refuse_job(request, wrong.place, 'notFound', no_such_pool(wrong.pool));
    END IF;
    SELECT place, parent::bigint INTO wrong
    FROM jsonb_array_elements(request->'jobs') WITH ORDINALITY numbered(job, place),
        jsonb_array_elements(job->'after') parent
    WHERE parent::bigint NOT BETWEEN newest + 1 AND newest + place - 1
        AND NOT EXISTS (SELECT FROM jobs WHERE id = parent::bigint AND may_see(asker, owner) OFFSET 0) LIMIT 1;
    IF FOUND THEN
        PERFORM refuse_job(request, wrong.place, 'notFound', 'after: ' || no_such_job(wrong.parent));
    END IF;
    RETURN '{}';
END $$;

-- One job that concerns others. Returns its id, or that of the job that it duplicates.
CREATE OR REPLACE FUNCTION admit_one(submission jsonb, job jsonb, span bigint, new_id bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    twin bigint := coalesce((SELECT id FROM jobs WHERE key_hash = digest(job->'key', job->>'user')),
        (SELECT id FROM jobs WHERE unique_hash = digest(job->'unique', job->>'user')
                AND ended_at IS NULL));
    parents record;
BEGIN
    IF twin IS NOT NULL THEN
        RETURN twin;
    END IF;
    SELECT jsonb_agg(DISTINCT parent ORDER BY parent) AS named,
        array_agg(DISTINCT parent::bigint) FILTER (WHERE state <> 'succeeded') AS unmet,
        array_agg(DISTINCT parent::bigint) FILTER (WHERE state = 'succeeded') AS met,
        bool_or(state > 'succeeded') AS is_broken,
        min(parent::bigint) FILTER (WHERE state IS NULL) AS missing INTO parents
    FROM jsonb_array_elements(job->'after') parent
        LEFT JOIN LATERAL (SELECT state FROM jobs WHERE id = parent::bigint OFFSET 0) needed ON true;
    IF parents.missing IS NOT NULL THEN
        PERFORM refuse('notFound', 'after: ' || no_such_job(parents.missing));
    END IF;
    INSERT INTO edges SELECT unnest(parents.unmet), new_id;
    INSERT INTO met_edges SELECT unnest(parents.met), new_id;
    PERFORM insert_jobs(submission,
        jsonb_build_array(job - 'after' || jsonb_strip_nulls(jsonb_build_object('after', parents.named))),
        span, new_id, parents.unmet IS NOT NULL, parents.is_broken);
    RETURN new_id;
END $$;

-- Returns an id for each job, and how many are new.
CREATE OR REPLACE FUNCTION admit(submission jsonb, OUT ids bigint[], OUT stored bigint) LANGUAGE plpgsql AS $$
DECLARE
    given jsonb := submission->'jobs';
    span bigint := (SELECT last_id + 1 FROM cluster);
    shared bytea := digest(nullif(submission->'secrets', '{}'));
    common jsonb := submission - 'jobs' - 'secrets' ||
        jsonb_build_object('secretsWeight', pg_column_size(submission->'secrets'));
    job jsonb;
BEGIN
    stored := 0;
    ids := '{}';
    IF EXISTS (SELECT FROM jsonb_array_elements(given) one WHERE one ?| '{key,unique,after}') THEN
        FOR job IN SELECT jsonb_array_elements(given) LOOP
            ids := ids || admit_one(common, job, span, span + stored);
            stored := stored + (ids[cardinality(ids)] = span + stored)::integer;
        END LOOP;
    ELSE
        PERFORM insert_jobs(common, given, span, span, false, false);
        stored := jsonb_array_length(given);
        ids := ARRAY(SELECT generate_series(span, span + stored - 1));
    END IF;
    IF stored = 0 THEN
        RETURN;
    END IF;
    UPDATE cluster SET last_id = last_id + stored;
    INSERT INTO spans
    VALUES (span, span + stored - 1, given->0->>'user', nullif(submission->'facts'->'batch', 'null'), shared);
    INSERT INTO shared_secrets SELECT shared, submission->'secrets' WHERE shared IS NOT NULL ON CONFLICT DO NOTHING;
    INSERT INTO lanes SELECT DISTINCT one->>'pool', one->>'user'
    FROM jsonb_array_elements(given) one ON CONFLICT DO NOTHING;
END $$;

CREATE OR REPLACE FUNCTION warning_for(job jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT CASE WHEN job->>'user' = 'root' AND NOT EXISTS (SELECT FROM nodes WHERE allows_root)
        THEN jsonb_build_object('warning',
            'no node runs jobs as root, so this stays queued; give --user, or start jobd-cluster with --allow-root')
        ELSE '{}' END
$$;

CREATE OR REPLACE FUNCTION op_submit(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    admitted record;
BEGIN
    PERFORM check_submission(request);
    IF (SELECT state FROM jobs WHERE id = (request->'caller')::bigint AND may_see(request, owner)) = 'running' THEN
        request := jsonb_set(request, '{facts,parent}', request->'caller');
    END IF;
    admitted := admit(request);
    IF admitted.stored > 0 THEN
        PERFORM check_quota(request);
    END IF;
    RETURN warning_for(request->'jobs'->0) || CASE WHEN request->>'op' = 'batch'
        THEN jsonb_build_object('ids', admitted.ids) || '{"refused": [], "discarded": [], "displaced": []}'
        ELSE jsonb_build_object('id', admitted.ids[1],
            'outcome', CASE WHEN admitted.stored > 0 THEN 'accepted' ELSE 'duplicate' END) END;
END $$;
