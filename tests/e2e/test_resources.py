"""Needs, locks and slots: who starts, what a job is told, and what is said of those that wait."""

import json
import os
import shutil
from collections import Counter

import pytest

from harness import Connection, until
from support import NOBODY, ROOT, Gate, await_lines, daemon_only, lines_of, needs_root, refusal_to_start, samples

MACHINE = "[resources]\ncpus = 8\nmemory = 16G\ngpus = [0, 1, 3]\nlicences = 2\n"
POOLS = "[pool default]\nsize = 8\n[pool other]\nsize = 8\n"
TELL = "env | grep -E '^(JOBD_RESOURCE|JOBD_SLOT|CUDA)' | sort"


@pytest.fixture
def lab(idle):
    return idle.start(MACHINE + POOLS)


def hold(daemon, name, **fields):
    """A job that runs until its gate opens."""
    gate = Gate(daemon, name)
    job = daemon.submit(f"echo $JOBD_SLOT $CUDA_VISIBLE_DEVICES >{name}.told; {gate.command}", **fields)
    await_lines(daemon.folder / f"{name}.told", 1)
    until(lambda: not daemon.is_cluster or "needs" not in fields or daemon.get(job)["granted"])  # a node tells of it
    return job, gate


def told(daemon, **fields):
    return dict(line.split("=") for line in daemon.output(daemon.submit(TELL, **fields)).decode().splitlines())


def refusal(daemon, **fields):
    error = daemon.ask("submit", command="true", **fields)["error"]
    assert error["code"] == "badRequest"
    return error["message"]


def reason(daemon, job):
    return daemon.get(job)["reason"]


def succeed(daemon, *jobs):
    assert daemon.call("wait", ids=jobs)["counts"]["succeeded"] == len(jobs)


def test_a_job_is_told_what_it_was_granted(lab):
    needs = {"cpus": 2.5, "memory": "1G", "gpus": 2, "licences": 1}
    assert told(lab, needs=needs, env={"CUDA_VISIBLE_DEVICES": "7", "JOBD_RESOURCE_CPUS": "9"}) == {
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "CUDA_VISIBLE_DEVICES": "0,1",
        "JOBD_RESOURCE_CPUS": "2.5",
        "JOBD_RESOURCE_GPUS": "0,1",
        "JOBD_RESOURCE_LICENCES": "1",
        "JOBD_RESOURCE_MEMORY": str(1 << 30),
        "JOBD_SLOT": "1",
    }
    job = lab.get(1)
    assert job["needs"] == {**needs, "memory": 1 << 30} and job["outOfMemory"] is False
    assert job["granted"] == job["attempts"][0]["granted"] == {**job["needs"], "gpus": ["0", "1"]}
    own = {"CUDA_VISIBLE_DEVICES": "7"}
    assert told(lab, env=own) == {**own, "JOBD_SLOT": "1"} and lab.get(2)["granted"] is None
    assert told(lab, env=own, needs={"gpus": 0})["CUDA_VISIBLE_DEVICES"] == ""
    lab.set_pool("other", needs="gpus=0, cpus=1")
    assert told(lab, env=own, pool="other")["CUDA_VISIBLE_DEVICES"] == ""
    both = told(lab, pool="other", needs={"gpus": 1})
    assert (both["CUDA_VISIBLE_DEVICES"], both["JOBD_RESOURCE_CPUS"]) == ("0", "1")


