"""There is always a way out of a full disk."""

import os
import random
import select

import pytest
from harness import PATIENCE, until
from support import Gate, daemon_only, fill, fill_with_jobs, free_bytes, mount_small_disk, needs_root

pytestmark = [needs_root, daemon_only("a cluster's state is in PostgreSQL; see test_cluster_failures.py")]
MB = 1 << 20


def start_on_small_disk(daemon, options="size=8m"):
    mount_small_disk(daemon, options)
    return daemon.start("[daemon]\nhttp = 127.0.0.1:0\n[pool default]\nsize = 2\n")


SHAPES = {
    "short jobs": (lambda chance: {"command": "true"}, 5000),
    "long commands": (lambda chance: {"command": "true #" + chance.randbytes(900).hex()}, 200),
    "environments": (lambda chance: {"command": "true", "env": {"A": chance.randbytes(2000).hex()}}, 100),
    "one at a time": (lambda chance: {"command": "true", "stdin": chance.randbytes(9000).hex()}, 1),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_clean_gives_back_a_disk_that_jobs_have_filled_even_if_another_program_took_the_rest(idle, shape):
    jobd = start_on_small_disk(idle)
    at_first = free_bytes(jobd)
    for _ in range(2):
        count = fill_with_jobs(jobd, *SHAPES[shape])
        assert free_bytes(jobd) < at_first / 2
        fill(jobd.state / "filler")
        assert jobd.call("clean")["removed"] == count
        assert jobd.output(jobd.submit("echo again")) == b"again\n"
        (jobd.state / "filler").unlink()
        assert jobd.call("clean")["removed"] == 1 and free_bytes(jobd) > at_first - MB / 4


def test_clean_works_after_a_restart_on_a_full_disk_and_half_a_clean_makes_room(idle):
    jobd = start_on_small_disk(idle, "size=24m")
    chance = random.Random(1)
    assert fill_with_jobs(jobd, lambda _: {**SHAPES["environments"][0](chance), "name": chance.choice("ab")}, 50) > 3500
    jobd.stop()
    fill(jobd.state / "filler")
    assert jobd.start().call("clean", name="a")["removed"] > 1000
    assert free_bytes(jobd) > 6 * MB and jobd.output(jobd.submit("echo again")) == b"again\n"


def start_with_a_disk_full_of_queued_jobs(idle):
    jobd = start_on_small_disk(idle, "size=4m")
    jobd.call("pool.pause")
    for size in 2000, 100:
        while jobd.ask("batch", jobs=[{"command": "true #" + "x" * 100}] * size)["ok"]:
            pass
    return jobd


def test_a_cancel_that_the_disk_has_stalled_keeps_no_job_from_being_cleaned(idle):
    jobd = start_with_a_disk_full_of_queued_jobs(idle)
    fill(jobd.state / "filler")
    assert "has begun" in jobd.ask("cancel", ids=jobd.call("select")["ids"])["error"]["message"]
    assert jobd.call("clean")["removed"]
    until(lambda: jobd.call("clean") and not jobd.ids())
    (jobd.state / "filler").unlink()
    assert free_bytes(jobd) > 2 * MB


def test_a_disk_full_of_queued_jobs_still_runs_some_and_lets_the_rest_be_cancelled(idle):
    jobd = start_with_a_disk_full_of_queued_jobs(idle)
    jobd.call("pool.resume")
    assert jobd.call("wait", id=1, timeout=20)["job"]["state"] == "succeeded"
    jobd.call("pool.pause")
    while jobd.ctl("cancel", "--all").returncode:
        assert jobd.call("clean")["removed"]
    jobd.call("clean")
    assert free_bytes(jobd) > 2 * MB


def await_line(stream):
    assert select.select([stream], [], [], PATIENCE)[0]
    return stream.readline().decode()


def test_a_waiting_batch_says_why_nothing_moves_and_its_advice_works(idle):
    jobd = start_on_small_disk(idle)
    jobd.set_pool(size=1)
    (jobd.folder / "lines").write_text("head -c 20000000 /dev/zero\n" + "echo fine\n" * 3)
    with jobd.spawn_ctl("batch", "--wait", "lines", bufsize=0) as batch:
        try:
            advice = await_line(batch.stderr)
            assert "disk is full" in advice and "`jobctl clean`" in advice
            assert b"output of 1 job" in jobd.ctl("clean").stderr
            assert batch.wait(PATIENCE) == 0
        finally:
            batch.kill()
    assert [jobd.output(job) for job in (1, 2, 3, 4)] == [b"", *[b"fine\n"] * 3]
    assert jobd.get(1)["outputTruncated"]


@pytest.mark.parametrize("words", [["wait", 1], ["logs", "-f", 1], ["wait", "--all"]])
def test_every_waiting_verb_says_why_nothing_moves(idle, words):
    jobd = start_on_small_disk(idle)
    jobd.call("pool.pause")
    jobd.submit("true")
    fill(jobd.state / "filler")
    jobd.call("pool.resume")
    with jobd.spawn_ctl(*words, bufsize=0) as waiter:
        try:
            assert "disk is full" in await_line(waiter.stderr)
            (jobd.state / "filler").unlink()
            assert waiter.wait(PATIENCE) == 0
        finally:
            waiter.kill()


def test_clean_leaves_the_output_of_a_needed_job_while_there_is_room(idle):
    jobd = start_on_small_disk(idle)
    with jobd.connect() as client:
        job = client.ask("submit", command="echo kept", hold=True)["id"]
        jobd.wait(job)
        assert jobd.call("clean")["kept"] == 1 and jobd.output(job) == b"kept\n"


def test_without_inodes_no_job_starts_and_none_loses_its_output(idle):
    jobd = start_on_small_disk(idle, "size=8m,nr_inodes=120")
    gate = Gate(jobd)
    jobs = jobd.batch([gate.command] + ["printf %3000s fine"] * 150)
    gate.open()

    def is_full_at_rest():
        """A running job may give back an inode when it ends, so the disk can be full for a moment before that."""
        queued = jobd.ids(state="queued")
        is_full = not jobd.ids(state="running") and jobd.fetch("/healthz").status == 503
        return is_full and jobd.ids(state="queued") == queued

    until(is_full_at_rest)
    assert "inodes" in jobd.fetch("/healthz").text and jobd.error("submit", command="true") == "storage"
    assert not jobd.call("metrics")["storageHealthy"]
    os.system(f"mount -o remount,nr_inodes=1000 {jobd.state}")
    assert {jobd.output(job) for job in jobs[1:]} == {b"fine".rjust(3000)}


@pytest.mark.parametrize("size", [0, 4096], ids=["inodes", "bytes"])
def test_no_job_is_held_back_for_room_while_the_daemon_is_healthy(idle, size):
    jobd = start_on_small_disk(idle, "size=8m,nr_inodes=120" if size == 0 else "size=8m")
    jobd.call("pool.pause")
    job, fillers = jobd.submit("echo fine"), []
    while jobd.fetch("/healthz").status == 200:
        fillers.append(jobd.state / f"filler{len(fillers)}")
        fillers[-1].write_bytes(bytes(size))
    fillers.pop().unlink()
    jobd.call("pool.resume")
    while jobd.states(job) != ["succeeded"]:
        until(lambda: jobd.states(job) == ["succeeded"] or jobd.fetch("/healthz").status == 503)
        fillers.pop().unlink()
    assert jobd.output(job) == b"fine\n" and "cannot start a job" not in jobd.log.read_text()


def test_clean_removes_a_large_input_from_the_middle_of_the_database(idle):
    jobd = start_on_small_disk(idle, "size=16m")
    chance = random.Random(1)
    jobd.wait(jobd.submit("true", stdin=chance.randbytes(MB).hex()))
    for _ in range(12):
        jobd.call("batch", jobs=[{"command": "true #" + "x" * 2000, "delay": "1h"}] * 100)
    jobd.call("clean", name="none")
    fill(jobd.state / "filler")
    assert jobd.call("clean")["removed"] == 1 and free_bytes(jobd) > MB


def test_a_waiting_batch_speaks_up_each_time_that_the_disk_fills(idle):
    jobd = start_on_small_disk(idle)
    jobd.set_pool(size=1)
    (jobd.folder / "lines").write_text("head -c 9000000 /dev/zero\n" * 2 + "true\n")
    with jobd.spawn_ctl("batch", "--wait", "lines", bufsize=0) as batch:
        try:
            for _ in range(2):
                until(lambda: "disk is full" in await_line(batch.stderr))
                jobd.call("clean")
            assert batch.wait(PATIENCE) == 0
        finally:
            batch.kill()
