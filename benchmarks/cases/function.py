"""Drainage, tubes, diffusion and flow, beside their peers and known values."""

import csv
import json
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import tifffile

import soilct
from benchmarks.cases.measures import write_labels
from benchmarks.cases.model import iou
from benchmarks.harness import SOILCT, Figure, Skipped, Table, check, process, ratio, real_data, timed
from benchmarks.reference.tubes import CLUTTER, tube_phantom
from soilct_kernels import bits, threads, transport, tubes

# No seed from here up was used to develop the tracking.
SEED = 500
# The passes of `--all-measures` that drainage does not need.
_OTHERS = ("shapes", "nearness", "critical", "by-diameter", "tracks", "tubes", "objects")


def _peer(name: str, labels: Path, *numbers: float) -> tuple[object, Figure, Figure]:
    out = labels.with_suffix(".json")
    _, memory = process([sys.executable, "-m", "benchmarks.function_peers", name, labels, out, *numbers])
    found = json.loads(out.read_text())
    return found["value"], Figure(found["seconds"], "s"), memory


def _drainage(folder: Path, quick: bool) -> Table:
    side, labels, out = 100 if quick else 400, folder / "labels.tif", folder / "out"
    soilct.measure(np.uint8(1 + 2 * tube_phantom(32, 0, "none").mask), folder / "first", all_measures=True)
    write_labels(labels, side)
    whole, memory = process([*SOILCT, "measure", labels, out, "--all-measures"])
    curve, passes = (
        json.loads((out / "summary.json").read_text())["pores"]["drainage"],
        json.loads((out / "run.json").read_text())["seconds"],
    )
    ours = Figure(
        whole.value
        - sum(taken for name, taken in passes.items() if name.removeprefix("measure-").startswith(_OTHERS)),
        "s",
    )
    theirs, seconds, their_memory = _peer("drainage", labels, *curve["diameters"])
    apart = 100 * np.abs(np.subtract(curve["air_filled_porosity"], theirs)).max()
    row = {
        "volume": f"{side}³",
        "soilct": ours,
        "all measures": whole,
        "PoreSpy": seconds,
        "gain": ratio(seconds, ours, None if quick else 5, "Drainage is at least 5× as fast as PoreSpy's"),
        "memory": memory,
        "PoreSpy's memory": their_memory,
        "memory gain": ratio(
            their_memory, memory, None if quick else 4, "It takes a quarter of PoreSpy's memory"
        ),
        "curves apart, at most": Figure(apart, "points"),
    }
    return Table(
        "Drainage",
        "A phantom's labels, at the same diameters. Our time is that of `soilct measure --all-measures`, "
        "less the passes that drainage does not need, and our memory that of all of it. PoreSpy's "
        "`porosimetry` is timed without imports and reading. It joins spheres only through faces, and so "
        "drains a little later.",
        [row],
    )


def _tubes(quick: bool) -> Table:
    table = Table(
        "Biopores and roots",
        "Five winding tubes of radius 2.5 to 7 voxels in a cube of 128, joined to other pores. Each row "
        "pools six such phantoms, half of them with voxels of 1.5×1×1.",
    )

    def score(kind: str, seed: int) -> tuple[float, float, float]:
        spacing = (1.5, 1, 1) if seed % 2 else (1, 1, 1)
        known = tube_phantom(128, seed, kind, spacing)
        planes, (depth, _, width) = bits.pack(known.mask), known.mask.shape
        levels = tubes.paint(tubes.track(planes, 0, width, range(depth), spacing), planes, 0, spacing)[
            ..., :width
        ]
        length = (np.prod(spacing) / (np.pi * tubes.radii()[levels[levels > 0]] ** 2)).sum()
        return iou(levels > 0, known.tubes), length, known.length

    for kind in CLUTTER:
        seeds = range(SEED, SEED + (1 if quick else 6))
        ious, found, true = np.transpose(threads.map(lambda seed, kind=kind: score(kind, seed), seeds))
        error = 100 * abs(found.sum() / true.sum() - 1)
        table.rows.append(
            {
                "among": kind,
                "IoU": Figure(
                    ious.mean(), "", "higher", target=0.8, claim="Tubes are found with an IoU of at least 0.8"
                ),
                "worst IoU": Figure(ious.min(), "", "higher"),
                "error of length": Figure(error, "%", target=10, claim="Their length is within 10%"),
                "worst error": Figure(100 * np.abs(found / true - 1).max(), "%"),
            }
        )
    return table


