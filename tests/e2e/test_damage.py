"""State that is damaged, moved or removed behind the daemon's back, and the ways on from there."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from harness import is_alive, until
from support import Gate, await_lines, await_pid, daemon_only, lines_of, refusal_to_start, repair

pytestmark = daemon_only("a cluster's state is in PostgreSQL; see test_cluster_failures.py")


def zero_the_middle(path):
    with path.open("r+b") as file:
        file.seek(len(path.read_bytes().rstrip(b"\0")) // 2)
        file.write(bytes(4096))


LOG_DAMAGE = {
    "zeroed in the middle": zero_the_middle,
    "zeroed at the start": lambda path: path.write_bytes(bytes(32) + path.read_bytes()[32:]),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:150000]),
    "removed": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", LOG_DAMAGE)
def test_a_damaged_log_is_refused_until_the_loss_is_accepted_and_no_id_returns(jobd, damage):
    jobd.call("pool.pause")
    jobd.stop()
    jobs = [jobd.start().submit("true")] + [jobd.submit("true") for _ in range(29)]
    jobd.kill()
    LOG_DAMAGE[damage](jobd.state / "jobd.db-wal")
    before = {path: path.read_bytes() for path in jobd.state.glob("jobd.db*")}
    for _ in range(2):
        message = refusal_to_start(jobd)
        assert "to 30" in message and "--accept-loss" in message and "--restore" in message
    assert all(path.read_bytes() == data for path, data in before.items())
    assert repair(jobd, "--accept-loss").returncode == 0
    kept = jobd.start().ids(state="queued")
    assert kept == jobs[: len(kept)] == jobd.ids() and f"jobs {len(kept) + 1} to 30" in message
    assert jobd.submit("true") == 31


def test_an_older_copy_put_over_the_database_is_noticed(jobd):
    jobd.call("backup", path=str(jobd.folder / "copy"))
    jobd.submit("true", delay="1h")
    jobd.stop()
    shutil.copy(jobd.folder / "copy", jobd.state / "jobd.db")
    assert "jobs 1 to 1" in refusal_to_start(jobd)


def test_after_a_loss_a_job_that_may_have_run_does_not_run_again_and_a_running_one_goes_on(jobd):
    gate = Gate(jobd)
    jobd.set_pool("long")
    long = jobd.submit(f"echo $$ >pid; {gate.command}; exit 3", pool="long")
    pid = await_pid(jobd.folder / "pid")
    jobd.call("pool.pause")
    ran = jobd.batch(["echo $JOBD_JOB_ID >>marks"] * 70)
    child = jobd.submit("echo $JOBD_JOB_ID >>marks", after=[ran[0]])
    untouched = jobd.submit("true", delay="1h")
    jobd.stop()
    jobd.start().call("pool.resume")
    jobd.call("wait", ids=[*ran, child])
    jobd.kill()
    (jobd.state / "jobd.db-wal").unlink()
    assert "--accept-loss" in refusal_to_start(jobd)
    assert repair(jobd, "--accept-loss").returncode == 0
    jobd.start().call("pool.resume")
    jobd.call("wait", ids=[*ran, child])
    assert sorted(map(int, lines_of(jobd.folder / "marks"))) == [*ran, child]
    assert jobd.states(long, untouched) == ["running", "waiting"] and is_alive(pid)
    gate.open()
    assert jobd.wait(long)["exitCode"] == 3


@pytest.mark.parametrize(
    "parent_retries, last_word, state", [(1, "true", "succeeded"), (1, "false", "skipped"), (0, "true", "skipped")]
)
def test_after_a_loss_a_job_with_retries_still_needs_its_parent(jobd, parent_retries, last_word, state):
    command = f"echo parent >>marks; {last_word}"
    parent = jobd.submit(command, delay="1h", retries=parent_retries, retryDelay="300ms")
    child = jobd.submit("echo child >>marks", after=[parent], retries=1, retryDelay="0s")
    jobd.call("backup", path=str(jobd.folder / "copy"))
    jobd.wait(jobd.submit("true"))
    jobd.stop()
    shutil.copy(jobd.folder / "copy", jobd.state / "jobd.db")
    assert repair(jobd, "--accept-loss").returncode == 0
    assert jobd.start().wait(child)["state"] == state
    assert lines_of(jobd.folder / "marks") == ["parent"] * parent_retries + ["child"] * (state == "succeeded")


def test_accept_loss_changes_nothing_where_nothing_is_lost(jobd):
    identity = jobd.call("daemon.show")["identity"]
    assert repair(jobd, "--accept-loss").returncode == 1
    jobd.stop()
    result = repair(jobd, "--accept-loss")
    assert result.returncode == 0 and "nothing is missing" in result.stderr
    assert jobd.start().call("daemon.show")["identity"] == identity


def replace_with_copy(path):
    shutil.copy(path, path.with_name("copy"))
    path.with_name("copy").replace(path)


DISAPPEARANCES = {
    "folder removed": lambda state: shutil.rmtree(state),
    "folder moved": lambda state: state.rename(state.with_name("elsewhere")),
    "database removed": lambda state: (state / "jobd.db").unlink(),
    "database replaced": lambda state: replace_with_copy(state / "jobd.db"),
    "log removed": lambda state: (state / "jobd.db-wal").unlink(),
    "log replaced": lambda state: replace_with_copy(state / "jobd.db-wal"),
}


@pytest.mark.parametrize("how", DISAPPEARANCES)
def test_once_its_files_are_gone_the_daemon_acknowledges_nothing_and_can_still_be_backed_up(idle, how):
    jobd = idle.start("[daemon]\nhttp = 127.0.0.1:0\n")
    job = jobd.submit("true", delay="1h")
    DISAPPEARANCES[how](jobd.state)
    for request in {"op": "submit", "command": "true"}, {"op": "cancel", "id": job}, {"op": "pool.pause"}:
        error = jobd.ask(**request)["error"]
        assert error["code"] == "storage" and "removed, moved or replaced" in error["message"]
    assert jobd.fetch("/healthz").status == 503 and "removed, moved or replaced" in jobd.log.read_text()
    assert jobd.ctl("backup", "rescued").returncode == 0
    jobd.stop()
    assert repair(jobd, "--restore", jobd.folder / "rescued").returncode == 0
    assert jobd.start().states(job) == ["waiting"]


def test_what_a_removed_log_held_is_saved_once_the_daemon_has_noticed(jobd):
    job = jobd.submit("true", delay="1h")
    (jobd.state / "jobd.db-wal").unlink()
    assert jobd.error("submit", command="true") == "storage"
    jobd.kill()
    assert jobd.start().ids() == [job]


def test_a_log_that_was_emptied_ends_the_daemon_before_it_acknowledges_more(jobd):
    jobd.submit("true", delay="1h")
    (jobd.state / "jobd.db-wal").write_bytes(b"")
    with pytest.raises(ConnectionError):
        jobd.submit("true")
    assert jobd.process.wait() == 1 and "--accept-loss" in refusal_to_start(jobd)


def test_a_folder_that_is_moved_back_is_used_again(jobd):
    moved = jobd.state.rename(jobd.folder / "elsewhere")
    assert jobd.error("submit", command="true") == "storage"
    moved.rename(jobd.state)
    assert jobd.wait(jobd.submit("true"))["state"] == "succeeded"


@pytest.mark.parametrize("folder", ["output", "runners", "hooks"])
def test_a_removed_subfolder_is_made_again(jobd, folder):
    jobd.set_pool(beforeExecute="echo hello")
    shutil.rmtree(jobd.state / folder)
    assert jobd.output(jobd.submit("echo kept")) == b"kept\n"
    assert f"{folder} was missing" in jobd.log.read_text()


def test_jobs_whose_output_was_removed_say_so(jobd):
    gate = Gate(jobd)
    ended = jobd.wait(jobd.submit("seq 1000"))["id"]
    printing = jobd.submit(f"seq 1000; {gate.command}")
    silent = jobd.submit(f"echo >>marks; {gate.command}; seq 1000; echo kept")
    await_lines(jobd.folder / "marks", 1)
    until(lambda: jobd.call("logs", id=printing)["data"])
    shutil.rmtree(jobd.state / "output")
    gate.open()
    assert jobd.get(ended)["outputTruncated"] and jobd.wait(printing)["outputTruncated"]
    assert jobd.output(silent).endswith(b"kept\n") and not jobd.get(silent)["outputTruncated"]


def test_no_job_starts_while_output_cannot_be_kept(idle):
    jobd = idle.start("[daemon]\nhttp = 127.0.0.1:0\n")
    (jobd.state / "output").rmdir()
    (jobd.state / "output").touch()
    assert jobd.error("submit", command="true") == "storage"
    assert jobd.fetch("/healthz").status == 503 and "output" in jobd.fetch("/healthz").text


def test_restore_keeps_the_old_state_aside_stops_its_jobs_and_uses_no_id_again(jobd):
    kept = jobd.submit("true", delay="1h")
    identity = jobd.call("daemon.show")["identity"]
    assert jobd.ctl("backup", "copy").returncode == 0
    backup = (jobd.folder / "copy").read_bytes()
    later = jobd.submit("echo $$ >pid; sleep 100")
    pid = await_pid(jobd.folder / "pid")
    refused = repair(jobd, "--restore", "copy")
    assert refused.returncode == 1 and "already running" in refused.stderr and jobd.ids() == [kept, later]
    jobd.kill()
    assert repair(jobd, "--restore", "copy").returncode == 0 and not is_alive(pid)
    assert (jobd.folder / "copy").read_bytes() == backup and len(list(jobd.folder.glob("copy*"))) == 1
    assert jobd.start().ids() == [kept] and jobd.submit("true", delay="1h") == later + 1
    assert jobd.call("daemon.show")["identity"] != identity
    jobd.stop()
    (aside,) = jobd.state.glob("before-restore-*")
    assert repair(jobd, "--restore", aside / "jobd.db").returncode == 0
    assert jobd.start().ids() == [kept, later]


BAD_BACKUPS = {
    "cannot read": None,
    "is empty": lambda data: b"",
    "not a database": lambda data: b"hello\n" * 1000,
    "malformed": lambda data: data[:20000],
    "is damaged": lambda data: data[:8192] + bytes(len(data) - 8192),
    "newer jobd": lambda data: data[:60] + (1000).to_bytes(4, "big") + data[64:],
    "not a jobd database": lambda data: data[:68] + bytes(4) + data[72:],
}


@pytest.mark.parametrize("cause", BAD_BACKUPS)
def test_restore_refuses_a_bad_file_and_changes_nothing(jobd, cause):
    job = jobd.submit("true", delay="1h")
    jobd.ctl("backup", "copy")
    jobd.stop()
    copy, before = jobd.folder / "copy", sorted(jobd.state.iterdir())
    copy.write_bytes(BAD_BACKUPS[cause](copy.read_bytes())) if BAD_BACKUPS[cause] else copy.unlink()
    result = repair(jobd, "--restore", copy)
    assert result.returncode == 1 and cause in result.stderr and str(copy) in result.stderr
    assert sorted(jobd.state.iterdir()) == before and jobd.start().ids() == [job]


def test_no_daemon_starts_while_a_restore_is_under_way(jobd):
    job = jobd.submit("true", delay="1h")
    jobd.ctl("backup", "copy")
    jobd.stop()
    command = [*jobd.command(), "--restore", "/dev/stdin"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=jobd.environment) as restore:
        until(lambda: list(jobd.state.glob("*restoring*")) or restore.poll() is not None)
        assert "already running" in refusal_to_start(jobd)
        restore.communicate((jobd.folder / "copy").read_bytes())
    assert restore.returncode == 0 and jobd.start().ids() == [job]


def test_after_a_loss_a_job_whose_claim_is_kept_but_whose_result_is_not_does_not_run_again(idle):
    jobd = idle.start("[pool default]\ncorePoolSize = 0\nkeepAliveTime = 100ms\n")
    gate, log = Gate(jobd), jobd.state / "jobd.db-wal"
    job = jobd.submit(f"echo ran >>marks; {gate.command}")
    await_lines(jobd.folder / "marks", 1)
    earlier = log.read_bytes()
    gate.open()
    jobd.wait(job)
    until(lambda: not list((jobd.state / "runners").iterdir()))
    jobd.kill()
    log.write_bytes(earlier)
    assert repair(jobd, "--accept-loss").returncode == 0
    with closing(sqlite3.connect(jobd.state / "jobd.db")) as database, database:
        database.execute("DELETE FROM runners")  # as when the runner's row was lost too
    assert jobd.start().wait(job)["state"] == "interrupted" and lines_of(jobd.folder / "marks") == ["ran"]


def test_damage_to_a_log_that_is_in_the_database_already_loses_nothing(jobd):
    jobd.call("pool.pause")
    jobs = [jobd.submit("true") for _ in range(30)]
    jobd.kill()
    log = jobd.state / "jobd.db-wal"
    whole = log.read_bytes()
    with closing(sqlite3.connect(jobd.state / "jobd.db")) as database:
        database.execute("PRAGMA wal_checkpoint")
    log.write_bytes(whole)
    zero_the_middle(log)
    assert jobd.start().ids(state="queued") == jobs


def test_a_backup_is_not_mixed_with_the_log_of_an_earlier_copy(jobd):
    jobd.submit("true", delay="1h")
    for name in "jobd.db", "jobd.db-wal":
        shutil.copy(jobd.state / name, jobd.folder / name)
    jobd.submit("true", delay="1h")
    jobd.call("backup", path=str(jobd.folder / "jobd.db"))
    jobd.stop()
    assert repair(jobd, "--restore", jobd.folder / "jobd.db").returncode == 0
    assert jobd.start().ids() == [1, 2]
