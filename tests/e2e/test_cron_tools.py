"""`cron check` before a migration, and `crontab` beside Ansible and Debian's own."""

import json
import subprocess

import pytest
from cron_rig import ME
from support import PROGRAMS, daemon_only, needs_root, only_plain

pytestmark = daemon_only("a cluster has no crontabs")

SLIPS = {
    'MAILTO="a@example.org, b@example.org"': "nothing will be mailed",
    "MAILTO=$USER": "nothing will be mailed",
    "MAILFROM=Cron <cron@example.org>": "nothing will be mailed",
    "mailto=ops": "in capitals",
    "PATH=/opt/bin:$PATH": "expanded",
    "DATA=~/data": "expanded",
    "LEVEL=3 # the usual": "part of the value",
    "@daily echo $(date +%F)": "first %",
    "@daily date +%F": "first %",
    '@daily printf "%s" a': "first %",
    "@daily df | grep 100%": "first %",
    "@daily curl http://localhost/a%20b": "first %",
    "@daily stat -c %s /etc/passwd": "first %",
    "@daily df -h | grep 9[0-9]% | mail root": "first %",
    "@daily cpulimit -l 50% task": "first %",
    '@daily echo "unclosed': "still open",
    "SHELL=bash5\n@daily task": "cannot be run",
    "0 0 12 * * ? task": "sixth field",
    "@daily first \\": "backslash",
    "@daily root /usr/bin/task": "root is a user",
    "SHELL=/no/such/shell\n@daily task": "cannot be run",
}
SYSTEM_SLIPS = {
    "0 2 * * * /usr/bin/php task.php": "a user must stand",
    "0 2 * * * php task.php": "there is no user php",
    "0 2 * * * cd /srv && task": "there is no user cd",
}
SOUND = """MAILTO=a@example.org,b
PRICE='5$ # each'
@daily date +\\%F >/dev/null 2>&1 # 100% safe
@daily cat%in%put
@daily sync -f /
@daily sleep 5 && task &
SHELL=/bin/bash
@daily task &>/dev/null
"""


@pytest.mark.parametrize("lines", [*SLIPS, *SYSTEM_SLIPS])
def test_check_warns_of_a_line_that_cannot_work_as_meant(idle, lines):
    options = ["--system"] * (lines in SYSTEM_SLIPS)
    result = idle.ctl("cron", "check", *options, "-", input=f"# first\n{lines}\n".encode())
    (warning,) = result.stderr.decode().splitlines()
    assert result.returncode == 0 and {**SLIPS, **SYSTEM_SLIPS}[lines] in warning
    assert f"warning: -:{2 + lines.count(chr(10))}: " in warning


def test_check_is_silent_on_a_sound_table(idle):
    result = idle.ctl("cron", "check", "-", input=SOUND.encode())
    assert (result.returncode, result.stderr) == (0, b"")


def test_check_takes_several_files_and_warns_of_each_that_the_daemon_would_not_read(cron):
    spool = cron.daemon.folder / "spool/cron/crontabs"
    spool.mkdir(parents=True)
    for path, mode in [("good", 0o644), ("old.dpkg-old", 0o644), ("writable", 0o666)]:
        cron.write(cron.parts / path, f"@daily {ME} true\n", mode)
    for user in ME, "no-such-user":
        cron.write(spool / user, "@daily true\n", 0o644 if user == ME else 0o600)
    paths = [*sorted(cron.parts.iterdir()), spool / ME, spool / "no-such-user"]
    result = cron.daemon.ctl("cron", "check", "--json", paths[0], "missing", *paths[1:])
    assert [(each["file"], each["command"]) for each in json.loads(result.stdout)] == [(str(p), "true") for p in paths]
    causes = ["cannot read missing", "its name may hold", "may write to it", "not 0600", "no user of its name"]
    said = result.stderr.decode().splitlines()
    assert result.returncode == 1 and len(said) == 5 and all(map(str.__contains__, said, causes))


def ansible(cron, name):
    """Adds a line with Debian's Ansible module, which finds `crontab` in PATH."""
    daemon = cron.daemon
    arguments = json.dumps({"ANSIBLE_MODULE_ARGS": {"name": name, "job": name, "special_time": "daily"}})
    variables = {"PATH": f"{daemon.folder}:/usr/bin:/bin", "JOBD_SOCKET": daemon.socket, "TMPDIR": daemon.folder}
    command = ["/usr/bin/python3", "-B", "-m", "ansible.modules.cron"]
    return subprocess.run(command, input=arguments, env=variables, capture_output=True, text=True)


@only_plain
def test_ansible_does_not_take_an_unreachable_daemon_for_an_empty_table(cron):
    jobd = cron.daemon.start()
    assert [ansible(cron, name).returncode for name in ("one", "two")] == [0, 0] and cron.commands() == ["one", "two"]
    # As if the daemon were away for the reading, and back for the writing.
    (jobd.folder / "crontab").unlink()
    away = f'[ "$1" != -l ] || export JOBD_SOCKET={jobd.folder}/nowhere'
    cron.write(jobd.folder / "crontab", f'#!/bin/sh\n{away}\nexec {jobd.programs}/jobctl crontab "$@"\n', 0o755)
    assert ansible(cron, "three").returncode != 0 and cron.commands() == ["one", "two"]


def test_listing_exits_with_1_only_where_there_is_no_crontab(cron):
    assert cron.crontab("-l").returncode == 125
    cron.daemon.start()
    assert (cron.crontab("-l").returncode, cron.crontab("-l", "-u", "no-such-user").returncode) == (1, 125)


@needs_root
@only_plain
def test_debians_crontab_lists_all_of_a_table_that_jobd_wrote(cron):
    cron.daemon.start()
    assert ansible(cron, "one").returncode == 0
    in_place = f"mount -t tmpfs tmpfs /var/spool; mkdir /var/spool/cron; cp -a {cron.spool} /var/spool/cron/crontabs"
    script = f"{in_place}; exec {PROGRAMS}/debian-crontab -l"
    listed = subprocess.run(["unshare", "--mount", "sh", "-ec", script], capture_output=True)
    assert listed.stdout == cron.crontab("-l").stdout == b"#Ansible: one\n@daily one\n"


def test_a_table_with_a_byte_order_mark_keeps_its_first_line(cron):
    cron.daemon.start()
    assert cron.crontab(input=b"\xef\xbb\xbf@daily one\r\n").returncode == 0 and cron.commands() == ["one"]


def test_check_takes_folders_also_empty_ones(cron):
    cron.write(cron.parts / "one", f"@daily {ME} first\n")
    cron.spool.mkdir(exist_ok=True)
    result = cron.daemon.ctl("cron", "check", cron.parts, cron.spool)
    assert (result.returncode, result.stderr) == (0, b"") and b"cron.d/one" in result.stdout
