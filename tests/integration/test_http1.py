"""Where HTTP/1.1 requests and responses begin and end (RFC 9112), over plain sockets and TLS."""

import contextlib
import random
import socket
import threading

import pytest

from harness import wait_until, write_file

BIG = random.Random(1).randbytes(3 << 20)
HEAD = "GET /a.txt HTTP/1.1\r\nHost: h\r\n"
GET = HEAD + "\r\n"
LAST = "GET /last.txt HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n"
CHUNKED = HEAD + "Transfer-Encoding: chunked\r\n\r\n"


def start(launcher, certificate, *flags):
    write_file(launcher.root / "a.txt", "hello")
    write_file(launcher.root / "last.txt", "last")
    write_file(launcher.root / "big.bin", BIG)
    return launcher("--workers", 1, *flags, tls=certificate)


@pytest.fixture(scope="module")
def daemon(module_phased, certificate):
    return start(module_phased, certificate, "--max-body", "64K")


@pytest.fixture(params=["plain", "tls"])
def connection(request, daemon):
    with daemon.connect(tls=request.param == "tls") as opened:
        yield opened


def responses_to_end(connection):
    responses = []
    while connection.input.peek():
        responses.append(connection.read_response())
    return responses


def half_close(connection):
    socket.socket.shutdown(connection.socket, socket.SHUT_WR)


