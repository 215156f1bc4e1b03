"""update, pause, resume and first."""

import json
import signal

import pytest
from harness import process_fields, until
from support import Gate, await_lines, await_pid, daemon_only, lines_of, needs_root
from test_finding import ALICE, SHARED, printed

MARK = "echo $JOBD_JOB_ID >>marks"


def update(jobd, job, **fields):
    return jobd.call("update", id=job, set=fields)["job"]


def order_of_starts(jobd, count):
    jobd.call("pool.resume")
    return list(map(int, await_lines(jobd.folder / "marks", count)))


def test_set_changes_what_it_names_and_nothing_else(jobd):
    jobd.call("pool.pause")
    job = jobd.submit("echo $A $B $C $PWD", env={"A": "1", "B": "2"}, retries=2, timeout="1h", name="old")
    before = jobd.get(job)
    printed(jobd, "set", job, "--env", "B=3", "--rename", "new", "--timeout", "", env={"C": "leak"}, cwd="/")
    del before["timeout"]
    assert jobd.get(job) == before | {"name": "new"}
    jobd.kill()
    jobd.start().call("pool.resume")
    assert jobd.output(job).decode() == f"1 3 {jobd.folder}\n"


def test_every_field_but_user_can_be_set(idle):
    jobd = idle.start("[resources]\nlicences = 2\n[pool io]\n")
    parents = jobd.batch(["true"] * 3, paused=True)
    fields = {"command": "cat", "interpreter": "/bin/bash", "pool": "io", "name": "n", "cwd": "/", "umask": "027"}
    fields |= {"stdin": "text", "priority": -4, "needs": {"licences": 1}, "locks": ["l"], "timeout": 50, "killGrace": 2}
    fields |= {"retries": 1, "retryDelay": 3, "at": "2001-01-01T00:00:00Z", "key": "k", "unique": "u", "paused": True}
    fields |= {"after": [1], "afterAny": [2], "afterFailure": [3], "outputLimit": 99, "leftovers": "keep"}
    fields |= {"mergeOutput": True, "env": {"A": "1"}}
    changed = jobd.call("submit", argv=["false"], after=parents)["id"]
    update(jobd, changed, **fields)
    submitted = jobd.call("submit", **fields | {"key": "other", "unique": "other"})["id"]
    reports = [jobd.call("get", id=job, env=True, stdin=True)["job"] for job in (changed, submitted)]
    assert {name for name in reports[0] if reports[0][name] != reports[1][name]} <= {
        "id",
        "key",
        "unique",
        "submittedAt",
        "reason",
    }
    assert jobd.call("submit", command="true", key="k")["id"] == changed
    assert "user" in jobd.ask("update", id=changed, set={"user": "root"})["error"]["message"]


def test_a_change_passes_every_check_of_a_submit_or_changes_nothing(jobd):
    jobd.call("pool.pause")
    jobd.set_pool("closed", size=1)
    jobd.call("pool.shutdown", pool="closed")
    first = jobd.submit("true", key="taken")
    second = jobd.submit("true", after=[first])
    third = jobd.submit("true", afterAny=[second])
    before = [jobd.get(job) for job in (first, second, third)]
    for job, fields, code in [
        (second, {"pool": "none"}, "notFound"),
        (second, {"pool": "closed"}, "shutdown"),
        (second, {"needs": {"cpus": 99999}}, "badRequest"),
        (second, {"cwd": "relative"}, "badRequest"),
        (second, {"command": None}, "badRequest"),
        (second, {"command": "a", "argv": ["b"]}, "badRequest"),
        (second, {"retries": -1}, "badRequest"),
        (second, {"colour": "red"}, "badRequest"),
        (second, {"key": "taken"}, "conflict"),
        (second, {"after": [99]}, "notFound"),
        (second, {"after": [second]}, "badRequest"),
        (first, {"afterFailure": [third]}, "badRequest"),
    ]:
        if jobd.is_cluster and (code == "shutdown" or "needs" in fields):  # another node may yet take it
            continue
        assert jobd.error("update", id=job, set={"name": "changed", **fields}) == code, fields
    assert b"circle" in jobd.ctl("set", first, "--after", third).stderr
    assert [jobd.get(job) for job in (first, second, third)] == before


