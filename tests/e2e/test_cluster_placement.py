"""Where a cluster's jobs run, and what holds across its nodes: labels, needs, locks, batches, turns and waits."""

import json
import re

import pytest
from harness import until
from support import NOBODY, Gate, await_lines, lines_of, needs_root
from test_resources import protect_large


def add_node(cluster, name, *options, config="", **settings):
    node = cluster.prepare(name, *options, **settings)
    node.daemon.config.write_text(node.daemon.config.read_text() + config)
    node.daemon.call("reload")
    return node.join()


def running(node, job):
    return until(lambda: (found := node.get(job))["state"] == "running" and found)


def test_a_job_runs_only_where_its_labels_are(cluster):
    a = cluster.add("a", "--label=gpu=a100", "--label=rack=1")
    cluster.add("b", "--label=gpu=h100", "--label=rack=1")
    for labels, nodes in [
        (["gpu=h100"], {"b"}),
        (["rack=1", "gpu=a100"], {"a"}),
        (["node=b"], {"b"}),
        (["node=a", "node=c"], {"a"}),
    ]:
        assert {a.wait(job)["node"] for job in a.batch(["true"] * 6, on=labels)} == nodes
    assert a.ctl("run", "--on", "gpu=h100", "echo $JOBD_NODE").stdout == b"b\n"
    assert a.about()["labels"] == ["gpu=a100", "rack=1"] and a.about()["version"] and a.about()["resources"]["cpus"]
    assert b"gpu=h100" in a.ctl("node", "list").stdout


def test_a_job_that_no_node_can_take_says_so_until_one_can(cluster):
    a = add_node(cluster, "a", config="[resources]\ngpus = 2\n")
    said = {}
    for options, words in [
        (["--gpus", 4], "it needs 4 gpus; node a has 2"),
        (["--on", "site=x"], "none has site=x"),
        (["--needs", "seats=1"], "no node has a resource named seats"),
    ]:
        result = a.ctl("submit", *options, "true")
        said[int(result.stdout)] = f"no node can take the job: {words}"
        assert said[int(result.stdout)] in result.stderr.decode()
    assert all(a.get(job)["reason"].startswith(words) for job, words in said.items())
    assert a.wait(a.submit("true"))["state"] == "succeeded"
    add_node(cluster, "b", "--label=site=x", config="[resources]\ngpus = 4\nseats = 1\n")
    assert [a.wait(job)["node"] for job in said] == ["b"] * 3


def test_every_way_to_a_job_that_cannot_start_anywhere_names_the_cause(cluster):
    a, b = cluster.add("a"), cluster.add("b", "--label=site=x")
    b.set_pool("big", size=1)

    def warning(**fields):
        return a.call("submit", command="true", **fields)["warning"]

    assert warning(pool="big", on=["node=a"]).endswith("node a has those labels, but no pool big")
    assert "once for each label" in warning(on=["site=x,y"])
    assert "none has site=y" in a.ask("submit", command="true", on=["site=y"], eachNode=True)["error"]["message"]
    assert "none has site=y" in a.call("update", id=1, set={"on": ["site=y"]})["warning"]
    b.call("node.drain")
    assert warning(on=["site=x"]) == "every node that can take it is gone or draining: b"
    assert "draining: b" in a.call("update", id=1, set={"on": ["site=x"]})["warning"]


@needs_root
def test_a_node_that_has_the_labels_but_not_the_user_is_named(cluster):
    a, _ = cluster.add("a"), cluster.add("b", allows_root=False)
    assert (
        "node b has those labels, but runs no jobs as root"
        in a.call("submit", command="true", on=["node=b"])["warning"]
    )


def test_the_output_of_a_firing_on_each_node_tells_where_it_failed(cluster):
    a, _ = cluster.add("a"), cluster.add("b")
    a.call("schedule.add", name="s", cron="@yearly", command="echo said; [ $JOBD_NODE = b ]", eachNode=True)
    a.call("wait", ids=a.call("schedule.run", name="s")["ids"])
    assert re.search(rb"job 1 on a, of .*: failed", a.ctl("schedule", "logs", "s").stderr)
    assert a.ctl("logs", "--schedule", "s", "--tag").stdout == b"s@a\tsaid\ns@b\tsaid\n"
    a.call("clean", state="failed")
    assert b"job 2 on b" in a.ctl("schedule", "logs", "s").stderr


def test_the_reason_tells_of_a_pool_that_has_gone_and_of_nodes_that_drain(cluster):
    a = cluster.add("a")
    a.set_pool("brief", size=1)
    a.call("node.drain")
    homeless, other = a.submit("true", pool="brief"), a.submit("true")
    assert "gone or draining" in a.get(other)["reason"]
    a.daemon.call("pool.delete", pool="brief")
    until(lambda: "no node can take the job: no node has a pool brief" in a.get(homeless)["reason"])


