"""What a daemon does for a cluster's agent. The tests stand in for the agent, so they need no database."""

import json
import os
import pwd
import shutil
import subprocess
import time

import pytest
from harness import until
from support import ROOT, Gate, await_lines, daemon_only, lines_of, needs_root, shim

pytestmark = daemon_only("it stands in for the agent")

VIEW = {"id": 70, "attempt": 2, "batch": None, "schedule": "nightly", "node": "b", "key": None, "retries": 3, "slot": 5}
CLUSTER_JOB = json.dumps(VIEW)
FAILURE = {
    "event": "failure",
    "id": "c-9",
    "host": "elsewhere",
    "output": "last words\n",
    "job": {"id": 70, "state": "failed", "exitCode": 3, "command": "train"},
}
PLACEMENTS = pytest.mark.parametrize("name, value", [("on", ["gpu=a100"]), ("eachNode", True)])


def renew(daemon, seconds=600):
    return daemon.call("lease", endsAt=int((time.clock_gettime(time.CLOCK_BOOTTIME) + seconds) * 1000))


def await_postponement(daemon, job):
    until(lambda: daemon.get(job)["waitingFor"] == "time")


def refusal(daemon, op, **fields):
    reply = daemon.ask(op, **fields)
    assert not reply["ok"] and reply["error"]["code"] == "badRequest", reply
    return reply["error"]["message"]


def check_config(daemon, text):
    daemon.config.write_text(text)
    return subprocess.run([*daemon.command(), "--check"], env=daemon.environment, capture_output=True, text=True)


@PLACEMENTS
def test_a_single_daemon_refuses_placement_in_any_request(jobd, name, value):
    held = jobd.submit("true", paused=True)
    job = {"command": "true", name: value}
    for op, fields in [
        ("submit", job),
        ("batch", {"jobs": [job]}),
        ("batch", {"jobs": [{"command": "true"}], "defaults": {name: value}}),
        ("schedule.add", {"name": "s", "cron": "@daily", **job}),
        ("update", {"id": held, "set": {name: value}}),
    ]:
        message = refusal(jobd, op, **fields)
        assert f"{name}: this field is for a cluster" in message and "--cluster" in message
    assert jobd.ids() == [held] and not jobd.call("schedule.list")["schedules"]


@pytest.mark.parametrize(
    "name, value, complaint",
    [
        ("on", "gpu=a100", "on: this field is for a cluster"),
        ("eachNode", "true", "eachNode: this field is for a cluster"),
        ("clusterJob", "{}", '"clusterJob"'),
    ],
)
def test_files_cannot_give_a_clusters_fields(idle, name, value, complaint):
    result = check_config(idle, f"[schedule s]\ncron = @daily\ncommand = true\n{name} = {value}\n")
    assert result.returncode == 1 and complaint in result.stderr
    (idle.folder / "table").write_text(f"# jobd: {name}={value}\n@daily true\n")
    result = idle.ctl("cron", "check", "table")
    assert result.returncode and complaint.encode() in result.stdout + result.stderr


@pytest.mark.parametrize("label", ["gpu", "=a100", "gpu=", "a=b\n", "a=" + "b" * 254])
def test_a_label_is_a_key_and_a_value(jobd, label):
    result = jobd.ctl("submit", "--on", label, "true")
    assert result.returncode and b"--on: " in result.stderr and b"is for a cluster" not in result.stderr


def test_the_options_reach_the_daemon(jobd):
    assert b"on: this field is for a cluster" in jobd.ctl("submit", "--on", "a=b=c", "--on", "d=é", "true").stderr
    assert b"eachNode: this field is for a cluster" in jobd.ctl("submit", "--each-node", "true").stderr
    assert b"unknown option" in jobd.ctl("submit", "--cluster-job", "{}", "true").stderr