def test_an_empty_value_does_not_wipe_the_environment_or_one_need(jobd):
    job = jobd.submit("true", paused=True, env={"A": "1"})
    assert jobd.ctl("set", job, "--env", "").returncode == 2
    assert b"--needs ''" in jobd.ctl("set", job, "--cpus", "").stderr
    assert jobd.call("get", id=job, env=True)["job"]["env"] == {"A": "1"}


def test_filters_select_and_two_options_move_and_rename(jobd):
    jobd.set_pool("io", size=1)
    jobd.call("pool.pause")
    jobs = [jobd.submit("echo $JOBD_POOL", name=name) for name in "aab"]
    assert b"--to-pool" in jobd.ctl("set", jobs[0], "--pool", "io").stderr
    assert printed(jobd, "set", "--name", "a", "--to-pool", "io", "--rename", "c") == "changed 2 jobs\n"
    assert [jobd.output(job) for job in jobs[:2]] == [b"io\n"] * 2 and jobd.ids(name="c") == jobs[:2]
    assert jobd.stats()["queueSize"] == 1


@daemon_only("the shared queue has no limit and no policy")
def test_a_job_that_moves_to_a_full_pool_waits_for_room(jobd):
    jobd.set_pool("small", size=1, queueCapacity=1)
    gate = Gate(jobd)
    jobd.batch([gate.command] * 2, pool="small")
    job = jobd.submit("true", delay="1h")
    assert update(jobd, job, pool="small", delay=None)["waitingFor"] == "room"
    gate.open()
    assert jobd.wait(job)["state"] == "succeeded"


def test_new_needs_times_and_parents_take_effect(idle):
    jobd = idle.start("[resources]\nlicences = 1\n[pool default]\nsize = 3\n")
    holder = jobd.submit("sleep 100", needs={"licences": 1})
    job = jobd.submit("true", needs={"licences": 1})
    assert update(jobd, job, delay="1h")["waitingFor"] == "time"
    assert update(jobd, job, delay=None, after=[holder])["waitingFor"] == "jobs"
    assert update(jobd, job, after=None)["state"] == "queued"
    update(jobd, job, needs=None)
    assert jobd.wait(job)["state"] == "succeeded"
    assert jobd.error("update", id=holder, set={"name": "x"}) == "conflict"
    soon = jobd.submit("true", delay="1h")
    update(jobd, soon, delay="1ms")
    assert jobd.wait(soon)["state"] == "succeeded"


def test_an_ended_job_is_mended_and_retried_with_its_id_and_dependants(jobd):
    job = jobd.submit("echo old; exit 1")
    child = jobd.submit("true", after=[job])
    assert jobd.wait(child)["state"] == "skipped"
    printed(jobd, "set", job, "--", "echo", "new; text")
    assert jobd.states(job, child) == ["failed", "skipped"]
    printed(jobd, "retry", job)
    assert jobd.wait(child)["state"] == "succeeded"
    old, new = jobd.get(job)["attempts"]
    assert (old["command"], new["argv"]) == ("echo old; exit 1", ["echo", "new; text"])
    assert (jobd.output(job, attempt=1), jobd.output(job)) == (b"old\n", b"new; text\n")
    assert "it ran: echo old; exit 1" in printed(jobd, "show", job)


@pytest.mark.parametrize("time", [{"delay": "1h"}, {"at": "2999-01-01T00:00:00Z"}])
def test_a_retry_keeps_to_a_time_that_was_set_after_the_end(jobd, time):
    job = jobd.wait(jobd.submit("false"))["id"]
    update(jobd, job, **time)
    jobd.kill()
    assert jobd.start().call("retry", id=job)["job"]["waitingFor"] == "time"
    update(jobd, job, **dict.fromkeys(time))
    assert jobd.wait(job)["attempt"] == 2
    jobd.call("retry", id=job)
    assert jobd.wait(job)["attempt"] == 3


