"""The promise, when the daemon, a runner or the machine dies."""

import signal
import socket
import struct

import pytest
from harness import is_alive, kill, until
from support import Gate, await_lines, await_pid, daemon_only, lines_of, parent_of, refusal_to_start

pytestmark = daemon_only("a cluster's state is in PostgreSQL; see test_cluster_failures.py")


def start_long_job(daemon, gate, tail="exit 5", **fields):
    """Returns the job, its pid and its runner's."""
    job = daemon.submit(f"echo before; echo $$ >>pid; {gate.command}; echo after; {tail}", **fields)
    pid = await_pid(daemon.folder / "pid")
    until(lambda: daemon.call("logs", id=job)["data"])
    return job, pid, parent_of(pid)


def journal_of(daemon):
    (path,) = (daemon.state / "runners").glob("*.journal")
    return path


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_running_jobs_are_adopted_and_count_against_the_pool(jobd, number):
    gate = Gate(jobd)
    codes = [0, 5, 0, 3]
    jobs = [jobd.submit(f"echo a; echo + >>marks; {gate.command}; echo b; echo - >>marks; exit {n}") for n in codes]
    dependent = jobd.submit("true", after=[jobs[0]])
    await_lines(jobd.folder / "marks", 2)
    assert jobd.stop(number) == (-number if number == signal.SIGKILL else 0)
    jobd.start()
    assert jobd.states(*jobs, dependent) == ["running", "running", "queued", "queued", "waiting"]
    assert (jobd.stats()["activeCount"], jobd.stats()["poolSize"]) == (2, 2)
    gate.open()
    assert [jobd.wait(job)["exitCode"] for job in jobs] == codes
    assert [jobd.output(job) for job in jobs] == [b"a\nb\n"] * 4
    assert jobd.wait(dependent)["state"] == "succeeded"
    marks = lines_of(jobd.folder / "marks")
    assert len(marks) == 8 and max(marks[:n].count("+") - marks[:n].count("-") for n in range(9)) == 2


def test_a_job_that_ended_while_no_daemon_ran_gets_its_result(jobd):
    gate = Gate(jobd)
    job, _, runner = start_long_job(jobd, gate)
    jobd.kill()
    gate.open()
    until(lambda: not is_alive(runner))
    assert jobd.start().get(job)["exitCode"] == 5
    assert jobd.output(job) == b"before\nafter\n"
    until(lambda: not list((jobd.state / "runners").iterdir()))


def test_a_job_that_was_adopted_three_times_can_be_cancelled(jobd):
    gate = Gate(jobd)
    job, pid, _ = start_long_job(jobd, gate)
    for _ in range(3):
        jobd.kill()
        jobd.start()
    jobd.call("cancel", id=job)
    assert jobd.wait(job)["state"] == "cancelled" and not is_alive(pid)


def test_a_stopped_runner_does_not_keep_the_daemon_from_starting(jobd):
    gate = Gate(jobd)
    job, _, runner = start_long_job(jobd, gate)
    kill(runner, signal.SIGSTOP)
    jobd.kill()
    assert jobd.start().get(job)["state"] == "running"
    gate.open()
    kill(runner, signal.SIGCONT)
    assert jobd.wait(job)["exitCode"] == 5


@pytest.mark.parametrize("when", ["daemon alive", "daemon down", "after adoption"])
def test_a_killed_runner_interrupts_its_job_and_leaves_no_process(jobd, when):
    jobd.set_pool(size=1)
    escape = "env -i setsid" if when == "daemon alive" else "env -i"
    job = jobd.submit(f"echo hi; ({escape} sleep 100 & echo $! >>pids); echo $$ >>pids; sleep 100")
    pids = [int(pid) for pid in await_lines(jobd.folder / "pids", 2)]
    until(lambda: jobd.call("logs", id=job)["data"])
    runner = parent_of(pids[1])
    if when != "daemon alive":
        jobd.kill()
    if when == "after adoption":
        jobd.start()
    kill(runner)
    if when == "daemon down":
        jobd.start()
    ended = jobd.wait(job)
    assert (ended["state"], ended["exitCode"], ended["signal"]) == ("interrupted", None, None)
    assert not any(map(is_alive, pids))
    assert jobd.output(job) == b"hi\n"
    assert jobd.wait(jobd.submit("true"))["state"] == "succeeded"
    assert len(lines_of(jobd.folder / "pids")) == 2