def test_each_node_makes_one_batch_for_the_nodes_at_work(cluster):
    a, _, _, d = (cluster.add(name, *["--label=role=web"] * (name != "c")) for name in "abcd")
    d.call("node.drain")
    result = a.ctl("run", "--each-node", "echo $JOBD_NODE")
    assert result.stdout == b"a: a\nb: b\nc: c\n" and b"leaves out node d (draining)" in result.stderr
    assert "warning" not in a.call("submit", command="true", eachNode=True, on=["node=c"])
    reply = a.call("submit", command="true", eachNode=True, on=["role=web"], key="k")
    assert reply["nodes"] == [a.wait(job)["node"] for job in a.ids(batch=reply["batch"])] == ["a", "b"]
    again = a.call("submit", command="true", eachNode=True, on=["role=web"], key="k")
    assert (again["ids"], again["batch"]) == (reply["ids"], reply["batch"])
    assert a.error("submit", command="true", eachNode=True, on=["role=db"]) == "notFound"
    assert a.error("batch", jobs=[{"command": "true", "eachNode": True}]) == "badRequest"

    a.ctl("schedule", "add", "s", "--fixed-delay=10ms", "--each-node", "--on=role=web", "[ $JOBD_NODE = a ]")
    until(lambda: len(a.ids(schedule="s")) >= 4)
    d.call("node.resume")
    until(lambda: "d" in {job["node"] for job in a.call("list", schedule="s")["jobs"]})
    schedule = a.call("schedule.pause", name="s")["schedule"]
    assert (schedule["lastState"], schedule["lastSuccessAt"]) == ("failed", None)
    firings = [a.get(job)["batch"] for job in a.ids(schedule="s")]
    assert firings[0] == firings[1] != firings[2] == firings[3]


def test_a_node_claims_only_what_it_can_start(cluster):
    a, gate = add_node(cluster, "a", config="[resources]\ngpus = 2\n", size=8), Gate(cluster)
    b = add_node(cluster, "b", config="[resources]\ngpus = [5]\n", size=8)
    jobs = a.batch([gate.command] * 6, needs={"gpus": 1})
    until(lambda: all(a.get(job)["granted"] for job in jobs[:3]))
    assert a.states(*jobs[3:]) == ["queued"] * 3 and a.get(jobs[3])["reason"] == "needs 1 gpu; 0 are free"
    gpus = until(lambda: (found := b.call("resources")["resources"]["gpus"])["inUse"] == 3 and found)
    assert sorted((job["node"], *job["devices"]) for job in gpus["jobs"]) == [("a", "0"), ("a", "1"), ("b", "5")]
    assert gpus["total"] == 3 and b": 1 on 5" in a.ctl("resources").stdout
    gate.open()
    assert a.call("wait", ids=jobs)["counts"]["succeeded"] == 6 == len(a.daemon.ids() + b.daemon.ids())


def test_a_large_job_does_not_starve_among_endless_small_ones(cluster):
    a, _ = (add_node(cluster, name, config="[resources]\ngpus = 3\n", size=4) for name in "ab")
    lengths = [f"sleep 0.0{3 + n % 7}" for n in range(400)]
    a.call("pool.pause")
    a.batch(lengths[:12], needs={"gpus": 1})
    large = a.submit("true", needs={"gpus": 3})
    later = a.batch(lengths, needs={"gpus": 1})
    a.call("pool.resume")
    ended = a.wait(large)
    assert ended["state"] == "succeeded" and ended["startedAt"] < (a.get(later[200])["startedAt"] or "not yet")


def test_awaited_jobs_behind_a_barred_one_run_side_by_side(cluster):
    a, gate, together = (
        add_node(cluster, "a", config="[resources]\ncpus = 8\n", size=8),
        Gate(cluster),
        Gate(cluster, "b"),
    )
    submit = f"jobctl submit --cpus 1 'echo >>up; {together.command}'"
    large, _ = protect_large(a, f"{gate.command}; jobctl wait $(for n in 1 2 3; do {submit}; done)")
    barred = a.submit("true", needs={"cpus": 1})
    until(lambda: "has been passed" in a.get(barred)["reason"])
    gate.open()
    await_lines(a.folder / "up", 3)
    assert a.states(large, barred) == ["queued"] * 2


def test_a_job_of_a_pool_that_its_node_has_shut_down_bars_no_other(cluster):
    a = add_node(cluster, "a", config="[resources]\ncpus = 8\n[pool big]\nsize = 1\n")
    gate = Gate(cluster)
    _, passer = protect_large(a, gate.command, pool="big")
    a.daemon.call("pool.shutdown", pool="big")
    assert a.wait(a.submit("true", needs={"cpus": 1}))["state"] == "succeeded" and a.states(passer) == ["running"]


