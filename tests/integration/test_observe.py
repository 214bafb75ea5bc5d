"""The admin endpoints of the real daemon, against faults whose size and place are known."""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

import test_mounts
from fetchers import let_stamps_settle
from harness import (
    Connection,
    Metrics,
    Wrk,
    cpu_seconds,
    run,
    states_of,
    threads_of,
    wait_until,
    write_file,
)

mounts, slowfs = test_mounts.mounts, test_mounts.slowfs


@pytest.fixture
def daemon(phased, root):
    write_file(root / "index.html", "hello")
    scenarios = ["--allow-scenarios", "--scenario-time-limit", "1m"]
    started = phased("--workers", 1, "--pool-threads", 2, *scenarios)
    assert started.get("/").status == 200
    return started


@contextmanager
def scenario(daemon, text):
    """Runs it in the background, and waits for its end after the block."""
    with ThreadPoolExecutor() as executor:
        result = executor.submit(daemon.admin, "/scenario", body=text)
        yield
        assert result.result().status == 200, result.result().text


def stats(daemon, window="60s"):
    return daemon.admin(f"/stats?window={window}").json()["workers"][0]


def stalls(daemon, query="", least_ms=0):
    found = daemon.admin(f"/stalls?{query}").json()["stalls"]
    return [stall for stall in found if stall["ms"] >= least_ms]


def longest_stall(daemon, least_ms):
    def ended():
        return [stall for stall in stalls(daemon, least_ms=least_ms) if not stall["in_progress"]]

    return max(wait_until(ended, "a stall"), key=lambda stall: stall["ms"])


class Scrape(Metrics):
    """Metrics, and bounds on when they were read."""

    def __init__(self, daemon):
        self.before = time.monotonic()
        text = daemon.admin("/metrics").text
        self.after = time.monotonic()
        super().__init__(text)

    def counters(self):
        return {
            (name, *labels.items()): value
            for name, labels, value in self.samples
            if name.endswith(("_total", "_bucket", "_count", "_sum"))
        }

    def accounted(self, worker):
        names = ("phased_phase_seconds_total", "phased_loop_wait_seconds_total")
        return sum(self.sum(name, worker=worker) for name in names)

    def assert_follows(self, earlier, workers=1):
        for worker in range(workers):
            passed = self.accounted(worker) - earlier.accounted(worker)
            assert 0.99 * (self.before - earlier.after) <= passed
            assert passed <= 1.01 * (self.after - earlier.before)
        now = self.counters()
        assert not [key for key, value in earlier.counters().items() if now[key] < value]


def test_idle_reads_zero_and_a_block_reads_its_length(daemon):
    def switches():
        status = (daemon.worker_task() / "status").read_text()
        return re.findall(r"ctxt_switches:\s*(\d+)", status)

    def is_quiet():
        worker = stats(daemon, "1s")
        return worker["lag_ms"]["max"] == worker["utilization"] == 0

    start = Scrape(daemon)
    wait_until(is_quiet, "a second with no lag")

    def scrape_unseen():
        before = switches()
        for path in ("/metrics", "/stats", "/stalls", "/trace", "/history", "/healthz"):
            assert daemon.admin(path).status == 200
        time.sleep(max(0.2, start.after + 2 - time.monotonic()))
        return switches() == before

    # The server's own deadlines may wake it once; a scrape would do so every time.
    assert scrape_unseen() or scrape_unseen()
    asleep = Scrape(daemon)
    asleep.assert_follows(start)

    with daemon.stalled():
        wait_until(lambda: daemon.admin("/healthz").status == 503, "/healthz to fail")
        blocked = stats(daemon)["blocked"]
        assert blocked["ms"] >= 1000
        assert (blocked["phase"], blocked["callback"]) == ("check", "scenario setImmediate")
        during = Scrape(daemon)
        during.assert_follows(asleep)
        assert during.sum("phased_phase_seconds_total", phase="check") >= 1
        assert during.sum("phased_loop_blocked_seconds") >= 1
        wait_until(lambda: stats(daemon)["blocked"]["ms"] >= 2000)

    stall = longest_stall(daemon, 2000)
    daemon.wait_until_idle()
    worker = stats(daemon)
    assert worker["lag_ms"]["p99"] == pytest.approx(stall["ms"], rel=0.08)
    assert worker["blocked"] is None
    assert daemon.admin("/healthz").text == "ok\n"
    end = Scrape(daemon)
    end.assert_follows(during)
    lag = "phased_loop_lag_seconds"
    over_a_second = end.sum(f"{lag}_count") - end.sum(f"{lag}_bucket", le="1.073741824")
    assert over_a_second / 1000 == pytest.approx(stall["ms"] - 1073.7, abs=2)


