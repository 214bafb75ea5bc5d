"""Idle connections in a crowd give up most of their memory, and must behave as any others do."""

import os
import random
import re
import resource
import signal
import socket
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import HOST, is_sanitized, wait_until, write_file
from traffic import request_text, reset

CROWD = 512
LARGE = os.urandom(3_000_000)

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


@pytest.fixture
def start(phased, root):
    write_file(root / "small", "small")
    write_file(root / "large", LARGE)
    return lambda *flags: phased("--workers", 1, *flags)


@pytest.fixture
def gather():
    """Opens connections that have each been served once, after `greeting(number)`."""

    def open_all(daemon, count, greeting=lambda _: ""):
        clients = [stack.enter_context(daemon.connect()) for _ in range(count)]
        wait_until(lambda: connections(daemon) >= count)
        for number, client in enumerate(clients):
            client.send(greeting(number))
            assert client.get("/small").body == b"small"
        let_them_sleep()
        return clients

    with ExitStack() as stack:
        yield open_all


def let_them_sleep():
    time.sleep(0.1)


def connections(daemon):
    return daemon.metrics().sum("phased_http_connections")


def revivals(daemon):
    return daemon.metrics().sum("phased_callback_calls_total", callback="revive connections")


def anonymous_bytes(daemon):
    totals = Path(f"/proc/{daemon.pid}/smaps_rollup").read_text()
    return int(re.search(r"Anonymous: *(\d+)", totals)[1]) * 1024


def hits(daemon, limit):
    return daemon.metrics().sum("phased_http_limit_hits_total", limit=limit)


def test_whatever_a_client_does_next_works(start, gather):
    daemon = start()
    clients = gather(daemon, CROWD + 200)
    dice = random.Random(1)
    for _ in range(4):
        dice.shuffle(clients)
        for client in clients[:100]:
            client.send(request_text("/small") * 2 + "GET /sm")
        for client in clients[:100]:
            assert [client.read_response().body for _ in range(2)] == [b"small"] * 2
        let_them_sleep()
        for client in clients[:100]:
            client.send("all HTTP/1.1\r\nHost: h\r\n\r\n")
            assert client.read_response().body == b"small"
        for client in clients[100:103]:
            assert client.get("/large").body == LARGE
        closed, broken, half_closed = (clients.pop() for _ in range(3))
        closed.close()
        reset(broken.socket)
        broken.close()
        half_closed.send(request_text("/small"))
        half_closed.socket.shutdown(socket.SHUT_WR)
        assert half_closed.read_to_end().endswith(b"small")
        wait_until(lambda: connections(daemon) == len(clients))
        let_them_sleep()
    assert revivals(daemon) > 0


def test_the_clients_address_is_kept(start, gather):
    daemon = start("--listen", f"{HOST}:0 proxy-protocol", "--access-log", "-")
    clients = gather(
        daemon, CROWD, lambda n: f"PROXY TCP4 10.0.{n // 256}.{n % 256} {HOST} 1 2\r\n"
    )
    assert clients[300].get("/small?again").status == 200
    daemon.wait_for_log(r"^10\.0\.1\.44 .*/small\?again")
    assert revivals(daemon) > 0


def test_a_stop_closes_them(start, gather):
    daemon = start()
    clients = gather(daemon, CROWD + 50)
    daemon.stop()
    assert all(client.read_to_end() == b"" for client in clients)


def test_a_reload_can_shorten_their_timeout(phased, start, gather):
    daemon = start("--config", write_file(phased.config, "idle-timeout = 60s"))
    clients = gather(daemon, CROWD + 50)
    write_file(phased.config, "idle-timeout = 50ms")
    daemon.signal(signal.SIGHUP)
    assert all(client.read_to_end() == b"" for client in clients)
    wait_until(lambda: connections(daemon) == 0)
    assert hits(daemon, "idle_timeout") == len(clients)


def test_the_longest_idle_makes_room(start, gather):
    daemon = start("--max-connections", CROWD)
    clients = gather(daemon, CROWD)
    assert clients[0].get("/small").status == 200
    assert daemon.get("/small").status == 200
    assert clients[1].read_to_end() == b""
    assert clients[0].get("/small").status == clients[2].get("/small").status == 200
    assert hits(daemon, "connections") == 1


@pytest.mark.skipif(is_sanitized(), reason="a sanitizer keeps freed memory")
def test_one_takes_under_300_bytes(start, gather):
    daemon = start()
    gather(daemon, CROWD)
    before = anonymous_bytes(daemon)
    for _ in range(20):
        gather(daemon, 150)
    assert anonymous_bytes(daemon) - before < 20 * 150 * 300
