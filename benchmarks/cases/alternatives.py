"""The whole job beside what a user would assemble instead, in time and in accuracy."""

import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import tifffile

import soilct
from benchmarks.cases.model import iou
from benchmarks.changes import share
from benchmarks.harness import SOILCT, Figure, Skipped, Table, process, ratio
from soilct.io.volume import describe
from soilct.labels import ORGANIC, PORE
from soilct.phantom.core import Phantom

_ROUTES = {"threshold": "Gaussian, Otsu and PoreSpy", "forest": "Random forest and PoreSpy"}


def run(quick: bool) -> list[Table]:
    if not all(map(find_spec, ("porespy", "cc3d", "edt"))):
        raise Skipped("needs the extra soilct[bench]")
    shape = (24, 128, 128) if quick else (96, 384, 384)
    table = Table(
        "Against what a user would assemble",
        f"From a TIFF stack of {describe(shape)} to labels and pore measures, each as a process of its own. "
        "The scan is a phantom with 15% noise, all soil and without shading, which spares the others an "
        "outline and a correction. It is of the kind that our model was trained on. The others get help "
        "from the truth: the best of Otsu's thresholds, and 5,000 painted voxels for a forest on "
        "scikit-image's features, as in ilastik. Their measures come from PoreSpy, cc3d, edt and "
        "scikit-image.",
    )
    image, truth = Phantom(shape, 40_000, organic=0.04, noise=0.15, core=False, cupping=0, drift=0).read(
        0, shape[0]
    )
    with tempfile.TemporaryDirectory() as temporary:
        scan, known, out = (Path(temporary, name) for name in ("scan.tif", "truth.tif", "labels.tif"))
        tifffile.imwrite(scan, image, photometric="minisblack")
        tifffile.imwrite(known, truth, photometric="minisblack")
        ours = [*SOILCT, "run", scan, Path(temporary, "run"), "--device", "cpu", "--overwrite"]
        commands = {"soilct": ours} | {
            name: [sys.executable, "-m", "benchmarks.assembled", route, scan, known, out]
            for route, name in _ROUTES.items()
        }
        for name, command in commands.items():
            # A first run compiles. The forest's route needs only what the threshold's has compiled.
            seconds, memory = [process(command) for _ in range(1 + (name != _ROUTES["forest"]))][-1]
            labels = soilct.open_volume(Path(temporary, "run/phases.ome.zarr") if name == "soilct" else out)[
                :
            ]
            row = {"route": name, "time": seconds, "memory": memory}
            if table.rows:
                claim = "The whole job is at least 2× as fast as what a user would assemble"
                row["soilct is faster by"] = ratio(
                    seconds, table.rows[0]["time"], None if quick else 2, claim
                )
            row["porosity's error"] = Figure(abs(share(labels) - share(truth)), "points", None)
            for title, phase in (("pore IoU", PORE), ("organic IoU", ORGANIC)):
                row[title] = Figure(iou(labels == phase, truth == phase), "", "higher")
            table.rows.append(row)
    return [table]
