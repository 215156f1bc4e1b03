"""Notices of jobs, batches and schedules arrive, once for each result, and users' text stays text in them."""

import email.policy
import json
import random
import re
import subprocess
import time
from itertools import takewhile
from pathlib import Path

from cron_rig import ME
from harness import until
from support import (
    ROOT,
    SANITIZED,
    Gate,
    MovableClock,
    await_lines,
    daemon_only,
    fakes_time,
    fill,
    mount_small_disk,
    needs_root,
    samples,
    seconds,
)

NOTICES = "notices+"
SHARED = "[daemon]\nsocketGroup = users\n"
ALICE, BOB = 1, 2


def notices_of(jobd, job):
    return jobd.get(job).get("notices", [])


def run_schedule(jobd, name="s"):
    return jobd.wait(jobd.call("schedule.run", name=name)["id"])["id"]


def test_a_failure_is_posted_once_with_its_job_and_last_lines_and_no_environment(jobd, receiver):
    command = "seq 5000; printf '10%%\\r100%%\\r\\n\\033[31m\\377 bad' >&2; exit 3"
    job = jobd.submit(command, name="sums", retries=2, retryDelay=0, notify=[receiver.url], env={"KEY": "hidden"})
    jobd.wait(job)
    (notice,) = receiver.take(jobd)
    assert (notice["event"], notice["job"]["id"], notice["job"]["attempt"]) == ("failure", job, 3)
    assert notice["output"] == "".join(f"{n}\n" for n in range(4981, 5001)) + "100%\n\\x1b[31m\\xff bad\n"
    assert notice["subject"] == f'{notice["host"]}: job {job} "sums" failed with exit code 3'
    assert notice["text"].startswith(f"{notice['host']}: job {job} `sums` failed with exit code 3\n```\n4981\n")
    assert "hidden" not in json.dumps(notice) and receiver.url not in json.dumps(notice)
    assert f"notice       failure to {receiver.url}: arrived\n" in jobd.ctl("show", job).stdout.decode()


def test_notify_on_chooses_the_events_and_a_retry_can_recover(jobd, receiver):
    for events, expected in [
        (None, "failure success"),
        (["Success"], "success"),
        (["recovery", "success"], "recovery"),
    ]:
        job = jobd.submit('[ "$JOBD_ATTEMPT" = 2 ]', notify=[receiver.url], notifyOn=events)
        jobd.wait(job)
        jobd.call("retry", id=job)
        jobd.wait(job)
        assert [notice["event"] for notice in receiver.take(jobd)] == expected.split()


def test_a_job_that_never_ran_has_its_notice_and_a_requests_ids_stay_consecutive(jobd, receiver):
    failed, notify = jobd.wait(jobd.submit("false"))["id"], [receiver.url]
    jobs = [{"after": [failed], "notify": notify}, {"after": [2], "notify": notify}, {"delay": "1h", "notify": notify}]
    ids = jobd.call("batch", batch="b", jobs=jobs, defaults={"command": "true"})["ids"]
    assert ids == [2, 3, 4] == jobd.ids(batch="b")
    jobd.call("cancel", id=4)
    jobd.wait(jobd.call("submit", argv=["/no/such"], notify=notify)["id"])
    told = receiver.take(jobd)
    assert [notice["job"]["state"] for notice in told] == ["skipped", "skipped", "cancelled", "failed"]
    assert {notice["event"] for notice in told} == {"failure"} and "job 1" in told[0]["job"]["reason"]


def test_a_running_job_can_be_given_a_target(jobd, receiver):
    gate = Gate(jobd)
    job = jobd.submit(gate.command)
    until(lambda: jobd.states(job) == ["running"])
    assert jobd.ctl("set", job, "--notify", receiver.url).returncode == 0
    gate.open()
    assert jobd.wait(job)["attempt"] == 1 and receiver.take_events(jobd) == [("success", None)]


