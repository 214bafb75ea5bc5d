"""Folders that are listed, for people and for programs."""

import os
import random
import re
import select
from contextlib import ExitStack
from html.parser import HTMLParser

import pytest

from fetchers import fetcher, jobs, let_changes_show
from harness import is_sanitized, needs_root, run, wait_until, write_file
from injector import HANG, Injector

ODD_NAMES = [
    '<img src=x onerror="a()">',
    "a&amp;b",
    "javascript:a()",
    "50% #1?",
    "caf\u00e9",
    "a\\b",
]


class Page(HTMLParser):
    """The rows of a listing as [link, name, size, date], and every tag in the page."""

    def __init__(self, text):
        super().__init__()
        self.rows, self.tags, self.in_cell = [], set(), False
        self.feed(text)
        self.rows = [row for row in self.rows if len(row) > 1 and row[0] != "../"]
        self.names = [row[1] for row in self.rows]

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([""])
        elif tag == "td":
            self.in_cell = True
            self.rows[-1].append("")
        elif tag == "a" and self.in_cell:
            self.rows[-1][0] = dict(attrs)["href"]

    def handle_endtag(self, tag):
        self.in_cell &= tag != "td"

    def handle_data(self, data):
        if self.in_cell:
            self.rows[-1][-1] += data


def names_in(response):
    assert response.status == 200, response.text
    return [entry["name"] for entry in response.json()["entries"]]


def make_files(folder, count):
    folder.mkdir()
    descriptor = os.open(folder, os.O_DIRECTORY)
    for number in range(count):
        if number % 1000 == 0:
            first = write_file(folder / f"package-{number}.tar.gz", "").name
        else:
            name = f"package-{number}.tar.gz"
            os.link(first, name, src_dir_fd=descriptor, dst_dir_fd=descriptor)
    os.close(descriptor)
    return [f"package-{number}.tar.gz" for number in range(count)]


@pytest.fixture(scope="module")
def daemon(module_phased, certificate):
    root = module_phased.root
    files = [("v1.10", 5, 3), ("v1.9", 1536, 1), ("a.iso", 150 << 20, 2)]
    for name, size, day in files:
        os.truncate(write_file(root / "sorted" / name, ""), size)
        os.utime(root / "sorted" / name, (0, 1_700_000_000 + day * 86400))
    for name in ("y", "z"):
        (root / "sorted" / name).mkdir()
        os.utime(root / "sorted" / name, (0, 1_700_000_000))
    for name in ODD_NAMES:
        write_file(root / "<b>odd" / name, name)
    write_file(root / "bytes" / os.fsdecode(b"bad\xff\nname"), "bytes")
    for name in ("indexed/index.html", "mixed/a", "mixed/.env", "mixed/.shown", ".git/config"):
        write_file(root / name, name)
    write_file(root / "mixed/manual", "shadowed by the alias")
    os.mkfifo(root / "mixed/fifo")
    links = {"in": "a", "up": "../indexed", "out": "../../phased.conf", "dangling": "none"}
    for name, target in links.items():
        (root / "mixed" / name).symlink_to(target)
    (root / "outside").symlink_to(module_phased.folder)
    (root / "empty").mkdir()
    config = """
        listing = on
        dotfiles = .shown
        alias = /mixed/manual root/sorted
        header = X-Site: yes
        header = /sorted/ Content-Disposition: attachment
        [site off.test]
        root = root
        listing = off
    """
    return module_phased("--workers", 1, config=config, tls=certificate)


@pytest.fixture(params=["http", "h2"])
def fetch(daemon, request):
    with fetcher(daemon, request.param) as fetch:
        yield fetch


def test_the_page_has_names_sizes_and_dates(fetch):
    response = fetch("/sorted/")
    assert Page(response.text).rows == [
        ["y/", "y/", "", "2023-11-14 22:13"],
        ["z/", "z/", "", "2023-11-14 22:13"],
        ["a.iso", "a.iso", "150 MiB", "2023-11-16 22:13"],
        ["v1.9", "v1.9", "1.5 KiB", "2023-11-15 22:13"],
        ["v1.10", "v1.10", "5 B", "2023-11-17 22:13"],
    ]
    wanted = {"Content-Type": "text/html; charset=utf-8", "Vary": "Accept", "X-Site": "yes"}
    wanted |= {"Content-Disposition": None, "Content-Length": str(len(response.body))}
    assert {name: response.headers[name] for name in wanted} == wanted
    assert fetch("/sorted/").body == response.body
    head = fetch("/sorted/", method="HEAD")
    assert (head.headers["Content-Length"], head.body) == (wanted["Content-Length"], b"")
    assert fetch("/sorted/", {"If-None-Match": head.headers["ETag"]}).status == 304
    assert fetch("/sorted/?sort=size", {"If-None-Match": head.headers["ETag"]}).status == 200


