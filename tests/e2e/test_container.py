"""jobd --crontab, as a container's whole command; --on-term; and the static programs."""

import json
import os
import re
import shutil
import signal
import subprocess
import tarfile

import pytest
from harness import PATIENCE, Daemon, children_of, is_alive, until
from support import (
    NOBODY,
    PROGRAMS,
    ROOT,
    Gate,
    await_lines,
    await_pid,
    daemon_only,
    lines_of,
    needs_root,
    only_plain,
    refusal_to_start,
    repair,
    shim,
)

pytestmark = daemon_only("it is about the daemon as a program")


class Container(Daemon):
    """A daemon with only --crontab, which keeps its temporary folder in the test's."""

    def __init__(self, idle):
        super().__init__(idle.programs, idle.folder)
        self.table, self.output, self.temporary = (self.folder / name for name in ("crontab", "output", "tmp"))
        self.temporary.mkdir()
        self.temporary.chmod(0o1777)
        self.environment = {**idle.environment, "TMPDIR": str(self.temporary), "HOME": "/nonexistent"}

    def write(self, text):
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").chmod(0o666)
        (self.folder / "draft").replace(self.table)

    def command(self):
        return [str(self.programs / "jobd"), "--crontab", "crontab"]

    def run(self, text, *options, env=None, **how):
        if text is not None:
            self.write(text)
        with self.output.open("ab") as output, self.log.open("ab") as log:
            how = {"stdout": output, "stderr": log, **how}
            self.process = subprocess.Popen(
                [*self.command(), *options], cwd=self.folder, env={**self.environment, **(env or {})}, **how
            )
        self.socket = until(lambda: next(self.temporary.glob("*/jobd.sock"), None) or self.process.poll())
        self.state = self.socket.with_name("state")
        until(self._answers)
        return self

    def commands(self):
        return [each["command"] for each in self.call("schedule.list")["schedules"]]

    def await_log(self, text):
        until(lambda: text in self.log.read_text())

    def unnamed_ctl(self, *words, **how):
        return self.ctl(*words, env={"JOBD_SOCKET": ""}, **how)


@pytest.fixture
def box(idle):
    container = Container(idle)
    yield container
    if container.process:
        container.process.kill()
        container.process.wait()
        container.kill_runners_and_jobs()


def test_a_job_gets_the_daemons_environment_and_directory_and_none_is_stored(box):
    box.run(
        "OWN=table\n# jobd: name=first\n@reboot echo $TOKEN $OWN $PWD >seen\n", env={"TOKEN": "s3cret", "OWN": "daemon"}
    )
    assert await_lines(box.folder / "seen", 1) == [f"s3cret table {box.folder}"]
    assert (
        box.wait(1)["state"] == "succeeded" and box.call("schedule.show", name="first")["schedule"]["overlap"] == "skip"
    )
    assert not [path for path in box.state.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]
    assert box.stop() == 0 and list(box.temporary.iterdir()) == [] and "notice" not in box.log.read_text()


def test_each_line_goes_to_its_stream_at_once_after_a_tag(box):
    gate = Gate(box)
    box.run(
        f"# jobd: name=talk\n@reboot echo out; echo err >&2; {gate.command}; "
        "printf 'a\\tb\\r\\n\\033[1m\\377'; exit 3\n"
    )
    assert await_lines(box.output, 1) == ["talk[1]: out"]
    box.await_log("\ntalk[1]: err\n")
    gate.open()
    assert await_lines(box.output, 3)[1:] == ["talk[1]: a\tb", "talk[1]: \\x1b[1m\\xff"]
    box.await_log("talk[1]: failed with exit code 3, after ")
    assert box.log.read_text().index("talk[1]: started: echo out;") < box.log.read_text().index("talk[1]: err")


