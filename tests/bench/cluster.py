"""A cluster, on a private PostgreSQL with its default settings."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from bench.bystander import Scenario, cancel_of_a_set, fill, many_parents, report_longest_submit, update_of_a_set
from bench.rig import MILLION, TWO_WORKERS, Rig, interleave, milliseconds, ratios
from cluster_harness import Node, Postgres
from harness import Daemon, Json, until

CLAIMS = 200
LARGE = 100000
# Options of `jobctl batch`, for jobs that the small node of `blocked_queue` cannot take.
OBSTACLES = [["--on=size=large"], ["--cpus=8"], ["--lock=held"], ["--batch=limited", "-j1"]]


@contextmanager
def node_of(rig: Rig, conninfo: str, name: str, config: str, *options: str) -> Iterator[Node]:
    with rig.daemon(config) as daemon, closing(Node(daemon, name, conninfo, "--allow-root", *options)) as node:
        yield node.join()


@contextmanager
def nodes(rig: Rig, postgres: Postgres, count: int, config: str = TWO_WORKERS) -> Iterator[list[Node]]:
    conninfo = postgres.create_database()
    with ExitStack() as stack:
        # So that no vacuum of its tables runs beside a later measure.
        stack.callback(postgres.drop_database, conninfo)
        yield [stack.enter_context(node_of(rig, conninfo, f"node{n}", config)) for n in range(count)]


def time_per_job(rig: Rig, target: Daemon, count: int, value: str, program: str) -> float:
    return rig.time(rig.ctl(target, "batch", "--wait", "--", program), rig.lines("values", value, count)) / count


def growth(rig: Rig, postgres: Postgres) -> None:
    with nodes(rig, postgres, 1) as one, nodes(rig, postgres, 8) as eight:
        sleeps = {
            str(len(each)): partial(time_per_job, rig, each[0], 60 * len(each), "0.1", "/bin/sleep")
            for each in (one, eight)
        }
        times = interleave(3, sleeps)
    detail = milliseconds(times["8"], times["1"]) + " a job"
    rig.report(
        "Cluster: sleep 0.1 on eight nodes, rate against one", ratios(times["1"], times["8"]), "x", ">= 7", detail
    )


def no_ops(rig: Rig, postgres: Postgres) -> None:
    with nodes(rig, postgres, 1) as (node,), rig.daemon() as alone:
        targets = {"node": node, "alone": alone}
        times = interleave(
            5, {name: partial(time_per_job, rig, each, 2000, "{}", "/bin/true") for name, each in targets.items()}
        )
    detail = milliseconds(times["node"], times["alone"]) + " a job"
    rig.report(
        "  /bin/true on one node, rate against its daemon alone",
        ratios(times["alone"], times["node"]),
        "x",
        ">= 0.3",
        detail,
    )


@contextmanager
def blocked_queue(rig: Rig, postgres: Postgres) -> Iterator[Node]:
    """A small node of one worker, beside a large one that holds a lock and a batch's only place, and takes no more."""
    conninfo, config = postgres.create_database(), "[resources]\ncpus = {}\n[pool default]\nsize = {}\n"
    with node_of(rig, conninfo, "large", config.format(16, 2), "--label=size=large") as large:
        holders = [large.submit("exec sleep 1d", locks=["held"])]
        holders += large.call("batch", batch="limited", maxRunning=1, jobs=[{"command": "exec sleep 1d"}])["ids"]
        until(lambda: large.states(*holders) == ["running"] * 2)
        large.call("node.drain")
        with node_of(rig, conninfo, "small", config.format(2, 1), "--label=size=small") as small:
            yield small
    postgres.drop_database(conninfo)


