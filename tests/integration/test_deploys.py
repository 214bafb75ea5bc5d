"""Changes on disk show within 50 ms."""

import os
import random
import shutil
import time

import pytest

from fetchers import (
    PROTOCOLS,
    SMALL_FILE_MAX,
    fetcher,
    jobs,
    let_changes_show,
    let_stamps_settle,
    lookups,
    put,
)
from harness import Wrk, wait_until, write_file
from unpacking import pack, plain_body

MIB = 2**20


def point(link, target):
    link.with_name("next").symlink_to(target)
    link.with_name("next").replace(link)


def overwrite(site, content):
    put(site / "a/b/file", content)


def rename_over(site, content):
    put(site / "new", content).replace(site / "a/b/file")


def write_through_hard_link(site, content):
    put(site / "hard", content)


def replace_parent(site, content):
    put(site / "new/b/file", content)
    (site / "a").rename(site / "old")
    (site / "new").rename(site / "a")


def repoint_folder_link(site, content):
    put(site / "new/file", content)
    point(site / "linked", "new")


def repoint_file_link(site, content):
    point(site / "link", put(site / "new", content).name)


def swap_config_map(site, content):
    put(site / "..new/file", content)
    point(site / "..data", "..new")


CHANGES = {
    overwrite: "a/b/file",
    rename_over: "a/b/file",
    write_through_hard_link: "a/b/file",
    replace_parent: "a/b/file",
    repoint_folder_link: "linked/file",
    repoint_file_link: "link",
    swap_config_map: "mapped",
}


def warm(fetch, paths, headers=None):
    """Fetches until the server trusts its cheapest check. Returns the last responses."""
    let_stamps_settle()
    for _ in range(4):
        responses = [fetch(path, headers) for path in paths]
        let_changes_show()
    return responses


@pytest.mark.parametrize(
    ("protocol", "size"), [("http", 10), ("h2", 100_000), ("http", 2 * SMALL_FILE_MAX + 1)]
)
def test_a_replacement_of_equal_size_and_mtime_shows(phased, root, certificate, protocol, size):
    for change in CHANGES:
        site = root / change.__name__
        os.link(put(site / "a/b/file", b"o" * size), site / "hard")
        for link, target in {"linked": "a/b", "link": "a/b/file", "..data": "a/b"}.items():
            (site / link).symlink_to(target)
        (site / "mapped").symlink_to("..data/file")
    paths = [f"/{change.__name__}/{name}" for change, name in CHANGES.items()]
    daemon = phased("--workers", 1, tls=certificate)
    with fetcher(daemon, protocol) as fetch:
        wait_until(lambda: warm(fetch, paths) and lookups(daemon, "revalidated") > 0)
        before = [fetch(path) for path in paths]
        for change in CHANGES:
            change(root / change.__name__, b"n" * size)
        let_changes_show()
        for path, old in zip(paths, before, strict=True):
            new = fetch(path, {"If-None-Match": old.headers["ETag"]})
            assert (old.body, new.status, new.body) == (b"o" * size, 200, b"n" * size), path


def describe(response):
    coding = response.headers["Content-Encoding"]
    return plain_body(response).decode() + (f", {coding}" if coding else "")


def test_files_and_siblings_come_and_go(phased, root):
    for name in ("deleted", "gains", "loses", "outdated", "renewed", "denied"):
        put(root / name / "file", name.encode())
    put(root / "created/other", b"other")
    for name, source in {"loses": b"loses", "outdated": b"outdated", "renewed": b"earlier"}.items():
        put(root / name / "file.gz", pack(source, "gzip"))
    names = [
        "deleted",
        "gains",
        "loses",
        "created",
        "created/deep",
        "outdated",
        "renewed",
        "denied",
    ]
    paths = [f"/{name}/file" for name in names]
    accept = {"Accept-Encoding": "gzip"}
    with fetcher(phased("--workers", 1)) as fetch:
        let_stamps_settle()
        for number in range(40):  # enough for the folder to be listed
            fetch(f"/created/absent-{number}")
        before = [describe(response) for response in warm(fetch, paths, accept)]
        (root / "deleted/file").unlink()
        (root / "loses/file.gz").unlink()
        for name in ("created", "created/deep"):
            put(root / name / "file", name.encode())
        for name in ("gains", "renewed"):
            put(root / name / "file.gz", pack(name.encode(), "gzip"))
        put(root / "outdated/file", b"OUTDATED")
        (root / "denied/file").chmod(0)
        let_changes_show()
        after = [describe(fetch(path, accept)) for path in paths]
    assert list(zip(before, after, strict=True)) == [
        ("deleted", "Not Found"),
        ("gains", "gains, gzip"),
        ("loses, gzip", "loses"),
        ("Not Found", "created"),
        ("Not Found", "created/deep"),
        ("outdated, gzip", "OUTDATED"),
        ("renewed", "renewed, gzip"),
        ("denied", "Forbidden"),
    ]


def test_the_root_is_swapped_rolled_back_removed_and_restored(phased, folder):
    current = folder / "current"
    for release in ("one", "two"):
        put(folder / release / "docs/file", release.encode())
    current.symlink_to("one")
    with fetcher(phased("--root", current, "--workers", 1)) as fetch:
        assert warm(fetch, ["/docs/file"])[0].text == "one"
        for target, text in [("two", "two"), ("one", "one"), ("gone", "Not Found"), ("two", "two")]:
            point(current, target)
            let_changes_show()
            assert fetch("/docs/file").text == text


def test_no_request_fails_while_releases_are_swapped_and_deleted(phased, folder):
    put(folder / "0/docs/file", b"content")
    (folder / "current").symlink_to("0")
    daemon = phased("--root", folder / "current", "--workers", 1, "--cache-size", 0)
    with Wrk(daemon.url("/docs/file"), seconds=30, connections=4) as load:
        for release in range(1, 60):
            put(folder / f"{release}/docs/file", b"content")
            point(folder / "current", str(release))
            shutil.rmtree(folder / str(release - 1))
            time.sleep(0.015)
        load.stop().assert_clean()


def test_small_files_have_the_same_etag_on_every_replica(phased, folder):
    write_file(folder / "one/file", "same")
    put(folder / "two/file", b"same")
    one, two = (phased("--root", folder / name).get("/file") for name in ("one", "two"))
    assert one.headers["ETag"] == two.headers["ETag"] is not None


def test_a_new_large_file_has_its_lasting_etag_at_once(phased, root):
    daemon = phased("--workers", 2)
    write_file(root / "file", bytes(MIB))
    etag = daemon.get("/file").headers["ETag"]
    let_stamps_settle()
    for _ in range(4):
        assert daemon.get("/file", {"If-None-Match": etag}).status == 304


def test_a_busy_medium_file_is_sent_from_a_copy_that_cannot_change(phased, root, certificate):
    content = random.Random(3).randbytes(MIB + 5)
    put(root / "file", content)
    daemon = phased("--workers", 1, tls=certificate)
    wait_until(lambda: daemon.get("/file").body == content and jobs(daemon, "file copy"))
    for protocol in PROTOCOLS:
        with fetcher(daemon, protocol) as fetch:
            assert fetch("/file").body == content
            assert fetch("/file", {"Range": "bytes=70000-"}).body == content[70000:]
    with fetcher(daemon) as fetch:
        fetch.begin("/file")
        put(root / "file", bytes(len(content)))
        assert fetch.finish() == content
