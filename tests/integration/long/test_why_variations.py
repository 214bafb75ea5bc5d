"""`make check-why`: every cause in other sizes and surroundings, pairs of causes, and calm."""

# ruff: noqa: F811

import os
import random
import time
from contextlib import ExitStack

import pytest

import incidents
from incidents import PAGES, VISITOR, connect, get, stage, stage_and_ask  # noqa: F401

CAUSES = [
    *("Callback", "Blocked", "Stopped", "Throttled", "Descheduled", "Overload", "Handshakes"),
    *("AcceptQueue", "Disk", "SlowClients", "Down"),
]


@pytest.mark.parametrize(("size", "workers", "calm_seconds"), [(3, 1, 0), (2, 4, 8)])
@pytest.mark.parametrize("name", CAUSES)
def test_other_sizes(stage, name, size, workers, calm_seconds):
    stage.workers = workers
    stage_and_ask(stage, [getattr(incidents, name)()], size, calm_seconds)


@pytest.mark.parametrize(
    "pair",
    [
        "Disk+Callback",
        "Disk+SlowClients",
        "Disk+Overload",
        "Blocked+SlowClients",
        "Stopped+SlowClients",
        "Throttled+Disk",
        "Handshakes+SlowClients",
    ],
)
def test_two_causes(stage, pair):
    stage_and_ask(stage, [getattr(incidents, name)() for name in pair.split("+")], size=2)


def test_downloads_that_begin_to_crawl(stage):
    stage_and_ask(stage, [incidents.CrawlingClients()], calm_seconds=6)


@pytest.mark.parametrize("rate", ["400K", "1M", "5M"])
def test_a_crowd_of_steady_downloads_is_no_cause(stage, rate):
    daemon = stage.start()
    time.sleep(6)
    since = time.time()
    with ExitStack() as stack:
        for _ in range(8):
            url = daemon.url("/video/film.mp4")
            stack.enter_context(stage.program("curl", "-s", "--limit-rate", rate, url))
        time.sleep(20)
    causes = stage.why(since, time.time())["causes"]
    assert {cause["cause"] for cause in causes} & {"slow_clients", "disk"} == set(), causes


def test_ordinary_mixed_load_has_no_incident(stage):
    """Pages over three protocols, missing files, downloads at many speeds, and reloads."""
    chance = random.Random(14)
    stage.workers = 2
    daemon = stage.start()

    def download():
        connection = connect(daemon.port, VISITOR)
        path, pause = chance.choice([("/video/film.mp4", 0), ("/downloads/usual.iso", 0.03)])
        with connection.sock:
            connection.request("GET", path)
            response = connection.getresponse()
            while response.read(1 << 16) and not stage.ended.wait(pause * chance.random()):
                pass
        stage.ended.wait(chance.expovariate(1 / 5))

    def visit():
        connection = connect(daemon.tls_port, VISITOR, tls=True)
        with connection.sock:
            for path in [*chance.sample(PAGES, 8), "/hot/item.bin", f"/gone/{chance.random()}"]:
                get(connection, path)
        stage.ended.wait(chance.expovariate(20))

    for job in (download, download, download, visit, visit, visit):
        stage.background(job)
    deadline = time.monotonic() + int(os.environ.get("PHASED_CALM_SECONDS", 600))
    while time.monotonic() < deadline:
        time.sleep(10)
        assert daemon.admin("/reload", body="").status == 200
    stage.restart()
    answer = stage.daemon.admin("/why").json()
    print(answer["headline"])
    assert answer["requests"] > 1000
    assert [found for found in answer["incidents"] if found["cause"] != "down"] == []
    assert answer["cause"] == "none"
