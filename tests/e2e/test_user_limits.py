"""What one user takes of root's daemon is not taken from the others."""

import random
import select
import signal
import subprocess

import pytest
from harness import proc_kib, until
from support import ROOT, Gate, await_lines, daemon_only, free_bytes, mount_small_disk, needs_root, unsanitized

pytestmark = needs_root

CONFIG = "[daemon]\nsocketGroup = users\n"
ALICE, BOB, STRANGER = 1, 2, 65534
MIB = 1 << 20


def run(connection, command, **fields):
    return connection.call("wait", id=connection.call("submit", command=command, **fields)["id"])["job"]


def stored_bytes(jobd, name):
    return sum(user["storedBytes"] for user in jobd.call("queue")["users"] if user["user"] == name)


@daemon_only("a node's history limits are its agent's; see test_cluster_upkeep.py")
def test_a_job_that_after_keeps_loses_its_output_and_the_others_keep_their_history(idle, connect_as):
    jobd = idle.start(CONFIG + "historyBytes = 8MiB\n")
    alice, bob = connect_as(ALICE), connect_as(BOB)
    kept = run(bob, "echo once", key="once")["id"]
    jobs = [{"command": "head -c 9000000 /dev/zero"}, {"command": "true", "after": [kept + 1], "delay": "1h"}]
    large = alice.call("batch", jobs=jobs)["ids"][0]
    jobd.wait(large)
    until(lambda: jobd.get(large)["outputTruncated"] or not jobd.ask("get", id=kept)["ok"])
    assert bob.call("submit", command="echo once", key="once")["outcome"] == "duplicate"
    assert jobd.output(kept) == b"once\n" and jobd.get(large)["state"] == "succeeded"


@daemon_only("a node's history limits are its agent's; see test_cluster_agreement.py")
def test_past_history_jobs_they_are_taken_from_whoever_has_most(idle, connect_as):
    jobd = idle.start(CONFIG + "historyJobs = 20\n")
    older = [run(connect_as(BOB), "true")["id"], jobd.wait(jobd.submit("true"))["id"]]
    many = connect_as(ALICE).call("batch", jobs=[{"command": "true"}] * 50)["ids"]
    until(lambda: len(jobd.ids()) == 20 == len(jobd.ids(state="succeeded")))
    assert jobd.ids()[:2] == older and many[-1] in jobd.ids()


@daemon_only("it is about the daemon's disk")
def test_with_the_defaults_a_member_cannot_fill_the_disk(idle, connect_as):
    mount_small_disk(idle, "size=64m")
    jobd = idle.start(CONFIG)
    alice = connect_as(ALICE)
    flood = {"command": "head -c 100000000 /dev/zero; exit 3", "outputLimit": "unbounded"}
    ids = alice.call("batch", jobs=[flood] * 4)["ids"]
    until(lambda: free_bytes(jobd) < MIB or jobd.states(*ids) == ["failed"] * 4)
    assert free_bytes(jobd) > 32 * MIB
    assert [(jobd.get(job)["exitCode"], jobd.get(job)["outputTruncated"]) for job in ids] == [(3, True)] * 4
    assert jobd.output(jobd.submit("echo backup")) == b"backup\n"
    assert jobd.output(run(connect_as(BOB), "echo mine")["id"]) == b"mine\n"
    alice.call("clean")
    assert jobd.output(run(alice, "echo again")["id"]) == b"again\n"


@pytest.mark.parametrize("field", ["stdin", "env", "command"])
def test_max_bytes_per_user_counts_what_is_submitted_and_clean_gives_it_back(idle, connect_as, field):
    jobd = idle.start(CONFIG + "maxBytesPerUser = 1MiB\n")
    alice, chance = connect_as(ALICE), random.Random(1)

    def large_job():
        text = "#" + chance.randbytes(50000).hex()
        return {"command": "true", field: {"A": text} if field == "env" else text}

    replies = [alice.ask("submit", **large_job()) for _ in range(12)]
    assert [reply["ok"] for reply in replies] == [True] * 10 + [False] * 2
    assert "maxBytesPerUser" in replies[-1]["error"]["message"]
    assert not alice.ask("schedule.add", name="s", cron="@yearly", **large_job())["ok"]
    assert all(jobd.ask("submit", **large_job())["ok"] for _ in range(12))
    alice.call("wait", ids=[[1, 10]])
    jobd.kill()
    assert stored_bytes(jobd.start(), "daemon") > 1000000
    until(lambda: connect_as(ALICE).call("clean")["kept"] == 0)
    assert stored_bytes(jobd, "daemon") == 0 and connect_as(ALICE).ask("submit", **large_job())["ok"]


