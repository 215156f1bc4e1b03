"""-j, --stagger and --fail-fast, which are stored with a batch."""

import json
import signal

import pytest
from harness import until
from support import ROOT, Gate, await_lines, daemon_only, lines_of, needs_root, seconds, shim

WIDE = "default+"


def gated(daemon, count, *options):
    """A batch whose jobs tell their slot and then wait."""
    gate = Gate(daemon)
    text = f"echo {{%}} >>slots; {gate.command}"
    result = daemon.ctl("batch", "--batch", "b", *options, "--shell", text, ":::", *range(count))
    assert result.returncode == 0, result.stderr
    return gate


def settle(daemon, running):
    """So many have started, and the next is known to be held back by the batch."""
    slots = await_lines(daemon.folder / "slots", running)
    assert len(slots) == running == len(daemon.ids(batch="b", state="running"))
    assert "batch" in daemon.get(daemon.ids(batch="b", state="queued")[0])["reason"]
    return sorted(map(int, slots))


def settings_of(daemon, name="b"):
    (batch,) = [each for each in daemon.call("batch.list")["batches"] if each["name"] == name]
    return {key: value for key, value in batch.items() if key not in ("name", "counts")}


def test_a_limit_holds_back_only_its_batch_whose_slots_count_from_one(jobd):
    jobd.set_pool(size=6)
    other = Gate(jobd, "other")
    jobd.submit(other.command)
    gate = gated(jobd, 9, "-j2")
    assert settle(jobd, 2) == [1, 2]
    assert jobd.wait(jobd.submit("true"))["state"] == "succeeded"
    gate.open()
    assert jobd.ctl("wait", "--batch", "b").returncode == 0 and set(lines_of(jobd.folder / "slots")) == {"1", "2"}


@daemon_only("a cluster has no pool default+")
def test_a_limit_above_the_pools_size_runs_in_the_built_in_pool_with_the_usual_settings(idle):
    jobd = idle.start(
        "[resources]\ncpus = 2\n[pool default]\nsize = 2\nnice = 7\nafterExecute = echo >>%s/hooks\n" % idle.folder
    )
    gate = gated(jobd, 60, "-j", 50)
    assert settle(jobd, 50) == list(range(1, 51)) and jobd.get(1)["pool"] == WIDE
    gate.open()
    assert len(await_lines(jobd.folder / "hooks", 60)) == 60
    jobd.call("pool.pause")
    job = int(jobd.ctl("batch", "-j9", ":::", "nice").stdout)
    assert "paused" in jobd.get(job)["reason"]
    jobd.kill()
    jobd.start().call("pool.resume")
    assert int(jobd.output(job)) >= 7
    assert "built in" in jobd.ask("pool.set", pool=WIDE, settings={"size": 1})["error"]["message"]


@daemon_only("a cluster has no pool default+")
def test_a_limit_changes_while_the_batch_runs_and_outlives_a_crash(jobd):
    gate = gated(jobd, 9, "-j1")
    assert settle(jobd, 1) == [1]
    assert jobd.ctl("set", "--batch", "b", "-j4").stdout == b"the batch now has -j 4\n"
    assert settle(jobd, 4) == [1, 2, 3, 4]
    jobd.kill()
    jobd.start()
    assert settle(jobd, 4) == [1, 2, 3, 4] and b"(-j 4)" in jobd.ctl("batches").stdout
    jobd.ctl("cancel", 2)
    assert await_lines(jobd.folder / "slots", 5)[4] in "234"
    assert b"give a number" in jobd.ctl("set", "--batch", "b", "-j", "").stderr
    gate.open()
    assert jobd.call("wait", batch="b")["counts"]["succeeded"] == 8


def test_a_batch_that_had_no_limit_can_be_given_one(jobd):
    jobd.set_pool(size=3)
    gate = gated(jobd, 6)
    await_lines(jobd.folder / "slots", 3)
    jobd.ctl("set", "--batch", "b", "-j2")
    jobd.ctl("cancel", 1)
    jobd.wait(1)
    assert jobd.wait(jobd.submit("true")) and jobd.ids(state="running") == [2, 3]
    jobd.ctl("set", "--batch", "b", "-j", "")
    until(lambda: jobd.ids(state="running") == [2, 3, 4])
    gate.open()


