"""Several users on root's daemon. It uses accounts that every Debian system has."""

import json
import os
import pwd
import subprocess

import pytest
from harness import until
from support import ROOT, Gate, await_lines, daemon_only, needs_root, unsanitized

pytestmark = needs_root

SOCKET_GROUP = 100  # users
CONFIG = "[daemon]\nsocketGroup = users\n"


def member(name):
    account = pwd.getpwnam(name)
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": [SOCKET_GROUP]}


ALICE, BOB = member("daemon"), member("bin")


def ask_as(daemon, who, op, **fields):
    request = json.dumps({"op": op, **fields}).encode()
    command = ["socat", "-t", "30", "-", f"UNIX-CONNECT:{daemon.socket}"]
    return json.loads(subprocess.run(command, input=request, capture_output=True, **who).stdout)


def code_as(daemon, who, op, **fields):
    return ask_as(daemon, who, op, **fields)["error"]["code"]


@pytest.fixture
def shared(idle):
    return idle.start(CONFIG)


def test_a_job_runs_as_its_submitter_with_the_groups_of_the_user_database(shared):
    result = shared.ctl("run", "--clean-env", "id; echo $HOME >/dev/stderr", **ALICE)
    assert result.stdout == subprocess.check_output(["id", "daemon"])
    assert result.stderr.decode().strip() == pwd.getpwnam("daemon").pw_dir
    assert shared.get(1)["user"] == "daemon"


def test_the_directory_is_entered_with_the_users_own_rights(shared):
    private = shared.folder / "private"
    private.mkdir(mode=0o700)
    result = shared.ctl("run", "--cwd", private, "ls", **ALICE)
    assert result.returncode == 125 and b"Permission denied" in result.stderr


def test_one_user_sees_and_changes_nothing_of_anothers(shared):
    events = shared.spawn_ctl("events", **BOB)
    ended = ask_as(shared, ALICE, "submit", command="echo secret", key="k", token="t")["id"]
    shared.wait(ended)
    running = ask_as(shared, ALICE, "batch", batch="b", jobs=[{"command": "sleep 100"}])["ids"][0]
    until(lambda: shared.states(running) == ["running"])
    for job in ended, running:
        for op in "get", "wait", "logs", "cancel", "retry":
            assert code_as(shared, BOB, op, id=job) == "notFound"
        for op in "wait", "tally", "cancel", "retry":
            assert code_as(shared, BOB, op, ids=[job]) == "notFound"
        assert code_as(shared, BOB, "signal", id=job, signal=9) == "notFound"
        assert code_as(shared, BOB, "submit", command="true", after=[job]) == "notFound"
    assert ask_as(shared, BOB, "list")["jobs"] == ask_as(shared, BOB, "list", batch="b")["jobs"] == []
    assert ask_as(shared, BOB, "clean")["removed"] == 0
    assert shared.ctl("cancel", "--batch", "b", **BOB).returncode == 1
    assert shared.ctl("wait", "--all", **BOB).returncode == 0
    assert shared.states(ended, running) == ["succeeded", "running"]
    own = ask_as(shared, BOB, "submit", command="true", key="k", token="t")
    assert own["outcome"] == "accepted"
    assert json.loads(events.stdout.readline())["id"] == own["id"]
    events.kill()
    events.communicate()


@daemon_only("test_cluster.py has the agent's rules")
def test_only_the_owner_changes_pools_or_the_daemon(shared):
    shared.set_pool(onTerminated="echo secret")
    for op in "reset", "pause", "resume", "prestart", "shutdown", "start", "delete", "set":
        assert code_as(shared, ALICE, f"pool.{op}", pool="default") == "denied"
    for op in "reload", "shutdown", "backup":
        assert code_as(shared, ALICE, op) == "denied"
    assert code_as(shared, ALICE, "submit", command="true", priority=1) == "denied"
    assert code_as(shared, ALICE, "submit", command="true", user="root") == "denied"
    assert code_as(shared, ALICE, "batch", jobs=[{"command": "true", "user": "bin"}]) == "denied"
    assert "secret" not in json.dumps(ask_as(shared, ALICE, "stats"))


