"""Jobs that submit and wait for jobs."""

import pytest
from harness import until
from support import Gate, await_lines, daemon_only, lines_of

CHILD = "sh tree $(($1 - 1))"
TREES = {
    "wait": f"a=$(jobctl submit -- {CHILD}) && b=$(jobctl submit -- {CHILD}) && jobctl wait $a $b",
    "run": f"jobctl run -- {CHILD} & jobctl run -- {CHILD} && wait $!",
    "batch": f"printf 'a\\nb\\n' | jobctl batch --wait -- {CHILD}",
}


@pytest.mark.parametrize("style", TREES)
@daemon_only("in a cluster a job that waits lends nothing")
def test_a_binary_tree_ends_on_two_workers_with_few_processes(jobd, style):
    jobd.set_pool(type="forkJoin", size=2)
    (jobd.folder / "tree").write_text(f"if [ $1 = 0 ]; then echo leaf >>leaves; else {TREES[style]}; fi\n")
    assert jobd.ctl("run", "sh tree 6").returncode == 0
    assert len(lines_of(jobd.folder / "leaves")) == 64
    print("largestPoolSize", jobd.stats()["largestPoolSize"])
    assert jobd.stats()["largestPoolSize"] <= 32
    until(lambda: jobd.stats()["poolSize"] <= 2)


def test_a_wait_that_can_never_end_gets_deadlock(jobd):
    jobd.set_pool(size=1)
    result = jobd.ctl("run", "jobctl run 'touch ran'")
    assert result.returncode == 125 and b"would wait for ever" in result.stderr
    assert jobd.get(2)["state"] == "cancelled"
    job = jobd.submit(
        """printf '{"op":"wait","id":%s,"caller":%s}' $JOBD_JOB_ID $JOBD_JOB_ID | socat -t 60 - UNIX:$JOBD_SOCKET"""
    )
    assert b'"deadlock"' in jobd.output(job)


def test_of_several_stuck_workers_only_one_is_failed(jobd):
    gate = Gate(jobd)
    jobs = [jobd.submit(f"{gate.command}; jobctl wait $(jobctl submit true)") for _ in range(2)]
    jobd.batch([gate.command] * 3)
    gate.open()
    assert sorted(jobd.wait(job)["exitCode"] for job in jobs) in ([0, 125], [0, 0])


def test_a_wait_that_can_end_is_no_deadlock(jobd):
    gate = Gate(jobd)
    for name in "default", "other":
        jobd.set_pool(name, size=1)
    jobd.submit(gate.command, pool="other")
    job = jobd.submit("jobctl run --pool other 'exit 3'")
    until(lambda: len(jobd.ids()) == 3)
    jobd.submit("true")
    gate.open()
    assert jobd.wait(job)["exitCode"] == 3


def test_a_deadlock_that_forms_later_is_found(jobd):
    jobd.set_pool(size=1)
    assert jobd.ctl("run", "jobctl wait $(jobctl submit --delay 200ms true)").returncode == 125


@daemon_only("in a cluster a job that waits lends nothing")
def test_cancel_reaches_the_jobs_that_it_submitted_and_waits_for(jobd):
    jobd.set_pool(type="forkJoin", size=4)
    stranger = jobd.submit("sleep 100")
    (jobd.folder / "middle").write_text("jobctl wait $(jobctl submit 'echo up >up; sleep 100')")
    top = jobd.submit(f"jobctl submit --name loose 'sleep 100'; jobctl wait {stranger} $(jobctl submit 'sh middle')")
    await_lines(jobd.folder / "up", 1)
    # Both waits have reached the daemon once their jobs lend their places, which lets a sixth job start.
    fillers = jobd.batch(["sleep 100"])
    until(lambda: jobd.stats()["activeCount"] == 6)
    jobd.call("cancel", id=top)
    until(lambda: len(jobd.ids(state="cancelled")) == 3)
    assert jobd.ids(state="running") == [stranger, *jobd.ids(name="loose"), *fillers]


@daemon_only("in a cluster a job that waits lends nothing")
def test_a_waiting_job_lends_its_place_again_after_a_restart(jobd):
    gate = Gate(jobd)
    jobd.set_pool(type="forkJoin", size=1)
    job = jobd.submit(f"jobctl run 'echo up >up; {gate.command}; jobctl run \"echo deep\"'")
    await_lines(jobd.folder / "up", 1)
    jobd.kill()
    gate.open()
    assert jobd.start().output(job) == b"deep\n"


@daemon_only("a shutdown is for one node")
def test_shutdown_waits_for_a_job_whose_child_runs_but_not_for_one_whose_child_is_queued(jobd):
    gate = Gate(jobd)
    jobd.set_pool(size=3)
    jobd.set_pool("held")
    jobd.call("pool.pause", pool="held")
    stuck = jobd.submit("jobctl run --pool held true")
    jobd.submit(f"jobctl run 'echo up >up; {gate.command}'; sleep 0.3; echo done >done")
    until(lambda: len(jobd.ids()) == 4 and lines_of(jobd.folder / "up"))
    jobd.call("shutdown")
    gate.open()
    assert jobd.process.wait(60) == 0 and lines_of(jobd.folder / "done")
    jobd.start().call("pool.resume", pool="held")
    assert jobd.wait(stuck)["state"] == "succeeded"


def test_only_a_running_job_counts_as_a_parent(jobd):
    ended = jobd.wait(jobd.submit("true"))["id"]
    assert jobd.get(jobd.submit("true", caller=ended))["parent"] is None


@pytest.mark.parametrize("through", ["itself", "a job between"])
def test_a_wait_for_a_job_that_needs_the_waiter_gets_deadlock_whichever_parent_that_is(jobd, through):
    older = jobd.submit("true", delay="1h")
    needed = "$JOBD_JOB_ID" if through == "itself" else f"$(jobctl submit --after {older},$JOBD_JOB_ID true)"
    job = jobd.submit(f"jobctl wait $(jobctl submit --after {older},{needed} true)")
    assert jobd.wait(job)["exitCode"] == 125 and b"would wait for ever" in jobd.output(job, "stderr")
