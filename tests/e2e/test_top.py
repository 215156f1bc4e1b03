"""jobctl top, in tmux."""

import signal

import pytest
from harness import until
from support import Gate, daemon_only
from views import Top


@pytest.fixture
def top(jobd):
    with Top(jobd) as screen:
        yield screen


def test_it_shows_pools_jobs_and_schedules_in_80_by_24(jobd, top):
    top.shows("No jobs yet")
    gate = Gate(jobd)
    jobd.call("schedule.add", name="nightly", cron="0 0 1 1 *", command="echo no space left >&2; exit 3")
    jobd.wait(jobd.call("schedule.run", name="nightly")["id"])
    jobd.batch([gate.command] * 40)
    top.shows(r"poolSize 2 +activeCount 2 +taskCount 41 +completedTaskCount 1")
    top.shows(r"default +■+ +2/2 +■+·+ 38 .* working")
    top.shows(r"Schedule nightly: its last run failed")
    top.shows(r"3 running.*\n +4 queued.*\n +5 queued")
    top.shows(r"nightly +failed +\d{4}-01-01 00:00 \w+")
    top.press("Tab", "End")
    top.shows(r"1 failed +3 .* nightly: echo")
    top.press("Tab", "Enter")
    top.shows("stderr ──\nno space left")


def test_keys_follow_cancel_and_retry_a_job_and_pause_its_pool(jobd, top):
    gate = Gate(jobd)
    job = jobd.submit(f"echo first; {gate.command}; echo second; sleep 600")
    top.shows("1 running")
    top.press("Down", "Enter")
    top.shows("\nfirst\n")
    gate.open()
    top.shows("\nsecond\n")
    top.press("c", "n", "c")
    top.shows("Cancel job 1")
    assert jobd.states(job) == ["running"]
    top.press("y")
    assert jobd.wait(job)["state"] == "cancelled"
    top.press("q", "P")
    top.shows("default .* paused")
    top.press("r")
    until(lambda: jobd.states(job) == ["queued"])
    top.press("P")
    until(lambda: jobd.get(job)["attempt"] == 2)
    top.press("q")
    top.shows("exited with 0")


def test_escapes_and_wide_characters_stay_text_at_every_size(jobd, top):
    text = "\x1b]2;title\x07\x1b[2J<script>"
    jobd.wait(jobd.submit(f"echo '{text}' '{'日本語' * 30}'", name=text[:9]))
    top.shows(r"\\x1b\]2;title: echo")
    for size in (20, 5), (2, 2), (200, 50), (80, 24):
        top.resize(*size)
        top.shows(r"\\x1b\[2J<script>' '日本語.*" if size[0] == 200 else "")
    top.shows(r"title.*…\n\n")
    top.press("Down", "Enter")
    top.shows(r"──\n\\x1b\]2;title\\x07\\x1b\[2J<script> [日本語]+ ?\n[日本語]+\n")
    assert top.tmux("display", "-p", "#{pane_title}") != "title\n"


def test_running_jobs_stay_in_view_as_others_end(jobd):
    jobd.submit("sleep 600")
    gate = Gate(jobd)
    jobd.submit(gate.command)
    with Top(jobd) as top:
        top.shows("2 running")
        gate.open()
        jobd.call("wait", ids=jobd.batch(["true"] * 40))
        top.shows("1 running.*\n +42 succeeded")


@pytest.mark.parametrize("limit, lines", [("10K", 20000), ("1M", 250000)])
def test_the_end_of_both_streams_shows_also_past_the_output_limit(jobd, top, limit, lines):
    jobd.wait(jobd.submit(f"seq {lines}; echo FATAL; seq 100 >&2", outputLimit=limit))
    top.shows("1 succeeded")
    top.press("Down", "Enter")
    top.shows(rf"(?s)stdout: its end.*\n{lines}\nFATAL\n── stderr.*\n100\n")


def test_a_running_jobs_output_goes_on_past_its_limit_and_keeps_to_its_attempt(jobd, top):
    gate = Gate(jobd)
    first = f"seq 20000; printf '\\033[32m50%%\\r\\033[0m\\n'; {gate.command}; false"
    job = jobd.submit(f"[ $JOBD_ATTEMPT = 2 ] || {{ {first}; }}", outputLimit="10K", retries=1, retryDelay=0)
    top.shows("1 running")
    top.press("Down", "Enter")
    top.shows(r"\n20000\n50%\n")
    top.press("Up")
    top.shows(r"\n20000\n[^5]")
    gate.open()
    jobd.wait(job)
    top.shows(r"(?s)succeeded.*attempt 2.*No output")


def test_a_job_that_was_skipped_while_it_was_paused_shows_as_skipped(jobd, top):
    jobd.wait(jobd.submit("true", paused=True, after=[jobd.submit("false")]))
    top.shows("2 skipped")


def test_keys_search_pause_and_put_first(jobd, top):
    jobd.call("pool.pause")
    _, wanted = jobd.submit("echo other"), jobd.submit("echo needle")
    top.shows(r"cpus 0/\d+")
    top.press("/", "é", "BSpace", "needx", "BSpace", "Enter")
    top.shows(r"COMMAND\n +2 queued.*\n\n")
    top.press("f")
    until(lambda: jobd.get(wanted)["position"] == 1)
    top.press("p")
    top.shows("2 paused")
    top.press("p", "Escape")
    top.shows(r"2 queued.*\n +1 queued")


def test_output_has_its_colours_and_the_last_state_of_a_line(jobd, top):
    jobd.wait(jobd.submit(r"printf '\033[31mred\033[0m \033[38;5;46mgreen\033[m\n10%%\r\033[K100%%\n'"))
    top.shows("1 succeeded")
    top.press("Down", "Enter")
    top.shows("──\nred green\n100%\n")
    assert "\x1b[31mred" in top.text("-e") and "\x1b[32mgreen" in top.text("-e")


def test_it_shows_the_nodes_of_a_cluster(cluster):
    a, _ = cluster.add("a"), cluster.add("b").call("node.drain")
    with Top(a) as top:
        top.shows(r"a +up +0 +cpus 0/.*\nb +draining")


@daemon_only("it is about top itself")
def test_with_a_hung_daemon_a_key_sends_nothing(jobd, top):
    jobd.process.send_signal(signal.SIGSTOP)
    try:
        top.press("p")
        top.shows("so that was not sent")
    finally:
        jobd.process.send_signal(signal.SIGCONT)
    top.shows("throughput")
    assert not jobd.stats()["paused"]


def test_it_outlasts_the_daemon(jobd, top):
    top.shows("idle")
    jobd.kill()
    top.shows("does not answer")
    jobd.start().submit("true", name="afterwards")
    top.shows("throughput(?s:.*)afterwards")


def test_without_a_terminal_it_says_what_to_use(jobd):
    result = jobd.ctl("top")
    assert result.returncode == 1 and b"jobctl stats" in result.stderr
