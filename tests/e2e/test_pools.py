"""What pools do beyond the JDK's recorded behaviour, and their settings."""

import os
import select
import signal
from pathlib import Path

import pytest
from harness import until
from support import Gate, daemon_only, lines_of, refusal_to_start, unsanitized

pytestmark = daemon_only("pools are each node's own")


def counts(daemon, *names, pool="default"):
    stats = daemon.stats(pool)
    return [stats[name] for name in names]


@pytest.mark.parametrize(
    "settings, expected",
    [
        ({"type": "cached"}, [0, "unbounded", 0, False]),
        ({"type": "single"}, [1, 1, "unbounded", True]),
        ({"type": "singleScheduled", "locked": False}, [1, 1, "unbounded", False]),
        ({"type": "forkJoin"}, [len(os.sched_getaffinity(0))] * 2 + ["unbounded", False]),
        ({"type": "cached", "maximumPoolSize": 7}, [0, 7, 0, False]),
        ({"corePoolSize": 999}, [999, 999, "unbounded", False]),
        ({"maximumPoolSize": 1}, [1, 1, "unbounded", False]),
        ({"size": 3, "maximumPoolSize": 5}, [3, 5, "unbounded", False]),
    ],
)
def test_presets_lie_under_the_other_settings(jobd, settings, expected):
    jobd.set_pool("p", **settings)
    assert counts(jobd, "corePoolSize", "maximumPoolSize", "queueCapacity", "locked", pool="p") == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"corePoolSize": 3, "queueCapacity": 1},
        {"maximumPoolSize": 0},
        {"queueCapacity": 0, "rejectionPolicy": "discardOldest"},
        {"allowCoreThreadTimeOut": True, "keepAliveTime": 0},
        {"queueCapacity": 1, "colour": "red"},
    ],
)
def test_settings_that_do_not_fit_change_nothing(jobd, settings):
    before = jobd.stats()
    assert jobd.error("pool.set", pool="default", settings=settings) == "badRequest"
    assert jobd.stats() == before


def test_a_locked_pool_refuses_live_changes(jobd):
    jobd.set_pool("one", type="single")
    assert jobd.error("pool.set", pool="one", settings={"size": 2}) == "conflict"


def test_eager_growth_fills_the_pool_before_the_queue(jobd):
    gate = Gate(jobd)
    jobd.set_pool(corePoolSize=1, maximumPoolSize=3, growth="eager", keepAliveTime="20ms")
    jobd.batch([gate.command] * 5)
    assert counts(jobd, "poolSize", "queueSize") == [3, 2]
    gate.open()
    until(lambda: counts(jobd, "poolSize", "completedTaskCount") == [1, 5])
    until(lambda: len(jobd.runners()) == 1)


def test_block_holds_replies_in_order_until_there_is_room(jobd):
    gate = Gate(jobd)
    jobd.set_pool(size=1, queueCapacity=0, rejectionPolicy="block")
    jobd.submit(gate.command)
    with jobd.connect() as leaver:
        leaver.send({"op": "submit", "command": f"touch {jobd.folder}/left"})
    with jobd.connect() as client:
        client.send(*({"op": "submit", "command": f"echo {n} >>{jobd.folder}/order"} for n in range(5)))
        assert len(jobd.ids()) == 1
        assert not select.select([client.socket], [], [], 0)[0]
        gate.open()
        jobd.wait([client.receive()["id"] for _ in range(5)][-1])
    assert lines_of(jobd.folder / "order") == list("01234")
    assert not (jobd.folder / "left").exists()


def test_shutdown_answers_a_blocked_submit(jobd):
    gate = Gate(jobd)
    jobd.set_pool(size=1, queueCapacity=0, rejectionPolicy="block")
    jobd.submit(gate.command)
    with jobd.connect() as client:
        client.send({"op": "submit", "command": "true"})
        jobd.call("pool.shutdown")
        assert client.receive()["error"]["code"] == "shutdown"


def test_discard_oldest_drops_the_oldest_of_the_lowest_priority(jobd):
    jobd.set_pool(queueCapacity=3, rejectionPolicy="discardOldest")
    jobd.call("pool.pause")
    jobs = [jobd.submit("true", priority=priority) for priority in (5, -1, -1, 0)]
    assert jobd.states(*jobs) == ["queued", "discarded", "queued", "queued"]


def test_full_pools_give_jobctl_its_exit_codes(jobd):
    gate = Gate(jobd)
    jobd.set_pool(size=1, queueCapacity=0)
    jobd.submit(gate.command)
    refused = jobd.ctl("submit", "true")
    assert refused.returncode == 75 and b"pool default is full: 1 running, 0 queued" in refused.stderr
    assert jobd.ctl("run", "true").returncode == 125
    jobd.set_pool(rejectionPolicy="discard")
    assert (jobd.ctl("submit", "true").returncode, jobd.ctl("run", "true").returncode) == (75, 125)
    jobd.set_pool(rejectionPolicy="callerRuns")
    here = jobd.ctl("run", "--env", "A=b", "--stdin", "-", "echo $A; cat; exit 9", input=b"in")
    assert (here.returncode, here.stdout) == (9, b"b\nin")
    assert jobd.ctl("run", "--timeout", "50ms", "sleep 100").returncode == 124
    assert jobd.error("submit", command="true", key="k") == "rejected"
    assert jobd.stats()["rejectedCount"] == 7


def test_a_job_that_becomes_ready_later_waits_for_room(jobd):
    gate = Gate(jobd)
    jobd.set_pool(size=1, queueCapacity=0, rejectionPolicy="discard")
    jobd.submit(gate.command)
    late = jobd.submit("true", delay="20ms")
    until(lambda: jobd.get(late)["waitingFor"] == "room")
    gate.open()
    assert jobd.wait(late)["state"] == "succeeded"


