"""What the docs show must work, and what the programs offer must be in the docs."""

import re
import subprocess
import sys

from support import PROGRAMS, ROOT, daemon_only

pytestmark = daemon_only("the examples are for one daemon")


def page(name):
    return (ROOT / "docs" / name).read_text()


def run_as_reader(daemon, *command):
    environment = {**daemon.environment, "JOBD_SOCKET": daemon.socket, "VISUAL": "sed -i s/true/date/"}
    return subprocess.run(command, env=environment, cwd=daemon.folder, capture_output=True, text=True, timeout=60)


def test_the_python_client_works_in_ten_lines(jobd):
    client = re.search(r"```python\n(.*?)```", page("protocol.md"), re.S)[1]
    assert len(client.splitlines()) == 10
    assert run_as_reader(jobd, sys.executable, "-c", client).stdout == "succeeded\nhello\n"


def test_every_recipe_works(jobd):
    jobd.config.write_text("[resources]\ncpus = 2\ngpus = 1\nlicences = 1\n")
    jobd.call("reload")
    (jobd.folder / "notes.txt").write_text("a\nb\n")
    (jobd.folder / "commands").write_text("echo one\necho two\n")
    recipes = re.findall(r"[^\\]\| `([^`]*jobctl[^`]*)` \|$", page("recipes.md"), re.M)
    assert len(recipes) > 30
    printed = ""
    for recipe in recipes:
        result = run_as_reader(jobd, "sh", "-ec", recipe.replace("\\|", "|"))
        assert result.returncode == 0, result
        printed += result.stdout
    assert "2 notes.txt\n" in printed and "1\n2\n3\n" in printed
    assert (jobd.folder / "notes.count").read_text() == "2\n" and (jobd.folder / "notes.txt.gz").exists()


def test_the_pipelines_work(jobd):
    for name, text in {"download.sh": "mkdir downloads", "convert": "echo $1 >$1", "merge.sh": "cat a b"}.items():
        (jobd.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (jobd.folder / name).chmod(0o755)
    commands = page("steering.md").split("## Pipelines\n\n")[1].split("\n\n")[0]
    assert run_as_reader(jobd, "sh", "-ec", commands + "\njobctl wait 1-7").returncode == 0
    lines = "\n".join(re.findall(r"^    (\{.*)", page("steering.md"), re.M))
    assert jobd.ctl("batch", "--jsonl", "--print", input=lines.encode()).stdout == b"a\nb\n"
    assert jobd.call("tally", ids=jobd.ids())["counts"]["succeeded"] == 11 and not (jobd.folder / "downloads").exists()


def test_the_sweep_works(jobd):
    jobd.config.write_text("[resources]\ngpus = 4\n")
    jobd.call("reload")
    (jobd.folder / "train.py").write_text("import sys; print('starting'); print(*sys.argv[1:])")
    commands = "\n".join(re.findall(r"^    (jobctl .*)", page("sweeps.md"), re.M)).replace("python", sys.executable)
    lines = run_as_reader(jobd, "sh", "-ec", commands).stdout.splitlines()
    assert lines[-4:] == [f"lr{lr}-bs{bs}\t--lr {lr} --bs {bs}" for lr in (0.1, 0.01) for bs in (32, 128)]


def test_the_sample_config_is_valid_and_its_pools_run_jobs(idle):
    jobd = idle.start((ROOT / "conf/jobd.conf").read_text())
    assert subprocess.run([*jobd.command(), "--check"], env=jobd.environment).returncode == 0
    pools = jobd.call("stats")["pools"]
    assert len(pools) > 1
    for pool in pools:
        assert jobd.wait(jobd.submit("true", pool=pool))["state"] == "succeeded"


def test_the_diagram_of_states_is_that_of_the_daemons_table():
    """After a change of the table, paste in what build/plain/job-diagram prints."""
    diagram = subprocess.check_output([PROGRAMS / "job-diagram"], text=True)
    states = re.findall(r"^\| `(\w+)` \|", page("jobs.md").split("## States")[1].split("\n## ")[0], re.M)
    assert len(states) == 10 and all(state in diagram for state in states)
    assert f"\n\n{diagram}\n" in page("jobs.md")


def test_every_verb_option_setting_and_reported_field_is_documented(jobd):
    verbs = re.findall(r"^  (\w+(?: \w+)?) +[A-Z]", jobd.ctl("--help").stdout.decode(), re.M)
    assert {"submit", "pool set", "backup"} < set(verbs)
    for verb in verbs:
        assert f"`{verb}" in page("jobctl.md")
        own_options = jobd.ctl(*verb.split(), "--help").stdout.decode().split("'s options:")[0]
        options = re.findall(r"^  (?:(-\w), )?(--[\w-]+)", own_options, re.M)
        assert ("-h", "--help") in options
        for option in options:
            assert any(form and form in page("jobctl.md") + page("sweeps.md") for form in option), (verb, option)
    stats, job = jobd.stats(), jobd.get(jobd.submit("true"))
    assert "keepAliveTime" in stats and "exitCode" in job
    for name in stats:
        assert name == "ok" or f"`{name}`" in page("configuration.md") + page("protocol.md")
    for name in job:
        assert f"`{name}`" in page("jobs.md")
