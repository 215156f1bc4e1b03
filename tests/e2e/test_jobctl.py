"""The command line."""

import json
import os
import re
import signal
import unicodedata

import pytest
from harness import is_alive, kill
from support import IS_ROOT, NOBODY, Gate, Terminal, await_pid, daemon_only


@pytest.mark.parametrize(
    "words, status",
    [
        (["run", "exit 7"], 7),
        (["run", "kill -TERM $$"], 143),
        (["run", "--timeout", "20ms", "sleep 100"], 124),
        (["run", "--pool", "none", "true"], 125),
        (["wait", "99"], 125),
        (["wait", "98", "99"], 1),
        (["logs", "99"], 1),
        (["logs", "-f", "99"], 1),
        (["show", "99"], 1),
        (["cancel", "99"], 1),
        (["submit", "--pool", "none", "true"], 1),
        (["pool", "set", "default", "corePoolSize=9"], 1),
        (["wait", "--batch", "none"], 1),
        (["submit"], 2),
        (["submit", ""], 2),
        (["submit", "--timeout", "soon", "true"], 2),
        (["submit", "--timeuot", "1", "true"], 2),
        (["wait"], 2),
        (["show", "x"], 2),
        (["pool"], 2),
        (["pool", "set", "p", "size"], 2),
        (["frobnicate"], 2),
        (["--socket", "/no/such/socket", "stats"], 1),
        (["--socket", "/no/such/socket", "run", "true"], 125),
    ],
)
def test_exit_status(jobd, words, status):
    result = jobd.ctl(*words)
    assert result.returncode == status
    assert bool(result.stderr) == (status not in (7, 143))


def test_a_job_gets_the_callers_directory_umask_and_environment(jobd):
    script = "pwd; umask; echo ${MINE-none} ${JOBD_MINE-none}"
    variables = {"MINE": "hunter2", "JOBD_MINE": "2"}
    assert jobd.ctl("run", script, env=variables, umask=0o027).stdout.split() == [
        bytes(jobd.folder),
        b"0027",
        b"hunter2",
        b"none",
    ]
    assert jobd.ctl("run", "--clean-env", script, env=variables).stdout.split()[2] == b"none"
    assert jobd.ctl("submit", "true").stdout == b"3\n"
    assert b"hunter2" not in jobd.ctl("list", "--json").stdout + jobd.ctl("show", 1, "--json").stdout


@daemon_only("it needs no server")
def test_every_verb_has_help_without_a_daemon(idle):
    verbs = re.findall(r"^  (\w+(?: \w+)?) +[A-Z]", idle.ctl("--help").stdout.decode(), re.M)
    assert len(verbs) > 25
    for verb in verbs:
        result = idle.ctl(*verb.split(), "--help")
        assert result.returncode == 0 and result.stdout.startswith(f"usage: jobctl {verb}".encode())
    assert idle.ctl("--version").stdout.startswith(b"jobctl 0.")


@daemon_only("a cluster's reply to a retry comes before a node has claimed the job")
def test_pueues_verbs_work(jobd):
    job = int(jobd.ctl("add", "echo hi; sleep 100").stdout)
    follow = jobd.spawn_ctl("follow", job)
    assert follow.stdout.readline() == b"hi\n" == jobd.ctl("log", job).stdout
    assert b"running" in jobd.ctl("status").stdout
    assert jobd.ctl("kill", job).returncode == 0 and follow.communicate() == (b"", b"")
    assert jobd.ctl("restart", job).returncode == 0 and jobd.get(job)["attempt"] == 2


def test_wait_all_covers_a_slow_failure_and_nothing_that_ended_before(jobd):
    jobd.wait(jobd.submit("false"))
    assert jobd.ctl("wait", "--all").returncode == 0
    gate = Gate(jobd)
    slow, quick = jobd.submit(f"{gate.command}; exit 3"), jobd.submit("true")
    jobd.wait(quick)
    terminal = Terminal(jobd, "wait", "--all")
    terminal.read_until("0/1 done")
    gate.open()
    assert f"job {slow} " in terminal.read_until() and terminal.process.returncode == 1
    assert jobd.ctl("run", "jobctl wait --all").returncode == 0, "a job does not wait for itself"


def test_ctrl_c_on_run_cancels_the_job_and_shows_its_last_words(jobd):
    run = jobd.spawn_ctl("run", "sleep 100 & trap 'echo bye; exit' TERM; echo hi; wait")
    assert run.stdout.readline() == b"hi\n"
    run.send_signal(signal.SIGINT)
    assert run.communicate()[0] == b"bye\n" and run.returncode == 125
    assert jobd.get(1)["state"] == "cancelled"


def test_run_cancels_a_job_whose_output_nobody_reads(jobd):
    with jobd.spawn_ctl("run", "while echo y; do sleep 0.01; done") as run:
        run.stdout.readline()
        run.stdout.close()
        assert run.wait() == 128 + signal.SIGPIPE
    assert jobd.wait(1)["state"] == "cancelled"


