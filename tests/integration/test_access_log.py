"""The access log: what a line says, and that none is lost in silence."""

import json
import os
import re
import resource
import signal
import socket
import threading
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from harness import PHASED, is_sanitized, run, wait_until, write_file
from http2_client import Http2

COMBINED = re.compile(
    r'127\.0\.0\.1 - - \[(?P<time>[^]]+)\] "(?P<request>[^"]*)" (?P<status>\d+) (?P<bytes>\d+)'
    r' "(?P<referer>[^"]*)" "(?P<agent>[^"]*)"( \w+_ms=\d+\.\d{3}){5}\n'
)
STAGES = ("loop_wait_ms", "pool_wait_ms", "disk_ms", "send_ms")


@pytest.fixture
def log(writable, root):
    write_file(root / "a.txt", "hello")
    return writable / "access.log"


def lines_of(path):
    return path.read_text().splitlines(keepends=True) if path.exists() else []


def wait_for_lines(path, count):
    wait_until(lambda: path.exists() and path.read_bytes().count(b"\n") >= count)
    return lines_of(path)


def dropped(daemon):
    return daemon.metrics().sum("phased_access_log_dropped_lines_total")


def fetch(connection, numbers, agent="test"):
    request = "GET /a.txt?{} HTTP/1.1\r\nHost: h\r\nUser-Agent: {}\r\n\r\n"
    connection.send("".join(request.format(number, agent) for number in numbers))
    assert all(connection.read_response().status == 200 for _ in numbers)


def numbers_in(lines):
    return sorted(int(COMBINED.fullmatch(line)["request"].split()[1][7:]) for line in lines)


def test_a_combined_line_appears_while_the_connection_is_open(phased, log):
    with phased("--access-log", log, env={"TZ": "Asia/Tokyo"}).connect() as connection:
        connection.get('/a.txt?"', {"Referer": "http://r/", "User-Agent": 'é "\\\t.'})
        fields = COMBINED.fullmatch(wait_for_lines(log, 1)[0]).groupdict()
    time = datetime.strptime(fields.pop("time"), "%d/%b/%Y:%H:%M:%S %z")
    assert abs(datetime.now(UTC) - time) < timedelta(minutes=1)
    assert fields == {
        "request": r"GET /a.txt?\x22 HTTP/1.1",
        "status": "200",
        "bytes": "5",
        "referer": "http://r/",
        "agent": r"\xC3\xA9 \x22\x5C\x09.",
    }
    assert log.stat().st_mode & 0o007 == 0


def test_json_lines_for_every_kind_of_request(phased, root, log, certificate):
    write_file(root / "big.bin", bytes(32 << 20))
    daemon = phased("--access-log", log, "--access-log-format", "json", tls=certificate)
    for count, request in enumerate(
        [
            b'HEAD /a.txt HTTP/1.0\r\nUser-Agent: \xff\xc3\xa9"\r\n\r\n',
            b"GET /a.txt HTTP/1.1\r\nHost: h\r\nRange: bytes=1-2\r\n\r\n",
            b"\x00\xfe nonsense\r\n\r\n",
            b"GET /long HTTP/1.1\r\nHost: h\r\nReferer: " + b"\xff" * 32000 + b"\r\n\r\n",
            b"GET /big.bin HTTP/1.1\r\nHost: h\r\n\r\n",
        ]
    ):
        with daemon.connect() as connection:
            connection.send(request)
            connection.read_head()
        wait_for_lines(log, count + 1)
    with Http2(daemon.tls_port) as client:
        client.get("/a.txt")
    head, part, bad, long, left, h2 = entries = list(map(json.loads, wait_for_lines(log, 6)))

    assert (head["protocol"], head["bytes"], head["user_agent"]) == ("HTTP/1.0", 0, '\ufffdé"')
    assert (part["status"], part["bytes"], part["host"], part["scheme"]) == (206, 2, "h", "http")
    assert (bad["status"], bad["method"], bad["target"]) == (400, None, None)
    assert (long["status"], long["referer"]) == (404, "\ufffd" * 32000)
    assert left["status"] == 200 and left["bytes"] < 32 << 20
    assert (h2["protocol"], h2["scheme"], h2["target"]) == ("HTTP/2.0", "https", "/a.txt")
    for entry in entries:
        assert entry["duration_ms"] == pytest.approx(sum(entry[stage] for stage in STAGES))


