"""Failovers, partitions and large requests, with needs and locks in use."""

import random
import select
import shlex
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from cluster_harness import ReplicatedPostgres
from harness import UNFINISHED, is_alive, until
from relay import Relay
from support import Gate, await_lines, await_pid, lines_of

SHORT_LEASE = "--lease=2s"


@pytest.fixture
def link(cluster):
    with closing(Relay(cluster)) as relay:
        yield relay


def add_gpu_node(cluster, name, *options, conninfo=None):
    node = cluster.prepare(name, *options, size=3)
    node.daemon.config.write_text(node.daemon.config.read_text() + "[resources]\ngpus = [0, 1]\n")
    node.daemon.call("reload")
    node.conninfo = conninfo or node.conninfo
    return node.join()


def gpu_job(cluster, mark, script="true", gpus=1, lock=None):
    """A job that leaves its mark, and exits with 99 if another one still has its lock or one of its devices."""
    take = "flock --nonblock --no-fork --conflict-exit-code=99"
    command = (
        f"echo {mark} >>marks; IFS=,"
        f'; for device in ${{CUDA_VISIBLE_DEVICES:?}}; do set -- "$@" {take} gpu-$JOBD_NODE-$device; done'
        f'; exec "$@" {f"{take} lock-{lock}" if lock else ""} sh -c {shlex.quote(script)}'
    )
    return {"command": command, "cwd": str(cluster.folder), "needs": {"gpus": gpus}, "locks": [lock] if lock else None}


def assert_each_succeeded_once(node, ids):
    jobs = [node.wait(job) for job in ids]
    assert [(job["state"], job["exitCode"], job["attempt"]) for job in jobs] == [("succeeded", 0, 1)] * len(ids)
    return jobs


def test_a_failover_to_a_synchronous_standby_over_tls_loses_and_repeats_nothing(cluster):
    gate, marks, is_over = Gate(cluster), cluster.folder / "marks", threading.Event()
    acknowledged = {}

    def submit_until_told(node):
        chance, own = random.Random(node.name), []
        while not is_over.is_set():
            mark, lock = f"{node.name}{len(own)}", chance.choice([None, "db", "disk"])
            own.append(node.submit(**gpu_job(cluster, mark, "sleep 0.03", chance.choice([1, 1, 1, 2]), lock)))
            acknowledged[mark] = own[-1]
            if len(own) >= 4:  # enough of a backlog for jobs to compete
                node.wait(own[-4])

    def await_more_jobs():
        goal = len(lines_of(marks)) + 20
        until(lambda: len(lines_of(marks)) >= goal or any(client.done() for client in clients))

    with closing(ReplicatedPostgres("-c fsync=off")) as database:
        nodes = [add_gpu_node(cluster, name, conninfo=database.conninfo) for name in "abc"]
        # One job keeps its lock and its device all through the failover.
        holder = nodes[0].submit(**gpu_job(cluster, "holder", gate.command, lock="long"))
        waiter = nodes[1].submit(**gpu_job(cluster, "waiter", lock="long"))
        await_lines(marks, 1)
        with ThreadPoolExecutor(len(nodes)) as threads:
            clients = [threads.submit(submit_until_told, node) for node in nodes]
            try:
                await_more_jobs()
                database.fail_over()
                await_more_jobs()
            finally:
                is_over.set()
            assert [client.result() for client in clients] == [None] * len(nodes)
        assert nodes[2].states(holder, waiter) == ["running", "queued"]
        gate.open()
        acknowledged |= {"holder": holder, "waiter": waiter}
        assert nodes[2].ids() == sorted(acknowledged.values())
        jobs = assert_each_succeeded_once(nodes[2], acknowledged.values())
        assert sorted(lines_of(marks)) == sorted(acknowledged) and len({job["node"] for job in jobs}) > 1
        until(lambda: all("failed over" in node.log.read_text() for node in nodes))


