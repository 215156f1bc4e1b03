"""Full disks, failing disks, damaged databases, backups and history."""

import os
import resource
import shutil
import sqlite3
from contextlib import closing

import pytest
from harness import until
from support import Gate, daemon_only, fill, lines_of, mount_small_disk, needs_root, refusal_to_start, shim

pytestmark = daemon_only("a cluster's state is in PostgreSQL; see test_cluster_failures.py")


@pytest.fixture
def on_small_disk(idle):
    mount_small_disk(idle)
    return idle.start("[pool default]\nsize = 1\n")


@needs_root
def test_on_a_full_disk_the_daemon_answers_starts_and_resumes_by_itself(on_small_disk):
    jobd = on_small_disk
    gate = Gate(jobd)
    running = jobd.submit(f"echo ran >>marks; {gate.command}; seq 100000; exit 4")
    queued = jobd.batch(["echo ran >>marks; echo fine"] * 3)
    until(lambda: lines_of(jobd.folder / "marks"))
    fill(jobd.state / "filler")
    assert jobd.error("submit", command="true") == "storage"
    assert b"disk is full" in jobd.ctl("submit", "true").stderr
    jobd.kill()
    gate.open()
    until(lambda: not jobd.runners())
    jobd.start()
    fill(jobd.state / "filler")
    assert jobd.error("submit", command="true") == "storage"
    assert jobd.stats()["taskCount"] == 3 and len(jobd.ids()) == 4
    (jobd.state / "filler").unlink()
    assert [jobd.output(job) for job in queued] == [b"fine\n"] * 3
    assert (jobd.get(running)["exitCode"], jobd.get(running)["outputTruncated"]) == (4, True)
    assert jobd.wait(jobd.submit("true"))["state"] == "succeeded"
    assert len(lines_of(jobd.folder / "marks")) == 4


@needs_root
def test_clean_frees_a_disk_that_output_has_filled(on_small_disk):
    jobd = on_small_disk
    assert jobd.wait(jobd.submit("head -c 20000000 /dev/zero"))["outputTruncated"]
    assert jobd.error("submit", command="true") == "storage"
    assert jobd.call("clean")["removed"] == 1
    until(lambda: jobd.ask("submit", command="true")["ok"])


def test_a_commit_that_finds_no_room_undoes_all_that_it_did(idle):
    disk, variables = shim(idle)
    jobd = idle.start(
        "[pool default]\nsize = 1\nqueueCapacity = 2\nrejectionPolicy = discardOldest\n[pool free]\n", **variables
    )
    gate = Gate(jobd)
    jobs = [jobd.submit(f"echo {n} >>marks; {gate.command}") for n in range(3)]
    until(lambda: lines_of(jobd.folder / "marks"))
    (disk / "full").touch()
    ghost = f"echo ghost >>{jobd.folder}/marks"
    changes = [
        {"op": "submit", "command": ghost},
        {"op": "submit", "command": ghost, "pool": "free"},
        {"op": "cancel", "id": jobs[0]},
        {"op": "cancel", "id": jobs[2]},
        {"op": "pool.set", "settings": {"size": 5}},
        {"op": "pool.shutdown", "now": True},
    ]
    with jobd.connect() as client:
        client.send(*changes, {"op": "get", "id": jobs[1]})
        assert [client.receive()["error"]["code"] for _ in changes] == ["storage"] * len(changes)
        assert client.receive()["job"]["state"] == "queued"
    assert (jobd.stats()["queueSize"], jobd.stats()["runState"]) == (2, "RUNNING")
    gate.open()
    until(lambda: jobd.stats()["completedTaskCount"] == 1)
    (disk / "full").unlink()
    assert jobd.call("wait", ids=jobs)["counts"]["succeeded"] == 3
    assert lines_of(jobd.folder / "marks") == list("012") and jobd.ids() == jobs
    assert jobd.stats("free")["taskCount"] == 0


def test_an_io_error_ends_the_daemon_and_the_resend_makes_one_job(idle):
    disk, variables = shim(idle)
    jobd = idle.start(**variables)
    assert not jobd.ids()  # by now the start's own commit is over
    (disk / "eio").touch()
    submit = jobd.spawn_ctl("submit", "echo ran >>marks")
    assert jobd.process.wait(60) == 1 and "I/O error" in jobd.log.read_text()
    jobd.start()
    jobd.wait(int(submit.communicate()[0]))
    assert len(jobd.ids()) == 1 and lines_of(jobd.folder / "marks") == ["ran"]