def test_locks_and_a_batchs_limits_hold_across_nodes(cluster):
    a, _, _ = (cluster.add(name) for name in "abc")
    alone = "mkdir {0} && sleep 0.02 && rmdir {0}"
    locked = a.batch([alone.format("db")] * 15, locks=["db"])
    jobs = [{"command": alone.format("slot$JOBD_SLOT") + " && [ $JOBD_SLOT -le 3 ]"}] * 40
    limited = a.call("batch", batch="b", maxRunning=3, jobs=jobs, defaults={"cwd": str(cluster.folder)})["ids"]
    assert a.call("wait", ids=locked + limited)["counts"]["succeeded"] == 55
    assert len({a.get(job)["node"] for job in limited}) > 1


def test_jobs_behind_a_held_lock_keep_no_other_lock_waiting(cluster):
    a, gate = cluster.add("a"), Gate(cluster)
    a.batch([gate.command] * 100, locks=["held"])
    free = a.call("batch", jobs=[{"command": "true", "locks": [f"own{n}"]} for n in range(40)])["ids"]
    assert a.call("wait", ids=free)["counts"]["succeeded"] == 40 and a.ids(state="running") == [1]


@needs_root
def test_users_take_turns_across_nodes(cluster):
    a, _, gate = cluster.add("a"), cluster.add("b"), Gate(cluster)
    a.call("pool.pause")
    for user in "daemon", "bin":
        a.batch([gate.command] * 20, user=user, cwd="/")
    a.call("pool.resume")
    users = until(lambda: len(found := a.call("list", state="running")["jobs"]) == 4 and found)
    assert sorted(job["user"] for job in users) == ["bin", "bin", "daemon", "daemon"]
    assert b"none runs jobs as" not in a.ctl("submit", "true", **NOBODY).stderr


def test_parents_that_fill_every_node_are_told_of_the_deadlock(cluster):
    a, _, gate = cluster.add("a", size=1), cluster.add("b", size=1), Gate(cluster)
    parents = [a.submit(f"echo >>up; {gate.command}; jobctl run true") for _ in range(2)]
    await_lines(a.folder / "up", 2)
    gate.open()
    ended = sorted((a.wait(job) for job in parents), key=lambda job: job["exitCode"])
    assert [job["state"] for job in ended] == ["succeeded", "failed"]
    assert b"would wait for ever" in a.output(ended[1]["id"], "stderr")


def test_a_parent_whose_child_has_a_node_to_go_to_is_not_deadlocked_and_its_cancel_reaches_that(cluster):
    a, b, gate = cluster.add("a", size=1), cluster.add("b", size=1), Gate(cluster)
    running(a, a.submit(gate.command, on=["node=b"]))
    parent = a.submit("jobctl wait $(jobctl submit 'echo >up; exec sleep 600')")
    until(lambda: cluster.sql("SELECT count(*) FROM jobd.waits") == "1")
    gate.open()
    await_lines(a.folder / "up", 1)
    b.call("cancel", id=parent)
    assert [b.wait(job)["state"] for job in (parent, parent + 1)] == ["cancelled"] * 2


def test_drain_waits_for_the_nodes_jobs(cluster):
    a, gate = cluster.add("a"), Gate(cluster)
    job = running(a, a.submit(gate.command))["id"]
    with a.spawn_ctl("node", "drain", "--wait") as drain:
        until(lambda: a.about()["draining"])
        assert drain.poll() is None
        gate.open()
        assert drain.wait() == 0 and a.states(job) == ["succeeded"]


def test_hooks_get_the_clusters_job(cluster):
    a, seen = cluster.add("a"), cluster.folder / "seen"
    a.daemon.wait(a.daemon.submit("true"))  # so that the daemon's ids are not the cluster's
    a.daemon.set_pool(afterExecute=f"(cat; echo $JOBD_JOB_ID $(jobctl logs $JOBD_JOB_ID)) >>{seen}")
    a.call("schedule.add", name="s", cron="@yearly", command="echo said", retries=2)
    a.call("schedule.run", name="s")
    job, said = await_lines(seen, 2)
    expected = {"id": 1, "localId": 2, "schedule": "s", "node": "a", "retries": 2, "batch": None, "key": None}
    assert expected.items() <= json.loads(job).items() and said == "1 said"


def test_a_job_whose_node_is_lost_has_its_notice(cluster, receiver):
    a, told = cluster.add("a"), cluster.folder / "told"
    job = a.submit("echo so far; exec sleep 600", notify=[receiver.url])
    a.call("logs", id=job, wait=True)
    b = add_node(cluster, "b", config=f"[notifier ops]\ntarget = run:echo $JOBD_EVENT $JOBD_JOB_ID >{told}\n")
    b.call("update", id=job, set={"notify": [receiver.url, "ops"]})
    a.kill()
    cluster.set_lease(1, a)
    assert b.wait(job)["state"] == "interrupted"
    (notice,) = receiver.take(b)
    assert (notice["event"], notice["host"], notice["output"]) == ("failure", "a", "so far\n")
    assert notice["subject"].endswith("was interrupted: its node was gone past its lease")
    assert lines_of(told) == [f"failure {job}"]
    assert [each["state"] for each in b.get(job)["notices"]] == ["arrived"] * 2


