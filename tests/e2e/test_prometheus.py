"""The alert rules and the dashboard, against Prometheus itself."""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlencode

import pytest
from harness import fetch, free_port, until
from support import ROOT, Gate, daemon_only, only_plain

pytestmark = [only_plain, daemon_only("the agent has no HTTP server")]
RULES = ROOT / "conf/alerts.yml"


def test_each_alert_fires_and_stays_quiet(idle):
    cases = ROOT / "tests/data/alerts.test.yml"
    assert subprocess.run(["promtool", "test", "rules", cases]).returncode == 0
    for alert in re.findall(r"alert: (\w+)", RULES.read_text()):
        assert re.search(rf"alertname: {alert}, exp_alerts: \[\]", cases.read_text())
        assert re.search(rf"alertname: {alert}\n +exp_alerts:\n", cases.read_text())


def dashboard_queries():
    panels = json.loads((ROOT / "conf/dashboard.json").read_text())["panels"]
    for query in (target["expr"] for panel in panels for target in panel.get("targets", [])):
        yield query.replace("$instance", ".*").replace("$pool", "default").replace("$__rate_interval", "1m")


@pytest.fixture
def node_exporter(cluster):
    """The port of a server with a cluster's metrics on nodes. All others must come from the daemon."""
    lines = cluster.add("alpha").daemon.ctl("--cluster", "stats", "--prometheus").stdout.splitlines(keepends=True)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(b"".join(line for line in lines if line.startswith(b"jobd_node_")))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.server_port
        server.shutdown()


def test_every_query_of_the_dashboard_returns_data_from_a_busy_daemon(idle, node_exporter):
    jobd = idle.start("[daemon]\nhttp = 127.0.0.1:0\n[pool default]\nsize = 2\n")
    gate = Gate(jobd)
    jobd.submit(gate.command)
    for name in "true", "false":
        jobd.call("schedule.add", name=name, fixedRate="200ms", command=name)
    target = {"job_name": "jobd", "static_configs": [{"targets": [f"127.0.0.1:{jobd.http_port()}"]}]}
    nodes = {"job_name": "node", "static_configs": [{"targets": [f"127.0.0.1:{node_exporter}"]}]}
    config = {"global": {"scrape_interval": "250ms"}, "rule_files": [str(RULES)], "scrape_configs": [target, nodes]}
    (jobd.folder / "prometheus.yml").write_text(json.dumps(config))
    port = free_port()
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}"]

    def values(query):
        try:
            answer = fetch(port, "/api/v1/query?" + urlencode({"query": query}))
        except ConnectionError:
            return []
        found = json.loads(answer.text)["data"]["result"] if answer.status != 503 else []
        return [float(each["value"][1]) for each in found if each["value"][1] != "NaN"]

    with subprocess.Popen(["prometheus", *options], cwd=jobd.folder) as server:
        try:
            until(lambda: values('up{job="jobd"}') == [1])
            queries = list(dashboard_queries())
            assert len(queries) > 15
            for query in queries:
                print(query)
                until(lambda: values(query))
            for metric in set(re.findall(r"jobd_\w+", RULES.read_text())):
                assert values(metric), metric
        finally:
            server.kill()