def test_notices_are_in_no_plain_list_count_or_event(jobd, receiver):
    receiver.status = 503
    with jobd.connect() as events:
        events.call("events")
        first = jobd.wait(jobd.submit("true", notify=[receiver.url]))["id"]
        until(lambda: receiver.refused)
        last = jobd.wait(jobd.submit("true"))["id"]
        assert {event["id"] for event in takewhile(lambda event: event["id"] != last, iter(events.receive, None))} == {
            first
        }
    assert jobd.ids() == [first, last] == jobd.ids(since="2020-01-01T00:00Z") and jobd.ids(name="success") == []
    assert jobd.ids(pool=NOTICES) == [first + 1] and jobd.call("queue")["jobs"] == []
    until(lambda: jobd.call("stats")["completedTaskCount"] == 2)
    assert jobd.call("stats")["taskCount"] == 2 and list(jobd.call("stats")["pools"]) == ["default"]
    assert jobd.ctl("wait", f"{first}-{last}").returncode == jobd.ctl("wait", "--all").returncode == 0
    until(lambda: notices_of(jobd, first)[0]["attempts"])
    assert b"has not arrived yet, after" in jobd.ctl("show", first).stdout
    assert jobd.error("submit", command="true", pool=NOTICES) == "badRequest"
    for op, fields in [
        ("pause", {"id": 2}),
        ("update", {"id": 2, "set": {"pool": "default"}}),
        ("pool.pause", {"pool": NOTICES}),
    ]:
        assert jobd.error(op, **fields) == "conflict"
    assert jobd.call("clean")["removed"] == 2 and jobd.ids(pool=NOTICES) == [first + 1]
    receiver.status = 200
    assert receiver.take(jobd)[0]["id"] == receiver.refused[0]["id"]
    assert jobd.call("clean")["removed"] == 0 and jobd.ids(pool=NOTICES) == []


NASTY = [
    "a\"b'c\\ $(touch pwned) `touch pwned`",
    "x\nBcc: evil@example.org\r\n\nbody",
    "<!channel> <@U1> & ``` @all [a](http://b)",
    "=?UTF-8?Q?=0ABcc:_evil?=",
    "grüße \u202e " + "€" * 20,
    '"\nurl = "http://127.0.0.1:1/',
]


def test_a_jobs_name_stays_text_in_the_mail_the_json_the_chat_text_and_the_command(cron, receiver):
    jobd = cron.start()
    command = 'run:printf %s "$JOBD_NAME" >name.$JOBD_JOB_ID; cat >json.$JOBD_JOB_ID'
    targets = [receiver.url, "mailto:ops@example.org", command]
    jobs = [jobd.submit('echo "$NAME"; false', name=name, notify=targets, env={"NAME": name}) for name in NASTY]
    jobd.call("wait", ids=jobs)
    posts = sorted(receiver.take(jobd), key=lambda post: post["job"]["id"])
    mails = cron.await_mails(len(jobs), policy=email.policy.default)
    for name, job, post, mail in zip(NASTY, jobs, posts, mails, strict=True):
        assert post["job"]["name"] == name == json.loads((jobd.folder / f"json.{job}").read_text())["job"]["name"]
        assert (jobd.folder / f"name.{job}").read_bytes() == name.encode()
        shown = name.replace("\n", "\\n").replace("\r", "\\r").replace("\u202e", "\\u202e")
        assert mail["Subject"] == post["subject"] == f'{post["host"]}: job {job} "{shown}" failed with exit code 1'
        assert mail["Bcc"] is None and mail["Arguments"].endswith(" ops@example.org") and not mail.defects
        outside_code = re.sub(r"(?s)```.*?```|`.*?`", "", post["text"])
        assert outside_code == f"{post['host']}: job {job}  failed with exit code 1\n" and not set("<>") & set(
            post["text"]
        )
    assert "&lt;!channel&gt;" in posts[2]["text"] and not (jobd.folder / "pwned").exists()


