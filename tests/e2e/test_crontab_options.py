"""The `# jobd:` options of a crontab's line, and what a line keeps when it is edited."""

import json
import re

import pytest
from cron_rig import ME, OTHER
from harness import until
from support import NOBODY, ROOT, Gate, MovableClock, await_lines, daemon_only, fakes_time, needs_root

pytestmark = daemon_only("a cluster has no crontabs")


def schedules(jobd):
    return {each["name"]: each for each in jobd.call("schedule.list")["schedules"]}


def put(cron, text):
    """Returns the schedules, in the order of their lines."""
    cron.write(cron.system_table, text.replace("USER", ME))
    cron.daemon.call("reload")
    return sorted(schedules(cron.daemon).values(), key=lambda each: each["line"])


def run(jobd, name):
    return jobd.wait(jobd.call("schedule.run", name=name)["id"])


def test_options_go_to_the_next_line_only_however_they_are_written(cron):
    cron.start("[pool slow]\n")
    first, second, third = put(
        cron,
        "# jobd: name=backup overlap=skip timeout=2h catchUp\r\n\n# Every night.\nA=1\n"
        "  #JOBD : Retry-Delay=5s lock=db pool=slow env='B=two words' notify=\"run:echo a, b\" notify=mailto:x # why\n"
        "30 2 * * * USER echo $A $B\n@daily USER plain\n"
        "# jobd: name=gone timeout=1s\n#0 3 * * * USER switched off\n@daily USER last\n",
    )
    wanted = {"name": "backup", "overlap": "skip", "timeout": 7200, "catchUp": True, "retryDelay": 5, "locks": ["db"]}
    assert first.items() >= {**wanted, "pool": "slow", "notify": ["mailto:x", "run:echo a, b"]}.items()
    assert all(each["overlap"] == "allow" and "timeout" not in each for each in (second, third))
    assert cron.daemon.output(run(cron.daemon, "backup")["id"]) == b"1 two words\n"


BAD = [
    ("timout=1h", 'no option "timout"; the nearest is "timeout"'),
    ("timeout=soon", "timeout: must be a duration"),
    ("timeout", "timeout needs a value"),
    ("user=root", 'no option "user"'),
    ("name=a/b", "is no valid name"),
    ("cwd=here", "absolute"),
    ("tz=Mars/Olympus", "Mars/Olympus"),
    ("notify=ops@example.org", "a target is"),
    ("retries=3", "set twice"),
    ("notify='run:x", "quote is not closed"),
]


def test_a_bad_option_is_logged_and_fails_the_check_and_its_line_runs_without_it(cron):
    jobd = cron.start()
    unknown = [
        ("pool=none", "there is no pool none"),
        ("needs=licences=1", "licences"),
        ("notify=oncall", "no [notifier"),
    ]
    lines = put(cron, "".join(f"# jobd: retries=2 {option}\n@daily USER true\n" for option, _ in BAD + unknown))
    check = jobd.ctl("cron", "check", "--system", cron.system_table)
    for number, (_, cause) in enumerate(BAD + unknown):
        said = rf"table:({2 * number + 1}|{2 * number + 2}): .*{re.escape(cause)}.*runs without that option"
        assert re.search(said, jobd.log.read_text()) and (number >= len(BAD) or re.search(said, check.stderr.decode()))
        assert run(jobd, lines[number]["name"]).items() >= {"state": "succeeded", "retries": 2, "pool": "cron"}.items()
    assert check.returncode == 1
    installed = cron.crontab(input=b"# jobd: see the wiki\n@daily true\n# jobd: timeout=1h\n")
    assert installed.returncode == 0 and b"no job follows these options" in installed.stderr


def test_a_name_that_is_taken_costs_neither_schedule(cron):
    jobd = cron.start("[schedule filed]\ncron = @daily\ncommand = config\n")
    jobd.call("schedule.add", name="added", cron="@daily", command="by hand")
    names = "added", "filed", "twice", "twice"
    cron.write(
        cron.system_table, "".join(f"# jobd: name={name}\n@daily {ME} line {n}\n" for n, name in enumerate(names))
    )
    jobd.call("reload")
    found = schedules(jobd)
    assert len(found) == 6 and [found[name]["command"] for name in names[:3]] == ["by hand", "config", "line 2"]
    assert jobd.log.read_text().count("already; the line runs without") >= 3
    assert b"line 6 has the name twice" in jobd.ctl("cron", "check", "--system", cron.system_table).stderr


