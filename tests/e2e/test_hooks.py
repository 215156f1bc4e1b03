"""A pool's hooks."""

import json

import pytest
from harness import until
from support import Gate, await_lines, daemon_only, lines_of


def test_hooks_surround_each_attempt_and_get_the_job_as_data(jobd):
    log = jobd.folder / "hooks"
    record = f'{{ echo "$JOBD_HOOK $JOBD_JOB_ID $JOBD_ATTEMPT $JOBD_POOL $JOBD_EXIT_CODE"; cat; }} >>{log}'
    jobd.set_pool(size=1, beforeExecute=record, afterExecute=record)
    name = f"$(touch {jobd.folder}/pwned)"
    jobd.submit(
        f"echo job >>{log}; echo '{{}}' >>{log}; exit $((2 - JOBD_ATTEMPT))", name=name, retries=1, retryDelay=1
    )
    lines = await_lines(log, 12)
    assert lines[::2] == [
        *["beforeExecute 1 1 default ", "job", "afterExecute 1 1 default 1"],
        *["beforeExecute 1 2 default ", "job", "afterExecute 1 2 default 0"],
    ]
    jobs = [json.loads(line) for line in lines[1::2]]
    assert [job.get("state") for job in jobs] == ["running", None, "failed", "running", None, "succeeded"]
    assert jobs[0]["name"] == name and not (jobd.folder / "pwned").exists()


def test_a_failing_before_hook_fails_the_attempt_without_starting_it(jobd):
    jobd.set_pool(beforeExecute="echo no licence >&2; exit 3")
    result = jobd.ctl("run", "touch ran")
    assert result.returncode == 125 and b"beforeExecute exited with 3: no licence" in result.stderr
    assert jobd.get(1)["state"] == "failed" and not (jobd.folder / "ran").exists()


def test_a_hook_has_a_time_limit_and_other_failures_are_only_logged(idle):
    jobd = idle.start("[daemon]\nhookTimeout = 200ms\n[pool default]\nafterExecute = sleep 100; echo never\n")
    assert jobd.wait(jobd.submit("true"))["state"] == "succeeded"
    until(lambda: "afterExecute ran past hookTimeout" in jobd.log.read_text())


def test_cancel_reaches_a_before_hook(jobd):
    jobd.set_pool(beforeExecute=f"echo up >{jobd.folder}/up; sleep 100")
    job = jobd.submit("touch ran")
    await_lines(jobd.folder / "up", 1)
    jobd.call("cancel", id=job)
    assert jobd.wait(job)["state"] == "cancelled" and not (jobd.folder / "ran").exists()


def test_the_after_hook_sees_the_output_of_a_job_that_ended_while_no_daemon_ran(jobd):
    gate = Gate(jobd)
    jobd.set_pool(afterExecute=f"echo $JOBD_EXIT_CODE $(jobctl logs $JOBD_JOB_ID) >>{jobd.folder}/after")
    jobd.submit(f"echo up >up; {gate.command}; echo said; exit 4")
    await_lines(jobd.folder / "up", 1)
    jobd.kill()
    gate.open()
    until(lambda: not jobd.runners())
    jobd.start()
    assert await_lines(jobd.folder / "after", 1) == ["4 said"]


@daemon_only("the shared queue has no limit and no policy")
def test_rejected_requests_reach_their_hook_whole_and_four_at_a_time(jobd):
    gate = Gate(jobd)
    jobd.set_pool(queueCapacity=0, onRejected=f"cat >>{jobd.folder}/parked; {gate.command}")
    jobd.call("pool.pause")
    request = {"op": "submit", "command": "true", "env": {"A": "b"}, "stdin": "in", "timeout": 5}
    assert [jobd.error(**request, token=str(n)) for n in range(10)] == ["rejected"] * 10
    await_lines(jobd.folder / "parked", 4)
    assert len(jobd.runners()) == 4
    gate.open()
    parked = json.loads(await_lines(jobd.folder / "parked", 10)[-1])
    assert parked.pop("user") and parked == request


@daemon_only("the shared queue has no limit and no policy")
def test_on_rejected_gets_the_job_that_discard_oldest_dropped(jobd):
    jobd.set_pool(queueCapacity=1, rejectionPolicy="discardOldest", onRejected=f"cat >>{jobd.folder}/parked")
    jobd.call("pool.pause")
    jobd.batch(["echo old", "echo new"])
    assert json.loads(await_lines(jobd.folder / "parked", 1)[0])["command"] == "echo old"


@daemon_only("a shutdown is for one node")
def test_on_terminated_runs_once_in_tidying(jobd):
    gate = Gate(jobd)
    jobd.set_pool(onTerminated=f"echo $JOBD_POOL >>{jobd.folder}/tidied; {gate.command}")
    jobd.call("pool.shutdown")
    await_lines(jobd.folder / "tidied", 1)
    assert jobd.stats()["runState"] == "TIDYING"
    gate.open()
    until(lambda: jobd.stats()["runState"] == "TERMINATED")
    assert lines_of(jobd.folder / "tidied") == ["default"]


def test_jobs_that_wait_for_room_go_on_after_an_after_hook(jobd):
    jobd.set_pool(size=1, queueCapacity=0, afterExecute="true")
    assert jobd.ctl("batch", "--wait", input=b"true\n" * 3).returncode == 0


def test_a_signal_is_for_the_job_and_not_for_its_hook(jobd):
    gate = Gate(jobd)
    jobd.set_pool(beforeExecute=f"echo up >{jobd.folder}/up; {gate.command}")
    job = jobd.submit("sleep 100")
    await_lines(jobd.folder / "up", 1)
    jobd.call("signal", id=job, signal=10)
    gate.open()
    assert jobd.wait(job)["signal"] == 10


@pytest.mark.parametrize(
    "names, ending", [(["KILL", "CONT"], 9), (["STOP", "CONT", "WINCH"], None), (["USR1", "URG"], 10)]
)
@daemon_only("a cluster acknowledges a signal before its node has it")
def test_every_signal_that_is_acknowledged_during_before_execute_reaches_the_job(jobd, names, ending):
    gate = Gate(jobd)
    jobd.set_pool(beforeExecute=gate.command)
    job = jobd.submit("echo ran")
    until(lambda: jobd.states(job) == ["running"])
    assert [jobd.ctl("signal", name, job).returncode for name in names] == [0] * len(names)
    gate.open()
    assert (jobd.wait(job)["signal"], jobd.output(job)) == (ending, b"" if ending else b"ran\n")
