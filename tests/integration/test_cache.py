"""The cache against the file system under random changes, and its bounds."""

import gzip
import mmap
import os
import random
import shutil
import zlib
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import product
from pathlib import Path

import pytest

from fetchers import SMALL_FILE_MAX, fetcher, jobs, let_changes_show, let_stamps_settle, lookups
from harness import wait_until, write_file
from http2_client import Http2
from injector import Injector
from unpacking import plain_body

TREES = 12
FOLDERS = ["", "a/", "b/", "a/b/"]
NAMES = ["a", "b", "f", "f.gz", "index.html", "index.html.gz", "a.html", "f.html"]
ROUNDS = int(os.environ.get("PHASED_MODEL_ROUNDS", 6))


def resolve(root, path):
    """Where the path leads, or None if any step of it is missing or outside the root."""
    at = root
    for name in path.split("/"):
        try:
            at = Path(os.path.realpath(at / name, strict=True))
        except OSError:
            return None
        if not at.is_relative_to(root) or not os.path.exists(at):
            return None
    return at


def find(root, name):
    return resolve(root, name) if os.path.exists(root / name) else None


def file_at(root, name):
    found = find(root, name)
    return name if found and found.is_file() else None


def true_sibling(root, name, content):
    """The bytes of its .gz, if they unpack to `content`."""
    packed = find(root, f"{name}.gz").read_bytes() if file_at(root, f"{name}.gz") else b""
    with suppress(OSError, EOFError, zlib.error):
        return packed if packed and gzip.decompress(packed) == content else None


