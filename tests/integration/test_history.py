"""The history's file: what outlives the daemon, and what a file that cannot be used changes."""

# ruff: noqa: F811

import json
import re
import shutil
import signal
import socket
import sqlite3
import stat
import time
from contextlib import closing

import pytest

from harness import SOURCE, Connection, phasectl, wait_until, write_file
from incidents import Disk, seconds_of, stage  # noqa: F401

SAMPLE = SOURCE / "tests/history/version-1"


@pytest.fixture
def state(writable):
    return writable / "state"


@pytest.fixture
def start(phased, root, state):
    write_file(root / "index.html", "hello")
    return lambda *flags, **options: phased(
        "--workers", 2, "--state-dir", state, "--allow-scenarios", *flags, **options
    )


def stall(daemon, ms=120):
    """Returns the new stall."""
    since = time.time()
    assert daemon.admin("/scenario", body=f"busy {ms}\n").status == 200

    def find():
        found = daemon.admin(f"/stalls?since={since:.3f}").json()["stalls"]
        return [one for one in found if one["callback_ms"] >= ms and not one["in_progress"]]

    return wait_until(find, "the stall")[-1]


def file_is_ok(daemon):
    return daemon.metrics().sum("phased_history_file_ok") == 1


def query(state, sql):
    with closing(sqlite3.connect(f"file:{state}/history.db?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchall()


def test_stalls_requests_and_events_outlive_a_restart(start, state):
    daemon = start()
    for _ in range(30):
        assert daemon.get("/").status == 200
    first = stall(daemon)
    assert daemon.admin("/reload", body="").status == 200
    assert {stat.S_IMODE(path.stat().st_mode) for path in state.iterdir()} == {0o600}
    daemon.stop()

    daemon = start()
    assert stall(daemon)["id"] > first["id"]
    answer = daemon.admin(f"/stalls?id={first['id']}").json()
    (kept,) = answer["stalls"]
    assert (kept["time"], kept["ms"]) == (first["time"], first["ms"]) and kept["timeline"]
    assert [event["event"] for event in answer["events"]] == ["start", "reload", "stop", "start"]
    assert (answer["coverage"], [gap["reason"] for gap in answer["gaps"]]) == ("partial", ["down"])
    trace = daemon.admin(f"/trace?stall={first['id']}").json()["traceEvents"]
    assert {"stall", "callback"} <= {event.get("cat") for event in trace}
    for question in ("window=7d", "since=10m&points=600", "since=1h&worker=1"):
        history = daemon.admin(f"/history?{question}").json()
        assert sum(history["total"]["requests"]) == 30, question
        if "=7d" in question:
            assert sum(sum(worker["requests"]) for worker in history["workers"]) == 30
        assert len(history["times"]) == len(history["total"]["lag_max_ms"])
    by_worker = [daemon.admin(f"/history?since=1h&worker={n}").json() for n in range(2)]
    assert sum(sum(found["workers"][0]["requests"]) for found in by_worker) == 30


def test_answers_are_not_cached(start):
    daemon = start()
    for path in ("/why", "/stalls", "/metrics", "/healthz"):
        assert daemon.admin(path).headers["cache-control"] == "no-store"


def test_a_stall_is_explained_as_soon_as_it_has_ended(start):
    daemon = start()
    wait_until(lambda: file_is_ok(daemon), "the file")
    for _ in range(3):
        daemon.admin("/why")
        since = seconds_of(stall(daemon, 260)["time"])
        assert daemon.admin(f"/why?since={since:.3f}").json()["cause"] != "none"


def test_a_history_that_was_copied_in_is_closed_to_others(start, state):
    daemon = start()
    wait_until(lambda: file_is_ok(daemon), "the file")
    daemon.stop()
    (state / "history.db").chmod(0o644)
    daemon = start()
    wait_until(lambda: file_is_ok(daemon), "the file")
    assert {stat.S_IMODE(path.stat().st_mode) for path in state.iterdir()} == {0o600}


def test_what_is_usual_outlives_a_restart(start, state):
    daemon = start()
    wait_until(lambda: file_is_ok(daemon), "the file")
    daemon.stop()
    learnt = int(time.time() * 1000)
    with closing(sqlite3.connect(state / "history.db")) as db, db:
        db.execute("INSERT INTO usual VALUES (1, ?, 3000, 2, 0, 20, 20, 0)", [learnt])
    daemon = start()
    newer = f"SELECT disk, clients FROM usual WHERE until > {learnt}"
    found = wait_until(lambda: daemon.get("/") and query(state, newer), "the new levels")
    assert found[0] == pytest.approx((2, 20), rel=0.05)


def test_stalls_can_be_paged(start):
    daemon = start("--stall-threshold", "10ms")
    daemon.admin("/scenario", body="setInterval 5 12\n  busy 12\n")
    wait_until(lambda: len(daemon.admin("/stalls").json()["stalls"]) >= 12)
    until = f"until={time.time():.3f}"
    everything = [found["id"] for found in daemon.admin(f"/stalls?{until}").json()["stalls"]]
    seen, page = [], {"more": True}
    while page["more"]:
        page = daemon.admin(f"/stalls?{until}&limit=5&before={min(seen, default='')}").json()
        assert 0 < len(page["stalls"]) <= 5
        seen += [found["id"] for found in page["stalls"]]
    assert set(everything) <= set(seen) and len(seen) == len(set(seen))


def test_a_stall_that_ends_in_the_watchdogs_abort_is_there_afterwards(start, state, writable):
    manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    manager.bind(str(writable / "notify"))
    (writable / "notify").chmod(0o777)
    watchdog = {"NOTIFY_SOCKET": str(writable / "notify"), "WATCHDOG_USEC": "3000000"}
    daemon = start(env=watchdog, prefix=["prlimit", "--core=0"])
    wait_until(lambda: file_is_ok(daemon), "the file")
    daemon.favour_workers()
    body = "busy 9000\n"
    with manager, Connection(daemon.admin_port) as connection:
        head = f"POST /scenario HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
        connection.send(f"{head}\r\n{body}")
        wait_until(lambda: query(state, "SELECT 1 FROM events"), "the withheld ping")
        killed_at = time.time()
        daemon.signal(signal.SIGABRT)
        daemon.wait()
    answer = json.loads(phasectl("why", "--json", "--state-dir", state, "5m").stdout)
    assert answer["cause"] == "callback"
    assert answer["stalls"][0]["unfinished"] and answer["stalls"][0]["stack"]
    assert [event["event"] for event in answer["events"]] == ["start", "watchdog", "crash"]
    assert killed_at - seconds_of(answer["events"][-1]["time"]) < 5
    assert "it never ended" in phasectl("why", "--state-dir", state, "5m").stdout


def damage_a_page(path):
    with path.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 8192)


def run_sql(sql):
    def change(path):
        with closing(sqlite3.connect(path)) as db:
            db.executescript(sql)

    return change


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(b"not a database\n" * 500), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:6000]), "malformed"),
        (damage_a_page, "damaged|malformed"),
        (run_sql("PRAGMA user_version = 2"), "version 2, from a newer phased"),
        (run_sql("PRAGMA application_id = 7"), "not a history of phased"),
        (run_sql("DROP TABLE stalls"), "no such table"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_alone(start, state, spoil, message):
    start().stop()
    path = state / "history.db"
    spoil(path)
    before = path.read_bytes()
    daemon = start()
    daemon.wait_for_log(f"cannot keep history in {path}: .*({message})")
    assert daemon.get("/").status == 200 and stall(daemon) and not file_is_ok(daemon)
    daemon.stop()
    result = phasectl("why", "--state-dir", state)
    assert result.returncode == 1 and re.search(message, result.stderr)
    assert path.read_bytes() == before


def test_a_locked_file_catches_up(start, state):
    daemon = start()
    wait_until(lambda: file_is_ok(daemon))
    with closing(sqlite3.connect(state / "history.db", isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        daemon.wait_for_log("cannot keep history .*locked")
        kept = stall(daemon)
        assert daemon.get("/").status == 200
    daemon.wait_for_log("history is kept in .* again")
    assert (kept["id"],) in query(state, "SELECT id FROM stalls")


def test_a_file_that_cannot_grow_or_be_written_stops_nothing(start, state):
    daemon = start()
    first = stall(daemon)
    daemon.stop()
    daemon = start(prefix=["prlimit", "--fsize=40000"])
    daemon.wait_for_log("cannot keep history")
    assert daemon.get("/").status == 200 and stall(daemon)["id"] > first["id"]
    daemon.stop()
    for path in state.iterdir():
        path.chmod(0o400)
    daemon = start()
    daemon.wait_for_log("cannot keep history")
    assert daemon.get("/").status == 200 and stall(daemon)
    daemon.stop()
    assert (first["id"],) in query(state, "SELECT id FROM stalls")


def test_two_daemons_do_not_share_a_file(start):
    first = start()
    wait_until(lambda: file_is_ok(first))
    second = start()
    second.wait_for_log("another process keeps its history there")
    assert stall(second)


def test_a_file_that_hangs_holds_up_nothing_else(stage):
    disk = Disk()
    disk.prepare(stage)
    daemon = stage.phased("--state-dir", disk.path / "state", prefix=stage.prefix)
    daemon.wait_for_log("cannot keep history")
    disk.mount.signal(signal.SIGSTOP)  # the next attempt hangs
    wait_until(lambda: "not answering" in daemon.admin("/why").text, "a question to time out")
    assert daemon.get("/pages/1.html").status == 200
    for path in ("/metrics", "/healthz", "/stats", "/history", "/trace"):
        assert daemon.admin(path).status == 200
    daemon.signal(signal.SIGTERM)
    daemon.wait_for_log("the history's file does not answer")
    disk.mount.signal(signal.SIGCONT)
    daemon.stop()


def test_the_sample_of_version_1_opens_whole(start, state):
    def ask(*arguments):
        result = phasectl(*arguments, "--json", "--state-dir", SAMPLE)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    expected = json.loads((SAMPLE / "expected.json").read_text())
    period = ["--since", expected["since"], "--until", expected["until"]]
    answer = ask("why", *period)
    assert [found["cause"] for found in answer["incidents"]] == expected["incidents"]
    assert [event["event"] for event in answer["events"]] == expected["events"]
    assert answer["paths"][0]["path"] == "/archive/*"
    assert answer["clients"][0]["address"] == "127.0.0.7"
    assert answer["slowest"][0]["mount"].startswith("/srv/www/archive")
    stalls = ask("stalls", *period)["stalls"]
    assert len(stalls) == expected["stalls"] and any(found["stack"] for found in stalls)

    start().stop()
    fresh = query(state, "SELECT sql FROM sqlite_schema ORDER BY name")
    shutil.copyfile(SAMPLE / "history.db", state / "history.db")
    daemon = start()
    wait_until(lambda: file_is_ok(daemon))
    assert query(state, "SELECT sql FROM sqlite_schema ORDER BY name") == fresh


def test_the_manual_describes_every_column(start, state):
    start().stop()
    manual = (SOURCE / "docs/history.md").read_text()
    names = query(state, "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c")
    assert len(names) > 100
    assert [name for pair in names for name in pair if f"`{name}`" not in manual] == []
