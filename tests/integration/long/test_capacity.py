"""`make check-overload`: overload at full size, on loopback. It prints its figures."""

import os
import resource
import signal
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import test_mounts
from fetchers import let_stamps_settle
from harness import HOST, Process, is_sanitized, wait_until, write_file
from injector import descriptors
from test_fairness import STALLED, check_clients_that_stop_reading
from test_mounts import mounts, slowfs  # noqa: F401
from traffic import Client, request_text, reset

SLOW_CONNECTIONS = 5000
SLOW_PROCESSES = 10  # one alone takes minutes to open them all
SLOW_MODES = {
    "header": ["-H", "-i", 5],
    "body": ["-B", "-i", 5, "-s", 8192],
    "read": ["-X", "-k", 3, "-n", 5, "-z", 32, "-w", 512, "-y", 1024],
}
MOST_CONNECTIONS = 14_000  # max-connections = auto is just under 15,000 with 20,000 descriptors
GROWTH_MAX = 20  # for ten times the work: twice the cost of each unit, where a square gives 100

pytestmark = pytest.mark.skipif(is_sanitized(), reason="measures memory and time")


@pytest.fixture(autouse=True)
def site(root):
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    assert limit >= 20_000, "needs `ulimit -Hn` of 20000 or more"
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(limit, 2**16), limit))
    write_file(root / "small", "small")
    os.truncate(write_file(root / "big", ""), 64 * 2**20)


