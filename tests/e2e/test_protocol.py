"""The socket, as a program meets it."""

import json
import select
import socket
import subprocess

import pytest
from harness import PATIENCE, Daemon, cpu_seconds, proc_kib, until
from support import PROGRAMS, Gate, daemon_only, refusal_to_start, unsanitized

MIB = 1 << 20


def test_socat_gets_the_four_counts(jobd):
    jobd.wait(jobd.submit("true"))
    line = subprocess.check_output(f"""printf '{{"op":"stats"}}\\n' | socat - UNIX-CONNECT:{jobd.socket}""", shell=True)
    stats = json.loads(line)
    assert [stats[name] for name in ("poolSize", "activeCount", "taskCount", "completedTaskCount")] == [1, 0, 1, 1]


def test_pipelined_requests_are_answered_in_order_after_a_half_close(jobd):
    with jobd.connect() as client:
        client.send(*[{"op": "submit", "command": "echo $JOBD_JOB_ID"}] * 300, {"op": "nope"})
        client.send({"op": "wait", "id": 300}, {"op": "logs", "id": 300})
        client.socket.sendall(b'\r\n{"op":"stats"}')
        client.socket.shutdown(socket.SHUT_WR)
        replies = [json.loads(line) for line in client.lines]
    assert [reply["id"] for reply in replies[:300]] == list(range(1, 301))
    assert [reply["ok"] for reply in replies[300:]] == [False, True, True, True]
    assert replies[302]["data"] == "300\n" and replies[303]["taskCount"] == 300


def test_requests_of_a_client_that_left_are_carried_out(jobd):
    with jobd.connect() as client:
        client.send(*[{"op": "submit", "command": "true"}] * 500)
    until(lambda: jobd.stats()["completedTaskCount"] == 500)


BAD_LINES = [
    (b"nonsense", "badRequest"),
    (b"[1]", "badRequest"),
    (b"{}", "badRequest"),
    (b'{"op":"sumbit"}', "badRequest"),
    (b'{"op":"stats","op":"stats"}', "badRequest"),
    (b'{"op":"stats","id":1}', "badRequest"),
    (b'{"op":"get"}', "badRequest"),
    (b'{"op":"get","id":"1"}', "badRequest"),
    (b'{"op":"list","state":"done"}', "badRequest"),
    (b'{"op":"submit","command":"\xff"}', "badRequest"),
    (b'{"op":"submit","command":"a\\u0000b"}', "badRequest"),
    (b"[" * 100000, "badRequest"),
    (b'{"op":"batch","jobs":[' + b"{}," * 1500000 + b"{}]}", "tooLarge"),
    (b'{"op":"submit","stdin":"' + b"x" * (8 * MIB) + b'"}', "tooLarge"),
    (b'{"op":"batch","jobs":[{"command":"true"},{"command":"true","pool":"none"}]}', "notFound"),
    (b'{"op":"wait","id":99}', "notFound"),
    (b'{"op":"logs","id":99}', "notFound"),
    (b'{"op":"cancel","id":-1}', "notFound"),
]
BAD_JOBS = [
    ({}, "badRequest"),
    ({"command": ""}, "badRequest"),
    ({"argv": []}, "badRequest"),
    ({"command": "true", "argv": ["true"]}, "badRequest"),
    ({"command": {"base64": "AA=="}}, "badRequest"),
    ({"command": {"base64": "!!"}}, "badRequest"),
    ({"command": "true", "colour": 1}, "badRequest"),
    ({"command": "true", "env": {"A=B": "c"}}, "badRequest"),
    ({"command": "true", "priority": 101}, "badRequest"),
    ({"command": "true", "timeout": "soon"}, "badRequest"),
    ({"command": "true", "timeout": -1}, "badRequest"),
    ({"command": "true", "cwd": "relative"}, "badRequest"),
    ({"command": "true", "delay": 1, "at": "2030-01-01T00:00:00Z"}, "badRequest"),
    ({"command": "x" * 131072}, "tooLarge"),
    ({"argv": ["true", "x" * 131072]}, "tooLarge"),
    ({"command": "true", "pool": "none"}, "notFound"),
    ({"command": "true", "after": [99]}, "notFound"),
]