def test_a_command_gets_the_jobs_directory_and_variables_and_its_pools_limits(jobd):
    jobd.set_pool("low", nice=19)
    target = "run:echo $JOBD_EVENT $JOBD_JOB_ID $JOBD_STATE $JOBD_EXIT_CODE $JOBD_POOL $JOBD_BATCH $OWN $(nice) >told"
    job = jobd.submit("exit 4", pool="low", batch="b", notify=[target], env={"OWN": "own"})
    assert await_lines(jobd.folder / "told", 1) == [f"failure {job} failed 4 low b own 19"]


def test_a_notifiers_url_is_in_no_job_argument_or_log_and_is_looked_up_for_each_attempt(idle, receiver):
    curl = idle.folder / "curl"
    curl.write_text(f'#!/bin/sh\necho "$@" $(env) >>{idle.folder}/seen\nexec /usr/bin/curl "$@"\n')
    curl.chmod(0o755)
    receiver.status = 500
    jobd = idle.start(f"[notifier oncall]\ntarget = {receiver.url}/s3cret1\n", PATH=f"{idle.folder}:/usr/bin:/bin")
    job = jobd.submit("false", notify=["oncall"])
    until(lambda: "will be tried again" in jobd.log.read_text())
    jobd.config.write_text(f"[notifier oncall]\ntarget = {receiver.url}/s3cret2?a=[1]&b={{2}}\n")
    jobd.call("reload")
    receiver.status = 200
    assert len(receiver.take(jobd)) == 1 and receiver.paths[-1] == "/hook/s3cret2?a=[1]&b={2}"
    first, second = jobd.get(notices_of(jobd, job)[0]["id"])["attempts"][:2]
    assert seconds(second["startedAt"]) - seconds(first["finishedAt"]) >= 2
    files = [jobd.log, jobd.folder / "seen", *(path for path in jobd.state.rglob("*") if path.is_file())]
    assert not [path for path in files if b"s3cret" in path.read_bytes()]


def test_a_bad_target_or_event_is_refused_with_its_cause(jobd):
    for fields, cause in [
        ({"notify": ["ops@example.org"]}, "a target is mailto:ADDRESS"),
        ({"notify": ["ftp://host/s3cret"]}, "a target is mailto:ADDRESS"),
        ({"notify": ["mailto:-oQ/tmp"]}, "plain addresses"),
        ({"notify": ["mailto:a@b\nBcc: c"]}, "plain addresses"),
        ({"notify": ["https:///s3cret"]}, "needs a host"),
        ({"notify": ["http://a/s3cret\nb"]}, "no blanks"),
        ({"notify": ["run: "]}, "followed by a command"),
        ({"notify": ["oncall"]}, "no [notifier oncall]"),
        ({"notify": [f"run:{n}" for n in range(9)]}, "at most 8"),
        ({"notifyOn": ["fail"]}, "one of success, failure, recovery, missed"),
    ]:
        message = jobd.ask("submit", command="true", **fields)["error"]["message"]
        assert cause in message and "s3cret" not in message
    assert jobd.error("batch", jobs=[{"command": "true", "notify": ["run:a", "run:b"]}] * 5001) == "tooLarge"
    assert jobd.error("batch", jobs=[{"command": "true"}], notify=["run:a"]) == "badRequest"
    assert jobd.error("batch", jobs=[{"command": "true"}], batch="b", notify=["oncall"]) == "notFound"
    assert jobd.ctl("submit", "--notify", "", "true").returncode == 2 and jobd.ids() == []


