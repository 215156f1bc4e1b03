"""One way to name jobs; list, logs and batches."""

import json
import os
import pty
import random

import pytest
from harness import until
from support import Gate, Terminal, await_pid, daemon_only, needs_root

SHARED = "[daemon]\nsocketGroup = users\n"
ALICE = 1
AS_ALICE = {"user": ALICE, "group": ALICE, "extra_groups": [100]}


def printed(jobd, *words, **options):
    result = jobd.ctl(*words, **options)
    assert result.returncode == 0, result
    return result.stdout.decode()


def found(jobd, *words, **options):
    return list(map(int, printed(jobd, "list", "-q", *words, **options).split()))


def test_ids_ranges_lists_and_filters_name_jobs(jobd):
    jobd.set_pool("io", size=1)
    for pool in "default", "io":
        jobd.call("pool.pause", pool=pool)
    jobd.submit("echo Überall", name="first")
    jobd.call("submit", argv=["tar", "cf", "100%_done"], pool="io")
    jobd.call("batch", batch="b", jobs=[{"command": "true", "name": "NIGHTLY copy"}] * 3)
    jobd.call("schedule.add", name="s", command="true", cron="@yearly")
    jobd.call("schedule.run", name="s")
    jobd.call("cancel", id=4)
    for words, expected in [
        ([], [1, 2, 3, 4, 5, 6]),
        (["1,3-4", "6"], [1, 3, 4, 6]),
        (["1 2\n5\r\n"], [1, 2, 5]),
        (["5-900"], [5, 6]),
        (["last"], [6]),
        (["--pool", "io"], [2]),
        (["--batch", "b", "--state", "queued"], [3, 5]),
        (["1-3", "--batch", "b"], [3]),
        (["--name", "first"], [1]),
        (["--schedule", "s"], [6]),
        (["--grep", "üBER"], [1]),
        (["--grep", "nightly"], [3, 4, 5]),
        (["--grep", "tar cf"], [2]),
        (["--grep", "%_"], [2]),
        (["--user", os.geteuid()], [1, 2, 3, 4, 5, 6]),
        (["--user", "no-such-user"], []),
        (["--since", "1h", "-n", 2], [5, 6]),
        (["--since", "yesterday", "--until", "tomorrow", "1"], [1]),
        (["--until", "1h"], []),
        (["--since", "2999-01-01"], []),
    ]:
        assert found(jobd, *words) == expected, words
    assert [job["id"] for job in json.loads(printed(jobd, "queue", "--json", "--grep", "copy"))] == [3, 5]
    assert jobd.call("cancel", grep="NIGHTLY")["counts"]["cancelled"] == 2
    assert printed(jobd, "retry", "--grep", "copy", "4-5") == "retried 2 jobs\n"
    assert printed(jobd, "cancel", "1-2") == "cancelled 2 jobs\n"
    assert printed(jobd, "clean", "--grep", "echo") == "removed 1 job\n"
    assert jobd.call("wait", ids=[[3, 6]], state="cancelled")["counts"]["cancelled"] == 1
    assert found(jobd) == [2, 3, 4, 5, 6]


def test_filters_agree_with_a_plain_search(jobd):
    chance = random.Random(1)
    jobd.call("pool.pause")
    jobs = [{"command": "".join(chance.choices("aAbB ", k=6)) + "x", "name": chance.choice("pq")} for _ in range(3000)]
    jobd.call("batch", jobs=jobs)
    for _ in range(30):
        text, name, limit = "".join(chance.choices("aAbB ", k=4)), chance.choice("pq"), chance.choice([3, 3000])
        ranges = [sorted(chance.sample(range(1, 3100), 2)) for _ in range(3)]
        expected = [
            number
            for number, job in enumerate(jobs, 1)
            if text.lower() in job["command"].lower()
            if job["name"] == name and any(first <= number <= last for first, last in ranges)
        ]
        reply = jobd.call("list", grep=text, name=name, ids=ranges, limit=limit)
        assert [job["id"] for job in reply["jobs"]] == expected[::-1][:limit]
        assert reply["more"] == (len(expected) > limit)


@pytest.mark.parametrize("verb", ["wait", "cancel", "retry", "pause", "resume", "first", "logs", "clean", "list"])
def test_an_empty_variable_names_no_job(jobd, verb):
    jobd.wait(jobd.submit("true"))
    for words in [""], ["3-1"], ["x"], ["--grep", ""], ["--batch", ""], ["--user", ""], ["--state", ""]:
        assert jobd.ctl(verb, *words).returncode != 0, words
    assert jobd.ctl(verb).returncode == (0 if verb in ("logs", "clean", "list") else 2)


