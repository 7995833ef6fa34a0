"""What a benchmark case is made of.

A case is a module in `cases/` with `run(quick) -> list[Table]`. It checks its outputs with `check`.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("SOILCT_DATA", ROOT.parent / "shared" / "data"))
SOILCT = [sys.executable, "-m", "soilct"]
PAPER_FIGURES = json.loads((ROOT / "bench_data" / "papers.json").read_text())
NOT_MEASURED = "not measured"


class Skipped(Exception):
    """The case cannot run here; the message says why."""


@dataclass
class Figure:
    """A measured value. `spread` is the range over repeats. `target` is a bound on the `better` side.

    A headline target has a `claim`: what it says, in words. Figures with one claim are judged together.
    """

    value: float
    unit: str = ""
    better: Literal["lower", "higher"] | None = "lower"
    spread: float | None = None
    target: float | None = None
    claim: str | None = None

    @property
    def missed(self) -> bool:
        if self.target is None:
            return False
        return not (self.value <= self.target if self.better == "lower" else self.value >= self.target)


@dataclass
class Table:
    """Rows share their keys, and their plain cells name them. `plot` is (x column, y columns), log-log."""

    title: str
    method: str
    rows: list[dict[str, Figure | str | float]] = field(default_factory=list)
    plot: tuple[str, list[str]] | None = None


def check(condition: object, claim: str) -> None:
    if not condition:
        raise AssertionError(f"wrong output: expected that {claim}")


def timed(work: Callable[[], object], repeats: int = 5, warm: bool = True) -> Figure:
    """Median wall time in seconds."""
    if warm:
        work()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return Figure(
        statistics.median(seconds), "s", spread=max(seconds) - min(seconds) if repeats > 1 else None
    )


def ratio(theirs: Figure, ours: Figure, target: float | None = None, claim: str | None = None) -> Figure:
    return Figure(theirs.value / ours.value, "×", "higher", target=target, claim=claim)


def process(command: list[object], env: dict[str, str] | None = None) -> tuple[Figure, Figure]:
    """Wall time and peak resident memory of a command, which must succeed."""
    # A child's peak starts from its parent's, so a small launcher stands between.
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = subprocess.run(
        [sys.executable, "-c", launcher, *map(str, command)],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env=os.environ | (env or {}),
    )
    check(done.returncode == 0, f"{command} succeeds:\n{done.stderr[-2000:]}")
    seconds, kibibytes = map(float, done.stdout.split())
    return Figure(seconds, "s"), Figure(kibibytes * 1024 / 1e6, "MB")


def real_data(name: str) -> Path:
    if not (DATA / name).exists():
        raise Skipped(f"needs {name} in SOILCT_DATA")
    return DATA / name
