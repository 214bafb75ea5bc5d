"""Each cause that lies in the loop or its CPU is staged, and must be named after a restart."""

import pytest

import incidents
from incidents import stage, stage_and_ask  # noqa: F401


@pytest.mark.parametrize(
    "name", ["Callback", "Blocked", "Stopped", "Throttled", "Descheduled", "Overload", "Handshakes"]
)
def test_the_cause_is_named(stage, name):  # noqa: F811
    answer = stage_and_ask(stage, [getattr(incidents, name)()])
    assert answer["coverage"] == "full"
    assert answer["p99_ms"] is not None and answer["slow_requests"] > 0
