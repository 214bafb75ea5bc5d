"""HTTP's semantics for files, and the safe defaults, over every protocol."""

import email
import gzip
import os
import random
import socket
import time
from email.utils import formatdate, parsedate_to_datetime

import pytest

from fetchers import PROTOCOLS, SMALL_FILE_MAX, fetcher, let_changes_show
from harness import write_file
from unpacking import SUFFIXES, pack

MTIME = 1_600_000_000
EARLIER, MODIFIED, LATER = (formatdate(MTIME + step, usegmt=True) for step in (-1, 0, 1))
SECRET = b"must never be served"
CONTENT = {
    "/small.bin": random.Random(1).randbytes(1000),
    "/large.bin": random.Random(2).randbytes(3 * SMALL_FILE_MAX + 17),
}
FAR = 2**32 + 7
SIBLINGS = [("all.css", coding) for coding in SUFFIXES]
SIBLINGS += [("one.js", "gzip"), ("old.css", "gzip"), ("big.js", "br")]

each_size = pytest.mark.parametrize("path", CONTENT)


def sibling(name, coding):
    return pack(CONTENT["/large.bin"] if name == "big.js" else name.encode(), coding)


def plant_files(root):
    files = {path[1:]: content for path, content in CONTENT.items()}
    files |= {"empty": "", "index.html": "home", "docs/index.html": "docs", "bare/a.txt": "a"}
    files |= {"odd/index.html/x": "x", "a b%?#é\\/index.html": "odd", "%41": "percent", "A": "A"}
    for name in ("all.css", "one.js", "old.css", "stale.css", "leak.css"):
        files[name] = name
    files["big.js"] = CONTENT["/large.bin"]
    for name, coding in SIBLINGS:
        files[name + SUFFIXES[coding]] = sibling(name, coding)
    files |= {"stale.css.gz": pack(b"another", "gzip"), "orphan.css.gz": pack(b"orphan", "gzip")}
    files |= {".well-known/security.txt": "contact", "..data/mapped.txt": "mapped"}
    for name in (".env", ".git/config", ".well-known/.key", "docs/.well-known/x", ".well-knownx"):
        files[name] = SECRET
    for name, content in files.items():
        os.utime(write_file(root / name, content), (MTIME, MTIME))
    os.utime(root / "old.css.gz", (MTIME - 1, MTIME - 1))
    with open(root / "sparse.bin", "wb") as file:
        file.seek(FAR)
        file.write(b"far away")


def plant_links(root):
    outside = root.with_name("root-outside")  # its name starts with the root's
    write_file(outside / "secret", SECRET)
    write_file(outside / "index.html", SECRET)
    (outside / "back").symlink_to(root / "A")
    (root / "in").mkdir()
    (root / "out").mkdir()
    for name, target in {
        "in/relative": "../A",
        "in/absolute": root / "A",
        "in/roundabout": f"../../{root.name}/A",
        "in/chain": "absolute",
        "in/docs": "../docs",
        "in/absolute-docs": root / "docs",
        "in/root": root,
        "in/index.html": root / "A",
        "mapped.txt": "..data/mapped.txt",
        "out/relative": "../../root-outside/secret",
        "out/absolute": outside / "secret",
        "out/folder": outside,
        "out/parent": "../..",
        "out/index.html": outside / "secret",
        "out/magic": f"/proc/self/root{outside}/secret",
        "out/device": "/dev/zero",
        "out/loop": "loop",
        "out/dangling": "nowhere",
        "leak.css.gz": outside / "secret",
    }.items():
        (root / name).symlink_to(target)


@pytest.fixture(scope="module")
def daemon(module_phased, certificate):
    root = module_phased.root
    plant_files(root)
    plant_links(root)
    os.mkfifo(root / "fifo")
    os.mkfifo(root / "one.js.br")
    with socket.socket(socket.AF_UNIX) as special:
        special.bind(str(root / "socket"))
    (root / "socket").chmod(0o777)
    return module_phased("--workers", 1, tls=certificate)


@pytest.fixture(params=PROTOCOLS)
def fetch(daemon, request):
    with fetcher(daemon, request.param) as fetch:
        yield fetch


