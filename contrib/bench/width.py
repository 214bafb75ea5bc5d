#!/usr/bin/env python3
"""Times the features that race.py leaves out, on phased and on nginx, in one run.

Each line gives both costs and the lead: nginx's cost over phased's. Where nginx can be tuned
either way (sendfile on or off), its better figure counts. Set PHASED to the daemon's path.
"""

import argparse
import base64
import contextlib
import gzip
import http.client
import itertools
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import race
import servers

NAMES = ("phased", "nginx", "nginx-copy")
TREE_BYTES = 640 << 20  # ten times the default cache
HOSTS = REDIRECTS = 1000
PAGES = 10_000
COMPRESSED = "Accept-Encoding: gzip, deflate, br, zstd"
LOGIN = "Authorization: Basic " + base64.b64encode(b"user:password").decode()

# Sends `count` different requests in a seeded random order.
SPREAD_LUA = """
init = function()
  math.randomseed(%(seed)d)
  all, at = {}, 0
  for n = 0, %(count)d - 1 do
    local other = math.random(n + 1)
    all[n + 1] = all[other]
    all[other] = %(request)s
  end
end
request = function() at = at %% #all + 1 return all[at] end
"""


@dataclass(frozen=True)
class Bench:
    work: Path
    root: Path
    seed: int
    rounds: int
    seconds: int


Server = tuple[int, servers.Place]
Measure = Callable[[Bench, str, Server], float]


@dataclass(frozen=True)
class Feature:
    unit: str
    measure: Measure
    tuning: servers.Tuning = servers.UNTUNED
    prepare: Callable[[Bench], object] = lambda _: None
    names: tuple[str, ...] = NAMES
    restarts: bool = False  # a new server for every round


def write_spread(bench: Bench, name: str, count: int, request: str) -> None:
    values = {"seed": bench.seed, "count": count, "request": request}
    (bench.work / name).write_text(SPREAD_LUA % values)


def make_tree(name: str, count: int, size: int, bench: Bench) -> None:
    rng = random.Random(bench.seed)
    for n in range(count):
        path = bench.root / f"{name}/{n % 400}/{n}.bin"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(rng.randbytes(size))
    os.sync()
    target = f'wrk.format(nil, "/{name}/" .. n % 400 .. "/" .. n .. ".bin")'
    write_spread(bench, f"{name}.lua", count, target)


def make_missing(bench: Bench) -> None:
    write_spread(bench, "missing.lua", 50_000, 'wrk.format(nil, "/site/7/absent-" .. n)')


def make_hosts(bench: Bench) -> None:
    request = 'wrk.format(nil, "/1k.html", {Host = "h" .. n .. ".example"})'
    write_spread(bench, "hosts.lua", HOSTS, request)


def make_compressed(bench: Bench) -> None:
    text = random.Random(bench.seed).randbytes(3000).hex().encode()
    (bench.root / "app.js").write_bytes(text)
    (bench.root / "app.js.gz").write_bytes(gzip.compress(text))


def make_redirects(bench: Bench) -> None:
    write_spread(bench, "redirects.lua", REDIRECTS, 'wrk.format(nil, "/old/" .. n .. "/page")')


def make_passwords(bench: Bench) -> None:
    command = ["htpasswd", "-cbB", str(bench.work / "passwords"), "user", "password"]
    subprocess.run(command, check=True, capture_output=True)


def make_names(count: int, bench: Bench) -> None:
    (bench.root / f"names-{count}").mkdir()
    for n in range(count):
        (bench.root / f"names-{count}/release-{n}.tar.gz").touch()


def make_pages(bench: Bench) -> None:
    """Pages of 20 KB, whose words recur as those of real text do."""
    if (bench.root / "pages").exists():
        return
    rng = random.Random(bench.seed)
    words = [rng.randbytes(rng.randint(1, 5)).hex() for _ in range(2000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for n in range(PAGES):
        path = bench.root / f"pages/{n % 400}/{n}.html"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(" ".join(rng.choices(words, cum_weights=weights, k=3000)))
    os.sync()
    target = 'wrk.format(nil, "/pages/" .. n % 400 .. "/" .. n .. ".html")'
    write_spread(bench, "pages.lua", PAGES, target)


def make_huge(bench: Bench) -> None:
    with (bench.root / "4g.bin").open("wb") as file:
        file.truncate(4 << 30)


def get(port: int, path: str, **headers: str) -> http.client.HTTPResponse:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20)) as client:
        client.request("GET", path, headers=headers)
        response = client.getresponse()
        response.read()
        return response


