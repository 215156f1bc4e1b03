"""How a job is started, watched and stopped."""

import os
import pwd
import random
import shutil
import signal
import subprocess

import pytest
from harness import Daemon, is_alive, kill, proc_kib, to_bytes, until
from support import PROGRAMS, SANITIZED, Gate, await_lines, await_pid, daemon_only, lines_of, seconds


@daemon_only("a cluster's job has further variables")
def test_a_job_starts_in_a_clean_state(idle):
    jobd = idle.start(prefix=["env", "--ignore-signal=INT,QUIT", "--block-signal=USR1"], LEAK="1")
    job = jobd.call("submit", argv=["grep", "-E", "^(Sig(Blk|Ign)|Pid|NSsid):", "/proc/self/status"])["id"]
    status = dict(line.split() for line in jobd.output(job).decode().splitlines())
    assert int(status["SigBlk:"], 16) == int(status["SigIgn:"], 16) == 0
    assert status["Pid:"] == status["NSsid:"]
    assert jobd.output(jobd.submit("ls /proc/$$/fd; cat; pwd")).split() == [b"0", b"1", b"2", bytes(jobd.folder)]

    me = pwd.getpwuid(os.geteuid())
    job = jobd.call("submit", argv=["env"], env={"A": "b", "JOBD_POOL": "forged"})["id"]
    assert dict(line.split("=", 1) for line in jobd.output(job).decode().splitlines()) == {
        **{"HOME": me.pw_dir, "USER": me.pw_name, "LOGNAME": me.pw_name, "SHELL": me.pw_shell},
        **{"JOBD_JOB_ID": str(job), "JOBD_ATTEMPT": "1", "JOBD_POOL": "default", "JOBD_SOCKET": str(jobd.socket)},
        **{"PATH": "/usr/local/bin:/usr/bin:/bin", "A": "b", "JOBD_SLOT": "1"},
    }


def test_a_worker_reuses_its_runner(jobd):
    jobd.set_pool(size=1)
    assert len({jobd.output(job) for job in jobd.batch(["echo $PPID"] * 5)}) == 1


def test_exit_code_signal_cpu_and_memory_are_the_real_ones(jobd):
    killed = jobd.wait(jobd.submit("kill -USR1 $$"))
    assert (killed["state"], killed["exitCode"], killed["signal"]) == ("failed", None, signal.SIGUSR1)
    heavy = jobd.wait(jobd.submit("dd if=/dev/urandom of=/dev/null bs=40M count=1; exit 138"))
    assert (heavy["exitCode"], heavy["signal"]) == (138, None)
    assert heavy["maxRssBytes"] >= 40 << 20 and heavy["cpuSeconds"] > 0.005


def test_a_job_that_cannot_start_says_why(jobd):
    (jobd.folder / "plain").write_text("echo hi")
    assert jobd.ctl("run", "--", "./plain").returncode == 126
    (jobd.folder / "plain").chmod(0o755)
    assert jobd.ctl("run", "--", "./plain").returncode == 126, "argv never goes through a shell"
    missing = jobd.ctl("run", "--", "no-such-program")
    assert missing.returncode == 127 and b"no-such-program" in missing.stderr
    lost = jobd.ctl("run", "--cwd", "/no/such/folder", "true")
    assert lost.returncode == 125 and b"/no/such/folder" in lost.stderr
    assert jobd.ctl("run", "--", "/bin/sh", "-c", "exit 0").returncode == 0
    assert jobd.wait(jobd.submit("-x"))["exitCode"] == 127


def test_20_mib_of_random_bytes_come_back_identical_and_apart(jobd):
    data = random.Random(1).randbytes((3 if SANITIZED else 20) << 20)
    (jobd.folder / "data").write_bytes(data)
    for result in jobd.ctl("run", "cat data; head -c 1000 data >/dev/stderr"), jobd.ctl("logs", 1):
        assert result.stdout == data and result.stderr == data[:1000]


def test_arguments_variables_and_input_arrive_exactly(jobd):
    words = [b"a b", b"it's", b'"', b"$HOME", b"two\nlines", b"\xff\xfe", b"", b"--json"]
    assert jobd.ctl("run", "--", "printf", "%s\\0", *words).stdout.split(b"\0")[:-1] == words
    assert jobd.ctl("run", "printf", "%s", "$HOME").stdout == b"$HOME"
    assert jobd.ctl("run", "--env", b"A=\xff=\n", 'printf %s "$A"').stdout == b"\xff=\n"
    data = bytes(range(256)) * 4000
    assert jobd.ctl("run", "--stdin", "-", "cat", input=data).stdout == data


def test_a_broken_pipe_inside_a_job_is_quiet(jobd):
    result = jobd.ctl("run", "yes | head -1")
    assert (result.returncode, result.stdout, result.stderr) == (0, b"y\n", b"")