def test_a_cluster_job_is_an_object_and_stays_out_of_replies(jobd):
    job = jobd.submit("true", clusterJob=CLUSTER_JOB, paused=True)
    for text in "[]", "7", "{":
        assert "clusterJob: " in refusal(jobd, "submit", command="true", clusterJob=text)
        assert "clusterJob: " in refusal(jobd, "update", id=job, set={"clusterJob": text})
    assert jobd.error("submit", command="true", clusterJob=json.dumps({"a": "x" * 2**20})) == "tooLarge"
    assert "clusterJob" not in jobd.call("get", id=job, env=True)["job"]
    assert "clusterJob" not in jobd.call("list")["jobs"][0]


@needs_root
def test_only_the_owner_speaks_for_the_cluster(idle, connect_as):
    jobd = idle.start("[daemon]\nsocketGroup = users\n")
    job = jobd.submit("true", clusterJob=CLUSTER_JOB, user="nobody", paused=True)
    user = connect_as(65534)
    for op, fields in [
        ("lease", {"endsAt": 1}),
        ("submit", {"command": "true", "clusterJob": "{}"}),
        ("batch", {"jobs": [{"command": "true"}], "defaults": {"clusterJob": "{}"}}),
        ("schedule.add", {"name": "s", "cron": "@daily", "command": "true", "clusterJob": "{}"}),
        ("update", {"id": job, "set": {"clusterJob": "{}"}}),
        ("update", {"id": job, "set": {"clusterJob": None}}),
        ("notify", {"target": "run:true", "message": FAILURE}),
        ("notify", {"target": "run:true", "key": "k"}),
        ("notify", {"target": "run:true", "clusterJob": "{}"}),
    ]:
        assert user.ask(op, **fields)["error"]["code"] == "denied", (op, fields)
    user.call("update", id=job, set={"name": "mine"})


def test_a_cluster_job_has_the_clusters_identity_and_slot(jobd):
    renew(jobd)
    command = "echo $JOBD_JOB_ID $JOBD_LOCAL_JOB_ID $JOBD_SLOT"
    variables = {"JOBD_JOB_ID": "70", "JOBD_NODE": "b"}
    assert jobd.output(jobd.submit(command, clusterJob=CLUSTER_JOB, env=variables)) == b"70 1 5\n"
    jobd.wait(1)
    assert jobd.output(jobd.submit(command, clusterJob="{}", env=variables)) == b"70 2 1\n"


def test_a_job_from_an_older_agent_keeps_its_identity_and_needs_no_lease(jobd):
    variables = {"JOBD_JOB_ID": "70", "JOBD_NODE": "b"}
    job = jobd.submit("echo $JOBD_JOB_ID $JOBD_LOCAL_JOB_ID", key="cluster:x:70:1", env=variables)
    assert jobd.output(job) == b"70 1\n"


@pytest.mark.parametrize("more", [{}, {"socket": "/run/agent.sock"}])
def test_hooks_get_the_clusters_job(jobd, more):
    log = jobd.folder / "hooks"
    variables = "$JOBD_JOB_ID $JOBD_ATTEMPT $JOBD_NODE $JOBD_LOCAL_JOB_ID $JOBD_SOCKET $JOBD_LOCAL_SOCKET"
    record = f"{{ echo {variables}; cat; }} >>{log}"
    jobd.set_pool(beforeExecute=record, afterExecute=record)
    renew(jobd)
    jobd.submit("exit 4", clusterJob=json.dumps(VIEW | more), key="cluster:x:70:1", env={"JOBD_SOCKET": "/other"})
    lines = await_lines(log, 4)
    assert lines[::2] == [f"70 2 b 1 {more.get('socket', jobd.socket)} {jobd.socket}"] * 2
    before, after = map(json.loads, lines[1::2])
    for job in before, after:
        assert {name: job.get(name) for name in VIEW} == VIEW | {"slot": None}
        assert (job["localId"], job["command"]) == (1, "exit 4") and not {"clusterJob", "slot", "socket"} & set(job)
    assert (before["state"], after["state"], after["exitCode"]) == ("running", "failed", 4)


