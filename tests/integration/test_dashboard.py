"""The dashboard, served by the real daemon and used in headless Chromium."""

import re
import time

import pytest

import browser as keys
from harness import SOURCE, wait_until, write_file

pytest_plugins = ["browser_fixtures"]

ASSETS = SOURCE / "src/observe/dashboard"
QUEUES = ["next_tick", "microtask"]
PAGES = {"index.html": "/", "visualiser.html": "/visualiser"}
MARKUP = "<img/src=x/onerror=alert(1)>"


@pytest.fixture(scope="module")
def daemon(module_phased):
    return module_phased("--workers", 2, "--allow-scenarios", "--scenario-time-limit", "1m")


def visit(browser, daemon):
    browser.open(f"http://{daemon.admin_address}/")
    browser.wait_for("#about", "worker")


def test_every_file_is_built_in_and_served_under_the_policy(daemon):
    types = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
    types[".svg"] = "image/svg+xml"
    files = [path for path in ASSETS.rglob("*") if path.suffix in types]
    assert files
    for path in files:
        response = daemon.admin(PAGES.get(path.name, f"/dashboard/{path.relative_to(ASSETS)}"))
        assert response.body == path.read_bytes(), path.name
        assert response.headers.get_content_type() == types[path.suffix]
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert str(path.relative_to(SOURCE)) in (ASSETS / "local.mk").read_text()
    assert daemon.admin("/dashboard/dashboard.c").status == 404


def test_a_stall_shows_while_it_lasts_and_afterwards(browser, daemon):
    visit(browser, daemon)
    with daemon.stalled(worker=1):
        banner = r"Worker 1 is blocked now.*\s+For ([2-9]|\d\d)[\d.]* s, in check"
        wait_until(lambda: re.search(banner, browser.text(".banner")), "the banner")
    browser.wait_for("#stall-rows tr:has([title='scenario setImmediate'])", "check")
    browser.wait_for("#headline", "No worker is blocked")
    wait_until(lambda: re.search(r"\d s", browser.text("#lag-chart .value-tick")), "the spike")
    wait_until(lambda: browser.texts("#lag-chart .marker"), "the stall's second")
    browser.click("#pause")
    browser.wait_for("#headline", "Paused")
    assert re.fullmatch(r"[\d.]+ s", browser.text("#lag-max"))

    browser.type("#worker-rows button", keys.DOWN)
    assert browser.evaluate("document.getElementById('worker').value") == "1"
    assert float(browser.text("#ring [data-colour=check] .value").rstrip("%")) > 50
    assert browser.texts("#phase-chart .layer[data-colour=check]")
    assert browser.texts("#lag-chart .marker")
    browser.type("#lag-chart .plot", keys.LEFT)
    assert re.fullmatch(r"\d\d:\d\d:\d\d", browser.text("#lag-chart .when"))
    while not re.search(r"max\s*[\d.]+ s", browser.text("#lag-chart .legend")):
        second = browser.text("#lag-chart .when")
        browser.type("#lag-chart .plot", keys.LEFT)
        assert browser.text("#lag-chart .when") != second, "the chart has no spike"
    browser.type("#lag-chart .plot", keys.ENTER)
    browser.wait_for("#stalls-newest", "Back to the newest")
    browser.wait_for(".timeline .block[data-colour=check]", "scenario setImmediate")
    assert re.match(r"Worker 1 stalled for [\d.]+ s in check", browser.text("#stall-detail h3"))

    an_hour_ago = time.strftime("%H:%M", time.localtime(time.time() - 3600))
    browser.paste("#stalls-until", an_hour_ago)
    browser.type("#stalls-until", keys.ENTER)
    browser.wait_for("#stalls-note", "None is on record up to")
    browser.click("#stalls-newest")
    browser.wait_for("#stall-rows", "check")
    origins = "performance.getEntriesByType('resource').map(({name}) => new URL(name).host)"
    assert set(browser.evaluate(origins)) == {daemon.admin_address}


def test_the_labels_inside_the_ring_keep_apart(browser, daemon):
    visit(browser, daemon)
    left, right = (browser.box(f"#ring [data-colour={name}] .name") for name in QUEUES)
    assert right["left"] - left["right"] > 6


def test_a_hostile_request_stays_text(browser, daemon):
    visit(browser, daemon)
    stall = {"time": "2027-01-02T14:02:07.113Z", "worker": 0, "ms": 300, "phase": "check"}
    stall |= {"callback": MARKUP, "request": f"GET /{MARKUP}\u202e", "exact_cause": "cpu"}
    stall |= {"callback_ms": 300, "cpu_ms": 300, "delayed_requests": 1}
    event = {"kind": "callback", "name": MARKUP, "phase": "check", "start_ms": 0, "ms": 300}
    drawn = """import("./dashboard/timeline.js").then(({describeStall}) => {
        const pane = document.createElement("div");
        pane.append(...describeStall(arguments[0], [arguments[1]]));
        return [pane.textContent, pane.querySelectorAll("img").length];
    })"""
    text, images = browser.evaluate(drawn, stall, event)
    assert (text.count(MARKUP), images) == (3, 0)
    assert f"GET /{MARKUP}\\u{{202e}}" in text
    # Should a script ever assign markup, the policy refuses it.
    with pytest.raises(AssertionError, match="TrustedHTML"):
        browser.evaluate("document.body.innerHTML = arguments[0]", MARKUP)
    browser.complaints()


def test_themes(browser, daemon):
    def is_dark():
        colour = browser.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.findall(r"\d+", colour)[0]) < 128

    visit(browser, daemon)
    assert not is_dark()
    browser.emulate(1400, 1000, "dark")
    assert is_dark()
    browser.click("#theme [value=light]")
    assert not is_dark()


def test_it_says_when_the_daemon_is_gone_and_follows_its_successor(browser, phased):
    first = phased("--workers", 1)
    visit(browser, first)

    address = first.admin_address
    first.stop()
    browser.wait_for("#headline", "phased is not answering")
    assert "This page shows" in browser.text("#detail")

    phased("--workers", 64, "--admin", address)
    browser.wait_for("#about", "64 workers")
    assert "not answering" not in browser.text("#headline")
    assert len(browser.texts("#worker-rows tr")) == 64
    assert not browser.overflows()
    browser.emulate(360, 740)
    wait_until(lambda: not browser.overflows(), "the page to fit a phone")


def test_a_frozen_daemon_is_marked_and_pause_does_not_hide_a_failure(browser, phased):
    daemon = phased("--workers", 1)
    visit(browser, daemon)
    with daemon.frozen():
        # This comes well before a request is given up, which says "not answering".
        browser.wait_for("#headline", "phased is slow to answer")
        assert browser.evaluate("getComputedStyle(panels).filter") == "grayscale(1)"
    browser.wait_for("#headline", "No worker is blocked")
    daemon.stop()
    browser.wait_for("#headline", "phased is not answering")
    browser.click("#pause")
    browser.wait_for("#detail", "Paused")
    assert "not answering" in browser.text("#headline")


def test_it_asks_for_the_token(browser, phased, folder):
    token = "0123456789abcdef0123456789abcdef"
    daemon = phased("--workers", 1, "--admin-token-file", write_file(folder / "token", token))
    browser.open(f"http://{daemon.admin_address}/")
    browser.wait_for("#headline", "needs its admin token")
    browser.paste("#token", "x" * 100_000)
    browser.click("#token-form button")
    browser.wait_for("#headline", "That token was refused")
    browser.type("#token", token + keys.ENTER)
    browser.wait_for("#about", "1 worker")