def test_a_killed_runner_does_not_harm_other_jobs_or_kept_leftovers(jobd):
    gate = Gate(jobd)
    victim, _, runner = start_long_job(jobd, gate)
    jobd.wait(jobd.submit("setsid sleep 100 >/dev/null 2>&1 & echo $! >kept", leftovers="keep"))
    other = jobd.submit(gate.command)
    kill(runner)
    assert jobd.wait(victim)["state"] == "interrupted"
    gate.open()
    assert jobd.wait(other)["state"] == "succeeded" and is_alive(await_pid(jobd.folder / "kept"))


def test_an_idle_runner_that_was_killed_costs_no_job(jobd):
    jobd.set_pool(size=1)
    runner = int(jobd.output(jobd.submit("echo $PPID")))
    kill(runner)
    until(lambda: not is_alive(runner))
    job = jobd.wait(jobd.submit("true"))
    assert (job["state"], job["attempt"]) == ("succeeded", 1)


def test_killing_daemon_runner_and_job_gives_interrupted_and_only_retries_rerun(jobd):
    once, again = (
        jobd.submit("echo $JOBD_JOB_ID >>marks; [ $JOBD_ATTEMPT = 2 ] || sleep 100", retries=n) for n in (0, 1)
    )
    await_lines(jobd.folder / "marks", 2)
    jobd.kill()
    jobd.kill_runners_and_jobs()
    assert jobd.start().get(once)["state"] == "interrupted"
    assert jobd.ctl("wait", once).returncode == 125
    jobd.wait(again)
    assert [attempt["state"] for attempt in jobd.get(again)["attempts"]] == ["interrupted", "succeeded"]
    assert sorted(lines_of(jobd.folder / "marks")) == [str(once), str(again), str(again)]


