"""Whether a large run can use many cores: its cost beside the network, its threads, the GIL and its reads."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT, Figure, Skipped, Table, check, process, ratio
from benchmarks.releases import first_environment
from benchmarks.scans import Scan, run_scan, write_scan
from soilct.io.volume import describe
from soilct_kernels import threads

_RATE = 100


def run(quick: bool) -> list[Table]:
    spy, first = shutil.which("py-spy", path=Path(sys.executable).parent), first_environment()
    if not (spy and first and threads.count() > 1):
        raise Skipped("needs py-spy, the repository's history and two cores")
    shape = (32, 256, 256) if quick else (384, 1024, 1024)
    with tempfile.TemporaryDirectory() as temporary:
        scan, out, notes = (
            write_scan(Path(temporary, "scan"), shape),
            Path(temporary, "out"),
            Path(temporary, "notes"),
        )
        small = write_scan(Path(temporary, "small"), (4, 128, 128))
        for environment in ({}, first):
            run_scan(small, out, "--device", "cpu", env=environment)

        def watched(source: Scan, mode: str, *before: object, env: dict[str, str] | None = None) -> dict:
            shutil.rmtree(out)
            command = [sys.executable, "-P", ROOT / "benchmarks/watched.py", notes, mode, "run", source.path]
            process([*before, *command, out, "--device", "cpu"], {"OMP_NUM_THREADS": "2"} | (env or {}))
            state = json.loads((out / "run.json").read_text())
            check(state["status"] == "finished", "the run finishes")
            return json.loads(notes.read_text()) | {"seconds": state["seconds"]}

        def held_and_used(source: Scan) -> np.ndarray:
            samples = Path(temporary, "samples")
            options = f"record --gil --nonblocking --rate {_RATE} --format raw --output".split()
            used = watched(source, "no network", spy, *options, samples, "--")["cpu"]
            held = sum(int(line.rsplit(" ", 1)[1]) for line in samples.read_text().splitlines())
            return np.array([held / _RATE, used])

        turns = [
            (watched(scan, "plain"), watched(scan, "one core"), watched(scan, "plain", env=first))
            for _ in range(1 if quick else 2)
        ]
        now, alone, old = (min(runs, key=lambda run: run["cpu"]) for runs in zip(*turns, strict=True))
        two, one = now["seconds"], alone["seconds"]
        large = held_and_used(scan)
        added = large - held_and_used(write_scan(Path(temporary, "shallow"), (shape[0] // 6, *shape[1:])))

    def judged(target: float, claim: str) -> dict:
        return {} if quick else {"target": target, "claim": claim}

    rest, old_rest = (Figure(each["cpu"] - each["network"], "s") for each in (now, old))
    costs = Table(
        "A large run's cost beside the network",
        f"The default run of {describe(shape)}, all soil, on two cores. CPU seconds are those of the "
        "process, less those of the network's layers and of MMLFR. The GIL is sampled by py-spy in a run "
        "that thresholds in place of the network; what depth adds is its difference from a sixth as many "
        "slices. The better of two turns counts. The reads are those beyond the "
        "survey's and the samples'.",
    )
    costs.rows.append(
        {
            "CPU time": rest,
            "0.1.0's": old_rest,
            "less by": ratio(
                old_rest,
                rest,
                **judged(2, "All but the network and MMLFR takes at most half of 0.1.0's CPU time"),
            ),
            "holding the GIL": Figure(100 * large[0] / large[1], "%"),
            "of what depth adds": Figure(
                100 * added[0] / added[1],
                "%",
                **judged(5, "At most 5% of a deep run's CPU time holds the GIL"),
            ),
            "scan read": Figure(
                now["slices"] / shape[0], "×", **judged(1.05, "The scan is read at most 1.05 times")
            ),
        }
    )
    passes = Table("Two cores against one", "The same run's passes that go through the whole volume.")
    for name in (
        "segment",
        "measures",
        *(name for name in two if name.startswith("measure-") and one[name] > 1),
    ):
        judging = (
            {} if "-" in name else judged(1.8, "Each pass is at least 1.8× as fast on two cores as on one")
        )
        times = {"one core": Figure(one[name], "s"), "two cores": Figure(two[name], "s")}
        passes.rows.append(
            {
                "pass": name.replace("measure-", "measures: "),
                **times,
                "gain": ratio(*times.values(), **judging),
            }
        )
    return [costs, passes]
