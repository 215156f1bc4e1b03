"""The JDK's recorded behaviour, replayed over the socket."""

import json

import pytest
from harness import until
from support import ROOT, Gate, daemon_only

pytestmark = daemon_only("the shared queue has no limit and no policy")

TRACES = [json.loads(line) for line in (ROOT / "tests/data/executor-traces.jsonl").read_text().splitlines()]


class Replay:
    def __init__(self, daemon):
        self.daemon = daemon
        self.ids = {}
        self.gates = {}

    def submit(self, step):
        gate = self.gates[step["job"]] = Gate(self.daemon, f"gate{step['job']}")
        reply = self.daemon.ask("submit", command=gate.command, pool="p")
        assert (reply.get("outcome") or reply["error"]["code"]) == step["outcome"]
        self.ids[step["job"]] = reply.get("id")

    def expire(self, step):
        self.daemon.set_pool("p", keepAliveTime="3ms")
        until(lambda: self.daemon.stats("p")["poolSize"] <= step["stats"]["poolSize"])
        self.daemon.set_pool("p", keepAliveTime="1h")

    def play(self, step):
        actions = {
            "submit": lambda: self.submit(step),
            "expire": lambda: self.expire(step),
            "finish": lambda: (self.gates[step["job"]].open(), self.daemon.wait(self.ids[step["job"]])),
            "cancel": lambda: self.daemon.call("cancel", id=self.ids[step["job"]]),
            "set": lambda: self.daemon.set_pool("p", **step["settings"]),
            "prestart": lambda: self.daemon.call("pool.prestart", pool="p"),
            "shutdown": lambda: self.daemon.call("pool.shutdown", pool="p"),
            "shutdownNow": lambda: self.shutdown_now(),
        }
        actions[step["do"]]()

    def shutdown_now(self):
        running, queued = self.daemon.ids(state="running"), self.daemon.ids(state="queued")
        assert self.daemon.call("pool.shutdown", pool="p", now=True)["cancelled"] == queued
        assert all(self.daemon.wait(job)["state"] == "cancelled" for job in running)

    def check(self, step):
        """With no time to settle: the figures are right as soon as the step has been answered."""
        stats = self.daemon.stats("p")
        assert {name: stats[name] for name in step["stats"]} == step["stats"], step
        assert self.daemon.ids(state="running") == sorted(self.ids[job] for job in step["running"]), step
        assert self.daemon.ids(state="queued") == [self.ids[job] for job in step["queued"]], step


@pytest.mark.parametrize("trace", TRACES, ids=lambda trace: f"seed{trace['seed']}")
def test_pool_matches_the_jdk_after_every_step(jobd, trace):
    jobd.set_pool("p", **trace["pool"])
    replay = Replay(jobd)
    for step in trace["steps"]:
        replay.play(step)
        replay.check(step)
