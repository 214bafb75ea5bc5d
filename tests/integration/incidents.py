"""Stages each cause that `phasectl why` can name, for real, under ordinary traffic."""

import http.client
import os
import random
import re
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pytest

from harness import (
    HOST,
    IS_ROOT,
    PATIENCE,
    SOURCE,
    Process,
    cpu_seconds,
    run,
    tls_client,
    wait_until,
    write_file,
)
from http2_client import Http2

VISITOR, DOWNLOADER, CULPRIT = "127.0.0.2", "127.0.0.3", "127.0.0.7"
PAGES = [f"/pages/{number}.html" for number in range(20)]


@dataclass
class Expected:
    cause: str
    path: str | None = None  # how one of the paths starts
    client: str | None = None
    evidence: str = ""


def seconds_of(text):
    return datetime.fromisoformat(text).timestamp()


def connect(port, source, tls=False, receive_buffer=None):
    sock = socket.socket()
    if receive_buffer:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    sock.bind((source, 0))
    sock.settimeout(PATIENCE)
    sock.connect((HOST, port))
    connection = http.client.HTTPConnection(HOST, port)
    connection.sock = tls_client().wrap_socket(sock) if tls else sock
    return connection


def get(connection, path):
    connection.request("GET", path)
    response = connection.getresponse()
    response.read()
    return response.status


class Stage:
    """A daemon with a state folder, and clients that keep it in ordinary use."""

    def __init__(self, stack, phased, state, certificate):
        self.stack, self.phased, self.state, self.certificate = stack, phased, state, certificate
        self.prefix, self.flags, self.options = [], [], {}
        self.workers = 1
        self.is_favoured = True  # or a busy machine would be the larger cause
        self.ended = threading.Event()
        self.threads = []
        for path in PAGES:
            write_file(phased.root / path[1:], random.Random(path).randbytes(3000))
        write_file(phased.root / "hot/item.bin", b"x" * 200_000)
        for name, size in {"downloads/usual.iso": 12 << 20, "video/film.mp4": 200 << 20}.items():
            with write_file(phased.root / name, "").open("wb") as file:
                file.truncate(size)

    def start(self, traffic=True):
        self.daemon = self.phased(
            *("--workers", self.workers, "--state-dir", self.state, "--allow-scenarios"),
            *self.flags,
            tls=self.certificate,
            prefix=self.prefix,
            **self.options,
        )
        wait_until(lambda: self.daemon.metrics().sum("phased_history_file_ok"), "the history")
        if self.is_favoured:
            self.daemon.favour_workers()
        if traffic:
            self.ended.clear()
            self.stack.callback(self.end_traffic)
            for job in (self._browse, self._browse_securely, self._browse_over_http2):
                self.background(job)
            self.background(self.download)
        return self.daemon

    def background(self, job):
        def repeat():
            while not self.ended.is_set():
                with suppress(OSError, http.client.HTTPException):
                    job()
                self.ended.wait(0.01)

        self.threads.append(threading.Thread(target=repeat))
        self.threads[-1].start()

    def end_traffic(self):
        self.ended.set()
        while self.threads:
            self.threads.pop().join()

    def _browse(self, tls=False):
        connection = connect(self.daemon.tls_port if tls else self.daemon.port, VISITOR, tls)
        with connection.sock:
            for path in PAGES * 2:
                get(connection, path + "?token=secret-value")
                if self.ended.wait(0.015):
                    break

    def _browse_securely(self):
        self._browse(tls=True)

    def _browse_over_http2(self):
        with Http2(self.daemon.tls_port) as client:
            streams = [client.streams[client.start(path)] for path in PAGES[:6]]
            client.wait(lambda: client.closed or all(stream.ended for stream in streams))
        self.ended.wait(0.2)

    def download(self):
        """About 5 MB/s, so that each takes seconds."""
        connection = connect(self.daemon.port, DOWNLOADER, receive_buffer=1 << 16)
        with connection.sock:
            connection.request("GET", "/downloads/usual.iso")
            response = connection.getresponse()
            while response.read(100_000) and not self.ended.wait(0.02):
                pass

    @contextmanager
    def program(self, *command):
        process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
        try:
            yield process
        finally:
            process.terminate()
            process.wait()

    def restart(self):
        self.end_traffic()
        self.daemon.stop()
        self.prefix = []
        return self.start(traffic=False)

    def why(self, since, until):
        response = self.daemon.admin(f"/why?since={since:.3f}&until={until:.3f}")
        assert response.status == 200, response.text
        assert "secret-value" not in response.text
        return response.json()


