-- Output, in the pieces in which the nodes have copied it. A stream may have a gap where its limit has cut it.
-- While an attempt runs past that, its latest piece is in the stream `newest stdout` or `newest stderr`.

-- A piece replaces its stream from the offset `from` on, so it may be sent again. Its `data` ends at `next`.
CREATE FUNCTION store_output(piece jsonb, sender text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    of_job bigint := piece->'id';
    of_stream text := piece->>'stream';
    cut bigint := piece->'from';
    number integer := (SELECT attempt FROM jobs
        WHERE id = of_job AND fence = (piece->'fence')::bigint AND state::text = 'running'
            AND node || '' = sender);
    bytes bytea := coalesce(decode(piece->'data'->>'base64', 'base64'), convert_to(piece->>'data', 'UTF8'));
BEGIN
    IF number IS NULL THEN
        RETURN;
    END IF;
    DELETE FROM outputs WHERE job = of_job AND attempt = number AND stream = of_stream AND start >= cut;
    UPDATE outputs SET data = substr(data, 1, (cut - start)::integer)
    WHERE job = of_job AND attempt = number AND stream = of_stream AND start + length(data) > cut
        AND start = (SELECT max(start) FROM outputs WHERE job = of_job AND attempt = number AND stream = of_stream);
    INSERT INTO outputs SELECT of_job, number, of_stream, (piece->'next')::bigint - length(bytes), bytes
    WHERE bytes <> '';
    PERFORM announce(format('change %s %s', of_job, of_job));
END $$;

CREATE FUNCTION output_length(of_job bigint, number integer, of_stream text) RETURNS bigint
LANGUAGE sql STABLE AS $$
    SELECT coalesce((SELECT start + length(data) FROM outputs
        WHERE job = of_job AND attempt = number AND stream = of_stream
        ORDER BY start DESC LIMIT 1), 0)
$$;

-- The first unbroken stretch at or after `wanted`, of about `most` bytes at most. `first` is null if there is none.
CREATE FUNCTION read_output(of_job bigint, number integer, of_stream text, wanted bigint, most integer,
    OUT first bigint, OUT bytes bytea) LANGUAGE plpgsql STABLE AS $$
DECLARE
    piece outputs;
    parts bytea[];
    reached bigint;
BEGIN
    FOR piece IN SELECT * FROM outputs WHERE job = of_job AND attempt = number AND stream = of_stream
        AND start >= (SELECT coalesce(max(start), 0) FROM outputs
            WHERE job = of_job AND attempt = number AND stream = of_stream AND start <= wanted)
        ORDER BY start LOOP
        CONTINUE WHEN piece.start + length(piece.data) <= wanted;
        EXIT WHEN piece.start > reached OR reached - first > most;
        first := coalesce(first, greatest(wanted, piece.start));
        parts := parts || substr(piece.data, (greatest(wanted - piece.start, 0) + 1)::integer);
        reached := piece.start + length(piece.data);
    END LOOP;
    bytes := coalesce((SELECT substr(string_agg(part, ''), 1, most) FROM unnest(parts) part), '');
END $$;

CREATE FUNCTION as_base64(bytes bytea) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('base64', replace(encode(bytes, 'base64'), E'\n', ''))
$$;

-- The agent makes `data`, `next` and `eof` of the stretch.
CREATE FUNCTION op_logs(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    one jobs := require_job(request);
    number bigint := coalesce((request->'attempt')::bigint, greatest(one.attempt, 1));
    of_stream text := coalesce(request->>'stream', 'stdout');
    ending jsonb := coalesce((SELECT result FROM earlier_attempts WHERE job = one.id AND attempt = number),
        CASE WHEN number = one.attempt THEN one.result END);
    has_ended boolean := ending IS NOT NULL OR one.state >= 'succeeded';
    total bigint;
    wanted bigint;
    stretch record;
BEGIN
    IF number > greatest(one.attempt + (one.state < 'succeeded')::integer, 1) THEN
        PERFORM refuse('notFound', format(phrase('NO_SUCH_ATTEMPT'), one.id, number, one.attempt));
    END IF;
    total := coalesce((ending->>(of_stream || 'Bytes'))::bigint, output_length(one.id, number::integer, of_stream));
    wanted := greatest((request->'offset')::bigint, total - (request->'tail')::bigint, 0);
    stretch := read_output(one.id, number::integer, of_stream, wanted, (request->'mostBytes')::integer);
    stretch.first := coalesce(stretch.first, greatest(wanted, total));
    RETURN jsonb_build_object('data', as_base64(stretch.bytes),
        'start', stretch.first, 'length', total, 'skipped', stretch.first - wanted, 'attempt', number,
        'live', NOT has_ended,
        'laterAttempt', has_ended AND (number < one.attempt OR one.state < 'succeeded'),
        'lost', coalesce(ending->'outputLost', 'false')) ||
        member('newest', CASE WHEN request ? 'newest' AND NOT has_ended THEN (SELECT jsonb_build_object(
                'data', as_base64(substr(data, greatest(length(data) - (request->'newest')::integer, 0) + 1)),
                'next', start + length(data))
            FROM outputs WHERE job = one.id AND attempt = number AND stream = 'newest ' || of_stream) END);
END $$;

-- For the first jobs of the set, as far as they have ended; or the `unfinished` one to watch, if that is the first.
CREATE FUNCTION op_outputs(request jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    ids int8multirange := request->>'ids';
    asker jsonb := only_keys(request, 'asker', 'seesAll');
    wanted bigint;
    job jobs;
    reports jsonb[] := '{}';
BEGIN
    FOR wanted IN SELECT id FROM unnest(ids) piece,
        generate_series(lower(piece), least(upper(piece) - 1, lower(piece) + 499)) id LIMIT 500 LOOP
        SELECT * INTO job FROM jobs WHERE id = wanted AND may_see(asker, owner);
        PERFORM refuse('notFound', no_such_job(wanted)) WHERE NOT FOUND AND reports = '{}';
        IF job.ended_at IS NULL THEN
            RETURN CASE WHEN reports = '{}' THEN jsonb_build_object('unfinished', wanted)
                ELSE jsonb_build_object('outputs', reports) END;
        END IF;
        reports := reports || (jsonb_build_object('id', job.id, 'attempt', job.attempt) ||
            (SELECT coalesce(jsonb_object_agg(stream, as_base64(bytes)), '{}')
            FROM unnest('{stdout,stderr}'::text[]) stream, read_output(job.id, job.attempt, stream, 0, 2000)
            WHERE length(bytes) = coalesce((job.result->>(stream || 'Bytes'))::bigint, 0)
                AND NOT flag(job.result, 'outputTruncated')));
    END LOOP;
    RETURN jsonb_build_object('outputs', reports);
END $$;
