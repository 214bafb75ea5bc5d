"""Writing, keeping, sharing and stopping a scenario in the visualiser."""

import re

import pytest

import browser as keys
from visualiser_page import Visualiser

pytest_plugins = ["browser_fixtures"]

PADDING = "log filler\n" * 34


@pytest.fixture(scope="module")
def daemon(module_phased):
    return module_phased("--workers", 1, "--allow-scenarios", "--scenario-time-limit", "10m")


@pytest.fixture
def page(browser, daemon):
    return Visualiser(browser, daemon)


def test_drafts_outlive_a_reload_an_example_and_an_edit_of_that_example(page, browser):
    browser.paste("#source", "log mine")
    browser.type("#source", " still")
    browser.reload()
    assert page.wait_for_text() == "log mine still"
    browser.click("#examples option:nth-child(2)")
    example = browser.value("#source")
    assert example != "log mine still"
    browser.type("#source", "log more")
    browser.reload()
    assert page.wait_for_text() == example + "log more"
    browser.click("#drafts option:nth-child(2)")
    assert browser.value("#source") == "log mine still"


def test_enter_keeps_the_indent_and_can_be_undone(page, browser):
    browser.paste("#source", "setImmediate\n  log a")
    browser.type("#source", keys.ENTER + "log b")
    assert browser.value("#source") == "setImmediate\n  log a\n  log b"
    browser.type("#source", keys.CONTROL + "z")
    assert "log b" not in browser.value("#source")


def test_pasted_javascript_is_recognised(page, browser):
    browser.paste("#source", "setTimeout(() => {\n  console.log('a');\n}, 0);")
    browser.wait_for("#outcome", "this is JavaScript")
    assert re.search(r"console\.log\s+log", browser.text("#matching-verbs"))
    assert "setTimeout MS" in browser.text("#matching-verbs")


def test_a_long_run_can_be_stopped_or_replaced(page, browser):
    browser.paste("#source", "setTimeout 600000")
    browser.click("#run")
    browser.click("#stop")
    browser.wait_for("#outcome", "stopped")
    assert page.queues() == {"timers": ["setTimeout 600000"]}
    # More than the daemon runs at once.
    for _ in range(12):
        browser.click("#run")
    page.run("log instead")
    assert page.outputs() == [["instead"]]


def test_a_link_brings_the_run_back_but_does_not_start_it(page, browser, daemon):
    def runs():
        return daemon.metrics().sum("phased_callback_calls_total", callback="scenario setImmediate")

    source = "setImmediate\n  log 100% & a+b = é #1\n"
    browser.click("#models [value=node10]")
    page.run(source)
    browser.click("#step-callback")
    step = browser.text("#step-count")
    browser.click("#share")
    browser.wait_for("#outcome", "The link is")
    link, before = browser.address, runs()
    browser.forget_page()

    browser.open(link)
    assert page.wait_for_text() == source
    assert browser.value("#models :checked") == "node10"
    assert "came in a link" in browser.text("#outcome")
    browser.click("#models [value=node]")
    browser.click("#models [value=node10]")
    assert (page.outputs(), browser.texts("#stop"), runs()) == ([], [], before)
    page.run()
    assert browser.text("#step-count") == step


def test_a_link_that_is_made_right_after_an_edit_keeps_its_step(page, browser):
    """The page's timers are held back until the link has been made."""
    browser.evaluate("""(window.held = new Map(), window.count = 0,
        window.setTimeout = (callback) => (held.set(++count, callback), count),
        window.clearTimeout = (id) => held.delete(id), 0)""")
    page.run("setImmediate")
    browser.click("#step-next")
    browser.click("#share")
    browser.evaluate("held.forEach((callback) => callback())")
    assert "step=1" in browser.address


@pytest.mark.parametrize(
    ("last_lines", "words"),
    [("frob", "unknown verb"), ("then rejected", "unhandled"), ("busy 20000", "time-limit")],
)
def test_a_bad_end_shows_its_line(browser, phased, last_lines, words):
    daemon = phased("--workers", 1, "--allow-scenarios", "--scenario-time-limit", "1s")
    page = Visualiser(browser, daemon)
    browser.paste("#source", PADDING + last_lines + "\n" + PADDING.replace("log", "#"))
    outcome = page.run()
    assert outcome.startswith("Line 35: ") and words in outcome
    assert page.marked("faulty") == [35]
    assert page.is_in_view("#source-lines .faulty")
    browser.click("#steps summary")
    browser.click("#step-back")
    assert "for 20000 ms" not in browser.text("#step-rows") + browser.text("#narration")


@pytest.mark.parametrize("size", [(360, 740), (1280, 720)])
def test_the_code_and_the_buttons_are_in_view_and_long_output_wraps(page, browser, size):
    browser.emulate(*size)
    page.run(f"setTimeout 1\n  log {'word ' * 60}{'x' * 200}\nbusy 5")
    browser.click("#step-callback")
    for part in ("#source-lines .queued-it", "#step-next", "#narration", "[data-queue=running]"):
        assert page.is_in_view(part), part
    browser.click("#steps summary")
    browser.wait_for("#step-rows", "late")
    clipped = """[...document.querySelectorAll(arguments[0])]
        .filter((node) => node.scrollWidth > node.clientWidth + 1).length"""
    assert browser.evaluate(clipped, ".output li, #step-list, #step-rows td, .code-pane") == 0
    row_starts = """(range => {
        range.selectNodeContents(document.querySelector(".output li"));
        return [...range.getClientRects()].map((row) => row.left);
    })(document.createRange())"""
    first, *wrapped = browser.evaluate(row_starts)
    assert min(wrapped) > first  # or one line of output would read as several
    assert not browser.overflows()


def test_the_tour_has_titles_and_its_reads_succeed(page, browser, daemon):
    examples = daemon.admin("/scenario/examples").json()["examples"]
    assert browser.value("#source") == examples[0]["text"]
    browser.click("#tour-next")
    chosen = browser.evaluate("document.getElementById('example').selectedOptions[0].text")
    assert (chosen, browser.value("#source")) == (f"2. {examples[1]['title']}", examples[1]["text"])
    browser.click("#steps summary")
    for name in ("article1-slow-read-forced", "article1-three-events", "claim-read-file-priority"):
        browser.click(f"#examples [value={name}]")
        assert page.run().startswith("Recorded")
        assert "readFile" in browser.text("#step-rows")
        assert "No such file" not in browser.text("#step-rows")
    browser.click("#reference summary")
    assert "requestAnimationFrame" in browser.text("#verbs .lacking")
