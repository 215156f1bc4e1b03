"""Crontabs, their mail, and crontab(1). All files are the test's own."""

import errno

import pytest
from cron_rig import ME, OTHER
from harness import until
from support import (
    NOBODY,
    Gate,
    MovableClock,
    await_lines,
    daemon_only,
    fake_clock,
    fakes_time,
    lines_of,
    needs_root,
    shim,
    unsanitized,
)

pytestmark = daemon_only("a cluster has no crontabs")


def test_a_line_runs_as_under_cron(cron):
    script = "echo $0 $LOGNAME $USER $PATH $PWD $A; echo err >&2; cat; date +\\%s >/dev/null; sleep 100 &%in%put"
    cron.write(
        cron.system_table, f"SHELL=/bin/bash\nLOGNAME=forged\nHOME=/no/such\nA = 'b c'\n@reboot {OTHER} {script}\n"
    )
    jobd = cron.daemon.start()
    until(jobd.ids)
    assert jobd.output(1).decode() == f"/bin/bash {OTHER} {OTHER} /usr/bin:/bin / b c\nerr\nin\nput\n"
    assert (jobd.get(1)["pool"], jobd.stats("cron")["maximumPoolSize"]) == ("cron", "unbounded")
    assert "could not enter its HOME" in jobd.log.read_text()


def test_reboot_lines_run_once_a_boot(cron):
    line = f"@reboot {ME} echo >>{cron.daemon.folder}/marks\n"
    cron.write(cron.system_table, line)
    jobd = cron.daemon.start()
    await_lines(jobd.folder / "marks", 1)
    cron.write(cron.parts / "later", line)
    jobd.call("reload")
    jobd.stop()
    assert len(cron.daemon.start().call("schedule.list")["schedules"]) == 2 and jobd.ids() == [1]
    jobd.stop()
    jobd.start(JOBD_TEST_BOOT_ID="another boot")
    assert len(await_lines(jobd.folder / "marks", 3)) == 3


def test_changes_are_picked_up_and_faults_cost_only_their_line_or_file(cron):
    jobd = cron.daemon.start()
    cron.write(cron.parts / "good", f"@daily {ME} one\n99 * * * * {ME} bad\n@daily no-such-user x\n@daily {ME} two")
    cron.write(cron.parts / "good.dpkg-old", f"@daily {ME} old\n")
    cron.write(cron.parts / "writable", f"@daily {ME} writable\n", 0o666)
    cron.spool.mkdir()
    cron.write(cron.spool / ME, "@daily readable\n")
    cron.write(cron.system_table, f"@daily {ME} system\n")
    until(lambda: cron.commands() == ["one", "system", "two"])
    for complaint in (
        "good:2: minute",
        "good:3: there is no user",
        "dpkg-old is not read",
        "writable is not read",
        "not 0600",
    ):
        until(lambda: complaint in jobd.log.read_text())
    (name,) = [each["name"] for each in jobd.call("schedule.list")["schedules"] if each["command"] == "two"]
    jobd.call("schedule.pause", name=name)
    (cron.spool / ME).chmod(0o600)
    cron.system_table.unlink()
    cron.write(cron.parts / "good", f"@daily {ME} two\n")
    until(lambda: cron.commands() == ["readable", "two"])
    schedule = jobd.call("schedule.show", name=name)["schedule"]
    assert (schedule["paused"], schedule["line"], schedule["file"]) == (True, 1, str(cron.parts / "good"))
    assert jobd.log.read_text().count("writable is not read") == 1


def test_mail_follows_mailto_and_users_text_adds_no_header_or_option(cron):
    lines = [
        "SECRET=leak",
        f"@reboot {OTHER} echo Bcc: evil; echo err >&2; exit 3 # \x1b\x0b",
        f"@reboot {OTHER} true",
        f"@reboot {OTHER} -n echo only on failure",
        *[
            line
            for to in ('""', "-oQ/tmp", "a b", "|cmd", "/etc/file")
            for line in (f"MAILTO={to}", f"@reboot {OTHER} echo unsent")
        ],
        "MAILTO=a@example.org,b\nMAILFROM=cron@example.org",
        f"@reboot {OTHER} echo last",
    ]
    cron.write(cron.system_table, "\n".join([*lines, ""]))
    jobd = cron.daemon.start()
    until(lambda: len(jobd.ids()) == 9)
    assert jobd.ctl("shutdown").returncode == 0
    first, last = cron.await_mails(2)
    assert (first["To"], first["X-Jobd-Exit-Code"], first["Bcc"], first["Sent-By"].strip()) == (OTHER, "3", None, OTHER)
    assert first.get_payload() == "Bcc: evil\nerr\n" and first["Subject"].endswith("exit 3 # \\x1b\\x0b")
    assert last["Arguments"].endswith("-f cron@example.org a@example.org b") and last.get_payload() == "last\n"
    assert jobd.log.read_text().count("is not mailed") == 4


