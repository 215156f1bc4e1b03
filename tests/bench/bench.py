"""make bench: jobd beside its peers, in one run. `make bench ONLY="latency scale"` runs some of the groups, and
`make bench BESIDE=release` compares them with the last release."""

import fcntl
import os
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from bench.beside_release import compare  # noqa: E402
from bench.bystander import bystander  # noqa: E402
from bench.cluster import cluster  # noqa: E402
from bench.monitoring import monitoring  # noqa: E402
from bench.resources import resources  # noqa: E402
from bench.rig import MILLION, Rig, cpu_time, in_blocks, interleave, milliseconds, ratios  # noqa: E402
from bench.stopping import stopping  # noqa: E402
from bench.sweeps import sweeps  # noqa: E402
from harness import Daemon, children_of, proc_kib, until  # noqa: E402

JOBS = 2000


@contextmanager
def task_spooler(rig: Rig) -> Iterator[str]:
    rig.environment["TS_SOCKET"] = str(rig.folder / "tsp")
    rig.shell("tsp -S 2")
    try:
        yield str(shutil.which("tsp"))
    finally:
        rig.shell("tsp -K")


def run_batch(rig: Rig, daemon: Daemon, lines: Path, *form: str) -> float:
    before = daemon.stats()["completedTaskCount"]
    took = rig.time(rig.ctl(daemon, "batch", "--wait", *form), lines)
    assert daemon.stats()["completedTaskCount"] - before == JOBS
    return took


def check_that_jobs_run(rig: Rig, daemon: Daemon, values: Path) -> None:
    """The timed jobs do nothing, and show only by their exit status. These leave a mark, by the same path."""
    marks = rig.folder / "marks"
    run_batch(rig, daemon, values, "--shell", f"echo {{}} >>{marks}")
    assert sorted(marks.read_text().split()) == sorted(values.read_text().split())


def throughput(rig: Rig) -> None:
    values, commands = rig.lines("values", "{}", JOBS), rig.lines("commands", "/bin/true {}", JOBS)
    slow_disk = {"LD_PRELOAD": str(rig.programs / "disk-shim.so"), "JOBD_SHIM_SYNC_DELAY_US": "5000"}
    with rig.daemon() as daemon, rig.daemon(**slow_disk) as slowed:
        check_that_jobs_run(rig, daemon, values)
        times = interleave(
            11,
            {
                "xargs": lambda: rig.time(["/usr/bin/xargs", "-P2", "-n1", "/bin/true"], values),
                "jobd": lambda: run_batch(rig, daemon, values, "--", "/bin/true"),
                "limit": lambda: rig.time([str(rig.programs / "bench-spawn"), str(JOBS), "/bin/true", "1"]),
                "xargs sh": lambda: rig.time(["/usr/bin/xargs", "-P2", "-n1", "-d\\n", "/bin/sh", "-c"], commands),
                "jobd sh": lambda: run_batch(rig, daemon, commands),
                "slow sh": lambda: run_batch(rig, slowed, commands),
                "slow": lambda: run_batch(rig, slowed, values, "--", "/bin/true"),
            },
        )
    for measure, ours, theirs, must in [
        ("2,000 of /bin/true, rate against xargs", "jobd", "xargs", ">= 1.1"),
        ("  against the limit", "jobd", "limit", ""),
        ("  with 5 ms syncs, against without", "slow", "jobd", ">= 0.7"),
        ("2,000 shell commands, rate against xargs with sh -c", "jobd sh", "xargs sh", ">= 1.1"),
        ("  with 5 ms syncs, against without", "slow sh", "jobd sh", ">= 0.7"),
    ]:
        rig.report(measure, ratios(times[theirs], times[ours]), "x", must, milliseconds(times[ours], times[theirs]))


