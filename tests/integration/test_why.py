"""The causes that lie outside the loop, two causes at once, and what `phasectl why` prints."""

# ruff: noqa: F811

import json
import os
import re
import signal
import time
from datetime import UTC, datetime

from harness import phasectl, wait_until
from incidents import (
    CULPRIT,
    AcceptQueue,
    Callback,
    Disk,
    Down,
    SlowClients,
    check,
    connect,
    seconds_of,
    stage,  # noqa: F401
    stage_and_ask,
)

ZONE = {"TZ": "IST-5:30"}


def test_a_slow_disk(stage):
    stage.workers = 2
    answer = stage_and_ask(stage, [Disk()])
    assert answer["paths"][0] | {"slow_ms": 0} == {
        "path": "/archive/*",
        "slow_requests": 20,
        "slow_ms": 0,
    }
    assert answer["clients"][0]["address"] == CULPRIT
    slowest = answer["slowest"][0]
    assert re.fullmatch(r"/archive/1-\d+\.bin", slowest["path"]) and "(fuse" in slowest["mount"]
    assert slowest["stages_ms"]["pool"] + slowest["stages_ms"]["disk"] > slowest["ms"] / 2
    assert {"CPU quota", "a full accept queue"} <= set(answer["ruled_out"])
    files = b"".join(path.read_bytes() for path in stage.state.iterdir())
    assert b"/archive/" in files and b"secret-value" not in files


def test_requests_that_never_end_are_counted(stage):
    disk = Disk()
    disk.prepare(stage)
    daemon = stage.start()
    since = time.time()
    disk.mount.signal(signal.SIGSTOP)
    os.waitpid(disk.mount.pid, os.WUNTRACED)
    connection = connect(daemon.port, CULPRIT)
    with connection.sock:
        connection.request("GET", "/archive/never.bin")
        wait_until(lambda: "disk" in str(stage.why(since, time.time())["causes"]), "the diagnosis")
        answer = stage.why(since, time.time())
        disk.mount.signal(signal.SIGCONT)
    assert answer["ongoing"]
    waiting = [found for found in answer["slowest"] if found["path"] == "/archive/never.bin"]
    assert [(found["status"], found["client"]) for found in waiting] == [(None, CULPRIT)]


def test_a_full_accept_queue(stage):
    stage_and_ask(stage, [AcceptQueue()])


def test_slow_clients_and_a_callback_at_once(stage):
    answer = stage_and_ask(stage, [SlowClients(), Callback()])
    assert answer["cause"] == "slow_clients"
    assert "/downloads/usual.iso" not in [found["path"] for found in answer["paths"][:1]]


def test_the_time_between_a_kill_and_a_start_is_down(stage):
    stage.start()
    time.sleep(2.5)
    since = time.time()
    expected = Down().happen(stage, 1)
    answer = stage.why(since, time.time())
    check(answer, expected)
    assert answer["cause"] == "down" and answer["coverage"] == "partial"
    events = stage.why(since - 10, time.time())["events"]
    assert [event["event"] for event in events] == ["start", "crash", "start"]
    assert since - seconds_of(events[1]["time"]) < 5


def test_usual_downloads_are_no_cause(stage):
    since = time.time()
    stage.start()
    stage.background(stage.download)
    time.sleep(6)
    answer = stage.why(since, time.time())
    assert max(stage.daemon.admin("/history?since=1m").json()["total"]["request_max_ms"]) > 500
    # The machine itself may be busy, but that is all.
    assert {cause["cause"] for cause in answer["causes"]} <= {"descheduled"}, answer
    assert answer["cause"] in ("none", "descheduled")


def test_phasectl_takes_a_minute_a_period_or_no_time(stage):
    daemon = stage.start()
    time.sleep(1.2)
    since = time.time()
    Callback().happen(stage, 2)
    until = time.time()
    wait_until(lambda: stage.why(since, until)["cause"] == "callback", "the diagnosis")
    minute = f"{datetime.fromtimestamp(since + 0.5 + 5.5 * 3600, UTC):%H:%M}"

    # That can come while the stall goes on, before the requests behind it have been read.
    wait_until(lambda: "\nPaths: " in daemon.phasectl("why", minute, env=ZONE).stdout, "the paths")
    answer = json.loads(daemon.phasectl("why", "--json", minute, env=ZONE).stdout)
    assert answer["cause"] == "callback"
    assert seconds_of(answer["since"]) < since + 0.5 < seconds_of(answer["until"])
    assert seconds_of(answer["asked"]["since"]) % 60 == 0
    assert answer["stalls"][0]["stack"]

    text = daemon.phasectl("why", minute, env=ZONE).stdout
    assert re.match(r"[-\d: ]+ to [-\d: ]+ IST, fully recorded", text), text
    for line in ("p99 was ", "Cause: callback. ", "Paths: ", "Stack: ", "Ruled out: ", "Try: "):
        assert f"\n{line}" in text
    assert re.search(r"\n[\d:]+ to [-\d: ]+  callback ", daemon.phasectl("why").stdout)
    stalls = daemon.phasectl("stalls", "-s", minute, "-u", minute, env=ZONE).stdout
    assert f"{minute}:00 to " in stalls and " IST, " in stalls and "scenario setTimeout" in stalls

    before = daemon.phasectl("why", "--since", "3d", "--until", "2d").stdout
    assert "not recorded\nCause: unknown. There is no record of this period." in before

    stage.end_traffic()
    daemon.stop()
    from_file = phasectl("why", "--json", "--state-dir", stage.state, minute, env=ZONE)
    assert json.loads(from_file.stdout)["stalls"][0]["stack"] == answer["stalls"][0]["stack"]
    assert json.loads(from_file.stdout)["cause"] == "callback"
    assert "scenario setTimeout" in phasectl("stalls", "--state-dir", stage.state).stdout
    missing = phasectl("why", "--state-dir", stage.state.parent)
    assert missing.returncode == 1 and "history.db: No such file" in missing.stderr