def test_the_output_of_jobs_that_are_to_run_again_counts(idle, connect_as):
    jobd = idle.start(CONFIG + "maxBytesPerUser = 8MiB\n")
    alice = connect_as(ALICE)
    for _ in range(4):
        job = alice.call("submit", command="head -c 3000000 /dev/zero; exit 1", retries=1, retryDelay="1h")["id"]
        until(lambda: jobd.get(job)["waitingFor"] == "time")
    on_disk = sum(path.stat().st_size for path in (jobd.state / "output").rglob("*") if path.is_file())
    assert 6000000 < on_disk < stored_bytes(jobd, "daemon") < 8 * MIB
    alice.call("cancel", ids=[[1, 4]])
    jobd.call("pool.pause")
    alice.call("retry", id=1)
    assert stored_bytes(jobd, "daemon") > on_disk
    alice.call("cancel", id=1)
    assert alice.call("clean")["removed"] == 4 and stored_bytes(jobd, "daemon") == 0


@daemon_only("a cluster charges only jobs and their output")
def test_after_counts_as_stored(idle, connect_as):
    jobd = idle.start(CONFIG + "maxBytesPerUser = 1MiB\n")
    jobd.call("pool.pause")
    alice = connect_as(ALICE)
    parents = alice.call("batch", jobs=[{"command": "true"}] * 250)["ids"]
    reply = alice.call("batch", jobs=[{"command": "true"}] * 200, defaults={"after": parents})
    assert len(reply["refused"]) == 70 and jobd.get(380)["after"] == parents
    jobd.call("pool.resume")
    assert alice.call("wait", ids=[[1, 380]])["counts"]["succeeded"] == 380
    assert alice.call("clean")["removed"] == 380 and stored_bytes(jobd, "daemon") == 0


@daemon_only("a cluster charges only jobs and their output")
def test_tokens_count_as_stored(idle, connect_as):
    jobd = idle.start(CONFIG + "maxBytesPerUser = 1MiB\n")
    alice = connect_as(ALICE)
    job = alice.call("submit", command="sleep 100 #" + "x" * 100000)["id"]
    until(lambda: jobd.states(job) == ["running"])
    replies = [alice.ask("signal", id=job, signal=signal.SIGCONT, token=str(n)) for n in range(20)]
    assert replies[0]["ok"] and "maxBytesPerUser" in replies[-1]["error"]["message"]
    assert alice.ask("cancel", id=job)["ok"]


@daemon_only("a cluster has no crontabs")
def test_a_strangers_crontab_leaves_descriptors_for_roots(cron, connect_as):
    gate, marks = Gate(cron.daemon), cron.daemon.folder / "marks"
    jobd = cron.daemon.start(prefix=["prlimit", "--nofile=256"])
    table = "".join(f"@yearly {gate.command} {n}\n" for n in range(250))
    connect_as(STRANGER, STRANGER).call("crontab.set", table=table)
    for schedule in jobd.call("schedule.list")["schedules"]:
        jobd.call("schedule.run", name=schedule["name"])
    jobd.call("crontab.set", table=f"@yearly echo backup >{marks}\n")
    (own,) = [each for each in jobd.call("schedule.list")["schedules"] if each["owner"] == "0"]
    jobd.call("schedule.run", name=own["name"])
    assert await_lines(marks, 1) == ["backup"]
    assert "maxWorkersPerUser" in jobd.get(250)["reason"]


def test_firings_count_for_the_user_whom_they_run_as(idle):
    jobd = idle.start(CONFIG + "maxJobsPerUser = 2\n")
    jobd.call("pool.pause")
    jobd.call("schedule.add", name="s", cron="@yearly", overlap="allow", user="bin", command="true")
    replies = [jobd.ask("schedule.run", name="s") for _ in range(3)]
    assert [reply["ok"] for reply in replies] == [True, True, False]
    assert "maxJobsPerUser" in replies[2]["error"]["message"]


