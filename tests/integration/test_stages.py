"""A request's time goes to the stage that it waited in, and the stages add up."""

import json
import os
import socket
import ssl
import time

import pytest

from harness import HOST, PATIENCE, tls_client, wait_until, write_file
from injector import SHORTEN, Injector
from traffic import PROTOCOLS, Client, request_text, wait_until_nothing_moves

PAUSE = 0.3


def stages_after(daemon, requests):
    wait_until(lambda: daemon.metrics().sum("phased_http_requests_total") == requests)
    name = "phased_http_request_stage_seconds_sum"
    wait_until(lambda: daemon.metrics().sum(name.replace("sum", "count")) == 6 * requests)
    metrics = daemon.metrics()
    duration = metrics.sum("phased_http_request_duration_seconds_sum")
    assert metrics.sum(name) == pytest.approx(duration, abs=1e-4)
    return lambda stage: metrics.sum(name, stage=stage)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_full_socket_is_the_clients_time(phased, root, writable, certificate, protocol):
    os.truncate(write_file(root / "big", ""), 16 * 2**20)
    log = writable / "log"
    daemon = phased("--access-log", log, "--access-log-format", "json", tls=certificate)
    with Client(daemon, protocol) as client:
        asked = client.ask([("/big", [])])
        wait_until(lambda: daemon.metrics().sum("phased_http_sent_bytes_total") > 20_000)
        wait_until_nothing_moves(daemon)
        time.sleep(PAUSE)
        assert next(client.answers(asked))[0] == 200
    assert stages_after(daemon, 1)("client") >= PAUSE
    line = json.loads(wait_until(log.read_text))
    parts = sum(line[f"{part}_ms"] for part in ("loop_wait", "pool_wait", "disk", "send"))
    assert parts == pytest.approx(line["duration_ms"])
    assert line["send_ms"] >= line["client_wait_ms"] >= 1000 * PAUSE


def test_a_closed_window_is_the_clients_time_though_a_disk_read_follows(
    phased, root, folder, certificate
):
    os.truncate(write_file(root / "big", ""), 2**26)
    injector = Injector(folder)
    daemon = phased(tls=certificate, env=injector.env)
    steps = 20
    # While reads are tampered with, none finds its bytes in memory.
    with injector.failing("pread", SHORTEN, first=2**40), Client(daemon, "h2", 100) as client:
        [number] = client.ask([("/big", [("range", f"bytes=1-{100 * (steps + 1)}")])])
        stream = client.link.streams[number]
        for step in range(1, steps + 1):
            client.link.wait(lambda step=step: len(stream.body) == 100 * step)
            time.sleep(0.05)
            client.link.widen(number, 100)
        client.link.finish(number)
    assert stages_after(daemon, 1)("client") >= steps * 0.05 / 2


def test_a_handshake_is_charged_to_the_first_request_alone(phased, root, certificate):
    write_file(root / "small", "small")
    daemon = phased(tls=certificate)
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = tls_client().wrap_bio(incoming, outgoing)
    with socket.create_connection((HOST, daemon.tls_port), PATIENCE) as link:
        began = time.monotonic()
        while True:
            try:
                tls.do_handshake()
                break
            except ssl.SSLWantReadError:
                link.sendall(outgoing.read())
                incoming.write(link.recv(65536))
        time.sleep(PAUSE)  # before the client's last flight
        tls.write(request_text("/small").encode() * 8)
        link.sendall(outgoing.read())
        handshake = stages_after(daemon, 8)("handshake")
        assert PAUSE / 2 <= handshake <= time.monotonic() - began
