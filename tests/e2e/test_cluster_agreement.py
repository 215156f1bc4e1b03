"""A cluster answers as one daemon does.

For a long run: AGREEMENT_SEEDS="$(seq 100)" AGREEMENT_REQUESTS=2000. AGREEMENT_LIST_EVERY=1 finds the request
at which two states begin to differ."""

import difflib
import json
import os
import random
import re
import time
from contextlib import ExitStack

import pytest
from cron_rig import ME
from harness import UNFINISHED, until
from support import needs_root, seconds

SEEDS = [int(seed) for seed in os.environ.get("AGREEMENT_SEEDS", "1 2 3").split()]
REQUESTS = int(os.environ.get("AGREEMENT_REQUESTS", 200))
LIST_EVERY = int(os.environ.get("AGREEMENT_LIST_EVERY", 10))

DEPENDENCIES = "after", "afterAny", "afterFailure"
COMMANDS = ["true", "true", "false", "false", "echo job $JOBD_JOB_ID, attempt $JOBD_ATTEMPT; echo oops >&2"]
STATES = [*UNFINISHED, "succeeded", "failed", "cancelled", "skipped"]
BATCHES, NAMES = ["red", "green", "blue"], ["ant", "bee", "cat"]
MISSING = 99999
# Without it, a `maxRunning` above the pool's size sends a batch's jobs to `default+`, where several run at once.
NARROW = {"pool": "default"}
BAD_FIELDS = [
    {"priority": 101},
    {"retries": -1},
    {"delay": "soon"},
    {"colour": "red"},
    {"argv": ["true"]},
    {"cwd": "relative"},
    {"after": "all"},
    {"locks": [7]},
    {"needs": {"cpus": -1}},
    {"pool": "nowhere"},
    {"user": "no-such-user"},
]

# Only a cluster has the first two, and the third depends on how jobs are stored.
LEFT_OUT = {"node", "outputLost", "storedBytes"}
# They differ from run to run, so only whether they are known is compared. The same goes for times, also within texts.
MEASURED = {"cpuSeconds", "maxRssBytes"}
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
# The advice differs, since pools are made on a node.
NO_POOL = re.compile(r"(there is no pool|no node has a pool) nowhere.*")
# A daemon's and a cluster's.
DEFAULT_OUTPUT_LIMITS = 1 << 30, 16 << 20


def normalised(value, key=None):
    if isinstance(value, dict):
        return {name: normalised(each, name) for name, each in value.items() if name not in LEFT_OUT}
    if key == "users":  # some are listed only for their storedBytes
        return [normalised(user) for user in value if user["running"] or user["queued"]]
    if isinstance(value, list):
        return [normalised(each) for each in value]
    if key in MEASURED and value is not None:
        return "MEASURED"
    if key == "outputLimit" and value in DEFAULT_OUTPUT_LIMITS:
        return "DEFAULT"
    return NO_POOL.sub("NO POOL", TIME.sub("TIME", value)) if isinstance(value, str) else value


