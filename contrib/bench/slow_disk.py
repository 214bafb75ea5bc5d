#!/usr/bin/env python3
"""How much does a slow disk hurt the requests that do not need it?

Eight clients fetch ever-new files from a mount where every operation takes 20 ms, while
one client fetches a hot file from the local disk 200 times a second. Prints the hot
file's latency. Needs root, libfuse3-dev and what race.py needs; run it as
`unshare -m slow_disk.py`, so that the mount ends with it.
"""

import argparse
import contextlib
import http.client
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import servers

COLD_CLIENTS, SECONDS = 8, 4
SLOWFS = Path(__file__).resolve().parents[2] / "tests/slowfs.c"


@contextlib.contextmanager
def slow_mount(work: Path, at: Path, delay_ms: int) -> Iterator[Path]:
    """Gives the file in which the mount lists its round trips."""
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "fuse3"], text=True
    ).split()
    subprocess.run(
        ["cc", "-O2", "-o", work / "slowfs", SLOWFS, *flags],
        check=True,
    )
    at.mkdir(exist_ok=True)
    daemon = subprocess.Popen([work / "slowfs", str(delay_ms), at, work / "round-trips"])
    try:
        while not at.is_mount():
            if daemon.poll() is not None:
                raise SystemExit("cannot mount the slow file system")
            time.sleep(0.02)
        yield work / "round-trips"
    finally:
        daemon.terminate()
        daemon.wait()


def fetch(port: int, path: str, pause: float) -> list[float]:
    """Fetches for SECONDS, with {} in the path replaced by a count. Returns milliseconds."""
    took: list[float] = []
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20)) as client:
        end = time.monotonic() + SECONDS
        while (start := time.monotonic()) < end:
            client.request("GET", path.format(len(took)))
            response = client.getresponse()
            if not response.read() or response.status != 200:
                raise SystemExit(f"{path}: status {response.status}")
            took.append((time.monotonic() - start) * 1000)
            time.sleep(pause)
    return took


def hot_p99(name: str, work: Path, root: Path) -> float:
    with servers.running(name, work, root) as (_, place), ThreadPoolExecutor(COLD_CLIENTS) as pool:
        cold = [
            pool.submit(fetch, place.port, f"/slow/{name}-{n}-{{}}.bin", 0)
            for n in range(COLD_CLIENTS)
        ]
        hot = fetch(place.port, "/hot.html", 0.005)
        p99 = statistics.quantiles(hot, n=100, method="inclusive")[98]
        print(
            f"{name:14} hot median {statistics.median(hot):7.2f} ms, p99 {p99:7.2f} ms;"
            f" {sum(len(c.result()) for c in cold) / SECONDS:5.0f} cold files/s",
            flush=True,
        )
        return p99


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--servers", default="phased,nginx-threads,h2o,lighttpd")
    parser.add_argument(
        "--lead", type=float, default=0, help="fail unless best peer's p99 / phased's reaches this"
    )
    args = parser.parse_args()
    servers.SERVERS["nginx-threads"] = lambda place: servers.nginx(place, extra="aio threads;")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        work.chmod(0o755)
        root = work / "www"
        root.mkdir()
        (root / "hot.html").write_bytes(b"h" * 1024)
        servers.make_certificate(work)
        with slow_mount(work, root / "slow", 20):
            p99 = {name: hot_p99(name, work, root) for name in args.servers.split(",")}
    ours = p99.pop("phased", None)
    if ours is None or not p99:
        return 0
    lead = min(p99.values()) / ours
    print(f"slow disk: hot p99 lead {lead:.1f}x")
    return int(lead < args.lead)


if __name__ == "__main__":
    sys.exit(main())
