"""A whole core on a GPU, disk to disk."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import NOT_MEASURED, Figure, Table
from benchmarks.scans import check_counts, run_scan, throughput, write_core
from soilct import device
from soilct.io.volume import describe

DEPTH, SIDE, WIDE = 6450, 1700, 3000
CLAIMS = (
    "On an H100, the default run of 6450×1700×1700 takes at most 90 s",
    "The same without measures takes at most 30 s",
    "Slices of 3000² go at the same rate",
)
_PASSES = ("survey", "sample", "solids", "segment", "measures")


def run(quick: bool) -> list[Table]:
    table = Table(
        "A whole core on a GPU",
        "`soilct run --device cuda` as a process of its own, from uint16 TIFF slices of a core with a wall, "
        "cupping and drift to the finished folder. The input was just written, so the system may have it "
        "cached. An earlier run on a few slices has compiled the kernels.",
    )
    depth = 320 if quick else DEPTH
    if device.why_no_gpu():
        table.rows.append(
            {"volume": describe((depth, SIDE, SIDE)), "time": NOT_MEASURED, "speed": NOT_MEASURED}
        )
        return [table]
    with tempfile.TemporaryDirectory() as temporary:
        out = Path(temporary, "out")
        run_scan(write_core(Path(temporary, "first"), (16, SIDE, SIDE)), out, "--device", "cuda")
        # The wide core is as deep as the disk allows, beside its results.
        room = min(depth, shutil.disk_usage(temporary).free // (4 * WIDE**2))
        for shape, runs in (((depth, SIDE, SIDE), ((0, 90), (1, 30))), ((room, WIDE, WIDE), ((2, None),))):
            scan = write_core(Path(temporary, "scan"), shape)
            os.sync()
            for claim, seconds in runs:
                options = ["--no-measures"] * (claim == 1)
                found = run_scan(scan, out, "--device", "cuda", *options)
                print(found.state["seconds"], found.state["busy_seconds"], sep="\n", flush=True)
                time, speed = found.seconds, throughput(scan, found.seconds)
                if not quick and seconds:
                    time = replace(time, target=seconds, claim=CLAIMS[claim])
                elif not quick:
                    speed = replace(speed, target=0.9 * table.rows[0]["speed"].value, claim=CLAIMS[claim])
                row = {"volume": describe(shape), "options": " ".join(options) or "none", "time": time}
                row |= {"speed": speed, "host memory": found.memory}
                table.rows.append(
                    row | {name: Figure(found.state["seconds"].get(name, 0), "s", None) for name in _PASSES}
                )
            check_counts(out)
            shutil.rmtree(scan.path)
    return [table]
