"""Fixtures for the tests of the pages, which name this file in `pytest_plugins`."""

import pytest

from browser import Browser, is_installed


@pytest.fixture(scope="module")
def chromium():
    if not is_installed():
        pytest.skip("needs chromium and chromedriver")
    with Browser() as started:
        yield started


@pytest.fixture
def browser(chromium):
    """A script error or a breach of the content policy fails the test."""
    chromium.emulate(1400, 1000)
    yield chromium
    complaints = chromium.complaints()
    chromium.forget_page()
    assert [text for text in complaints if "Failed to load resource" not in text] == []
