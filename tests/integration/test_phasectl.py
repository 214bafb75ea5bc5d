"""phasectl's usage, its admin client, and the top, stats and stalls views."""

import json
import os
import re
import shutil
import signal
import socket
import threading
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone

import pytest

from harness import HOST, PATIENCE, PHASECTL, phasectl, run, wait_until, write_file

# Half an hour off the hour, so that a time taken as UTC is wrong.
ZONE = {"TZ": "XXX-5:30", "LC_ALL": "C.UTF-8"}
OFFSET = timezone(timedelta(hours=5, minutes=30))
HOSTILE = "GET /\x1b[2J\x9b31m\u202e\x00\t\né"
ESCAPED = r"GET /\x1b[2J\xc2\x9b31m\xe2\x80\xae\x00\x09\x0a"


@contextmanager
def canned(response):
    """An address that answers one request with these bytes."""

    def answer():
        with listener.accept()[0] as client:
            client.recv(65536)
            client.sendall(response)

    with socket.create_server((HOST, 0)) as listener:
        listener.settimeout(PATIENCE)
        thread = threading.Thread(target=answer)
        thread.start()
        yield f"{HOST}:{listener.getsockname()[1]}"
        thread.join()


def reply(document, status=200):
    body = json.dumps(document).encode()
    return b"HTTP/1.1 %d X\r\ncontent-length: %d\r\n\r\n%s" % (status, len(body), body)


def shown(document, *arguments, env=ZONE):
    with canned(reply(document)) as admin:
        result = phasectl(*arguments, "--admin", admin, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def inject_stall(daemon, worker, ms):
    assert (
        daemon.admin(f"/scenario?worker={worker}", body=f"setImmediate\n busy {ms}").status == 200
    )

    def recorded():
        stalls = daemon.admin(f"/stalls?worker={worker}").json()["stalls"]
        return next((stall for stall in stalls if stall["callback_ms"] >= ms), None)

    return wait_until(recorded, "the stall")


@pytest.fixture(scope="module")
def daemon(module_phased):
    return module_phased("--workers", 2, "--allow-scenarios")


@pytest.mark.parametrize("command", [[], ["top"], ["stats"], ["stalls"]])
def test_help(command):
    result = phasectl(*command, "--help")
    assert result.returncode == 0
    assert result.stdout.startswith(f"Usage: phasectl {''.join(command)}")


def test_version():
    assert re.fullmatch(r"phasectl \d+\.\d+\.\d+\n", phasectl("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "a command is needed"),
        ("frob\x1b", r"unknown command 'frob\x1b'"),
        ("stats --since 10m", "unknown option '--since'"),
        ("stats -jx", "unknown option '-x'"),
        ("stats --window", "'--window' needs a value"),
        ("stats --window 6m", "--window takes whole seconds from 1s to 5m, not '6m'"),
        ("stats now", "unexpected argument 'now'"),
        ("stalls --since teatime", "--since: 'teatime' is not a time"),
        ("stalls --worker -1", "--worker takes a number from 0"),
        ("top --interval 1ms", "--interval takes 100ms to 1h"),
        ("top --count 0", "--count takes a number from 1"),
        ("stats --admin https://127.0.0.1:1", "plain HTTP"),
        ("stats --admin http://127.0.0.1:1/stats", "with no path"),
        ("stats --admin nonsense", "nonsense"),
    ],
)
def test_bad_usage(arguments, message, folder):
    result = phasectl(*arguments.split(), env={"PHASED_ADMIN": f"unix:{folder}/none"})
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_each_way_to_name_the_listener(daemon, phased, writable):
    phased("--workers", 1, "--admin", f"unix:{writable}/admin").wait_for_log("admin on")
    names = {
        daemon.admin_address: 2,
        f"http://localhost:{daemon.admin_port}/": 2,
        f"unix:{writable}/admin": 1,
    }
    for name, workers in names.items():
        result = phasectl("stats", "--json", "--window", "1m", env={"PHASED_ADMIN": name})
        stats = json.loads(result.stdout)
        assert (len(stats["workers"]), stats["window_seconds"]) == (workers, 60)


def test_the_token_comes_from_the_environment(phased, folder):
    token = "0123456789abcdef0123456789abcdef"
    daemon = phased("--admin-token-file", write_file(folder / "token", token))
    refused = daemon.phasectl("stats")
    assert refused.returncode == 1 and "PHASED_ADMIN_TOKEN" in refused.stderr
    assert daemon.phasectl("stats", env={"PHASED_ADMIN_TOKEN": f"{token}\r\n"}).returncode == 0
    assert daemon.phasectl("stats", env={"PHASED_ADMIN_TOKEN": "a\r\nB: c"}).returncode == 2


def test_no_daemon(folder):
    result = phasectl("top", "--admin", f"unix:{folder}/none")
    assert result.returncode == 1 and f"nothing listens on unix:{folder}/none" in result.stderr


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (b"", "closed the connection"),
        (reply({"workers": []})[:-1], "closed the connection"),
        (b"SSH-2.0-x\r\n\r\n", "does not answer as phased's admin listener"),
        (reply([]), "does not answer as phased's admin listener"),
        (reply({}), 'sent no "workers"'),
        (reply({"error": "no\x1b[2J"}, 403), r"answered 403: no\x1b[2J"),
        (b"HTTP/1.1 404 X\r\nContent-Length: 5\r\n\r\ngone\n", "404: gone (is this the admin"),
    ],
)
def test_a_wrong_answer_is_explained(response, message):
    with canned(response) as admin:
        result = phasectl("stats", "--admin", admin)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_stats_puts_each_figure_in_its_column():
    worker = {
        "id": 3,
        "utilization": 0.25,
        "lag_ms": {"p99": 0.8, "max": 2100},
        "wait_ms": 7500,
        "phases": {"poll": {"ms": 2000}, "microtask": {"ms": 500}},
        "requests": {"per_second": 9021.1, "duration_ms": {"p99": 12.34}},
        "connections": 256,
        "pool": {"running": 2, "queued": 7},
        "stalls": 1,
        "blocked": {"ms": 412, "phase": "check", "callback": HOSTILE},
    }
    total = {"requests": {"disk_ms": {"p50": 1, "p90": 20, "p99": 300, "max": 999.7}}}
    text = shown({"workers": [worker], "total": total}, "stats")
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert f"BLOCKED: worker 3 for 412ms in check: {ESCAPED}é" in lines
    assert "3 25.0% 800us 2.10s 9021 12.3ms 256 2 7 1" in lines
    assert "3 0 0 0 0 20.0% 0 0 0 5.0% 75.0%" in lines
    assert "disk 1.00ms 20.0ms 300ms 1.00s" in lines


