"""Random submits, cancels, retries, dependencies, changes of pools and schedules, and restarts, against a model."""

import random
import signal
from collections import Counter
from dataclasses import dataclass

import pytest
from harness import UNFINISHED, until
from support import lines_of, shim


@dataclass
class Job:
    passes_from: int  # the first attempt that succeeds
    retries: int
    after: list
    pool: str = "default"
    fails_from: int = 99  # and the first that fails again
    state: str = "waiting"
    attempt: int = 0

    def fields(self, folder):
        passes = f"[ $JOBD_ATTEMPT -ge {self.passes_from} -a $JOBD_ATTEMPT -lt {self.fails_from} ]"
        command = f"echo $JOBD_JOB_ID >>marks; {passes}"
        return {"command": command, "cwd": str(folder), "pool": self.pool, "retries": self.retries, "retryDelay": 0}


class Model:
    """Pools that are paused, except inside `run`, which lets everything finish.

    Each step returns its requests, and for each whether it must succeed."""

    def __init__(self, chance, folder):
        self.chance, self.folder = chance, folder
        self.jobs = {}
        self.pools = {"default": "open"}
        self.schedule = None

    def settle(self):
        for job in self.jobs.values():
            if job.state in ("waiting", "queued") or (job.state == "skipped" and self.is_revived(job)):
                parents = {self.jobs[parent].state for parent in job.after}
                broken = parents - {"succeeded", *UNFINISHED}
                job.state = "skipped" if broken else "queued" if parents <= {"succeeded"} else "waiting"

    def is_revived(self, job):
        return self.is_open(job.pool) and any(self.jobs[parent].state in UNFINISHED for parent in job.after)

    def is_open(self, pool):
        return self.pools.get(pool) == "open"

    def add(self, job):
        if self.is_open(job.pool):
            self.jobs[len(self.jobs) + 1] = job
        return self.is_open(job.pool)

    def draw_job(self, after):
        passes_from, pool = self.chance.choice([1, 1, 1, 2, 3, 4]), self.chance.choice(["default", *self.pools])
        job = Job(passes_from, self.chance.choice([0, 0, 1, 2]), after if pool == "default" else [], pool)
        job.fails_from = passes_from + self.chance.choice([1, 99])
        return job

    def submit(self):
        job = self.draw_job(self.chance.sample(list(self.jobs)[-6:], min(len(self.jobs), self.chance.randrange(3))))
        request = {"op": "submit", "after": job.after, "priority": self.chance.randint(-2, 2)}
        return [(request | job.fields(self.folder), self.add(job))]

    def cancel(self):
        job_id = self.chance.choice(list(self.jobs)[-8:])
        if self.jobs[job_id].state in UNFINISHED:
            self.jobs[job_id].state = "cancelled"
        return [({"op": "cancel", "id": job_id}, True)]

    def retry(self):
        job_id = self.chance.choice(list(self.jobs)[-self.chance.choice([8, 99]) :])
        job = self.jobs[job_id]
        has_parents = all(self.jobs[parent].state in ("succeeded", *UNFINISHED) for parent in job.after)
        allowed = job.state not in UNFINISHED and has_parents and self.is_open(job.pool)
        if allowed:
            job.state = "waiting"
        return [({"op": "retry", "id": job_id}, allowed)]

    def change_pool(self):
        """Of the pool `extra`, whose own jobs have no parents."""
        unfinished = [job for job in self.jobs.values() if job.pool == "extra" and job.state in UNFINISHED]
        op = self.chance.choice(["set", "set", "delete", "shutdown", "start"])
        request, exists = {"op": f"pool.{op}", "pool": "extra"}, "extra" in self.pools
        if op == "set":
            self.pools.setdefault("extra", "open")
            settings = {"settings": {"size": self.chance.randint(1, 3)}}
            return [(request | settings, True), ({"op": "pool.pause", "pool": "extra"}, True)]
        if not exists or (op == "delete" and unfinished):
            return [(request, False)]
        for job in unfinished if op == "shutdown" else []:
            job.state = "cancelled"
        self.pools["extra"] = "closed" if op == "shutdown" else "open"
        if op == "delete":
            del self.pools["extra"]
        return [(request | ({"now": True} if op == "shutdown" else {}), True)]

    def change_schedule(self):
        name = {"name": "s"}
        if not self.schedule:
            job = self.draw_job([])
            self.schedule = job if job.pool in self.pools else None
            return [
                (
                    {"op": "schedule.add", "cron": "0 0 29 2 *", "overlap": "allow"} | name | job.fields(self.folder),
                    True,
                )
            ]
        if self.chance.random() < 0.3:
            self.schedule = None
            return [({"op": "schedule.remove"} | name, True)]
        return [({"op": "schedule.run"} | name, self.add(Job(**vars(self.schedule))))]

    def run(self):
        for job in self.jobs.values():
            self.settle()
            for _ in range(1 + job.retries if job.state == "queued" else 0):
                job.attempt += 1
                job.state = "succeeded" if job.passes_from <= job.attempt < job.fails_from else "failed"
                if job.state == "succeeded":
                    break

    def restart(self):
        self.pools = dict.fromkeys(self.pools, "open")


