-- Schedules. The agents work out their times, from this server's clock; a firing counts only if the schedule has not
-- changed since, so each due time has one.

CREATE FUNCTION unfinished_runs_of(wanted bigint) RETURNS bigint[] LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT id FROM jobs WHERE schedule = wanted AND ended_at IS NULL)
$$;

CREATE FUNCTION describe_timetable(one schedules) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('id', one.id, 'version', one.version, 'name', one.name, 'rule', one.rule,
        'seed', one.seed, 'dueAt', one.due_at, 'fireAt', one.fire_at,
        'isRunning', unfinished_runs_of(one.id) <> '{}', 'now', to_ms(clock_timestamp()),
        'lacksNode', flag(one.job, 'eachNode') AND EXISTS (SELECT FROM nodes WHERE NOT is_live(nodes) AND NOT draining))
$$;

-- A firing with `eachNode` has several jobs, which are one span.
CREATE FUNCTION is_success_of_firing(run jobs) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT bool_and(is_success(job)) FROM spans, jobs_in(int8multirange(int8range(first, last + 1))) job
        WHERE first = run.span
$$;

CREATE FUNCTION seconds_run(job jobs) RETURNS numeric LANGUAGE sql STABLE AS $$
    SELECT trim_scale(greatest(extract(epoch FROM (job.result->>'finishedAt')::timestamptz -
        (job.result->>'startedAt')::timestamptz), 0))
    WHERE job.result->>'startedAt' IS NOT NULL AND job.state <> 'interrupted'
$$;

CREATE FUNCTION note_ended_run(run jobs) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    one schedules;
    stops boolean;
BEGIN
    SELECT * INTO one FROM schedules WHERE id = run.schedule;
    IF NOT FOUND THEN -- it was removed during the run
        PERFORM tell_of_job(run, CASE WHEN is_success(run) THEN 'success' ELSE 'failure' END, '{}');
        RETURN;
    END IF;
    stops := is_failure(run.state) AND flag(one.rule, 'stopOnFailure') AND NOT one.paused;
    PERFORM tell_of_run(one, run, stops);
    IF one.due_at IS NULL AND one.rule ? 'fixedDelay' AND NOT (flag(one.job, 'eachNode')
        AND unfinished_runs_of(one.id) <> '{}') THEN
        one.due_at := to_ms(run.ended_at) + (one.rule->'fixedDelay')::numeric * 1000;
        one.fire_at := one.due_at + one.jitter;
    ELSIF one.fire_at IS NULL AND one.due_at IS NOT NULL THEN
        one.fire_at := to_ms(run.ended_at);
    END IF;
    UPDATE schedules SET version = version + 1, paused = paused OR stops, due_at = one.due_at,
        fire_at = CASE WHEN NOT (paused OR stops) THEN one.fire_at END,
        last_run = CASE WHEN is_success(run) AND NOT is_success_of_firing(run) THEN last_run
            ELSE last_run || jsonb_build_object('lastJob', run.id, 'lastState', run.state,
                'lastExitCode', run.result->'exitCode', 'lastRunSeconds', seconds_run(run),
                'lastFinishedAt', report_attempt(run)->'finishedAt',
                'lastSuccessAt', CASE WHEN run.state = 'succeeded' THEN run.result->'finishedAt'
                    ELSE last_run->'lastSuccessAt' END) END
    WHERE id = one.id;
    PERFORM announce('timer');
END $$;

-- It counts for the user whom it runs as. A schedule's `paused` is its own.
CREATE FUNCTION submit_run(one schedules, due_at bigint) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    answer jsonb;
BEGIN
    PERFORM refuse_if(obstacle_to_fields(only_keys(one.job, 'pool'), '{}'));
    answer := submit_one(jsonb_build_object('schedule', one.id, 'payer', one.job->'user', 'seesAll', true,
        'secrets', only_keys(one.job, 'env', 'stdin'),
        'facts', jsonb_build_object('schedule', one.name, 'dueAt', stamp(from_ms(due_at)))),
        one.job - '{env,stdin,paused}'::text[]);
    PERFORM refuse('conflict', format(phrase('HOLDS_ITS_KEY'), answer->'id')) WHERE answer->>'outcome' = 'duplicate';
    RETURN answer - 'outcome';
END $$;

