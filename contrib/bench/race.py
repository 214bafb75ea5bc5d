#!/usr/bin/env python3
"""Races phased against nginx, h2o and lighttpd on the same work, in one run.

One core of wrk cannot saturate one core of a fast server, so requests per second say
little. The figure that ranks servers is server CPU time per request, with the generator
on the server's core, so that the server always finds a full batch of work, as it does
at saturation. --split gives the generator its own core, for requests per second.
Servers alternate; a ratio is the median of the rounds' ratios.
Set PHASED to the daemon's path, and PHASED_OTHER to time a second build beside it. Needs
wrk, nghttp2-client, nginx, h2o, lighttpd and lighttpd-mod-openssl.
"""

import argparse
import contextlib
import os
import random
import re
import resource
import socket
import ssl
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import chart
import servers

Costs = dict[str, list[float]]

SITE_FILES = 5000
MEDIA_FILES = 640  # of 1 MiB: ten times the default cache
IDLE_CONNECTIONS = {"idle": 9000, "tls-idle": 4000}

PIPELINE_LUA = """
init = function() batch = string.rep(wrk.format(), 16) end
request = function() return batch end
"""
# Zipf-like popularity, with the headers that a browser sends.
SITE_LUA = """
init = function()
  math.randomseed(%d)
  wrk.headers["User-Agent"] =
    "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
  wrk.headers["Accept"] = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
  wrk.headers["Accept-Language"] = "en-US,en;q=0.5"
  wrk.headers["Accept-Encoding"] = "gzip, deflate, br, zstd"
  all, at = {}, 0
  for i = 1, 65536 do
    local n = math.floor(%d ^ math.random()) - 1
    all[i] = wrk.format(nil, "/site/" .. n %% 50 .. "/" .. n .. ".bin")
  end
end
request = function() at = at %% 65536 + 1 return all[at] end
"""
MEDIA_LUA = """
request = function() return wrk.format(nil, "/media/" .. math.random(0, %d) .. ".bin") end
"""


@dataclass(frozen=True)
class Workload:
    path: str
    options: tuple[str, ...]
    tls: bool = False
    has_floor: bool = False
    client: str = "wrk"
    expects_errors: bool = False


WORKLOADS = {
    "small": Workload("/1k.html", ("-c256",), has_floor=True),
    "pipelined": Workload("/1k.html", ("-c64", "-s", "pipeline.lua"), has_floor=True),
    "churn": Workload("/1k.html", ("-c64", "-H", "Connection: close"), has_floor=True),
    "site": Workload("/", ("-c256", "-s", "site.lua")),
    "large": Workload("/1m.bin", ("-c16",)),
    "media": Workload("/", ("-c16", "-s", "media.lua")),
    "tls-small": Workload("/1k.html", ("-c128",), tls=True),
    "tls-large": Workload("/1m.bin", ("-c16",), tls=True),
    "tls-media": Workload("/", ("-c16", "-s", "media.lua"), tls=True),
    "tls-churn": Workload("/1k.html", ("-c32", "-H", "Connection: close"), tls=True),
    "h2": Workload("/1k.html", ("-c16", "-m32"), tls=True, client="h2load"),
    "h2-large": Workload("/1m.bin", ("-c8", "-m2"), tls=True, client="h2load"),
}


def make_files(work: Path, seed: int) -> Path:
    """Random bytes, so that no server can gain by compressing."""
    rng, root = random.Random(seed), work / "www"
    sizes = {"1k.html": 1024, "1m.bin": 1 << 20}
    for n in range(SITE_FILES):
        sizes[f"site/{n % 50}/{n}.bin"] = min(int(rng.lognormvariate(8.3, 1.0)), 128 << 10)
    for name, size in sizes.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(rng.randbytes(size))
    (work / "pipeline.lua").write_text(PIPELINE_LUA)
    (work / "site.lua").write_text(SITE_LUA % (seed, SITE_FILES))
    return root


