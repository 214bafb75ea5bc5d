"""Starting up: flags, errors, users, listeners and workers."""

import fcntl
import os
import pwd
import re
import resource
import socket
import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from harness import (
    HOST,
    PHASED,
    SOURCE,
    Connection,
    Metrics,
    free_port,
    make_certificate,
    needs_root,
    run,
    tls_client,
    wait_until,
    write_file,
)

ANY_PORTS = ["--listen", f"{HOST}:0", "--admin", f"{HOST}:0"]
as_root = needs_root("changes user")


def refusal(*flags, status=2):
    result = run(PHASED, *flags)
    assert result.returncode == status, result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


def test_the_welcome_page_points_to_the_dashboard(phased):
    daemon = phased(*ANY_PORTS, defaults=False)
    page = daemon.get("/")
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    assert f'href="http://{daemon.admin_address}/"' in page.text
    with daemon.connect() as connection:
        assert connection.get("/other").status == 404
        assert connection.request("POST", "/").status == 405
        assert connection.request("OPTIONS", "/").status == 204
    without_admin = phased("--listen", f"{HOST}:0", "--admin", "off", defaults=False)
    assert "--admin" in without_admin.get("/").text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--wrokers", "2"], "did you mean '--workers'"),
        (["--root", "/no/such/root"], "/no/such/root"),
        (["--root", "/etc/passwd"], "/etc/passwd"),
        (["-c", "/no/such.conf"], "/no/such.conf: No such file"),
        (["-c", "/dev/zero"], "larger than 4 MiB"),
        (["--user", "no-such-user"], "no user 'no-such-user'"),
        (["--access-log", "/no/such/log"], "/no/such/log"),
        (["--tls-cert", "/etc/passwd", "--tls-key", "/etc/passwd"], "/etc/passwd"),
        (["--admin-token-file", "/no/such/token"], "/no/such/token"),
        (["--admin-token-file", "/etc/passwd"], "must hold one word"),
        (["--admin", "0.0.0.0:0"], "needs admin-token-file"),
        (["--access-log", "/tmp"], "Is a directory"),
        (["--access-log", "/tmp/no-such-folder/"], "Is a directory"),
    ],
)
def test_a_bad_start_gets_one_line(flags, cause):
    assert cause in refusal(*ANY_PORTS, *flags)
    assert refusal("--check", *ANY_PORTS, *flags) == refusal(*ANY_PORTS, *flags)


def test_check_refuses_what_a_start_cannot_listen_on_or_write_to(writable):
    write_file(writable / "plain", "")
    os.mkfifo(writable / "unread")
    (writable / "unread").chmod(0o666)
    (writable / "link").symlink_to("missing/log")
    for flags, status in [
        (["--listen", f"unix:{writable}/missing/web"], 1),
        (["--listen", f"unix:{writable}/plain"], 1),
        (["--listen", "off"], 2),
        (["--listen", f"{HOST}:0", "--access-log", writable / "unread"], 2),
        (["--listen", f"{HOST}:0", "--access-log", writable / "link"], 2),
    ]:
        started = refusal("--admin", "off", *flags, status=status)
        assert refusal("--check", "--admin", "off", *flags) == started


def test_check_leaves_no_file(writable):
    flags = ["--listen", f"unix:{writable}/web", "--access-log", writable / "log"]
    assert run(PHASED, "--check", *flags, "--state-dir", writable / "state").returncode == 0
    assert not list(writable.iterdir())


def test_log_lines_begin_with_the_time(phased):
    daemon = phased(env={"TZ": "Asia/Tokyo"})
    daemon.stop()
    for line in daemon.lines:
        time, name, _ = line.split(" ", 2)
        assert name == "phased:"
        assert abs(datetime.now(UTC) - datetime.fromisoformat(time)) < timedelta(minutes=5)


def test_a_busy_port_is_named(phased):
    address = f"{HOST}:{phased().port}"
    message = refusal("--listen", address, "--admin", "off", status=1)
    assert f"{address}: Address already in use" in message
    assert "nothing to serve on" in refusal("--listen", "off", "--admin", "off")


