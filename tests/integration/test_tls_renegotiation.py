"""OpenSSL refuses each request to renegotiate with an alert and goes on, so a client that asks
without ever reading could fill the server's memory. No client library asks twice."""

import hmac
import socket
import ssl
import struct

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness import HOST, tls_client

HANDSHAKE, ALERT, TLS_1_2 = 22, 21, 0x0303
EMPTY_CLIENT_HELLO = b"\1\0\0\0"
SERVER_RANDOM = slice(11, 43)


def shake_hands(connection, key_log):
    """Returns the client's key block (RFC 5246 section 6.3)."""
    context = tls_client()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("ECDHE+AES128+AESGCM")
    context.keylog_filename = key_log
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    session = context.wrap_bio(incoming, outgoing)
    received = b""
    while True:
        try:
            session.do_handshake()
            break
        except ssl.SSLWantReadError:
            connection.sendall(outgoing.read())
            more = connection.recv(65536)
            assert more
            incoming.write(more)
            received += more
    client_random, secret = map(bytes.fromhex, key_log.read_text().split()[-2:])
    link = seed = b"key expansion" + received[SERVER_RANDOM] + client_random
    block = b""
    for _ in range(2):
        link = hmac.digest(secret, link, "sha256")
        block += hmac.digest(secret, link + seed, "sha256")
    return block


def first_record(keys, content):
    number = struct.pack(">Q", 1)
    described = number + struct.pack(">BHH", HANDSHAKE, TLS_1_2, len(content))
    sealed = number + AESGCM(keys[:16]).encrypt(keys[32:36] + number, content, described)
    return struct.pack(">BHH", HANDSHAKE, TLS_1_2, len(sealed)) + sealed


def test_asking_to_renegotiate_ends_the_connection(phased, certificate, tmp_path):
    daemon = phased("--header-timeout", "1h", tls=certificate)
    with socket.create_connection((HOST, daemon.tls_port), timeout=30) as connection:
        keys = shake_hands(connection, tmp_path / "keys")
        connection.sendall(first_record(keys, EMPTY_CLIENT_HELLO * 2))
        answer = connection.makefile("rb").read()
    # Two refusals show that the record was understood: a bad one would get a single fatal alert.
    assert answer[0] == answer[len(answer) // 2] == ALERT
    assert answer[:5] == answer[len(answer) // 2 :][:5]