def _tortuosity(folder: Path, quick: bool) -> Table:
    pores = tifffile.imread(real_data("flow/electrode.tif"))[*[slice(64 if quick else None)] * 3] > 0
    tifffile.imwrite(labels := folder / "electrode.tif", pores.astype(np.uint8))

    def solve(mask: np.ndarray) -> float:
        joined = transport.through_pores(bits.pack(mask), mask.shape[2], 0)
        return (
            mask.sum()
            / len(mask) ** 2
            / transport.Pores(joined, mask.shape[2], 0, (1, 1, 1)).diffusion().value
        )

    solve(pores[:48, :48, :48])
    found: list[float] = []
    ours = timed(lambda: found.append(solve(pores)), 2, warm=False)
    theirs, seconds, _ = _peer("tortuosity", labels)
    check(abs(found[0] / theirs - 1) < 0.03, "TauFactor agrees")
    row = {"volume": f"{len(pores)}³", "tortuosity factor": f"{found[0]:.4f}", "TauFactor's": f"{theirs:.4f}"}
    if not quick:
        row["from 2.077"] = Figure(
            100 * abs(found[0] / 2.077 - 1),
            "%",
            target=0.5,
            claim="The tortuosity factor is within 0.5% of the published one",
        )
    gain = ratio(seconds, ours, None if quick else 10, "It is found at least 10× as fast as by TauFactor")
    return Table(
        "Tortuosity",
        "TauFactor's electrode, from the mask in memory to the number, on the CPU. TauFactor has its own "
        "default tolerance, which is looser than ours.",
        [row | {"soilct": ours, "TauFactor": seconds, "gain": gain}],
    )


def _permeability(folder: Path, quick: bool) -> Table:
    errors, seconds = [], []
    with real_data("flow/berea.csv").open() as file:
        for row in list(csv.DictReader(file))[: 1 if quick else None]:
            for axis in "z" if quick else "zyx":
                start = time.perf_counter()
                found = soilct.flow(
                    real_data(f"flow/{row['file']}"), folder / f"flow{len(errors)}", axis=axis, device="cpu"
                )
                seconds.append(time.perf_counter() - start)
                errors.append(100 * (found["flow"]["permeability"] / float(row[f"k_{axis}"]) - 1))
    claims = (
        "Permeability has a median error of at most 20% on Berea sandstone",
        "A cube of it takes at most 30 s",
    )
    row = {
        "values": len(errors),
        "median error": Figure(float(np.median(np.abs(errors))), "%", target=20, claim=claims[0]),
        "lowest": Figure(min(errors), "%", None),
        "highest": Figure(max(errors), "%", None),
        "median time": Figure(float(np.median(seconds)), "s"),
        "longest time": Figure(max(seconds), "s", target=30, claim=claims[1]),
    }
    return Table(
        "Permeability",
        "`soilct.flow` on nine cubes of 128³ along each axis, against their published Stokes "
        "permeabilities. The time includes diffusion. No constant is fitted.",
        [row],
    )


def run(quick: bool) -> list[Table]:
    if not all(map(find_spec, ("porespy", "taufactor"))):
        raise Skipped("needs the extra soilct[bench]")
    real_data("flow")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        return [
            _drainage(folder, quick),
            _tubes(quick),
            _tortuosity(folder, quick),
            _permeability(folder, quick),
        ]
