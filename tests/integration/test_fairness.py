"""When connections, descriptors or memory run short, the address that holds most gives way."""

import os
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

from harness import HOST, is_sanitized, wait_until, write_file
from http2_client import WINDOW_MAX, request_fields
from traffic import Client, request_text, slow_reader, wait_until_nothing_moves

GREEDY, MODEST = "127.0.0.2", "127.0.0.3"
BIG = 2**30
measures_memory = pytest.mark.skipif(is_sanitized(), reason="a sanitizer keeps freed memory")


@pytest.fixture
def start(phased, root, certificate):
    write_file(root / "small", "small")
    os.truncate(write_file(root / "big", ""), BIG)

    def started(*flags, **options):
        return phased("--workers", 1, "--stop-timeout", 0, *flags, tls=certificate, **options)

    return started


@pytest.fixture
def hold():
    """hold(client) keeps it open until the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


def coming_from(address):
    connect = partial(socket.create_connection, source_address=(address, 0))
    return mock.patch("socket.create_connection", connect)


def hits(daemon, limit):
    return daemon.metrics().sum("phased_http_limit_hits_total", limit=limit)


def connections(daemon):
    return daemon.metrics().sum("phased_http_connections")


def is_served(connection):
    try:
        connection.send(request_text("/small"))
        return connection.input.peek(1) != b"" and connection.read_response().text == "small"
    except ConnectionError:
        return False


def connect(daemon, address, before=""):
    with coming_from(address):
        connection = daemon.connect()
    connection.send(before)
    return connection


def download(daemon, address, before=""):
    connection = connect(daemon, address, before)
    connection.send(request_text("/big"))
    assert connection.read_head().status == 200
    return connection


@contextmanager
def moving(downloads):
    """Keeps each download going, slowly. Yields those that have been cut."""
    done, cut = threading.Event(), set()

    def read():
        while not done.wait(0.02):
            for connection in set(downloads) - cut:
                with suppress(ConnectionError):
                    if connection.input.read(65536):
                        continue
                cut.add(connection)

    thread = threading.Thread(target=read)
    thread.start()
    try:
        yield cut
    finally:
        done.set()
        thread.join()


def test_an_address_that_fills_the_server_with_downloads_gives_way(start, hold):
    daemon = start("--max-connections", 8)
    downloads = [hold(download(daemon, GREEDY)) for _ in range(8)]  # no cap while there is room
    with moving(downloads) as cut:
        modest = [hold(connect(daemon, MODEST)) for _ in range(3)]
        assert all(is_served(connection) for connection in modest)
        wait_until(lambda: len(cut) == 3)
    assert hits(daemon, "connections") == 3


def test_the_address_that_holds_most_is_refused_and_takes_nothing_from_others(start, hold):
    daemon = start("--max-connections", 6)
    idle = hold(connect(daemon, MODEST))
    assert is_served(idle)
    with moving([hold(download(daemon, GREEDY)) for _ in range(5)]) as cut:
        for _ in range(36):
            with connect(daemon, GREEDY) as refused:
                assert not is_served(refused)
        assert is_served(idle)
        assert not cut
    assert hits(daemon, "connections") == 36


def test_stuck_downloads_are_found_behind_moving_ones(start, hold):
    daemon = start("--max-connections", 50)
    with moving([hold(download(daemon, GREEDY)) for _ in range(4)]) as cut:
        for _ in range(46):
            hold(download(daemon, GREEDY))
        wait_until(lambda: is_served(hold(connect(daemon, GREEDY))))
        assert not cut


def test_the_proxy_address_counts_and_a_slash_64_is_one_address(start, hold):
    def header(address):
        return f"PROXY TCP6 {address} ::1 1 1\r\n"

    daemon = start("--max-connections", 6, "--listen", f"{HOST}:0 proxy-protocol")
    others = [hold(download(daemon, MODEST, header(f"2001:db8:0:{n}::1"))) for n in (1, 2)]
    greedy = [hold(download(daemon, MODEST, header(f"2001:db8::{n}:1"))) for n in range(4)]
    with moving(others + greedy) as cut:
        assert is_served(hold(connect(daemon, MODEST, header("2001:db8:0:3::1"))))
        wait_until(lambda: cut)
        assert cut < set(greedy)


def test_a_burst_through_a_balancer_takes_the_place_of_idle_clients(start, hold):
    def behind_balancer(number):
        return hold(connect(daemon, MODEST, f"PROXY TCP4 192.0.2.{number} 192.0.2.200 1 1\r\n"))

    daemon = start("--max-connections", 8, "--listen", f"{HOST}:0 proxy-protocol")
    assert all(is_served(behind_balancer(number)) for number in range(8))
    with daemon.frozen():  # so that all are accepted before any header is read
        burst = [behind_balancer(number) for number in range(10, 16)]
    assert all(is_served(connection) for connection in burst)


def make_files(root, count, size):
    paths = [f"/file-{number}" for number in range(count)]
    for path in paths:
        os.truncate(write_file(root / path[1:], ""), size)
    return paths


def test_an_address_that_holds_the_descriptors_gives_way(start, hold, root):
    daemon = start(prefix=["prlimit", "--nofile=1024"])
    paths = make_files(root, 1200, 64 * 2**20)
    with coming_from(GREEDY):
        for lot in range(11):
            with suppress(OSError):  # the last may be refused
                hold(slow_reader(daemon, "h2", paths[100 * lot : 100 * lot + 100], window=1))
    wait_until_nothing_moves(daemon)
    assert hits(daemon, "descriptors") + hits(daemon, "connections") > 0
    with coming_from(MODEST):
        modest = hold(Client(daemon, "h2", window=1))
    link = modest.link
    numbers = [link.new_stream() for _ in range(100)]
    asked = zip(numbers, paths[-100:], strict=True)
    link.send(b"".join(link.headers(number, request_fields(path)) for number, path in asked))
    streams = [link.streams[number] for number in numbers]
    modest.link.wait(lambda: all(stream.status for stream in streams))
    assert {stream.status for stream in streams} == {200}
    assert connections(daemon) >= 6  # each that was closed made room for many files


def private_mib(daemon):
    with open(f"/proc/{daemon.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("RssAnon")) / 1024


STALLED = [("http", 1, 0), ("tls", 1, 0), ("h2", 16, 1), ("h2", 16, WINDOW_MAX)]


def check_clients_that_stop_reading(daemon, root, count, protocol, streams, window):
    """A thousand may hold 100 MiB. `make check-overload` has that many."""
    paths = make_files(root, count * 3 // 10, 5 * 2**20)
    before = private_mib(daemon)
    with ExitStack() as stack:
        for number in range(count):
            some = (paths * 2)[number % len(paths) :][:streams]
            stack.enter_context(slow_reader(daemon, protocol, some, window))
        wait_until_nothing_moves(daemon)
        most = 4 + 96 * count / 1000  # some of it is shared among the clients
        wait_until(lambda: private_mib(daemon) - before < most, f"less than {most} MiB")
        print(
            f"{count} clients, {protocol}, window {window}: {private_mib(daemon) - before:.0f} MiB"
        )
        assert connections(daemon) == count
    wait_until(lambda: connections(daemon) == 0)
    if "jemalloc" in Path(f"/proc/{daemon.pid}/maps").read_text():
        wait_until(lambda: private_mib(daemon) - before < 8, "the memory to be given back")


@measures_memory
@pytest.mark.parametrize("kind", STALLED, ids=str)
def test_clients_that_stop_reading_hold_little(start, root, kind):
    check_clients_that_stop_reading(start("--cache-size", "1M"), root, 200, *kind)


def test_an_address_that_holds_the_memory_gives_way(start, hold):
    """Each stream keeps a head of 30 KB, so each of these connections holds 3 MB."""
    daemon = start()

    def hoard(address, streams):
        with coming_from(address):
            client = hold(Client(daemon, "h2", window=0))
        client.ask([("/big", [("cookie", "c" * 30_000)])] * streams)
        return client

    modest = hoard(MODEST, 100)
    for _ in range(6):
        hoard(GREEDY, 50)
    wait_until_nothing_moves(daemon)
    assert hits(daemon, "memory") == 0
    for _ in range(24):
        hoard(GREEDY, 50)
    wait_until(lambda: connections(daemon) <= 22)
    modest.link.sync()
    assert hits(daemon, "memory") >= 9


# After its first use, each of these is one byte on the wire.
LARGE_HEAD = [("cookie", "c" * 3000)] * 10


def test_requests_that_come_after_the_socket_is_full_are_counted(start, hold):
    daemon = start()
    clients = [hold(slow_reader(daemon, "h2", ["/big"])) for _ in range(16)]
    wait_until_nothing_moves(daemon)
    for client in clients:
        client.ask([("/big", LARGE_HEAD)] * 99)
    wait_until(lambda: hits(daemon, "memory") > 0)


def test_other_requests_do_not_excuse_those_that_never_end(start, hold):
    daemon = start()
    links = [hold(Client(daemon, "h2")).link for _ in range(16)]

    def keep_busy():
        for link in links:
            with suppress(OSError):
                link.start("/small")

    for link in links:
        for _ in range(90):
            link.start("/small", "POST", LARGE_HEAD, end=False)
        keep_busy()
    wait_until(lambda: keep_busy() or hits(daemon, "memory") > 0)


def test_memory_is_found_between_an_addresses_downloads_and_idle_connections(start, hold):
    daemon = start("--header-timeout", "10m")
    hoarders = [hold(Client(daemon, "h2", window=0)) for _ in range(16)]
    others = [hold(daemon.connect()) for _ in range(140)]
    for client in hoarders:
        client.ask([("/big", LARGE_HEAD)] * 99)
    for client in hoarders:
        with suppress(OSError, AssertionError):  # on a slow machine, it has been closed already
            client.link.sync()
    for connection in others[:70]:
        connection.send(request_text("/big"))
    wait_until(lambda: hits(daemon, "memory") > 0)
