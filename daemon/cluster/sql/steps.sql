-- No request holds the lock for long. One that touches many jobs stores an intent, cut into parts, and those are worked
-- off in transactions of their own: by the asker's agent, or by any other once that has gone quiet. So are the spreads
-- of dependencies.sql, and the looks of batches.sql.

CREATE FUNCTION current_request() RETURNS word LANGUAGE sql STABLE AS $$
    SELECT coalesce(current_setting('jobd.request', true), '')::word
$$;

CREATE FUNCTION add_intent(action text, details jsonb, ids int8multirange) RETURNS bigint LANGUAGE sql AS $$
    INSERT INTO intents(request, action, details, ids) VALUES (current_request(), action, details, ids) RETURNING id
$$;

-- For a set, in parts of about a thousand. With `newestFirst` in the details they go in that order.
CREATE FUNCTION defer(action text, details jsonb, ids int8multirange) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    intent bigint := CASE WHEN NOT isempty(ids) THEN add_intent(action, details, ids) END;
    direction integer := CASE WHEN flag(details, 'newestFirst') THEN -1 ELSE 1 END;
BEGIN
    INSERT INTO parts(intent, number, ids) SELECT intent, direction * number, range_agg(piece)
    FROM (SELECT piece, (sum(upper(piece) - lower(piece)) OVER (ORDER BY piece))::bigint / 1001 AS number
        FROM unnest(ids) whole, generate_series(lower(whole), upper(whole) - 1, 1000) first,
            int8range(first, least(first + 1000, upper(whole))) piece) numbered
    GROUP BY number;
END $$;

-- How much work a change of this job is. A step takes jobs up to a sum of 250.
CREATE FUNCTION effort_of(job jobs) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT 1 + 25 * coalesce(jsonb_array_length(job.spec->'notify'), 0) + 10 * (job.schedule IS NOT NULL)::integer +
        job.weight / 20000
$$;

-- Works on the first jobs of the part, and takes them out of it. `effort` in the details is added for each job.
CREATE FUNCTION work_on_set(intent intents, INOUT part parts) LANGUAGE plpgsql AS $$
DECLARE
    direction integer := CASE WHEN flag(intent.details, 'newestFirst') THEN -1 ELSE 1 END;
    extra integer := coalesce((intent.details->'effort')::integer, 0);
    slice bigint[] := ARRAY(SELECT id FROM (
        SELECT id, sum(effort) OVER (ORDER BY direction * id) - effort AS effort_before
        FROM (SELECT wanted AS id, extra + coalesce((SELECT effort_of(jobs) FROM jobs WHERE id = wanted), 0) AS effort
            FROM (SELECT wanted FROM unnest(part.ids) piece, generate_series(lower(piece), upper(piece) - 1) wanted
                ORDER BY direction * wanted LIMIT 1 + 249 / (1 + extra)) first) efforts) summed
        WHERE effort_before < 250 ORDER BY direction * id);
BEGIN
    IF intent.action = 'cancel' THEN
        slice := CASE WHEN flag(intent.details, 'isLarge') THEN slice ELSE start_for_cancel(slice) END;
        PERFORM cancel_jobs(slice, intent.details);
        UPDATE intents SET cursor = slice[cardinality(slice)] WHERE id = intent.id;
    ELSIF intent.action = 'link' THEN
        PERFORM link_now((intent.details->'child')::bigint, (intent.details->'kind')::integer, to_ranges(slice));
    ELSE
        slice := CASE WHEN intent.action = 'retry' THEN start_for_retry(slice) ELSE slice END;
        part.outcomes := part.outcomes || change_jobs(intent, slice);
    END IF;
    part.ids := part.ids - to_ranges(slice);
END $$;

-- False if the request has no intent left.
CREATE FUNCTION work_on_intent() RETURNS boolean LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    first intents;
    part parts;
