"""libphased as a user gets it: installed, found by pkg-config, and linked from elsewhere."""

import re
import shlex
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness import BUILD, Connection, Process, run, wait_until, write_file

BUILD_MODE = re.findall(r"(?m)^MODE_CFLAGS = .*", (BUILD / "Makefile").read_text())[0]
without_gcov = pytest.mark.skipif(
    "--coverage" in BUILD_MODE, reason="gcov's run-time is linked in, with its own symbols"
)


def checked(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Installation:
    def __init__(self, stage):
        self.stage = stage
        targets = ["libLTLIBRARIES", "staticlibDATA", "pkgincludeHEADERS", "pkgconfigDATA"]
        targets += ["dist_examplesDATA", "scenariosDATA"]
        install = [f"install-{target}" for target in targets]
        checked("make", "-C", BUILD, f"DESTDIR={stage}", *install, env={"MAKEFLAGS": ""})
        self.env = {
            "PKG_CONFIG_PATH": str(self.find("phased.pc").parent),
            "PKG_CONFIG_SYSROOT_DIR": str(stage),
            "LD_LIBRARY_PATH": str(self.find("libphased.so").parent),
        }

    def find(self, name):
        return next(self.stage.rglob(name))

    def build(self, example, static=False):
        query = ["pkg-config", "--cflags", "--libs", *["--static"] * static, "phased"]
        flags = shlex.split(checked(*query, env=self.env))
        if static:
            flags[flags.index("-lphased")] = "-l:libphased.a"
        # An instrumented library needs its run-time support in the program.
        makefile = (BUILD / "Makefile").read_text()
        flags += re.findall(r"-fsanitize=\S+|--coverage", BUILD_MODE)
        compiler = shlex.split(re.findall(r"(?m)^CC = (.*)", makefile)[0])
        strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
        source = self.find(f"{example}.c")
        checked(*compiler, *strict, source, *flags, "-o", example, cwd=self.stage)
        return self.stage / example

    @contextmanager
    def running(self, *command):
        process = Process(command, self.env)
        try:
            yield process
        finally:
            process.stop(-signal.SIGTERM)  # the library installs no handler


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("stage"))


@without_gcov
@pytest.mark.parametrize(("library", "table"), [("libphased.so", "-D"), ("libphased.a", "-g")])
def test_exactly_the_declared_functions_are_exported(installed, library, table):
    headers = "".join(path.read_text() for path in installed.stage.rglob("*.h"))
    declared = set(re.findall(r"(?m)^PH_API [^(]*\b(ph_\w+)\(", headers))
    symbols = checked("nm", table, "--defined-only", installed.find(library))
    assert "ph_loop_run" in declared
    assert set(re.findall(r"(?m)^\w+ \w (\S+)$", symbols)) == declared


@without_gcov
def test_the_library_cannot_exit_or_handle_signals(installed):
    imports = checked("nm", "-D", "--undefined-only", installed.find("libphased.so"))
    assert " malloc" in imports
    assert not re.findall(r" (?:_?exit|abort|signal|sigaction)\b", imports)


def test_example_scenarios_are_installed(installed):
    assert "queueWork 95" in installed.find("article1-slow-read.scn").read_text()


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_echo_example(installed, static):
    program = installed.build("echo", static)
    assert ("libphased.so" in checked("readelf", "-d", program)) != static
    sent = bytes(range(251)) * 40000
    with installed.running(program, "127.0.0.1:0") as echo:
        port = int(echo.wait_for_log(r"port (\d+)")[1])
        with Connection(port) as connection, ThreadPoolExecutor(1) as pool:
            echoed = pool.submit(connection.read_to_end)
            connection.send(sent)
            connection.socket.shutdown(socket.SHUT_WR)
            assert echoed.result() == sent


def test_word_count_example(installed, tmp_path):
    text = write_file(tmp_path / "text", " one two\n\nthree")
    program = installed.build("word_count")
    with installed.running(program, text, "127.0.0.1:0", "127.0.0.1:0") as service:
        ports = service.wait_for_log(r"port (\d+), admin on port (\d+)").groups()
        with Connection(int(ports[0])) as client, Connection(int(ports[1])) as admin:
            assert client.get("/").text == "3\n"
            text.unlink()
            missing = client.get("/")
            assert (missing.status, missing.text) == (500, "No such file or directory")
            names = ('"read text"', '"count words"', '"send count"')
            wait_until(lambda: all(name in admin.get("/metrics").text for name in names))
