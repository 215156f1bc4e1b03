"""afterAny and afterFailure, and the ways to name the jobs that one waits for."""

import json

import pytest
from support import Gate, daemon_only, lines_of
from test_finding import printed


def ended(jobd, *jobs):
    return [jobd.wait(job)["state"] for job in jobs]


@pytest.mark.parametrize("has_ended", [False, True])
@pytest.mark.parametrize("outcome", ["succeeded", "failed", "cancelled", "skipped"])
def test_what_each_kind_makes_of_its_parents_end(jobd, outcome, has_ended):
    good, bad = jobd.batch(["true", "false"], paused=True)
    parent = jobd.submit("false" if outcome == "failed" else "true", after=[bad if outcome == "skipped" else good])

    def end():
        if outcome == "cancelled":
            jobd.call("cancel", id=parent)
        jobd.call("resume", ids=[good, bad])
        assert ended(jobd, parent, good)[0] == outcome

    if has_ended:
        end()
    children = [jobd.submit("true", **{kind: [parent, good]}) for kind in ("after", "afterAny", "afterFailure")]
    if not has_ended:
        assert jobd.states(*children) == ["waiting"] * 3
        end()
    is_good = outcome == "succeeded"
    expected = ["succeeded", "succeeded", "skipped"] if is_good else ["skipped", "succeeded", "succeeded"]
    assert ended(jobd, *children) == expected


def test_after_failure_waits_until_all_have_ended(jobd):
    gate = Gate(jobd)
    parents = jobd.batch(["false", gate.command])
    alert = jobd.submit("true", afterFailure=parents)
    assert ended(jobd, parents[0]) == ["failed"] and jobd.states(alert) == ["waiting"]
    gate.open()
    assert ended(jobd, alert) == ["succeeded"]


def test_an_alert_that_was_not_needed_counts_as_a_success(jobd):
    lines = [{"name": "work", "command": "true"}, {"name": "alert", "command": "true", "afterFailure": ["work"]}]
    lines += [{"command": "true", "afterAny": ["alert"]}]
    text = "\n".join(map(json.dumps, lines)).encode()
    assert jobd.ctl("batch", "--jsonl", "--batch", "b", "--fail-fast", input=text).returncode == 0
    assert jobd.states(1, 2, 3) == ["succeeded", "skipped", "succeeded"] and "not needed" in jobd.get(2)["reason"]
    assert jobd.ctl("wait", 2).returncode == jobd.ctl("wait", "--batch", "b").returncode == 0
    assert printed(jobd, "retry", "--batch", "b") == "retried 0 jobs\n"
    assert ended(jobd, jobd.submit("true", afterFailure=[2])) == ["skipped"]
    assert b"only after a failure" in jobd.ctl("retry", jobd.submit("true", after=[2])).stderr


def test_fail_fast_spares_the_clean_up_and_the_alert(jobd):
    lines = [{"name": "work", "command": command} for command in ("false", "sleep 100")]
    lines += [{"command": "true", kind: ["work"]} for kind in ("afterAny", "afterFailure")]
    text = "\n".join(map(json.dumps, lines)).encode()
    assert jobd.ctl("batch", "--jsonl", "--fail-fast", input=text).returncode == 1
    assert jobd.states(1, 2, 3, 4) == ["failed", "cancelled", "succeeded", "succeeded"]


def test_a_parents_retry_makes_only_those_wait_again_that_never_ran(jobd):
    parent = jobd.submit("[ $JOBD_ATTEMPT = 1 ]")
    ran = jobd.submit("echo >>marks", afterAny=[parent])
    held = jobd.submit("true", afterAny=[parent], paused=True)
    alert = jobd.submit("true", afterFailure=[parent])
    assert ended(jobd, ran, alert) == ["succeeded", "skipped"]
    jobd.call("pool.pause")
    jobd.call("resume", id=held)
    jobd.call("retry", id=parent)
    assert jobd.states(ran, held, alert) == ["succeeded", "waiting", "waiting"]
    jobd.call("pool.resume")
    assert ended(jobd, parent, held, alert) == ["failed", "succeeded", "succeeded"]
    assert len(lines_of(jobd.folder / "marks")) == 1


@pytest.mark.parametrize("last, expected", [("true", "skipped"), ("false", "succeeded")])
def test_many_parents_of_each_kind(jobd, last, expected):
    parents = jobd.batch(["true"] * 599 + [last], paused=True)
    job = jobd.submit("true", after=parents[:300], afterAny=parents, afterFailure=parents[200:])
    assert jobd.get(job)["afterFailure"] == parents[200:] and jobd.get(job)["after"] == parents[:300]
    jobd.call("resume", ids=parents)
    assert ended(jobd, job) == [expected]


def test_the_options_take_ids_ranges_and_the_jobs_that_a_batch_has_now(jobd):
    jobd.call("pool.pause")
    jobd.batch(["true"] * 3)
    for _ in range(2):
        printed(jobd, "submit", "--batch", "my files", "true")
    printed(jobd, "submit", "--after", "1-2", "--after-any", "batch:my files,3", "--after-failure", "1 last", "true")
    printed(jobd, "submit", "--batch", "my files", "true")
    assert [jobd.get(6)[kind] for kind in ("after", "afterAny", "afterFailure")] == [[1, 2], [3, 4, 5], [1, 5]]
    assert b'no batch "none"' in jobd.ctl("submit", "--after", "batch:none", "true").stderr
    assert jobd.ctl("submit", "--after", "", "true").returncode == 2 and len(jobd.ids()) == 7


def test_a_line_may_name_only_earlier_lines(jobd):
    result = jobd.ctl("batch", "--jsonl", input=b'{"command":"true","after":["b"]}\n{"command":"true","name":"b"}')
    assert b'line 1: after: no earlier line has the name "b"' in result.stderr and not jobd.ids()


@daemon_only("it is about jobctl, and takes long")
def test_names_reach_across_the_requests_of_a_large_file(jobd):
    jobd.call("pool.pause")
    jobd.submit("true")
    count = 25000
    lines = [{"command": "true", "name": f"n{n}", "after": [f"n{n // 2}" if n else 1]} for n in range(count)]
    ids = printed(jobd, "batch", "--jsonl", input="\n".join(map(json.dumps, lines)).encode()).split()
    assert len(ids) == count
    for n in 1, 999, 1000, 1001, 10001, count - 1:
        assert jobd.get(int(ids[n]))["after"] == [int(ids[n // 2])]


def test_a_pipeline_is_broken_mended_and_finished(jobd):
    printed(jobd, "submit", "--name", "download", "echo 1 >a; echo 2 >b")
    printed(jobd, "submit", "--batch", "files", "--after", "1", "cp a a.out")
    printed(jobd, "submit", "--batch", "files", "--after", "1", "cp --wrong b b.out")
    printed(jobd, "submit", "--name", "merge", "--after", "batch:files", "cat a.out b.out")
    printed(jobd, "submit", "--after-any", "4", "echo clean-up >>marks")
    printed(jobd, "submit", "--after-failure", "1-4", "echo alert >>marks")
    assert ended(jobd, 3, 4, 5, 6) == ["failed", "skipped", "succeeded", "succeeded"]
    printed(jobd, "set", "--batch", "files", "--state", "failed", "--", "cp b b.out")
    printed(jobd, "retry", "--batch", "files")
    assert ended(jobd, 4) == ["succeeded"] and printed(jobd, "logs", "--name", "merge") == "1\n2\n"
    assert sorted(lines_of(jobd.folder / "marks")) == ["alert", "clean-up"]
