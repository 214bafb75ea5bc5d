"""Each allocation and system call fails in turn, while the daemon does each kind of work.

Here one daemon takes a sample of the faults. With FAULT_SWEEP=all, as in `make check-faults`, each
fault gets a new daemon, which has no spare memory yet to hide an allocation behind.
"""

import errno
import json
import os
import random
import signal
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import pytest

from fetchers import let_changes_show, let_stamps_settle
from harness import HOST, Connection, free_port, wait_until, write_file
from injector import FOR_GOOD, SHORTEN, Injector, descriptors, wait_until_at_rest
from traffic import PROTOCOLS, Client
from unpacking import SUFFIXES, pack, prose, unpack

EXHAUSTIVE = os.environ.get("FAULT_SWEEP") == "all"
SAMPLES = int(os.environ.get("FAULT_SAMPLES", 2000 if EXHAUSTIVE else 2))  # most calls to fail
NOISE = random.Random(1).randbytes(400_000)
STREAMED = bytes(13 * 2**20)  # too long for the cache
PROSE = prose(20_000)
FILES = {
    "small.txt": b"small",
    "packed.txt": PROSE,
    "packed.txt.gz": pack(PROSE, "gzip"),
    "script.js": PROSE,
    "medium.bin": NOISE[:70_000],
    "large.bin": NOISE,
    "streamed.bin": STREAMED,
    "folder/index.html": b"index",
    "404.html": b"own 404",
}


def is_prose(coding):
    """Where compressing fails, the file as it is remains a right answer."""
    return lambda body: body == PROSE or unpack(body, coding) == PROSE


# A path, its headers, the status, and the body, parts of it, or a test of it.
REQUESTS = [
    ("/small.txt", [], 200, b"small"),
    ("/packed.txt", [("accept-encoding", "gzip")], 200, is_prose("gzip")),
    ("/large.bin", [], 200, NOISE),
    ("/large.bin", [("range", "bytes=100-")], 206, NOISE[100:]),
    ("/medium.bin", [("range", "bytes=0-9,5000-5999")], 206, [NOISE[:10], NOISE[5000:6000]]),
    ("/absolute", [], 200, b"small"),
    ("/folder", [], 301, []),
    ("/folder/", [], 200, b"index"),
    ("/missing", [], 404, b"own 404"),
]
MEDIUM = [("/medium.bin", [], 200, NOISE[:70_000])]
COMPRESSED = [("/script.js", [("accept-encoding", each)], 200, is_prose(each)) for each in SUFFIXES]


@dataclass(frozen=True)
class Fault:
    calls: str
    error: int
    count: int = 1
    harmless: bool = False  # no client may notice it


TRANSFERS = "read write pread send sendfile"
FAULTS = {
    "no memory once": Fault("malloc", errno.ENOMEM),
    "no memory": Fault("malloc", errno.ENOMEM, count=FOR_GOOD),
    "no memory in OpenSSL": Fault("openssl", errno.ENOMEM),
    "no thread": Fault("thread", errno.EAGAIN, count=FOR_GOOD),
    "EMFILE": Fault("accept open descriptor ring", errno.EMFILE),
    "ENOSPC": Fault("write grow watch", errno.ENOSPC),
    "EIO": Fault("open stat folder read write pread sendfile", errno.EIO),
    "ENOBUFS": Fault("receive send sendfile", errno.ENOBUFS),
    "EINTR": Fault(f"{TRANSFERS} accept open receive wait ring", errno.EINTR, 2, harmless=True),
    "short": Fault(TRANSFERS, SHORTEN, count=20, harmless=True),
    "short cached read": Fault("cached-read", SHORTEN, harmless=True),
}


class Refused(Exception):
    """A 5xx, or the like: what a fault may do to a request, apart from closing it."""


def expect(wanted, status):
    if status in (500, 503):
        raise Refused(status)
    assert status == wanted


def matches(body, wanted):
    if callable(wanted):
        return wanted(body)
    return all(part in body for part in wanted) if isinstance(wanted, list) else body == wanted