def test_a_trial_says_whether_it_arrived_and_is_not_repeated(cron, receiver):
    jobd = cron.start()
    assert jobd.ctl("notify", receiver.url.replace("/hook", "/moved")).stdout == b"the trial has arrived\n"
    assert receiver.take_events(jobd) == [("trial", None)] and receiver.paths == ["/new"]
    assert jobd.ctl("notify", "mailto:a,b").returncode == 0 and "trial" in cron.await_mails(1)[0]["Subject"]
    receiver.status = 404
    refused = jobd.ctl("notify", receiver.url)
    assert refused.returncode == 1 and b"404" in refused.stdout and b"did not arrive" in refused.stderr
    assert [jobd.call("metrics")[name] for name in ("noticesPending", "noticesGivenUp")] == [0, 0]


def test_a_batch_that_is_sent_in_parts_has_one_notice_for_each_round(jobd, receiver):
    marks = jobd.folder / "marks"
    batch = ["batch", "--batch", "b", "--wait", "--notify", receiver.url, "--notify-on", "success,failure,recovery"]
    lines = "true\n" * 299 + f"echo why; test -e {marks}\n"
    assert jobd.ctl(*batch, input=lines.encode()).returncode == 1
    (notice,) = receiver.take(jobd)
    assert notice["subject"].endswith(': batch "b" failed: 299 succeeded, 1 failed') and notice["output"] == "why\n"
    assert (notice["batch"], notice["counts"]["failed"], "job" in notice) == ("b", 1, False)
    assert b": arrived" in jobd.ctl("batches").stdout
    assert jobd.ctl(*batch, "--resume", input=(lines + "true\n").encode()).returncode == 1
    assert [notice["counts"]["succeeded"] for notice in receiver.take(jobd)] == [300]
    marks.touch()
    jobd.call("retry", batch="b")
    jobd.call("wait", batch="b")
    assert receiver.take_events(jobd) == [("recovery", None)]
    assert jobd.ctl(*batch, input=b"true\n").returncode == 0
    assert [notice["counts"]["succeeded"] for notice in receiver.take(jobd)] == [1]
    assert jobd.ctl(*batch[:4], input=b"false\n").returncode == 1 and receiver.take(jobd) == []


def test_a_batch_waits_for_its_last_part_also_across_a_restart(jobd, receiver):
    part = {"batch": "b", "jobs": [{"command": "true"}], "defaults": {"notify": [receiver.url]}}
    jobd.call("wait", ids=jobd.call("batch", more=True, **part)["ids"])
    assert receiver.take(jobd) == []
    (last,) = jobd.call("batch", **{**part, "jobs": [{"command": "true", "delay": "1h"}]})["ids"]
    jobd.kill()
    jobd.start().call("cancel", id=last)
    assert [notice["subject"].split(": ", 1)[1] for notice in receiver.take(jobd)] == [
        'batch "b" failed: 1 succeeded, 1 cancelled'
    ]


def test_a_batchs_jobs_count_after_they_have_left_the_history(jobd, receiver):
    gate = Gate(jobd)
    jobs = [{"command": each} for each in ("false", "true", gate.command)]
    ids = jobd.call("batch", batch="b", jobs=jobs, notify=[receiver.url])["ids"]
    jobd.call("wait", ids=ids[:2])
    assert jobd.call("clean")["removed"] == 2
    gate.open()
    jobd.wait(ids[2])
    assert receiver.take(jobd)[0]["subject"].endswith("failed: 2 succeeded, 1 failed")


def test_a_resume_keeps_the_batchs_target_and_waits_for_its_new_jobs(jobd, receiver):
    batch = ["batch", "--batch", "b", "--wait"]
    jobd.ctl(*batch, "--notify", receiver.url, input=b"test -e mended\n")
    (jobd.folder / "mended").touch()
    jobd.ctl(*batch, "--resume", input=b"test -e mended\n" + b"false\n" * 300)
    assert [notice["counts"]["failed"] for notice in receiver.take(jobd)] == [1, 300]


