"""make test-upgrade: what the last release has stored and started, under the present programs."""

import json
import os
import signal
import time
from pathlib import Path

import pytest
from cron_rig import ME, OTHER
from harness import until
from support import (
    PROGRAMS,
    Gate,
    await_lines,
    daemon_only,
    fill,
    fill_with_jobs,
    free_bytes,
    mount_small_disk,
    needs_root,
)
from support import repair, shim

pytestmark = daemon_only("the tests that upgrade a cluster make one themselves")

RELEASE = Path(os.environ["JOBD_RELEASE"])
MB = 1 << 20
ALL_FIELDS = {
    "name": "all of them",
    "umask": "027",
    "env": {"A": "b", "BYTES": {"base64": "/w=="}},
    "stdin": {"base64": "AP8="},
    "priority": -3,
    "timeout": "1h",
    "killGrace": "3s",
    "retries": 2,
    "retryDelay": "2s",
    "key": "a key",
    "unique": "a value",
    "outputLimit": "1M",
    "leftovers": "keep",
    "user": ME,
}
ALL_SETTINGS = {
    "type": "forkJoin",
    "corePoolSize": 1,
    "maximumPoolSize": 3,
    "keepAliveTime": "5s",
    "allowCoreThreadTimeOut": True,
    "queueCapacity": 7,
    "rejectionPolicy": "block",
    "growth": "eager",
    "locked": True,
    "nice": 5,
    "ioClass": "idle",
    "umask": "077",
    "memoryLimit": "1G",
    "cpuTimeLimit": "1m",
    "openFilesLimit": 99,
    **dict.fromkeys(["beforeExecute", "afterExecute", "onRejected", "onTerminated"], "true"),
}
SCHEDULES = {
    "cron": {"cron": "0 3 1 1 *", "tz": "Asia/Tokyo", "jitter": "1h", "overlap": "queue", "catchUp": True},
    "rate": {"fixedRate": "9h", "initialDelay": "8h", "overlap": "replace", "stopOnFailure": True},
    "delay": {"fixedDelay": "9h", "initialDelay": "8h", **{k: v for k, v in ALL_FIELDS.items() if k != "name"}},
}
# They count from the daemon's start, or follow from the workers that happen to be alive.
COUNTS = "poolSize activeCount taskCount completedTaskCount queueSize largestPoolSize rejectedCount".split()


def add_ended_jobs(jobd):
    ended = [
        jobd.submit("cat; echo $A; echo err >&2", **ALL_FIELDS),
        jobd.call("submit", argv=["printf", "%s", {"base64": "/w=="}])["id"],
        jobd.submit("echo $JOBD_ATTEMPT; exit 3", retries=1, retryDelay=0),
        jobd.submit("kill -USR1 $$"),
        jobd.submit("sleep 100", timeout="10ms"),
        jobd.submit("seq 10000", outputLimit=100),
        jobd.submit("true", cwd="/no/such/folder"),
        jobd.submit("true", delay="1h"),
        *jobd.call("batch", batch="a batch", jobs=[{"command": "echo 1"}, {"command": "false"}])["ids"],
    ]
    jobd.call("cancel", id=ended[7])
    jobd.call("wait", ids=[*ended, jobd.submit("true", after=[ended[2]])])


def add_schedules(jobd):
    for name, fields in SCHEDULES.items():
        jobd.call("schedule.add", name=name, command="echo fired", **fields)
    jobd.wait(jobd.call("schedule.run", name="cron")["id"])
    jobd.call("schedule.pause", name="rate")


def add_unfinished_jobs(jobd, gate):
    """Returns one to end by itself, one to cancel, one to signal, and those that follow."""
    script = f"echo before; echo >>{jobd.folder}/started; {gate.command}; echo after; exit 5"
    running = [jobd.submit(script) for _ in range(3)]
    await_lines(jobd.folder / "started", 3)
    until(lambda: all(jobd.call("logs", id=job)["data"] for job in running))
    succeeding = jobd.submit(gate.command)
    until(lambda: jobd.states(succeeding) == ["running"])
    jobd.call("pool.pause")
    following = [succeeding, jobd.submit("echo queued"), jobd.submit("echo dependent", after=[succeeding])]
    jobd.submit("true", at="2100-01-01T00:00:00Z")
    jobd.submit("true", delay="9h")
    return *running, following


