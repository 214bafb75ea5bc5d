"""Runs the black-box checker in tests/http."""

import sys

from harness import SOURCE, run


def test_every_case_passes(phased, root):
    daemon = phased("--workers", 2)
    checker = SOURCE / "tests/http/check.py"
    result = run(sys.executable, checker, "--port", daemon.port, "--root", root, timeout=150)
    assert result.stdout.endswith("119 passed, 0 failed\n"), result.stdout + result.stderr
