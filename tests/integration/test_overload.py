"""Each limit holds, is counted, and leaves other clients and the admin listener served."""

import os
import socket
from contextlib import ExitStack

import pytest

from harness import is_sanitized, wait_until, write_file
from http2_client import WINDOW_MAX
from injector import HANG, Injector
from traffic import PROTOCOLS, Client, request_text, slow_reader, wait_until_nothing_moves

BIG = 64 * 2**20  # more than the kernel's buffers take
measures_memory = pytest.mark.skipif(is_sanitized(), reason="a sanitizer keeps freed memory")


@pytest.fixture
def start(phased, root, certificate):
    write_file(root / "small", "small")
    os.truncate(write_file(root / "big", ""), BIG)
    return lambda *flags, **options: phased("--workers", 1, *flags, tls=certificate, **options)


@pytest.fixture
def hold():
    """hold(client) keeps it open until the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


def hits(daemon, limit):
    return daemon.metrics().sum("phased_http_limit_hits_total", limit=limit)


def is_served(client):
    try:
        return client.get("/small") == (200, b"small")
    except ConnectionError:
        return False


def gets_in(daemon):
    with Client(daemon, "http") as client:
        return is_served(client)


def test_the_longest_idle_connection_makes_room(start, hold):
    daemon = start("--max-connections", 3)
    clients = [hold(Client(daemon, protocol)) for protocol in PROTOCOLS]
    for index in 0, 1, 2, 0:
        assert is_served(clients[index])
    for count, index in enumerate([1, 2, 0], 1):
        assert is_served(hold(Client(daemon, "http")))
        clients[index].link.input.read()  # to its end
        assert hits(daemon, "connections") == count
    assert daemon.metrics().sum("phased_http_connections") == 3


@pytest.mark.parametrize("protocol", ["http", "h2"])
def test_a_reader_that_has_stopped_makes_room(start, hold, protocol):
    daemon = start("--max-connections", 1)
    hold(slow_reader(daemon, protocol, ["/big"], window=0))
    wait_until_nothing_moves(daemon)
    wait_until(lambda: gets_in(daemon))


def test_with_every_connection_at_work_a_new_one_is_refused(start, hold, folder):
    injector = Injector(folder)
    daemon = start("--max-connections", 2, env=injector.env)
    with injector.failing("pread", HANG):
        clients = [hold(Client(daemon, "http")) for _ in range(2)]
        asked = [client.ask([("/small", [])]) for client in clients]
        wait_until(lambda: daemon.metrics().sum("phased_cache_lookups_total") == 2)
        assert hold(daemon.connect()).read_to_end() == b""
        assert hits(daemon, "connections") == 1
    for client, requests in zip(clients, asked, strict=True):
        assert list(client.answers(requests)) == [(200, b"small")]


@pytest.mark.parametrize("protocol", ["http", "tls"])
def test_idle_and_send_timeouts(start, hold, protocol):
    daemon = start("--idle-timeout", "1s", "--send-timeout", "1s")
    idle = hold(Client(daemon, protocol))
    assert is_served(idle)
    stuck = hold(slow_reader(daemon, protocol, ["/big"]))
    assert idle.link.read_to_end() == b""
    wait_until(lambda: daemon.metrics().sum("phased_http_connections") == 0)
    assert (hits(daemon, "idle_timeout"), hits(daemon, "send_timeout")) == (1, 1)
    with pytest.raises(OSError):
        stuck.link.read_response()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_response_that_has_not_begun_in_time_is_a_503(start, hold, folder, protocol):
    injector = Injector(folder)
    daemon = start("--send-timeout", "1s", env=injector.env)
    client = hold(Client(daemon, protocol))
    with injector.failing("pread", HANG):
        assert client.get("/small")[0] == 503
        assert hits(daemon, "send_timeout") == 1
    assert is_served(client)  # and not by the late answer to the first request
    assert client.get("/absent")[0] == 404


@pytest.mark.parametrize("protocol", ["http", "tls"])
def test_a_pipeline_waits_for_its_output_to_leave(start, hold, root, protocol):
    write_file(root / "page", bytes(50_000))
    daemon = start("--max-output", "64K")
    client = hold(Client(daemon, protocol))
    asked = client.ask([("/page", [])] * 400)
    wait_until_nothing_moves(daemon)
    assert hits(daemon, "output") > 0
    assert daemon.metrics().sum("phased_cache_lookups_total") < len(asked)
    assert all(answer == (200, bytes(50_000)) for answer in client.answers(asked))


def test_a_client_that_sends_and_never_reads_is_no_longer_read(start, hold):
    daemon = start()
    flooder = hold(daemon.connect())
    flooder.socket.settimeout(0.5)
    with pytest.raises(socket.timeout):
        flooder.send(request_text("/small") * 1_000_000)
    wait_until_nothing_moves(daemon)
    assert daemon.metrics().sum("phased_http_received_bytes_total") < 8 * 2**20
    assert daemon.get("/small").text == "small"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_kernel_is_given_little_for_a_client_that_does_not_read(start, hold, protocol):
    daemon = start()
    hold(slow_reader(daemon, protocol, ["/big"]))
    wait_until_nothing_moves(daemon)
    assert 0 < daemon.metrics().sum("phased_http_sent_bytes_total") < 512 * 1024


def growth_kib(daemon, hold, count, *reader):
    """For each slow reader, after a first lot has used up what the worker shares among them."""
    sizes = []
    for lot in range(2):
        for number in range(count):
            protocol, paths, window = reader
            hold(slow_reader(daemon, protocol, paths(lot * count + number), window))
        wait_until_nothing_moves(daemon)
        sizes.append(daemon.memory_kib())
    assert daemon.get("/small").text == "small"
    print(f"{(sizes[1] - sizes[0]) / count:.0f} KiB for each reader")
    return (sizes[1] - sizes[0]) / count


@measures_memory
@pytest.mark.parametrize(
    ("protocol", "requests", "window"),
    [("http", 100, 0), ("tls", 100, 0), ("h2", 1, WINDOW_MAX), ("h2", 100, WINDOW_MAX)]
    + [("h2", 100, 1), ("h2", 100, 20_000)],
)
def test_a_slow_reader_costs_bounded_memory(start, hold, protocol, requests, window):
    assert growth_kib(start(), hold, 8, protocol, lambda _: ["/big"] * requests, window) < 2048


@measures_memory
def test_slow_readers_do_not_keep_evicted_files_in_memory(start, hold, root):
    def paths(reader):
        for number in range(100):
            os.truncate(write_file(root / f"{reader}-{number}", ""), 250_000)
            yield f"/{reader}-{number}"

    # Kept, they would be 24,400 KiB. What malloc keeps of the pool's reads varies by megabytes.
    assert growth_kib(start("--cache-size", "1M"), hold, 6, "h2", paths, 1) < 6000


@measures_memory
def test_a_flood_of_missing_paths_does_not_grow_the_process(start, hold):
    daemon = start()
    client = hold(Client(daemon, "http"))
    sizes = []
    for lot in range(60):
        asked = client.ask([(f"/{lot}-{n}-{'x' * 200}/{n}", []) for n in range(200)])
        assert all(status == 404 for status, _ in client.answers(asked))
        sizes.append(daemon.memory_kib())
    assert sizes[-1] - sizes[19] < 1024  # those names alone come to 1,700 KiB


def test_the_admin_listener_answers_when_descriptors_are_short(start, hold, root):
    """Idle connections and downloads of distinct files want more than there are."""
    daemon = start(prefix=["prlimit", "--nofile=128"])
    paths = [f"/big-{number}" for number in range(150)]
    for path in paths:
        os.truncate(write_file(root / path[1:], ""), BIG)
    for some in paths[:75], paths[75:]:
        hold(slow_reader(daemon, "h2", some, window=0))
    wait_until_nothing_moves(daemon)
    for _ in range(10):
        hold(daemon.connect())
    assert daemon.admin("/healthz").status == 200
    wait_until(lambda: gets_in(daemon))
