"""Drives a real daemon in a private folder. Shared by the tests, the soak and the benchmark."""

import base64
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Json = dict[str, Any]
PATIENCE = float(os.environ.get("TEST_PATIENCE", 60))
USERS_GROUP = 100
UNFINISHED = ("waiting", "queued", "running")


def until(condition: Callable[[], T], patience: float = PATIENCE) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + patience
    pause = 0.001
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"not true within {patience} s: {condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.03)
    return value


def process_fields(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the state on; none for a process that is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return []


def is_alive(pid: int) -> bool:
    return process_fields(pid)[:1] not in ([], ["Z"], ["X"])


def children_of(parent: int) -> list[int]:
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [pid for pid in pids if process_fields(pid)[1:2] == [str(parent)]]


def kill(pid: int, number: int = signal.SIGKILL) -> None:
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        pass


def proc_kib(pid: int, name: str, file: str = "status") -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name + ":"))


def cpu_seconds(pid: int) -> float:
    fields = process_fields(pid)
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def to_bytes(value: str | Json) -> bytes:
    return value.encode() if isinstance(value, str) else base64.b64decode(value["base64"])


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    text: str


def fetch(port: int, path: str, method: str = "GET", body: str | None = None, headers: Json | None = None) -> Answer:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return Answer(response.status, dict(response.headers), response.read().decode())


