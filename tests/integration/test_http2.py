"""HTTP/2 as RFC 9113 has it, frame by frame."""

import contextlib
import ctypes
import random
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fetchers import let_changes_show
from harness import Connection, tls_client, wait_until, write_file
from http2_client import (
    END_HEADERS,
    END_STREAM,
    FRAME_MAX,
    PADDED,
    WINDOW_DEFAULT,
    WINDOW_MAX,
    Error,
    Frame,
    Http2,
    Setting,
    frame,
    request_fields,
    settings_frame,
    word,
)

BIG = random.Random(2).randbytes(3 << 20)
CACHED = BIG[:250_000]  # so that its stream never waits for a disk
GET = request_fields("/a.txt")


def start(launcher, certificate, *flags):
    write_file(launcher.root / "a.txt", "hello")
    write_file(launcher.root / "big.bin", BIG)
    write_file(launcher.root / "cached.bin", CACHED)
    return launcher("--workers", 1, *flags, tls=certificate)


@pytest.fixture(scope="module")
def daemon(module_phased, certificate):
    return start(module_phased, certificate, "--max-streams", 8, "--max-body", "100K")


@pytest.fixture
def client(daemon):
    with Http2(daemon.tls_port) as opened:
        yield opened


@pytest.fixture(scope="module")
def stream_errors_end_connection(daemon):
    """nghttp2 1.67 and 1.68 answer a malformed request with GOAWAY, as RFC 9113 allows."""
    maps = Path(f"/proc/{daemon.pid}/maps").read_text()
    version = ctypes.CDLL(re.search(r"/\S*libnghttp2\S*", maps)[0]).nghttp2_version
    version.restype = ctypes.POINTER(ctypes.c_int * 2)
    return 0x014300 <= version(0).contents[1] < 0x014500


def assert_serves(client):
    assert client.get("/a.txt").body == b"hello"


def test_announces_its_limits(client):
    client.sync()
    assert client.settings[Setting.MAX_CONCURRENT_STREAMS] == 8
    assert client.settings[Setting.MAX_HEADER_LIST_SIZE] >= 32768


def test_fields_are_those_of_http1_in_lower_case(daemon, client):
    expected = {name.lower(): value for name, value in daemon.get("/a.txt").headers.items()}
    headers = client.get("/a.txt").headers
    assert headers == {**expected, "date": headers["date"]}


def test_head_and_304_end_without_content(client):
    head = client.finish(client.start("/a.txt", "HEAD"))
    assert (head.status, head.headers["content-length"], head.body) == (200, "5", b"")
    unchanged = client.get("/a.txt", [("if-none-match", head.headers["etag"])])
    assert (unchanged.status, unchanged.body) == (304, b"")


def test_streams_interleave_intact(client):
    streams = [client.start("/big.bin") for _ in range(4)]
    assert_serves(client)
    assert all(client.finish(stream).body == BIG for stream in streams)


def bytes_before(client, download, stream, first=b""):
    """Both wait for the connection's window. How much of the download gets ahead of the stream?"""
    client.send(settings_frame({Setting.INITIAL_WINDOW_SIZE: WINDOW_MAX}))
    client.sync()
    client.send(first + frame(Frame.WINDOW_UPDATE, 0, word(1 << 30)))
    assert client.finish(stream).ended
    return len(client.streams[download].body)


@pytest.fixture
def narrow(daemon):
    with Http2(daemon.tls_port, window=WINDOW_DEFAULT) as opened:
        yield opened


def start_download(client, extra=()):
    stream = client.start("/cached.bin", extra=extra)
    client.wait(lambda: len(client.streams[stream].body) == WINDOW_DEFAULT)
    return stream


def start_response(client, path, extra=()):
    stream = client.start(path, extra=extra)
    client.wait(lambda: client.streams[stream].status)
    return stream


def priority_update(stream, value):
    return frame(Frame.PRIORITY_UPDATE, 0, word(stream) + value)


def test_without_priorities_a_small_file_passes_a_download(narrow):
    download = start_download(narrow)
    assert bytes_before(narrow, download, start_response(narrow, "/a.txt")) < len(CACHED) / 2


def test_a_priority_header_is_obeyed(narrow):
    download = start_download(narrow, [("priority", "u=1")])
    assert bytes_before(narrow, download, start_response(narrow, "/a.txt")) == len(CACHED)