def test_a_job_that_was_skipped_can_recover(jobd, receiver):
    parent = jobd.submit('[ "$JOBD_ATTEMPT" = 2 ]')
    child = jobd.wait(jobd.submit("true", after=[parent], notify=[receiver.url], notifyOn=["recovery"]))["id"]
    jobd.call("retry", id=parent)
    assert jobd.wait(child)["state"] == "succeeded" and receiver.take_events(jobd) == [("recovery", None)]


def test_what_stops_a_schedule_is_always_told_and_a_new_target_hears_at_once(cron, receiver):
    jobd = cron.start()
    schedule = {"name": "s", "cron": "@yearly", "command": "false", "replace": True}
    for target in receiver.url, receiver.url + "/mended":
        jobd.call("schedule.add", notify=[target], **schedule)
        run_schedule(jobd), run_schedule(jobd)
        assert len(receiver.take(jobd)) == 1
    jobd.call("schedule.add", notify=[target], stopOnFailure=True, **schedule)
    run_schedule(jobd)
    assert ", and is paused now (job" in receiver.take(jobd)[0]["subject"]
    for line in f"@yearly {ME} true", "0 25 * * * x y", f"@yearly {ME} true", f"@yearly {ME} ", "@yearly @all true":
        cron.write(cron.system_table, f"# jobd: name=line notify={receiver.url}\n{line}\n")
        jobd.call("reload")
    first, second = receiver.take(jobd.daemon if jobd.is_cluster else jobd)  # a crontab is a daemon's own
    assert "schedule `line` cannot fire: `hour" in first["text"] and second["stopped"]


def test_a_failure_that_nobody_was_told_of_does_not_hold_back_the_next_notice(jobd, receiver):
    schedule = {"name": "s", "cron": "@yearly", "command": "false", "notify": [receiver.url], "replace": True}
    for event in "success", "failure":
        jobd.call("schedule.add", notifyOn=[event], **schedule)
        run_schedule(jobd)
    assert [notice["event"] for notice in receiver.take(jobd)] == ["failure"]


def test_a_batch_can_be_given_a_target_later(jobd, receiver):
    gate = Gate(jobd)
    ids = jobd.call("batch", batch="b", jobs=[{"command": each} for each in ("true", gate.command, "true")])["ids"]
    assert b"no target yet" in jobd.ctl("set", "--batch", "b", "--notify-on", "failure").stderr
    assert jobd.ctl("set", "--batch", "b", "--notify", receiver.url).returncode == 0
    assert receiver.take(jobd) == []
    gate.open()
    jobd.call("wait", ids=ids)
    assert [notice["counts"]["succeeded"] for notice in receiver.take(jobd)] == [3]


@fakes_time
@daemon_only("a cluster goes by its database's clock")
def test_a_schedule_that_keeps_failing_tells_at_once_then_hourly_and_of_its_recovery(idle, receiver):
    clock = MovableClock(idle, "2027-06-01T12:00:05")
    jobd, mended = clock.start_daemon(), idle.folder / "mended"
    jobd.call("schedule.add", name="s", cron="@yearly", command=f"test -e {mended}", notify=[receiver.url])
    for _ in range(3):
        run_schedule(jobd)
    assert receiver.take_events(jobd) == [("failure", 1)]
    jobd.kill()
    clock.start_daemon()
    run_schedule(jobd)
    clock.step(3600)
    job = run_schedule(jobd)
    (notice,) = receiver.take(jobd)
    assert f"that makes 4 failures since the last notice (job {job})" in notice["subject"]
    mended.touch()
    run_schedule(jobd), run_schedule(jobd)
    mended.unlink()
    run_schedule(jobd)
    assert receiver.take_events(jobd) == [("recovery", 5), ("failure", 1)]
    assert jobd.log.read_text().count("ended as failed with exit code 1") == 6