def send_together(daemon, disk, steps):
    """While a sync is held up, the requests gather for one transaction. A schedule's ends the gathering."""
    if not disk:
        return [daemon.ask(**request) for request, _ in steps]
    (disk / "holding").unlink(missing_ok=True)
    (disk / "hold").touch()
    with daemon.connect() as blocker, daemon.connect() as client:
        blocker.send({"op": "pool.pause"})
        until((disk / "holding").exists)
        client.send(*[request for request, _ in steps])
        daemon.call("stats")
        (disk / "hold").unlink()
        return [client.receive() for _ in steps]


def take_step(daemon, model, chance, disk, variables):
    action = chance.choices(["requests", "run", "restart"], [15, 3, 1])[0] if model.jobs else "requests"
    if action == "requests":
        kinds = [model.submit, model.cancel, model.retry, model.change_schedule, model.change_pool]
        steps = []
        for _ in range(chance.randint(1, 5)):
            steps += chance.choices(kinds, [8, 2, 9, 2, 4 if disk else 0])[0]() if model.jobs else model.submit()
            model.settle()
        assert [reply["ok"] for reply in send_together(daemon, disk, steps)] == [ok for _, ok in steps], steps
        return
    if action == "run":
        for pool in model.pools:
            daemon.call("pool.resume", pool=pool)
        model.run()
    if action == "restart" or chance.random() < 0.5:
        daemon.stop(chance.choice([signal.SIGKILL, signal.SIGTERM]))
        daemon.start(**variables)
        model.restart()
    if action == "run":
        daemon.call("wait", ids=list(model.jobs))
        for pool in model.pools:
            daemon.call("pool.pause", pool=pool)
    model.settle()


@pytest.mark.parametrize(
    "jobd, seed", [("daemon", n) for n in range(6)] + [("cluster", 6), ("cluster", 7)], indirect=["jobd"]
)
def test_the_daemon_agrees_with_the_model(jobd, seed, request):
    chance, disk, variables = random.Random(seed), None, {}
    if request.node.callspec.params["jobd"] == "daemon":
        disk, variables = shim(jobd)
        jobd.stop()
        jobd.start(**variables)
    model = Model(chance, jobd.folder)
    jobd.call("pool.pause")
    for _ in range(90):
        take_step(jobd, model, chance, disk, variables)
        reported = {job["id"]: (job["state"], job["attempt"]) for job in jobd.call("list", limit=1000)["jobs"]}
        assert reported == {job_id: (job.state, job.attempt) for job_id, job in model.jobs.items()}
        assert jobd.call("stats")["queueSize"] == sum(job.state == "queued" for job in model.jobs.values())
        assert Counter(map(int, lines_of(jobd.folder / "marks"))) == Counter(
            {i: job.attempt for i, job in model.jobs.items()}
        )
