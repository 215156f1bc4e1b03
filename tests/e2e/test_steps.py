"""A large request goes in steps between other clients' requests, and a crash between two leaves no half."""

import select

import pytest
from harness import process_fields, until
from support import Gate, daemon_only, lines_of, shim
from test_crash_points import cut_the_power

pytestmark = daemon_only("a cluster's state is in PostgreSQL; see test_cluster_failures.py")

COUNT = 3000
MARK = "echo $JOBD_JOB_ID >>marks"
CHILDREN = [[2, COUNT + 1]]


def counts(jobd, ids):
    return {state: count for state, count in jobd.call("tally", ids=ids)["counts"].items() if count}


def parent_with_children(jobd, count=COUNT):
    jobd.call("pool.pause")
    jobd.submit("true")
    for first in range(0, count, 10000):
        jobd.batch([MARK] * min(10000, count - first), after=[1])


def cancel_of_a_parent(jobd):
    parent_with_children(jobd)
    return {"op": "cancel", "id": 1}, {"skipped": COUNT}


def retry_of_a_parent(jobd):
    parent_with_children(jobd)
    jobd.call("cancel", id=1)
    return {"op": "retry", "id": 1, "token": "t"}, {"waiting": COUNT}


def cancel_of_a_set(jobd):
    parent_with_children(jobd)
    return {"op": "cancel", "ids": [[1, COUNT + 1]]}, {"cancelled": COUNT}


def retry_of_a_set(jobd):
    jobd.call(**cancel_of_a_set(jobd)[0])
    return {"op": "retry", "ids": [[1, COUNT + 1]], "token": "t"}, {"waiting": COUNT}


def update_of_a_set(jobd):
    parent_with_children(jobd)
    return {"op": "update", "ids": CHILDREN, "set": {"after": None}, "token": "t"}, {"queued": COUNT}


def pause_of_a_set(jobd):
    jobd.call(**update_of_a_set(jobd)[0])
    return {"op": "pause", "grep": "marks", "token": "u"}, {"waiting": COUNT}


def shutdown_of_a_pool(jobd):
    parent_with_children(jobd)
    return {"op": "pool.shutdown", "now": True}, {"cancelled": COUNT}


def submit_with_many_parents(jobd):
    parent_with_children(jobd)
    return {"op": "submit", "command": "true", "after": list(range(2, COUNT + 2)), "token": "t"}, {"waiting": COUNT}


REQUESTS = [
    cancel_of_a_parent,
    retry_of_a_parent,
    cancel_of_a_set,
    retry_of_a_set,
    update_of_a_set,
    pause_of_a_set,
    shutdown_of_a_pool,
    submit_with_many_parents,
]


def freeze_between_steps(jobd, client, request):
    armed = jobd.state / "crash.armed"
    armed.touch()
    client.send(request)
    until(lambda: not armed.exists() and process_fields(jobd.pid)[0] == "T", 20)
    assert not select.select([client.socket], [], [], 0)[0], "it was answered before its last step"


@pytest.mark.parametrize("failure", ["daemon", "reboot"])
@pytest.mark.parametrize("prepare", REQUESTS)
def test_the_next_daemon_finishes_a_request(idle, prepare, failure):
    disk, variables = shim(idle)
    (disk / "synced").mkdir()
    jobd = idle.start("", JOBD_CRASH_AT="step-committed", **variables)
    request, expected = prepare(jobd)
    with jobd.connect() as client:
        freeze_between_steps(jobd, client, request)
        if failure == "reboot":
            cut_the_power(jobd, disk, True)
        else:
            jobd.kill()
            jobd.start()
            until(lambda: counts(jobd, CHILDREN) == expected)
    reply = jobd.call(**request)
    assert counts(jobd, CHILDREN) == expected
    if prepare is submit_with_many_parents:
        assert (reply["id"], reply["outcome"]) == (COUNT + 2, "duplicate")
        assert jobd.get(COUNT + 2)["after"] == request["after"]
    if prepare is retry_of_a_set:
        assert reply["unconfirmed"] and reply["retried"] == request["ids"]


def test_no_job_that_a_begun_cancel_covers_starts_after_a_crash(idle):
    jobd = idle.start("[pool default]\nsize = 2\n", JOBD_CRASH_AT="step-committed")
    gate = Gate(jobd)
    ids = jobd.batch([gate.command] * 2 + [MARK] * COUNT)
    until(lambda: jobd.states(1, 2) == ["running"] * 2)
    with jobd.connect() as client:
        freeze_between_steps(jobd, client, {"op": "cancel", "ids": [[3, ids[-1]]]})
        jobd.kill()
    gate.open()
    jobd.start().call("wait", ids=ids)
    assert counts(jobd, ids) == {"succeeded": 2, "cancelled": COUNT} and not lines_of(jobd.folder / "marks")


@pytest.mark.parametrize("prepare", REQUESTS)
def test_a_clients_next_request_sees_all_that_the_large_one_did(jobd, prepare):
    request, expected = prepare(jobd)
    with jobd.connect() as client:
        client.send(request, {"op": "submit", "command": "true", "pool": "none"}, {"op": "tally", "ids": CHILDREN})
        reply, _, tally = (client.receive() for _ in range(3))
    assert reply["ok"] and "unconfirmed" not in reply
    assert {state: count for state, count in tally["counts"].items() if count} == expected
    if prepare is cancel_of_a_set:
        assert reply["counts"]["cancelled"] == COUNT + 1
    if prepare is shutdown_of_a_pool:
        assert reply["cancelled"] == list(range(1, COUNT + 2))
    if prepare is retry_of_a_set:
        assert jobd.call(**request) == reply


def test_another_client_is_served_in_the_middle_of_a_large_request(jobd):
    parent_with_children(jobd, 30000)
    with jobd.connect() as client:
        client.send({"op": "cancel", "id": 1})
        until(lambda: jobd.states(1) == ["cancelled"])
        assert jobd.states(30001) == ["waiting"]
        assert client.receive()["ok"] and jobd.states(30001) == ["skipped"]


@pytest.mark.parametrize("last, outcome", [("true", "succeeded"), ("false", "skipped")])
def test_a_job_with_many_parents_waits_for_all(jobd, last, outcome):
    gate = Gate(jobd)
    ids = jobd.batch([f"{gate.command}; {last}"] + ["true"] * 600)
    child = jobd.submit("true", after=ids)
    jobd.call("wait", ids=ids[1:])
    assert jobd.states(child) == ["waiting"]
    gate.open()
    assert jobd.wait(child)["state"] == outcome


def test_a_large_retry_tells_of_each_refusal(jobd):
    jobd.call("pool.pause")
    ids = jobd.call("batch", jobs=[{"command": "true", "unique": str(n)} for n in range(COUNT)])["ids"]
    jobd.call("cancel", ids=ids)
    for taken in 0, 2000:
        jobd.submit("true", unique=str(taken))
    reply = jobd.call("retry", ids=ids)
    assert [each["id"] for each in reply["refused"]] == [1, 2001]
    assert reply["retried"] == [[2, 2000], [2002, COUNT]]
