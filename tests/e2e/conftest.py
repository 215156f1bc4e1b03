import os
import re
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))
pytest.register_assert_rewrite("harness", "support")

from cluster_harness import Node, Postgres  # noqa: E402
from cron_rig import Cron  # noqa: E402
from harness import Daemon  # noqa: E402
from only_node import OnlyNode  # noqa: E402
from receiver import Receiver  # noqa: E402
from support import PROGRAMS  # noqa: E402
from views import open_browser  # noqa: E402

# A shell ignores SIGINT for what it runs in the background, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    config.addinivalue_line("markers", "daemon_only(why): the test does not run on a cluster's socket too")


def pytest_generate_tests(metafunc):
    """A test that uses `idle` or `jobd` runs on both sockets, unless it says why not."""
    excuse = metafunc.definition.get_closest_marker("daemon_only")
    assert not excuse or excuse.args[0]
    if "idle" in metafunc.fixturenames and "cluster" not in metafunc.fixturenames and not excuse:
        metafunc.parametrize("idle", ["daemon", "on_cluster"], indirect=True)


@pytest.fixture
def own_daemon():
    """A daemon that has not been started, in a folder of its own. Any sanitizer's report fails the test."""
    folder = Path(tempfile.mkdtemp(prefix="jobd-"))
    reports = folder / "reports"
    reports.mkdir()
    for shared in folder, reports:
        shared.chmod(0o777)
    daemon = Daemon(PROGRAMS, folder)
    daemon.environment["ASAN_OPTIONS"] = f"log_path={reports}/asan:verify_asan_link_order=0:quarantine_size_mb=4"
    daemon.environment["UBSAN_OPTIONS"] = f"log_path={reports}/ubsan:print_stacktrace=1"
    daemon.environment["TSAN_OPTIONS"] = f"log_path={reports}/tsan:atexit_sleep_ms=0"
    try:
        yield daemon
        was_running = daemon.process and daemon.process.poll() is None
        daemon.close()
        found = [report.read_text() for report in reports.iterdir()]
        assert not any("SUMMARY" in text or "runtime error" in text for text in found), "\n".join(found)
        assert not was_running or daemon.process.returncode == 0
    finally:
        for report in reports.iterdir():
            print(report.read_text())
        if daemon.log.exists():
            print(daemon.log.read_text(errors="replace")[-4000:])
        if os.path.ismount(daemon.state):
            os.system(f"umount -l {daemon.state}")
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def idle(own_daemon, request):
    """A daemon that has not been started; the second time, with its agent as the only node of a cluster."""
    if getattr(request, "param", "daemon") == "daemon":
        yield own_daemon
        return
    with closing(Cluster(request.getfixturevalue("postgres"), own_daemon, request.getfixturevalue("template"))) as one:
        one.nodes.append(OnlyNode(own_daemon, one))
        yield one.nodes[0]


@pytest.fixture
def jobd(idle):
    return idle.start("[pool default]\nsize = 2\n")


@pytest.fixture(scope="session")
def postgres():
    # No test cuts the power, so the syncs would only take time.
    with closing(Postgres(settings="-c fsync=off")) as server:
        yield server


@pytest.fixture(scope="session")
def template(postgres, tmp_path_factory):
    """The name of a database that has the tables already, which saves a good part of a short test's time."""
    conninfo = postgres.create_database()
    with closing(Node(Daemon(PROGRAMS, tmp_path_factory.mktemp("t")), "maker", conninfo)) as maker:
        maker.start()
    return conninfo.split("dbname=")[1]


class Cluster:
    def __init__(self, postgres, first_daemon, template="template1"):
        self.postgres, self.first_daemon = postgres, first_daemon
        self.conninfo = postgres.create_database(f"TEMPLATE {template}")
        self.folder = first_daemon.folder
        self.nodes = []

    def sql(self, script):
        return self.postgres.sql(self.conninfo, script)

    def set_lease(self, seconds, *nodes):
        """As the other nodes see it. A short one lapses on a busy machine, so it is only for while a node is away."""
        names = ", ".join(f"'{node.name}'" for node in nodes)
        self.sql(f"UPDATE jobd.nodes SET lease = '{seconds} s' WHERE name IN ({names})")

    def node_beside(self, daemon, name, options=("--allow-root",)):
        self.nodes.append(Node(daemon, name, self.conninfo, *options))
        return self.nodes[-1]

    def join(self, daemon, name):
        return self.node_beside(daemon, name).join()

    def prepare(self, name, *options, size=2, allows_root=True):
        """A node whose daemon runs, and whose agent has yet to start."""
        (self.folder / name).mkdir()
        (self.folder / name).chmod(0o777)
        daemon = Daemon(PROGRAMS, self.folder / name)
        daemon.environment = self.first_daemon.environment
        node = self.node_beside(daemon, name, ["--allow-root"] * allows_root + list(options))
        daemon.start(f"[daemon]\nsocketGroup = nogroup\n[pool default]\nsize = {size}\n")
        return node

    def add(self, name, *options, **settings):
        return self.prepare(name, *options, **settings).join()

    def close(self):
        with ExitStack() as endings:
            for node in self.nodes:
                if node.daemon is not self.first_daemon:
                    endings.callback(node.daemon.close)
                endings.callback(node.close)
                print(node.log.read_text(errors="replace")[-3000:] if node.log.exists() else "")
        print("".join(re.findall(r"(?s)ERROR: .*?STATEMENT", (self.postgres.folder / "log").read_text())[-1:]))
        if not self.postgres.is_running():
            self.postgres.start()
        self.postgres.drop_database(self.conninfo)


@pytest.fixture
def cluster(own_daemon, postgres):
    """An empty database, with no node yet."""
    with closing(Cluster(postgres, own_daemon)) as empty:
        yield empty


@pytest.fixture
def connect_as(idle):
    """Connects to root's daemon as another user, in the group `users` unless another is given."""
    with ExitStack() as connections:
        yield lambda uid, *gid: connections.enter_context(idle.connect_as(uid, *gid))


@pytest.fixture
def cron(idle):
    return Cron(idle)


@pytest.fixture
def receiver():
    with closing(Receiver()) as server:
        yield server


@pytest.fixture
def url(jobd):
    with jobd.web() as address:
        yield address


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("home")) as opened:
        yield opened


@pytest.fixture
def page(browser, url):
    browser.set_window_size(1200, 900)
    browser.get(url)
    browser.shows("poolSize")
    yield browser
    print(browser.text())
    browser.get("about:blank")
    assert browser.complaints() == []
