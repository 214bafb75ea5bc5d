#!/usr/bin/env python3
"""The share of phased's CPU that goes to measuring, from a profile of one of race.py's workloads.

Metrics cannot be turned off, so this counts samples instead of comparing two runs. Needs perf,
the right to profile the kernel, and a daemon with debug information, named by PHASED.
"""

import argparse
import re
import subprocess
from pathlib import Path

import race
import servers

METER_FILES = r"(?:meter|recorder|stall|timing|review|slow\w*)\.[ch]|figures\.h|clock\.h"
# What asking for an arrival time adds to a receive: the stamp, and recvmsg in place of recv.
ARRIVAL_TIME_CALLS = r"tcp_recv_timestamp|io_recvmsg_prep|ktime_get_with_offset"


def share(profile: Path, names: str, *options: str) -> float:
    report = ["perf", "report", "-i", str(profile), "--stdio", "-g", "none", *options]
    text = subprocess.check_output(report, text=True, stderr=subprocess.DEVNULL)
    rows = re.findall(rf"^ +([\d.]+)%.* (?:{names})(?: |$)", text, re.MULTILINE)
    if not rows:
        raise SystemExit(f"the profile has no sample in {names}")
    return sum(map(float, rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="small", choices=race.WORKLOADS)
    parser.add_argument("--seconds", type=int, default=8)
    args = parser.parse_args()
    with race.workplace(1) as (work, root), servers.running("phased", work, root) as (pid, place):
        profile = work / "perf.data"
        record = ["perf", "record", "-qg", "-F4000", "-o", str(profile), "-p", str(pid)]
        with subprocess.Popen([*record, "--", "sleep", str(args.seconds)]):
            race.load(race.WORKLOADS[args.workload], place, args.seconds, 0)
        own = ("--no-children", "--percentage", "absolute")
        shares = {
            "meter and histograms": share(
                profile, METER_FILES, *own, "--dsos", "phased", "--sort", "srcfile"
            ),
            "clock reads": share(profile, r"\[vdso\]", *own, "--sort", "dso"),
            "arrival times": share(profile, ARRIVAL_TIME_CALLS, "--children", "--sort", "sym"),
        }
    for name, percent in {**shares, "all": sum(shares.values())}.items():
        print(f"{name:22}{percent:5.1f}%")


if __name__ == "__main__":
    main()
