"""A whole core on a GPU, disk to disk."""

import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import NOT_MEASURED, Table
from benchmarks.scans import check_counts, run_scan, throughput, write_scan
from soilct import device
from soilct.io.volume import describe

DEPTH, SIDE, TARGET_SECONDS = 6450, 1700, 60


def run(quick: bool) -> list[Table]:
    shape = (320 if quick else DEPTH, SIDE, SIDE)
    table = Table(
        "A whole core on a GPU",
        "`soilct run --no-measures --device cuda` as a process of its own, from a folder of uint16 TIFF "
        "slices that are all soil to the finished folder. The input was just written, so the system may "
        "have it cached. An earlier run on a few slices has compiled the kernels.",
    )
    if device.why_no_gpu():
        table.rows.append({"volume": describe(shape), "time": NOT_MEASURED, "speed": NOT_MEASURED})
        return [table]
    with tempfile.TemporaryDirectory() as temporary:
        out = Path(temporary, "out")
        for name, each in (("first", (16, SIDE, SIDE)), ("scan", shape)):
            start = time.perf_counter()
            scan = write_scan(Path(temporary, name), each)
            os.sync()
            print(f"{describe(each)} written in {time.perf_counter() - start:.1f} s", flush=True)
            found = run_scan(scan, out, "--no-measures", "--device", "cuda")
            print(f"run in {found.seconds.value:.1f} s and {found.memory.value:.0f} MB of host memory")
            print(found.state["seconds"], found.state["busy_seconds"], sep="\n", flush=True)
        check_counts(out)
    seconds = replace(found.seconds, target=None if quick else TARGET_SECONDS)
    table.rows.append(
        {
            "volume": describe(shape),
            "time": seconds,
            "speed": throughput(scan, seconds),
            "host memory": found.memory,
        }
    )
    return [table]
