"""The script that installs what the README's commands need."""

import subprocess

from support import ROOT, needs_root, only_plain

# What the maintainer scripts of a package with a service do.
APT_GET = """#!/bin/sh -e
[ "$1" = install ] || exit 0
printf '[Service]\\nExecStart=/bin/true\\n[Install]\\nWantedBy=multi-user.target\\n' >/lib/systemd/system/sample.service
DPKG_MAINTSCRIPT_PACKAGE=sample deb-systemd-helper enable sample.service 2>/dev/null
printf '#!/bin/sh\\n### BEGIN INIT INFO\\n# Provides: sample\\n# Default-Start: 2 3\\n### END INIT INFO\\n' \\
    >/etc/init.d/sample
chmod +x /etc/init.d/sample
update-rc.d sample defaults
if [ ! -x /usr/sbin/policy-rc.d ] || /usr/sbin/policy-rc.d sample start; then echo started >&2; fi
find /etc -lname '*sample*' | grep -q multi-user
"""


@needs_root
@only_plain
def test_installing_packages_starts_and_enables_no_service(tmp_path):
    (tmp_path / "apt-get").write_text(APT_GET)
    (tmp_path / "apt-get").chmod(0o755)
    script = f"""
        mount -t tmpfs tmpfs /run
        for folder in etc usr var; do
            mkdir /run/upper-$folder /run/work-$folder
            mount -t overlay overlay -o lowerdir=/$folder,upperdir=/run/upper-$folder,workdir=/run/work-$folder /$folder
        done
        [ -L /lib ] || mount -t tmpfs tmpfs /lib/systemd/system
        rm -f /usr/sbin/policy-rc.d
        enabled() {{ find /etc/systemd /etc/rc?.d -type l ! -name 'K*' | sort; }}
        before=$(enabled)
        PATH={tmp_path}:/usr/sbin:/usr/bin:/sbin:/bin {ROOT}/tests/packages no-such-package
        [ "$(enabled)" = "$before" ] || echo enabled >&2
        [ ! -e /usr/sbin/policy-rc.d ]
    """
    result = subprocess.run(["unshare", "--mount", "sh", "-ec", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "") and "Left disabled: sample.service" in result.stdout
