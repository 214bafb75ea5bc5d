"""Starts the real programs and talks to them. The fixtures in conftest.py are built on this."""

from __future__ import annotations

import http.client
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PHASED_BUILD", SOURCE / "build")).resolve()
PHASED = BUILD / "phased"
PHASECTL = BUILD / "phasectl"
HOST = "127.0.0.1"
PATIENCE = 30.0  # seconds; only a failing test waits this long

IS_ROOT = os.geteuid() == 0
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer|: runtime error: ")

T = TypeVar("T")
Argument = str | int | Path


def needs_root(reason: str) -> pytest.MarkDecorator:
    return pytest.mark.skipif(not IS_ROOT, reason=f"needs root: {reason}")


def is_sanitized() -> bool:
    """Sanitizers change memory use, and do not run under strace, valgrind or a memory cap."""
    return re.search(rb"__[at]san_init", PHASED.read_bytes()) is not None


def wait_until(probe: Callable[[], T | None], what: str = "", timeout: float = PATIENCE) -> T:
    """Returns the first true value of probe()."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, f"waited {timeout:g} s for {what or probe}"
        time.sleep(0.01)
    return value


def threads_of(pid: int, names: str = "") -> list[Path]:
    """The folders in /proc of the threads whose names begin with this regular expression."""
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            if re.match(names, (task / "comm").read_text()):
                found.append(task)
    return found


def states_of(threads: Iterable[Path]) -> set[str]:
    """R for a thread that runs or waits for a CPU, S for one asleep, T for one stopped."""
    states = set()
    for task in threads:
        with suppress(FileNotFoundError, ProcessLookupError):
            states.add((task / "stat").read_text().rpartition(") ")[2][0])
    return states


def cpu_seconds(threads: Iterable[Path]) -> tuple[float, float]:
    """By the kernel's own account: how long the threads have run, and waited for a CPU."""
    rows = [(task / "schedstat").read_text().split() for task in threads]
    return sum(int(row[0]) for row in rows) / 1e9, sum(int(row[1]) for row in rows) / 1e9


_reserved_ports: list[socket.socket] = []


def free_port() -> int:
    """A port that nothing else is given, for a listener that sets SO_REUSEADDR."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((HOST, 0))
    _reserved_ports.append(holder)
    return int(holder.getsockname()[1])


def write_file(path: Path, content: str | bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def run(
    *command: Argument, env: Mapping[str, str] | None = None, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end, with any exit status but no sanitizer report."""
    options = {"timeout": 2 * PATIENCE, "text": True, "errors": "replace", **options}
    result = subprocess.run(
        [str(word) for word in command],
        env={**os.environ, **(env or {})},
        capture_output=True,
        check=False,
        **options,
    )
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


def phasectl(*arguments: Argument, **options: Any) -> subprocess.CompletedProcess[str]:
    return run(PHASECTL, *arguments, **options)


@dataclass(frozen=True)
class Certificate:
    cert: Path
    key: Path

    @property
    def flags(self) -> list[Argument]:
        return ["--tls-cert", self.cert, "--tls-key", self.key]

    @property
    def der(self) -> bytes:
        """What SSLSocket.getpeercert(binary_form=True) gives when this is served."""
        return ssl.PEM_cert_to_DER_cert(self.cert.read_text())


def make_certificate(folder: Path, name: str = "localhost", rsa: bool = False) -> Certificate:
    """A new self-signed pair for name and 127.0.0.1, which any user can read."""
    folder.mkdir(parents=True, exist_ok=True)
    pair = Certificate(folder / f"{name}.crt", folder / f"{name}.key")
    key_type = ["rsa:2048"] if rsa else ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    result = run(
        *("openssl", "req", "-x509", "-nodes", "-days", "2", "-newkey", *key_type),
        *("-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name},IP:{HOST}"),
        *("-out", pair.cert, "-keyout", pair.key),
    )
    assert result.returncode == 0, result.stderr
    pair.key.chmod(0o644)
    return pair