def test_a_cluster_job_waits_for_the_lease_and_uses_no_attempt(jobd):
    log = jobd.folder / "ran"
    jobd.set_pool(beforeExecute=f"echo hook >>{log}")
    job = jobd.submit(f"echo job >>{log}", clusterJob=CLUSTER_JOB)
    await_postponement(jobd, job)
    renew(jobd, -1)
    jobd.call("lease")
    first_time = until(lambda: jobd.get(job)["readyAt"])
    until(lambda: jobd.get(job)["readyAt"] not in (None, first_time))
    assert not log.exists()
    renew(jobd)
    jobd.call("lease")
    ended = jobd.wait(job)
    assert (ended["state"], ended["attempt"], lines_of(log)) == ("succeeded", 1, ["hook", "job"])


def test_a_lease_that_ends_during_the_hook_holds_the_job_back(jobd):
    gate, log = Gate(jobd), jobd.folder / "ran"
    jobd.set_pool(beforeExecute=f"echo hook >>{log}; {gate.command}")
    renew(jobd)
    job = jobd.submit(f"echo job >>{log}", clusterJob=CLUSTER_JOB)
    await_lines(log, 1)
    renew(jobd, 0)
    gate.open()
    await_postponement(jobd, job)
    jobd.call("cancel", id=job)
    ended = jobd.wait(job)
    assert (ended["state"], ended["attempt"], lines_of(log)) == ("cancelled", 0, ["hook"])


def test_a_restart_ends_the_lease_for_jobs_that_have_not_started(jobd):
    gate = Gate(jobd)
    jobd.set_pool(size=1)
    renew(jobd)
    running = jobd.submit(f"echo >up; {gate.command}", clusterJob=CLUSTER_JOB)
    queued = jobd.submit("touch ran", clusterJob=CLUSTER_JOB)
    await_lines(jobd.folder / "up", 1)
    jobd.kill()
    jobd.start()
    gate.open()
    assert jobd.wait(running)["state"] == "succeeded"
    await_postponement(jobd, queued)
    assert jobd.wait(jobd.submit("true"))["state"] == "succeeded" and not (jobd.folder / "ran").exists()
    renew(jobd)
    assert jobd.wait(queued)["state"] == "succeeded"


def test_the_lease_reports_what_the_node_can_take(idle):
    jobd = idle.start(
        "[daemon]\nmaxWorkersPerUser = 7\nmaxBytesPerUser = unbounded\n[resources]\ncpus = 4\ngpus = 2\n"
        "[pool gpu]\nsize = 4\nneeds = gpus=0.6\n[pool plain]\nsize = 1\n[notifier oncall]\ntarget = run:true\n"
    )
    gate = Gate(jobd)
    jobs = jobd.batch([gate.command] * 2, pool="gpu")
    until(lambda: jobd.states(*jobs) == ["running"] * 2)
    reply = jobd.call("lease")
    assert reply["resources"]["gpus"] == {"total": 2, "inUse": 1.2, "available": 0.4, "devices": ["0", "1"]}
    assert reply["resources"]["cpus"] == {"total": 4, "inUse": 0, "available": 4}
    assert reply["poolNeeds"] == {"default": {"cpus": 1}, "gpu": {"gpus": 0.6}}
    assert (reply["user"], reply["notifiers"]) == (pwd.getpwuid(os.geteuid()).pw_name, ["oncall"])
    assert (reply["maxWorkersPerUser"], reply["maxBytesPerUser"]) == (7, "unbounded")
    assert reply["version"] == jobd.call("daemon.show")["version"]
    assert reply["containment"] == jobd.call("resources")["containment"]
    gate.open()


def test_the_lease_is_answered_while_the_disk_hangs(idle):
    controls, variables = shim(idle)
    jobd = idle.start(**variables)
    (controls / "hold").touch()
    with jobd.connect() as stuck:
        stuck.send({"op": "submit", "command": "true"})
        until((controls / "holding").exists)
        assert renew(jobd)["maxBytesPerUser"] > 0
        (controls / "hold").unlink()
        assert stuck.receive()["ok"]


