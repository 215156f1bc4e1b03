-- What the other scripts share. Each function that the agent calls takes and returns one jsonb, and is one whole
-- transaction, so a frozen agent is never inside one.
--
-- phrase() gives the texts of proto/phrases.h.
--
-- Plans are kept for a connection's life, and may have been made while the tables were empty. So each statement must
-- leave the planner one way: `state::text` keeps a condition away from the partial indexes, OFFSET 0 fixes the order of
-- a join, and `enable_sort = off` picks the index that has the order.

-- `code` is one of the protocol's.
CREATE FUNCTION refuse(code text, message text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING ERRCODE = 'JD000', HINT = code, MESSAGE = message;
END $$;

-- The same as a value, for one job of a set. Null if the message is.
CREATE FUNCTION refusal(code text, message text) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN message IS NOT NULL THEN jsonb_build_object('code', code, 'message', message) END
$$;

CREATE FUNCTION refuse_if(obstacle jsonb) RETURNS void LANGUAGE sql AS $$
    SELECT refuse(obstacle->>'code', obstacle->>'message') WHERE obstacle IS NOT NULL
$$;

-- For the job at this place in a request, counted from 1.
CREATE FUNCTION refuse_job(request jsonb, place bigint, code text, message text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM refuse(code, message) WHERE request->>'op' <> 'batch';
    RAISE USING ERRCODE = 'JD000', HINT = code, MESSAGE = message, DETAIL = place - 1;
END $$;

-- Whatever concerns several jobs, or jobs of others, is done alone. Nodes that only claim, and end attempts on which
-- nothing depends, share the lock.
CREATE FUNCTION lock_alone() RETURNS void LANGUAGE sql AS $$ SELECT pg_advisory_xact_lock(1785684580, 1) $$;
CREATE FUNCTION lock_shared() RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock_shared(1785684580, 1)
$$;

CREATE FUNCTION announce(notification text) RETURNS void LANGUAGE sql AS $$ SELECT pg_notify('jobd', notification) $$;

CREATE FUNCTION digest(value jsonb, scope text DEFAULT '') RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT sha256(convert_to(scope || ' ' || value::text, 'UTF8'))
$$;

CREATE FUNCTION fingerprint(value jsonb, scope text) RETURNS uuid LANGUAGE sql STABLE AS $$
    SELECT encode(substr(digest(value, scope), 1, 16), 'hex')::uuid
$$;

-- Text that came as a string or as base64, for a message or a search.
CREATE FUNCTION plain_text(value jsonb) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(encode(decode(value->>'base64', 'base64'), 'escape'), value #>> '{}')
$$;

-- Those members of the object.
CREATE FUNCTION only_keys(object jsonb, VARIADIC keys text[]) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(key, object->key), '{}') FROM unnest(keys) key WHERE object ? key);
END $$;

-- An object with that one member, or without it if the value is null.
CREATE FUNCTION member(key text, value jsonb) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN value IS NULL THEN '{}' ELSE jsonb_build_object(key, value) END
$$;

CREATE FUNCTION flag(object jsonb, key text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(object->key = 'true', false)
$$;

-- Null if it is absent or "unbounded".
CREATE FUNCTION limit_at(object jsonb, key text) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT nullif(object->>key, 'unbounded')::bigint
$$;

CREATE FUNCTION stamp(moment timestamptz) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')
$$;

CREATE FUNCTION to_ms(moment timestamptz) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT floor(extract(epoch FROM moment) * 1000)::bigint
$$;

CREATE FUNCTION from_ms(ms bigint) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT to_timestamp(ms / 1000) + ms % 1000 * interval '1 ms'
$$;

CREATE FUNCTION is_failure(state job_state) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT state IN ('failed', 'timedOut', 'interrupted')
$$;

CREATE FUNCTION is_live(node nodes) RETURNS boolean LANGUAGE sql AS $$
    SELECT node.heartbeat_at + node.lease > clock_timestamp()
$$;

-- A request has its `asker`, and `seesAll` for the node's owner.
CREATE FUNCTION may_see(request jsonb, owner text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (request->'seesAll')::boolean OR request->>'asker' = owner
$$;

CREATE FUNCTION jobs_in(ids int8multirange) RETURNS SETOF jobs LANGUAGE sql STABLE AS $$
    SELECT job.* FROM unnest(ids) part,
        LATERAL (SELECT * FROM jobs WHERE id >= lower(part) AND id < upper(part) OFFSET 0) job
$$;

CREATE FUNCTION jobs_of(ids bigint[]) RETURNS SETOF jobs LANGUAGE sql STABLE AS $$
    SELECT job.* FROM unnest(ids) wanted, LATERAL (SELECT * FROM jobs WHERE id = wanted OFFSET 0) job
$$;

CREATE FUNCTION to_ranges(ids bigint[]) RETURNS int8multirange LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(range_agg(int8range(id, id + 1)), '{}') FROM unnest(ids) id
$$;

CREATE FUNCTION count_ids(ids int8multirange) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(sum(upper(part) - lower(part)), 0) FROM unnest(ids) part
$$;

CREATE FUNCTION ids_to_json(ids int8multirange) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(jsonb_agg(CASE WHEN upper(part) = lower(part) + 1 THEN to_jsonb(lower(part))
        ELSE jsonb_build_array(lower(part), upper(part) - 1) END), '[]')
    FROM unnest(ids) part
$$;

CREATE FUNCTION no_such_job(id bigint) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format(phrase('NO_SUCH_JOB'), id)
$$;

CREATE FUNCTION require_job(request jsonb) RETURNS jobs LANGUAGE plpgsql STABLE AS $$
DECLARE
    job jobs;
BEGIN
    SELECT * INTO job FROM jobs WHERE id = (request->'id')::bigint AND may_see(request, owner);
    IF NOT FOUND THEN
        PERFORM refuse('notFound', no_such_job((request->'id')::bigint));
    END IF;
    RETURN job;
END $$;

-- The lowest of these ids that is no job which the asker may see.
CREATE FUNCTION first_missing(ids int8multirange, request jsonb) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    viewer text := CASE WHEN NOT flag(request, 'seesAll') THEN request->>'asker' END;
BEGIN
    IF (SELECT count(*) FROM jobs_in(ids) WHERE coalesce(owner = viewer, true)) = count_ids(ids) THEN
        RETURN NULL;
    END IF;
    RETURN lower(ids - to_ranges(ARRAY(SELECT id FROM jobs_in(ids) WHERE coalesce(owner = viewer, true))));
END $$;

CREATE FUNCTION require_jobs(request jsonb) RETURNS void LANGUAGE sql AS $$
    SELECT refuse('notFound', no_such_job(id)) FROM first_missing((request->>'ids')::int8multirange, request) id
    WHERE id IS NOT NULL
$$;

CREATE VIEW totals AS
SELECT pool, owner, measure, sum(amount)::bigint AS amount FROM tallies GROUP BY 1, 2, 3;

CREATE VIEW served_pools AS
SELECT 'default' COLLATE "C" AS pool UNION SELECT jsonb_object_keys(pools) FROM nodes;

-- With those that still have work.
CREATE VIEW pools AS SELECT pool FROM served_pools
UNION SELECT pool FROM totals WHERE measure IN ('waiting', 'queued', 'running') AND amount > 0
    AND pool <> 'notices+';

CREATE FUNCTION no_such_pool(wanted text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('no node has a pool %s; the cluster has %s', left(wanted, 80), string_agg(pool, ', ' ORDER BY pool))
    FROM served_pools
$$;

CREATE FUNCTION require_pool(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF request->>'pool' <> 'notices+' AND NOT EXISTS (SELECT FROM pools WHERE pool = request->>'pool') THEN
        PERFORM refuse('notFound', no_such_pool(request->>'pool'));
    END IF;
    RETURN '{}';
END $$;

-- An agent of another version takes this for a lost connection, and learns the cause when it connects again.
CREATE FUNCTION require_version(request jsonb) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (request->'schema')::integer IS DISTINCT FROM (SELECT number FROM version) THEN
        RAISE cannot_connect_now USING MESSAGE = 'the tables have another version by now';
    END IF;
END $$;