def make_media(work: Path, root: Path) -> None:
    if (root / "media").exists():
        return
    (root / "media").mkdir()
    for n in range(MEDIA_FILES):
        (root / f"media/{n}.bin").write_bytes(os.urandom(1 << 20))
    (work / "media.lua").write_text(MEDIA_LUA % (MEDIA_FILES - 1))
    os.sync()  # or the write-back would compete with the first rounds


@contextlib.contextmanager
def workplace(seed: int) -> Iterator[tuple[Path, Path]]:
    """A scratch folder with a certificate, and the root within it."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        work.chmod(0o755)  # the servers drop root
        servers.make_certificate(work)
        (work / "logs").mkdir()
        (work / "logs").chmod(0o777)
        yield work, make_files(work, seed)


def command(workload: Workload, place: servers.Place, seconds: int, cpu: int) -> list[str]:
    base = (
        f"https://127.0.0.1:{place.tls_port}" if workload.tls else f"http://127.0.0.1:{place.port}"
    )
    timing = [f"-d{seconds}s", "--latency"] if workload.client == "wrk" else [f"-D{seconds}"]
    return [
        *servers.pinned(cpu),
        workload.client,
        "-t1",
        *timing,
        *workload.options,
        base + workload.path,
    ]


def generate(workload: Workload, place: servers.Place, seconds: int, cpu: int) -> str:
    """Runs the load generator and returns its report."""
    return subprocess.run(
        command(workload, place, seconds, cpu),
        cwd=place.work,
        capture_output=True,
        text=True,
        timeout=seconds + 20,
        check=False,
    ).stdout


def answers(workload: Workload, out: str) -> int:
    answered = re.search(r"(\d+) requests in|status codes: (\d+) 2xx, 0 3xx, 0 4xx, 0 5xx", out)
    wrong = ("Non-2xx" in out) != workload.expects_errors or (
        workload.client == "h2load" and "protocol: h2" not in out
    )
    count = int(answered[1] or answered[2]) if answered else 0
    if wrong or not count:
        raise SystemExit(f"bad answers on {workload.path}: {out[-400:]!r}")
    return count


def load(workload: Workload, place: servers.Place, seconds: int, cpu: int) -> int:
    """Runs the load generator and returns the number of requests answered."""
    return answers(workload, generate(workload, place, seconds, cpu))


def percentiles(out: str) -> dict[int, float]:
    """wrk's latency percentiles, in microseconds."""
    units = {"us": 1, "ms": 1e3, "s": 1e6}
    found = re.findall(r"^ +(\d+)% +([\d.]+)(us|ms|s) *$", out, re.MULTILINE)
    return {int(rank): float(value) * units[unit] for rank, value, unit in found}


def describe_split(workload: Workload, reports: list[str], seconds: int) -> str:
    rate = statistics.mean(answers(workload, out) for out in reports) / seconds
    text = f" {rate:9.0f} requests/s"
    for rank in (50, 99) if workload.client == "wrk" else ():
        text += (
            f", p{rank} {statistics.median(percentiles(out)[rank] for out in reports) / 1e3:.2f} ms"
        )
    return text


def cpu_costs(
    title: str, names: list[str], args: argparse.Namespace, work: Path, root: Path
) -> Costs:
    """Microseconds of server CPU per request, one figure a round, after a warm-up."""
    workload, cpu = WORKLOADS[title], int(args.split)
    if "media.lua" in workload.options:
        make_media(work, root)
    costs: Costs = {name: [] for name in names if name != "floor" or workload.has_floor}
    reports: dict[str, list[str]] = {name: [] for name in costs}
    with contextlib.ExitStack() as stack:
        up = {name: stack.enter_context(servers.running(name, work, root)) for name in costs}
        for _, place in up.values():
            load(workload, place, 1, cpu)
        for _ in range(args.rounds):
            for name, (pid, place) in up.items():
                before = servers.cpu_seconds(pid)
                reports[name].append(generate(workload, place, args.seconds, cpu))
                spent = servers.cpu_seconds(pid) - before
                count = answers(workload, reports[name][-1])
                if spent < 0.05 * args.seconds:
                    raise SystemExit(
                        f"{name} stalled on {title}: {count} answers, {spent:.2f} s of CPU"
                    )
                costs[name].append(spent / count * 1e6)
    for name, rounds in costs.items():
        rate = describe_split(workload, reports[name], args.seconds) if args.split else ""
        print(
            f"{title:10} {name:11} {statistics.median(rounds):9.2f} us CPU/request"
            f" ({min(rounds):.2f}-{max(rounds):.2f}){rate}",
            flush=True,
        )
    return costs


