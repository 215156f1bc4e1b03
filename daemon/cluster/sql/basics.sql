-- What the other scripts share. Each function that the agent calls takes and returns one jsonb, and is one whole
-- transaction, so a frozen agent is never inside one.
--
-- Plans are kept for a connection's life, and may have been made while the tables were empty. So each statement must
-- leave the planner one way: `state::text` keeps a condition away from the partial indexes, OFFSET 0 fixes the order of
-- a join, and `enable_sort = off` picks the index that has the order.

-- `code` is one of the protocol's.
CREATE OR REPLACE FUNCTION refuse(code text, message text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING ERRCODE = 'JD000', HINT = code, MESSAGE = message;
END $$;

-- The same for the job at this place in a request, counted from 1.
CREATE OR REPLACE FUNCTION refuse_job(request jsonb, place bigint, code text, message text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM refuse(code, message) WHERE request->>'op' <> 'batch';
    RAISE USING ERRCODE = 'JD000', HINT = code, MESSAGE = message, DETAIL = place - 1;
END $$;

-- Whatever concerns several jobs, or jobs of others, is done alone. Nodes that only claim, and end attempts on which
-- nothing depends, share the lock.
CREATE OR REPLACE FUNCTION lock_alone() RETURNS void LANGUAGE sql AS $$ SELECT pg_advisory_xact_lock(1785684580, 1) $$;
CREATE OR REPLACE FUNCTION lock_shared() RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock_shared(1785684580, 1)
$$;

CREATE OR REPLACE FUNCTION announce(notification text) RETURNS void LANGUAGE sql AS $$ SELECT pg_notify('jobd', notification) $$;

CREATE OR REPLACE FUNCTION digest(value jsonb, scope text DEFAULT '') RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT sha256(convert_to(scope || ' ' || value::text, 'UTF8'))
$$;

CREATE OR REPLACE FUNCTION stamp(moment timestamptz) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')
$$;

CREATE OR REPLACE FUNCTION to_ms(moment timestamptz) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT floor(extract(epoch FROM moment) * 1000)::bigint
$$;

CREATE OR REPLACE FUNCTION from_ms(ms bigint) RETURNS timestamptz LANGUAGE sql STABLE AS $$
    SELECT to_timestamp(ms / 1000) + ms % 1000 * interval '1 ms'
$$;

CREATE OR REPLACE FUNCTION is_failure(state job_state) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT state IN ('failed', 'timedOut', 'interrupted')
$$;

CREATE OR REPLACE FUNCTION is_live(node nodes) RETURNS boolean LANGUAGE sql AS $$
    SELECT node.heartbeat_at + node.lease > clock_timestamp()
$$;

-- A request has its `asker`, and `seesAll` for the node's owner.
CREATE OR REPLACE FUNCTION may_see(request jsonb, owner text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (request->'seesAll')::boolean OR request->>'asker' = owner
$$;

CREATE OR REPLACE FUNCTION jobs_in(ids int8multirange) RETURNS SETOF jobs LANGUAGE sql STABLE AS $$
    SELECT job.* FROM unnest(ids) part,
        LATERAL (SELECT * FROM jobs WHERE id >= lower(part) AND id < upper(part) OFFSET 0) job
$$;

CREATE OR REPLACE FUNCTION ids_to_json(ids int8multirange) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(jsonb_agg(CASE WHEN upper(part) = lower(part) + 1 THEN to_jsonb(lower(part))
        ELSE jsonb_build_array(lower(part), upper(part) - 1) END), '[]')
    FROM unnest(ids) part
$$;

CREATE OR REPLACE FUNCTION no_such_job(id bigint) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('there is no job %s; `jobctl list` shows those that are kept', id)
$$;

CREATE OR REPLACE FUNCTION require_job(request jsonb) RETURNS jobs LANGUAGE plpgsql STABLE AS $$
DECLARE
    job jobs;
BEGIN
    SELECT * INTO job FROM jobs WHERE id = (request->'id')::bigint AND may_see(request, owner);
    IF NOT FOUND THEN
        PERFORM refuse('notFound', no_such_job((request->'id')::bigint));
    END IF;
    RETURN job;
END $$;

CREATE OR REPLACE VIEW totals AS
SELECT pool, owner, measure, sum(amount)::bigint AS amount FROM tallies GROUP BY 1, 2, 3;

CREATE OR REPLACE VIEW served_pools AS
SELECT 'default' COLLATE "C" AS pool UNION SELECT jsonb_object_keys(pools) FROM nodes;

-- With those that still have work.
CREATE OR REPLACE VIEW pools AS SELECT pool FROM served_pools
UNION SELECT pool FROM totals WHERE measure IN ('waiting', 'queued', 'running') AND amount > 0;

CREATE OR REPLACE FUNCTION no_such_pool(wanted text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('no node has a pool %s; the cluster has %s', left(wanted, 80), string_agg(pool, ', ' ORDER BY pool))
    FROM served_pools
$$;

CREATE OR REPLACE FUNCTION require_pool(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF request ? 'pool' AND NOT EXISTS (SELECT FROM pools WHERE pool = request->>'pool') THEN
        PERFORM refuse('notFound', no_such_pool(request->>'pool'));
    END IF;
    RETURN '{}';
END $$;

-- Runs the request's `function`, or tells a resend what the first request heard.
CREATE OR REPLACE FUNCTION once(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    token bytea := digest(jsonb_build_array(request->'op', request->'token'), request->>'asker');
    answer jsonb;
BEGIN
    PERFORM lock_alone();
    -- A write, so that a resend too waits for a synchronous standby.
    UPDATE tokens SET used_at = now() WHERE hash = token RETURNING reply INTO answer;
    IF FOUND THEN
        RETURN CASE WHEN answer->>'outcome' = 'accepted' AND (request->'isClientsToken')::boolean
            THEN answer || '{"outcome": "duplicate"}' ELSE answer END;
    END IF;
    EXECUTE format('SELECT %I($1)', request->>'function') INTO answer USING request;
    INSERT INTO tokens VALUES (token, now(), answer);
    RETURN answer;
END $$;
