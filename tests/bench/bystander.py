"""How long one client's submit waits while another makes a large request, or a user loads the daemon."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection as Pipe
from multiprocessing.synchronize import Event

from bench.rig import Rig
from harness import Connection, Daemon, Json, until

# Each prepares, yields, and then does what is measured.
Scenario = Callable[[Daemon, ExitStack], Iterator[None]]

CONFIG = (
    "[daemon]\nsocketGroup = users\n{}\n[pool default]\nsize = 2\n[pool bystander]\nsize = 1\n[cron]\nspoolDir = {}\n"
)
MEMBER, STRANGER, MIB = 1, 65534, 1 << 20
LOAD_SECONDS = 3


def fill(daemon: Daemon, count: int, fields: Callable[[int], Json] = lambda n: {}, **defaults: object) -> list[int]:
    ids: list[int] = []
    for first in range(0, count, 10000):
        jobs = [fields(n) for n in range(first, min(count, first + 10000))]
        ids += daemon.call("batch", jobs=jobs, defaults={"argv": ["/bin/true"], **defaults})["ids"]
    return ids


def parent_of_300000(daemon: Daemon) -> int:
    daemon.call("pool.pause")
    parent = daemon.submit("true")
    fill(daemon, 300000, after=[parent])
    return parent


def cancel_of_a_parent(daemon: Daemon, _: ExitStack) -> Iterator[None]:
    """`cancel` of a job with 300,000 dependants"""
    parent = parent_of_300000(daemon)
    yield
    daemon.call("cancel", id=parent)
    assert daemon.states(parent + 300000) == ["skipped"]


def retry_of_a_parent(daemon: Daemon, _: ExitStack) -> Iterator[None]:
    """`retry` of it"""
    parent = parent_of_300000(daemon)
    daemon.call("cancel", id=parent)
    yield
    daemon.call("retry", id=parent)
    assert daemon.states(parent + 300000) == ["waiting"]


def shutdown_of_a_pool(daemon: Daemon, _: ExitStack) -> Iterator[None]:
    """`pool shutdown --now` with them"""
    parent_of_300000(daemon)
    yield
    assert len(daemon.call("pool.shutdown", now=True)["cancelled"]) == 300001


def cancel_of_a_set(daemon: Daemon, _: ExitStack) -> Iterator[None]:
    """`cancel` of 100,000"""
    daemon.call("pool.pause")
    ids = fill(daemon, 100000)
    yield
    assert daemon.call("cancel", ids=[[ids[0], ids[-1]]])["counts"]["cancelled"] == 100000


def many_parents(daemon: Daemon, _: ExitStack) -> Iterator[None]:
    """a submit with 100,000 in `after`"""
    daemon.call("pool.pause")
    ids = fill(daemon, 100000)
    yield
    daemon.submit("true", after=ids)


def many_edges(daemon: Daemon, _: ExitStack) -> Iterator[None]:
    """a batch of 1,200 with 250 in `after`"""
    daemon.call("pool.pause")
    ids = fill(daemon, 250)
    yield
    fill(daemon, 1200, after=ids)


def many_waiters(daemon: Daemon, stack: ExitStack) -> Iterator[None]:
    """the end of 20,000, with 900 clients waiting"""
    daemon.call("pool.pause")
    ids = fill(daemon, 20000)
    waiters = [stack.enter_context(daemon.connect()) for _ in range(900)]
    for waiter in waiters:
        waiter.send({"op": "wait", "ids": [[ids[0], ids[-1]]]})
    daemon.call("stats")
    yield
    daemon.call("pool.resume")
    assert all(waiter.receive()["counts"]["succeeded"] == 20000 for waiter in waiters)


def chain(daemon: Daemon, _: ExitStack) -> Iterator[None]:
    """a chain of 4,000, with a job waiting for its end"""
    daemon.call("pool.pause")
    head = daemon.submit("true")
    ids = fill(daemon, 4000, lambda n: {"after": [head + n]})
    waiter = daemon.submit(f"{daemon.programs}/jobctl wait {ids[-1]}", priority=1)
    yield
    daemon.call("pool.resume")
    assert daemon.wait(waiter)["state"] == "succeeded"


def select_in_many_pools(daemon: Daemon, _: ExitStack) -> Iterator[None]:
    """`select` over 100,000 in 990 pools"""
    for number in range(990):
        daemon.set_pool(f"p{number}", size=1)
        daemon.call("pool.pause", pool=f"p{number}")
    ids = fill(daemon, 100000, lambda n: {"pool": f"p{n % 990}"})
    yield
    assert daemon.call("select", state="queued")["ids"][0][1] >= ids[-1]


def grep(daemon: Daemon, _: ExitStack) -> Iterator[None]:
    """`list --grep` over a million"""
    daemon.call("pool.pause")
    needle = daemon.submit("echo Needle")
    fill(daemon, 1000000)
    yield
    assert [job["id"] for job in daemon.call("list", grep="needle")["jobs"]] == [needle]


def update_of_a_set(daemon: Daemon, _: ExitStack) -> Iterator[None]:
    """`update` of 100,000"""
    daemon.call("pool.pause")
    ids = fill(daemon, 100000)
    yield
    assert not daemon.call("update", ids=[[ids[0], ids[-1]]], set={"priority": 1})["refused"]


def member_of(daemon: Daemon, stack: ExitStack) -> Connection:
    return stack.enter_context(daemon.connect_as(MEMBER))


def history(daemon: Daemon, stack: ExitStack) -> Iterator[None]:
    """a member's 9 MB, kept by `after`, past historyBytes"""
    daemon.config.write_text(daemon.config.read_text() + "[daemon]\nhistoryBytes = 8MiB\n")
    daemon.call("reload")
    member = member_of(daemon, stack)
    yield
    large = member.call("submit", command="head -c 9000000 /dev/zero", delay="100ms")["id"]
    member.call("submit", command="true", after=[large], delay="1h")
    until(lambda: bool(daemon.get(large)["outputTruncated"]))