class Incident:
    """prepare() comes before the daemon starts. happen() takes a size from 1 up."""

    needs_fair_share = False  # it cannot happen to workers that are given the CPU before others

    def prepare(self, stage):
        pass

    def happen(self, stage, size):
        raise NotImplementedError


class Callback(Incident):
    def happen(self, stage, size):
        stage.daemon.favour_workers()  # even beside an incident that would rather not
        for worker in range(stage.workers):
            response = stage.daemon.admin(
                f"/scenario?worker={worker}", body=f"setTimeout 1\n  busy {500 * size}\n"
            )
            assert response.status == 200, response.text
        return Expected("callback", "/pages/", evidence="scenario setTimeout")


class Blocked(Incident):
    """A tracer holds the worker in the system call that opens a file."""

    NAMES = [f"cold-{number}.txt" for number in range(20)]

    def prepare(self, stage):
        if not IS_ROOT:
            pytest.skip("needs root: to trace a running process")
        for name in self.NAMES:
            write_file(stage.phased.root / "pages" / name, "cold").read_text()

    def happen(self, stage, size):
        connection = connect(stage.daemon.port, CULPRIT)
        stage.stack.enter_context(connection.sock)
        tasks = stage.daemon.worker_tasks()
        delay = f"inject=openat2:delay_enter={600_000 * size}:when=1"
        watched = [word for name in self.NAMES for word in ("-P", f"pages/{name}", "-P", name)]
        targets = [word for task in tasks for word in ("-p", task.name)]
        tracer = ["nice", "-n", -10, "strace", "-qq", "-o", os.devnull]  # each call waits for it
        with stage.program(*tracer, "-e", delay, *watched, *targets):
            for task in tasks:
                wait_until(lambda task=task: "TracerPid:\t0" not in (task / "status").read_text())
            # The worker leaves the opening to the pool, unless it has only just seen the folder.
            for name in self.NAMES:
                assert get(connection, PAGES[0]) == 200
                began = time.monotonic()
                assert get(connection, f"/pages/{name}?password=secret-value") == 200
                if time.monotonic() - began >= 0.6 * size:
                    return Expected("blocked", f"/pages/{name}", CULPRIT)
        pytest.fail("the worker opened none of the files itself")


class Stopped(Incident):
    def happen(self, stage, size):
        with stage.daemon.frozen():
            time.sleep(size)
        return Expected("stopped", "/pages/", VISITOR)