@each_size
def test_head_is_get_without_content(fetch, path):
    whole, head = fetch(path), fetch(path, method="HEAD")
    assert (whole.status, whole.body, head.status, head.body) == (200, CONTENT[path], 200, b"")
    assert whole.headers["Last-Modified"] == MODIFIED
    for name in ("Content-Length", "Content-Type", "ETag", "Last-Modified", "Accept-Ranges"):
        assert head.headers[name] == whole.headers[name] is not None
    assert fetch(path, {"Range": "bytes=0-1"}, "HEAD").status == 200


@each_size
def test_conditions_and_their_precedence(fetch, path):
    etag = fetch(path).headers["ETag"]
    for status, headers in [
        (304, {"If-None-Match": f'"a,b", W/{etag}'}),
        (304, {"If-None-Match": "*"}),
        (200, {"If-None-Match": etag.strip('"')}),
        (304, {"If-Modified-Since": MODIFIED}),
        (304, {"If-Modified-Since": LATER}),
        (200, {"If-Modified-Since": EARLIER}),
        (200, {"If-Modified-Since": f"{LATER}, {LATER}"}),
        (200, {"If-None-Match": '"x"', "If-Modified-Since": LATER}),
        (304, {"If-None-Match": etag, "If-Modified-Since": EARLIER}),
        (200, {"If-Match": etag, "If-Unmodified-Since": EARLIER}),
        (412, {"If-Match": f"W/{etag}"}),
        (412, {"If-Match": '"x"', "If-None-Match": etag}),
        (412, {"If-Unmodified-Since": EARLIER, "If-None-Match": etag}),
        (200, {"If-Unmodified-Since": "soon"}),
        (304, {"If-None-Match": etag, "Range": "bytes=99999999-"}),
        (412, {"If-Match": '"x"', "Range": "bytes=0-1"}),
        (206, {"If-Range": etag, "Range": "bytes=0-1"}),
        (206, {"If-Range": MODIFIED, "Range": "bytes=0-1"}),
        (200, {"If-Range": LATER, "Range": "bytes=0-1"}),
        (200, {"If-Range": f"W/{etag}", "Range": "bytes=99999999-"}),
        (200, {"If-Range": etag}),
    ]:
        response = fetch(path, headers)
        assert response.status == status, headers
        if status == 304:
            assert (response.headers["ETag"], response.headers["Content-Type"]) == (etag, None)
    assert fetch("/absent", {"If-Match": "*"}).status == 404


@each_size
def test_single_ranges(fetch, path):
    content = CONTENT[path]
    size = len(content)
    for asked, first, end in [
        ("0-0", 0, 1),
        ("7-", 7, size),
        ("-9", size - 9, size),
        (f"3-{10**30}", 3, size),
        (f"-{10**30}", 0, size),
        (f"{size}-, 5-9", 5, 10),
        ("0-9,10-19,5-12", 0, 20),
    ]:
        response = fetch(path, {"Range": f"bytes={asked}"})
        assert response.headers["Content-Range"] == f"bytes {first}-{end - 1}/{size}", asked
        assert (response.status, response.body) == (206, content[first:end])
    for asked in (f"{size}-", "-0", f"{10**30}-"):
        response = fetch(path, {"Range": f"bytes={asked}"})
        assert (response.status, response.headers["Content-Range"]) == (416, f"bytes */{size}")
    for ignored in ("bytes=5-2", "bytes=a-", "lines=1-2", "bytes=0-0" + ",2-,0-0" * 50):
        assert fetch(path, {"Range": ignored}).body == content


@each_size
def test_multiple_ranges(fetch, path):
    content = CONTENT[path]
    size = len(content)
    response = fetch(path, {"Range": "bytes=500-,0-9,100-199"})
    assert (response.status, response.headers["Content-Range"]) == (206, None)
    head = f"Content-Type: {response.headers['Content-Type']}\r\n\r\n".encode()
    message = email.message_from_bytes(head + response.body)
    assert message.get_content_type() == "multipart/byteranges" and not message.defects
    spans = [(500, size), (0, 10), (100, 200)]
    for part, (first, end) in zip(message.get_payload(), spans, strict=True):
        assert part["Content-Type"] == "application/octet-stream"
        assert part["Content-Range"] == f"bytes {first}-{end - 1}/{size}"
        assert b"\r\n\r\n" + content[first:end] + b"\r\n--" in response.body


def test_empty_file_and_past_4_gib(fetch):
    empty = fetch("/empty", {"Range": "bytes=0-"})
    assert (empty.status, empty.body) == (200, b"")
    assert fetch("/sparse.bin", method="HEAD").headers["Content-Length"] == str(FAR + 8)
    assert fetch("/sparse.bin", {"Range": f"bytes={FAR}-"}).body == b"far away"


