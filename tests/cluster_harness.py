"""Drives a private PostgreSQL, and nodes on it. Shared by the tests and the benchmark."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from harness import Daemon, Json, children_of, free_port, kill, until

BINARIES = Path(
    os.environ.get("POSTGRES_PROGRAMS")
    or max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: int(path.parent.name))
)


class Postgres:
    """It listens on a socket in its own folder, and on the loopback address only if it is given a port."""

    def __init__(
        self, parent: str | None = None, settings: str = "", port: int | None = None, primary: "Postgres | None" = None
    ) -> None:
        self.settings, self.port = settings, port
        self.folder = Path(tempfile.mkdtemp(prefix="jobd-pg-", dir=parent))
        self.server = f"host={self.folder} user=jobd" + (f" port={port}" if port else "")
        self.numbers = count(1)
        # The server refuses to run as root.
        self.user: Json = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        if self.user:
            os.chown(self.folder, 65534, 65534)
        if primary:
            self.run("pg_basebackup", "--no-sync", "--checkpoint=fast", "-R", "-d", primary.server, "-D", "data")
        else:
            self.run("initdb", "--no-sync", "--auth=trust", "--username=jobd", "--encoding=UTF8", "--locale=C", "data")
        self.start()

    def run(self, program: str, *words: str) -> str:
        command = [str(BINARIES / program), *words]
        return str(subprocess.check_output(command, cwd=self.folder, env={"LC_ALL": "C"}, text=True, **self.user))

    def start(self) -> None:
        addresses = f"127.0.0.1 -p {self.port}" if self.port else ""
        options = f"-c listen_addresses={addresses} -k {self.folder} {self.settings}"
        self.run("pg_ctl", "start", "--wait", "-D", "data", "-l", "log", "-o", options)

    def stop(self) -> None:
        self.run("pg_ctl", "stop", "--wait", "-D", "data", "-m", "immediate")

    @contextmanager
    def frozen(self) -> Iterator[None]:
        postmaster = int((self.folder / "data/postmaster.pid").read_text().split()[0])
        with ExitStack() as thaws:
            # The postmaster first, so that it has no new child after they have been listed.
            kill(postmaster, signal.SIGSTOP)
            thaws.callback(kill, postmaster, signal.SIGCONT)
            for child in children_of(postmaster):
                kill(child, signal.SIGSTOP)
                thaws.callback(kill, child, signal.SIGCONT)
            yield

    def is_running(self) -> bool:
        return (self.folder / "data/postmaster.pid").exists()

    def close(self) -> None:
        if self.is_running():
            self.stop()
        shutil.rmtree(self.folder)

    def sql(self, conninfo: str, script: str) -> str:
        return self.run("psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-d", conninfo, "-c", script).strip()

    def configure(self, **settings: str) -> None:
        for name, value in settings.items():
            self.sql(f"{self.server} dbname=postgres", f"ALTER SYSTEM SET {name} = '{value}'")
        self.sql(f"{self.server} dbname=postgres", "SELECT pg_reload_conf()")

    def drop_database(self, conninfo: str) -> None:
        server, name = conninfo.split(" dbname=")
        self.sql(f"{server} dbname=postgres", f"DROP DATABASE {name} WITH (FORCE)")

    def create_database(self, options: str = "") -> str:
        """Returns its connection string."""
        name = f"queue{next(self.numbers)}"
        self.sql(f"{self.server} dbname=postgres", f"CREATE DATABASE {name} {options}")
        return f"{self.server} dbname={name}"


class ReplicatedPostgres:
    """A primary and its synchronous standby. `conninfo` names both, and they take it only with TLS and a password."""

    def __init__(self, settings: str = "") -> None:
        with ExitStack() as servers:
            self.primary = servers.enter_context(closing(Postgres(settings=settings, port=free_port())))
            folder, local, password = self.primary.folder, f"{self.primary.server} dbname=postgres", secrets.token_hex()
            (folder / "data/pg_hba.conf").write_text(
                "local all,replication all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n"
            )
            (folder / "pgpass").touch(0o600)
            (folder / "pgpass").write_text(f"*:*:*:jobd:{password}\n")
            self.primary.sql(local, f"ALTER ROLE jobd PASSWORD '{password}'")
            self._make_certificates()
            self.primary.configure(ssl="on", synchronous_standby_names="*")
            self.standby = servers.enter_context(closing(Postgres(None, settings, free_port(), self.primary)))
            until(lambda: self.primary.sql(local, "SELECT sync_state FROM pg_stat_replication") == "sync")
            self.servers = servers.pop_all()
        # With hostaddr the names are checked against the certificate, and never looked up.
        self.conninfo = (
            f"host=db1.test,db2.test hostaddr=127.0.0.1,127.0.0.1 port={self.primary.port},{self.standby.port}"
            f" dbname=postgres user=jobd passfile={folder}/pgpass sslmode=verify-full sslrootcert={folder}/ca.crt"
        )

    def _make_certificates(self) -> None:
        request = "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
        for options in (
            "-subj /CN=authority -keyout ca.key -out ca.crt",
            "-subj /CN=database -keyout data/server.key -out data/server.crt -CA ca.crt -CAkey ca.key"
            " -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:db1.test,DNS:db2.test",
        ):
            command = f"{request} {options}".split()
            subprocess.run(command, cwd=self.primary.folder, check=True, capture_output=True, **self.primary.user)

    def fail_over(self) -> None:
        self.primary.stop()
        self.standby.run("pg_ctl", "promote", "--wait", "-D", "data")
        # It has the primary's settings, and no standby of its own.
        self.standby.configure(synchronous_standby_names="")

    def close(self) -> None:
        self.servers.close()


class Node(Daemon):
    """A jobd-cluster, to be used as a daemon is, and in `daemon` the jobd beside it."""

    is_cluster = True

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

    def has_no_steps_left(self) -> bool:
        """Of what follows from requests and results, in the whole cluster."""
        script = "SET search_path = jobd; SELECT has_work()"
        return subprocess.check_output([BINARIES / "psql", "-XAtq", "-d", self.conninfo, "-c", script]) == b"f\n"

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
