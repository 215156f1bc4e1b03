"""jobctl batch."""

import gzip
import json
import os
import random
import signal
import subprocess

import pytest
from harness import until
from support import Gate, Terminal, daemon_only, lines_of

AWKWARD = [
    b"a b",
    b"it's",
    b'"q"',
    b"new\nline",
    b"$(touch pwned)",
    b"`touch pwned`",
    b"\xff",
    b"{}",
    b"*",
    b"\\",
    b"cr\r",
]


def test_find_print0_into_gzip_handles_any_name(jobd):
    for name in AWKWARD:
        (jobd.folder / os.fsdecode(name + b".c")).write_bytes(name)
    pipeline = "find . -maxdepth 1 -name '*.c' -print0 | jobctl batch -0 --wait -- gzip -k {}"
    subprocess.run(
        pipeline, shell=True, check=True, cwd=jobd.folder, env={**jobd.environment, "JOBD_SOCKET": jobd.socket}
    )
    assert all(gzip.decompress((jobd.folder / os.fsdecode(name + b".c.gz")).read_bytes()) == name for name in AWKWARD)


@pytest.mark.parametrize(
    "form", [["--", "printf", "%s\\0"], ["--shell", "printf '%s\\0' {}"], ["--shell", "printf '%s\\0'"]]
)
def test_values_stay_data(jobd, form):
    values = [*AWKWARD, b"", b"# not a comment", b"-n"]
    result = jobd.ctl("batch", "-0", "--print", *form, input=b"\0".join(values))
    assert result.stdout.split(b"\0")[:-1] == values and not (jobd.folder / "pwned").exists()


def test_placeholders_drop_the_extension_or_the_folder(jobd):
    result = jobd.ctl("batch", "--print", "--", "echo", "{.}|{/}|{}", input=b"a.d/b.tar.gz\na.d/plain\n.rc\n")
    assert result.stdout == b"a.d/b.tar|b.tar.gz|a.d/b.tar.gz\na.d/plain|plain|a.d/plain\n.rc|.rc|.rc\n"


@pytest.mark.parametrize("form", [["--shell", 'echo "{}"'], ["--shell", "echo '{.}'"], ["--", "sh", "-c", "echo {}"]])
def test_a_placeholder_that_would_become_code_is_refused_with_the_safe_form(jobd, form):
    result = jobd.ctl("batch", *form, input=b"x\n")
    assert result.returncode == 2 and b"--shell 'gzip <{}" in result.stderr and not jobd.ids()


@pytest.mark.parametrize(
    "saved", [b"echo a\necho b\n", b"\xef\xbb\xbf# list\r\necho a\r\n\r\n  # note\r\n \t\r\necho b"]
)
def test_a_file_of_commands_may_be_saved_in_any_way(jobd, saved):
    (jobd.folder / "commands").write_bytes(saved)
    result = jobd.ctl("batch", "commands", "--print")
    assert (result.returncode, result.stdout, len(jobd.ids())) == (0, b"a\nb\n", 2)


def test_json_lines_lie_over_the_options(jobd):
    (jobd.folder / "sub").mkdir()
    jobs = [
        {"command": "echo $A$B", "env": {"B": "2"}},
        {"argv": ["pwd"], "cwd": "sub", "name": "own"},
        {"command": "echo $A$B"},
    ]
    lines = "\n".join(map(json.dumps, jobs)).encode()
    result = jobd.ctl("batch", "--jsonl", "--print", "--env", "A=1", "--env", "B=0", "--name", "shared", input=lines)
    assert result.stdout.split() == [b"12", bytes(jobd.folder / "sub"), b"10"]
    assert jobd.ids(name="shared") == [1, 3]


GOOD = b'{"command":"true"}\n'


@pytest.mark.parametrize(
    "options, lines, number",
    [
        (["--jsonl"], GOOD + b"\n{oops}\n", 3),
        (["--jsonl"], GOOD + b'{"command":"true","timeout":"soon"}\n', 2),
        (["--jsonl"], b"\n" + GOOD + b'{"command":"true","pool":"none"}\n', 3),
        (["--jsonl"], GOOD * 6000 + b'{"command":"true","after":[999999]}\n', 6001),
        ([], b"true\n" + b"x" * 131072, 2),
        ([], "true\n".encode("utf-16"), 1),
        ([], b"true\rtrue\r", 1),
        (["--", "echo"], b"a\nb\0c\n", 2),
    ],
    ids=range(8),
)
def test_a_bad_line_is_named_and_nothing_is_submitted(jobd, options, lines, number):
    result = jobd.ctl("batch", *options, input=lines)
    assert result.returncode == 1 and b"line %d:" % number in result.stderr and not jobd.ids()


def test_the_environment_is_stored_once(jobd):
    jobd.call("pool.pause")
    assert jobd.ctl("batch", input=b"true\n" * 3000, env={"LARGE": "x" * 100000}).stdout.split() == [
        b"%d" % n for n in range(1, 3001)
    ]
    jobd.stop()
    assert (jobd.state / "jobd.db").stat().st_size < 2 << 20