@daemon_only("a cluster has no schedules from a config")
def test_the_options_reach_jobs_batches_and_schedules(idle):
    lab = idle.start(MACHINE + "[schedule s]\ncron = @yearly\ncommand = true\nneeds = gpus=1\nlocks = b, a\n")
    options = ["--cpus", "1.25", "--memory=2G", "--gpus", "0.5", "--needs", "Licences=1", "--lock", "b,c", "--lock=a"]
    wanted = {"cpus": 1.25, "gpus": 0.5, "licences": 1, "memory": 2 << 30}
    assert lab.ctl("run", *options, "true").returncode == 0
    assert lab.ctl("batch", "--wait", *options, input=b"true\n").returncode == 0
    assert lab.ctl("schedule", "add", "t", "--cron=@yearly", *options, "true").returncode == 0
    for job in 1, 2, lab.call("schedule.run", name="t")["id"]:
        assert (lab.wait(job)["needs"], lab.get(job)["locks"]) == (wanted, ["a", "b,c"])
    fired = lab.wait(lab.call("schedule.run", name="s")["id"])
    assert (fired["granted"], fired["locks"]) == ({"gpus": ["0"]}, ["a", "b"])
    own = json.dumps({"command": "true", "needs": {"cpus": 3}}).encode()
    assert lab.ctl("batch", "--wait", "--jsonl", *options, input=own).returncode == 0
    assert lab.get(lab.ids()[-1])["needs"] == {**wanted, "cpus": 3}
    shown = lab.ctl("show", 1).stdout.decode()
    assert "cpus=1.25 gpus=0.5 licences=1 memory=2" in shown and "gpus=[0]" in shown and "a, b,c" in shown
    for wrong in ["--cpus", "1.234"], ["--gpus", "-1"], ["--memory", "lots"], ["--needs", "x"], ["--lock", ""]:
        result = lab.ctl("submit", *wrong, "true")
        assert result.returncode == 2 and wrong[0] in result.stderr.decode()


@daemon_only("a cluster accepts what no node can take yet, with a warning")
def test_what_the_machine_cannot_grant_is_refused_with_both_figures(lab):
    assert "needs 4 gpus, but the machine has 3" in refusal(lab, needs={"gpus": 4})
    assert "needs 8.01 cpus, but the machine has 8" in refusal(lab, needs={"cpus": 8.01})
    assert f"needs {(16 << 30) + 1} of memory, but the machine has {16 << 30}" in refusal(
        lab, needs={"memory": (16 << 30) + 1}
    )
    assert "only cpus, gpus, licences, memory" in refusal(lab, needs={"licenses": 1})
    for wrong in (
        [1],
        {"cpus": -1},
        {"cpus": 0.001},
        {"cpus": True},
        {"a b": 1},
        {"cpus": 1, "CPUS": 1},
        {"cpus": 1e300},
    ):
        assert refusal(lab, needs=wrong).startswith("needs: ")
    for wrong in "a", [""], [1], ["a\0"]:
        assert lab.error("submit", command="true", locks=wrong) == "badRequest"
    assert lab.error("submit", command="true", locks=[str(n) for n in range(65)]) == "tooLarge"
    assert lab.error("batch", jobs=[{"command": "true"}, {"command": "true", "needs": {"gpus": 9}}]) == "badRequest"
    assert lab.error("schedule.add", name="s", cron="@daily", command="true", needs={"gpus": 9}) == "badRequest"
    assert lab.error("pool.set", settings={"needs": "gpus=9"}) == "badRequest"
    assert lab.ids() == []


@pytest.mark.parametrize(
    "text, cause",
    [
        ("[resources]\ngpus = 1.5", "whole number"),
        ("[resources]\ngpus = [0, 0]", "listed twice"),
        ("[resources]\ngpus = 0, 1", "must look like"),
        ("[resources]\ncpus = [0, 1]", "cpus"),
        ("[resources]\na = 1\nA = 2", "set twice"),
        ("[resources]\na-b = 1\na_b = 2", "one variable"),
        ("[pool p]\nneeds = seats=1", "there is no resource seats"),
    ],
)
@daemon_only("the agent has no config")
def test_a_bad_config_is_refused_with_its_cause(idle, text, cause):
    idle.config.write_text(text)
    assert cause in refusal_to_start(idle)


@daemon_only("a cluster's replies add the node; see test_cluster_placement.py")
def test_a_job_that_is_held_back_is_queued_and_holds_no_worker(lab):
    first, gate = hold(lab, "first", needs={"gpus": 2, "cpus": 1}, pool="other")
    second = lab.submit("true", needs={"gpus": 2, "cpus": 4})
    assert (lab.get(second)["state"], reason(lab, second)) == ("queued", "needs 2 gpus; 1 is free")
    assert [lab.stats()[name] for name in ("queueSize", "activeCount", "poolSize")] == [1, 0, 0]
    resources = lab.call("resources")["resources"]
    assert resources["cpus"] == {"total": 8, "inUse": 1, "jobs": [{"id": first, "amount": 1}]}
    assert resources["gpus"]["jobs"] == [{"id": first, "amount": 2, "devices": ["0", "1"]}]
    metrics = samples(lab.ctl("stats", "--prometheus").stdout.decode())
    assert [metrics[f'jobd_resource_{name}{{resource="gpus"}}'] for name in ("capacity", "in_use")] == [3, 2]
    shown = lab.ctl("resources").stdout.decode()
    assert f"job {first}: 2 on 0,1" in shown and "Needs are only counted" in shown
    gate.open()
    succeed(lab, first, second)
    assert reason(lab, second) is None and lab.call("resources")["resources"]["gpus"]["inUse"] == 0


