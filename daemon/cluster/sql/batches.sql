-- What is stored with a batch: its limits, failFast, and its notice. A batch's name is its JSON as text, as in spans.

CREATE FUNCTION batch_key(name jsonb, owner text) RETURNS uuid LANGUAGE sql STABLE AS $$
    SELECT fingerprint(nullif(name, 'null'), 'batch of ' || owner)
$$;

-- Its jobs from an id on, in their order.
CREATE FUNCTION jobs_of_batch(name text, of_owner text, lowest bigint, most bigint) RETURNS SETOF jobs
LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
BEGIN
    RETURN QUERY SELECT job.* FROM (SELECT first, last FROM spans WHERE batch = name
            AND first >= coalesce((SELECT max(first) FROM spans WHERE batch = name AND first <= lowest), 0)
            ORDER BY batch, first OFFSET 0) span,
        LATERAL (SELECT * FROM jobs WHERE id >= greatest(first, lowest) AND id <= last AND owner || '' = of_owner
            ORDER BY id OFFSET 0) job
    LIMIT most;
END $$;

CREATE FUNCTION has_unfinished_jobs(name text, of_owner text) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM spans, LATERAL (SELECT FROM pool_users,
        unnest('{waiting,queued,running}'::job_state[]) wanted,
            LATERAL (SELECT FROM jobs WHERE pool = pool_users.pool AND owner = of_owner AND state = wanted
                AND -id BETWEEN -last AND -first LIMIT 1) job
            WHERE pool_users.owner = of_owner LIMIT 1) unfinished
        WHERE batch = name)
$$;

CREATE FUNCTION without_dropped(settings jsonb) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN settings - ARRAY(SELECT key FROM jsonb_each(settings) WHERE value IN ('null', 'false', '0', '[]'));
END $$;

CREATE FUNCTION report_batch_limits(wanted uuid) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT coalesce((SELECT settings - '{notify,notifyOn}'::text[] FROM batches WHERE key = wanted), '{}')
$$;

CREATE FUNCTION report_batch_notices(wanted uuid) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT coalesce((SELECT only_keys(settings, 'notify', 'notifyOn') FROM batches WHERE key = wanted), '{}') ||
        report_notices(ARRAY(SELECT job FROM notices WHERE batch = wanted ORDER BY batch DESC, job DESC LIMIT 16))
$$;