def check_answers(answers, requests):
    refusals = []
    for (status, body), (path, _, wanted_status, wanted) in zip(answers, requests, strict=True):
        if status in (500, 503):
            refusals.append((path, status))
            continue
        assert (path, status, status == wanted_status and matches(body, wanted)) == (
            path,
            wanted_status,
            True,
        ), body[:200]
    if refusals:
        raise Refused(refusals)


class Rig:
    """A daemon with most features on, and the kinds of work that it can be given."""

    def __init__(self, phased, writable, certificate):
        self.phased = phased
        self.injector = Injector(phased.folder)
        for name, content in FILES.items():
            write_file(phased.root / name, content)
        (phased.root / "absolute").symlink_to(phased.root / "small.txt")
        let_stamps_settle()
        self.tls_port, self.admin_port = free_port(), free_port()
        self.settings = (
            f"listen-tls = {HOST}:{self.tls_port}\nadmin = {HOST}:{self.admin_port}\n"
            f"tls-cert = {certificate.cert}\ntls-key = {certificate.key}\n"
            f"access-log = {writable}/access.log\nworkers = 1\nallow-scenarios = on\n"
            f"not-found = /404.html\n[site localhost]\nroot = {phased.root}\n"
        )
        self.release = 0

    def config(self):
        return f"{self.settings}header = X-Release: {self.release}\n"

    def launch(self):
        self.daemon = self.phased(config=self.config(), env=self.injector.env, wait=False)

    def is_ready(self):
        with suppress(ConnectionError), Connection(self.admin_port) as connection:
            return connection.get("/readyz").status == 200
        return False

    @contextmanager
    def running(self):
        self.launch()
        self.daemon.wait_for_log("admin on")
        with self.daemon, self.daemon.connect() as self.bystander:
            assert self.bystander.request("OPTIONS", "*").status == 204
            at_rest = len(descriptors(self.daemon))
            yield
            wait_until_at_rest(self.daemon, at_rest)
        self.phased.daemons.pop()

    def fetch(self, protocol, requests):
        with Client(self.daemon, protocol) as client:
            check_answers(client.answers(client.ask([r[:2] for r in requests])), requests)

    def fetch_repeatedly(self):
        """Entries are revalidated, the busy file is copied for sendfile and the folder listed."""
        for turn in range(4):
            missing = [(f"/{turn}-{number}", [], 404, b"own 404") for number in range(4)]
            self.fetch("http", missing + MEDIUM + REQUESTS[turn : turn + 1])
            let_changes_show()

    def fetch_together(self):
        """The requests meet in one turn, so their reads and writes are batched."""
        with ExitStack() as stack:
            clients = [stack.enter_context(Client(self.daemon, "http")) for _ in range(6)]
            for client in clients:
                check_answers([client.get("/small.txt")], REQUESTS[:1])
            self.daemon.signal(signal.SIGSTOP)
            try:
                asked = [client.ask([("/medium.bin", [])]) for client in clients]
            finally:
                self.daemon.signal(signal.SIGCONT)
            for client, request in zip(clients, asked, strict=True):
                check_answers(client.answers(request), MEDIUM)

    def query(self):
        for path in ("/stats", "/history", "/stalls?since=1m", "/trace", "/why?since=1m"):
            response = self.daemon.admin(path)
            expect(200, response.status)
            assert json.loads(response.body)
        response = self.daemon.admin("/metrics")
        expect(200, response.status)
        assert "phased_http_requests_total" in response.text and response.text.endswith("\n")

    def stall(self):
        """The stall is sampled, explained and stored, or else only the record of it is lost."""
        expect(200, self.daemon.admin("/scenario", body="busy 70").status)
        response = self.daemon.admin("/stalls")
        expect(200, response.status)
        assert json.loads(response.body)

    def reload(self):
        """200 means that it took effect, and 422 that it did not."""
        self.release += 1
        write_file(self.phased.config, self.config())
        status = self.daemon.admin("/reload", body="").status
        self.injector.control.error = 0
        release = self.daemon.get("/small.txt").headers["X-Release"]
        assert status in (500, 503) or (release == str(self.release)) == (status == 200)
        self.fetch("h2", REQUESTS[:1])
        expect(200, 500 if status == 422 else status)