def test_too_few_descriptors_for_the_workers():
    result = run("prlimit", "--nofile=32", PHASED, *ANY_PORTS, "--workers", 16)
    assert result.returncode == 1
    assert result.stderr == "phased: cannot start the workers: Too many open files\n"
    checked = run("prlimit", "--nofile=32", PHASED, "--check", *ANY_PORTS, "--workers", 16)
    assert (checked.returncode, checked.stderr) == (2, result.stderr)


def test_check_passes_beside_a_running_daemon(phased, root, certificate):
    busy = f"{HOST}:{phased().port}"
    result = run(PHASED, "--check", "--root", root, "--listen-tls", busy, *certificate.flags)
    assert (result.returncode, result.stderr) == (0, "")
    assert "missing" in refusal("--check", "--root", root / "missing")
    assert "needs admin-token-file" in refusal("--check", "--admin", "0.0.0.0:0")


def test_the_shipped_config_is_valid_with_its_examples(folder, writable):
    text = (SOURCE / "conf/phased.conf").read_text()
    assert run(PHASED, "--check", "-c", write_file(folder / "a.conf", text)).returncode == 0
    pair = make_certificate(folder)
    write_file(folder / "tls/example.com/fullchain.pem", pair.cert.read_text())
    write_file(folder / "tls/example.com/privkey.pem", pair.key.read_text())
    text = re.sub(r"(?m)^root = .*", "root = .", re.sub(r"(?m)^#(?=\S)", "", text))
    text = text.replace("/var/log/phased", str(writable)).replace("0.0.0.0:443", f"{HOST}:0")
    for page in ("404.html", "index.html"):
        write_file(folder / page, "")
    result = run(PHASED, "--check", "-c", write_file(folder / "b.conf", text))
    assert result.returncode == 0, result.stderr


def test_the_docs_list_each_setting_and_its_default():
    from_help = re.findall(r"(?m)^  --(\S+) \S+(?:  \(default (\S+)\))?", run(PHASED, "-h").stdout)
    docs = (SOURCE / "docs/configuration.md").read_text()
    table = docs[docs.index("## Settings") : docs.index("## Sites")]
    assert len(from_help) > 20
    assert re.findall(r"(?m)^\| `(\S+)` \| (?:`(\S+)`)? \|", table) == from_help


def test_sites_inherit_and_override(phased, folder):
    for name in ("root", "a", "b"):
        write_file(folder / name / "index.html", name)
    policy = "default-src 'self' ; report-uri /csp#x; " + "img-src https://a.example; " * 100 + "x"
    config = f"""
        header = Content-Security-Policy: {policy}
        header = X-Site: any
        fallback = /index.html
        [site a.example *.a.example]
        root = a
        header = X-Site: a
        [site b.example]
        root = b
        fallback = off
    """
    daemon = phased(config=config)
    for host, site in (("x.a.example", "a"), ("b.example", "b"), ("other", "root")):
        response = daemon.get("/", {"Host": host})
        assert response.text == site
        assert response.headers["Content-Security-Policy"] == policy
        assert response.headers.get_all("X-Site") == ["a" if site == "a" else "any"]
        assert daemon.get("/page", {"Host": host}).status == (404 if site == "b" else 200)


def test_each_site_brings_its_certificate(phased, folder):
    pairs = {name: make_certificate(folder, name) for name in ("a.example", "b.example")}
    config = f"listen-tls = {HOST}:0\n" + "".join(
        f"[site {name}]\nroot = root\ntls-cert = {name}.crt\ntls-key = {name}.key\n"
        for name in pairs
    )
    daemon = phased(config=config)
    for name, pair in pairs.items():
        with Connection(daemon.tls_port, tls_client(pair), name) as connection:
            assert connection.get("/missing").status == 404
    assert daemon.metrics().sum("phased_tls_certificate_expiry_timestamp_seconds") > 1.7e9