@pytest.mark.parametrize("fault", ["slow", "missing"])
def test_a_slow_or_missing_sendmail_stalls_nothing(cron, fault):
    gate = Gate(cron.daemon)
    cron.sendmail.write_text(f"#!/bin/sh\n{gate.command}\n") if fault == "slow" else cron.sendmail.unlink()
    cron.write(cron.system_table, f"@reboot {ME} echo kept\n" * 8)
    jobd = cron.daemon.start()
    until(lambda: len(jobd.ids()) == 8)
    assert [jobd.output(job) for job in jobd.ids()] == [b"kept\n"] * 8
    jobd.set_pool(beforeExecute="true")
    assert jobd.wait(jobd.submit("true"))["state"] == "succeeded"


def test_crontab_installs_lists_and_removes_with_debians_messages(cron):
    cron.daemon.start()
    for flag in "-l", "-r":
        result = cron.crontab(flag)
        assert (result.returncode, result.stdout, result.stderr) == (1, b"", f"no crontab for {ME}\n".encode())
    table = b"#Ansible: note \xff\n5 4 * * * one\n"
    assert cron.crontab("-u", ME, "-", input=table).returncode == 0 and cron.commands() == ["one"]
    assert (cron.spool / ME).stat().st_mode & 0o777 == 0o600
    bad = cron.crontab(input=b"@daily two\n5 44 * * * bad\n")
    assert (
        bad.returncode == 1 and b"-:2: hour" in bad.stderr and b"errors in crontab file, can't install." in bad.stderr
    )
    assert cron.daemon.error("crontab.set", table="nonsense\n") == "badRequest"
    assert (
        cron.crontab("-n", "-", input=b"@daily two\n").returncode == cron.crontab("-ir", input=b"n\n").returncode == 0
    )
    assert cron.crontab("-l").stdout == table
    cron.write(
        cron.spool / ME,
        "# DO NOT EDIT THIS FILE - edit the master and reinstall.\n"
        "# (- installed on a day)\n# (Cron version -- 3)\n@daily old\n",
        0o600,
    )
    assert cron.crontab("-l").stdout == b"@daily old\n"
    assert cron.crontab("-r").returncode == 0 and cron.commands() == []


def test_crontab_e_never_loses_an_edit(cron):
    jobd = cron.daemon.start()
    assert cron.crontab("-e", env={"EDITOR": "echo '@daily one' >>"}).returncode == 0
    assert cron.crontab("-e", env={"EDITOR": "true"}).stderr == b"No modification made\n"
    assert not list(jobd.folder.glob("crontab.*"))
    rival = f"echo '@daily rival' | {jobd.folder}/crontab -; echo '@daily mine' >>"
    for editor, edit, table in [("echo 'not valid' >>", "not valid", "one"), (rival, "@daily mine", "rival")]:
        result = cron.crontab("-e", env={"EDITOR": editor})
        (left,) = jobd.folder.glob("crontab.*")
        assert result.returncode == 1 and f"edits left in {left}".encode() in result.stderr
        assert lines_of(left) == ["@daily one", edit] and cron.commands() == [table]
        left.unlink()


@needs_root
def test_a_user_outside_the_group_gets_only_their_own_crontab_and_only_if_allowed(cron):
    jobd = cron.daemon.start()
    assert cron.crontab(input=b"@daily id -un\n", **NOBODY).returncode == 0
    assert (cron.spool / "nobody").stat().st_uid == 65534
    assert (
        jobd.output(jobd.call("schedule.run", name=jobd.call("schedule.list")["schedules"][0]["name"])["id"])
        == b"nobody\n"
    )
    assert cron.crontab("-u", "root", "-l", **NOBODY).stderr == b"must be privileged to use -u\n"
    assert jobd.ctl("schedule", "pause", jobd.call("schedule.list")["schedules"][0]["name"], **NOBODY).returncode == 1
    for file, text, status in [("deny", "nobody\n", 125), ("allow", "nobody\r\n", 0), ("allow", "other\n", 125)]:
        (jobd.folder / file).write_text(text)
        assert cron.crontab("-l", **NOBODY).returncode == status
    assert cron.crontab("-u", "nobody", "-l").stdout == b"@daily id -un\n"