def test_new_parents_hold_a_retry_back_and_add_none(jobd):
    parent, job = jobd.submit("true", paused=True), jobd.submit("false", retries=1, retryDelay="1h")
    until(lambda: jobd.get(job)["waitingFor"] == "time")
    assert update(jobd, job, after=[parent], delay="1ms", retryDelay="1ms")["waitingFor"] == "jobs"
    jobd.call("resume", id=parent)
    assert jobd.wait(job)["attempt"] == 2


def test_a_retry_runs_a_job_once_that_comes_back_with_its_parent_before_its_own_turn(jobd):
    jobd.set_pool("other", size=1)
    parent = jobd.wait(jobd.submit("[ $JOBD_ATTEMPT = 2 ]", pool="other"))["id"]
    jobd.call("pool.pause")
    jobd.call("cancel", ids=jobd.batch(["true"] * (5000 if jobd.is_cluster else 30000)))
    child = jobd.wait(jobd.submit("true", after=[parent], pool="other"))["id"]
    assert jobd.call("retry", ids=[[parent, child]])["retried"] == [[parent, child]]
    assert jobd.wait(child)["attempt"] == 1


def test_several_jobs_can_be_given_many_parents_at_once(jobd):
    jobd.call("pool.pause")
    *parents, first, second = jobd.batch(["true"] * 1002)
    reply = jobd.call("update", ids=[first, second], set={"after": parents})
    assert (reply["updated"], reply["refused"]) == ([[first, second]], [])


def test_no_circle_forms_while_many_parents_are_being_stored(jobd):
    parents = jobd.batch(["true"] * 20000, paused=True)
    job = jobd.submit("true", paused=True)
    below = jobd.submit("true", after=[job])
    with jobd.connect() as first, jobd.connect() as second:
        first.send({"op": "update", "id": job, "set": {"after": parents, "name": "changed"}})
        until(lambda: second.call("list", name="changed")["jobs"])
        assert not second.ask("update", id=parents[-1], set={"after": [below]})["ok"]
        assert first.receive()["ok"]


def test_earlier_output_stays_readable_under_a_new_limit(jobd):
    job = jobd.wait(jobd.submit("seq 1000", outputLimit=100))["id"]
    before = jobd.output(job)
    assert update(jobd, job, outputLimit="unbounded")["outputTruncated"] and jobd.output(job) == before


@pytest.mark.parametrize("saved", [r"echo 'a b' c\n", r"\357\273\277echo 'a b' c\r\n\r\n"])
def test_edit_opens_the_command_in_the_editor(jobd, saved):
    job = jobd.call("submit", argv=["echo", "a b"], paused=True)["id"]
    editor = jobd.folder / "editor"
    editor.write_text(f'#!/bin/sh\ncp "$1" seen; printf "{saved}" >"$1"\n')
    editor.chmod(0o755)
    assert jobd.ctl("edit", job, env={"VISUAL": "false"}).returncode == 1 and jobd.get(job)["argv"]
    printed(jobd, "edit", job, env={"VISUAL": str(editor)})
    assert lines_of(jobd.folder / "seen") == ["echo 'a b'"] and jobd.get(job)["command"] == "echo 'a b' c"


def test_a_change_that_races_with_the_start_is_what_runs_or_a_conflict(jobd):
    """The jobs are short, so the pool claims ahead."""
    jobd.call("pool.pause")
    jobs = jobd.batch(["echo $JOBD_JOB_ID old$V >>marks"] * 1500)
    changes = {"command": "echo $JOBD_JOB_ID new$V >>marks", "env": {"V": "!"}}
    acknowledged, job = set(), 1
    with jobd.connect() as client:
        client.call("pool.resume")
        while job <= jobs[-1]:
            reply = client.ask("update", id=job, set=changes)
            assert reply["ok"] or reply["error"]["code"] == "conflict"
            is_in_time = reply["ok"] and reply["job"]["state"] != "succeeded"
            acknowledged |= {job} if is_in_time else set()
            job = max(job + 1, len(lines_of(jobd.folder / "marks")) + 3 + job % 20)
    jobd.call("wait", ids=jobs)
    assert acknowledged
    expected = [f"{job} {'new!' if job in acknowledged else 'old'}" for job in jobs]
    assert sorted(lines_of(jobd.folder / "marks")) == sorted(expected)