def test_run_warns_of_a_pipe_that_it_leaves_unread(jobd):
    read_end, write_end = os.pipe()
    os.write(write_end, b"data")
    os.close(write_end)
    result = jobd.ctl("run", "cat", stdin=read_end)
    os.close(read_end)
    assert result.stdout == b"" and b"--stdin -" in result.stderr


def test_tables_fit_the_terminal_and_show_control_characters_escaped(jobd):
    jobd.wait(jobd.submit("echo \x1b[2J\u202e日本語" + "語" * 100 + "\nfalse", name="\x1b]0;owned\x07"))
    for columns in 40, 80, 133:
        shown = Terminal(jobd, "list", columns=columns).read_until()
        assert "\x1b[31mfailed" in shown
        plain = Terminal(jobd, "list", columns=columns, env={"NO_COLOR": "1"}).read_until()
        assert "\x1b" not in plain and "\\x1b[2J" in plain
        widths = [sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in plain.splitlines()]
        assert len(widths) == 2 and max(widths) <= columns
    for words in ["list"], ["show", 1]:
        piped = jobd.ctl(*words).stdout.decode()
        assert "\x1b" not in piped and "\u202e" not in piped and "語" * 100 + "\\nfalse" in piped


@daemon_only("a pool's settings are each node's own")
def test_reports_come_as_json(jobd):
    jobd.call("wait", ids=jobd.batch(["true"] * 120))
    assert json.loads(jobd.ctl("stats", "--json").stdout)["completedTaskCount"] == 120
    assert json.loads(jobd.ctl("show", 7, "--json").stdout)["id"] == 7
    assert [len(json.loads(jobd.ctl("list", "--json", *more).stdout)) for more in ([], ["--all"], ["-n3"])] == [
        100,
        120,
        3,
    ]
    assert json.loads(jobd.ctl("pool", "list", "--json").stdout)[0]["name"] == "default"
    assert json.loads(jobd.ctl("pool", "show", "default", "--json").stdout)["keepAliveTime"] == 60


def test_events_shows_a_job_that_is_submitted_after_it_started(jobd):
    with jobd.connect() as listener:
        assert listener.ask("events")["ok"]
        job = jobd.submit("exit 3")
        events = [listener.receive() for _ in range(3)]
    assert [(event["id"], event["state"]) for event in events] == [(job, "queued"), (job, "running"), (job, "failed")]
    assert events[-1]["exitCode"] == 3


def test_a_slow_reader_of_events_is_told_what_it_missed(jobd):
    jobd.call("pool.pause")
    with jobd.connect() as listener:
        assert listener.ask("events")["ok"]
        assert jobd.ctl("batch", input=b"true\n" * 50000).returncode == 0
        seen = missed = 0
        while seen + missed < 50000:
            event = listener.receive()
            seen, missed = seen + (event["event"] == "job"), missed + event.get("count", 0)
    assert missed and seen + missed == 50000


class Home:
    """An ordinary user with no config and no daemon. Root's default daemon is the machine's, and is left alone."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.user = NOBODY if IS_ROOT else {}
        self.variables = {"HOME": str(daemon.folder), "JOBD_SOCKET": "", "XDG_STATE_HOME": "", "XDG_CONFIG_HOME": ""}
        self.variables |= {"XDG_RUNTIME_DIR": "/nonexistent", "DBUS_SESSION_BUS_ADDRESS": "unix:path=/nonexistent"}
        daemon.state = daemon.folder / ".local/state/jobd"

    def ctl(self, *words):
        return self.daemon.ctl(*words, env=self.variables, **self.user)

    def spawn(self, *words):
        return self.daemon.spawn_ctl(*words, env=self.variables, **self.user)


@pytest.fixture
def home(idle):
    user = Home(idle)
    yield user
    user.ctl("shutdown", "--now")


def test_ten_clients_at_once_start_one_daemon(home):
    assert home.ctl("list").returncode == 1 and not home.daemon.state.exists()
    results = [client.communicate() for client in [home.spawn("run", "echo hello") for _ in range(10)]]
    assert [out for out, _ in results] == [b"hello\n"] * 10
    (notice,) = [err for _, err in results if err]
    assert notice.count(b"\n") == 1 + (b"systemd will stop it" in notice)
    assert home.ctl("shutdown").returncode == 0 and not is_alive(int(re.search(rb"pid (\d+)", notice)[1]))
    assert home.ctl("shutdown").returncode == 1
    assert len(json.loads(home.ctl("list", "--json").stdout)) == 10


def test_a_client_restarts_its_own_daemon_after_a_crash(home):
    gate = Gate(home.daemon)
    run = home.spawn("run", f"echo $$ >pid; {gate.command}; echo done")
    await_pid(home.daemon.folder / "pid")
    kill(int(re.search(rb"pid (\d+)", run.stderr.readline())[1]))
    gate.open()
    assert run.communicate()[0] == b"done\n" and run.returncode == 0


def test_a_daemon_that_cannot_start_has_its_reason_passed_on(home):
    config = home.daemon.folder / ".config/jobd/jobd.conf"
    config.parent.mkdir(parents=True)
    config.write_text("[pool default]\nsize = many\n")
    result = home.ctl("submit", "true")
    assert result.returncode == 1 and b"jobd.conf:2" in result.stderr