def test_parts_share_one_device_and_leave_the_others_whole(lab):
    held = [hold(lab, f"g{n}", needs={"gpus": amount}) for n, amount in enumerate([0.5, 1, 0.25, 0.5, 0.25])]
    assert [lab.get(job)["granted"]["gpus"] for job, _ in held] == [["0"], ["1"], ["0"], ["3"], ["0"]]
    assert reason(lab, lab.submit("true", needs={"gpus": 0.75})) == "needs 0.75 gpus; 0.5 are free"


def test_without_any_config_a_job_counts_as_one_cpu(idle):
    lab = idle.start("")
    cpus = lab.call("resources")["resources"]["cpus"]["total"]
    assert 1 <= cpus <= len(os.sched_getaffinity(0))
    _, gate = hold(lab, "large", needs={"cpus": cpus})
    plain = lab.submit("true")
    assert lab.get(plain)["state"] == "queued"
    gate.open()
    assert lab.wait(plain)["granted"] is None
    _, gate = hold(lab, "plain")
    large = lab.submit("true", needs={"cpus": cpus})
    assert lab.get(large)["state"] == "queued"
    gate.open()
    succeed(lab, large)
    lab.set_pool(size=2)
    _, gate = hold(lab, "again", needs={"cpus": cpus})
    succeed(lab, lab.submit("true"))


@daemon_only("a cluster accepts what no node can take yet, with a warning")
def test_the_daemon_has_only_the_cpus_that_it_may_use(idle):
    lab = idle.start("", ["taskset", "-c", str(min(os.sched_getaffinity(0)))])
    assert "needs 2 cpus, but the machine has 1" in refusal(lab, needs={"cpus": 2})


def test_pools_share_one_cap_and_the_highest_priority_goes_first(idle):
    lab = idle.start(MACHINE + "[pool a]\nneeds = licences=2\n[pool b]\nneeds = licences=2\n")
    _, gate = hold(lab, "first", pool="a")
    order = [("a", 0), ("b", 0), ("a", 0), ("b", 5)]
    jobs = [lab.submit(f"echo {n} >>order", pool=pool, priority=rank) for n, (pool, rank) in enumerate(order)]
    gate.open()
    succeed(lab, *jobs)
    assert lines_of(lab.folder / "order") == ["3", "0", "1", "2"]


def test_small_jobs_pass_a_large_one_but_do_not_starve_it(lab):
    before, first_gate = hold(lab, "before", needs={"gpus": 1})
    large = lab.submit("echo large >>order", needs={"gpus": 3})
    _, second_gate = hold(lab, "passer", needs={"gpus": 1})
    succeed(lab, lab.submit("true", needs={"gpus": 1}))
    first_gate.open()
    succeed(lab, before)
    late = lab.submit("echo late >>order", needs={"gpus": 1}, pool="other", priority=1)
    assert reason(lab, late) == f"job {large} has been passed, and gets the next free gpus"
    assert [job["id"] for job in lab.call("queue", state="queued")["jobs"]] == [large, late]
    succeed(lab, lab.submit("true", needs={"cpus": 1}))
    second_gate.open()
    succeed(lab, large, late)
    assert lines_of(lab.folder / "order") == ["large", "late"]


@daemon_only("in a cluster jobs may pass in any pool")
def test_nobody_passes_in_a_single_pool(lab):
    lab.set_pool("one", type="single")
    _, gate = hold(lab, "first", needs={"gpus": 3})
    front, behind = lab.submit("true", needs={"gpus": 1}, pool="one"), lab.submit("true", pool="one")
    assert reason(lab, behind) == f"job {front} is first in pool one"
    lab.call("cancel", id=front)
    succeed(lab, behind)