def test_a_mistyped_name_is_noticed(jobd):
    jobd.wait(jobd.submit("true", name="build"))
    for words in ["wait", "--name", "biuld"], ["wait", "90-95"], ["set", 1, "--name", "new", "--timeout", 5]:
        result = jobd.ctl(*words)
        assert result.returncode == 1 and b"no job matches" in result.stderr, words
    assert b"--rename" in result.stderr
    assert printed(jobd, "wait", "--state", "running") == printed(jobd, "wait", "--all", "--name", "none") == ""


@needs_root
def test_roots_own_dying_jobs_are_not_counted_as_anothers(jobd):
    for _ in range(30):
        jobd.batch(["sleep 100"] * 2)
        assert not jobd.ctl("cancel", "--all").stderr


def test_show_and_logs_default_to_the_last_job(jobd):
    assert b"you have no job" in jobd.ctl("logs").stderr
    jobd.call("wait", ids=jobd.batch(["echo one", "echo two; exit 3"]))
    assert printed(jobd, "logs") == "two\n"
    assert json.loads(printed(jobd, "show", "--json"))["id"] == 2
    assert jobd.ctl("wait", "last").returncode == 3


@needs_root
def test_a_filter_changes_only_your_own_jobs_unless_it_says_otherwise(idle, connect_as):
    jobd = idle.start(SHARED)
    jobd.call("pool.pause")
    alice = connect_as(ALICE)
    own, hers = jobd.submit("true", name="n"), alice.call("submit", command="true", name="n")["id"]
    assert found(jobd, "--name", "n") == [own, hers] and found(jobd, "last") == [own]
    assert found(jobd, "--grep", "true", **AS_ALICE) == [hers] and found(jobd, "--user", "root", **AS_ALICE) == []
    for op in "pause", "resume", "first", "cancel", "retry":
        assert alice.ask(op, id=own)["error"]["code"] == "notFound"
        assert alice.ask(op, name="n", allUsers=True)["error"]["code"] == "denied"
    assert alice.ask("update", ids=[own], set={"name": "x"})["error"]["code"] == "notFound"
    assert alice.call("pause", user="root")["paused"] == []
    assert jobd.call("pause", name="n")["paused"] == [own]
    assert printed(jobd, "pause", "--user", "daemon") == "paused 1 job\n" and jobd.get(hers)["paused"]
    assert printed(jobd, "resume", "--name", "n", "--all-users") == "resumed 2 jobs\n"
    assert b"1 job of other users remains" in jobd.ctl("cancel", "--all").stderr
    assert jobd.states(own, hers) == ["cancelled", "queued"]
    assert not jobd.ctl("cancel", "--all", "--all-users").stderr and jobd.states(hers) == ["cancelled"]


@needs_root
@pytest.mark.parametrize("answer, left", [(b"n\n", [2]), (b"y\n", []), (None, [])])
def test_roots_clean_asks_on_a_terminal_before_it_removes_anothers(idle, connect_as, answer, left):
    jobd = idle.start(SHARED)
    jobd.call("wait", ids=[jobd.submit("true"), connect_as(ALICE).call("submit", command="true")["id"]])
    master, slave = pty.openpty()
    os.write(master, answer or b"")
    assert jobd.ctl("clean", **({"stdin": slave, "stderr": slave} if answer else {})).returncode == 0
    assert not answer or b"1 ended job of other users?" in os.read(master, 1000)
    assert jobd.ids() == left
    os.close(master), os.close(slave)


def test_list_hides_no_running_job(jobd):
    gate = Gate(jobd)
    jobd.batch([gate.command] * 150)
    until(lambda: jobd.states(1, 2) == ["running"] * 2)
    lines = Terminal(jobd, "list", env={"NO_COLOR": "1"}, columns=200).read_until().splitlines()
    assert [line.split()[0] for line in lines if " running " in line] == ["1", "2"]
    assert len(lines) == 104 and "before 51 are left out" in lines[-1]
    assert [job["id"] for job in json.loads(printed(jobd, "list", "--json"))] == list(range(150, 50, -1))
    assert len(found(jobd)) == 150


@pytest.mark.parametrize("columns", [60, 90, 130])
def test_queue_gives_a_reason_the_room_that_the_terminal_has(jobd, columns):
    reason = jobd.get(jobd.submit("echo " + "long " * 40, paused=True))["reason"]
    row = Terminal(jobd, "queue", env={"NO_COLOR": "1"}, columns=columns).read_until().splitlines()[1]
    assert len(row) == columns and (reason in row) == (columns > 60) and "echo long" in row


