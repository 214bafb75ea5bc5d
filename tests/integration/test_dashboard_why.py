"""The dashboard explains an incident as `phasectl why` does, also after a restart."""

import re
import threading
from contextlib import contextmanager

import pytest

from harness import wait_until, write_file

pytest_plugins = ["browser_fixtures"]

MARKUP = "<img src=x onerror=alert(1)>"
PATH = "/" + MARKUP.replace(" ", "_")


@contextmanager
def traffic(daemon, clients=12):
    ended = threading.Event()

    def client():
        with daemon.connect() as connection:
            while not ended.wait(0.1):
                connection.get(PATH)

    threads = [threading.Thread(target=client) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        ended.set()
        for thread in threads:
            thread.join()


def worst_incident(daemon):
    incidents = daemon.admin("/incidents").json()["incidents"]
    ended = [one for one in incidents if one["p99_ms"] > 1000 and not one["ongoing"]]
    return ended and ended[0]


@pytest.fixture(scope="module")
def restarted(module_phased):
    """A daemon, and the incident that the one before it left in the history."""
    state = module_phased.folder / "state"
    state.mkdir()
    state.chmod(0o777)
    write_file(module_phased.root / PATH[1:], "hello")
    flags = ["--workers", 1, "--allow-scenarios", "--state-dir", state]
    with module_phased(*flags) as first, traffic(first):
        wait_until(lambda: len(first.admin("/history").json()["times"]) >= 3, "ordinary seconds")
        assert first.admin("/scenario", body="setImmediate\n  busy 2000").status == 200
        wait_until(lambda: worst_incident(first), "the incident")
    second = module_phased(*flags)
    return second, wait_until(lambda: worst_incident(second), "the stored incident")


def visit(browser, daemon, view):
    browser.open(f"http://{daemon.admin_address}/#{view}")
    browser.wait_for("#incident-rows", " s")


@pytest.mark.parametrize(("period", "name"), [("1h", "last hour"), ("7d", "last 7 days")])
def test_a_marked_incident_is_explained_in_the_words_of_why(browser, restarted, period, name):
    daemon, incident = restarted
    why = daemon.admin(f"/why?since={incident['since']}&until={incident['until']}").json()
    visit(browser, daemon, f"period={period}")
    wait_until(lambda: re.fullmatch(r"[\d.]+ s", browser.text("#lag-max")), "the tiles")
    assert name in browser.text("#trends h2")
    assert browser.texts("#request-chart .gap")
    assert browser.texts("#request-chart .marker")
    worst = browser.box("#request-chart .incident")
    browser.click_at(worst["left"] + worst["width"] / 2, worst["top"] + 20)
    browser.wait_for("#stalls-newest", "Back")
    (cause, *_) = why["causes"]
    for words in (why["summary"], why["headline"], cause["evidence"], cause["advice"]):
        browser.wait_for("#why", words)
    assert why["paths"][0]["path"] in browser.text("#why")
    assert why["clients"][0]["address"] in browser.text("#why")
    assert "onerror" in browser.text("#why") and not browser.texts("#why img")
    browser.wait_for("#stall-detail", "scenario setImmediate")


def test_the_stall_has_its_stack_and_the_charts_zoom_to_it(browser, restarted):
    daemon, _ = restarted
    stall = max(daemon.admin("/stalls").json()["stalls"], key=lambda one: one["ms"])
    assert stall["stack"]
    visit(browser, daemon, "period=24h")
    browser.click("#incident-rows button")
    wait_until(lambda: browser.texts("#stall-detail .stack li") == stall["stack"], "the stack")
    browser.wait_for("#zoom", "Zoom")
    browser.click("#zoom")
    assert browser.value("#period") in ("1m", "5m")
    wait_until(lambda: re.search(r"\d s", browser.text("#request-chart .value-tick")), "the spike")
    browser.reload()
    wait_until(lambda: browser.texts("#stall-detail .stack li") == stall["stack"], "the same view")
    assert browser.texts("#request-chart .chosen")


def test_a_short_period_reaches_back_past_a_restart(browser, restarted):
    daemon, _ = restarted
    visit(browser, daemon, "period=5m")
    wait_until(lambda: re.fullmatch(r"[\d.]+ s", browser.text("#lag-max")), "the earlier stall")
    assert browser.texts("#lag-chart .marker")


def test_a_time_without_a_record_is_not_called_ordinary(browser, restarted):
    daemon, _ = restarted
    visit(browser, daemon, "period=6h")
    wait_until(lambda: browser.texts("#request-chart .gap"), "the gap")
    plot = browser.box("#request-chart .plot")
    browser.click_at(plot["left"] + plot["width"] / 2, plot["top"] + 50)
    browser.wait_for("#stall-detail h3", "Not recorded")
    browser.wait_for("#why", "not recorded")
    assert not browser.texts("#incident-rows .chosen")