def test_a_job_that_prints_nothing_makes_no_file(jobd):
    jobd.wait(jobd.submit("true"))
    assert not list((jobd.state / "output").rglob("*"))


def family(daemon, ending):
    """A job with a grandchild, a child that outlives TERM, a setsid child and a double fork."""
    member = daemon.folder / "member"
    member.write_text('trap "echo $1 >>termed; $2" TERM\necho $$ >>pids\nwhile :; do sleep 100 & wait; done\n')
    return (
        "sh -c 'sh member grandchild exit; :' & sh member stubborn : & setsid sh member setsid : & "
        f"(setsid sh member double exit &); {ending}"
    )


def check_family_is_gone(daemon):
    assert set(lines_of(daemon.folder / "termed")) == {"grandchild", "stubborn", "setsid", "double"}
    assert not any(is_alive(int(pid)) for pid in lines_of(daemon.folder / "pids"))


def test_cancel_sends_term_then_kill_to_every_descendant(jobd):
    job = jobd.submit(family(jobd, "wait"), killGrace="1500ms")
    await_lines(jobd.folder / "pids", 4)
    jobd.call("cancel", id=job)
    assert jobd.wait(job)["state"] == "cancelled"
    check_family_is_gone(jobd)


def test_leftovers_are_stopped_when_the_main_process_ends(jobd):
    gate = Gate(jobd)
    job = jobd.submit(family(jobd, gate.command), killGrace="1500ms")
    await_lines(jobd.folder / "pids", 4)
    gate.open()
    assert jobd.wait(job)["state"] == "succeeded"
    check_family_is_gone(jobd)
    assert jobd.wait(jobd.submit("sleep 300 & exit 0", killGrace="1h"))["exitCode"] == 0


def test_leftovers_keep_lets_them_live_and_print(jobd):
    gate = Gate(jobd)
    jobd.set_pool(size=1)
    job = jobd.submit(f"({gate.command}; seq 100000 && echo yes >alive) & echo done", leftovers="keep")
    assert jobd.output(job) == b"done\n"
    jobd.wait(jobd.submit("sleep 100", timeout="20ms"))
    gate.open()
    assert await_lines(jobd.folder / "alive", 1) == ["yes"]
    until(lambda: len(jobd.runners()) == 1)


def test_a_timeout_ends_a_job_that_ignores_term_and_the_next_starts(jobd):
    jobd.set_pool(size=1)
    stubborn = jobd.submit("trap '' TERM; sleep 100", timeout=1, killGrace="200ms")
    assert jobd.wait(jobd.submit("true"))["state"] == "succeeded"
    job = jobd.get(stubborn)
    assert (job["state"], job["signal"]) == ("timedOut", signal.SIGKILL)
    assert seconds(job["finishedAt"]) - seconds(job["startedAt"]) >= 1.199
    assert jobd.ctl("wait", stubborn).returncode == 124


def test_a_timeout_holds_while_the_daemon_is_down(jobd):
    job = jobd.submit("setsid sh -c 'trap \"\" TERM; echo $$ >pid; sleep 100' & wait", timeout=1, killGrace="50ms")
    pid = await_pid(jobd.folder / "pid")
    jobd.kill()
    until(lambda: not is_alive(pid))
    assert jobd.start().wait(job)["state"] == "timedOut"


def test_signal_reaches_a_running_job_only(jobd):
    job = jobd.submit("sleep 100 & trap 'exit 42' USR1; echo $$ >pid; wait")
    await_pid(jobd.folder / "pid")
    assert jobd.ctl("signal", "usr1", job).returncode == 0
    assert jobd.wait(job)["exitCode"] == 42
    assert jobd.error("signal", id=job, signal=15) == "conflict"


def test_a_stopped_job_can_be_cancelled_without_waiting_for_the_grace(jobd):
    job = jobd.submit("echo $$ >pid; sleep 100", killGrace="1h")
    kill(await_pid(jobd.folder / "pid"), signal.SIGSTOP)
    jobd.call("cancel", id=job)
    assert jobd.wait(job)["signal"] == signal.SIGTERM


@pytest.mark.parametrize("limit", [0, 1, 1001, 588894, 588895, 600000])
def test_the_output_limit_keeps_head_and_tail(jobd, limit):
    whole = b"".join(b"%d\n" % n for n in range(1, 100001))
    job = jobd.wait(jobd.submit("seq 100000; echo small >&2", outputLimit=limit))
    head, tail = limit // 2, limit - limit // 2
    kept = whole if limit >= len(whole) else whole[:head] + whole[len(whole) - tail :]
    assert jobd.output(job["id"]) == jobd.ctl("logs", job["id"]).stdout == kept
    assert job["outputTruncated"] == (kept != whole)


def newest_of(jobd, job, size):
    newest = jobd.call("logs", id=job, tail=1, newest=size).get("newest", {"data": "", "next": 0})
    return to_bytes(newest["data"]), newest["next"]