def memory_costs(title: str, names: list[str], work: Path, root: Path) -> Costs:
    """Private memory of the whole server per idle keep-alive connection."""
    costs: Costs = {}
    tls = ssl.create_default_context(cafile=work / "cert.pem") if title == "tls-idle" else None
    for name in (name for name in names if name != "floor"):
        with servers.running(name, work, root) as (pid, place), contextlib.ExitStack() as stack:
            address = ("127.0.0.1", place.tls_port if tls else place.port)
            for _ in range(IDLE_CONNECTIONS[title]):
                client = socket.create_connection(address, 10)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if tls:
                    client = tls.wrap_socket(client, server_hostname="localhost")
                stack.enter_context(client)
                client.sendall(b"HEAD /1k.html HTTP/1.1\r\nHost: localhost\r\n\r\n")
                if not client.recv(4096).startswith(b"HTTP/1.1 200"):
                    raise SystemExit(f"{name}: bad answer while holding idle connections")
            costs[name] = [servers.private_bytes(pid) / IDLE_CONNECTIONS[title]]
        print(f"{title:10} {name:11} {costs[name][0]:9.0f} bytes/connection", flush=True)
    return costs


def ratio(costs: Costs, over: str, under: str) -> float:
    return statistics.median(a / b for a, b in zip(costs[over], costs[under], strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    titles = [*WORKLOADS, *IDLE_CONNECTIONS]
    contenders = [
        name for name in servers.SERVERS if name != "other" or "PHASED_OTHER" in os.environ
    ]
    parser.add_argument("workloads", nargs="*", help=f"of: {' '.join(titles)} (default: all)")
    parser.add_argument("--servers", default=",".join(contenders))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=1)
    parser.add_argument("--split", action="store_true")
    parser.add_argument(
        "--seed", type=int, default=1, help="chooses the site's files and their popularity"
    )
    parser.add_argument(
        "--lead", type=float, help="fail unless best peer's cost / phased's reaches this"
    )
    parser.add_argument(
        "--floor", type=float, help="fail unless phased's cost / the floor's is at most this"
    )
    parser.add_argument("--chart", type=Path, help="draw the leads in this SVG file")
    args = parser.parse_args()

    short = False
    leads = {}
    with workplace(args.seed) as (work, root):
        for title in args.workloads or titles:
            names = args.servers.split(",")
            costs = (
                memory_costs(title, names, work, root)
                if title in IDLE_CONNECTIONS
                else cpu_costs(title, names, args, work, root)
            )
            if "phased" in costs and "other" in costs:
                print(f"{title}: cost {ratio(costs, 'phased', 'other'):.2f}x the other build's")
            peers = [name for name in servers.PEERS if name in costs]
            if "phased" not in costs or not peers:
                continue
            lead, best = min((ratio(costs, name, "phased"), name) for name in peers)
            leads[title] = lead
            short |= args.lead is not None and lead < args.lead
            verdict = f"{title}: lead {lead:.2f}x over {best}"
            if "floor" in costs:
                over = ratio(costs, "phased", "floor")
                short |= args.floor is not None and over > args.floor
                verdict += f", cost {over:.2f}x the floor"
            print(verdict, flush=True)
    leads.pop("pipelined", None)  # browsers do not pipeline, and it would dominate the mean
    if len(leads) > 1:
        mean = statistics.geometric_mean(leads.values())
        print(f"geometric mean of {len(leads)} leads, without pipelined: {mean:.2f}x")
    if args.chart:
        args.chart.write_text(chart.draw(leads))
    return int(short)


if __name__ == "__main__":
    sys.exit(main())
