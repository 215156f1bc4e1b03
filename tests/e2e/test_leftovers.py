"""Work that a job leaves in the background, and the interpreter that reads its command."""

import json
import subprocess

import pytest
from support import Gate, lines_of

dash = pytest.mark.skipif(subprocess.run(["/bin/sh", "-c", "[[ 1 ]]"]).returncode == 0, reason="/bin/sh is not dash")


@dash
def test_a_batch_whose_work_dash_put_in_the_background_says_so_before_and_after(jobd):
    result = jobd.ctl("batch", "--wait", input=b'true\nsh -c "sleep 100; echo done" &>out\n')
    before, after = result.stderr.decode().splitlines()
    assert "line 2" in before and "`&>`" in before and "--interpreter /bin/bash" in before
    assert "job 2" in after and "--leftovers keep" in after and "--interpreter /bin/bash" in after
    assert jobd.get(1)["leftoversKilled"] == 0 and jobd.get(2)["leftoversKilled"] > 0


def test_run_wait_and_show_give_the_count_and_the_remedy(jobd):
    (jobd.folder / "script").write_text("sleep 100 &\nsetsid sleep 100 &\n")
    told = [jobd.ctl("run", "sh script"), jobd.ctl("wait", 1)]
    assert [result.returncode for result in told] == [0, 0]
    for text in told[0].stderr, told[1].stderr, jobd.ctl("show", 1).stdout:
        assert b"2 background processes were stopped" in text and b"--leftovers keep" in text
    assert jobd.get(1)["attempts"][0]["leftoversKilled"] == 2
    assert jobd.call("tally", ids=[1])["withLeftoversKilled"] == [1]


def test_only_what_a_job_left_by_itself_is_counted_and_each_attempt_keeps_its_count(jobd):
    kept = jobd.submit(f"{Gate(jobd).command} & :", leftovers="keep")
    timed_out = jobd.submit("sleep 100 & wait", timeout="50ms")
    retried = jobd.submit("[ $JOBD_ATTEMPT = 2 ] || { sleep 100 & false; }", retries=1, retryDelay=0)
    assert [jobd.wait(job)["leftoversKilled"] for job in (kept, timed_out, retried)] == [0, 0, 0]
    assert [attempt["leftoversKilled"] for attempt in jobd.get(retried)["attempts"]] == [1, 0]


FORESEEN = ["a &>f", "a &>>f", "a &", "nohup a >f 2>&1 &", "(a &); b", "curl http://x/?a=1&b=2"]
HARMLESS = [
    "a && b",
    "a >f 2>&1",
    "a <&0",
    "a & b & wait",
    "a '&' \"&>\" \\&",
    "a # b &",
    "a $((1 & 2))",
    "a <<E\n&\nE",
]


@dash
def test_a_submit_warns_only_where_it_can_see_work_go_to_the_background(jobd):
    jobd.call("pool.pause")
    (jobd.folder / "a").symlink_to("/bin/true")
    jobd.environment["PATH"] += f":{jobd.folder}"
    for command in FORESEEN + HARMLESS:
        result = jobd.ctl("submit", command)
        assert result.returncode == 0 and (b"background" in result.stderr) == (command in FORESEEN), command
    assert b"background" in jobd.ctl("batch", "--shell", "a {} &>f", input=b"1\n").stderr
    assert b"line 1" in jobd.ctl("batch", "--jsonl", input=json.dumps({"command": "a &"}).encode()).stderr
    assert b"background" in jobd.ctl("schedule", "add", "s", "--cron", "@daily", "a &>f").stderr
    assert not jobd.ctl("batch", "--shell", "a {}", input=b"x &>y\n").stderr
    assert not jobd.ctl("submit", "--leftovers", "keep", "a &").stderr
    assert not jobd.ctl("submit", "--interpreter", "/bin/bash", "a &>f").stderr
    jobd.set_pool(interpreter="/bin/bash")
    assert not jobd.ctl("submit", "a &>f").stderr


def test_bash_as_interpreter_gives_its_syntax_and_exported_functions(jobd):
    function = {"BASH_FUNC_greet%%": "() { echo hello $1; }"}
    words = ["batch", "--wait", "--interpreter", "/bin/bash", "--shell", "greet {} &>out"]
    result = jobd.ctl(*words, input=b"you\n", env=function)
    assert (result.returncode, result.stderr, lines_of(jobd.folder / "out")) == (0, b"", ["hello you"])
    assert jobd.get(1)["interpreter"] == "/bin/bash"


def test_a_pools_interpreter_is_for_jobs_that_name_none_and_not_for_hooks(jobd):
    assert jobd.stats()["interpreter"] == "/bin/sh"
    jobd.set_pool(interpreter="/bin/bash", beforeExecute=f"echo $0 >{jobd.folder}/hook")
    assert jobd.output(jobd.submit("echo $0")) == b"/bin/bash\n" and lines_of(jobd.folder / "hook") == ["/bin/sh"]
    assert jobd.output(jobd.submit("echo $0", interpreter="sh")) == b"sh\n"
    assert jobd.ctl("run", "--", "echo", "$0").stdout == b"$0\n"
    missing = jobd.ctl("run", "--interpreter", "/no/such/shell", "true")
    assert missing.returncode == 127 and b"/no/such/shell" in missing.stderr
    if jobd.is_cluster:  # whose queue has no policy
        return
    jobd.set_pool(queueCapacity=0, rejectionPolicy="callerRuns")
    jobd.call("pool.pause")
    assert jobd.ctl("run", "echo $0").stdout == b"/bin/bash\n"


def test_an_interpreter_is_refused_where_it_could_not_do_what_was_meant(jobd):
    assert jobd.error("submit", argv=["true"], interpreter="/bin/bash") == "badRequest"
    assert jobd.ctl("batch", "--interpreter", "/bin/bash", "--", "echo", input=b"a\n").returncode == 2
    assert jobd.ctl("batch", "--interpreter", "python3", "--shell", "print({})", input=b"a\n").returncode == 2
    assert jobd.call("batch", defaults={"interpreter": "/bin/bash"}, jobs=[{"argv": ["true"]}])["ids"] == [1]


def test_an_empty_value_takes_a_pools_interpreter_back(jobd):
    jobd.set_pool(interpreter="/bin/bash")
    assert jobd.ctl("pool", "set", "interpreter=").returncode == 0
    assert jobd.stats()["interpreter"] == "/bin/sh"