def test_stalls_are_in_local_time_and_requests_stay_text():
    stall = {"time": "2027-01-02T14:02:07.113Z", "worker": 1, "ms": 301.2, "phase": "check"}
    stall |= {"callback": "spin", "request": HOSTILE, "cause": "cpu", "delayed_requests": 57}
    document = {"stalls": [stall]}
    assert shown(document, "stalls").splitlines() == [
        "STALL AT                 WORKER  LENGTH  CAUSE  DELAYED  PHASE  CALLBACK  REQUEST",
        f"2027-01-02 19:32:07.113       1   301ms  cpu         57  check  spin      {ESCAPED}é",
    ]
    assert shown(document, "stalls", env={"LC_ALL": "C"}).endswith(rf"{ESCAPED}\xc3\xa9" "\n")
    as_json = shown(document, "stalls", "--json")
    assert as_json.isascii() and "301.2," in as_json and json.loads(as_json) == document


def test_stalls_by_time_and_worker(daemon):
    stall = inject_stall(daemon, worker=1, ms=120)
    began = datetime.fromisoformat(stall["time"]).astimezone(OFFSET)
    before, after = began - timedelta(minutes=1), began + timedelta(minutes=2)

    def finds(*flags):
        result = daemon.phasectl("stalls", "--json", *flags, env=ZONE)
        return stall["id"] in [found["id"] for found in json.loads(result.stdout)["stalls"]]

    assert finds("--since", f"{before:%H:%M}", "--until", f"{after:%H:%M}")
    assert finds("--since", "10m", "--worker", 1)
    assert not finds("--since", f"{after:%F %T}")
    assert not finds("--until", before.isoformat())
    assert not finds("--worker", 0)
    assert f"{began:%F %T}" in daemon.phasectl("stalls", env=ZONE).stdout
    too_early = daemon.phasectl("stalls", "--until", "1d", env=ZONE).stdout
    assert too_early.endswith(", not recorded\n\nThere is no record of this period.\n")
    since_then = daemon.phasectl("stalls", "--since", "now", env=ZONE).stdout
    assert since_then.endswith(", fully recorded\n\nNo stalls.\n")


