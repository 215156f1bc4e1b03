-- Removes ended jobs: for `clean`, and past the limits on the history.

CREATE FUNCTION store_holds(agent jsonb) RETURNS jsonb LANGUAGE sql AS $$
    INSERT INTO holds VALUES (agent->>'node', (agent->>'held')::int8multirange, now())
    ON CONFLICT (node) DO UPDATE SET ids = excluded.ids, renewed_at = excluded.renewed_at;
    SELECT '{}'::jsonb
$$;

-- Those of these ended jobs that no client or request holds. `held` is what the asking node holds now.
CREATE FUNCTION unheld(ids bigint[], asker jsonb) RETURNS SETOF jobs LANGUAGE plpgsql AS $$
DECLARE
    kept int8multirange := (asker->>'held')::int8multirange + (SELECT coalesce(range_agg(part), '{}') FROM (
        SELECT unnest(holds.ids) FROM holds WHERE node <> asker->>'node' AND renewed_at > now() - interval '2 min'
        UNION ALL SELECT unnest(intents.ids) FROM intents) pinned(part));
BEGIN
    RETURN QUERY SELECT * FROM jobs_of(ids) WHERE ended_at IS NOT NULL AND NOT kept @> id;
END $$;

-- Of those, the ones that no unfinished job needs, and that no batch or firing has yet to count.
CREATE FUNCTION removable(ids bigint[], asker jsonb) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT id FROM unheld(ids, asker) job
        WHERE NOT EXISTS (SELECT FROM spreads WHERE parent = id OFFSET 0)
        AND NOT EXISTS (SELECT FROM edges WHERE parent = id
            AND EXISTS (SELECT FROM jobs WHERE jobs.id = child AND ended_at IS NULL OFFSET 0) OFFSET 0)
        AND NOT EXISTS (SELECT FROM batches WHERE key = batch_key(spec->'batch', job.owner) AND awaited <= id OFFSET 0)
        AND (schedule IS NULL OR NOT EXISTS (SELECT FROM spans, jobs_in(int8multirange(int8range(first, last + 1))) run
            WHERE first = job.span AND run.ended_at IS NULL)));
END $$;

