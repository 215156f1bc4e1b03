-- The edges between jobs, and what a parent's end or retry means for its children. The caller holds the lock.
--
-- The agent gives a job's parents as `links`: for each kind that it has, the `kind`, its `field`, and the `ids`.

CREATE FUNCTION names_parents(spec jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT spec ?| '{after,afterAny,afterFailure}'
$$;

-- The parent's state is null if it is no longer kept.
CREATE FUNCTION edge_from(state job_state, is_unneeded boolean, kinds integer) RETURNS edge_state
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN state < 'succeeded' THEN 'pending'::edge_state WHEN state = 'succeeded' THEN 'met'
        WHEN kinds & 1 > 0 THEN 'broken' WHEN kinds & 4 > 0 AND is_unneeded IS NOT TRUE THEN 'triggered' ELSE 'met' END
$$;

-- 'broken', 'pending', 'unneeded' or 'met'.
CREATE FUNCTION parents_of(job bigint, spec jsonb) RETURNS text LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    worst edge_state;
BEGIN
    IF NOT names_parents(spec) THEN
        RETURN 'met';
    END IF;
    SELECT state INTO worst FROM edges WHERE child = job ORDER BY child DESC, state DESC LIMIT 1;
    RETURN CASE WHEN worst >= 'pending' THEN worst::text
        WHEN spec ? 'afterFailure' AND worst IS DISTINCT FROM 'triggered' THEN 'unneeded' ELSE 'met' END;
END $$;

CREATE FUNCTION first_parent(job bigint, wanted edge_state) RETURNS bigint
LANGUAGE plpgsql SET enable_sort = off AS $$
BEGIN
    RETURN (SELECT parent FROM edges WHERE child = job AND state = wanted ORDER BY child, state, parent LIMIT 1);
END $$;

-- `to_come` is how many earlier jobs of the same request have yet to get their ids.
CREATE FUNCTION missing_parent(links jsonb, asker jsonb, to_come bigint DEFAULT 0) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    newest bigint := (SELECT last_id FROM cluster);
    link record;
    missing bigint;
BEGIN
    FOR link IN SELECT * FROM jsonb_to_recordset(links) given(field text, ids int8multirange) LOOP
        missing := coalesce(lower(link.ids * int8multirange(int8range(newest + to_come + 1, NULL))),
            first_missing(link.ids * int8multirange(int8range(NULL, newest + 1)), asker));
        IF missing IS NOT NULL THEN
            RETURN refusal('notFound', link.field || ': ' || no_such_job(missing));
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

CREATE FUNCTION link_now(job bigint, kind integer, parents int8multirange) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO edges SELECT wanted, job, kind, edge_from(state, is_unneeded, kind)
    FROM unnest(parents) piece, generate_series(lower(piece), upper(piece) - 1) wanted
        LEFT JOIN LATERAL (SELECT state, is_unneeded FROM jobs WHERE id = wanted OFFSET 0) needed ON true
    ON CONFLICT (parent, child) DO UPDATE SET kinds = edges.kinds | kind, state = greatest(edges.state, excluded.state);
END $$;

CREATE FUNCTION is_for_later(parents int8multirange) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT count_ids(parents) > 250
$$;

CREATE FUNCTION link_parents(job bigint, links jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    link record;
BEGIN
    FOR link IN SELECT * FROM jsonb_to_recordset(links) given(kind integer, ids int8multirange) LOOP
        IF is_for_later(link.ids) THEN
            INSERT INTO edges VALUES (-link.kind, job, link.kind, 'pending');
            PERFORM defer('link', jsonb_build_object('child', job, 'kind', link.kind), link.ids);
        ELSE
            PERFORM link_now(job, link.kind, link.ids);
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION end_linking(job bigint, kind integer) RETURNS void LANGUAGE sql AS $$
    DELETE FROM edges WHERE parent = -kind AND child = job;
    SELECT place_jobs(ARRAY(SELECT id FROM jobs WHERE id = job AND state::text = 'waiting'))
$$;

-- For an update, which names the fields of these kinds.
CREATE FUNCTION unlink_parents(job bigint, named integer) RETURNS void LANGUAGE sql AS $$
    DELETE FROM edges WHERE child = job AND kinds & ~named = 0;
    UPDATE edges SET kinds = kinds & ~named,
        state = CASE WHEN state IN ('broken', 'triggered') THEN edge_from(NULL, NULL, kinds & ~named) ELSE state END
    WHERE child = job AND kinds & named > 0
$$;

-- One of these parents that depends on the job, or is the job.
CREATE FUNCTION dependant_among(job bigint, links jsonb) RETURNS bigint LANGUAGE sql STABLE AS $$
    WITH RECURSIVE below(id) AS (
        SELECT job UNION SELECT child FROM below, LATERAL (SELECT child FROM edges WHERE parent = id OFFSET 0) edge),
        link AS MATERIALIZED (SELECT ids FROM jsonb_to_recordset(links) given(ids int8multirange))
    SELECT id FROM below WHERE EXISTS (SELECT FROM link WHERE ids @> id) LIMIT 1
$$;

-- Whether one of these parents, or a job that they need, has edges that have yet to be stored.
CREATE FUNCTION has_parents_to_come_above(links jsonb) RETURNS boolean LANGUAGE sql STABLE AS $$
    WITH RECURSIVE above(id) AS (
        SELECT parent FROM jsonb_to_recordset(links) given(ids int8multirange), unnest(ids) piece,
            LATERAL (SELECT parent FROM edges WHERE child >= lower(piece) AND child < upper(piece) OFFSET 0) edge
        UNION SELECT parent FROM above, LATERAL (SELECT parent FROM edges WHERE child = id OFFSET 0) edge)
    SELECT EXISTS (SELECT FROM above WHERE id < 0)
$$;

CREATE FUNCTION start_spreads(ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO spreads SELECT id, current_request(), 0 FROM unnest(ids) id
    WHERE EXISTS (SELECT FROM edges WHERE parent = id OFFSET 0)
    ON CONFLICT (parent) DO UPDATE SET request = excluded.request, cursor = 0;
END $$;

-- One that stays skipped may be so for another cause by now.
CREATE FUNCTION review_skipped(ids bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    ids := ARRAY(SELECT id FROM jobs_of(ids) WHERE state = 'skipped'
        AND is_unneeded <> (parents_of(id, spec) = 'unneeded'));
    IF ids <> '{}' THEN
        UPDATE jobs SET is_unneeded = NOT is_unneeded WHERE id = ANY (ids);
    END IF;
END $$;

-- Tells some more children of the parents that the request has ended or brought back. Returns the effort, which is 0
-- if there are none.
CREATE FUNCTION spread_further() RETURNS integer LANGUAGE plpgsql SET enable_sort = off AS $$
DECLARE
    effort integer := 0;
    spread record;
    edge record;
    has_more boolean;
    told bigint[];
    to_revive bigint[];
BEGIN
    FOR spread IN SELECT parent, cursor, state, is_unneeded FROM spreads
        LEFT JOIN LATERAL (SELECT state, is_unneeded FROM jobs WHERE id = parent OFFSET 0) job ON true
        WHERE request = current_request() ORDER BY request, parent LIMIT 100 LOOP
        has_more := false;
        FOR edge IN SELECT child, state AS before, edge_from(spread.state, spread.is_unneeded, kinds) AS now,
            (SELECT effort_of(jobs) FROM jobs WHERE id = child) AS effort
            FROM edges WHERE parent = spread.parent AND child > spread.cursor ORDER BY parent, child LIMIT 251 LOOP
            has_more := effort >= 250;
            EXIT WHEN has_more;
            effort := effort + coalesce(least(edge.effort, CASE WHEN edge.child = ANY (told) THEN 1 END), 1);
            spread.cursor := edge.child;
            CONTINUE WHEN edge.before = edge.now;
            UPDATE edges SET state = edge.now WHERE parent = spread.parent AND child = edge.child;
            told := told || edge.child;
            -- A parent that was retried may have ended again by now, so any change from another state is a retry.
            to_revive := CASE WHEN edge.before <> 'pending' THEN to_revive || edge.child ELSE to_revive END;
        END LOOP;
        IF has_more THEN
            UPDATE spreads SET cursor = spread.cursor WHERE parent = spread.parent;
            EXIT;
        END IF;
        DELETE FROM spreads WHERE parent = spread.parent;
        effort := effort + 1;
    END LOOP;
    PERFORM review_skipped(told);
    told := ARRAY(SELECT id FROM jobs WHERE id = ANY (told) AND state::text IN ('waiting', 'queued')
        AND (is_blocked OR attempt = attempts_before)
        AND NOT (is_blocked AND parents_of(id, spec) = 'pending'));
    IF to_revive IS NOT NULL THEN
        PERFORM reopen(ARRAY(SELECT id FROM obstacles_to_reopening(ARRAY(SELECT id FROM jobs
            WHERE id = ANY (to_revive) AND state::text = 'skipped')) WHERE obstacle IS NULL), false);
    END IF;
    PERFORM place_jobs(told);
    RETURN effort;
END $$;

-- The start of these ids, in which no job's retry can depend on that of one before it.
CREATE FUNCTION start_for_retry(ids bigint[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    first_parent bigint := (SELECT id FROM jobs_of(ids) WHERE ended_at IS NOT NULL
        AND EXISTS (SELECT FROM edges WHERE parent = id OFFSET 0) AND parents_of(id, spec) <> 'broken' LIMIT 1);
    first_child bigint := (SELECT id FROM jobs_of(ids) WHERE id > first_parent AND ended_at IS NOT NULL
        AND names_parents(spec) LIMIT 1);
BEGIN
    RETURN ids[:coalesce(array_position(ids, first_child) - 1, cardinality(ids))];
END $$;

-- The same for a cancel, whose earlier jobs may leave one that waits skipped.
CREATE FUNCTION start_for_cancel(ids bigint[]) RETURNS bigint[] LANGUAGE sql AS $$
    SELECT ids[:coalesce(array_position(ids, (SELECT id FROM jobs_of(ids[2:]) WHERE is_blocked LIMIT 1)) - 1,
        cardinality(ids))]
$$;
