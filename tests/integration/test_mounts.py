"""Mounts inside the root: slow, hung, failing and local. They live in a private namespace."""

import os
import signal
import socket
import struct
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from fetchers import fetcher, jobs, let_changes_show, let_stamps_settle, lookups
from harness import SOURCE, Process, run, wait_until, write_file
from injector import Injector

RESET_ON_CLOSE = struct.pack("ii", 1, 0)
BIN, ISO = b"s" * 2**14, b"s" * 2**20


@pytest.fixture(scope="module")
def slowfs(tmp_path_factory):
    if (
        not os.access("/dev/fuse", os.W_OK)
        or run("unshare", "--mount", "true").returncode != 0
        or run("pkg-config", "fuse3").returncode != 0
    ):
        pytest.skip("needs root, /dev/fuse and libfuse3-dev")
    program = tmp_path_factory.mktemp("slowfs") / "slowfs"
    flags = run("pkg-config", "--cflags", "--libs", "fuse3").stdout.split()
    result = run("cc", "-o", program, SOURCE / "tests/slowfs.c", *flags)
    assert result.returncode == 0, result.stderr
    return program


class Mounts:
    def __init__(self, stack, slowfs):
        self.stack = stack
        self.slowfs = slowfs
        holder = self.start("unshare", "--mount", "sh", "-c", "echo ready; exec sleep 600")
        holder.wait_for_log("ready")
        self.enter = ["nsenter", "--mount", "--target", str(holder.pid)]
        self.view = Path(f"/proc/{holder.pid}/root")

    def start(self, *command):
        process = Process(command)
        self.stack.callback(process.wait)
        self.stack.callback(process.process.kill)
        return process

    def inside(self, path):
        return self.view / path.relative_to("/")

    def slow(self, path, delay_ms=1, log=os.devnull):
        path.mkdir(parents=True, exist_ok=True)
        process = self.start(*self.enter, self.slowfs, delay_ms, path, log)
        wait_until(self.inside(path / "probe.bin").exists, "the mount")
        return process

    def in_memory(self, path):
        path.mkdir(exist_ok=True)
        assert run(*self.enter, "mount", "-t", "tmpfs", "tmpfs", path).returncode == 0


@pytest.fixture
def mounts(slowfs, phased):
    with ExitStack() as stack:
        yield Mounts(stack, slowfs)


@contextmanager
def hung(mount):
    mount.signal(signal.SIGSTOP)
    os.waitpid(mount.pid, os.WUNTRACED)
    try:
        yield
    finally:
        mount.signal(signal.SIGCONT)


