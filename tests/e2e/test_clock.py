"""Durations, when the clock is set or the machine is suspended."""

from datetime import datetime, timezone

import pytest
from harness import until
from support import MovableClock, daemon_only, fakes_time, seconds

pytestmark = [fakes_time, daemon_only("a cluster goes by its database's clock")]
HOUR = 3600


def ready_at(daemon, job):
    return seconds(daemon.get(job)["readyAt"])


@pytest.mark.parametrize("step", [-HOUR, HOUR])
@pytest.mark.parametrize("when", ["running", "down"])
def test_delays_move_with_a_step_of_the_clock_and_times_stay(idle, step, when):
    # From the real time, since the runner is linked statically and keeps to that.
    clock = MovableClock(idle, datetime.now(timezone.utc).strftime("%FT%T"))
    jobd = clock.start_daemon()
    retried = jobd.submit("false", retries=1, retryDelay="30m")
    until(lambda: jobd.get(retried)["readyAt"])
    jobs = [jobd.submit("true", delay="30m"), retried, jobd.submit("true", at="2100-01-01T00:00:00Z")]
    before = [ready_at(jobd, job) for job in jobs]
    if when == "down":
        jobd.stop()
    clock.set(step)
    if when == "down":
        clock.start_daemon()
    later = jobd.submit("true", delay="30m")
    assert [ready_at(jobd, job) - time for job, time in zip(jobs, before)] == pytest.approx([step, step, 0], abs=1)
    assert ready_at(jobd, later) - seconds(jobd.get(later)["submittedAt"]) == pytest.approx(1800)


def test_a_short_delay_ends_in_time_after_a_step_back_also_behind_another_job(idle):
    clock = MovableClock(idle, "2027-06-01T12:00:00")
    jobd = clock.start_daemon()
    first = jobd.submit("true", delay="1s")
    second = jobd.submit("true", delay="1s", after=[first])
    clock.step(-HOUR)
    assert jobd.call("wait", id=second, timeout=20)["job"]["state"] == "succeeded"


def test_after_a_reboot_with_an_earlier_clock_no_job_waits_longer_than_its_delay(idle):
    clock = MovableClock(idle, "2027-06-01T12:00:00")
    jobd = clock.start_daemon()
    job = jobd.submit("true", delay="30m")
    before = ready_at(jobd, job)
    jobd.stop()
    clock.set(-24 * HOUR)
    clock.start_daemon(JOBD_TEST_BOOT_ID="another boot")
    assert ready_at(jobd, job) == pytest.approx(before - 24 * HOUR, abs=60)


def test_time_in_suspend_counts_for_a_fixed_rate_a_fixed_delay_and_a_job(idle):
    clock = MovableClock(idle, "2027-06-01T12:00:00")
    jobd = clock.start_daemon()
    rules = {"rate": {"fixedRate": "6h", "catchUp": True}, "plain": {"fixedRate": "6h"}, "delay": {"fixedDelay": "6h"}}
    for name, rule in rules.items():
        jobd.call("schedule.add", name=name, command="true", initialDelay="6h", **rule)
    job = jobd.submit("true", delay="9h")
    before = ready_at(jobd, job)
    clock.step(8 * HOUR, is_suspend=True)
    until(lambda: all(jobd.ids(name=name) for name in rules))
    assert len(jobd.ids(name="rate")) == len(jobd.ids(name="plain")) == 1
    next_at = jobd.call("schedule.show", name="rate")["schedule"]["nextAt"]
    assert seconds(next_at) == pytest.approx(seconds("2027-06-02T00:00:00Z"), abs=60)
    assert ready_at(jobd, job) == before
