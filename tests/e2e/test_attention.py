"""What the page and top are told: concerns, failures, dependants, and why a new maximum adds no worker."""

from harness import until
from support import Gate, daemon_only, needs_root, private_zone


def concerns(jobd):
    return {each["kind"]: each for each in jobd.call("metrics")["concerns"]}


def test_a_paused_pool_and_many_failures_are_concerns(jobd):
    jobd.call("wait", ids=jobd.batch(["true"] * 9 + ["false"]))
    assert not concerns(jobd)
    jobd.wait(jobd.submit("false"))
    assert "2 of the last 11" in concerns(jobd)["failing"]["text"]
    jobd.submit("true", delay=600)
    jobd.call("pool.pause")
    assert concerns(jobd)["paused"]["text"] == "Pool default is paused: 0 queued, 1 waiting."


@daemon_only("a cluster's queue has no limit")
def test_jobs_without_room_and_rejections_are_concerns(jobd):
    gate = Gate(jobd)
    jobd.set_pool(size=1, queueCapacity=0)
    jobd.call("batch", jobs=[{"command": gate.command}] * 51, feed=True)
    assert concerns(jobd)["full"]["text"] == "Pool default is full: 50 waiting for room."
    assert "rejecting" not in concerns(jobd) and jobd.error("submit", command="true") == "rejected"
    assert concerns(jobd)["rejecting"]["pool"] == "default"


@daemon_only("a cluster's queue has no limit")
def test_jobs_that_a_lock_holds_back_from_a_full_pool_are_a_concern(jobd):
    jobd.set_pool(size=2, queueCapacity=0)
    jobd.call("batch", jobs=[{"command": "sleep 600", "locks": ["db"]}] * 51, feed=True)
    assert concerns(jobd)["full"]["text"] == "Pool default is full: 50 waiting for room."


def test_schedules_that_miss_or_fail_are_concerns_that_lead_to_what_exists(jobd):
    jobd.call("schedule.add", name="s", cron="0 0 1 1 *", command="false")
    job = jobd.wait(jobd.call("schedule.run", name="s")["id"])["id"]
    assert concerns(jobd)["scheduleFailed"]["job"] == job
    jobd.call("clean")
    assert "job" not in concerns(jobd)["scheduleFailed"]
    jobd.call("schedule.add", name="m", fixedRate="100ms", command="sleep 600", overlap="skip")
    assert until(lambda: concerns(jobd).get("missed"))["schedule"] == "m"
    assert list(concerns(jobd))[0] == "scheduleFailed"


def test_a_node_that_is_down_is_a_concern_unless_it_was_drained(cluster):
    a, b = cluster.add("a"), cluster.add("b")
    b.stop()
    cluster.set_lease(1, b)
    assert until(lambda: concerns(a).get("nodeDown"))["node"] == "b"
    a.call("node.drain", node="b")
    assert not concerns(a)


def test_a_schedule_whose_zone_has_gone_is_a_concern(idle):
    zone = private_zone(idle)
    jobd = idle.start()
    jobd.call("schedule.add", name="s", cron="@yearly", tz="US/Eastern", command="true")
    assert not concerns(jobd)
    jobd.stop()
    zone.unlink()
    assert "US/Eastern is not installed" in concerns(jobd.start())["scheduleError"]["text"]


def test_failures_go_by_their_end_and_a_job_names_its_dependants(jobd):
    gate = Gate(jobd)
    long = jobd.submit(f"{gate.command}; false")
    short, child = jobd.wait(jobd.submit("false"))["id"], jobd.submit("true", after=[long])
    assert jobd.get(long)["dependants"] == [child] and "dependants" not in jobd.get(child)
    gate.open()
    jobd.wait(long)
    assert [job["id"] for job in jobd.call("failures")["jobs"]] == [long, short]
    assert jobd.call("failures", limit=1)["more"]


@daemon_only("a pool's settings are each node's own")
def test_a_maximum_that_adds_no_worker_says_why(jobd):
    assert b"Raise corePoolSize" in jobd.ctl("pool", "set", "maximumPoolSize=9").stderr
    assert not jobd.ctl("pool", "set", "corePoolSize=3").stderr
    assert jobd.error("pool.set", pool="new", settings={"size": 1}, create=False) == "notFound"


def test_a_schedules_period_and_next_time_cannot_be_misread(jobd):
    jobd.call("schedule.add", name="s", fixedRate="24.5h", command="true")
    jobd.call("schedule.add", name="y", cron="0 0 1 1 *", tz="UTC", command="true")
    listed = jobd.ctl("schedule", "list", env={"TZ": "UTC"}).stdout.decode()
    assert "every 1d30m" in listed and "-01-01 00:00 UTC" in listed


@needs_root
def test_a_user_gets_only_their_own_failures(idle, connect_as):
    jobd = idle.start("[daemon]\nsocketGroup = users\n")
    user = connect_as(65534)
    own = user.call("submit", command="false", cwd="/")["id"]
    jobd.wait(own), jobd.wait(jobd.submit("false"))
    assert [job["id"] for job in user.call("failures")["jobs"]] == [own] and len(jobd.call("failures")["jobs"]) == 2
    assert jobd.call("metrics")["isOwner"] and not user.call("metrics")["isOwner"]