@pytest.mark.parametrize("when", ["before the request", "during the response"])
def test_a_priority_update_is_obeyed(narrow, when):
    download = start_download(narrow)
    update = priority_update(download + 2, b"u=0")
    early = when == "before the request"
    narrow.send(update if early else b"")
    urgent = start_response(narrow, "/cached.bin")
    assert bytes_before(narrow, download, urgent, b"" if early else update) < len(CACHED) / 2


def test_a_stream_id_may_not_go_down(client):
    client.send(client.headers(5, GET))
    assert client.finish(5).body == b"hello"
    client.send(client.headers(3, GET))
    client.wait_for_close()
    assert client.goaways[-1] == (5, Error.PROTOCOL)


def test_a_stream_id_may_not_be_used_again(client):
    assert_serves(client)
    client.send(client.headers(1, GET))
    client.wait_for_close()
    assert client.goaways[-1] == (1, Error.STREAM_CLOSED)


def test_trailers_may_cross_a_reset(client):
    stream = client.start("/a.txt", "POST", [("content-length", str(1 << 20))], end=False)
    client.wait(lambda: client.streams[stream].reset is not None)
    client.send(client.headers(stream, [("x-trailer", "t")]))
    assert_serves(client)


@pytest.mark.parametrize("follower", ["ping", "pipelined request", "FIN"])
def test_later_bytes_do_not_hide_the_wait_of_a_request(phased, certificate, follower):
    """TCP dates a read by its newest bytes."""
    daemon = start(phased, certificate, "--allow-scenarios")

    def blocked_ms():
        return (daemon.admin("/stats").json()["workers"][0]["blocked"] or {"ms": 0})["ms"]

    def waited():
        return daemon.metrics().sum("phased_http_request_stage_seconds_sum", stage="loop")

    request = "GET /a.txt HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with Http2(daemon.tls_port) as client, daemon.connect() as plain, ThreadPoolExecutor() as pool:
        assert_serves(client)
        assert plain.get("/a.txt").status == 200
        pool.submit(daemon.admin, "/scenario", body="setImmediate\n  busy 1500\n")
        wait_until(lambda: blocked_ms() > 0)
        stream = client.start("/a.txt") if follower == "ping" else plain.send(request)
        sent_at = time.monotonic()
        wait_until(lambda: not 0 < blocked_ms() < 1200)
        if follower == "ping":
            client.send(frame(Frame.PING, 0, bytes(8)))
        elif follower == "FIN":
            plain.socket.shutdown(socket.SHUT_WR)
        else:
            plain.send(request)
        assert (client.finish(stream) if stream else plain.read_response()).status == 200
        seen = time.monotonic() - sent_at
    wait_until(lambda: waited() > 0.7 * seen, "the whole wait to be reported")


def test_a_stream_window_is_kept_to_the_byte(daemon):
    with Http2(daemon.tls_port, window=0) as client:
        stream = client.start("/big.bin")
        response = client.streams[stream]
        client.wait(lambda: response.status)
        granted = 0
        for more in (1, 2, FRAME_MAX + 1):
            client.sync()
            assert len(response.body) == granted
            client.widen(stream, more)
            granted += more
            client.wait(lambda granted=granted: len(response.body) >= granted)
        assert response.body == BIG[:granted]


def test_the_connection_window_is_kept(daemon):
    with Http2(daemon.tls_port, window=WINDOW_DEFAULT) as client:
        client.send(settings_frame({Setting.INITIAL_WINDOW_SIZE: WINDOW_MAX}))
        stream = client.start("/big.bin")
        client.wait(lambda: len(client.streams[stream].body) >= WINDOW_DEFAULT)
        client.sync()
        assert len(client.streams[stream].body) == WINDOW_DEFAULT
        client.widen(0, len(BIG))
        assert client.finish(stream).body == BIG


def test_a_window_may_go_negative(daemon):
    with Http2(daemon.tls_port, window=3) as client:
        stream = client.start("/a.txt")
        client.wait(lambda: client.streams[stream].body)
        client.send(settings_frame({Setting.INITIAL_WINDOW_SIZE: 1}))
        client.widen(stream, 2)
        client.sync()
        assert client.streams[stream].body == b"hel"
        client.widen(stream, 2)
        assert client.finish(stream).body == b"hello"


