"""What the measures share: private daemons, timing, and the table of results."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness import Daemon

MILLION = 1000000
TWO_WORKERS = "[pool default]\nsize = 2\n"


class Rig:
    def __init__(self, programs: Path, folder: Path) -> None:
        self.programs = programs
        self.folder = folder
        self.missed: list[str] = []
        # The same small environment for every contender, since each exec copies it.
        self.environment = {
            "PATH": f"{programs}:{os.environ['PATH']}",
            "HOME": str(folder),
            "LANG": "C",
            "TMPDIR": str(folder),
        }

    @contextmanager
    def daemon(self, config: str = TWO_WORKERS, **variables: str) -> Iterator[Daemon]:
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            daemon = Daemon(self.programs, Path(folder))
            try:
                yield daemon.start(config, (), **variables)
            finally:
                daemon.close()

    def ctl(self, daemon: Daemon, *words: str) -> list[str]:
        return [str(self.programs / "jobctl"), "--socket", str(daemon.socket), *words]

    def time(self, command: list[str], input: Path = Path(os.devnull), hides_stderr: bool = False) -> float:
        """The seconds that a whole command takes. It must succeed."""
        with input.open() as source, open(os.devnull, "w") as sink:
            moves = [(os.POSIX_SPAWN_DUP2, source.fileno(), 0), (os.POSIX_SPAWN_DUP2, sink.fileno(), 1)]
            moves += [(os.POSIX_SPAWN_DUP2, sink.fileno(), 2)] if hides_stderr else []
            self.started = time.monotonic()
            _, status = os.waitpid(os.posix_spawn(command[0], command, self.environment, file_actions=moves), 0)
            took = time.monotonic() - self.started
        assert status == 0, command
        return took

    def shell(self, text: str) -> float:
        return self.time(["/bin/sh", "-c", text])

    def output(self, text: str) -> str:
        return subprocess.check_output(text, shell=True, env=self.environment, text=True)

    def lines(self, name: str, pattern: str, count: int) -> Path:
        path = self.folder / name
        path.write_text("".join(pattern.format(number) + "\n" for number in range(count)))
        return path

    def report(self, measure: str, values: Sequence[float], unit: str = "x", must: str = "", detail: str = "") -> None:
        """`must` is a bound on the median, such as ">= 1.1"."""
        median = statistics.median(values)
        verdict = ""
        if must:
            relation, bound = must.split()
            holds = median >= float(bound) if relation == ">=" else median <= float(bound)
            verdict = f"must be {must}: {'holds' if holds else 'MISSED'}"
            self.missed += [] if holds else [measure]
        spread = f"({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else ""
        print(f"{measure:<62} {median:>6.3g}{unit:<3} {spread:<18} {verdict:<22} {detail}".rstrip(), flush=True)


def interleave(rounds: int, contenders: Mapping[str, Callable[[], float]]) -> dict[str, list[float]]:
    """Each contender's time in each round, after one to warm up. The order turns round every time."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(rounds + 1):
        for name in list(contenders)[:: 1 if turn % 2 else -1]:
            times[name].append(contenders[name]())
    return {name: values[1:] for name, values in times.items()}


def in_blocks(times: list[float], size: int = 40) -> list[float]:
    return [statistics.median(times[start : start + size]) for start in range(0, len(times), size)]


def cpu_time(pid: int) -> float:
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(above, below)]


def milliseconds(*series: Sequence[float]) -> str:
    return " against ".join(f"{statistics.median(values) * 1000:.4g} ms" for values in series)
