"""Listeners that take the client's address from a PROXY header."""

import socket

import pytest

from harness import HOST, Connection, wait_until, write_file
from http2_client import Http2

V1 = b"PROXY TCP4 192.0.2.7 192.0.2.1 40000 80\r\n"
V2 = b"\r\n\r\n\0\r\nQUIT\n"
V2_IPV6 = V2 + b"\x21\x21\0\x24" + socket.inet_pton(socket.AF_INET6, "2001:db8::7") + bytes(20)
V2_LOCAL = V2 + b"\x20\0\0\0"
GET = b"GET /a.txt HTTP/1.1\r\nHost: h\r\n\r\n"


@pytest.fixture(scope="module")
def daemon(module_phased, certificate):
    write_file(module_phased.root / "a.txt", "hello")
    address = f"{HOST}:0 proxy-protocol"
    flags = ["--listen", address, "--listen-tls", address, "--access-log", "-"]
    return module_phased(*flags, *certificate.flags)


@pytest.mark.parametrize("piece", [1, 4096])
@pytest.mark.parametrize(
    ("header", "client"),
    [(V1, "192.0.2.7"), (V2_IPV6, "2001:db8::7"), (V2_LOCAL, HOST), (b"PROXY UNKNOWN\r\n", HOST)],
    ids=["v1", "v2", "local", "unknown"],
)
def test_the_log_names_the_real_client(daemon, header, client, piece):
    path = f"/a.txt?{len(header)}-{piece}"
    sent = header + GET.replace(b"/a.txt", path.encode())
    with Connection(daemon.port) as connection:
        for at in range(0, len(sent), piece):
            connection.send(sent[at : at + piece])
        assert connection.read_response().body == b"hello"
    line = wait_until(lambda: [line for line in daemon.lines if f"{path} " in line])[0]
    assert line.startswith(f"{client} - - ")


def test_the_header_comes_before_tls(daemon):
    with Http2(daemon.tls_port, before_tls=V1) as client:
        assert client.get("/a.txt?tls").body == b"hello"
    daemon.wait_for_log(r'^192\.0\.2\.7 .*"GET /a.txt\?tls HTTP/2.0" 200 5 ')


@pytest.mark.parametrize("header", [b"", V1.replace(b".7", b".777"), V2 + b"\x21\x11\xff\xff"])
def test_without_a_valid_header_nothing_is_served(daemon, header):
    def refused():
        return daemon.metrics().sum("phased_proxy_headers_refused_total")

    before = refused()
    with Connection(daemon.port) as connection:
        connection.send(header + GET)
        assert connection.read_to_end() == b""
    assert refused() == before + 1


def test_a_client_cannot_add_a_header_of_its_own(daemon):
    with Connection(daemon.port) as connection:
        connection.send(V2_LOCAL + V1 + GET)
        assert connection.read_response().status == 400


def test_other_listeners_do_not_take_one(phased):
    with phased().connect() as connection:
        connection.send(V1 + GET)
        assert connection.read_response().status == 400
