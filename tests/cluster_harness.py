"""Drives a private PostgreSQL, and nodes on it. Shared by the tests and the benchmark."""

import os
import shutil
import signal
import subprocess
import tempfile
from itertools import count
from pathlib import Path
from typing import Any

from harness import Daemon, Json, until

BINARIES = Path(
    os.environ.get("POSTGRES_PROGRAMS")
    or max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: int(path.parent.name))
)


class Postgres:
    """It listens only on a socket in its own folder."""

    def __init__(self, parent: str | None = None, settings: str = "") -> None:
        self.settings = settings
        self.folder = Path(tempfile.mkdtemp(prefix="jobd-pg-", dir=parent))
        self.numbers = count(1)
        # The server refuses to run as root.
        self.user: Json = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        if self.user:
            os.chown(self.folder, 65534, 65534)
        self.run("initdb", "--no-sync", "--auth=trust", "--username=jobd", "--encoding=UTF8", "--locale=C", "data")
        self.start()

    def run(self, program: str, *words: str) -> str:
        command = [str(BINARIES / program), *words]
        return str(subprocess.check_output(command, cwd=self.folder, env={"LC_ALL": "C"}, text=True, **self.user))

    def start(self) -> None:
        options = f"-c listen_addresses= -k {self.folder} {self.settings}"
        self.run("pg_ctl", "start", "--wait", "-D", "data", "-l", "log", "-o", options)

    def stop(self) -> None:
        self.run("pg_ctl", "stop", "--wait", "-D", "data", "-m", "immediate")

    def is_running(self) -> bool:
        return (self.folder / "data/postmaster.pid").exists()

    def close(self) -> None:
        if self.is_running():
            self.stop()
        shutil.rmtree(self.folder)

    def sql(self, conninfo: str, script: str) -> str:
        return self.run("psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-d", conninfo, "-c", script).strip()

    def drop_database(self, conninfo: str) -> None:
        server, name = conninfo.split(" dbname=")
        self.sql(f"{server} dbname=postgres", f"DROP DATABASE {name} WITH (FORCE)")

    def create_database(self, options: str = "") -> str:
        """Returns its connection string."""
        name, server = f"queue{next(self.numbers)}", f"host={self.folder} user=jobd"
        self.sql(f"{server} dbname=postgres", f"CREATE DATABASE {name} {options}")
        return f"{server} dbname={name}"


class Node(Daemon):
    """A jobd-cluster, to be used as a daemon is, and in `daemon` the jobd beside it."""

    def __init__(self, daemon: Daemon, name: str, conninfo: str, *options: str) -> None:
        super().__init__(daemon.programs, daemon.folder)
        self.daemon, self.name, self.conninfo, self.options = daemon, name, conninfo, options
        self.socket = self.folder / "cluster.sock"
        self.log = self.folder / "cluster.log"
        self.environment = daemon.environment

    def command(self) -> list[str]:
        options = {"database": self.conninfo, "node": self.name, "daemon-socket": self.daemon.socket}
        return [
            str(self.programs / "jobd-cluster"),
            *(f"--{key}={value}" for key, value in options.items()),
            *self.options,
        ]

    def about(self, name: str | None = None) -> Json:
        return next((node for node in self.call("node.list")["nodes"] if node["name"] == (name or self.name)), {})

    def join(self) -> "Node":
        self.start()
        until(lambda: bool(self.about().get("pools")))
        return self

    def set_pool(self, pool: str = "default", **settings: Any) -> None:
        self.daemon.set_pool(pool, **settings)
        size = self.daemon.stats(pool)["maximumPoolSize"]
        until(lambda: bool(self.about()["pools"].get(pool, {}).get("maximumPoolSize") == size))

    def close(self) -> None:
        """Ends only the agent."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            status = self.stop()
            assert status == 0, f"jobd-cluster exited with {status}"