class Connection:
    def __init__(self, path: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(PATIENCE)
        self.lines = self.socket.makefile("rb")

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.lines.close()
        self.socket.close()

    def send(self, *requests: Json) -> None:
        self.socket.sendall("".join(json.dumps(request) + "\n" for request in requests).encode())

    def receive(self) -> Json:
        line = self.lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError("the daemon closed the connection")
        reply: Json = json.loads(line)
        return reply

    def ask(self, op: str, **fields: Any) -> Json:
        self.send({"op": op, **fields})
        return self.receive()

    def call(self, op: str, **fields: Any) -> Json:
        reply = self.ask(op, **fields)
        assert reply["ok"], reply
        return reply


class Daemon:
    is_cluster = False

    def __init__(self, programs: Path, folder: Path) -> None:
        self.programs = programs
        self.folder = folder
        self.socket = folder / "sock"
        self.state = folder / "state"
        self.config = folder / "jobd.conf"
        self.log = folder / "log"
        self.config.touch()
        self.process: subprocess.Popen[bytes] | None = None
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("JOBD_")}
        self.environment["PATH"] = f"{programs}:/usr/local/bin:/usr/bin:/bin"

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    def command(self) -> list[str]:
        options = {"--socket": self.socket, "--state-dir": self.state, "--config": self.config}
        return [str(self.programs / "jobd"), *(f"{name}={value}" for name, value in options.items())]

    def start(self, config: str | None = None, prefix: Sequence[str] = (), **variables: str) -> "Daemon":
        if config is not None:
            self.config.write_text(config)
        self.spawn(prefix, **variables)
        until(self._answers)
        return self

    def spawn(self, prefix: Sequence[str] = (), **variables: str) -> None:
        with self.log.open("ab") as log:
            environment = {**self.environment, **variables}
            self.process = subprocess.Popen([*prefix, *self.command()], stdout=log, stderr=log, env=environment)

    def _answers(self) -> bool:
        assert self.process and self.process.poll() is None, self.log.read_text()
        try:
            return bool(self.ask("stats")["ok"])
        except OSError:
            return False

    def stop(self, number: int = signal.SIGTERM) -> int:
        assert self.process
        self.process.send_signal(number)
        return self.process.wait(PATIENCE)

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def close(self) -> None:
        """Ends the daemon, and the runners and jobs that it or its predecessors started."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.stop()
        self.kill_runners_and_jobs()

    def runners(self) -> list[int]:
        """Known by their directory, which is this daemon's own state folder."""
        found = []
        for name in filter(str.isdigit, os.listdir("/proc")):
            try:
                if os.readlink(f"/proc/{name}/cwd") == str(self.state):
                    found += [int(name)] if Path(f"/proc/{name}/comm").read_text() == "jobd-runner\n" else []
            except OSError:
                pass
        return found

    def kill_runners_and_jobs(self) -> None:
        """All at one moment, as a power cut would."""
        doomed = self.runners()
        for pid in doomed:
            kill(pid, signal.SIGSTOP)
            doomed += children_of(pid)
        for pid in doomed:
            kill(pid)
        until(lambda: not any(map(is_alive, doomed)))

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def connect(self) -> Connection:
        return Connection(self.socket)

    def connect_as(self, uid: int, gid: int = USERS_GROUP) -> Connection:
        """For root, while no other thread needs its rights."""
        os.setegid(gid)
        os.seteuid(uid)
        try:
            return self.connect()
        finally:
            os.seteuid(0)
            os.setegid(0)

    def ask(self, op: str, **fields: Any) -> Json:
        with self.connect() as connection:
            return connection.ask(op, **fields)

    def call(self, op: str, **fields: Any) -> Json:
        reply = self.ask(op, **fields)
        assert reply["ok"], reply
        return reply

    def error(self, op: str, **fields: Any) -> str:
        reply = self.ask(op, **fields)
        assert not reply["ok"], reply
        return str(reply["error"]["code"])

    def submit(self, command: str, **fields: Any) -> int:
        fields = {"cwd": str(self.folder), "env": {"PATH": self.environment["PATH"]}, **fields}
        return int(self.call("submit", command=command, **fields)["id"])

    def batch(self, commands: Iterable[str], **defaults: Any) -> list[int]:
        jobs = [{"command": command} for command in commands]
        return list(self.call("batch", jobs=jobs, defaults={"cwd": str(self.folder), **defaults})["ids"])

    def get(self, job: int) -> Json:
        return dict(self.call("get", id=job)["job"])

    def wait(self, job: int) -> Json:
        return dict(self.call("wait", id=job)["job"])

    def states(self, *jobs: int) -> list[str]:
        return [self.get(job)["state"] for job in jobs]

    def ids(self, **filters: Any) -> list[int]:
        """Oldest first."""
        return [job["id"] for job in reversed(self.call("list", limit=30000, **filters)["jobs"])]

    def stats(self, pool: str = "default") -> Json:
        return self.call("stats", pool=pool)

    def set_pool(self, pool: str = "default", **settings: Any) -> None:
        self.call("pool.set", pool=pool, settings=settings)

    def output(self, job: int, stream: str = "stdout", **fields: Any) -> bytes:
        """Of an attempt, up to its end."""
        data, reply = b"", {"next": 0, "eof": False}
        while not reply["eof"]:
            reply = self.call("logs", id=job, stream=stream, offset=reply["next"], wait=True, **fields)
            data += to_bytes(reply["data"])  # type: ignore[arg-type]
        return data

    def http_port(self) -> int:
        return int(re.findall(r"serving http://127.0.0.1:(\d+)", self.log.read_text())[-1])

    def fetch(self, path: str, method: str = "GET") -> Answer:
        return fetch(self.http_port(), path, method)

    @contextmanager
    def web(self, **options: Any) -> Iterator[str]:
        """The URL of a `jobctl web`."""
        with self.spawn_ctl("web", **options) as process:
            try:
                assert process.stdout
                yield process.stdout.readline().decode().strip()
            finally:
                process.terminate()

    def spawn_ctl(self, *words: Any, **options: Any) -> "subprocess.Popen[bytes]":
        """Starts jobctl."""
        environment = {**self.environment, "JOBD_SOCKET": str(self.socket), **options.pop("env", {})}
        pipe = subprocess.PIPE
        options = {"stdin": subprocess.DEVNULL, "stdout": pipe, "stderr": pipe, "cwd": self.folder, **options}
        arguments = [os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in words]
        return subprocess.Popen([str(self.programs / "jobctl"), *arguments], env=environment, text=False, **options)

    def ctl(self, *words: Any, input: bytes | None = None, **options: Any) -> "subprocess.CompletedProcess[bytes]":
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.spawn_ctl(*words, **options) as process:
            try:
                out, err = process.communicate(input, 3 * PATIENCE)
            finally:
                process.kill()
        return subprocess.CompletedProcess(words, process.returncode, out, err)
