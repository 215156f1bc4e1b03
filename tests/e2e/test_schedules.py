"""Schedules that are added by hand or in the config."""

import json
import signal

import pytest
from cron_rig import ME, Cron
from harness import is_alive, until
from support import (
    Gate,
    MovableClock,
    await_lines,
    daemon_only,
    fake_clock,
    fakes_time,
    lines_of,
    private_zone,
    refusal_to_start,
    seconds,
)


def add(daemon, name, command, **fields):
    return daemon.call("schedule.add", name=name, command=command, cwd=str(daemon.folder), **fields)["schedule"]


def show(daemon, name):
    return daemon.call("schedule.show", name=name)["schedule"]


def runs(daemon, name, count=0):
    """Oldest first, once there are so many."""
    until(lambda: len(daemon.ids(name=name)) >= count)
    return [daemon.get(job) for job in daemon.ids(name=name)]


def milliseconds(job, key="dueAt"):
    return round(seconds(job[key]) * 1000)


def start_with_movable_clock(daemon, start):
    """Returns the daemon, and a function that steps its wall clock."""
    clock = MovableClock(daemon, start)
    return clock.start_daemon(), clock.step


def test_a_firing_is_an_ordinary_job_with_only_the_directory_and_path(jobd):
    script = "echo $JOBD_SCHEDULE $JOBD_DUE_AT $PWD ${MINE-none} $GIVEN; command -v jobctl"
    options = ["--fixed-rate", "1h", "--env", "GIVEN=1", "--timeout", "1m"]
    assert jobd.ctl("schedule", "add", "s", *options, script, env={"MINE": "1"}).returncode == 0
    (job,) = runs(jobd, "s", 1)
    assert jobd.output(job["id"]).decode().split() == [
        "s",
        job["dueAt"],
        str(jobd.folder),
        "none",
        "1",
        str(jobd.programs / "jobctl"),
    ]
    (listed,) = json.loads(jobd.ctl("schedule", "list", "--json").stdout)
    assert (listed["lastState"], listed["timeout"], job["schedule"]) == ("succeeded", 60, "s")
    assert milliseconds(listed, "nextAt") == milliseconds(job) + 3600000
    assert (
        b"every 1h" in jobd.ctl("schedule", "list").stdout and b"succeeded" in jobd.ctl("schedule", "show", "s").stdout
    )
    assert jobd.wait(int(jobd.ctl("schedule", "run", "s").stdout))["schedule"] == "s"
    assert jobd.ctl("schedule", "add", "s", *options, "--", "true").returncode == 1
    assert jobd.ctl("schedule", "remove", "s").returncode == 0 and jobd.error("schedule.show", name="s") == "notFound"


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"cron": "* * * * *", "fixedRate": 1},
        {"cron": "61 * * * *"},
        {"cron": "@daily", "tz": "Nowhere"},
        {"fixedRate": 0},
        {"fixedRate": 1, "overlap": "allow"},
        {"fixedRate": 1, "colour": 1},
    ],
)
def test_a_bad_schedule_is_refused(jobd, fields):
    assert jobd.error("schedule.add", name="s", command="true", **fields) == "badRequest"


@pytest.mark.parametrize(
    "cron, hint", [("0 30 2 * * *", "five fields"), ("@every 1m", "--fixed-rate"), ("CRON_TZ=UTC 0 0 * * *", "--tz")]
)
def test_an_expression_of_another_scheduler_gets_a_hint(jobd, cron, hint):
    assert hint in jobd.ask("schedule.add", name="s", cron=cron, command="true")["error"]["message"]


def test_a_fixed_rate_keeps_its_grid_and_makes_no_burst_after_an_overrun(jobd):
    add(jobd, "s", "[ $JOBD_JOB_ID != 1 ] || sleep 1", fixedRate="200ms")
    jobs = runs(jobd, "s", 5)[:4]
    dues = [milliseconds(job) - milliseconds(jobs[0]) for job in jobs]
    first_was_late_by = milliseconds(jobs[0], "submittedAt") - milliseconds(jobs[0])
    assert 200 <= dues[1] <= first_was_late_by + 200 and dues[2] >= 1200 and all(due % 200 == 0 for due in dues)
    assert all(earlier["finishedAt"] <= later["startedAt"] for earlier, later in zip(jobs, jobs[1:]))


