-- What follows from any change of a job: counts, notifications to the agents, and events.

-- A long transaction moves on to new rows, since each update of one row within it costs more than the last.
CREATE FUNCTION own_shard() RETURNS bigint LANGUAGE sql AS $$
    SELECT pg_backend_pid() + ((extract(epoch FROM clock_timestamp() - now()) * 50)::bigint << 32)
$$;

-- Takes rows whose shard is null.
CREATE FUNCTION add_to_tallies(amounts tallies[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    own bigint := own_shard();
BEGIN
    INSERT INTO tallies SELECT pool, owner, measure, own, sum(amount) FROM unnest(amounts) GROUP BY 1, 2, 3
    HAVING sum(amount) <> 0
    ON CONFLICT (pool, owner, measure, shard) DO UPDATE SET amount = tallies.amount + excluded.amount;
END $$;

-- An agent with subscribers holds this lock, so that events cost nothing while there are none.
CREATE FUNCTION want_events(wanted jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF (wanted->'isOn')::boolean THEN
        PERFORM pg_advisory_lock_shared(1785684580, 2);
        PERFORM lock_alone(); -- sees out the changes that found no subscriber
    ELSE
        PERFORM pg_advisory_unlock_shared(1785684580, 2);
    END IF;
    RETURN '{}';
END $$;

CREATE FUNCTION event_of(job jobs) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('id', job.id, 'state', job.state, 'pool', job.pool, 'attempt', job.attempt,
        'owner', job.owner, 'exitCode', job.result->'exitCode', 'signal', job.result->'signal',
        'waitingFor', waiting_for(job))
$$;

-- A notification holds at most 8,000 bytes.
CREATE FUNCTION announce_events(events jsonb[]) RETURNS void LANGUAGE sql AS $$
    SELECT announce('events ' ||
        jsonb_build_object('at', stamp(clock_timestamp()), 'events', jsonb_agg(event ORDER BY number))::text)
    FROM (SELECT event, number, sum(octet_length(event::text) + 2) OVER (ORDER BY number) / 3000 AS parcel
        FROM unnest(events) WITH ORDINALITY numbered(brief, number), jobs_of(ARRAY[(brief->'id')::bigint]) job,
            jsonb_build_object('name', spec->'name', 'batch', spec->'batch') labels,
            LATERAL (SELECT brief - 'waitingFor' ||
                CASE WHEN octet_length(labels::text) <= 4400 THEN labels
                    ELSE '{"name": null, "batch": null}' END) whole(event)) sized
    GROUP BY parcel ORDER BY parcel
$$;

CREATE FUNCTION note_changes() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    changes change[];
    amounts tallies[];
    gained job_state[];
    seen record;
BEGIN
    IF TG_OP <> 'DELETE' THEN
        SELECT min(id) AS first, max(id) AS last, bool_or(state = 'waiting' AND NOT is_blocked AND ready_at IS NOT NULL)
            AS awaits_time
        INTO seen FROM fresh;
        IF seen.first IS NULL THEN
            RETURN NULL;
        END IF;
        changes := ARRAY(SELECT (pool, owner, state, count(*), sum(bytes), sum(text_bytes))::change
            FROM fresh GROUP BY pool, owner, state);
    END IF;
    IF TG_OP <> 'INSERT' THEN
        changes := changes ||
            ARRAY(SELECT (pool, owner, state, -count(*), -sum(bytes), -sum(text_bytes))::change
                FROM stale GROUP BY pool, owner, state);
    END IF;
    SELECT array_agg((pool, owner, measure, NULL, amount)::tallies), array_agg(state) FILTER (WHERE jobs > 0)
    INTO amounts, gained
    FROM (SELECT pool, owner, state, sum(jobs) AS jobs, sum(bytes) AS bytes, sum(text_bytes) AS text_bytes
        FROM unnest(changes) GROUP BY 1, 2, 3) net,
        LATERAL (VALUES (state::text, jobs), ('bytes', bytes), ('text', text_bytes),
            ('results ' || state, CASE WHEN state >= 'succeeded' THEN greatest(jobs, 0) END)
        ) measured(measure, amount);
    PERFORM add_to_tallies(amounts);
    IF TG_OP = 'DELETE' THEN
        RETURN NULL;
    END IF;

    IF 'queued' = ANY (gained) THEN
        PERFORM announce(CASE WHEN pool = 'notices+' THEN 'notices' ELSE 'work' END) FROM unnest(changes)
        WHERE state = 'queued';
    END IF;
    IF seen.awaits_time THEN
        PERFORM announce('timer');
    END IF;
    IF TG_OP = 'UPDATE' AND 'running' <> ANY (gained) THEN
        PERFORM announce(format('%s %s %s',
            CASE WHEN gained && '{failed,timedOut,interrupted}' THEN 'failure' ELSE 'change' END,
            seen.first, seen.last));
    END IF;
    IF pg_try_advisory_lock(1785684580, 2) THEN
        PERFORM pg_advisory_unlock(1785684580, 2);
        RETURN NULL;
    ELSIF TG_OP = 'INSERT' THEN
        PERFORM announce_events(ARRAY(SELECT event_of(fresh) FROM fresh ORDER BY id));
    ELSE
        PERFORM announce_events(ARRAY(SELECT event
            FROM (SELECT id, event_of(fresh) FROM fresh EXCEPT SELECT id, event_of(stale) FROM stale)
            changed(id, event) ORDER BY id));
    END IF;
    RETURN NULL;
END $$;

-- schema.c makes its trigger from the table in model/job_life.c.
CREATE FUNCTION refuse_change_of_state() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'job % cannot go from % to %', OLD.id, OLD.state, NEW.state;
END $$;

CREATE TRIGGER note_inserts AFTER INSERT ON jobs
REFERENCING NEW TABLE AS fresh EXECUTE FUNCTION note_changes();
CREATE TRIGGER note_updates AFTER UPDATE ON jobs
REFERENCING NEW TABLE AS fresh OLD TABLE AS stale EXECUTE FUNCTION note_changes();
CREATE TRIGGER note_deletes AFTER DELETE ON jobs
REFERENCING OLD TABLE AS stale EXECUTE FUNCTION note_changes();