def peers(rig: Rig) -> None:
    count = 500  # task-spooler blocks near a thousand
    values = rig.lines("values", "{}", count)
    each = f"while read -r value; do %s /bin/true $value; done <{values}"

    def spooled() -> float:
        took = rig.shell(f"{each % 'tsp'}; tsp -w")
        until(lambda: int(rig.output("tsp | grep -c ' finished .* 0 '")) == count)
        rig.shell("tsp -C")
        return took

    contenders = {
        "xargs": lambda: rig.shell(f"xargs -P2 -n1 /bin/true <{values}"),
        "task-spooler": spooled,
        "GNU parallel": lambda: rig.shell(f"parallel --will-cite -j2 /bin/true <{values}"),
    }
    with task_spooler(rig):
        times = interleave(3, contenders)
    for name in list(contenders)[1:]:
        rig.report(f"{name}: 500 of /bin/true, rate against xargs", ratios(times["xargs"], times[name]))
    if shutil.which("pueue") and shutil.which("pueued"):
        pueue(rig)


def pueue(rig: Rig) -> None:
    count = 50  # 500 would take minutes
    values = rig.lines("values", "{}", count)
    queued = f"while read -r value; do pueue add -- /bin/true $value; done <{values}; pueue wait -q"
    checked = f'{queued} && [ "$(pueue status | grep -c Success)" = {count} ] && pueue clean'
    rig.shell("pueued -d && until pueue parallel 2 2>/dev/null; do sleep 0.1; done")
    try:
        times = interleave(
            3, {"xargs": partial(rig.shell, f"xargs -P2 -n1 /bin/true <{values}"), "pueue": partial(rig.shell, checked)}
        )
    finally:
        rig.shell("pueue shutdown")
    rig.report("pueue: 50 of /bin/true, rate against xargs", ratios(times["xargs"], times["pueue"]))


def latency(rig: Rig) -> None:
    stamps = rig.folder / "stamps"
    os.mkfifo(stamps)

    def submit(command: list[str], settle: Callable[[], object], until_start: bool) -> float:
        with open(os.open(stamps, os.O_RDWR)) as reader:
            took = rig.time([*command, str(rig.programs / "bench-stamp"), str(stamps)])
            took_to_start = float(reader.readline()) - rig.started
        settle()
        time.sleep(0.003)  # so that neither finds the other still at work
        return took_to_start if until_start else took

    def bare_sync(file: int) -> float:
        started = time.monotonic()
        os.pwrite(file, os.urandom(4096), 0)
        os.fdatasync(file)
        took = time.monotonic() - started
        time.sleep(0.003)
        return took

    with rig.daemon() as daemon, task_spooler(rig) as tsp, (daemon.folder / "synced").open("wb") as synced:
        for measure, until_start in ("One submit", False), ("From the submit's start to the job's", True):
            ours = partial(
                submit,
                rig.ctl(daemon, "submit", "--"),
                partial(rig.time, rig.ctl(daemon, "wait", "--all")),
                until_start,
            )
            theirs = partial(submit, [tsp], partial(rig.time, [tsp, "-w"]), until_start)
            times = interleave(280, {"jobd": ours, "tsp": theirs, "sync": partial(bare_sync, synced.fileno())})
            jobd, spooler, sync = (in_blocks(times[name]) for name in ("jobd", "tsp", "sync"))
            allowed = [sum(pair) for pair in zip(spooler, sync)]
            rig.report(
                f"{measure}, against tsp and a sync", ratios(jobd, allowed), "x", "<= 1.1", milliseconds(jobd, allowed)
            )
            rig.report("  against tsp alone", ratios(jobd, spooler), "x", "", milliseconds(jobd, spooler))


def capture(rig: Rig) -> None:
    producer, copy = "dd if=/dev/zero bs=64K count=16384 status=none", rig.folder / "copy"

    def warm_memory() -> None:
        """A virtual machine may give free memory back to its host within seconds, and pay dearly to touch it again."""
        rig.shell(f"dd if=/dev/zero of={copy} bs=1M count=1536 status=none; rm {copy}")

    def with_cat() -> float:
        warm_memory()
        took = rig.shell(f"{producer} | cat >{copy}")
        assert copy.stat().st_size == 1 << 30
        copy.unlink()
        return took

    def with_jobd(daemon: Daemon) -> float:
        warm_memory()
        started = time.monotonic()
        job = daemon.wait(daemon.submit(producer))
        took = time.monotonic() - started
        assert job["stdoutBytes"] == 1 << 30 and not job["outputTruncated"]
        daemon.call("clean")
        until(lambda: not os.listdir(daemon.state / "output"))
        return took

    with rig.daemon() as daemon:
        times = interleave(11, {"cat": with_cat, "jobd": partial(with_jobd, daemon)})
    detail = milliseconds(times["jobd"], times["cat"])
    rig.report("Capturing 1 GiB, rate against cat", ratios(times["cat"], times["jobd"]), "x", ">= 0.7", detail)