DAMAGE = {
    "header": lambda data: b"garbage!" * 12 + data[96:],
    "pages": lambda data: data[:4096] + b"\xa5" * (len(data) - 4096),
    "cut": lambda data: data[:10000],
    "emptied": lambda data: b"",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_database_is_left_alone_with_advice(jobd, damage):
    jobd.wait(jobd.submit("true"))
    jobd.stop()
    database = jobd.state / "jobd.db"
    damaged = DAMAGE[damage](database.read_bytes())
    database.write_bytes(damaged)
    message = refusal_to_start(jobd)
    assert str(database) in message and "damaged" in message and "jobctl backup" in message
    assert database.read_bytes() == damaged


def test_a_missing_database_is_not_silently_replaced(jobd):
    jobd.stop()
    (jobd.state / "jobd.db").unlink()
    assert "missing" in refusal_to_start(jobd)


def test_a_newer_database_is_refused(jobd):
    jobd.stop()
    with closing(sqlite3.connect(jobd.state / "jobd.db")) as database:
        database.execute("PRAGMA user_version = 1000")
    before = (jobd.state / "jobd.db").read_bytes()
    assert "newer jobd" in refusal_to_start(jobd)
    assert (jobd.state / "jobd.db").read_bytes() == before


def test_a_backup_of_a_busy_daemon_is_private_whole_and_can_be_restored(jobd):
    jobd.set_pool("held")
    jobd.call("pool.pause", pool="held")
    held = jobd.batch([f"echo restored #{'x' * 2000}"] * 3000, pool="held")
    jobd.batch(["true"] * 500)
    assert jobd.ctl("backup", "copy.db").returncode == 0
    copy = jobd.folder / "copy.db"
    assert copy.stat().st_mode & 0o777 == 0o600 and list(jobd.folder.glob("copy*")) == [copy]
    for bad in jobd.state / "jobd.db", jobd.folder, "/no/such/folder/file":
        assert jobd.ctl("backup", bad).returncode == 1
    jobd.close()
    shutil.rmtree(jobd.state)
    jobd.state.mkdir()
    shutil.copy(copy, jobd.state / "jobd.db")
    assert jobd.start().stats("held")["queueSize"] == 3000
    jobd.call("pool.resume", pool="held")
    assert jobd.output(held[0]) == b"restored\n"


def test_state_is_private(idle):
    idle.state.mkdir(mode=0o755)
    jobd = idle.start()
    jobd.wait(jobd.submit("echo secret"))
    assert all(path.stat().st_mode & 0o077 == 0 for path in [jobd.state, *jobd.state.rglob("*")])


def output_files(daemon):
    return [name for _, _, names in os.walk(daemon.state / "output") for name in names]


@pytest.mark.parametrize("limit, left", [("historyJobs = 3", 3), ("historyBytes = 7500", 2), ("historyAge = 100ms", 0)])
def test_history_is_pruned_oldest_first(idle, limit, left):
    jobd = idle.start(f"[daemon]\n{limit}\n[pool default]\nsize = 1\n")
    jobs = jobd.batch(["head -c 3000 /dev/zero"] * 8)
    until(lambda: jobd.ids() == jobs[8 - left :] and len(output_files(jobd)) == left)


def test_history_spares_what_a_waiting_job_or_a_client_needs(idle):
    jobd = idle.start("[daemon]\nhistoryJobs = 0\n")
    gate = Gate(jobd)
    with jobd.connect() as client:
        held = client.ask("submit", command="true", hold=True)["id"]
        slow, parent = jobd.submit(gate.command), jobd.submit("true", delay="100ms")
        child = jobd.submit("true", after=[slow, parent])
        jobd.submit("true", delay="200ms")
        until(lambda: jobd.ids() == [held, slow, parent, child])
        assert jobd.call("clean") == {"ok": True, "removed": 0, "kept": 2}
    gate.open()
    until(lambda: not jobd.ids())


def test_clean_takes_filters_and_leaves_unfinished_jobs(jobd):
    jobs = jobd.batch(["seq 1000", "seq 1000; false"] * 2)
    jobd.call("wait", ids=jobs)
    waiting = jobd.submit("true", delay="1h")
    assert jobd.ctl("clean", "--older-than", "1h").stdout == b"removed 0 jobs\n"
    assert jobd.ctl("clean", "--state", "succeeded").stdout == b"removed 2 jobs\n"
    assert jobd.ids() == [*jobs[1::2], waiting]
    jobd.ctl("clean")
    assert jobd.ids() == [waiting]
    until(lambda: not output_files(jobd))


def limit_file_size(daemon, size):
    """As with a quota, writes fail although the disk has room."""
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.parametrize("pages", range(1, 7))
def test_a_result_that_does_not_fit_keeps_its_claim_while_smaller_changes_are_stored(jobd, pages):
    gate = Gate(jobd)
    job = jobd.submit(f"echo $JOBD_ATTEMPT >>marks; {gate.command}; exit 1", retries=1, retryDelay=0)
    until(lambda: lines_of(jobd.folder / "marks"))
    jobd.stop()
    jobd.start()
    limit_file_size(jobd, 32 + pages * 4120)
    gate.open()
    until(lambda: jobd.stats()["completedTaskCount"])
    assert jobd.error("submit", command="true", stdin="x" * 100000) == "storage"
    jobd.kill()
    assert jobd.start().wait(job)["attempt"] == 2
    assert lines_of(jobd.folder / "marks") == ["1", "2"]


def test_refused_submits_leave_no_task_behind_when_no_runner_can_start_either(jobd):
    limit_file_size(jobd, 4096)
    assert {jobd.error("submit", command="true") for _ in range(50)} == {"storage"}
    limit_file_size(jobd, resource.RLIM_INFINITY)
    jobd.wait(jobd.submit("true"))
    until(lambda: jobd.stats()["taskCount"] == 1)


@needs_root
def test_shutdown_on_a_full_disk_keeps_the_job_that_could_not_start(on_small_disk):
    jobd = on_small_disk
    gate = Gate(jobd)
    first, second = jobd.batch([gate.command, "true"])
    until(lambda: jobd.runners())
    jobd.wait(jobd.submit("true", pool=jobd.set_pool("other") or "other"))
    fill(jobd.state / "filler")
    gate.open()
    jobd.wait(first)
    assert jobd.ctl("shutdown", "--now").returncode == 0 and jobd.process.wait() == 0
    (jobd.state / "filler").unlink()
    assert jobd.start().wait(second)["state"] == "succeeded"
