"""The dashboard shows the stall that was asked for, or says why it cannot."""

import json
import re
from datetime import datetime

import browser as keys
from harness import wait_until, write_file

pytest_plugins = ["browser_fixtures"]

# Far above what a busy machine adds by itself, so that the stalls are the tests' own.
FLAGS = ["--workers", 2, "--allow-scenarios", "--stall-threshold", "400ms"]
IMMEDIATE, TIMER = "setImmediate\n  busy 450", "setTimeout 1\n  busy 450"


def stall(daemon, scenario, worker=0, headers=None):
    """Causes a stall, and returns its record."""

    def listed():
        stalls = daemon.admin(f"/stalls?worker={worker}", headers).json()["stalls"]
        return [one for one in stalls if "scenario" in one["callback"] and not one["in_progress"]]

    before = len(listed())
    assert daemon.admin(f"/scenario?worker={worker}", headers, scenario).status == 200
    return wait_until(lambda: listed()[before:], "the stall")[-1]


def row(verb):
    return f"#stall-rows tr:has([title='scenario {verb}'])"


def began(record):
    """A stall's start as the detail gives it."""
    return datetime.fromisoformat(record["time"]).astimezone().strftime("%H:%M:%S.%f")[:-3]


def visit(browser, daemon, view=""):
    browser.open(f"http://{daemon.admin_address}/{view}")
    browser.wait_for("#about", "worker")


def test_the_address_keeps_the_view_and_a_trace_is_saved_with_the_token(browser, phased, folder):
    token = "0123456789abcdef0123456789abcdef"
    daemon = phased(*FLAGS, "--admin-token-file", write_file(folder / "token", token))
    bearer = {"Authorization": f"Bearer {token}"}
    older = stall(daemon, IMMEDIATE, 1, bearer)
    stall(daemon, TIMER, 1, bearer)

    def unlock(address):
        browser.open(address)
        browser.wait_for("#headline", "needs its admin token")
        browser.type("#token", token + keys.ENTER)
        browser.wait_for("#stall-rows", "scenario setImmediate")

    unlock(f"http://{daemon.admin_address}/")
    browser.click("#worker [value='1']")
    browser.click("#period option:nth-child(2)")
    browser.click(row("setImmediate"))
    address = browser.address
    assert token not in address
    browser.forget_page()

    unlock(address)
    browser.wait_for("#stall-detail", began(older))
    assert (browser.value("#worker"), browser.text("#trends .shown-period")) == (
        "1",
        "last 5 minutes",
    )
    browser.save_downloads_in(folder)
    browser.click("#stall-trace")
    saved = wait_until(lambda: list(folder.glob("phased-stall-*.json")), "the trace")[0]
    events = json.loads(saved.read_text())["traceEvents"]
    assert [event["args"]["time"] for event in events if event["name"] == "stall"] == [
        older["time"]
    ]

    browser.open(f"http://{daemon.admin_address}/#worker=9&period=toString&stall=1-5&at=9-x")
    browser.wait_for("#stall-detail", "That stall is no longer kept")
    assert (browser.value("#worker"), browser.value("#period")) == ("all", "1m")


def test_a_click_gives_that_stall_or_in_progress_or_none(browser, phased):
    daemon = phased(*FLAGS, "--scenario-time-limit", "60s")
    earlier = stall(daemon, TIMER)
    browser.emulate(1400, 2400)  # so that no answer scrolls the chart away
    visit(browser, daemon, "#period=5m")

    def click_newest_second():
        plot = browser.box("#lag-chart .plot")
        browser.click_at(plot["right"] - 7, plot["bottom"] - 30)
        wait_until(lambda: browser.text("#stall-detail h3") != "No answer yet", "the answer")

    def is_quiet():
        click_newest_second()
        return browser.text("#stall-detail h3") == "None"

    wait_until(is_quiet, "a second without a stall")

    # So narrow that a second has fewer pixels than its marker.
    browser.click("#pause")
    browser.evaluate("document.querySelector('#lag-chart .plot').style.width = '110px'")
    browser.evaluate("dispatchEvent(new Event('resize'))")
    for offset in (-3, 3):
        browser.click("#stalls-newest")
        marker = browser.box("#lag-chart .marker")
        browser.click_at(marker["left"] + 4 + offset, marker["top"] + 3)
        browser.wait_for("#stalls-newest", "Back")
        browser.wait_for("#stall-detail", began(earlier))
    browser.evaluate("document.querySelector('#lag-chart .plot').style.width = ''")
    browser.click("#pause")

    def is_seen_in_progress():
        click_newest_second()
        return "stall in progress" in browser.text("#stall-detail h3")

    with daemon.stalled():
        wait_until(is_seen_in_progress, "the stall in progress")
    browser.wait_for("#stall-detail h3", "stalled for")
    assert "in check" in browser.text("#stall-detail h3")