NAMED = "# jobd: name=n\n"


@pytest.mark.parametrize(
    "before, afters",
    [
        ("0 3 * * * USER false a", ["0 3 * * * USER false  a ", "0 3 * * * USER false b", "5 4 * * * USER false b"]),
        ("0 3 * * * USER false a", [f"0 3 * * * {OTHER} false a", NAMED + "0 4 * * * USER false a"]),
        (
            NAMED + "0 3 * * * USER false",
            [
                NAMED + "@daily USER other",
                NAMED + "61 * * * * USER x",
                NAMED + "@daily typo x",
                NAMED + f"@hourly {OTHER} third",
                f"@hourly {OTHER} third",
            ],
        ),
    ],
)
def test_an_edited_line_keeps_its_pause_and_its_failure(cron, before, afters):
    jobd, neighbours = cron.start(), "0 3 * * * USER true\n1 1 * * * USER false a\n"
    name = put(cron, f"{neighbours}{before}\n")[2]["name"]
    job = run(jobd, name)["id"]
    jobd.call("schedule.pause", name=name)
    for after in afters:
        *others, edited = put(cron, f"{neighbours}{after}\n")
        assert (edited["paused"], edited["lastState"], edited["lastJob"]) == (True, "failed", job)
        assert (edited["error"] is not None) == ("61" in after or "typo" in after)
        assert [each["paused"] for each in others] == [False, False]
        assert edited["name"] == ("n" if NAMED in after else name) or NAMED in before
    assert [each["id"] for each in jobd.call("schedule.show", name=edited["name"])["schedule"]["runs"]] == [job]


def test_a_match_that_is_not_unique_is_not_guessed_and_an_old_line_may_return(cron):
    jobd = cron.start()
    for each in put(cron, "0 3 * * * USER a\n0 3 * * * USER b\n"):
        jobd.call("schedule.pause", name=each["name"])
    assert [each["paused"] for each in put(cron, "0 3 * * * USER a \n0 3 * * * USER  b \n")] == [True, True]
    assert [each["paused"] for each in put(cron, "0 3 * * * USER c\n0 3 * * * USER d\n")] == [False, False]
    name = put(cron, "0 3 * * * USER e\n")[0]["name"]
    jobd.call("schedule.pause", name=name)
    put(cron, "0 4 * * * USER e\n")
    for _ in range(2):
        returned, edited = put(cron, "0 3 * * * USER e\n0 4 * * * USER e\n")
        assert (returned["paused"], edited["paused"], edited["name"]) == (False, True, name)


def test_the_daemons_notify_is_the_default_for_the_config_and_system_tables_only(cron):
    section = "[schedule {}]\ncron = @daily\ncommand = true\n"
    jobd = cron.start(
        "[daemon]\nnotify = run:a\nnotify = run:b\n" + section.format("filed") + section.format("quiet") + "notify =\n"
    )
    put(cron, "# jobd: name=system\n@daily USER a\n# jobd: name=own notify=run:c\n@daily USER b\n")
    assert cron.crontab(input=b"# jobd: name=spool\n@daily c\n").returncode == 0
    jobd.call("schedule.add", name="added", cron="@daily", command="true")
    default = ["run:a", "run:b"]
    found = {name: each.get("notify") for name, each in schedules(jobd).items()}
    assert found == {"filed": default, "quiet": [], "system": default, "own": ["run:c"], "spool": None, "added": None}


@fakes_time
def test_catch_up_under_cron_runs_what_was_missed_once(cron):
    marks = cron.daemon.folder / "marks"
    cron.write(
        cron.system_table, f"0 3 * * * {ME} echo a >>{marks}\n# jobd: catchUp=no\n0 3 * * * {ME} echo b >>{marks}\n"
    )
    cron.daemon.config.write_text(cron.daemon.config.read_text() + "catchUp = true\n")
    clock = MovableClock(cron.daemon, "2027-06-01T12:00:05")
    jobd = clock.start_daemon(TZ="UTC")
    until(lambda: schedules(jobd))
    jobd.stop()
    clock.set(3 * 86400)
    clock.start_daemon(TZ="UTC")
    until(lambda: all(each["nextAt"].startswith("2027-06-05") for each in schedules(jobd).values()))
    assert len(jobd.ids()) == 1 and await_lines(marks, 1) == ["a"]


