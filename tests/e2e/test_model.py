"""Random submits, dependencies, steering, changes of pools and schedules, and restarts, against a model."""

import random
import signal
from collections import Counter
from dataclasses import dataclass, field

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
    after_any: list = field(default_factory=list)
    after_failure: list = field(default_factory=list)
    priority: int = 0
    lead: int = 0  # from `first`
    paused: bool = False

    def parents(self):
        return self.after + self.after_any + self.after_failure

    def dependencies(self):
        others = {"afterAny": self.after_any, "afterFailure": self.after_failure}
        return {"after": self.after} | {name: ids for name, ids in others.items() if ids}

    def fields(self, folder):
        passes = f"[ $JOBD_ATTEMPT -ge {self.passes_from} -a $JOBD_ATTEMPT -lt {self.fails_from} ]"
        command = f"echo $JOBD_JOB_ID >>marks; {passes}"
        return {"command": command, "cwd": str(folder), "pool": self.pool, "retries": self.retries, "retryDelay": 0}


class Model:
    """Pools that are paused, except inside `run`, which lets everything finish.

    Each step returns its requests, and for each whether it must succeed."""

    def __init__(self, chance, folder, can_steer):
        self.chance, self.folder, self.can_steer = chance, folder, can_steer
        self.jobs = {}
        self.pools = {"default": "open"}
        self.schedule = None

    def verdict(self, job):
        """Of its parents."""
        if any(self.jobs[parent].state not in ("succeeded", *UNFINISHED) for parent in job.after):
            return "broken"
        if any(self.jobs[parent].state in UNFINISHED for parent in job.parents()):
            return "unfinished"
        has_failure = any(self.has_failed(self.jobs[parent]) for parent in job.after_failure)
        return "unneeded" if job.after_failure and not has_failure else "met"

    def has_failed(self, job):
        return job.state != "succeeded" and not (job.state == "skipped" and self.verdict(job) == "unneeded")

    def settle(self):
        for job in self.jobs.values():
            if job.state in ("waiting", "queued"):
                ready = "waiting" if job.paused else "queued"
                job.state = {"met": ready, "unfinished": "waiting"}.get(self.verdict(job), "skipped")
            elif job.state != "skipped":
                job.paused = False

    def may_reopen(self, job):
        return job.state not in UNFINISHED and self.verdict(job) in ("met", "unfinished") and self.is_open(job.pool)

    def reopen(self, job_id):
        self.jobs[job_id].state, self.jobs[job_id].lead = "waiting", 0
        for child_id, child in self.jobs.items():
            if job_id in child.parents() and child.state == "skipped" and self.may_reopen(child):
                self.reopen(child_id)

    def queue(self):
        queued = [(i, job) for i, job in self.jobs.items() if job.state == "queued" and job.pool == "default"]
        return [i for i, job in sorted(queued, key=lambda pair: (-pair[1].priority, -pair[1].lead, pair[0]))]

    def is_open(self, pool):
        return self.pools.get(pool) == "open"

    def add(self, job):
        if self.is_open(job.pool):
            self.jobs[len(self.jobs) + 1] = job
        return self.is_open(job.pool)

    def draw_job(self):
        passes_from, pool = self.chance.choice([1, 1, 1, 2, 3, 4]), self.chance.choice(["default", *self.pools])
        job = Job(passes_from, self.chance.choice([0, 0, 1, 2]), [], pool)
        job.fails_from = passes_from + self.chance.choice([1, 99])
        return job

    def draw_parents(self, job, below):
        def some(counts):
            return self.chance.sample(range(1, below)[-6:], min(below - 1, self.chance.choice(counts)))

        if job.pool == "default":
            job.after = some([0, 1, 2])
            job.after_any, job.after_failure = (some([0, 0, 0, 1, 2] if self.can_steer else [0]) for _ in range(2))

    def draw_id(self):
        return self.chance.choice(list(self.jobs)[-self.chance.choice([4, 8, 99]) :])

    def submit(self):
        job = self.draw_job()
        self.draw_parents(job, len(self.jobs) + 1)
        job.priority, job.paused = self.chance.randint(-1, 1), self.can_steer and self.chance.random() < 0.1
        request = {"op": "submit", "priority": job.priority, "paused": job.paused or None} | job.dependencies()
        return [(request | job.fields(self.folder), self.add(job))]

    def cancel(self):
        job_id = self.chance.choice(list(self.jobs)[-8:])
        if self.jobs[job_id].state in UNFINISHED:
            self.jobs[job_id].state = "cancelled"
        return [({"op": "cancel", "id": job_id}, True)]

    def retry(self):
        job_id = self.draw_id()
        allowed = self.may_reopen(self.jobs[job_id])
        if allowed:
            self.reopen(job_id)
        return [({"op": "retry", "id": job_id}, allowed)]

    def update(self):
        job_id = self.draw_id()
        job, request = self.jobs[job_id], {"op": "update", "id": job_id}
        children = [i for i, child in self.jobs.items() if job_id in child.parents()]
        if children and self.chance.random() < 0.2:  # a circle
            return [(request | {"set": {"afterAny": children[-1:], "retries": 5}}, False)]
        job.passes_from, job.fails_from = job.attempt + self.chance.randint(1, 2), 99
        job.retries, job.priority = self.chance.randrange(2), self.chance.randint(-1, 1)
        changes = {"command": job.fields(self.folder)["command"], "retries": job.retries, "priority": job.priority}
        if job.state != "skipped" and self.chance.random() < 0.5:
            self.draw_parents(job, job_id)
            changes |= {"afterAny": None, "afterFailure": None} | job.dependencies()
        return [(request | {"set": changes}, True)]

    def pause_or_resume(self):
        paused = [i for i, job in self.jobs.items() if job.paused]
        job_id = self.chance.choice(paused) if paused and self.chance.random() < 0.5 else self.draw_id()
        job = self.jobs[job_id]
        allowed = job.paused or job.state in UNFINISHED
        op = "resume" if job.paused else "pause"
        job.paused = allowed and not job.paused
        return [({"op": op, "id": job_id}, allowed)]

    def first(self):
        job_id = self.chance.choice([*self.queue(), self.draw_id()])
        self.jobs[job_id].lead = 1 + max(job.lead for job in self.jobs.values())
        return [({"op": "first", "id": job_id}, self.jobs[job_id].state in UNFINISHED)]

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
            job = self.draw_job()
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
        kinds += [model.update, model.pause_or_resume, model.first]
        weights = [8, 2, 9, 2] + [4 if disk else 0] * 4
        steps = []
        for _ in range(chance.randint(1, 5)):
            steps += chance.choices(kinds, weights)[0]() if model.jobs else model.submit()
            model.settle()
        assert [reply["ok"] for reply in send_together(daemon, disk, steps)] == [ok for _, ok in steps], steps
        return
    if action == "run":
        for pool in model.pools:
            daemon.call("pool.resume", pool=pool)
        model.run()
        model.settle()
    if action == "restart" or chance.random() < 0.5:
        daemon.stop(chance.choice([signal.SIGKILL, signal.SIGTERM]))
        daemon.start(**variables)
        model.restart()
    if action == "run":
        daemon.call("wait", ids=[job_id for job_id, job in model.jobs.items() if job.state not in UNFINISHED])
        for pool in model.pools:
            daemon.call("pool.pause", pool=pool)
    model.settle()


@pytest.mark.parametrize("seed", range(6))
def test_the_daemon_agrees_with_the_model(jobd, seed):
    if jobd.is_cluster and seed > 1:
        pytest.skip("two seeds are enough beside test_cluster_agreement.py")
    chance, disk, variables = random.Random(seed), None, {}
    if not jobd.is_cluster:
        disk, variables = shim(jobd)
        jobd.stop()
        jobd.start(**variables)
    model = Model(chance, jobd.folder, can_steer=bool(disk))
    jobd.call("pool.pause")
    for _ in range(90):
        take_step(jobd, model, chance, disk, variables)
        reported = {job["id"]: (job["state"], job["attempt"]) for job in jobd.call("list", limit=1000)["jobs"]}
        assert reported == {job_id: (job.state, job.attempt) for job_id, job in model.jobs.items()}
        assert jobd.call("stats")["queueSize"] == sum(job.state == "queued" for job in model.jobs.values())
        assert (
            not disk
            or [job["id"] for job in jobd.call("queue", pool="default", state="queued")["jobs"]] == model.queue()
        )
        assert Counter(map(int, lines_of(jobd.folder / "marks"))) == Counter(
            {i: job.attempt for i, job in model.jobs.items()}
        )