def test_methods(fetch):
    for method, path, status in [
        ("OPTIONS", "/A", 204),
        ("OPTIONS", "*", 204),
        ("POST", "/A", 405),
        ("PUT", "/absent", 405),
        ("DELETE", "/A", 405),
        ("TRACE", "/A", 405),
        ("SPARKLE", "/A", 501),
    ]:
        response = fetch(path, method=method)
        assert (response.status, response.headers["Allow"]) == (status, "GET, HEAD, OPTIONS")


def test_folder_redirects(fetch):
    for path, location in {
        "/docs": "/docs/",
        "/docs?a=%26&b=?/": "/docs/?a=%26&b=?/",
        "//docs": "/docs/",
        "/x/../docs": "/docs/",
        "/in/docs": "/in/docs/",
        "/a%20b%25%3F%23%c3%a9%5C": "/a%20b%25%3F%23%C3%A9%5C/",
    }.items():
        response = fetch(path)
        assert (response.status, response.headers["Location"]) == (301, location)
        assert fetch(location).status == 200


def test_paths(fetch):
    for path, content in {
        "/": b"home",
        "/docs/.": b"docs",
        "/docs//..//A": b"A",
        "/%2541": b"percent",
        "/%41": b"A",  # though a file of this very name is cached
    }.items():
        assert fetch(path).body == content, path
    for path in ("/%", "/%4", "/%zz", "/A%00", "/..", "/%2e%2e/root/A"):
        assert fetch(path).status == 400, path
    for path in ("/A/", "/A/x", "/docs%2Findex.html", "/" + "x" * 255, "/" + "x/" * 3000):
        assert fetch(path).status == 404, path


def test_siblings_follow_weights(fetch):
    etags = {}
    for accepted, coding in [
        ("gzip, deflate, br, zstd", "br"),
        ("gzip, zstd", "zstd"),
        ("br;q=0.5, GZIP;Q=0.6", "gzip"),
        ("*;q=0.1, br;q=0", "zstd"),
        ("gzip;q=0.5, identity", None),
        ("*;q=0", None),
        ("deflate", None),
    ]:
        response = fetch("/all.css", {"Accept-Encoding": accepted})
        assert response.headers["Content-Encoding"] == coding
        assert response.body == (sibling("all.css", coding) if coding else b"all.css")
        assert response.headers["Content-Type"].startswith("text/css")
        etags[coding] = response.headers["ETag"]
        again = fetch("/all.css", {"Accept-Encoding": accepted, "If-None-Match": etags[coding]})
        assert again.status == 304
        assert again.headers["Vary"] == response.headers["Vary"] == "Accept-Encoding"
    assert len(set(etags.values())) == 4
    assert fetch("/all.css", {"If-None-Match": etags["br"]}).status == 200


def test_which_siblings_count(fetch):
    accept = {"Accept-Encoding": "br, gzip"}
    assert fetch("/one.js", accept).body == sibling("one.js", "gzip")
    assert fetch("/big.js", accept).body == sibling("big.js", "br")
    assert fetch("/old.css", accept).body == sibling("old.css", "gzip")  # whatever its date
    assert fetch("/stale.css", accept).text == "stale.css"
    assert fetch("/leak.css", accept).text == "leak.css"
    assert fetch("/orphan.css", accept).status == 404
    assert fetch("/all.css.gz", accept).headers["Content-Encoding"] is None
    assert fetch("/A", accept).headers["Vary"] is None
    assert fetch("/all.css", {**accept, "Range": "bytes=-3"}).text == "css"
    assert (
        fetch("/all.css", {**accept, "Range": "bytes=0-0,2-2"}).headers["Content-Encoding"] is None
    )


def test_dotfiles_are_hidden(fetch):
    assert fetch("/.well-known/security.txt").text == "contact"
    hidden = "/.env /%2Eenv /.git /.git/config /.well-known/.key /docs/.well-known/x /.well-knownx"
    for path in [*hidden.split(), "/.well-known/../.env", "/..data/mapped.txt", "/in/root/.env"]:
        assert fetch(path).status == 404, path


def test_no_listings_or_special_files(fetch):
    for path in ("/bare/", "/odd/", "/fifo", "/fifo/x", "/socket"):
        response = fetch(path)
        assert (response.status, response.text) == (404, "Not Found"), path