def test_top_without_a_terminal_prints_plain_text(daemon):
    once = daemon.phasectl("top")
    assert once.stdout.count("LAG P99") == 1 and "\x1b" not in once.stdout
    assert daemon.phasectl("top", "-n", 3, "-i", "100ms").stdout.count("LAG P99") == 3


class Tmux:
    """A shell in a tmux server of its own."""

    def __init__(self, folder):
        self.command = ["tmux", "-u", "-f", os.devnull, "-S", folder / "tmux"]
        self("new-session", "-d", "-x", 100, "-y", 30, "bash --norc +o history")

    def __call__(self, *arguments):
        result = run(*self.command, *arguments, env={**ZONE, "TMUX": ""})
        assert result.returncode == 0, result.stderr
        return result.stdout

    def wait_for(self, pattern):
        screens = []

        def matches():
            screens[:] = [self("capture-pane", "-p")]
            return re.search(pattern, screens[0], re.MULTILINE)

        try:
            return wait_until(matches, pattern).string
        except AssertionError as error:
            raise AssertionError(f"{error}\n{screens[0]}") from None

    def start_top(self, daemon):
        top = f"{PHASECTL} top -i 200ms -a {daemon.admin_address}"
        self("send-keys", top, "Enter")
        return self.wait_for("q quit")

    def jobs(self):
        shell = self("display-message", "-p", "#{pane_pid}").strip()
        with open(f"/proc/{shell}/task/{shell}/children") as children:
            return [int(pid) for pid in children.read().split()]

    def is_restored(self):
        return self("display-message", "-p", "#{alternate_on}#{cursor_flag}") == "01\n"


@pytest.fixture
def tmux(folder):
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    session = Tmux(folder)
    yield session
    # A hangup's SIGCONT can deadlock LeakSanitizer's check at exit, leaving top spinning.
    for pid in session.jobs():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    run(*session.command, "kill-server")  # it may go before it answers


def test_top_is_live_fits_the_screen_and_outlasts_the_daemon(tmux, phased):
    daemon = phased("--workers", 12, "--allow-scenarios")
    assert "Showing the 4 workers with the most lag" in tmux.start_top(daemon)
    inject_stall(daemon, worker=11, ms=300)
    tmux.wait_for(r"^\d\d:\d\d:\d\d\.\d{3} +11 +\S+s +\w+ +0 +check")
    tmux.wait_for(r"^ +11 +[\d.]+%")
    tmux("send-keys", "w")
    tmux.wait_for("last 60s")
    tmux("send-keys", "a", "Space", *["Down"] * 60)
    tmux.wait_for(r"\A(?!phased)[\s\S]*STALL AT[\s\S]*^PAUSED")
    tmux("send-keys", *["Up"] * 60)
    tmux("resize-window", "-x", 30, "-y", 6)
    assert len(tmux.wait_for(r"\Aphased [\s\S]*^PAUSED").splitlines()) == 6
    tmux("resize-window", "-x", 100, "-y", 30)
    tmux("send-keys", "Space")

    address = daemon.admin_address
    daemon.stop()
    tmux.wait_for("No answer from phased")
    phased("--workers", 1, "--admin", address)
    tmux.wait_for(" 1 worker ")
    tmux("send-keys", "q")
    wait_until(tmux.is_restored, "the ordinary screen")
    tmux("send-keys", "echo status=$?", "Enter")
    tmux.wait_for("status=0")


@pytest.mark.parametrize(("way_out", "status"), [("q", 0), ("C-c", 130), (signal.SIGTERM, 143)])
def test_top_gives_the_terminal_back(tmux, daemon, way_out, status):
    tmux.start_top(daemon)
    tmux("send-keys", "C-z")
    tmux.wait_for("Stopped")
    assert tmux.is_restored()
    tmux("send-keys", "fg", "Enter")
    tmux.wait_for("q quit")
    assert not tmux.is_restored()
    if isinstance(way_out, str):
        tmux("send-keys", way_out)
    else:
        os.kill(tmux.jobs()[0], way_out)
    wait_until(tmux.is_restored, "the ordinary screen")
    tmux("send-keys", "echo status=$? $(stty -a | grep -owE -- '-?(icanon|echo)')", "Enter")
    tmux.wait_for(f"status={status} icanon echo$")
