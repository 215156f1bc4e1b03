"""The daemon's HTTP server, and the figures that it serves."""

import json
import random
import socket
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from harness import PATIENCE, fetch, until
from support import ROOT, Gate, daemon_only, refusal_to_start, samples, seconds, shim

CONFIG = "[daemon]\nhttp = 127.0.0.1:0\n[pool default]\nsize = 2\n"
COUNTS = ["poolSize", "activeCount", "taskCount", "completedTaskCount"]


@pytest.fixture
def served(idle):
    return idle.start(CONFIG)


def scrape(daemon):
    return samples(daemon.fetch("/metrics").text)


def of_pool(daemon, name, pool="default"):
    return scrape(daemon)[f'jobd_pool_{name}{{pool="{pool}"}}']


@daemon_only("the agent has no HTTP server")
def test_http_is_off_unless_it_is_set_and_follows_a_reload(jobd):
    assert "http" not in jobd.log.read_text()
    jobd.config.write_text(CONFIG)
    jobd.call("reload")
    assert jobd.fetch("/healthz").text == "ok\n"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        jobd.config.write_text(f"[daemon]\nhttp = 127.0.0.1:{taken.getsockname()[1]}\n")
        assert "already in use" in jobd.ask("reload")["error"]["message"]
    jobd.config.write_text(f"[daemon]\nhttp = 0.0.0.0:{jobd.http_port()}\n")
    assert "restart" in jobd.ask("reload")["error"]["message"]
    assert jobd.fetch("/healthz").status == 200
    jobd.config.write_text("")
    jobd.call("reload")
    with pytest.raises(ConnectionError):
        until(lambda: not jobd.fetch("/healthz"))


@pytest.mark.parametrize("address", ["9464", "127.0.0.1", "127.0.0.1:65536", "no such:1", ":"])
@daemon_only("the agent has no HTTP server")
def test_a_bad_address_is_named(idle, address):
    idle.config.write_text(f"[daemon]\nhttp = {address}\n")
    assert "jobd.conf:2" in refusal_to_start(idle)


@daemon_only("the agent has no HTTP server")
def test_stats_metrics_and_the_socket_agree_on_the_four_counts(served):
    served.call("wait", ids=served.batch(["true"] * 5))
    gate = Gate(served)
    served.batch([gate.command] * 9)
    until(lambda: served.stats()["completedTaskCount"] == 5 and served.stats()["activeCount"] == 2)
    size, active, queued, completed = (
        of_pool(served, name) for name in ["size", "active_jobs", "queued_jobs", "completed_jobs_total"]
    )
    assert [size, active, active + queued + completed, completed] == [2, 2, 14, 5]
    for stats in served.call("stats"), json.loads(served.fetch("/stats").text):
        assert [stats[name] for name in COUNTS] == [2, 2, 14, 5]
    printed, fetched = samples(served.ctl("stats", "--prometheus").stdout.decode()), scrape(served)
    assert list(printed) == list(fetched)
    assert all(printed[name] == fetched[name] for name in printed if "oldest" not in name)


@daemon_only("the agent has no HTTP server")
def test_metrics_pass_promtool_are_documented_and_hold_no_text_of_a_job(served):
    served.set_pool("other", beforeExecute="true secret")
    for name, command in ("good", "true secret"), ("bad", "echo secret; false"):
        served.call("schedule.add", name=name, cron="0 0 1 1 *", command=command, env={"A": "secret"})
        served.wait(served.call("schedule.run", name=name)["id"])
    text = served.fetch("/metrics").text
    assert subprocess.run(["promtool", "check", "metrics"], input=text, text=True).returncode == 0
    names = [line.split()[2] for line in text.splitlines() if line.startswith("# TYPE")]
    assert len(names) == 35 and all(f"`{name}`" in (ROOT / "docs/monitoring.md").read_text() for name in names)
    served.call("wait", ids=served.batch(["true"] * 50, name="secret"))
    assert list(scrape(served)) == list(samples(text))
    assert "secret" not in served.fetch("/metrics").text + served.fetch("/stats").text