def cut_off_a_locks_holder(cluster, link, gate):
    """Returns both nodes, the lost job, its process, and a job that waits for its lock."""
    b = add_gpu_node(cluster, "stable")
    b.call("node.drain")
    a = add_gpu_node(cluster, "faraway", SHORT_LEASE, conninfo=link.conninfo)
    cluster.set_lease(30, a)
    outlasts_term = f"trap 'echo >stopping' TERM; echo $$ >pid; until {gate.command}; do :; done"
    stray = b.submit(**gpu_job(cluster, "stray", outlasts_term, lock="ledger"), killGrace="1h")
    pid = await_pid(cluster.folder / "pid")
    link.cut()
    cluster.set_lease(2, a)
    b.call("node.resume")
    waiter = b.submit(**gpu_job(cluster, "waiter", lock="ledger"))
    assert b.wait(stray)["state"] == "interrupted" and is_alive(pid)

    # Younger jobs that pass it show that the node has looked at it.
    younger = [b.submit(**gpu_job(cluster, f"younger{n}", "sleep 0.02")) for n in range(3)]
    assert {job["node"] for job in assert_each_succeeded_once(b, younger)} == {"stable"}
    waiting = b.get(waiter)
    assert waiting["state"] == "queued"
    assert all(words in waiting["reason"] for words in ("ledger", "faraway", "may still be running")), waiting["reason"]
    return a, b, stray, pid, waiter


def assert_the_lock_is_passed_on(cluster, node, stray, waiter):
    assert_each_succeeded_once(node, [waiter])
    assert (node.get(stray)["state"], node.get(stray)["attempt"]) == ("interrupted", 1)
    marks = lines_of(cluster.folder / "marks")
    assert len(marks) == len(set(marks)) == len(node.ids())


def test_a_lost_nodes_lock_is_held_until_it_is_back_and_has_stopped_the_job(cluster, link):
    gate = Gate(cluster)
    a, b, stray, pid, waiter = cut_off_a_locks_holder(cluster, link, gate)
    b.call("node.drain")
    cluster.set_lease(30, a)
    link.mend()
    await_lines(cluster.folder / "stopping", 1)
    # The stray has been told to stop, but still has its lock and its device.
    beside = [b.submit(**gpu_job(cluster, f"beside{n}", "sleep 0.02")) for n in range(2)]
    assert {job["node"] for job in assert_each_succeeded_once(b, beside)} == {a.name}
    assert b.states(waiter) == ["queued"] and is_alive(pid)
    b.call("node.resume")
    gate.open()
    assert_the_lock_is_passed_on(cluster, b, stray, waiter)


def test_removing_a_lost_node_frees_its_lock(cluster, link):
    gate = Gate(cluster)
    a, b, stray, _, waiter = cut_off_a_locks_holder(cluster, link, gate)
    a.kill()
    a.daemon.close()
    assert b.states(waiter) == ["queued"]
    b.call("node.remove", node=a.name)
    assert_the_lock_is_passed_on(cluster, b, stray, waiter)


def test_no_attempt_starts_once_its_nodes_lease_has_run_out(cluster, link):
    """A node for each way to be lost, all at once, so that only one lease has to pass."""
    witness, gate, marks = cluster.add("witness"), Gate(cluster), cluster.folder / "marks"
    witness.call("node.drain")
    cut, killed, frozen = nodes = [cluster.prepare(name, SHORT_LEASE, size=1) for name in ("cut", "killed", "frozen")]
    cut.conninfo = link.conninfo
    for node in nodes:
        node.daemon.set_pool(beforeExecute=f"echo >>{cluster.folder}/hooked; {gate.command}")
        node.join()
    cluster.set_lease(30, *nodes)
    jobs = witness.batch([f"echo $JOBD_NODE >>{marks}"] * 3)
    await_lines(cluster.folder / "hooked", 3)

    def local_states():
        return {state for node in nodes for state in node.daemon.states(*node.daemon.ids())}

    link.cut()
    killed.kill()
    frozen.process.send_signal(signal.SIGSTOP)
    cluster.set_lease(2, *nodes)
    assert witness.call("wait", ids=jobs)["counts"]["interrupted"] == 3
    gate.open()
    until(lambda: local_states().isdisjoint({"queued", "running"}))
    assert lines_of(marks) == [], "started after the cluster had reported their end"

    cluster.set_lease(30, cut, frozen)
    link.mend()
    killed.options = [option for option in killed.options if option != SHORT_LEASE]
    killed.start()
    frozen.process.send_signal(signal.SIGCONT)
    until(lambda: local_states().isdisjoint(UNFINISHED))
    assert lines_of(marks) == [], "started under the new lease"
    one_each = Gate(cluster, "one-each")
    witness.batch([f"echo new on $JOBD_NODE >>{marks}; {one_each.command}"] * 3)
    assert sorted(await_lines(marks, 3)) == ["new on cut", "new on frozen", "new on killed"]
    assert witness.states(*jobs) == ["interrupted"] * 3