@daemon_only("a cluster goes by its database's clock")
def test_a_fixed_delay_counts_from_the_end_also_of_an_adopted_run(jobd):
    gate = Gate(jobd)
    added = add(jobd, "s", gate.command, fixedDelay="300ms", initialDelay="100ms")
    runs(jobd, "s", 1)
    jobd.kill()
    jobd.start()
    gate.open()
    first, second = runs(jobd, "s", 2)[:2]
    assert first["dueAt"] == added["nextAt"] and milliseconds(second) == milliseconds(first, "finishedAt") + 300


def test_replace_keeps_exactly_one_alive(jobd):
    add(
        jobd,
        "s",
        "for pid in $(cat pids); do kill -0 $pid && echo >>beside; done; echo $$ >>pids; exec sleep 60",
        fixedRate="300ms",
        overlap="replace",
    )
    pids = await_lines(jobd.folder / "pids", 4)
    assert not any(is_alive(int(pid)) for pid in pids[:-1]) and not (jobd.folder / "beside").exists()


def test_skip_starts_no_second_copy_beside_an_adopted_one(jobd):
    gate = Gate(jobd)
    add(jobd, "s", f"echo >>marks; {gate.command}", fixedRate="50ms", overlap="skip")
    await_lines(jobd.folder / "marks", 1)
    jobd.kill()
    missed = show(jobd.start(), "s")["missed"]
    until(lambda: show(jobd, "s")["missed"] >= missed + 3)
    assert len(jobd.ids()) == 1
    assert jobd.ctl("wait", "--all").returncode == 0, "scheduled jobs are not waited for"
    gate.open()
    await_lines(jobd.folder / "marks", 2)


def test_no_crash_fires_a_due_time_twice(jobd):
    add(jobd, "s", "echo $JOBD_DUE_AT >>marks", fixedRate="10ms", catchUp=True)
    for turn in range(1, 16):
        await_lines(jobd.folder / "marks", 2 * turn)
        jobd.kill()
        jobd.start()
    marks = lines_of(jobd.folder / "marks")
    assert marks == sorted(set(marks))


def test_stop_on_failure_pauses_and_a_pause_outlasts_a_restart(jobd):
    add(jobd, "s", "[ -e mended ]", fixedRate="20ms", stopOnFailure=True)
    until(lambda: show(jobd, "s")["paused"])
    jobd.kill()
    stopped = show(jobd.start(), "s")
    assert (stopped["nextAt"], stopped["lastExitCode"], len(stopped["runs"])) == (None, 1, 1)
    (jobd.folder / "mended").touch()
    assert jobd.ctl("schedule", "resume", "s").returncode == 0
    runs(jobd, "s", 3)
    assert jobd.call("schedule.pause", name="s")["schedule"]["nextAt"] is None


def test_jitter_is_one_draw_for_each_schedule_and_the_same_after_a_restart(jobd):
    before = [add(jobd, f"s{n}", "true", cron="0 0 1 1 *", tz="UTC", jitter="1h")["nextAt"] for n in range(5)]
    assert len(set(before)) > 1 and all("-01-01T00:" in time for time in before)
    jobd.kill()
    assert [each["nextAt"] for each in jobd.start().call("schedule.list")["schedules"]] == before


@daemon_only("the shared queue has no limit and no policy")
def test_a_firing_that_the_pool_refuses_is_counted_and_the_schedule_goes_on(jobd):
    jobd.set_pool(queueCapacity=0, rejectionPolicy="callerRuns")
    jobd.call("pool.pause")
    add(jobd, "s", "true", fixedDelay="10ms")
    until(lambda: show(jobd, "s")["missed"] >= 2)
    jobd.call("pool.resume")
    runs(jobd, "s", 2)


