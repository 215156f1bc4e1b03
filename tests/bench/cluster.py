"""A cluster, on a private PostgreSQL with its default settings."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from bench.rig import MILLION, Rig, interleave, milliseconds, ratios
from cluster_harness import Node, Postgres
from harness import Daemon

CLAIMS = 200
# As a node makes them, each in a transaction of its own.
CLAIM = "SELECT cardinality(claims) FROM claim_jobs('default', 1, ARRAY['{}'], 'bench', 'bench');\n"
SESSION = (Path(__file__).parents[2] / "daemon/cluster/sql/session.sql").read_text()


@contextmanager
def nodes(rig: Rig, postgres: Postgres, count: int) -> Iterator[list[Node]]:
    conninfo = postgres.create_database()
    with ExitStack() as stack:
        daemons = [stack.enter_context(rig.daemon()) for _ in range(count)]
        agents = [Node(daemon, f"node{n}", conninfo, "--allow-root") for n, daemon in enumerate(daemons)]
        yield [stack.enter_context(closing(agent)).join() for agent in agents]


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


def claims(rig: Rig, postgres: Postgres) -> None:
    def fill(node: Node, count: int) -> float:
        return rig.time(rig.ctl(node, "batch"), rig.lines("jobs", "true {}", count))

    def time_per_claim(node: Node) -> float:
        fill(node, CLAIMS)
        script = postgres.folder / "claims.sql"
        script.write_text(SESSION + CLAIM.format(node.call("list", limit=1)["jobs"][0]["user"]) * CLAIMS)
        started = time.monotonic()
        assert postgres.run("psql", "-XAtq", "-d", node.conninfo, "-f", str(script)) == "1\n" * CLAIMS
        return (time.monotonic() - started) / CLAIMS

    with nodes(rig, postgres, 1) as (full,), nodes(rig, postgres, 1) as (few,):
        for node in full, few:
            node.call("node.drain")
        fill(few, 1000)
        rig.report("  queueing a million", [MILLION / fill(full, MILLION) / 1000], "k/s")
        times = interleave(5, {"full": partial(time_per_claim, full), "few": partial(time_per_claim, few)})
    detail = milliseconds(times["full"], times["few"])
    rig.report(
        "  a claim with a million queued, against a thousand", ratios(times["full"], times["few"]), "x", "<= 2", detail
    )


def cluster(rig: Rig) -> None:
    with closing(Postgres("/var/tmp")) as postgres:
        for measure in growth, no_ops, claims:
            measure(rig, postgres)