def test_jobs_with_one_lock_never_overlap_in_any_pool(lab):
    first, gate = hold(lab, "first", locks=["db", "x"])
    second = lab.submit("true", locks=["db"], pool="other")
    assert reason(lab, second) == f"job {first} holds the lock db"
    succeed(lab, lab.submit("true", locks=["DB"]))
    gate.open()
    claim = "for l in $L; do mkdir $l || exit; done; rmdir $L"
    pairs = [["a", "b"], ["b", "c"], ["c"], ["a", "c"]]
    jobs = [
        {
            "command": claim,
            "locks": pairs[n % 4],
            "env": {"L": " ".join(pairs[n % 4])},
            "pool": ["default", "other"][n % 3 % 2],
        }
        for n in range(300)
    ]
    succeed(lab, second, *lab.call("batch", jobs=jobs, defaults={"cwd": str(lab.folder)})["ids"])


@needs_root
def test_a_member_has_locks_of_their_own_and_sees_no_job_of_another(idle):
    lab = idle.start("[daemon]\nsocketGroup = nogroup\n" + MACHINE + POOLS)
    _, gate = hold(lab, "roots", locks=["db"], needs={"gpus": 1})
    assert lab.ctl("run", "--lock=db", "true", **NOBODY).returncode == 0
    assert json.loads(lab.ctl("queue", "--json", **NOBODY).stdout) == []
    gpus = json.loads(lab.ctl("resources", "--json", **NOBODY).stdout)["resources"]["gpus"]
    assert (gpus["inUse"], gpus["jobs"]) == (1, [])


def test_slots_are_the_lowest_free_in_each_pool(lab):
    held = [hold(lab, f"s{n}") for n in range(3)]
    assert [lines_of(lab.folder / f"s{n}.told") for n in range(3)] == [["1"], ["2"], ["3"]]
    held[1][1].open()
    succeed(lab, held[1][0])
    assert [told(lab)["JOBD_SLOT"], told(lab, pool="other")["JOBD_SLOT"]] == ["2", "1"]
    lab.kill()
    _, gate = hold(lab.start(), "after")
    assert (lines_of(lab.folder / "after.told"), told(lab)["JOBD_SLOT"]) == (["2"], "4")


@daemon_only("the shared queue has no limit and no policy")
def test_a_full_queue_meets_the_policy_but_does_not_keep_out_a_job_that_can_start(lab):
    _, gate = hold(lab, "first", needs={"gpus": 3})
    lab.set_pool("small", size=2, queueCapacity=1, rejectionPolicy="callerRuns")
    queued = lab.submit("true", needs={"gpus": 1}, pool="small")
    assert lab.error("submit", command="true", needs={"gpus": 1}, pool="small") == "rejected"
    succeed(lab, lab.submit("true", pool="small"))
    lab.set_pool("small", rejectionPolicy="discardOldest")
    newer = lab.submit("true", needs={"gpus": 2}, pool="small")
    assert lab.states(queued, newer) == ["discarded", "queued"]
    lab.set_pool("small", rejectionPolicy="block")
    with Connection(lab.socket) as blocked:
        blocked.send({"op": "submit", "command": "true", "needs": {"gpus": 1}, "pool": "small"})
        succeed(lab, lab.submit("true", pool="small"))
        gate.open()
        succeed(lab, newer, blocked.receive()["id"])


@daemon_only("the shared queue has no limit and no policy")
def test_a_job_that_can_start_is_not_kept_behind_those_that_wait_for_room(lab):
    _, gate = hold(lab, "first", needs={"gpus": 3})
    lab.set_pool("small", size=2, queueCapacity=1)
    lab.call("pool.pause", pool="small")
    jobs = [{"command": "true", "needs": {"gpus": 1}}] * 300 + [{"command": "true"}]
    *held_back, plain = lab.call("batch", jobs=jobs, defaults={"pool": "small"}, feed=True)["ids"]
    lab.call("pool.resume", pool="small")
    succeed(lab, plain)
    gate.open()
    succeed(lab, *held_back)