def expected(root, path):
    """The status, the plain body, and the sibling that a client of gzip must get, if any."""
    if path.endswith("/") or not path:
        name = file_at(root, f"{path}index.html")
    elif (found := find(root, path)) and found.is_dir():
        name = not file_at(root, f"{path}/index.html") and file_at(root, f"{path}.html")
        if not name:
            return 301, b"Moved Permanently", None
    else:
        name = file_at(root, path) or file_at(root, f"{path}.html")
    if not name:
        return 404, b"Not Found", None
    content = find(root, name).read_bytes()
    return 200, content, true_sibling(root, name, content)


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def change(dice, tree, outside):
    path, other = (tree / (dice.choice(FOLDERS) + dice.choice(NAMES)) for _ in range(2))
    if not all(Path(os.path.realpath(each.parent)).is_relative_to(tree) for each in (path, other)):
        return
    action = dice.choice(
        ["write"] * 5 + ["pack"] * 3 + ["folder", "link", "link", "move", "hard", "remove"]
    )
    if action == "pack":
        source = path.with_name(dice.choice(["f", "index.html"]))
        packed = source.with_name(f"{source.name}.gz")
        remove(packed)
        packed.write_bytes(gzip.compress(source.read_bytes(), 1, mtime=dice.randrange(1, 10**9)))
        return
    if action != "write" or path.is_symlink():
        remove(path)
    if action == "write":
        write_file(
            path, dice.randbytes(8) * dice.choice([1] * 3 + [200] * 6 + [SMALL_FILE_MAX // 7])
        )
        os.utime(path, (mtime := dice.choice([10**9, 10**9 + 1]), mtime))
    elif action == "folder":
        path.mkdir(parents=True)
    elif action == "link":
        target = dice.choice([other, other, other.parent, outside, outside / "f", outside.parent])
        path.symlink_to(dice.choice([target, os.path.relpath(target, path.parent)]))
    elif action == "move":
        other.rename(path)
    elif action == "hard":
        os.link(other, path, follow_symlinks=False)


@pytest.mark.parametrize(
    ("seed", "flags", "prefix"),
    [(1, [], []), (2, ["--cache-size", "400K"], ["prlimit", "--nofile=128"])],
    ids=["roomy", "cramped"],
)
def test_the_cache_agrees_with_the_disk_and_nothing_escapes(phased, root, seed, flags, prefix):
    dice = random.Random(seed)
    outside = root.with_name("outside")
    for name in NAMES:
        write_file(outside / name, "outside the root")
    trees = [root / str(number) for number in range(TREES)]
    names = [folder + name for folder, name in product(FOLDERS, ["", "a", "b", "f"])]
    places = {f"/{t.name}/{name}": (root, f"{t.name}/{name}") for t, name in product(trees, names)}
    for tree in trees[:3]:  # an alias has a narrower limit for links than the root has
        tree.mkdir()
        flags = [*flags, "--alias", f"/alias{tree.name} {tree}"]
        places |= {f"/alias{tree.name}/{name}": (tree, name) for name in names}
    daemon = phased("--workers", 1, *flags, prefix=prefix)
    seen = Counter()
    with fetcher(daemon) as fetch:
        for round_number in range(ROUNDS):
            for tree in trees:
                for _ in range(dice.choice([0, 1, 2, 4]) if round_number else 40):
                    with suppress(OSError):
                        change(dice, tree, outside)
            model = {path: expected(*place) for path, place in places.items()}
            for wait in [let_changes_show] + [let_stamps_settle] * (round_number % 2 == 0):
                wait()
                for path in dice.sample(list(places), len(places)):
                    accepted = dice.choice(["gzip", "gzip", "gzip", "identity", "zstd"])
                    response = fetch(path, {"Accept-Encoding": accepted})
                    status, content, sibling = model[path]
                    where = (round_number, path, accepted)
                    assert (response.status, plain_body(response)) == (status, content), where
                    assert response.headers["Content-Encoding"] in (None, accepted), where
                    if sibling and accepted == "gzip":
                        assert response.body == sibling, where
                        seen["sibling"] += 1
                    elif response.headers["Content-Encoding"]:
                        seen["compressed"] += 1
                    if status == 200:
                        seen["alias" if path.startswith("/alias") else "root"] += 1
                        seen["clean"] += not path.endswith("/") and not file_at(*places[path])
    assert all(seen[kind] > 3 for kind in ("sibling", "compressed", "alias", "clean")), seen
    assert seen["root"] > 100 and lookups(daemon, "revalidated") > 0


def test_memory_and_descriptors_stay_within_their_limits(phased, root):
    for number in range(300):
        write_file(root / f"{number % 60}/{number}", b"%5d" % number * 2000)
    daemon = phased("--workers", 1, "--cache-size", "1M", prefix=["prlimit", "--nofile=200"])
    with fetcher(daemon) as fetch:
        for number in [*range(300)] * 2:
            assert fetch(f"/{number % 60}/{number}").body == b"%5d" % number * 2000
    metrics = daemon.metrics()
    assert 2**19 < metrics.sum("phased_cache_bytes") <= 2**20
    assert 0 < metrics.sum("phased_cache_descriptors") <= 100
    assert metrics.sum("phased_cache_evictions_total") > 0


@pytest.mark.parametrize("workers", [1, 3])
def test_files_keep_to_their_share_of_descriptors(phased, root, workers):
    limit = 600
    for number in range(limit):
        write_file(root / str(number), "text")
    let_stamps_settle()
    daemon = phased("--workers", workers, prefix=["prlimit", f"--nofile={limit}"])
    room = limit - limit // 8 - 64 - 8 * workers
    with ExitStack() as stack:
        clients = stack.enter_context(daemon.connect_to_each_worker())
        for _ in range(3):
            let_changes_show()
            for client, number in product(clients, range(limit)):
                assert client.get(f"/{number}").status == 200
        assert daemon.metrics().sum("phased_cache_descriptors") > limit // 16
        while len(clients) < room - 2 * workers:
            clients.append(stack.enter_context(daemon.connect()))
            assert clients[-1].get("/0").status == 200
        assert all(client.get("/1").status == 200 for client in clients)
        assert daemon.metrics().sum("phased_cache_descriptors") <= limit // 8 + 2 * workers


@pytest.mark.parametrize("pattern", ["/absent-{}", "/absent-{}/below", "/absent-é{}"])
def test_a_flood_of_missing_paths_evicts_no_file(phased, root, pattern):
    write_file(root / "file", "content")
    daemon = phased("--workers", 1, "--cache-size", "100K")
    let_stamps_settle()
    with fetcher(daemon) as fetch:
        fetch("/file")
        for number in range(1000):
            assert fetch(pattern.format(number).replace("é", "%C3%A9")).status == 404
            if number == 10:
                wait_until(lambda: jobs(daemon, "folder list"))
        assert daemon.metrics().sum("phased_cache_bytes") < 20_000
        loads = lookups(daemon, "pool") + lookups(daemon, "kernel")
        assert fetch("/file").text == "content"
        assert lookups(daemon, "pool") + lookups(daemon, "kernel") == loads
    if pattern.isascii():  # a listing of the folder answered for most
        assert loads < 500


@pytest.mark.parametrize("size", [10, 100_000, SMALL_FILE_MAX + 1])
def test_repeated_writes_through_a_mapping_show_within_30_seconds(phased, root, folder, size):
    injector = Injector(folder)
    path = write_file(root / "mapped", bytes(size))
    daemon = phased("--workers", 1, env=injector.env)
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        for letter in b"aabc":
            mapped[-1] = letter
            injector.control.uptime_shift += 30
            let_stamps_settle()
            for _ in range(5):
                assert daemon.get("/mapped").body == mapped[:]
                let_changes_show()


def test_an_idle_worker_lets_go_of_deleted_files(phased, root):
    daemon = phased("--workers", 1)
    for name, size in {"small": 10, "docs/large": 2**20}.items():
        path = write_file(root / name, bytes(size))
        assert daemon.get(f"/{name}").body == bytes(size)
        path.unlink()
    assert daemon.metrics().sum("phased_cache_descriptors") > 0
    wait_until(lambda: daemon.metrics().sum("phased_cache_descriptors") == 0)
    wait_until(lambda: jobs(daemon, "file close"), "the pool to close them")


def test_a_folder_that_cannot_be_listed_is_tried_once(phased, root):
    write_file(root / "unlisted/file", "content").parent.chmod(0o311)
    daemon = phased("--workers", 1)
    let_stamps_settle()
    with fetcher(daemon) as fetch:
        for number in range(50):
            assert fetch(f"/unlisted/{number}").status == 404
        assert fetch("/unlisted/file").text == "content"
    assert jobs(daemon, "folder list") <= 2  # it starts afresh if a cached lookup ever fails
    (root / "unlisted").chmod(0o755)


def test_slow_readers_cannot_keep_evicted_files_in_memory(phased, root, certificate):
    content = bytes(SMALL_FILE_MAX)
    for number in range(200):
        write_file(root / str(number), content)
    daemon = phased("--workers", 1, "--cache-size", 0, tls=certificate)
    etag = daemon.get("/0").headers["ETag"]
    with Http2(daemon.tls_port, window=0) as one, Http2(daemon.tls_port, window=0) as two:
        for number in range(200):
            client = (one, two)[number % 2]
            stream = client.streams[client.start(f"/{number}")]
            client.wait(lambda stream=stream: stream.status)
        assert daemon.metrics().sum("phased_cache_descriptors") > 60  # all past the first few MiB
        streamed = daemon.get("/0")
        assert (streamed.body, streamed.headers["ETag"]) == (content, etag)


def test_stalled_downloads_evict_no_small_file(phased, root):
    small = [f"/{number}" for number in range(100)]
    for path in small:
        write_file(root / path[1:], bytes(240_000))
    for number in range(4):
        write_file(root / f"large-{number}", bytes(7 * 2**20 + number))
    let_stamps_settle()
    daemon = phased("--workers", 1, "--cache-size", "32M")
    with ExitStack() as stack:
        fetch = stack.enter_context(fetcher(daemon))
        for number in range(4):
            for _ in range(5):
                fetch(f"/large-{number}")
                let_changes_show()
            stack.enter_context(fetcher(daemon)).begin(f"/large-{number}")
        wait_until(lambda: daemon.metrics().sum("phased_cache_sealed_bytes") == 8 * 2**20)

        def every_one_is_cached():
            misses = lookups(daemon, "pool") + lookups(daemon, "kernel")
            assert all(fetch(path).status == 200 for path in small)
            return lookups(daemon, "pool") + lookups(daemon, "kernel") == misses

        wait_until(every_one_is_cached)
