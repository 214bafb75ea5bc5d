"""The three models, races, and a scenario's JavaScript."""

import re
import shutil
import textwrap

import pytest

import browser
from harness import SOURCE, phasectl, run, wait_until, write_file
from recorded import CASES, RECORDED, case, legal_results, result_of


def scenario(text, *flags):
    return phasectl("run", *flags, "/dev/stdin", input=text)


@pytest.mark.parametrize(
    ("model", "path"),
    [each for each in RECORDED if each[0] != "node"],
    ids=lambda value: getattr(value, "stem", value),
)
def test_recorded_case(model, path):
    result = phasectl("run", "--plain", "--model", model, path)
    assert result_of(result, path) in legal_results(path, model)


@pytest.mark.parametrize(
    ("model", "text"),
    [
        ("node", "requestAnimationFrame"),
        ("node10", "postMessage"),
        ("node10", "queueMicrotask"),
        ("browser", "nextTick"),
        ("browser", "setImmediate"),
        ("browser", "readFile x"),
    ],
)
def test_a_verb_that_the_model_lacks_is_an_error_before_anything_runs(model, text):
    result = scenario(f"log a\n{text}", "--model", model)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"/dev/stdin:2: the {model} model has no '{text.split()[0]}'")


@pytest.mark.parametrize("model", ["node10", "browser"])
def test_a_rejection_is_reported_and_the_run_goes_on(model):
    result = scenario("setTimeout 0\n log later\nasync\n throw", "--model", model)
    assert (result.returncode, result.stdout) == (0, "later\n")
    assert result.stderr == "/dev/stdin: unhandled rejection, from line 4; the run goes on\n"


@pytest.mark.parametrize(
    ("text", "is_reported"),
    [
        ("setTimeout 0\n catch p", False),
        ("postMessage\n catch p", False),
        ("then resolved\n postMessage\n  catch p", False),
        ("setTimeout 0\n setTimeout 0\n  catch p", True),
        ("setTimeout 20\n catch p", True),
    ],
)
def test_a_browser_reports_a_rejection_after_the_tasks_that_are_queued(text, is_reported):
    result = scenario(f"p = async\n throw\n{text}", "--plain", "--model", "browser")
    report = "/dev/stdin: unhandled rejection, from line 2; the run goes on\n"
    assert (result.returncode, result.stderr) == (0, report if is_reported else "")


def test_compare_marks_where_the_models_part():
    result = phasectl("run", "--compare", case("tour-await-hops"))
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == (
        "     node         node10       browser\n"
        "* 1  after await  hop 1        after await\n"
        "* 2  hop 1        hop 2        hop 1\n"
        "* 3  hop 2        after await  hop 2\n"
        "  4  hop 3        hop 3        hop 3\n"
        "The models part at row 1, and differ where there is a *.\n"
    )


def test_the_comparisons_in_the_manual_are_what_it_prints():
    manual = (SOURCE / "docs/ordering.md").read_text()
    shown = re.findall(r"    \$ phasectl run --compare (\S+)\.scn\n((?:    .*\n)+)", manual)
    assert len(shown) == 3
    for name, output in shown:
        assert phasectl("run", "--compare", case(name)).stdout == textwrap.dedent(output)


def test_compare_leaves_out_a_model_that_lacks_a_verb():
    lines = scenario("nextTick\n log a", "--compare").stdout.splitlines()
    assert [line.split() for line in lines[:2]] == [["node", "node10"], ["1", "a", "a"]]
    assert lines[2] == "These models agree."
    assert lines[3].startswith("/dev/stdin:1: the browser model has no 'nextTick'")
    assert scenario("nextTick\npostMessage", "--compare").returncode == 2


@pytest.mark.parametrize(
    ("model", "first", "second"),
    [
        ("node", "setTimeout 0", "setImmediate"),
        ("node10", "setTimeout 0", "setImmediate"),
        ("node", "setTimeout 3", "setTimeout 1"),
        ("node", "queueWork 20", "setTimeout 22"),
        ("browser", "requestAnimationFrame", "setTimeout 0"),
        ("browser", "setTimeout 10", "requestAnimationFrame"),
    ],
)
def test_a_race_is_said_to_be_one_with_both_outcomes(model, first, second):
    text = f"{first}\n log a\n{second}\n log b"
    # A loaded machine may be slow in every trial.
    result = wait_until(lambda: (r := scenario(text, "--model", model)).stderr and r)
    assert result.returncode == 0
    this, other = result.stdout.split()
    assert result.stderr.startswith("/dev/stdin: this order is a race")
    assert re.findall(r"\* \d +(\w) +(\w)\n", result.stderr) == [(this, other), (other, this)]
    assert scenario(text, "--model", model, "--plain").stderr == ""


@pytest.mark.parametrize(
    "name", ["article1-exercise-1", "article1-exercise-3", "claim-four-ms-minimum", "socket-echo"]
)
def test_a_fixed_order_is_no_race(name):
    assert phasectl("run", case(name)).stderr == ""


def test_the_javascript_is_what_a_person_would_write():
    text = "t = setTimeout 5\n log late\nfunction f\n p = then resolved\nrepeat 2\n call f\nclear t"
    assert scenario(text, "--js").stdout == (
        "let p;\n\n"
        "const t = setTimeout(() => {\n  console.log('late');\n}, 5);\n\n"
        "function f() {\n  p = Promise.resolve().then(() => {});\n}\n\n"
        "for (let i = 0; i < 2; i++) {\n  f();\n}\n"
        "clearTimeout(t);\n"
    )


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_a_server_in_the_javascript_listens_on_loopback_at_once():
    program = scenario("s = createServer", "--js").stdout
    result = run("node", "-e", f"{program}console.log(s.address().address); s.close();")
    assert result.stdout == "127.0.0.1\n", result.stderr


def is_for_browsers_only(path):
    return bool(re.search("postMessage|requestAnimationFrame", path.read_text()))


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
@pytest.mark.parametrize(
    "path", [c for c in CASES if not is_for_browsers_only(c)], ids=lambda path: path.stem
)
def test_the_javascript_gives_the_same_output_on_node(tmp_path, path):
    written = phasectl("run", "--js", path)
    if written.returncode != 0:
        assert result_of(written, path) in legal_results(path)
        return
    result = run("node", write_file(tmp_path / "scenario.js", written.stdout))
    legal = [(each.output, each.status != 0) for each in legal_results(path)]
    assert (result.stdout, result.returncode != 0) in legal, result.stderr


@pytest.mark.skipif(not browser.is_installed(), reason="needs Chromium")
def test_the_javascript_gives_the_same_output_in_chromium():
    start = """(window.output = '', console.log = (text) => { output += text + '\\n'; },
        document.body.append(
            Object.assign(document.createElement('script'), {text: arguments[0]})))"""
    names = ["tour-browser-clamp", "tour-browser-frame", "browser-frame-cancelled"]
    with browser.Browser() as page:
        for path in map(case, [*names, "function-names-that-javascript-keeps"]):
            (expected,) = legal_results(path, "browser")
            page.open(f"data:text/html,{path.stem}")
            page.evaluate(start, phasectl("run", "--js", path).stdout)
            size = len(expected.output)
            wait_until(lambda size=size: len(page.evaluate("output")) >= size)
            assert page.evaluate("output") == expected.output