WORK = {name: partial(Rig.fetch, protocol=name, requests=REQUESTS) for name in PROTOCOLS} | {
    "compress": partial(Rig.fetch, protocol="http", requests=COMPRESSED),
    "download": partial(
        Rig.fetch, protocol="http", requests=[("/streamed.bin", [], 200, STREAMED)]
    ),
    "busy": Rig.fetch_repeatedly,
    "batch": Rig.fetch_together,
    "admin": Rig.query,
    "stall": Rig.stall,
    "reload": Rig.reload,
}


@pytest.fixture(scope="module")
def rig(module_phased, certificate):
    writable = module_phased.folder / "writable"
    writable.mkdir()
    writable.chmod(0o777)
    return Rig(module_phased, writable, certificate)


def attempt(rig, work, fault, first):
    """Returns how many calls of the fault's kinds were made."""
    try:
        with rig.injector.failing(fault.calls, fault.error, first, fault.count):
            try:
                work(rig)
            except (Refused, OSError) as refusal:
                assert not isinstance(refusal, TimeoutError), "neither an answer nor a close"
                assert rig.injector.struck and not fault.harmless
        calls = rig.injector.control.seen
        if rig.injector.struck:
            rig.daemon.wait_until_idle()  # or a request could join a lookup that has just failed
            work(rig)  # nothing of the fault is remembered
        if "accept" not in fault.calls:  # which rightly closes an idle connection to make room
            assert rig.bystander.get("/small.txt").body == b"small"
    except Exception as failure:
        failure.add_note(f"with {fault} from call {first}")
        raise
    return calls


def positions(calls):
    return sorted(random.Random(calls).sample(range(1, calls + 1), min(calls, SAMPLES)))


def cases():
    if EXHAUSTIVE or "FAULT_SAMPLES" in os.environ:
        return [(fault, work) for fault in FAULTS for work in WORK]
    return [
        *(("no memory once", work) for work in WORK),
        *((fault, "http") for fault in ("no thread", "EMFILE", "ENOSPC", "EIO", "short")),
        *[("no memory", "h2"), ("ENOBUFS", "tls"), ("EINTR", "batch"), ("EINTR", "reload")],
    ]


@pytest.mark.parametrize(("fault", "work"), cases())
def test_work_is_done_or_refused(rig, fault, work):
    with ExitStack() as stack:

        def afresh(first):
            if EXHAUSTIVE:
                stack.close()
            if EXHAUSTIVE or first == FOR_GOOD:
                stack.enter_context(rig.running())
            else:
                assert rig.daemon.admin("/reload", body="").status == 200
            return attempt(rig, WORK[work], FAULTS[fault], first)

        calls = afresh(FOR_GOOD)
        for first in positions(calls):
            afresh(first)
    print(f"{calls} calls", end=" ")


def start(rig, fault, first):
    """Returns how many calls of the fault's kinds were made."""

    def has_ended():
        return rig.daemon.process.poll() is not None

    with rig.injector.failing(fault.calls, fault.error, first, fault.count):
        rig.launch()
        daemon = rig.daemon
        wait_until(lambda: has_ended() or rig.injector.struck or "admin on" in daemon.log)
        time.sleep(0.02 if fault.count > 1 else 0)
    calls = rig.injector.control.seen
    wait_until(lambda: has_ended() or rig.is_ready())  # the fault may cost a line of the log
    if not has_ended():
        with Client(rig, "h2") as client:
            check_answers(client.answers(client.ask([r[:2] for r in REQUESTS])), REQUESTS)
        daemon.stop()
    else:
        assert daemon.wait() in (1, 2), daemon.log
        assert daemon.log.splitlines()[-1].startswith("phased: "), daemon.log
        assert not fault.harmless, daemon.log
    rig.phased.daemons.pop()
    return calls


@pytest.mark.parametrize("fault", FAULTS if EXHAUSTIVE else ["no memory once", "EMFILE", "EINTR"])
def test_a_start_is_whole_or_says_why_not(rig, fault):
    calls = start(rig, FAULTS[fault], FOR_GOOD)
    for first in positions(calls):
        try:
            start(rig, FAULTS[fault], first)
        except Exception as failure:
            failure.add_note(f"from call {first}")
            raise
    print(f"{calls} calls", end=" ")