def test_root_may_name_the_user_who_then_owns_the_job(shared):
    job = shared.submit("id -un", user="bin")
    assert shared.output(job) == b"bin\n" and ask_as(shared, BOB, "get", id=job)["ok"]
    assert shared.error("submit", command="true", user="no-such-user") == "notFound"


def test_those_outside_the_group_are_denied(shared):
    assert code_as(shared, {**ALICE, "extra_groups": []}, "stats") == "denied"
    shared.config.write_text("[daemon]\nsocketGroup =\n")
    shared.call("reload")
    assert code_as(shared, ALICE, "submit", command="true") == "denied"


@daemon_only("test_cluster.py has the agent's rules")
def test_a_users_daemon_serves_that_user_alone(idle):
    idle.config.write_text(CONFIG)
    idle.process = subprocess.Popen(idle.command(), env=idle.environment, **ALICE)
    until(lambda: idle.ctl("stats", **ALICE).returncode == 0)
    os.chmod(idle.socket, 0o666)
    assert code_as(idle, BOB, "stats") == idle.error("stats") == "denied"


def test_limits_per_user_spare_the_others_and_the_owner(idle):
    jobd = idle.start(CONFIG + "maxJobsPerUser = 2\nmaxConnectionsPerUser = 2\n")
    result = jobd.ctl("batch", "--delay", "1h", input=b"true\n" * 3, **ALICE)
    assert result.returncode == 75 and b"maxJobsPerUser" in result.stderr and b"refused lines: 3\n" in result.stderr
    assert len(jobd.batch(["true"] * 5, delay="1h")) == 5 and ask_as(jobd, BOB, "submit", command="true")["ok"]
    jobd.call("cancel", id=1)
    assert ask_as(jobd, ALICE, "submit", command="true")["ok"]

    listeners = [jobd.spawn_ctl("events", **ALICE) for _ in range(3)]
    (refused,) = until(lambda: [listener for listener in listeners if listener.poll() is not None])
    assert b"maxConnectionsPerUser" in refused.stderr.read() and ask_as(jobd, BOB, "stats")["ok"]
    for listener in listeners:
        listener.kill()
        listener.communicate()


@daemon_only("the shared queue has no limit and no policy")
def test_a_parked_job_comes_back_as_its_user_and_never_as_root(shared):
    gate = Gate(shared)
    example, parked = ROOT / "conf/examples/park-rejected", shared.folder / "parked"
    shared.set_pool(size=1, queueCapacity=0, onRejected=f"{example} park {parked}")
    blocker = shared.submit(gate.command)
    assert shared.ctl("submit", "--user", "root", "id -un >>who", **ALICE).returncode == 1
    assert shared.ctl("submit", "--env", "A=b", "echo $(id -un) $A >>who", **ALICE).returncode == 75
    until(lambda: list(parked.glob("*.json")))
    gate.open()
    shared.wait(blocker)
    subprocess.run([example, "resubmit", parked], env={**shared.environment, "JOBD_SOCKET": shared.socket}, check=True)
    assert await_lines(shared.folder / "who", 1) == ["daemon b"]
    assert not list(parked.glob("*.json")) and len(shared.ids()) == 2


@unsanitized
def test_a_user_who_is_out_of_processes_holds_up_nobody_else(idle):
    """Root is exempt from the limit, which jobs inherit."""
    jobd = idle.start(CONFIG + "[pool default]\nsize = 1\n", prefix=["prlimit", "--nproc=1"])
    hogs = [subprocess.Popen(["sleep", "100"], **member("games")) for _ in range(2)]
    try:
        starved = jobd.call("submit", argv=["true"], user="games")["id"]
        assert jobd.wait(jobd.submit("true"))["state"] == "succeeded"
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    assert (jobd.wait(starved)["state"], jobd.get(starved)["attempt"]) == ("succeeded", 1)
