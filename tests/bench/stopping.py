"""What it costs to find and stop the processes of many jobs at once."""

from collections.abc import Callable
from functools import partial

from bench.rig import Rig, cpu_time, interleave, milliseconds, ratios
from harness import Daemon, children_of, is_alive, kill, process_fields, until

FEW, MANY = 50, 500
# Its worker stays, and with it the runner whose CPU time is read.
POOL = "[pool default]\ntype = cached\nkeepAliveTime = 1h\n"
SLOW_TO_END = "trap 'sleep 0.3; exit' TERM; setsid sleep 600 & echo $! >>started; wait"


def start_jobs(daemon: Daemon, count: int) -> tuple[list[int], list[int]]:
    """Returns the jobs, and for each a process that has left its session."""
    started = daemon.folder / "started"
    started.touch()
    jobs = daemon.batch([SLOW_TO_END] * count)
    until(lambda: len(started.read_text().split()) == count)
    return jobs, [int(pid) for pid in started.read_text().split()]


def cancel(daemon: Daemon, jobs: list[int]) -> float:
    ours = [daemon.pid, *children_of(daemon.pid)]
    before = sum(map(cpu_time, ours))
    daemon.call("cancel", ids=jobs)
    assert daemon.call("wait", ids=jobs)["counts"]["cancelled"] == len(jobs)
    return sum(map(cpu_time, ours)) - before


def recover(daemon: Daemon, jobs: list[int]) -> float:
    runners = children_of(daemon.pid)
    daemon.kill()
    for runner in runners:
        kill(runner)
    until(lambda: not any(map(is_alive, runners)))
    assert daemon.start().call("tally", ids=jobs)["counts"]["interrupted"] == len(jobs)
    return cpu_time(daemon.pid)


def lose_runners(daemon: Daemon, jobs: list[int]) -> float:
    runners, before = children_of(daemon.pid), cpu_time(daemon.pid)
    for runner in runners:
        kill(runner)
    assert daemon.call("wait", ids=jobs)["counts"]["interrupted"] == len(jobs)
    return cpu_time(daemon.pid) - before


def measure(rig: Rig, act: Callable[[Daemon, list[int]], float], count: int) -> float:
    with rig.daemon(POOL) as daemon:
        jobs, pids = start_jobs(daemon, count)
        took = act(daemon, jobs)
        assert not any(map(is_alive, pids))
    until(lambda: not any(map(process_fields, pids)))  # their zombies would burden the next round
    return took


def stopping(rig: Rig) -> None:
    for title, act in [
        ("CPU time to cancel 500 jobs that take 0.3 s to end, against 50", cancel),
        ("  to recover after 500 killed runners, against 50", recover),
        ("  to lose 500 runners while the daemon runs, against 50", lose_runners),
    ]:
        times = interleave(5, {str(count): partial(measure, rig, act, count) for count in (FEW, MANY)})
        many, few = times[str(MANY)], times[str(FEW)]
        rig.report(title, ratios(many, few), "x", "<= 15", milliseconds(many, few))
