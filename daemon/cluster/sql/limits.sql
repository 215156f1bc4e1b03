-- What each user may take. The settings are those of the nodes' daemons, and the strictest decides.

-- Null for no limit, which is what the owner of any node has.
CREATE FUNCTION limit_of_user(name text, setting text) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT min(limit_at(about, setting)) FROM nodes
        HAVING NOT bool_or(limit_of_user.name IN (about->>'user', 'notifiers+')));
END $$;

CREATE FUNCTION total_of_user(name text, VARIADIC measures text[]) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT coalesce(sum(amount), 0) FROM pool_users, LATERAL (SELECT amount FROM tallies
        WHERE pool = pool_users.pool AND owner = name AND measure = ANY (measures) OFFSET 0) own
    WHERE owner = name
$$;

CREATE FUNCTION room_for_jobs(name text) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    most bigint := limit_of_user(name, 'maxJobsPerUser');
BEGIN
    RETURN CASE WHEN most IS NOT NULL THEN most - total_of_user(name, 'waiting', 'queued', 'running') END;
END $$;

CREATE FUNCTION too_many_jobs(name text, room bigint) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT refusal('rejected', format(phrase('TOO_MANY_JOBS'), most - room, most,
        CASE WHEN EXISTS (SELECT FROM pool_users WHERE pool = 'notices+' AND owner = name)
            THEN phrase('NOTICES_COUNT_TOO') END))
    FROM limit_of_user(name, 'maxJobsPerUser') most
$$;

CREATE FUNCTION room_for_bytes(name text) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    most bigint := limit_of_user(name, 'maxBytesPerUser');
BEGIN
    RETURN CASE WHEN most IS NOT NULL THEN most - total_of_user(name, 'bytes', 'text') END;
END $$;

CREATE FUNCTION too_many_bytes(name text) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT refusal('rejected', format(phrase('TOO_MANY_BYTES'), pg_size_pretty(total_of_user(name, 'bytes', 'text')),
        pg_size_pretty(limit_of_user(name, 'maxBytesPerUser'))))
$$;

-- How many more jobs of this user the node may run, by the limit of its pool and of its daemon. Null for no limit.
CREATE FUNCTION room_on_node(host nodes, of_pool text, of_owner text, OUT in_pool bigint, OUT in_all bigint)
LANGUAGE plpgsql AS $$
BEGIN
    in_pool := limit_at(host.pools->of_pool, 'maxRunningPerUser');
    in_all := CASE WHEN of_owner <> host.about->>'user' THEN limit_at(host.about, 'maxWorkersPerUser') END;
    IF coalesce(in_pool, in_all) IS NOT NULL THEN
        SELECT in_pool - count(*) FILTER (WHERE pool = of_pool), in_all - count(*) INTO in_pool, in_all
        FROM running_on(host.name) WHERE owner = of_owner;
    END IF;
END $$;
