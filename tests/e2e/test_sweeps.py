"""jobctl batch with lists of values: which jobs it makes."""

import json
import random
import shlex
import signal
import subprocess

import pytest
from harness import until
from support import Gate, Terminal, daemon_only, lines_of, only_plain, unsanitized


def planned(daemon, *words, **options):
    """The jobs, without a daemon."""
    result = daemon.ctl("batch", "--dry-run", "--json", *words, **options)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def arguments(daemon, *words, **options):
    return [job["argv"][1:] for job in planned(daemon, *words, **options)]


def complaint(daemon, *words, **options):
    result = daemon.ctl("batch", "--dry-run", *words, **options)
    assert result.returncode and not result.stdout
    return result.stderr.decode()


PIECES = [*"ab1é漢'\"$*;\\#&|<>(){}~=-/. ", "$(id)", "`id`", "{}", "{1}", "{#}", "dir/", ".tar.gz", "//", "a b"]


def random_value(chance):
    """A name that starts with a dot is left out, since jobd keeps it whole on purpose."""
    value = "".join(chance.choices(PIECES, k=chance.randint(1, 5)))
    return value if value.strip() and not value.rpartition("/")[2].startswith(".") else random_value(chance)


def random_sweep(chance, folder):
    """Options, the number of columns, and sources."""
    options, sources, columns = [], [], 0
    width = chance.choice([1, 1, 1, 2, 3])
    options += ["--colsep", ","] * (width > 1)
    count = chance.randint(1, 3)
    is_linked = count > 1 and chance.random() < 0.3
    for number in range(count):
        rows = [
            ",".join(random_value(chance).strip() if width > 1 else random_value(chance) for _ in range(width))
            for _ in range(chance.randint(1, 3))
        ]
        if any(column.rpartition("/")[2].startswith(".") for row in rows for column in row.split(",")):
            return random_sweep(chance, folder)
        plus = "+" * (number > 0 and not is_linked and chance.random() < 0.25)
        (folder / f"list{number}").write_text("".join(row + "\n" for row in rows))
        sources += [":::" + plus, *rows] if chance.random() < 0.6 else ["::::" + plus, f"list{number}"]
        columns += width
    if count == 1 and width == 1 and chance.random() < 0.5:
        options += ["-n", str(chance.randint(1, 3))]
    return options + ["--link"] * is_linked, columns, sources


def random_words(chance, columns):
    def placeholder():
        column = chance.choice(["", "", chance.randint(1, columns), -chance.randint(1, columns)])
        return "{#}" if chance.random() < 0.1 else f"{{{column}{chance.choice(['', '', '.', '/', '//', '/.'])}}}"

    def word():
        return "".join(
            chance.choice([placeholder(), placeholder(), "x", "--lr=", ".out"]) for _ in range(chance.randint(1, 3))
        )

    return [word() for _ in range(chance.randint(0, 3))]


@only_plain
@pytest.mark.parametrize("seed", range(6, 12))
@daemon_only("it is about jobctl, and takes long")
def test_jobs_get_the_arguments_that_gnu_parallel_gives_them(idle, seed):
    chance = random.Random(seed)
    for _ in range(12):
        options, columns, sources = random_sweep(chance, idle.folder)
        words = ["prog", *random_words(chance, columns)]
        is_shell_text = chance.random() < 0.4
        theirs = subprocess.run(
            ["parallel", "--will-cite", "--plain", "--dry-run", "-k", *["-q"] * (not is_shell_text), *options]
            + words
            + sources,
            capture_output=True,
            check=True,
            cwd=idle.folder,
            env={"HOME": str(idle.folder), "PATH": "/usr/bin:/bin", "PARALLEL_SHELL": "/bin/sh"},
        )
        form = ["--shell", " ".join(words)] if is_shell_text else ["--", *words]
        ours = idle.ctl("batch", "--dry-run", *options, *form, *sources)
        ours, theirs = ([shlex.split(line) for line in each.stdout.decode().splitlines()] for each in (ours, theirs))
        assert ours == theirs and ours, shlex.join(options + form + sources)


def test_jobd_differs_from_parallel_where_that_would_lose_a_value(idle):
    assert arguments(idle, "--", "p", "{.}", ":::", "d/.rc", "two\nlines.txt") == [["d/.rc"], ["two\nlines"]]
    assert arguments(idle, "--", "p", "{}", "{#}", input=b"a\n\nb\n") == [["a", "1"], ["b", "2"]]