@daemon_only("a cluster has no schedules from a config")
def test_a_reload_starts_new_schedules_and_leaves_a_running_job_alone(jobd):
    gate = Gate(jobd)
    job = jobd.submit(gate.command)
    section = "[pool new]\n\n[Schedule tick]\nfixedRate = 1h\npool = new\nenv = A=1\nenv = B=2\ncommand = echo $A$B\n"
    jobd.config.write_text(section)
    jobd.process.send_signal(signal.SIGHUP)
    assert jobd.output(runs(jobd, "tick", 1)[0]["id"]) == b"12\n" and jobd.get(job)["state"] == "running"
    jobd.call("reload")
    schedule = show(jobd, "tick")
    assert (schedule["file"], schedule["line"], len(schedule["runs"])) == (str(jobd.config), 3, 1)
    assert jobd.error("schedule.remove", name="tick") == "conflict"
    jobd.config.write_text(section.replace("fixedRate = 1h", "cron = 0 25 * * *"))
    assert "jobd.conf:3: schedule tick: cron: hour" in refusal_to_start(jobd, "--check")
    jobd.config.write_text("")
    jobd.call("reload")
    assert jobd.call("schedule.list")["schedules"] == []


def test_a_failing_firing_calls_the_hook_once_with_id_exit_code_and_output(jobd):
    jobd.set_pool(afterExecute=f"echo $JOBD_JOB_ID $JOBD_EXIT_CODE $(jobctl logs $JOBD_JOB_ID) >>{jobd.folder}/told")
    add(jobd, "s", "echo oops; exit 3", fixedRate="1h")
    await_lines(jobd.folder / "told", 1)
    until(lambda: jobd.stats()["activeCount"] == 0)
    assert lines_of(jobd.folder / "told") == ["1 3 oops"]


@fakes_time
@daemon_only("a cluster goes by its database's clock")
def test_real_firings_match_the_preview_and_share_a_pool_of_one_in_turn(idle):
    jobd = idle.start("[pool default]\nsize = 1\n", **fake_clock("2027-06-01T11:58:00", 120))
    first = [
        add(jobd, name, "echo + >>marks; echo - >>marks", cron="* 12 * * *", tz="UTC", overlap="queue") for name in "ab"
    ]
    start = min(schedule["nextAt"] for schedule in first)
    preview = json.loads(jobd.ctl("cron", "next", "* 12 * * *", "--tz=UTC", "--from", start, "--json").stdout)
    assert [seconds(job["dueAt"]) for job in runs(jobd, "a", 6)[1:6]] == list(map(seconds, preview))
    runs(jobd, "b", 5)
    assert lines_of(jobd.folder / "marks")[:18] == ["+", "-"] * 9


@fakes_time
@daemon_only("a cluster goes by its database's clock")
def test_a_utc_job_runs_once_in_the_night_when_londons_clocks_go_back(idle):
    jobd = idle.start(TZ="Europe/London", **fake_clock("2027-10-31T00:00:00", 2000))
    add(jobd, "utc", "true", cron="30 1 * * *", tz="UTC")
    add(jobd, "later", "true", cron="0 3 * * *", tz="UTC")
    runs(jobd, "later", 1)
    assert [job["dueAt"] for job in runs(jobd, "utc")] == ["2027-10-31T01:30:00.000Z"]


@fakes_time
@daemon_only("a cluster goes by its database's clock")
def test_only_catch_up_runs_what_was_missed_while_down_and_only_once(idle):
    jobd = idle.start(**fake_clock("2027-06-01T11:30:00"))
    for name, catches_up in ("plain", False), ("catcher", True):
        add(jobd, name, "true", cron="0 * * * *", tz="UTC", catchUp=catches_up)
    jobd.stop()
    jobd.start(**fake_clock("2027-06-01T17:30:00"))
    until(lambda: {show(jobd, name)["nextAt"] for name in ("plain", "catcher")} == {"2027-06-01T18:00:00.000Z"})
    assert (len(runs(jobd, "plain")), len(runs(jobd, "catcher"))) == (0, 1)


