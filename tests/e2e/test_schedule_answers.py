"""One command for each question about a schedule; --replace; L, seconds and years."""

import json

import pytest
from harness import until
from support import needs_root, samples, seconds


def add(jobd, name, command="true", *options, cron="@yearly"):
    result = jobd.ctl("schedule", "add", name, "--cron", cron, *options, command)
    assert result.returncode == 0, result
    return result


def show(jobd, name):
    return jobd.call("schedule.show", name=name)["schedule"]


def test_run_wait_and_logs_take_any_unambiguous_part_of_a_name(jobd):
    add(jobd, "db-backup", "echo out; echo err >&2; test -e mended || exit 3")
    add(jobd, "db")
    assert b"no run of schedule db-backup" in jobd.ctl("schedule", "logs", "back").stderr
    ran = jobd.ctl("schedule", "run", "--wait", "BACK")
    assert (ran.returncode, ran.stdout) == (3, b"out\n") and ran.stderr.endswith(b"that is schedule db-backup\nerr\n")
    logs = jobd.ctl("schedule", "logs", "backup")
    assert logs.stdout == b"out\n" and logs.stderr.endswith(b": failed with exit code 3\nerr\n")
    (jobd.folder / "mended").touch()
    assert jobd.ctl("schedule", "run", "--wait", "backup").returncode == 0
    assert b"succeeded" in jobd.ctl("schedule", "logs", "backup").stderr
    assert b"job 1, of" in jobd.ctl("schedule", "logs", "--failed", "backup").stderr
    assert json.loads(jobd.ctl("schedule", "show", "--json", "db").stdout)["name"] == "db"
    assert b"could mean 2 schedules: db" in jobd.ctl("schedule", "show", "d").stderr
    assert (
        jobd.ctl("schedule", "remove", "backup").returncode == 1
        and jobd.error("schedule.run", name="back") == "notFound"
    )


def test_show_tells_the_median_and_longest_time_and_a_metric_the_last(jobd):
    add(jobd, "s", "sleep $(cat pause); test $JOBD_JOB_ID != 1")
    times = []
    for pause in ["0.2", *["0"] * 10, "0.05"]:
        (jobd.folder / "pause").write_text(pause)
        job = jobd.wait(jobd.call("schedule.run", name="s")["id"])
        times.append(seconds(job["finishedAt"]) - seconds(job["startedAt"]))
    found, median = show(jobd, "s"), sum(sorted(times)[5:7]) / 2
    assert [found["medianSeconds"], found["longestSeconds"]] == pytest.approx([median, max(times)], abs=0.0011)
    assert b", of 12 runs\n" in jobd.ctl("schedule", "show", "s").stdout
    metrics = samples(jobd.ctl("stats", "--prometheus").stdout.decode())
    assert [value for name, value in metrics.items() if "last_run_duration" in name] == pytest.approx(
        times[-1:], abs=0.001
    )
    assert b"job 1, of" in jobd.ctl("schedule", "logs", "--failed", "s").stderr


def test_list_within_shows_what_is_due_by_time(jobd):
    for name, delay in ("c", "50m"), ("a", "2h"), ("b", "10m"), ("paused", "1m"):
        jobd.call("schedule.add", name=name, fixedRate="1d", initialDelay=delay, command="true")
    jobd.call("schedule.pause", name="paused")
    assert [line.split()[0] for line in jobd.ctl("schedule", "list", "--within", "1h").stdout.splitlines()] == [
        b"NAME",
        b"b",
        b"c",
    ]
    assert b"no schedule is due within 1m" in jobd.ctl("schedule", "list", "--within", "1m").stderr


def test_replace_is_safe_to_repeat_and_keeps_the_runs_the_pause_and_the_next_time(jobd):
    words = ["schedule", "add", "s", "--replace", "--fixed-rate", "1d", "--initial-delay", "1h"]
    assert jobd.ctl(*words, "false").returncode == 0
    job = jobd.wait(jobd.call("schedule.run", name="s")["id"])["id"]
    before = show(jobd, "s")
    assert jobd.ctl(*words, "false").returncode == 0 and show(jobd, "s") == before
    assert jobd.ctl(*words, "echo new").returncode == 0 and show(jobd, "s") == {**before, "command": "echo new"}
    jobd.call("schedule.pause", name="s")
    add(jobd, "s", "true", "--replace")
    found = show(jobd, "s")
    assert (found["paused"], found["lastJob"], found["cron"], "fixedRate" in found) == (True, job, "@yearly", False)
    assert b"--replace changes it" in jobd.ctl("schedule", "add", "s", "--cron", "@daily", "true").stderr
    if jobd.is_cluster:  # which has no schedules from a config
        return
    jobd.config.write_text("[schedule filed]\ncron = @daily\ncommand = true\n")
    jobd.call("reload")
    assert jobd.error("schedule.add", name="filed", replace=True, cron="@daily", command="true") == "conflict"


@needs_root
def test_user_says_whose_schedule_root_means(idle, connect_as):
    jobd = idle.start("[daemon]\nsocketGroup = users\n")
    for uid in 1, 2:
        connect_as(uid).call("schedule.add", name="s", cron="@yearly", command="id -un")
    assert b"s of daemon, s of bin; add --user" in jobd.ctl("schedule", "run", "s").stderr
    assert jobd.ctl("schedule", "run", "--wait", "--user", "bin", "s").stdout == b"bin\n"


def test_l_and_seven_fields_give_their_times(idle):
    for expression, times in [
        ("0 12 L * *", ["2028-01-31T12:00:00", "2028-02-29T12:00:00", "2028-03-31T12:00:00"]),
        ("0 0 15,l 2 *", ["2028-02-15T00:00:00", "2028-02-29T00:00:00", "2029-02-15T00:00:00"]),
        ("*/20 1 0 * * * *", ["2028-01-01T00:01:00", "2028-01-01T00:01:20", "2028-01-01T00:01:40"]),
        ("5 4 3 L feb * 2031,2096", ["2031-02-28T03:04:05", "2096-02-29T03:04:05"]),
    ]:
        printed = idle.ctl("cron", "next", expression, "--tz", "UTC", "--from", "2028-01-01T00:00Z", "-n", 3).stdout
        assert [line[:19] for line in printed.decode().splitlines()] == times
    for expression in (
        "0 0 * * L",
        "0 0 L-2 * *",
        "0 0 LW * *",
        "0 0 1-L * *",
        "0 0 0 * * *",
        "60 0 0 * * * *",
        "0 0 0 * * * 2100",
    ):
        assert idle.ctl("cron", "next", expression).returncode == 1
    checked = idle.ctl("cron", "check", "-", input=b"0 0 L * * true\n")
    assert checked.returncode == 0 and b"cron does not know it" in checked.stderr


def test_a_schedule_with_seconds_fires_on_them(jobd):
    assert b"never due" in add(jobd, "past", cron="0 0 0 1 1 * 2020").stderr
    add(jobd, "s", cron="* * * * * * *")
    first, second = (seconds(jobd.get(job)["dueAt"]) for job in until(lambda: jobd.ids()[1:] and jobd.ids())[:2])
    assert first % 1 == 0 and 1 <= second - first < 60