def test_a_sweep_runs_and_tags_each_line_with_its_values(jobd):
    result = jobd.ctl("batch", "--tag", "--shell", "seq {2}; printf {1} >&2", ":::", "a b", "c\n", ":::", 1, 2)
    assert result.stdout == b"a b 1\t1\na b 2\t1\na b 2\t2\nc\\n 1\t1\nc\\n 2\t1\nc\\n 2\t2\n"
    assert result.stderr == b"a b 1\ta b\na b 2\ta b\nc\\n 1\tc\nc\\n 2\tc\n"


def test_long_output_is_tagged_too_and_a_command_is_its_own_tag(jobd):
    result = jobd.ctl("batch", "--tag", ":::", "seq 3000", "echo a")
    assert result.stdout == b"".join(b"seq 3000\t%d\n" % n for n in range(1, 3001)) + b"echo a\ta\n"


def test_the_job_number_names_files(jobd):
    assert jobd.ctl("batch", "--wait", "--shell", "echo {} >res_{#}.txt", input=b"a\nb\n").returncode == 0
    assert [lines_of(jobd.folder / f"res_{n}.txt") for n in (1, 2)] == [["a"], ["b"]]


def test_options_take_placeholders(jobd):
    for name in "x", "y":
        (jobd.folder / name).mkdir()
    options = ["--name", "n{#}-{2/.}", "--cwd", "{1}", "--key", "{}", "--env", "A={2}", "--env", "B=same"]
    sweep = ["--print", "-n0", *options, "--shell", 'echo "$PWD $A $B"', ":::", "x", jobd.folder / "y", ":::", "d/$v.c"]
    expected = b"%s/x d/$v.c same\n%s/y d/$v.c same\n" % ((bytes(jobd.folder),) * 2)
    assert [jobd.ctl("batch", *sweep).stdout for _ in range(2)] == [expected] * 2
    assert jobd.ids() == [1, 2] and jobd.ids(name="n2-$v") == [2]


def test_a_lock_with_a_placeholder_keeps_the_plain_ones_and_the_last_option_wins(idle):
    options = ["--lock", "all", "--lock", "{}", "--name", "{}", "--name", "fixed", "--env", "A={1}", "--env", "A=<{1}>"]
    assert planned(idle, *options, "--", "p", ":::", "v") == [
        {"argv": ["p", "v"], "locks": ["all", "v"], "env": {"A": "<v>"}}
    ]


def test_what_was_text_in_release_1_stays_text_without_columns(jobd):
    assert arguments(jobd, "--", "grep", "-E", "a{2}", "{name}", "{}", input=b"f\n") == [["-E", "a{2}", "{name}", "f"]]
    result = jobd.ctl("batch", "--print", "--env", "CFG={}", "--shell", "echo ${#} $CFG {}", input=b"v\n")
    assert (result.stdout, result.stderr) == (b"0 {} v\n", b"")
    assert arguments(jobd, "--", "sh", "-c", "echo ${1}", "sh", "{1}", ":::", "v") == [["-c", "echo ${1}", "sh", "v"]]


@pytest.mark.parametrize(
    "words, warning",
    [
        (["--", "echo", "{1}"], "{1} stays as it is"),
        (["--", "echo", "{= s/a/b/ =}"], "no Perl"),
        (["--", "echo", ":::", "a", "--print"], "--print stands after :::"),
        (["--", "echo", ":::", "a", "-j", "4"], "-j stands after :::"),
        (["--", "echo", ":::", "a", "b", ":::+", "c"], "only 1 of the 2 values"),
        (["--link", "--", "echo", ":::", "a", "b", ":::", "c", "d", "e"], "starts again"),
        (["--", "echo", ":::", "a", ":::"], "::: has no values"),
        (["--", "echo", "{2}", "::::", "/dev/null"], "/dev/null has no values"),
        (["/dev/null"], "/dev/null has no commands"),
    ],
)
def test_a_likely_slip_gets_a_warning(idle, words, warning):
    result = idle.ctl("batch", "--dry-run", *words, input=b"v\n")
    assert result.returncode == 0 and warning in result.stderr.decode()


