"""Who a job is, and who did what. The daemon sees an /etc of its own, with the test's accounts and PAM files."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import until
from support import ROOT, Terminal, await_lines, await_pid, daemon_only, needs_root, parent_of

pytestmark = [needs_root, daemon_only("a node's daemon starts its jobs, whichever way they came")]

UID, OTHER = 4242, 4243


class Machine:
    def __init__(self, cron):
        self.daemon, self.etc = cron.daemon, cron.daemon.folder / "etc"
        if subprocess.run(["unshare", "--mount", "true"]).returncode:
            pytest.skip("cannot make a mount namespace here")
        for name in "pam.d", "security":
            shutil.copytree(Path("/etc", name), self.etc / name)
        shutil.copy("/etc/ld.so.cache", self.etc)
        shutil.copy(ROOT / "debian/jobd.pam", self.etc / "pam.d/jobd")
        (self.etc / "group").write_text("root:x:0:\nusers:x:100:\n")
        self.set_users(first=UID, second=OTHER)
        self.cron_config = self.daemon.config.read_text()

    def set_users(self, expired=(), **uids):
        uids = {"root": 0, **uids}
        (self.etc / "passwd").write_text(
            "".join(f"{name}:x:{uid}:{100 * bool(uid)}::/:/bin/sh\n" for name, uid in uids.items())
        )
        (self.etc / "shadow").write_text(
            "".join(f"{name}:*:19000:0:99999:7::{'1' * (name in expired)}:\n" for name in uids)
        )

    def start(self, config=""):
        prefix = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', str(self.etc)]
        return self.daemon.start(self.cron_config + "[daemon]\nsocketGroup = users\n" + config, prefix)


@pytest.fixture
def machine(cron):
    return Machine(cron)


def output_of(jobd, command, **fields):
    return jobd.output(jobd.submit(command, **fields)).decode().strip()


def fire_only_line(jobd):
    (line,) = jobd.call("schedule.list")["schedules"]
    return jobd.wait(jobd.call("schedule.run", name=line["name"])["id"])


def test_a_new_account_with_an_old_uid_gets_nothing_of_the_old_one(machine, connect_as):
    jobd = machine.start()
    jobd.call("pool.pause")
    old = connect_as(UID)
    job = old.call("submit", command="true", env={"SECRET": "x"}, key="k", token="t")["id"]
    old.call("schedule.add", name="s", cron="@yearly", command="true")
    machine.set_users(heir=UID)
    heir = connect_as(UID)
    assert heir.ask("get", id=job, env=True).get("error", {}).get("code") == "notFound"
    assert heir.call("list")["jobs"] == heir.call("schedule.list")["schedules"] == []
    own = heir.call("submit", command="true", key="k", token="t")
    assert own["outcome"] == "accepted" and not old.ask("submit", command="true")["ok"]
    fired = jobd.call("schedule.run", name="s", owner=str(UID))["id"]
    jobd.call("pool.resume")
    assert [jobd.wait(each)["state"] for each in (job, fired, own["id"])] == ["failed", "failed", "succeeded"]
    assert "user" in jobd.get(job)["error"]
    machine.set_users(first=UID)
    assert connect_as(UID).call("get", id=job, env=True)["job"]["env"] == {"SECRET": "x"}


def test_an_expired_account_runs_no_job_and_no_crontab(machine, connect_as):
    jobd = machine.start("pamService = jobd\n")
    mark = jobd.folder / "mark"
    connect_as(UID).call("crontab.set", table=f"@yearly touch {mark}\n")
    assert fire_only_line(jobd)["state"] == "succeeded"
    mark.unlink()
    machine.set_users(first=UID, second=OTHER, expired=["first"])
    for job in fire_only_line(jobd), jobd.wait(jobd.submit(f"touch {mark}", user="first")):
        assert job["state"] == "failed" and "account" in job["error"] and not mark.exists()
    assert output_of(jobd, "id -un", user="second") == "second"


def test_limits_conf_applies_and_the_lower_limit_wins(machine):
    (machine.etc / "security/limits.conf").write_text("first - nofile 200\nroot - nofile 300\n")
    jobd = machine.start("pamService = jobd\n[pool low]\nopenFilesLimit = 100\n[pool high]\nopenFilesLimit = 400\n")
    limits = [output_of(jobd, "ulimit -Hn", user="first", pool=pool) for pool in ("default", "low", "high")]
    assert limits == ["200", "100", "200"]
    jobd.call("crontab.set", table="@yearly ulimit -Hn\n")
    assert jobd.output(fire_only_line(jobd)["id"]) == b"300\n"


def test_a_session_sets_the_loginuid(machine):
    if subprocess.run(["sh", "-c", "echo 1 >/proc/self/loginuid"], capture_output=True).returncode:
        pytest.skip("the loginuid cannot be set here")
    jobd = machine.start("pamService = jobd\n")
    assert output_of(jobd, "cat /proc/self/loginuid", user="first") == str(UID)
    assert output_of(jobd, "cat /proc/self/loginuid") == Path("/proc/self/loginuid").read_text()


def test_roots_own_submits_have_no_session_and_a_session_ends_as_its_job_did(machine):
    calls = machine.daemon.folder / "calls"
    with (machine.etc / "pam.d/jobd").open("a") as service:
        service.write(f"session required pam_exec.so /bin/sh -c [echo $PAM_TYPE $PAM_USER >>{calls}]\n")
    jobd = machine.start("pamService = jobd\n")
    assert output_of(jobd, "cat /proc/$PPID/comm") == "jobd-runner" and not calls.exists()
    assert jobd.wait(jobd.submit("exit 7", user="first"))["exitCode"] == 7
    assert calls.read_text() == "open_session first\nclose_session first\n"
    assert jobd.wait(jobd.submit("kill -SEGV $$", user="first"))["signal"] == 11
    assert "cannot" in jobd.wait(jobd.call("submit", argv=["/no/such"], user="first")["id"])["error"]
    job = jobd.submit("sleep 100 & trap 'exit 5' USR1; echo $$ >pid; wait", user="first")
    assert Path(f"/proc/{parent_of(await_pid(jobd.folder / 'pid'))}/comm").read_text() == "jobd-session\n"
    jobd.kill()
    machine.start("pamService = jobd\n").call("signal", id=job, signal=signal.SIGUSR1)
    assert jobd.wait(job)["exitCode"] == 5
    assert jobd.wait(jobd.submit("sleep 100", user="first", timeout="500ms"))["state"] == "timedOut"


def test_a_job_in_a_session_leads_its_process_group(machine):
    jobd = machine.start("pamService = jobd\n")
    assert jobd.wait(jobd.submit("sleep 100 & kill -USR1 -$$; sleep 100", user="first"))["signal"] == signal.SIGUSR1
    job = jobd.submit("exec timeout 100 sh -c 'echo $$ >pid; exec sleep 100'", user="first")
    await_pid(jobd.folder / "pid")
    jobd.call("signal", id=job, signal=signal.SIGKILL)
    assert jobd.wait(job)["signal"] == signal.SIGKILL
    assert jobd.wait(jobd.submit("sleep 100 &", user="first", killGrace="1h"))["leftoversKilled"] == 1


def test_jobs_of_two_users_share_no_keyring(idle):
    if subprocess.run(["keyctl", "session", "-", "true"], capture_output=True).returncode:
        pytest.skip("keys are forbidden here")
    jobd = idle.start("", prefix=["keyctl", "session", "-"])
    assert output_of(jobd, "keyctl print $(keyctl add user note secret @s)", user="daemon") == "secret"
    assert output_of(jobd, "keyctl print %user:note || echo none", user="bin") == "none"


def test_a_signal_reaches_only_what_the_user_could_signal(idle, connect_as):
    jobd = idle.start("[daemon]\nsocketGroup = users\n")
    to_root = jobd.folder / "setpriv"
    shutil.copy("/usr/bin/setpriv", to_root)
    os.chown(to_root, 0, 1)
    to_root.chmod(0o4750)
    if subprocess.run([to_root, "--reuid=0", "true"], user=1, group=1, capture_output=True).returncode:
        pytest.skip("setuid programs do not work here")
    marks = jobd.folder / "marks"
    marks.touch()
    marks.chmod(0o666)
    loop = "trap 'echo $0 >>marks' USR1; echo ready >>marks; until [ -e stop ]; do sleep 0.01; done; sleep 0"
    job = jobd.submit(
        f'{to_root} --reuid=0 sh -c "$LOOP" root & exec sh -c "$LOOP" own',
        user="daemon",
        leftovers="keep",
        env={"LOOP": loop + "; echo done >>marks", "PATH": "/usr/bin:/bin"},
    )
    await_lines(marks, 2)
    connect_as(1).call("signal", id=job, signal=signal.SIGUSR1)
    until(lambda: "own" in marks.read_text())
    (jobd.folder / "stop").touch()
    until(lambda: marks.read_text().count("done") == 2)
    assert "root" not in marks.read_text()


def test_a_member_cannot_retry_a_job_in_the_pool_cron(machine, connect_as):
    jobd = machine.start()
    member = connect_as(UID)
    member.call("crontab.set", table="@yearly false\n")
    job = fire_only_line(jobd)["id"]
    (jobd.folder / "deny").write_text("first\n")
    assert member.ask("retry", id=job).get("error", {}).get("code") == "denied"
    assert member.call("retry", ids=[job])["refused"][0]["error"]["code"] == "denied"
    assert jobd.ask("retry", id=job)["ok"]


def test_a_users_crontab_writes_no_escape_to_a_terminal(cron, connect_as):
    jobd = cron.daemon.start()
    table = "@yearly\techo é \x1b]0;title\x07#\n"
    connect_as(1).call("crontab.set", table=table)
    assert cron.crontab("-u", "daemon", "-l").stdout.decode() == table
    screen = Terminal(jobd, "crontab", "-u", "daemon", "-l").read_until()
    assert screen.startswith("@yearly\techo é ") and screen.endswith("#\r\n")
    assert not set("\x1b\x07\r") & set(screen[:-2])


def test_each_change_and_each_act_on_anothers_job_is_logged_with_the_user(machine, connect_as):
    jobd = machine.start()
    member = connect_as(UID)
    member.call("crontab.set", table="@yearly true\n")
    jobd.call("crontab.remove", user="first")
    member.call("schedule.add", name="s", cron="@yearly", command="true")
    jobd.call("schedule.pause", name="s")
    member.call("schedule.remove", name="s")
    jobd.set_pool("p", size=3, afterExecute="echo secret")
    jobd.call("pool.shutdown", pool="p", now=True)
    assert not member.ask("pool.pause")["ok"]
    theirs, own = member.call("submit", command="sleep 100")["id"], jobd.submit("true", delay="1h")
    until(lambda: jobd.states(theirs) == ["running"])
    member.call("signal", id=theirs, signal=signal.SIGCONT)
    jobd.call("signal", id=theirs, signal=signal.SIGKILL)
    jobd.call("cancel", id=own)
    jobd.wait(theirs)
    jobd.call("retry", id=theirs)
    jobd.call("cancel", ids=[theirs, own])
    jobd.wait(theirs)
    jobd.call("clean")
    assert [line.partition(": ")[2] for line in jobd.log.read_text().splitlines() if "(uid " in line] == [
        "first (uid 4242): crontab.set of first",
        "root (uid 0): crontab.remove of first",
        'first (uid 4242): schedule.add s {"cron":"@yearly"}',
        "root (uid 0): schedule.pause s of first",
        "first (uid 4242): schedule.remove s of first",
        'root (uid 0): pool.set p {"size":3,"afterExecute":"..."}',
        "root (uid 0): pool.shutdown p now",
        "root (uid 0): signal of job 1 of first",
        "root (uid 0): retry of job 1 of first",
        "root (uid 0): cancel of job 1 of first, among [[1,2]]",
        "root (uid 0): clean of job 1 of first, among 1 of other users",
    ]