def test_a_retry_revives_no_more_than_max_jobs_per_user(idle, connect_as):
    jobd = idle.start(CONFIG + "maxJobsPerUser = 5\n")
    alice = connect_as(ALICE)
    parent = run(alice, "false")["id"]
    for _ in range(1000):
        alice.send({"op": "submit", "command": "true", "after": [parent]})
        assert alice.receive()["ok"]
    jobd.call("pool.pause")
    alice.call("retry", id=parent)
    assert len(jobd.ids(state="skipped")) == 996


@unsanitized
@daemon_only("the shared queue has no limit and no policy")
def test_a_refused_batch_holds_its_input_once_and_drops_nobody_elses_hook(idle, connect_as):
    jobd = idle.start(CONFIG)
    gate, calls = Gate(jobd), jobd.folder / "calls"
    jobd.set_pool(size=1, queueCapacity=0, onRejected=f"grep -c from-bob >>{calls}; true")
    jobd.submit(gate.command)
    before = proc_kib(jobd.pid, "VmHWM")
    reply = connect_as(ALICE).call("batch", jobs=[{"command": "true"}] * 3000, defaults={"stdin": "x" * MIB})
    assert not connect_as(BOB).ask("submit", command="echo from-bob")["ok"]
    assert len(reply["refused"]) == 3000 and proc_kib(jobd.pid, "VmHWM") - before < 64 * 1024
    until(lambda: calls.exists() and "1" in calls.read_text().split())


@unsanitized
@pytest.mark.parametrize("load", ["unread replies", "blocked submits"])
@daemon_only("a cluster limits neither a user's memory nor their firings")
def test_forty_large_requests_stay_within_max_memory_per_user(idle, connect_as, load):
    jobd = idle.start(CONFIG + "[pool full]\nsize = 1\nqueueCapacity = 0\nrejectionPolicy = block\n")
    gate, large = Gate(jobd), "x" * (7 * MIB)
    jobd.submit(gate.command, pool="full")
    job = run(connect_as(ALICE), "true", stdin=large)["id"]
    unread = load == "unread replies"
    request = (
        {"op": "get", "id": job, "stdin": True}
        if unread
        else {"op": "submit", "pool": "full", "command": "true", "stdin": large}
    )
    connections = [connect_as(ALICE) for _ in range(40)]
    for connection in connections:
        try:
            connection.send(request)
        except BrokenPipeError:
            pass
        assert not unread or select.select([connection.socket], [], [], 30)[0]
    assert proc_kib(jobd.pid, "VmRSS") < 160 * 1024
    assert "maxMemoryPerUser" in connections[-1].receive()["error"]["message"]
    assert run(connect_as(BOB), "true", stdin=large)["state"] == "succeeded"
    for connection in connections:
        connection.close()
    until(lambda: connect_as(ALICE).ask("get", id=job, stdin=True)["ok"])


@daemon_only("a cluster limits neither a user's memory nor their firings")
def test_a_long_list_of_schedules_is_shortened(idle, connect_as):
    idle.start(CONFIG)
    alice = connect_as(ALICE)
    for number in range(200):
        alice.call("schedule.add", name=f"s{number}", cron="@yearly", command="#" + "é" * 50000)
    listed = alice.call("schedule.list")["schedules"]
    assert len(listed) == 200 and sum(len(each["command"]) for each in listed) < 4.5 * MIB
    assert "shortened" not in listed[0] and listed[-1]["shortened"] and listed[-1]["command"].startswith("#éé")
    assert len(alice.call("schedule.show", name="s199")["schedule"]["command"]) == 50001


@daemon_only("a cluster limits neither a user's memory nor their firings")
def test_schedules_that_skip_do_not_flood_the_log(idle, connect_as):
    jobd = idle.start(CONFIG)
    gate, alice = Gate(jobd), connect_as(ALICE)
    for number in range(50):
        alice.call("schedule.add", name=f"s{number}", fixedRate="2ms", overlap="skip", command=gate.command)
    until(lambda: sum(each["missed"] for each in jobd.call("schedule.list")["schedules"]) > 5000)
    assert jobd.log.read_text().count("did not run") < 300
    until(lambda: "were left out" in jobd.log.read_text())


