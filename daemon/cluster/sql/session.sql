-- How each session starts, whatever the server's defaults.
SET search_path = jobd;
SET client_min_messages = warning; -- which tells of a commit that has not waited for its standby
SET default_transaction_isolation = 'read committed';
DO $$ BEGIN
    PERFORM set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
END $$;

SET statement_timeout = 0;
SET lock_timeout = 0;
SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'transaction_timeout'; -- from version 17 on
SET idle_session_timeout = 0;
SET idle_in_transaction_session_timeout = '30s';
SET tcp_keepalives_idle = 10;
SET tcp_keepalives_interval = 3;
SET tcp_keepalives_count = 3;

-- basics.sql tells why the planner is left so little choice.
SET plan_cache_mode = force_generic_plan;
SET jit = off;
SET max_parallel_workers_per_gather = 0;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
