"""Files that change while they are downloaded: a whole response is one version, and none is cut
unless its own bytes changed."""

import errno
import os
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from fetchers import PROTOCOLS, fetcher, jobs, let_changes_show, let_stamps_settle, put
from http2_client import Http2
from injector import Injector

MIB = 2**20
ROUNDS = int(os.environ.get("PHASED_MODEL_ROUNDS", 6))


@pytest.fixture(scope="module")
def big():
    """More than the sockets' buffers hold."""
    return random.Random(4).randbytes(MIB + 1) * 14


@pytest.fixture(scope="module")
def daemon(module_phased, certificate):
    """Its cache is too small for a copy of any of these files."""
    return module_phased("--workers", 1, "--cache-size", "1M", tls=certificate)


def download_during(change, daemon, protocol, path, content, fetched_before=False):
    put(path, content)
    let_stamps_settle() if fetched_before else let_changes_show()
    if fetched_before:  # the server then knows the file's hash, and keeps no running one
        assert daemon.get(f"/{path.name}").body == content
    with fetcher(daemon, protocol) as fetch:
        assert fetch.begin(f"/{path.name}").headers["Content-Length"] == str(len(content))
        change(path)
        return fetch.finish()


def append(path, line=b"one more line\n"):
    with path.open("ab") as file:
        file.write(line)


def link_and_unlink(path):
    os.link(path, f"{path}-link")
    os.unlink(f"{path}-link")


def copy_with_another_mode(path):
    """As cp -p does it."""
    put(path, bytes(path.stat().st_size)).chmod(0o664)


def lengthen_near_the_end(path):
    """All that has been sent stays as it was, so the old length would cut the new version short."""
    content = path.read_bytes()
    put(path, content[:-9000] + b"inserted" + content[-9000:])


HARMLESS = {
    "renamed-over": lambda path: put(path.with_name(f"{path.name}-new"), b"new").replace(path),
    "deleted": lambda path: path.unlink(),
    "moved": lambda path: path.rename(f"{path}-moved"),
    "linked": lambda path: os.link(path, f"{path}-kept"),
    "chmod": lambda path: path.chmod(0o444),
    "appended": append,
    "chmod-to-the-same": lambda path: path.chmod(path.stat().st_mode),
    "chown": lambda path: os.chown(path, os.getuid(), os.getgid()),
    "linked-and-unlinked": link_and_unlink,
    "moved-and-back": lambda path: path.rename(f"{path}-away").rename(path),
    "touched": lambda path: path.touch(),
}
HARMFUL = {
    "truncated": lambda path: os.truncate(path, 12 * MIB),
    "emptied-and-refilled": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "patched-with-old-mtime": lambda path: put(path, b"patch"),
    "copied-with-another-mode": copy_with_another_mode,
    "lengthened-near-the-end": lengthen_near_the_end,
}
WAYS = [(protocol, False) for protocol in PROTOCOLS] + [("http", True)]


@pytest.mark.parametrize(
    ("protocol", "name", "again"),
    [("http", name, False) for name in HARMLESS]
    + [("h2", "renamed-over", False), ("https", "appended", True), ("h2", "touched", True)],
)
def test_a_download_keeps_its_version(daemon, module_phased, big, protocol, name, again):
    path = module_phased.root / f"{protocol}-{name}"
    assert download_during(HARMLESS[name], daemon, protocol, path, big, again) == big


@pytest.mark.parametrize(("protocol", "again"), WAYS)
@pytest.mark.parametrize("name", HARMFUL)
def test_a_download_of_a_changed_file_is_cut(daemon, module_phased, big, protocol, name, again):
    path = module_phased.root / f"{protocol}-{name}-{again}"
    assert len(download_during(HARMFUL[name], daemon, protocol, path, big, again)) < len(big)


def test_a_cut_is_counted_and_logged(phased, root, big):
    daemon = phased()
    download_during(HARMFUL["patched-with-old-mtime"], daemon, "http", root / "file", big)
    assert daemon.metrics().sum("phased_file_failures_total", reason="changed") == 1
    daemon.wait_for_log("root/file: changed during a download")


