"""Mixed load in which every answer is checked, while the site is deployed and reloaded."""

import os
import random
import shutil
import signal
import socket
import struct
import threading
import time
from collections import Counter
from functools import lru_cache

from harness import wait_until, write_file
from http2_client import WINDOW_MAX, Error, Frame, Http2, frame, word

PROTOCOLS = ("http", "tls", "h2")
SHOWS_WITHIN = 0.05  # seconds after a deploy; docs/serving.md promises it
SMALL = {f"/small/{number}.txt": 100 + number * 350 for number in range(48)}
LARGE = {"/medium.bin": 100_000, "/large.bin": 700_000, "/huge.bin": 3_000_000}
SIZES = SMALL | LARGE


def reset(sock):
    """Makes the coming close a reset."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def request_text(path, fields=()):
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields)
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{lines}\r\n"


class Client:
    """One connection of any protocol, for several requests at once."""

    def __init__(self, daemon, protocol, window=WINDOW_MAX):
        self.is_http2 = protocol == "h2"
        self.link = (
            Http2(daemon.tls_port, window) if self.is_http2 else daemon.connect(protocol == "tls")
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.link.__exit__()

    def ask(self, requests):
        """Each request is a path and its fields. Returns what answers() needs."""
        if self.is_http2:
            return [self.link.start(path, extra=fields) for path, fields in requests]
        self.link.send("".join(request_text(*request) for request in requests))
        return requests

    def answers(self, asked):
        """Yields each status and body. Raises OSError for a response that was cut short."""
        for request in asked:
            response = self._finish(request) if self.is_http2 else self.link.read_response()
            yield response.status, bytes(response.body)

    def get(self, path, fields=()):
        return next(self.answers(self.ask([(path, fields)])))

    def _finish(self, number):
        stream = self.link.streams[number]
        self.link.wait(lambda: stream.ended or stream.reset is not None or self.link.closed)
        if not stream.ended:
            raise ConnectionError(f"stream cut, with reset {stream.reset}")
        return self.link.streams.pop(number)


@lru_cache(maxsize=4 * len(SIZES))
def content(path, release):
    """Every 16 bytes name their release, and the whole depends on the path too."""
    stamp = b"%08d" % release
    noise = random.Random(f"{path} {release}").randbytes(8 * 509)
    block = b"".join(stamp + noise[at : at + 8] for at in range(0, len(noise), 8))
    return (block * (SIZES[path] // len(block) + 1))[: SIZES[path]]


class Site:
    """Releases behind a link. Each is deleted as soon as the next is live."""

    def __init__(self, folder):
        self.folder = folder
        self.link = folder / "current"
        self.live_since = []
        self.deploy()

    def deploy(self):
        release = len(self.live_since)
        if release % 3 == 2:
            self._replace_each_file(release)
        else:
            self._swap_the_link(release)
        self.live_since.append(time.monotonic())

    def oldest_allowed(self):
        release = len(self.live_since) - 1
        while release and self.live_since[release] > time.monotonic() - SHOWS_WITHIN:
            release -= 1
        return release

    def _replace_each_file(self, release):
        for path in SIZES:
            write_file(self.folder / "next", content(path, release)).rename(f"{self.link}{path}")

    def _swap_the_link(self, release):
        old, new = self.link.resolve(), self.folder / f"release-{release}"
        for path in SIZES:
            write_file(new / path[1:], content(path, release))
        (self.folder / "next").symlink_to(new.name)
        os.rename(self.folder / "next", self.link)
        if release:
            shutil.rmtree(old)


def pick_request(chance):
    """A path, and the offset from which it is wanted."""
    kind = chance.random()
    if kind < 0.1:
        return f"/small/missing-{chance.getrandbits(64)}", 0
    path = chance.choice(list(LARGE if kind < 0.15 else SMALL))
    return path, 16 * chance.randrange(SIZES[path] // 16) if chance.random() < 0.1 else 0


def check_answer(path, offset, oldest, status, body):
    assert status == (404 if path not in SIZES else 206 if offset else 200), (path, status)
    if status != 404:
        release = int(body[:8])
        assert release >= oldest, f"{path} is from release {release}, not {oldest}"
        is_intact = body == content(path, release)[offset:]
        assert is_intact, f"{path} from {offset} is damaged"


class Traffic:
    """Runs from the start of a `with` block to its end, which raises the first failure."""

    def __init__(self, daemon, site, clients=2, pause=1.0):
        """clients is for each protocol, and pause is the time between deploys or reloads."""
        self.daemon, self.site = daemon, site
        self.counts = Counter()
        self.failures = []
        self.ended = threading.Event()
        self._lock = threading.Lock()
        jobs = [(self._fetch, 0, protocol) for protocol in PROTOCOLS * clients]
        jobs += [(self._abandon, pause / 20), (self._scrape, pause / 10)]
        jobs += [(self._deploy, pause), (self._reload, pause)]
        self._threads = [
            threading.Thread(target=self._repeat, args=(random.Random(seed), *job))
            for seed, job in enumerate(jobs)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.ended.set()
        for thread in self._threads:
            thread.join()
        if self.failures:
            raise self.failures[0]

    def _count(self, name, amount=1):
        with self._lock:
            self.counts[name] += amount

    def _repeat(self, chance, job, pause, *arguments):
        try:
            while not self.ended.wait(pause * chance.uniform(0.5, 1.5)):
                job(chance, *arguments)
        except Exception as failure:
            self.failures.append(failure)
            self.ended.set()

    def _fetch(self, chance, protocol):
        with Client(self.daemon, protocol) as client:
            for _ in range(chance.choice([1, 5, 30])):
                picks = [pick_request(chance) for _ in range(chance.choice([1, 4, 16]))]
                oldest = self.site.oldest_allowed()
                asked = client.ask(
                    [(path, [("range", f"bytes={at}-")] if at else []) for path, at in picks]
                )
                for pick, (status, body) in zip(picks, client.answers(asked), strict=True):
                    check_answer(*pick, oldest, status, body)
                    self._count("bytes", len(body))
                self._count(protocol, len(picks))

    def _abandon(self, chance):
        with Client(self.daemon, chance.choice(PROTOCOLS)) as client:
            asked = client.ask([(path, []) for path in chance.sample(list(LARGE), 3)])
            if client.is_http2:
                client.link.send(frame(Frame.RST_STREAM, asked[-1], word(Error.CANCEL)))
            client.link.input.read(chance.choice([0, 1, 50_000, 400_000]))
            reset(client.link.socket)
        self._count("resets")

    def _scrape(self, chance):
        path = chance.choice(["/metrics", "/stats", "/history", "/stalls", "/trace", "/readyz"])
        assert self.daemon.admin(path).status == 200, path
        self._count("scrapes")

    def _deploy(self, _):
        self.site.deploy()
        self._count("deploys")

    def _reload(self, chance):
        self.daemon.signal(chance.choice([signal.SIGHUP, signal.SIGUSR1]))
        response = self.daemon.admin("/reload", body="")
        assert response.status == 200, response.text
        self._count("reloads")


def slow_reader(daemon, protocol, paths, window=WINDOW_MAX):
    """Asks for the paths, and reads nothing. The window is each HTTP/2 stream's."""
    client = Client(daemon, protocol, window)
    client.link.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.ask([(path, []) for path in paths])
    return client


def wait_until_nothing_moves(daemon):
    def sent():
        time.sleep(0.1)
        daemon.wait_until_idle()
        return daemon.metrics().sum("phased_http_sent_bytes_total")

    wait_until(lambda: sent() == sent() == sent(), "the output to stop")