def test_jobs_and_submits_that_wait_for_room_start_when_another_pool_frees_what_they_need(lab):
    _, licence_gate = hold(lab, "licences", needs={"licences": 2})
    lab.set_pool("small", size=2, queueCapacity=1, rejectionPolicy="block")
    queued = lab.submit("true", needs={"licences": 1}, pool="small")
    _, gate = hold(lab, "gpus", needs={"gpus": 3})
    late = lab.submit("true", needs={"gpus": 1}, pool="small", delay="1ms")
    until(lambda: reason(lab, late) == "needs 1 gpu; 0 are free")
    with lab.connect() as ahead, lab.connect() as behind:
        ahead.send({"op": "submit", "command": "true", "needs": {"licences": 1}, "pool": "small"})
        lab.call("list")
        behind.send({"op": "submit", "command": "true", "needs": {"gpus": 3}, "pool": "small"})
        lab.call("list")
        gate.open()
        succeed(lab, late, behind.receive()["id"])
        licence_gate.open()
        succeed(lab, queued, ahead.receive()["id"])


@daemon_only("the shared queue has no limit and no policy")
def test_a_job_that_waits_for_room_is_queued_once_there_is_some(lab):
    _, gate = hold(lab, "first", needs={"gpus": 3})
    lab.set_pool("small", size=2, queueCapacity=1)
    jobs = lab.call(
        "batch", jobs=[{"command": "true"}] * 3, defaults={"pool": "small", "needs": {"gpus": 1}}, feed=True
    )["ids"]
    assert lab.states(*jobs) == ["queued", "waiting", "waiting"]
    lab.call("cancel", id=jobs[0])
    assert (lab.states(*jobs), lab.stats("small")["queueSize"]) == (["cancelled", "queued", "waiting"], 1)


@daemon_only("the shared queue has no limit and no policy")
def test_without_a_queue_a_job_waits_for_room_but_keeps_its_turn(lab):
    lab.set_pool("cached", type="cached")
    _, gate = hold(lab, "first", needs={"licences": 2})
    mark = {"needs": {"licences": 2}}
    jobs = [
        lab.submit(f"echo {n} >>order", pool=pool, **mark)
        for n, pool in enumerate(["cached", "other", "cached", "cached"])
    ]
    for _ in range(2):
        job = lab.get(jobs[0])
        assert (job["state"], job["waitingFor"], job["reason"]) == ("waiting", "room", "needs 2 licences; 0 are free")
        assert (lab.stats("cached")["queueSize"], lab.stats("cached")["rejectedCount"]) == (0, 0)
        lab.kill()
        lab.start()
    assert lab.call("cancel", id=jobs.pop())["job"]["state"] == "cancelled"
    gate.open()
    succeed(lab, *jobs)
    assert lines_of(lab.folder / "order") == ["0", "1", "2"]


@daemon_only("a cluster accepts what no node can take yet, with a warning")
def test_a_reload_changes_the_machine_but_takes_nothing_from_a_running_job(lab):
    _, gate = hold(lab, "first", needs={"gpus": 2})
    large, seat = lab.submit("true", needs={"gpus": 3}), lab.submit("true", needs={"gpus": 2, "licences": 1})
    lab.config.write_text("[resources]\ngpus = [1, 5]\n" + POOLS)
    lab.call("reload")
    assert [reason(lab, large), reason(lab, seat)] == [
        "needs 3 gpus; the machine has 2",
        "needs 1 licences; the machine has 0",
    ]
    assert told(lab, needs={"gpus": 1})["CUDA_VISIBLE_DEVICES"] == "5"
    gate.open()
    assert told(lab, needs={"gpus": 2})["CUDA_VISIBLE_DEVICES"] == "1,5"
    lab.config.write_text(MACHINE + POOLS)
    lab.call("reload")
    succeed(lab, large, seat)


def test_the_next_daemon_knows_what_running_jobs_hold(lab):
    held = [hold(lab, f"g{n}", needs={"gpus": 1}, locks=[f"l{n}"]) for n in range(3)]
    locked, both = lab.submit("true", locks=["l0"]), lab.submit(TELL, needs={"gpus": 1})
    lab.kill()
    held[1][1].open()
    assert "CUDA_VISIBLE_DEVICES=1\n" in lab.start().output(both).decode()
    assert [lab.get(job)["granted"] for job, _ in held] == [{"gpus": [device]} for device in "013"]
    assert reason(lab, locked) == f"job {held[0][0]} holds the lock l0"


