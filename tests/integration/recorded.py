"""The scenarios in tests/ordering/cases, with the results that each real event loop gave."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import SOURCE

CASES = sorted((SOURCE / "tests/ordering/cases").glob("*.scn"))
MODELS = ("node", "node10", "browser")


def recording(scenario: Path, model: str) -> Path:
    return scenario.parent / ("" if model == "node" else model) / f"{scenario.stem}.out"


RECORDED = [(model, c) for model in MODELS for c in CASES if recording(c, model).exists()]


@dataclass(frozen=True)
class Result:
    output: str
    status: int = 0
    line: int | None = None


def case(name: str) -> Path:
    return SOURCE / "tests/ordering/cases" / f"{name}.scn"


def legal_results(scenario: Path, model: str = "node") -> list[Result]:
    results = []
    for part in re.split(r"(?m)^--- or ---\n", recording(scenario, model).read_bytes().decode()):
        if end := re.search(r"(?m)^--- exit (\d+)(?:, line (\d+))? ---$", part):
            results.append(Result(part[: end.start()], int(end[1]), int(end[2] or 0) or None))
        else:
            results.append(Result(part))
    return results


def result_of(process: subprocess.CompletedProcess[str], scenario: Path) -> Result:
    named = re.match(rf"{re.escape(str(scenario))}:(\d+): ", process.stderr)
    return Result(process.stdout, process.returncode, int(named[1]) if named else None)
