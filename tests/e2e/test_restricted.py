"""Machines that hide processes, refuse system calls or limit processes; and daemons that share a socket's path."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import Daemon, is_alive, kill, until
from support import PROGRAMS, await_lines, await_pid, daemon_only, needs_root, parent_of, repair, shim, unsanitized

# Of no account, so that no other test's processes count against its limit.
LONER = 61000 + os.getpid() % 4000
AS_LONER = ["setpriv", f"--reuid={LONER}", f"--regid={LONER}", "--clear-groups"]


def test_an_exiting_server_leaves_a_socket_that_is_by_now_anothers(jobd):
    (jobd.folder / "other").mkdir()
    other = Daemon(PROGRAMS, jobd.folder / "other")
    other.socket = jobd.socket
    jobd.socket.unlink()
    try:
        other.start()
        assert jobd.stop() == 0 and other.ask("stats")["ok"]
    finally:
        other.close()


@daemon_only("it is about the daemon's own processes")
def test_stop_jobs_needs_no_pidfd(jobd):
    job = jobd.submit("sleep 100 & trap 'exit 7' TERM; echo $$ >pid; wait")
    pid = await_pid(jobd.folder / "pid")
    jobd.stop()
    controls, variables = shim(jobd, "machine")
    (controls / "no-pidfd").touch()
    assert repair(jobd, "--stop-jobs", **variables).returncode == 0 and not is_alive(pid)
    assert jobd.start().get(job)["exitCode"] == 7


@daemon_only("it is about the daemon's own processes")
def test_stop_jobs_also_ends_a_job_whose_runner_was_killed(jobd):
    jobd.submit("sleep 100 & echo $! >>pids; echo $$ >>pids; wait")
    pids = [int(pid) for pid in await_lines(jobd.folder / "pids", 2)]
    jobd.stop()
    runner = parent_of(pids[1])
    kill(runner)
    until(lambda: not is_alive(runner))
    assert repair(jobd, "--stop-jobs").returncode == 0 and not any(map(is_alive, pids))


@needs_root
@daemon_only("it is about the daemon's own processes")
def test_stop_jobs_fails_where_it_cannot_reach_them(jobd):
    jobd.submit("echo $$ >pid; sleep 100")
    pid = await_pid(jobd.folder / "pid")
    jobd.stop()
    command = ["unshare", "--pid", "--fork", "--mount-proc", *jobd.command(), "--stop-jobs"]
    result = subprocess.run(command, capture_output=True, env=jobd.environment)
    assert result.returncode == 1 and b"still run" in result.stderr and is_alive(pid)


def as_loner(daemon, *words):
    return daemon.ctl(*words, user=LONER, group=LONER, extra_groups=[])


def start_as_loner(daemon, *prefix):
    daemon.config.write_text("[pool default]\ntype = cached\n")
    daemon.spawn([*prefix, *AS_LONER])
    until(lambda: as_loner(daemon, "stats").returncode == 0)
    return daemon


@needs_root
@unsanitized
@pytest.mark.parametrize("ending", ["exit", "cancel", "runner killed"])
@daemon_only("it is about the daemon's own processes")
def test_processes_that_hidepid_hides_are_stopped_with_their_job(idle, ending):
    """A program that its user may not read is hidden, as ssh-agent is."""
    Path(shutil.copy("/bin/sh", idle.folder / "hidden")).chmod(0o711)
    inner = "echo $$ >>pids; while :; do sleep 1; done"
    (idle.folder / "script").write_text(f"echo $$ >>pids; setsid ./hidden -c '{inner}' & wait")
    hide = 'mount -t proc -o hidepid=2 proc /proc; exec "$@"'
    jobd = start_as_loner(idle, "unshare", "--mount", "sh", "-ec", hide, "sh")
    tail = "until [ $(wc -l <pids) = 2 ]; do sleep 0.01; done" if ending == "exit" else "sleep 100"
    as_loner(jobd, "submit", "--kill-grace", "1h", f": >pids; setsid ./hidden script & {tail}; : wait")
    pids = [int(pid) for pid in await_lines(jobd.folder / "pids", 2)]
    try:
        if ending == "cancel":
            as_loner(jobd, "cancel", 1)
        elif ending == "runner killed":
            kill(jobd.runners()[0])
        as_loner(jobd, "wait", 1, "--timeout", "20s")
        assert not any(map(is_alive, pids))
    finally:
        for pid in pids:
            kill(pid)


@pytest.fixture
def pids_cgroup():
    roots = [Path("/sys/fs/cgroup/pids"), Path("/sys/fs/cgroup")]
    cgroup = next(root for root in roots if root.exists()) / f"jobd-test-pids-{os.getpid()}"
    try:
        cgroup.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a cgroup here: {error}")
    yield cgroup
    until(lambda: not (cgroup / "cgroup.procs").read_text())
    cgroup.rmdir()


def check_that_shell_jobs_can_fork(jobd):
    (jobd.folder / "lines").write_text("sleep 0.2 | cat | cat\n" * 60)
    result = as_loner(jobd, "batch", "--wait", "lines")
    assert (result.returncode, result.stderr) == (0, b"")
    assert b'"largestPoolSize":1,' not in as_loner(jobd, "stats", "--json").stdout
    assert "limit on processes" in jobd.log.read_text()


@needs_root
@unsanitized
@daemon_only("it is about the daemon's own processes")
def test_under_ulimit_a_cached_pool_leaves_its_jobs_room_to_fork(idle):
    check_that_shell_jobs_can_fork(start_as_loner(idle, "prlimit", "--nproc=60"))


@needs_root
@unsanitized
@daemon_only("it is about the daemon's own processes")
def test_under_a_cgroups_limit_a_cached_pool_leaves_its_jobs_room_to_fork(pids_cgroup, idle):
    if not (pids_cgroup / "pids.max").exists():
        pytest.skip("the pids controller is not on here")
    (pids_cgroup / "pids.max").write_text("60")
    enter = ["sh", "-ec", f'echo $$ >{pids_cgroup}/cgroup.procs; exec "$@"', "sh"]
    check_that_shell_jobs_can_fork(start_as_loner(idle, *enter))
