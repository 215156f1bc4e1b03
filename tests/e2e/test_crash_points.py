"""Moves a failure through every step from submit to recorded result, and checks the promise against jobs' marks."""

import re
import select
import shutil
import signal
import sqlite3
import tempfile
import threading
from collections import Counter
from contextlib import closing, suppress

import pytest
from harness import UNFINISHED, kill, process_fields, until
from support import ROOT, Gate, await_lines, daemon_only, lines_of, shim

pytestmark = daemon_only("a cluster's state is in PostgreSQL; see test_cluster_failures.py")

POINTS = """submit-written submit-committed claim-written claim-committed claimed-ahead request-sent runner-read-request
runner-recorded-start runner-forked runner-saw-exit runner-recorded-finish result-received result-written retry-written
dependent-released result-committed update-written""".split()
FAILURES = ["daemon", "runner", "both", "reboot"]
MARK = "echo $JOBD_JOB_ID.$JOBD_ATTEMPT >>marks"
SHORT_JOBS = 40

# Each job's fields, and what its attempts give if nothing goes wrong. Ids count from 1.
WORK = [
    ({"command": f"{MARK}; echo out; exit 3"}, [("failed", 3)]),
    (
        {"command": f"{MARK}; [ $JOBD_ATTEMPT = 2 ]", "retries": 1, "retryDelay": "5ms"},
        [("failed", 1), ("succeeded", 0)],
    ),
    ({"command": MARK, "after": [2]}, [("succeeded", 0)]),
    ({"command": f"{MARK}; exec sleep 100", "timeout": "300ms"}, [("timedOut", None)]),
    ({"command": "echo replaced >>marks", "paused": True}, [("failed", 5)]),
    ({"command": MARK, "afterAny": [5]}, [("succeeded", 0)]),
    ({"command": MARK, "afterFailure": [1]}, [("succeeded", 0)]),
    *[
        ({"command": f"{MARK}; exit {n}"}, [("failed" if n else "succeeded", n)])
        for n in [0, 0, 0, 7] * (SHORT_JOBS // 4)
    ],
]
STEERING = [
    {"op": "update", "id": 5, "set": {"command": f"{MARK}; exit 5"}, "token": "u"},
    {"op": "pause", "id": 6, "token": "p"},
    {"op": "first", "id": 5, "token": "f"},
    {"op": "resume", "id": 5, "token": "r"},
]


def replies_before_the_end(client):
    replies = []
    with suppress(ConnectionResetError):
        while len(replies) < 1 + len(STEERING):
            replies.append(client.receive())
    assert all(reply["ok"] for reply in replies), replies
    return replies


def cut_the_power(daemon, disk, keeps_journals):
    """Leaves only what was synced. Unsynced journals may or may not have reached the disk."""
    daemon.kill()
    daemon.kill_runners_and_jobs()
    for path in daemon.state.glob("jobd.db*"):
        if (disk / "synced" / path.name).exists():
            shutil.copy(disk / "synced" / path.name, path)
        elif path.name != "jobd.db":
            path.unlink()
    for path in [*daemon.state.rglob("*.out"), *([] if keeps_journals else daemon.state.rglob("*.journal"))]:
        path.write_bytes(b"")
    return daemon.start(JOBD_TEST_BOOT_ID="another boot")


def inflict(daemon, failure, frozen, disk, point):
    if failure == "reboot":
        cut_the_power(daemon, disk, keeps_journals=POINTS.index(point) % 2)
        return
    if failure != "runner":
        daemon.kill()
    if failure != "daemon":
        for runner in daemon.runners():
            kill(runner)
    # A frozen runner wakes while the next daemon is finding out about it.
    thaw = threading.Timer(0.1, kill, [frozen, signal.SIGCONT])
    thaw.start()
    if failure != "runner":
        daemon.start()
    thaw.join()


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("point", POINTS)
def test_the_promise_holds(idle, point, failure):
    disk, variables = shim(idle)
    (disk / "synced").mkdir()
    jobd = idle.start("[pool default]\nsize = 2\n", JOBD_CRASH_AT=point, **variables)
    armed = jobd.state / "crash.armed"
    armed.touch()
    request = {"op": "batch", "token": "t", "defaults": {"cwd": str(jobd.folder)}, "jobs": [job for job, _ in WORK]}
    with jobd.connect() as client:
        client.send(request, *STEERING)
        # On a busy machine it may take more than one round for jobs to count as short.
        while point == "claimed-ahead" and armed.exists():
            with jobd.connect() as extra:
                extra.send({"op": "batch", "jobs": [{"argv": ["true"]}] * 50}, {"op": "wait", "id": len(WORK)})
                until(lambda: not armed.exists() or select.select([extra.socket], [], [], 0)[0])
        until(lambda: not armed.exists())
        frozen = int(next(jobd.state.glob("crash.*")).suffix[1:])
        until(lambda: process_fields(frozen)[0] == "T")
        inflict(jobd, failure, frozen, disk, point)
        acknowledged = replies_before_the_end(client)

    ids = list(range(1, len(WORK) + 1))
    if acknowledged:
        assert acknowledged[0]["ids"] == ids and jobd.ids()[: len(ids)] == ids, "an acknowledged job was lost"
    assert len(acknowledged) < 2 or jobd.get(5)["command"].endswith("exit 5"), "an acknowledged change was lost"
    assert len(acknowledged) < 3 or jobd.get(6)["paused"], "an acknowledged pause was lost"
    assert jobd.call(**request)["ids"] == ids
    for step in [*STEERING, {"op": "resume", "id": 6}]:
        jobd.call(**step)
    jobd.call("wait", ids=ids)
    marks = Counter(lines_of(jobd.folder / "marks"))
    assert set(marks.values()) == {1}, "an attempt started twice"
    for job_id, (_, expected) in zip(ids, WORK):
        job = jobd.get(job_id)
        assert job["state"] not in UNFINISHED
        seen = [(attempt["state"], attempt["exitCode"]) for attempt in job["attempts"]]
        if job["state"] == "skipped":
            assert jobd.get(2)["state"] == "interrupted" and not seen
        else:
            assert len(seen) == len(expected)
        for number, (got, wanted) in enumerate(zip(seen, expected), 1):
            had_mark = marks.pop(f"{job_id}.{number}", 0)
            if got == ("interrupted", None):
                assert failure != "daemon", "the daemon's death alone loses no result"
            else:
                assert got == wanted and (had_mark or got[0] == "timedOut"), "a result was guessed"
    assert not marks, "an attempt ran that the daemon does not know of"


def test_every_crash_point_in_the_source_is_covered():
    lines = [line for path in (ROOT / "daemon").rglob("*.c") for line in lines_of(path) if "CRASH_POINT(" in line]
    assert set(re.findall(r'"([a-z-]+)"', " ".join(lines))) == {*POINTS, "step-committed"}  # in test_steps.py


@pytest.mark.parametrize(
    "request_",
    [
        {"op": "submit", "command": "true", "pool": "paused"},
        {"op": "cancel", "id": 1},
        {"op": "update", "id": 1, "set": {"name": "n"}},
        {"op": "pause", "id": 1},
        {"op": "first", "id": 1},
        {"op": "pool.set", "pool": "paused", "settings": {"size": 9}},
    ],
    ids=lambda request: request["op"],
)
def test_no_reply_comes_before_its_sync(idle, request_):
    disk, variables = shim(idle)
    jobd = idle.start("[pool paused]\n", **variables)
    jobd.call("pool.pause", pool="paused")
    jobd.submit("true", pool="paused")
    (disk / "hold").touch()
    with jobd.connect() as client:
        client.send(request_)
        until(lambda: (disk / "holding").exists() or select.select([client.socket], [], [], 0)[0])
        # Each answer takes a turn of the event loop, in which a reply that was ready would have been sent.
        for _ in range(3):
            jobd.call("stats")
        replied = select.select([client.socket], [], [], 0)[0]
        (disk / "hold").unlink()
        assert not replied
        assert client.receive()["ok"]


def test_no_job_starts_before_its_claim_is_synced(idle):
    disk, variables = shim(idle)
    jobd = idle.start("[pool default]\nsize = 1\n", JOBD_CRASH_AT="request-sent", **variables)
    jobd.wait(jobd.submit("true"))
    (jobd.state / "crash.armed").touch()
    (disk / "hold").touch()
    with jobd.connect() as client:
        client.send({"op": "submit", "command": "true"})
        until(lambda: (disk / "holding").exists() or not (jobd.state / "crash.armed").exists())
        workers = [
            task
            for task in (jobd.folder / f"/proc/{jobd.pid}/task").iterdir()
            if (task / "comm").read_text() == "default\n"
        ]
        until(lambda: process_fields(int(workers[0].name))[0] in "ST")
        assert (jobd.state / "crash.armed").exists()
        (jobd.state / "crash.armed").unlink()
        (disk / "hold").unlink()
        assert jobd.wait(client.receive()["id"])["state"] == "succeeded"


def claimed_jobs(daemon):
    """From a copy of the database, since the daemon keeps its lock."""
    with tempfile.TemporaryDirectory() as folder:
        for name in "jobd.db", "jobd.db-wal":
            shutil.copy(daemon.state / name, folder)
        with closing(sqlite3.connect(f"{folder}/jobd.db")) as database:
            return {job for (job,) in database.execute("SELECT job FROM claims")}


def queue_behind_a_long_job(daemon, gate):
    """Many short jobs, so that the pool claims ahead; a long one; then five more. Returns those five once the first
    of them is claimed. On a busy machine it may take more than one round for jobs to count as short."""
    for _ in range(10):
        daemon.call("pool.pause")
        jobs = daemon.batch(["true"] * 60 + [f"echo long >>marks; {gate.command}"] + ["echo $JOBD_JOB_ID >>marks"] * 5)
        daemon.call("pool.resume")
        await_lines(daemon.folder / "marks", 1)
        if jobs[-5] in claimed_jobs(daemon):
            return jobs[-5:]
        daemon.call("cancel", ids=jobs)
        daemon.call("wait", ids=jobs)
        (daemon.folder / "marks").unlink()
    raise AssertionError("no claim was made ahead")


def test_jobs_behind_a_long_one_are_still_queued_after_a_power_cut(idle):
    disk, variables = shim(idle)
    (disk / "synced").mkdir()
    jobd = idle.start("[pool default]\nsize = 1\n", JOBD_SHIM_SYNC_DELAY_US="100000", **variables)
    gate = Gate(jobd)
    behind = queue_behind_a_long_job(jobd, gate)
    until(lambda: claimed_jobs(jobd) == {behind[0] - 1})
    jobd.call("get", id=behind[0])  # it is answered after the sync that was under way
    cut_the_power(jobd, disk, keeps_journals=False)
    assert jobd.get(behind[0] - 1)["state"] == "interrupted"
    assert jobd.call("wait", ids=behind)["counts"]["succeeded"] == 5


@pytest.mark.parametrize("overtaker", ["cancel", "pause", "priority", "update", "first", "hold"])
def test_jobs_that_were_claimed_ahead_can_be_overtaken(idle, overtaker):
    """With 100 ms syncs, claims last a second: long enough to act while the five still hold theirs."""
    _, variables = shim(idle)
    jobd = idle.start("[pool default]\nsize = 1\n", JOBD_SHIM_SYNC_DELAY_US="100000", **variables)
    gate = Gate(jobd)
    behind = queue_behind_a_long_job(jobd, gate)
    expected = [str(job) for job in behind]
    if overtaker == "cancel":
        assert jobd.call("cancel", id=behind[0])["job"]["state"] == "cancelled"
        del expected[0]
    elif overtaker == "update":
        jobd.call("update", id=behind[0], set={"command": "echo changed >>marks"})
        expected[0] = "changed"
    elif overtaker == "first":
        jobd.call("first", id=behind[-1])
        expected.insert(0, expected.pop())
    elif overtaker == "hold":
        jobd.call("pause", id=behind.pop(0))
        del expected[0]
    elif overtaker == "priority":
        expected.insert(0, str(jobd.submit("echo $JOBD_JOB_ID >>marks", priority=1)))
    else:
        jobd.call("pool.pause")
    gate.open()
    if overtaker == "pause":
        jobd.wait(behind[0] - 1)
        assert jobd.states(*behind) == ["queued"] * 5 and lines_of(jobd.folder / "marks") == ["long"]
        jobd.call("pool.resume")
    jobd.call("wait", ids=behind)
    assert lines_of(jobd.folder / "marks") == ["long", *expected]
