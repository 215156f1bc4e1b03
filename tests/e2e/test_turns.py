"""Users of root's daemon take turns, and see where they stand."""

import json

import pytest
from harness import until
from support import Gate, await_lines, needs_root, samples

pytestmark = needs_root

CONFIG = "[daemon]\nsocketGroup = users\n"
ALICE, BOB = 1, 2  # daemon and bin, which every Debian system has
AS_BOB = {"user": BOB, "group": BOB, "extra_groups": [100]}


def queue_up(connection, commands, **defaults):
    return connection.call("batch", jobs=[{"command": each} for each in commands], defaults=defaults)["ids"]


def order_of_starts(jobd, connect_as, settings):
    jobd.start(CONFIG + "[pool default]\n" + settings)
    jobd.call("pool.pause")
    marks = jobd.folder / "marks"
    marks.touch()
    marks.chmod(0o666)
    for uid, name in (ALICE, "a"), (BOB, "b"):
        queue_up(connect_as(uid), [f"echo {name}{n} >>{marks}" for n in range(3)])
    jobd.call("pool.resume")
    return " ".join(await_lines(marks, 6))


def test_with_5000_jobs_of_one_user_queued_another_users_job_is_the_next_to_start(idle, connect_as):
    jobd = idle.start(CONFIG + "[pool default]\nsize = 1\n")
    first_gate, second_gate = Gate(jobd), Gate(jobd, "second")
    ids = queue_up(connect_as(ALICE), [first_gate.command] + [second_gate.command] * 5000)
    until(lambda: jobd.states(ids[0]) == ["running"])
    greeting = connect_as(BOB).call("submit", command="echo hi")["id"]
    assert jobd.get(greeting).get("position") == 1
    first_gate.open()
    assert jobd.output(greeting) == b"hi\n"
    assert jobd.get(ids[2])["state"] == "queued"


@pytest.mark.parametrize(
    "settings, expected",
    [
        ("size = 1\n", "a0 b0 a1 b1 a2 b2"),
        ("size = 1\norder = oldest\n", "a0 a1 a2 b0 b1 b2"),
        ("type = single\n", "a0 a1 a2 b0 b1 b2"),
    ],
)
def test_the_order_of_a_pool(idle, connect_as, settings, expected):
    assert order_of_starts(idle, connect_as, settings) == expected


def test_a_higher_priority_goes_before_the_turns(idle, connect_as):
    jobd = idle.start(CONFIG + "[pool default]\nsize = 1\n")
    jobd.call("pool.pause")
    low = queue_up(connect_as(BOB), ["true"] * 2, priority=-1)
    usual = queue_up(connect_as(ALICE), ["true"] * 2)
    assert [job["id"] for job in jobd.call("queue")["jobs"]] == usual + low


def test_max_running_per_user_caps_each_user_and_starts_no_idle_worker(idle, connect_as):
    jobd = idle.start(CONFIG + "[pool default]\nsize = 8\nmaxRunningPerUser = 2\n")
    gate = Gate(jobd)
    ids = queue_up(connect_as(ALICE), [gate.command] * 3) + queue_up(connect_as(BOB), [gate.command] * 3)
    until(lambda: jobd.states(*ids) == ["running", "running", "queued"] * 2)
    assert "maxRunningPerUser" in jobd.get(ids[2])["reason"]
    until(lambda: jobd.stats()["poolSize"] == 4)
    jobd.set_pool(maxRunningPerUser=3)
    until(lambda: jobd.states(*ids) == ["running"] * 6)


def test_a_member_sees_their_place_and_what_others_hold_but_nothing_of_their_jobs(idle, connect_as):
    jobd = idle.start(CONFIG + "[resources]\nlicences = 3\n[pool default]\nsize = 1\n")
    gate, bob = Gate(jobd, "secret"), connect_as(BOB)
    theirs = queue_up(connect_as(ALICE), [gate.command] * 4, name="secret", needs={"licences": 2})
    until(lambda: jobd.states(theirs[0]) == ["running"])
    own = queue_up(bob, ["true"] * 2)
    seen = bob.call("queue")
    assert [(job["id"], job["position"]) for job in seen["jobs"]] == [(own[0], 1), (own[1], 3)]
    assert {user.pop("user"): user for user in seen["users"]} == {
        "daemon": {"running": 1, "queued": 3, "held": {"licences": 2}},
        "bin": {"running": 0, "queued": 2, "held": {}},
    }
    screen = jobd.ctl("queue", **AS_BOB).stdout.decode()
    assert "licences=2" in screen and "secret" not in screen + json.dumps([seen, bob.call("metrics")])
    assert "STORED" in jobd.ctl("queue").stdout.decode() and "STORED" not in screen
    metrics = samples(jobd.ctl("stats", "--prometheus").stdout.decode())
    assert metrics['jobd_user_queued_jobs{user="daemon"}'] == 3
    assert metrics['jobd_user_resource_in_use{user="daemon",resource="licences"}'] == 2
    assert metrics['jobd_user_stored_bytes{user="bin"}'] > 0


@pytest.mark.parametrize("waiter", ["job", "submit"])
@pytest.mark.parametrize("backlog", ["jobs", "submits"])
def test_users_take_turns_for_room_in_a_full_queue(idle, connect_as, backlog, waiter):
    jobd = idle.start(CONFIG + "[pool default]\nsize = 1\nqueueCapacity = 3\nrejectionPolicy = block\n")
    gate, alice, bob = Gate(jobd), connect_as(ALICE), connect_as(BOB)
    marks = jobd.folder / "marks"
    marks.touch()
    marks.chmod(0o666)
    theirs, own = {"command": f"{gate.command}; echo a >>{marks}"}, {"command": f"echo b >>{marks}"}
    if backlog == "jobs":
        alice.call("batch", jobs=[theirs] * 30, feed=True)
    else:
        alice.send(*[{"op": "submit", **theirs}] * 30, {"op": "submit", "command": "true", "delay": "1h"})
        until(lambda: jobd.ids(state="waiting"))
    before = len(jobd.ids())
    request = {"op": "batch", "jobs": [own], "feed": True} if waiter == "job" else {"op": "submit", **own}
    bob.send(request, {"op": "submit", "command": "true", "delay": "1h"})
    until(lambda: len(jobd.ids()) > before)
    gate.open()
    assert await_lines(marks, 31).index("b") < 8
