"""The example of server-sent events, built against the installed library."""

import re
import signal
from contextlib import ExitStack

import pytest

import test_library
from harness import HOST, Connection, Process, run, tls_client, write_file
from http2_client import Http2

installed = test_library.installed


@pytest.fixture(scope="module")
def program(installed):
    return installed.build("events")


@pytest.fixture
def events(installed, program, certificate, folder):
    write_file(folder / "index.html", "static")
    command = [program, f"{HOST}:0", certificate.cert, certificate.key, folder]
    process = Process(command, installed.env)
    process.port = int(process.wait_for_log(r"port (\d+)")[1])
    yield process
    process.signal(signal.SIGINT)
    assert process.wait() == 0, process.log


def subscribe(connection):
    """Returns the number of the thread that sends the events."""
    connection.send("GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert connection.read_head().headers["Content-Type"] == "text/event-stream"
    for number in (1, 2):
        event = connection.input.read(int(connection.input.readline(), 16) + 2).decode()
        match = re.fullmatch(rf"id: {number}\ndata: hello {HOST} from thread (\d)\n\n\r\n", event)
        assert match, event
    return match[1]


def test_both_threads_send_events_and_notice_clients_that_go(events, certificate):
    threads, count = set(), 0
    with ExitStack() as stack:
        while len(threads) < 2 and count < 20:
            connection = stack.enter_context(Connection(events.port, tls_client(certificate)))
            assert connection.get("/").text == "static"
            threads.add(subscribe(connection))
            count += 1
    assert threads == {"0", "1"}
    events.wait_for_log("a client left", count)


def test_events_and_files_share_an_http_2_connection(events):
    with Http2(events.port) as client:
        stream = client.start("/events")
        client.wait(lambda: b"id: 2\n" in client.streams[stream].body)
        assert client.get("/index.html").body == b"static"
        assert client.get("/missing").status == 404
    events.wait_for_log("a client left")


def test_a_signal_ends_it_with_streams_open(events):
    with Connection(events.port, tls_client()) as connection:
        subscribe(connection)
        events.signal(signal.SIGINT)
        assert events.wait() == 0
    assert "a client left" in events.log


def test_a_bad_key_is_named(installed, program, certificate, folder):
    command = [program, f"{HOST}:0", certificate.cert, certificate.cert, folder]
    assert "holds no private key" in run(*command, env=installed.env).stderr
