"""One way to fetch a file, over each protocol, so that a test is written once."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import closing
from email.message import Message
from pathlib import Path

from h2 import connection, events, settings  # type: ignore[import]

from harness import Connection, Daemon, Response, tls_client

PROTOCOLS = ["http", "https", "h2"]
SMALL_FILE_MAX = 256 * 1024
MTIME = 1_600_000_000

Headers = Mapping[str, str] | None


def let_changes_show() -> None:
    time.sleep(0.05)  # all that the server is allowed


def let_stamps_settle() -> None:
    time.sleep(0.3)  # from then on, the server trusts a file's or folder's times


def put(path: Path, content: bytes) -> Path:
    """Writes in place, and with one mtime, which is the hardest change to see."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "r+b" if path.exists() else "wb") as file:
        file.write(content)
    os.utime(path, (MTIME, MTIME))
    return path


class Http1Fetcher:
    def __init__(self, daemon: Daemon, tls: bool):
        self.connection = daemon.connect(tls)

    def close(self) -> None:
        self.connection.close()

    def __call__(self, path: str, headers: Headers = None, method: str = "GET") -> Response:
        return self.connection.request(method, path, headers)

    def begin(self, path: str) -> Response:
        """Returns the head, and leaves the content for finish()."""
        self.connection.send(f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        return self.connection.read_head()

    def finish(self) -> bytes:
        return self.connection.read_to_end()


class Http2Fetcher:
    def __init__(self, daemon: Daemon):
        self.connection = Connection(daemon.tls_port, tls_client(alpn=["h2"]))
        self.session = connection.H2Connection()
        self.session.initiate_connection()
        self.session.increment_flow_control_window(2**20)
        self.session.update_settings({settings.SettingCodes.INITIAL_WINDOW_SIZE: 2**20})
        self.events: list[events.Event] = []

    def close(self) -> None:
        self.connection.close()

    def __call__(self, path: str, headers: Headers = None, method: str = "GET") -> Response:
        response = self.begin(path, headers, method)
        response.body = self.finish()
        return response

    def _next_event(self) -> events.Event:
        while not self.events:
            self.connection.send(self.session.data_to_send())
            received = self.connection.socket.recv(2**20)
            assert received, "the connection closed"
            self.events = self.session.receive_data(received)
        return self.events.pop(0)

    def begin(self, path: str, headers: Headers = None, method: str = "GET") -> Response:
        fields = {name.lower(): value for name, value in (headers or {}).items()}
        pseudo = {":method": method, ":scheme": "https", ":path": path}
        pseudo[":authority"] = fields.pop("host", "localhost")
        stream = self.session.get_next_available_stream_id()
        self.session.send_headers(stream, [*pseudo.items(), *fields.items()], end_stream=True)
        while not isinstance(event := self._next_event(), events.ResponseReceived):
            assert not isinstance(event, events.StreamReset)
        message = Message()
        for name, value in event.headers[1:]:
            message[name.decode()] = value.decode()
        return Response(int(event.headers[0][1]), message, b"")

    def finish(self) -> bytes:
        content = bytearray()
        ends = (events.StreamEnded, events.StreamReset)
        while not isinstance(event := self._next_event(), ends):
            if isinstance(event, events.DataReceived):
                content += event.data
                self.session.acknowledge_received_data(len(event.data), event.stream_id)
        return bytes(content)


def fetcher(daemon: Daemon, protocol: str = "http") -> closing[Http1Fetcher | Http2Fetcher]:
    """For a `with` block. Call it as fetch(path, headers, method)."""
    if protocol == "h2":
        return closing(Http2Fetcher(daemon))
    return closing(Http1Fetcher(daemon, tls=protocol == "https"))


def lookups(daemon: Daemon, result: str) -> float:
    return daemon.metrics().sum("phased_cache_lookups_total", result=result)


def jobs(daemon: Daemon, operation: str) -> float:
    return daemon.metrics().sum("phased_pool_run_seconds_count", operation=operation)
