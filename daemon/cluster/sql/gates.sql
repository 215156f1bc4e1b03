-- What holds across all nodes: locks, and a batch's maxRunning and startInterval. A claim that passes a gate has a
-- holding.

-- Nodes take it in turn to pass gates. One who holds the cluster's lock alone needs no other.
CREATE FUNCTION lock_gates() RETURNS void LANGUAGE sql AS $$ SELECT pg_advisory_xact_lock(1785684580, 3) $$;

CREATE FUNCTION lock_key(name jsonb, owner text) RETURNS uuid LANGUAGE sql STABLE AS $$
    SELECT fingerprint(name, 'lock of ' || owner)
$$;

-- Those who hold one of its locks.
CREATE FUNCTION lock_holders(locks jsonb, owner text)
RETURNS TABLE (name jsonb, job bigint, node word, is_lost boolean) LANGUAGE sql AS $$
    SELECT name, job, node, is_lost FROM jsonb_array_elements(locks) name,
        LATERAL (SELECT * FROM holdings WHERE key = lock_key(name, owner) OFFSET 0) holding
$$;

CREATE FUNCTION has_free_locks(locks jsonb, owner text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN NOT EXISTS (SELECT FROM lock_holders(locks, owner));
END $$;

-- Its batch, if that has limits.
CREATE FUNCTION limited_batch(job jobs) RETURNS batches LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT batches FROM batches WHERE key = batch_key(job.spec->'batch', job.owner)
        AND settings ?| '{maxRunning,startInterval}');
END $$;

CREATE FUNCTION is_full(batch batches) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN batch.settings ? 'maxRunning' IS TRUE
        AND (SELECT count(*) FROM holdings WHERE key = batch.key) >= limit_at(batch.settings, 'maxRunning');
END $$;

-- Until when it starts no job; null if it may. The time counts from when a node has told of the last start.
CREATE FUNCTION end_of_rest(batch batches) RETURNS timestamptz LANGUAGE sql AS $$
    SELECT CASE WHEN NOT batch.settings ? 'startInterval' THEN NULL WHEN batch.starting_job IS NOT NULL THEN 'infinity'
        WHEN batch.started_at + (batch.settings->'startInterval')::float8 * interval '1 s' > clock_timestamp()
        THEN batch.started_at + (batch.settings->'startInterval')::float8 * interval '1 s' END
$$;

-- In the lowest slot that is free.
CREATE FUNCTION hold(wanted uuid, job jobs) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO holdings SELECT wanted, min(slot), job.id, job.fence, job.node
    FROM (SELECT 1 UNION SELECT slot + 1 FROM holdings WHERE key = wanted
        EXCEPT SELECT slot FROM holdings WHERE key = wanted) free(slot);
END $$;

-- For a job that has just been claimed.
CREATE FUNCTION pass_gates(job jobs) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    batch batches := limited_batch(job);
BEGIN
    INSERT INTO holdings SELECT lock_key(name, job.owner), 1, job.id, job.fence, job.node
    FROM jsonb_array_elements(job.spec->'locks') name;
    PERFORM hold(batch.key, job) WHERE batch.key IS NOT NULL;
    UPDATE batches SET starting_job = job.id WHERE key = batch.key AND settings ? 'startInterval';
END $$;

-- Its JOBD_SLOT, if its batch has a maxRunning.
CREATE FUNCTION slot_of(one jobs) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT slot FROM holdings WHERE job = one.id AND fence = one.fence
        AND key::text = batch_key(one.spec->'batch', one.owner)::text AND (limited_batch(one)).settings ? 'maxRunning');
END $$;

CREATE FUNCTION note_starts(ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE batches SET starting_job = NULL, started_at = clock_timestamp() WHERE starting_job = ANY (ids);
    PERFORM announce('work') WHERE FOUND;
END $$;

-- The job of a lost claim may still be running, so its holdings stay until its node is back or removed.
CREATE FUNCTION release_holdings(ids bigint[], are_lost boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF are_lost THEN
        UPDATE holdings SET is_lost = true WHERE job = ANY (ids);
    ELSE
        DELETE FROM holdings WHERE job = ANY (ids) AND NOT is_lost;
    END IF;
    IF FOUND THEN
        PERFORM announce('work');
        PERFORM note_starts(ids);
    END IF;
END $$;

-- Those of the claims up to that fence; null is for all.
CREATE FUNCTION release_lost_holdings(of_node text, up_to bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM holdings WHERE is_lost AND node = of_node AND coalesce(fence <= up_to, true);
    PERFORM announce('work') WHERE FOUND;
END $$;

-- The first queued job of a lane whose locks are free. Where many at its head have none, it looks at the first job of
-- each set of locks instead, and takes the best of the first few that are free. So it never passes more sets than are
-- held.
CREATE FUNCTION first_with_free_locks(of_pool text, of_lane uuid) RETURNS jobs
LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    job jobs;
    best jobs;
    passed integer := 0;
    free integer := 0;
    last_set uuid := '00000000-0000-0000-0000-000000000000';
BEGIN
    FOR job IN SELECT * FROM jobs WHERE state = 'queued' AND pool = of_pool AND lane = of_lane
        ORDER BY pool, lane, place LIMIT 32 LOOP
        IF job.lock_set <> last_set AND has_free_locks(job.spec->'locks', job.owner) THEN
            RETURN job;
        END IF;
        last_set := job.lock_set;
        passed := passed + 1;
    END LOOP;
    last_set := '00000000-0000-0000-0000-000000000000';
    WHILE passed = 32 AND free < 32 LOOP
        SELECT * INTO job FROM jobs WHERE state = 'queued' AND lane = of_lane AND lock_set > last_set
        ORDER BY lane, lock_set, place LIMIT 1;
        EXIT WHEN NOT FOUND;
        last_set := job.lock_set;
        CONTINUE WHEN NOT has_free_locks(job.spec->'locks', job.owner);
        free := free + 1;
        best := CASE WHEN best.place < job.place THEN best ELSE job END;
    END LOOP;
    RETURN best;
END $$;