BEGIN
    SELECT * INTO first FROM intents WHERE request = current_request() AND NOT is_done ORDER BY request, id LIMIT 1;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    SELECT * INTO part FROM parts WHERE intent = first.id AND is_done = false ORDER BY intent, is_done, number LIMIT 1;
    IF first.action = 'submit' THEN
        part.outcomes := jsonb_build_array(submit_part(first, part.jobs));
    ELSE
        part := work_on_set(first, part);
    END IF;
    UPDATE parts SET ids = part.ids, jobs = NULL, outcomes = part.outcomes, is_done = isempty(part.ids) IS NOT FALSE
    WHERE intent = first.id AND is_done = false AND number = part.number;
    IF NOT EXISTS (SELECT FROM parts WHERE intent = first.id AND is_done = false) THEN
        PERFORM end_intent(first.id);
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION forget_intents(ended bigint[]) RETURNS void LANGUAGE sql AS $$
    DELETE FROM parts WHERE intent = ANY (ended);
    DELETE FROM intents WHERE id = ANY (ended)
$$;

CREATE FUNCTION end_intent(wanted bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ended intents;
BEGIN
    UPDATE intents SET is_done = true WHERE id = wanted RETURNING * INTO ended;
    IF ended.action = 'submit' THEN
        PERFORM end_submission(ended.details, ended.cursor, upper(ended.ids));
    ELSIF ended.action = 'link' THEN
        PERFORM end_linking((ended.details->'child')::bigint, (ended.details->'kind')::integer);
    ELSIF ended.action = 'cancel' THEN
        PERFORM announce('work'); -- for the jobs behind those that it had doomed
    END IF;
    PERFORM forget_intents(ARRAY[wanted]) WHERE ended.request = '' OR ended.action = 'link';
END $$;

CREATE FUNCTION has_work() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    own word := current_request();
BEGIN
    RETURN EXISTS (SELECT FROM spreads WHERE request = own) OR EXISTS (SELECT FROM batches WHERE look_for = own)
        OR EXISTS (SELECT FROM intents WHERE request = own AND NOT is_done);
END $$;

-- Takes the lock for some 15 ms of the request's work, if it has any. False if more is left. Spreads go first, so that
-- a retry finds its parents' edges up to date. However slow the server is, a short spread and one step of an intent are
-- never left for later.
CREATE FUNCTION work_off() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    until timestamptz;
    spread integer := 0;
    has_stepped boolean := false;
    effort integer;
BEGIN
    IF NOT has_work() THEN
        RETURN true;
    END IF;
    PERFORM lock_alone();
    until := clock_timestamp() + interval '15 ms';
    WHILE clock_timestamp() < until OR spread < 50 LOOP
        effort := spread_further();
        spread := spread + effort;
        CONTINUE WHEN effort > 0;
        EXIT WHEN clock_timestamp() >= until AND has_stepped;
        has_stepped := true;
        CONTINUE WHEN work_on_intent();
        EXIT WHEN NOT look_at_batch();
    END LOOP;
    IF NOT has_work() THEN
        RETURN true;
    END IF;
    PERFORM announce('timer') WHERE current_request() = '';
    RETURN false;
END $$;

-- What the parts of the request's own intent have come to, in their order.
CREATE FUNCTION outcomes_of_request() RETURNS SETOF jsonb LANGUAGE sql STABLE AS $$
    SELECT outcome FROM (SELECT min(id) AS id FROM intents WHERE request = current_request()) own,
        LATERAL (SELECT * FROM parts WHERE intent = own.id OFFSET 0) part,
        jsonb_array_elements(outcomes) WITH ORDINALITY numbered(outcome, place)
    ORDER BY number, place
$$;

-- An op's function returns its reply, or in `replyWith` the function that makes that once the work is done.
CREATE FUNCTION conclude(request jsonb, INOUT answer jsonb) LANGUAGE plpgsql AS $$
BEGIN
    IF answer ? 'replyWith' THEN
        EXECUTE format('SELECT %I($1)', answer->>'replyWith') INTO answer USING request || answer;
        PERFORM forget_intents(ARRAY(SELECT id FROM intents WHERE intents.request = current_request()));
    END IF;
END $$;

CREATE FUNCTION lock_key_of(token bytea) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT (1785684582::bigint << 32) + (hashtext(encode(token, 'hex')) & 2147483647)
$$;

CREATE FUNCTION take_up_request(token bytea) RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(lock_key_of(token)),
        set_config('jobd.request', encode(token, 'hex'), true)
$$;

-- Runs the request's `function`, or tells a resend what the first request heard. An answer with `pending` is for go_on.
CREATE FUNCTION once(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    token bytea := digest(jsonb_build_array(request->'op', request->'token'), request->>'asker');
    pending jsonb := jsonb_build_object('pending', encode(token, 'hex'));
    known tokens;
    answer jsonb;
    is_done boolean;
BEGIN
    PERFORM require_version(request);
    PERFORM take_up_request(token);
    -- A write, so that a resend too waits for a synchronous standby.
    UPDATE tokens SET used_at = now() WHERE hash = token RETURNING * INTO known;
    IF FOUND THEN
        RETURN CASE WHEN known.request IS NOT NULL THEN pending
            WHEN known.reply->>'outcome' = 'accepted' AND flag(request, 'isClientsToken')
            THEN known.reply || '{"outcome": "duplicate"}' ELSE known.reply END;
    END IF;
    EXECUTE format('SELECT %I($1)', request->>'function') INTO answer USING request;
    -- A transaction that has stored many parts takes long to commit, and so must not get the lock.
    is_done := CASE WHEN flag(answer, 'isLarge') THEN false ELSE work_off() END;
    answer := CASE WHEN is_done THEN conclude(request, answer) ELSE answer END;
    INSERT INTO tokens VALUES (token, now(), answer, CASE WHEN NOT is_done
        THEN request - '{parts,secrets}'::text[] END);
    RETURN CASE WHEN is_done THEN answer ELSE pending END;
END $$;

-- The next step of a request. The last makes the reply without the lock; a refusal is stored as its `error`.
CREATE FUNCTION go_on(pending jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    token bytea := decode(pending->>'pending', 'hex');
    known tokens;
    code text;
BEGIN
    PERFORM take_up_request(token);
    UPDATE tokens SET used_at = now() WHERE hash = token AND NOT flag(pending, 'isAbandoned');
    SELECT * INTO known FROM tokens WHERE hash = token;
    IF NOT FOUND THEN
        RETURN jsonb_build_object('error', refusal('storage',
            'the database has lost the request, as after a failover without a synchronous standby'));
    ELSIF known.request IS NULL THEN
        RETURN known.reply;
    ELSIF has_work() THEN
        PERFORM work_off();
        RETURN only_keys(pending, 'pending');
    END IF;
    BEGIN
        known.reply := conclude(known.request, known.reply);
    EXCEPTION WHEN SQLSTATE 'JD000' THEN
        GET STACKED DIAGNOSTICS code = PG_EXCEPTION_HINT;
        known.reply := jsonb_build_object('error', refusal(code, SQLERRM));
        PERFORM forget_intents(ARRAY(SELECT id FROM intents WHERE request = current_request()));
    END;
    UPDATE tokens SET reply = known.reply, request = NULL WHERE hash = token;
    RETURN known.reply;
END $$;

-- One step of the work that nobody waits for. Both kinds get their turn, so that neither can hold up the other.
CREATE FUNCTION work_for_others(unused jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    abandoned bytea := (SELECT hash FROM tokens WHERE request IS NOT NULL AND used_at < now() - interval '2 s'
        ORDER BY random() LIMIT 1);
BEGIN
    IF NOT pg_try_advisory_xact_lock(lock_key_of(abandoned)) THEN -- its agent is inside a step, and may be frozen there
        abandoned := NULL;
    END IF;
    IF abandoned IS NULL OR (has_work() AND random() < 0.5) THEN
        RETURN jsonb_build_object('hasMore', NOT work_off() OR abandoned IS NOT NULL);
    END IF;
    PERFORM go_on(jsonb_build_object('pending', encode(abandoned, 'hex'), 'isAbandoned', true));
    RETURN '{"hasMore": true}';
END $$;