@pytest.mark.parametrize(
    "words, cause",
    [
        (["-j2", 1], b"--batch alone"),
        (["-j2", "--batch", "b", "--state", "queued"], b"--batch alone"),
        (["-j2", "--batch", "none"], b'no batch "none"'),
        (["--stagger", "soon", "--batch", "b"], b"--stagger: must be"),
    ],
)
def test_set_refuses_what_does_not_name_one_whole_batch(jobd, words, cause):
    jobd.ctl("batch", "--batch", "b", ":::", "true")
    result = jobd.ctl("set", *words)
    assert result.returncode and cause in result.stderr and settings_of(jobd) == {}


def test_a_named_pool_keeps_its_size_and_the_user_is_told(jobd):
    result = jobd.ctl("batch", "-j50", "--pool", "default", ":::", "true")
    assert b"at most 2 of these jobs will run at once" in result.stderr and jobd.get(1)["pool"] == "default"


@needs_root
def test_another_user_is_told_how_many_will_run_and_has_a_batch_of_her_own(idle, connect_as):
    jobd = idle.start("[daemon]\nsocketGroup = nogroup\n[pool default]\nsize = 2\n")
    gate = gated(jobd, 3, "-j1")
    member = connect_as(65534, 65534)
    reply = member.call("batch", batch="b", maxRunning=50, jobs=[{"command": "true", "cwd": "/"}] * 3)
    assert "at most 2" in reply["warning"] and jobd.get(reply["ids"][0])["pool"] == "default"
    assert member.call("wait", ids=reply["ids"])["counts"]["succeeded"] == 3
    member.call("batch.set", batch="b", settings={"maxRunning": 7})
    assert jobd.call("batch", batch="b", maxRunning=9, jobs=[{"command": "true", "user": "nobody", "delay": "1h"}])[
        "warning"
    ]
    assert "at most 2" in jobd.call("batch.set", batch="b", user="nobody", settings={"maxRunning": 9})["warning"]
    assert not member.ask("batch.set", batch="b", user="root", settings={"maxRunning": 7})["ok"]
    assert settle(jobd, 1) == [1] and WIDE not in jobd.call("stats")["pools"]
    gate.open()


def test_stagger_spaces_the_starts(jobd):
    assert jobd.ctl("batch", "--wait", "--stagger", "150ms", "--", "true", ":::", *range(4)).returncode == 0
    starts = [seconds(jobd.get(job)["startedAt"]) for job in range(1, 5)]
    assert starts[3] - starts[0] >= 0.4


def test_stagger_holds_through_a_crash_until_it_is_changed(jobd):
    jobd.ctl("batch", "--batch", "b", "--stagger", "1h", "--", "true", ":::", *range(3))
    jobd.wait(1)
    jobd.kill()
    jobd.start()
    assert jobd.wait(jobd.submit("true")) and jobd.states(2, 3) == ["queued"] * 2
    assert "batch" in jobd.get(2)["reason"]
    jobd.ctl("set", "--batch", "b", "--stagger", "")
    assert jobd.ctl("wait", "--batch", "b").returncode == 0


def start_failing_batch(daemon):
    gate = Gate(daemon)
    commands = [f"{gate.command}; false", *["sleep 100"] * 4]
    waiting = daemon.spawn_ctl("batch", "--batch", "b", "--fail-fast", ":::", *commands)
    until(lambda: len(daemon.ids(state="running")) == 2)
    return gate, waiting


def test_fail_fast_outlives_ctrl_c_and_a_crash(jobd):
    gate, waiting = start_failing_batch(jobd)
    waiting.send_signal(signal.SIGINT)
    waiting.communicate()
    jobd.kill()
    gate.open()
    assert jobd.start().call("wait", batch="b")["counts"]["cancelled"] == 4


