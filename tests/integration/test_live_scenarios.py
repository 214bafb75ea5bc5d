"""POST /scenario and phasectl run --on."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Connection, Wrk, phasectl, wait_until, write_file
from recorded import CASES, Result, case, legal_results

EXIT_CODES = {"ok": 0, "unhandled_rejection": 1, "bad_scenario": 2}


@pytest.fixture(scope="module")
def daemon(module_phased):
    write_file(module_phased.root / "index.html", "hello")
    return module_phased("--workers", 1, "--allow-scenarios")


def post(daemon, text, query=""):
    with Connection(daemon.admin_port) as connection:
        body = text if isinstance(text, bytes) else text.encode()
        return connection.request("POST", f"/scenario{query}", body=body)


def output(reply):
    return "".join(line["text"] + "\n" for line in reply["lines"])


def assert_recorded_orders(daemon):
    for scenario in CASES:
        reply = post(daemon, scenario.read_bytes()).json()
        result = Result(output(reply), EXIT_CODES[reply["status"]], reply["error_line"])
        assert result in legal_results(scenario), scenario.stem


def test_recorded_cases_on_a_quiet_worker(daemon):
    assert_recorded_orders(daemon)


def test_recorded_cases_keep_their_order_under_load(daemon):
    with Wrk(daemon.url(), seconds=60) as load:
        wait_until(lambda: daemon.metrics().sum("phased_http_requests_total") > 100)
        assert_recorded_orders(daemon)
        load.stop().assert_clean()


def test_refused_without_the_flag(phased):
    daemon = phased("--workers", 1)
    response = post(daemon, "log a")
    assert response.status == 403
    assert "--allow-scenarios" in response.json()["error"]
    result = phasectl("run", "--on", daemon.admin_address, case("socket-echo"))
    assert result.returncode == 1
    assert "--allow-scenarios" in result.stderr
    assert daemon.admin("/scenario/examples").json()["allowed"] is False


def test_examples_are_the_recorded_files(daemon):
    expected = [c for c in CASES if c.name.startswith(("article", "claim", "tour"))]
    examples = daemon.admin("/scenario/examples").json()["examples"]
    assert {e["name"]: e["text"] for e in examples} == {c.stem: c.read_text() for c in expected}


def test_lines_are_explained_and_text_stays_text(daemon):
    reply = post(daemon, b'log "a"\t\\ \xc3\xa9\nsetImmediate\n  log \xff').json()
    fields = ("text", "iteration", "phase", "line", "queued_by", "callback")
    assert [tuple(line[field] for field in fields) for line in reply["lines"]] == [
        ('"a"\t\\ é', 0, "main", 1, 0, ""),
        ("%FF", 1, "check", 3, 2, "setImmediate"),
    ]


@pytest.mark.parametrize(
    ("text", "query", "status", "error"),
    [
        ("log a\nbogus", "", 400, "unknown verb 'bogus'"),
        ("", "?worker=1", 400, "worker must be from 0 to 0"),
        ("", "?limit_ms=0", 400, "limit_ms"),
        ("", "?jitter=x", 400, "jitter"),
        ("", "?wroker=0", 400, "unknown parameter 'wroker'"),
        ("#" * 65537, "", 413, "65536 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_requests(daemon, text, query, status, error):
    response = post(daemon, text, query)
    assert response.status == status
    assert error in response.json()["error"]


def again_and_again(*lines):
    """Each close event asks for the next, from a tick."""
    block = "".join(f"  {line}\n" for line in lines)
    return f"s = createServer\non s close\n{block}  close s\nclose s\n"


LIMITS = {
    "busy": ("busy 2000000000", "time limit"),
    "pool": ("queueWork 2000000000\n" * 100, "time limit"),
    "timer": ("setTimeout 2000000000", "time limit"),
    "open server": ("s = createServer\nconnect s", "time limit"),
    "tick chain": (again_and_again(), "ticks and microtasks in one drain"),
    "growing ticks": (again_and_again("close s"), "queued callbacks"),
    "timers": (again_and_again("setInterval 1"), "handles"),
    "promises": ("p = promise\n" + again_and_again("then p"), "promises"),
    "awaits": ("p = promise\n" + again_and_again("async", "  await p"), "promises"),
    "listeners": (again_and_again("on s close"), "limit of"),
    "lines": (again_and_again("log"), "lines of output"),
    "output": (again_and_again("log " + "x" * 5000), "bytes of output"),
    "open sockets": ("t = createServer\n" + again_and_again("connect t"), "open sockets"),
    "all sockets": (again_and_again("t = createServer", "close t"), "in all"),
    "writes": (
        "t = createServer\nc = connect t\n" + again_and_again("write c " + "x" * 50000),
        "bytes written",
    ),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_ends_the_run_and_leaves_nothing(daemon, name):
    text, error = LIMITS[name]
    open_files = daemon.open_files()
    reply = post(daemon, text, "?limit_ms=100" if error == "time limit" else "").json()
    assert reply["status"] == "limit"
    assert error in reply["error"]
    assert daemon.get("/").body == b"hello"
    assert output(post(daemon, "queueWork 0\n  log free").json()) == "free\n"
    wait_until(lambda: daemon.open_files() <= open_files + 1)  # one may be a cached directory


def test_notes_past_their_limit_are_counted(daemon):
    reply = post(daemon, "busy 0\n" * 2500 + "log end").json()
    assert (reply["status"], reply["steps_dropped"], output(reply)) == ("ok", 500, "end\n")


def test_read_file_stays_within_the_root(module_phased, daemon):
    outside = write_file(module_phased.folder / "outside.txt", "outside")
    (module_phased.root / "link").symlink_to("../outside.txt")
    os.mkfifo(module_phased.root / "fifo")
    for path, note in [
        ("index.html", "read 5 bytes"),
        ("../outside.txt", "outside the root"),
        (outside, "outside the root"),
        ("link", "outside the root"),
        ("fifo", "not a regular file"),
        ("x" * 5000, "too long"),
    ]:
        reply = post(daemon, f"readFile {path}\n  log done").json()
        assert note in reply["steps"][-2]["text"]
        assert output(reply) == "done\n"


def test_the_configured_time_limit_cannot_be_raised(phased):
    daemon = phased("--workers", 2, "--allow-scenarios", "--scenario-time-limit", "80ms")
    reply = post(daemon, "setImmediate\n  busy 60000", "?worker=1&limit_ms=60000").json()
    assert (reply["worker"], reply["error"]) == (1, "stopped at the time limit of 80 ms")


def test_an_injected_stall_is_reported(phased):
    daemon = phased("--workers", 2, "--allow-scenarios")
    assert post(daemon, "setImmediate\n  busy 200", "?worker=1").json()["status"] == "ok"
    expected = {"worker": 1, "phase": "check", "callback": "scenario setImmediate"}
    wait_until(
        lambda: any(expected.items() <= s.items() for s in daemon.admin("/stalls").json()["stalls"])
    )


def test_runs_are_limited_in_number_and_end_with_the_daemon(phased):
    daemon = phased("--workers", 2, "--allow-scenarios", "--scenario-time-limit", "1h")
    texts = ["busy 2000000000", "setInterval 100000\nqueueWork 2000000000"]
    with ThreadPoolExecutor(9) as pool:
        runs = [pool.submit(post, daemon, texts[i % 2], f"?worker={i % 2}") for i in range(9)]
        try:
            refused = wait_until(lambda: [run for run in runs if run.done()])
            assert [run.result().status for run in refused] == [429]
        finally:
            daemon.stop()


def test_phasectl_on_a_worker(daemon, tmp_path):
    scenario = write_file(tmp_path / "a.scn", "setImmediate\n  log hello\n  then rejected\n")

    def run_on(*flags):
        result = phasectl("run", "--on", daemon.admin_address, *flags, scenario)
        assert result.returncode == 1
        return result

    assert output(json.loads(run_on().stdout)) == "hello\n"
    plain = run_on("--plain", "--worker", 0)
    assert (plain.stdout, plain.stderr) == ("hello\n", f"{scenario}: unhandled rejection\n")
    last_row = run_on("--explain").stdout.splitlines()[-1].split()
    assert last_row[:2] + last_row[3:] == ["1", "check", "line", "1:", "setImmediate", "2", "hello"]
    assert run_on("--repeat", 3).stdout.startswith("1 distinct order in 3 runs\n")
