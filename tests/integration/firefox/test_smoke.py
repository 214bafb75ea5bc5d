"""Both pages, used once in Firefox. `make check-firefox` runs this."""

import re

import pytest
from marionette import PROGRAM, Firefox

import browser as keys
from harness import wait_until
from visualiser_page import Visualiser


@pytest.fixture(scope="module")
def firefox():
    assert PROGRAM, "needs firefox-esr"
    with Firefox() as started:
        yield started


@pytest.fixture(scope="module")
def daemon(module_phased):
    return module_phased("--workers", 1, "--allow-scenarios")


def test_the_dashboard_draws_a_stall(firefox, daemon):
    firefox.open(f"http://{daemon.admin_address}/")
    firefox.wait_for("#about", "1 worker")
    assert daemon.admin("/scenario", body="setImmediate\n  busy 1200").status == 200
    firefox.wait_for("#stall-rows", "scenario setImmediate")
    firefox.click("#stall-rows tr:has([title='scenario setImmediate']) button")
    firefox.wait_for(".timeline", "scenario setImmediate")
    wait_until(lambda: firefox.texts("#lag-chart .marker"), "the stall's marker")
    assert re.fullmatch(r"[\d.]+ s", firefox.text("#lag-max"))
    assert firefox.box("#phase-chart .layer[data-colour=check]")["height"] > 10
    assert not firefox.overflows()


def test_the_visualiser_steps_through_a_run(firefox, daemon):
    page = Visualiser(firefox, daemon)
    source = "setImmediate\n  nextTick" + keys.ENTER + "  log tick"
    firefox.type("#source", source, replace=True)
    assert firefox.value("#source") == "setImmediate\n  nextTick\n    log tick"
    assert page.run().startswith("Recorded")
    page.go_to_output("tick")
    assert page.queues() == {"running": ["nextTick"]}
    assert "check" in firefox.text(".queue.interrupted")
    assert "process.nextTick" in firefox.text("#javascript .queued-it")
    assert not firefox.overflows()