def test_json_has_one_object_for_each_line_in_order_and_whole_on_one_pipe(box):
    # Less than the daemon holds for a reader, so that a busy machine loses no line.
    command = "seq 10000; head -c 70000 /dev/zero | tr '\\0' x; printf '\\n\"\\377\\n'"
    box.run(
        f"# jobd: name=a outputLimit=0\n@reboot {command}\n# jobd: name=b\n@reboot seq 10000 >&2\n",
        "--log-format=json",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    lines = []
    results = 0
    for text in box.process.stdout:
        lines.append(json.loads(text))
        results += lines[-1].get("event") == "result"
        if results == 2:
            break
    first, *printed, last = (line for line in lines if line.get("schedule") == "a")
    assert (first["event"], last["state"], last["exitCode"], last["job"]) == ("start", "succeeded", 0, first["job"])
    assert [line["message"] for line in printed] == [*map(str, range(1, 10001)), "x" * 65536, "x" * 4464, '"\\xff']
    assert sum(line.get("stream") == "stderr" for line in lines) == 10000
    assert all({"time", "level", "message"} <= set(line) for line in lines)


def test_a_flood_of_short_lines_pushes_out_no_result(box):
    box.run("@reboot yes | head -500000\n", "--log-format=json", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    box.wait(until(box.ids)[0])
    box.process.terminate()
    assert b'"event":"result"' in box.process.stdout.read()


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_stalled_reader_loses_counted_lines_and_stalls_no_job(box, stream):
    count = 20000
    box.run(f"# jobd: name=s\n@yearly yes {'x' * 999} | head -{count} >/dev/{stream}\n", **{stream: subprocess.PIPE})
    assert box.wait(box.call("schedule.run", name="s")["id"])["state"] == "succeeded"
    assert box.wait(box.submit("true"))["state"] == "succeeded"
    box.process.terminate()
    text = getattr(box.process, stream).read().decode()
    lost = sum(map(int, re.findall(rf"(\d+) lines were lost, since {stream}", text + box.log.read_text())))
    assert lost > 0 and lost + text.count("s[1]: xxx") == count and box.process.wait() == 0


def test_a_reader_that_never_reads_does_not_keep_the_daemon(box):
    box.run("@reboot seq 100000\n", stdout=subprocess.PIPE)
    box.await_log("succeeded")
    assert box.stop() == 0 and "lines were lost" in box.log.read_text()


def test_nor_does_one_that_reads_slowly(box):
    box.run("@reboot seq 300000\n", stdout=subprocess.PIPE)
    box.await_log("succeeded")
    box.process.terminate()
    until(lambda: not os.read(box.process.stdout.fileno(), 2048))
    assert box.process.wait() == 0 and "lines were lost" in box.log.read_text()


def test_an_error_ends_the_start_and_later_leaves_the_last_good_table(box):
    assert "cannot read" in refusal_to_start(box)
    box.write("@daily good\n61 * * * * bad\n")
    assert "crontab:2: minute" in refusal_to_start(box) and list(box.temporary.iterdir()) == []
    box.run("@daily one\n")
    for spoil in lambda: box.write("@daily two\n61 * * * * bad\n"), box.table.unlink:
        box.log.write_text("")
        spoil()
        box.await_log("the last good table")
        box.call("reload")
        assert box.commands() == ["one"]
    box.write("\ufeff*/5 0 0 * * mon-fri 2099 three\r\n\r\n0 0 L * * sleep 5")
    until(lambda: box.commands() == ["three", "sleep 5"])
    assert "cron would" not in box.log.read_text()


@pytest.mark.parametrize(
    "text, variables, cause",
    [
        (
            "@daily true\n",
            {"TZ": "Europe/Nowhere"},
            "crontab:1: the daemon's time zone Europe/Nowhere is not installed",
        ),
        ("# jobd: pool=nope\n@daily true\n", {}, "crontab:2: there is no pool nope"),
        ("*/5 * * * * 2030 echo\n", {}, "five fields, or seven"),
        ("0 0 12 * * ? echo\n", {}, "five fields, or seven"),
        ("0 0 9 * * mon echo\n", {}, "five fields, or seven"),
    ],
)
def test_a_line_that_could_never_run_as_meant_ends_the_start(box, text, variables, cause):
    box.write(text)
    box.environment.update(variables)
    assert cause in refusal_to_start(box) and cause in refusal_to_start(box, "--check")


def test_a_daemon_whose_temporary_state_is_removed_exits_and_a_usual_cleaning_spares_it(box):
    box.run("# jobd: name=s\n@yearly rm -rf $TMPDIR/*\n* * * * * * * true\n")
    assert box.wait(box.call("schedule.run", name="s")["id"])["state"] == "succeeded"
    shutil.rmtree(box.state, ignore_errors=True)
    assert box.process.wait(PATIENCE) == 1 and "has been removed" in box.log.read_text()


def test_what_a_temporary_state_would_lose_is_cancelled_and_told(box, receiver):
    box.run(f"# jobd: name=s retries=2 retryDelay=1h notify={receiver.url}\n@reboot exit 1\n")
    until(lambda: box.ids(state="waiting"))
    assert box.stop() == 0 and "job 1 is cancelled" in box.log.read_text()
    assert [(notice["event"], notice["job"]["state"]) for notice in receiver.notices] == [("failure", "cancelled")]


def test_so_are_the_retries_of_jobs_that_fail_together_after_a_term(box, receiver):
    gate = Gate(box)
    box.run(f"# jobd: retries=1 retryDelay=1h notify={receiver.url}\n@reboot {gate.command}; exit 1\n" * 20)
    until(lambda: box.log.read_text().count("]: started") == 20)
    box.process.terminate()
    box.await_log("shutting down")
    gate.open()
    assert box.process.wait(PATIENCE) == 0
    assert [notice["job"]["state"] for notice in receiver.notices] == ["cancelled"] * 20


def test_the_link_of_a_config_map_is_followed(box):
    def publish(version):
        (box.folder / version).mkdir()
        (box.folder / version / "crontab").write_text(f"@daily {version}\n")
        (box.folder / "..new").symlink_to(version)
        (box.folder / "..new").replace(box.folder / "..data")

    publish("v1")
    box.table.symlink_to("..data/crontab")
    assert box.run(None).commands() == ["v1"]
    publish("v2")
    until(lambda: box.commands() == ["v2"])


def test_check_covers_the_table_and_the_configs_crontabs(box, cron):
    box.write("* * * * * * * fine\n")
    assert repair(box, "--check").stdout.endswith("crontab is valid\n")
    for text in "# jobd: timout=1h\n@daily true\n", "# jobd: notify=nobody\n@daily true\n", "* * * * * * true\n":
        box.write(text)
        assert "crontab:" in refusal_to_start(box, "--check")
    box.write("@daily true\n")
    (cron.parts / "part.dpkg-old").touch()
    assert repair(box, "--check", "--config", box.config).returncode == 0
    cron.write(cron.parts / "part", "0 25 * * * root true\n")
    for daemon in box, cron.daemon:
        assert "part:1: hour" in refusal_to_start(daemon, "--check", "--config", box.config)
    assert list(box.temporary.iterdir()) == []


def test_only_mailto_has_both_streams_mailed(box, cron):
    box.run("@reboot echo quiet\nMAILTO=ops\n@reboot echo out; echo err >&2\n", "--config", box.config)
    until(lambda: len(box.ids(state="succeeded")) == 2)
    assert box.stop() == 0 and [mail.get_payload() for mail in cron.await_mails(1)] == ["out\nerr\n"]


def test_term_starts_nothing_more_waits_and_tries_the_notices(box, receiver):
    gate = Gate(box)
    box.run(
        f"# jobd: name=s notify={receiver.url} notifyOn=success,missed\n"
        f"@reboot {gate.command}; echo done\n* * * * * * * true\n"
    )
    box.await_log("s[1]: started")
    box.process.terminate()
    box.await_log("shutting down")
    before = box.ids()
    with pytest.raises(TimeoutError):
        until(lambda: box.ids() != before, 1.2)
    gate.open()
    assert box.process.wait(PATIENCE) == 0 and lines_of(box.output) == ["s[1]: done"]
    assert [notice["event"] for notice in receiver.notices] == ["success"]


def test_two_signals_at_once_are_one_request(box):
    gate = Gate(box)
    box.run(f"# jobd: name=s\n@reboot {gate.command}; echo done\n").await_log("started")
    for number in signal.SIGSTOP, signal.SIGINT, signal.SIGTERM, signal.SIGCONT:
        box.process.send_signal(number)
    box.await_log("shutting down")
    assert box.ids(state="running") == [1]
    gate.open()
    assert box.process.wait(PATIENCE) == 0 and lines_of(box.output) == ["s[1]: done"]


def test_a_second_term_stops_the_jobs(box):
    box.run("# jobd: name=s\n@reboot trap 'echo tidy; exit' TERM; echo $$ >pid; sleep 600 & wait\n")
    pid = await_pid(box.folder / "pid")
    box.process.terminate()
    box.await_log("shutting down")
    assert is_alive(pid) and box.stop() == 0 and not is_alive(pid)
    assert lines_of(box.output) == ["s[1]: tidy"] and "s[1]: cancelled" in box.log.read_text()


@pytest.mark.parametrize("action, state", [("wait", "succeeded"), ("stop", "failed"), ("leave", "running")])
def test_on_term_chooses_what_becomes_of_running_jobs(idle, action, state):
    usual, gate = idle.command(), Gate(idle)
    idle.command = lambda: [*usual, "--on-term", action]
    job = idle.start().submit(f"echo $$ >pid; exec {gate.command}")
    await_pid(idle.folder / "pid")
    idle.process.terminate()
    if action == "wait":
        until(lambda: "shutting down" in idle.log.read_text())
        gate.open()
    assert idle.process.wait(PATIENCE) == 0 and idle.start().states(job) == [state]


def test_a_daemon_after_a_crash_adopts_the_job_and_passes_its_lines_on(box):
    gate = Gate(box)
    box.run(f"# jobd: name=s\n@reboot echo before; {gate.command}; echo after\n")
    await_lines(box.output, 1)
    assert "already running" in refusal_to_start(box)
    box.kill()
    box.socket.unlink()
    box.run(None).await_log("its last run has not ended")
    gate.open()
    assert await_lines(box.output, 2) == ["s[1]: before", "s[1]: after"]


@needs_root
def test_jobctl_finds_the_daemon_for_its_user_and_root_and_for_nobody_else(box):
    if any(map(os.path.exists, ["/run/jobd/jobd.sock", "/var/lib/jobd", "/run/systemd/system"])):
        pytest.skip("this machine has a daemon of its own, or systemd")
    box.run("# jobd: name=s\n@yearly id -un\n", **NOBODY)
    for user in {}, NOBODY:
        assert box.unnamed_ctl("health", **user).stdout == b"ok\n"
        assert (
            box.unnamed_ctl("schedule", "run", "--wait", "s", **user).stdout
            == b"nobody\n"
            == box.unnamed_ctl("logs", **user).stdout
        )
    # PID 1 is root's, so this is no container of that user's, and root's work is not for this daemon.
    assert b"no daemon is running" in box.unnamed_ctl("set", 1, "--rename", "x").stderr
    assert b"only until it stops" in box.unnamed_ctl("submit", "true", **NOBODY).stderr and len(box.ids()) == 3
    assert b"no daemon is running" in box.unnamed_ctl("health", user=1).stderr
    assert b"serves only its owner" in box.ctl("stats", user=1).stderr


def test_health_fails_for_a_daemon_that_is_gone_or_cannot_write(idle):
    assert idle.ctl("health").returncode == 1
    controls, variables = shim(idle)
    assert idle.start(**variables).ctl("health").returncode == 0
    (controls / "full").touch()
    assert idle.ctl("health").returncode == 1
    (controls / "full").unlink()
    assert idle.ctl("health").returncode == 0
    (controls / "hold").touch()
    assert b"does not answer" in idle.ctl("health").stderr
    (controls / "hold").unlink()


@only_plain
def test_an_old_sqlite_is_refused_as_that_and_nfs_is_warned_of(idle):
    idle.start().stop()
    controls, variables = shim(idle, "machine")
    (controls / "sqlite").write_text("3034001")
    refusal = repair(idle, **variables)
    assert refusal.returncode == 1 and "needs 3.35" in refusal.stderr and "damaged" not in refusal.stderr
    (controls / "sqlite").rename(controls / "nfs")
    assert "is on NFS" in idle.start(**variables).log.read_text()


def unpack(folder):
    version = subprocess.check_output([PROGRAMS / "jobd", "--version"], text=True).split()[1]
    with tarfile.open(PROGRAMS.parent / f"dist/jobd-{version}.tar.gz") as archive:
        archive.extractall(folder)
    assert f"jobd-{version}.tar.gz" in (ROOT / "docs/containers.md").read_text()
    return folder / f"jobd-{version}"


@only_plain
def test_the_static_daemon_refuses_a_config_that_needs_pam_or_a_directory_of_users(idle):
    idle.programs = unpack(idle.folder) / "bin"
    for text, cause in [
        ("[daemon]\npamService = jobd\n", "built without PAM"),
        ("[daemon]\nsocketGroup = in-ldap\n", "only /etc/passwd"),
        ("[schedule s]\ncron = @daily\ncommand = true\nuser = in-ldap\n", "only /etc/passwd"),
    ]:
        idle.config.write_text(text)
        assert cause in refusal_to_start(idle)


ENTER = """
mount --bind root root && mount -o remount,bind,ro root
mount -t proc proc root/proc
mount -t tmpfs -o mode=755 tmpfs root/dev && touch root/dev/null && mount --bind /dev/null root/dev/null
mkdir root/dev/shm && mount -t tmpfs -o size=64m,noexec tmpfs root/dev/shm
exec env -i GREETING=hello PATH=$PROGRAMS:/bin $INIT /usr/sbin/chroot --userspec=4321:4321 root jobd --crontab /crontab
"""


@needs_root
@only_plain
@pytest.mark.parametrize("init", ["", "/usr/bin/tini --"])
def test_the_tarball_runs_a_crontab_in_a_bare_read_only_root_as_a_uid_without_an_account(idle, init):
    root = idle.folder / "root"
    programs = f"/{unpack(root).name}/bin"
    for name in "bin", "proc", "dev":
        (root / name).mkdir()
    shutil.copy("/bin/busybox", root / "bin")
    for name in "sh", "flock", "true", "id":
        (root / "bin" / name).symlink_to("busybox")
    shutil.copytree("/usr/share/zoneinfo/Europe", root / "usr/share/zoneinfo/Europe")
    table = "# jobd: name=s\n* * * * * * * echo $GREETING $(id -u); flock -s /gate true; echo finished\n"
    (root / "crontab").write_text(table + "CRON_TZ=Europe/Berlin\n@daily true\nCRON_TZ=Etc/UTC\n@daily true\n")
    gate = Gate(idle, "root/gate")
    command = ["unshare", "--mount", "--pid", "--fork", "sh", "-ec", ENTER]
    environment = {**os.environ, "PROGRAMS": programs, "INIT": init}
    with subprocess.Popen(
        command, cwd=idle.folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as outer:
        try:
            assert outer.stdout.readline() == "s[1]: hello 4321\n", outer.stderr.read()
            (first,) = children_of(outer.pid)
            for user in "0:0", "4321:4321":
                inside = [
                    "nsenter",
                    f"--target={first}",
                    "--mount",
                    "--pid",
                    "/usr/sbin/chroot",
                    f"--userspec={user}",
                    root,
                ]
                assert (
                    subprocess.check_output([*inside, f"{programs}/jobctl", "health"], env={"PATH": "/usr/bin"})
                    == b"ok\n"
                )
            if not init:
                submit = [*inside, f"{programs}/jobctl", "submit", "true"]
                assert b"only until it stops" in subprocess.check_output(
                    submit, env={"PATH": "/usr/bin:/bin"}, stderr=subprocess.STDOUT
                )
            os.kill(first, signal.SIGTERM)
            assert any("shutting down" in line for line in outer.stderr)
            gate.open()
            assert outer.stdout.read() == "s[1]: finished\n" and outer.wait() == 0
        finally:
            for child in children_of(outer.pid) if outer.poll() is None else []:
                os.kill(child, signal.SIGKILL)