def test_a_retry_after_fail_fast_runs_all_the_jobs(jobd):
    assert jobd.ctl("batch", "--batch", "b", "-j1", "--fail-fast", "--shell", "exit", ":::", 1, 0, 0).returncode == 1
    jobd.ctl("retry", "--batch", "b")
    assert jobd.call("wait", batch="b")["counts"]["succeeded"] == 2


@daemon_only("a cluster has no pool default+")
def test_the_built_in_pool_is_shut_down_and_started_with_the_default_one(jobd):
    gate = gated(jobd, 6, "-j3")
    assert jobd.ctl("pool", "shutdown", "--now").returncode == 0
    assert jobd.call("wait", batch="b")["counts"]["cancelled"] == 6
    until(lambda: jobd.ask("pool.start")["ok"])
    assert jobd.ctl("batch", "--wait", "-j3", ":::", "true").returncode == 0 and jobd.get(7)["pool"] == WIDE
    gate.open()


def test_fail_fast_can_be_taken_back(jobd):
    gate, waiting = start_failing_batch(jobd)
    jobd.ctl("set", "--batch", "b", "--no-fail-fast")
    gate.open()
    until(lambda: jobd.states(1, 2, 3) == ["failed", "running", "running"])
    jobd.ctl("cancel", "--all")
    waiting.communicate()


def test_fail_fast_also_cancels_the_jobs_that_were_still_on_their_way(jobd):
    result = jobd.ctl("batch", "--fail-fast", "--json", input=b"false\n" + b"sleep 100\n" * 12000)
    assert json.loads(result.stdout)["counts"]["cancelled"] == 12000


def test_a_name_that_is_used_again_keeps_its_limit_and_drops_fail_fast_until_it_is_cleaned(jobd):
    jobd.ctl("batch", "--batch", "b", "-j1", "--fail-fast", ":::", "true")
    result = jobd.ctl("batch", "--batch", "b", "--wait", ":::", "false", "true")
    assert b"batch b keeps its -j 1;" in result.stderr and jobd.states(3) == ["succeeded"]
    jobd.call("clean")
    jobd.ctl("batch", "--batch", "b", ":::", "true")
    assert settings_of(jobd) == {}


def test_settings_need_a_name(jobd):
    assert "name it" in jobd.ask("batch", maxRunning=2, jobs=[{"command": "true"}])["error"]["message"]


@daemon_only("a cluster has no pool default+")
def test_a_sweep_on_four_gpus_is_steered_through_a_crash_and_read_with_one_command(idle):
    controls, variables = shim(idle)
    (controls / "gpus").write_text("4")
    path = f"{ROOT}/tests/tools:{idle.environment['PATH']}"
    variables = {"JOBD_SHIM_FOLDER": variables["JOBD_SHIM_FOLDER"], "PATH": path}
    jobd = idle.start("[pool default]\nsize = 2\n", **variables)
    gate = Gate(jobd)
    (jobd.folder / "train").write_text(
        f'mkdir gpu$CUDA_VISIBLE_DEVICES || exit\necho "$*" >>slots\n{gate.command}\n'
        'echo "loss $2 $4"\nrmdir gpu$CUDA_VISIBLE_DEVICES\n'
    )
    options = ["--batch", "b", "-j2", "--gpus", 1, "--name", "lr{1}-bs{2}"]
    grid = [":::", 0.1, 0.01, 0.001, ":::", 32, 128]
    jobd.ctl("batch", *options, "--", "sh", "train", "--lr", "{1}", "--bs", "{2}", *grid)
    await_lines(jobd.folder / "slots", 2)
    jobd.kill()
    jobd.start(**variables).ctl("set", "--batch", "b", "-j8")
    await_lines(jobd.folder / "slots", 4)
    assert len(jobd.ids(state="running")) == 4
    gate.open()
    assert jobd.ctl("wait", "--batch", "b").returncode == 0 and len(lines_of(jobd.folder / "slots")) == 6
    assert jobd.ctl("logs", "--batch", "b", "--tag", "-n1").stdout.decode().splitlines() == [
        f"lr{lr}-bs{bs}\tloss {lr} {bs}" for lr in grid[1:4] for bs in grid[5:]
    ]
