"""Pools, schedules and jobs change in one transaction, and all of it is undone if that cannot be stored."""

import time

import pytest
from harness import proc_kib, until
from support import Gate, await_lines, daemon_only, lines_of, samples, unsanitized

pytestmark = daemon_only("a cluster's state is in PostgreSQL; see test_cluster_failures.py")


def test_a_pool_can_be_deleted_and_made_while_a_schedule_fires_into_it(idle):
    """The other pools' jobs make each delete take longer, so that firings come due in its transaction."""
    jobd = idle.start("[pool p]\n" + "".join(f"[pool other{n}]\n" for n in range(900)))
    jobd.call("batch", jobs=[{"command": "true", "pool": f"other{n}", "delay": "1h"} for n in range(900)])
    jobd.call("schedule.add", name="often", command="true", pool="p", fixedRate="5ms")
    with jobd.connect() as client:

        def has_missed_and_run_after_a_round():
            deadline = time.monotonic() + 2
            while time.monotonic() < deadline:
                if client.ask("pool.delete", pool="p")["ok"]:
                    assert not client.ask("list", pool="p", state="waiting,queued,running").get("jobs")
                assert client.ask("pool.set", pool="p", settings={})["ok"]
            return jobd.call("schedule.show", name="often")["schedule"]["missed"] > 0 and jobd.ids(state="succeeded")

        until(has_missed_and_run_after_a_round)


def test_no_firing_gets_into_a_pool_while_it_is_being_shut_down(jobd):
    """Cancelling the waiting jobs takes so long that a firing comes due in the same transaction."""
    jobd.batch(["true"] * 30000, delay="1h")
    jobd.call("schedule.add", name="soon", command="true", fixedRate="1h", initialDelay="40ms")
    jobd.call("schedule.list")
    jobd.call("pool.pause")
    jobd.call("pool.shutdown", now=True)
    until(lambda: jobd.call("schedule.show", name="soon")["schedule"]["missed"] or jobd.ids(name="soon"))
    assert not jobd.ids(state="waiting,queued,running")


def test_a_new_pool_has_none_of_the_counts_of_a_deleted_one_of_its_name(jobd):
    jobd.set_pool("p")
    jobd.wait(jobd.submit("true", pool="p"))
    until(lambda: jobd.ask("pool.delete", pool="p")["ok"])
    jobd.set_pool("p")
    pool = jobd.call("metrics")["pools"]["p"]
    assert (pool["taskCount"], pool["largestPoolSize"], pool["results"]["succeeded"]) == (0, 0, 0)


@unsanitized
def test_deleted_pools_take_no_memory(jobd):
    def make_and_delete(numbers):
        with jobd.connect() as client:
            for number in numbers:
                name = {"pool": f"p{number}"}
                client.send({"op": "pool.set", "settings": {}, **name}, {"op": "pool.delete", **name})
                assert client.receive()["ok"] and client.receive()["ok"]
        return proc_kib(jobd.pid, "RssAnon")

    before = make_and_delete(range(300))
    assert make_and_delete(range(300, 2300)) < before + 1000


CHANGES = {
    "grow": [{"op": "pool.resume"}, {"op": "pool.set", "settings": {"size": 4}}],
    "make": [{"op": "pool.set", "pool": "new", "settings": {}}, {"op": "submit", "command": "true", "pool": "new"}],
    "submit": [{"op": "submit", "command": "true", "locks": ["a"]}],
    "delete": [{"op": "pool.delete", "pool": "spare"}],
    "stop": [{"op": "pool.shutdown", "now": True}],
    "leave": [{"op": "shutdown", "now": True}],
    "refuse": [{"op": "cancel", "id": 2}, {"op": "pool.reset"}],
}


@pytest.mark.parametrize("demand", [{}, {"needs": {"memory": "1M"}, "locks": ["a"]}], ids=["plain", "locked"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_that_cannot_be_stored_leaves_no_trace(jobd, change, demand):
    gate, elsewhere = Gate(jobd), jobd.state.with_name("elsewhere")
    jobd.set_pool("spare")
    jobd.set_pool(size=1, onTerminated=f"echo terminated >>{jobd.folder}/marks")
    jobs = jobd.batch([f"echo $JOBD_JOB_ID >>marks; {gate.command}"] * 3, **demand)
    await_lines(jobd.folder / "marks", 1)
    jobd.call("pool.pause")

    def pools():
        volatile = "poolSize", "largestPoolSize"
        return {name: {**pool, **dict.fromkeys(volatile)} for name, pool in jobd.call("stats")["pools"].items()}

    before = pools()
    jobd.state.rename(elsewhere)
    with jobd.connect() as client:
        client.send(*CHANGES[change])
        assert not any([client.receive()["ok"] for _ in CHANGES[change]])
    elsewhere.rename(jobd.state)
    jobd.wait(jobd.submit("true", pool="spare"))
    until(lambda: pools()["default"] == before["default"])
    assert list(pools()) == list(before) and jobd.states(*jobs) == ["running", "queued", "queued"]
    jobd.call("pool.resume")
    gate.open()
    assert jobd.call("wait", ids=jobs)["counts"]["succeeded"] == 3 and lines_of(jobd.folder / "marks") == [
        "1",
        "2",
        "3",
    ]


def test_a_reload_that_cannot_be_stored_grants_nothing(idle):
    jobd, gate, elsewhere = (
        idle.start("[resources]\ngpus = 1\n[pool default]\nsize = 2\n"),
        Gate(idle),
        idle.folder / "away",
    )
    jobs = jobd.batch([f"echo $CUDA_VISIBLE_DEVICES >>marks; {gate.command}"] * 2, needs={"gpus": 1})
    await_lines(jobd.folder / "marks", 1)
    jobd.config.write_text(
        "[resources]\ngpus = 2\n[pool default]\nsize = 2\n[schedule s]\ncron = @yearly\ncommand = true\n"
    )
    jobd.state.rename(elsewhere)
    assert jobd.error("reload") == "storage"
    elsewhere.rename(jobd.state)
    gate.open()
    assert jobd.call("wait", ids=jobs)["counts"]["succeeded"] == 2 and lines_of(jobd.folder / "marks") == ["0", "0"]


def test_every_submit_counts_as_a_commit(jobd):
    def commits():
        return samples(jobd.ctl("stats", "--prometheus").stdout.decode())["jobd_commit_duration_seconds_count"]

    jobd.call("pool.pause")
    before = commits()
    for _ in range(10):
        jobd.call("submit", command="true")
    assert commits() == before + 10