@pytest.mark.parametrize("policy", ["abort", "block", "callerRuns"])
@daemon_only("the shared queue has no limit and no policy")
def test_a_batch_larger_than_the_queue_is_fed_in_in_order(jobd, policy):
    gate = Gate(jobd)
    jobd.set_pool(size=1, queueCapacity=2, rejectionPolicy=policy)
    values = [str(n) for n in range(300)]
    assert (
        jobd.ctl("batch", "--shell", f"{gate.command}; echo {{}} >>order", input="\n".join(values).encode()).returncode
        == 0
    )
    assert jobd.stats()["queueSize"] == 2
    gate.open()
    assert jobd.ctl("wait", "--all").returncode == 0 and lines_of(jobd.folder / "order") == values


@pytest.mark.parametrize("policy, lines", [("discard", b"5-7"), ("discardOldest", b"3-5")])
@daemon_only("the shared queue has no limit and no policy")
def test_a_discarding_pool_has_the_refused_lines_named(jobd, policy, lines):
    jobd.set_pool(size=1, queueCapacity=2, rejectionPolicy=policy)
    result = jobd.ctl("batch", input=b"# six jobs\n" + b"sleep 100\n" * 6)
    assert result.returncode == 75 and b"refused lines: " + lines + b"\n" in result.stderr


def test_print_writes_whole_outputs_in_input_order(jobd):
    first = "until [ -e second ]; do sleep 0.01; done; seq 50000"
    result = jobd.ctl("batch", "--print", input=f"{first}\necho two; echo err >&2; touch second\n".encode())
    assert result.stdout == b"".join(b"%d\n" % n for n in range(1, 50001)) + b"two\n" and result.stderr == b"err\n"


def test_wait_sums_up_the_failures_and_retry_runs_only_those(jobd):
    result = jobd.ctl(
        "batch", "--wait", "--batch", "b", "--shell", "echo {} >>ran; [ {} != 2 -o -e mended ]", input=b"1\n2\n3\n"
    )
    assert result.returncode == 1 and result.stdout == b""
    assert b"2 of 3 jobs succeeded, 1 failed" in result.stderr and b"job 2 failed with exit code 1" in result.stderr
    (jobd.folder / "mended").touch()
    assert jobd.ctl("retry", "--batch", "b").stdout == b"retried 1 job\n"
    assert jobd.ctl("wait", "--batch", "b").returncode == 0
    assert sorted(lines_of(jobd.folder / "ran")) == list("1223") and jobd.ids(batch="b") == [1, 2, 3]


def test_fail_fast_cancels_the_rest(jobd):
    result = jobd.ctl("batch", "--fail-fast", input=b"sleep 100\nfalse\n" + b"sleep 100\n" * 20)
    assert result.returncode == 1 and jobd.ids(state="cancelled") == [1, *range(3, 23)]


def test_the_progress_bar_shows_on_a_terminal_and_ctrl_c_only_detaches(jobd):
    gate = Gate(jobd)
    (jobd.folder / "commands").write_text(f"true\nfalse\n{gate.command}\n")
    terminal = Terminal(jobd, "batch", "--wait", "commands")
    assert "[" in terminal.read_until("2/3 done, 1 failed, 1 running")
    terminal.process.send_signal(signal.SIGINT)
    terminal.read_until()
    gate.open()
    assert jobd.wait(3)["state"] == "succeeded"


def test_a_waiting_batch_rides_out_a_crash(jobd):
    gate = Gate(jobd)
    (jobd.folder / "commands").write_text("".join(f"{gate.command}; echo {n}\n" for n in range(6)))
    batch = jobd.spawn_ctl("batch", "--print", "commands")
    until(jobd.ids)
    jobd.kill()
    gate.open()
    jobd.start()
    assert batch.communicate()[0].split() == [b"%d" % n for n in range(6)] and batch.returncode == 0


def test_each_job_of_a_large_batch_is_stored_with_its_own_id_and_fields(jobd):
    """Rows are written many at a time, by a statement for each set of fields."""
    chance, optional = random.Random(1), {"name": "n", "retries": 3, "timeout": 9, "locks": ["l"], "interpreter": "/x"}
    jobd.call("pool.pause")
    jobs = []
    for _ in range(40):
        names = chance.sample(sorted(optional), chance.randrange(5))
        jobs += [
            {"command": f"echo {len(jobs) + n}", **{k: optional[k] for k in names if chance.random() < 0.5}}
            for n in range(32)
        ]
    ids = jobd.call("batch", jobs=jobs)["ids"]
    stored = jobd.call("list", limit=len(jobs))["jobs"][::-1]
    assert [job["id"] for job in stored] == ids
    assert [{k: job[k] for k in ["command", *optional] if job.get(k)} for job in stored] == jobs
