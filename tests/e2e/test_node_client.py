"""How jobctl shows a cluster's replies. A stand-in for the agent gives them, so that they can be any machine's."""

import json
import signal
import socketserver
import threading

import pytest
from harness import until
from support import Gate, Terminal, daemon_only

pytestmark = daemon_only("it stands in for the agent")

GIB = 2**30
ALPHA = {
    "name": "alpha",
    "live": True,
    "draining": False,
    "claims": 2,
    "lastHeartbeatAt": "2020-01-01T00:00:00Z",
    "version": "0.2.0",
    "labels": ["gpu=a100", "rack=3"],
    "resources": {
        "cpus": {"total": 64, "inUse": 2.5},
        "gpus": {"total": 2, "inUse": 1, "devices": ["0", "1"]},
        "memory": {"total": 512 * GIB, "inUse": 0},
        "seats": {"total": 0, "inUse": 0},
    },
    "pools": {"default": {"activeCount": 2, "maximumPoolSize": 2, "runState": "RUNNING"}},
}
DRAINING = ALPHA | {"draining": True}


class StandIn(socketserver.ThreadingUnixStreamServer):
    """Answers an op with its next reply in `replies`, and with the last for ever. Others go to the daemon."""

    daemon_threads = True

    def __init__(self, daemon):
        super().__init__(str(daemon.folder / "cluster.sock"), None)
        self.daemon, self.replies = daemon, {}

    def finish_request(self, client, _):
        with self.daemon.connect() as behind, client.makefile("rb") as lines:
            for request in map(json.loads, lines):
                replies = self.replies.get(request["op"])
                reply = (replies.pop(0) if replies[1:] else replies[0]) if replies else behind.ask(**request)
                client.sendall(json.dumps({"ok": True, **reply}).encode() + b"\n")

    def ctl(self, *words):
        result = self.daemon.ctl("--cluster", *words)
        return result.returncode, result.stdout.decode(), result.stderr.decode()

    def run_on_each(self, **commands):
        ids = self.daemon.batch(commands.values())
        self.replies["submit"] = [{"outcome": "accepted", "id": ids[0], "ids": ids, "nodes": list(commands)}]
        return ids


@pytest.fixture
def agent(jobd):
    with StandIn(jobd) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.parametrize("columns", [80, 120, 160])
def test_the_list_of_nodes_fits_a_terminal(agent, columns):
    agent.replies["node.list"] = [{"nodes": [ALPHA, {"name": "old", "live": False, "claims": 0}]}]
    shown = Terminal(agent.daemon, "--cluster", "node", "list", columns=columns, env={"NO_COLOR": "1"}).read_until()
    print(shown)
    _, alpha, old = rows(shown)
    assert max(map(len, shown.splitlines())) <= columns
    assert alpha.startswith("alpha live 2 ") and alpha.endswith(" default 2/2") and old.startswith("old gone 0")
    assert "gpu=a100 rack=3 cpus 2.5/64, gpus 1/2" in alpha
    assert columns == 80 or "ago 0.2.0 gpu" in alpha and ", memory 0/512GiB default" in alpha


@pytest.mark.parametrize(
    "nodes, status, complaint",
    [
        ([{"name": "other", "claims": 5}, DRAINING | {"claims": 0}], 0, "waiting for 2 jobs on node alpha"),
        ([ALPHA], 1, "node alpha was resumed"),
        ([], 1, "node alpha was removed"),
        ([DRAINING | {"live": False, "claims": 0}], 1, "node alpha is gone"),
    ],
)
def test_drain_waits_for_the_last_job(agent, nodes, status, complaint):
    agent.replies["node.drain"] = [{"node": "alpha"}]
    agent.replies["node.list"] = [{"nodes": [DRAINING]}, {"nodes": [DRAINING]}, {"nodes": nodes}]
    assert agent.ctl("node", "drain") == (0, "", "") and len(agent.replies["node.list"]) == 3
    result = agent.ctl("node", "drain", "--wait")
    assert result[0] == status and complaint in result[2] and len(agent.replies["node.list"]) == 1


def test_run_shows_each_nodes_output_in_order_and_exits_with_the_first_failure(agent):
    agent.run_on_each(a="seq 2", b="printf open; echo oops >&2; exit 3", c="echo last; exit 4")
    assert agent.ctl("submit", "--each-node", "true") == (0, "1\n2\n3\n", "")
    status, out, err = agent.ctl("run", "--each-node", "true")
    assert (status, out) == (3, "a: 1\na: 2\nb: open\nc: last\n")
    assert err.splitlines() == [
        "b: oops",
        "jobctl: b: job 2 ended as failed with exit code 3",
        "jobctl: c: job 3 ended as failed with exit code 4",
    ]
    status, _, err = agent.ctl("batch", "--each-node", "--", "echo", ":::", "1")
    assert status == 2 and "--each-node is for submit" in err and "--each-node" not in agent.ctl("batch", "--help")[1]


def test_an_interruption_cancels_the_job_on_each_node(agent):
    gate = Gate(agent.daemon)
    ids = agent.run_on_each(**dict.fromkeys("abc", f"echo up; {gate.command}"))
    until(lambda: agent.daemon.states(*ids) == ["running", "running", "queued"])
    with agent.daemon.spawn_ctl("--cluster", "run", "--each-node", "true") as process:
        assert process.stdout.readline() == b"a: up\n"
        process.send_signal(signal.SIGINT)
        assert b"c: job 3 ended as cancelled" in process.communicate()[1] and process.returncode == 125
    assert agent.daemon.states(*ids) == ["cancelled"] * 3


def test_resources_are_shown_by_node(agent):
    counted = {"enabled": False, "reason": "no cgroup"}
    gpus = {"total": 2, "inUse": 1, "devices": ["0", "1"], "jobs": [{"id": 7, "amount": 1, "devices": ["1"]}]}
    nodes = {
        "b": {"resources": {"cpus": {"total": 4, "inUse": 0, "jobs": []}}, "containment": counted},
        "c": {"resources": {}, "containment": {"enabled": True, "reason": None}},
        "alpha": {"resources": {"gpus": gpus}, "containment": counted},
    }
    agent.replies["resources"] = [{"resources": {}, "nodes": nodes}, {"resources": {}, "nodes": {}}]
    assert rows(agent.ctl("resources")[1]) == [
        *["NODE RESOURCE TOTAL IN USE DEVICES JOBS", "alpha gpus 2 1 0,1 job 7: 1 on 1", "b cpus 4 0"],
        *["", "alpha, b: Needs are only counted, not enforced: no cgroup.", "", "c: Jobs are held to their memory."],
    ]
    assert agent.ctl("resources") == (0, "", "jobctl: no node is live\n")


def test_queue_and_show_tell_where_a_job_runs_or_may_run(agent):
    running = {"id": 1, "state": "running", "node": "alpha", "on": ["gpu=a100", "rack=3"], "command": "train"}
    queued = running | {"id": 2, "state": "queued"}
    agent.replies |= {"queue": [{"jobs": [running, queued]}], "get": [{"job": queued}], "show": [{"job": queued}]}
    assert rows(agent.ctl("queue")[1])[1:] == ["1 running alpha train", "2 queued gpu=a100 rack=3 train"]
    assert "on gpu=a100, rack=3" in rows(agent.ctl("show", "2")[1])
