"""Slips are caught at the submit, and the help teaches."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from harness import until
from support import Terminal, daemon_only, refusal_to_start, seconds
from test_docs import run_as_reader
from test_finding import printed


@pytest.mark.parametrize(
    "words, advice",
    [
        (["submit", "sleep 1", "--name", "foo"], "options go before the command"),
        (["submit", "sleep 1", "-n", "foo"], "options go before the command"),
        (["submit", "A=1 B=/x slep 1"], 'no program "slep"'),
        (["add", "--after", 1, 2, "--", "echo", "hi"], "--after 1,2"),
        (["submit", "--", "sleep 1"], "shell text must be the only word"),
        (["submit", "sleep\u00a01"], "no-break space"),
        (["submit", "A=1", "true"], "--env"),
        (["submit", "jobd.conf"], "put ./ before"),
        (["submit", "slep 1"], 'no program "slep"'),
        (["batch", "--", "slep"], 'no program "slep"'),
    ],
)
def test_a_program_that_cannot_be_found_gets_a_warning(jobd, words, advice):
    jobd.submit("true")
    result = jobd.ctl(*words, input=b"1\n" if words[0] == "batch" else None)
    assert result.returncode == 0 and result.stdout == b"2\n" and advice in result.stderr.decode()


def test_lines_and_changes_get_that_warning_once(jobd):
    job = jobd.submit("true", paused=True, env={"PATH": str(jobd.folder)})
    for words, text in [
        (["batch"], "true\nslep 1\nslep 2\n"),
        (["batch", "--jsonl"], '{"argv":["slep"]}'),
        (["set", job, "--", "sleep", 1], ""),
        (["edit", job], ""),
    ]:
        result = jobd.ctl(*words, input=text.encode(), env={"VISUAL": "sed -i s/1/2/"})
        assert result.returncode == 0 and result.stderr.count(b'there is no program "sle') == 1, words
    lines = b'{"name":"a","command":"true"}\n{"command":"./built-by-then","after":["a"]}'
    assert not jobd.ctl("batch", "--jsonl", input=lines).stderr
    assert not jobd.ctl("set", job, "--", "jobd.conf", "x").stderr


def test_what_may_run_gets_no_warning(jobd):
    jobd.call("pool.pause")
    for text in (
        "cd /; ls",
        "A=1 true",
        "PATH=/x y",
        "A='a b'",
        "f() { :; }; f",
        "(true)",
        "$X",
        "'true'",
        "if :; then :; fi",
        "! true",
        ": >f",
    ):
        assert not jobd.ctl("submit", text).stderr, text
    assert not jobd.ctl("submit", "--after", 1, "./built-by-then").stderr
    assert not jobd.ctl("batch", "--", "{}", "x", input=b"true\n").stderr


def test_durations_and_times_as_people_write_them(jobd):
    zone = ZoneInfo("Asia/Tokyo")

    def submitted(*words):
        return jobd.get(int(printed(jobd, "submit", "--paused", *words, "true", env={"TZ": zone.key})))

    for text, length in ("10min", 600), ("2 hours", 7200), ("1 Day 30 secs", 86430), ("1week", 604800):
        assert submitted("--delay", text)["delay"] == length
    for text in "2036-12-27 09:00", "2036-12-27T00:00:00+0000", "2036-12-27 01:00 +01", "2036-12-27T09:00:00":
        assert submitted("--at", text)["at"] == "2036-12-27T00:00:00.000Z"
    for text in "2036-12-27 9am", "2036-12-27 at 9:00 AM", "2036-12-27 0:00 UTC", "2036-12-26 11pm -01:00":
        assert submitted("--at", text)["at"] == "2036-12-27T00:00:00.000Z"
    assert printed(jobd, "list", "-q", "--since", "2 hours ago") == printed(jobd, "list", "-q")
    days = [datetime.now(zone).date()]
    at = datetime.fromtimestamp(seconds(submitted("--at", "tomorrow 9:00")["at"]), zone)
    assert at.date() - timedelta(1) in [*days, datetime.now(zone).date()] and (at.hour, at.minute) == (9, 0)
    for option, text in ("--delay", "1 month"), ("--at", "2036-02-30 09:00"), ("--at", "03/04/2036"), ("--at", "9"):
        assert jobd.ctl("submit", option, text, "true").returncode == 2


@pytest.mark.parametrize(
    "line, cause",
    [
        ("size = 4 # cores", "a comment needs a line of its own"),
        ("size = 4#cores", "a comment needs a line of its own"),
        ("size = 4 ; cores", "a comment needs a line of its own"),
        ('type = "single"', "without quotes"),
        ("size =\u00a04", "no-break space"),
        ("size\u00a0= 4", "no-break space"),
    ],
)
@daemon_only("the agent has no config")
def test_a_slip_in_the_config_is_named(idle, line, cause):
    idle.config.write_text(f"[pool default]\n{line}\n")
    assert cause in refusal_to_start(idle)


@pytest.mark.parametrize(
    "text, cause",
    [
        ('[pool default]\ninterpreter = "/bin/bash"', "without quotes"),
        ("[schedule s]\ncron = @daily\ncommand = true # fine\ncwd = /tmp # here", "a line of its own"),
    ],
)
def test_a_slip_in_a_path_stops_a_reload_but_no_start(idle, text, cause):
    assert cause in idle.start(text).ask("reload")["error"]["message"]


@pytest.mark.parametrize(
    "text, cause",
    [
        ('[{"command":"true"}]', "JSON array"),
        ("[\n{}\n]", "JSON array"),
        ('{"command":\u00a0"true"}', "no-break space"),
    ],
)
def test_a_slip_in_json_lines_is_named(jobd, text, cause):
    assert cause in jobd.ctl("batch", "--jsonl", input=text.encode()).stderr.decode() and not jobd.ids()


def test_a_hint_is_near_or_knows_the_peers_verb(idle):
    for word, hint in ("rm", "`clean`"), ("parallel", "size=N"), ("stash", "`pause`"), ("lsit", '"list"'):
        assert hint in idle.ctl(word).stderr.decode()
    for words in ["frobnicate"], ["list", "--zebra"]:
        result = idle.ctl(*words)
        assert result.returncode == 2 and b"nearest" not in result.stderr


def examples(daemon):
    """Of each verb, in the order of the help."""
    verbs = re.findall(r"^  (\w+(?: \w+)?) +[A-Z]", printed(daemon, "--help"), re.M)
    return {verb: re.search(r"Example:\s+(.*)", printed(daemon, *verb.split(), "--help"))[1] for verb in verbs}


@daemon_only("it needs no server")
def test_the_help_starts_with_the_everyday_verbs_in_groups(idle):
    assert list(examples(idle))[:5] == ["submit", "run", "batch", "wait", "list"]
    assert re.search(r"^Steer jobs:\n  pause ", printed(idle, "--help"), re.M)


@daemon_only("a cluster has no crontabs")
def test_every_verbs_example_works(idle):
    (idle.folder / "spool").mkdir(mode=0o700)
    jobd = idle.start(f"[pool default]\nsize = 2\n[cron]\nspoolDir = {idle.folder}/spool\n")
    jobd.environment["VISUAL"] = "sed -i s/hello/goodbye/"
    for verb, example in examples(jobd).items():
        assert f"jobctl {verb}" in example.replace("--cluster ", "")
        if verb in ("top", "web", "events"):  # these go on until they are stopped
            terminal = Terminal(jobd, *example.split()[1:], has_input=True)
            while verb == "events" and not terminal.has_output():
                jobd.submit("true")
            terminal.read_until({"top": "poolSize", "web": "http://", "events": '"state"'}[verb])
            terminal.process.terminate()
            terminal.read_until()
        elif not verb.startswith("node"):
            result = run_as_reader(jobd, "sh", "-ec", example)
            assert result.returncode == 0, result
    assert jobd.process.wait() == 0


def test_the_examples_for_nodes_work(cluster):
    alpha, beta = cluster.add("alpha"), cluster.add("beta")
    beta.stop()
    cluster.set_lease(1, beta)
    until(lambda: b"gone" in alpha.daemon.ctl("--cluster", "node", "list").stdout)
    for verb, example in examples(alpha.daemon).items():
        if verb.startswith("node"):
            assert alpha.daemon.ctl(*example.split()[1:]).returncode == 0, example
