"""Runs groups of measures with the last release and with the present build, and compares each row."""

import statistics
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.rig import Rig

TOLERANCE = 0.05


class QuietRig(Rig):
    """Keeps each row's values, by its place and its name, in place of printing them."""

    def __init__(self, programs: Path, folder: Path) -> None:
        super().__init__(programs, folder)
        self.rows: list[tuple[str, str, Sequence[float]]] = []

    def report(self, measure: str, values: Sequence[float], unit: str = "x", must: str = "", detail: str = "") -> None:
        # A row without a bound goes the way of the one above it.
        self.rows.append((measure, must or (self.rows[-1][1] if self.rows else ">= 0"), values))


def judge(must: str, old: list[float], new: list[float]) -> tuple[float, str]:
    """How much worse the new median is. That is noise if each side's median lies among the other's values."""
    before, now = statistics.median(old), statistics.median(new)
    loss = (now - before) / (before or 1) * (-1 if must.startswith(">=") else 1)
    is_noise = min(old) <= now <= max(old) and min(new) <= before <= max(new)
    return loss, "" if loss <= TOLERANCE else "within the noise" if is_noise else "WORSE"


def compare(group: Callable[[Rig], None], release: Path, present: Path, scratch: Path) -> list[str]:
    """Returns the rows that are worse. The order of the runs evens out a drift of the machine."""
    rows: dict[tuple[int, str, str], dict[Path, list[float]]] = {}
    for programs in release, present, present, release:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            rig = QuietRig(programs, Path(folder))
            group(rig)
        for place, (measure, must, values) in enumerate(rig.rows):
            rows.setdefault((place, measure, must), {release: [], present: []})[programs] += values
    worse = []
    for (_, measure, must), sides in rows.items():
        loss, verdict = judge(must, sides[release], sides[present])
        figures = [f"{statistics.median(v):.3g} ({min(v):.3g} to {max(v):.3g})" for v in sides.values()]
        print(f"{measure:<62} {figures[0]:<24} {figures[1]:<24} {-loss:+5.0%} {verdict}".rstrip(), flush=True)
        worse += [measure] * (verdict == "WORSE")
    return worse