@needs_root
@daemon_only("a cluster has no crontabs")
def test_a_member_gains_no_right_by_a_change(idle, connect_as):
    jobd = idle.start(SHARED + "[pool cron]\n")
    alice = connect_as(ALICE)
    roots, job = jobd.submit("true", paused=True), alice.call("submit", command="true", paused=True)["id"]
    for fields, code in ({"priority": 1}, "denied"), ({"pool": "cron"}, "denied"), ({"after": [roots]}, "notFound"):
        assert alice.ask("update", id=job, set=fields)["error"]["code"] == code
    assert update(jobd, job, priority=5)["priority"] == 5
    assert alice.ask("update", id=job, set={"command": "false"})["error"]["code"] == "denied"
    update(jobd, job, pool="cron")
    assert alice.ask("update", id=job, set={"command": "false", "priority": 0})["error"]["code"] == "denied"
    assert alice.call("update", id=job, set={"priority": None, "pool": None})["job"]["user"] == "daemon"


@needs_root
@daemon_only("a cluster has no crontabs")
def test_only_the_owner_changes_a_crontabs_job(cron, connect_as):
    jobd = cron.daemon.start(SHARED + cron.daemon.config.read_text())
    alice = connect_as(ALICE)
    alice.call("crontab.set", table="@yearly true\n")
    (schedule,) = jobd.call("schedule.list")["schedules"]
    job = jobd.wait(jobd.call("schedule.run", name=schedule["name"])["id"])["id"]
    refusal = alice.ask("update", id=job, set={"command": "false"})["error"]
    assert refusal["code"] == "denied" and "crontab" in refusal["message"]
    assert update(jobd, job, command="false")["command"] == "false"


def test_a_paused_job_is_held_back_through_a_restart(jobd):
    jobd.call("pool.pause")
    jobs = [int(printed(jobd, "submit", "--paused", MARK)), *jobd.batch([MARK] * 2)]
    printed(jobd, "pause", jobs[1])
    jobd.kill()
    jobd.start().call("pool.resume")
    jobd.wait(jobs[2])
    assert [(jobd.get(job)["waitingFor"], jobd.get(job)["paused"]) for job in jobs[:2]] == [("resume", True)] * 2
    assert "jobctl resume 1" in jobd.get(1)["reason"] and printed(jobd, "list").count("paused") == 2
    printed(jobd, "resume", "1-2")
    assert jobd.call("wait", ids=jobs)["counts"]["succeeded"] == 3 and jobd.error("pause", id=1) == "conflict"


def start_family(jobd, gate, **fields):
    waiter = f"sh -c 'echo $$ >>pids; exec {gate.command}'"
    job = jobd.submit(f"echo $$ >>pids; (setsid {waiter} &); {waiter}", **fields)
    return job, list(map(int, await_lines(jobd.folder / "pids", 3)))


def are_frozen(pids):
    return [process_fields(pid)[:1] == ["T"] for pid in pids]


@pytest.mark.parametrize("restart", [None, signal.SIGKILL])
def test_a_running_job_is_frozen_whole_and_keeps_its_worker_and_time(jobd, restart):
    jobd.set_pool(size=1)
    gate = Gate(jobd)
    job, pids = start_family(jobd, gate, timeout="4s")
    printed(jobd, "pause", job)
    until(lambda: all(are_frozen(pids)))
    behind = jobd.submit("true")
    if restart:
        jobd.stop(restart)
        jobd.start()
    assert jobd.error("wait", id=job, timeout="4.2s") == "timeout"
    assert jobd.states(job, behind) == ["running", "queued"] and all(are_frozen(pids)) and jobd.get(job)["paused"]
    printed(jobd, "resume", job)
    until(lambda: not any(are_frozen(pids)))
    gate.open()
    assert jobd.wait(job)["state"] == jobd.wait(behind)["state"] == "succeeded"


