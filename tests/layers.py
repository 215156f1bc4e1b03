"""Checks that no include runs against the order of the layers, and that no modules form a circle."""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
COMMON = ["proto/base", "proto", "conf/calendar", "conf"]
SHARED_BY_DAEMONS = [*COMMON, "daemon/os", "daemon/model"]
DAEMON = ["executor", "store", "runner/protocol", "pools", "attempts", "jobs", "schedule", "schedule/cron", "server"]

# A folder may include its own headers, and those of the folders before it in a line.
ORDERS = [
    [*SHARED_BY_DAEMONS, *[f"daemon/{name}" for name in DAEMON], "daemon"],
    [*SHARED_BY_DAEMONS, "daemon/runner/protocol", "daemon/runner", "daemon/runner/session"],
    [*SHARED_BY_DAEMONS, "daemon/runner/protocol", "daemon/cluster"],
    *[[*COMMON, "client/screen", program] for program in ("client/top", "client/web")],
    [*COMMON, "client/screen", "client", "client/batch"],
]

# The model is pure: it has no thread, clock or log.
IMPURE = re.compile(r"pthread|time\.h|clock\.h|daemon/os/")


def may_include(folder: str, other: str) -> bool:
    return any(folder in order and other in order[: order.index(folder) + 1] for order in ORDERS)


def find_faults() -> list[str]:
    faults = []
    uses: dict[Path, set[Path]] = {}
    for top in "proto", "conf", "daemon", "client":
        for file in sorted((ROOT / top).rglob("*.[ch]")):
            path = file.relative_to(ROOT)
            module = path.with_suffix("")
            for quote, name in re.findall(r'^#include (["<])(.*)[">]', file.read_text(), re.M):
                if path.parent.name == "model" and IMPURE.search(name):
                    faults.append(f"{path} includes {name}, but the model must be pure")
                if quote == '"' and not may_include(str(path.parent), str(Path(name).parent)):
                    faults.append(f"{path} includes {name}, against the order of the layers")
                if quote == '"' and Path(name).with_suffix("") != module:
                    uses.setdefault(module, set()).add(Path(name).with_suffix(""))
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        faults.append("these modules form a circle: " + " <- ".join(map(str, error.args[1])))
    return faults


if __name__ == "__main__":
    sys.exit("\n".join(find_faults()) or 0)
