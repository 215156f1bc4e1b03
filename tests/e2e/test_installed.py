"""What `make install` lays out, and the daemon's life under a service manager or as PID 1."""

import os
import re
import select
import shutil
import signal
import socket
import subprocess

import pytest
from harness import PATIENCE, children_of, is_alive, until
from support import INSTALLED, ROOT, Gate, await_lines, await_pid, daemon_only, needs_root, parent_of, shim, unsanitized

pytestmark = daemon_only("it is about the daemon as a program")


def test_a_daemon_whose_files_were_replaced_goes_on_starting_jobs(idle):
    prefix = idle.folder / "prefix"
    shutil.copytree(INSTALLED, prefix)
    idle.programs = prefix / "bin"
    jobd = idle.start("[pool default]\ntype = cached\n")
    runner = prefix / "libexec/jobd/jobd-runner"
    runner.unlink()
    runner.write_text("#!/bin/sh\nexit 1\n")
    runner.chmod(0o755)
    (prefix / "bin/jobd").unlink()
    assert jobd.ctl("run", "echo hello").stdout == b"hello\n"


def test_the_man_pages_hold_the_reference():
    def text(name):
        command = ["man", "-M", INSTALLED / "share/man", "--warnings", "--no-hyphenation", name]
        result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "MANWIDTH": "200"})
        assert result.returncode == 0 and not result.stderr
        return result.stdout

    for name, source in {
        "jobd": "jobd",
        "jobctl": "jobctl",
        "jobd.conf": "configuration",
        "jobd-protocol": "protocol",
    }.items():
        rendered = text(name)
        terms = re.findall(r"^\| `([\w.-]+)", (ROOT / f"docs/{source}.md").read_text(), re.M)
        assert len(terms) > 5 and [term for term in terms if term not in rendered] == []
        assert "](" not in rendered and "|---" not in rendered


def test_the_watchdog_is_not_fed_while_the_store_hangs(idle):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(idle.folder / "notify"))
        manager.settimeout(PATIENCE)
        steering, variables = shim(idle)
        jobd = idle.start(NOTIFY_SOCKET=str(idle.folder / "notify"), WATCHDOG_USEC="200000", **variables)
        until(lambda: manager.recv(4096) == b"WATCHDOG=1")
        (steering / "hold").touch()
        with jobd.connect() as client:
            client.send({"op": "submit", "command": "true"})
            until(lambda: not select.select([manager], [], [], 1)[0] or not manager.recv(4096))
            assert jobd.stats()["ok"]
            (steering / "hold").unlink()
            until(lambda: manager.recv(4096) == b"WATCHDOG=1")


def test_stop_jobs_refuses_while_a_daemon_runs_and_needs_no_valid_config(jobd):
    job = jobd.submit("echo $$ >pid; exec sleep 600", retries=1, retryDelay="1h")
    pid = await_pid(jobd.folder / "pid")
    refusal = subprocess.run([*jobd.command(), "--stop-jobs"], env=jobd.environment, capture_output=True, text=True)
    assert refusal.returncode == 1 and "already running" in refusal.stderr and is_alive(pid)
    jobd.stop()
    jobd.config.write_text("nonsense")
    subprocess.run([*jobd.command(), "--stop-jobs"], env=jobd.environment, check=True)
    assert not is_alive(pid)
    reported = jobd.start("", JOBD_TEST_BOOT_ID="the next boot").get(job)
    assert reported["state"] == "waiting" and reported["attempts"][0]["signal"] == signal.SIGTERM


@needs_root
@unsanitized
def test_as_pid_1_it_reaps_orphans_and_stops_its_jobs_in_order(idle):
    in_namespace = ["unshare", "--pid", "--fork", "--mount-proc"]
    jobd = idle.start("[pool default]\nsize = 1\n", in_namespace)
    (init,) = children_of(jobd.pid)
    gate = Gate(jobd)
    subprocess.run(["nsenter", "-t", str(init), "-p", "sh", "-c", f"{gate.command} &"], check=True)
    (orphan,) = children_of(init)
    assert parent_of(orphan) == init
    gate.open()
    until(lambda: not os.path.exists(f"/proc/{orphan}"))

    job = jobd.submit("sleep 600 & trap 'sleep 0.3; echo tidied; exit 7' TERM; echo >started; wait")
    queued = jobd.submit("echo >ran")
    await_lines(jobd.folder / "started", 1)
    os.kill(init, signal.SIGTERM)
    assert jobd.process.wait(PATIENCE) == 0 and not (jobd.folder / "ran").exists()
    jobd.start()
    assert (jobd.get(job)["exitCode"], jobd.output(job)) == (7, b"tidied\n")
    assert jobd.wait(queued)["state"] == "succeeded"