@pytest.mark.parametrize("count", [0, 1, 3, 70000, 300000])
def test_logs_gives_the_last_lines(jobd, count):
    jobd.wait(jobd.submit("seq 200000; printf end"))
    lines = [f"{n}\n" for n in range(1, 200001)] + ["end"]
    assert printed(jobd, "logs", "-n", count) == "".join(lines[max(0, len(lines) - count) :])


def test_logs_follows_from_the_last_lines(jobd):
    gate = Gate(jobd)
    job = jobd.submit(f"seq 9; {gate.command}; echo more")
    until(lambda: jobd.call("logs", id=job)["data"])
    with jobd.spawn_ctl("logs", "-f", "-n", 2, job) as follower:
        assert follower.stdout.read(4) == b"8\n9\n"
        gate.open()
        assert follower.communicate() == (b"more\n", b"")


def test_logs_tags_the_lines_of_several_jobs(jobd):
    jobd.call("wait", ids=[jobd.submit("echo a; printf b", name="x\033[2J"), jobd.submit("echo c; echo d >&2")])
    result = jobd.ctl("logs", "--tag", "1-2")
    assert result.stdout == b"x\\x1b[2J\ta\nx\\x1b[2J\tb\n2\tc\n" and result.stderr == b"2\td\n"
    assert printed(jobd, "logs", "1,2") == "a\nbc\n"


def test_logs_with_a_filter_follows_jobs_that_start_later(jobd):
    jobd.submit("echo early", name="watched")
    with jobd.spawn_ctl("logs", "-f", "--tag", "--grep", "watch") as follower:
        try:
            assert follower.stdout.readline() == b"watched\tearly\n"
            jobd.submit("echo other")
            jobd.submit("echo late", name="watch it")
            assert follower.stdout.readline() == b"watch it\tlate\n"
            for text in "mended", "again":
                jobd.wait(1)
                jobd.call("update", id=1, set={"command": f"echo {text}"})
                jobd.call("retry", ids=[1, 2])
                assert follower.stdout.readline() == f"watched\t{text}\n".encode()
        finally:
            follower.kill()
    jobd.call("batch", batch="b", jobs=[{"command": f"echo {n}"} for n in range(9)])
    assert sorted(printed(jobd, "follow", "--batch", "b").split()) == list("012345678")


def test_logs_follows_only_the_results_that_it_names(jobd):
    jobd.wait(jobd.submit("echo first; false"))
    with jobd.spawn_ctl("logs", "-f", "--state", "failed") as follower:
        try:
            assert follower.stdout.readline() == b"first\n"
            jobd.submit("echo bad; false", afterAny=[jobd.submit("echo good")])
            assert follower.stdout.readline() == b"bad\n"
        finally:
            follower.kill()


def test_merged_output_keeps_its_order(jobd):
    result = jobd.ctl("run", "--merge-output", "for n in $(seq 500); do echo o$n; echo e$n >&2; done")
    assert result.stdout.split() == [b"%s%d" % (stream, n) for n in range(1, 501) for stream in (b"o", b"e")]
    assert not result.stderr and jobd.get(1)["mergeOutput"]


@daemon_only("a cluster cannot tell a running job's usage")
def test_show_gives_a_running_jobs_pid_cpu_time_and_memory(jobd):
    job = jobd.submit("echo $$ >pid; dd if=/dev/zero of=/dev/null bs=50M; true")
    pid = await_pid(jobd.folder / "pid")

    def shown():
        return json.loads(printed(jobd, "show", "--json", job))

    until(lambda: shown()["cpuSeconds"] > 0.1 and shown()["rssBytes"] > 50 << 20)
    assert shown()["pid"] == pid and f"pid          {pid}\n" in printed(jobd, "show")
    jobd.call("cancel", id=job)


def test_batches_shows_progress_and_events_carry_name_and_batch(jobd):
    with jobd.connect() as listener:
        listener.call("events")
        printed(jobd, "submit", "--batch", "b", "--name", "n", "false")
        events = [listener.receive()]
        while events[-1]["state"] != "failed":
            events.append(listener.receive())
    assert {(event["name"], event["batch"]) for event in events} == {("n", "b")}
    printed(jobd, "submit", "--batch", "b", "--paused", "true")
    assert printed(jobd, "batches").split("\n")[1].split() == "b 1/2 [##### ] 1 waiting, 1 failed".split()