@daemon_only("the agent has no HTTP server")
def test_results_rejections_and_histograms_count_what_happened(served):
    served.set_pool("full", size=1, queueCapacity=0)
    served.submit(Gate(served).command + "; sleep 600", pool="full")
    assert served.error("submit", command="true", pool="full") == "rejected"
    jobs = [served.submit("false", retries=1, retryDelay=0), served.submit("sleep 600", timeout=0.2)]
    served.call("wait", ids=[*jobs, served.submit("true", after=jobs[:1]), served.submit("true")])
    found = scrape(served)
    results = {name.split('"')[3]: count for name, count in found.items() if "results" in name and count}
    assert results == {"succeeded": 1, "failed": 1, "timedOut": 1, "skipped": 1}
    assert found['jobd_pool_rejected_jobs_total{pool="full"}'] == 1
    assert found['jobd_pool_queue_capacity{pool="default"}'] == float("inf")
    for name in "queue_wait", "run_duration":
        assert found[f'jobd_pool_{name}_seconds_count{{pool="default"}}'] == 4
    assert found['jobd_pool_run_duration_seconds_sum{pool="default"}'] >= 0.2
    assert found['jobd_pool_run_duration_seconds_bucket{pool="default",le="0.1"}'] <= 3
    assert found["jobd_commit_duration_seconds_count"] > 0 and found["jobd_state_size_bytes"] > 0


@pytest.mark.parametrize("seed", range(3))
@daemon_only("the agent has no HTTP server")
def test_waiting_jobs_and_the_oldest_queued_one_match_the_list(served, seed):
    chance = random.Random(seed)
    served.call("pool.pause")
    queued_at = {}
    for _ in range(60):
        before, step = time.time(), chance.choice(["submit"] * 4 + ["delay", "cancel", "cancel", "retry", "restart"])
        if step == "submit":
            job = served.submit("true", priority=chance.randint(-2, 2))
            queued_at[job] = before, time.time()
        elif step == "delay":
            served.submit("true", delay=600)
        elif step == "cancel" and (jobs := served.ids(state="queued,waiting")):
            served.call("cancel", id=chance.choice(jobs[:3]))
        elif step == "retry" and (jobs := served.ids(state="cancelled")):
            job = served.call("retry", id=chance.choice(jobs))["job"]["id"]
            queued_at[job] = before, time.time()
        elif step == "restart":
            served.kill()
            served.start()
        asked, pool, answered = time.time(), served.call("metrics")["pools"]["default"], time.time()
        assert pool["waitingCount"] == len(served.ids(state="waiting"))
        if times := [queued_at[job] for job in served.ids(state="queued")]:
            assert (
                asked - min(end for _, end in times) - 0.002
                <= pool["oldestQueuedSeconds"]
                <= answered - min(times)[0] + 0.002
            )
        else:
            assert pool["oldestQueuedSeconds"] == 0


@daemon_only("the agent has no HTTP server")
def test_a_schedule_keeps_its_last_success_through_a_failure(served):
    def of_schedule():
        return {name[14:]: value for name, value in scrape(served).items() if name.startswith("jobd_schedule_")}

    served.call("schedule.add", name="n", cron="0 0 1 1 *", command="mkdir once", cwd=str(served.folder))
    good, _ = [served.wait(served.call("schedule.run", name="n")["id"]) for _ in range(2)]
    found = {name.split("{")[0]: value for name, value in of_schedule().items()}
    assert found["last_success_timestamp_seconds"] == pytest.approx(seconds(good["finishedAt"]), abs=0.001)
    due = served.call("schedule.show", name="n")["schedule"]["nextAt"]
    assert found["next_due_timestamp_seconds"] == seconds(due) and found["missed_firings_total"] == 0
    assert any(name.startswith("last_result") and 'state="failed"' in name for name in of_schedule())
    served.call("schedule.pause", name="n")
    assert not any(name.startswith("next_due") for name in of_schedule())