def test_a_job_whose_grant_is_lost_keeps_every_device_from_others(lab):
    _, gate = hold(lab, "first", needs={"gpus": 1})
    lab.kill()
    (path,) = (lab.state / "runners").glob("*.grants")
    path.write_bytes(path.read_bytes().replace(b" 0", b" 1"))
    second = lab.start().submit("true", needs={"gpus": 1})
    assert reason(lab, second) == "needs 1 gpu; 0 are free" and "is lost" in lab.log.read_text()
    gate.open()
    succeed(lab, second)
    lab.set_pool(allowCoreThreadTimeOut=True, keepAliveTime="1ms")
    until(lambda: not list((lab.state / "runners").iterdir()))


def test_a_cancelled_job_keeps_its_device_until_its_processes_are_gone(lab):
    gate = Gate(lab)
    slow = lab.submit(
        f"sleep 600 & trap 'echo >termed; {gate.command}; exit' TERM; echo >up; wait", needs={"gpus": 3}, killGrace=600
    )
    await_lines(lab.folder / "up", 1)
    following = lab.submit("true", needs={"gpus": 1})
    lab.call("cancel", id=slow)
    await_lines(lab.folder / "termed", 1)
    assert lab.states(slow, following) == ["running", "queued"]
    gate.open()
    succeed(lab, following)


def test_each_attempt_has_its_own_grant(lab):
    first, gate = hold(lab, "first", needs={"gpus": 1})
    job = lab.wait(lab.submit("false", needs={"gpus": 1}))["id"]
    gate.open()
    succeed(lab, first)
    lab.call("retry", id=job)
    lab.wait(job)
    assert [attempt["granted"]["gpus"] for attempt in lab.get(job)["attempts"]] == [["1"], ["0"]]


def test_a_hook_after_a_job_does_not_keep_its_grant(lab):
    gate = Gate(lab)
    lab.set_pool("other", afterExecute=gate.command)
    succeed(lab, lab.submit("true", needs={"gpus": 3}, pool="other"), lab.submit("true", needs={"gpus": 3}))
    assert lab.stats("other")["activeCount"] == 1
    gate.open()


def test_short_jobs_that_are_claimed_ahead_never_meet_on_a_device(lab):
    claim = 'set -- $(echo $CUDA_VISIBLE_DEVICES | tr , " "); mkdir "$@" && rmdir "$@"'
    jobs = [{"command": claim, "needs": {"gpus": 1 + (n % 7 == 0)}} for n in range(500)]
    ids = lab.call("batch", jobs=jobs, defaults={"cwd": str(lab.folder)})["ids"]
    succeed(lab, *ids)
    listed = lab.call("list", limit=500)["jobs"]
    assert Counter(len(job["granted"]["gpus"]) for job in listed) == {1: 428, 2: 72}


@pytest.mark.parametrize("held", ["--gpus 3", "--lock db", "--cpus 5"])
def test_a_wait_for_what_the_waiter_holds_is_a_deadlock(lab, held):
    result = lab.ctl("run", *held.split(), f"jobctl run --pool other {held} true")
    assert result.returncode != 0 and b"would wait for ever" in result.stderr


def test_a_deadlock_between_two_waiters_fails_one_of_them(lab):
    gate = Gate(lab)
    jobs = [lab.submit(f"{gate.command}; jobctl run --needs licences=1 true", needs={"licences": 1}) for _ in range(2)]
    gate.open()
    counts = lab.call("wait", ids=jobs)["counts"]
    assert (counts["failed"], counts["succeeded"]) == (1, 1)


@daemon_only("in a cluster a job that waits lends nothing")
def test_a_waiter_in_a_fork_join_pool_lends_its_cpus_and_nothing_else(lab):
    lab.set_pool("fork", type="forkJoin")
    assert lab.ctl("run", "--pool=fork", "--cpus=8", "jobctl run --pool fork --cpus 8 echo in").stdout == b"in\n"
    assert b"for ever" in lab.ctl("run", "--pool=fork", "--gpus=3", "jobctl run --pool fork --gpus 1 true").stderr
    assert lab.call("resources")["resources"]["cpus"]["inUse"] == 0


