"""The visualiser draws what the real loop did, in headless Chromium."""

import pytest

import browser as keys
from harness import wait_until
from visualiser_page import Visualiser

pytest_plugins = ["browser_fixtures"]

MARKUP = "<img/src=x/onerror=alert(1)>"
TWO_IMMEDIATES = """\
setImmediate
  log one
  nextTick
    log tick
setImmediate
  log two
"""


@pytest.fixture(scope="module")
def daemon(module_phased):
    return module_phased("--workers", 2, "--allow-scenarios")


@pytest.fixture
def page(browser, daemon):
    return Visualiser(browser, daemon)


def test_every_queue_is_drawn_as_its_entries_come_and_go(page, browser):
    page.run("t = setTimeout 5000\nqueueWork 1\n  setImmediate\n  then resolved\n  clear t\n")
    seen = []
    while True:
        if not seen or seen[-1] != page.queues():
            seen.append(page.queues())
        if "The run ended" in browser.text("#narration"):
            break
        browser.click("#step-next")
    top, timer = {"running": ["top level"]}, {"timers": ["setTimeout 5000"]}
    job, immediate = ["queueWork 1"], {"immediates": ["setImmediate"]}
    expected = [
        top,
        top | timer,
        top | timer | {"pool": job},
        timer | {"poll": job},
        timer | {"running": job},
        timer | {"running": job} | immediate,
        timer | {"running": job, "microtasks": ["then resolved"]} | immediate,
        {"running": ["then resolved"]} | immediate,
        {"running": ["setImmediate"]},
        {},
    ]
    # Whether the loop slept depends on how soon the job was done.
    assert [queues for queues in seen if queues != timer | {"pool": job}] == expected


def test_a_tick_is_shown_in_the_phase_that_it_interrupts_with_both_lines(page, browser):
    page.run(TWO_IMMEDIATES)
    page.go_to_output("tick")
    assert page.queues() == {"running": ["nextTick"], "immediates": ["setImmediate"]}
    assert "interrupts check" in browser.text("[data-queue=running]")
    assert "check" in browser.text(".queue.interrupted")
    assert (page.marked("runs"), page.marked("queued-it")) == ([4], [3])
    assert "console.log" in browser.text("#javascript .runs")
    assert "tick" in browser.text("#javascript .runs")
    assert "process.nextTick" in browser.text("#javascript .queued-it")
    assert browser.texts(".output .printed") == ["one", "tick"]


def test_one_switch_changes_the_model(page, browser):
    page.run(TWO_IMMEDIATES)
    browser.click("#models [value=node10]")
    wait_until(lambda: page.outputs() == [["one", "tick", "two"], ["one", "two", "tick"]])
    assert "differ from line 2" in browser.text("#output-note")
    browser.click("#models [value=browser]")
    browser.wait_for("#outcome", "Line 1: ")
    assert "browser" in browser.text("#outcome")
    page.run("requestAnimationFrame\n  log frame")
    page.go_to_output("frame")
    assert "rendering" in browser.text(".queue.current")
    assert not browser.texts("[data-queue=ticks]")


def test_a_race_is_named_and_both_outcomes_can_be_stepped_through(page, browser):
    source = "setTimeout 0\n  log timeout\nsetImmediate\n  log immediate\n"
    # Only orders that really came up are shown, and a busy machine may be slow in every trial.
    wait_until(lambda: "is a race" in page.run(source), "a run with both orders")
    assert "is a race" in browser.text("#race")
    orders = page.outputs()
    assert sorted(orders) == [["immediate", "timeout"], ["timeout", "immediate"]]
    browser.click(".output:nth-child(2) li")
    assert orders[1][0] in browser.text("#narration")
    page.run("log alone")
    assert not browser.texts("#race")


def test_the_keyboard_steps_and_motion_can_be_reduced(page, browser):
    def step_moves_something():
        script = """(document.getElementById("step-next").click(),
            document.getAnimations().length)"""
        return browser.evaluate(script) > 0

    page.run(TWO_IMMEDIATES)
    assert step_moves_something()
    browser.emulate(1400, 1000, motion=False)
    page.run(TWO_IMMEDIATES)
    wait_until(lambda: not browser.evaluate("document.getAnimations().length"))
    assert not step_moves_something()

    browser.type("#step-next", keys.LEFT)
    assert browser.text("#step-count").startswith("1 of")
    browser.type("#step-next", keys.SHIFT + keys.RIGHT)
    assert page.queues()["running"] == ["setImmediate"]
    browser.click("#steps summary")
    browser.wait_for("#step-rows", "prints")
    browser.type("#step-rows .chosen button", keys.END)
    assert "The run ended" in browser.text("#narration")
    record_steps = """(count => new MutationObserver(() => shown.push(count.textContent))
        .observe(count, {subtree: true, childList: true, characterData: true})
    )((window.shown = [], document.getElementById("step-count")))"""
    browser.evaluate(record_steps)
    browser.click("#step-play")
    wait_until(lambda: browser.evaluate("shown.length") >= 2, "the second step")
    assert [text.split()[0] for text in browser.evaluate("shown")[:2]] == ["1", "2"]


def test_a_long_run_is_drawn_with_few_elements(page, browser):
    page.run("repeat 3000\n  setImmediate\nsetImmediate\n  log last\n")
    browser.click("#steps summary")
    browser.click("#step-callback")
    assert page.queues()["immediates"] == ["setImmediate"] * 3
    assert "2,997 more" in browser.text("[data-queue=immediates]")
    assert browser.evaluate("document.querySelectorAll('*').length") < 2500
    page.go_to_output("last")
    assert page.queues() == {"running": ["setImmediate"]}


def test_a_scenario_stays_text(page, browser):
    page.run(f"readFile {MARKUP}\n  log {MARKUP}\u202e")
    browser.click("#steps summary")
    page.go_to_output(f"{MARKUP}\\u{{202e}}")
    for place in ("#narration", "#board", "#javascript", "#step-rows", "#drafts option"):
        assert browser.evaluate(
            "document.querySelector(arguments[0]).textContent.includes(arguments[1])", place, MARKUP
        ), place
    assert browser.evaluate("document.querySelectorAll('main img').length") == 0


def test_it_runs_on_the_worker_that_the_dashboard_had_chosen(browser, daemon):
    def callbacks():
        name = "phased_callback_calls_total"
        return daemon.metrics().sum(name, worker=1, callback="scenario setImmediate")

    before = callbacks()
    browser.open(f"http://{daemon.admin_address}/")
    browser.wait_for("#about", "worker")
    browser.click("#worker [value='1']")
    browser.click("#to-visualiser")
    Visualiser(browser).run("setImmediate")
    wait_until(lambda: callbacks() > before, "a run on worker 1")


def test_it_says_when_scenarios_are_not_allowed_and_notices_when_they_are(browser, phased):
    first = phased("--workers", 1)
    page = Visualiser(browser, first)
    browser.wait_for(".banner", "--allow-scenarios")
    assert browser.evaluate("document.getElementById('run').disabled")
    browser.paste("#source", "nextTick\n  log translated")
    browser.wait_for("#javascript", "translated")
    address = first.admin_address
    first.stop()
    browser.wait_for("#headline", "not answering")
    phased("--workers", 1, "--admin", address, "--allow-scenarios")
    wait_until(lambda: not browser.texts(".banner"), "the notice to go")
    page.run("log allowed")