def test_an_unchanged_file_is_read_once(phased, root, big):
    put(root / "file", big)
    let_stamps_settle()
    daemon = phased("--cache-size", "1M")
    assert daemon.get("/file").body == daemon.get("/file").body == big
    assert jobs(daemon, "file check") == 0


@pytest.mark.parametrize("touched", [False, True])
def test_ranges_of_a_big_file_arrive_whole(daemon, module_phased, big, touched):
    path = put(module_phased.root / f"shared-{touched}", big)
    let_stamps_settle()
    first, second = big[10 * MIB :], big[5 : 9 * MIB]
    with fetcher(daemon, "h2") as fetch:
        assert fetch(f"/{path.name}", {"Range": "bytes=3-"}).body == big[3:]
        parts = fetch.begin(f"/{path.name}", {"Range": f"bytes={10 * MIB}-,5-{9 * MIB - 1}"})
        if touched:
            path.touch()
        body = fetch.finish()
    boundary = b"\r\n--" + parts.headers.get_boundary().encode()
    pieces = [piece.partition(b"\r\n\r\n")[2] for piece in body.split(boundary)]
    assert pieces == [b"", first, second, b""]


@contextmanager
def meanwhile(action):
    done = threading.Event()

    def repeat():
        while not done.is_set():
            action()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
            running.result()


@pytest.mark.parametrize("size", [1000, 3 * MIB])
def test_a_growing_log_is_never_cut(daemon, module_phased, big, size):
    path = put(module_phased.root / f"log-{size}", big[:size])
    let_changes_show()
    with meanwhile(lambda: (append(path), time.sleep(0.0001))), fetcher(daemon) as fetch:
        for _ in range(12):
            response = fetch(f"/{path.name}")
            assert len(response.body) == int(response.headers["Content-Length"]) >= size
            assert path.read_bytes().startswith(response.body)


def test_a_file_is_checked_before_its_headers_are_sent(daemon, module_phased):
    path = put(module_phased.root / "rewritten", bytes(MIB))
    let_changes_show()
    with fetcher(daemon) as fetch:
        for number in range(12):
            content = bytes([number]) * (MIB + number % 3 * 1000)
            path.write_bytes(content)
            if number == 5:
                let_stamps_settle()
            assert fetch("/rewritten").body == content


@pytest.mark.parametrize("change", ["touched", "rewritten"])
def test_a_change_between_the_headers_and_the_first_read(daemon, module_phased, big, change):
    path = put(module_phased.root / f"unread-{change}", big[:MIB])
    let_stamps_settle()
    with Http2(daemon.tls_port, window=0) as client:
        number = client.start(f"/{path.name}")
        stream = client.streams[number]
        client.wait(lambda: stream.status)
        path.touch() if change == "touched" else path.write_bytes(bytes(2 * MIB))
        client.widen(0, MIB)
        client.widen(number, MIB)
        client.wait(lambda: stream.ended or stream.reset is not None)
    assert stream.body == big[:MIB] if change == "touched" else len(stream.body) < MIB


def test_bytes_in_a_socket_cannot_change(phased, root, big):
    content = big * 2
    path = put(root / "file", content)
    let_stamps_settle()
    daemon = phased("--workers", 1)
    with fetcher(daemon) as fetch:
        option = 33 if os.getuid() == 0 else socket.SO_RCVBUF  # SO_RCVBUFFORCE
        fetch.connection.socket.setsockopt(socket.SOL_SOCKET, option, 32 * MIB)
        fetch.begin("/file")
        time.sleep(0.3)  # lets the buffer fill; the test holds however far it got
        put(path, bytes(len(content)))
        body = fetch.finish()
    assert body == content or len(body) < len(content)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_sendfile_serves_files_that_change_by_rename(phased, root, certificate, big, protocol):
    path = put(root / "file", big)
    let_stamps_settle()
    daemon = phased("--sendfile", "on", "--cache-size", "1M", tls=certificate)
    with fetcher(daemon, protocol) as fetch:
        assert fetch("/file", {"Range": "bytes=4099-"}).body == big[4099:]
        parts = fetch("/file", {"Range": f"bytes={MIB}-{3 * MIB},1-9"}).body
        assert big[MIB : 3 * MIB + 1] + b"\r\n--" in parts and big[1:10] + b"\r\n--" in parts
        fetch.begin("/file")
        HARMLESS["renamed-over"](path)
        assert fetch.finish() == big
    if protocol == "http":  # the loop took no page from the file itself
        assert jobs(daemon, "file read") >= 2 * len(big) // MIB


