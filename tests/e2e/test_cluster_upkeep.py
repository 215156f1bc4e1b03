"""What a cluster keeps and sends over time: history, notices and firings."""

from harness import until
from support import NOBODY, Gate, await_lines, needs_root
from test_cluster_placement import add_node


def test_clean_takes_all_notices_whose_jobs_are_gone(cluster):
    a = cluster.add("a")
    a.call("node.drain")
    jobs = [a.submit("true", notify=[f"run:: {n}" for n in range(8)]) for _ in range(64)]
    a.call("cancel", ids=jobs)
    assert a.call("clean", olderThan=0)["removed"] == 64 and len(a.ids(pool="notices+")) == 512
    a.call("cancel", pool="notices+")
    assert a.call("clean", olderThan=0)["removed"] == 0 and a.ids(pool="notices+") == []


def test_a_job_that_is_kept_past_the_history_limit_loses_only_its_output(cluster):
    a = cluster.add("a", "--history-bytes=1M")
    jobs = [{"command": "head -c 2000000 /dev/zero"}, {"command": "true", "after": [1], "delay": "1h"}]
    large = a.wait(a.call("batch", jobs=jobs)["ids"][0])["id"]
    small = a.wait(a.submit("echo once", key="once"))["id"]
    until(lambda: a.get(large)["outputTruncated"] or not a.ask("get", id=small)["ok"])
    assert a.output(small) == b"once\n" and a.output(large) == b"" and a.states(large) == ["succeeded"]
    assert a.call("logs", id=large)["lost"] and cluster.sql("SELECT sum(length(data)) FROM jobd.outputs") == "5"


@needs_root
def test_a_user_cannot_read_or_stop_the_notifier_that_tells_of_their_job(cluster):
    gate, told = Gate(cluster), cluster.folder / "told"
    a = add_node(cluster, "a", config=f"[notifier ops]\ntarget = run:echo secret; id -u >{told}; {gate.command}\n")
    notice = a.wait(a.submit("true", user="nobody", cwd="/", notify=["ops"]))["id"] + 1
    assert await_lines(told, 1) == ["0"]
    for verb in "logs", "cancel":
        assert b"no job" in a.ctl(verb, notice, **NOBODY).stderr
    gate.open()
    assert a.wait(notice)["state"] == "succeeded" and a.output(notice) == b"secret\n"


@needs_root
def test_notices_far_past_a_users_limit_are_given_up(cluster):
    a = add_node(cluster, "a", config="[daemon]\nmaxJobsPerUser = 1\n")
    a.call("node.drain")
    job = {"command": "true", "user": "nobody", "notify": [f"run:: {n}" for n in range(8)]}
    for _ in range(126):
        a.call("cancel", id=a.call("submit", **job)["id"])
    figures = a.call("metrics")
    assert (figures["noticesPending"], figures["noticesGivenUp"]) == (1001, 7)
    assert "noticeGivenUp" in [concern["kind"] for concern in figures["concerns"]]


def test_a_firing_after_an_outage_waits_a_moment_for_the_other_nodes(cluster):
    a, b = cluster.add("a"), cluster.add("b")
    a.call("schedule.add", name="s", fixedDelay="1h", initialDelay="1h", command="true", eachNode=True)
    a.stop(), b.stop()
    cluster.sql(
        "SET search_path = jobd; UPDATE nodes SET heartbeat_at = now() - interval '1 h';"
        " UPDATE schedules SET due_at = to_ms(now()), fire_at = to_ms(now())"
    )
    a.start()
    until(lambda: a.about()["live"])
    b.start()
    assert [a.wait(job)["node"] for job in until(lambda: a.ids(schedule="s"))] == ["a", "b"]


def test_a_failure_on_one_node_counts_though_a_clean_comes_before_the_firings_end(cluster):
    a, _, gate = cluster.add("a"), cluster.add("b"), Gate(cluster)
    a.call("schedule.add", name="s", cron="@yearly", command=f"[ $JOBD_NODE = b ] && {gate.command}", eachNode=True)
    failing, slow = a.call("schedule.run", name="s")["ids"]
    a.wait(failing)
    a.call("clean")
    gate.open()
    a.wait(slow)
    schedule = a.call("schedule.show", name="s")["schedule"]
    assert (schedule["lastState"], schedule["lastSuccessAt"]) == ("failed", None)


def test_a_schedule_that_is_resumed_after_its_last_time_has_no_further_run(cluster):
    a = cluster.add("a")
    a.call("schedule.add", name="s", cron="0 0 0 1 1 * 2099", command="true", paused=True)
    cluster.sql("""UPDATE jobd.schedules SET rule = '{"cron": "0 0 0 1 1 * 2020"}', due_at = 1577836800000""")
    schedule = a.call("schedule.resume", name="s")["schedule"]
    assert (schedule["nextAt"], schedule["missed"]) == (None, 0)


def test_a_batchs_notice_counts_the_jobs_that_are_stored_after_a_later_one(cluster, receiver):
    a = cluster.add("a")
    cluster.sql("ALTER TABLE jobd.jobs ADD CONSTRAINT as_if_full CHECK (id <> 2900)")
    with a.connect() as client:
        jobs = [{"command": "true", "paused": True}] * 3000
        client.send({"op": "batch", "batch": "b", "notify": [receiver.url], "jobs": jobs})
        until(lambda: "the database refused" in a.log.read_text())
        a.call("cancel", ids=a.ids())
        a.wait(a.call("batch", batch="b", jobs=[{"command": "true"}])["ids"][0])
        cluster.sql("ALTER TABLE jobd.jobs DROP CONSTRAINT as_if_full")
        a.call("cancel", ids=client.receive()["ids"])
    assert [notice["counts"]["cancelled"] for notice in receiver.take(a)] == [3000]


@needs_root
def test_a_user_past_their_limit_on_bytes_can_still_change_a_jobs_settings(cluster):
    a = add_node(cluster, "a", config="[daemon]\nmaxBytesPerUser = 1M\n")
    job = a.submit("true", user="nobody", paused=True, stdin="x" * 2000000)
    assert a.ctl("set", job, "--timeout", "1h", **NOBODY).returncode == 0
    for text in "--env=A=b", "--lock=db":
        assert b"maxBytesPerUser" in a.ctl("set", job, text, **NOBODY).stderr