def cpu_seconds(daemon):
    threads = Path(f"/proc/{daemon.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def connections(daemon):
    return daemon.metrics().sum("phased_http_connections")


def seconds_to_answer(daemon):
    began = time.monotonic()
    assert daemon.get("/small").text == "small"
    return time.monotonic() - began


def kernel_tcp_mib():
    words = Path("/proc/net/sockstat").read_text().split()
    return int(words[words.index("mem") + 1]) * resource.getpagesize() // 2**20


def open_many(stack, daemon, count, request):
    address = (HOST, daemon.port)
    clients = []
    for _ in range(count):
        client = stack.enter_context(socket.create_connection(address, timeout=30))
        reset(client)  # leaves no TIME_WAIT to use the ports up
        with suppress(ConnectionError):
            client.sendall(request.encode())
        clients.append(client)
    return clients


@pytest.mark.parametrize("mode", SLOW_MODES)
def test_a_normal_client_is_answered_beside_slowhttptest(phased, mode):
    daemon = phased("--header-timeout", "10m", "--send-timeout", "10m")  # so that all stay
    limits = ["-c", SLOW_CONNECTIONS // SLOW_PROCESSES, "-r", 100, "-l", 120, "-v", 0]
    command = ["slowhttptest", *SLOW_MODES[mode], *limits, "-u", daemon.url("/big")]
    times = []
    with ExitStack() as stack:
        slow = [Process(command) for _ in range(SLOW_PROCESSES)]
        for process in slow:
            stack.callback(process.stop, -signal.SIGTERM)
        full_samples = 0
        while full_samples < 100:
            assert slow[0].process.poll() is None, f"ended with {connections(daemon)} connections"
            times.append(seconds_to_answer(daemon))
            full_samples += connections(daemon) >= SLOW_CONNECTIONS
            time.sleep(0.1)
        memory = f"{daemon.memory_kib()} KiB resident, {kernel_tcp_mib()} MiB in all TCP buffers"
    print(f"slowest of {len(times)} answers {max(times) * 1000:.0f} ms, {memory}")
    assert max(times) < 1


@pytest.mark.parametrize("path", ["/small", "/big"])
def test_a_thousand_clients_with_256_descriptors(phased, path):
    daemon = phased(prefix=["prlimit", "--nofile=256"])
    with ExitStack() as stack:
        for client in open_many(stack, daemon, 1000, request_text(path)):
            with suppress(ConnectionResetError):
                assert client.recv(12) in (b"HTTP/1.1 200", b"HTTP/1.1 503", b"")
        time.sleep(2)
        before = cpu_seconds(daemon)
        time.sleep(3)
        share = (cpu_seconds(daemon) - before) / 3
        assert daemon.admin("/healthz").status == 200
        during = seconds_to_answer(daemon)
    wait_until(lambda: connections(daemon) == 0)
    after = seconds_to_answer(daemon)
    print(f"{share:.1%} of a CPU; answered in {during * 1000:.0f} ms, then {after * 1000:.0f} ms")
    assert share < 0.02


def cost_of(daemon, work):
    """The CPU seconds and KiB that the work adds."""
    seconds_to_answer(daemon)
    cpu, memory = cpu_seconds(daemon), daemon.memory_kib()
    with ExitStack() as stack:
        work(stack)
        return cpu_seconds(daemon) - cpu, daemon.memory_kib() - memory


def hold_connections(phased, count):
    daemon = phased("--idle-timeout", "10m")

    def work(stack):
        clients = open_many(stack, daemon, count, request_text("/small"))
        assert all(client.recv(4096).endswith(b"small") for client in clients)
        assert connections(daemon) == count

    return cost_of(daemon, work)


def fetch_files(phased, count):
    for number in range(count):
        write_file(phased.root / f"{count}/{number}", str(number))
    let_stamps_settle()
    daemon = phased("--workers", 1)

    def work(stack):
        client = stack.enter_context(Client(daemon, "http"))
        for first in range(0, count, 100):
            numbers = range(first, first + 100)
            asked = client.ask([(f"/{count}/{number}", []) for number in numbers])
            assert list(client.answers(asked)) == [(200, b"%d" % number) for number in numbers]

    return cost_of(daemon, work)


def download_mib(phased, count):
    os.truncate(write_file(phased.root / f"{count}", ""), count * 2**20)
    daemon = phased("--workers", 1)

    def work(stack):
        connection = stack.enter_context(daemon.connect(tls=False))
        connection.send(request_text(f"/{count}"))
        assert connection.read_head().status == 200
        assert all(connection.input.read(2**20) == bytes(2**20) for _ in range(count))

    return cost_of(daemon, work)


@pytest.mark.parametrize(
    ("work", "most"),
    [(hold_connections, MOST_CONNECTIONS), (fetch_files, 50_000), (download_mib, 2000)],
)
def test_cost_grows_no_faster_than_the_work(phased, work, most):
    (cpu, memory), (more_cpu, more_memory) = work(phased, most // 10), work(phased, most)
    print(f"CPU {cpu:.3f} s, then {more_cpu:.3f} s; memory {memory} KiB, then {more_memory} KiB")
    assert more_cpu < GROWTH_MAX * cpu
    assert more_memory < GROWTH_MAX * max(memory, 256)


HEAD = "GET /small HTTP/1.1\r\nHost: localhost\r\n"
CHUNKED = HEAD + "Transfer-Encoding: chunked\r\n\r\n"
# The start of a request, what then repeats without end, and the status that refuses it.
ENDLESS = {
    "target": ("GET /", "a", 414),
    "field": (HEAD + "A: ", "a", 431),
    "fields": (HEAD, "A: a\r\n", 431),
    "content": (HEAD + "Content-Length: 99999999999\r\n\r\n", "a", 413),
    "chunks": (CHUNKED, "1\r\na\r\n", 413),
    "chunk extension": (CHUNKED + "1;", "a", 400),
    "trailers": (CHUNKED + "0\r\n", "A: a\r\n", 400),
}


@pytest.mark.parametrize("kind", ENDLESS)
def test_past_a_limit_the_refusal_is_quick_under_a_memory_cap(phased, kind):
    start, filler, status = ENDLESS[kind]
    daemon = phased("--workers", 1, prefix=["prlimit", f"--data={64 * 2**20}"])
    request = (start + filler * (8 * 2**20 // len(filler))).encode()
    times = []

    def work(stack):
        for _ in range(20):
            began = time.monotonic()
            connection = stack.enter_context(daemon.connect())
            connection.send(request)
            assert connection.read_response().status == status
            times.append(time.monotonic() - began)

    _, memory = cost_of(daemon, work)
    print(f"slowest of 20 refusals {max(times) * 1000:.0f} ms, {memory} KiB more")
    assert max(times) < 1 and memory < 2048
    seconds_to_answer(daemon)


def test_a_mount_that_hangs_for_good(phased, root, mounts):  # noqa: F811
    mount = mounts.slow(root / "remote")
    daemon = phased("--workers", 1, "--stop-timeout", "1s", prefix=mounts.enter)
    with test_mounts.hung(mount):
        began = time.monotonic()
        waiting = [test_mounts.ask(daemon, f"/remote/{number}.bin") for number in range(200)]
        slowest = max(seconds_to_answer(daemon) for _ in range(100))
        for answer in map(test_mounts.answer, waiting):
            assert (answer.status, answer.headers["Retry-After"]) == (503, "1")
        gave_up = time.monotonic()
        opened = len(descriptors(daemon))
        assert all(daemon.get(f"/remote/{n}.iso").status == 503 for n in range(100))
        refused = time.monotonic()
        wait_until(lambda: len(descriptors(daemon)) <= opened)
        signalled = time.monotonic()
        daemon.stop()
        stop = time.monotonic() - signalled
    print(
        f"503 after {gave_up - began:.1f} s, then in {(refused - gave_up) * 10:.1f} ms each; "
        f"other files in {slowest * 1000:.0f} ms at most; stopped in {stop:.1f} s"
    )
    assert gave_up - began < 22 and refused - gave_up < 10 and slowest < 1 and stop < 3


@pytest.mark.parametrize("kind", STALLED, ids=str)
def test_a_thousand_clients_that_stop_reading(phased, root, certificate, kind):
    daemon = phased("--workers", 2, "--stop-timeout", 0, tls=certificate)
    check_clients_that_stop_reading(daemon, root, 1000, *kind)
