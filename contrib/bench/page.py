#!/usr/bin/env python3
"""What browsers do to a real site: HTTP/2 over TLS, compression offered, the access log on.

Each visit is one page of a documentation tree with the styles, scripts and images that it names.
Peers run two ways: compressing as they are usually set up to, and serving files that were
compressed beforehand (gzip -9 and brotli -9), which is their best case. phased gets the plain
files and default settings. Prints server CPU and body bytes per request.
Needs what race.py needs, and python3-doc, brotli, lighttpd-mod-deflate and
libnginx-mod-http-brotli-static.
"""

import argparse
import contextlib
import random
import re
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from posixpath import dirname, join, normpath

import race
import servers
from servers import Place, Tuning

VISITS = 150
LOG = "{work}/logs/{port}"
NGINX_LOG = f"{LOG} combined buffer=64k"
MIME = "include /etc/nginx/mime.types;"
TYPES = "text/css text/javascript application/javascript image/svg+xml"
BROTLI = "load_module /usr/lib/nginx/modules/ngx_http_brotli_static_module.so;"
DEFLATE = f"""
server.modules += ("mod_deflate", "mod_accesslog")
accesslog.filename = "{LOG}"
deflate.cache-dir = "{{work}}/logs"
deflate.mimetypes = ("text/", "image/svg")
deflate.allowed-encodings = ("br", "gzip")"""


@dataclass(frozen=True)
class Contender:
    server: str
    tuning: Tuning
    precompressed: bool = False


CONTENDERS = {
    "phased": Contender("phased", Tuning(phased=f"access-log = {LOG}")),
    "nginx-gzip": Contender(
        "nginx", Tuning(nginx=f"{MIME} gzip on; gzip_types {TYPES};", nginx_log=NGINX_LOG)
    ),
    "h2o-compress": Contender("h2o", Tuning(h2o=f"compress: ON\naccess-log: {LOG}")),
    "lighttpd-deflate": Contender("lighttpd", Tuning(lighttpd=DEFLATE)),
    "nginx-static": Contender(
        "nginx",
        Tuning(
            nginx=f"{MIME} gzip_static on; brotli_static on;",
            nginx_log=NGINX_LOG,
            nginx_modules=BROTLI,
        ),
        precompressed=True,
    ),
    "h2o-static": Contender(
        "h2o", Tuning(h2o=f"file.send-compressed: ON\naccess-log: {LOG}"), precompressed=True
    ),
}


def visits(site: Path, seed: int) -> list[str]:
    pages = sorted(str(page.relative_to(site)) for page in site.rglob("*.html"))
    paths = []
    for page in random.Random(seed).sample(pages, min(VISITS, len(pages))):
        text = (site / page).read_text()
        named = re.findall(r'(?:href|src)="([^":?#]+\.(?:css|js|svg|png))[?"]', text)
        parts = {normpath(join(dirname(page), name)) for name in named}
        paths += [page, *sorted(part for part in parts if (site / part).is_file())]
    return paths


def copy_site(site: Path, paths: list[str], to: Path, compress: bool) -> Path:
    for path in set(paths):
        (to / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(site / path, to / path)
        if compress and not path.endswith(".png"):
            subprocess.run(["gzip", "-9k", to / path], check=True)
            subprocess.run(["brotli", "-9k", to / path], check=True)
    return to


def load(place: Place, paths: list[str], *options: str) -> tuple[int, int]:
    """Returns requests answered and body bytes."""
    urls = "".join(f"https://127.0.0.1:{place.tls_port}/{path}\n" for path in paths)
    h2load = ["h2load", "-m12", *options, "-i", servers.write(place.work / "urls", urls)]
    out = subprocess.run(
        [*servers.pinned(0), *h2load, "-H", "accept-encoding: gzip, deflate, br, zstd"],
        capture_output=True,
        text=True,
        timeout=30,
        check=False,
    ).stdout
    statuses = r"status codes: ([1-9]\d*) 2xx, 0 3xx, 0 4xx, 0 5xx"
    good = re.search(rf"{statuses}.*\((\d+)\) data", out, re.DOTALL)
    if not good:
        raise SystemExit(f"bad answers: {out[-400:]!r}")
    return int(good[1]), int(good[2])


def bytes_per_request(place: Place, paths: list[str]) -> float:
    """Over exactly one pass, so that every server is asked for the same files."""
    return load(place, paths, "-c1", f"-n{len(paths)}")[1] / len(paths)


def measure(site: Path, seed: int, rounds: int) -> tuple[race.Costs, dict[str, float]]:
    paths = visits(site, seed)
    costs: race.Costs = {name: [] for name in CONTENDERS}
    with race.workplace(seed) as (work, _), contextlib.ExitStack() as stack:
        roots = {made: copy_site(site, paths, work / str(made), made) for made in (False, True)}
        up = {
            name: stack.enter_context(
                servers.running(each.server, work, roots[each.precompressed], each.tuning)
            )
            for name, each in CONTENDERS.items()
        }
        for _, place in up.values():
            bytes_per_request(place, paths)
        for _ in range(rounds):
            for name, (pid, place) in up.items():
                before = servers.cpu_seconds(pid)
                count, _ = load(place, paths, "-c16", "-D1")
                costs[name].append((servers.cpu_seconds(pid) - before) / count * 1e6)
        sizes = {name: bytes_per_request(place, paths) for name, (_, place) in up.items()}
    return costs, sizes


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--site", type=Path, default=Path("/usr/share/doc/python3/html"))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--lead", type=float, default=0, help="least lead over the best peer of either kind"
    )
    parser.add_argument(
        "--bytes", type=float, default=float("inf"), help="most bytes, against the smallest peer's"
    )
    args = parser.parse_args()

    costs, sizes = measure(args.site, args.seed, args.rounds)
    for name, rounds in costs.items():
        print(
            f"page       {name:17} {statistics.median(rounds):8.2f} us CPU/request"
            f" {sizes[name]:8.0f} bytes/request"
        )
    peers = [name for name in costs if name != "phased"]
    lead, best = min((race.ratio(costs, name, "phased"), name) for name in peers)
    size = sizes["phased"] / min(sizes[name] for name in peers)
    print(f"page: lead {lead:.2f}x over {best}, {size:.2f}x the fewest bytes")
    return int(lead < args.lead or size > args.bytes)


if __name__ == "__main__":
    sys.exit(main())
