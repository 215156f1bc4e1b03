"""The promise across hosts: agents, daemons, nodes and PostgreSQL go away."""

import random
import shutil
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from harness import PATIENCE, children_of, is_alive, kill, proc_kib, until
from relay import Relay
from support import SANITIZED, Gate, await_lines, await_pid, lines_of, seconds, shim

SHORT_LEASE = "--lease=2s"


def restart_postgres(cluster, _=None):
    cluster.postgres.stop()
    cluster.postgres.start()


def restart_agent(_, node):
    node.kill()
    node.start()


def restart_daemon(_, node):
    node.daemon.kill()
    node.daemon.start()


def restart_both(_, node):
    node.daemon.kill()
    node.kill()
    node.start()
    node.daemon.start()


RESTARTS = [restart_agent, restart_daemon, restart_both, restart_postgres]


def test_ten_thousand_jobs_each_run_once_while_everything_is_killed(cluster):
    count, chance = 2500 if SANITIZED else 10000, random.Random(9)
    nodes, marks = [cluster.add(name, "--lease=10m") for name in "abc"], cluster.folder / "marks"
    commands = cluster.folder / "commands"
    commands.write_text("".join(f"echo {n} >>{marks}; echo {n}; exit {n % 120}\n" for n in range(count)))
    client = nodes[0].spawn_ctl("batch", "--clean-env", "--wait", "--json", commands)
    done = Counter()
    for step in range(40):
        until(lambda: len(lines_of(marks)) >= step * count // 42)
        restart = restart_postgres if step % 8 == 3 else chance.choice(RESTARTS[:3])
        restart(cluster, chance.choice(nodes))
        done[restart] += len(lines_of(marks)) < count
    print(done)
    assert all(done[restart] for restart in RESTARTS)
    assert b'"interrupted":0' in client.communicate()[0]
    assert sorted(map(int, lines_of(marks))) == list(range(count))
    jobs = nodes[1].call("list", limit=count + 1)["jobs"][::-1]
    assert [(job["exitCode"], job["attempt"]) for job in jobs] == [(n % 120, 1) for n in range(count)]
    assert {job["node"] for job in jobs} == set("abc")
    outputs = cluster.sql("SELECT string_agg(encode(data, 'escape'), '' ORDER BY job) FROM jobd.outputs")
    assert outputs.split() == [str(n) for n in range(count)]
    pool = nodes[2].call("metrics")["pools"]["default"]
    assert (pool["queueSize"], sum(pool["results"].values())) == (0, count)


@pytest.mark.parametrize("restart", RESTARTS)
def test_a_restart_within_the_lease_loses_and_repeats_nothing_and_clients_keep_waiting(cluster, restart):
    node, gate = cluster.add("a"), Gate(cluster)
    client = node.spawn_ctl("run", f"echo ran >>marks; echo before; {gate.command}; echo after; exit 7")
    assert client.stdout.readline() == b"before\n"
    restart(cluster, node)
    gate.open()
    assert client.communicate() == (b"after\n", b"") and client.returncode == 7
    assert lines_of(node.folder / "marks") == ["ran"] and node.output(1) == b"before\nafter\n"


def test_a_hand_over_that_got_no_answer_is_repeated_without_harm(cluster):
    node = cluster.add("a")
    node.call("node.drain")
    job = node.submit("echo ran >>marks; exit 3")
    node.call("node.resume")
    result = node.wait(job)
    node.kill()
    # As if the agent had died between handing it over and hearing of it.
    rewind = "UPDATE jobs SET state = 'queued', result = NULL, ended_at = NULL; UPDATE jobs SET state = 'running'"
    cluster.sql(f"SET search_path = jobd; {rewind}")
    assert node.start().wait(job) == result and lines_of(node.folder / "marks") == ["ran"]


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_no_lease_runs_out_while_the_database_is_away(cluster, outage):
    a, b, gate = cluster.add("a", "--lease=3s", size=1), cluster.add("b", "--lease=3s", size=1), Gate(cluster)
    jobs = a.batch([f"echo ran >>marks; {gate.command}"] * 2)
    await_lines(a.folder / "marks", 2)
    server = int(lines_of(cluster.postgres.folder / "data/postmaster.pid")[0])
    frozen = [server, *children_of(server)] if outage == "frozen" else []
    with a.connect() as waiter:
        waiter.send({"op": "wait", "ids": jobs})
        back_at = time.monotonic() + 4
        try:
            for pid in frozen:
                kill(pid, signal.SIGSTOP)
            if not frozen:
                cluster.postgres.stop()
                assert a.error("submit", command="true") == "storage"
            b.process.send_signal(signal.SIGSTOP)
            until(lambda: time.monotonic() > back_at)
        finally:
            for pid in frozen:
                kill(pid, signal.SIGCONT)
        if not frozen:
            cluster.postgres.start()
        until(lambda: a.about()["live"])
        b.process.send_signal(signal.SIGCONT)
        gate.open()
        assert waiter.receive()["counts"]["succeeded"] == 2


def two_jobs_on(cluster, node):
    """Each stays until its node's gate opens. Only the second has a retry."""
    script = f"echo $$ >>{cluster.folder}/pids; echo on $JOBD_NODE; exec flock -s {cluster.folder}/gate-$JOBD_NODE true"
    jobs = [node.submit(script), node.submit(script, retries=1, retryDelay=0)]
    until(lambda: all(node.call("logs", id=job)["data"] for job in jobs))
    return jobs, [int(pid) for pid in lines_of(cluster.folder / "pids")]


def assert_taken_over(node, jobs):
    plain, retried = (node.get(node.wait(job)["id"]) for job in jobs)
    assert (plain["state"], plain["exitCode"], plain["attempt"]) == ("interrupted", None, 1) and "lease" in plain[
        "error"
    ]
    assert [(each["state"], each["node"]) for each in retried["attempts"]] == [("interrupted", "a"), ("succeeded", "b")]
    assert [node.output(jobs[1], attempt=n) for n in (1, 2)] == [b"on a\n", b"on b\n"]
    return plain, retried


@pytest.mark.parametrize("jobs_end_meanwhile", [False, True])
def test_a_node_that_is_frozen_past_its_lease_changes_no_newer_result(cluster, jobs_end_meanwhile):
    a, gate = cluster.add("a", SHORT_LEASE), Gate(cluster, "gate-a")
    jobs, pids = two_jobs_on(cluster, a)
    a.process.send_signal(signal.SIGSTOP)
    b = cluster.add("b")
    results = assert_taken_over(b, jobs)
    if jobs_end_meanwhile:
        gate.open()
        a.daemon.call("wait", ids=a.daemon.ids())
    a.process.send_signal(signal.SIGCONT)
    until(lambda: not any(map(is_alive, pids)))
    b.call("node.drain")
    assert b.wait(b.submit("true"))["node"] == "a"
    assert assert_taken_over(b, jobs) == results and len(lines_of(cluster.folder / "pids")) == 3


@pytest.mark.parametrize("part", ["agent", "daemon"])
def test_a_node_that_comes_back_late_stops_the_jobs_that_it_has_lost(cluster, part):
    a, gate = cluster.add("a", SHORT_LEASE), Gate(cluster, "gate-a")
    jobs, pids = two_jobs_on(cluster, a)
    own = a.daemon.submit("true", delay=600)
    absent = a if part == "agent" else a.daemon
    absent.kill()
    results = assert_taken_over(cluster.add("b"), jobs)
    assert all(map(is_alive, pids))
    absent.start()
    until(lambda: not any(map(is_alive, pids)))
    assert assert_taken_over(a, jobs) == results and a.daemon.states(own) == ["waiting"]
    gate.open()


def test_a_daemon_that_has_lost_its_state_is_not_given_a_claim_again(cluster):
    node = cluster.add("a")
    job = node.submit("echo $$ >>pids; exec sleep 600")
    await_pid(node.folder / "pids")
    node.kill()
    node.daemon.close()
    shutil.rmtree(node.daemon.state)
    node.daemon.start()
    assert "lost its state" in node.start().wait(job)["error"] and not node.daemon.ids()


def test_an_agent_that_freezes_inside_a_reply_does_not_hold_up_the_others(cluster):
    a, b = cluster.prepare("a"), cluster.add("b")
    job = b.call("submit", argv=["x" * 100000] * 30, delay=600)["id"]
    with closing(Relay(cluster, marker=b"x" * 1000)) as link:
        a.conninfo = link.conninfo
        with a.join().connect() as client:
            client.send({"op": "pause", "id": job})
            until(lambda: cluster.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'ClientWrite'") == "1")
            a.process.send_signal(signal.SIGSTOP)
            assert b.wait(b.submit("true"))["node"] == "b"
            until(lambda: "evicted the database's session" in b.log.read_text())
            a.process.send_signal(signal.SIGCONT)
            link.goes_on.set()
            assert client.receive()["job"]["paused"] and b.get(job)["paused"]


def test_an_agent_that_freezes_inside_the_last_step_of_a_request_loses_its_jobs(cluster):
    a, b, gate = cluster.prepare("a", "--lease=7s"), cluster.add("b", "--lease=7s"), Gate(cluster)
    with closing(Relay(cluster, marker=b"[2, 3, 4, 5")) as link:
        a.conninfo = link.conninfo
        job = a.join().submit(gate.command, on=["node=a"])
        until(lambda: a.daemon.ids(state="running"))
        with a.connect() as client:
            client.send({"op": "batch", "defaults": {"command": "true", "paused": True}, "jobs": [{}] * 60000})
            until(lambda: cluster.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'ClientWrite'") == "1")
            a.process.send_signal(signal.SIGSTOP)
            until(lambda: b.get(job)["state"] == "interrupted")
            a.process.send_signal(signal.SIGCONT)
            link.goes_on.set()


def test_a_schedule_fires_once_for_each_due_time_while_nodes_come_and_go(cluster):
    nodes, chance = [cluster.add(name, "--lease=10m") for name in "abc"], random.Random(3)
    marks = cluster.folder / "marks"
    first = nodes[0].call(
        "schedule.add", name="s", fixedRate="100ms", overlap="queue", command=f"echo $JOBD_DUE_AT >>{marks}"
    )
    for step in range(1, 13):
        away = chance.sample(nodes, chance.randint(1, 3))
        for node in away:
            node.stop(chance.choice([signal.SIGKILL, signal.SIGTERM]))
        if step % 6 == 0:
            restart_postgres(cluster)
        for node in away:
            node.start()
        await_lines(marks, 4 * step)
    assert nodes[1].call("schedule.pause", name="s")["schedule"]["missed"] == 0
    nodes[2].call("wait", ids=nodes[2].ids())
    start = seconds(first["schedule"]["nextAt"])
    assert [round((seconds(due) - start) * 1000) for due in lines_of(marks)] == [
        100 * n for n in range(len(nodes[2].ids()))
    ]


@contextmanager
def lock_held(cluster, seconds_held):
    """As by a very large request."""
    with ThreadPoolExecutor(1) as other:
        other.submit(cluster.sql, f"SELECT jobd.lock_alone(), pg_sleep({seconds_held})")
        until(lambda: cluster.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1")
        yield


def test_a_long_hold_of_the_lock_ends_no_lease_and_blocks_no_read(cluster):
    node, gate = cluster.add("a", "--lease=3s"), Gate(cluster)
    parent = node.submit(f"echo >started; {gate.command}")
    child = node.submit("true", after=[parent])
    await_lines(node.folder / "started", 1)
    calm_at = time.monotonic() + 3
    until(lambda: time.monotonic() > calm_at)
    node.process.send_signal(signal.SIGSTOP)
    gate.open()
    node.daemon.wait(1)
    with ThreadPoolExecutor(4) as clients, lock_held(cluster, 4.5):
        node.process.send_signal(signal.SIGCONT)
        submits = [clients.submit(node.submit, "true") for _ in range(4)]
        until(lambda: int(cluster.sql("SELECT count(*) FROM pg_locks WHERE NOT granted")) >= 3)
        assert node.error("wait", id=child, timeout=0.1) == "timeout" and not any(each.done() for each in submits)
    assert node.wait(child)["state"] == "succeeded"


def test_a_namesake_does_not_take_a_nodes_place_when_the_database_restarts(cluster):
    first, second, gate = cluster.add("a"), cluster.prepare("b"), Gate(cluster)
    job = first.submit(f"echo >started; {gate.command}")
    await_lines(first.folder / "started", 1)
    first.process.send_signal(signal.SIGSTOP)
    restart_postgres(cluster)
    second.name = "a"
    second.start()
    until(lambda: "has the name a" in second.log.read_text() or "joined" in second.log.read_text())
    first.process.send_signal(signal.SIGCONT)
    gate.open()
    assert second.wait(job)["state"] == "succeeded"


def test_a_resend_waits_for_the_standby_as_the_first_request_did(cluster):
    node = cluster.add("a")
    job = node.submit("true", token="t", delay=600)
    version = "SELECT xmin FROM jobd.tokens"
    before = cluster.sql(version)
    assert node.submit("true", token="t", delay=600) == job
    assert cluster.sql(version) != before, "only a transaction that writes waits for synchronous replication"


def test_a_new_agent_keeps_the_output_that_is_stored(cluster):
    node, gate = cluster.add("a"), Gate(cluster)
    job = node.submit(f"echo first; {gate.command}; echo second")
    node.call("logs", id=job, wait=True)
    first_piece = "SELECT xmin FROM jobd.outputs WHERE start = 0"
    before = cluster.sql(first_piece)
    restart_agent(cluster, node)
    gate.open()
    assert node.output(job) == b"first\nsecond\n" and cluster.sql(first_piece) == before


def test_output_is_not_read_from_a_new_state_that_has_given_its_id_to_another_job(cluster):
    node, gate = cluster.add("a"), Gate(cluster)
    job = node.submit(f"echo >started; {gate.command}; yes own | head -c 3000000")
    await_lines(node.folder / "started", 1)
    cluster.postgres.stop()
    node.process.send_signal(signal.SIGSTOP)
    gate.open()
    node.daemon.wait(1)
    read_before = proc_kib(node.pid, "rchar", "io")
    node.process.send_signal(signal.SIGCONT)
    until(lambda: proc_kib(node.pid, "rchar", "io") > read_before + 500000)
    node.daemon.close()
    shutil.rmtree(node.daemon.state)
    node.daemon.start().wait(node.daemon.submit("yes other | head -c 3000000"))
    cluster.postgres.start()
    assert node.wait(job)["outputTruncated"] and set(node.output(job).split()) == {b"own"}


def test_a_short_job_does_not_wait_for_the_output_of_others(cluster):
    node, gate = cluster.add("a", size=9), Gate(cluster)
    start = f"echo >>started; {gate.command}"
    *large, short = node.batch([f"{start}; yes | head -c 3000000"] * 8 + [f"{start}; echo hi"])
    await_lines(node.folder / "started", 9)
    node.process.send_signal(signal.SIGSTOP)
    gate.open()
    node.daemon.call("wait", ids=node.daemon.ids())
    node.process.send_signal(signal.SIGCONT)
    node.call("wait", ids=[*large, short])
    assert cluster.sql("SELECT id FROM jobd.jobs ORDER BY ended_at, id LIMIT 1") == str(short)
    assert node.output(short) == b"hi\n" and len(node.output(large[-1])) == 3000000


def test_a_large_job_crosses_a_slow_link_without_the_clusters_lock(cluster):
    node = cluster.prepare("a")
    with closing(Relay(cluster, marker=b"x" * 1000)) as link:
        node.conninfo = link.conninfo
        job = node.join().submit("wc -c", stdin="x" * 6000000)
        assert link.is_held.wait(PATIENCE)
        stuck = "pg_stat_activity WHERE wait_event = 'ClientWrite'"
        until(lambda: cluster.sql(f"SELECT count(*) FROM {stuck}") == "1")
        assert cluster.sql(f"SELECT count(*) FROM pg_locks NATURAL JOIN {stuck} AND classid = 1785684580") == "0"
        link.goes_on.set()
        assert node.output(job) == b"6000000\n"


@contextmanager
def standby_down(cluster):
    def require(names):
        cluster.sql(f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
        cluster.sql("SELECT pg_reload_conf()")

    require("absent")
    try:
        # A heartbeat shows when the server has taken it up.
        until(lambda: cluster.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") != "0")
        yield
    finally:
        require("")


def test_a_commit_whose_wait_for_the_standby_is_cancelled_is_not_acknowledged(cluster):
    node = cluster.add("a")
    cancel = "SELECT pg_cancel_backend(pid), pid, query FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    cancelled = set()

    def has_cancelled_two_commits_of_requests():
        cancelled.update(line for line in cluster.sql(cancel).splitlines() if "once(" in line)
        return len(cancelled) >= 2

    node.call("node.drain")
    with ThreadPoolExecutor(1) as client:
        with standby_down(cluster):
            submit = client.submit(node.submit, "true")
            until(lambda: submit.done() or has_cancelled_two_commits_of_requests())
            assert not submit.done()
        assert [submit.result()] == node.ids()
    assert "a submit request: the wait for the synchronous standby was cancelled" in node.log.read_text()


def test_the_roles_timeouts_cut_no_request_short(cluster):
    node = cluster.add("a")
    cluster.sql(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.7); RETURN NULL; END';"
        "CREATE TRIGGER slow AFTER INSERT ON jobd.tokens EXECUTE FUNCTION slow()"
    )
    # Those that this server has: transaction_timeout came with version 17.
    for name in cluster.sql(
        "SELECT name FROM pg_settings WHERE name ~ '^(statement|lock|transaction)_timeout'"
    ).split():
        cluster.sql(f"ALTER ROLE jobd IN DATABASE {cluster.conninfo.split('=')[-1]} SET {name} = 500")
    restart_agent(cluster, node)
    assert node.wait(node.submit("true"))["state"] == "succeeded"


def test_a_firing_that_the_database_refuses_holds_up_no_other_maintenance(cluster):
    a, b = cluster.add("a"), cluster.add("b")
    cluster.sql("ALTER TABLE jobd.jobs ADD CHECK (spec->>'schedule' <> 'refused')")
    job = a.submit("echo up; exec sleep 600", on=["node=b"])
    a.call("logs", id=job, wait=True)
    for name in "refused", "other":
        a.call("schedule.add", name=name, fixedRate="100ms", command="true")
    until(lambda: "violates check constraint" in a.log.read_text())
    b.kill()
    cluster.set_lease(1, b)
    assert a.wait(job)["state"] == "interrupted"
    until(lambda: len(a.ids(schedule="other", state="succeeded")) >= 3)


def test_a_request_that_is_stored_in_part_outlasts_a_refusal_by_the_database(cluster):
    a = cluster.add("a")
    cluster.sql("ALTER TABLE jobd.jobs ADD CONSTRAINT as_if_full CHECK (id < 2900)")
    with a.connect() as client:
        client.send({"op": "batch", "jobs": [{"command": "true", "paused": True}] * 3000})
        until(lambda: "a batch request: the database refused" in a.log.read_text())
        cluster.sql("ALTER TABLE jobd.jobs DROP CONSTRAINT as_if_full")
        assert client.receive().get("ids") == a.ids() == list(range(1, 3001))


def test_a_lost_job_is_stopped_though_its_daemons_disk_is_full_when_its_node_is_back(cluster):
    a, b = cluster.prepare("a"), cluster.add("b")
    controls, variables = shim(a.daemon)
    a.daemon.stop()
    a.daemon.start(**variables)
    job = a.join().submit("echo $$ >pid; exec sleep 600", on=["node=a"])
    pid = await_pid(a.folder / "pid")
    a.kill()
    cluster.set_lease(1, a)
    assert b.wait(job)["state"] == "interrupted"
    (controls / "full").touch()
    a.start()
    until(lambda: a.log.read_text().count("whose claim this node has lost") > 2)
    (controls / "full").unlink()
    until(lambda: not is_alive(pid))


def test_a_claim_that_goes_back_waits_for_a_parent_that_was_retried_meanwhile(cluster):
    a, b, gate = cluster.prepare("a", size=1), cluster.add("b"), Gate(cluster)
    parent = b.wait(b.submit(f"[ $JOBD_ATTEMPT = 1 ] || {gate.command}", on=["node=b"]))["id"]
    with closing(Relay(cluster, marker=b"held on its way")) as link:
        a.conninfo = link.conninfo
        a.join()
        child = b.submit("echo held on its way", after=[parent], on=["node=a"])
        until(lambda: b.states(child) == ["running"])
        blocker = a.daemon.submit("sleep 600")
        b.call("retry", id=parent)
        link.goes_on.set()
        until(lambda: b.states(child) != ["running"])
        assert b.get(child)["waitingFor"] == "jobs"
        a.daemon.call("cancel", id=blocker)
        gate.open()
        assert b.wait(child)["startedAt"] >= b.get(parent)["finishedAt"]