def tls_client(trust: Certificate | None = None, alpn: Sequence[str] = ()) -> ssl.SSLContext:
    """Verifies the server only if it is given a certificate to trust."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if trust:
        context.load_verify_locations(trust.cert)
    else:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if alpn:
        context.set_alpn_protocols(alpn)
    return context


@dataclass
class Response:
    status: int
    headers: Message  # names match in any case; a missing one gives None
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return json.loads(self.body)


class Connection:
    """One HTTP/1.1 connection that sends exactly what it is given."""

    def __init__(self, address: int | Path, tls: ssl.SSLContext | None = None, name: str = HOST):
        """The address is a loopback port or the path of a Unix socket."""
        if isinstance(address, Path):
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.settimeout(PATIENCE)
            self.socket.connect(str(address))
        else:
            self.socket = socket.create_connection((HOST, address), PATIENCE)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname=name)
        self.input: BinaryIO = self.socket.makefile("rb")

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.input.close()
        self.socket.close()

    def send(self, data: str | bytes) -> None:
        self.socket.sendall(data.encode() if isinstance(data, str) else data)

    def read_head(self) -> Response:
        """Leaves the body in self.input."""
        line = self.input.readline()
        if not line:
            raise ConnectionError("closed before a response")
        match = re.fullmatch(rb"HTTP/1\.1 (\d{3}) .*\r\n", line)
        assert match, f"not a status line: {line!r}"
        return Response(int(match[1]), http.client.parse_headers(self.input), b"")  # type: ignore

    def read_response(self, method: str = "GET") -> Response:
        response = self.read_head()
        if method == "HEAD" or response.status < 200 or response.status in (204, 304):
            return response
        if response.headers["Transfer-Encoding"] == "chunked":
            response.body = self._read_chunks()
        elif length := response.headers["Content-Length"]:
            response.body = self._read_exactly(int(length))
        else:
            response.body = self.input.read()
        return response

    def read_to_end(self) -> bytes:
        """All that arrives until the server closes or resets."""
        received = bytearray()
        try:
            while piece := self.input.read1():  # type: ignore[attr-defined]
                received += piece
        except ConnectionResetError:
            pass
        return bytes(received)

    def request(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, body: bytes = b""
    ) -> Response:
        fields = {"Host": "localhost", **(headers or {})}
        if body or method == "POST":
            fields["Content-Length"] = str(len(body))
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.send(f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode() + body)
        return self.read_response(method)

    def get(self, path: str, headers: Mapping[str, str] | None = None) -> Response:
        return self.request("GET", path, headers)

    def _read_exactly(self, length: int) -> bytes:
        data = self.input.read(length)
        if len(data) < length:
            raise ConnectionError(f"closed after {len(data)} of {length} bytes")
        return data

    def _read_chunks(self) -> bytes:
        body = bytearray()
        while True:
            size = int(self.input.readline(), 16)
            body += self._read_exactly(size)
            assert self._read_exactly(2) == b"\r\n"
            if size == 0:
                return bytes(body)


class Metrics:
    """Prometheus's text format, parsed. Label values keep their escapes."""

    def __init__(self, text: str):
        self.text = text
        self.samples = [
            (name, dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^(\w+)(\{.*\})? (\S+)$", text, re.MULTILINE)
        ]

    def select(self, name: str, /, **labels: object) -> list[tuple[dict[str, str], float]]:
        return [
            (found, value)
            for metric, found, value in self.samples
            if metric == name and all(found.get(key) == str(labels[key]) for key in labels)
        ]

    def sum(self, name: str, /, **labels: object) -> float:
        """Adds the samples that have these labels; 0 if there is none."""
        return sum(value for _, value in self.select(name, **labels))


@dataclass
class Load:
    requests: int
    socket_errors: int
    bad_statuses: int
    output: str

    def assert_clean(self) -> None:
        assert self.requests and not self.socket_errors and not self.bad_statuses, self.output


class Wrk:
    """A bounded load in the background. finish() waits for its end; stop() ends it early."""

    def __init__(self, url: str, *flags: Argument, seconds: int = 1, connections: int = 16):
        limits = ["-t1", f"-c{connections}", f"-d{seconds}s", f"--timeout={PATIENCE:.0f}s"]
        self.process = subprocess.Popen(
            ["wrk", *limits, *map(str, flags), url],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def __enter__(self) -> Wrk:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> Load:
        assert self.process.poll() is None, "the load ended before the test did"
        self.process.send_signal(signal.SIGINT)
        return self.finish()

    def finish(self) -> Load:
        output = self.process.communicate()[0]
        assert self.process.returncode == 0, output

        def count(pattern: str) -> int:
            match = re.search(pattern, output)
            return sum(map(int, re.findall(r"\d+", match[1]))) if match else 0

        return Load(
            requests=count(r"(\d+) requests in"),
            socket_errors=count(r"Socket errors:(.*)"),
            bad_statuses=count(r"Non-2xx or 3xx responses:(.*)"),
            output=output,
        )


def wrk(url: str, *flags: Argument, seconds: int = 1, connections: int = 16) -> Load:
    return Wrk(url, *flags, seconds=seconds, connections=connections).finish()


class Process:
    """A program in the background, with its stdout and stderr gathered in `log`."""

    def __init__(
        self, command: Iterable[Argument], env: Mapping[str, str] | None = None, **options: Any
    ):
        self.lines: list[str] = []
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
        self.process: subprocess.Popen[str] = subprocess.Popen(
            [str(word) for word in command],
            env={**os.environ, **(env or {})},
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            **options,
        )
        self._ended = False
        self._reader = threading.Thread(target=self._gather, daemon=True)
        self._reader.start()

    def _gather(self) -> None:
        assert self.process.stdout
        with self.process.stdout as output:
            for line in output:
                self.lines.append(line)

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def log(self) -> str:
        return "".join(self.lines)

    @property
    def pid(self) -> int:
        return self.process.pid

    def wait_for_log(self, pattern: str, count: int = 1) -> re.Match[str]:
        """The count-th match of a regular expression in the log."""
        deadline = time.monotonic() + PATIENCE
        while True:
            may_come = self._reader.is_alive() and time.monotonic() < deadline
            matches = list(re.finditer(pattern, self.log, re.MULTILINE))
            if len(matches) >= count:
                return matches[count - 1]
            assert may_come, f"no match {count} of {pattern!r} in:\n{self.log}"
            time.sleep(0.005)

    def signal(self, number: int) -> None:
        if self.process.poll() is None:
            os.kill(self.pid, number)

    def wait(self) -> int:
        """Waits for the end and returns the exit status, which the caller then judges."""
        self._ended = True
        try:
            status = self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.signal(signal.SIGKILL)
            self.process.kill()
            raise AssertionError(f"did not exit:\n{self.log}") from None
        self._reader.join(PATIENCE)
        assert not SANITIZER_REPORT.search(self.log), self.log
        return status

    def stop(self, expected_status: int = 0) -> None:
        if self._ended:
            return
        self.signal(signal.SIGTERM)
        status = self.wait()
        assert status == expected_status, f"exit status {status}:\n{self.log}"


class Daemon(Process):
    """A running phased. Each address is the first of its kind that the log announces."""

    @property
    def pid(self) -> int:
        """phased's own, also below a prefix such as strace."""
        pid = self.process.pid
        while Path(f"/proc/{pid}/comm").read_text() != "phased\n":
            children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            if not children:
                break
            pid = int(children[0])
        return pid

    @property
    def port(self) -> int:
        return int(self.wait_for_log(r"listening on http://\S+:(\d+)")[1])

    @property
    def tls_port(self) -> int:
        return int(self.wait_for_log(r"listening on https://\S+:(\d+)")[1])

    @property
    def admin_port(self) -> int:
        return int(self.wait_for_log(r"admin on http://\S+:(\d+)")[1])

    @property
    def admin_address(self) -> str:
        return f"{HOST}:{self.admin_port}"

    def url(self, path: str = "/", tls: bool = False) -> str:
        return (
            f"https://{HOST}:{self.tls_port}{path}" if tls else f"http://{HOST}:{self.port}{path}"
        )

    def connect(self, tls: bool = False) -> Connection:
        return Connection(self.tls_port, tls_client()) if tls else Connection(self.port)

    def get(
        self, path: str, headers: Mapping[str, str] | None = None, tls: bool = False
    ) -> Response:
        with self.connect(tls) as connection:
            return connection.get(path, headers)

    def admin(
        self, path: str, headers: Mapping[str, str] | None = None, body: str | None = None
    ) -> Response:
        """GET, or POST if there is a body."""
        with Connection(self.admin_port) as connection:
            if body is None:
                return connection.get(path, headers)
            return connection.request("POST", path, headers, body.encode())

    def metrics(self) -> Metrics:
        response = self.admin("/metrics")
        assert response.status == 200, response.text
        return Metrics(response.text)

    def phasectl(self, *arguments: Argument, **options: Any) -> subprocess.CompletedProcess[str]:
        return phasectl(*arguments, "--admin", self.admin_address, **options)

    def memory_kib(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0])

    def worker_task(self, number: int = 0) -> Path:
        """The folder in /proc of a worker's thread."""
        return threads_of(self.pid, f"phased w{number}$")[0]

    def worker_tasks(self) -> list[Path]:
        return threads_of(self.pid, r"phased w\d")

    def cpu_wait_ms(self) -> float:
        """How long the workers have waited for a CPU, which a busy machine adds to their lag."""
        return 1000 * cpu_seconds(self.worker_tasks())[1]

    def favour_workers(self) -> None:
        """Gives each most of a CPU on a busy machine, which only root may."""
        for task in self.worker_tasks() if IS_ROOT else []:
            os.setpriority(os.PRIO_PROCESS, int(task.name), -10)

    def is_idle(self) -> bool:
        """No worker or pool thread runs, or would if it had a CPU."""
        return "R" not in states_of(threads_of(self.pid, r"phased (w\d|pool)"))

    def wait_until_idle(self) -> None:
        """A client may have its answer before the worker has got to the end of that turn."""
        wait_until(self.is_idle, "the workers to sleep")

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Every thread is stopped throughout the block."""
        timekeeper = threads_of(self.pid, "phased freezes")  # it measures only from its sleep
        wait_until(lambda: states_of(timekeeper) <= {"S"}, "the daemon to watch for freezes")
        self.signal(signal.SIGSTOP)
        try:
            wait_until(lambda: states_of(threads_of(self.pid)) == {"T"}, "the daemon to stop")
            yield
        finally:
            self.signal(signal.SIGCONT)

    @contextmanager
    def stalled(self, worker: int = 0) -> Iterator[None]:
        """A worker computes in `scenario setImmediate` throughout the block.

        The daemon needs --allow-scenarios, and a --scenario-time-limit that outlasts the block.
        """

        def has_begun() -> bool:
            blocked = self.admin("/stats").json()["workers"][worker]["blocked"]
            return bool(blocked and blocked["callback"] == "scenario setImmediate")

        with ThreadPoolExecutor(1) as pool:
            path, text = f"/scenario?id=1&worker={worker}", "setImmediate\n  busy 3600000"
            running = pool.submit(self.admin, path, body=text)
            try:
                wait_until(has_begun, "the stall")
                yield
            finally:
                self.admin("/scenario/stop?id=1", body="")
            assert running.result().json()["status"] == "stopped"

    def connections_by_worker(self) -> list[float]:
        return [count for _, count in self.metrics().select("phased_http_connections")]

    @contextmanager
    def connect_to_each_worker(self) -> Iterator[list[Connection]]:
        """Of a daemon with no other client. A worker that has lost its CPU is given none."""

        def connect_all() -> list[Connection] | None:
            stack.close()
            wait_until(lambda: not any(self.connections_by_worker()), "the clients to leave")
            connections = [stack.enter_context(self.connect()) for _ in self.worker_tasks()]
            wait_until(lambda: sum(self.connections_by_worker()) == len(connections))
            return connections if all(self.connections_by_worker()) else None

        with ExitStack() as stack:
            yield wait_until(connect_all, "a connection to each worker")

    def open_files(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))


class Launcher:
    """Starts daemons that serve folder/root, and stops each when its `with` block ends."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.root = folder / "root"
        self.root.mkdir(exist_ok=True)
        self.config = folder / "phased.conf"
        self.daemons: list[Daemon] = []

    def __enter__(self) -> Launcher:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.daemons:
            return
        daemon = self.daemons.pop()
        try:
            daemon.stop()
        finally:
            print(daemon.log)  # pytest shows it beside a failure
            self.__exit__()

    def __call__(
        self,
        *flags: Argument,
        config: str | bytes | None = None,
        tls: Certificate | None = None,
        prefix: Sequence[Argument] = (),
        defaults: bool = True,
        wait: bool = True,
        **options: Any,
    ) -> Daemon:
        """Starts phased and waits until it listens.

        config:   text for self.config, which a test may rewrite before a reload
        tls:      adds an HTTPS listener with this certificate
        prefix:   a command that runs phased, such as ["prlimit", "--nofile=256"]
        defaults: adds --root, --listen and --admin, but none that flags or config set
        options:  env (added to ours), and Popen's, such as cwd or pass_fds
        """
        command = [*prefix, PHASED, *flags]
        if config is not None:
            command += ["--config", write_file(self.config, config)]
        if tls:
            command += ["--listen-tls", f"{HOST}:0", *tls.flags]
        if defaults:
            command += self._default_flags(flags, config is not None)
        daemon = Daemon(command, **options)
        self.daemons.append(daemon)
        if wait:
            daemon.wait_for_log("listening on ")
        return daemon

    def _default_flags(self, flags: Sequence[Argument], has_config: bool) -> list[Argument]:
        given = {str(flag).partition("=")[0] for flag in flags}
        if has_config:
            # Keys below a section's name are that section's own.
            text = re.split(r"(?m)^\s*\[\s*site", self.config.read_text("utf-8-sig").lower())[0]
            given |= {f"--{key}" for key in re.findall(r"(?m)^\s*([\w-]+)\s*=", text)}
        wanted = {"--root": str(self.root), "--listen": f"{HOST}:0", "--admin": f"{HOST}:0"}
        return [word for flag in wanted if flag not in given for word in (flag, wanted[flag])]
