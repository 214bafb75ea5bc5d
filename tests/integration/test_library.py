"""libphased as a user gets it: installed, found by pkg-config, and linked from elsewhere."""

import re
import shlex
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import BUILD, HOST, SOURCE, Connection, Process, free_port, run, wait_until, write_file

RELEASED = SOURCE / "tests/released"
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
        targets += ["examplesDATA", "scenariosDATA"]
        install = [f"install-{target}" for target in targets]
        checked("make", "-C", BUILD, f"DESTDIR={stage}", *install, env={"MAKEFLAGS": ""})
        self.env = {
            "PKG_CONFIG_PATH": str(self.find("phased.pc").parent),
            "PKG_CONFIG_SYSROOT_DIR": str(stage),
            "LD_LIBRARY_PATH": str(self.find("libphased.so").parent),
        }

    def find(self, name):
        return next(self.stage.rglob(name))

    def build(self, example, static=False, extra=()):
        """Builds an installed example, or another source file in the stage."""
        query = ["pkg-config", "--cflags", "--libs", *["--static"] * static, "phased"]
        flags = [*extra, *shlex.split(checked(*query, env=self.env))]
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
def test_the_library_cannot_exit(installed):
    imports = checked("nm", "-D", "--undefined-only", installed.find("libphased.so"))
    assert " malloc" in imports
    assert not re.findall(r" (?:_?exit|abort|signal)\b", imports)


def caught_signals(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    mask = int(re.findall(r"SigCgt:\s*(\w+)", status)[0], 16)
    own_to_runtimes = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE}  # the sanitizers'
    return {each for each in signal.valid_signals() if mask >> (each - 1) & 1} - own_to_runtimes


def test_every_released_declaration_still_holds(installed):
    """C refuses a second declaration that differs, but allows no type to be defined twice."""
    text = (RELEASED / "phased/phased.h").read_text().replace("#pragma once", "")
    phases = re.search(r"typedef enum ph_phase \{(.*?)\} ph_phase;", text, re.DOTALL)
    events = re.search(r"typedef struct ph_tcp_events \{(.*?)\} ph_tcp_events;", text, re.DOTALL)
    claims = [f"{name} == {i}" for i, name in enumerate(re.findall(r"\w+", phases[1]))]
    claims += ["sizeof(struct old) == sizeof(ph_tcp_events)"]
    for member in re.findall(r"\(\*(\w+)\)", events[1]):
        claims += [f"offsetof(struct old, {member}) == offsetof(ph_tcp_events, {member})"]
        claims += [f"sizeof(((struct old *)0)->{member} = ((ph_tcp_events *)0)->{member})"]
    functions = re.findall(r"(?m)^(?!typedef)\w[^(\n]*\b(ph_\w+)\(", text)
    assert len(functions) == 69
    write_file(
        installed.stage / "released.c",
        "#include <phased/phased.h>\n"
        + "".join(f"void (*use_{name})(void) = (void (*)(void)){name};\n" for name in functions)
        + text.replace(phases[0], "").replace(events[0], f"struct old {{{events[1]}}};")
        + "".join(f'_Static_assert({claim}, "");\n' for claim in claims)
        + "int main(void) { return 0; }\n",
    )
    checked(installed.build("released", extra=["-std=c11"]), env=installed.env)


# A program that was compiled before has the released headers in it, and meets today's library.
either_headers = pytest.mark.parametrize(
    "headers", [[], [f"-I{RELEASED}"]], ids=["installed headers", "released headers"]
)


def test_example_scenarios_are_installed(installed):
    assert "queueWork 95" in installed.find("article1-slow-read.scn").read_text()


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
@either_headers
def test_echo_example(installed, static, headers):
    program = installed.build("echo", static, headers)
    assert ("libphased.so" in checked("readelf", "-d", program)) != static
    sent = bytes(range(251)) * 40000
    with installed.running(program, "127.0.0.1:0") as echo:
        port = int(echo.wait_for_log(r"port (\d+)")[1])
        with Connection(port) as connection, ThreadPoolExecutor(1) as pool:
            echoed = pool.submit(connection.read_to_end)
            connection.send(sent)
            connection.socket.shutdown(socket.SHUT_WR)
            assert echoed.result() == sent


@either_headers
def test_word_count_example(installed, tmp_path, headers):
    text = write_file(tmp_path / "text", " one two\n\nthree")
    program = installed.build("word_count", extra=headers)
    with installed.running(program, text, "127.0.0.1:0", "127.0.0.1:0") as service:
        ports = service.wait_for_log(r"port (\d+), admin on port (\d+)").groups()
        with Connection(int(ports[0])) as client, Connection(int(ports[1])) as admin:
            assert client.get("/").text == "3\n"
            text.unlink()
            missing = client.get("/")
            assert (missing.status, missing.text) == (500, "No such file or directory")
            names = ('"read text"', '"count words"', '"send count"')
            wait_until(lambda: all(name in admin.get("/metrics").text for name in names))
        assert caught_signals(service) == set()


@pytest.fixture
def redis(tmp_path):
    port = free_port()
    command = ["redis-server", "--bind", HOST, "--port", port, "--save", "", "--dir", tmp_path]
    with Process(command) as server:
        server.wait_for_log("Ready to accept")
        server.port = port
        yield server


@pytest.fixture(scope="module")
def redis_counter(installed):
    return installed.build("redis_counter", extra=["-lhiredis"])


def test_redis_example_counts_and_stops_at_a_signal(installed, redis_counter, redis):
    def count(path):
        with Connection(port) as client:
            return [int(client.get(path).text) for _ in range(50)]

    with Process([redis_counter, HOST, redis.port, f"{HOST}:0"], installed.env) as counter:
        port = int(counter.wait_for_log(r"port (\d+)")[1])
        with ThreadPoolExecutor(4) as pool:
            counts = [each for some in pool.map(count, ["/a"] * 4) for each in some]
        assert sorted(counts) == list(range(1, 201))
        assert count("/b")[0] == 1
        assert caught_signals(counter) == set()
    assert checked("redis-cli", "-h", HOST, "-p", redis.port, "get", "hits:/a") == "200\n"


def test_redis_example_says_when_redis_is_gone(installed, redis_counter, redis):
    command = [redis_counter, HOST, redis.port, f"{HOST}:0"]
    with Process(command, installed.env) as counter:
        with Connection(int(counter.wait_for_log(r"port (\d+)")[1])) as client:
            assert client.get("/").text == "1\n"
        redis.stop()
        assert counter.wait() == 1
        assert "cannot talk to Redis" in counter.log
    refused = run(*command, env=installed.env)
    assert refused.returncode == 1 and "Connection refused" in refused.stderr
