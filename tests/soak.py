"""make soak: many jobs through many kill -9s of the daemon, judged by the marks that the jobs leave; then as many
without a kill, to see that memory and descriptors stay flat."""

import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import Daemon, Json, proc_kib

CONFIG = "[resources]\ngpus = 3\n[pool default]\nsize = 3\n"
MARK = "echo $N.$JOBD_ATTEMPT >>marks"
# Each device and lock is a folder, which only one job can make. The status is that of the job's own command.
CLAIM = (
    """set -- $(IFS=,; echo $CUDA_VISIBLE_DEVICES) $LOCK; mkdir "$@" || echo $N >>meetings; trap 'rmdir "$@"' EXIT; """
)
Outcome = tuple[str, int | None]


def make_job(
    number: int, chance: random.Random, succeeding: list[int], failing: list[int]
) -> tuple[Json, list[Outcome]]:
    """A job, and what each of its attempts must give. Its id will be its number."""
    job: Json = {"env": {"N": str(number)}, "name": str(number)}
    kind = chance.random()
    if kind < 0.003:
        return {**job, "command": f"{MARK}; exec sleep 100", "timeout": "100ms"}, [("timedOut", None)]
    if kind < 0.05:
        job |= {"command": f"{MARK}; [ $JOBD_ATTEMPT = 2 ]", "retries": 2, "retryDelay": "5ms"}
        return job, [("failed", 1), ("succeeded", 0)]
    if kind < 0.15 and succeeding:
        job["after"] = chance.choices(succeeding[-20:], k=2)
    elif kind < 0.2 and succeeding and failing:
        job[chance.choice(["afterAny", "afterFailure"])] = [chance.choice(each[-20:]) for each in (succeeding, failing)]
    elif kind < 0.21 and succeeding:
        return {**job, "command": MARK, "afterFailure": succeeding[-2:]}, []
    elif kind < 0.25:
        return {**job, "command": "echo replaced >>marks", "paused": True}, [("failed", 9)]
    code = chance.choice([0, 0, chance.randrange(1, 120)])
    return {**job, "command": f"{MARK}; exit {code}"}, [("failed" if code else "succeeded", code)]


def add_needs(job: Json, chance: random.Random) -> None:
    if "timeout" in job or "paused" in job or chance.random() < 0.6:
        return
    job |= {"command": CLAIM + job["command"], "needs": {"gpus": chance.choice([1, 1, 1, 2, 3])}}
    if chance.random() < 0.3:
        job["env"]["LOCK"] = chance.choice("ab")
        job["locks"] = [job["env"]["LOCK"]]
    if chance.random() < 0.02:  # so that many a kill finds a device in use
        job["command"] = job["command"].replace(MARK, MARK + "; sleep 0.03")


def steer(jobs: dict[int, Json], chance: random.Random, turn: int) -> list[Json]:
    """Mends the jobs that were submitted as paused, and pauses and moves others, in whatever state it finds them."""
    held, some = [number for number, job in jobs.items() if "paused" in job], chance.choices(list(jobs), k=10)
    requests: list[Json] = [
        {"op": "update", "ids": held, "set": {"command": f"{MARK}; exit 9"}},
        {"op": "pause", "ids": some[:5]},
        {"op": "first", "ids": some[5:]},
        {"op": "resume", "ids": held + some[:5]},
    ]
    return [request | {"token": f"{request['op']} {turn}"} for request in requests]


