"""Responses survive whatever records OpenSSL chooses to write, and however many."""

import os
import select
import subprocess

import pytest

from harness import HOST, PATIENCE, write_file
from traffic import request_text

BODY = b"".join(b"%07d\n" % line for line in range(400_000)) + b"the end\n"
PADDED = """openssl_conf = init
[init]
ssl_conf = ssl
[ssl]
system_default = policy
[policy]
RecordPadding = 16384
"""


def read_until(pipe, marker):
    seen = bytearray()
    while marker not in seen[-100_000:]:
        assert select.select([pipe], [], [], PATIENCE)[0], f"no {marker!r} in time"
        more = os.read(pipe.fileno(), 65536)
        assert more, f"closed before {marker!r}"
        seen += more
    return seen


@pytest.mark.parametrize("options", [[], ["-maxfraglen", "512"]], ids=["full", "short records"])
def test_padding_and_a_key_update_lose_nothing(phased, root, folder, certificate, options):
    write_file(root / "lines", BODY)
    daemon = phased(tls=certificate, env={"OPENSSL_CONF": str(write_file(folder / "cnf", PADDED))})
    command = ["openssl", "s_client", "-brief", "-connect", f"{HOST}:{daemon.tls_port}", *options]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as client:
        try:
            for _ in range(2):
                client.stdin.write(b"K\n")  # asks the server to update its keys too
                read_until(client.stderr, b"KEYUPDATE")
                client.stdin.write(request_text("/lines").encode())
                is_whole = read_until(client.stdout, b"the end\n").endswith(b"\r\n\r\n" + BODY)
                assert is_whole
        finally:
            client.kill()


def test_an_upload_that_is_refused_may_finish_and_read_why(phased, certificate):
    """The server has sent close_notify, and its reads end part of the way through a record."""
    with phased(tls=certificate).connect(tls=True) as connection:
        connection.send(
            f"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(BODY)}\r\n\r\n"
        )
        assert connection.read_response().status == 413
        for _ in range(4):
            connection.send(BODY)
