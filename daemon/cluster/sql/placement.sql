-- Which nodes can take a job, given as its spec. Amounts are objects, by resource.

CREATE FUNCTION add_amounts(some_amounts jsonb, more jsonb, times numeric DEFAULT 1) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN some_amounts || (SELECT coalesce(jsonb_object_agg(key,
        trim_scale(coalesce((some_amounts->>key)::numeric, 0) + times * value::numeric)), '{}') FROM jsonb_each(more));
END $$;

CREATE FUNCTION plus_amounts(sum jsonb, more jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT add_amounts(sum, more)
$$;
CREATE AGGREGATE sum_amounts(jsonb) (SFUNC = plus_amounts, STYPE = jsonb, INITCOND = '{}');

-- How often the needs fit; null if there is no end to it.
CREATE FUNCTION times_within(needs jsonb, amounts jsonb) RETURNS numeric LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT min(floor(greatest((amounts->>key)::numeric, 0) / value::numeric)) FROM jsonb_each(needs)
        WHERE value > '0');
END $$;

CREATE FUNCTION fits(needs jsonb, amounts jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT needs = '{}' OR coalesce(times_within(needs, amounts) >= 1, true)
$$;

CREATE FUNCTION share_a_resource(needs jsonb, others jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT EXISTS (SELECT FROM jsonb_each(needs) WHERE value > '0' AND others->key > '0')
$$;

-- The job's, laid over those of its pool there.
CREATE FUNCTION needs_on(host nodes, spec jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(host.pools->(spec->>'pool')->'needs', '{}') || coalesce(spec->'needs', '{}')
$$;

-- Of several values for one key, any will do.
CREATE FUNCTION has_labels(host nodes, wanted jsonb) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN NOT EXISTS (SELECT FROM jsonb_array_elements_text(wanted) label GROUP BY split_part(label, '=', 1)
        HAVING NOT bool_or(label = 'node=' || host.name OR coalesce(host.about->'labels' ? label, false)
            OR (label ^@ 'notifier=' AND coalesce(host.about->'notifiers' ? substr(label, 10), false))));
END $$;

-- As far as the node has told. Root's learns of a new user with that user's first job.
CREATE FUNCTION runs_jobs_of(host nodes, name text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (name = 'notifiers+' OR coalesce(host.about->>'user' IN (name, 'root'), true))
        AND (name <> 'root' OR host.allows_root) AND NOT coalesce(host.about->'refusedUsers' ? name, false)
$$;

-- One of the job's own needs that the node has no resource for, or null.
CREATE FUNCTION unknown_need(host nodes, spec jsonb) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT min(name) FROM jsonb_object_keys(spec->'needs') name WHERE NOT host.about->'totals' ? name);
END $$;

-- How many of the conditions the node meets, in this order: pool, user, labels, needs. With 4 it can take the job.
CREATE FUNCTION suitability(host nodes, spec jsonb) RETURNS integer LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE WHEN NOT (host.pools ? (spec->>'pool') OR spec->>'pool' = 'notices+') THEN 0
        WHEN NOT runs_jobs_of(host, spec->>'user') THEN 1
        WHEN spec ? 'on' AND NOT has_labels(host, spec->'on') THEN 2
        WHEN spec ? 'needs' AND unknown_need(host, spec) IS NOT NULL THEN 3
        WHEN NOT fits(needs_on(host, spec), host.about->'totals') THEN 3 ELSE 4 END;
END $$;

CREATE FUNCTION nodes_at_work(spec jsonb) RETURNS SETOF nodes LANGUAGE sql AS $$
    SELECT * FROM nodes WHERE is_live(nodes) AND NOT draining AND suitability(nodes, spec) = 4
$$;

-- For `eachNode`; null if there is none.
CREATE FUNCTION warning_of_nodes_left_out(spec jsonb) RETURNS text LANGUAGE sql AS $$
    SELECT 'eachNode leaves out ' || CASE count(*) WHEN 1 THEN 'node ' ELSE 'nodes ' END ||
        string_agg(format('%s (%s)', name, CASE WHEN draining THEN 'draining' ELSE 'gone' END), ', ' ORDER BY name)
    FROM nodes WHERE (draining OR NOT is_live(nodes)) AND suitability(nodes, spec) = 4
$$;

-- The agent words a shortage, as a daemon does: `lead`, and then how `needs` exceed what is `there`.
CREATE FUNCTION shortage(lead text, needs jsonb, there jsonb, holder text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object('lead', lead, 'needs', needs, 'there', there, 'holder', holder)
$$;

-- Why no node can take it, by the one that comes nearest; null if one can. A node that is gone may come back.
CREATE FUNCTION placement_warning(spec jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    lead text := 'no node can take the job: ';
    best nodes;
    labelled nodes;
    unknown text;
BEGIN
    IF EXISTS (SELECT FROM nodes WHERE suitability(nodes, spec) = 4 OR (about = '{}' AND is_live(nodes))) THEN
        RETURN NULL;
    END IF;
    SELECT * INTO best FROM nodes WHERE about <> '{}'
    ORDER BY suitability(nodes, spec) DESC, (SELECT min(coalesce((about->'totals'->>key)::numeric, 0) / value::numeric)
        FROM jsonb_each(needs_on(nodes, spec)) WHERE value > '0') DESC, name LIMIT 1;
    unknown := unknown_need(best, spec);
    IF unknown IS NOT NULL AND NOT EXISTS (SELECT FROM nodes WHERE about->'totals' ? unknown) THEN
        RETURN to_jsonb(format('%sno node has a resource named %s; `jobctl --cluster resources` shows what there is',
            lead, unknown));
    END IF;
    SELECT * INTO labelled FROM nodes WHERE suitability(best, spec) = 2 AND about <> '{}'
        AND has_labels(nodes, spec->'on') ORDER BY name LIMIT 1;
    IF FOUND THEN
        RETURN to_jsonb(format('%snode %s has those labels, but %s', lead, labelled.name,
            CASE suitability(labelled, spec) WHEN 0 THEN 'no pool ' || (spec->>'pool')
            ELSE 'runs no jobs as ' || (spec->>'user') END));
    END IF;
    RETURN CASE WHEN best.name IS NULL THEN NULL ELSE CASE suitability(best, spec)
        WHEN 0 THEN to_jsonb(lead || no_such_pool(spec->>'pool'))
        WHEN 1 THEN to_jsonb(lead || CASE WHEN spec->>'user' = 'root'
            THEN 'none runs jobs as root; give --user, or start jobd-cluster with --allow-root'
            ELSE format('none runs jobs as %s', spec->>'user') END)
        WHEN 2 THEN to_jsonb(lead || format('none has %s; %s`jobctl --cluster node list` shows their labels',
            (SELECT string_agg(choice, ' together with ') FROM (SELECT string_agg(label, ' or ') AS choice
                FROM jsonb_array_elements_text(spec->'on') label GROUP BY split_part(label, '=', 1)) keys),
            CASE WHEN EXISTS (SELECT FROM jsonb_array_elements_text(spec->'on') label WHERE label ~ '[,!]')
                THEN 'give --on once for each label; ' END))
        ELSE shortage(lead || 'it ', needs_on(best, spec), best.about->'totals', 'node ' || best.name) END END;
END $$;

-- Null if a node that is at work can take it.
CREATE FUNCTION warning_of_no_node(spec jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM nodes WHERE is_live(nodes) AND NOT draining AND suitability(nodes, spec) = 4) THEN
        RETURN NULL;
    END IF;
    RETURN coalesce(placement_warning(spec), (SELECT to_jsonb('every node that can take it is gone or draining: ' ||
        string_agg(name, ', ' ORDER BY name)) FROM nodes WHERE suitability(nodes, spec) = 4));
END $$;

CREATE FUNCTION first_placement_warning(parts jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT warning FROM (SELECT DISTINCT job->'pool' AS pool, job->'user' AS owner, job->'on' AS labels,
            job->'needs' AS needs FROM jsonb_path_query(parts, 'strict $[*][*]') job) kinds,
        jsonb_strip_nulls(jsonb_build_object('pool', pool, 'user', owner, 'on', labels, 'needs', needs)) spec,
        warning_of_no_node(spec) warning
        WHERE warning IS NOT NULL LIMIT 1);
END $$;

-- One of the jobs that `eachNode` makes. Each node has its own key and unique value.
CREATE FUNCTION job_for_node(job jsonb, node text) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT job - 'eachNode' || jsonb_build_object('on', ARRAY(
            SELECT label FROM jsonb_array_elements_text(job->'on') label WHERE NOT label ^@ 'node='
            UNION SELECT 'node=' || node ORDER BY 1)) ||
        member('key', to_jsonb(plain_text(job->'key') || '@' || node)) ||
        member('unique', to_jsonb(plain_text(job->'unique') || '@' || node))
$$;