def test_a_blocked_stream_holds_up_no_other(daemon):
    with Http2(daemon.tls_port, window=5) as client:
        blocked = client.start("/big.bin")
        assert_serves(client)
        assert not client.streams[blocked].ended


def test_a_stream_past_the_limit_is_refused_and_counted(daemon):
    def hits():
        return daemon.metrics().sum("phased_http_limit_hits_total", limit="streams")

    before = hits()
    with Http2(daemon.tls_port, window=0) as client:
        streams = [client.start("/a.txt") for _ in range(9)]
        assert client.finish(streams.pop()).reset == Error.REFUSED_STREAM
        client.send(settings_frame({Setting.INITIAL_WINDOW_SIZE: 100}))
        assert all(client.finish(stream).body == b"hello" for stream in streams)
        assert_serves(client)
    assert hits() == before + 1


def test_a_cancelled_download_frees_its_stream(daemon):
    with Http2(daemon.tls_port, window=10) as client:
        for count in range(20):
            stream = client.start("/big.bin" if count % 2 else f"/missing-{count}")
            if count % 4 == 1:
                client.wait(lambda stream=stream: client.streams[stream].body)
            client.send(frame(Frame.RST_STREAM, stream, word(Error.CANCEL)))
        assert_serves(client)


def test_a_flood_of_resets_ends_the_connection(daemon, client):
    flood = b""
    for _ in range(1500):
        stream = client.new_stream()
        flood += client.headers(stream, GET) + frame(Frame.RST_STREAM, stream, word(Error.CANCEL))
    client.send(flood)
    client.wait_for_close()
    assert client.goaways and client.goaways[-1][0] < stream
    assert daemon.get("/a.txt").status == 200


def test_endless_continuations_end_the_connection(client):
    client.send(frame(Frame.HEADERS, 1, b"\x82") + frame(Frame.CONTINUATION, 1) * 50)
    client.wait_for_close()
    assert client.streams[1].status is None


