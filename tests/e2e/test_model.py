"""Random submits, cancels, retries, dependencies and restarts, against a small model."""

import random
import signal
from collections import Counter
from dataclasses import dataclass

import pytest
from harness import UNFINISHED
from support import lines_of


@dataclass
class Job:
    passes_from: int  # the first attempt that succeeds
    retries: int
    after: list
    state: str = "waiting"
    attempt: int = 0


class Model:
    """A pool that is paused, except inside `run`, which lets everything finish."""

    def __init__(self):
        self.jobs = {}

    def settle(self):
        for job in self.jobs.values():
            if job.state in ("waiting", "queued", "skipped"):
                parents = {self.jobs[parent].state for parent in job.after}
                broken = parents - {"succeeded", *UNFINISHED}
                job.state = "skipped" if broken else "queued" if parents <= {"succeeded"} else "waiting"

    def cancel(self, job):
        if job.state in UNFINISHED:
            job.state = "cancelled"

    def retry(self, job):
        allowed = job.state not in UNFINISHED and all(
            self.jobs[parent].state in ("succeeded", *UNFINISHED) for parent in job.after
        )
        if allowed:
            job.state = "waiting"
        return allowed

    def run(self):
        for job in self.jobs.values():
            self.settle()
            if job.state == "queued":
                job.attempt = min(max(job.passes_from, job.attempt + 1), job.attempt + 1 + job.retries)
                job.state = "succeeded" if job.attempt >= job.passes_from else "failed"


def take_step(daemon, model, chance):
    action = (
        chance.choices(["submit", "cancel", "retry", "run", "restart"], [8, 2, 5, 2, 1])[0] if model.jobs else "submit"
    )
    if action == "submit":
        job = Job(
            chance.choice([1, 1, 2, 3, 4]),
            chance.choice([0, 0, 1, 2]),
            chance.sample(list(model.jobs)[-6:], min(len(model.jobs), chance.randrange(3))),
        )
        command = f"echo $JOBD_JOB_ID >>marks; [ $JOBD_ATTEMPT -ge {job.passes_from} ]"
        model.jobs[
            daemon.submit(command, retries=job.retries, retryDelay=0, after=job.after, priority=chance.randint(-2, 2))
        ] = job
    elif action == "cancel":
        job_id = chance.choice(list(model.jobs)[-8:])
        daemon.call("cancel", id=job_id)
        model.cancel(model.jobs[job_id])
    elif action == "retry":
        # A success stays one for the jobs that needed it, which the model leaves out.
        for job_id in chance.sample(list(model.jobs), min(3, len(model.jobs))):
            if model.jobs[job_id].state != "succeeded":
                assert daemon.ask("retry", id=job_id)["ok"] == model.retry(model.jobs[job_id])
                model.settle()
    else:
        if action == "run":
            daemon.call("pool.resume")
            model.run()
        if action == "restart" or chance.random() < 0.5:
            daemon.stop(chance.choice([signal.SIGKILL, signal.SIGTERM]))
            daemon.start()
        if action == "run":
            daemon.call("wait", ids=list(model.jobs))
            daemon.call("pool.pause")
    model.settle()


@pytest.mark.parametrize(
    "jobd, seed", [("daemon", n) for n in range(6)] + [("cluster", 6), ("cluster", 7)], indirect=["jobd"]
)
def test_the_daemon_agrees_with_the_model(jobd, seed):
    chance, model = random.Random(seed), Model()
    jobd.call("pool.pause")
    for _ in range(120):
        take_step(jobd, model, chance)
        reported = {job["id"]: (job["state"], job["attempt"]) for job in jobd.call("list", limit=1000)["jobs"]}
        assert reported == {job_id: (job.state, job.attempt) for job_id, job in model.jobs.items()}
        assert jobd.stats()["queueSize"] == sum(job.state == "queued" for job in model.jobs.values())
        assert Counter(map(int, lines_of(jobd.folder / "marks"))) == Counter(
            {i: job.attempt for i, job in model.jobs.items()}
        )