@fakes_time
@daemon_only("a cluster goes by its database's clock")
def test_a_schedule_that_keeps_missing_tells_at_once_and_then_hourly(idle, receiver):
    clock, gate = MovableClock(idle, "2027-06-01T12:00:05"), Gate(idle)
    jobd = clock.start_daemon(TZ="UTC")
    jobd.call("schedule.add", name="s", cron="1-4 12 * * *", command=gate.command, notify=[receiver.url])
    for missed in range(4):
        clock.step(60)
        until(lambda: jobd.ids() and jobd.call("schedule.show", name="s")["schedule"]["missed"] == missed)
    (notice,) = receiver.take(jobd)
    assert notice["subject"].endswith('schedule "s" missed a run: its last run has not ended')
    assert (notice["event"], notice["dueAt"]) == ("missed", "2027-06-01T12:02:00.000Z")
    clock.step(3600)
    gate.open()
    jobd.wait(jobd.ids()[0])
    assert receiver.take_events(jobd) == [("missed", 2)]
    jobd.stop()
    clock.set(86400)
    clock.start_daemon(TZ="UTC")
    assert until(lambda: receiver.take(jobd))[0]["reason"] == "the daemon was down"


@fakes_time
@daemon_only("a cluster goes by its database's clock")
def test_a_notice_is_tried_for_a_day_and_then_given_up_logged_and_counted(idle):
    clock = MovableClock(idle, "2020-06-01T12:00:05")  # behind the runner's, which is real
    jobd, delays = clock.start_daemon(), []
    job = jobd.wait(jobd.submit("true", notify=["run:exit 75"]))["id"]
    notice = notices_of(jobd, job)[0]["id"]

    def has_failed_again():
        found = jobd.get(notice)
        return found if found["attempt"] > len(delays) and found["state"] in ("waiting", "failed") else None

    while (found := until(has_failed_again))["state"] == "waiting":
        delays.append(round(seconds(found["readyAt"]) - time.time() - clock.gains["wall"]))
        jobd.stop()
        clock.set(delays[-1] + 1, "suspended")
        clock.set(delays[-1] + 1)
        clock.start_daemon()
    assert delays[0] <= 5 and delays[4:12] == sorted(delays[4:12]) and 24 <= sum(delays) / 3600 < 25
    assert b"given up, after 35 attempts" in jobd.ctl("show", job).stdout
    assert f"notice {notice} (success of job {job}) to a command is given up" in jobd.log.read_text()
    assert samples(jobd.ctl("stats", "--prometheus").stdout.decode())["jobd_notices_given_up_total"] == 1


@daemon_only("a shutdown is for one node")
def test_shutdown_tries_each_pending_notice_and_those_of_the_last_jobs(jobd, receiver):
    receiver.status = 503
    first = jobd.wait(jobd.submit("false", notify=[receiver.url]))["id"]
    notice = notices_of(jobd, first)[0]["id"]
    until(lambda: jobd.get(notice)["state"] == "waiting")
    receiver.status = 200
    last = jobd.submit("sleep 600", notify=[receiver.url, "run:false"])
    until(lambda: jobd.states(last) == ["running"])
    assert jobd.ctl("shutdown", "--now").returncode == 0
    assert sorted(notice["job"]["id"] for notice in receiver.notices) == [first, last]
    assert [notice["state"] for notice in notices_of(jobd.start(), last)] == ["arrived", "pending"]


@daemon_only("a shutdown is for one node")
def test_hung_notices_run_four_at_a_time_and_hold_up_neither_jobs_nor_a_shutdown(idle):
    jobd, gate = idle.start("[daemon]\nhookTimeout = 1s\n[pool default]\nsize = 1\n"), Gate(idle)
    jobs = [jobd.submit("true", notify=["run:" + gate.command]) for _ in range(40)]
    assert jobd.call("wait", ids=jobs)["counts"]["succeeded"] == 40
    assert jobd.stats(NOTICES)["largestPoolSize"] == 4 and jobd.ctl("shutdown").returncode == 0
    attempts = [len(jobd.get(each)["attempts"]) for each in jobd.start().ids(pool=NOTICES)]
    assert jobd.get(jobd.ids(pool=NOTICES)[0])["attempts"][0]["state"] == "timedOut" and 0 in attempts