def test_proxy_protocol_is_per_listener(phased, writable):
    path = writable / "web"
    daemon = phased("--listen", f"{HOST}:0", "--listen", f"unix:{path} proxy-protocol")
    assert daemon.get("/missing").status == 404
    assert path.stat().st_mode & 0o777 == 0o666
    with Connection(path) as connection:
        connection.send("PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n")
        assert connection.get("/missing").status == 404
    daemon.stop()
    assert not path.exists()


def test_the_admin_token_comes_from_a_file(phased, folder):
    daemon = phased("--admin-token-file", write_file(folder / "token", "\ufeff s3cret\r\n"))
    assert daemon.admin("/stats").status == 401
    assert daemon.admin("/stats", {"Authorization": "Bearer s3cret"}).status == 200
    as_saved = (folder / "token").read_bytes().decode()
    assert daemon.phasectl("reload", env={"PHASED_ADMIN_TOKEN": as_saved}).returncode == 0


@as_root
def test_root_is_dropped_in_every_thread_after_reading_keys(phased, folder):
    pair = make_certificate(folder)
    pair.key.chmod(0o600)
    daemon = phased(tls=pair)
    assert daemon.get("/missing", tls=True).status == 404
    nobody = pwd.getpwnam("nobody")
    for thread in Path(f"/proc/{daemon.pid}/task").iterdir():
        status = dict(re.findall(r"(\w+):\s*(.*)", (thread / "status").read_text()))
        assert status["Uid"].split() == [str(nobody.pw_uid)] * 4
        assert status["Gid"].split() == [str(nobody.pw_gid)] * 4
        assert status["Groups"].split() == [str(nobody.pw_gid)]
        assert int(status["CapPrm"], 16) == 0
    assert re.search(f"a reload will fail.*{pair.key}.*user nobody", daemon.log)
    assert re.search(f"{pair.key}.*user nobody", daemon.phasectl("reload").stderr)


@as_root
def test_what_the_user_cannot_use_is_named(phased, root):
    assert "user nobody" in refusal(*ANY_PORTS, "--access-log", root / "log")
    write_file(root / "a", "private")
    root.chmod(0o700)
    assert re.search(f"{root}.*user nobody", refusal(*ANY_PORTS, "--root", root))
    assert phased("--user", "root").get("/a").text == "private"


def test_workers_default_to_the_allowed_cpus(phased):
    cpu = min(os.sched_getaffinity(0))
    assert len(phased(prefix=["taskset", "-c", cpu]).connections_by_worker()) == 1


def in_cgroup(folder, cpu_max, memory_max):
    """A prefix under which the daemon finds itself in a cgroup with these limits."""
    write_file(folder / "groups/web/cpu.max", cpu_max)
    write_file(folder / "groups/web/memory.max", memory_max)
    write_file(folder / "cgroup", "0::/web\n")
    write_file(folder / "mountinfo", f"1 1 0:1 / {folder}/groups rw - cgroup2 cgroup2 rw\n")
    mounts = "".join(
        f"mount --bind {folder}/{name} /proc/$$/{name} && " for name in ("cgroup", "mountinfo")
    )
    return ["unshare", "--mount", "sh", "-c", mounts + 'exec "$@"', "-"]


@pytest.mark.skipif(run("unshare", "--mount", "true").returncode != 0, reason="needs mounts")
@pytest.mark.parametrize(
    ("cpu_max", "memory_max", "flags", "expected"),
    [
        ("50000 100000", "max", [], "1 worker and 64.0 MiB"),
        ("150000 100000", str(120 << 20), [], "1 worker and 20.0 MiB"),
        ("50000 100000", str(120 << 20), ["--workers", 7], "7 workers and 4.0 MiB"),
        ("50000 100000", str(120 << 20), ["--cache-size", "64M"], "1 worker and 64.0 MiB"),
    ],
)
def test_the_defaults_fit_the_cgroup(phased, folder, cpu_max, memory_max, flags, expected):
    daemon = phased(*flags, prefix=in_cgroup(folder, cpu_max, memory_max))
    assert f"with {expected} of cache" in daemon.log
    assert len(daemon.connections_by_worker()) == int(expected.split()[0])