def test_a_bad_request_gets_a_named_error_and_harms_nothing(jobd):
    cases = BAD_LINES + [(json.dumps({"op": "submit", **job}).encode(), code) for job, code in BAD_JOBS]
    with jobd.connect() as client:
        for line, code in cases:
            client.socket.sendall(line + b"\n")
            error = client.receive()["error"]
            assert error["code"] == code and error["message"], line[:80]
        assert client.ask("list")["jobs"] == []
    assert jobd.wait(jobd.submit(":" + " " * 131070))["state"] == "succeeded"


def test_list_filters_and_pages(jobd):
    jobd.set_pool("other", size=1)
    jobs = [
        jobd.submit(f"exit {n % 2}", pool=("default", "other", "other")[n % 3], name=f"n{n % 4}") for n in range(12)
    ]
    jobd.call("wait", ids=jobs)
    page = jobd.call("list", limit=5, before=jobs[-1])
    assert [job["id"] for job in page["jobs"]] == jobs[-2:-7:-1] and page["more"]
    assert not jobd.call("list", limit=12)["more"]
    assert jobd.ids(pool="default") == jobs[::3]
    assert jobd.ids(state="failed") == jobs[1::2]
    assert jobd.ids(state="succeeded", pool="default") == jobs[::6]
    assert jobd.ids(name="n1", pool="other") == [jobs[1], jobs[5]]


def test_environment_and_input_are_reported_only_when_asked_for(jobd):
    job = jobd.submit("true", env={"SECRET": "hunter2"}, stdin="hunter3")
    assert "hunter" not in json.dumps([jobd.wait(job), jobd.get(job), jobd.call("list")])
    asked = jobd.call("get", id=job, env=True, stdin=True)["job"]
    assert (asked["env"], asked["stdin"]) == ({"SECRET": "hunter2"}, "hunter3")


def test_wait_times_out_and_a_waiter_that_leaves_is_forgotten(jobd):
    gate = Gate(jobd)
    job = jobd.submit(gate.command)
    assert jobd.error("wait", id=job, timeout="20ms") == jobd.error("wait", id=job, timeout=0) == "timeout"
    before = jobd.descriptors() + 3 * jobd.is_cluster  # an agent keeps the connections that it has opened for clients
    for _ in range(50):
        with jobd.connect() as client:
            client.send({"op": "wait", "id": job})
    until(lambda: jobd.descriptors() <= before)


def test_a_token_makes_a_resend_harmless_also_after_a_crash(jobd):
    first = jobd.call("submit", command="true", token="t")
    batch = jobd.call("batch", jobs=[{"command": "true"}] * 2, token="u")
    jobd.kill()
    jobd.start()
    assert jobd.call("submit", command="true", token="t") == {**first, "outcome": "duplicate"}
    assert jobd.call("batch", jobs=[{"command": "true"}] * 2, token="u") == batch
    assert len(jobd.ids()) == 3


@daemon_only("it is about the daemon's own files and processes")
def test_a_second_daemon_is_refused_and_a_stale_socket_replaced(jobd):
    assert "already running on the state" in refusal_to_start(jobd, f"--socket={jobd.folder}/other")
    assert "already running on the socket" in refusal_to_start(jobd, f"--state-dir={jobd.folder}/other")
    assert "too long" in refusal_to_start(jobd, f"--socket={jobd.folder}/{'x' * 120}")
    assert "not a socket" in refusal_to_start(jobd, f"--state-dir={jobd.folder}/other", f"--socket={jobd.config}")
    jobd.kill()
    assert jobd.socket.exists()
    assert Daemon(PROGRAMS, jobd.folder).start().stop() == 0


def test_connections_past_the_limit_are_refused_and_the_others_carry_on(idle):
    jobd = idle.start("[daemon]\nmaxConnections = 8\n")
    until(lambda: jobd.ask("stats")["ok"])
    clients = [jobd.connect() for _ in range(12)]
    # Any of the others may get the place of a connection that was closed just before.
    refused = select.select([client.socket for client in clients[8:]], [], [], PATIENCE)[0]
    assert b"too many connections" in refused[0].recv(1000)
    assert clients[0].ask("stats")["ok"]
    for client in clients:
        client.close()
    until(lambda: jobd.ctl("stats").returncode == 0)