def flood(daemon: Daemon, stack: ExitStack) -> Iterator[None]:
    """a member's 2 GB of output, past maxBytesPerUser"""
    daemon.config.write_text(daemon.config.read_text() + "[daemon]\nmaxBytesPerUser = 1GiB\n")
    daemon.call("reload")
    member = member_of(daemon, stack)
    yield
    job = member.call("submit", command="head -c 2000000000 /dev/zero", outputLimit="unbounded")["id"]
    assert daemon.wait(job)["outputTruncated"]


def crontab(daemon: Daemon, stack: ExitStack) -> Iterator[None]:
    """a stranger's crontab of 250 lines, installed and fired"""
    stranger = stack.enter_context(daemon.connect_as(STRANGER, STRANGER))
    yield
    stranger.call("crontab.set", table="".join(f"@yearly sleep 2 # {n}\n" for n in range(250)))
    names = [schedule["name"] for schedule in daemon.call("schedule.list")["schedules"]]
    daemon.call("wait", ids=[daemon.call("schedule.run", name=name)["id"] for name in names])


def revival(daemon: Daemon, stack: ExitStack) -> Iterator[None]:
    """a member's `retry` of a job with 10,000 skipped"""
    member = member_of(daemon, stack)
    parent = daemon.wait(member.call("submit", command="false")["id"])["id"]
    member.call("batch", jobs=[{"command": "true"}] * 10000, defaults={"after": [parent]})
    yield
    member.call("retry", id=parent)
    daemon.wait(parent + 10000)


def refused_batch(daemon: Daemon, stack: ExitStack) -> Iterator[None]:
    """a refused batch of 5,000 with 1 MiB of `stdin`"""
    daemon.set_pool(size=1, queueCapacity=0, onRejected="cat >/dev/null")
    daemon.submit("exec sleep 600")
    member = member_of(daemon, stack)
    yield
    assert member.call("batch", jobs=[{"command": "true"}] * 5000, defaults={"stdin": "x" * MIB})["refused"]
    time.sleep(LOAD_SECONDS)


def send_on_forty(daemon: Daemon, stack: ExitStack, request: Json) -> Iterator[None]:
    connections = [member_of(daemon, stack) for _ in range(40)]
    yield
    for connection in connections:
        with suppress(BrokenPipeError):
            connection.send(request)
    time.sleep(LOAD_SECONDS)


def unread_replies(daemon: Daemon, stack: ExitStack) -> Iterator[None]:
    """forty unread replies of 7 MB"""
    job = member_of(daemon, stack).call("submit", command="true", stdin="x" * 7 * MIB)["id"]
    yield from send_on_forty(daemon, stack, {"op": "get", "id": job, "stdin": True})


