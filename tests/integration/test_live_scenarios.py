"""POST /scenario and phasectl run --on."""

import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import SOURCE, Connection, Wrk, phasectl, run, wait_until, write_file
from recorded import CASES, MODELS, RECORDED, Result, case, legal_results

EXIT_CODES = {"ok": 0, "unhandled_rejection": 1, "bad_scenario": 2}


@pytest.fixture(scope="module")
def daemon(module_phased):
    write_file(module_phased.root / "index.html", "hello")
    return module_phased("--workers", 1, "--allow-scenarios", "--scenario-time-limit", "1m")


def post(daemon, text, query="", path="/scenario"):
    with Connection(daemon.admin_port) as connection:
        body = text if isinstance(text, bytes) else text.encode()
        return connection.request("POST", path + query, body=body)


def output(reply):
    return "".join(line["text"] + "\n" for line in reply["lines"])


def assert_each_entry_ends_once(reply):
    """Replays the events as the visualiser does. Returns the kinds of ending that it saw."""
    assert reply["events_dropped"] == 0
    queued, ids, endings = {}, set(), set()
    for event in reply["events"]:
        if not (entry := event.get("entry")):
            continue
        if event["kind"] == "queued":
            assert entry["id"] not in ids
            ids.add(entry["id"])
        if event["kind"] == "run" and entry["queue"] in ("ticks", "microtasks", "immediates"):
            assert entry["id"] == next(i for i, queue in queued.items() if queue == entry["queue"])
        if event["kind"] == "run" and not event["interrupts"] and reply["model"] != "node10":
            assert not {"ticks", "microtasks"} & set(queued.values())
        if event["kind"] in ("queued", "moved"):
            assert (entry["id"] in queued) == (event["kind"] == "moved")
            queued[entry["id"]] = entry["queue"]
        else:
            assert queued.pop(entry["id"]) == entry["queue"]
            endings.add(event["kind"])
    assert not queued
    return endings


def assert_recorded_orders(daemon, models=("node",)):
    for model, scenario in RECORDED:
        if model in models:
            reply = post(daemon, scenario.read_bytes(), f"?model={model}").json()
            result = Result(output(reply), EXIT_CODES[reply["status"]], reply["error_line"])
            assert result in legal_results(scenario, model), (model, scenario.stem)
            assert_each_entry_ends_once(reply)


def test_recorded_cases_on_a_quiet_worker(daemon):
    assert_recorded_orders(daemon, MODELS)


def random_scenario(rng, verbs):
    """Any order will do here, so it need not avoid races, errors or limits."""
    lines = {
        "log": ["log x"],
        "busy": ["busy 1"],
        "setTimeout": ["t = setTimeout 0", "t = setTimeout 2", "setTimeout 1"],
        "setInterval": ["t = setInterval 1 2"],
        "setImmediate": ["i = setImmediate"],
        "requestAnimationFrame": ["i = requestAnimationFrame"],
        "clear": ["clear t", "clear i"],
        "unref": ["unref t", "unref i"],
        "refresh": ["refresh t"],
        "promise": ["d = promise"],
        "resolve": ["resolve d", "resolve d p"],
        "reject": ["reject d"],
        "all": ["p = all p d"],
        "race": ["p = race p d"],
        "async": ["p = async\n await p"],
        "readFile": ["readFile __filename"],
        "queueWork": ["queueWork 1"],
        "connect": ["c = connect s"],
        "on": ["on c close", "on c data", "on s close"],
        "write": ["write c x"],
        "destroy": ["destroy c"],
        "close": ["close s"],
        "call": ["call f"],
        "repeat": ["repeat 2"],
        **{verb: [f"p = {verb} p", f"{verb} d"] for verb in ("then", "catch", "finally")},
        **{verb: [verb] for verb in ("nextTick", "queueMicrotask", "postMessage")},
    }

    def block(indent, count):
        for verb in rng.choices([verb for verb in verbs if verb in lines], k=count):
            yield from (indent + line for line in rng.choice(lines[verb]).split("\n"))
            if verbs[verb] and len(indent) < 3:
                yield from block(indent + " ", rng.randrange(3))

    start = ["d = promise", "p = then d", "t = setTimeout 1"]
    if "connect" in verbs:
        start += ["i = setImmediate", "s = createServer c", " write c x", "c = connect s"]
        start += ["setTimeout 6", " destroy c", " close s"]
    else:
        start += ["i = requestAnimationFrame"]
    return "\n".join([*start, *block("", 8), "function f 3", *block(" ", 3)])