@pytest.mark.parametrize("is_broken, total", [(False, 2), (True, 0)])
def test_the_lease_has_the_gpus_looked_for_once_and_does_not_wait(idle, is_broken, total):
    shutil.copy(ROOT / "tests/tools/nvidia-smi", idle.folder)
    (idle.folder / "gpus").write_text("2")
    if is_broken:
        (idle.folder / "broken").touch()
    gate = Gate(idle)
    jobd = idle.start(PATH=f"{idle.folder}:{idle.environment['PATH']}", JOBD_SHIM_FOLDER=str(idle.folder))
    assert jobd.call("lease")["resources"]["gpus"]["total"] is None
    gate.open()
    until(lambda: jobd.call("lease")["resources"]["gpus"]["total"] is not None)
    assert [jobd.call("lease")["resources"]["gpus"]["total"] for _ in range(50)] == [total] * 50
    assert len(lines_of(idle.folder / "calls")) == 1


def deliver(daemon, message, **fields):
    """What a `run:` target gets."""
    notice = daemon.call("notify", target="run:cat >notice", cwd=str(daemon.folder), message=message, **fields)["id"]
    assert daemon.wait(notice)["state"] == "succeeded"
    return json.loads((daemon.folder / "notice").read_text())


def test_a_clusters_notice_is_completed_and_needs_neither_lease_nor_pool(jobd):
    notice = deliver(jobd, FAILURE | {"schedule": None}, clusterJob=CLUSTER_JOB, pool="absent")
    assert notice.pop("subject") == 'elsewhere: job 70 "train" failed with exit code 3'
    assert "last words" in notice.pop("text") and notice == FAILURE
    assert jobd.error("notify", target="run:true", pool="absent") == "notFound"


def test_a_clusters_notice_is_shortened(jobd):
    job = FAILURE["job"] | {"command": "x" * 5000, "notify": ["https://example.org/secret"]}
    notice = deliver(jobd, FAILURE | {"job": job, "output": "y" * 3000})
    assert notice["job"] == FAILURE["job"] | {"command": "x" * 1024, "shortened": True}
    assert notice["output"] == "y" * 3000
    notice = deliver(jobd, {"event": "missed", "host": "h", "schedule": "s", "count": 1, "command": "x" * 5000})
    assert (notice["subject"], notice["command"]) == ('h: schedule "s" missed a run', "x" * 1024)


def test_a_message_must_have_an_event_and_survives_odd_facts(jobd):
    for message in {}, {"event": 1}, {"event": "x" * 16}, FAILURE | {"id": 9}, []:
        assert "message: " in refusal(jobd, "notify", target="run:true", message=message)
    for odd in 7, [], {}, {"state": "novel"}:
        for topic in "job", "batch", "schedule":
            assert deliver(jobd, {"event": "failure", topic: odd})["subject"]


def test_a_clusters_notice_has_one_attempt_for_each_key(jobd):
    request = {"target": "run:false", "message": FAILURE, "key": "cluster:x:notice:9"}
    notice = jobd.wait(jobd.call("notify", **request)["id"])
    assert (notice["state"], notice["attempt"], notice["key"]) == ("failed", 1, request["key"])
    assert jobd.call("notify", **request)["id"] == notice["id"]
    assert jobd.call("notify", **request | {"key": "other"})["id"] != notice["id"]
    assert "given up" not in jobd.log.read_text()
    assert "jobd_notices_given_up_total 0\n" in jobd.ctl("stats", "--prometheus").stdout.decode()


@pytest.mark.parametrize("target", ["run:echo $JOBD_SOCKET $JOBD_JOB_ID", "oncall"])
def test_a_clusters_notice_names_the_clusters_socket(idle, target):
    jobd = idle.start("[notifier oncall]\ntarget = run:echo $JOBD_SOCKET $JOBD_JOB_ID\n")
    variables = {"JOBD_SOCKET": "/run/agent.sock"}
    for fields, socket in [
        ({"clusterJob": "{}", "env": variables}, "/run/agent.sock"),
        ({"clusterJob": "{}"}, jobd.socket),
        ({"env": variables}, jobd.socket),
    ]:
        notice = jobd.call("notify", target=target, message=FAILURE, **fields)["id"]
        assert jobd.output(notice).decode() == f"{socket} 70\n"
    assert not jobd.ask("notify", target="absent", message=FAILURE)["ok"]