def flood(client, chunk, total):
    """Sends until the daemon stops reading, and returns how much it took."""
    client.socket.settimeout(1)
    sent = 0
    try:
        while sent < total:
            client.socket.sendall(chunk)
            sent += len(chunk)
    except TimeoutError:
        pass
    return sent


@unsanitized
@pytest.mark.parametrize("line", [b"x", b'{"op":"stats"}\n', b'{"op":"list"}\n', b'{"op":"get","id":1}\n', b"?\n"])
def test_a_flood_takes_little_memory_and_stats_still_answers(jobd, line):
    jobd.call("wait", ids=jobd.batch([":" + " " * 100000] * 20))
    before = proc_kib(jobd.pid, "VmRSS")
    with jobd.connect() as client:
        sent = flood(client, line * (MIB // len(line)), 100 * MIB)
        assert (sent >= 100 * MIB) == (line == b"x")
        assert jobd.stats()["taskCount"] == 20
        added = proc_kib(jobd.pid, "VmHWM") - before
        print(f"added {added} KiB")
        assert added < 48 * 1024


@unsanitized
@pytest.mark.parametrize("size", [2, 60])
def test_with_64_descriptors_and_80_idle_clients_every_job_gets_its_own_exit_code(idle, size):
    jobd = idle.start(f"[pool default]\nsize = {size}\n", prefix=["prlimit", "--nofile=64"])
    with jobd.connect() as client:
        assert client.ask("pool.pause")["ok"]
        jobs = client.ask("batch", jobs=[{"command": f"echo x; exit {n % 200}"} for n in range(300)])["ids"]
        idlers = [jobd.connect() for _ in range(80)]
        assert client.ask("pool.resume")["ok"]
        assert [client.ask("wait", id=job)["job"]["exitCode"] for job in jobs] == [n % 200 for n in range(300)]
    for idler in idlers:
        idler.close()


@unsanitized
@daemon_only("it is about the daemon's own files and processes")
def test_jobs_wait_without_spinning_while_processes_run_out(idle):
    """In a user namespace of its own, so that the limit counts only the daemon's threads and processes."""
    become = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if idle.folder.stat().st_uid == 0 else []
    prefix = [*become, "unshare", "--map-current-user", "prlimit", "--nproc=14"]
    if subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("user namespaces are not available")
    idle.config.write_text("[pool default]\nsize = 30\n")
    idle.process = subprocess.Popen([*prefix, *idle.command()], env=idle.environment)
    user = {"user": 65534, "group": 65534} if become else {}
    until(lambda: idle.ctl("stats", **user).returncode == 0)
    result = idle.ctl("batch", "--wait", "--", "sleep", input=b"0.1\n" * 30, **user)
    assert result.returncode == 0, result
    assert cpu_seconds(idle.pid) < 0.5


def test_defaults_that_would_multiply_past_the_limits_are_refused(jobd):
    parent = jobd.submit("true")
    assert jobd.error("batch", defaults={"command": "x" * 100000}, jobs=[{}] * 1000) == "tooLarge"
    assert jobd.error("batch", defaults={"command": "x", "after": [parent] * 1000}, jobs=[{}] * 1000) == "tooLarge"
    assert jobd.ctl("batch", "--delay", "1h", "--after", ",".join("1" * 1000), input=b"true\n" * 400).returncode == 0


@pytest.mark.parametrize("fault, cause", [({"pool": "none"}, "pool none"), ({"retries": "x"}, "retries: ")])
def test_a_batchs_error_tells_a_program_which_job_is_at_fault(jobd, fault, cause):
    error = jobd.ask("batch", jobs=[{"command": "true"}, {"command": "true", **fault}])["error"]
    assert error["index"] == 1 and cause in error["cause"] and error["message"] == f"job 2: {error['cause']}"