def compare_with_empty(rig: Rig, full: Daemon, what: str) -> None:
    with rig.daemon() as empty:
        empty.call("pool.pause")
        for words in ["submit", "true"], ["stats"], ["list", "--limit=100"]:
            # By the time of `list` the small daemon has a page of jobs too, so both print the same.
            timed = partial(rig.time, hides_stderr=words[0] == "list")  # it tells what it left out
            times = interleave(
                200, {name: partial(timed, rig.ctl(each, *words)) for name, each in [("full", full), ("empty", empty)]}
            )
            values = ratios(in_blocks(times["full"]), in_blocks(times["empty"]))
            rig.report(
                f"  {words[0]} with a million {what}, against few",
                values,
                "x",
                "<= 2",
                milliseconds(times["full"], times["empty"]),
            )


def compare_steering(rig: Rig, full: Daemon) -> None:
    with rig.daemon() as small:
        small.call("pool.pause")
        small.batch(["true"] * 100)
        chance = random.Random(1)

        def time_on(daemon: Daemon, count: int, verb: str, *rest: str) -> float:
            job = [] if verb == "queue" else [str(chance.randint(1, count))]
            return rig.time(rig.ctl(daemon, verb, *job, *rest), hides_stderr=verb == "queue")

        for words in ["first"], ["set", "--retries=1"], ["queue"]:
            on_full, on_small = partial(time_on, full, MILLION, *words), partial(time_on, small, 100, *words)
            times = interleave(200, {"full": on_full, "small": on_small})
            values = ratios(in_blocks(times["full"]), in_blocks(times["small"]))
            detail = milliseconds(times["full"], times["small"])
            rig.report(f"  {words[0]} with a million queued, against 100", values, "x", "<= 2", detail)


