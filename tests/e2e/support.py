"""What several test files need."""

import fcntl
import os
import pty
import random
import select
import shutil
import signal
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
daemon_only = pytest.mark.daemon_only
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


def shim(daemon, name="disk"):
    """The folder that steers a shim of tests/tools, and the variables that load it."""
    folder = daemon.folder / "shim"
    folder.mkdir(exist_ok=True)
    return folder, {"LD_PRELOAD": str(PROGRAMS / f"{name}-shim.so"), "JOBD_SHIM_FOLDER": str(folder)}


def refusal_to_start(daemon, *options):
    result = repair(daemon, *options)
    assert result.returncode == 1, result
    return result.stderr


def repair(daemon, *options, **variables):
    """Runs jobd with an option that makes it exit by itself."""
    command, environment = [*daemon.command(), *options], {**daemon.environment, **variables}
    return subprocess.run(command, capture_output=True, text=True, env=environment, cwd=daemon.folder, timeout=PATIENCE)


def mount_small_disk(daemon, options="size=8m"):
    daemon.state.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"{options},mode=700", "tmpfs", daemon.state]).returncode:
        pytest.skip("cannot mount a tmpfs here")


def free_bytes(daemon):
    return shutil.disk_usage(daemon.state).free


def fill(path):
    with path.open("ab", buffering=0) as file, pytest.raises(OSError):
        while True:
            file.write(bytes(4096))


def fill_with_jobs(daemon, make_job, at_once):
    """Adds ended jobs until the daemon refuses them, and returns how many there are."""
    chance = random.Random(1)
    failed, count = daemon.wait(daemon.submit("false"))["id"], 1
    while True:
        reply = daemon.ask("batch", jobs=[make_job(chance) for _ in range(at_once)], defaults={"after": [failed]})
        if not reply["ok"]:
            assert reply["error"]["code"] == "storage"
            return count
        count += at_once


class Terminal:
    """jobctl on a pseudo-terminal."""

    def __init__(self, daemon, *words, columns=80, env=None, has_input=False):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        self.process = daemon.spawn_ctl(
            *words,
            stdin=slave if has_input else subprocess.DEVNULL,
            stdout=slave,
            stderr=slave,
            env={"TERM": "xterm", "NO_COLOR": "", **(env or {})},
        )
        os.close(slave)
        self.seen = b""

    def has_output(self):
        return bool(select.select([self.master], [], [], 0.1)[0])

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


class MovableClock:
    """A daemon's wall clock, which starts at this UTC time."""

    def __init__(self, daemon, start):
        self.daemon, self.nudges = daemon, 0
        self.controls, self.variables = shim(daemon, "machine")
        faked = fake_clock(start)
        self.gains = {"wall": int(faked["FAKETIME"].split()[0]), "suspended": 0}
        self.variables["LD_PRELOAD"] += " " + faked["LD_PRELOAD"]
        self.variables["FAKETIME_TIMESTAMP_FILE"] = str(self.controls / "wall")
        self.variables |= {"FAKETIME_NO_CACHE": "1", "DONT_FAKE_MONOTONIC": "1"}
        self.set(0)

    def start_daemon(self, **variables):
        return self.daemon.start(**self.variables, **variables)

    def set(self, step, clock="wall"):
        self.gains[clock] += step
        (self.controls / "draft").write_text(f"{self.gains[clock]:+d}")
        (self.controls / "draft").replace(self.controls / clock)

    def step(self, step, is_suspend=False):
        self.daemon.process.send_signal(signal.SIGSTOP)  # so that it sees both clocks move at once
        until(lambda: process_fields(self.daemon.pid)[0] == "T")
        self.set(step * is_suspend, "suspended")
        self.set(step)
        self.daemon.process.send_signal(signal.SIGCONT)
        # In place of the kernel, which tells of a real step.
        self.nudges += 1
        self.daemon.call("schedule.add", name=f"nudge{self.nudges}", command="true", cron="@yearly")
        self.daemon.call("schedule.list")


fakes_time = pytest.mark.skipif(SANITIZED, reason="libfaketime and the sanitizers both take over the clock's functions")


def private_zone(daemon):
    zone = daemon.folder / "zones/US/Eastern"
    zone.parent.mkdir(parents=True)
    shutil.copy("/usr/share/zoneinfo/America/New_York", zone)
    daemon.environment["TZDIR"] = str(daemon.folder / "zones")
    return zone