def cpu_per_request(workload: race.Workload, bench: Bench, _: str, server: Server) -> float:
    pid, place = server
    before = servers.cpu_seconds(pid)
    count = race.load(workload, place, bench.seconds, 0)
    return (servers.cpu_seconds(pid) - before) / count * 1e6


def under_wrk(path: str, *options: str, expects_errors: bool = False) -> Measure:
    return partial(cpu_per_request, race.Workload(path, options, expects_errors=expects_errors))


def not_modified(bench: Bench, name: str, server: Server) -> float:
    etag = get(server[1].port, "/1k.html").headers["ETag"]
    if get(server[1].port, "/1k.html", **{"If-None-Match": etag}).status != 304:
        raise SystemExit(f"{name} gave no 304")
    return under_wrk("/1k.html", "-c256", "-H", f"If-None-Match: {etag}")(bench, name, server)


def fetch_each(paths: list[Path], bench: Bench, server: Server, *options: str) -> float:
    """CPU per file, when each is asked for once, 32 at a time."""
    pid, place = server
    random.Random(bench.seed).shuffle(paths)
    urls = (f'url="http://127.0.0.1:{place.port}/{p.relative_to(bench.root)}"\n' for p in paths)
    before = servers.cpu_seconds(pid)
    curl = ["curl", "--fail", "--fail-early", "--no-progress-meter", "-Z", "--parallel-max", "32"]
    subprocess.run(
        [*curl, *options, "-K", "-"],
        input="".join(urls).encode(),
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return (servers.cpu_seconds(pid) - before) / len(paths) * 1e6


def cold_pages(bench: Bench, _: str, server: Server) -> float:
    """Each of the site's files once, after its pages were dropped."""
    paths = sorted((bench.root / "site").glob("*/*.bin"))
    os.sync()
    for path in paths:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return fetch_each(paths, bench, server)


def first_visits(bench: Bench, _: str, server: Server) -> float:
    return fetch_each(sorted((bench.root / "pages").glob("*/*")), bench, server, "-H", COMPRESSED)


def long_listing(bench: Bench, name: str, server: Server) -> float:
    pid, place = server
    (bench.root / f"names-100000/new-{time.time_ns()}").touch()  # so that no cache has it
    time.sleep(0.1)
    before = servers.cpu_seconds(pid)
    if get(place.port, "/names-100000/").status != 200:
        raise SystemExit(f"{name} gave no listing")
    return (servers.cpu_seconds(pid) - before) * 1e3


def warm(paths: Iterable[Path]) -> None:
    """Otherwise the first server would pay for pages that the kernel has since dropped."""
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass


def over_tree(tree: str, connections: int, bench: Bench, name: str, server: Server) -> float:
    warm((bench.root / tree).glob("*/*"))
    return under_wrk("/", f"-c{connections}", "-s", f"{tree}.lua")(bench, name, server)


def tree_feature(tree: str, file_bytes: int, connections: int) -> Feature:
    prepare = partial(make_tree, tree, TREE_BYTES // file_bytes, file_bytes)
    return Feature(CPU, partial(over_tree, tree, connections), prepare=prepare)


def huge_download(bench: Bench, _: str, server: Server) -> float:
    pid, place = server
    warm([bench.root / "4g.bin"])
    before = servers.cpu_seconds(pid)
    url = f"http://127.0.0.1:{place.port}/4g.bin"
    subprocess.run([*servers.pinned(0), "curl", "-fsS", "-o", os.devnull, url], check=True)
    return (servers.cpu_seconds(pid) - before) * 1e3


def latency(percentile: int, place: servers.Place, seconds: int, connections: int) -> float:
    """Microseconds, from a wrk that has the other core."""
    url = f"http://127.0.0.1:{place.port}/1k.html"
    wrk = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--latency", url]
    return race.percentiles(subprocess.check_output([*servers.pinned(1), *wrk], text=True))[
        percentile
    ]


def lone_latency(bench: Bench, _: str, server: Server) -> float:
    return latency(50, server[1], bench.seconds, 1)


def p99_beside(workload: race.Workload, bench: Bench, _: str, server: Server) -> float:
    command = race.command(workload, server[1], bench.seconds + 1, 1)
    with subprocess.Popen(command, cwd=bench.work, stdout=subprocess.DEVNULL):
        time.sleep(0.5)
        return latency(99, server[1], bench.seconds, 4)


def admin_time(path: str, bench: Bench, _: str, server: Server) -> float:
    race.load(race.WORKLOADS["small"], server[1], bench.seconds, 1)
    start = time.perf_counter()
    if get(server[1].admin_port, path).status != 200:
        raise SystemExit(f"{path} failed")
    return (time.perf_counter() - start) * 1e3


def until_served(place: servers.Place, holds: Callable[[http.client.HTTPResponse], bool]) -> None:
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if holds(get(place.port, "/1k.html")):
                return
        time.sleep(0.0005)
    raise SystemExit("the server never gave the expected answer")


def start_up(_: Bench, name: str, server: Server) -> float:
    """Until a second copy has served its first request."""
    port, tls_port, admin_port = servers.free_ports(3)
    place = replace(server[1], port=port, tls_port=tls_port, admin_port=admin_port)
    command = servers.SERVERS[name](place)
    start = time.perf_counter()
    with servers.started(name, command, place):
        until_served(place, lambda response: response.status == 200)
        return (time.perf_counter() - start) * 1e3


def reload_time(_: Bench, name: str, server: Server) -> float:
    """From SIGHUP until a response carries a header from the new config."""
    pid, place = server
    mark = str(time.time_ns())
    tuning = servers.Tuning(phased=f"header = X-Mark: {mark}", nginx=f"add_header X-Mark {mark};")
    servers.SERVERS[name](replace(place, tuning=tuning))
    start = time.perf_counter()
    os.kill(pid, signal.SIGHUP)
    until_served(place, lambda response: response.getheader("X-Mark") == mark)
    return (time.perf_counter() - start) * 1e3


CPU = "us CPU/request"
LOGGED = servers.Tuning(
    phased="access-log = {work}/logs/phased", nginx_log="{work}/logs/nginx combined buffer=64k"
)
MANY_HOSTS = servers.Tuning(
    phased="".join(f"[site h{n}.example]\nroot = {{root}}\n" for n in range(HOSTS)),
    nginx="server_names_hash_max_size 8192;"
    + "".join(
        f"server {{{{ listen 127.0.0.1:{{port}}; server_name h{n}.example; root {{root}}; }}}}"
        for n in range(HOSTS)
    ),
)
MANY_REDIRECTS = servers.Tuning(
    phased="".join(f"redirect = /old/{n}/* /new/{n}/*\n" for n in range(REDIRECTS)),
    nginx_server="".join(
        f"location /old/{n}/ {{{{ rewrite ^/old/{n}/(.*) /new/{n}/$1 permanent; }}}}"
        for n in range(REDIRECTS)
    ),
)
CLOSED = servers.Tuning(
    phased="auth-file = {work}/passwords",
    nginx_server="auth_basic site; auth_basic_user_file {work}/passwords;",
)
LISTED = servers.Tuning(phased="listing = on", nginx_server="autoindex on;")
GZIP = servers.Tuning(nginx="gzip on;")
CRAWLER = race.Workload("/", ("-c8", "-s", "pages.lua", "-H", COMPRESSED))
SIXTY_FOUR = servers.Tuning(workers=64)
SMALL = under_wrk("/1k.html", "-c256")

FEATURES = {
    "304": Feature(CPU, not_modified),
    "range": Feature(CPU, under_wrk("/1m.bin", "-c256", "-H", "Range: bytes=500000-504095")),
    "404": Feature(
        CPU, under_wrk("/", "-c256", "-s", "missing.lua", expects_errors=True), prepare=make_missing
    ),
    "precompressed": Feature(
        CPU,
        under_wrk("/app.js", "-c256", "-H", COMPRESSED),
        servers.Tuning(nginx="gzip_static on; gzip_vary on;"),
        make_compressed,
    ),
    "access-log": Feature(CPU, SMALL, LOGGED),
    "big-tree": tree_feature("tree", 8 << 10, 256),
    "big-files": tree_feature("files", 1 << 20, 16),
    "cold-pages": Feature(CPU, cold_pages, restarts=True),
    "4-gib": Feature("ms CPU", huge_download, prepare=make_huge),
    "10000-active": Feature(CPU, under_wrk("/1k.html", "-c10000", "-d4s", "--timeout", "10s")),
    "one-connection": Feature("us median", lone_latency),
    "two-workers": Feature(CPU, SMALL, servers.Tuning(workers=2)),
    "1000-hosts": Feature(CPU, under_wrk("/", "-c256", "-s", "hosts.lua"), MANY_HOSTS, make_hosts),
    "1000-redirects": Feature(
        CPU, under_wrk("/", "-c256", "-s", "redirects.lua"), MANY_REDIRECTS, make_redirects
    ),
    "passwords": Feature(CPU, under_wrk("/1k.html", "-c64", "-H", LOGIN), CLOSED, make_passwords),
    "listing-10": Feature(CPU, under_wrk("/names-10/", "-c64"), LISTED, partial(make_names, 10)),
    "listing-100000": Feature("ms CPU", long_listing, LISTED, partial(make_names, 100_000)),
    "first-visits": Feature(CPU, first_visits, GZIP, make_pages, restarts=True),
    "metrics-64": Feature("ms", partial(admin_time, "/metrics"), SIXTY_FOUR, names=("phased",)),
    "trace-64": Feature("ms", partial(admin_time, "/trace"), SIXTY_FOUR, names=("phased",)),
    "start-up": Feature("ms", start_up),
    "reload": Feature("ms", reload_time),
    "beside-large": Feature("us p99", partial(p99_beside, race.WORKLOADS["large"])),
    "beside-handshakes": Feature("us p99", partial(p99_beside, race.WORKLOADS["tls-churn"])),
    "beside-crawler": Feature(
        "us p99", partial(p99_beside, CRAWLER), GZIP, make_pages, restarts=True
    ),
}


def rounds_of(feature: Feature, bench: Bench) -> Iterator[dict[str, float]]:
    """A warm-up, and then the rounds that count."""

    def start(stack: contextlib.ExitStack) -> dict[str, Server]:
        run = partial(servers.running, work=bench.work, root=bench.root, tuning=feature.tuning)
        return {name: stack.enter_context(run(name)) for name in feature.names}

    with contextlib.ExitStack() as stack:
        up = start(stack)
        for _ in range(bench.rounds + 1):
            yield {name: feature.measure(bench, name, server) for name, server in up.items()}
            if feature.restarts:
                stack.close()
                up = start(stack)


def report(title: str, feature: Feature, bench: Bench) -> float:
    """Times a feature that has been prepared, and returns its lead."""
    rounds = list(rounds_of(feature, bench))[1:]
    costs = {name: [one[name] for one in rounds] for name in feature.names}
    line = f"{title:18} {feature.unit:15} phased {statistics.median(costs['phased']):9.2f}"
    lead = float("inf")
    if len(costs) > 1:
        lead, best = min((race.ratio(costs, name, "phased"), name) for name in feature.names[1:])
        line += f"  {best:10} {statistics.median(costs[best]):9.2f}  lead {lead:.2f}x"
    print(line, flush=True)
    return lead


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", help=f"of: {' '.join(FEATURES)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1, help="chooses the files and their order")
    parser.add_argument("--lead", type=float, default=0, help="fail unless each lead reaches this")
    args = parser.parse_args()
    with race.workplace(args.seed) as (work, root):
        bench = Bench(work, root, args.seed, args.rounds, args.seconds)
        leads = []
        for title in args.features or FEATURES:
            FEATURES[title].prepare(bench)
            leads.append(report(title, FEATURES[title], bench))
    return int(min(leads) < args.lead)


if __name__ == "__main__":
    sys.exit(main())