@needs_root
def test_members_have_their_own_schedules_and_cannot_use_the_cron_pool(cron):
    jobd = cron.daemon
    jobd.start(jobd.config.read_text() + "[daemon]\nsocketGroup = nogroup\n")
    jobd.call("schedule.add", name="s", cron="@daily", command="echo secret")
    assert b"only for crontabs" in jobd.ctl("submit", "--pool", "cron", "true", **NOBODY).stderr
    assert jobd.ctl("schedule", "add", "s", "--cron", "@daily", "--pool", "cron", "true", **NOBODY).returncode == 1
    assert jobd.ctl("schedule", "remove", "s", **NOBODY).returncode == 1
    assert jobd.ctl("schedule", "add", "s", "--fixed-rate", "1h", "id -un", **NOBODY).returncode == 0
    assert b"secret" not in jobd.ctl("schedule", "list", **NOBODY).stdout
    assert jobd.output(until(jobd.ids)[0]) == b"nobody\n"


@fakes_time
@pytest.mark.parametrize(
    "start, minutes, fixed",
    [
        ("2027-03-28T00:58:30", ["00:59", "01:00", "01:01"], ["01:00"]),
        ("2027-10-31T00:58:30", ["00:59", "01:00", "01:01"], ["00:59"]),
    ],
    ids=["spring", "autumn"],
)
def test_a_folder_runs_through_berlins_clock_changes_at_30_times_the_speed(cron, start, minutes, fixed):
    """In spring the fixed times fall into the gap. In autumn 02:59 is in its first pass, and 02:00 and 02:01 repeat."""
    lines = [
        f"* * * * * {OTHER} echo $JOBD_DUE_AT >>{cron.daemon.folder}/minutes",
        f"0,1,30,59 2 * * * {OTHER} id -un; cat%in%put",
    ]
    cron.write(cron.parts / "night", "\n".join(["MAILTO=ops", *lines, ""]))
    jobd = cron.daemon.start(TZ="Europe/Berlin", **fake_clock(start, 30))
    assert [line[11:16] for line in await_lines(jobd.folder / "minutes", 3)[:3]] == minutes
    (mail,) = cron.await_mails(1)
    assert (mail["To"], mail["Sent-By"].strip(), mail.get_payload()) == ("ops", OTHER, f"{OTHER}\nin\nput\n")
    assert [jobd.get(job)["dueAt"][11:16] for job in jobd.ids(name=mail["X-Jobd-Schedule"])] == fixed


def test_a_scan_that_a_reload_overtakes_does_not_bring_the_old_config_back(cron):
    """crontab.remove scans with the config of the moment, which is the old one while the reload waits for its sync."""
    disk, variables = shim(cron.daemon)
    jobd = cron.daemon.start(**variables)
    jobd.call("crontab.set", table="@daily old\n")
    jobd.config.write_text(jobd.config.read_text() + "[schedule new]\ncron = @daily\ncommand = new\n")
    (disk / "hold").touch()
    with jobd.connect() as first, jobd.connect() as second:
        first.send({"op": "reload"})
        until((disk / "holding").exists)
        second.send({"op": "crontab.remove"})
        until(lambda: not (cron.spool / ME).exists())
        (disk / "hold").unlink()
        assert first.receive()["ok"] and second.receive()["ok"]
        assert "new" in cron.commands()
    until(lambda: cron.commands() == ["new"])


@needs_root
@pytest.mark.parametrize("setting, path", [("", "/usr/sbin:/usr/bin:/bin"), ("PATH=/mine\n", "/mine")])
def test_the_path_in_etc_environment_wins_over_the_built_in_one_but_not_over_the_tables(cron, setting, path):
    variables = cron.daemon.folder / "environment"
    variables.write_text('PATH="/usr/sbin:/usr/bin:/bin"\nSHELL=/bin/false\n')
    cron.write(cron.system_table, f"{setting}@reboot root echo $PATH\n")
    in_place = f'mount --bind {variables} /etc/environment; exec "$@"'
    jobd = cron.daemon.start(prefix=["unshare", "--mount", "sh", "-ec", in_place, "sh"])
    assert jobd.output(until(jobd.ids)[0]).decode() == path + "\n"


def test_a_line_runs_in_its_shell_whatever_the_pools_interpreter_is(cron):
    cron.write(cron.system_table, f"@reboot {ME} echo $0\n")
    jobd = cron.daemon.start(cron.daemon.config.read_text() + "[pool cron]\ninterpreter = /bin/bash\n")
    assert jobd.output(until(jobd.ids)[0]) == b"/bin/sh\n"


