"""An HTTP/2 client that sends exactly the frames that it is given, valid or not."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import hpack  # type: ignore[import]

from harness import Connection, tls_client

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
END_STREAM = ACK = 1
END_HEADERS, PADDED = 4, 8
FRAME_MAX = 16384
WINDOW_DEFAULT, WINDOW_MAX = 65535, 2**31 - 1

Fields = Sequence[tuple[str, str]]


class Frame(IntEnum):
    DATA = 0
    HEADERS = 1
    PRIORITY = 2
    RST_STREAM = 3
    SETTINGS = 4
    PUSH_PROMISE = 5
    PING = 6
    GOAWAY = 7
    WINDOW_UPDATE = 8
    CONTINUATION = 9
    PRIORITY_UPDATE = 16


class Setting(IntEnum):
    HEADER_TABLE_SIZE = 1
    MAX_CONCURRENT_STREAMS = 3
    INITIAL_WINDOW_SIZE = 4
    MAX_FRAME_SIZE = 5
    MAX_HEADER_LIST_SIZE = 6


class Error(IntEnum):
    NONE = 0
    PROTOCOL = 1
    INTERNAL = 2
    FLOW_CONTROL = 3
    STREAM_CLOSED = 5
    FRAME_SIZE = 6
    REFUSED_STREAM = 7
    CANCEL = 8
    COMPRESSION = 9


def word(number: int) -> bytes:
    return struct.pack("!I", number)


def frame(kind: int, stream: int = 0, payload: bytes = b"", flags: int = 0) -> bytes:
    return word(len(payload))[1:] + bytes([kind, flags]) + word(stream) + payload


def settings_frame(settings: Mapping[Setting, int]) -> bytes:
    return frame(Frame.SETTINGS, 0, b"".join(struct.pack("!HI", *s) for s in settings.items()))


def request_fields(path: str, method: str = "GET") -> list[tuple[str, str]]:
    return [(":method", method), (":scheme", "https"), (":authority", "localhost"), (":path", path)]


@dataclass
class Stream:
    statuses: list[int] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)
    ended: bool = False
    reset: int | None = None

    @property
    def status(self) -> int | None:
        return self.statuses[-1] if self.statuses else None


class Http2:
    """Reads only when asked to wait for something. It never widens a window by itself."""

    def __init__(self, port: int, window: int = WINDOW_MAX, before_tls: bytes = b""):
        self.connection = Connection(port)
        self.connection.send(before_tls)
        self.connection.input.close()
        self.socket = tls_client(alpn=["h2"]).wrap_socket(self.connection.socket)
        assert self.socket.selected_alpn_protocol() == "h2"
        self.input = self.socket.makefile("rb")
        self.encoder, self.decoder = hpack.Encoder(), hpack.Decoder()
        self.streams: defaultdict[int, Stream] = defaultdict(Stream)
        self.settings: dict[int, int] = {}
        self.goaways: list[tuple[int, int]] = []  # last stream, error
        self.window = WINDOW_DEFAULT  # for what we send
        self.pongs = 0
        self.answers_pings = True
        self.closed = False
        self._last_stream = -1
        self._block = b""
        self.send(PREFACE + settings_frame({Setting.INITIAL_WINDOW_SIZE: window}))
        if window > WINDOW_DEFAULT:
            self.widen(0, window - WINDOW_DEFAULT)

    def __enter__(self) -> Http2:
        return self

    def __exit__(self, *_: object) -> None:
        self.input.close()
        self.socket.close()

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def widen(self, stream: int, by: int) -> None:
        self.send(frame(Frame.WINDOW_UPDATE, stream, word(by)))

    def new_stream(self) -> int:
        self._last_stream += 2
        return self._last_stream

    def headers(self, stream: int, fields: Fields, end: bool = True) -> bytes:
        block = self.encoder.encode(fields, huffman=False)
        frames = b""
        for at in range(0, len(block), FRAME_MAX):
            flags = END_HEADERS * (at + FRAME_MAX >= len(block)) | END_STREAM * (end and not at)
            kind = Frame.CONTINUATION if at else Frame.HEADERS
            frames += frame(kind, stream, block[at : at + FRAME_MAX], flags)
        return frames

    def start(self, path: str, method: str = "GET", extra: Fields = (), end: bool = True) -> int:
        stream = self.new_stream()
        self.send(self.headers(stream, [*request_fields(path, method), *extra], end))
        return stream

    def finish(self, stream: int) -> Stream:
        found = self.streams[stream]
        self.wait(lambda: found.ended or found.reset is not None)
        return found

    def get(self, path: str, extra: Fields = ()) -> Stream:
        return self.finish(self.start(path, extra=extra))

    def sync(self) -> None:
        """Returns once the server has handled all that was sent, and sent what that allowed."""
        for _ in range(2):
            self.send(frame(Frame.PING, 0, bytes(8)))
            self.pongs = 0
            self.wait(lambda: self.pongs)

    def wait(self, condition: Callable[[], object]) -> None:
        while not condition():
            assert not self.closed, f"closed, after GOAWAY {self.goaways}"
            self._read_frame()

    def wait_for_close(self) -> None:
        self.wait(lambda: self.closed)

    def _read_frame(self) -> None:
        try:
            head = self.input.read(9)
        except ConnectionResetError:
            head = b""
        if not head:
            self.closed = True
            return
        payload = self.input.read(int.from_bytes(head[:3]))
        assert len(payload) <= FRAME_MAX
        kind, flags, stream = struct.unpack("!BBI", head[3:])
        if stream:
            self._take_for_stream(kind, flags, self.streams[stream], payload)
        else:
            self._take_for_connection(kind, flags, payload)

    def _take_for_connection(self, kind: int, flags: int, payload: bytes) -> None:
        if kind == Frame.SETTINGS and not flags & ACK:
            self.settings |= {s[0]: s[1] for s in struct.iter_unpack("!HI", payload)}
        elif kind == Frame.PING and flags & ACK:
            self.pongs += 1
        elif kind == Frame.PING and self.answers_pings:
            self.send(frame(Frame.PING, 0, payload, ACK))
        elif kind == Frame.GOAWAY:
            self.goaways.append((int.from_bytes(payload[:4]), int.from_bytes(payload[4:8])))
        elif kind == Frame.WINDOW_UPDATE:
            self.window += int.from_bytes(payload)

    def _take_for_stream(self, kind: int, flags: int, stream: Stream, payload: bytes) -> None:
        if kind in (Frame.HEADERS, Frame.CONTINUATION):
            self._block += payload
            if flags & END_HEADERS:
                stream.headers = dict(self.decoder.decode(self._block))
                stream.statuses.append(int(stream.headers.pop(":status")))
                self._block = b""
        elif kind == Frame.DATA:
            assert stream.statuses and not stream.ended
            stream.body += payload
        elif kind == Frame.RST_STREAM:
            stream.reset = int.from_bytes(payload)
        stream.ended |= kind in (Frame.HEADERS, Frame.DATA) and bool(flags & END_STREAM)