@pytest.mark.parametrize("limit", [1001, 100000])
def test_the_newest_output_of_a_job_past_its_limit_can_be_read_while_it_runs(jobd, limit):
    gate, whole = Gate(jobd), b"".join(b"%d\n" % n for n in range(1, 100001))
    job = jobd.submit(f"seq 100000; {gate.command}; echo end", outputLimit=limit)
    until(lambda: newest_of(jobd, job, 100)[1] == len(whole))
    assert newest_of(jobd, job, 100)[0] == whole[-100:]
    assert newest_of(jobd, job, 8000)[0] == whole[-min(8000, limit - limit // 2) :]
    gate.open()
    jobd.wait(job)
    assert newest_of(jobd, job, 100) == (b"", 0) and len(jobd.output(job)) == limit
    assert not jobd.is_cluster or jobd.cluster.sql("SELECT sum(length(data)) FROM jobd.outputs") == str(limit)


@daemon_only("an agent only passes on what its daemon has read")
def test_the_newest_output_is_never_what_has_overwritten_it(jobd):
    job, ends = jobd.submit("seq 1000000000 9999999999", outputLimit="300K"), set()
    while len(ends) < 200:
        data, end = until(lambda: (found := newest_of(jobd, job, "150K"))[0] and found)
        start = end - len(data)
        lines = b"".join(b"%d\n" % (10**9 + n) for n in range(start // 11, end // 11 + 1))
        assert data == lines[start % 11 :][: len(data)]
        ends.add(end)


def test_a_job_that_prints_without_end_is_cut_and_harms_no_other(jobd):
    endless = jobd.submit("yes", outputLimit="1M")
    until(lambda: any(path.stat().st_size == 1 << 20 for path in jobd.state.rglob("*.out")))
    assert jobd.output(jobd.submit("echo fine")) == b"fine\n"
    until(lambda: not jobd.is_cluster or jobd.call("logs", id=endless)["next"] == 1 << 19)  # which copies it
    assert jobd.ctl("logs", endless).stdout == b"y\n" * (1 << 18)
    jobd.call("cancel", id=endless)
    assert jobd.wait(endless)["outputTruncated"]
    assert len(jobd.output(endless)) == 1 << 20


def test_a_daemon_whose_files_were_replaced_goes_on_starting_jobs(idle):
    copy = shutil.copytree(PROGRAMS, idle.folder / "bin", ignore=shutil.ignore_patterns("obj", "unit-tests"))
    jobd = Daemon(copy, idle.folder).start()
    try:
        shutil.rmtree(copy)
        assert jobd.output(jobd.submit("echo still")) == b"still\n"
    finally:
        jobd.close()


@pytest.mark.parametrize("ending", ["cancel", "leftovers"])
def test_stopping_a_job_reads_nothing_of_other_processes(jobd, ending):
    """So its cost does not grow with the number of jobs."""
    gate = Gate(jobd)
    jobd.set_pool(size=1)
    runner = int(jobd.output(jobd.submit("echo $PPID")))
    bystanders = [subprocess.Popen(["sleep", "100"]) for _ in range(200)]
    try:
        job = jobd.submit(f"trap '' TERM; sleep 100 & echo >>marks; exec {gate.command}", killGrace="100ms")
        await_lines(jobd.folder / "marks", 1)
        before = proc_kib(runner, "syscr", f"task/{runner}/io")
        jobd.call("cancel", id=job) if ending == "cancel" else gate.open()
        jobd.wait(job)
        assert proc_kib(runner, "syscr", f"task/{runner}/io") - before < len(bystanders)
    finally:
        for each in bystanders:
            each.kill()
            each.wait()


def test_no_variable_of_a_job_takes_the_daemons_own_from_it(jobd):
    env = {"JOBD_NODE": "x", "JOBD_JOB_ID": "77", "JOBD_ATTEMPT": "7", "JOBD_SOCKET": "/elsewhere"}
    for given in {"JOBD_NODE": "x"}, env:
        job = jobd.submit("echo $JOBD_JOB_ID $JOBD_ATTEMPT $JOBD_SOCKET", env=given)
        assert jobd.output(job).decode() == f"{job} 1 {jobd.socket}\n"
    job = jobd.submit("echo $JOBD_JOB_ID", key="cluster:mine", env={"JOBD_JOB_ID": "77"})
    assert jobd.output(job).decode() == f"{job}\n"


def test_a_running_job_keeps_its_start_time_through_a_restart(jobd):
    gate = Gate(jobd)
    jobd.set_pool(beforeExecute="sleep 0.02")  # so that the worker's time and the runner's differ
    job = jobd.submit(f"echo >>marks; {gate.command}")
    await_lines(jobd.folder / "marks", 1)
    started_at = until(lambda: jobd.get(job)["startedAt"])
    jobd.stop()
    jobd.start().wait(jobd.submit("true"))
    assert jobd.get(job)["startedAt"] == started_at