@fakes_time
@pytest.mark.parametrize(
    "step, fixed_runs, wildcard_runs, wildcard_next",
    [(200, 1, 3, "12:04"), (3600, 1, 1, "13:01"), (5 * 3600, 0, 1, "17:01"), (-1800, 0, 0, "11:31")],
)
@daemon_only("a cluster goes by its database's clock")
def test_steps_of_the_clock_follow_crons_rules(idle, step, fixed_runs, wildcard_runs, wildcard_next):
    jobd, step_clock = start_with_movable_clock(idle, "2027-06-01T12:00:05")
    add(jobd, "fixed", "true", cron="2 12 * * *", tz="UTC")
    add(jobd, "wildcard", "true", cron="* * * * *", tz="UTC", overlap="allow")
    step_clock(step)
    until(lambda: show(jobd, "wildcard")["nextAt"] == f"2027-06-01T{wildcard_next}:00.000Z")
    assert (len(runs(jobd, "fixed")), len(runs(jobd, "wildcard"))) == (fixed_runs, wildcard_runs)


@fakes_time
@daemon_only("a cluster goes by its database's clock")
def test_a_fixed_rate_goes_on_after_a_step_back_to_before_the_daemons_start(idle):
    jobd, step_clock = start_with_movable_clock(idle, "2027-06-01T12:00:00")
    add(jobd, "s", "true", fixedRate="50ms")
    step_clock(-3600)
    runs(jobd, "s", len(jobd.ids()) + 3)


@fakes_time
@daemon_only("a cluster goes by its database's clock")
def test_a_small_step_back_keeps_a_run_that_jitter_has_delayed(idle):
    jobd, step_clock = start_with_movable_clock(idle, "2027-06-01T09:59:00")
    planned = max(
        (add(jobd, f"s{n}", "true", cron="0 * * * *", tz="UTC", jitter="50m") for n in range(9)),
        key=lambda each: each["nextAt"],
    )
    step_clock(70)
    step_clock(-3)
    assert show(jobd, planned["name"])["nextAt"] == planned["nextAt"]


@fakes_time
@daemon_only("a cluster goes by its database's clock")
def test_queue_runs_every_firing_in_turn_however_long_they_waited(idle):
    jobd, step_clock = start_with_movable_clock(idle, "2027-06-01T09:59:30")
    gate = Gate(jobd)
    add(jobd, "s", gate.command, cron="* * * * *", tz="UTC", overlap="queue")
    for step in 31, 60, 540:
        step_clock(step)
    gate.open()
    assert [job["dueAt"][14:16] for job in runs(jobd, "s", 11)] == [f"{minute:02}" for minute in range(11)]


@fakes_time
@daemon_only("a cluster goes by its database's clock")
def test_a_start_corrects_times_that_were_planned_with_a_wrong_clock_or_zone(idle):
    jobd = idle.start(TZ="UTC", **fake_clock("2029-06-01T12:00:00"))
    add(jobd, "daily", "true", cron="0 3 * * *")
    add(jobd, "hourly", "true", fixedRate="1h", initialDelay="1h")
    jobd.stop()
    jobd.start(TZ="Asia/Tokyo", **fake_clock("2027-06-01T12:00:30"))
    assert [show(jobd, name)["nextAt"][:16] for name in ("daily", "hourly")] == ["2027-06-01T18:00", "2027-06-01T13:00"]


def test_a_schedule_with_a_key_is_refused(jobd):
    result = jobd.ctl("schedule", "add", "s", "--fixed-rate", "1s", "--key", "k", "true")
    assert result.returncode == 1 and b"every run of a schedule but the first" in result.stderr


@daemon_only("a cluster has no schedules from a config")
def test_a_key_in_the_config_is_ignored_with_a_warning(idle):
    jobd = idle.start("[schedule s]\nfixedRate = 10ms\nkey = k\ncommand = true\n")
    assert len(runs(jobd, "s", 3)) >= 3 and "key is ignored" in jobd.log.read_text()


def test_a_paused_pool_without_a_queue_holds_one_firing_for_the_resume(jobd):
    jobd.set_pool("cached", type="cached")
    jobd.call("pool.pause", pool="cached")
    add(jobd, "s", "true", fixedRate="1h", pool="cached")
    (job,) = runs(jobd, "s", 1)
    jobd.call("pool.resume", pool="cached")
    assert jobd.wait(job["id"])["state"] == "succeeded"