@pytest.mark.parametrize("setting", ["off", "on"])
def test_a_download_needs_neither_sendfile_nor_splice(phased, root, folder, big, setting):
    """By default they are not tried: sendfile waits for any page that has left the kernel's cache.
    With the setting on, a file that cannot be spliced is copied."""
    put(root / "file", big * 2)
    let_stamps_settle()
    injector = Injector(folder)
    daemon = phased("--sendfile", setting, env=injector.env)
    with injector.failing("sendfile", errno.EIO):
        assert daemon.get("/file").body == big * 2
    assert (injector.control.seen > 0) == (setting == "on")


def test_sendfile_cuts_a_download_that_it_sees_rewritten(phased, root, big):
    daemon = phased("--sendfile", "on", "--cache-size", "1M")
    rewrite = HARMFUL["emptied-and-refilled"]
    assert len(download_during(rewrite, daemon, "http", root / "file", big, True)) < len(big)


def test_sendfile_outlasts_more_stalled_clients_than_it_has_pipes(phased, root, big):
    put(root / "file", big)
    let_stamps_settle()
    daemon = phased("--sendfile", "on", "--cache-size", "1M", "--workers", 1)
    with ExitStack() as stack:
        stalled = [stack.enter_context(fetcher(daemon)) for _ in range(60)]
        for fetch in stalled:
            fetch.begin("/file")
        assert daemon.get("/file").body == big
        assert stalled[0].finish() == stalled[-1].finish() == big


class Model:
    """One file, and every content that it has had under its name."""

    def __init__(self, path, dice):
        self.path = path
        self.dice = dice
        self.versions = [self.fresh()]
        self.harm_begun = self.harm_ended = 0
        put(path, self.versions[0])

    def fresh(self, size=None):
        size = size or self.dice.choice([100_000, 300_000, 2 * MIB, 6 * MIB])
        return (self.dice.randbytes(4099) * (size // 4099 + 1))[:size]

    def change(self):
        kind = self.dice.choice(["metadata", "metadata", "append", "replace", "overwrite", "patch"])
        old = self.versions[-1]
        if kind == "metadata":
            names = ["chmod-to-the-same", "chown", "linked-and-unlinked", "touched"]
            HARMLESS[self.dice.choice(names)](self.path)
        elif kind == "append":
            self.versions.append(old + b"\n")
            append(self.path, b"\n")
        elif kind == "replace":
            self.versions.append(self.fresh())
            put(self.path.with_suffix(".new"), self.versions[-1]).replace(self.path)
        else:
            new = self.fresh(len(old)) if kind == "overwrite" else old[:-9] + self.fresh(9)
            self.versions.append(new)
            self.harm_begun += 1
            put(self.path, new)
            self.harm_ended += 1
        time.sleep(self.dice.choice([0, 0.002, 0.01, 0.03, 0.03, 0.06, 0.3]))


@pytest.mark.parametrize(("seed", "protocol"), enumerate(PROTOCOLS))
def test_random_changes_during_downloads(phased, root, certificate, seed, protocol):
    model = Model(root / "file", random.Random(seed))
    daemon = phased("--workers", 1, "--cache-size", "16M", tls=certificate)
    dice = random.Random(seed)
    whole = 0
    with meanwhile(model.change):
        while len(model.versions) < 4 * ROUNDS or whole < 10:
            harm_before = model.harm_ended
            with fetcher(daemon, protocol) as fetch:
                head = fetch.begin("/file")
                time.sleep(dice.choice([0, 0, 0.01, 0.05]))
                body = fetch.finish()
            assert head.status == 200
            if len(body) == int(head.headers["Content-Length"]):
                assert any(body == version for version in model.versions), "a mix of versions"
                whole += 1
            else:
                assert model.harm_begun > harm_before, "cut, though its bytes did not change"