@daemon_only("a cluster's state is in PostgreSQL; see test_cluster_failures.py")
def test_a_database_of_the_first_version_opens_whole(jobd):
    jobd.call("schedule.add", name="n", cron="0 0 1 1 *", command="echo kept")
    run = jobd.get(jobd.wait(jobd.call("schedule.run", name="n")["id"])["id"])
    jobd.stop()
    (jobd.state / "watermark").unlink()
    with closing(sqlite3.connect(jobd.state / "jobd.db")) as database:
        database.executescript(
            "DROP TABLE vitals; DROP INDEX jobs_queued_later; ALTER TABLE schedules DROP COLUMN last_success_at;"
            "ALTER TABLE history DROP COLUMN commits; ALTER TABLE claims DROP COLUMN is_doubted;"
            "ALTER TABLE jobs DROP COLUMN leftovers_killed; ALTER TABLE jobs DROP COLUMN interpreter;"
            "ALTER TABLE earlier_attempts DROP COLUMN leftovers_killed; ALTER TABLE schedules DROP COLUMN fault;"
            "ALTER TABLE last_boot DROP COLUMN clock_boot; ALTER TABLE last_boot DROP COLUMN clock_offset;"
            "DROP TABLE grants; DROP INDEX jobs_with_demand; ALTER TABLE jobs DROP COLUMN needs;"
            "ALTER TABLE jobs DROP COLUMN locks; ALTER TABLE jobs DROP COLUMN out_of_memory;"
            "ALTER TABLE earlier_attempts DROP COLUMN out_of_memory;"
            "DROP TABLE intents; DROP TABLE spreads; DROP TABLE users; ALTER TABLE blob_uses DROP COLUMN payer;"
            "DROP TABLE schedule_inputs; DROP INDEX batch_spans_by_user; ALTER TABLE batch_spans DROP COLUMN uid;"
            "DROP TABLE past_settings; DROP TABLE leads; ALTER TABLE edges DROP COLUMN kinds;"
            "ALTER TABLE jobs DROP COLUMN paused; ALTER TABLE jobs DROP COLUMN merge_output;"
            "ALTER TABLE jobs DROP COLUMN after_kinds; ALTER TABLE jobs DROP COLUMN has_past_settings;"
            "ALTER TABLE jobs DROP COLUMN retry_at; DROP TABLE short_outputs; DROP TABLE batch_settings;"
            "DROP TABLE notices; DROP TABLE batch_watches; DROP TABLE batch_removals; DROP INDEX schedules_by_user;"
            "DROP INDEX failures_by_end; DROP INDEX failures_by_user;"
            "ALTER TABLE schedules DROP COLUMN last_missed_at;"
            + "".join(
                f"ALTER TABLE jobs DROP COLUMN {name};"
                for name in ("env_file", "notify", "notify_on", "had_failed", "cluster_job")
            )
            + "".join(
                f"ALTER TABLE schedules DROP COLUMN {name};"
                for name in "last_run_time failures untold_failures failure_told_at untold_misses miss_told_at".split()
            )
            + "PRAGMA user_version = 1"
        )
    (jobd.state / "output/0").mkdir()
    (jobd.state / "output/0/1.1.out").write_text("kept\n")  # that version had a file for any output
    for report in run, *run["attempts"]:
        report["leftoversKilled"] = None  # that version did not count them
    assert jobd.start().get(run["id"]) == run and jobd.output(run["id"]) == b"kept\n"
    assert jobd.call("metrics")["schedules"][0]["lastSuccessAt"] == run["finishedAt"]


@daemon_only("the agent has no HTTP server")
def test_only_get_and_head_are_served(served):
    for method in "POST", "PUT", "DELETE", "PATCH", "OPTIONS", "TRACE":
        answer = served.fetch("/stats", method)
        assert (answer.status, answer.headers["Allow"]) == (405, "GET, HEAD")
    head = served.fetch("/metrics?x=1", "HEAD")
    assert (head.status, head.text) == (200, "") and int(head.headers["Content-Length"]) > 1000
    assert served.fetch("/").status == 404
    assert fetch(served.http_port(), "/stats", headers={"Padding": "x" * 9000}).status == 400


@pytest.mark.parametrize("trouble, reason", [("full", "disk is full"), ("hold", "does not answer")])
@daemon_only("the agent has no HTTP server")
def test_health_fails_while_jobs_cannot_be_stored(idle, trouble, reason):
    folder, variables = shim(idle)
    jobd = idle.start(CONFIG, **variables)
    assert jobd.fetch("/healthz").status == 200
    (folder / trouble).touch()
    answer = jobd.fetch("/healthz")
    assert answer.status == 503 and reason in answer.text
    assert scrape(jobd)["jobd_storage_healthy"] == 0 and jobd.fetch("/stats").status == 200
    (folder / trouble).unlink()
    until(lambda: scrape(jobd)["jobd_storage_healthy"] == 1)
    assert jobd.fetch("/healthz").status == 200


@daemon_only("the agent has no HTTP server")
def test_idle_and_slow_clients_are_dropped_and_keep_no_scrape_out(served):
    before = served.descriptors()
    idlers = [socket.create_connection(("127.0.0.1", served.http_port()), PATIENCE) for _ in range(200)]
    assert served.fetch("/metrics").status == 200
    assert served.descriptors() <= before + 66
    idlers[-1].sendall(b"GET /stats HTTP/1.1\r\nSlow: ")
    with pytest.raises(ConnectionError):
        until(lambda: idlers[-1].sendall(b"x"))
    for idler in idlers[:-1]:
        assert idler.recv(1) == b""
    for idler in idlers:
        idler.close()
    until(lambda: served.descriptors() <= before)


def test_tail_passes_over_all_but_the_end(jobd):
    gate = Gate(jobd)
    job = jobd.submit(f"seq 100000; {gate.command}")
    until(lambda: jobd.call("logs", id=job, tail=7)["data"] == "100000\n")
    gate.open()
    jobd.wait(job)
    assert jobd.call("logs", id=job, tail=7)["data"] == "100000\n"
    assert jobd.call("logs", id=job, tail="1M", offset=2)["data"].startswith("2\n3\n")
