"""What several test files need."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time
from datetime import datetime
from pathlib import Path

import pytest
from harness import PATIENCE, process_fields, until

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(os.environ.get("JOBD_PROGRAMS", ROOT / "build/plain"))
INSTALLED = PROGRAMS / "installed/run/jobd-prefix"
SANITIZED = os.environ.get("JOBD_FLAVOUR", "plain") != "plain"
IS_ROOT = os.geteuid() == 0
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}

needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root")
unsanitized = pytest.mark.skipif(SANITIZED, reason="the sanitizers change the memory and limits that it is about")
both_sockets = pytest.mark.parametrize("jobd", ["daemon", "cluster"], indirect=True)
only_plain = pytest.mark.skipif(SANITIZED, reason="it is about another program, which the sanitizers do not watch")


class Gate:
    """A job that runs until it is let through."""

    def __init__(self, daemon, name="gate"):
        self.path = daemon.folder / name
        self.file = self.path.open("w")
        self.path.chmod(0o666)
        fcntl.flock(self.file, fcntl.LOCK_EX)
        self.command = f"flock -s {self.path} true"

    def open(self):
        self.file.close()


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def await_lines(path, count):
    until(lambda: len(lines_of(path)) >= count)
    return lines_of(path)


def await_pid(path):
    return int(await_lines(path, 1)[0])


def parent_of(pid):
    return int(process_fields(pid)[1])


def samples(metrics):
    lines = (line.rsplit(" ", 1) for line in metrics.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, value in lines}


def seconds(timestamp):
    return datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()


def shim(daemon):
    """The folder that steers the disk shim, and the variables that load it."""
    folder = daemon.folder / "shim"
    folder.mkdir(exist_ok=True)
    return folder, {"LD_PRELOAD": str(PROGRAMS / "disk-shim.so"), "JOBD_SHIM_FOLDER": str(folder)}


def refusal_to_start(daemon, *options):
    result = subprocess.run(
        [*daemon.command(), *options], capture_output=True, env=daemon.environment, timeout=PATIENCE
    )
    assert result.returncode == 1, result
    return result.stderr.decode()


class Terminal:
    """jobctl on a pseudo-terminal."""

    def __init__(self, daemon, *words, columns=80, env=None):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        self.process = daemon.spawn_ctl(
            *words, stdout=slave, stderr=slave, env={"TERM": "xterm", "NO_COLOR": "", **(env or {})}
        )
        os.close(slave)
        self.seen = b""

    def read_until(self, wanted=None):
        """Without `wanted`, until jobctl has exited."""
        while not (wanted and wanted.encode() in self.seen):
            assert select.select([self.master], [], [], PATIENCE)[0], self.seen
            try:
                self.seen += os.read(self.master, 65536)
            except OSError:
                assert not wanted, self.seen
                os.close(self.master)
                self.process.wait()
                break
        return self.seen.decode(errors="replace")


def fake_clock(start, speed=1):
    """Variables that start a program's clock at this UTC time, and run it so many times as fast."""
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
    offset = round(seconds(start + "Z") - time.time())
    return {"LD_PRELOAD": str(library), "FAKETIME": f"{offset:+d} x{speed}"}


fakes_time = pytest.mark.skipif(SANITIZED, reason="libfaketime and the sanitizers both take over the clock's functions")