@pytest.mark.parametrize("model", MODELS)
def test_each_entry_is_run_or_cancelled_once_or_is_left_waiting(daemon, model):
    reference = daemon.admin("/scenario/examples").json()["verbs"]
    verbs = {verb["verb"]: verb["block"] for verb in reference if model in verb["models"]}
    endings = set()
    for seed in range(80):
        text = random_scenario(random.Random(seed), verbs)
        response = post(daemon, text, f"?model={model}&limit_ms={40 if seed else 1}")
        assert response.status == 200, text
        endings |= assert_each_entry_ends_once(response.json())
    assert endings == {"run", "cancelled", "waiting"}


def entries(reply, kind):
    return [event for event in reply["events"] if event["kind"] == kind]


def test_an_entry_names_its_line_and_the_line_that_queued_it(daemon):
    text = "p = promise\nthen p\n log x\nsetTimeout 20\n resolve p"
    timer, reaction = entries(post(daemon, text).json(), "run")
    assert 19 <= timer["entry"].pop("due_ms") <= timer["ms"]
    assert (timer["phase"], timer["interrupts"]) == ("timers", None)
    assert timer["entry"] == {
        "id": 1,
        "queue": "timers",
        "label": "setTimeout 20",
        "line": 4,
        "queued_by": 4,
        "internal": False,
    }
    assert (reaction["phase"], reaction["interrupts"]) == ("microtask", "timers")
    assert (reaction["entry"]["line"], reaction["entry"]["queued_by"]) == (2, 5)


def test_a_callback_that_returns_queues_the_next_from_its_own_line(daemon):
    _, second = entries(post(daemon, "p = then resolved\n log x\nthen p").json(), "queued")
    assert (second["entry"]["line"], second["entry"]["queued_by"]) == (3, 1)


def test_a_job_moves_from_the_pool_to_poll(daemon):
    events = post(daemon, "queueWork 0").json()["events"]
    assert [(e["kind"], e["entry"]["queue"]) for e in events if "entry" in e] == [
        ("queued", "pool"),
        ("moved", "poll"),
        ("run", "poll"),
    ]


def test_the_rendering_step_comes_between_frame_callbacks_and_their_timer(daemon):
    reply = post(daemon, case("tour-browser-frame").read_text(), "?model=browser").json()
    shown = [(e["kind"], e["phase"]) for e in reply["events"] if e["kind"] in ("log", "render")]
    assert shown == [
        ("log", "render"),
        ("log", "microtask"),
        ("log", "render"),
        ("render", "render"),
        ("log", "task"),
    ]


def test_a_race_comes_with_its_other_outcome(daemon):
    text = case("article1-timeout-or-immediate").read_text()
    reply = wait_until(lambda: (r := post(daemon, text, "?races=1").json())["race"] and r)
    (other,) = reply["race"]["outcomes"]
    assert {output(reply), output(other)} == {
        "setTimeout\nsetImmediate\n",
        "setImmediate\nsetTimeout\n",
    }
    assert_each_entry_ends_once(other | {"model": "node"})
    assert post(daemon, text).json()["race"] is None
    assert post(daemon, case("article1-exercise-1").read_text(), "?races=1").json()["race"] is None


def test_the_javascript_maps_to_lines_and_needs_no_permission(phased):
    daemon = phased("--workers", 1)
    reply = post(daemon, "\nsetImmediate\n  log it's", path="/scenario/js").json()
    assert [(line["line"], line["text"]) for line in reply["javascript"]] == [
        (2, "setImmediate(() => {"),
        (3, "  console.log('it\\'s');"),
        (2, "});"),
    ]
    assert reply["events"] == []
    response = post(daemon, "log a\nconsole.log(1)", path="/scenario/js")
    assert (response.status, response.json()["end_line"]) == (400, 2)
    assert response.json()["matching_verbs"] == [{"javascript": "console.log", "usage": "log TEXT"}]


@pytest.mark.parametrize(
    ("text", "status", "line", "setting"),
    [
        ("log a\nsetTimeout 60000", "limit", 2, "limit_ms"),
        ("setImmediate\n log a\n busy 60000", "limit", 3, "limit_ms"),
        ("then resolved\n log a\n throw", "unhandled_rejection", 3, None),
        ("p = promise\nlog a\nreject p", "unhandled_rejection", 3, None),
        ("log a\nclear t\nt = setTimeout 1", "bad_scenario", 2, None),
    ],
)
def test_an_ending_names_its_line_and_setting(daemon, text, status, line, setting):
    reply = post(daemon, text, "?limit_ms=500" if status == "limit" else "").json()
    assert (reply["status"], reply["end_line"], reply["setting"]) == (status, line, setting)