ACCEPTED = {
    "blank lines first": "\r\n\r\n" + GET,
    "a later minor version": GET.replace("1.1", "1.9"),
    "empty host": "GET /a.txt HTTP/1.1\r\nHost:\r\n\r\n",
    "IPv6 host": GET.replace(": h", ": [::1]:80"),
    "absolute form": GET.replace("/a.txt", "HTTP://h:80/a.txt"),
    "bytes past ASCII": HEAD + "X: é\t~\r\n\r\n",
    "upgrade is ignored": HEAD + "Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n",
    "close inside a word": HEAD + "Connection: closed\r\n\r\n",
    "zero length": HEAD + "Content-Length: 000\r\n\r\n",
    "a request as content": HEAD + f"Content-Length: {len(GET)}\r\n\r\n{GET}",
    "a request as a chunk": CHUNKED + f"{len(GET):X}\r\n{GET}\r\n0\r\n\r\n",
    "content at the limit": HEAD + "Content-Length: 65536\r\n\r\n" + "x" * 65536,
    "tiny chunks": CHUNKED + "1\r\nx\r\n" * 10000 + "0\r\n\r\n",
    "chunk extensions": CHUNKED + '01 ; a = "b\\";" ;c\r\nx\r\n000;d=e\r\n\r\n',
    "trailers frame nothing": CHUNKED + "0\r\nContent-Length: 9\r\nConnection: close\r\n\r\n",
    "coding in capitals": HEAD + "Transfer-Encoding:\tCHUNKED \r\n\r\n0\r\n\r\n",
    "expectation in 1.0": "GET /a.txt HTTP/1.0\r\nConnection: keep-alive\r\n"
    "Expect: 100-continue\r\nContent-Length: 1\r\n\r\nx",
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_the_next_request_starts_where_this_one_ends(connection, name):
    connection.send(ACCEPTED[name] + LAST)
    assert [r.body for r in responses_to_end(connection)] == [b"hello", b"last"]


REFUSED = {
    "bare LF": (GET.replace("\r\n", "\n"), 400),
    "bare LF in a field": (HEAD + "X: a\nContent-Length: 5\r\n\r\n", 400),
    "space first": (" " + GET, 400),
    "two spaces": (GET.replace(" ", "  ", 1), 400),
    "no version": ("GET /a.txt\r\n", 400),
    "lower-case version": (GET.replace("HTTP", "http"), 400),
    "HTTP/2 preface": ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 505),
    "asterisk for GET": (GET.replace("/a.txt", "*"), 400),
    "user in target": (GET.replace("/a.txt", "http://me@h/a.txt"), 400),
    "path in host": (GET.replace(": h", ": h/x"), 400),
    "space before the first field": (GET.replace("Host", " Host"), 400),
    "empty name": (HEAD + ": x\r\n\r\n", 400),
    "empty length": (HEAD + "Content-Length:\r\n\r\n", 400),
    "hexadecimal length": (HEAD + "Content-Length: 0x0\r\n\r\n", 400),
    "list of lengths": (HEAD + "Content-Length: 0, 5\r\n\r\n", 400),
    "chunked not last": (HEAD + "Transfer-Encoding: chunked, gzip\r\n\r\n0\r\n\r\n", 400),
    "chunked twice": (HEAD + "Transfer-Encoding: chunked\r\n" * 2 + "\r\n0\r\n\r\n", 400),
    "unknown coding first": (HEAD + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 501),
    "chunked in 1.0": (CHUNKED.replace("1.1", "1.0") + "0\r\n\r\n", 400),
    "no chunk size": (CHUNKED + "\r\n\r\n", 400),
    "chunk size with 0x": (CHUNKED + "0x0\r\n\r\n", 400),
    "chunk too long": (CHUNKED + "1\r\nxy\r\n0\r\n\r\n", 400),
    "bare LF in an extension": (CHUNKED + '1;a="\n"\r\nx\r\n0\r\n\r\n', 400),
    "endless extension": (CHUNKED + "1;" + "a" * 40000, 400),
    "endless trailers": (CHUNKED + "0\r\n" + "A: b\r\n" * 7000, 400),
    "request as a trailer": (CHUNKED + "0\r\n", 400),
    "declared too large": (HEAD + "Content-Length: 65537\r\nExpect: 100-continue\r\n\r\n", 413),
    "chunks too large": (CHUNKED + f"8000\r\n{'x' * 0x8000}\r\n" * 3 + "0\r\n\r\n", 413),
    "unknown expectation": (HEAD + "Expect: miracles\r\n\r\n", 417),
    "many small fields": (HEAD + "A: b\r\n" * 6000 + "\r\n", 431),
    "tunnel": ("CONNECT h:443 HTTP/1.1\r\nHost: h:443\r\n\r\n", 501),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_comes_in_turn_and_ends_the_connection(connection, name):
    text, status = REFUSED[name]
    connection.send(GET + text + LAST)
    responses = responses_to_end(connection)
    assert [r.status for r in responses] == [200, status]
    assert responses[1].headers["Connection"] == "close"


def test_close_among_other_options(connection):
    connection.send(HEAD + "Connection: TE , CLOSE\r\n\r\n" + LAST)
    assert [r.body for r in responses_to_end(connection)] == [b"hello"]


def test_a_refused_head_request_has_no_content(connection):
    connection.send("HEAD /a.txt HTTP/1.1\r\n\r\n")
    assert connection.read_response("HEAD").status == 400
    assert connection.read_to_end() == b""


def test_100_continue_waits_for_earlier_responses(connection):
    big = GET.replace("a.txt", "big.bin")
    connection.send(big + HEAD + "Expect: 100-continue\r\nContent-Length: 1\r\n\r\n")
    assert connection.read_response().body == BIG
    assert connection.read_response().status == 100
    connection.send("x")
    assert connection.read_response().body == b"hello"


def test_a_deep_pipeline_is_answered_in_order_after_a_half_close(connection):
    contents = {"a.txt": b"hello", "last.txt": b"last", "big.bin": BIG}
    names = random.Random(3).choices(list(contents), [200, 200, 1], k=1200)
    connection.send("".join(GET.replace("a.txt", name) for name in names))
    half_close(connection)
    assert [r.body for r in responses_to_end(connection)] == [contents[name] for name in names]


@pytest.mark.parametrize("cut_short", [HEAD, CHUNKED + "5\r\nab"])
def test_a_request_cut_short_is_not_answered_as_whole(connection, cut_short):
    connection.send(GET + cut_short)
    half_close(connection)
    assert [r.status for r in responses_to_end(connection)] in ([200], [200, 400])


def test_a_download_survives_input_that_follows_its_close(connection):
    connection.send(LAST.replace("last.txt", "big.bin"))
    assert connection.read_head().status == 200
    connection.send(GET * 100)
    assert connection.read_to_end() == BIG


def test_a_refusal_reaches_a_client_that_is_still_sending(daemon):
    def send(connection):
        with contextlib.suppress(OSError):
            connection.send(HEAD + f"Content-Length: {len(BIG)}\r\n\r\n")
            connection.send(BIG)

    with daemon.connect() as connection:
        sender = threading.Thread(target=send, args=[connection])
        sender.start()
        sender.join()
        assert connection.read_response().status == 413


@pytest.mark.parametrize("begun", [HEAD, HEAD + "Content-Length: 9999\r\n\r\n"])
def test_a_trickle_does_not_put_off_the_deadline(phased, certificate, begun):
    daemon = start(phased, certificate, "--header-timeout", "500ms")
    with daemon.connect() as connection:
        connection.send(begun)

        def timed_out():
            with contextlib.suppress(OSError):
                connection.send("x")
            return daemon.metrics().sum("phased_http_limit_hits_total", limit="header_timeout")

        wait_until(timed_out)
        assert connection.read_response().status == 408