def test_every_file_name_gives_a_schedule_that_jobctl_can_name(cron):
    for length in range(1, 90):
        cron.write(cron.parts / ("x" * length), f"@daily {ME} true\n")
    names = [each["name"] for each in cron.daemon.start().call("schedule.list")["schedules"]]
    assert len(names) == 89 and [cron.daemon.ctl("schedule", "show", name).returncode for name in names] == [0] * 89


def test_a_table_sets_the_content_headers_of_its_mail_but_no_others(cron):
    settings = ["CONTENT_TYPE=text/html; charset=ISO-8859-1", "CONTENT_TRANSFER_ENCODING=quoted-printable"]
    lines = [*settings, f"@reboot {ME} echo 1", "CONTENT_TYPE=a\x0bBcc: evil", f"@reboot {ME} echo 2", ""]
    cron.write(cron.system_table, "\n".join(lines))
    cron.daemon.start()
    first, second = cron.await_mails(2)
    assert [f"{name.upper().replace('-', '_')}={first[name]}" for name in first if "Content" in name] == settings
    assert second["Content-Type"] == "text/plain; charset=UTF-8"


@fakes_time
@pytest.mark.parametrize("pool", ["", "[pool cron]\ntype = fixed\n"])
def test_what_comes_due_in_a_paused_pool_runs_after_the_resume_once_for_each_line(cron, pool):
    marks = cron.daemon.folder / "marks"
    lines = [f"{time} {ME} echo {name} >>{marks}\n" for time, name in [("* * * * *", "a"), ("2 12 * * *", "b")]]
    cron.write(cron.system_table, "".join(lines) + f"@yearly {ME} echo c >>{marks}\n")
    cron.daemon.config.write_text(cron.daemon.config.read_text() + pool)
    clock = MovableClock(cron.daemon, "2027-06-01T12:00:05")
    jobd = clock.start_daemon(TZ="UTC")
    jobd.call("pool.pause", pool="cron")
    jobd.call("schedule.run", name=jobd.call("schedule.list")["schedules"][2]["name"])
    for _ in range(3):
        clock.step(60)
    until(lambda: jobd.call("schedule.list")["schedules"][0]["nextAt"].startswith("2027-06-01T12:04"))
    jobd.kill()
    assert len(clock.start_daemon(TZ="UTC").ids()) == 3 and not marks.exists()
    jobd.call("pool.resume", pool="cron")
    jobd.call("wait", ids=jobd.ids())
    assert sorted(lines_of(marks)) == ["a", "b", "c"]


@needs_root
@fakes_time
@pytest.mark.parametrize("error", [0, errno.ENOENT, errno.EAGAIN])
def test_tables_keep_their_state_and_their_runs_through_an_outage_of_the_user_database(cron, error):
    cron.spool.mkdir()
    cron.write(cron.spool / "daemon", "30 12 * * * id -un\n", 0o600)
    cron.write(cron.system_table, "@daily daemon paused\n@daily root other\n")
    clock = MovableClock(cron.daemon, "2027-06-01T12:00:00")
    jobd = clock.start_daemon(TZ="UTC")
    paused, other, due = [each["name"] for each in jobd.call("schedule.list")["schedules"]]
    jobd.call("schedule.pause", name=paused)
    (clock.controls / "outage").write_text(str(error))
    jobd.stop()
    clock.start_daemon(TZ="UTC")
    assert jobd.wait(jobd.call("schedule.run", name=other)["id"])["exitCode"] == 127
    assert "user daemon" in jobd.call("schedule.show", name=due)["schedule"]["error"]
    clock.step(1860)
    assert not jobd.ids(name=due)
    (clock.controls / "outage").unlink()
    assert jobd.output(until(lambda: jobd.ids(name=due))[0]) == b"daemon\n"
    assert jobd.call("schedule.show", name=paused)["schedule"]["paused"]


@needs_root
@unsanitized
def test_a_table_that_came_during_an_outage_is_read_after_it_and_a_job_waits_it_out(cron):
    controls, variables = shim(cron.daemon, "machine")
    jobd = cron.daemon.start(**variables)
    jobd.call("pool.pause")
    job = jobd.submit("id -un", user="daemon")
    (controls / "outage").write_text(str(errno.ENOENT))
    cron.write(cron.system_table, "@daily daemon new\n")
    jobd.call("reload")
    jobd.call("pool.resume")
    until(lambda: "job 1 waits" in jobd.log.read_text() or jobd.get(job)["state"] == "failed")
    (controls / "outage").unlink()
    assert jobd.output(job) == b"daemon\n"
    until(lambda: cron.commands() == ["new"])