def test_the_timeout_goes_on_after_a_pause(jobd):
    job = jobd.submit("echo $$ >pid; exec sleep 100", timeout="4s")
    pid = await_pid(jobd.folder / "pid")
    jobd.call("pause", id=job)
    until(lambda: are_frozen([pid])[0])
    jobd.call("resume", id=job)
    assert jobd.wait(job)["state"] == "timedOut"


def test_a_frozen_job_hears_the_term_of_a_cancel(jobd):
    job = jobd.submit("sleep 100 & trap 'echo bye; exit' TERM; echo $$ >pid; wait", killGrace="1h")
    pid = await_pid(jobd.folder / "pid")
    jobd.call("pause", id=job)
    until(lambda: are_frozen([pid])[0])
    jobd.call("cancel", id=job)
    assert jobd.output(job) == b"bye\n" and not jobd.wait(job)["paused"]


@daemon_only("a shutdown is for one node")
def test_shutdown_names_a_frozen_job_that_it_waits_for(jobd):
    job = jobd.submit("echo $$ >pid; exec sleep 100")
    await_pid(jobd.folder / "pid")
    jobd.call("pause", id=job)
    assert f"job {job} is frozen" in jobd.call("shutdown")["warning"]
    jobd.call("shutdown", now=True)
    assert jobd.process.wait() == 0


def test_a_schedules_firings_do_not_inherit_its_pause(jobd):
    printed(jobd, "schedule", "add", "s", "--cron", "@yearly", "--paused", "true")
    assert jobd.call("schedule.show", name="s")["schedule"]["paused"]
    assert jobd.wait(int(printed(jobd, "schedule", "run", "s")))["state"] == "succeeded"


def test_first_moves_jobs_ahead_within_their_priority_and_is_stored(jobd):
    jobd.set_pool(size=1)
    jobd.call("pool.pause")
    jobd.batch([MARK] * 6)
    jobd.submit(MARK, priority=1)
    printed(jobd, "first", "5-6")
    printed(jobd, "first", "4", "3")
    expected = [7, 3, 4, 5, 6, 1, 2]
    assert [job["id"] for job in json.loads(printed(jobd, "queue", "--json"))] == expected
    assert jobd.get(5)["position"] == 4
    jobd.kill()
    jobd.start()
    assert order_of_starts(jobd, 7) == expected
    jobd.wait(2)
    assert jobd.error("first", id=2) == "conflict"


def test_first_moves_a_job_that_waits_for_room(jobd):
    jobd.set_pool(size=1, queueCapacity=1)
    jobd.call("pool.pause")
    jobd.call("batch", jobs=[{"command": MARK}] * 5, defaults={"cwd": str(jobd.folder)}, feed=True)
    jobd.call("first", id=5)
    order = order_of_starts(jobd, 5)
    assert order.index(5) <= 1 and [job for job in order if job != 5] == [1, 2, 3, 4]


@needs_root
@pytest.mark.parametrize(
    "settings, expected",
    [("size = 1", [1, 4, 2, 3, 5]), ("size = 1\norder = oldest", [1, 2, 4, 3, 5]), ("type = single", [1, 2, 4, 3, 5])],
)
def test_first_gains_nothing_on_another_user(idle, connect_as, settings, expected):
    jobd = idle.start(f"{SHARED}[pool default]\n{settings}\n")
    jobd.call("pool.pause")
    (jobd.folder / "marks").touch()
    (jobd.folder / "marks").chmod(0o666)
    alice = connect_as(ALICE)
    jobd.batch([MARK] * 2)
    alice.call("batch", jobs=[{"command": MARK}] * 3, defaults={"cwd": str(jobd.folder)})
    alice.call("first", id=4)
    assert [job["id"] for job in jobd.call("queue")["jobs"]] == expected
    assert jobd.get(4)["position"] == expected.index(4) + 1
    assert order_of_starts(jobd, 5) == expected