class Throttled(Incident):
    def prepare(self, stage):
        self.is_v1 = Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").exists()
        parent = Path("/sys/fs/cgroup/cpu" if self.is_v1 else "/sys/fs/cgroup")
        self.group = parent / f"phased-test-{os.getpid()}-{time.monotonic_ns()}"
        try:
            self.group.mkdir()
        except OSError:
            pytest.skip("needs a cgroup of its own")
        stage.stack.callback(self.remove, stage)
        if not self.is_v1 and not (self.group / "cpu.max").exists():
            pytest.skip("needs the cpu controller")
        stage.prefix += ["sh", "-c", f'echo $$ >{self.group}/cgroup.procs && exec "$@"', "sh"]

    def remove(self, stage):
        for daemon in stage.phased.daemons:
            daemon.stop()
        self.group.rmdir()

    def limit(self, microseconds):
        if self.is_v1:
            (self.group / "cpu.cfs_quota_us").write_text(str(microseconds or -1))
        else:
            (self.group / "cpu.max").write_text(str(microseconds or "max"))

    def throttled_seconds(self):
        text = (self.group / "cpu.stat").read_text()
        amount = int(re.search(r"throttled_(?:time|usec) (\d+)", text)[1])
        return amount / (1e9 if self.is_v1 else 1e6)

    def happen(self, stage, size):
        try:
            # On a busy machine, wrk may be too slow to use up the larger quotas.
            for microseconds in (10_000 // size, 2500, 1000):
                self.limit(microseconds)
                run("wrk", "-t1", "-c16", "-d3s", stage.daemon.url(PAGES[0]))
                if self.throttled_seconds() > 1.5:
                    break
        finally:
            self.limit(None)
        return Expected("throttled", "/pages/", evidence="quota")


class Descheduled(Incident):
    needs_fair_share = True

    def happen(self, stage, size):
        cpu = min(os.sched_getaffinity(0))
        threads = [int(stage.daemon.worker_task(number).name) for number in range(stage.workers)]
        for thread in threads:
            os.sched_setaffinity(thread, {cpu})
            os.setpriority(os.PRIO_PROCESS, thread, 19)
        with ExitStack() as stack:
            for _ in range(2 * size):
                stack.enter_context(
                    stage.program("taskset", "-c", cpu, "sh", "-c", "while :; do :; done")
                )
            time.sleep(4)
        return Expected("descheduled", "/pages/", evidence="waiting for a CPU")


class Overload(Incident):
    needs_fair_share = True

    def happen(self, stage, size):
        url = stage.daemon.url("/hot/item.bin", tls=True)
        run("h2load", "-c", 20 * size, "-m", 30, "-D", 4, url)
        return Expected("overload", "/hot/item.bin", HOST, "requests a second")


class Handshakes(Incident):
    needs_fair_share = True

    def prepare(self, stage):
        cert, key = stage.certificate.cert, stage.certificate.key
        folder = stage.phased.folder
        stage.certificate = type(stage.certificate)(folder / cert.name, folder / key.name)
        run(
            *("openssl", "req", "-x509", "-nodes", "-newkey", "rsa:3072", "-subj", "/CN=localhost"),
            *("-out", stage.certificate.cert, "-keyout", stage.certificate.key),
        )
        stage.certificate.key.chmod(0o644)

    def happen(self, stage, size):
        url = stage.daemon.url("/pages/1.html", tls=True)
        deadline = time.monotonic() + 3
        while time.monotonic() < deadline:
            run("h2load", "-c", 200 * size, "-n", 200 * size, url)
        return Expected("handshakes", "/pages/", HOST, "TLS handshakes a second")


class AcceptQueue(Incident):
    """A short queue, as a socket unit's Backlog= may give, meets bursts of connections."""

    needs_fair_share = True

    def prepare(self, stage):
        self.listener = stage.stack.enter_context(socket.create_server((HOST, 0), backlog=4))
        fd = self.listener.fileno()
        script = f'exec 3<&{fd}; LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES=http exec "$@"'
        stage.prefix += ["bash", "-c", script, "bash"]
        stage.options = {"pass_fds": [fd]}

    def happen(self, stage, size):
        self.listener.listen(4)
        url = f"http://{HOST}:{self.listener.getsockname()[1]}/pages/1.html"
        cpu = min(os.sched_getaffinity(0))
        for number in range(stage.workers):
            os.sched_setaffinity(int(stage.daemon.worker_task(number).name), {cpu})
        burst = ["h2load", "--h1", "-c", 150 * size, "-n", 150 * size, "-T", 3, url]
        run("taskset", "-c", cpu, *burst)
        return Expected("accept_queue", evidence="dropped")


class Disk(Incident):
    def prepare(self, stage):
        if not os.access("/dev/fuse", os.W_OK) or run("unshare", "--mount", "true").returncode:
            pytest.skip("needs root and /dev/fuse")
        flags = run("pkg-config", "--cflags", "--libs", "fuse3").stdout.split()
        slowfs = stage.phased.folder / "slowfs"
        assert run("cc", "-o", slowfs, SOURCE / "tests/slowfs.c", *flags).returncode == 0
        holder = self.start(stage, "unshare", "--mount", "sh", "-c", "echo ready; exec sleep 900")
        holder.wait_for_log("ready")
        enter = ["nsenter", "--mount", "--target", str(holder.pid)]
        self.path = stage.phased.root / "archive"
        self.path.mkdir()
        self.mount = self.start(stage, *enter, slowfs, 60, self.path)
        wait_until(Path(f"/proc/{holder.pid}/root{self.path}/probe.bin").exists, "the mount")
        stage.prefix += enter

    def start(self, stage, *command):
        process = Process(command)
        stage.stack.callback(process.wait)
        stage.stack.callback(process.process.kill)
        return process

    def happen(self, stage, size):
        def fetch(number):
            connection = connect(stage.daemon.port, CULPRIT)
            with connection.sock:
                return get(connection, f"/archive/{size}-{number}.bin?key=secret-value")

        with ThreadPoolExecutor(20 * size) as executor:
            assert set(executor.map(fetch, range(20 * size))) <= {200, 503}
        return Expected("disk", "/archive/*", CULPRIT, f"{self.path} (fuse")


class SlowClients(Incident):
    def happen(self, stage, size):
        with ExitStack() as stack:
            for number in range(5 * size):
                tls = number % 2 == 1
                port = stage.daemon.tls_port if tls else stage.daemon.port
                connection = connect(port, CULPRIT, tls, receive_buffer=4096)
                stack.enter_context(connection.sock)
                connection.request("GET", "/video/film.mp4")
            time.sleep(4)
        return Expected("slow_clients", "/video/film.mp4", CULPRIT)


class CrawlingClients(Incident):
    """They read all the while, at 100 KB/s."""

    def happen(self, stage, size):
        with ExitStack() as stack:
            responses = []
            for _ in range(6 * size):
                connection = connect(stage.daemon.port, CULPRIT, receive_buffer=16384)
                stack.enter_context(connection.sock)
                connection.request("GET", "/video/film.mp4")
                responses.append(stack.enter_context(connection.getresponse()))
            for _ in range(50):
                for response in responses:
                    response.read(10_000)
                time.sleep(0.1)
        return Expected("slow_clients", "/video/film.mp4", CULPRIT)


class Down(Incident):
    def happen(self, stage, size):
        stage.end_traffic()
        stage.daemon.signal(signal.SIGKILL)
        stage.daemon.wait()
        time.sleep(2 * size)
        stage.start()
        return Expected("down", evidence="crashed or was killed")


def check(answer, expected):
    """The cause must be among the answer's, with its evidence, path and client."""
    evidence = {cause["cause"]: cause["evidence"] for cause in answer["causes"]}
    assert expected.cause in evidence, answer
    assert expected.evidence in evidence[expected.cause], answer
    if expected.path:
        assert any(found["path"].startswith(expected.path) for found in answer["paths"]), answer
    if expected.client:
        assert expected.client in [found["address"] for found in answer["clients"]], answer


def stage_and_ask(stage, incidents, size=1, calm_seconds=2):
    """Has the incidents happen together, restarts the daemon, and checks what it then says."""
    for incident in incidents:
        incident.prepare(stage)
    stage.is_favoured = not any(incident.needs_fair_share for incident in incidents)
    stage.start()
    time.sleep(calm_seconds)
    since, before = time.time(), cpu_seconds(stage.daemon.worker_tasks())
    with ThreadPoolExecutor() as executor:
        expected = list(executor.map(lambda incident: incident.happen(stage, size), incidents))
    time.sleep(0.3)
    until = time.time()
    after = cpu_seconds(stage.daemon.worker_tasks())
    ran, waited = after[0] - before[0], after[1] - before[1]
    stage.restart()
    answer = stage.why(since, until)
    print(stage.daemon.phasectl("why", "--since", "5m").stdout)
    staged = {one.cause for one in expected}
    # A busy machine is a second, real cause, and may come first. The kernel counts time under a
    # quota as waiting too, so there its account proves nothing.
    was_starved = waited > max(2 * ran, 0.5) and not staged & {"throttled", "descheduled"}
    if was_starved and answer["cause"] == "descheduled":
        if staged & {"overload", "handshakes"}:
            pytest.skip(f"no surge can be staged: the workers ran {ran:.1f} s, waited {waited:.1f}")
    else:
        assert answer["cause"] in staged, answer["causes"]
    if answer["cause"] == "blocked" and len(incidents) == 1:
        assert answer["paths"][0]["path"] == expected[0].path
        assert answer["clients"][0]["address"] == CULPRIT
    for one in expected:
        check(answer, one)
    return answer


@pytest.fixture
def stage(phased, writable, certificate):
    with ExitStack() as stack:
        yield Stage(stack, phased, writable / "state", certificate)