def test_a_deadlock_that_a_change_of_settings_makes_is_found(lab):
    _, gate = hold(lab, "first", needs={"gpus": 3})
    parent = lab.submit("jobctl run --pool other --gpus 1 true", needs={"licences": 2})
    until(lambda: lab.stats("other")["queueSize"])
    lab.set_pool("other", needs="licences=1")
    assert b"for ever" in lab.output(parent, "stderr")


@pytest.mark.parametrize("capacity", [0, 1, "unbounded"])
def test_a_large_job_does_not_bar_what_a_running_job_waits_for(lab, capacity):
    lab.set_pool(queueCapacity=capacity)
    before, first_gate = hold(lab, "before", needs={"cpus": 1})
    large, second_gate = lab.submit("true", needs={"cpus": 8}), Gate(lab)
    parent = lab.submit(f"{second_gate.command}; seq 3 | jobctl batch --wait --cpus 1 -- true", needs={"cpus": 1})
    first_gate.open()
    succeed(lab, before)
    second_gate.open()
    succeed(lab, parent, large)


def protect_large(lab, command, **fields):
    """A job of all cpus, which bars others since it waits only for the job with this command, which has passed it."""
    before, gate = hold(lab, "before", needs={"cpus": 1})
    large = lab.submit("true", needs={"cpus": 8}, **fields)
    passer = lab.submit(f"echo >passed; {command}", needs={"cpus": 1})
    await_lines(lab.folder / "passed", 1)
    gate.open()
    succeed(lab, before)
    return large, passer


@pytest.mark.parametrize(
    "waits_for", ["$child", "$(jobctl submit --after $child --pool other true)"], ids=["it", "next"]
)
def test_an_awaited_job_starts_though_it_stands_behind_one_like_it_that_is_barred(lab, waits_for):
    gate = Gate(lab)
    large, parent = protect_large(lab, f"{gate.command}; child=$(jobctl submit --cpus 1 true); jobctl wait {waits_for}")
    barred = lab.submit("true", needs={"cpus": 1})
    until(lambda: "has been passed" in reason(lab, barred))
    gate.open()
    succeed(lab, parent, large, barred)
    assert lab.get(large)["startedAt"] <= lab.get(barred)["startedAt"]


def test_a_protected_job_starts_though_one_like_it_is_put_before_it(lab):
    gate = Gate(lab)
    large, passer = protect_large(lab, gate.command)
    other = lab.submit("true", needs={"cpus": 8})
    lab.call("first", id=other)
    gate.open()
    succeed(lab, passer, large, other)


def test_an_awaited_job_starts_behind_very_many_kinds_of_job_that_do_not_fit(lab):
    gate = Gate(lab)
    parent = lab.submit(f"echo >up; {gate.command}; jobctl run true", needs={"gpus": 3})
    await_lines(lab.folder / "up", 1)
    lab.call("batch", jobs=[{"command": "true", "needs": {"gpus": 1, "memory": n + 1}} for n in range(210)])
    gate.open()
    succeed(lab, parent)


def test_queue_lists_jobs_in_their_order_and_each_has_a_reason(lab):
    lab.set_pool(size=1)
    lab.call("pool.pause", pool="other")
    failed = lab.wait(lab.submit("false"))["id"]
    running, gate = hold(lab, "first")
    later = lab.submit("true", at="2999-01-01T00:00:00Z")
    plain, urgent = lab.submit("true", name="n"), lab.submit("true", priority=5, needs={"memory": "1G"})
    paused, child = lab.submit("true", pool="other"), lab.submit("true", after=[running, plain])
    assert [(job["id"], job["reason"]) for job in lab.call("queue")["jobs"]] == [
        (running, None),
        (urgent, "no free worker in pool default"),
        (plain, "no free worker in pool default"),
        (paused, "pool other is paused"),
        (later, "waits until 2999-01-01T00:00:00.000Z"),
        (child, f"waits for jobs {running} and {plain}"),
    ]
    assert reason(lab, lab.submit("true", after=[failed])) == f"it needs job {failed}, which ended as failed"
    for filters, ids, more in [
        ({"limit": 2}, [running, urgent], True),
        ({"pool": "other"}, [paused], False),
        ({"name": "n"}, [plain], False),
        ({"state": "waiting,failed"}, [later, child], False),
    ]:
        reply = lab.call("queue", **filters)
        assert ([job["id"] for job in reply["jobs"]], reply["more"]) == (ids, more)
    rows = lab.ctl("queue").stdout.decode().splitlines()
    assert len(rows) == 7 and "memory=1" in rows[2] and "pool other is paused" in rows[4]
    assert "pool other is paused" in lab.ctl("show", paused).stdout.decode()