def test_the_log_and_the_metrics_agree_on_openat2_and_io_uring(phased):
    daemon = phased()
    ((labels, _),) = daemon.metrics().select("phased_build_info")
    for call in ("openat2", "io_uring"):
        assert {"yes": f"{call} is in use", "no": f"{call} is not available"}[
            labels[call]
        ] in daemon.log


def test_connections_spread_evenly(phased):
    def burst_is_spread():
        with phased("--workers", 4) as daemon, ExitStack() as stack:
            for connection in [stack.enter_context(daemon.connect()) for _ in range(256)]:
                assert connection.get("/missing").status == 404
            counts = daemon.connections_by_worker()
            assert sum(counts) == 256
            if all(48 <= count <= 80 for count in counts):
                return True
            # A worker is rightly passed over once it has been stuck for 25 ms, but not otherwise.
            workers = daemon.admin("/stats?window=60s").json()["workers"]
            assert max(worker["lag_ms"]["max"] for worker in workers) > 0.95 * 25, counts
            return False

    wait_until(burst_is_spread, "a burst that meets no stuck worker")


@pytest.mark.parametrize("stuck", [0, 2])
def test_a_stuck_worker_gets_no_connection(phased, stuck):
    daemon = phased("--workers", 3, "--allow-scenarios", "--scenario-time-limit", "1m")
    with daemon.stalled(stuck), ExitStack() as stack:
        for _ in range(12):
            assert stack.enter_context(daemon.connect()).get("/missing").status == 404
        assert daemon.connections_by_worker()[stuck] == 0


def test_max_connections_fits_the_raised_limit(phased):
    daemon = phased(
        "--max-connections", 5000, "--workers", 2, prefix=["prlimit", "--nofile=64:256"]
    )
    assert re.search(r"Max open files +256", Path(f"/proc/{daemon.pid}/limits").read_text())
    limit = int(daemon.wait_for_log(r"max-connections is lowered to (\d+)")[1])
    assert daemon.metrics().sum("phased_max_connections") == limit < 256
    with ExitStack() as stack:
        for _ in range(300):
            assert stack.enter_context(daemon.connect()).get("/missing").status == 404
        wait_until(lambda: sum(daemon.connections_by_worker()) == limit, "the limit")


def test_each_client_that_finds_no_descriptor_is_counted(phased):
    """The limit falls under a running daemon, so it is not max-connections that refuses them."""
    user = ["--user", "root"] if os.geteuid() == 0 else []
    daemon = phased("--workers", 1, *user, config="")
    with Connection(daemon.admin_port) as admin:
        assert daemon.get("/missing").status == 404
        wait_until(lambda: not Metrics(admin.get("/metrics").text).sum("phased_http_connections"))
        taken = {int(name) for name in os.listdir(f"/proc/{daemon.pid}/fd")}
        limit = min(set(range(len(taken) + 1)) - taken) + 7  # all that are free are in the reserve
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (limit, limit))
        assert admin.request("POST", "/reload").status == 200
        for _ in range(36):
            with daemon.connect() as refused:
                assert refused.read_to_end() == b""
        assert Metrics(admin.get("/metrics").text).sum("phased_http_limit_hits_total") == 36


def test_a_stalled_stderr_holds_nothing_up(root):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)))
    port = free_port()
    command = [PHASED, "--root", root, "--listen", f"{HOST}:{port}", "--admin", "off"]
    with subprocess.Popen(command, stderr=writer) as process, open(reader), open(writer, "w"):

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex((HOST, port)) == 0

        try:
            wait_until(listening)
            with Connection(port) as connection:
                assert connection.get("/missing").status == 404
            assert run(PHASED.with_name("phasectl"), "reload", "-p", process.pid).returncode == 0
            process.terminate()
            assert process.wait(30) == 0
        finally:
            process.kill()