DAMAGE = {
    "cut after the record": (lambda data: data[:4000], "failed"),
    "zeroed after the record": (lambda data: data[:4000] + bytes(len(data) - 4000), "failed"),
    "cut inside the record": (lambda data: data[:200], "interrupted"),
    "one bit flipped": (lambda data: data[:230] + bytes([data[230] ^ 1]) + data[231:], "interrupted"),
    "zeroed": (lambda data: bytes(len(data)), "interrupted"),
    "emptied": (lambda data: b"", "interrupted"),
    "missing": (None, "interrupted"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_journal_keeps_what_is_intact_and_reruns_nothing(jobd, damage):
    gate = Gate(jobd)
    job, _, runner = start_long_job(jobd, gate)
    jobd.kill()
    gate.open()
    until(lambda: not is_alive(runner))
    change, state = DAMAGE[damage]
    journal = journal_of(jobd)
    journal.write_bytes(change(journal.read_bytes())) if change else journal.unlink()
    assert jobd.start().wait(job)["state"] == state
    assert len(lines_of(jobd.folder / "pid")) == 1


@pytest.mark.parametrize("runner_lives", [True, False])
def test_a_job_whose_journal_was_emptied_is_adopted_or_killed(jobd, runner_lives):
    gate = Gate(jobd)
    job, pid, runner = start_long_job(jobd, gate)
    jobd.kill()
    journal_of(jobd).write_bytes(b"")
    if not runner_lives:
        kill(runner)
    jobd.start()
    assert is_alive(pid) == runner_lives
    gate.open()
    assert jobd.wait(job)["state"] == ("failed" if runner_lives else "interrupted")


def test_a_newer_journal_is_refused(jobd):
    jobd.wait(jobd.submit("true"))
    jobd.kill()
    until(lambda: not jobd.runners())
    journal = journal_of(jobd)
    journal.write_bytes(b"jobdjrnl" + struct.pack("=qq", 2, ~2))
    assert "newer jobd" in refusal_to_start(jobd)
    assert journal.exists()


def test_output_that_a_power_cut_shortened_is_flagged(jobd):
    job = jobd.wait(jobd.submit("seq 1000"))["id"]
    jobd.kill()
    next(jobd.state.rglob("*.out")).write_bytes(b"1\n")
    assert jobd.start().get(job)["outputTruncated"]
    assert jobd.output(job) == b"1\n"


def test_sizes_and_ids_carry_on_after_a_crash_and_a_clean(jobd):
    jobd.set_pool(size=7)
    last = jobd.wait(jobd.batch(["true"] * 3)[-1])["id"]
    jobd.ctl("wait", "--all")
    assert jobd.ctl("clean").stdout == b"removed 3 jobs\n"
    jobd.kill()
    assert jobd.start().stats()["maximumPoolSize"] == 7
    assert jobd.submit("true") == last + 1


def test_clients_ride_out_restarts_with_no_byte_repeated_or_missed(jobd):
    gates = [Gate(jobd, f"gate{n}") for n in range(3)]
    parts = "; ".join(f"seq {n}0000 {n}9999; echo e{n} >&2; {gate.command}" for n, gate in enumerate(gates, 1))
    run = jobd.spawn_ctl("run", f"{parts}; exit 6")
    until(jobd.ids)
    follow, wait = jobd.spawn_ctl("logs", "-f", 1), jobd.spawn_ctl("wait", 1)
    until(lambda: any("socket" in str(fd.readlink()) for fd in (jobd.folder / f"/proc/{wait.pid}/fd").iterdir()))
    for n, gate in enumerate(gates, 1):
        expected = b"".join(b"%d\n" % i for i in range(n * 10000, n * 10000 + 10000))
        assert run.stdout.read(len(expected)) == follow.stdout.read(len(expected)) == expected
        jobd.stop(signal.SIGTERM if n == 2 else signal.SIGKILL)
        gate.open()
        jobd.start()
    assert run.communicate() == follow.communicate() == (b"", b"e1\ne2\ne3\n")
    assert (run.returncode, follow.returncode, wait.wait()) == (6, 0, 6)


def test_shutdown_waits_for_running_jobs_and_keeps_the_queue(jobd):
    gate = Gate(jobd)
    jobs = jobd.batch([gate.command] * 3)
    shutdown = jobd.spawn_ctl("shutdown")
    until(lambda: "shutting down" in jobd.log.read_text())
    assert shutdown.poll() is None
    gate.open()
    assert shutdown.wait() == 0 and jobd.process.wait() == 0
    assert jobd.start().states(*jobs[:2]) == ["succeeded"] * 2
    assert jobd.wait(jobs[2])["state"] == "succeeded" and jobd.stats()["completedTaskCount"] == 1


def test_shutdown_now_stops_running_jobs(jobd):
    jobs = jobd.batch(["sleep 100", "sleep 100", "true"])
    assert jobd.ctl("shutdown", "--now").returncode == 0 and jobd.process.wait() == 0
    jobd.start()
    assert [jobd.wait(job)["state"] for job in jobs] == ["cancelled", "cancelled", "succeeded"]


def test_a_runner_passes_over_messages_and_bytes_that_a_later_daemon_may_add(jobd):
    job = jobd.submit("echo $$ >pid; exec sleep 100")
    pid = await_pid(jobd.folder / "pid")
    jobd.kill()
    (path,) = (jobd.state / "runners").glob("*.sock")
    unknown, cancel = 99, 5
    with socket.socket(socket.AF_UNIX) as later_daemon:
        later_daemon.connect(str(path))
        for kind in unknown, cancel:
            later_daemon.sendall(struct.pack("HHI", 1, kind, 1000) + bytes(1000))
        until(lambda: not is_alive(pid))
    assert jobd.start().wait(job)["state"] == "cancelled"
