"""What the daemon says of stalls that come from outside it, and the stacks of those that do not."""

import os
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from harness import HOST, PHASED, Daemon, Wrk, run, wait_until, write_file

SECRET = "token=hunter2"


@pytest.fixture
def daemon(phased, root):
    write_file(root / "page.html", "hello")
    return phased("--workers", 1, "--allow-scenarios", "--scenario-time-limit", "1m")


def stalls(daemon, **wanted):
    found = daemon.admin("/stalls").json()["stalls"]
    return [stall for stall in found if wanted.items() <= stall.items()]


@contextmanager
def cpu_quota(daemon, percent):
    """Only from the top of the hierarchy, so that the daemon slips no limit that was set for it."""
    version_1 = Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").exists()
    top = Path("/sys/fs/cgroup/cpu" if version_1 else "/sys/fs/cgroup")
    group = top / f"phased-test-{daemon.pid}"
    with ExitStack() as stack:
        try:
            if str(daemon.pid) not in (top / "cgroup.procs").read_text().split():
                pytest.skip("already in a control group")
            group.mkdir()
            stack.callback(group.rmdir)
            (group / ("cpu.cfs_quota_us" if version_1 else "cpu.max")).write_text(f"{percent}000")
            (group / "cgroup.procs").write_text(str(daemon.pid))
            stack.callback((top / "cgroup.procs").write_text, str(daemon.pid))
        except OSError as error:
            pytest.skip(f"cannot set a CPU quota: {error}")
        yield


def test_a_quota_under_load_is_named_with_a_request_that_it_delayed(daemon):
    with cpu_quota(daemon, 3), Wrk(daemon.url(f"/page.html?{SECRET}"), seconds=60):
        wait_until(
            lambda: len(stalls(daemon, exact_cause="throttled", request="GET /page.html")) > 5
        )
    metrics = daemon.metrics()
    assert metrics.sum("phased_cgroup_throttled_seconds_total") > 0.25
    assert metrics.sum("phased_frozen_seconds_total") == 0
    assert "hunter2" not in daemon.admin("/stalls").text + daemon.log


def test_a_freeze_is_named_with_the_request_that_waited(daemon):
    with daemon.connect() as client:
        assert client.get("/page.html").status == 200
        daemon.wait_until_idle()
        with daemon.frozen():
            client.send(f"GET /waited?{SECRET} HTTP/1.1\r\nHost: a\r\n\r\n")
            time.sleep(0.5)
        assert client.read_response().status == 404
    stall = wait_until(lambda: stalls(daemon, exact_cause="stopped", request="GET /waited"))[0]
    assert stall["stopped_ms"] >= 450 and stall["request_waited"]
    assert "hunter2" not in daemon.admin("/stalls").text + daemon.log


def test_a_freeze_of_idle_workers_is_measured(daemon):
    assert daemon.metrics().sum("phased_frozen_seconds_total") == 0
    began = time.monotonic()
    with daemon.frozen():
        time.sleep(0.4)
    frozen = wait_until(lambda: daemon.metrics().sum("phased_frozen_seconds_total"))
    assert 0.39 <= frozen <= time.monotonic() - began


def test_a_listener_shows_the_clients_in_its_queue(daemon):
    def queued():
        return daemon.metrics().sum("phased_listen_queue_length", listener=f"{HOST}:{daemon.port}")

    assert daemon.get("/page.html").status == 200
    with ExitStack() as stack, daemon.stalled():
        for _ in range(5):
            stack.enter_context(daemon.connect())
        assert wait_until(queued) == 5
    wait_until(lambda: queued() == 0)


def test_a_stripped_daemon_that_has_been_upgraded_gives_function_names(folder, root):
    """As the package has it: stripped, unprivileged, and its file perhaps replaced since."""
    program = folder / "phased"
    assert run("strip", "-o", program, PHASED).returncode == 0
    assert "no symbols" in run("nm", program).stderr
    flags = ["--root", root, "--listen", f"{HOST}:0", "--admin", f"{HOST}:0", "--workers", 1]
    with Daemon([program, *flags, "--allow-scenarios"]) as daemon:
        daemon.wait_for_log("listening on ")
        os.replace(write_file(folder / "new", "another version"), program)

        def stack_of_a_spin():
            assert daemon.admin("/scenario", body="setImmediate\n  busy 300").status == 200
            return next((stall["stack"] for stall in stalls(daemon) if stall["stack"]), None)

        stack = wait_until(stack_of_a_spin)
    assert len([frame for frame in stack if "+0x" not in frame]) > 3, stack
    assert not [frame for frame in stack if frame.startswith("phased+")], stack
