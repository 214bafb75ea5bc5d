"""Compression on the fly, and precompressed siblings."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from fetchers import let_changes_show, let_stamps_settle
from harness import run, wait_until, write_file
from test_daemon import in_cgroup
from unpacking import SUFFIXES, pack, plain_body, prose

BROWSER = {"Accept-Encoding": "gzip, deflate, br, zstd"}
TEXT = prose(100_000)
SIZES = [300, 40_000, 300_000, 3 << 20]
MIB = 1 << 20


def compressed(daemon, path, headers=BROWSER, **options):
    """On a loaded machine even the first visitor may be sent the plain file."""

    def probe():
        response = daemon.get(path, headers, **options)
        return response if response.headers["Content-Encoding"] else None

    return wait_until(probe, f"{path} to be compressed")


def jobs(daemon, kind):
    return daemon.metrics().sum("phased_compress_jobs_total", kind=kind)


def improved(daemon, path, quick, headers=BROWSER):
    def probe():
        response = daemon.get(path, headers)
        return response if len(response.body) < len(quick.body) else None

    return wait_until(probe, "a smaller form")


def test_the_first_visitor_gets_a_compressed_file(phased, root):
    write_file(root / "app.js", TEXT)
    daemon = phased()
    response = daemon.get("/app.js", BROWSER)
    assert response.headers["Content-Encoding"] == "br"
    assert response.headers["Vary"] == "Accept-Encoding"
    assert response.headers["Content-Type"].startswith("text/javascript")
    assert plain_body(response) == TEXT
    metrics = daemon.metrics()
    assert metrics.sum("phased_compress_saved_bytes_total") == len(TEXT) - len(response.body)
    assert metrics.sum("phased_compress_responses_total", result="compressed") == 1
    assert metrics.sum("phased_compress_cache_bytes") == len(response.body)
    wait_until(lambda: daemon.metrics().sum("phased_compress_cpu_seconds_total") > 0)
    wait_until(lambda: '"compress"' in daemon.admin("/trace").text, "the job in the trace")


@pytest.mark.parametrize("coding", SUFFIXES)
def test_each_coding_and_size_is_quick_first_and_then_smaller(phased, root, coding):
    daemon = phased()
    accept = {"Accept-Encoding": coding}
    for size in SIZES:
        text = b"phase " * 50 if size == 300 else prose(size)
        write_file(root / f"{size}.json", text)
        let_changes_show()
        quick = compressed(daemon, f"/{size}.json", accept)
        assert quick.headers["Content-Encoding"] == coding
        assert plain_body(quick) == text
        if size > 300:
            better = improved(daemon, f"/{size}.json", quick, accept)
            assert plain_body(better) == text
            assert better.headers["ETag"] != quick.headers["ETag"]


def test_a_file_in_great_demand_gets_the_best_effort(phased, root):
    write_file(root / "app.js", TEXT)
    daemon = phased("--workers", 1, "--cache-size", "64M")
    if daemon.metrics().sum("phased_cgroup_cpu_quota"):
        pytest.skip("the best effort is not used under a CPU quota")
    good = improved(daemon, "/app.js", compressed(daemon, "/app.js"))
    with daemon.connect() as connection:
        for _ in range(1000):
            connection.request("HEAD", "/app.js", BROWSER)
    assert plain_body(improved(daemon, "/app.js", good)) == TEXT


def test_over_http2(phased, root, certificate, folder):
    write_file(root / "app.js", TEXT)
    daemon = phased(tls=certificate)
    url = daemon.url("/app.js", tls=True)
    out = run("curl", "-sk", "--http2", "--compressed", "-D-", "-o", folder / "got", url).stdout
    assert out.startswith("HTTP/2 200") and "content-encoding: br" in out
    assert (folder / "got").read_bytes() == TEXT


def test_a_version_is_compressed_once_for_all_workers_and_across_reloads(phased, root):
    write_file(root / "app.js", TEXT)
    daemon = phased("--workers", 4)
    connections = [daemon.connect() for _ in range(16)]
    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(lambda each: each.get("/app.js", BROWSER), connections))
    assert {plain_body(response) for response in responses} == {TEXT}
    assert daemon.phasectl("reload").returncode == 0
    write_file(root / "next", TEXT).rename(root / "app.js")  # a deploy that leaves it as it was
    let_changes_show()
    for connection in connections:
        assert connection.get("/app.js", BROWSER).headers["Content-Encoding"] == "br"
        connection.close()
    assert jobs(daemon, "quick") == 1


@pytest.mark.parametrize("size", SIZES[1:])
def test_a_changed_file_never_gets_its_old_form(phased, root, size):
    daemon = phased()
    for version in range(4):
        text = prose(size, seed=version)
        write_file(root / "app.js", text)
        os.utime(root / "app.js", (1e9, 1e9))
        let_changes_show()
        assert plain_body(daemon.get("/app.js", BROWSER)) == text
        assert plain_body(compressed(daemon, "/app.js")) == text


def test_what_is_left_plain(phased, root):
    noise = random.Random(1).randbytes(50_000)
    files = {"a.png": TEXT, "a.bin": TEXT, "tiny.js": b"a" * 255, "noise.js": noise}
    files |= {"own.js": TEXT, "huge.txt": b"a" * (32 * MIB + 1)}
    for name, content in files.items():
        write_file(root / name, content)
    daemon = phased("--header", "/own.js Content-Encoding: identity")
    for name, content in files.items():
        response = daemon.get(f"/{name}", BROWSER)
        assert response.body == content, name
        assert (response.headers["Vary"] is not None) == (name == "noise.js"), name
    write_file(root / "app.js", TEXT)
    let_changes_show()
    for accepted in ({}, {"Accept-Encoding": "identity"}, {"Accept-Encoding": "br;q=0, deflate"}):
        response = daemon.get("/app.js", accepted)
        assert (response.body, response.headers["Vary"]) == (TEXT, "Accept-Encoding")
    assert jobs(daemon, "quick") == 0


def test_it_can_be_turned_off(phased, root):
    write_file(root / "app.js", TEXT)
    write_file(root / "made.js", TEXT)
    write_file(root / "made.js.gz", pack(TEXT, "gzip"))
    daemon = phased("--compress=off")
    response = daemon.get("/app.js", BROWSER)
    assert (response.body, response.headers["Vary"]) == (TEXT, None)
    assert compressed(daemon, "/made.js").body == pack(TEXT, "gzip")


def test_any_form_of_the_same_version_gets_304(phased, root):
    write_file(root / "app.js", TEXT)
    daemon = phased()
    quick = compressed(daemon, "/app.js")
    forms = [quick, improved(daemon, "/app.js", quick), daemon.get("/app.js")]
    forms.append(compressed(daemon, "/app.js", {"Accept-Encoding": "gzip"}))
    etags = [form.headers["ETag"] for form in forms]
    assert len(set(etags)) == 4
    for etag in etags:
        for sent in (etag, f'"other", W/{etag}'):
            response = daemon.get("/app.js", {**BROWSER, "If-None-Match": sent})
            assert (response.status, response.headers["ETag"]) == (304, etag)
            assert response.headers["Vary"] == "Accept-Encoding"
        assert daemon.get("/app.js", {**BROWSER, "If-Match": etag}).status == 200
    # A shared cache lists what it holds, also for a client that cannot read it.
    assert daemon.get("/app.js", {"If-None-Match": etags[0]}).body == TEXT
    write_file(root / "app.js", TEXT + b"more")
    let_changes_show()
    for etag in etags:
        assert daemon.get("/app.js", {**BROWSER, "If-None-Match": etag}).status == 200
        assert daemon.get("/app.js", {**BROWSER, "If-Match": etag}).status == 412


@pytest.mark.parametrize("has_sibling", [False, True])
def test_a_new_range_is_of_the_plain_file(phased, root, has_sibling):
    write_file(root / "app.js", TEXT)
    if has_sibling:
        write_file(root / "app.js.gz", pack(TEXT, "gzip"))
    daemon = phased()
    assert compressed(daemon, "/app.js").headers["Accept-Ranges"] is None
    for accepted in ({}, {"Accept-Encoding": "identity"}):
        assert daemon.get("/app.js", accepted).headers.get_all("Accept-Ranges") == ["bytes"]
    response = daemon.get("/app.js", {**BROWSER, "Range": "bytes=90000-90009"})
    assert (response.status, response.body) == (206, TEXT[90000:90010])
    assert response.headers["Content-Encoding"] is None
    assert response.headers["Vary"] == "Accept-Encoding"


def test_a_resumed_download_never_mixes_forms(phased, root):
    os.utime(write_file(root / "app.js", TEXT), (1.7e9, 1.7e9))
    daemon = phased("--workers", 1)  # another may go on sending the quick form for a second
    quick = compressed(daemon, "/app.js")
    better, plain = improved(daemon, "/app.js", quick), daemon.get("/app.js")

    def resume(condition, value, accepted=BROWSER, ranges="bytes=100-"):
        response = daemon.get("/app.js", {**accepted, "Range": ranges, condition: value})
        return response.status, response.body

    for condition in ("If-Range", "If-Match"):
        assert resume(condition, better.headers["ETag"]) == (206, better.body[100:])
        assert resume(condition, plain.headers["ETag"]) == (206, TEXT[100:])
    assert resume("If-Range", quick.headers["ETag"]) == (200, better.body)
    assert resume("If-Match", quick.headers["ETag"])[0] == 412
    assert resume("If-Range", better.headers["ETag"], accepted={}) == (200, TEXT)
    assert resume("If-Range", better.headers["ETag"], ranges="bytes=0-1,9-") == (200, better.body)
    assert resume("If-Range", plain.headers["Last-Modified"]) == (200, better.body)
    assert resume("If-Range", plain.headers["Last-Modified"], accepted={}) == (206, TEXT[100:])


def test_head_describes_the_compressed_form(phased, root):
    write_file(root / "app.js", TEXT)
    daemon = phased("--workers", 1)
    body = compressed(daemon, "/app.js").body
    with daemon.connect() as connection:
        head = connection.request("HEAD", "/app.js", BROWSER)
    assert (head.headers["Content-Encoding"], head.headers["Content-Length"]) == (
        "br",
        str(len(body)),
    )


@pytest.mark.parametrize("size", [40_000, 2 * MIB])
@pytest.mark.parametrize("coding", SUFFIXES)
def test_a_sibling_wins_only_if_it_unpacks_to_its_file(phased, root, coding, size):
    text, older = prose(size), prose(size, seed=2)
    true = pack(text, coding)
    siblings = {
        "true": true,
        "stale": pack(older, coding),
        "prefix": pack(text[:-1], coding),
        "longer": pack(text + b"x", coding),
        "cut": true[:-3],
        "trailed": true + b"more",
        "empty": b"",
        "bomb": pack(text + bytes(64 * MIB), coding),
    }
    for name, sibling in siblings.items():
        write_file(root / f"{name}.bin", text)
        path = write_file(root / f"{name}.bin{SUFFIXES[coding]}", sibling)
        if name == "true":
            os.utime(path, (1e9, 1e9))  # its date does not matter
    daemon = phased("--workers", 1)
    assert compressed(daemon, "/true.bin").body == true

    def all_are_judged():
        for name in siblings.keys() - {"true"}:
            response = daemon.get(f"/{name}.bin", BROWSER)
            assert (response.body, response.headers["Vary"]) == (text, "Accept-Encoding"), name
        return daemon.metrics().sum("phased_compress_stale_siblings_total") >= len(siblings) - 1

    wait_until(all_are_judged)
    daemon.wait_for_log(rf"\.bin: its \{SUFFIXES[coding]} sibling does not unpack to it")


def test_a_stale_sibling_gives_way_to_the_next_form(phased, root):
    write_file(root / "app.js", TEXT)
    write_file(root / "app.js.br", pack(TEXT, "br"))
    write_file(root / "app.js.gz", pack(TEXT, "gzip"))
    daemon = phased()
    assert compressed(daemon, "/app.js").body == pack(TEXT, "br")
    for _ in range(20):
        daemon.get("/app.js", BROWSER)
    assert jobs(daemon, "sibling") == 1

    rolled_back = prose(len(TEXT), seed=2)
    os.utime(write_file(root / "app.js", rolled_back), (1e9, 1e9))
    let_changes_show()
    assert plain_body(compressed(daemon, "/app.js")) == rolled_back
    write_file(root / "app.js.gz", pack(rolled_back, "gzip"))
    wait_until(lambda: daemon.get("/app.js", BROWSER).body == pack(rolled_back, "gzip"))


def test_a_sibling_that_browsers_cannot_read_is_not_served(phased, root):
    text = prose(MIB) * 10
    write_file(root / "wide.bin", text)
    write_file(root / "wide.bin.zst", pack(text, "zstd", "-1", "--long=27"))
    write_file(root / "members.bin", TEXT * 2)
    write_file(root / "members.bin.gz", pack(TEXT, "gzip") * 2)
    daemon = phased()

    def both_are_judged():
        assert daemon.get("/wide.bin", BROWSER).body == text
        assert daemon.get("/members.bin", BROWSER).body == TEXT * 2
        return daemon.metrics().sum("phased_compress_stale_siblings_total") >= 2

    wait_until(both_are_judged)


def test_a_sibling_of_a_file_too_large_to_compress_is_verified_too(phased, root):
    text = prose(MIB) * 33
    write_file(root / "data.csv", text)
    sibling = write_file(root / "data.csv.zst", pack(text, "zstd", "-1")).read_bytes()
    daemon = phased()
    with daemon.connect() as connection:
        wait_until(
            lambda: connection.request("HEAD", "/data.csv", BROWSER).headers["Content-Encoding"]
        )
    assert compressed(daemon, "/data.csv").body == sibling


def test_a_crawler_fills_only_the_memory_allowed_and_evicts_nothing_in_demand(phased, root):
    write_file(root / "hot.js", TEXT)
    for n in range(150):
        write_file(root / f"{n}.js", prose(60_000, seed=n))
    daemon = phased("--cache-size", "2M", "--workers", 1)
    hot = improved(daemon, "/hot.js", compressed(daemon, "/hot.js"))
    with daemon.connect() as crawler:
        sent = sum(len(crawler.get(f"/{n}.js", BROWSER).body) for n in range(150))
    assert sent > 2 * MIB
    wait_until(lambda: daemon.metrics().sum("phased_compress_cache_bytes") <= MIB)
    time.sleep(1.1)  # so that the worker has to ask for it again
    assert daemon.get("/hot.js", BROWSER).body == hot.body


def test_under_pressure_the_plain_file_is_sent(phased, root):
    text = prose(MIB) * 12
    for n in range(12):
        write_file(root / f"{n}.json", text)
    daemon = phased("--workers", 1)
    with ThreadPoolExecutor(12) as pool:
        responses = list(pool.map(lambda n: daemon.get(f"/{n}.json", BROWSER), range(12)))
    assert all(plain_body(response) == text for response in responses)
    left_plain = sum(response.headers["Content-Encoding"] is None for response in responses)
    assert left_plain > 0
    assert daemon.metrics().sum("phased_compress_responses_total", result="busy") == left_plain


def test_clients_that_leave_and_a_stop_while_it_compresses(phased, root):
    write_file(root / "big.json", prose(MIB) * 20)
    daemon = phased()
    for _ in range(4):
        with daemon.connect() as connection:
            connection.send("GET /big.json HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\n\r\n")
    assert daemon.phasectl("reload").returncode == 0
    daemon.stop()


@pytest.mark.skipif(run("unshare", "--mount", "true").returncode != 0, reason="needs mounts")
def test_a_burst_of_small_files_keeps_to_the_budget_of_a_cpu_quota(phased, root, folder):
    """Half a CPU gives quick forms 5 ms at once, and a sixteenth of the time from then on."""
    text, count = prose(32_000), 250
    for n in range(count):
        write_file(root / f"{n}.js", text)
    let_stamps_settle()
    daemon = phased(prefix=in_cgroup(folder, "50000 100000", "max"))
    with ExitStack() as stack:
        connections = [stack.enter_context(daemon.connect()) for _ in range(count)]
        for n, connection in enumerate(connections):
            assert connection.get(f"/{n}.js").body == text
        daemon.signal(signal.SIGSTOP)
        for n, connection in enumerate(connections):
            connection.send(f"GET /{n}.js HTTP/1.1\r\nHost: a\r\nAccept-Encoding: br\r\n\r\n")
        began = time.monotonic()
        daemon.signal(signal.SIGCONT)
        responses = [connection.read_response() for connection in connections]
        metrics = daemon.metrics()
        took = time.monotonic() - began
    assert all(plain_body(response) == text for response in responses)
    done = metrics.sum("phased_compress_jobs_total", kind="quick")
    assert done > 0
    sent = sum(response.headers["Content-Encoding"] == "br" for response in responses)
    assert metrics.sum("phased_compress_responses_total", result="busy") == count - sent
    assert sent == done if took < 1 else sent <= done  # a request may stop waiting after a second
    allowed = 0.005 + took / 16
    spent = metrics.sum("phased_compress_cpu_seconds_total")
    assert spent - spent / done <= 2 * allowed  # the job that overdraws the budget is finished