@pytest.mark.parametrize(
    "words, cause",
    [
        (["--", "echo", "{%}", ":::", "a"], "$JOBD_SLOT"),
        (["--name", "{%}", "--shell", "echo", ":::", "a"], "--name: {%}"),
        (["--", "echo", "{3}", ":::", "a", ":::", "b"], "there are only 2"),
        (["--colsep", ",", "--", "echo", "{2}", ":::", "a,b", "c"], "combination 2: it has 1 column"),
        (["--colsep", ",", "--", "echo", "{2}", ":::", "a,b", "c", ":::", "d"], "value 2: it has more or fewer"),
        (["--colsep", " +", "--", "echo", ":::", "a"], "one ASCII character"),
        (["echo", "{}", ":::", "a"], "a program comes after --"),
        ([":::", "a", ":::", "b"], "several sources need a command"),
        (["--", "echo", ":::+", "a"], "there is none"),
        (["--", "echo", "::::"], "needs a file"),
        (["--", "echo", "::::", "-", "-"], "only one of the sources"),
        (["--shell", "v={}; echo $v", ":::", "a", ":::", "id"], "stands for several words"),
        (
            ["--resume", "--batch", "b", "--env", "A={2}", "--", "echo", "{1}", ":::", "a", ":::", "b"],
            "column 2 is only in --env",
        ),
        (["--link"], "--link is for values"),
        (["--key", "k", "--", "echo", ":::", "a", "b"], "put a placeholder"),
        (["--cwd", "{}", "--", "echo", ":::", "a", ""], "combination 2: --cwd: it is empty"),
        (["--lock", "{}", "--", "echo", ":::", "x" * 256], "at most 255 bytes"),
        (["--resume", "--", "echo", ":::", "a"], "needs --batch"),
        (["-j", "0", "--", "echo", ":::", "a"], "-j: must be"),
        (["--interpreter", "/usr/bin/python3", "--shell", "print({})", ":::", "a"], "not for /usr/bin/python3"),
        (["--", "echo", *[":::", *"0123456789"] * 30], "more than 10000000 combinations"),
    ],
)
def test_a_sweep_that_cannot_be_meant_is_refused_with_the_cause(idle, words, cause):
    assert cause in complaint(idle, *words)


def test_shell_text_is_refused_for_a_pool_whose_interpreter_has_other_quotes(jobd):
    jobd.set_pool("py", size=1, interpreter="/usr/bin/python3")
    result = jobd.ctl("batch", "--pool", "py", "--shell", "print({})", ":::", "a")
    assert result.returncode == 2 and b"the pool's /usr/bin/python3" in result.stderr and not jobd.ids()


@pytest.mark.parametrize("saved", [b"a b\nc\n", b"\xef\xbb\xbfa b\r\n\r\n \t\r\nc", b"\na b\r\r\n\xef\xbb\xbfc\n\n"])
def test_a_list_may_be_saved_in_any_way(idle, saved):
    (idle.folder / "list").write_bytes(saved)
    for source in [], ["::::", "list"], ["::::", "-"]:
        assert arguments(idle, "--", "p", *source, input=saved) == [["a b"], ["c"]]


def test_a_list_that_cannot_be_read_is_named_and_nul_separated_values_stay_exact(idle):
    assert "line 1: it has the mark of UTF-16" in complaint(idle, "--", "p", input="a\nb\n".encode("utf-16"))
    assert "line 2: a carriage return" in complaint(idle, "--", "p", input=b"a\nb\rc\r")
    assert b"line 2 starts or ends with a blank" in idle.ctl("batch", "--dry-run", "--", "p", input=b"a\nb \n").stderr
    assert arguments(idle, "-0", "--", "p", input=b"\xef\xbb\xbfa\r\0\0") == [["\ufeffa\r"], [""]]
    assert arguments(idle, "--colsep", "\\t", "--", "p", "{2}", "{1}", input=b" a \tb c\r\n") == [["b c", "a"]]


SHEET = 'File,Rate é\n"a,b.txt",0.1\n"say ""hi""\nagain",\n'