@needs_root
@pytest.mark.parametrize("group, kept", [("users", []), ("nogroup", ["pool", "needs"])])
def test_a_users_own_table_has_only_that_users_rights(cron, group, kept):
    jobd = cron.start(f"[daemon]\nsocketGroup = {group}\n[pool fast]\n[notifier oncall]\ntarget = run:true\n")
    line = "# jobd: name={} pool=fast priority=5 needs=cpus=1 notify=oncall timeout=1h\n@daily {} true\n"
    installed = cron.crontab(input=line.format("own", "").encode(), **NOBODY)
    assert installed.returncode == 0 and b"runs without that option" in installed.stderr
    put(cron, line.format("roots", "nobody"))
    wanted = {"pool": "fast", "priority": 5, "needs": {"cpus": 1}, "notify": ["oncall"], "timeout": 3600}
    own, roots = (schedules(jobd)[name] for name in ("own", "roots"))
    assert [name for name in wanted if own.get(name) == wanted[name]] == [*kept, "timeout"]
    assert roots.items() >= wanted.items()


@needs_root
def test_a_crontabs_user_outside_the_group_sees_their_own_runs_and_nothing_else(cron):
    jobd = cron.start()
    assert b"Ask to be added" in jobd.ctl("list", **NOBODY).stderr
    put(cron, "# jobd: name=mine\n@daily nobody echo why; false\n# jobd: name=roots\n@daily root echo secret\n")
    mine, roots = (run(jobd, name)["id"] for name in ("mine", "roots"))
    assert b"median" in jobd.ctl("schedule", "show", "mi", **NOBODY).stdout
    assert jobd.ctl("schedule", "logs", "mine", **NOBODY).stdout == b"why\n" == jobd.ctl("logs", mine, **NOBODY).stdout
    assert [job["id"] for job in json.loads(jobd.ctl("list", "--json", **NOBODY).stdout)] == [mine]
    assert b"roots" not in jobd.ctl("schedule", "list", **NOBODY).stdout
    for words in f"logs {roots}", f"show {roots}", "schedule logs roots", "schedule run mine", f"retry {mine}", "stats":
        assert jobd.ctl(*words.split(), **NOBODY).returncode == 1
    put(cron, "# jobd: name=mine\n@daily root true\n# jobd: name=roots\n@daily nobody true\n")
    assert json.loads(jobd.ctl("schedule", "show", "--json", "roots", **NOBODY).stdout)["runs"] == []


def test_the_servers_crontab_of_the_docs_needs_no_wrapper(cron):
    before, after = re.findall(
        r"(?:^    .*\n)+", (ROOT / "docs/cron.md").read_text().split("### Without wrappers")[1], re.M
    )[:2]
    assert all(f" {wrapper} " in before and f" {wrapper} " not in after for wrapper in ("flock", "timeout", "chronic"))
    folder, gate = cron.daemon.folder, Gate(cron.daemon)
    for name, text in {
        "backup": f"echo noise; {gate.command}",
        "sync": "echo stuck; sleep 600",
        "prune": "echo noise",
    }.items():
        cron.write(folder / f"{name}.sh", f"#!/bin/sh\n{text}\n", 0o755)
    jobd = cron.start()
    table = after.replace("/srv", str(folder)).replace(" root ", " USER ").replace("timeout=4m", "timeout=100ms")
    assert [each["name"] for each in put(cron, table)] == ["backup", "prune", "sync"]
    assert jobd.ctl("cron", "check", "--system", cron.system_table).stderr == b""
    backup, prune = (jobd.call("schedule.run", name=name)["id"] for name in ("backup", "prune"))
    assert jobd.error("schedule.run", name="backup") == "conflict" and "lock" in jobd.get(prune)["reason"]
    gate.open()
    assert (
        jobd.call("wait", ids=[backup, prune])["counts"]["succeeded"] == 2 and run(jobd, "sync")["state"] == "timedOut"
    )
    until(lambda: not jobd.call("metrics")["noticesPending"])
    (mail,) = cron.await_mails(1)
    assert (
        'schedule "sync" timed out' in mail["Subject"]
        and mail["To"] == "ops@example.org"
        and "stuck" in mail.get_payload()
    )
