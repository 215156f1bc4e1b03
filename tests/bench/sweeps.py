"""Jobs that print, and a large grid."""

import os
import subprocess
from functools import partial

from bench.rig import MILLION, Rig, interleave, milliseconds, ratios

JOBS = 2000
MANY = 100000


def printing(rig: Rig) -> None:
    values = rig.lines("values", "{}", JOBS)
    with rig.daemon() as daemon:
        printer = rig.ctl(daemon, "batch", "--print", "--", "/bin/echo")
        assert subprocess.check_output(printer, input=values.read_bytes()) == values.read_bytes()
        times = interleave(
            21,
            {
                "xargs": partial(rig.time, ["/usr/bin/xargs", "-P2", "-n1", "/bin/echo"], values),
                "print": partial(rig.time, printer, values),
                "wait": partial(rig.time, rig.ctl(daemon, "batch", "--wait", "--", "/bin/echo"), values),
            },
        )
    for measure, theirs, must in [
        ("2,000 of /bin/echo with --print, rate against xargs", "xargs", ">= 1.15"),
        ("  against --wait", "wait", ">= 0.8"),
    ]:
        rig.report(
            measure, ratios(times[theirs], times["print"]), "x", must, milliseconds(times["print"], times[theirs])
        )


def disk_space(rig: Rig) -> None:
    with rig.daemon() as daemon:
        rig.time(rig.ctl(daemon, "batch", "--wait", "--", "/bin/echo"), rig.lines("many", "five", MANY))
        daemon.kill()
        files = [path.lstat() for path in daemon.state.rglob("*")]
        assert daemon.start().output(1) == daemon.output(MANY) == b"five\n"
    rig.report(
        "100,000 jobs that print five bytes: disk space", [sum(f.st_blocks for f in files) * 512e-6], " MB", "<= 50"
    )
    rig.report("  inodes", [len(files)], "", "<= 1000")


def grid(rig: Rig) -> None:
    lists = [":::", *map(str, range(100))] * 3
    with rig.daemon() as daemon:
        daemon.call("pool.pause")
        command = rig.ctl(daemon, "batch", "--name", "{1}-{2}", "--", "/bin/echo", "--lr={1}", "{2}", "{3}", *lists)
        rig.time(["/usr/bin/time", "-f%M", "-o", str(rig.folder / "peak"), *command])
        assert daemon.stats()["queueSize"] == MILLION
    peak = int((rig.folder / "peak").read_text()) / 1000
    rig.report("A grid of a million: jobctl's peak memory", [peak], " MB", "<= 64")


def sweeps(rig: Rig) -> None:
    printing(rig)
    disk_space(rig)
    if not os.environ.get("JOBD_RELEASE"):  # which has no grids
        grid(rig)
