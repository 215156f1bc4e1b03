-- A notice is a job of the pool `notices+`, whose command is its target and whose stdin holds the facts. The node that
-- claims it words the message, and has its daemon send that. Whoever adds one holds the lock.

CREATE FUNCTION is_notifier(target jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT plain_text(target) !~ ':'
$$;

CREATE FUNCTION notifiers_in(targets jsonb) RETURNS SETOF text LANGUAGE sql IMMUTABLE AS $$
    SELECT target #>> '{}' FROM jsonb_array_elements(nullif(targets, 'null')) target WHERE is_notifier(target)
$$;

CREATE FUNCTION names_notifier(targets jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT EXISTS (SELECT FROM notifiers_in(targets))
$$;

CREATE FUNCTION obstacle_to_notifiers(targets jsonb, request jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN NOT flag(request, 'seesAll') THEN refusal('denied', phrase('NOTIFIER_IS_OWNERS'))
        ELSE refusal('notFound', format(phrase('NO_SUCH_NOTIFIER'), notifier)) END
    FROM notifiers_in(targets) notifier
    WHERE NOT flag(request, 'seesAll') OR NOT EXISTS (SELECT FROM nodes WHERE about->'notifiers' ? notifier) LIMIT 1
$$;

-- The ends of both streams of its latest attempt.
CREATE FUNCTION tails_of(job jobs) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_agg(jsonb_build_object('isCut', coalesce(first > 0, false), 'data', as_base64(bytes))
        ORDER BY stream DESC)
    FROM unnest('{stdout,stderr}'::text[]) stream,
        read_output(job.id, job.attempt, stream, greatest(output_length(job.id, job.attempt, stream) - 2000, 0), 2000)
    WHERE job.result IS NOT NULL
$$;

CREATE FUNCTION note_given_up(owners text[]) RETURNS void LANGUAGE sql AS $$
    SELECT add_to_tallies(ARRAY(SELECT ('notices+', owner, 'givenUp', NULL, 1)::tallies FROM unnest(owners) owner));
    UPDATE cluster SET notice_given_up_at = clock_timestamp()
$$;

-- As quota_check_notice.
CREATE FUNCTION has_room_for_notice(name text) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT (room_for_jobs(name) <= -1000
        OR room_for_bytes(name) < -limit_of_user(name, 'maxBytesPerUser') / 8) IS NOT TRUE
$$;

-- `asker` has the user, pool, directory, umask and variables of whoever asked for it. Returns its id, or null if it is
-- given up. A notifier runs as its node's owner, so its notice is kept from any other user.
CREATE FUNCTION add_notice(asker jsonb, target jsonb, facts jsonb, topic notices) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    name text := CASE WHEN is_notifier(target) AND NOT EXISTS (SELECT FROM nodes WHERE about->'user' = asker->'user')
        THEN 'notifiers+' ELSE asker->>'user' END;
    job jsonb := only_keys(asker, 'cwd', 'umask') || notice_settings() || jsonb_build_object('pool', 'notices+',
        'user', name, 'name', facts->'event', 'command', target, 'stdin', (facts || only_keys(asker, 'pool'))::text) ||
        member('retries', CASE WHEN facts->>'event' = 'trial' THEN '0'::jsonb END) ||
        member('on', CASE WHEN is_notifier(target) THEN jsonb_build_array('notifier=' || plain_text(target)) END);
BEGIN
    IF facts->>'event' <> 'trial' AND NOT has_room_for_notice(name) THEN
        PERFORM note_given_up(ARRAY[name]);
        RETURN NULL;
    END IF;
    topic.job := submit_one(jsonb_build_object('facts', '{}'::jsonb,
        'secrets', CASE WHEN is_notifier(target) THEN '{}' ELSE only_keys(asker, 'env') END), job)->'id';
    INSERT INTO notices SELECT topic.*;
    RETURN topic.job;
END $$;

-- The event under which to tell of what has happened, or null. As notify_choose_event.
CREATE FUNCTION choose_event(asker jsonb, happened text, is_for_schedule boolean) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT event FROM coalesce(asker->'notifyOn',
        CASE WHEN is_for_schedule THEN '["failure", "recovery", "missed"]'
            ELSE '["success", "failure"]' END::jsonb) wanted,
        LATERAL (SELECT CASE WHEN happened = 'recovery' AND NOT wanted ? happened THEN 'success'
            ELSE happened END) chosen(event)
    WHERE asker->'notify' <> '[]' AND wanted ? event
$$;

-- For each of the asker's targets, if it asks for that event. Returns whether it does.
CREATE FUNCTION add_notices(asker jsonb, happened text, facts jsonb, topic notices) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    event text := choose_event(asker, happened, facts ? 'schedule');
BEGIN
    facts := CASE WHEN event = 'success' THEN facts - '{count,stopped}'::text[] ELSE facts END;
    PERFORM add_notice(asker, target, facts || jsonb_build_object('event', event), topic)
    FROM jsonb_array_elements(asker->'notify') target WHERE event IS NOT NULL;
    RETURN event IS NOT NULL;
END $$;

-- One receiver need not learn the URL of another.
CREATE FUNCTION tell_of_job(job jobs, happened text, facts jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF choose_event(job.spec, happened, job.schedule IS NOT NULL) IS NULL THEN
        RETURN false;
    END IF;
    RETURN add_notices(job.spec || secrets_of(job), happened, facts || only_keys(job.spec, 'schedule') ||
        jsonb_build_object('tails', tails_of(job), 'job', report_job(job, '{"jobDefaults": {}}') - 'notify' ||
            member('reason', CASE WHEN job.state = 'skipped' THEN reason_of(job) END)),
        (NULL, job.id, job.schedule, NULL));
END $$;

-- Counts one more of a schedule's `failure` or `missed`. Returns how many there are to tell of, or null if the last
-- notice is less than an hour old.
CREATE FUNCTION count_untold(of_schedule bigint, event text, more integer, is_urgent boolean) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    known jsonb := (SELECT coalesce(untold->event, '{}') FROM schedules WHERE id = of_schedule);
    count bigint := coalesce((known->'count')::bigint, 0) + more;
    is_due boolean := count > 0
        AND (is_urgent OR coalesce(abs(to_ms(clock_timestamp()) - (known->'toldAt')::bigint) >= 3600000, true));
BEGIN
    UPDATE schedules SET untold = untold || jsonb_build_object(event, CASE WHEN is_due
        THEN jsonb_build_object('toldAt', to_ms(clock_timestamp())) ELSE known || jsonb_build_object('count',
            count) END)
    WHERE id = of_schedule AND count > 0;
    RETURN CASE WHEN is_due THEN count END;
END $$;

-- Without a cause, it only tells of those that were held back.
CREATE FUNCTION tell_of_miss(one schedules, due_at bigint, cause text) RETURNS void LANGUAGE sql AS $$
    SELECT add_notices(one.job, 'missed', only_keys(one.job, 'command', 'argv') || jsonb_build_object(
        'schedule', one.name, 'count', count, 'dueAt', stamp(from_ms(due_at)), 'reason', cause), (NULL, NULL, one.id,
            NULL))
    FROM count_untold(one.id, 'missed', (cause IS NOT NULL)::integer, false) count WHERE count IS NOT NULL
$$;

-- `one` is the schedule as it was before this run's end. Of the jobs of one firing, only the last to end can be a
-- success.
CREATE FUNCTION tell_of_run(one schedules, run jobs, stops boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT is_success(run) THEN
        UPDATE schedules SET failures = failures + 1 WHERE id = one.id;
        PERFORM tell_of_job(run, 'failure',
            jsonb_build_object('count', count) || member('stopped', CASE WHEN stops THEN 'true'::jsonb END))
        FROM count_untold(one.id, 'failure', 1, stops) count WHERE count IS NOT NULL;
    ELSIF is_success_of_firing(run) THEN
        UPDATE schedules SET failures = 0, untold = untold - 'failure' WHERE id = one.id AND failures > 0;
        PERFORM tell_of_job(run, CASE WHEN one.failures > 0 THEN 'recovery' ELSE 'success' END,
            jsonb_build_object('count', one.failures));
    END IF;
    PERFORM tell_of_miss(one, NULL, NULL) WHERE one.untold->'missed' ? 'count';
END $$;

-- Whoever asked for a trial sees its result.
CREATE FUNCTION count_given_up(ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM note_given_up(array_agg(owner)) FROM jobs_of(ids)
    WHERE pool = 'notices+' AND is_failure(state) AND spec->>'name' <> 'trial' HAVING count(*) > 0;
END $$;

-- The member `notices`, if there are any.
CREATE FUNCTION report_notices(ids bigint[]) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT member('notices', jsonb_agg(jsonb_build_object('id', id, 'event', spec->'name', 'target', spec->'command',
        'attempts', attempt - (state = 'running')::integer,
        'state', CASE WHEN state < 'succeeded' THEN 'pending' WHEN state = 'succeeded' THEN 'arrived'
            WHEN state = 'cancelled' THEN 'cancelled' ELSE 'givenUp' END) ORDER BY id))
    FROM jobs_of(ids)
$$;

-- A trial. The agent gives it as a job that asks for the notice.
CREATE FUNCTION op_notify(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    asker jsonb := request->'parts'->0->0 || (request->'secrets');
    room bigint := room_for_jobs(request->>'payer');
BEGIN
    PERFORM check_submission(request);
    PERFORM refuse_if(too_many_jobs(request->>'payer', room)) WHERE room <= 0 AND request ? 'payer';
    PERFORM lock_alone();
    RETURN member('warning', placement_warning(only_keys(asker, 'user') || '{"pool": "notices+"}')) ||
        jsonb_build_object('id', add_notice(asker, asker->'notify'->0, '{"event": "trial"}', (NULL, NULL, NULL, NULL)));
END $$;