def test_a_stall_reaches_every_reader(daemon):
    with scenario(daemon, "setTimeout 1\n  busy 300\n"):
        pass
    stall = longest_stall(daemon, 300)
    assert (stall["phase"], stall["callback"]) == ("timers", "scenario setTimeout")
    assert stall["cpu_ms"] + stall["descheduled_ms"] > 0.8 * stall["ms"]
    share = stall["cpu_ms"] / (stall["cpu_ms"] + stall["descheduled_ms"])
    assert (stall["cause"] == "cpu") == (share >= 0.3)
    for _ in range(2):
        metrics = daemon.metrics()
        assert metrics.sum("phased_stalls_total", cause=stall["cause"]) >= 1
        assert metrics.sum("phased_phase_seconds_total", phase="timers") >= 0.3
        assert metrics.sum("phased_callback_seconds_total", callback=stall["callback"]) >= 0.3
        assert stats(daemon)["phases"]["timers"]["ms"] >= 300
    daemon.wait_for_log(r'stall of [\d.]+ ms on worker 0: phase timers, callback "scenario setT')

    def is_listed(query):
        return stall["id"] in [found["id"] for found in stalls(daemon, query)]

    assert is_listed(f"since={stall['time']}&until={stall['time']}")
    assert is_listed("since=5m&until=")
    assert not is_listed("until=5m")
    assert not is_listed(f"since={time.time() + 1}")

    # Enough turns to overwrite the flight recorder's short spans.
    with daemon.connect() as connection:
        for _ in range(400):
            connection.get("/")
    (timeline,) = [found["timeline"] for found in stalls(daemon, f"id={stall['id']}")]
    assert [span for span in timeline if span["name"] == stall["callback"] and span["ms"] >= 300]
    events = daemon.admin("/trace").json()["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert {"iteration", "phase", "callback", "wait", "stall"} <= {span["cat"] for span in spans}
    open_until = []
    for span in (span for span in spans if span["tid"] == 1):
        start, end = round(span["ts"] * 1000), round((span["ts"] + span["dur"]) * 1000)
        open_until = [until for until in open_until if until > start + 2]
        assert not open_until or end <= open_until[-1] + 2, "viewers need spans to nest"
        open_until.append(end)


def test_a_stop_under_load_agrees_with_wrk(phased, root):
    def served():
        return daemon.metrics().sum("phased_http_requests_total")

    def load_both_workers():
        """One that has lost its CPU while wrk connects is given no connection."""
        stack.close()
        wait_until(lambda: not any(daemon.connections_by_worker()))
        started = stack.enter_context(Wrk(daemon.url(), seconds=60, connections=32))
        wait_until(lambda: sum(daemon.connections_by_worker()) == 32)
        return all(daemon.connections_by_worker()) and started

    write_file(root / "index.html", "hello")
    let_stamps_settle()  # or the requests may be waiting for the pool, and not for a worker
    daemon = phased("--workers", 2)
    first = Scrape(daemon)
    with ExitStack() as stack:
        load = wait_until(load_both_workers)
        wrk_threads = threads_of(load.process.pid)
        wait_until(lambda: served() > 1000)
        waited_before = cpu_seconds(wrk_threads + daemon.worker_tasks())[1]
        with daemon.frozen():
            wait_until(lambda: states_of(wrk_threads) == {"S"}, "wrk to send all that it can")
            time.sleep(1)
        wait_until(lambda: len({s["worker"] for s in stalls(daemon, least_ms=900)}) == 2)
        served_before = served()
        wait_until(lambda: served() > served_before + 1000)
        waited_ms = 1000 * (cpu_seconds(wrk_threads + daemon.worker_tasks())[1] - waited_before)
        output = load.stop().output
    found = stalls(daemon, least_ms=900)
    assert "cpu" not in [stall["cause"] for stall in found]
    assert 16 <= sum(stall["delayed_requests"] for stall in found) <= 64
    wrk_max = re.search(r"Latency +\S+ +\S+ +([\d.]+)(m?s)", output)
    wrk_ms = float(wrk_max[1]) * (1 if wrk_max[2] == "ms" else 1000)
    longest_ms = daemon.admin("/stats?window=60s").json()["total"]["requests"]["duration_ms"]["max"]
    # Each reads its clock only when it has a CPU.
    assert longest_ms == pytest.approx(wrk_ms, abs=0.1 * wrk_ms + waited_ms)

    last = Scrape(daemon)
    last.assert_follows(first, workers=2)
    checked = run("promtool", "check", "metrics", input=last.text)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    assert "NaN" not in last.text
    assert last.sum("process_resident_memory_bytes") > 1e6
    assert last.sum("process_open_fds") > 3


def test_a_frozen_wait_is_a_stall_only_if_a_request_was_waiting(daemon):
    daemon.wait_until_idle()
    with daemon.frozen():
        time.sleep(0.5)
    assert daemon.get("/").status == 200
    assert not stalls(daemon, least_ms=450)

    daemon.wait_until_idle()
    with daemon.frozen():
        connection = daemon.connect()
        connection.send("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        time.sleep(0.5)
    with connection:
        assert connection.read_response().status == 200
    stall = longest_stall(daemon, 500)
    assert (stall["phase"], stall["callback"], stall["cause"]) == ("poll", "(wait)", "blocked")
    assert stall["exact_cause"] == "stopped" and stall["blocked_ms"] >= stall["stopped_ms"] > 0
    assert stall["delayed_requests"] == 1


def test_a_cpu_hog_is_not_blamed_on_the_callback(daemon):
    cpu = {min(os.sched_getaffinity(0))}
    worker = int(daemon.worker_task().name)
    os.sched_setaffinity(worker, cpu)
    os.setpriority(os.PRIO_PROCESS, worker, min(19, os.getpriority(os.PRIO_PROCESS, 0) + 5))
    hog = "import time\nprint(flush=True)\nend = time.time() + 20\nwhile time.time() < end: pass"
    with ExitStack() as stack:
        for _ in range(4):
            process = subprocess.Popen([sys.executable, "-c", hog], stdout=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.kill)
            os.sched_setaffinity(process.pid, cpu)
            process.stdout.readline()
        with scenario(daemon, "busy 300\n"):
            pass
    assert longest_stall(daemon, 300)["cause"] == "descheduled"


def test_a_saturated_pool_is_not_loop_lag(daemon):
    def pool_with_a_queue():
        pool = stats(daemon)["pool"]
        return pool["queued"] and pool["running"] > 1 and pool

    with scenario(daemon, "queueWork 400\n" * 6):
        pool = wait_until(pool_with_a_queue)
        assert pool["running"] == pool["threads"] == 2
    worker, waited_ms = stats(daemon), daemon.cpu_wait_ms()
    assert worker["pool"]["wait_ms"]["max"] > 750 - waited_ms  # the last may be queued late
    assert worker["pool"]["run_ms"]["p90"] > 380
    assert worker["lag_ms"]["p90"] < 100 + waited_ms
    assert daemon.metrics().sum("phased_pool_wait_seconds_sum") > 2 - 4 * waited_ms / 1000
    events = daemon.admin("/trace").json()["traceEvents"]
    assert len([e for e in events if e.get("cat") == "job" and e["dur"] > 380e3]) == 6


def test_a_slow_disk_is_pool_time_and_not_loop_lag(phased, root, mounts):
    mounts.slow(root / "slow", delay_ms=200)
    daemon = phased("--workers", 1, prefix=mounts.enter)
    assert daemon.get("/slow/a.bin").status == 200
    worker = wait_until(lambda: (worker := stats(daemon))["requests"]["count"] and worker)
    requests, waited_ms = worker["requests"], daemon.cpu_wait_ms()
    assert requests["disk_ms"]["max"] > max(550, 0.6 * (requests["duration_ms"]["max"] - waited_ms))
    assert worker["pool"]["run_ms"]["max"] > 190
    assert worker["lag_ms"]["max"] < 190 + waited_ms


def test_stalls_are_logged_with_the_admin_listener_off(phased):
    daemon = phased("--workers", 1, "--admin", "off")
    daemon.get("/")
    daemon.wait_until_idle()
    with daemon.frozen():
        connection = daemon.connect()
        connection.send("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        time.sleep(0.5)
    with connection:
        daemon.wait_for_log("stall of .* cause blocked")


def test_bad_requests_are_told_the_cause(daemon):
    for path, status, cause in [
        ("/stats?window=6m", 400, "window"),
        ("/stalls?since=%ff%22", 400, "since: '%FF\"'"),
        ("/history?worker=1", 400, "no worker 1"),
        ("/stats?since=5m", 400, "unknown parameter"),
        ("/trace?stall=999999", 404, "not in the history"),
        ("/nothing", 404, "/nothing"),
        ("/scenario", 405, "POST"),
    ]:
        response = daemon.admin(path)
        assert response.status == status
        assert cause in response.json()["error"]
    assert daemon.admin("/metrics", body="").headers["Allow"] == "GET, HEAD"
    assert daemon.admin("/readyz").status == 200


def test_other_sites_are_refused(daemon):
    assert daemon.admin("/stats", {"Host": "rebound.example"}).status == 403
    foreign = {"Origin": "http://other.example"}
    assert daemon.admin("/scenario", foreign, body="busy 1").status == 403
    own = {"Host": daemon.admin_address, "Origin": f"http://{daemon.admin_address}"}
    assert daemon.admin("/scenario", own, body="busy 1").status == 200


def test_a_token_guards_all_but_the_page_and_the_probes(phased, folder):
    daemon = phased("--admin-token-file", write_file(folder / "token", "0123456789abcdef\n"))
    refused = daemon.admin("/metrics")
    assert (refused.status, refused.headers["WWW-Authenticate"]) == (401, "Bearer")
    headers = {"Authorization": "Bearer 0123456789abcdef", "Host": "web1.example"}
    assert daemon.admin("/metrics", headers).status == 200
    for path in ("/stats", "/history", "/stalls", "/trace", "/scenario/examples"):
        assert daemon.admin(path).status == 401
    assert daemon.admin("/reload", body="").status == 401
    for path in ("/healthz", "/readyz"):
        assert daemon.admin(path, {"Host": "web1.example"}).text == "ok\n"
    assert "default-src 'none'" in daemon.admin("/").headers["Content-Security-Policy"]


def test_a_unix_socket_takes_any_host(phased, writable):
    path = writable / "admin.sock"
    phased("--admin", f"unix:{path}")
    with Connection(path) as connection:
        assert connection.get("/stats", {"Host": "anything"}).status == 200