@daemon_only("a cluster limits neither a user's memory nor their firings")
def test_a_users_firings_get_only_their_share_of_the_time(idle, connect_as):
    jobd = idle.start(CONFIG + "maxFiringTimePerUser = 1ms\n")
    rule = {"fixedRate": "2ms", "command": "true", "stdin": "x" * 2000000}
    connect_as(ALICE).call("schedule.add", name="theirs", **rule)
    jobd.call("schedule.add", name="own", **rule)
    until(lambda: len(jobd.ids()) > 150)
    users = [job["user"] for job in jobd.call("list", limit=100)["jobs"]]
    assert users.count("daemon") < 10


@daemon_only("the shared queue has no limit and no policy")
def test_discard_oldest_drops_only_the_submitters_own(idle, connect_as):
    jobd = idle.start(CONFIG + "[pool default]\nsize = 1\nqueueCapacity = 2\nrejectionPolicy = discardOldest\n")
    gate, alice = Gate(jobd), connect_as(ALICE)
    jobd.submit(gate.command)
    important, first = jobd.submit("true", priority=100), alice.call("submit", command="true", priority=-100)["id"]
    second = alice.call("submit", command="true", priority=-100)["id"]
    assert connect_as(BOB).call("submit", command="true")["outcome"] == "discarded"
    assert jobd.states(important, first, second) == ["queued", "discarded", "queued"]


def test_one_bad_parked_request_holds_up_no_other(jobd):
    parked = jobd.folder / "parked"
    parked.mkdir()
    (parked / "1.json").write_text('{"op":"submit","command":"true","pool":"gone"}\n')
    (parked / "2.json").write_text('{"op":"submit","command":"true"}\n')
    command = [ROOT / "conf/examples/park-rejected", "resubmit", parked]
    result = subprocess.run(command, env={**jobd.environment, "JOBD_SOCKET": jobd.socket}, capture_output=True)
    assert len(jobd.ids()) == 1 and [path.name for path in parked.iterdir()] == ["1.json"]
    assert result.returncode == 1 and b"1.json stays parked" in result.stderr


def test_one_users_batches_push_no_others_out_of_the_list(idle, connect_as):
    jobd = idle.start(CONFIG)
    alice, bob, job = connect_as(ALICE), connect_as(BOB), [{"command": "true", "delay": "1h"}]
    bob.call("batch", batch="bobs", jobs=job)
    count = 500 if jobd.is_cluster else 11000  # where each request takes a commit
    for first in range(0, count, 500):
        alice.send(*[{"op": "batch", "batch": f"b{n}", "jobs": job} for n in range(first, first + 500)])
        assert all(alice.receive()["ok"] for _ in range(500))
    assert [batch["name"] for batch in bob.call("batch.list")["batches"]] == ["bobs"]
    assert [batch["name"] for batch in jobd.call("batch.list", limit=3)["batches"]] == [
        f"b{count - 1}",
        f"b{count - 2}",
        "bobs",
    ]


@daemon_only("a cluster has no crontabs")
def test_one_strangers_idle_connections_lock_no_other_out_of_crontab(cron, connect_as):
    cron.daemon.start()
    idlers = [connect_as(STRANGER, STRANGER) for _ in range(100)]
    assert "too many connections" in idlers[-1].receive()["error"]["message"]
    assert connect_as(BOB, BOB).ask("crontab.set", table="@yearly true\n")["ok"]


def test_parents_that_take_all_the_workers_of_their_user_are_told_of_the_deadlock(idle, connect_as):
    jobd = idle.start("[daemon]\nsocketGroup = nogroup\nmaxWorkersPerUser = 1\n[pool default]\nsize = 4\n")
    parent = run(connect_as(65534, 65534), "jobctl run true", cwd="/", env={"PATH": jobd.environment["PATH"]})
    assert b"would wait for ever" in jobd.output(parent["id"], "stderr")