-- For a batch whose limit is above what the nodes can run.
CREATE FUNCTION warning_of_fewer(settings jsonb, job jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT to_jsonb(format(phrase('FEWER_AT_ONCE'), sum(workers), settings->'maxRunning',
        'the size of pool', job->>'pool'))
    FROM nodes_at_work(job), least(limit_at(pools->(job->>'pool'), 'workers'),
        limit_at(pools->(job->>'pool'), 'maxRunningPerUser')) workers
    WHERE settings ? 'maxRunning' HAVING sum(workers) < limit_at(settings, 'maxRunning')
$$;

-- The rest of this file, up to the ops, is for one who holds the lock.

-- Lays the changes over its settings.
CREATE FUNCTION configure_batch(of_name jsonb, of_owner text, changes jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    own uuid := batch_key(of_name, of_owner);
    before jsonb := coalesce((SELECT settings FROM batches WHERE key = own), '{}');
    wanted jsonb := without_dropped(before || changes);
BEGIN
    IF wanted = before THEN
        RETURN;
    END IF;
    INSERT INTO batches(key, name, owner, settings) VALUES (own, of_name::text, of_owner, wanted)
    ON CONFLICT (key) DO UPDATE SET settings = wanted;
    IF wanted ?| '{maxRunning,startInterval}' AND NOT before ?| '{maxRunning,startInterval}' THEN
        PERFORM hold(own, job) FROM running_jobs() job WHERE owner = of_owner AND spec->'batch' = of_name
            AND NOT EXISTS (SELECT FROM holdings WHERE key = own AND holdings.job = job.id AND fence = job.fence);
        UPDATE batches SET started_at = (SELECT max(claimed_at) FROM running_jobs()
            WHERE owner = of_owner AND spec->'batch' = of_name) WHERE key = own;
    END IF;
    PERFORM announce('work');
END $$;

-- A round is the jobs that one notice tells of. One that is under way takes in what is added.
CREATE FUNCTION start_round(own uuid, first bigint, has_more boolean) RETURNS void LANGUAGE sql AS $$
    UPDATE batches SET first_job = first, awaited = first, tally = '{}' WHERE key = own AND awaited IS NULL;
    UPDATE batches SET is_open = has_more WHERE key = own
$$;

-- Before a submission adds jobs to it. A name that is used again brings neither an old failFast nor old targets with
-- it.
CREATE FUNCTION open_batch(submission jsonb, of_owner text, first_id bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    of_name jsonb := submission->'facts'->'batch';
    changes jsonb := coalesce(submission->'settings', '{}');
    known batches;
BEGIN
    SELECT * INTO known FROM batches WHERE key = batch_key(of_name, of_owner);
    IF flag(known.settings, 'failFast') AND NOT changes ? 'failFast' THEN
        changes := changes || jsonb_build_object('failFast', has_unfinished_jobs(of_name::text, of_owner));
    END IF;
    IF submission ? 'notify' OR known.awaited IS NULL THEN
        changes := changes || jsonb_build_object('notify', submission->'notify', 'notifyOn', submission->'notifyOn');
    END IF;
    PERFORM configure_batch(of_name, of_owner, changes);
    PERFORM start_round(batch_key(of_name, of_owner),
        CASE WHEN known.awaited IS NULL AND has_unfinished_jobs(of_name::text, of_owner) THEN 0 ELSE first_id END,
        flag(submission, 'more'))
    WHERE submission ? 'notify';
END $$;

CREATE FUNCTION forget_empty_batches(names text[]) RETURNS void LANGUAGE sql AS $$
    WITH gone AS (DELETE FROM batches WHERE name = ANY (names)
        AND NOT EXISTS (SELECT FROM spans WHERE batch = name OFFSET 0) AND NOT is_being_filled(name) RETURNING key)
    UPDATE notices SET batch = NULL WHERE batch = ANY (ARRAY(SELECT key FROM gone))
$$;

CREATE FUNCTION is_being_filled(name text) RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM intents WHERE action = 'submit' AND NOT is_done
        AND (details->'facts'->'batch')::text = name)
$$;

CREATE FUNCTION close_batch(of_name jsonb) RETURNS void LANGUAGE sql AS $$
    SELECT forget_empty_batches(ARRAY[of_name::text]);
    UPDATE batches SET look_for = current_request() WHERE name = of_name::text AND awaited IS NOT NULL
$$;

-- Whether the end of this job, in that state, means more than its own row.
CREATE FUNCTION concerns_batch(job jobs, state job_state) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM batches WHERE key = batch_key(job.spec->'batch', job.owner)
        AND (awaited = job.id OR (is_failure(state) AND flag(settings, 'failFast'))));
END $$;

-- These jobs have ended or come back. A failure uses failFast up, so that a `retry` runs them all.
CREATE FUNCTION note_changes_in_batches(ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    changed record;
BEGIN
    FOR changed IN SELECT batch.*, has_failure, first_reopened
        FROM (SELECT batch_key(spec->'batch', owner) AS own, bool_or(is_failure(state)) AS has_failure,
            min(id) FILTER (WHERE ended_at IS NULL) AS first_reopened FROM jobs_of(ids) GROUP BY 1) seen,
            LATERAL (SELECT * FROM batches WHERE key = own OFFSET 0) batch LOOP
        IF changed.settings ? 'notify' AND changed.first_reopened < coalesce(changed.awaited,
            changed.first_reopened + 1) THEN
            UPDATE batches SET first_job = least(first_job, changed.first_reopened), tally = '{}',
                awaited = least(first_job, changed.first_reopened), look_for = current_request()
                    WHERE key = changed.key;
        ELSIF changed.awaited = ANY (ids) THEN
            UPDATE batches SET look_for = current_request() WHERE key = changed.key;
        END IF;
        IF changed.has_failure AND flag(changed.settings, 'failFast') THEN
            UPDATE batches SET settings = settings - 'failFast' WHERE key = changed.key;
            PERFORM cancel_set(range_agg(int8range(first, last + 1)),
                jsonb_build_object('owner', changed.owner, 'sparesCleanUps', true))
            FROM spans WHERE batch = changed.name;
            UPDATE intents SET details = details || jsonb_build_object('failedFor', changed.owner)
            WHERE action = 'submit' AND NOT is_done AND (details->'facts'->'batch')::text = changed.name;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION tell_of_batch(batch batches) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    last jobs := (SELECT jobs FROM jobs WHERE id = (batch.tally->>'lastJob')::bigint);
    failed jobs := (SELECT jobs FROM jobs WHERE id = (batch.tally->>'lastFailure')::bigint);
    is_failed boolean := flag(batch.tally, 'hasFailed');
BEGIN
    UPDATE batches SET has_failed = is_failed WHERE key = batch.key AND batch.tally <> '{}';
    IF last.id IS NULL THEN
        SELECT * INTO last FROM jobs_of_batch(batch.name, batch.owner, batch.first_job, 1);
    END IF;
    PERFORM add_notices(last.spec - '{notify,notifyOn}'::text[] || batch.settings || secrets_of(last),
        CASE WHEN is_failed THEN 'failure' WHEN batch.has_failed THEN 'recovery' ELSE 'success' END,
        jsonb_build_object('batch', batch.name::jsonb, 'counts', no_counts() || (batch.tally->'counts'),
            'tails', CASE WHEN failed.id IS NOT NULL THEN tails_of(failed) END),
        (NULL, NULL, NULL, batch.key))
    WHERE last.id IS NOT NULL AND batch.tally <> '{}';
END $$;

-- Moves one batch on to its lowest unfinished job, and tells of it if it has none. So each job is looked at once, in
-- whatever order they end. False if the request has no batch to look at.
CREATE FUNCTION look_at_batch() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    batch batches;
    job jobs;
    seen integer := 0;
BEGIN
    SELECT * INTO batch FROM batches WHERE look_for = current_request() LIMIT 1;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    -- A later job may be stored before the rest of a large request, whose end brings a new look.
    IF is_being_filled(batch.name) THEN
        UPDATE batches SET look_for = NULL WHERE key = batch.key;
        RETURN true;
    END IF;
    FOR job IN SELECT * FROM jobs_of_batch(batch.name, batch.owner, batch.awaited, 200) LOOP
        batch.awaited := job.id;
        EXIT WHEN job.ended_at IS NULL;
        seen := seen + 1;
        batch.awaited := job.id + 1;
        batch.tally := batch.tally || jsonb_build_object('lastJob', job.id,
                'counts', add_amounts(coalesce(batch.tally->'counts', '{}'), jsonb_build_object(job.state, 1)),
                'hasFailed', flag(batch.tally, 'hasFailed') OR NOT is_success(job)) ||
            member('lastFailure', CASE WHEN is_failure(job.state) THEN to_jsonb(job.id) END);
    END LOOP;
    IF seen < 200 AND batch.awaited IS DISTINCT FROM job.id AND NOT batch.is_open THEN
        PERFORM tell_of_batch(batch);
        batch.awaited := NULL;
    END IF;
    UPDATE batches SET awaited = batch.awaited, tally = batch.tally, look_for = CASE WHEN seen = 200 THEN look_for END
    WHERE key = batch.key;
    RETURN true;
END $$;

CREATE FUNCTION reply_to_batch_set(request jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT report_batch_limits(key) || report_batch_notices(key) || only_keys(request, 'warning')
    FROM CAST(request->>'key' AS uuid) key
$$;

CREATE FUNCTION op_batch_set(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    changes jsonb := request->'settings';
    newest jobs := (SELECT job FROM jobs_of(find_jobs(request, 1)) job);
    own uuid := batch_key(request->'batch', newest.owner);
BEGIN
    PERFORM refuse('notFound', format(phrase('NO_SUCH_BATCH'), plain_text(request->'batch'),
        coalesce(request->>'user', 'yours'))) WHERE newest.id IS NULL;
    PERFORM refuse_if(request->'settingsFault');
    PERFORM lock_alone();
    PERFORM refuse('badRequest', phrase('BATCH_HAS_NO_TARGET'))
    WHERE changes->'notifyOn' NOT IN ('null', '[]') AND NOT changes ? 'notify'
        AND NOT report_batch_notices(own) ? 'notify';
    PERFORM refuse_if(obstacle_to_notifiers(changes->'notify', request));
    PERFORM configure_batch(request->'batch', newest.owner, changes);
    PERFORM start_round(own, 0, flag(request, 'more')) WHERE changes ? 'notify';
    PERFORM close_batch(request->'batch');
    RETURN jsonb_build_object('replyWith', 'reply_to_batch_set', 'key', own) ||
        member('warning', CASE WHEN newest.ended_at IS NULL THEN warning_of_fewer(changes, newest.spec) END);
END $$;

-- If there are more than the limit, each user's newest are chosen.
CREATE FUNCTION op_batch_list(request jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('batches',
        coalesce(jsonb_agg(jsonb_build_object('name', batch::jsonb, 'counts', no_counts() || counts) ||
            report_batch_limits((SELECT key FROM batches WHERE name = batch AND may_see(request, owner)
                ORDER BY owner = request->>'asker' DESC LIMIT 1)) ||
            report_batch_notices(batch_key(batch::jsonb, request->>'asker')) ORDER BY newest DESC), '[]'))
    FROM (SELECT batch, max(first) AS newest
        FROM (SELECT DISTINCT owner FROM pool_users WHERE may_see(request, owner)) users,
            LATERAL (SELECT batch, first FROM spans WHERE batch IS NOT NULL AND owner = users.owner
                ORDER BY owner DESC, first DESC LIMIT 10000) recent
        GROUP BY batch ORDER BY row_number() OVER (PARTITION BY min(owner) ORDER BY max(first) DESC), 2 DESC
        LIMIT (request->'limit')::bigint) named,
        LATERAL (SELECT jsonb_object_agg(state, count) AS counts FROM (
            SELECT state, count(*) FROM spans, jobs_in(int8multirange(int8range(first, last + 1))) job
            WHERE spans.batch = named.batch AND may_see(request, job.owner) GROUP BY state) by_state) counted
    WHERE counts IS NOT NULL
$$;