def test_it_sorts_with_folders_first(fetch):
    for query, names in {
        "order=desc": "z/ y/ v1.10 v1.9 a.iso",
        "sort=size": "y/ z/ v1.10 v1.9 a.iso",
        "sort=size&order=desc": "z/ y/ a.iso v1.9 v1.10",
        "sort=date": "y/ z/ v1.9 a.iso v1.10",
        "sort=<b>&&=": "y/ z/ a.iso v1.9 v1.10",
    }.items():
        assert Page(fetch(f"/sorted/?{query}").text).names == names.split(), query


def by_value(name):
    """A number sorts by its value, and among other characters as a digit would."""
    parts = re.findall(r"[0-9]+|.", name)
    return [("0", int(part)) if part.isdigit() else (part, 0) for part in parts], name


def test_random_names_sizes_and_dates_sort(phased, root):
    dice = random.Random(1)
    parts = ["0", "00", "1", "9", "10", "18446744073709551616", ".", "-", "a", "Z", "\u00e9", " "]
    starts = ["x", "a-long-common-start", "1a" * 50]
    names = {dice.choice(starts) + "".join(dice.choices(parts, k=n % 6)) for n in range(1500)}
    names |= {"1a" * 127 + "1", "1a" * 127 + "2", "0" * 255, "9" * 255}
    sizes = [0, 255, 256, 2**33]
    files = {name: (dice.choice(sizes), dice.randrange(-9, 9) << 24) for name in sorted(names)}
    for name, (size, date) in files.items():
        os.truncate(write_file(root / name, ""), size)
        os.utime(root / name, (0, date))
    daemon = phased("--listing")
    ordered = sorted(names, key=by_value)
    assert names_in(daemon.get("/?format=json")) == Page(daemon.get("/").text).names == ordered
    for column, key in enumerate(["size", "date"]):
        wanted = sorted(ordered, key=lambda name, column=column: files[name][column])
        assert names_in(daemon.get(f"/?format=json&sort={key}")) == wanted


def test_json_on_request(fetch):
    response = fetch("/sorted/?format=json")
    assert response.headers["Content-Type"] == "application/json"
    assert response.body == fetch("/sorted/", {"Accept": "application/json, */*"}).body
    assert response.json()["path"] == "/sorted/"
    assert [list(entry.values()) for entry in response.json()["entries"][1:3]] == [
        ["z", "z/", "directory", None, "2023-11-14T22:13:20Z"],
        ["a.iso", "a.iso", "file", 150 << 20, "2023-11-16T22:13:20Z"],
    ]
    assert names_in(fetch("/empty/?format=json")) == []
    assert fetch("/sorted/", {"Accept": "text/html, application/json"}).text.startswith("<!doc")


def test_names_stay_text_and_their_links_work(fetch):
    page = Page(fetch("/%3Cb%3Eodd/").text)
    assert sorted(page.names) == sorted(names_in(fetch("/%3Cb%3Eodd/?format=json")))
    assert sorted(page.names) == sorted(ODD_NAMES)
    assert not page.tags & {"img", "b", "script"}
    for link, name, *_ in page.rows:
        assert ":" not in link
        assert fetch(f"/%3Cb%3Eodd/{link}").text == name
    ((link, name, *_),) = Page(fetch("/bytes/").text).rows
    assert (name, fetch(f"/bytes/{link}").text) == ("bad%FF%0Aname", "bytes")
    assert fetch("/bytes/?format=json").json()["entries"][0]["href"] == link


def test_it_shows_what_can_be_fetched_and_nothing_else(fetch):
    assert Page(fetch("/mixed/").text).names == ["manual/", "up/", ".shown", "a", "in"]
    assert "outside" not in names_in(fetch("/?format=json"))
    assert "a.iso" in names_in(fetch("/mixed/manual/?format=json"))
    assert fetch("/indexed/").text == "indexed/index.html"
    assert fetch("/sorted").headers["Location"] == "/sorted/"
    for path in ("/.git/", "/outside/", "/absent/", "/mixed/a/", "/mixed/fifo/", "/a%2Fb/"):
        assert fetch(path).status == 404, path
    assert fetch("/sorted/", {"Host": "off.test"}).status == 404


@needs_root("to make files that the daemon's user cannot read")
def test_unreadable_names_are_left_out(phased, root):
    write_file(root / "open", "")
    write_file(root / "private", "").chmod(0o600)
    (root / "closed").mkdir(0o700)
    (root / "unlisted").mkdir(0o711)
    daemon = phased("--listing")
    assert names_in(daemon.get("/?format=json")) == ["unlisted", "open"]
    assert [daemon.get(path).status for path in ("/closed/", "/unlisted/")] == [403, 403]


