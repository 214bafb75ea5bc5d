"""Changing and ending a daemon that has clients."""

import ctypes
import json
import os
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

import test_mounts
from harness import (
    HOST,
    Connection,
    Process,
    Wrk,
    make_certificate,
    phasectl,
    tls_client,
    wait_until,
    write_file,
)

BIG = 64 << 20  # more than socket buffers hold
mounts, slowfs = test_mounts.mounts, test_mounts.slowfs


def start_download(daemon, root):
    with (root / "big").open("wb") as file:
        file.truncate(BIG)
    connection = daemon.connect()
    connection.send("GET /big HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert connection.read_head().status == 200
    return connection


def refuses(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) != 0


@contextmanager
def frozen(task):
    """Holds one thread of the daemon still, as a debugger does."""
    seize, interrupt, detach, any_thread = 0x4206, 0x4207, 17, 0x40000000
    ptrace, thread = ctypes.CDLL(None).ptrace, int(task.name)
    if ptrace(seize, thread, None, None) != 0:
        pytest.skip("ptrace is not allowed")
    assert ptrace(interrupt, thread, None, None) == 0
    os.waitpid(thread, any_thread)
    try:
        yield
    finally:
        ptrace(detach, thread, None, None)


def hang_a_reload(phased, daemon):
    """Returns the open end of a config that never ends."""
    phased.config.unlink()
    os.mkfifo(phased.config, 0o644)
    daemon.signal(signal.SIGHUP)
    return phased.config.open("w")


@pytest.mark.parametrize("way", ["signal", "admin", "pid"])
def test_a_reload_reaches_open_connections_or_changes_nothing(phased, root, way):
    write_file(root / "a", "a")
    daemon = phased("--workers", 3, config="header = X-Version: 1")

    def reload(text, outcome):
        write_file(phased.config, text)
        if way == "signal":
            daemon.signal(signal.SIGHUP)
        else:
            result = (
                daemon.phasectl("reload")
                if way == "admin"
                else phasectl("reload", "-p", daemon.pid)
            )
            assert result.returncode == (0 if "reloaded" in outcome else 1)
            assert outcome in result.stdout + result.stderr
        daemon.wait_for_log(outcome)
        return {connection.get("/a").headers["X-Version"] for connection in connections}

    connections = [daemon.connect() for _ in range(6)]
    assert reload("header = X-Version: 2", "reloaded") == {"2"}
    assert reload("header = X-Version: 3\nwrokers = 1", "phased.conf:2: unknown") == {"2"}
    assert reload("header = X-Version: 4\naccess-log = no/such", "no/such") == {"2"}
    assert reload("header = X-Version: 5\n[site a]\nroot = absent", "absent") == {"2"}
    restart = "reloaded; a restart is needed to change user, pool-threads"
    assert reload("header = X-Version: 6\npool-threads = 2\nuser = bin", restart) == {"6"}
    assert daemon.metrics().sum("phased_reloads_total", result="failed") == 3
    for connection in connections:
        connection.close()


def test_a_reload_moves_between_the_welcome_page_and_a_root(phased, root):
    write_file(root / "index.html", "mine")
    ports = f"listen = {HOST}:0\nadmin = off\n"
    daemon = phased(config=ports, defaults=False)
    for text, expected in (("root = root", "mine"), ("", "phased is running")):
        write_file(phased.config, ports + text)
        assert phasectl("reload", "--pid", daemon.pid).stdout == "reloaded\n"
        assert expected in daemon.get("/").text


def test_a_renewed_certificate_keeps_tickets_and_a_bad_key_keeps_the_old(phased, folder):
    pair = make_certificate(folder)
    daemon = phased(tls=pair)
    client = tls_client()
    with Connection(daemon.tls_port, client) as connection:
        connection.get("/")
        session = connection.socket.session

    def served():
        return ssl.get_server_certificate((HOST, daemon.tls_port))

    renewed = make_certificate(folder).cert.read_text()
    assert daemon.phasectl("reload").returncode == 0
    assert served() == renewed
    with client.wrap_socket(
        socket.create_connection((HOST, daemon.tls_port)), session=session
    ) as s:
        assert s.session_reused

    pair.key.write_text(make_certificate(folder / "other").key.read_text())
    assert str(pair.key) in daemon.phasectl("reload").stderr
    assert served() == renewed


def test_each_certificate_file_in_force_has_its_expiry(phased, folder):
    first, second = make_certificate(folder), make_certificate(folder, "b.example")

    def config(*pairs):
        files = "".join(f"tls-cert = {pair.cert}\ntls-key = {pair.key}\n" for pair in pairs)
        return f"listen-tls = {HOST}:0\n{files}"

    def files():
        samples = daemon.metrics().select("phased_tls_certificate_expiry_timestamp_seconds")
        assert all(1 < (expiry - time.time()) / 86400 <= 2 for _, expiry in samples)
        return [labels["file"] for labels, _ in samples]

    daemon = phased(config=config(first, second, first))
    assert files() == [str(first.cert), str(second.cert)]
    write_file(phased.config, config(second))
    assert daemon.phasectl("reload").returncode == 0
    assert files() == [str(second.cert)]


def test_a_reload_cannot_leave_https_without_a_certificate(phased, certificate):
    files = f"tls-cert = {certificate.cert}\ntls-key = {certificate.key}"
    daemon = phased(config=f"listen-tls = {HOST}:0\n{files}")
    write_file(phased.config, "")
    assert "needs tls-cert" in daemon.phasectl("reload").stderr
    assert daemon.get("/missing", tls=True).status == 404


def test_fifty_reloads_under_load(phased, root, certificate, writable):
    write_file(root / "a", "a" * 1000)
    log = writable / "log"
    daemon = phased("--workers", 3, "--access-log", log, config="", tls=certificate)

    with (
        Wrk(daemon.url("/a"), seconds=120, connections=8) as plain,
        Wrk(daemon.url("/a", tls=True), seconds=120, connections=8) as secure,
    ):
        wait_until(lambda: daemon.metrics().sum("phased_http_connections") >= 16)
        for number in range(50):
            write_file(phased.config, f"header = X-Version: {number}")
            assert daemon.admin("/reload", body="").status == 200
            assert daemon.get("/a", tls=True).headers["X-Version"] == str(number)
        loads = [plain.stop(), secure.stop()]
    daemon.stop()
    for load in loads:
        load.assert_clean()
    assert log.read_bytes().count(b"\n") >= sum(load.requests for load in loads)


def test_reloads_at_once_are_all_answered(phased):
    daemon = phased()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: daemon.admin("/reload", body="").status, range(40))) == {200}


