-- Finds jobs by a request's filters. The agent adds the `states`, the `viewer` unless it is for all users' jobs, and
-- for `grep` a `pattern`. `among` is the request's `ids`, if it has any.

CREATE FUNCTION is_in_view(request jsonb, pool text, owner text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(pool = request->>'pool', pool <> 'notices+') AND coalesce(owner = request->>'viewer', true)
        AND coalesce(owner = request->>'user', true)
$$;

CREATE FUNCTION users_in_view(request jsonb) RETURNS SETOF pool_users LANGUAGE sql STABLE AS $$
    SELECT * FROM pool_users WHERE is_in_view(request, pool, owner)
$$;

-- A deleted pool can be named while it has a history. `stateFault` is what the agent has found wrong with the states.
CREATE FUNCTION check_filters(request jsonb) RETURNS void LANGUAGE sql STABLE AS $$
    SELECT require_pool(request) WHERE request ? 'pool' AND NOT EXISTS (SELECT FROM totals
        WHERE pool = request->>'pool' AND measure = ANY (enum_range(NULL::job_state)::text[]) AND amount > 0);
    SELECT refuse_if(request->'stateFault')
$$;

CREATE FUNCTION needs_scan(request jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT request ?| '{among,schedule,since,until,pattern,olderThan}'
$$;

-- The words of argv are taken with spaces between them.
CREATE FUNCTION holds_text(spec jsonb, pattern text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN coalesce(plain_text(spec->'name') ~ pattern, false) OR CASE WHEN spec ? 'argv'
        THEN (SELECT string_agg(plain_text(word), ' ') FROM jsonb_array_elements(spec->'argv') word)
        ELSE plain_text(spec->'command') END ~ pattern;
END $$;

CREATE FUNCTION passes(job jobs, request jsonb, states text[]) RETURNS boolean LANGUAGE sql AS $$
    SELECT job.state::text = ANY (states) AND is_in_view(request, job.pool, job.owner)
        AND (NOT request ? 'name' OR request->'name' = job.spec->'name')
        AND (NOT request ? 'batch' OR request->'batch' = job.spec->'batch')
        AND (NOT request ? 'schedule' OR request->'schedule' = job.spec->'schedule')
        AND (NOT request ? 'since' OR (job.spec->>'submittedAt')::word >= request->>'since')
        AND (NOT request ? 'until' OR (job.spec->>'submittedAt')::word < request->>'until')
        AND (NOT request ? 'olderThan'
            OR clock_timestamp() - job.ended_at >= (request->'olderThan')::float8 * interval '1 s')
        AND (NOT request ? 'pattern' OR holds_text(job.spec, request->>'pattern'))
$$;

CREATE FUNCTION newest_in_state(users pool_users, wanted job_state, below bigint, most bigint)
RETURNS SETOF bigint LANGUAGE plpgsql STABLE SET enable_sort = off AS $$
BEGIN
    RETURN QUERY SELECT id FROM jobs WHERE pool = users.pool AND owner = users.owner AND state = wanted AND -id > -below
        ORDER BY -id LIMIT most;
END $$;

-- The newest that pass. `most` may be null.
CREATE FUNCTION find_jobs(whole jsonb, most bigint) RETURNS bigint[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    request jsonb := only_keys(whole, 'pool', 'viewer', 'user', 'name', 'batch', 'schedule', 'since', 'until',
        'olderThan',
        'pattern');
    states text[] := whole->>'states';
    below bigint := coalesce((whole->'before')::bigint, 1::bigint << 62);
    among int8multirange := coalesce(whole->>'among', '{[0,)}');
BEGIN
    IF whole ?| '{pool,stateFault}' THEN
        PERFORM check_filters(whole);
    END IF;
    IF request ? 'name' THEN
        RETURN ARRAY(SELECT (job).id FROM (SELECT jobs AS job FROM jobs
            WHERE name_hash = digest(request->'name') AND -id > -below ORDER BY -id OFFSET 0) named
            WHERE among @> (job).id AND passes(job, request, states) LIMIT most);
    ELSIF request ? 'batch' THEN
        among := among * (SELECT coalesce(range_agg(int8range(first, last + 1)), '{}') FROM spans
            WHERE batch = (request->'batch')::text);
    ELSIF NOT needs_scan(whole) THEN
        RETURN ARRAY(SELECT id FROM users_in_view(request) users, unnest(states::job_state[]) state,
            newest_in_state(users, state, below, most) id ORDER BY id DESC LIMIT most);
    END IF;
    RETURN ARRAY(SELECT (job).id
        FROM (SELECT piece FROM unnest(among * int8multirange(int8range(0, below))) piece
            ORDER BY piece DESC OFFSET 0) pieces,
            LATERAL (SELECT jobs AS job FROM jobs WHERE id >= lower(piece) AND id < upper(piece)
                ORDER BY id DESC OFFSET 0) inside
        WHERE passes(job, request, states) LIMIT most);
END $$;
