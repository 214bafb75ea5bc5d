"""Steers tests/faults/inject.c, which is preloaded into a daemon."""

import ctypes
import mmap
import os
import re
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import SOURCE, run, wait_until, write_file

SHORTEN, HANG = -1, -2  # in place of an errno
FOR_GOOD = 2**60


@cache
def _built():
    folder = TemporaryDirectory(prefix="phased-inject-")  # kept until the tests end
    flags = ["-D_GNU_SOURCE", "-O1", "-g", "-fno-omit-frame-pointer", "-shared", "-fPIC"]
    result = run("cc", *flags, "-o", f"{folder.name}/inject.so", SOURCE / "tests/faults/inject.c")
    assert result.returncode == 0, result.stderr
    return folder


class Control(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_int64) for name in ("error", "first", "last", "seen")),
        *((name, ctypes.c_int64) for name in ("clock_shift", "uptime_shift", "refuses_ring")),
        ("calls", ctypes.c_char * 512),
    ]


class Injector:
    """Start a daemon with env=injector.env."""

    def __init__(self, folder):
        path = write_file(folder / "fault-control", bytes(ctypes.sizeof(Control)))
        with path.open("r+b") as file:
            self.control = Control.from_buffer(mmap.mmap(file.fileno(), 0))
        self.env = {
            "LD_PRELOAD": f"{_built().name}/inject.so",
            "FAULT_CONTROL": str(path),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    @contextmanager
    def failing(self, calls, error, first=1, count=FOR_GOOD):
        """calls is a text of the kinds that inject.c names. Of those, count fail from the first."""
        control = self.control
        control.calls = f" {calls} ".encode()
        control.first, control.last, control.seen = first, first + count - 1, 0
        control.error = error
        try:
            yield
        finally:
            control.error = 0

    @property
    def struck(self):
        return self.control.seen >= self.control.first


def descriptors(daemon):
    """What the daemon has open, less the two that each loop opens when it first needs them."""
    targets = []
    for link in Path(f"/proc/{daemon.pid}/fd").iterdir():
        try:
            targets.append(os.readlink(link))
        except FileNotFoundError:
            continue
    return sorted(target for target in targets if not re.search("io_uring|schedstat", target))


def wait_until_at_rest(daemon, descriptor_count):
    """A reload empties the file cache, so whatever else stays open has leaked."""
    assert daemon.admin("/reload", body="").status == 200
    try:
        wait_until(lambda: len(descriptors(daemon)) <= descriptor_count)
    except AssertionError:
        raise AssertionError(f"over {descriptor_count} open: {descriptors(daemon)}") from None