def read_everything(jobd):
    jobs = {job: jobd.call("get", id=job, env=True, stdin=True)["job"] for job in jobd.ids()}
    streams = [(job, n + 1, name) for job in jobs for n in range(jobs[job]["attempt"]) for name in ("stdout", "stderr")]
    pools = jobd.call("stats")["pools"]
    return {
        "jobs": jobs,
        "output": {each: jobd.call("logs", id=each[0], attempt=each[1], stream=each[2]) for each in streams},
        "batches": jobd.call("batch.list"),
        "pools": {name: {k: v for k, v in stats.items() if k not in COUNTS} for name, stats in pools.items()},
        "schedules": [
            jobd.call("schedule.show", name=each["name"], owner=each["owner"])
            for each in jobd.call("schedule.list")["schedules"]
        ],
    }


def as_far_as(old, new):
    """The new value without the fields that the old one did not have."""
    if isinstance(old, dict) and isinstance(new, dict) and old:
        return {key: as_far_as(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


def check_that_work_goes_on(jobd, gate, ending, cancelled, signalled, following, holder_of_key):
    jobd.call("cancel", id=cancelled)
    jobd.call("signal", id=signalled, signal=signal.SIGKILL)
    assert (jobd.wait(cancelled)["state"], jobd.wait(signalled)["signal"]) == ("cancelled", signal.SIGKILL)
    gate.open()
    jobd.call("pool.resume")
    assert (jobd.wait(ending)["exitCode"], jobd.get(ending)["attempt"]) == (5, 1)
    assert jobd.output(ending) == b"before\nafter\n" and len(await_lines(jobd.folder / "started", 3)) == 3
    assert [jobd.output(job) for job in following] == [b"", b"queued\n", b"dependent\n"]
    assert jobd.call("submit", command="true", key=ALL_FIELDS["key"])["id"] == holder_of_key
    for _ in range(2):  # also with the key that it was given
        assert jobd.output(jobd.call("schedule.run", name="delay")["id"]) == b"fired\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_daemon_reads_the_same_and_its_running_jobs_get_their_results(cron, number):
    jobd = cron.daemon
    jobd.programs = RELEASE
    cron.write(cron.system_table, f"MAILTO=\nCRON_TZ=Asia/Tokyo\nRANDOM_DELAY=9\n0 3 1 1 * {OTHER} cat%input\n")
    cron.write(cron.parts / ("long" * 8), f"SHELL=/bin/bash\n@reboot {ME} true\n")
    sections = "[pool default]\nsize = 4\n[schedule filed]\ncron = @yearly\ncommand = true\n"
    jobd.start(jobd.config.read_text() + sections)
    jobd.wait(until(jobd.ids)[0])
    jobd.call("clean")
    jobd.call("crontab.set", table="# mine\n@yearly true\n")
    add_ended_jobs(jobd)
    add_schedules(jobd)
    jobd.set_pool("tuned", **ALL_SETTINGS)
    jobd.set_pool("full", queueCapacity=0, rejectionPolicy="discard")
    jobd.call("pool.pause", pool="full")
    jobd.wait(jobd.submit("true", pool="full", delay="1ms", after=[4]))
    jobd.wait(jobd.submit("true", pool="full"))
    held = jobd.submit("true", pool="full", delay="1ms")
    until(lambda: jobd.get(held)["waitingFor"] == "room")
    jobd.wait(jobd.submit("kill -9 $PPID; sleep 100"))
    jobd.wait(jobd.submit("jobctl run true"))
    once = {"command": "true", "token": "a token"}
    first_reply = jobd.call("submit", **once)
    jobd.wait(first_reply["id"])
    gate = Gate(jobd)
    unfinished = add_unfinished_jobs(jobd, gate)
    before, identity = read_everything(jobd), jobd.call("daemon.show")["identity"]
    assert len({job["state"] for job in before["jobs"].values()}) == 10

    jobd.stop(number)
    jobd.programs = PROGRAMS
    assert as_far_as(before, read_everything(jobd.start())) == before
    assert jobd.call("daemon.show")["identity"] == identity and jobd.call("submit", **once)["id"] == first_reply["id"]
    assert jobd.call("crontab.get")["table"] == "# mine\n@yearly true\n"
    assert jobd.submit("true", delay="1h") == max(before["jobs"]) + 1
    check_that_work_goes_on(jobd, gate, *unfinished, holder_of_key=2)


def test_a_running_job_of_the_release_counts_as_one_cpu(idle):
    idle.programs, gate = RELEASE, Gate(idle)
    old = idle.start("").submit(f"echo >started; {gate.command}")
    await_lines(idle.folder / "started", 1)
    idle.kill()
    idle.programs = PROGRAMS
    large = idle.start("[resources]\ncpus = 2\n").submit("true", needs={"cpus": 2})
    assert idle.get(large)["reason"] == "needs 2 cpus; 1 is free"
    gate.open()
    assert idle.call("wait", ids=[old, large])["counts"]["succeeded"] == 2


def test_a_cluster_reads_the_same_and_its_running_jobs_get_their_results(idle, cluster):
    idle.programs = RELEASE
    node = cluster.join(idle.start("[pool default]\nsize = 4\n"), "alpha")
    add_ended_jobs(node)
    add_schedules(node)
    gate = Gate(node)
    unfinished = add_unfinished_jobs(node, gate)
    before = read_everything(node)

    node.stop()
    idle.stop()
    idle.programs = node.programs = PROGRAMS
    idle.start()
    after = read_everything(node.join())
    del before["schedules"][2]["schedule"]["key"]  # with which it could run only once
    assert as_far_as(before, after) == before
    check_that_work_goes_on(node, gate, *unfinished, holder_of_key=1)
    assert node.output(node.submit("echo $0", interpreter="/bin/bash")) == b"/bin/bash\n"


@pytest.mark.parametrize("knows_local_id", [True, False])
def test_an_agent_that_is_upgraded_before_its_daemon_keeps_its_jobs_and_their_output(idle, cluster, knows_local_id):
    idle.programs = RELEASE
    node, gate = cluster.join(idle.start(), "alpha"), Gate(idle)
    job = node.submit(f"echo before; {gate.command}; echo after")
    node.call("logs", id=job, wait=True)
    until(lambda: cluster.sql("SELECT local_id FROM jobd.jobs"))
    node.stop()
    if not knows_local_id:
        cluster.sql("UPDATE jobd.jobs SET local_id = NULL")
    node.programs = PROGRAMS
    node.start()
    for _ in range(2):  # so that it has had the time to try a hand-over
        before = node.about()["lastHeartbeatAt"]
        until(lambda: node.about()["lastHeartbeatAt"] != before)
    gate.open()
    if not knows_local_id:
        idle.wait(1)
        idle.stop()
        idle.programs = PROGRAMS
        idle.start()
    assert node.output(job) == b"before\nafter\n" and not node.wait(job)["outputTruncated"]


def test_a_clusters_old_jobs_can_be_steered(idle, cluster):
    idle.programs = RELEASE
    node, gate = cluster.join(idle.start("[pool default]\nsize = 2\n"), "alpha"), Gate(idle)
    good, bad = (node.wait(node.submit(command))["id"] for command in ("true", "false"))
    skipped = node.submit("echo revived", after=[good, bad])
    node.call("pool.pause")
    plain, paused, moved = node.batch(["echo old"] * 3)
    met, unmet = node.submit("true", after=[good]), node.submit("true", after=[good, paused])
    late = node.submit("true", after=[good], delay="9h")
    jobs = [{"command": f"echo >>started; {gate.command}", "cwd": str(node.folder)}] * 2
    sweep = node.call("batch", batch="sweep", jobs=jobs)["ids"]

    node.stop()
    idle.stop()
    idle.programs = node.programs = PROGRAMS
    idle.start()
    node.join()

    def in_line(state):
        return [job["id"] for job in node.call("queue", state=state)["jobs"]]

    assert in_line("queued") == [plain, paused, moved, met, *sweep] and sorted(in_line("waiting")) == [unmet, late]
    assert f"job {paused}" in node.get(unmet)["reason"] and f"job {bad}" in node.get(skipped)["reason"]
    assert node.error("update", id=paused, set={"after": [unmet]}) == "badRequest", "a circle through an old edge"
    node.call("update", id=plain, set={"command": "echo new", "locks": ["db"], "needs": {"cpus": 1}})
    node.call("update", id=bad, set={"command": "true"})
    node.call("update", id=late, set={"delay": None})
    node.call("first", id=moved)
    node.call("pause", id=paused)
    node.call("batch.set", batch="sweep", settings={"maxRunning": 1})
    assert in_line("queued") == [moved, plain, met, late, *sweep]
    node.call("retry", ids=[good, bad])
    assert node.states(skipped, met, late) == ["waiting"] * 3
    tidy, alert = node.submit("true", afterAny=[skipped]), node.submit("true", afterFailure=[met])

    node.call("pool.resume")
    assert node.call("wait", ids=[good, bad, skipped, plain, moved, met, late, tidy])["counts"]["succeeded"] == 8
    assert [node.output(job) for job in (plain, moved, skipped)] == [b"new\n", b"old\n", b"revived\n"]
    assert node.wait(alert)["unneeded"] and len(await_lines(node.folder / "started", 1)) == 1
    assert node.states(*sweep, paused, unmet) == ["running", "queued", "waiting", "waiting"]
    assert "batch" in node.get(sweep[1])["reason"]
    gate.open()
    node.call("resume", id=paused)
    assert node.call("wait", ids=[*sweep, paused, unmet])["counts"]["succeeded"] == 4


def test_an_upgraded_cluster_has_the_functions_of_a_new_one(idle, cluster):
    """It fails if a function has changed since the release, and CLUSTER_SCHEMA_VERSION has not."""
    code = (
        "SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'jobd'::regnamespace AND prokind = 'f'"
        " UNION SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal ORDER BY 1"
    )
    idle.programs = RELEASE
    node = cluster.join(idle.start(), "alpha")
    node.stop()
    node.programs = PROGRAMS
    node.start().call("node.list")
    upgraded = cluster.sql(code)
    node.stop()
    cluster.sql("DROP SCHEMA jobd CASCADE")
    node.join()
    assert cluster.sql(code).splitlines() == upgraded.splitlines()


def test_a_schedule_whose_name_began_with_a_dash_keeps_its_state(cron):
    jobd = cron.daemon
    jobd.programs = RELEASE
    cron.write(cron.parts / ("x" * 28), f"@yearly {ME} true\n")
    (old,) = jobd.start().call("schedule.list")["schedules"]
    jobd.call("schedule.pause", name=old["name"])
    jobd.stop()
    jobd.programs = PROGRAMS
    (new,) = jobd.start().call("schedule.list")["schedules"]
    assert (new["name"], new["paused"]) == ("x" * 27 + old["name"], True)


@pytest.mark.parametrize("daemon, client", [(PROGRAMS, RELEASE), (RELEASE, PROGRAMS)], ids=["old jobctl", "old daemon"])
def test_jobctl_and_the_daemon_may_be_of_different_releases(cron, daemon, client):
    jobd = cron.daemon
    jobd.programs = daemon
    jobd.start().programs = client

    def ctl(*words, status=0, **options):
        result = jobd.ctl(*words, **options)
        assert result.returncode == status, result
        return result.stdout.decode()

    assert ctl("run", "sleep 1.2; echo hello; exit 3", status=3) == "hello\n"
    assert ctl("batch", "--print", "--batch", "b", "--", "echo", input=b"a\nb\n") == "a\nb\n"
    job = ctl("submit", "--retries", "1", "--name", "long", "sleep 100").strip()
    until(lambda: json.loads(ctl("show", job, "--json"))["state"] == "running")
    ctl("signal", "CONT", job)
    ctl("cancel", job)
    ctl("wait", job, status=125)
    ctl("retry", 1)
    assert ctl("logs", "-f", 1, "--attempt", 2) == "hello\n" and "long" in ctl("list") and "failed" in ctl("show", 1)
    for words in "set p size=3", "pause p", "resume p", "prestart p", "shutdown p", "reset p", "delete p", "list":
        ctl("pool", *words.split())
    for words in "add s --cron @daily true", "run s", "pause s", "resume s", "show s", "list", "remove s":
        ctl("schedule", *words.split())
    ctl("crontab", "-", input=b"@daily true\n")
    assert ctl("crontab", "-l") == "@daily true\n" and "jobd_pool_size" in ctl("stats", "--prometheus")
    for words in "wait --batch b", "reload", "backup copy", "clean", "shutdown":
        ctl(*words.split())


def test_a_backup_of_the_release_can_be_restored(idle):
    idle.programs = RELEASE
    job = idle.start().submit("true", delay="1h")
    idle.ctl("backup", "copy")
    idle.stop()
    idle.programs = PROGRAMS
    assert repair(idle, "--restore", "copy").returncode == 0 and idle.start().states(job) == ["waiting"]


SHAPES = {
    "short jobs in large batches": (lambda chance: {"command": "true"}, 5000),
    "short jobs in small batches": (lambda chance: {"command": "true"}, 50),
    "long commands": (lambda chance: {"command": "true #" + chance.randbytes(900).hex()}, 500),
    "environments": (lambda chance: {"command": "true", "env": {"A": chance.randbytes(2000).hex()}}, 100),
}


def fill_with_release(daemon, shape):
    mount_small_disk(daemon)
    daemon.programs = RELEASE
    count = fill_with_jobs(daemon.start(), *SHAPES[shape])
    daemon.programs = PROGRAMS
    return count


@needs_root
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("ending", ["stopped", "killed", "cleaned"])
def test_a_disk_that_the_release_has_filled_comes_back(idle, shape, ending):
    count = fill_with_release(idle, shape)
    if ending == "cleaned":
        idle.ask("clean")
        count = sum(idle.call("tally", ids=idle.call("select")["ids"])["counts"].values())
    idle.stop(signal.SIGKILL if ending == "killed" else signal.SIGTERM)
    assert idle.start().call("clean")["removed"] == count
    assert free_bytes(idle) > 6 * MB and idle.output(idle.submit("echo again")) == b"again\n"


@needs_root
def test_kills_while_a_full_disks_log_is_moved_lose_nothing(idle):
    count = fill_with_release(idle, "long commands")
    idle.kill()
    fill(idle.state / "filler")
    moving, kills = idle.state / "jobd.db-wal.moving", 0
    while not kills or moving.exists():
        idle.spawn(**shim(idle)[1], JOBD_SHIM_SYNC_DELAY_US="20000")
        until(lambda: moving.exists() or kills)
        time.sleep(0.03 * kills)  # so that the kills come at different steps
        idle.kill()
        kills += 1
    assert kills > 2 and sum(idle.start().call("tally", ids=[[1, count]])["counts"].values()) == count


@needs_root
def test_a_members_jobs_keys_and_schedules_stay_theirs(idle, connect_as):
    idle.programs = RELEASE
    jobd = idle.start("[daemon]\nsocketGroup = users\n")
    gate, member = Gate(jobd), connect_as(1)
    request = {"op": "submit", "command": "seq 10000", "stdin": "x" * 5000, "key": "k", "token": "t"}
    ended = jobd.wait(member.call(**request)["id"])["id"]
    (running,) = member.call("batch", batch="b", jobs=[{"command": f"{gate.command}; id -un"}])["ids"]
    member.call("schedule.add", name="s", cron="@yearly", command="cat", stdin="kept")
    again = member.call("submit", command="seq 1000; false", retries=1, retryDelay="1h")["id"]
    until(lambda: jobd.states(running) == ["running"] and jobd.get(again)["waitingFor"] == "time")
    jobd.stop()
    jobd.programs = PROGRAMS
    jobd.start()
    member = connect_as(1)
    assert member.call(**request)["id"] == member.call("submit", command="true", key="k")["id"] == ended
    assert [batch["name"] for batch in member.call("batch.list")["batches"]] == ["b"]
    assert not connect_as(2).ask("get", id=ended)["ok"]
    gate.open()
    assert jobd.output(running) == b"daemon\n" and jobd.output(member.call("schedule.run", name="s")["id"]) == b"kept"

    def stored():
        return sum(user["storedBytes"] for user in jobd.call("queue")["users"] if user["user"] == "daemon")

    assert stored() > len(jobd.output(ended))
    member.call("schedule.remove", name="s")
    member.call("cancel", id=again)
    assert member.call("clean")["removed"] == 4 and 0 < stored() < 100  # the token