def test_busy_that_is_cut_short_gives_the_time_that_it_took(daemon):
    reply = post(daemon, "busy 600000", "?limit_ms=200").json()
    (step,) = reply["steps"]
    assert step["duration_ms"] <= reply["ms"] < 600000
    held = round(step["duration_ms"])
    assert step["text"] in [
        f"holds the loop for {ms} ms, until the run is stopped" for ms in (held, held + 1)
    ]


@pytest.mark.parametrize("text", ["setTimeout 3600000", "busy 3600000"])
def test_a_run_can_be_stopped(phased, text):
    daemon = phased("--workers", 1, "--allow-scenarios", "--scenario-time-limit", "1h")

    def stop(number):
        return post(daemon, "", f"?id={number}", "/scenario/stop").json()["stopped"]

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(post, daemon, text, "?id=7")
        assert not stop(8)
        wait_until(lambda: stop(7))
        assert running.result().json()["status"] == "stopped"
    assert not stop(7)
    assert post(daemon, "", path="/scenario/stop").status == 400


@pytest.mark.parametrize("model", MODELS)
def test_a_client_may_leave_while_its_scenario_runs(phased, model):
    daemon = phased("--workers", 1, "--allow-scenarios", "--scenario-time-limit", "1h")
    text = "d = promise\nasync\n await d\nsetInterval 1\n then rejected\n busy 3600000"
    with Connection(daemon.admin_port) as connection:
        connection.send(
            f"POST /scenario?id=7&model={model} HTTP/1.1\r\nHost: {daemon.admin_address}\r\n"
            f"Content-Length: {len(text)}\r\n\r\n{text}"
        )
    wait_until(lambda: post(daemon, "", "?id=7", "/scenario/stop").json()["stopped"])
    assert output(post(daemon, "log next").json()) == "next\n"


def test_a_browser_run_can_end_with_reports_of_rejections_still_queued(daemon):
    text = "postMessage\n clear t\n t = setTimeout 0\nrepeat 3\n then rejected"
    reply = post(daemon, text, "?model=browser").json()
    assert (reply["status"], reply["error_line"]) == ("bad_scenario", 2)
    assert "rejection" not in [event["kind"] for event in reply["events"]]


def test_events_past_their_limit_are_counted_and_the_output_is_whole(daemon):
    reply = post(daemon, "repeat 6000\n nextTick\nsetImmediate\n log end").json()
    assert (len(reply["events"]), reply["events_dropped"]) == (10000, 2003)
    assert output(reply) == "end\n"


def test_the_tour_has_titles_and_runs_on_any_worker(daemon):
    examples = daemon.admin("/scenario/examples").json()["examples"]
    for example in examples:
        assert example["text"].isascii()
        assert example["title"].endswith("?") or example["title"].startswith("Wrong: ")
        reply = post(daemon, example["text"], f"?model={example['model']}").json()
        assert reply["lines"], example["name"]
        failures = [step for step in reply["steps"] if step["text"].startswith("failed")]
        assert bool(failures) == ("does not exist" in example["text"]), example["name"]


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
        ("", "?model=deno", 400, "model must be node, node10 or browser"),
        ("nextTick", "?model=browser", 400, "the browser model has no 'nextTick'"),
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


@pytest.mark.parametrize("has_openat2", [True, False])
def test_read_file_stays_within_the_root(phased, tmp_path, has_openat2):
    sandbox = tmp_path / "without_openat2"
    assert run("cc", "-o", sandbox, SOURCE / "tests/without_openat2.c").returncode == 0
    write_file(phased.root / "index.html", "hello")
    outside = write_file(phased.folder / "outside.txt", "outside")
    (phased.root / "link").symlink_to("../outside.txt")
    os.mkfifo(phased.root / "fifo")
    daemon = phased("--workers", 1, "--allow-scenarios", prefix=[] if has_openat2 else [sandbox])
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
    assert reply["setting"] == "scenario-time-limit"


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
    assert "| immediates line 1: setImmediate" in run_on("--queues").stdout
    compared = phasectl("run", "--on", daemon.admin_address, "--compare", scenario).stdout
    assert "The models part at row 2" in compared
    assert run_on("--repeat", 3).stdout.startswith("1 distinct order in 3 runs\n")
