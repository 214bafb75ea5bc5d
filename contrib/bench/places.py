#!/usr/bin/env python3
"""Times phased beside nginx where servers really run: in sandboxes, on overlayfs, on cold disks.

Both get the same filter and the same mount. A lead is nginx's cost over phased's, with the better
of sendfile on and off. confine.py says what each sandbox is; for the unit's, the root is also
mounted read-only. Needs root, systemd-analyze, libseccomp and what slow_disk.py needs. Run it as
`unshare -m places.py`, so that its mounts end with it.
"""

import argparse
import contextlib
import http.client
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import race
import servers
import slow_disk
import width

Setting = Callable[[width.Bench], contextlib.AbstractContextManager[width.Bench]]

CONFINE = Path(__file__).with_name("confine.py")
CROWD, CROWD_DELAY_MS = 60, 400
LONE_FILES, LONE_DELAY_MS = 5, 20
ON_SLOW = ("phased", "nginx-copy")
THREADED = servers.Tuning(nginx="aio threads;")


@contextlib.contextmanager
def confined(kind: str, bench: width.Bench) -> Iterator[width.Bench]:
    def under_filter(command: Callable[[servers.Place], list[str]], p: servers.Place) -> list[str]:
        return [sys.executable, str(CONFINE), kind, *command(p)]

    commands = {name: partial(under_filter, each) for name, each in servers.SERVERS.items()}
    with mock.patch.dict(servers.SERVERS, commands):
        yield bench


@contextlib.contextmanager
def mounted(bench: width.Bench, *arguments: str) -> Iterator[width.Bench]:
    point = bench.work / "mounted"
    point.mkdir(exist_ok=True)
    subprocess.run(["mount", *arguments, point], check=True)
    try:
        yield replace(bench, root=point)
    finally:
        subprocess.run(["umount", "--lazy", point], check=True)


@contextlib.contextmanager
def as_unit(bench: width.Bench) -> Iterator[width.Bench]:
    shutil.chown(bench.work, "nobody")  # for nginx's pid file
    with mounted(bench, "--bind", "-r", str(bench.root)) as read_only, confined("unit", bench):
        yield read_only


def on_overlay(bench: width.Bench) -> contextlib.AbstractContextManager[width.Bench]:
    """The site is a lower layer, as in a container's image."""
    for name in ("upper", "scratch"):
        (bench.work / name).mkdir(exist_ok=True)
    layers = f"lowerdir={bench.root},upperdir={bench.work}/upper,workdir={bench.work}/scratch"
    return mounted(bench, "-t", "overlay", "-o", layers, "overlay")


def of_race(title: str) -> width.Feature:
    return width.Feature(width.CPU, partial(width.cpu_per_request, race.WORKLOADS[title]))


MISSES = width.FEATURES["big-tree"]
HUGE = width.FEATURES["4-gib"]
PLACES: dict[str, tuple[Setting, width.Feature]] = {
    "unit": (as_unit, of_race("site")),
    "no-io-uring": (partial(confined, "docker"), of_race("site")),
    "no-openat2": (partial(confined, "no-openat2"), of_race("site")),
    "overlay": (on_overlay, of_race("site")),
    "overlay-misses": (on_overlay, MISSES),
    "cold-pages": (contextlib.nullcontext, width.FEATURES["cold-pages"]),
    "4-gib": (contextlib.nullcontext, HUGE),
    "4-gib-sendfile": (
        contextlib.nullcontext,
        replace(HUGE, tuning=servers.Tuning(phased="sendfile = on")),
    ),
}


def time_in(title: str, bench: width.Bench) -> None:
    setting, feature = PLACES[title]
    feature.prepare(bench)  # first, since a layer may not change under its overlay
    with setting(bench) as placed:
        width.report(title, feature, placed)


def status_of(port: int, path: str) -> int:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=300)) as client:
        client.request("GET", path)
        response = client.getresponse()
        response.read()
        return response.status


@contextlib.contextmanager
def on_slow_mount(name: str, bench: width.Bench, delay_ms: int) -> Iterator[tuple[int, Path]]:
    """Gives the server's port, and the log of a mount of its own at /NAME."""
    with (
        slow_disk.slow_mount(bench.work, bench.root / name, delay_ms) as log,
        servers.running(name, bench.work, bench.root, THREADED) as (_, place),
    ):
        yield place.port, log


def count_round_trips(bench: width.Bench) -> None:
    """For one new file at a time. A close is left out: no client waits for it."""
    for name in ON_SLOW:
        with on_slow_mount(name, bench, LONE_DELAY_MS) as (port, log):
            status_of(port, f"/{name}/first.css")
            for kind, suffix in {"16 KiB": "bin", "16 KiB of text": "css", "1 MiB": "iso"}.items():
                log.write_text("")
                start = time.monotonic()
                if any(status_of(port, f"/{name}/{n}.{suffix}") != 200 for n in range(LONE_FILES)):
                    raise SystemExit(f"{name} failed on the slow mount")
                took = (time.monotonic() - start) / LONE_FILES * 1e3
                trips = [line for line in log.read_text().splitlines() if "close " not in line]
                print(
                    f"{'slow-mount':18} {kind:15} {name:10} {len(trips) / LONE_FILES:5.1f} round"
                    f" trips of {LONE_DELAY_MS} ms, {took:.0f} ms a file",
                    flush=True,
                )


def time_crowd(name: str, port: int) -> str:
    start = time.monotonic()
    paths = [f"/{name}/{n}.css" for n in range(CROWD)]
    with ThreadPoolExecutor(CROWD) as pool:
        failed = sum(status != 200 for status in pool.map(partial(status_of, port), paths))
    return f"{name:10} {failed} of {CROWD} failed, in {time.monotonic() - start:.1f} s"


def count_refusals(bench: width.Bench) -> None:
    """Many clients at once, each for a new text file. The servers mostly wait, so they overlap."""
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(on_slow_mount(n, bench, CROWD_DELAY_MS))[0] for n in ON_SLOW]
        for line in stack.enter_context(ThreadPoolExecutor()).map(time_crowd, ON_SLOW, ports):
            print(f"{'slow-mount-60':18} {f'{CROWD_DELAY_MS} ms a trip':15} {line}", flush=True)


def main() -> None:
    rows: dict[str, Callable[[width.Bench], None]] = {t: partial(time_in, t) for t in PLACES}
    rows |= {"slow-mount": count_round_trips, "slow-mount-60": count_refusals}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", help=f"of: {' '.join(rows)} (default: all)")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1, help="chooses the files and their order")
    args = parser.parse_args()
    with race.workplace(args.seed) as (work, root):
        for title in args.rows or rows:
            rows[title](width.Bench(work, root, args.seed, args.rounds, args.seconds))


if __name__ == "__main__":
    main()