def test_rotation_reload_and_stop_lose_nothing(phased, log):
    daemon = phased("--workers", 3, config=f"access-log = {log}\n")
    connections = [daemon.connect() for _ in range(6)]
    sent = 0
    for step in range(9):
        if step % 3 == 1:
            log.rename(log.with_suffix(f".{step}"))
            daemon.signal(signal.SIGUSR1)
        elif step % 3 == 2:
            log = log.with_name(f"moved-{step}.log")
            write_file(phased.config, f"access-log = {log}\n")
            daemon.signal(signal.SIGHUP)
        for connection in connections:
            fetch(connection, range(sent, sent + 100))
            sent += 100
        wait_until(log.exists)
    daemon.stop()
    lines = [line for path in log.parent.iterdir() for line in lines_of(path)]
    assert numbers_in(lines) == list(range(sent))


def test_a_failed_reopen_keeps_the_old_file(phased, log):
    daemon = phased("--access-log", log)
    old = log.rename(log.with_suffix(".old"))
    log.mkdir()
    daemon.signal(signal.SIGUSR1)
    daemon.wait_for_log(f"cannot reopen the access log {log}.*Is a directory")
    daemon.get("/a.txt")
    assert len(wait_for_lines(old, 1)) == 1


def test_a_log_that_cannot_be_opened_is_named(log):
    path = log / "missing" / "access.log"
    result = run(PHASED, "--listen", "127.0.0.1:0", "--admin", "off", "--access-log", path)
    assert result.returncode != 0 and f"{path}: No such file" in result.stderr


def test_a_full_disk_leaves_whole_lines_and_counts_the_rest(phased, log):
    user = ["--user", "root"] if os.geteuid() == 0 else []
    daemon = phased("--access-log", log, *user)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (5000, resource.RLIM_INFINITY))
    with daemon.connect() as connection:
        fetch(connection, range(100))
        daemon.wait_for_log(rf"dropped \d+ lines of the access log {log}: File too large")
        wait_until(lambda: dropped(daemon) + len(lines_of(log)) == 100)
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        fetch(connection, [100])
    lost = dropped(daemon)
    daemon.stop()
    numbers = numbers_in(lines_of(log))
    assert (len(numbers), numbers[-1]) == (101 - lost, 100)