def judge(daemon: Daemon, expected: dict[int, list[Outcome]]) -> dict[str, int]:
    marks = Counter((daemon.folder / "marks").read_text().split())
    findings = {
        "lost": 0,
        "run twice": sum(count > 1 for count in marks.values()),
        "wrong results": 0,
        "interrupted": 0,
        "met on a device": len((daemon.folder / "meetings").read_text().split()),
    }
    with daemon.connect() as client:
        for number, outcomes in expected.items():
            job = client.ask("get", id=number).get("job", {})
            seen = [(attempt["state"], attempt["exitCode"]) for attempt in job.get("attempts", [])]
            unmarked = [n for n in range(1, len(outcomes) + 1) if not marks.pop(f"{number}.{n}", 0)]
            # On a busy machine a timeout may come before the mark.
            findings["lost"] += job.get("name") != str(number) or bool(unmarked and outcomes[0][0] != "timedOut")
            findings["interrupted"] += ("interrupted", None) in seen
            findings["wrong results"] += seen != outcomes
    findings["run twice"] += len(marks)
    return findings


def run_with_kills(daemon: Daemon, jobs: int, kills: int, seed: int) -> dict[str, int]:
    chance = random.Random(seed)
    expected: dict[int, list[Outcome]] = {}
    succeeding: list[int] = []
    failing: list[int] = []
    (daemon.folder / "meetings").touch()
    daemon.start(CONFIG)
    for turn in range(kills):
        numbers = range(len(expected) + 1, jobs * (turn + 1) // kills + 1)
        request: Json = {"op": "batch", "token": str(turn), "defaults": {"cwd": str(daemon.folder)}, "jobs": []}
        for number in numbers:
            job, expected[number] = make_job(number, chance, succeeding, failing)
            add_needs(job, chance)
            request["jobs"].append(job)
            if expected[number]:
                (succeeding if expected[number][-1][0] == "succeeded" else failing).append(number)
        steering = steer(dict(zip(numbers, request["jobs"])), chance, turn)
        with daemon.connect() as client:
            client.send(request, *steering)
            # The moment of the kill is the random part: during the submit, or anywhere in the work.
            time.sleep(chance.uniform(0, chance.choice([0.004, 0.1, 0.2])))
            daemon.kill()
        assert daemon.start().call(**request)["ids"] == list(numbers)
        for step in steering:
            reply = daemon.ask(**step)
            assert reply["ok"] or (reply["error"]["code"] == "conflict" and step["op"] != "update"), reply
        # So that on a slow machine too the work is done between the kills, and not after the last.
        daemon.call("wait", id=max(1, numbers.start - len(numbers)))
    while not daemon.ask("wait", ids=[[1, jobs]], timeout=30)["ok"]:
        assert daemon.call("stats")["activeCount"], "jobs are left, but none runs"
    return judge(daemon, expected)


def run_without_kills(daemon: Daemon, jobs: int) -> list[tuple[int, int]]:
    """The daemon's resident KiB and descriptors after each tenth."""
    daemon.start(CONFIG)
    samples = []
    with daemon.connect() as client:
        for _ in range(10):
            for _ in range(jobs // 10000):
                ids = client.ask("batch", jobs=[{"command": "echo x"}] * 1000)["ids"]
                assert client.ask("wait", ids=ids)["counts"]["succeeded"] == 1000
            samples.append((proc_kib(daemon.pid, "VmRSS"), daemon.descriptors()))
    return samples


def main(programs: Path, jobs: int = 100000, kills: int = 1000) -> bool:
    seed = random.randrange(1 << 32)
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        killed, spared = Daemon(programs, Path(first)), Daemon(programs, Path(second))
        try:
            findings = run_with_kills(killed, jobs, kills, seed)
            print(f"{jobs} jobs through {kills} kills, seed {seed}: {findings}", flush=True)
            samples = run_without_kills(spared, jobs)
        finally:
            killed.close()
            spared.close()
    print(f"{jobs} jobs without a kill; resident KiB and descriptors after each tenth: {samples}")
    # The database's cache fills during the first tenths.
    is_flat = samples[-1][0] <= samples[3][0] * 1.1 and samples[-1][1] <= samples[0][1]
    return is_flat and not any(findings.values())


if __name__ == "__main__":
    sys.exit(0 if main(Path(sys.argv[1]).resolve(), *map(int, sys.argv[2:])) else 1)