-- Without the lock, since that may take long. The job's own row keeps a retry out meanwhile.
CREATE FUNCTION drop_output(wanted bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    loss jsonb := '{"outputTruncated": true, "outputLost": true}';
BEGIN
    PERFORM FROM jobs WHERE id = wanted AND state::text <> ALL ('{waiting,queued,running}') FOR UPDATE;
    IF FOUND THEN
        DELETE FROM outputs WHERE job = wanted;
        UPDATE earlier_attempts SET result = result || loss
        WHERE job = wanted AND greatest(result->'stdoutBytes', result->'stderrBytes') > '0';
        UPDATE jobs SET bytes = 0, result = CASE WHEN greatest(result->'stdoutBytes', result->'stderrBytes') > '0'
            THEN result || loss ELSE result END WHERE id = wanted;
    END IF;
END $$;

CREATE FUNCTION forget_empty_spans(firsts bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    unshared bytea[];
    names text[];
BEGIN
    WITH gone AS (DELETE FROM spans WHERE first = ANY (firsts)
            AND NOT EXISTS (SELECT FROM jobs WHERE id >= first AND id <= last OFFSET 0) RETURNING shared, batch)
    SELECT array_agg(shared), array_agg(batch) INTO unshared, names FROM gone;
    DELETE FROM shared_secrets
    WHERE hash = ANY (unshared) AND NOT EXISTS (SELECT FROM spans WHERE shared = hash OFFSET 0);
    PERFORM forget_empty_batches(names);
END $$;

-- The caller holds the lock. A notice that has ended goes with the job that it is about.
CREATE FUNCTION remove_jobs(ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    touched bigint[];
BEGIN
    ids := ids || ARRAY(SELECT job FROM notices WHERE subject = ANY (ids)
        AND (SELECT ended_at FROM jobs WHERE id = job) IS NOT NULL);
    WITH gone AS (DELETE FROM jobs WHERE id = ANY (ids) RETURNING id, span, bytes,
        names_parents(spec) AS has_parents),
        binned AS (INSERT INTO trash SELECT id FROM gone WHERE bytes > 0 OR has_parents)
    SELECT array_agg(DISTINCT span) INTO touched FROM gone;
    DELETE FROM earlier_attempts WHERE job = ANY (ids);
    DELETE FROM notices WHERE job = ANY (ids);
    PERFORM forget_empty_spans(touched);
END $$;

-- Without the lock, since one job's output or edges may take long.
CREATE FUNCTION empty_trash(unused jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := ARRAY(SELECT job FROM trash FOR UPDATE SKIP LOCKED);
BEGIN
    DELETE FROM outputs WHERE job = ANY (ids);
    DELETE FROM edges WHERE (parent, child) IN (SELECT parent, child FROM edges WHERE child = ANY (ids)
        FOR UPDATE SKIP LOCKED);
    DELETE FROM trash WHERE job = ANY (ids) AND NOT EXISTS (SELECT FROM edges WHERE child = job OFFSET 0);
    RETURN '{}';
END $$;

-- One step of it, which tells from where to go on. With `isForNotices` it takes those that are about no job.
CREATE FUNCTION op_clean(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    seen bigint[] := find_jobs(request, 500);
    doomed bigint[] := CASE WHEN NOT flag(request, 'isForNotices') THEN seen ELSE ARRAY(SELECT job FROM notices
        WHERE job = ANY (seen) AND NOT EXISTS (SELECT FROM jobs WHERE id = subject OFFSET 0)) END;
BEGIN
    IF doomed <> '{}' THEN
        PERFORM lock_alone();
        doomed := removable(doomed, request);
        PERFORM remove_jobs(doomed);
    END IF;
    RETURN jsonb_build_object('removed', cardinality(doomed), 'kept', cardinality(seen) - cardinality(doomed),
        'before', seen[500]);
END $$;

-- By user, how much of a measure must go for all to be within `most`. It is taken from those who hold most.
CREATE FUNCTION excess_by_user(measures text[], most bigint) RETURNS jsonb LANGUAGE sql STABLE AS $$
    WITH users AS (SELECT owner, held, row_number() OVER largest AS place, sum(held) OVER largest AS so_far,
            sum(held) OVER () - most AS excess
        FROM (SELECT owner, sum(amount) AS held FROM tallies WHERE measure = ANY (measures) GROUP BY owner) summed
        WINDOW largest AS (ORDER BY held DESC, owner))
    SELECT coalesce(jsonb_object_agg(owner, greatest(held - level, (place = 1)::integer)), '{}')
    FROM users, (SELECT ceil(max((so_far - excess) / place)) AS level FROM users) water WHERE excess > 0
$$;

-- Up to 500 jobs that are past a limit, each user's oldest first, from after their place in the `cursor`. A limit of
-- null is none. A job stays for a few seconds in any case, which gives a client's hold the time to get here.
-- `heavy` are those of them whose output is past the limit on bytes.
CREATE FUNCTION past_limits(limits jsonb, OUT ids bigint[], OUT heavy bigint[], OUT cursor jsonb)
LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    jobs_by_user jsonb := excess_by_user(enum_range('succeeded'::job_state, NULL)::text[], (limits->>'jobs')::bigint);
    bytes_by_user jsonb := excess_by_user('{bytes}', (limits->>'bytes')::bigint);
    name word;
    extra_jobs bigint;
    extra_bytes bigint;
    job record;
BEGIN
    ids := '{}';
    cursor := coalesce(limits->'cursor', '{}');
    FOR name IN SELECT DISTINCT owner FROM pool_users LOOP
        extra_jobs := jobs_by_user->name;
        extra_bytes := bytes_by_user->name;
        FOR job IN SELECT id, ended_at, bytes FROM jobs WHERE owner = name AND ended_at < now() - interval '3 s'
            AND (ended_at, id) > (coalesce(cursor->name->>0, '-infinity')::timestamptz,
                coalesce((cursor->name->1)::bigint, 0))
            ORDER BY owner, ended_at, id LIMIT 500 - cardinality(ids) LOOP
            EXIT WHEN (extra_jobs > 0 OR extra_bytes > 0
                    OR now() - job.ended_at > (limits->>'age')::bigint * interval '1 ms') IS NOT TRUE;
            ids := ids || job.id;
            heavy := CASE WHEN extra_bytes > 0 AND job.bytes > 0 THEN heavy || job.id ELSE heavy END;
            extra_jobs := extra_jobs - 1;
            extra_bytes := extra_bytes - job.bytes;
            cursor := cursor || jsonb_build_object(name, jsonb_build_array(job.ended_at, job.id));
        END LOOP;
    END LOOP;
END $$;

-- Returns a `cursor` while there may be more to do. A job that must stay loses only its output.
CREATE FUNCTION prune(limits jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    due record := past_limits(limits);
    free bigint[] := removable(due.ids, limits);
    needed bigint := (SELECT min(id) FROM unheld(due.heavy, limits) WHERE id <> ALL (free));
BEGIN
    IF needed IS NOT NULL THEN
        PERFORM drop_output(needed);
        RETURN jsonb_build_object('cursor', coalesce(limits->'cursor', '{}'));
    ELSIF free <> '{}' THEN
        PERFORM lock_alone();
        due := past_limits(limits);
        PERFORM remove_jobs(removable(due.ids, limits));
    END IF;
    RETURN member('cursor', CASE WHEN due.ids <> '{}' THEN due.cursor END);
END $$;