@pytest.mark.parametrize(
    ("path", "extra", "status"),
    [
        ("/a.txt?" + "q" * 8000, [], 200),
        ("/a.txt?" + "q" * 8200, [], 414),
        ("/a.txt", [("cookie", "c" * 30000)], 200),
        ("/a.txt", [("cookie", f"c{n}=v") for n in range(300)], 200),
        ("/a.txt", [("cookie", "c" * 33000)], 431),
        ("/a.txt", [("x-same", "v" * 2000)] * 50, 431),
        ("/a.txt", [("host", "localhost"), ("te", "trailers")], 200),
        ("/a.txt", [("host", "other.test")], 400),
        ("/a.txt", [("expect", "miracles")], 417),
        ("/a.txt#part", [], 400),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_head_is_judged_without_harm_to_the_connection(client, path, extra, status):
    assert client.get(path, extra).status == status
    assert_serves(client)


def test_a_head_that_inflates_to_megabytes_is_refused(client):
    assert client.get("/a.txt", [("x-same", "v" * 3000)] * 2000).status in (None, 431)
    assert_serves(client)


MALFORMED = {
    "upper case": [*GET, ("Accept", "*/*")],
    "space in name": [*GET, ("a b", "c")],
    "empty name": [*GET, ("", "c")],
    "line break in value": [*GET, ("a", "b\r\nrange: bytes=0-0")],
    "nul in value": [*GET, ("a", "b\0")],
    "leading space in value": [*GET, ("a", " b")],
    "connection": [*GET, ("connection", "close")],
    "transfer-encoding": [*GET, ("transfer-encoding", "chunked")],
    "te": [*GET, ("te", "gzip")],
    "length without content": [*GET, ("content-length", "5")],
    "late pseudo-field": [*GET[:3], ("a", "b"), GET[3]],
    "unknown pseudo-field": [*GET, (":other", "b")],
    "two paths": [*GET, GET[3]],
    "empty path": request_fields(""),
    "relative path": request_fields("a.txt"),
    "space in path": request_fields("/a.txt HTTP/1.1"),
    "space in method": request_fields("/a.txt", "GET /"),
    "user in authority": [*GET[:2], (":authority", "me@localhost"), GET[3]],
    "absolute path": [GET[0], (":scheme", "x"), GET[2], (":path", "http://other.test/a.txt")],
    **{f"no {name}": [f for f in GET if f[0] != name] for name, _ in GET},
}


def assert_refused(client, stream, may_end_connection):
    response = client.streams[stream]
    client.wait(lambda: response.ended or response.reset is not None or client.goaways)
    if may_end_connection and client.goaways:
        assert (client.goaways[-1][1], response.status) == (Error.PROTOCOL, None)
    else:
        assert response.reset == Error.PROTOCOL or response.status == 400
        assert_serves(client)


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_request_fails_alone(client, name, stream_errors_end_connection):
    stream = client.new_stream()
    client.send(client.headers(stream, MALFORMED[name]))
    assert_refused(client, stream, stream_errors_end_connection)


def test_host_may_stand_for_authority(client):
    client.send(client.headers(1, [*GET[:2], GET[3], ("host", "localhost")]))
    assert client.finish(1).body == b"hello"


def test_options_for_the_server_and_connect(client):
    assert client.finish(client.start("*", "OPTIONS")).status in (200, 204)
    stream = client.new_stream()
    client.send(client.headers(stream, [(":method", "CONNECT"), (":authority", "a:1")], end=False))
    assert client.finish(stream).status == 501


@pytest.mark.parametrize(
    ("frames", "error"),
    [
        (frame(Frame.DATA, 0, b"x"), Error.PROTOCOL),
        (frame(Frame.DATA, 1, b"x"), Error.PROTOCOL),
        (frame(Frame.HEADERS, 2, b"\x82", END_HEADERS), Error.PROTOCOL),
        (frame(Frame.HEADERS, 1, b"\xff\x7f", END_HEADERS), Error.COMPRESSION),
        (frame(Frame.HEADERS, 1, bytes(FRAME_MAX + 1), END_HEADERS), Error.FRAME_SIZE),
        (frame(Frame.HEADERS, 1, b"\x82") + frame(Frame.PING, 0, bytes(8)), Error.PROTOCOL),
        (frame(Frame.CONTINUATION, 1, b"\x82", END_HEADERS), Error.PROTOCOL),
        (frame(Frame.PUSH_PROMISE, 1, word(2), END_HEADERS), Error.PROTOCOL),
        (frame(Frame.PRIORITY, 0, word(1) + b"\1"), Error.PROTOCOL),
        (frame(Frame.PING, 0, bytes(7)), Error.FRAME_SIZE),
        (frame(Frame.WINDOW_UPDATE, 0, word(1)), Error.FLOW_CONTROL),
        (settings_frame({Setting.MAX_FRAME_SIZE: 100}), Error.PROTOCOL),
    ],
    ids=lambda value: value.name if isinstance(value, Error) else value[3:12].hex(),
)
def test_a_connection_error_is_named_before_the_close(client, frames, error):
    client.send(frames)
    client.wait_for_close()
    assert client.goaways[-1][1] == error


def test_unknown_frames_and_priorities_are_ignored(client):
    client.send(frame(0xFA, 0, b"?") + frame(Frame.PRIORITY, 99, word(0) + b"\1"))
    assert_serves(client)


def test_a_wrong_preface_is_not_served(daemon):
    with Connection(daemon.tls_port, tls_client(alpn=["h2"])) as connection:
        connection.send("GET /a.txt HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b"hello" not in connection.read_to_end()


def upload(client, stream, size):
    """Stops early if the server has answered."""
    response = client.streams[stream]
    for _ in range(size // 8192):
        client.wait(lambda: client.window >= 8192 or response.ended)
        if response.ended:
            return
        client.send(frame(Frame.DATA, stream, bytes(8192)))
        client.window -= 8192


def test_content_larger_than_the_window_is_consumed(client):
    for _ in range(3):
        stream = client.start("/a.txt", "POST", end=False)
        upload(client, stream, 96 << 10)
        client.send(frame(Frame.DATA, stream, b"\3xpad", PADDED))
        client.send(client.headers(stream, [("x-trailer", "t")]))
        assert client.finish(stream).status == 405
    assert_serves(client)


@pytest.mark.parametrize("extra", [[], [("content-length", str(1 << 20))]])
def test_too_much_content_gets_413_and_is_told_to_stop(client, extra):
    stream = client.start("/a.txt", "POST", extra, end=False)
    upload(client, stream, 1 << 20)
    client.wait(lambda: client.streams[stream].reset is not None)
    assert (client.streams[stream].status, client.streams[stream].reset) == (413, Error.NONE)
    assert_serves(client)


def test_content_must_match_its_length(client, stream_errors_end_connection):
    stream = client.start("/a.txt", "POST", [("content-length", "2")], end=False)
    client.send(frame(Frame.DATA, stream, b"abc", END_STREAM))
    assert_refused(client, stream, stream_errors_end_connection)
    assert client.streams[stream].status is None


def test_100_continue(client):
    stream = client.start("/a.txt", extra=[("expect", "100-continue")], end=False)
    client.wait(lambda: client.streams[stream].status)
    client.send(frame(Frame.DATA, stream, b"abc", END_STREAM))
    assert client.finish(stream).statuses == [100, 200]


def test_a_client_that_has_said_goodbye_gets_its_response(client):
    stream = client.start("/big.bin")
    client.send(frame(Frame.GOAWAY, 0, bytes(8)))
    socket.socket.shutdown(client.socket, socket.SHUT_WR)
    assert client.finish(stream).body == BIG
    client.wait_for_close()


def test_a_client_that_leaves_a_blocked_stream_is_let_go(phased, certificate):
    daemon = start(phased, certificate, "--send-timeout", "1h", "--stop-timeout", "0")
    with Http2(daemon.tls_port, window=0) as client:
        stream = client.start("/a.txt")
        client.wait(lambda: client.streams[stream].status)
        client.sync()
    wait_until(lambda: daemon.metrics().sum("phased_http_connections") == 0)


def test_a_file_cut_short_resets_only_its_stream(module_phased, daemon):
    path = write_file(module_phased.root / "shrinks.bin", BIG * 4)
    let_changes_show()
    with Http2(daemon.tls_port, window=10) as client:
        stream = client.start("/shrinks.bin")
        client.wait(lambda: client.streams[stream].body)
        path.write_bytes(b"")
        client.widen(0, 1 << 30)
        client.widen(stream, 1 << 30)
        response = client.finish(stream)
        assert (response.ended, response.reset) == (False, Error.INTERNAL)
        assert_serves(client)


def test_stop_says_goaway_twice_and_finishes_the_streams(phased, certificate):
    daemon = start(phased, certificate)
    with Http2(daemon.tls_port, window=10) as client:
        download = client.start("/big.bin")
        client.wait(lambda: client.streams[download].body)
        daemon.signal(signal.SIGTERM)
        client.wait(lambda: client.goaways)
        assert client.goaways == [(2**31 - 1, Error.NONE)]
        on_its_way = client.start("/a.txt")
        client.wait(lambda: len(client.goaways) == 2)
        assert client.goaways[1] == (on_its_way, Error.NONE)
        client.widen(0, len(BIG))
        client.widen(download, len(BIG))
        assert client.finish(on_its_way).body == b"hello"
        assert client.finish(download).body == BIG
        client.wait_for_close()
    assert daemon.wait() == 0


def test_stop_does_not_wait_for_a_silent_client(phased, certificate):
    daemon = start(phased, certificate, "--stop-timeout", "1h", "--idle-timeout", "1h")
    with Http2(daemon.tls_port) as client:
        assert_serves(client)
        client.answers_pings = False
        daemon.signal(signal.SIGTERM)
        client.wait_for_close()
        assert client.goaways[-1] == (1, Error.NONE)
        assert daemon.wait() == 0


def ping_until_closed(client):
    def closed():
        with contextlib.suppress(AssertionError, OSError):
            client.sync()
            return False
        return True

    wait_until(closed)


@pytest.mark.parametrize("limit", ["idle", "header", "send"])
def test_pings_do_not_put_off_a_deadline(phased, certificate, limit):
    daemon = start(phased, certificate, f"--{limit}-timeout", "700ms")
    with Http2(daemon.tls_port, window=0) as client:
        if limit != "idle":
            client.start("/a.txt", end=limit == "send")
        ping_until_closed(client)
    assert daemon.metrics().sum("phased_http_limit_hits_total", limit=f"{limit}_timeout") == 1