def claims(rig: Rig, postgres: Postgres) -> None:
    def queue(node: Node, count: int) -> float:
        jobs = rig.lines("jobs", "true {}", count // len(OBSTACLES))
        return sum(rig.time(rig.ctl(node, "batch", *options), jobs, hides_stderr=True) for options in OBSTACLES)

    def time_per_claim(node: Node) -> float:
        """Jobs with needs are not claimed ahead, so each takes a claim of its own, from behind all the others."""
        command = rig.ctl(node, "batch", "--wait", "--cpus=1", "--", "/bin/true")
        return rig.time(command, rig.lines("values", "{}", CLAIMS)) / CLAIMS

    with blocked_queue(rig, postgres) as full, blocked_queue(rig, postgres) as few:
        queue(few, 1000)
        rig.report("  queueing a million", [MILLION / queue(full, MILLION) / 1000], "k/s")
        times = interleave(5, {"full": partial(time_per_claim, full), "few": partial(time_per_claim, few)})
        assert (full.stats()["queueSize"], few.stats()["queueSize"]) == (MILLION, 1000)
    detail = milliseconds(times["full"], times["few"]) + " a job"
    measure = "  a claim behind a million it cannot take, against a thousand"
    rig.report(measure, ratios(times["full"], times["few"]), "x", "<= 2", detail)


def queued_set(node: Daemon) -> Json:
    node.call("pool.pause")
    ids = fill(node, LARGE)
    return {"ids": [[ids[0], ids[-1]]]}


def plain_batch(node: Daemon, _: ExitStack) -> Iterator[None]:
    """a batch of 100,000"""
    node.call("pool.pause")
    yield
    assert all(node.call("batch", jobs=[{}] * LARGE, defaults={"argv": ["/bin/true"]})["ids"])


def batch_with_keys(node: Daemon, _: ExitStack) -> Iterator[None]:
    """a batch of 20,000 with `key` and `after`"""
    node.call("pool.pause")
    defaults = {"argv": ["/bin/true"], "after": [node.submit("true")]}
    yield
    assert all(node.call("batch", jobs=[{"key": str(n)} for n in range(LARGE // 5)], defaults=defaults)["ids"])


def many_lanes(node: Daemon, _: ExitStack) -> Iterator[None]:
    """20 starts among 5,000 jobs whose needs all differ"""
    node.call("pool.pause")
    ids = node.call(
        "batch", jobs=[{"needs": {"memory": 2**24 + n}} for n in range(5000)], defaults={"argv": ["true"]}
    )
    yield
    node.call("pool.resume")
    assert node.wait(ids["ids"][19])["state"] == "succeeded"


def retry_of_a_set(node: Daemon, _: ExitStack) -> Iterator[None]:
    """`retry` of 100,000"""
    jobs = queued_set(node)
    node.call("cancel", **jobs)
    yield
    assert node.call("retry", **jobs)["retried"] == jobs["ids"]


def first_of_a_set(node: Daemon, _: ExitStack) -> Iterator[None]:
    """`first` of 100,000"""
    jobs = queued_set(node)
    yield
    assert node.call("first", **jobs)["moved"] == jobs["ids"]


def pause_of_a_set(node: Daemon, _: ExitStack) -> Iterator[None]:
    """`pause` of 100,000"""
    jobs = queued_set(node)
    yield
    assert node.call("pause", **jobs)["paused"] == jobs["ids"]


def end_of_a_parent(node: Daemon, _: ExitStack) -> Iterator[None]:
    """the end of a job with 100,000 dependants"""
    node.call("pool.pause")
    node.call("pool.pause", pool="parent")
    fill(node, LARGE, after=[node.submit("true", pool="parent")])
    yield
    node.call("pool.resume", pool="parent")
    until(lambda: bool(node.stats()["queueSize"] == LARGE))


def clean_of_a_set(node: Daemon, _: ExitStack) -> Iterator[None]:
    """`clean` of 100,000"""
    node.call("cancel", **queued_set(node))
    yield
    assert node.call("clean")["removed"] == LARGE


LARGE_REQUESTS: list[Scenario] = [
    plain_batch,
    batch_with_keys,
    many_parents,
    many_lanes,
    cancel_of_a_set,
    retry_of_a_set,
    update_of_a_set,
    first_of_a_set,
    pause_of_a_set,
    end_of_a_parent,
    clean_of_a_set,
]


def submit_beside(rig: Rig, postgres: Postgres, scenario: Scenario) -> None:
    with nodes(rig, postgres, 2, TWO_WORKERS + "[pool bystander]\n[pool parent]\n") as (a, b), ExitStack() as stack:
        report_longest_submit(rig, f"    {scenario.__doc__}", b, scenario(a, stack))


def large_requests(rig: Rig, postgres: Postgres) -> None:
    print("  another node's longest submit, against its idle time, during", flush=True)
    for scenario in LARGE_REQUESTS:
        submit_beside(rig, postgres, scenario)


def cluster(rig: Rig) -> None:
    with closing(Postgres("/var/tmp")) as postgres:
        for measure in growth, no_ops, claims, large_requests:
            measure(rig, postgres)
