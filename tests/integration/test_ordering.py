"""phasectl run, on a loop of its own."""

import os
import re
import signal

import pytest

from harness import PHASECTL, Process, phasectl, write_file
from recorded import CASES, case, legal_results, result_of


@pytest.mark.parametrize("scenario", CASES, ids=lambda path: path.stem)
def test_recorded_case(scenario):
    assert result_of(phasectl("run", scenario), scenario) in legal_results(scenario)


def nested(depth):
    return "".join(" " * level + "async\n" for level in range(depth)) + " " * depth + "log deep\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log a\n# \0\n", "2: NUL byte"),
        (" log a", "1: unexpected indent"),
        (nested(101), "102: nested too deeply"),
        ("x =", "1: unknown verb ''"),
        ("log=x", "1: unknown verb 'log=x'"),
        ("Log a", "1: unknown verb 'Log'"),
        ("\x1b[2J", r"1: unknown verb '\x1b[2J'"),
        ("9 = promise", "1: bad name '9'"),
        ("createServer resolved", "1: bad name 'resolved'"),
        ("x = log", "1: 'log' has no result to name"),
        ("setInterval 1 0", "1: bad number '0'"),
        ("busy 2147483648", "1: bad number '2147483648'"),
        ("all", "1: missing argument to 'all'"),
        ("s = createServer\non s end", "2: unknown event 'end'"),
        ("s = createServer\non s data", "2: 's' is of kind server, not socket"),
        ("async\n nextTick\n  throw", "3: 'throw' is not allowed here"),
        ("clear nobody\nbogus", "2: unknown verb 'bogus'"),
        ("clear resolved", "1: 'resolved' is of kind promise, not timer or immediate"),
        ("x = promise\nx = async", "2: 'x' is of kind deferred, not promise"),
        ("race resolved p\np = promise", "1: 'p' is not set yet"),
        ("function", "1: missing argument to 'function'"),
        ("function log", "1: bad name 'log'"),
        ("function f\nfunction f", "2: function 'f' is defined twice"),
        ("function f\nf = promise", "2: 'f' is of kind function, not deferred"),
        ("call f", "1: unknown name 'f'"),
        ("repeat 0", "1: bad number '0'"),
        ("repeat 2\n throw", "2: 'throw' is not allowed here"),
        ("p = async\n await p", "2: 'p' is not set yet"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_bad_file_names_its_line_and_cause(tmp_path, text, message):
    path = write_file(tmp_path / "bad.scn", text)
    result = phasectl("run", path)
    assert (result.returncode, result.stdout, result.stderr) == (2, "", f"{path}:{message}\n")


def test_files_that_cannot_be_scenarios(tmp_path):
    huge = write_file(tmp_path / "huge.scn", b"")
    os.truncate(huge, 1 << 40)
    for path, cause in [
        (tmp_path / "missing", "cannot read (ENOENT)"),
        (tmp_path, "cannot read (EISDIR)"),
        (huge, "larger than 16 MiB"),
    ]:
        result = phasectl("run", path)
        assert (result.returncode, result.stderr) == (2, f"{path}: {cause}\n")


@pytest.mark.parametrize(
    "text",
    [
        "setImmediate\r  log a\r",
        "busy 1\rlog a",
        "clear t\rlog",
        "# a comment\rlog a\r",
        "log a\rlog b\r",
        "log a # a comment\r\rlog b",
    ],
)
def test_cr_line_ends_are_an_error_that_says_so(tmp_path, text):
    path = write_file(tmp_path / "old.scn", text)
    result = phasectl("run", path)
    assert result.returncode == 2
    assert result.stderr.startswith(f"{path}:1: a lone CR does not end a line")


def test_utf16_is_named(tmp_path):
    path = write_file(tmp_path / "wide.scn", "log a\n".encode("utf-16"))
    assert phasectl("run", path).stderr == f"{path}:1: this is UTF-16: save it as UTF-8\n"


@pytest.mark.parametrize(
    ("text", "verbs"),
    [
        ("setTimeout(() => {\n  console.log('a');\n}, 0);", "'log TEXT', 'setTimeout MS'"),
        ("// ticks\nprocess.nextTick(f)", "'nextTick'"),
        ("const p = Promise.resolve().then(f)", "'then P'"),
        ("async function f() {\n  await g\n}", "'async', 'await P', 'function NAME [TIMES]'"),
    ],
)
def test_javascript_is_named_with_the_matching_verbs(text, verbs):
    result = phasectl("run", "/dev/stdin", input=text)
    assert result.returncode == 2
    assert result.stderr.startswith("/dev/stdin:1: this is JavaScript")
    assert result.stderr.endswith(f"Matching verbs: {verbs}\n")


@pytest.mark.parametrize(
    ("text", "line", "limit"),
    [
        ("function f\n call f\ncall f", 2, "1000 for the depth of calls"),
        ("function f\n async\n  repeat 1\n   call f\ncall f", 4, "1000 for the depth of calls"),
        ("repeat 2000000000\n nextTick", 2, "2000000 handles"),
    ],
)
def test_a_runaway_ends_at_a_limit(text, line, limit):
    result = phasectl("run", "/dev/stdin", input=text)
    assert result.returncode == 3
    assert result.stderr.startswith(f"/dev/stdin:{line}: stopped at the limit of {limit}")


def test_recursion_through_a_queue_has_no_depth():
    text = "function f 5000\n nextTick\n  call f\ncall f\nsetImmediate\n log end"
    assert phasectl("run", "/dev/stdin", input=text).stdout == "end\n"


def test_an_endless_tick_chain_starves_a_timer_until_the_time_limit():
    text = "setTimeout 0\n log timer\nfunction f\n nextTick\n  call f\ncall f"
    result = phasectl("run", "--time-limit", "100ms", "/dev/stdin", input=text)
    assert (result.returncode, result.stdout) == (3, "")
    assert re.fullmatch(
        r"/dev/stdin:[45]: stopped at the time limit of 100 ms, set by --time-limit\n",
        result.stderr,
    )


def test_queues_are_shown_before_each_callback():
    text = "t = setTimeout 9000\nsetTimeout 8000\nsetImmediate\n then rejected\nnextTick\n clear t"
    output = phasectl("run", "--explain", "--queues", "/dev/stdin", input=text)
    rows = [" ".join(re.sub(r"\d+\.\d", "T", row).split()) for row in output.stdout.splitlines()]
    sooner = "| timers line 2: setTimeout 8000, due at T ms"
    assert rows[1:] == [
        f"{sooner}; line 1: setTimeout 9000, due at T ms",
        "| immediates line 3: setImmediate",
        "| ticks line 5: nextTick",
        "0 next_tick T line 5: nextTick 5 (runs, interrupting main)",
        "0 next_tick T line 5: nextTick 6 (line 1 is cancelled)",
        sooner,
        "| immediates line 3: setImmediate",
        "1 check T line 3: setImmediate 3 (runs)",
        sooner,
        "| microtasks line 4: a hop of then rejected",
        "1 microtask T line 4: then rejected 4 (runs, interrupting check)",
        "1 microtask T 4 (unhandled rejection)",
        "1 microtask T (line 2 is still waiting)",
    ]
    assert output.stderr.endswith("/dev/stdin:4: the promise was rejected here\n")


def test_the_deepest_nesting_and_many_names_run_from_a_pipe():
    names = "".join(f"p{i + 1} = then p{i}\n" for i in range(20000))
    text = f"{nested(100)}p0 = async\n{names}then p20000\n log end\n"
    assert phasectl("run", "/dev/stdin", input=text).stdout == "deep\nend\n"


def test_an_endless_scenario_prints_as_it_goes(tmp_path):
    path = write_file(tmp_path / "endless.scn", "setInterval 5\n log beat\n")
    process = Process([PHASECTL, "run", path])
    try:
        process.wait_for_log("beat", 3)
    finally:
        process.stop(-signal.SIGTERM)


def test_explain_shows_why_a_timer_is_late(tmp_path):
    path = write_file(
        tmp_path / "late.scn",
        "log start\nqueueWork 95\n setTimeout 1\n  log timer\n busy 10\n nextTick\n  log tick\n",
    )
    ms = r"(\d+\.\d)"
    rows = [
        "ITER PHASE MS QUEUED BY LINE OUTPUT",
        f"0 main {ms} 1 start",
        rf"1 poll {ms} \(waits {ms} ms in poll\)",
        rf"1 poll {ms} line 2: queueWork 95 2 \(took {ms} ms on the pool\)",
        rf"1 poll {ms} line 2: queueWork 95 5 \(holds the loop for 10 ms\)",
        f"1 next_tick {ms} line 6: nextTick 7 tick",
        rf"1 timers {ms} line 3: setTimeout 1 3 \(was due at {ms} ms: (?P<late>\S+) ms late\)",
        f"1 timers (?P<end>{ms}) line 3: setTimeout 1 4 timer",
    ]
    output = phasectl("run", "--explain", path).stdout
    match = re.fullmatch(" ".join(rows), " ".join(output.split()))
    assert match, output
    assert float(match["late"]) >= 9
    assert float(match["end"]) >= 105


def test_read_file_starts_at_the_scenario_and_never_blocks(tmp_path):
    write_file(tmp_path / "my notes.txt", "12345")
    os.mkfifo(tmp_path / "fifo")
    path = write_file(tmp_path / "read.scn", "readFile my notes.txt\nreadFile fifo\nreadFile no")
    output = phasectl("run", "--explain", path).stdout
    for note in ("read 5 bytes", "not a regular file", "No such file"):
        assert note in output


def test_repeat_finds_both_sides_of_a_race():
    output = phasectl("run", "--repeat", 60, case("article1-timeout-or-immediate")).stdout
    assert output.startswith("2 distinct orders in 60 runs\n")
    orders = re.findall(r"(\d+) runs? \(.*%\)\n  (\w+)\n  \w+\n", output)
    assert {first for _, first in orders} == {"setTimeout", "setImmediate"}
    assert sum(int(count) for count, _ in orders) == 60


def test_repeat_invents_no_race_and_keeps_the_status():
    scenario = case("rejection-stops-everything")
    result = phasectl("run", "--repeat", 10, scenario)
    assert result.returncode == 1
    assert result.stdout == (
        "1 distinct order in 10 runs\n\n10 runs (100.0%)\n"
        f"  tick\n  {scenario}: unhandled rejection\n"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "one scenario file"),
        (["--repeat", "0", "f"], "--repeat takes"),
        (["--worker", "x", "f"], "--worker takes"),
        (["--worker", "1", "f"], "--worker needs --on"),
        (["--model", "deno", "f"], "--model takes node, node10 or browser"),
        (["--time-limit", "soon", "f"], "--time-limit takes"),
        (["--js", "--explain", "f"], "choose one of"),
        (["--compare", "--repeat", "2", "f"], "--repeat does not go with"),
        (["--compare", "--model", "node", "f"], "leave out --model"),
        (["--bogus", "f"], "unknown option"),
    ],
)
def test_bad_usage(arguments, message):
    result = phasectl("run", *arguments)
    assert result.returncode == 2
    assert message in result.stderr
