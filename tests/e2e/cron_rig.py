"""A daemon with crontabs, a spool and a sendmail of its own."""

import email
import os
import pwd
import subprocess

from harness import until
from support import IS_ROOT

ME = pwd.getpwuid(os.geteuid()).pw_name
OTHER = "daemon" if IS_ROOT else ME


class Cron:
    def __init__(self, daemon):
        self.daemon, folder = daemon, daemon.folder
        self.system_table, self.parts, self.spool, self.mails = (
            folder / name for name in ("table", "cron.d", "spool", "mails")
        )
        self.parts.mkdir()
        self.mails.mkdir()
        self.mails.chmod(0o777)
        self.sendmail = folder / "sendmail"
        self.sendmail.write_text(
            f'#!/bin/sh\n{{ echo "Sent-By: $(id -un) ${{SECRET-}}"; echo "Arguments: $*"; cat; }} >{self.mails}/$$\n'
            f"mv {self.mails}/$$ {self.mails}/$$.eml\n"
        )
        self.sendmail.chmod(0o755)
        paths = {
            "crontab": self.system_table,
            "crontabDir": self.parts,
            "spoolDir": self.spool,
            "sendmail": self.sendmail,
        }
        paths |= {"allowFile": folder / "allow", "denyFile": folder / "deny"}
        daemon.config.write_text("[cron]\n" + "".join(f"{key} = {path}\n" for key, path in paths.items()))
        (folder / "crontab").symlink_to(daemon.programs / "jobctl")

    def write(self, path, text, mode=0o644):
        draft = self.daemon.folder / "draft"
        draft.write_text(text)
        draft.chmod(mode)
        draft.replace(path)

    def start(self, more_config="", **variables):
        """The config goes on in the section [cron]."""
        return self.daemon.start(self.daemon.config.read_text() + more_config, **variables)

    def commands(self):
        return sorted(each.get("command") or each["argv"][2] for each in self.daemon.call("schedule.list")["schedules"])

    def await_mails(self, count, **options):
        until(lambda: len(list(self.mails.glob("*.eml"))) >= count)
        mails = [email.message_from_bytes(path.read_bytes(), **options) for path in self.mails.glob("*.eml")]
        return sorted(mails, key=lambda mail: int(mail["X-Jobd-Job-Id"] or 0))

    def crontab(self, *words, input=b"", env=None, **user):
        environment = {
            **self.daemon.environment,
            "JOBD_SOCKET": self.daemon.socket,
            "TMPDIR": self.daemon.folder,
            "VISUAL": "",
            **(env or {}),
        }
        return subprocess.run(
            [self.daemon.folder / "crontab", *words], input=input, env=environment, capture_output=True, **user
        )
