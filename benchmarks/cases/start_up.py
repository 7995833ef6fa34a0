"""How long the shortest commands take, imports included."""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import SOILCT, Figure, Table, process
from benchmarks.scans import median, run_scan, write_scan


def run(quick: bool) -> list[Table]:
    def seconds(*command: object) -> Figure:
        return median([process(list(command))[0] for _ in range(3 if quick else 11)])

    baseline = seconds(sys.executable, "-c", "import numpy")
    table = Table(
        "Start-up",
        "Wall time of a process of its own. The scan is 16×128×128. The first run after installing compiles "
        "the CPU kernels, which later runs load from numba's cache.",
    )

    def add(name: str, time: Figure, target: float | None = None) -> None:
        times = Figure(time.value / baseline.value, "×", target=target)
        table.rows.append({"command": name, "time": time, "against import numpy": times})

    add("import numpy", baseline)
    add("import soilct", seconds(sys.executable, "-c", "import soilct"), 3)
    add("soilct --help", seconds(*SOILCT, "--help"), 3)
    with tempfile.TemporaryDirectory() as temporary:
        scan, out = write_scan(Path(temporary, "scan"), (16, 128, 128)), Path(temporary, "out")
        add("soilct info", seconds(*SOILCT, "info", scan.path))
        if not quick:
            cache = {"NUMBA_CACHE_DIR": f"{temporary}/cache"}
            first, *later = (run_scan(scan, out, "--device", "cpu", env=cache).seconds for _ in range(4))
            add("soilct run, the first time", first)
            add("soilct run", median(later))
    return [table]
