"""Expressions and crontabs, through the verbs that need no daemon."""

import json
import random
import subprocess
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from support import ROOT, SANITIZED, daemon_only

pytestmark = daemon_only("a cluster has no crontabs")

DATA = ROOT / "tests/data/cron"
FIELD_NAMES = ["minute", "hour", "day of month", "month", "weekday"]


def rows(name):
    return [json.loads(line) for line in (DATA / name).read_text().splitlines()]


def next_times(daemon, expression, zone, start, count=5):
    result = daemon.ctl("cron", "next", "--json", "--tz", zone, "--from", start, "-n", count, "--", expression)
    assert result.returncode == 0, result
    return json.loads(result.stdout)


def test_every_recorded_expression_is_due_when_debians_cron_fires_it(idle):
    idle.environment["TZDIR"] = str(idle.folder / "zones")
    subprocess.run(["/usr/sbin/zic", "-d", idle.environment["TZDIR"], DATA / "zones.zic"], check=True)
    for row in rows("next.jsonl")[:: 8 if SANITIZED else 1]:
        assert next_times(idle, row["expr"], row["tz"], row["from"]) == row["next"], row


def test_every_invalid_expression_is_refused_and_its_field_named(idle):
    for row in rows("invalid.jsonl"):
        result = idle.ctl("cron", "next", "--", row["expr"])
        message, fields = result.stderr.decode(), row["expr"].split()
        assert result.returncode == 1 and not result.stdout, row
        named = [name for name, text in zip(FIELD_NAMES, fields) if f'jobctl: {name} "{text}": ' in message]
        assert named if len(fields) == 5 else "five fields" in message, (row, message)
        for word in "above", "starts at", "zero", "step":
            assert word not in row["cause"].split(",")[0] or word in message, (row, message)


@pytest.mark.parametrize(
    "words, status, said",
    [
        (["5/10 * * * *"], 1, "5-59/10"),
        (["0 0 * * 5#2"], 1, "unexpected"),
        (["@Daily"], 1, "lower case"),
        (["* * * * *", "--tz", "Mars/Olympus"], 1, "unknown time zone"),
        (["* * * * *", "--tz", "Europe"], 1, "unknown time zone"),
        (["0 22-2 * * *"], 0, "reversed range"),
        (["0 0 30 2 *"], 0, "never due"),
        (["0 0 * * sat-sun"], 0, "never ran it"),
    ],
)
def test_doubtful_expressions_get_advice(idle, words, status, said):
    result = idle.ctl("cron", "next", *words)
    assert result.returncode == status and said in result.stderr.decode()


SAVED = {
    "clean": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "no last newline": lambda data: data.rstrip(b"\n"),
}


@pytest.mark.parametrize("way", SAVED)
def test_crontabs_give_their_entries_however_they_are_saved(idle, way):
    tables = sorted((DATA / "crontabs").glob("*.crontab"))
    assert len(tables) == 8
    for table in tables:
        system = ["--system"] if "system" in table.name else []
        result = idle.ctl("cron", "check", "--json", *system, "-", input=SAVED[way](table.read_bytes()))
        assert result.returncode == 0, result
        assert json.loads(result.stdout) == json.loads(table.with_suffix(".expected.json").read_text())


def test_a_bad_line_costs_only_itself(idle):
    lines = [
        "A='open",
        "export B=1",
        "* * * * *",
        "* * * * * * six",
        "61 * * * * x",
        "@daily good",
        "CRON_TZ=Nowhere",
        "@daily lost",
    ]
    result = idle.ctl("cron", "check", "--json", "-", input="\n".join([*lines, ""]).encode())
    assert result.returncode == 1 and [entry["command"] for entry in json.loads(result.stdout)] == ["good"]
    assert [line.split(":")[2] for line in result.stderr.decode().splitlines()] == list("1234578")


def random_field(chance, lowest, highest):
    """The field's text, and the values that it stands for."""
    items, values = [], set()
    for _ in range(chance.choice([1, 1, 2, 3])):
        first, last = sorted(chance.choices(range(lowest, highest + 1), k=2))
        step = chance.randint(1, 4)
        text, numbers = chance.choice(
            [
                ("*", range(lowest, highest + 1)),
                (f"*/{step}", range(lowest, highest + 1, step)),
                (f"{first}", [first]),
                (f"{first}-{last}/{step}", range(first, last + 1, step)),
            ]
        )
        items.append(text)
        values.update(numbers)
    return ",".join(items), values


def walk(fields, zone, start, minutes):
    """As a cron daemon does it: wake each minute, and compare the local clock with the last minute that was handled."""
    (minute, hour, day, month, weekday), texts = [values for _, values in fields], [text for text, _ in fields]
    is_wildcard, needs_both = "*" in (texts[0][0], texts[1][0]), "*" in (texts[2][0], texts[4][0])

    def matches(local):
        days = (local.day in day, local.isoweekday() in weekday or local.isoweekday() % 7 in weekday)
        return (
            local.minute in minute
            and local.hour in hour
            and local.month in month
            and (all if needs_both else any)(days)
        )

    one = timedelta(minutes=1)
    handled = (start - 241 * one).astimezone(zone).replace(tzinfo=None)
    for step in range(-240, minutes):
        now = (start + step * one).astimezone(zone)
        local = now.replace(tzinfo=None)
        unhandled = [handled + n * one for n in range(1, (local - handled) // one + 1)]
        if step > 0 and (matches(local) if is_wildcard else any(map(matches, unhandled))):
            yield now.isoformat()
        handled = max(handled, local)


CHANGES = {
    "Europe/Berlin": ["2027-03-28", "2027-10-31"],
    "America/Santiago": ["2027-04-04", "2027-09-05"],
    "Australia/Lord_Howe": ["2027-04-04", "2027-10-03"],
    "America/Havana": ["2027-03-14", "2027-11-07"],
    "Antarctica/Troll": ["2027-03-28", "2027-10-31"],
    "Asia/Kathmandu": ["2028-02-29"],
}


@pytest.mark.parametrize("seed", range(4))
def test_next_agrees_with_a_walk_from_minute_to_minute(idle, seed):
    chance = random.Random(seed)
    for _ in range(50):
        zone = chance.choice(list(CHANGES))
        start = datetime.fromisoformat(chance.choice(CHANGES[zone])).replace(tzinfo=timezone.utc)
        start += timedelta(minutes=chance.randint(-1500, 400))
        fields = [
            random_field(chance, *bounds) for bounds in [(0, 59), (0, chance.choice([3, 23])), (1, 31), (1, 12), (0, 7)]
        ]
        if "*" in fields[1][0]:
            fields[1] = random_field(chance, 0, 23)
        expression = " ".join(text for text, _ in fields)
        expected = list(walk(fields, ZoneInfo(zone), start, 3000))
        times = next_times(idle, expression, zone, start.isoformat(), len(expected) + 1)
        in_window = [time for time in times if datetime.fromisoformat(time) < start + timedelta(minutes=3000)]
        assert in_window == expected, (expression, zone, start)


@pytest.mark.parametrize(
    "table, cause",
    [
        ("".join(f"a{n}=\n" for n in range(1000)) + "@daily x\n" * 1000, "at most"),
        ("1," * 3000 + "1 * * * * x\n", "longer than"),
    ],
    ids=["settings times jobs", "time"],
)
def test_a_table_past_the_limits_is_refused(idle, table, cause):
    result = idle.ctl("cron", "check", "-", input=table.encode())
    assert result.returncode == 1 and cause in result.stderr.decode()
