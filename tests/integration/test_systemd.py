"""The service manager's protocols, against a stand-in for it, and the files that we ship for it."""

import fcntl
import grp
import os
import queue
import re
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from harness import (
    BUILD,
    HOST,
    PATIENCE,
    PHASECTL,
    PHASED,
    SOURCE,
    Connection,
    make_certificate,
    run,
    wait_until,
    write_file,
)
from test_reload_and_stop import BIG, refuses, start_download

UNITS = SOURCE / "contrib/systemd"


class Manager:
    """Hears sd_notify, and keeps a descriptor store."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(path))
        path.chmod(0o666)
        self.path = path
        self.env = {"NOTIFY_SOCKET": str(path)}
        self.heard = queue.Queue()
        self.store = {}
        self.thread = threading.Thread(target=self.listen, daemon=True)
        self.thread.start()

    def listen(self):
        while (message := socket.recv_fds(self.socket, 4096, 1))[0]:
            fields = dict(line.split("=", 1) for line in message[0].decode().splitlines())
            if "FDSTORE" in fields:
                self.store[fields["FDNAME"]] = socket.socket(fileno=message[1].pop())
            elif "FDSTOREREMOVE" in fields:
                self.store.pop(fields["FDNAME"]).close()
            for fd in message[1]:
                os.close(fd)
            self.heard.put(fields)

    def expect(self, name, pattern=""):
        """Returns what was heard up to the next such field."""
        deadline = time.monotonic() + PATIENCE
        heard = []
        while not heard or name not in heard[-1] or not re.search(pattern, heard[-1][name]):
            heard.append(self.heard.get(timeout=max(0, deadline - time.monotonic())))
        return heard

    def close(self):
        self.socket.sendto(b"", str(self.path))
        self.thread.join()
        for each in (self.socket, *self.store.values()):
            each.close()


@pytest.fixture
def manager(folder):
    made = Manager(folder / "notify")
    yield made
    made.close()


def activate(phased, sockets, *flags, env=None):
    """Starts a daemon with these sockets, by name, at descriptor 3 and up."""
    fds = [fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, 100) for each in sockets.values()]
    moves = " ".join(f"{3 + i}<&{fd} {fd}<&-" for i, fd in enumerate(fds))
    env = {**(env or {}), "LISTEN_FDS": str(len(fds)), "LISTEN_FDNAMES": ":".join(sockets)}
    prefix = ["bash", "-c", f'LISTEN_PID=$$ exec "$@" {moves}', "-"]
    try:
        return phased(*flags, prefix=prefix, env=env, pass_fds=fds, wait=False)
    finally:
        for fd in fds:
            os.close(fd)


def test_the_life_of_a_service_is_announced(phased, manager):
    daemon = phased(config="", env=manager.env)
    manager.expect("READY")
    assert daemon.admin("/readyz").status == 200
    with daemon.connect() as connection:
        connection.get("/")
        manager.expect("STATUS", r"\d+ requests/s, lag p99 [\d.]+ ms, 1 connections")
    for text in ("", "nonsense"):
        write_file(phased.config, text)
        daemon.signal(signal.SIGHUP)
        manager.expect("RELOADING")
        manager.expect("READY")
    daemon.stop()
    assert int(manager.expect("STOPPING")[-1]["EXTEND_TIMEOUT_USEC"]) > 15e6


def test_a_failed_start_is_never_ready_and_stores_nothing(phased, manager):
    assert phased("--root", "/no/such", env=manager.env, wait=False).wait() == 2
    manager.socket.sendto(b"END=1", str(manager.path))
    assert manager.expect("END") == [{"END": "1"}]


def test_the_watchdog_depends_on_every_worker(phased, manager):
    flags = ["--workers", 3, "--allow-scenarios", "--scenario-time-limit", "1m"]
    daemon = phased(*flags, env={**manager.env, "WATCHDOG_USEC": "1000000"})
    manager.expect("WATCHDOG")
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        stack.callback(daemon.stop)
        pool.submit(daemon.admin, "/scenario?worker=2", body="setImmediate\n  busy 50000\n")
        daemon.wait_for_log(r"worker 2 has been stuck for \d+ ms in '[^']*setImmediate")
        daemon.signal(signal.SIGHUP)  # its announcement marks this point among the messages
        manager.expect("RELOADING")
        heard = manager.expect("STATUS") + manager.expect("STATUS", "blocked")
        assert not any("WATCHDOG" in fields for fields in heard)


def test_sockets_are_taken_by_name(phased, certificate):
    with ExitStack() as stack:
        sockets = {
            name: stack.enter_context(socket.create_server((HOST, 0)))
            for name in ("admin", "https", "http", "http-proxy")
        }
        ports = {name: each.getsockname()[1] for name, each in sockets.items()}
        early = stack.enter_context(Connection(ports["http"]))
        daemon = activate(phased, sockets, *certificate.flags)
        assert early.get("/missing").status == 404
        assert daemon.get("/missing", tls=True).status == 404
        assert daemon.admin("/readyz").status == 200
        assert (daemon.tls_port, daemon.admin_port) == (ports["https"], ports["admin"])
        assert daemon.log.count("listening on") == 3
        assert "take the place of 'listen'" in daemon.log
        with Connection(ports["http-proxy"]) as connection:
            connection.send("PROXY UNKNOWN\r\n")
            assert connection.get("/missing").status == 404


@pytest.mark.parametrize(
    ("name", "listens", "cause"),
    [
        ("htps", True, "named 'htps'"),
        ("https", True, "needs tls-cert"),
        ("http", False, "Accept=no"),
    ],
)
def test_a_socket_that_cannot_be_used_is_named(phased, name, listens, cause):
    with socket.create_server((HOST, 0)) if listens else socket.socket() as passed:
        daemon = activate(phased, {name: passed})
        assert daemon.wait() == 2
    assert cause in daemon.log


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_stored_listeners_outlive_the_process(phased, manager, ending):
    first = phased(env=manager.env)
    manager.expect("READY")
    port = first.port
    first.signal(ending)
    first.wait()
    with Connection(port) as between:
        second = activate(phased, manager.store, env=manager.env)
        assert between.get("/missing").status == 404
    assert (second.port, second.admin_port) == (port, first.admin_port)


def test_after_sigint_clients_are_refused_during_the_drain(phased, root, manager):
    daemon = phased("--stop-timeout", "1h", env=manager.env)
    manager.expect("READY")
    with start_download(daemon, root) as download:
        daemon.signal(signal.SIGINT)
        wait_until(lambda: refuses(daemon.port))
        assert len(download.read_to_end()) == BIG
    assert daemon.wait() == 0
    wait_until(lambda: not manager.store)


def test_https_redirect_names_the_port_of_a_passed_socket(phased, certificate):
    with socket.create_server((HOST, 0)) as http, socket.create_server((HOST, 0)) as https:
        sockets = {"http": http, "https": https}
        daemon = activate(phased, sockets, *certificate.flags, "--https-redirect=on")
        for _ in ("started", "reloaded"):
            location = daemon.get("/a").headers["Location"]
            assert location == f"https://localhost:{https.getsockname()[1]}/a"
            assert daemon.phasectl("reload").returncode == 0


def test_a_stored_listener_gives_way_to_a_new_address_on_its_port(phased, manager):
    first = phased("--admin", "off", env=manager.env)
    port = first.port
    manager.expect("READY")
    first.stop()
    flags = ["--listen", f"{HOST}:{port}", "--admin", "off"]
    old_names = set(manager.store)
    second = activate(phased, dict(manager.store), *flags, env=manager.env)
    manager.expect("READY")
    assert second.get("/missing").status == 404
    assert [each.getsockname() for each in manager.store.values()] == [(HOST, port)]
    assert old_names.isdisjoint(manager.store)


def test_the_units_are_valid_and_sandboxed(folder):
    text = (UNITS / "phased.service.in").read_text().replace("@bindir@", str(BUILD))
    units = [write_file(folder / "phased.service", text)]
    units += [write_file(folder / path.name, path.read_text()) for path in UNITS.glob("*.socket")]
    result = run("systemd-analyze", "verify", "--man=no", *units)
    assert result.returncode == 0, result.stderr
    assert "phased" not in result.stderr
    result = run("systemd-analyze", "security", "--offline=true", "--threshold=18", units[0])
    assert result.returncode == 0, result.stdout
    assert not re.search(r"(?m)^(RestrictSUIDSGID|DynamicUser)=", text), "these forbid openat2"


def test_install_cert_copies_only_a_good_pair(folder):
    text = (UNITS / "phased-install-cert.in").read_text().replace("@bindir@", str(BUILD))
    script = write_file(folder / "script", text.replace("@sysconfdir@", str(folder)))
    write_file(folder / "systemctl", f'#!/bin/sh\necho "$@" >>{folder}/calls\n').chmod(0o755)
    live, pair = folder / "live/a.example", make_certificate(folder)
    live.mkdir(parents=True, mode=0o700)
    (live / "fullchain.pem").symlink_to(pair.cert)
    (live / "privkey.pem").symlink_to(pair.key)
    env = {
        "PATH": f"{folder}:{os.environ['PATH']}",
        "PHASED_GROUP": grp.getgrgid(os.getgid()).gr_name,
        "RENEWED_LINEAGE": str(live),
    }
    assert run("sh", script, env=env).returncode == 0
    key, good = folder / "phased/tls/a.example/privkey.pem", pair.key.read_text()
    assert key.lstat().st_mode == 0o100640
    assert (folder / "calls").read_text().endswith("reload phased.service\n")
    pair.key.write_text("broken")
    assert run("sh", script, live, env=env).returncode != 0
    assert key.read_text() == good


@pytest.mark.parametrize(
    ("page", "content"),
    [
        ("phased.8", "SIGHUP"),
        ("phased.conf.5", "stop-timeout = TIME (default 15s)"),
        ("phasectl.1", "--pid PID"),
        ("phased-install-cert.8", "--deploy-hook"),
    ],
)
def test_man_pages_render(page, content):
    result = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", BUILD / "man" / page)
    assert (result.returncode, result.stderr) == (0, "")
    assert content in result.stdout


@pytest.mark.parametrize(
    ("words", "completed"),
    [
        ([PHASED, "--stop-d"], "--stop-delay"),
        ([PHASECTL, "rel"], "reload"),
        ([PHASECTL, "reload", "--pi"], "--pid"),
    ],
)
def test_completion(words, completed):
    script = '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _phased "$1"; echo ${COMPREPLY[*]}'
    assert run("bash", "-c", script, UNITS / "completions/phased", *words).stdout.split() == [
        completed
    ]


needs_mounts = pytest.mark.skipif(
    run("unshare", "--mount", "true").returncode != 0, reason="needs a private /run"
)


def under_journal(folder):
    """A prefix that has stderr pass for the journal's stream, with folder/run as /run."""
    (folder / "run/systemd/journal").mkdir(parents=True)
    stream = "$(stat -L -c %d:%i /proc/$$/fd/2)"
    script = f'mount --bind {folder}/run /run && JOURNAL_STREAM={stream} exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "-"]


@needs_mounts
def test_the_journal_gets_priorities_and_fields(phased, folder):
    prefix, path = under_journal(folder), folder / "run/systemd/journal/socket"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
        journal.bind(str(path))
        path.chmod(0o666)
        journal.settimeout(PATIENCE)

        def entry(pattern):
            while not re.search(pattern, text := journal.recv(8192).decode()):
                pass
            return dict(line.split("=", 1) for line in text.splitlines())

        daemon = phased("--allow-scenarios", prefix=prefix, wait=False)
        announcement = entry("MESSAGE=admin on")
        assert announcement["PRIORITY"] == "6"
        with Connection(int(announcement["MESSAGE"].rpartition(":")[2])) as admin:
            assert admin.request("POST", "/scenario", body=b"busy 200\n").status == 200
        assert entry("STALL_WORKER=0")["PRIORITY"] == "4"
    assert daemon.log == ""


@needs_mounts
def test_without_its_socket_the_journal_gets_prefixed_lines(folder):
    assert run(*under_journal(folder), PHASED, "--nonsense").stderr.startswith("<3>unknown")