def test_old_stalls_keep_their_facts_when_the_daemon_stops_or_restarts(browser, phased):
    first = phased(*FLAGS)
    older, newer = stall(first, IMMEDIATE, 0), stall(first, TIMER, 1)
    visit(browser, first)
    fetched = (
        "performance.getEntriesByType('resource').some(({name}) => name.endsWith(arguments[0]))"
    )
    wait_until(lambda: browser.evaluate(fetched, f"id={older['id']}"), "the older one's timeline")
    browser.click("#pause")
    address = first.admin_address
    first.stop()

    browser.click(row("setImmediate"))
    browser.wait_for("#stall-detail", began(older))
    browser.wait_for("#headline", "not answering")
    browser.click("#worker [value='1']")
    browser.wait_for("#stall-detail", began(newer))
    assert "setImmediate" not in browser.text("#stall-rows")
    browser.click("#worker [value=all]")

    second = phased(*FLAGS, "--admin", address)
    stall(second, "then resolved\n  busy 450")
    browser.click(row("setImmediate"))
    browser.wait_for("#headline", "Paused")
    assert began(older) in browser.text("#stall-detail")
    assert "scenario setImmediate" in browser.text(".timeline")
    assert "scenario then" not in browser.text("#stall-detail")
    browser.click("#stall-trace")
    browser.wait_for("#stall-detail", "No trace: the daemon no longer has this stall")


def test_the_list_pages_back_and_up_to_agrees_with_it(browser, phased):
    daemon = phased("--workers", 1, "--allow-scenarios", "--stall-threshold", "5ms")
    assert daemon.admin("/scenario", body="setInterval 1 110\n  busy 6").status == 200
    first = daemon.admin("/stalls").json()["stalls"][0]
    visit(browser, daemon)
    browser.wait_for("#stalls-note", "These are the newest 100")
    first_row = f"#stall-rows [data-key^='{first['id']}-']"
    while not browser.texts(first_row):
        browser.click("#stalls-older")
        wait_until(lambda: browser.texts(f"{first_row}, #stalls-older"), "the older page")
    assert browser.value("#stalls-until") == browser.text("#stall-rows tr:first-child button")
    browser.type("#stall-rows button", keys.END)
    browser.wait_for("#stall-detail", began(first))

    browser.paste("#stalls-until", "2:05 PM")
    browser.type("#stalls-until", keys.ENTER)
    assert "14:02" in browser.evaluate("document.activeElement.validationMessage")
    browser.paste("#stalls-until", "2020-02-03 14:05")
    browser.type("#stalls-until", keys.ENTER)
    browser.wait_for("#stalls-note", "None is on record up to 2020-02-03 14:05:59")
    browser.click("#stalls-newest")
    assert browser.value("#stalls-until") == ""


def test_the_tiles_cover_the_chosen_period_and_say_so(browser, phased):
    daemon = phased(*FLAGS)
    stall(daemon, "busy 1100")
    wait_until(lambda: daemon.admin("/stats").json()["total"]["lag_ms"]["max"] < 900, "10 s")
    visit(browser, daemon)
    browser.click("#period option:nth-child(2)")
    browser.wait_for("#trends h2", "last 5 minutes")
    assert re.fullmatch(r"[\d.]+ s", browser.text("#lag-max"))