def scale(rig: Rig) -> None:
    million, tenth = rig.lines("million", "true {}", MILLION), rig.lines("tenth", "true {}", MILLION // 10)
    rows: dict[str, list[float]] = {name: [] for name in ["bare", "queue", "first", "last", "memory", "restart"]}
    for is_last in False, False, True:
        with rig.daemon() as daemon:
            rows["bare"].append(
                rig.time([str(rig.programs / "bench-inserts"), str(daemon.folder / "bare"), str(MILLION)])
            )
            daemon.call("pool.pause")
            rows["queue"].append(rig.time(rig.ctl(daemon, "batch"), million))
            assert daemon.stats()["queueSize"] == MILLION
            rows["memory"].append(proc_kib(daemon.pid, "VmRSS") / 1000)
            daemon.kill()
            started = time.monotonic()
            assert daemon.start().stats()["queueSize"] == MILLION
            rows["restart"].append(time.monotonic() - started)
            rows["last"].append(rig.time(rig.ctl(daemon, "batch"), tenth))
            with rig.daemon() as small:
                small.call("pool.pause")
                rows["first"].append([rig.time(rig.ctl(small, "batch"), tenth) for _ in range(2)][1])
            if is_last:
                report_scale(rig, rows)
                compare_with_empty(rig, daemon, "queued")
                if not os.environ.get("JOBD_RELEASE"):  # which has no such verbs
                    compare_steering(rig, daemon)
                daemon.config.write_text("[daemon]\nhistoryJobs = unbounded\n")
                daemon.call("reload")
                rig.time(rig.ctl(daemon, "cancel", "--all"))
                compare_with_empty(rig, daemon, "ended")


def report_scale(rig: Rig, rows: dict[str, list[float]]) -> None:
    queueing = ratios(rows["bare"], rows["queue"])
    rig.report(
        "Queueing a million, rate against bare inserts",
        queueing,
        "x",
        ">= 0.3",
        milliseconds(rows["queue"], rows["bare"]),
    )
    rig.report("  cost of a job at a million, against at 100,000", ratios(rows["last"], rows["first"]), "x", "<= 1.5")
    rig.report("  resident memory", rows["memory"], " MB", "<= 100")
    restart = ratios(rows["restart"], rows["queue"])
    rig.report(
        "  restart to first answer, against the time to queue", restart, "x", "<= 0.2", milliseconds(rows["restart"])
    )


def context_switches(pids: list[int]) -> int:
    tasks = [task for pid in pids for task in os.listdir(f"/proc/{pid}/task")]
    return sum(proc_kib(int(task), f"{kind}voluntary_ctxt_switches") for task in tasks for kind in ("", "non"))


def memory(rig: Rig) -> None:
    with rig.daemon() as daemon:
        rig.time(rig.ctl(daemon, "batch", "--print"), rig.lines("few", "echo {}", 20))
        time.sleep(1)
        ours = [daemon.pid, *children_of(daemon.pid)]
        before = context_switches(ours)
        time.sleep(10)
        rig.report("Idle: resident memory", [proc_kib(daemon.pid, "VmRSS") / 1000], " MB", "<= 10")
        rig.report("  wake-ups in 10 s", [context_switches(ours) - before], "", "<= 0")

    with rig.daemon("[pool default]\ntype = cached\n") as daemon, (rig.folder / "gate").open("w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        before = proc_kib(daemon.pid, "Pss", "smaps_rollup")
        jobs = daemon.batch([f"echo >>started; exec flock -s {gate.name} true"] * 1000)
        until(lambda: (daemon.folder / "started").exists() and (daemon.folder / "started").stat().st_size == 1000)
        total = sum(proc_kib(pid, "Pss", "smaps_rollup") for pid in [daemon.pid, *children_of(daemon.pid)])
        rig.report("1,000 running at once: proportional memory per job", [(total - before) / 1000], " KB", "<= 500")
        gate.close()
        assert daemon.call("wait", ids=jobs)["counts"]["succeeded"] == 1000


def schedules(rig: Rig) -> None:
    def cpu_for_firings(daemon: Daemon) -> float:
        before, completed = cpu_time(daemon.pid), daemon.stats()["completedTaskCount"]
        daemon.call("schedule.resume", name="often")
        time.sleep(0.7)
        daemon.call("schedule.pause", name="often")
        return float((cpu_time(daemon.pid) - before) / (daemon.stats()["completedTaskCount"] - completed))

    def config(count: int) -> str:
        rare = "".join(f"[schedule s{n}]\ncron = {n % 60} 0 29 2 *\ncommand = true\n" for n in range(count - 1))
        return rare + "[schedule often]\nfixedRate = 10ms\ncommand = true\n"

    with rig.daemon(config(10)) as few, rig.daemon(config(10000)) as many:
        for daemon in few, many:
            daemon.call("schedule.pause", name="often")
        times = interleave(5, {"few": partial(cpu_for_firings, few), "many": partial(cpu_for_firings, many)})
    detail = milliseconds(times["many"], times["few"])
    rig.report(
        "CPU time of a firing with 10,000 schedules, against 10",
        ratios(times["many"], times["few"]),
        "x",
        "<= 1.2",
        detail,
    )


GROUPS = [
    throughput,
    sweeps,
    peers,
    latency,
    capture,
    scale,
    memory,
    resources,
    stopping,
    bystander,
    schedules,
    monitoring,
    cluster,
]

if __name__ == "__main__":
    programs, release = Path(sys.argv[1]).resolve(), os.environ.get("JOBD_RELEASE")
    # Not under /tmp, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        bench = Rig(programs, Path(scratch))
        if release:
            print(f"{'':<62} {'The release':<24} {'This build':<24} Better by")
        for group in [group for group in GROUPS if group.__name__ in sys.argv[2:] or not sys.argv[2:]]:
            if not release:
                group(bench)
            elif group not in (peers, resources, bystander):  # the release has nothing to say to these
                bench.missed += compare(group, Path(release), programs, bench.folder)
    sys.exit(f"Missed: {'; '.join(bench.missed)}" if bench.missed else 0)