@pytest.mark.parametrize("source", ["config", "crontab"])
@daemon_only("a cluster has no schedules from a config")
def test_a_schedule_from_a_file_outlasts_the_absence_of_its_zone_at_a_start(idle, source):
    zone, cron = private_zone(idle), Cron(idle)
    if source == "config":
        idle.config.write_text("[schedule s]\ncron = @daily\ntz = US/Eastern\ncommand = true\n")
    else:
        cron.write(cron.system_table, f"CRON_TZ=US/Eastern\n@daily {ME} true\n")
    (before,) = idle.start().call("schedule.list")["schedules"]
    idle.stop()
    zone.rename(zone.with_name("aside"))
    (meanwhile,) = idle.start().call("schedule.list")["schedules"]
    assert "US/Eastern is not installed" in meanwhile["error"] and meanwhile["nextAt"] is None
    assert idle.ask("reload")["ok"] == (source == "crontab")
    zone.with_name("aside").rename(zone)
    until(lambda: idle.call("schedule.list")["schedules"] == [before])


@fakes_time
@pytest.mark.parametrize("whose", ["its own", "the daemon's"])
@pytest.mark.parametrize("restarts", [True, False])
@daemon_only("a cluster goes by its database's clock")
def test_a_schedule_whose_zone_is_gone_says_so_and_fires_only_once_it_is_back(idle, whose, restarts):
    zone, clock = private_zone(idle), MovableClock(idle, "2027-06-01T08:00:00")
    idle.environment["TZ"] = "UTC" if whose == "its own" else "US/Eastern"
    jobd = clock.start_daemon()
    add(jobd, "s", "true", cron="0 9 * * *", **({"tz": "US/Eastern"} if whose == "its own" else {}))
    zone.rename(zone.with_name("aside"))
    if restarts:
        jobd.stop()
        clock.start_daemon()
    for hours in 1, 9, 15:
        clock.step(hours * 3600 + 10)
    until(lambda: show(jobd, "s").get("error"))
    assert not runs(jobd, "s") and show(jobd, "s")["nextAt"] is None
    for text in show(jobd, "s")["error"], jobd.log.read_text(), jobd.ctl("schedule", "list").stderr.decode():
        assert "US/Eastern is not installed" in text
    zone.with_name("aside").rename(zone)
    until(lambda: show(jobd, "s")["nextAt"] == "2027-06-02T13:00:00.000Z")
    assert (show(jobd, "s")["error"], show(jobd, "s")["missed"], runs(jobd, "s")) == (None, 1, [])


def test_a_node_that_lacks_a_schedules_zone_does_not_fire_it_and_says_so(idle, cluster):
    zone = private_zone(idle)
    node = cluster.join(idle.start(), "alpha")
    add(node, "s", "true", cron="0 9 1 1 *", tz="US/Eastern")
    zone.rename(zone.with_name("aside"))
    cluster.sql(
        "UPDATE jobd.schedules SET (due_at, fire_at) = (SELECT n, n FROM floor(date_part('epoch', now())) s, "
        "LATERAL (SELECT s * 1000) t(n))"
    )
    until(lambda: "US/Eastern is not installed" in node.log.read_text() or node.ids())
    assert not node.ids() and "not installed" in show(node, "s")["error"]
    zone.with_name("aside").rename(zone)
    until(node.ids)


@fakes_time
@daemon_only("the shared queue has no limit and no policy")
def test_a_run_that_the_next_one_displaces_is_the_schedules_last(idle):
    idle.config.write_text("[pool default]\nqueueCapacity = 1\nrejectionPolicy = discardOldest\n")
    clock = MovableClock(idle, "2027-06-01T08:00:30")
    jobd = clock.start_daemon()
    jobd.call("pool.pause")
    add(jobd, "s", "true", cron="* * * * *", overlap="allow")
    for count in 1, 2:
        clock.step(60)
        first = runs(jobd, "s", count)[0]
    assert (show(jobd, "s")["lastJob"], show(jobd, "s")["lastState"]) == (first["id"], "discarded")