@daemon_only("a cluster has no crontabs")
def test_crons_mail_outlives_a_crash_an_outage_and_a_clean(cron):
    working = cron.sendmail.read_text()
    cron.sendmail.write_text("#!/bin/sh\nexit 75\n")
    cron.write(cron.system_table, f"@reboot {ME} seq 100000\n")
    jobd = cron.start()
    until(lambda: "will be tried again" in jobd.log.read_text())
    assert jobd.call("clean")["kept"] == 1
    jobd.kill()
    cron.sendmail.write_text(working)
    jobd.start()
    assert cron.await_mails(1)[0].get_payload().split() == [str(n + 1) for n in range(100000)]


@daemon_only("a cluster has no crontabs")
def test_crons_mail_is_given_up_at_once_where_there_is_no_sendmail(cron):
    cron.sendmail.unlink()
    cron.write(cron.system_table, f"@reboot {ME} echo hello\n")
    jobd = cron.start()
    until(lambda: jobd.call("metrics")["noticesGivenUp"])
    assert [(notice["state"], notice["attempts"]) for notice in notices_of(jobd, 1)] == [("givenUp", 1)]


@daemon_only("it takes a minute there; test_cluster_placement.py has a lost node")
def test_no_notice_is_lost_through_kills_of_the_daemon_and_an_outage(cron, receiver):
    failures, kills = (100, 10) if SANITIZED else (1000, 100)
    jobd, chance = cron.start("[pool default]\nsize = 2\n"), random.Random(1)
    job = {"command": "false", "notify": [receiver.url, "mailto:ops"]}
    ids = []
    for kill in range(kills):
        receiver.status = 503 if kills // 10 <= kill < kills // 5 + 1 else 200
        ids += jobd.call("batch", jobs=[job] * (failures // kills))["ids"]
        posts = len(receiver.paths) + chance.randrange(failures // kills)
        until(lambda: len(receiver.paths) >= posts)
        if kill % 10 == 5:  # as at a power cut, so that some are sent twice
            jobd.process.kill()
            jobd.kill_runners_and_jobs()
        jobd.kill()
        jobd.start()
    jobd.call("wait", ids=ids)
    posts, mails = receiver.take(jobd), cron.await_mails(failures)
    assert {post["job"]["id"] for post in posts} == set(ids) == {int(mail["X-Jobd-Job-Id"] or ids[0]) for mail in mails}
    assert receiver.refused and len({(post["id"], post["job"]["id"]) for post in posts + receiver.refused}) == failures
    assert len({post["id"] for post in posts}) == failures == len({mail["X-Jobd-Notice-Id"] for mail in mails} - {None})
    print(len(receiver.refused), "refused;", len(posts), "posts;", len(mails), "mails")


@needs_root
def test_a_notice_is_sent_as_its_jobs_user_and_a_notifier_is_the_owners(cron, connect_as):
    told = cron.daemon.folder / "told"
    jobd = cron.start(SHARED + f"[notifier oncall]\ntarget = run:echo $(id -un) ${{OWN-none}} >{told}.named\n")
    alice, bob = connect_as(ALICE), connect_as(BOB)
    job = alice.call("submit", command="true", notify=["mailto:ops", f"run:id -un >{told}"])["id"]
    assert await_lines(told, 1) == ["daemon"] == cron.await_mails(1)[0]["Sent-By"].split()
    assert bob.call("list", pool=NOTICES)["jobs"] == [] and len(alice.call("list", pool=NOTICES)["jobs"]) == 2
    for op, fields in [
        ("submit", {"command": "true", "notify": ["oncall"]}),
        ("batch", {"batch": "b", "jobs": [{"command": "true"}, {"command": "true", "notify": ["oncall"]}]}),
        ("batch", {"batch": "b", "jobs": [{"command": "true"}], "defaults": {"notify": ["oncall"]}}),
        ("update", {"id": job, "set": {"notify": ["oncall"]}}),
        ("schedule.add", {"name": "s", "cron": "@daily", "command": "true", "notify": ["oncall"]}),
        ("notify", {"target": "oncall"}),
    ]:
        assert alice.ask(op, **fields)["error"]["code"] == "denied"
    alice.call("submit", command="true", batch="b")
    assert alice.ask("batch.set", batch="b", settings={"notify": ["oncall"]})["error"]["code"] == "denied"
    job = jobd.submit("true", user="daemon", notify=["oncall"], env={"OWN": "leak"})
    assert await_lines(Path(f"{told}.named"), 1) == ["root none"]
    for op, fields in ("retry", {}), ("update", {"set": {"command": "echo anything"}}):
        assert alice.ask(op, id=job, **fields)["error"]["code"] == "denied"


@needs_root
def test_notices_are_charged_to_their_user_who_takes_turns_with_the_others(idle, connect_as):
    jobd, gate = idle.start(SHARED + "maxJobsPerUser = 12\n"), Gate(idle)
    alice, bob, marks = connect_as(ALICE), connect_as(BOB), idle.folder / "marks"
    marks.touch()
    marks.chmod(0o666)
    for _ in range(2):
        targets = [f"run:echo alice >>{marks}; {gate.command} {n}" for n in range(6)]
        alice.call("wait", id=alice.call("submit", command="true", notify=targets)["id"])
    assert "Pending notices count too" in alice.ask("submit", command="true")["error"]["message"]
    bob.call("wait", id=bob.call("submit", command="true", notify=[f"run:echo bob >>{marks}"])["id"])
    await_lines(marks, 4)
    alice.call("cancel", id=jobd.ids(pool=NOTICES, state="running")[0])
    assert await_lines(marks, 5)[4] == "bob"
    gate.open()
    until(lambda: not jobd.call("metrics")["noticesPending"])
    alice.call("clean")
    assert {user["user"]: user["storedBytes"] for user in jobd.call("queue")["users"]}.get("daemon", 0) == 0


@needs_root
def test_a_result_that_comes_on_a_full_disk_has_its_notice(idle, receiver):
    mount_small_disk(idle)
    jobd, gate = idle.start(), Gate(idle)
    job = jobd.submit(f"touch up; {gate.command}; false", notify=[receiver.url])
    until((jobd.folder / "up").exists)  # it is `running` before its worker looks at the disk
    fill(jobd.state / "filler")
    gate.open()
    assert jobd.wait(job)["state"] == "failed" and notices_of(jobd, job)[0]["state"] == "pending"
    (jobd.state / "filler").unlink()
    assert receiver.take_events(jobd) == [("failure", None)]


def test_the_recipes_work(idle):
    page = (ROOT / "docs/notices.md").read_text().split("## Recipes")[1]
    for name in "curl", "notify-send":
        (idle.folder / name).write_text(f'#!/bin/sh\necho {name} "$@" >>{idle.folder}/calls\n')
        (idle.folder / name).chmod(0o755)
    idle.environment["PATH"] = f"{idle.folder}:{idle.environment['PATH']}"
    lines = re.findall(r"^    (.*)", page, re.M)
    jobd = idle.start("".join(line + "\n" for line in lines if not line.startswith("jobctl")))
    script = "\n".join(line for line in lines if line.startswith("jobctl")).replace("./backup.sh", "true")
    environment = {**jobd.environment, "JOBD_SOCKET": jobd.socket}
    subprocess.run(["sh", "-ec", script.replace("make", "true")], env=environment, cwd=jobd.folder, check=True)
    run_schedule(jobd, "backup")
    calls = "\n".join(await_lines(jobd.folder / "calls", 4))
    assert calls.count("curl --config -") == 2 and ".ntfy --data-raw" in calls and "notify-send" in calls