@pytest.mark.parametrize(
    "saved, options",
    [
        (SHEET, []),
        (SHEET.replace('"say', '\ufeffFile,Rate é\n"say'), []),
        ('File;Rate é;"c,d"\na,b.txt;0.1;x\n"say ""hi""\nagain";;x\n', []),
        ("\ufeff" + SHEET.replace("\n", "\r\n"), []),
        (SHEET.replace("\n", "\r").rstrip(), []),
        (',,\n\nFILE , rate É,,\n"a,b.txt", 0.1 ,,\n,,,\n"say ""hi""\nagain","",,\n\n', []),
        ('sep=;\nFile;Rate é\na,b.txt;0.1\n"say ""hi""\nagain";\n', []),
        ('File\tRate é\na,b.txt\t0.1\n"say ""hi""\nagain"\t\n', []),
        ('"File";"Rate é"\na,b.txt;0.1\n"say ""hi""\nagain";\n', []),
        ('File|Rate é\na,b.txt|0.1\n"say ""hi""\nagain"|\n', ["--colsep", "|"]),
    ],
)
def test_a_csv_file_may_be_saved_in_any_way(idle, saved, options):
    words = ["p", "{File.}", "{rate é}", "{3}", ":::", "x"]
    assert arguments(idle, "--csv", "-", *options, "--", *words, input=saved.encode()) == [
        ["a,b", "0.1", "x"],
        ['say "hi"\nagain', "", "x"],
    ]


@pytest.mark.parametrize(
    "saved, cause",
    [
        (b"a|b\n1|2\n", "the header has {a|b}"),
        (b"Results,\na,b\n1,2\n", "line 2: it has 2 columns, but the header names 1"),
        (b'a,b\n"1\n1",2\n3\n', "line 4: it has only 1 of the 2 columns"),
        (b"a,b\n0,1,2\n", "put quotes around"),
        (b"0.1,32\n0.2,64\n", "must name the columns"),
        (b"a,a\n1,2\n", 'two columns have the name "a"'),
        (b'a,b\n1,2\n"3,4\n5,6\n', "line 3: a quote that opens here is never closed"),
        (b'a,b\n5" disk,2\n', "line 2: a quote is out of place"),
        ("a,b\né,2\n".encode("latin-1"), "line 2: it is not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-16"),
        (b"PK\3\4", "save the sheet as CSV"),
        (b"a;b, c\n1;0,1\n", "name the separator with --colsep"),
        (b"x,y\n1,2\n", "{a} names no column; the header has {x} {y}"),
    ],
)
def test_a_csv_file_that_cannot_be_read_has_the_cause_named(idle, saved, cause):
    assert cause in complaint(idle, "--csv", "-", "--", "p", "{a}", input=saved)


def test_an_empty_cell_gets_a_warning_if_the_command_takes_it(idle):
    def said(column):
        return idle.ctl("batch", "--dry-run", "--csv", "-", "--", "echo", column, input=b"a,b\n1,2\nTotal,\n").stderr

    assert b"line 3: {b} has an empty value" in said("{b}") and not said("{a}")


def test_a_sheet_without_its_header_or_a_mistyped_name_does_not_pass_in_silence(idle):
    result = idle.ctl("batch", "--dry-run", "--csv", "-", "--", "echo", "{1}", "{2}", input=b"a,1\nb,2\n")
    assert result.stdout == b"echo b 2\n" and b"taken for the header" in result.stderr
    for name in "{learning rat}", "{größe}", "{lr }":
        assert "names no column" in complaint(idle, "--csv", "-", "--", "p", name, input=b"lr,learning rate\n1,2\n")
    assert "does not go with -n" in complaint(idle, "--csv", "-", "-n2", "--", "p", "{a}", input=b"a\n1\n2\n")


def test_a_dry_run_prints_commands_that_a_shell_reads_back(idle):
    printed = idle.ctl("batch", "--dry-run", "-n2", "--", "printf", "%s|", ":::", "it's", "$HOME", "a\nb").stdout
    assert subprocess.check_output(["sh"], input=printed) == b"it's|$HOME|a\nb|" and not idle.state.exists()
    assert "'\\x1b[2J'" in Terminal(idle, "batch", "--dry-run", "--", "echo", ":::", "\x1b[2J").read_until()


def test_resume_runs_only_what_is_lacking_or_did_not_succeed(jobd):
    sweep = ["--batch", "b", "--shell", "echo {} >>ran; [ {} != 2 -o -e mended ] && echo {}", ":::"]
    assert jobd.ctl("batch", "--resume", "--wait", *sweep, 1, 2, 3, 3).returncode == 1
    (jobd.folder / "mended").touch()
    again = [*sweep, 4, 3, 3, 3, 2, 1]
    assert [line[5:8] for line in jobd.ctl("batch", "--resume", "--dry-run", *again).stdout.splitlines()] == [
        b"'4'",
        b"'3'",
        b"'2'",
    ]
    result = jobd.ctl("batch", "--resume", "--fail-fast", "--print", *again)
    assert (result.returncode, result.stdout) == (0, b"4\n3\n3\n3\n2\n1\n")
    assert b"3 succeeded, 0 unfinished, 1 retried, 2 new" in result.stderr
    assert sorted(lines_of(jobd.folder / "ran")) == list("1223334")
    assert jobd.ctl("batch", "--resume", *again).stdout.split() == b"5 3 4 6 2 1".split()
    assert jobd.ctl("batch", "--resume", "--cwd", "/", "--delay", "1h", *sweep, 1).stdout == b"7\n"