def test_a_web_page_cannot_reload(phased):
    assert phased().admin("/reload", {"Origin": "https://a.example"}, body="").status == 403


def test_reload_by_pid_spares_other_programs():
    with Process(["sleep", "60"]) as other:
        assert "is not phased" in phasectl("reload", "--pid", other.pid).stderr
        other.stop(-signal.SIGTERM)
    for flags in (["-p", "0"], ["-t", "soon"], ["-p", "0", "-a", "x"], ["now"], ["--now"]):
        assert phasectl("reload", *flags).returncode == 2


def test_sigusr1_reopens_the_log(phased, writable):
    log = writable / "log"
    daemon = phased("--access-log", log)
    log.rename(writable / "old")
    daemon.signal(signal.SIGUSR1)
    wait_until(log.exists)
    daemon.get("/after")
    wait_until(lambda: "/after" in log.read_text())


def test_a_stop_fails_readyz_and_serves_through_the_delay(phased):
    daemon = phased("--stop-delay", "1h")
    assert daemon.admin("/readyz").status == 200
    daemon.signal(signal.SIGTERM)
    daemon.wait_for_log("stopping")
    assert daemon.admin("/readyz").status == 503
    assert daemon.get("/missing").status == 404
    assert "stopping" in daemon.phasectl("reload").stderr
    assert "stopping" in phasectl("reload", "--pid", daemon.pid).stderr
    daemon.signal(signal.SIGINT)
    assert daemon.wait() == 0
    assert "a second signal" in daemon.log


