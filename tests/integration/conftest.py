"""Fixtures for tests that drive the real daemon.

    def test_serves_a_file(phased, root):
        write_file(root / "a.txt", "hello")
        assert phased("--workers", 1).get("/a.txt").body == b"hello"

PHASED_BUILD names the build folder; the default is build/ in the source tree.
"""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import Launcher, make_certificate  # noqa: E402

# Started as root the daemon becomes nobody, who must be able to read what tests write.
os.umask(0o022)

# A service manager above the tests must not hear from the daemons that they start.
for inherited in ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "JOURNAL_STREAM"):
    os.environ.pop(inherited, None)
os.environ["no_proxy"] = "*"
os.environ["SHELL"] = "/bin/bash"  # for tmux, when a build user has no login shell
os.environ.setdefault("UBSAN_OPTIONS", "print_stacktrace=1")


@contextmanager
def shared_folder():
    # Not tmp_path, whose parents only the owner may enter.
    with tempfile.TemporaryDirectory(prefix="phased-test-", dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def folder():
    """An empty folder that any user can read."""
    with shared_folder() as path:
        yield path


@pytest.fixture
def writable(folder):
    """A folder where the daemon can make logs and sockets."""
    path = folder / "writable"
    path.mkdir()
    path.chmod(0o777)
    return path


@pytest.fixture
def phased(folder):
    """Call it to start a daemon: see Launcher. An unclean exit fails the test."""
    with Launcher(folder) as launcher:
        yield launcher


@pytest.fixture
def root(phased):
    """The folder that `phased` serves by default; empty at first."""
    return phased.root


@pytest.fixture(scope="module")
def module_phased():
    """Like `phased`, for a daemon that a whole file shares. It serves module_phased.root."""
    with shared_folder() as path, Launcher(path) as launcher:
        yield launcher


@pytest.fixture(scope="session")
def certificate():
    """A pair for localhost and 127.0.0.1. Tests that change one use make_certificate."""
    with shared_folder() as path:
        yield make_certificate(path)
