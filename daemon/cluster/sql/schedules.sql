-- Schedules. The agents work out their times, from this server's clock; a firing counts only if the schedule has not
-- changed since, so each due time has one.

CREATE OR REPLACE FUNCTION unfinished_runs_of(wanted bigint) RETURNS bigint[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT id FROM jobs WHERE schedule = wanted AND ended_at IS NULL)
$$;

CREATE OR REPLACE FUNCTION describe_timetable(one schedules) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('id', one.id, 'version', one.version, 'name', one.name, 'rule', one.rule,
        'seed', one.seed, 'dueAt', one.due_at, 'fireAt', one.fire_at,
        'isRunning', unfinished_runs_of(one.id) <> '{}', 'now', to_ms(clock_timestamp()))
$$;

CREATE OR REPLACE FUNCTION note_ended_runs(ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    run jobs;
    one schedules;
BEGIN
    FOR run IN SELECT * FROM jobs WHERE id = ANY (ids) ORDER BY id LOOP
        SELECT * INTO one FROM schedules WHERE id = run.schedule;
        one.paused := one.paused OR (is_failure(run.state) AND one.rule->'stopOnFailure' IS NOT DISTINCT FROM 'true');
        IF one.due_at IS NULL AND one.rule ? 'fixedDelay' THEN
            one.due_at := to_ms(run.ended_at) + (one.rule->'fixedDelay')::numeric * 1000;
            one.fire_at := one.due_at + one.jitter;
        ELSIF one.fire_at IS NULL AND one.due_at IS NOT NULL THEN
            one.fire_at := to_ms(run.ended_at);
        END IF;
        UPDATE schedules SET version = version + 1, paused = one.paused, due_at = one.due_at,
            fire_at = CASE WHEN NOT one.paused THEN one.fire_at END,
            last_run = last_run || jsonb_build_object('lastJob', run.id, 'lastState', run.state,
                'lastExitCode', run.result->'exitCode',
                'lastFinishedAt', report_attempt(run)->'finishedAt',
                'lastSuccessAt', CASE WHEN run.state = 'succeeded' THEN run.result->'finishedAt'
                    ELSE last_run->'lastSuccessAt' END)
        WHERE id = run.schedule;
    END LOOP;
    PERFORM announce('timer');
END $$;

CREATE OR REPLACE FUNCTION submit_run(one schedules, due_at bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    admitted record;
BEGIN
    IF NOT EXISTS (SELECT FROM served_pools WHERE pool = one.job->>'pool') THEN
        PERFORM refuse('notFound', no_such_pool(one.job->>'pool'));
    END IF;
    admitted := admit(jsonb_build_object('schedule', one.id, 'jobs', jsonb_build_array(one.job - 'env' - 'stdin'),
        'secrets', jsonb_strip_nulls(jsonb_build_object('env', one.job->'env', 'stdin', one.job->'stdin')),
        'facts', jsonb_build_object('schedule', one.name, 'dueAt', stamp(from_ms(due_at)))));
    IF admitted.stored = 0 THEN
        PERFORM refuse('conflict', format('job %s holds its key or unique value', admitted.ids[1]));
    END IF;
    RETURN admitted.ids[1];
END $$;

-- `action` is run, miss, wait, or replace. `then` has the due time and the time to fire that follow a run, and `else`
-- those that follow a miss.
CREATE OR REPLACE FUNCTION fire(plan jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    one schedules;
    obstacle text := CASE WHEN (plan->'isRunning')::boolean THEN 'its last run has not ended'
        ELSE 'the cluster was down' END;
BEGIN
    PERFORM lock_alone();
    SELECT * INTO one FROM schedules WHERE id = (plan->'id')::bigint AND version = (plan->'version')::bigint;
    IF NOT FOUND OR (unfinished_runs_of(one.id) <> '{}') <> (plan->'isRunning')::boolean THEN
        RETURN '{}';
    ELSIF plan->>'action' IN ('wait', 'replace') THEN
        UPDATE schedules SET version = version + 1, fire_at = NULL WHERE id = one.id;
        PERFORM cancel_jobs(unfinished_runs_of(one.id)) WHERE plan->>'action' = 'replace';
        RETURN '{}';
    END IF;
    -- First, since a run that is skipped at once plans the next.
    UPDATE schedules SET version = version + 1, due_at = (plan->'then'->>0)::bigint,
        fire_at = (plan->'then'->>1)::bigint WHERE id = one.id;
    IF plan->>'action' = 'run' THEN
        BEGIN
            PERFORM submit_run(one, one.due_at);
            RETURN '{}';
        EXCEPTION WHEN SQLSTATE 'JD000' THEN
            obstacle := SQLERRM;
        END;
    END IF;
    UPDATE schedules SET missed = missed + 1, due_at = (plan->'else'->>0)::bigint, fire_at = (plan->'else'->>1)::bigint
    WHERE id = one.id;
    RETURN jsonb_build_object('obstacle', obstacle);
END $$;

CREATE OR REPLACE FUNCTION report_schedule(one schedules) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT one.job - 'env' - 'stdin' || one.rule || one.last_run || '{"source": "added", "file": null, "line": null}' ||
        jsonb_build_object('name', one.name, 'owner', one.owner, 'paused', one.paused, 'missed', one.missed,
            'nextAt', stamp(from_ms(one.fire_at)))
$$;

-- Without `owner`, the asker's own; for the node's owner, else another user's, if only one has that name.
CREATE OR REPLACE FUNCTION require_schedule(request jsonb) RETURNS schedules LANGUAGE plpgsql STABLE AS $$
DECLARE
    named schedules[] := ARRAY(SELECT schedules FROM schedules WHERE name = request->>'name' AND may_see(request, owner)
            AND coalesce(owner = request->>'owner', true) ORDER BY owner = request->>'asker' DESC);
BEGIN
    IF cardinality(named) <> 1 AND named[1].owner IS DISTINCT FROM request->>'asker' THEN
        PERFORM refuse('notFound',
            format('you have no schedule %s; `jobctl schedule list` shows them', left(request->>'name', 80)));
    END IF;
    RETURN named[1];
END $$;

CREATE OR REPLACE FUNCTION timetable_of(request jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT describe_timetable(require_schedule(request))
$$;

CREATE OR REPLACE FUNCTION read_clock(request jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('now', to_ms(clock_timestamp()))
$$;

CREATE OR REPLACE FUNCTION op_schedule_show(request jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('schedule', report_schedule(one) || jsonb_build_object('runs',
        ARRAY(SELECT report_job(jobs, request) FROM jobs
            WHERE schedule = one.id ORDER BY -id LIMIT (request->'recentRuns')::integer)))
    FROM require_schedule(request) one
$$;

CREATE OR REPLACE FUNCTION op_schedule_list(request jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('schedules', ARRAY(SELECT report_schedule(schedules) FROM schedules
        WHERE may_see(request, owner) ORDER BY id))
$$;

CREATE OR REPLACE FUNCTION op_schedule_add(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM check_submission(request);
    IF NOT (request->'seesAll')::boolean AND
        (SELECT count(*) FROM schedules WHERE owner = request->>'asker') >= (request->'mostSchedules')::bigint THEN
        PERFORM refuse('rejected', format('a user may have at most %s schedules', request->'mostSchedules'));
    END IF;
    INSERT INTO schedules(name, owner, rule, seed, jitter, job, due_at, fire_at)
    VALUES (request->>'name', request->>'asker', request->'rule', (request->'seed')::bigint,
        (request->'jitter')::bigint,
        request->'jobs'->0 || (request->'secrets') || jsonb_build_object('name', request->'name'),
        (request->>'dueAt')::bigint, (request->>'dueAt')::bigint + (request->'jitter')::bigint)
    ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        PERFORM refuse('conflict',
            format('you have a schedule %1$s already; `jobctl schedule remove %1$s` removes it', request->>'name'));
    END IF;
    PERFORM announce('timer');
    RETURN op_schedule_show(request) || warning_for(request->'jobs'->0);
END $$;

-- schedule.pause, and schedule.resume, which has the `dueAt` to go on with.
CREATE OR REPLACE FUNCTION op_schedule_pause(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    one schedules := require_schedule(request);
    pauses boolean := request->>'op' = 'schedule.pause';
    due bigint := CASE WHEN one.due_at IS NOT NULL THEN greatest(one.due_at, (request->>'dueAt')::bigint) END;
BEGIN
    UPDATE schedules SET version = version + 1, paused = pauses, due_at = due,
        fire_at = CASE WHEN NOT pauses THEN due + jitter END
    WHERE id = one.id AND paused <> pauses;
    PERFORM announce('timer');
    RETURN op_schedule_show(request);
END $$;

CREATE OR REPLACE FUNCTION op_schedule_run(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    one schedules := require_schedule(request);
    rival bigint := (unfinished_runs_of(one.id))[1];
    run bigint;
BEGIN
    IF rival IS NOT NULL AND one.rule->>'overlap' IS DISTINCT FROM 'allow' THEN
        PERFORM refuse('conflict', format('job %s of %s has not ended; wait for it or cancel it', rival, one.name));
    END IF;
    run := submit_run(one, to_ms(clock_timestamp()));
    PERFORM check_quota(request);
    RETURN jsonb_build_object('id', run);
END $$;

CREATE OR REPLACE FUNCTION op_schedule_remove(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    one schedules := require_schedule(request);
BEGIN
    DELETE FROM schedules WHERE id = one.id;
    RETURN '{}';
END $$;
