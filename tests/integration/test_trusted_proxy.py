"""X-Forwarded-For and X-Forwarded-Proto count only from a trusted proxy."""

import json
import re

import pytest

from harness import HOST, write_file
from traffic import PROTOCOLS, Client

FORWARDED = [("x-forwarded-for", "198.51.100.1, 192.0.2.7"), ("x-forwarded-for", "10.1.2.3")]


@pytest.fixture
def start(phased, root, certificate):
    write_file(root / "a.txt", "hello")
    log = ["--access-log", "-", "--access-log-format", "json"]
    return lambda *flags: phased(*log, *flags, tls=certificate)


def logged_client(daemon, path):
    return json.loads(daemon.wait_for_log(rf"\{{.*{re.escape(path)}.*\}}")[0])["client"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_client_is_the_last_untrusted_address(start, protocol):
    daemon = start("--trusted-proxy", HOST, "--trusted-proxy", "10.0.0.0/8")
    with Client(daemon, protocol) as client:
        client.get("/first", FORWARDED)
        client.get("/second")
    assert logged_client(daemon, "/first") == "192.0.2.7"
    assert logged_client(daemon, "/second") == HOST


@pytest.mark.parametrize("flags", [[], ["--trusted-proxy", "10.0.0.0/8"]])
def test_from_anyone_else_the_headers_mean_nothing(start, flags):
    daemon = start("--https-redirect", "443", *flags)
    with Client(daemon, "http") as client:
        assert client.get("/a.txt", [*FORWARDED, ("x-forwarded-proto", "https")])[0] == 301
    assert logged_client(daemon, "/a.txt") == HOST


def test_the_redirect_to_https_follows_the_proxy(start):
    daemon = start("--https-redirect", "443", "--trusted-proxy", HOST)
    assert daemon.get("/a.txt", {"X-Forwarded-Proto": "https"}).status == 200
    assert daemon.get("/a.txt", {"X-Forwarded-Proto": "http"}).status == 301
    assert daemon.get("/a.txt").status == 301
