"""What needs and locks cost: a start with a grant, and many lanes."""

import time
from collections.abc import Callable
from functools import partial

from bench.rig import MILLION, Rig, cpu_time, interleave, milliseconds, ratios
from harness import Daemon, Json, proc_kib

JOBS, QUEUED = 2000, 100000
MACHINE = "[resources]\ngpus = 2\nmemory = 64G\n[pool default]\nsize = 2\n"


def on_two_devices(rig: Rig) -> None:
    values = rig.lines("values", "{}", JOBS)
    # There are more workers than devices, so that the devices set the pace.
    with rig.daemon(MACHINE.replace("size = 2", "size = 8")) as daemon:
        times = interleave(
            7,
            {
                "xargs": partial(rig.time, ["/usr/bin/xargs", "-P2", "-n1", "/bin/true"], values),
                "jobd": partial(rig.time, rig.ctl(daemon, "batch", "--wait", "--gpus=1", "--", "/bin/true"), values),
            },
        )
        assert daemon.stats()["completedTaskCount"] == 8 * JOBS
    detail = milliseconds(times["jobd"], times["xargs"])
    rig.report(
        "2,000 with --gpus 1 on two devices, rate against xargs",
        ratios(times["xargs"], times["jobd"]),
        "x",
        ">= 0.8",
        detail,
    )


def fill(daemon: Daemon, count: int, fields: Callable[[int], Json]) -> None:
    daemon.call("pool.pause")
    for first in range(0, count, 10000):
        daemon.call("batch", jobs=[fields(n) for n in range(first, first + 10000)], defaults={"argv": ["/bin/true"]})
    assert daemon.stats()["queueSize"] == count


def cpu_for_a_start(daemon: Daemon) -> float:
    before, completed = cpu_time(daemon.pid), daemon.stats()["completedTaskCount"]
    daemon.call("pool.resume")
    time.sleep(0.7)
    daemon.call("pool.pause")
    return float((cpu_time(daemon.pid) - before) / (daemon.stats()["completedTaskCount"] - completed))


def many_lanes(rig: Rig, title: str, fields: Callable[[int], Json], held: Json) -> None:
    """A running job has what half of the queue waits for, so each choice must get past those."""
    with rig.daemon(MACHINE + "[pool aside]\n") as varied, rig.daemon(MACHINE + "[pool aside]\n") as alike:
        for daemon, describe in (varied, fields), (alike, lambda n: fields(n // (QUEUED // 2) * (QUEUED // 2))):
            daemon.submit("exec sleep 600", pool="aside", **held)
            fill(daemon, QUEUED, describe)
        times = interleave(5, {"varied": partial(cpu_for_a_start, varied), "alike": partial(cpu_for_a_start, alike)})
    rig.report(
        title, ratios(times["varied"], times["alike"]), "x", "<= 2", milliseconds(times["varied"], times["alike"])
    )


def resources(rig: Rig) -> None:
    on_two_devices(rig)
    with rig.daemon(MACHINE) as daemon:
        fill(daemon, MILLION, lambda n: {"needs": {"memory": (1 + n % 1000) << 20}})
        rig.report(
            "A million queued in 1,000 needs: resident memory", [proc_kib(daemon.pid, "VmRSS") / 1000], " MB", "<= 64"
        )
    many_lanes(
        rig,
        "CPU time of a start with 100,000 locks, against alike",
        lambda n: {"locks": [f"own{n}", *["held"] * (n < QUEUED // 2)]},
        {"locks": ["held"]},
    )
    many_lanes(
        rig,
        "  with 100,000 amounts of memory",
        lambda n: {"needs": {"memory": (40 << 30 if n < QUEUED // 2 else 1 << 30) + n}},
        {"needs": {"memory": "32G"}},
    )