def test_a_schedule_tells_of_its_first_failure_and_miss_and_of_its_recovery(cluster, receiver):
    a = cluster.add("a")
    a.call("schedule.add", name="s", cron="@yearly", command="[ -e ok ]", cwd=str(a.folder), notify=[receiver.url])

    def run():
        a.wait(a.call("schedule.run", name="s")["id"])
        return [(notice["event"], notice["count"]) for notice in receiver.take(a)]

    assert [run(), run(), run()] == [[("failure", 1)], [], []]
    cluster.sql("""UPDATE jobd.schedules SET untold = jsonb_set(untold, '{failure,toldAt}', '0')""")  # an hour later
    assert run() == [("failure", 3)]
    (a.folder / "ok").touch()
    assert [run(), run()] == [[("recovery", 4)], []]

    a.call("pool.pause")
    a.call("schedule.add", name="often", fixedRate="10ms", overlap="skip", command="true", notify=[receiver.url])
    until(lambda: a.call("schedule.show", name="often")["schedule"]["missed"] > 3)
    assert [(notice["event"], notice["count"]) for notice in receiver.take(a)] == [("missed", 1)]


def test_a_notice_that_never_arrives_is_given_up_logged_and_counted(cluster):
    a = cluster.add("a")
    notice = a.wait(a.submit("true", notify=["run:false"]))["id"] + 1
    until(lambda: a.get(notice)["waitingFor"] == "time")
    assert a.call("metrics")["noticesPending"] == 1
    last_try = "UPDATE jobs SET attempt = 34, ready_at = now() WHERE state = 'waiting' RETURNING id"
    until(lambda: cluster.sql(f"SET search_path = jobd; {last_try}"))
    assert a.wait(notice)["attempt"] == 35 and a.get(1)["notices"][0]["state"] == "givenUp"
    assert [a.call("metrics")[name] for name in ("noticesPending", "noticesGivenUp")] == [0, 1]
    until(lambda: "tried again" in a.log.read_text() and f"notice {notice} is given up" in a.log.read_text())


@pytest.mark.parametrize("leaves", ["is drained", "is gone"])
def test_a_node_that_leaves_does_not_stop_a_schedule_on_the_others(cluster, receiver, leaves):
    a, b, gate = cluster.add("a"), cluster.add("b", size=1), Gate(cluster)
    running(a, b.submit(gate.command, on=["node=b"]))
    a.ctl("schedule", "add", "s", "--fixed-rate=100ms", "--each-node", "--notify", receiver.url, "true")
    first = until(lambda: sorted(a.ids(schedule="s")))
    if leaves == "is drained":
        b.call("node.drain")
    else:
        b.kill()
        cluster.set_lease(1, b)
    until(lambda: len(a.ids(schedule="s", state="succeeded")) >= 3)
    assert a.states(*first) == ["succeeded", "cancelled"]
    assert receiver.take(a)[0]["subject"].startswith('b: schedule "s" was cancelled')


def test_a_need_of_none_is_for_a_node_that_has_the_resource(cluster):
    a = cluster.add("a")
    reply = a.call("submit", command="true", needs={"seats": 0})
    assert "no node has a resource named seats" in reply["warning"]
    add_node(cluster, "b", config="[resources]\nseats = 1\n")
    assert [a.wait(reply["id"])[field] for field in ("node", "state")] == ["b", "succeeded"]


def test_jobs_in_very_many_lanes_start_in_order(cluster):
    a, marks = cluster.add("a", size=1), cluster.folder / "marks"
    a.call("pool.pause")
    elsewhere = [{"command": "true", "on": [f"host={n}"]} for n in range(210)]
    # Slow enough not to be claimed ahead, where a later one may start first.
    here = [{"command": f"echo {n} >>{marks}; sleep 0.025", "on": ["node=a", f"node={n}"]} for n in range(60)]
    a.call("batch", jobs=elsewhere + here)
    a.call("pool.resume")
    await_lines(marks, 60)
    assert lines_of(marks) == [str(n) for n in range(60)]


def test_fail_fast_takes_in_the_part_of_a_batch_that_is_not_stored_yet(cluster):
    a = cluster.add("a", size=1)
    ids = a.call("batch", batch="b", failFast=True, jobs=[{"command": "false"}] + [{"command": "sleep 60"}] * 6000)
    until(lambda: a.call("tally", ids=ids["ids"])["counts"]["cancelled"] == 6000)