def complete_in_bash(line):
    words = " ".join(f"'{word}'" for word in re.findall(r"=|[^ =]+|(?<= )$", line))
    last = re.split("[ =]", line)[-1]
    return [
        "bash",
        "-c",
        f". {INSTALLED}/share/bash-completion/completions/jobctl; COMP_LINE='{line}' COMP_POINT={len(line)};"
        f"COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _jobctl jobctl '{last}';"
        'printf "%s\\n" "${COMPREPLY[@]}"',
    ]


def complete_in_fish(line):
    script = f"source {INSTALLED}/share/fish/vendor_completions.d/jobctl.fish; complete -C '{line}' | cut -f1"
    return ["fish", "--no-config", "-c", script + " | sed -E 's/.*=(.)/\\1/'"]


def complete_in_zsh(line):
    """Types the line and a tab into a real zsh, and notes what its completion system is offered."""
    setup = (
        f"fpath=({INSTALLED}/share/zsh/site-functions $fpath); autoload compinit; compinit -uD;"
        "_describe() { print -l -- ${${(P)2}%%:*} ${${(P)4}%%:*} >offered.tmp; mv offered.tmp offered }"
    )
    script = "zmodload zsh/zpty; rm -f offered; zpty shell zsh -f; zpty -w shell $1; zpty -wn shell $2$'\\t';"
    script += "until [[ -e offered ]] { zpty -rt shell >/dev/null; sleep 0.02 }; sed -E 's/.*=(.)/\\1/' offered"
    return ["zsh", "-fc", script, "zsh", setup, line]


@unsanitized
@pytest.mark.parametrize("shell", [complete_in_bash, complete_in_zsh, complete_in_fish])
def test_completion_offers_verbs_options_live_pools_and_jobs(jobd, shell):
    def offered(line):
        variables = {**jobd.environment, "JOBD_SOCKET": str(jobd.socket), "HOME": str(jobd.folder), "TERM": "xterm"}
        return sorted(subprocess.check_output(shell(line), env=variables, cwd=jobd.folder, timeout=PATIENCE).split())

    jobd.set_pool("builds", size=1)
    jobd.wait(jobd.submit("true"))
    jobd.submit("touch $(echo pwned)", delay="1h")
    assert offered("jobctl su") == [b"submit"]
    assert offered("jobctl pool res") == [b"reset", b"resume"]
    assert offered("jobctl run --retr") == [b"--retries", b"--retry-delay"]
    assert offered("jobctl submit --pool ") == [b"builds", b"default"]
    assert offered("jobctl list --pool=b") == [b"builds"]
    assert offered("jobctl pool set builds growth=e") == [b"eager"]
    assert offered("jobctl logs ") == [b"1", b"2"]
    assert offered("jobctl kill ") == [b"2"]
    jobd.call("submit", command="true", batch="sweep", paused=True)
    assert offered("jobctl fir") == [b"first"]
    assert offered("jobctl resume ") == [b"2", b"3"]
    assert offered("jobctl set 2 --to-pool b") == [b"builds"]
    assert offered("jobctl wait --batch ") == [b"sweep"]
    assert not (jobd.folder / "pwned").exists()


def test_completion_starts_no_daemon_and_says_nothing_without_one(idle):
    for words in (
        ["logs", ""],
        ["--socket", ""],
        ["--system", "--socket", "x", "run", "-", "--", "--", "-"],
        ["nonsense", ""],
    ):
        result = idle.ctl("--complete", *words)
        assert result.returncode in (0, 1) and result.stdout == result.stderr == b""