def ask(daemon, path):
    connection = daemon.connect()
    connection.send(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n")
    return connection


def answer(connection):
    with connection:
        return connection.read_response()


def test_a_hung_mount_takes_nothing_else_with_it(phased, root, mounts):
    mount = mounts.slow(root / "data/hung")
    mounts.slow(root / "data/healthy")
    write_file(root / "data/new/cold", "cold")
    (root / "absolute").symlink_to(write_file(root / "hot", "hot"))
    (root / "link.bin").symlink_to("data/hung/a.bin")
    daemon = phased("--workers", 1, "--pool-threads", 4, prefix=mounts.enter)
    known = {"/data/hung/a.bin": BIN, "/data/hung/a.iso": ISO, "/link.bin": BIN}
    for path, content in [*known.items(), ("/hot", b"hot")] * 2:
        assert daemon.get(path).body == content
    # A close that was caught by the hang would take the last of so few threads.
    wait_until(lambda: daemon.metrics().sum("phased_pool_running_jobs") == 0, "the closes")
    with hung(mount):
        let_changes_show()
        del known["/link.bin"]
        wanted = {**known, **{f"/data/hung/{number}.bin": BIN for number in range(20)}}
        waiting = [ask(daemon, path) for path in wanted]
        ask(daemon, "/data/hung/abandoned.bin").close()
        for _ in range(3):
            for path in ("/hot", "/absolute", "/data/new/cold", "/data/healthy/a.iso"):
                assert daemon.get(path).status == 200, path
            assert daemon.get("/data/absent").status == 404
            let_changes_show()
    assert [answer(connection).body for connection in waiting] == list(wanted.values())


def test_a_local_root_is_served_after_a_reload_while_mounts_hang(phased, root, mounts):
    """A worker then has to find out again that the root is local."""
    mount = mounts.slow(root / "hung")
    write_file(root / "file", "local")
    daemon = phased("--workers", 1, "--pool-threads", 2, prefix=mounts.enter)
    with hung(mount):
        waiting = ask(daemon, "/hung/a.bin")
        wait_until(lambda: jobs(daemon, "file load"))
        assert daemon.admin("/reload", body="").status == 200
        assert daemon.get("/file").text == "local"
    assert answer(waiting).body == BIN


def test_a_hung_root_takes_no_other_site_with_it(phased, root, folder, mounts):
    mount = mounts.slow(folder / "remote")
    write_file(root / "file", "local")
    config = f"[site localhost]\nroot = {folder}/remote\n"
    daemon = phased("--workers", 1, "--pool-threads", 4, config=config, prefix=mounts.enter)
    assert daemon.get("/a.iso").body == ISO
    with hung(mount):
        let_changes_show()
        waiting = [ask(daemon, f"/{name}.iso") for name in "abcdefgh"]
        assert daemon.get("/file", {"Host": "other"}).text == "local"
        daemon.signal(signal.SIGHUP)  # the loads in flight then belong to the old sites
    assert all(answer(connection).body == ISO for connection in waiting)


def test_a_root_that_moves_to_a_hung_mount_takes_no_other_site_with_it(
    phased, root, folder, mounts
):
    mount = mounts.slow(folder / "remote")
    write_file(folder / "local/a.bin", "before")
    write_file(root / "cold/file", "local")
    (folder / "current").symlink_to("local")
    config = f"[site localhost]\nroot = {folder}/current\n"
    daemon = phased("--workers", 1, "--pool-threads", 4, config=config, prefix=mounts.enter)
    assert daemon.get("/a.bin").text == "before"
    assert daemon.get("/absent", {"Host": "other"}).status == 404
    with hung(mount):
        (folder / "next").symlink_to("remote")
        (folder / "next").replace(folder / "current")
        let_changes_show()
        waiting = [ask(daemon, f"/{name}.bin") for name in "abcdefgh"]
        assert daemon.get("/cold/file", {"Host": "other"}).text == "local"
    assert all(answer(connection).body == BIN for connection in waiting)


def test_a_full_queue_refuses_only_what_needs_that_disk(phased, root, mounts):
    mount = mounts.slow(root / "slow")
    write_file(root / "hot", "hot")
    daemon = phased("--workers", 1, "--pool-threads", 2, "--max-pool-queue", 3, prefix=mounts.enter)
    assert daemon.get("/hot").text == "hot"
    with hung(mount):
        waiting = []
        for number in range(4):  # one runs, and three wait
            waiting.append(ask(daemon, f"/slow/{number}.bin"))
            wait_until(lambda done=number + 2: jobs(daemon, "file load") >= done)
        refused = daemon.get("/slow/refused.bin")
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        let_changes_show()
        assert daemon.get("/hot").text == "hot"
    assert all(answer(connection).body == BIN for connection in waiting)
    assert daemon.metrics().sum("phased_file_failures_total", reason="pool_queue") == 1
    assert daemon.get("/slow/refused.bin").body == BIN


def test_a_long_queue_is_no_hang_while_it_moves(phased, root, folder, mounts):
    mounts.slow(root / "slow", delay_ms=20)
    injector = Injector(folder)
    daemon = phased("--workers", 1, "--pool-threads", 2, prefix=mounts.enter, env=injector.env)
    waiting = [ask(daemon, f"/slow/{number}.bin") for number in range(12)]
    for connection in waiting:
        assert answer(connection).body == BIN
        injector.control.uptime_shift += 3
        assert daemon.get("/absent").status == 404  # wakes the loop


def test_requests_for_one_cold_file_share_a_load(phased, root, mounts):
    mount = mounts.slow(root / "slow")
    daemon = phased("--workers", 1, prefix=mounts.enter)
    with hung(mount):
        waiting = [ask(daemon, "/slow/a.bin") for _ in range(20)]
        wait_until(lambda: lookups(daemon, "shared") == 19)
        assert lookups(daemon, "pool") == 1
    assert all(answer(connection).body == BIN for connection in waiting)
    assert lookups(daemon, "pool") <= 2  # those who came over 45 ms late look once more


def round_trips(daemon, log, path):
    """By kind, those that a client waits for. The mount lists each before it answers."""
    log.write_text("")
    assert daemon.get(path, {"Accept-Encoding": "gzip"}).status == 200
    name = path.rpartition("/")[2]
    trips = [line.split() for line in log.read_text().splitlines()]
    kinds = ("sibling" if subject.startswith(f"/{name}.") else kind for kind, subject in trips)
    return Counter(kind for kind in kinds if kind != "close")


@pytest.mark.parametrize("is_root", [False, True])
def test_a_cold_file_takes_few_round_trips(phased, root, folder, mounts, is_root):
    log = folder / "round-trips"
    mounts.slow(root / "slow", log=log)
    flags, prefix = (["--root", root / "slow"], "") if is_root else ([], "/slow")
    daemon = phased("--workers", 1, *flags, prefix=mounts.enter)
    for name in ("first.css", "second.css"):
        assert daemon.get(f"{prefix}/{name}").status == 200
    # The kernel asks again for what it has known for a second, so the best of a few counts.
    for suffix, stats, reads in [("bin", 2, 1), ("css", 2, 1), ("iso", 3, 9)]:
        tries = [round_trips(daemon, log, f"{prefix}/{number}.{suffix}") for number in range(5)]
        best = min(tries, key=lambda trips: sum(trips.values()))
        assert best.pop("read") <= reads and best == {"stat": stats, "open": 1}, suffix


def test_remote_siblings_are_sought_where_they_may_pay(phased, root, folder, mounts):
    log = folder / "round-trips"
    mounts.slow(root / "slow", log=log)
    config = f"[site plain]\nroot = {root}\ncompress = off\n"
    daemon = phased("--workers", 1, config=config, prefix=mounts.enter)
    assert round_trips(daemon, log, "/slow/first.css")["sibling"]
    assert not round_trips(daemon, log, "/slow/packed.css")["sibling"]
    assert daemon.get("/slow/uncompressed.css", {"Host": "plain"}).status == 200
    assert "stat /uncompressed.css.br" in log.read_text()
    let_changes_show()
    assert round_trips(daemon, log, "/slow/packed.css")["sibling"]  # a second request finds one
    assert round_trips(daemon, log, "/slow/new.css")["sibling"]
    assert not round_trips(daemon, log, "/slow/new.bin")["sibling"]


def test_a_failing_disk_gives_500_or_a_close(phased, root, mounts):
    mounts.slow(root / "slow")
    daemon = phased(prefix=mounts.enter)
    assert daemon.get("/slow/bad.bin").status == 500
    daemon.wait_for_log("slow/bad.bin: Input/output error")
    with fetcher(daemon) as fetch:
        assert fetch.begin("/slow/bad.iso").status == 200
        assert fetch.finish() == b""


def test_a_server_that_opens_a_file_but_denies_the_read_costs_no_descriptor(phased, root, mounts):
    mounts.slow(root / "slow")
    daemon = phased(prefix=mounts.enter)
    before = daemon.open_files()
    for number in range(40):
        assert daemon.get(f"/slow/denied-{number}.bin").status == 403
    wait_until(lambda: daemon.open_files() < before + 20, "the files to be closed")


def test_a_local_mount_shows_at_once_and_then_needs_no_pool(phased, root, mounts):
    write_file(root / "memory/file", "under")
    daemon = phased("--workers", 1, prefix=mounts.enter)
    let_stamps_settle()
    assert daemon.get("/memory/file").text == daemon.get("/memory/file").text == "under"
    mounts.in_memory(root / "memory")
    write_file(mounts.inside(root / "memory/file"), "over")
    write_file(mounts.inside(root / "memory/large"), ISO)
    let_stamps_settle()
    assert (daemon.get("/memory/file").text, daemon.get("/memory/large").body) == ("over", ISO)

    def checked_without_the_pool():
        loads = lookups(daemon, "pool")
        let_changes_show()
        assert daemon.get("/memory/file").text == "over"
        return lookups(daemon, "pool") == loads

    wait_until(checked_without_the_pool)
    assert jobs(daemon, "file read") == 0


def test_clients_may_leave_while_their_reads_hang(phased, root, mounts):
    mount = mounts.slow(root / "slow")
    daemon = phased("--workers", 1, "--pool-threads", 2, prefix=mounts.enter)
    downloads = [daemon.connect() for _ in range(3)]
    for connection in downloads:
        connection.send("GET /slow/endless.img HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert connection.read_head().status == 200
    with hung(mount):
        for connection in downloads:  # until each has taken all that there is
            connection.socket.settimeout(0.1)
            with connection, pytest.raises(TimeoutError):
                connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
                connection.read_to_end()
        assert daemon.get("/absent").status == 404
    assert daemon.get("/slow/a.iso").body == ISO
