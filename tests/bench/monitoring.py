"""What it costs to watch a daemon."""

import json
import os
import pty
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlsplit

from bench.rig import MILLION, Rig, cpu_time, in_blocks, interleave, milliseconds, ratios
from harness import Daemon, fetch

CONFIG = "[daemon]\nhttp = 127.0.0.1:0\nhistoryJobs = unbounded\n"
PAGE_FILES = ["", "style.css", "chart.min.js", "ansi_up.min.js"]
PAGE_FILES += [script.name for script in (Path(__file__).parents[2] / "client/web/page").glob("*.js")]
PAGE_REQUESTS: list[object] = [{"op": "metrics"}, {"op": "resources", "wait": False}, {"op": "failures", "limit": 5}]
PAGE_REQUESTS += [{"op": "queue", "state": state, "limit": 5} for state in ("running", "queued,waiting")]


def scrape(daemon: Daemon, _: str = "") -> None:
    assert "jobd_pool_oldest_queued_seconds" in daemon.fetch("/metrics").text


def first_screen_of_top(daemon: Daemon, _: str) -> None:
    master, slave = pty.openpty()
    with daemon.spawn_ctl("top", stdin=slave, stdout=slave, env={"TERM": "xterm"}) as top:
        os.close(slave)
        seen = b""
        while b"q quit" not in seen:
            seen += os.read(master, 65536)
        top.kill()
    os.close(master)
    assert b"true" in seen


def first_load_of_page(_: Daemon, url: str) -> None:
    """The requests that a browser makes, without the browser's own time."""
    for name in PAGE_FILES + ["api?" + quote(json.dumps(request)) for request in PAGE_REQUESTS]:
        answer = fetch(urlsplit(url).port or 0, urlsplit(url).path + name)
        assert answer.status == 200 and not answer.text.startswith('{"ok":false')


def timed(look: Callable[[Daemon, str], None], daemon: Daemon, url: str) -> float:
    started = time.monotonic()
    look(daemon, url)
    return time.monotonic() - started


def compare(rig: Rig, full: Daemon, few: Daemon, what: str) -> None:
    with full.web() as full_url, few.web() as few_url:
        for name, look in (
            ("A scrape", scrape),
            ("  top's first screen", first_screen_of_top),
            ("  the page's first load", first_load_of_page),
        ):
            times = interleave(
                100, {"full": partial(timed, look, full, full_url), "few": partial(timed, look, few, few_url)}
            )
            values = ratios(in_blocks(times["full"], 20), in_blocks(times["few"], 20))
            rig.report(
                f"{name} with a million {what}, against 100",
                values,
                "x",
                "<= 2",
                milliseconds(times["full"], times["few"]),
            )
    started, before = time.monotonic(), cpu_time(full.pid)
    for turn in range(1, 51):
        scrape(full)
        time.sleep(max(0, started + turn / 10 - time.monotonic()))
    share = (cpu_time(full.pid) - before) / (time.monotonic() - started)
    rig.report("  ten scrapes a second, of one core", [100 * share], "%", "<= 5")


def monitoring(rig: Rig) -> None:
    with rig.daemon(CONFIG) as full, rig.daemon(CONFIG) as few:
        for daemon, count in (full, MILLION), (few, 100):
            daemon.call("pool.pause")
            rig.time(rig.ctl(daemon, "batch"), rig.lines("jobs", "true {}", count))
        compare(rig, full, few, "queued")
        for daemon in full, few:
            rig.time(rig.ctl(daemon, "cancel", "--all"))
        compare(rig, full, few, "ended")
