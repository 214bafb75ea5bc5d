#!/usr/bin/env python3
"""Runs features at a usual size and at ten times that, to see how time and memory grow.

Each line gives the CPU time from the exec to the first answer, the CPU time for each request or
name, and the most private memory that the daemon held. Set PHASED to the daemon's path.
"""

import argparse
import base64
import contextlib
import hashlib
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import race
import servers
import width

FACTOR = 10


@dataclass(frozen=True)
class Job:
    config: str
    measure: Callable[[width.Server], float]


def spread(bench: width.Bench, count: int, request: str) -> Callable[[width.Server], float]:
    """Microseconds for each of `count` different requests, once all have been seen."""
    width.write_spread(bench, "spread.lua", count, request)
    once = partial(width.under_wrk("/", "-c64", "-s", "spread.lua"), bench, "phased")
    return lambda server: [once(server), once(server)][-1]


def deploy(bench: width.Bench, count: int) -> Job:
    width.make_pages(bench)
    copies = count // width.PAGES
    for n in range(copies):
        shutil.copytree(bench.root / "pages", bench.root / f"deploy-{count}/{n}")
    paths = sorted((bench.root / f"deploy-{count}").glob("*/*/*"))
    return Job("", lambda server: width.fetch_each(paths, bench, server, "-H", width.COMPRESSED))


def listing(bench: width.Bench, count: int) -> Job:
    width.make_names(count, bench)

    def measure(server: width.Server) -> float:
        pid, place = server
        before = servers.cpu_seconds(pid)
        if width.get(place.port, f"/names-{count}/").status != 200:
            raise SystemExit("no listing")
        return (servers.cpu_seconds(pid) - before) / count * 1e6

    return Job("listing = on", measure)


def redirects(bench: width.Bench, count: int) -> Job:
    rules = "".join(f"redirect = /old/{n}/* /new/{n}/*\n" for n in range(count))
    return Job(rules, spread(bench, count, 'wrk.format(nil, "/old/" .. n .. "/page")'))


def hosts(bench: width.Bench, count: int) -> Job:
    sites = "".join(f"[site h{n}.example]\nroot = {{root}}\n" for n in range(count))
    request = 'wrk.format(nil, "/1k.html", {Host = "h" .. n .. ".example"})'
    return Job(sites, spread(bench, count, request))


def users(bench: width.Bench, count: int) -> Job:
    """SHA-1 passwords, so that the figure is phased's and not the hash's."""
    digest = base64.b64encode(hashlib.sha1(b"password").digest()).decode()
    (bench.work / "users").write_text("".join(f"u{n}:{{SHA}}{digest}\n" for n in range(count)))
    logins = (base64.b64encode(f"u{n}:password".encode()).decode() for n in range(count))
    (bench.work / "logins").write_text("".join(f"Basic {login}\n" for login in logins))
    request = 'wrk.format(nil, "/1k.html", {Authorization = logins:read()})'
    measure = spread(bench, count, request)
    script = bench.work / "spread.lua"
    script.write_text(f'logins = io.open("logins")\n{script.read_text()}')
    return Job("auth-file = {work}/users", measure)


FEATURES = {
    "deploy": (deploy, 10_000, "file"),
    "listing": (listing, 10_000, "name"),
    "redirects": (redirects, 1000, "request"),
    "hosts": (hosts, 1000, "request"),
    "users": (users, 1000, "request"),
}


@contextlib.contextmanager
def sampling_memory(pid: int) -> Iterator[list[int]]:
    samples: list[int] = []
    done = False

    def sample() -> None:
        while not done:
            samples.append(servers.private_bytes(pid))
            time.sleep(0.005)

    with ThreadPoolExecutor(1) as pool:
        sampler = pool.submit(sample)
        try:
            yield samples
        finally:
            done = True
        sampler.result()


def report(title: str, count: int, bench: width.Bench) -> None:
    prepare, _, unit = FEATURES[title]
    job = prepare(bench, count)
    tuning = servers.Tuning(phased=job.config)
    with servers.running("phased", bench.work, bench.root, tuning) as server:
        pid, place = server
        width.get(place.port, "/1k.html")
        start = servers.cpu_seconds(pid)
        with sampling_memory(pid) as samples:
            cost = job.measure(server)
    print(
        f"{title:10} {count:7}  start {start * 1e3:6.1f} ms  {cost:7.2f} us CPU/{unit:8}"
        f" {max(samples) / 2**20:6.1f} MiB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", help=f"of: {' '.join(FEATURES)} (default: all)")
    parser.add_argument("--seed", type=int, default=1, help="chooses the files and their order")
    args = parser.parse_args()
    with race.workplace(args.seed) as (work, root):
        bench = width.Bench(work, root, args.seed, rounds=1, seconds=1)
        for title in args.features or FEATURES:
            usual = FEATURES[title][1]
            for count in (usual, FACTOR * usual):
                report(title, count, bench)


if __name__ == "__main__":
    main()