@pytest.fixture
def driver(idle):
    """The folder that steers the stand-in for nvidia-smi, which finds two GPUs."""
    folder = idle.folder / "driver"
    folder.mkdir()
    shutil.copy(ROOT / "tests/tools/nvidia-smi", folder)
    (folder / "gpus").write_text("2")
    idle.environment |= {"PATH": f"{folder}:{idle.environment['PATH']}", "JOBD_SHIM_FOLDER": str(folder)}
    return folder


@daemon_only("a node asks for its GPUs when it joins")
def test_the_gpus_are_looked_for_once_when_they_first_matter(idle, driver):
    lab = idle.start(POOLS, CUDA_VISIBLE_DEVICES="1")
    succeed(lab, lab.submit("true", needs={"gpus": 0, "cpus": 1}))
    assert lab.call("metrics")["resources"]["gpus"]["total"] is None and not (driver / "calls").exists()
    assert "needs 3 gpus, but the machine has 2" in refusal(lab, needs={"gpus": 3})
    assert told(lab, needs={"gpus": 2})["CUDA_VISIBLE_DEVICES"] == "0,1"
    assert len(lines_of(driver / "calls")) == 1
    (driver / "gpus").write_text("4")
    lab.call("reload")
    until(lambda: lab.call("resources")["resources"]["gpus"]["total"] == 4)


def test_the_config_spares_the_question(idle, driver):
    assert idle.start("[resources]\ngpus = 4\n").call("resources")["resources"]["gpus"]["devices"] == list("0123")
    assert not (driver / "calls").exists()


@daemon_only("a node asks for its GPUs when it joins")
def test_a_slow_nvidia_smi_holds_up_nothing_else(idle, driver):
    gate, lab = Gate(idle, "driver/gate"), idle.start(POOLS)
    with lab.connect() as asker:
        asker.send({"op": "submit", "command": "true", "needs": {"gpus": 1}})
        await_lines(driver / "calls", 1)
        succeed(lab, lab.submit("true", needs={"cpus": 1}))
        lab.call("reload")
        job = asker.receive()["id"]
    assert reason(lab, job).endswith("nvidia-smi has not answered yet")
    assert lab.stop() == 0 and lab.start().get(job)["state"] == "queued"
    gate.open()
    assert lab.wait(job)["granted"] == {"gpus": ["0"]}


@daemon_only("a cluster accepts what no node can take yet, with a warning")
def test_a_broken_nvidia_smi_is_named_and_asked_again(idle, driver):
    (driver / "broken").touch()
    lab = idle.start(POOLS)
    assert "the machine has 0: nvidia-smi exited with 9: NVIDIA-SMI has failed" in refusal(lab, needs={"gpus": 1})
    assert "communicate" in lab.ctl("resources").stdout.decode()
    succeed(lab, lab.submit("true", needs={"gpus": 0}))
    (driver / "broken").unlink()
    until(lambda: lab.ask("submit", command="true", needs={"gpus": 1})["ok"])


@pytest.mark.parametrize(
    "script, cause", [("echo N/A", 'printed "N/A"'), ("echo 0; echo 0", 'printed "0"'), (None, "PATH")]
)
@daemon_only("a cluster accepts what no node can take yet, with a warning")
def test_nonsense_or_no_nvidia_smi_gives_no_gpus(idle, driver, script, cause):
    (driver / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    assert cause in refusal(idle.start(POOLS, PATH=str(driver if script else idle.folder)), needs={"gpus": 1})