def test_it_follows_the_disk(phased, root):
    write_file(root / "a", "1")
    with fetcher(phased("--listing", "--workers", 1)) as fetch:
        first = fetch("/")
        write_file(root / "a", "123")
        let_changes_show()
        second = fetch("/", {"If-None-Match": first.headers["ETag"]})
        assert Page(second.text).rows[0][2] == "3 B"
        write_file(root / "b", "")
        let_changes_show()
        assert Page(fetch("/").text).names == ["a", "b"]
        write_file(root / "index.html", "index")
        let_changes_show()
        assert fetch("/").text == "index"


def test_a_large_folder_for_many_clients(phased, root, certificate):
    names = make_files(root / "many", 100_000)
    daemon = phased("--listing", "--workers", 1, tls=certificate)
    before = daemon.memory_kib()
    with ExitStack() as stack:
        stalled = [stack.enter_context(daemon.connect()) for _ in range(60)]
        for number, client in enumerate(stalled):
            query = ("sort=size", "sort=date&order=desc", "format=json")[number % 3]
            client.send(f"GET /many/?{query} HTTP/1.1\r\nHost: localhost\r\n\r\n")
        heads = [client.read_head() for client in stalled]
        assert {head.status for head in heads} == {200}
        assert int(heads[0].headers["Content-Length"]) > 10 << 20
        assert jobs(daemon, "folder scan") < 30
        for protocol in ("http", "h2"):
            with fetcher(daemon, protocol) as fetch:
                assert names_in(fetch("/many/?format=json")) == names
        assert is_sanitized() or daemon.memory_kib() - before < 64 << 10
        page = stalled[0].input.read(int(heads[0].headers["Content-Length"]))
        assert page.count(b"<tr><td>") == len(names) + 1
        assert page.endswith(b"</html>\n")


def test_a_listing_under_way_outlives_a_reload(phased, root):
    make_files(root / "many", 60_000)
    daemon = phased("--workers", 1, config="listing = on\n")
    with fetcher(daemon) as fetch:
        length = int(fetch.begin("/many/").headers["Content-Length"])
        write_file(phased.config, "")
        assert daemon.phasectl("reload").returncode == 0
        wait_until(lambda: daemon.get("/many/").status == 404)
        assert len(fetch.finish()) == length


def ask(daemon, path):
    connection = daemon.connect()
    connection.send(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n")
    return connection


def test_files_do_not_wait_behind_listings(phased, root, folder):
    names = [f"folder-{number}" for number in range(8)]
    for name in [*names, "cold"]:
        write_file(root / name / "a", "a")
    injector = Injector(folder)
    daemon = phased("--listing", "--workers", 1, "--pool-threads", 4, env=injector.env)
    with ExitStack() as stack:
        with injector.failing("folder", HANG):
            waiting = [stack.enter_context(ask(daemon, f"/{name}/")) for name in names]
            wait_until(lambda: injector.struck and jobs(daemon, "file load") >= len(names))
            assert daemon.get("/cold/a").text == "a"
        assert [Page(client.read_response().text).names for client in waiting] == [["a"]] * 8


@pytest.mark.parametrize("reloads", [False, True])
def test_a_listing_that_hangs_gets_503(phased, root, folder, reloads):
    write_file(root / "hot", "hot")
    write_file(root / "sub/a", "a")
    injector = Injector(folder)
    daemon = phased("--listing", "--workers", 1, env=injector.env)

    def is_answered(client):
        assert daemon.get("/hot").text == "hot"  # wakes the loop
        return select.select([client.socket], [], [], 0)[0]

    with injector.failing("folder", HANG, count=1), ask(daemon, "/sub/") as client:
        wait_until(lambda: injector.struck)
        assert not reloads or daemon.admin("/reload", body="").status == 200
        injector.control.uptime_shift += 16
        wait_until(lambda: is_answered(client))
        assert client.read_response().status == 503
    wait_until(lambda: daemon.get("/sub/").status == 200)


def test_wget_mirrors_a_listed_tree(phased, root, folder):
    files = {f"pub/{name}": name for name in ("a b.txt", "c&d", "sub/e:f", "sub/deep/caf\u00e9")}
    for name, text in files.items():
        write_file(root / name, text)
    write_file(root / "pub/.hidden", "")
    write_file(root / "other/a", "")
    url = phased("--listing").url("/pub/")
    flags = ("--no-config", "--no-proxy", "--no-hsts", "-r", "-np", "-nH", "-P", folder / "copy")
    result = run("wget", *flags, "--restrict-file-names=nocontrol", "-R", "index.html*", url)
    assert result.returncode == 0, result.stderr
    copied = {
        str(path.relative_to(folder / "copy")): path.read_text()
        for path in (folder / "copy").rglob("*")
        if path.is_file()
    }
    assert copied == files
