"""jobd.conf.d, and the files of variables that jobs read."""

import json

from support import NOBODY, daemon_only, needs_root, refusal_to_start, repair


def write_parts(daemon, **texts):
    folder = daemon.folder / "jobd.conf.d"
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        (folder / f"{name}.conf").write_text(text)
    return folder


@daemon_only("the agent has no config")
def test_the_files_beside_the_config_are_read_in_order_and_later_settings_win(idle):
    folder = write_parts(
        idle,
        b="\ufeff[Pool default]\r\nsize = 3\r\n[resources]\nseats = 2\n[notifier n]\ntarget = run:true",
        a="[pool default]\nsize = 5\nnice = 4\n\n[schedule s]\ncron = @daily\ncommand = true\nnotify = n\n",
        empty="",
    )
    for name in ".hidden.conf", "old.conf~", "x.conf.dpkg-old":
        (folder / name).write_text("nonsense")
    jobd = idle.start("[pool default]\ncorePoolSize = 1\nmaximumPoolSize = 8\n[resources]\nseats = 1\n")
    assert [jobd.stats()[name] for name in ("corePoolSize", "maximumPoolSize", "nice")] == [3, 3, 4]
    assert jobd.call("resources")["resources"]["seats"]["total"] == 2
    schedule = jobd.call("schedule.show", name="s")["schedule"]
    assert (schedule["file"], schedule["line"]) == (str(folder / "a.conf"), 5)
    (folder / "a.conf").unlink()
    jobd.call("reload")
    assert jobd.call("schedule.list")["schedules"] == []


@daemon_only("the agent has no config")
def test_an_error_names_its_file_and_line(idle):
    idle.config.write_text("[schedule s]\ncron = @daily\ncommand = true\n")
    for text, cause in [
        ("\n[pool p]\nsize = none", "3: size: must be"),
        ("size = 2", '1: "size" stands before any section'),
        ("[pool p]\nnice = 1\nNice = 2", "3: nice is set twice"),
        ("[pool p]\ncorePoolSize = 3\nmaximumPoolSize = 2", "3: pool p: "),
        ("[schedule s]", f"1: there is a [schedule s] already, at {idle.config}:1"),
        (
            "[schedule t]\ncron = @daily\ncommand = true\nnotify = x",
            "1: schedule t: notify: the config has no [notifier x]",
        ),
        ("[schedule t]\ncron = @daily\ncommand = true\nuser = no-such", "1: schedule t: there is no user"),
        ("[daemon]\nnotify = x", "2: there is no [notifier x]"),
        ("[daemon]\nsocketGroup = no-such", "2: socketGroup"),
        ("[notifier x]", "1: there is no [notifier x] with a target"),
        ("[notifier x]\ntarget = htps://host/s3cret", "2: target: a target is"),
        ("[notifier x]\ntarget = x", "2: target: must be mailto:"),
    ]:
        folder = write_parts(idle, part=text)
        said = refusal_to_start(idle, "--check")
        assert f"{folder}/part.conf:{cause}" in said and "s3cret" not in said
    write_parts(idle, part="")
    assert f"the files in {folder} are valid" in repair(idle, "--check").stdout


def test_an_env_file_is_read_at_each_start_and_none_of_it_is_stored(jobd):
    file = jobd.folder / "secrets"
    file.write_text("TOKEN=s3cret1\nOWN=file\nJOBD_JOB_ID=0\n")
    job = int(jobd.ctl("submit", "--env-file", "secrets", "--env", "OWN=job", "env >seen").stdout)
    for token in "s3cret1", "s3cret2":
        jobd.wait(job)
        seen = set((jobd.folder / "seen").read_text().splitlines())
        assert seen >= {f"TOKEN={token}", "OWN=file", f"JOBD_JOB_ID={job}"}
        file.write_text("\ufeff# new\r\n\r\n export TOKEN = 's3cret2' # why\r\nOWN=file  ")
        jobd.call("retry", id=job)
    assert jobd.wait(job)["envFile"] == str(file)
    assert not [path for path in jobd.state.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


def test_a_fault_of_an_env_file_fails_the_job_and_shows_none_of_its_text(jobd):
    file = jobd.folder / "secrets"
    for text, cause in [
        (None, "No such file"),
        (b"A=1\n\ns3cret\n", "line 3: expected NAME=VALUE"),
        (b'A=1\nB="s3cret\n\n', "line 2: the quote is not closed"),
        ("A=s3cret".encode("utf-16"), "UTF-16"),
        (b"#" * 2**20 + b"\n", "larger than 1 MiB"),
    ]:
        if text:
            file.write_bytes(text)
        job = jobd.wait(jobd.submit("echo ran", envFile="secrets"))
        said = jobd.output(job["id"], "stderr").decode()
        assert (job["state"], job["stdoutBytes"]) == ("failed", 0) and "cannot read its envFile" in job["error"]
        assert cause in said and "s3cret" not in said


@needs_root
def test_an_env_file_is_read_with_the_rights_of_the_jobs_user(idle):
    jobd, file = idle.start("[daemon]\nsocketGroup = nogroup\n"), idle.folder / "secrets"
    file.write_text("TOKEN=s3cret\n")
    for mode, output in (0o600, b""), (0o644, b"s3cret\n"):
        file.chmod(mode)
        assert jobd.ctl("run", "--env-file", file, "echo $TOKEN", **NOBODY).stdout == output
    assert "Permission denied" in json.dumps(jobd.get(1))