def test_a_stop_closes_idle_connections_and_lets_downloads_finish(phased, root):
    daemon = phased("--workers", 2, "--stop-delay", "200ms", "--stop-timeout", "1h")
    with daemon.connect() as idle, start_download(daemon, root) as download:
        idle.get("/missing")
        began = time.monotonic()
        daemon.signal(signal.SIGTERM)
        assert idle.read_to_end() == b""
        assert time.monotonic() - began >= 0.2
        wait_until(lambda: refuses(daemon.port))
        assert len(download.read_to_end()) == BIG
    assert daemon.wait() == 0
    assert daemon.log.endswith("stopped\n")


@pytest.mark.parametrize("stuck", [0, 2])
def test_a_stuck_worker_does_not_hold_up_the_drain_of_the_others(phased, stuck):
    daemon = phased("--workers", 3, "--stop-timeout", "1h")

    def open_on(*workers):
        metrics = daemon.metrics()
        return sum(metrics.sum("phased_http_connections", worker=each) for each in workers)

    others = {0, 1, 2} - {stuck}
    with ExitStack() as stack:
        wait_until(lambda: stack.enter_context(daemon.connect()).get("/") and open_on(*others))
        with frozen(daemon.worker_task(stuck)):
            daemon.signal(signal.SIGTERM)
            wait_until(lambda: open_on(*others) == 0, "the other workers to drain")
            if stuck == 2:  # the first two accept, and the socket stays open while one of them may
                wait_until(lambda: refuses(daemon.port))
    assert daemon.wait() == 0
    assert daemon.log.endswith("stopped\n")


def test_a_stop_cuts_downloads_at_the_deadline(phased, root, writable):
    daemon = phased("--stop-timeout", "200ms", "--access-log", writable / "log")
    with start_download(daemon, root) as download:
        daemon.stop()
        assert len(download.read_to_end()) < BIG
    assert "closing 1 connection" in daemon.log
    assert "/big" in (writable / "log").read_text()


def test_a_reload_that_hangs_holds_up_neither_clients_nor_the_stop(phased):
    daemon = phased("--stop-timeout", "100ms", config="")
    with hang_a_reload(phased, daemon):
        assert daemon.get("/missing").status == 404
        assert "did not answer" in phasectl("reload", "-p", daemon.pid, "-t", "100ms").stderr
        daemon.stop()
    assert "still hangs" in daemon.log


def test_a_stop_meets_its_deadline_with_a_pool_thread_hung(phased, root, mounts):
    mount = mounts.slow(root / "remote")
    daemon = phased("--stop-timeout", "100ms", prefix=mounts.enter)
    with test_mounts.hung(mount), test_mounts.ask(daemon, "/remote/a.bin") as waiting:
        wait_until(lambda: daemon.metrics().sum("phased_http_received_bytes_total"))
        daemon.stop()
        assert waiting.read_to_end() == b""
    assert "still hangs" in daemon.log


def events(state):
    answer = phasectl("why", "--since", "10m", "--json", "--state-dir", state)
    assert answer.returncode == 0, answer.stderr
    return [each["event"] for each in json.loads(answer.stdout)["events"]]


@pytest.mark.parametrize("named_by", ["flag", "systemd"])
def test_the_history_has_starts_reloads_and_stops(phased, folder, named_by):
    """Started as root, it must make the folder before it changes user."""
    state = folder / "state"
    if named_by == "flag":
        daemon = phased("--state-dir", state, env={"STATE_DIRECTORY": "/no/such"})
    else:
        daemon = phased(env={"STATE_DIRECTORY": f"{state}:/no/such"})
    assert daemon.phasectl("reload").returncode == 0
    daemon.stop()
    assert state.stat().st_mode & 0o777 == 0o700
    assert events(state) == ["start", "reload", "stop"]


def test_a_stop_that_is_cut_short_is_no_crash(phased, folder):
    flags = ["--state-dir", folder / "state", "--stop-delay", "1h"]
    for _ in range(2):
        daemon = phased(*flags)
        daemon.signal(signal.SIGTERM)
        daemon.wait_for_log("stopping")
        daemon.stop()
    assert events(folder / "state") == ["start", "stop"] * 2


def test_a_state_folder_on_a_hung_mount_does_not_hold_up_the_start(phased, folder, mounts):
    with test_mounts.hung(mounts.slow(folder / "remote")):
        daemon = phased("--state-dir", folder / "remote/state", prefix=mounts.enter)
        assert daemon.get("/missing").status == 404