@pytest.fixture
def stalled(log):
    """The log as a pipe that nobody reads yet."""
    os.mkfifo(log)
    log.chmod(0o666)
    with open(os.open(log, os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        os.set_blocking(pipe.fileno(), True)
        yield pipe


def test_a_stalled_disk_costs_counted_lines_and_bounded_memory(phased, log, stalled):
    daemon = phased("--access-log", log, "--workers", 1)
    memory = daemon.memory_kib()
    with daemon.connect() as connection:
        for first in range(0, 6000, 100):  # 48 MB of log
            fetch(connection, range(first, first + 100), "é" * 1000)
    assert is_sanitized() or daemon.memory_kib() - memory < 24 << 10
    wait_until(lambda: dropped(daemon))

    lines = []
    reader = threading.Thread(target=lambda: lines.extend(stalled))
    reader.start()
    wait_until(lambda: dropped(daemon) + len(lines) == 6000)
    daemon.stop()
    reader.join()
    reported = re.findall(r"dropped (\d+) lines .* does not keep up", daemon.log)
    assert len(set(numbers_in(lines))) + sum(map(int, reported)) == 6000


def test_a_stalled_disk_does_not_prevent_a_stop(phased, log, stalled):
    daemon = phased("--access-log", log, "--stop-timeout", "200ms")
    with daemon.connect() as connection:
        fetch(connection, range(200), "x" * 1000)
    daemon.stop()
    assert re.search(r"gave up waiting for \d+ lines of the access log", daemon.log)


@pytest.mark.parametrize(
    ("pause", "disturbance"),
    [(0, None), (0.0007, None), (0.0007, "closes"), (0.08, "closes"), (0.08, "early bytes")],
)
def test_each_request_of_a_burst_is_timed_from_its_own_arrival(phased, log, pause, disturbance):
    """Bursts and pauses, while the daemon is frozen."""
    daemon = phased("--workers", 1, "--access-log", log, "--access-log-format", "json")
    with ExitStack() as stack:
        clients = [stack.enter_context(daemon.connect()) for _ in range(60)]
        assert all(client.get("/a.txt").status == 200 for client in clients)
        daemon.wait_until_idle()
        stack.enter_context(daemon.frozen())
        time.sleep(0.02)  # only after a wait of 10 ms is every arrival exact
        sent = {}

        def ask(number):
            before = time.monotonic()
            clients[number].send(f"GET /a.txt?{number} HTTP/1.1\r\nHost: h\r\n\r\n")
            sent[number] = before, time.monotonic()

        for number, client in enumerate(clients):
            if number in (40, 50) and pause:
                time.sleep(pause)
            if disturbance == "closes" and number % 16 == 0:
                client.close()
            elif disturbance == "early bytes" and number == 5:
                client.send("\r\n")
            else:
                ask(number)
        if disturbance == "early bytes":
            ask(5)
        thawed = time.monotonic()
        daemon.signal(signal.SIGCONT)
        assert all(clients[number].read_response().status == 200 for number in sent)
        assert clients[1].get("/a.txt").status == 200  # so the turn has ended
        done = time.monotonic()
    lines = [json.loads(line) for line in wait_for_lines(log, len(clients) + len(sent) + 1)]
    durations = {line["target"]: line["duration_ms"] / 1000 for line in lines}
    error = 0.0003
    for number, (before, after) in sent.items():
        assert thawed - after - error <= durations[f"/a.txt?{number}"] <= done - before + error


def threads_and_files(daemon):
    names = [path.read_text() for path in Path(f"/proc/{daemon.pid}/task").glob("*/comm")]
    return names.count("access-log\n"), daemon.open_files()


def test_reloads_beside_a_stalled_log_leave_nothing_behind(phased, log, stalled):
    daemon = phased("--workers", 1, "--stop-timeout", "200ms", config=f"access-log = {log}\n")
    with daemon.connect() as connection:
        seen = []
        for reloads in range(1, 7):
            fetch(connection, range(100), "x" * 1000)
            daemon.signal(signal.SIGHUP)
            daemon.wait_for_log("reloaded", reloads)
            seen.append(threads_and_files(daemon))
        assert seen[-1][0] == 1 and seen[-1][1] <= max(seen[:2])[1]
        assert "gave up" not in daemon.log
        assert len([stalled.readline() for _ in range(600)][-1]) > 1000


def test_a_reload_moves_away_from_a_stalled_log(phased, log, stalled):
    daemon = phased("--workers", 1, config=f"access-log = {log}\n")
    with daemon.connect() as connection:
        fetch(connection, range(200), "x" * 1000)
        healthy = log.with_name("healthy.log")
        write_file(phased.config, f"access-log = {healthy}\n")
        assert daemon.phasectl("reload").returncode == 0
        fetch(connection, [200])
        assert numbers_in(wait_for_lines(healthy, 1)) == [200]
        daemon.wait_for_log(rf"dropped \d+ lines of the access log {log}")
        wait_until(lambda: threads_and_files(daemon)[0] == 1)


@pytest.mark.parametrize("path", ["-", "/dev/stdout", "/dev/stderr", "/proc/self/fd/1", "link"])
def test_the_log_may_be_a_pipe_that_the_daemon_was_given(phased, folder, log, path):
    """Started as root, it becomes a user who may not open that pipe by name."""
    (folder / "link").symlink_to("/dev/stdout")
    daemon = phased("--access-log", path, cwd=folder)
    assert daemon.phasectl("reload").returncode == 0
    daemon.signal(signal.SIGUSR1)
    daemon.get("/a.txt")
    daemon.wait_for_log('"GET /a.txt HTTP/1.1" 200')
    assert "cannot" not in daemon.log


def test_the_log_may_be_a_socket_that_the_daemon_was_given(phased, log):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        fd = theirs.fileno()
        phased("--access-log", f"/dev/fd/{fd}", pass_fds=[fd]).get("/a.txt")
        assert b"GET /a.txt" in ours.recv(4096)
