"""When jobs run: priority, time, retries, dependencies, key and unique."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from harness import children_of, until
from support import SANITIZED, Gate, await_lines, daemon_only, lines_of, seconds


def test_higher_priority_goes_first_then_the_oldest_also_after_a_restart(jobd):
    jobd.set_pool(size=1)
    jobd.call("pool.pause")
    for name, priority in zip("abcde", (0, -5, 7, 0, 7)):
        jobd.submit(f"echo {name} >>order", priority=priority)
    jobd.kill()
    jobd.start().call("pool.resume")
    jobd.wait(2)
    assert lines_of(jobd.folder / "order") == list("ceadb")


def test_a_delayed_job_holds_no_worker_and_outlasts_a_restart(jobd):
    at = datetime.now(timezone(timedelta(hours=2))) + timedelta(seconds=1)
    far, delayed, timed = (
        jobd.submit("true", delay="1h"),
        jobd.submit("true", delay=1),
        jobd.submit("true", at=at.isoformat()),
    )
    jobd.kill()
    jobd.start()
    job = jobd.wait(delayed)
    assert seconds(job["startedAt"]) - seconds(job["submittedAt"]) >= 0.999
    assert seconds(jobd.wait(timed)["startedAt"]) >= at.timestamp() - 0.001
    assert jobd.get(far)["state"] == "waiting" and jobd.stats()["activeCount"] == jobd.stats()["queueSize"] == 0
    assert jobd.wait(jobd.submit("true", at="2001-01-01T00:00:00Z"))["state"] == "succeeded"


@pytest.mark.parametrize("minutes", [-5, 5])
def test_at_takes_the_next_local_time_of_day(jobd, minutes):
    zone = ZoneInfo("Asia/Kolkata")
    wanted = (datetime.now(zone) + timedelta(minutes=minutes)).replace(second=0, microsecond=0)
    job = int(jobd.ctl("submit", "--at", wanted.strftime("%H:%M"), "true", env={"TZ": zone.key}).stdout)
    assert seconds(jobd.get(job)["readyAt"]) == (wanted + timedelta(days=minutes < 0)).timestamp()


def test_retries_double_their_delay_free_the_worker_and_keep_each_output(jobd):
    jobd.set_pool(size=1)
    job = jobd.submit("echo try $JOBD_ATTEMPT; [ $JOBD_ATTEMPT = 3 ]", retries=5, retryDelay="1s")
    assert jobd.wait(jobd.submit("true"))["state"] == "succeeded"
    assert jobd.wait(job)["state"] == "succeeded"
    attempts = jobd.get(job)["attempts"]
    assert [attempt["exitCode"] for attempt in attempts] == [1, 1, 0]
    gaps = [
        seconds(later["startedAt"]) - seconds(earlier["finishedAt"]) for earlier, later in zip(attempts, attempts[1:])
    ]
    assert 0.999 <= gaps[0] < 2 and 1.999 <= gaps[1] < 4
    assert seconds(jobd.get(job + 1)["finishedAt"]) <= seconds(attempts[1]["startedAt"])
    assert [jobd.ctl("logs", job, "--attempt", n).stdout for n in (1, 2, 3)] == [b"try 1\n", b"try 2\n", b"try 3\n"]
    assert jobd.ctl("logs", job).stdout == b"try 3\n" and jobd.error("logs", id=job, attempt=4) == "notFound"


def test_run_streams_every_attempt_and_retry_starts_a_new_round(jobd):
    result = jobd.ctl("run", "--retries", 1, "--retry-delay", 0, "echo $JOBD_ATTEMPT; exit 3")
    assert (result.returncode, result.stdout) == (3, b"1\n2\n")
    assert jobd.ctl("retry", 1).returncode == 0
    assert jobd.wait(1)["attempt"] == 4


def test_cancel_ends_a_job_whatever_retries_it_has_left(jobd):
    running, waiting = jobd.submit("sleep 100", retries=3), jobd.submit("false", retries=3, retryDelay="1h")
    until(lambda: jobd.get(waiting)["waitingFor"] == "time")
    assert jobd.error("retry", id=running) == "conflict"
    assert jobd.ctl("cancel", running, waiting).returncode == 0
    assert [(jobd.wait(job)["state"], jobd.get(job)["attempt"]) for job in (running, waiting)] == [("cancelled", 1)] * 2


def test_a_failure_skips_what_depends_on_it_and_a_retry_brings_that_back(jobd):
    a, other = jobd.submit("[ -e a-mended ]"), jobd.submit("[ -e other-mended ]")
    b = jobd.submit("echo b >>ran", after=[a])
    c = jobd.submit("echo c >>ran", after=[b, other])
    jobd.call("wait", ids=[a, other, b, c])
    late = jobd.submit("true", after=[b])
    assert jobd.states(b, c, late) == ["skipped"] * 3
    assert jobd.error("retry", id=b) == "conflict"
    jobd.call("retry", id=a)
    assert jobd.wait(b)["state"] == "skipped"
    for name, parent in ("a", a), ("other", other):
        assert jobd.get(c)["state"] == "skipped"
        (jobd.folder / f"{name}-mended").touch()
        jobd.call("retry", id=parent)
        assert jobd.wait(late)["state"] == "succeeded"
    assert jobd.wait(c)["after"] == [other, b] and lines_of(jobd.folder / "ran") == ["b", "c"]


def test_a_job_waits_for_a_thousand_parents(jobd):
    gate = Gate(jobd)
    parents = [jobd.submit(gate.command), *jobd.call("batch", jobs=[{"argv": ["true"]}] * 999)["ids"]]
    child = jobd.submit("true", after=parents)
    jobd.call("wait", ids=parents[1:])
    assert jobd.get(child)["waitingFor"] == "jobs"
    gate.open()
    assert jobd.wait(child)["state"] == "succeeded"


def test_a_deep_chain_is_skipped_and_brought_back(jobd):
    depth = 1000 if jobd.is_cluster else 10000 if SANITIZED else 100000  # a cluster takes a step for each level
    jobd.call("pool.pause")
    first = jobd.submit("false")
    last = jobd.call("batch", jobs=[{"command": "true", "after": [first + n]} for n in range(depth)])["ids"][-1]
    jobd.call("pool.resume")
    assert jobd.wait(last)["state"] == "skipped"
    jobd.call("pool.pause")
    jobd.call("retry", id=first)
    assert jobd.call("tally", ids=[[first, last]])["counts"]["waiting"] == depth


def test_twenty_clients_with_one_key_get_one_job(jobd):
    with ThreadPoolExecutor(20) as clients:
        replies = list(clients.map(lambda _: jobd.call("submit", command="true", key="k"), range(20)))
    assert {reply["id"] for reply in replies} == {1}
    assert sorted(reply["outcome"] for reply in replies) == ["accepted"] + ["duplicate"] * 19
    jobd.wait(1)
    assert jobd.submit("true", key="k") == 1
    jobd.call("clean")
    assert jobd.submit("true", key="k") == 2


def test_unique_holds_only_while_the_job_is_unfinished(jobd):
    gate = Gate(jobd)
    first = jobd.submit(gate.command, unique="u")
    assert jobd.submit("true", unique="u") == first
    gate.open()
    jobd.wait(first)
    assert jobd.submit("sleep 100", unique="u") != first
    assert jobd.error("retry", id=first) == "conflict"


@daemon_only("it counts the daemon's own reads and writes")
def test_a_long_queue_takes_no_process_or_descriptor_and_no_more_work_per_job(jobd):
    """Work is counted as what the daemon reads and writes, which a busy machine does not change."""

    def bytes_moved():
        return sum(int(line.split()[1]) for line in lines_of(jobd.folder / f"/proc/{jobd.pid}/io")[:2])

    jobd.call("pool.pause")
    descriptors, costs, lot = jobd.descriptors(), [], 4000 if SANITIZED else 20000
    for _ in range(5):
        jobd.stop()  # so that each lot finds the database's log empty
        jobd.start()
        before = bytes_moved()
        assert jobd.ctl("batch", input=b"true\n" * lot).returncode == 0
        costs.append(bytes_moved() - before)
    assert jobd.stats()["queueSize"] == 5 * lot and costs[-1] < 2 * costs[0]
    until(lambda: jobd.descriptors() <= descriptors)
    assert not children_of(jobd.pid)
    assert jobd.ctl("cancel", "--all").stdout == b"cancelled %d jobs\n" % (5 * lot) and jobd.stats()["taskCount"] == 0


@daemon_only("the shared queue has no limit and no policy")
def test_retry_does_not_give_a_key_two_jobs(jobd):
    jobd.set_pool(queueCapacity=0, rejectionPolicy="discard")
    jobd.call("pool.pause")
    discarded = jobd.submit("true", key="k")
    jobd.call("pool.resume")
    assert jobd.submit("true", key="k") != discarded
    assert jobd.error("retry", id=discarded) == "conflict"


def test_retry_says_when_the_job_that_it_needed_is_gone(jobd):
    child = jobd.wait(jobd.submit("true", after=[jobd.submit("false")]))["id"]
    jobd.call("clean", state="failed")
    assert b"no longer kept" in jobd.ctl("retry", child).stderr


@pytest.mark.parametrize("second_result, state", [(1, "skipped"), (0, "succeeded")])
def test_a_job_that_has_not_started_needs_the_latest_result_of_a_retried_parent(jobd, second_result, state):
    gate = Gate(jobd)
    first = jobd.submit(f"[ $JOBD_ATTEMPT = 1 ] || exit {second_result}")
    second = jobd.submit(gate.command)
    child = jobd.submit("true", after=[first, second])
    assert jobd.wait(first)["state"] == "succeeded"
    jobd.call("retry", id=first)
    assert jobd.wait(first)["exitCode"] == second_result
    gate.open()
    assert jobd.wait(child)["state"] == state


def test_a_retry_needs_the_latest_result_of_the_parent(jobd):
    parent = jobd.submit("[ $JOBD_ATTEMPT != 2 ]")
    child = jobd.wait(jobd.submit("[ $JOBD_ATTEMPT = 2 ]", after=[parent]))["id"]
    jobd.call("retry", id=parent)
    assert jobd.wait(parent)["state"] == "failed" and jobd.error("retry", id=child) == "conflict"
    jobd.call("retry", ids=[parent, child])
    assert jobd.wait(child)["startedAt"] >= jobd.wait(parent)["finishedAt"]
    assert jobd.states(parent, child) == ["succeeded"] * 2


def test_a_job_that_has_started_keeps_its_retries_whatever_becomes_of_its_parent(jobd):
    gate = Gate(jobd)
    parent = jobd.submit("[ $JOBD_ATTEMPT = 1 ]")
    child = jobd.submit(f"echo >>marks; {gate.command}; [ $JOBD_ATTEMPT = 2 ]", after=[parent], retries=1, retryDelay=0)
    await_lines(jobd.folder / "marks", 1)
    jobd.call("retry", id=parent)
    assert jobd.wait(parent)["state"] == "failed"
    gate.open()
    assert jobd.wait(child)["state"] == "succeeded"