class Requests:
    """Draws requests, mostly about the newest jobs."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.newest = 0
        self.with_tokens = []

    def some(self, **fields):
        """Each field is given as its likelihood, followed by its possible values."""
        return {
            name: self.chance.choice(values)
            for name, (likelihood, *values) in fields.items()
            if self.chance.random() < likelihood
        }

    def id(self, ahead=0):
        """`ahead` is the number of earlier jobs in the same request."""
        if self.chance.random() < 0.02:
            return self.chance.choice([MISSING, self.newest + ahead + 1])
        newest = max(1, self.newest + ahead)
        return self.chance.randint(max(1, newest - self.chance.choice([2, 6, 6, 30])), newest)

    def ids(self):
        return [self.chance.choice([self.id(), sorted([self.id(), self.id()])]) for _ in range(self.count(3))]

    def count(self, most):
        return self.chance.randint(1, most)

    def filters(self):
        return self.some(
            pool=(0.15, *["default"] * 7, "nowhere"),
            state=(0.45, *STATES, "waiting,queued", "failed,skipped,cancelled", "asleep"),
            name=(0.25, *NAMES),
            batch=(0.35, *BATCHES),
            grep=(0.15, "FALSE", "echo", "be", "%"),
            user=(0.15, ME, ME, ME, ME, "bin", "no-such-user"),
        )

    def set_of_jobs(self):
        form = self.chance.choice(["ids", "ids", "filters", "filters", "both"])
        return ({"ids": self.ids()} if form != "filters" else {}) | (self.filters() if form != "ids" else {})

    def jobs(self):
        return {"id": self.id()} if self.chance.random() < 0.5 else self.set_of_jobs()

    def fields(self, ahead=0):
        parents = [[self.id(ahead) for _ in range(self.count(2))] for _ in DEPENDENCIES]
        return self.some(
            priority=(0.3, -1, 0, 1),
            name=(0.4, *NAMES),
            key=(0.1, *"abcdefgh"),
            unique=(0.1, *"xyz"),
            after=(0.3, parents[0]),
            afterAny=(0.1, parents[1]),
            afterFailure=(0.1, parents[2]),
            paused=(0.1, True),
            delay=(0.08, "1h"),
            locks=(0.15, ["db"], ["disk"], ["db", "disk"]),
            needs=(0.15, {"cpus": 1}),
            retries=(0.2, 1, 2),
        ) | (self.chance.choice(BAD_FIELDS) if self.chance.random() < 0.03 else {})

    def job(self, ahead=0):
        return {"command": self.chance.choice(COMMANDS), "retryDelay": 0} | self.fields(ahead)

    def batch(self):
        jobs = [self.job(ahead) for ahead in range(self.count(5))]
        for job in jobs[:-1]:  # of several faults, a daemon names an unknown user last
            job.pop("user", None)
        defaults = self.some(priority=(0.2, 1), name=(0.2, *NAMES), locks=(0.1, ["db"]), after=(0.1, [self.id()]))
        settings = self.some(batch=(0.8, *BATCHES), maxRunning=(0.25, 1, 2), failFast=(0.25, True), check=(0.05, True))
        return {"jobs": jobs, "defaults": defaults | NARROW} | settings

    def submit(self):
        batch = self.some(batch=(0.15, *BATCHES))
        return (NARROW | batch if batch else {}) | self.job()

    def update(self):
        changes = self.fields() | self.some(command=(0.4, *COMMANDS))
        restored = self.some(**dict.fromkeys([*DEPENDENCIES, "delay", "locks", "needs", "name"], (0.06, None)))
        return self.jobs() | {"set": changes | restored}

    def batch_set(self):
        settings = self.some(maxRunning=(0.6, 1, 1, None, 0), failFast=(0.6, True, False, None))
        return {"batch": self.chance.choice([*BATCHES, "unknown"]), "settings": settings}

    def logs(self):
        return {"id": self.id()} | self.some(
            attempt=(0.3, 1, 2), stream=(0.3, "stderr"), offset=(0.2, 3), tail=(0.1, 5)
        )

    def draw(self):
        if self.with_tokens and self.chance.random() < 0.05:
            return self.chance.choice(self.with_tokens[-10:])
        ops = [
            ("submit", 14, self.submit),
            ("batch", 8, self.batch),
            ("get", 8, lambda: {"id": self.id()}),
            ("list", 4, lambda: self.set_of_jobs() | self.some(limit=(0.7, 1, 5), before=(0.2, self.id()))),
            ("queue", 4, lambda: self.chance.choice([{}, self.set_of_jobs()]) | self.some(limit=(0.5, 2, 10))),
            ("select", 3, self.set_of_jobs),
            ("tally", 2, lambda: {"ids": self.ids()}),
            ("wait", 3, lambda: self.jobs() | {"timeout": 0}),
            ("cancel", 5, lambda: self.jobs() | self.some(unstarted=(0.4, True))),
            ("retry", 8, self.jobs),
            ("update", 7, self.update),
            ("pause", 3, self.jobs),
            ("resume", 4, self.jobs),
            ("first", 4, self.jobs),
            ("clean", 1, lambda: self.set_of_jobs() | self.some(olderThan=(0.2, "1h"))),
            ("batch.list", 2, lambda: self.some(limit=(0.3, 1, 2))),
            ("batch.set", 2, self.batch_set),
            ("logs", 4, self.logs),
            ("outputs", 2, lambda: {"ids": self.ids()}),
        ]
        op, _, fields = self.chance.choices(ops, [weight for _, weight, _ in ops])[0]
        request = {"op": op, **fields()}
        if op in ("submit", "batch", "retry", "update", "pause", "resume", "first") and self.chance.random() < 0.3:
            request["token"] = f"token {len(self.with_tokens)}"
            self.with_tokens.append(request)
        return request


def unfinished_jobs(connection, **filters):
    return connection.call("list", state=",".join(UNFINISHED), limit=30000, **filters)["jobs"]


def is_at_rest(connection):
    def can_go_on(job):
        is_due = job["waitingFor"] == "time" and seconds(job["readyAt"]) < time.time() + 60
        return is_due or job["state"] != "waiting" or job["waitingFor"] == "room"

    return not any(map(can_go_on, unfinished_jobs(connection)))


class Comparison:
    """The pool is paused except inside `run`, so that no reply depends on timing."""

    def __init__(self, seed, daemon, other):
        self.seed, self.daemon, self.other = seed, daemon, other
        self.sent = []

    def ask(self, **request):
        self.sent.append(request)
        for side in self.daemon, self.other:
            side.send(request)
        replies = self.daemon.receive(), self.other.receive()
        expected, found = map(normalised, replies)
        if expected != found:
            texts = [json.dumps(reply, indent=1, sort_keys=True).splitlines() for reply in (expected, found)]
            difference = "\n".join(difflib.unified_diff(*texts, "daemon", "other", n=12, lineterm=""))
            print("\n".join(map(json.dumps, self.sent)))
            pytest.fail(f"seed {self.seed}, request {len(self.sent)}: {json.dumps(request)}\n{difference}", False)
        return replies[0]

    def would_wait(self, request):
        """`outputs` has no timeout."""
        if request["op"] != "outputs":
            return False
        jobs = self.daemon.call("list", ids=request["ids"], limit=30000)["jobs"]
        return bool(jobs) and jobs[-1]["state"] in UNFINISHED

    def leave_fail_fast_no_race(self):
        """Which jobs `failFast` catches depends on the order of their ends, so only one of such a batch may end."""
        for batch in self.daemon.call("batch.list")["batches"]:
            jobs = unfinished_jobs(self.daemon, batch=batch["name"]) if batch.get("failFast") else []
            for job in sorted(jobs, key=lambda job: (job.get("command"), job["state"]) != ("false", "queued"))[1:]:
                self.ask(op="cancel" if any(map(job.get, DEPENDENCIES)) else "pause", id=job["id"])

    def run(self, has_no_steps_left):
        self.leave_fail_fast_no_race()
        self.ask(op="pool.resume")
        until(lambda: is_at_rest(self.daemon))
        # What follows from a result, as the release of a child, may be left for a later step.
        until(lambda: is_at_rest(self.other) and has_no_steps_left() and is_at_rest(self.other) and has_no_steps_left())
        self.ask(op="pool.pause")


@pytest.mark.parametrize("other, seed", [("daemon", SEEDS[0])] + [("cluster", seed) for seed in SEEDS])
def test_random_requests_get_the_daemons_replies(cluster, other, seed):
    """The run against a second daemon shows that a difference is the cluster's, and not chance."""
    daemon, node = cluster.prepare("alone", size=1).daemon, cluster.prepare("a", size=1)
    requests = Requests(seed)
    with daemon.connect() as first, (node.join() if other == "cluster" else node.daemon).connect() as second:
        both = Comparison(seed, first, second)
        both.ask(op="pool.pause")
        for number in range(1, REQUESTS + 1):
            request = requests.draw()
            reply = {} if both.would_wait(request) else both.ask(**request)
            if request["op"] in ("submit", "batch"):
                requests.newest = max([requests.newest, *filter(None, reply.get("ids", [reply.get("id")]))])
            if number % 25 == 0:
                both.run(lambda: other == "daemon" or node.has_no_steps_left())
            if number % LIST_EVERY == 0:  # so that a difference shows soon after its cause
                both.ask(op="list", limit=300 // LIST_EVERY)
        assert {job["pool"] for job in both.ask(op="list", limit=30000)["jobs"]} == {"default"}


def test_a_cancel_of_unstarted_jobs_leaves_a_child_skipped(jobd):
    jobd.call("pool.pause")
    parent = jobd.submit("true")
    child = jobd.submit("true", after=[parent])
    counts = jobd.call("cancel", ids=[parent, child], unstarted=True)["counts"]
    assert jobd.states(parent, child) == ["cancelled", "skipped"]
    assert (counts["cancelled"], counts["skipped"]) == (1, 1)


def test_a_batch_loses_only_the_job_whose_after_a_duplicate_has_left_dangling(jobd):
    holder = jobd.submit("true", key="k")
    jobs = [{"key": "k"}, {}, {"after": [holder + 2]}, {"after": [holder + 1]}]
    reply = jobd.call("batch", jobs=jobs, defaults={"command": "true"})
    assert reply["ids"] == [holder, holder + 1, None, holder + 2]
    (refusal,) = reply["refused"]
    assert (refusal["index"], refusal["error"]["code"]) == (2, "notFound")
    assert refusal["error"]["message"].startswith(f"after: there is no job {holder + 2};")


def test_a_retry_in_a_deleted_pool_is_refused(jobd):
    jobd.set_pool("gone", size=1)
    homeless, other = jobd.submit("false", pool="gone"), jobd.submit("false")
    jobd.call("wait", ids=[homeless, other])
    until(lambda: jobd.ask("pool.delete", pool="gone")["ok"])
    until(lambda: "gone" not in jobd.call("stats")["pools"])
    assert jobd.error("retry", id=homeless) == "notFound"
    reply = jobd.call("retry", ids=[homeless, other])
    assert reply["retried"] == [other] and jobd.states(homeless) == ["failed"]
    assert [(each["id"], each["error"]["code"]) for each in reply["refused"]] == [(homeless, "notFound")]


ALICE, BOB = 1, 2


SHARED = "[daemon]\nsocketGroup = users\n{}\n[pool default]\nsize = 2\n"


@needs_root
def test_a_batch_is_stored_as_far_as_the_quota_goes(idle):
    jobd = idle.start(SHARED.format("maxJobsPerUser = 3"))
    jobd.call("pool.pause")
    with jobd.connect_as(ALICE) as alice:
        reply = alice.call("batch", jobs=[{"command": "true"}] * 5)
    message = "the job's user has 3 unfinished jobs, and maxJobsPerUser is 3; wait for some, or cancel them"
    assert reply["ids"] == [1, 2, 3, None, None] and jobd.ids() == [1, 2, 3]
    assert reply["refused"] == [{"index": n, "error": {"code": "rejected", "message": message}} for n in (3, 4)]


@needs_root
def test_firings_count_against_the_quota_of_the_user_whom_they_run_as(idle):
    jobd = idle.start(SHARED.format("maxJobsPerUser = 2"))
    jobd.call("pool.pause")
    rule = {"user": "bin", "command": "true"}
    jobd.batch(["true"] * 2, user="bin")
    jobd.call("schedule.add", name="timed", fixedRate="10ms", **rule)
    until(lambda: jobd.call("schedule.show", name="timed")["schedule"]["missed"] or len(jobd.ids()) > 2)
    assert len(jobd.ids()) == 2
    jobd.call("schedule.add", name="by-hand", cron="@yearly", **rule)
    refusal = jobd.ask("schedule.run", name="by-hand")["error"]
    assert refusal["code"] == "rejected" and "maxJobsPerUser" in refusal["message"]


@needs_root
def test_history_is_taken_from_whoever_has_most(idle):
    idle.options = "--allow-root", "--history-jobs=6"  # a node's history limits are its agent's
    jobd = idle.start(SHARED.format("historyJobs = 6"))
    with ExitStack() as stack:
        alice, bob = (stack.enter_context(jobd.connect_as(user)) for user in (ALICE, BOB))
        older = [bob.call("submit", command="true")["id"], jobd.submit("true")]
        jobd.call("wait", ids=older)
        many = alice.call("batch", jobs=[{"command": "true"}] * 10)["ids"]
    until(lambda: len(jobd.ids()) == 6 == len(jobd.ids(state="succeeded")))
    assert jobd.ids()[:2] == older and many[-1] in jobd.ids()