def test_links_inside_the_root_work(fetch):
    for name in ("relative", "absolute", "roundabout", "chain", "root/A", "root/in/chain", ""):
        assert fetch(f"/in/{name}").text == "A", name
    assert fetch("/in/docs/").text == fetch("/in/absolute-docs/").text == "docs"
    assert fetch("/mapped.txt").text == "mapped"


def test_no_link_leads_outside(fetch):
    names = "relative absolute folder folder/ folder/secret magic device loop dangling"
    # The last two end inside the root, but would show what lies outside on the way.
    for name in ["", *names.split(), "folder/back", "parent/root/A"]:
        assert fetch(f"/out/{name}").status == 404, name


def test_what_the_daemon_may_not_read_is_forbidden(daemon, module_phased):
    folder = module_phased.root / "rights"
    write_file(folder / "file", SECRET).chmod(0)
    write_file(folder / "unlisted/index.html", "index").parent.chmod(0o311)
    let_changes_show()
    assert daemon.get("/rights/file").status == 403
    assert daemon.get("/rights/unlisted").status == 301
    assert daemon.get("/rights/unlisted/").text == "index"
    (folder / "unlisted").chmod(0o755)


def test_dates_that_mean_nothing(daemon, module_phased):
    for mtime in (0, 1, time.time() + 10**6):
        os.utime(write_file(module_phased.root / f"dated/{int(mtime)}", "x"), (mtime, mtime))
        let_changes_show()
        response = daemon.get(f"/dated/{int(mtime)}", {"If-Modified-Since": MODIFIED})
        assert response.status == 200
        if mtime <= 1:
            assert response.headers["Last-Modified"] is None
        else:
            modified = parsedate_to_datetime(response.headers["Last-Modified"])
            assert modified <= parsedate_to_datetime(response.headers["Date"])


@pytest.mark.parametrize("mtime", [315532801, 499162500, 946684800], ids=["1980", "1985", "2000"])
def test_a_build_tools_date_validates_nothing(daemon, module_phased, mtime):
    os.utime(write_file(module_phased.root / f"built/{mtime}", "replaced"), (mtime, mtime))
    let_changes_show()
    date = formatdate(mtime, usegmt=True)
    for headers in ({"If-Modified-Since": date}, {"If-Range": date, "Range": "bytes=2-"}):
        response = daemon.get(f"/built/{mtime}", headers)
        assert (response.status, response.text) == (200, "replaced")
        assert response.headers["Last-Modified"] is None


PAGES = {
    "bare": ("<p>café".encode(), True),
    "ascii": (b"<p>charset=latin1", True),
    "empty": (b"", True),
    "declared": ("<META CharSet = 'UTF-8'>é".encode(), True),
    "large": ("<p>€".encode() + "€".encode() * 300_000, True),
    "latin": ("<p>café".encode("latin-1"), False),
    "utf-16": ("<p>cafe".encode("utf-16-le"), False),
    "jis": ("<p>日本".encode("iso-2022-jp"), False),
    "other": (b'<meta charset="windows-1251">', False),
    "equiv": (b'<meta http-equiv="Content-Type"\r\n content="text/html; charset=EUC-KR">', False),
    "xml": (b'<?xml version="1.0" encoding="ISO-8859-1"?><html/>', False),
    "large-other": (b"<meta charset=big5>" + b" " * 300_000, False),
    "large-latin": (b" " * 600_000 + "é".encode("latin-1"), False),
}


@pytest.mark.parametrize("name", PAGES)
def test_html_is_labelled_utf8_only_if_it_is(daemon, module_phased, name):
    content, labelled = PAGES[name]
    write_file(module_phased.root / f"pages/{name}.html", content)
    for _ in range(2):
        let_changes_show()
        response = daemon.get(f"/pages/{name}.html")
        assert response.headers["Content-Type"] == "text/html" + "; charset=utf-8" * labelled


def test_svgz_has_its_type_and_coding(daemon, module_phased):
    content = gzip.compress(b"<svg>" + b"<g/>" * 999, 0)
    write_file(module_phased.root / "drawing.svgz", content)
    let_changes_show()
    response = daemon.get("/drawing.svgz", {"Accept-Encoding": "br, gzip"})
    assert response.headers["Content-Type"] == "image/svg+xml"
    assert (response.headers.get_all("Content-Encoding"), response.body) == (["gzip"], content)
