#!/usr/bin/env python3
"""Races the loop, through the installed library, against Node, libuv and a bare libevent base.

Every contender does the same work: see loop/bench.h. They alternate, each in a new process that
warms up first; a figure is the median of the rounds, and a ratio the median of the rounds' ratios.
The figure is CPU time on one core, except for the pool, where it is wall time.
Set PHASED_BUILD to the build folder. Needs libuv1-dev and nodejs.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).parent / "loop"
MODULES = {"phased": "phased", "libuv": "libuv", "libevent": "libevent_core"}
MILLION = 1_000_000


@dataclass(frozen=True)
class Goal:
    """phased may cost `factor` times the peer, plus `margin` nanoseconds."""

    peer: str
    factor: float = 1
    margin: float = 0


GOALS = {
    "tick": Goal("node", 0.5),
    "then": Goal("node", 0.5),
    "await": Goal("node", 0.5),
    "linked": Goal("node", 0.5),
    "immediate": Goal("node", 0.5),
    "fire": Goal("libuv", 0.5),
    "cancel": Goal("libuv", 0.5),
    "pool": Goal("libuv"),
    "iteration": Goal("libevent", margin=200),
}


@dataclass(frozen=True)
class Case:
    kind: str
    width: int
    total: int
    variety: int = 1
    one_core: bool = True
    also: tuple[str, ...] = ()  # contenders besides the goal's peer

    def title(self) -> str:
        what = "delays" if self.kind in ("fire", "cancel") else "names"
        parts = [self.kind, f"{self.width:,} at once"]
        parts += [f"{self.variety:,} {what}"] * (self.variety > 1)
        return ", ".join(parts + ["all cores"] * (not self.one_core))


CASES = [
    *(
        Case(kind, width, 2 * MILLION, names)
        for kind in ("tick", "then")
        for width, names in ((1, 1), (1000, 1), (MILLION, 1), (1, 2), (1000, 2))
    ),
    Case("await", 1, 2 * MILLION),
    Case("linked", 1000, 2 * MILLION),
    Case("linked", MILLION, MILLION),
    Case("immediate", 1, 200_000),
    Case("immediate", 1000, MILLION),
    Case("immediate", MILLION, MILLION),
    Case("immediate", 1000, MILLION, 2),
    Case("fire", 1000, 200_000),
    Case("fire", MILLION, MILLION),
    Case("fire", MILLION, MILLION, 1000),
    Case("cancel", 1000, MILLION),
    Case("cancel", 1000, MILLION, 1000),
    Case("cancel", MILLION, MILLION),
    Case("cancel", MILLION, MILLION, 1000),
    Case("cancel", MILLION, MILLION, MILLION),
    *(
        Case("pool", width, total, one_core=one_core)
        for one_core in (True, False)
        for width, total in ((1, 10_000), (64, 64_000), (100_000, 100_000))
    ),
    Case("iteration", 1, MILLION, also=("libuv",)),
]


def build(stage: Path) -> dict[str, list[str]]:
    """Installs the library under `stage`, and returns each contender's command."""
    parts = [f"install-{part}" for part in ("libLTLIBRARIES", "pkgincludeHEADERS", "pkgconfigDATA")]
    make = ["make", "-sC", os.environ["PHASED_BUILD"], f"DESTDIR={stage}", *parts]
    subprocess.run(make, check=True, capture_output=True, env={**os.environ, "MAKEFLAGS": ""})
    staged = {
        "PKG_CONFIG_PATH": str(next(stage.rglob("phased.pc")).parent),
        "PKG_CONFIG_SYSROOT_DIR": str(stage),
    }
    rpath = f"-Wl,-rpath,{next(stage.rglob('libphased.so')).parent}"
    commands = {"node": ["node", str(SOURCES / "node.js")]}
    for name, module in MODULES.items():
        env = {**os.environ, **(staged if name == "phased" else {})}
        flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", module], env=env)
        program = str(stage / f"bench-{name}")
        compiler = ["cc", "-O2", "-Wall", "-Wextra", "-o", program, str(SOURCES / f"{name}.c")]
        subprocess.run([*compiler, *shlex.split(flags.decode()), rpath], check=True)
        commands[name] = [program]
    return commands


def cost(command: list[str], case: Case) -> float:
    pin = ["taskset", "-c", str(max(os.sched_getaffinity(0)))] * case.one_core
    arguments = map(str, (case.kind, case.width, case.total, case.variety))
    cpu, wall = subprocess.check_output([*pin, *command, *arguments], timeout=120).split()[-2:]
    return float(wall if case.kind == "pool" else cpu)


def race(case: Case, commands: dict[str, list[str]], rounds: int) -> str:
    goal = GOALS[case.kind]
    costs: dict[str, list[float]] = {name: [] for name in ("phased", goal.peer, *case.also)}
    for number in range(rounds):
        for name in sorted(costs, reverse=number % 2 == 1):
            costs[name].append(cost(commands[name], case))
    pairs = list(zip(costs["phased"], costs[goal.peer], strict=True))
    ratio = statistics.median(ours / theirs for ours, theirs in pairs)
    excess = statistics.median(ours - goal.factor * theirs for ours, theirs in pairs)
    medians = "".join(f"{name:>9}{statistics.median(ns):9.1f}" for name, ns in costs.items())
    verdict = "met" if excess <= goal.margin else "MISSED"
    if goal.margin:
        return f"{case.title():44}{medians}  {excess:+.0f} ns, goal +{goal.margin:g}: {verdict}"
    return f"{case.title():44}{medians}  {ratio:.2f}x, goal {goal.factor:g}: {verdict}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kinds", nargs="*", help=f"of: {' '.join(GOALS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if unknown := set(args.kinds) - set(GOALS):
        parser.error(f"no such kind: {' '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as stage:
        commands = build(Path(stage))
        print("nanoseconds per operation")
        for case in CASES:
            if not args.kinds or case.kind in args.kinds:
                print(race(case, commands, args.rounds), flush=True)


if __name__ == "__main__":
    main()