def test_resume_gives_the_new_options_to_the_jobs_that_it_retries(jobd):
    sweep = ["--batch", "b", "--resume", "--print", "--env", "B={}", "--shell", "sleep $A; echo $B {}", ":::", "v"]
    result = jobd.ctl("batch", "--timeout", "10ms", "--env", "A=100", *sweep)
    assert result.returncode == 1 and b"no batch b yet" in result.stderr
    assert jobd.ctl("batch", "--timeout", "1h", "--env", "A=0.1", *sweep, env={"B": "mine"}).stdout == b"v v\n"


def test_resume_gives_new_locks_and_labels_too(jobd):
    def resume(*options):
        jobd.call("cancel", id=1)
        jobd.ctl("batch", *options, *sweep)
        return jobd.get(1)

    jobd.call("pool.pause")
    sweep = ["--batch", "b", "--resume", "--", "echo", ":::", "v"]
    jobd.ctl("batch", "--lock", "own{}", *sweep)
    assert resume("--lock", "own{}", "--lock", "other")["locks"] == ["ownv"]
    assert resume("--lock", "new")["locks"] == ["new"]
    assert not jobd.is_cluster or resume("--on", "gpu=a100")["on"] == ["gpu=a100"]


def test_resume_leaves_unfinished_jobs_alone_and_prefers_a_run_that_succeeded(jobd):
    gate = Gate(jobd)
    flaky = ["--batch", "b", ":::", "test -e mended"]
    jobd.ctl("batch", "--wait", *flaky)
    (jobd.folder / "mended").touch()
    jobd.ctl("batch", "--wait", *flaky)
    jobd.ctl("batch", "--batch", "b", ":::", gate.command)
    result = jobd.ctl("batch", "--resume", *flaky, gate.command)
    assert result.stdout == b"2\n3\n" and b"1 succeeded, 1 unfinished, 0 retried, 0 new" in result.stderr


def test_resume_fills_the_gaps_of_a_batch_that_takes_many_requests(jobd):
    jobd.call("pool.pause")
    sweep = ["--batch", "b", "--resume", "--", "echo"]
    jobd.ctl("batch", *sweep, input=b"".join(b"%d\n" % n for n in range(0, 12000, 2)))
    ids = jobd.ctl("batch", *sweep, input=b"".join(b"%d\n" % n for n in range(12000))).stdout.split()
    commands = {job["id"]: job["argv"][1] for job in jobd.call("list", limit=20000)["jobs"]}
    assert len(commands) == 12000 and [commands[int(job)] for job in ids] == [str(n) for n in range(12000)]


def test_ctrl_c_says_how_to_follow_or_cancel_the_jobs(jobd):
    gate = Gate(jobd)
    waiting = jobd.spawn_ctl("batch", "--batch", "my sweep", "--print", ":::", "echo started", gate.command)
    assert waiting.stdout.readline() == b"started\n"
    waiting.send_signal(signal.SIGINT)
    said = waiting.communicate()[1].decode()
    assert waiting.returncode == -signal.SIGINT and "the jobs go on" in said
    assert "jobctl wait --batch 'my sweep'" in said and "jobctl cancel --batch 'my sweep'" in said
    until(lambda: jobd.states(2) == ["running"])


@unsanitized
@daemon_only("it is about the client's memory, and a cluster takes a minute")
def test_a_grid_of_a_million_takes_little_memory(jobd):
    jobd.call("pool.pause")
    grid = [":::", *range(100)] * 3
    command = ["prlimit", "--as=%d" % (64 << 20), jobd.programs / "jobctl", "--socket", jobd.socket, "batch"]
    subprocess.run(map(str, [*command, "--json", "--", "true", *grid]), check=True, stdout=subprocess.DEVNULL)
    assert jobd.stats()["queueSize"] == 1000000 and jobd.get(123457)["argv"] == ["true", "12", "34", "56"]
