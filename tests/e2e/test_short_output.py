"""Output that is too short for a file of its own."""

import os
import random
import sqlite3
from contextlib import closing

import pytest
from harness import kill, is_alive, to_bytes, until
from support import Gate, await_pid, daemon_only, parent_of

pytestmark = daemon_only("a cluster's state is in PostgreSQL; see test_cluster_failures.py")


def stored_streams(daemon):
    with closing(sqlite3.connect(f"file:{daemon.state}/jobd.db?mode=ro", uri=True)) as database:
        return database.execute("SELECT count(*) FROM short_outputs").fetchone()[0]


def test_short_output_takes_no_file_and_goes_with_its_job(jobd):
    result = jobd.ctl("batch", "--print", "--shell", "echo {}; echo e{} >&2", ":::", *range(700))
    assert result.stdout.split() == [b"%d" % n for n in range(700)]
    assert result.stderr.split() == [b"e%d" % n for n in range(700)]
    assert not os.listdir(jobd.state / "output")
    jobd.call("clean", ids=[[2, 700]])
    jobd.stop()
    assert stored_streams(jobd) == 2 and jobd.start().output(1) == b"0\n"


def test_any_bytes_in_any_pieces_come_back_on_both_sides_of_the_limit(jobd):
    chance, wanted = random.Random(1), []
    for number, size in enumerate([1, 1999, 2000, 2001, 4000, *chance.choices(range(4100), k=20)]):
        wanted.append(chance.randbytes(size))
        (jobd.folder / str(number)).write_bytes(wanted[-1])
    result = jobd.ctl("batch", "--print", "--", "dd", "status=none", "bs=333", "if={}", ":::", *range(len(wanted)))
    assert result.stdout == b"".join(wanted)
    assert [jobd.output(job + 1) for job in range(len(wanted))] == wanted
    assert to_bytes(jobd.call("logs", id=2, tail=9)["data"]) == wanted[1][-9:]


@pytest.mark.parametrize("rest", [10, 5000])
def test_it_is_read_while_the_job_runs_and_kept_through_a_crash(jobd, rest):
    gate = Gate(jobd)
    job = jobd.submit(f"echo $$ >pid; echo one; {gate.command}; head -c{rest} /dev/zero")
    assert jobd.call("logs", id=job, wait=True)["data"] == "one\n"
    jobd.kill()
    assert jobd.start().call("logs", id=job)["data"] == "one\n"
    jobd.kill()
    gate.open()
    until(lambda: not is_alive(await_pid(jobd.folder / "pid")))
    assert jobd.start().output(job) == b"one\n" + bytes(rest)


def test_what_a_killed_runner_had_read_is_kept(jobd):
    job = jobd.submit("echo $$ >pid; echo one; exec sleep 100")
    assert jobd.call("logs", id=job, wait=True)["data"] == "one\n"
    kill(parent_of(await_pid(jobd.folder / "pid")))
    assert jobd.wait(job)["state"] == "interrupted" and jobd.output(job) == b"one\n"


def test_each_attempt_has_its_own(jobd):
    job = jobd.submit("echo $JOBD_ATTEMPT; false", retries=2, retryDelay=0)
    jobd.wait(job)
    assert [jobd.output(job, attempt=n) for n in (1, 2, 3)] == [b"1\n", b"2\n", b"3\n"]


def test_outputs_waits_for_the_first_job_and_stops_at_one_that_runs(jobd):
    first, last = Gate(jobd, "first"), Gate(jobd, "last")
    jobd.batch([f"{first.command}; echo a", "seq 1000; echo b >&2", last.command, "echo d"])
    jobd.wait(2)
    with jobd.connect() as connection:
        connection.send({"op": "outputs", "ids": [[1, 4]]})
        first.open()
        assert connection.receive()["outputs"] == [
            {"id": 1, "attempt": 1, "stdout": "a\n", "stderr": ""},
            {"id": 2, "attempt": 1, "stderr": "b\n"},
        ]
    assert jobd.error("outputs", ids=[9]) == "notFound"
