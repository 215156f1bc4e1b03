import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))
pytest.register_assert_rewrite("harness", "support")

from harness import Daemon  # noqa: E402
from support import PROGRAMS  # noqa: E402

# A shell ignores SIGINT for what it runs in the background, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def idle():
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
        if daemon.log.exists():
            print(daemon.log.read_text(errors="replace")[-4000:])
        if os.path.ismount(daemon.state):
            os.system(f"umount -l {daemon.state}")
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def jobd(idle):
    return idle.start("[pool default]\nsize = 2\n")
