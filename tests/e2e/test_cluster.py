"""Several nodes on one PostgreSQL, while all is well. The tests that run on both sockets cover the protocol."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE, is_alive, until
from support import (
    NOBODY,
    PROGRAMS,
    ROOT,
    Gate,
    await_lines,
    await_pid,
    lines_of,
    needs_root,
    refusal_to_start,
    samples,
)

MIB = 1 << 20


@pytest.fixture
def pair(cluster):
    """Jobs go in at the first, which runs none."""
    front, back = cluster.add("front"), cluster.add("back")
    front.call("node.drain")
    return front, back


def test_agents_that_start_at_once_make_the_tables_once(cluster):
    nodes = [cluster.prepare(name) for name in "abcde"]
    with ThreadPoolExecutor(5) as starters:
        list(starters.map(lambda node: node.join(), nodes))
    logs = "".join(node.log.read_text() for node in nodes)
    assert logs.count("tables now have version") == 1 and "warning" not in logs
    assert nodes[0].stats()["maximumPoolSize"] == 10


def test_a_newer_schema_is_refused_at_the_start_and_while_running(cluster):
    node = cluster.add("a")
    cluster.sql("UPDATE jobd.version SET number = 1000")
    assert node.process.wait(PATIENCE) == 1
    assert "version 1000" in refusal_to_start(node)


def test_a_job_runs_elsewhere_and_is_followed_signalled_cancelled_and_retried_from_here(pair):
    front, back = pair
    script = 'trap "echo poked" USR1; echo $JOBD_NODE $JOBD_JOB_ID $JOBD_ATTEMPT $A; cat; while :; do sleep 0.05; done'
    back.daemon.wait(back.daemon.submit("true"))  # so that the daemon's ids are not the cluster's
    with back.connect() as events:
        assert events.ask("events")["ok"]
        job = front.submit(script, stdin="input\n", env={"A": "a b"})
        follower = front.spawn_ctl("logs", "-f", job)
        assert follower.stdout.readline() + follower.stdout.readline() == b"back 1 1 a b\ninput\n"
        front.call("signal", id=job, signal=10)
        assert follower.stdout.readline() == b"poked\n"
        assert b" back " in front.ctl("list").stdout and front.get(job)["node"] == "back"
        front.call("cancel", id=job)
        assert [events.receive()["state"] for _ in range(3)] == ["queued", "running", "cancelled"]
    assert follower.communicate()[0] == b"" and follower.returncode == 0
    front.call("retry", id=job)
    assert front.call("logs", id=job, attempt=2, wait=True)["data"].startswith("back 1 2")


def test_keys_tokens_dependencies_and_priorities_hold_across_nodes(cluster):
    nodes = [cluster.add(name, size=1) for name in "abc"]
    a, b, c = nodes
    a.call("pool.pause")
    for field in "key", "unique", "token":
        with ThreadPoolExecutor(12) as clients:
            assert len(set(clients.map(lambda node: node.submit("true", **{field: "x"}), nodes * 4))) == 1
    ran = cluster.folder / "ran"
    low, high = b.submit(f"echo low >>{ran}", priority=-1), c.submit(f"echo high >>{ran}", priority=1)
    last = a.submit(f"echo last >>{ran}", after=[low, high], priority=2)
    for node in b, c:
        node.call("node.drain")
    b.call("pool.resume")
    assert c.wait(last)["state"] == "succeeded" and lines_of(ran) == ["high", "low", "last"]


def test_a_node_takes_only_its_own_pools_and_only_with_a_free_worker(cluster):
    a, b = cluster.add("a"), cluster.add("b", size=1)
    assert a.error("submit", command="true", pool="gpu") == "notFound"
    b.set_pool("gpu", size=1)
    assert a.wait(a.submit("true", pool="gpu"))["node"] == "b"
    gate = Gate(a)
    b.daemon.submit(gate.command)
    jobs = a.batch([gate.command] * 5)
    expected = {"poolSize": 3, "activeCount": 3, "queueSize": 3, "taskCount": 6, "completedTaskCount": 0}
    until(lambda: expected.items() <= a.stats().items())
    assert [a.get(job)["node"] for job in jobs] == ["a", "a", None, None, None]


def test_claims_made_ahead_go_back_when_a_long_job_comes(cluster):
    a = cluster.add("a", size=1)
    # On a busy machine the short jobs may not seem short, and then nothing is claimed ahead.
    for round in range(20):
        gate, before = Gate(cluster, f"gate{round}"), a.daemon.ids(state="cancelled")
        jobs = a.batch(["true"] * 200 + [gate.command] + ["true"] * 100)
        until(lambda: a.ids(state="running") == [jobs[200]])
        if a.daemon.ids(state="cancelled") != before:
            break
        gate.open()
        a.call("wait", ids=jobs)
    b = cluster.add("b")
    b.call("wait", ids=jobs[201:])
    assert {(job["attempt"], job["node"]) for job in b.call("list")["jobs"]} == {(1, "b")}


def test_nodes_can_be_listed_drained_resumed_and_removed(cluster):
    def states():
        return [line.split()[1] for line in ask("list").stdout.decode().splitlines()[1:]]

    def ask(*words):
        return a.daemon.ctl("--cluster", "node", *words)

    a, b, gate = cluster.add("a"), cluster.add("b"), Gate(cluster)
    jobs = a.batch([gate.command] * 5)
    until(lambda: ask("list").stdout.count(b"default 2/2") == 2)
    assert ask("drain").returncode == ask("drain", "b").returncode == 0 and states() == ["draining"] * 2
    gate.open()
    until(lambda: states() == ["drained"] * 2)
    assert a.states(jobs[-1]) == ["queued"]
    assert ask("resume", "b").returncode == 0 and a.wait(jobs[-1])["node"] == "b"
    assert b"not gone" in ask("remove", "b").stderr and b"no node c" in ask("drain", "c").stderr
    b.stop()
    cluster.set_lease(1, b)
    until(lambda: states() == ["drained", "gone"])
    assert a.stats()["maximumPoolSize"] == 2 and a.stats()["completedTaskCount"] == 2
    assert ask("remove", "b").returncode == 0
    assert [node["name"] for node in json.loads(ask("list", "--json").stdout)] == ["a"]
    assert b"--cluster" in a.daemon.ctl("node", "list").stderr
    assert b"no jobd-cluster is running" in b.daemon.ctl("--cluster", "stats").stderr
    assert b"no jobd-cluster is running" in b.ctl("stats").stderr


def test_two_agents_cannot_share_a_name(cluster):
    first, second = cluster.add("a"), cluster.prepare("b")
    second.name = "a"
    second.start()
    until(lambda: "another jobd-cluster has the name a" in second.log.read_text())
    second.call("wait", ids=second.batch(["true"] * 20))
    assert len(first.daemon.ids(state="succeeded")) == 20 and not second.daemon.ids()


def test_what_has_no_meaning_for_a_cluster_says_so(cluster):
    node = cluster.add("a")
    for words in "pool set size=3", "pool shutdown", "reload", "shutdown", "backup file", "crontab -l":
        result = node.ctl(*words.split())
        assert result.returncode == (125 if "crontab" in words else 1)
        assert b"no meaning for a cluster" in result.stderr
    assert b"no boot" in node.ctl("schedule", "add", "s", "--cron", "@reboot", "true").stderr


def test_a_job_that_submits_jobs_reaches_the_cluster(pair):
    front, _ = pair
    assert (
        front.ctl("run", "jobctl run 'echo $JOBD_JOB_ID'; jobctl --cluster run 'echo $JOBD_NODE'").stdout
        == b"2\nback\n"
    )
    assert front.get(2)["parent"] == 1 and b"itself" in front.ctl("run", "jobctl wait $JOBD_JOB_ID").stderr


def test_metrics_pass_promtool_and_count_the_whole_cluster(pair):
    front, back = pair
    front.call("wait", ids=front.batch(["true", "sleep 0.3; false"]))
    front.submit("true", delay="1h")
    text = front.ctl("stats", "--prometheus").stdout.decode()
    assert subprocess.run(["promtool", "check", "metrics"], input=text, text=True).returncode == 0
    found = samples(text)
    assert all(
        f"`{line.split()[2]}`" in (ROOT / "docs/monitoring.md").read_text()
        for line in text.splitlines()
        if "# TYPE" in line
    )
    assert found['jobd_node_up{node="back"}'] == found['jobd_node_draining{node="front"}'] == 1
    assert found['jobd_pool_results_total{pool="default",state="failed"}'] == 1
    assert found['jobd_pool_waiting_jobs{pool="default"}'] == 1
    assert found['jobd_pool_completed_jobs_total{pool="default"}'] == 2
    assert found['jobd_pool_queue_wait_seconds_count{pool="default"}'] == 2
    assert found['jobd_pool_run_duration_seconds_bucket{pool="default",le="0.25"}'] <= 1
    assert found['jobd_pool_run_duration_seconds_sum{pool="default"}'] >= 0.3
    back.daemon.kill()
    back.daemon.start()
    until(lambda: not front.stats()["completedTaskCount"])
    assert b'completed_jobs_total{pool="default"} 2' in front.ctl("stats", "--prometheus").stdout


def test_output_in_the_database_keeps_to_its_limit(cluster):
    node, gate = cluster.add("a", "--output-limit=1M"), Gate(cluster)
    whole = "".join(f"{n}\n" for n in range(1, 400001)).encode()
    job = node.submit(f"seq 130000; {gate.command}; seq 130001 400000", outputLimit="unbounded")
    until(lambda: node.call("logs", id=job, tail=7)["data"] == "130000\n")
    gate.open()
    assert node.wait(job)["outputTruncated"] and node.get(job)["stdoutBytes"] == len(whole)
    assert node.output(job) == whole[: MIB // 2] + whole[-MIB // 2 :]
    assert cluster.sql("SELECT sum(length(data)) FROM jobd.outputs") == str(MIB)


@pytest.mark.parametrize("limit, left", [("jobs=3", 2), ("bytes=20", 2), ("age=1s", 0)])
def test_history_is_pruned_but_not_what_a_client_holds(cluster, limit, left):
    node, other = cluster.add("a", f"--history-{limit}", size=1), cluster.add("b")
    other.call("node.drain")
    with other.connect() as holder:
        held = holder.ask("submit", command="true", hold=True, stdin="own")["id"]
        jobs = node.batch(["echo 123456789"] * 6, env={"A": "shared"})
        until(lambda: node.ids() == [held, *jobs[len(jobs) - left :]])
        assert (node.call("clean")["kept"], node.ids()) == (1, [held])
    until(lambda: not node.call("clean")["kept"])
    for table in "jobs", "spans", "shared_secrets", "outputs", "earlier_attempts":
        assert cluster.sql(f"SELECT count(*) FROM jobd.{table}") == "0"


def test_retrying_many_parents_of_one_job_looks_at_it_once(cluster):
    def edges_read():
        node.stop()  # a session reports what it has read when it ends
        until(lambda: cluster.sql("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()") == "1")
        # Only live rows, since how soon dead ones go depends on the server's other sessions.
        return int(cluster.sql("SELECT idx_tup_fetch FROM pg_stat_user_indexes WHERE indexrelname = 'edges_by_child'"))

    node = cluster.add("a")
    node.call("pool.pause")
    parents = node.batch(["true"] * 500)
    child = node.submit("true", after=parents)
    node.call("cancel", ids=parents)
    node.call("retry", ids=parents)
    assert node.states(child) == ["waiting"] and 500 <= edges_read() < 5000


def test_a_job_that_is_too_large_to_hand_over_is_refused_at_once(cluster):
    node = cluster.add("a")
    for data in "x" * (8 * MIB - 100), {"base64": "AQEB" * 500000}:
        assert node.error("submit", command="wc -c", stdin=data) == "tooLarge"
    assert node.output(node.submit("wc -c", stdin="x" * 8000000)) == b"8000000\n"


def test_an_update_cannot_make_a_job_too_large_to_hand_over(cluster):
    node = cluster.add("a")
    job = node.submit("wc -c", stdin="x" * 8000000, paused=True)
    for value in "x" * 100000, "\x01" * 20000:
        assert node.error("update", id=job, set={"env": {f"V{n}": value for n in range(5)}}) == "tooLarge"
    node.call("update", id=job, set={"stdin": "y" * 8100000, "paused": False})
    assert node.output(job) == b"8100000\n"


def test_no_job_comes_back_to_a_pool_that_no_node_has(cluster):
    node = cluster.add("a")
    node.set_pool("brief", size=1)
    job = node.wait(node.submit("false", pool="brief"))["id"]
    node.call("schedule.add", name="s", cron="@yearly", command="true", pool="brief")
    node.daemon.call("pool.delete", pool="brief")
    until(lambda: "brief" not in node.about()["pools"])
    assert b"no node has a pool" in node.ctl("retry", job).stderr
    assert b"no node has a pool" in node.ctl("schedule", "run", "s").stderr


def test_text_that_looks_like_sql_stays_text(pair):
    front, _ = pair
    text = "'; DROP TABLE jobs; -- \\ \" %s {a,b} $$ 日本"
    for value in text, {"base64": "/ydcIg=="}:
        job = {"argv": ["printf", "%s", value], "name": value, "key": value}
        (number,) = front.call("batch", batch=value, jobs=[job], token=value)["ids"]
        assert front.wait(number)["name"] == front.call("logs", id=number)["data"] == value
        assert front.ids(name=value) == front.ids(batch=value) == [number]
        assert front.call("batch.list")["batches"][0]["name"] == value
        assert front.error("stats", pool=value) == front.error("schedule.show", name=value) == "notFound"


@needs_root
def test_a_job_runs_as_its_submitter_and_only_where_that_is_allowed(cluster):
    strict = cluster.add("strict", allows_root=False)
    result = strict.ctl("submit", "id -un")
    assert b"--allow-root" in result.stderr
    assert strict.ctl("run", "id -un", **NOBODY).stdout == b"nobody\n"
    assert strict.output(strict.submit("id -un", user="daemon")) == b"daemon\n"
    for name in "no-such-user", "0":
        forged = strict.submit("true", user="daemon", delay=600)
        cluster.sql(
            f"SET search_path = jobd; UPDATE jobs SET owner = '{name}', ready_at = now() WHERE id = {forged};"
            f"INSERT INTO pool_users VALUES ('default', '{name}')"
        )
    until(lambda: len(strict.ids(state="queued")) == 3)
    strict.wait(strict.submit("true", user="nobody"))
    assert len(strict.ids(state="queued")) == 3
    assert cluster.add("lax").output(int(result.stdout)) == b"root\n"


@needs_root
def test_the_socket_has_the_daemons_rules(cluster):
    node = cluster.add("a")
    roots = node.submit("sleep 600", key="k")
    node.call("schedule.add", name="s", cron="@yearly", command="true")
    for words in (
        f"show {roots}",
        f"logs {roots}",
        f"cancel {roots}",
        f"wait {roots}",
        f"retry {roots}",
        f"submit --after {roots} true",
    ):
        assert b"no job" in node.ctl(*words.split(), **NOBODY).stderr
    assert b"no schedule" in node.ctl("schedule", "pause", "s", **NOBODY).stderr
    for words in "list --json", "schedule list --json":
        assert json.loads(node.ctl(*words.split(), **NOBODY).stdout) == []
    for words in "submit --user root true", "submit --priority 1 true", "node drain", "pool pause":
        assert b"only" in node.ctl(*words.split(), **NOBODY).stderr
    assert b"serves only" in node.ctl("stats", user=1, group=1, extra_groups=[]).stderr
    assert int(node.ctl("submit", "--key=k", "--delay=1h", "true", **NOBODY).stdout) != roots
    node.daemon.config.write_text("[daemon]\nsocketGroup = nogroup\nmaxJobsPerUser = 2\n")
    node.daemon.call("reload")
    until(lambda: b"maxJobsPerUser" in node.ctl("submit", "--delay=1h", "true", **NOBODY).stderr)


def test_a_password_comes_from_libpqs_file_and_is_never_logged(cluster):
    rules = cluster.postgres.folder / "data/pg_hba.conf"
    rules.write_text("local all guarded scram-sha-256\n" + rules.read_text())
    database = cluster.conninfo.split("dbname=")[1]
    cluster.sql(
        "CREATE ROLE guarded LOGIN PASSWORD 'hunter2'; CREATE SCHEMA jobd AUTHORIZATION guarded;"
        "SELECT pg_reload_conf()"
    )
    node = cluster.prepare("a")
    for broken in "password='hunter2", "postgresql://guarded:hunter2@[::1", "password=x hunter2":
        assert "hunter" not in refusal_to_start(node, f"--database={broken}")
    node.conninfo += " user=guarded password=hunter3"
    node.spawn()
    until(lambda: "authentication failed" in node.log.read_text())
    node.stop()
    node.conninfo = cluster.conninfo + " user=guarded"
    passwords = cluster.folder / "pgpass"
    passwords.write_text(f"*:*:{database}:guarded:hunter2\n")
    passwords.chmod(0o600)
    assert node.start(PGPASSFILE=str(passwords)).output(node.submit("env")).count(b"hunter") == 0
    assert "hunter" not in node.log.read_text() + node.daemon.log.read_text()


def test_bad_options_and_an_unfit_database_are_named(cluster):
    node = cluster.prepare("a")
    for option, word in ("--lease=soon", "duration"), ("--node=a b", "no valid name"), ("--colour", "usage"):
        result = subprocess.run([*node.command(), option], capture_output=True, text=True)
        assert result.returncode == 2 and word in result.stderr
    latin = cluster.postgres.create_database("ENCODING LATIN1 TEMPLATE template0")
    assert "UTF8" in refusal_to_start(node, f"--database={latin}")
    for line in subprocess.check_output([*node.command(), "--help"], text=True).splitlines():
        assert not line.startswith("  --") or f"`{line.split()[0]}" in (ROOT / "docs/cluster.md").read_text()


def test_a_killed_runners_job_is_found_by_its_local_variables(pair):
    front, back = pair
    job = front.submit("setsid sh -c 'echo $$ >pid; exec sleep 600' & echo $PPID >runner; wait")
    stray, runner = await_pid(front.folder / "pid"), int(await_lines(front.folder / "runner", 1)[0])
    back.daemon.kill()
    subprocess.run(["kill", "-9", str(runner)], check=True)
    back.daemon.start()
    assert front.wait(job)["state"] == "interrupted" and not is_alive(stray)


def test_only_the_agent_links_libpq():
    for program in PROGRAMS.glob("job*"):
        assert (b"libpq" in program.read_bytes()) == (program.name == "jobd-cluster")


def test_the_database_refuses_a_change_of_state_that_a_job_cannot_make(cluster):
    node = cluster.add("a")
    node.wait(node.submit("true"))
    with pytest.raises(subprocess.CalledProcessError):
        cluster.sql("SET search_path = jobd; UPDATE jobs SET state = 'running'")
    assert "job 1 cannot go from succeeded to running" in (cluster.postgres.folder / "log").read_text()


def test_a_stored_field_that_a_node_does_not_know_fails_the_job_by_name(cluster):
    node = cluster.add("a")
    node.call("pool.pause")
    job = node.submit("touch ran")
    cluster.sql("""SET search_path = jobd; UPDATE jobs SET spec = spec || '{"novel": 1}'""")
    node.call("pool.resume")
    ended = node.wait(job)
    assert ended["state"] == "failed" and '"novel"' in ended["error"] and not (node.folder / "ran").exists()