def test_a_frozen_server_holds_no_request_past_its_time(cluster):
    patient, hasty = cluster.add("a", "--lease=10m"), cluster.add("b", "--lease=1s")
    job = patient.submit("true", delay="1h")
    with patient.connect() as early, patient.connect() as waiter, hasty.connect() as reader:
        early.send({"op": "wait", "id": job, "timeout": "1s"})
        with cluster.postgres.frozen():
            waiter.send({"op": "wait", "id": job, "timeout": "100ms"})
            reader.send({"op": "get", "id": job})
            for client, codes in (
                (waiter, {"timeout", "storage"}),
                (early, {"timeout", "storage"}),
                (reader, {"storage"}),
            ):
                assert select.select([client.socket], [], [], 10)[0], "no answer while the server is frozen"
                assert client.receive()["error"]["code"] in codes
        # The late answers of the server must not be taken for those of the next requests.
        other = waiter.call("submit", command="true", delay="1h")["id"]
        assert waiter.call("get", id=other)["job"]["id"] == other
        assert until(lambda: reader.ask("get", id=other).get("job"))["id"] == other


def with_named_ends(jobs):
    return [jobs[0] | {"name": "end"}, *jobs[1:-1], jobs[-1] | {"name": "end"}]


def large_retry(node):
    """Returns the request, and a check of its reply."""
    ids = node.call("batch", jobs=with_named_ends([{}] * 20000), defaults={"command": "true"})["ids"]
    whole = [[ids[0], ids[-1]]]
    node.call("cancel", ids=whole)

    def check(reply):
        assert (reply["retried"], reply["refused"]) == (whole, [])
        assert node.call("tally", ids=whole)["counts"]["queued"] == len(ids)

    return {"op": "retry", "ids": whole}, check


def large_batch(node):
    jobs = with_named_ends([{"key": str(n)} for n in range(3000)])
    defaults = {"command": "true", "after": [node.submit("true")]}

    def check(reply):
        stored = node.call("list", batch="large", state="waiting", limit=2 * len(jobs))["jobs"][::-1]
        assert [job["key"] for job in stored] == [job["key"] for job in jobs]
        assert (reply["ids"], reply["refused"]) == ([job["id"] for job in stored], [])

    return {"op": "batch", "batch": "large", "jobs": jobs, "defaults": defaults}, check


@pytest.mark.parametrize("prepare", [large_retry, large_batch])
def test_a_large_request_holds_up_no_submit_and_outlives_its_agent(cluster, prepare):
    a, b = cluster.add("a", SHORT_LEASE), cluster.add("b")
    b.call("pool.pause")
    request, check = prepare(b)
    request["token"] = "once"

    def ends_done():
        """Of its first and its last job."""
        return len(b.ids(name="end", state="waiting,queued"))

    with a.connect() as client:
        client.send(request)
        until(ends_done)
        b.submit("true")
        assert not select.select([client.socket], [], [], 0)[0], "the large request was answered first"
        a.kill()
    assert ends_done() == 1, "the submit had to wait for all of the large request"
    until(lambda: ends_done() == 2)
    check(b.call(**request))