def blocked_submits(daemon: Daemon, stack: ExitStack) -> Iterator[None]:
    """forty blocked submits of 7 MB"""
    daemon.set_pool(size=1, queueCapacity=0, rejectionPolicy="block")
    daemon.submit("exec sleep 600")
    yield from send_on_forty(daemon, stack, {"op": "submit", "command": "true", "stdin": "x" * 7 * MIB})


def schedule_list(daemon: Daemon, stack: ExitStack) -> Iterator[None]:
    """`schedule.list` of 1,000 commands of 95 KB"""
    member = member_of(daemon, stack)
    for number in range(1000):
        member.call("schedule.add", name=f"s{number}", cron="@yearly", command="#" * 95000)
    yield
    assert len(member.call("schedule.list")["schedules"]) == 1000


def add_schedules(daemon: Daemon, stack: ExitStack, count: int, **fields: object) -> Iterator[None]:
    member = member_of(daemon, stack)
    yield
    for number in range(count):
        member.call("schedule.add", name=f"s{number}", fixedRate="2ms", **fields)
    time.sleep(LOAD_SECONDS)


def heavy_schedules(daemon: Daemon, stack: ExitStack) -> Iterator[None]:
    """forty schedules each 2 ms, with 2 MB of `stdin`"""
    yield from add_schedules(daemon, stack, 40, command="true", stdin="x" * 2000000)


def skipping_schedules(daemon: Daemon, stack: ExitStack) -> Iterator[None]:
    """fifty schedules that skip each 2 ms"""
    yield from add_schedules(daemon, stack, 50, command="exec sleep 600", overlap="skip")


LARGE_REQUESTS: list[Scenario] = [
    cancel_of_a_parent,
    retry_of_a_parent,
    shutdown_of_a_pool,
    cancel_of_a_set,
    many_parents,
    many_edges,
    many_waiters,
    chain,
    select_in_many_pools,
    grep,
    update_of_a_set,
]
LOADS: list[Scenario] = [
    history,
    flood,
    crontab,
    revival,
    refused_batch,
    unread_replies,
    blocked_submits,
    schedule_list,
    heavy_schedules,
    skipping_schedules,
]


def submit_until_told(rig: Rig, command: list[str], is_over: Event, results: Pipe) -> None:
    times = [rig.time(command)]
    results.send(None)
    while not is_over.wait(0.005):
        times.append(rig.time(command))
    results.send(times)


def report_longest_submit(rig: Rig, name: str, target: Daemon, steps: Iterator[None]) -> None:
    """Submits to `target` during the second of a scenario's steps."""
    target.call("pool.pause", pool="bystander")
    command = rig.ctl(target, "submit", "--pool=bystander", "true")
    idle = statistics.median(rig.time(command) for _ in range(50))
    next(steps)
    # A process of its own, so that it never waits for this one's work on a large reply.
    is_over, (results, to_results) = multiprocessing.Event(), multiprocessing.Pipe()
    submitter = multiprocessing.Process(target=submit_until_told, args=(rig, command, is_over, to_results))
    submitter.start()
    to_results.close()  # so that a submit that fails ends the wait for its results
    results.recv()
    started = time.monotonic()
    try:
        next(steps, None)
    finally:
        took = time.monotonic() - started
        is_over.set()
    longest = max(results.recv())
    submitter.join()
    detail = f"{longest * 1000:.4g} ms against {idle * 1000:.3g} ms, in {took:.2g} s"
    rig.report(name, [longest / idle], "x", "<= 100", detail)


def measure(rig: Rig, scenario: Scenario) -> None:
    with rig.daemon(
        CONFIG.format("historyJobs = unbounded", rig.folder / scenario.__name__)
    ) as daemon, ExitStack() as stack:
        daemon.folder.chmod(0o755)
        report_longest_submit(rig, f"  {scenario.__doc__}", daemon, scenario(daemon, stack))


def bystander(rig: Rig) -> None:
    print("A bystander's longest submit, against an idle daemon's, during", flush=True)
    rig.folder.chmod(0o755)
    for scenario in LARGE_REQUESTS + (LOADS if os.geteuid() == 0 else []):
        measure(rig, scenario)
    if os.geteuid() != 0:
        print("  (the loads of other users need root)")