def test_pause_lets_running_jobs_end_and_outlasts_a_restart(jobd):
    gate = Gate(jobd)
    jobs = jobd.batch([gate.command] * 4)
    assert jobd.ctl("pool", "pause").returncode == 0
    gate.open()
    jobd.call("wait", ids=jobs[:2])
    jobd.kill()
    jobd.start()
    assert jobd.states(*jobs) == ["succeeded", "succeeded", "queued", "queued"]
    assert counts(jobd, "queueSize", "activeCount", "paused") == [2, 0, True]
    jobd.call("pool.resume")
    assert jobd.call("wait", ids=jobs)["counts"]["succeeded"] == 4


def test_shutdown_cancels_waiting_jobs_and_finishes_the_queue(jobd):
    gate = Gate(jobd)
    jobd.set_pool("p", size=1)
    jobs = jobd.batch([gate.command, "true"], pool="p")
    waiting = jobd.submit("true", pool="p", delay="1h")
    assert jobd.ctl("pool", "shutdown", "p").stdout == b"%d\n" % waiting
    assert jobd.error("submit", command="true", pool="p", delay=5) == "shutdown"
    assert jobd.error("pool.start", pool="p") == jobd.error("pool.delete", pool="p") == "conflict"
    gate.open()
    assert jobd.wait(jobs[1])["state"] == "succeeded"
    assert jobd.stats("p")["runState"] == "TERMINATED"
    jobd.call("pool.start", pool="p")
    assert jobd.wait(jobd.submit("true", pool="p"))["state"] == "succeeded"
    jobd.call("pool.delete", pool="p")
    assert jobd.error("stats", pool="p") == jobd.error("retry", id=jobs[0]) == "notFound"
    jobd.set_pool("p", size=1)
    assert jobd.wait(jobd.submit("true", pool="p"))["state"] == "succeeded"


def test_pool_set_overrides_the_file_key_by_key_until_reset(idle):
    jobd = idle.start("[pool p]\nsize = 2\nqueueCapacity = 5\n")
    assert jobd.ctl("pool", "set", "p", "queuecapacity=9").returncode == 0
    jobd.kill()
    jobd.start("[pool p]\nsize = 3\nqueueCapacity = 6\n")
    assert counts(jobd, "corePoolSize", "queueCapacity", pool="p") == [3, 9]
    assert b"p.queueCapacity" in jobd.ctl("reload").stderr
    jobd.call("pool.reset", pool="p")
    assert counts(jobd, "corePoolSize", "queueCapacity", pool="p") == [3, 6]


def test_reload_applies_a_good_file_and_a_bad_one_changes_nothing(jobd):
    jobd.config.write_text("[pool default]\nsize = 5\n[pool new]\n")
    jobd.process.send_signal(signal.SIGHUP)
    until(lambda: jobd.stats()["corePoolSize"] == 5)
    assert jobd.wait(jobd.submit("true", pool="new"))["state"] == "succeeded"
    jobd.config.write_text("[pool default]\nsize = 7\n\nqueueCapacty = 1\n")
    result = jobd.ctl("reload")
    assert result.returncode == 1 and b"jobd.conf:4" in result.stderr and b"queueCapacity" in result.stderr
    assert "jobd.conf:4" in refusal_to_start(jobd, "--check")
    assert jobd.stats()["corePoolSize"] == 5
    jobd.config.write_text("")
    jobd.call("reload")
    assert jobd.error("stats", pool="new") == "notFound"


def test_jobs_survive_a_config_that_drops_or_shrinks_their_pool(idle):
    jobd = idle.start("[pool gone]\n[pool small]\n")
    jobs = []
    for pool in "gone", "small":
        jobd.call("pool.pause", pool=pool)
        jobs += jobd.batch(["true"] * 5, pool=pool)
    jobd.stop()
    jobd.start("[pool small]\nqueueCapacity = 2\n")
    assert jobd.states(*jobs[5:]) == ["queued"] * 2 + ["waiting"] * 3
    for pool in "gone", "small":
        jobd.call("pool.resume", pool=pool)
    assert jobd.call("wait", ids=jobs)["counts"]["succeeded"] == 10


def test_worker_settings_reach_the_job_and_threads_take_the_pools_name(jobd):
    jobd.set_pool("polite", nice=19, ioClass="idle", umask="027", cpuTimeLimit="7s", openFilesLimit=50)
    job = jobd.submit("nice; ionice; umask; ulimit -t; ulimit -n", pool="polite")
    assert jobd.output(job).split() == b"19 idle 0027 7 50".split()
    assert jobd.output(jobd.submit("umask", pool="polite", umask="002")) == b"0002\n"
    assert "polite\n" in [path.read_text() for path in Path(f"/proc/{jobd.pid}/task").glob("*/comm")]


@unsanitized
def test_memory_and_cpu_limits_stop_a_job(jobd):
    jobd.set_pool(memoryLimit="64M", cpuTimeLimit="1s")
    hungry, busy = jobd.submit("dd if=/dev/zero of=/dev/null bs=200M count=1"), jobd.submit("while :; do :; done")
    assert jobd.wait(hungry)["exitCode"] == 1
    assert jobd.wait(busy)["signal"] == signal.SIGXCPU


def test_an_empty_value_drops_an_override(jobd):
    jobd.set_pool(size=5, nice=3)
    assert jobd.ctl("pool", "set", "size=").returncode == 0
    assert counts(jobd, "corePoolSize", "maximumPoolSize", "nice") == [2, 2, 3]
