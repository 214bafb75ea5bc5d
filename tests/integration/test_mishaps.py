"""Clients that vanish, faults that last, a forbidden io_uring and a wall clock that jumps."""

import errno
import os
import signal
import ssl
import time
from contextlib import ExitStack
from email.utils import parsedate_to_datetime
from pathlib import Path

import pytest

from fetchers import let_changes_show, let_stamps_settle
from harness import HOST, Connection, tls_client, wait_until, write_file
from http2_client import Error, Frame, frame, word
from injector import HANG, Injector, descriptors, wait_until_at_rest
from traffic import PROTOCOLS, Client, Site, Traffic, request_text, reset

YEAR = 365 * 24 * 3600


@pytest.fixture
def injector(folder):
    return Injector(folder)


@pytest.fixture
def start(phased, root, writable, certificate, injector):
    write_file(root / "small", "small")
    os.truncate(write_file(root / "big", ""), 64 * 2**20)

    def start(*flags):
        flags = ("--workers", 1, "--access-log", writable / "log", *flags)
        daemon = phased(*flags, tls=certificate, env=injector.env)
        daemon.wait_for_log("admin on")
        return daemon

    return start


def client_hello():
    output = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        tls_client().wrap_bio(ssl.MemoryBIO(), output, server_hostname=HOST).do_handshake()
    return output.read()


def test_clients_reset_at_every_stage(start):
    daemon = start()
    at_rest = len(descriptors(daemon))
    upload = (
        "POST /small HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n"
    )
    pipeline = (upload + request_text("/small") + request_text("/big")).encode()
    hello = client_hello()
    starts = [(daemon.port, pipeline[:length]) for length in range(len(pipeline) + 1)]
    starts += [(daemon.tls_port, hello[:length]) for length in (0, 1, 5, 99, len(hello))]
    starts += [(daemon.admin_port, request_text(path)) for path in ("/metrics", "/trace")]
    for port, sent in starts:
        for lets_it_read in False, True:
            with Connection(port) as connection:
                connection.send(sent)
                if lets_it_read:
                    assert daemon.get("/small").text == "small"
                reset(connection.socket)
    for protocol in PROTOCOLS:
        for taken in 0, 1, 100_000, 5_000_000:
            with Client(daemon, protocol) as client:
                client.ask([("/big", []), ("/small", []), ("/big", [])])
                client.link.input.read(taken)
                reset(client.link.socket)
    wait_until_at_rest(daemon, at_rest)


@pytest.mark.parametrize("path", ["/small", "/big"])
def test_clients_reset_with_their_pool_jobs_running_or_queued(start, injector, path):
    daemon = start("--pool-threads", 2)
    at_rest = len(descriptors(daemon))
    with Client(daemon, "h2") as stayer:
        with injector.failing("pread sendfile", HANG):
            with ExitStack() as stack:
                for protocol in PROTOCOLS * 2:
                    client = stack.enter_context(Client(daemon, protocol))
                    client.ask([(path, [])])
                    reset(client.link.socket)
                cancelled, *kept = stayer.ask([(path, []), ("/small", [])])
                wait_until(lambda: daemon.metrics().sum("phased_cache_lookups_total") == 8)
                wait_until(lambda: injector.struck)
                stayer.link.send(frame(Frame.RST_STREAM, cancelled, word(Error.CANCEL)))
            wait_until(lambda: daemon.metrics().sum("phased_http_connections") == 1)
        assert list(stayer.answers(kept)) == [(200, b"small")]
    wait_until_at_rest(daemon, at_rest)


@pytest.mark.parametrize(
    ("calls", "error"),
    [("accept", errno.EMFILE), ("accept", errno.ENOMEM), ("malloc", errno.ENOMEM)]
    + [("watch", errno.ENOSPC), ("write", errno.ENOSPC), ("thread", errno.EAGAIN)],
)
def test_a_lasting_fault_is_not_retried_in_a_spin_and_does_not_prevent_a_stop(
    start, injector, calls, error
):
    daemon = start("--stop-timeout", "100ms")
    with injector.failing(calls, error), daemon.connect() as connection:
        began = time.monotonic()
        connection.send(request_text("/absent") + request_text("/big"))
        wait_until(lambda: injector.struck)
        time.sleep(0.2)
        assert injector.control.seen < 200 * (time.monotonic() - began)
        daemon.stop()


@pytest.mark.parametrize("protocol", ["tls", "h2"])
def test_a_record_that_openssl_has_no_memory_for_ends_the_connection(start, injector, protocol):
    with Client(start(), protocol) as client:
        assert client.get("/small") == (200, b"small")
        is_closed = pytest.raises((ConnectionError, ssl.SSLError))
        with injector.failing("openssl", errno.ENOMEM, count=1), is_closed:
            client.get("/small")


@pytest.mark.parametrize("forbidden", [True, False])
def test_mixed_load_with_and_without_io_uring(start, injector, folder, forbidden):
    injector.control.refuses_ring = forbidden
    daemon = start("--root", (site := Site(folder)).link)
    with ExitStack() as stack:  # these are ready in one turn, which is what a batch needs
        clients = [stack.enter_context(Client(daemon, "http")) for _ in range(8)]
        daemon.signal(signal.SIGSTOP)
        asked = [client.ask([("/absent", [])]) for client in clients]
        daemon.signal(signal.SIGCONT)
        assert all(next(c.answers(a))[0] == 404 for c, a in zip(clients, asked, strict=True))
    with Traffic(daemon, site, clients=3, pause=0.2) as traffic:
        wait_until(lambda: traffic.failures or all(traffic.counts[p] > 100 for p in PROTOCOLS))
    if forbidden:
        assert "io_uring" not in Path(f"/proc/{daemon.pid}/maps").read_text()


@pytest.mark.parametrize("jump", [YEAR, -YEAR])
def test_a_jump_of_the_wall_clock_changes_only_the_dates(start, injector, root, jump):
    daemon = start("--idle-timeout", "1h")
    let_stamps_settle()
    with ExitStack() as stack:
        clients = [stack.enter_context(Client(daemon, protocol)) for protocol in PROTOCOLS]
        assert all(client.get("/small") == (200, b"small") for client in clients)
        began = time.time()
        for shift, content in (jump, b"later"), (0, b"again"):
            injector.control.clock_shift = shift
            write_file(root / "small", content)
            let_changes_show()
            assert all(client.get("/small") == (200, content) for client in clients)
            date = parsedate_to_datetime(daemon.get("/small").headers["Date"]).timestamp()
            assert began - 2 < date - shift <= time.time()
            stats = daemon.admin("/stats").json()
            assert 0 < stats["uptime_seconds"] < 600
            assert stats["total"]["requests"]["duration_ms"]["max"] < 600_000
    assert daemon.metrics().sum("phased_http_limit_hits_total") == 0