-- `action` is run, miss, wait, or replace. `then` has the due time and the time to fire that follow a run, and `else`
-- those that follow a miss.
CREATE FUNCTION fire(plan jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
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
        PERFORM work_off();
        RETURN '{}';
    END IF;
    -- First, since a run that is skipped at once plans the next.
    UPDATE schedules SET version = version + 1, due_at = (plan->'then'->>0)::bigint,
        fire_at = (plan->'then'->>1)::bigint WHERE id = one.id;
    IF plan->>'action' = 'run' THEN
        BEGIN
            PERFORM submit_run(one, one.due_at);
            PERFORM work_off();
            RETURN '{}';
        EXCEPTION WHEN SQLSTATE 'JD000' THEN
            obstacle := SQLERRM;
        END;
    END IF;
    UPDATE schedules SET missed = missed + 1, due_at = (plan->'else'->>0)::bigint, fire_at = (plan->'else'->>1)::bigint,
        last_run = last_run || jsonb_build_object('lastMissedAt', stamp(clock_timestamp())) WHERE id = one.id;
    PERFORM tell_of_miss(one, one.due_at, obstacle);
    RETURN jsonb_build_object('obstacle', obstacle);
END $$;

-- The jobs of `eachNode` firings that wait for a node which has left.
-- They would hold up the schedule on all the others. `connected_for` is as in lapsed_claims.
CREATE FUNCTION stranded_runs(connected_for bigint) RETURNS bigint[] LANGUAGE sql AS $$
    SELECT ARRAY(SELECT run.id FROM schedules one, jobs_of(unfinished_runs_of(one.id)) run
        WHERE flag(one.job, 'eachNode') AND run.state::text <> 'running'
            AND NOT EXISTS (SELECT FROM nodes WHERE has_labels(nodes, run.spec->'on') AND NOT draining
                AND (is_live(nodes) OR lease > connected_for * interval '1 ms'))
        LIMIT 100)
$$;

CREATE FUNCTION report_schedule(one schedules) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT one.job - '{env,stdin,links}'::text[] || one.rule ||
        '{"source": "added", "file": null, "line": null, "lastRunSeconds": null}' ||
        (one.last_run - 'lastMissedAt') ||
        jsonb_build_object('name', one.name, 'owner', one.owner, 'paused', one.paused, 'missed', one.missed,
            'nextAt', stamp(from_ms(one.fire_at)))
$$;

-- Without `owner`, the asker's own; for the node's owner, else another user's, if only one has that name.
CREATE FUNCTION require_schedule(request jsonb) RETURNS schedules LANGUAGE plpgsql STABLE AS $$
DECLARE
    named schedules[] := ARRAY(SELECT schedules FROM schedules WHERE name = request->>'name' AND may_see(request, owner)
            AND coalesce(owner = request->>'owner', true) ORDER BY owner = request->>'asker' DESC);
BEGIN
    IF cardinality(named) <> 1 AND named[1].owner IS DISTINCT FROM request->>'asker' THEN
        PERFORM refuse('notFound',
            format(phrase('NO_SUCH_SCHEDULE'), left(request->>'name', 80)));
    END IF;
    RETURN named[1];
END $$;

CREATE FUNCTION timetable_of(request jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT describe_timetable(require_schedule(request))
$$;

CREATE FUNCTION read_clock(request jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('now', to_ms(clock_timestamp()))
$$;

CREATE FUNCTION op_schedule_show(request jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('schedule', report_schedule(one) || jsonb_build_object('runs',
        ARRAY(SELECT report_job(jobs, request) FROM jobs
            WHERE schedule = one.id ORDER BY -id LIMIT (request->'recentRuns')::integer)) ||
        report_notices(ARRAY(SELECT job FROM notices WHERE schedule = one.id ORDER BY schedule DESC, job DESC
            LIMIT 16)) ||
        (SELECT jsonb_build_object('timedRuns', count(seconds), 'longestSeconds', max(seconds),
            'medianSeconds', trim_scale(trunc(percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds)::numeric, 3)))
        FROM (SELECT CASE WHEN state IN ('succeeded', 'failed', 'timedOut') THEN seconds_run(jobs) END AS seconds
            FROM jobs
            WHERE schedule = one.id ORDER BY -id LIMIT (request->'timedRuns')::integer) recent))
    FROM require_schedule(request) one
$$;

CREATE FUNCTION op_schedule_list(request jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('schedules', ARRAY(SELECT report_schedule(schedules) FROM schedules
        WHERE may_see(request, owner) ORDER BY id))
$$;

-- `due` is null if the schedule has no further time.
CREATE FUNCTION set_paused(one schedules, pauses boolean, due bigint) RETURNS void LANGUAGE sql AS $$
    UPDATE schedules SET version = version + 1, paused = pauses,
        due_at = CASE WHEN due_at IS NOT NULL AND (pauses OR due IS NOT NULL) THEN greatest(due_at, due) END,
        fire_at = CASE WHEN due_at IS NOT NULL AND NOT pauses AND due IS NOT NULL
            THEN greatest(due_at, due) + jitter END
    WHERE id = one.id AND paused <> pauses;
    SELECT announce('timer')
$$;

-- One that is replaced keeps its state, and its times unless its rule changes.
CREATE FUNCTION op_schedule_add(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    wanted jsonb := request->'parts'->0->0 || (request->'secrets') || only_keys(request, 'name');
    due bigint := request->>'dueAt';
    old schedules;
    one schedules;
BEGIN
    PERFORM check_submission(request);
    PERFORM lock_alone();
    SELECT * INTO old FROM schedules WHERE name = request->>'name' AND owner = request->>'asker';
    IF FOUND AND NOT flag(request, 'replace') THEN
        PERFORM refuse('conflict', format(phrase('SCHEDULE_EXISTS'), old.name));
    ELSIF NOT FOUND AND NOT flag(request, 'seesAll') AND
        (SELECT count(*) FROM schedules WHERE owner = request->>'asker') >= (request->'mostSchedules')::bigint THEN
        PERFORM refuse('rejected', format(phrase('TOO_MANY_SCHEDULES'), request->'mostSchedules'));
    END IF;
    PERFORM refuse_if(too_many_bytes(request->>'payer'))
    WHERE request ? 'payer' AND room_for_bytes(request->>'payer') < pg_column_size(wanted);
    INSERT INTO schedules(name, owner, rule, seed, jitter, job, due_at, fire_at)
    VALUES (request->>'name', request->>'asker', request->'rule', (request->'seed')::bigint,
        (request->'jitter')::bigint, wanted, due, due + (request->'jitter')::bigint)
    ON CONFLICT (name, owner) DO UPDATE SET version = old.version + 1, rule = excluded.rule, jitter = excluded.jitter,
        job = wanted, due_at = CASE WHEN old.rule = excluded.rule THEN old.due_at ELSE due END,
        fire_at = CASE WHEN old.rule = excluded.rule OR old.paused THEN old.fire_at ELSE excluded.fire_at END,
        untold = CASE WHEN only_keys(old.job, 'notify', 'notifyOn') = only_keys(wanted, 'notify', 'notifyOn')
            THEN old.untold
            ELSE old.untold #- '{failure,toldAt}' #- '{missed,toldAt}' END
    RETURNING * INTO one;
    PERFORM set_paused(one, flag(wanted, 'paused'), due) WHERE flag(wanted, 'paused') <> flag(old.job, 'paused');
    PERFORM announce('timer');
    RETURN op_schedule_show(request) || member('warning', warning_of_no_node(wanted));
END $$;

-- schedule.pause, and schedule.resume, which has the `dueAt` to go on with.
CREATE FUNCTION op_schedule_pause(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_alone();
    PERFORM set_paused(require_schedule(request), request->>'op' = 'schedule.pause', (request->>'dueAt')::bigint);
    RETURN op_schedule_show(request);
END $$;

CREATE FUNCTION op_schedule_run(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    one schedules;
    rival bigint;
BEGIN
    PERFORM lock_alone();
    one := require_schedule(request);
    rival := (SELECT min(id) FROM unnest(unfinished_runs_of(one.id)) id);
    IF rival IS NOT NULL AND one.rule->>'overlap' IS DISTINCT FROM 'allow' THEN
        PERFORM refuse('conflict', format(phrase('RUN_HAS_NOT_ENDED'), rival, one.name));
    END IF;
    RETURN submit_run(one, to_ms(clock_timestamp()));
END $$;

CREATE FUNCTION op_schedule_remove(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_alone();
    DELETE FROM schedules WHERE id = (SELECT id FROM require_schedule(request));
    PERFORM require_schedule(request) WHERE NOT FOUND;
    RETURN '{}';
END $$;
