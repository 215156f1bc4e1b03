"""The installed programs and units, under a real systemd that runs as PID 1 of private namespaces."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from cluster_harness import BINARIES
from harness import PATIENCE, children_of, until
from support import INSTALLED, IS_ROOT, ROOT, daemon_only, unsanitized

pytestmark = [unsanitized, daemon_only("it is about the daemon as a program")]
PREFIX = "/run/jobd-prefix"
WAITS_FOR_GATE = "echo before; touch /tmp/started; until [ -e /tmp/gate ]; do sleep 0.05; done; echo after; exit 5"


class Machine:
    def __init__(self, init):
        self.enter = ["nsenter", "-t", str(init), "-m", "-p", "-n", "-u", "-i", "-C", "-w/"]
        self.enter += ["env", "-i", f"PATH={PREFIX}/bin:/usr/bin:/bin"]
        self.unit_options = ""

    def spawn(self, script):
        pipe = subprocess.PIPE
        return subprocess.Popen([*self.enter, "sh", "-ec", script], stdout=pipe, stderr=pipe, text=True)

    def attempt(self, script):
        return subprocess.run([*self.enter, "sh", "-ec", script], capture_output=True, text=True, timeout=PATIENCE)

    def run(self, script):
        result = self.attempt(script)
        assert result.returncode == 0, result
        return result.stdout.strip()

    def property(self, name, unit="jobd"):
        return self.run(f"systemctl {self.unit_options} show --value -p {name} {unit}")

    def start_job(self, command, options=""):
        job = self.run(f"rm -f /tmp/started; jobctl submit {options} '{command}'")
        until(lambda: self.attempt("test -e /tmp/started").returncode == 0)
        return job

    def show(self, job):
        return json.loads(self.run(f"jobctl show {job} --json"))


def make_cgroup(name):
    if not IS_ROOT:
        pytest.skip("a private systemd needs root")
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"]
    if not roots:
        pytest.skip("a private systemd needs cgroup v2")
    trial = subprocess.run("unshare -pfmnuiC --mount-proc true".split(), capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"a private systemd needs namespaces: {trial.stderr}")
    try:
        (roots[0] / name).mkdir()
    except OSError as error:
        pytest.skip(f"a private systemd needs a cgroup of its own: {error}")
    return roots[0] / name


@pytest.fixture
def machine(tmp_path):
    cgroup = make_cgroup(f"jobd-test-{os.getpid()}")
    (tmp_path / "jobd.service.d").mkdir()
    (tmp_path / "jobd.service.d/test.conf").write_text("[Service]\nWatchdogSec=3\nRestartSec=0.2\n")
    boot = f'echo $$ >{cgroup}/cgroup.procs; exec unshare -pfmnuiC --kill-child --mount-proc "$@"'
    outer = subprocess.Popen(["sh", "-ec", boot, "sh", ROOT / "tests/tools/boot-systemd", INSTALLED, tmp_path])
    try:
        (init,) = until(lambda: children_of(outer.pid))
        until(Path(f"/proc/{init}/root/run/jobd-prefix").exists)
        until(lambda: Path(f"/proc/{init}/comm").read_text() == "systemd\n")
        booted = Machine(init)
        until(lambda: booted.attempt("systemctl start systemd-journald jobd.socket").returncode == 0)
        yield booted
        print(booted.attempt("journalctl -n 60").stdout)
    finally:
        (cgroup / "cgroup.kill").write_text("1")
        outer.wait()
        until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)


def test_the_units_pass_systemds_own_check(machine):
    assert (
        machine.run(f"systemd-analyze verify --man=no --recursive-errors=no {PREFIX}/lib/systemd/system/* 2>&1") == ""
    )
    as_user = "XDG_RUNTIME_DIR=/tmp HOME=/tmp systemd-analyze --user"
    assert machine.run(f"{as_user} verify --man=no --recursive-errors=no {PREFIX}/lib/systemd/user/* 2>&1") == ""


def test_a_request_starts_the_service_and_a_job_lives_through_a_restart_and_a_crash(machine):
    assert machine.property("ActiveState") == "inactive"
    job = machine.start_job(WAITS_FOR_GATE)
    assert machine.property("ActiveState") == "active"
    waiter = machine.spawn(f"jobctl wait {job}")
    pids = {machine.property("MainPID")}
    machine.run("systemctl restart jobd")
    pids.add(machine.property("MainPID"))
    machine.run(f"kill -9 {machine.property('MainPID')}")
    assert machine.show(job)["state"] == "running"  # asked while no daemon was there
    assert len(pids | {machine.property("MainPID")}) == 3
    machine.run("touch /tmp/gate")
    assert waiter.wait(PATIENCE) == 5
    assert machine.run(f"jobctl logs {job}") == "before\nafter"
    assert machine.show(job)["attempt"] == 1
    until(lambda: machine.property("StatusText") == "poolSize 1, activeCount 0, taskCount 1, completedTaskCount 1")


def test_reload_applies_a_good_config_and_fails_on_a_bad_one(machine):
    machine.run("mkdir /run/upper /run/work")
    machine.run("mount -t overlay overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work /etc")
    machine.run("mkdir -p /etc/jobd; systemctl start jobd")
    machine.run("printf '[pool default]\\nsize = 7\\n' >/etc/jobd/jobd.conf; systemctl reload jobd")
    pid = machine.property("MainPID")
    assert machine.attempt("echo 'sise = 9' >>/etc/jobd/jobd.conf; systemctl reload jobd").returncode == 1
    assert json.loads(machine.run("jobctl pool show --json"))["corePoolSize"] == 7
    assert machine.property("MainPID") == pid
    errors = until(lambda: machine.run(f"journalctl -q -o cat -p err _PID={pid}"))
    assert errors.startswith("the config was not reloaded: /etc/jobd/jobd.conf:3:") and "listening" not in errors
    assert "is listening" in machine.run(f"journalctl -o cat -p notice..notice _PID={pid}")


def test_the_watchdog_restarts_a_stopped_daemon(machine):
    job = machine.start_job(WAITS_FOR_GATE)
    pid = machine.property("MainPID")
    first_feeding = machine.property("WatchdogTimestampMonotonic")
    until(lambda: int(machine.property("WatchdogTimestampMonotonic")) > int(first_feeding) + 3e6)
    assert machine.property("MainPID") == pid
    machine.run(f"kill -STOP {pid}")
    assert machine.attempt(f"touch /tmp/gate; jobctl wait {job}").returncode == 5
    assert machine.property("MainPID") != pid and "Watchdog timeout" in machine.run("journalctl -u jobd")


@pytest.mark.parametrize("before", ["true", "systemctl stop jobd.service"])
def test_at_poweroff_jobs_get_term_and_their_grace_and_keep_their_results(machine, before):
    machine.run("jobctl pool set size=2")
    polite = machine.start_job('sleep 600 & trap "sleep 0.3; echo tidied; exit 7" TERM; touch /tmp/started; wait')
    stubborn = machine.start_job('trap "" TERM; touch /tmp/started; sleep 600', "--kill-grace 1s")
    queued = machine.run("jobctl submit touch /tmp/ran")
    machine.run(f"{before}; systemctl start shutdown.target")
    assert machine.attempt("pgrep -x 'sleep|jobd|jobd-runner' || test -e /tmp/ran").returncode == 1
    machine.run("systemctl start jobd")
    assert (machine.show(polite)["exitCode"], machine.run(f"jobctl logs {polite}")) == (7, "tidied")
    assert machine.show(stubborn)["signal"] == 9
    machine.run(f"jobctl wait {queued}")


def test_a_user_has_the_same_from_the_user_units(machine):
    machine.run("mkdir /tmp/home; chown nobody /tmp/home /run/user/65534")
    variables = f"HOME=/tmp/home XDG_RUNTIME_DIR=/run/user/65534 XDG_CONFIG_DIRS={PREFIX}/lib"
    manager = f"Type=notify\nUser=nobody\nDelegate=yes\nEnvironment={variables}\nExecStart=/lib/systemd/systemd --user"
    machine.run(f"printf '[Service]\n{manager} --unit=jobd.socket\nKillMode=mixed' >/run/units/manager.service")
    machine.run("systemctl daemon-reload; systemctl start manager")
    user = Machine(0)
    user.enter = [*machine.enter, *variables.split(), "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    user.unit_options = "--user"
    user.run("systemctl --user start jobd.socket")
    job = user.start_job('sleep 600 & trap "exit 7" TERM; touch /tmp/started; wait')
    user.run("systemctl --user restart jobd; systemctl --user reload jobd")
    assert user.show(job)["state"] == "running" and "activeCount 1" in user.property("StatusText")
    machine.run("systemctl restart manager")
    user.run("systemctl --user start jobd.socket")
    assert user.show(job)["exitCode"] == 7


def test_the_clusters_unit_joins_once_it_is_configured_and_a_restart_loses_nothing(machine):
    machine.run("systemctl start jobd-cluster")
    assert machine.property("ActiveState", "jobd-cluster") == "inactive"
    as_server = f"setpriv --reuid=nobody --regid=nogroup --clear-groups {BINARIES}"
    machine.run(
        f"""install -d -o nobody /run/pg; cp -a /etc /run/etc; mount --bind /run/etc /etc; mkdir -p /etc/jobd
        {as_server}/initdb -N -A trust -U jobd /run/pg/data
        {as_server}/pg_ctl start -D /run/pg/data -l /run/pg/log -o '-c listen_addresses= -k /run/pg'
        echo DATABASE=host=/run/pg user=jobd dbname=postgres >/etc/jobd/cluster.env
        echo OPTIONS=--node one --allow-root >>/etc/jobd/cluster.env
        systemctl start jobd-cluster"""
    )
    until(lambda: "default" in machine.attempt("jobctl --cluster node list").stdout)
    job = machine.start_job(WAITS_FOR_GATE, "--cluster")
    machine.run("systemctl restart jobd jobd-cluster; touch /tmp/gate")
    until(lambda: machine.attempt("jobctl --cluster stats").returncode == 0)
    assert machine.attempt(f"jobctl --cluster wait {job}").returncode == 5
    assert machine.run(f"jobctl --cluster logs {job}") == "before\nafter"


def log_in(machine, lingers):
    """Starts a user's manager as logind would, and returns that user."""
    machine.run("mkdir -p /tmp/home /var/lib/systemd/linger; chown nobody /tmp/home /run/user/65534")
    machine.run("touch /var/lib/systemd/linger/nobody" if lingers else "true")
    variables = "HOME=/tmp/home XDG_RUNTIME_DIR=/run/user/65534"
    manager = f"Type=notify\nUser=nobody\nDelegate=yes\nEnvironment={variables}\nExecStart=/lib/systemd/systemd --user"
    machine.run(f"printf '[Service]\n{manager}\nKillMode=mixed' >/run/units/manager.service")
    machine.run("systemctl daemon-reload; systemctl start manager")
    user = Machine(0)
    user.enter = [*machine.enter, *variables.split(), *AS_NOBODY]
    return user


AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def submit_in_a_session(machine, variables):
    """Returns what jobctl has said."""
    session = f"systemd-run -q --scope --unit=session-1 env HOME=/tmp/home {variables} {' '.join(AS_NOBODY)}"
    said = machine.run(f"{session} sh -c 'jobctl submit \"$0\" && (sleep 600 >&- 2>&- &)' '{WAITS_FOR_GATE}' 2>&1")
    until(lambda: machine.attempt("test -e /tmp/started").returncode == 0)
    return said


@pytest.mark.parametrize("lingers", [True, False])
def test_a_daemon_that_jobctl_started_outlives_the_session_and_says_what_else_it_needs(machine, lingers):
    user = log_in(machine, lingers)
    said = submit_in_a_session(machine, "XDG_RUNTIME_DIR=/run/user/65534")
    assert ("`loginctl enable-linger`" in said) != lingers
    machine.run("systemctl stop session-1.scope")
    machine.run(f"kill -9 {re.search(r'pid ([0-9]+)', said)[1]}")
    assert user.show(1)["state"] == "running"
    machine.run("touch /tmp/gate")
    assert user.attempt("jobctl wait 1").returncode == 5


def test_without_a_users_manager_jobctl_says_that_the_daemon_ends_with_the_session(machine):
    machine.run("mkdir /tmp/home; chown nobody /tmp/home")
    assert "`loginctl enable-linger`" in submit_in_a_session(machine, "")
