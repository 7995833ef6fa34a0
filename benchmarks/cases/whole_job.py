"""`soilct run` against the first release, disk to disk on the CPU."""

import shutil
import tempfile
from pathlib import Path

from benchmarks.harness import Figure, Table, ratio
from benchmarks.releases import first_environment
from benchmarks.scans import Run, check_counts, median, run_scan, throughput, write_core, write_scan
from soilct.io.volume import describe

STAGES = ("survey", "sample", "solids", "segment", "dual", "measures", "summary", "previews", "report")
_CLAIM = "The default run is at least 2× as fast as version 0.1.0's"


def _stages(runs: dict[str, Run]) -> Table:
    table = Table(
        "Time per stage",
        "The whole job's runs of its first row, from their `run.json`. Start-up is the rest of the process's "
        "time. The survey includes the loading of torch, which in 0.1.0 overlapped later stages.",
    )
    seconds = {
        name: {stage: run.state["seconds"].get(stage, 0) for stage in STAGES} for name, run in runs.items()
    }
    for name, run in runs.items():
        seconds[name]["start-up"] = run.seconds.value - sum(seconds[name].values())
    for stage in ("start-up", *STAGES):
        table.rows.append(
            {"stage": stage, **{name: Figure(seconds[name][stage], "s", None) for name in runs}}
        )
    return table


def run(quick: bool) -> list[Table]:
    from soilct.unet.inference import precision_for

    table = Table(
        "The whole job",
        "The default `soilct run` as a process of its own, from uint16 TIFF slices to the finished folder, "
        "in turns with version 0.1.0. The crop is all soil. The core has a wall, cupping and drift. A CPU "
        "that has bfloat16 uses it.",
    )
    versions = {"now": {}} | ({"0.1.0": first} if not quick and (first := first_environment()) else {})
    best, stages = precision_for("cpu"), []
    crop, core = ((32, 169, 169), (8, 300, 300)) if quick else ((300, 676, 676), (128, 1500, 1500))
    with tempfile.TemporaryDirectory() as temporary:
        small, out = write_scan(Path(temporary, "small"), (4, 128, 128)), Path(temporary, "out")
        for environment in versions.values():
            run_scan(small, out, "--device", "cpu", env=environment)
        for write, shape, precisions in ((write_scan, crop, (best, "float32")), (write_core, core, (best,))):
            scan = write(Path(temporary, "scan"), shape)
            for precision in dict.fromkeys(precisions):
                runs: dict[str, list[Run]] = {name: [] for name in versions}
                for name in [*versions][::-1] * (1 if quick else 2):
                    environment = versions[name] | {"SOILCT_PRECISION": precision}
                    runs[name].append(run_scan(scan, out, "--device", "cpu", env=environment))
                check_counts(out)
                time, *earlier = (median([each.seconds for each in found]) for found in runs.values())
                row = {
                    "scan": f"{'core' if scan.is_core else 'crop'}, {describe(shape)}",
                    "precision": precision,
                }
                row |= {"time": time, "speed": throughput(scan, time), "memory": runs["now"][0].memory}
                if earlier:
                    row |= {"0.1.0": earlier[0], "faster by": ratio(earlier[0], time, 2, _CLAIM)}
                table.rows.append(row)
                stages.append(_stages({name: found[0] for name, found in runs.items()}))
            shutil.rmtree(scan.path)
    return [table, stages[0]]
