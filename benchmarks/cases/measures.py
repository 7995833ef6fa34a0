"""`soilct measure` beside the same measures from PoreSpy, cc3d, edt and scikit-image."""

import json
import math
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.harness import SOILCT, Figure, Skipped, Table, check, process, ratio
from benchmarks.scans import median
from soilct.phantom.core import Phantom

# How far the peers' value may lie from ours, as a share.
TOLERANCES = {
    "clusters": 0,
    "organic_clusters": 0,
    "euler": 0,
    "gamma": 1e-12,
    "percolating_porosity": 1e-12,
    "organic_distance": 1e-6,
    "matrix_distance": 1e-6,
    "critical_diameter": 1e-6,
    "surface_area": 0.12,
}


def write_labels(path: Path, side: int) -> None:
    phantom = Phantom((side,) * 3, seed=3, core=False, noise=0, blur=0)
    tifffile.imwrite(path, np.concatenate([phantom.read(z, z + 50)[1] for z in range(0, side, 50)]))


def _ours(labels: Path, out: Path) -> tuple[Figure, Figure]:
    return process([*SOILCT, "measure", labels, out, "--device", "cpu", "--overwrite"])


def run(quick: bool) -> list[Table]:
    if not all(map(find_spec, ("porespy", "cc3d", "edt"))):
        raise Skipped("needs the extra soilct[bench]")
    side = 150 if quick else 500
    with tempfile.TemporaryDirectory() as temporary:
        labels, out, theirs = (Path(temporary, name) for name in ("labels.tif", "out", "peers.json"))
        write_labels(labels, side)
        _ours(labels, out)
        seconds, memory = map(
            median, zip(*(_ours(labels, out) for _ in range(1 if quick else 3)), strict=True)
        )
        _, peer_memory = process([sys.executable, "-m", "benchmarks.measure_peers", labels, theirs])
        peers, pores = json.loads(theirs.read_text()), json.loads((out / "summary.json").read_text())["pores"]
    ours = pores | {f"{name}_distance": each["mean"] for name, each in pores["distance_to_pore"].items()}
    ours["organic_clusters"] = pores["sizes"]["organic"]["count"]
    for name, tolerance in TOLERANCES.items():
        check(math.isclose(ours[name], peers[name], rel_tol=tolerance), f"{name} agrees with the peers")
    check(0 <= ours["mean_diameter"] - peers["mean_diameter"] < 2, "PoreSpy's diameter is within two voxels")

    peer_seconds = Figure(sum(peers["seconds"].values()), "s")
    speed = Table(
        "Pore measures",
        "The full set on a phantom's labels, on all cores, with both sides compiled. Ours is the whole "
        "command on a TIFF stack. The peers' time is that of their steps, without imports and reading.",
    )
    speed.rows.append(
        {
            "volume": f"{side}³",
            "soilct": seconds,
            "peers": peer_seconds,
            "gain": ratio(
                peer_seconds,
                seconds,
                None if quick else 2,
                "The pore measures are at least 2× as fast as the usual libraries'",
            ),
            "soilct memory": memory,
            "peers' memory": peer_memory,
            "memory gain": ratio(peer_memory, memory, None if quick else 4),
        }
    )
    agreement = Table(
        "Pore measures: agreement with the peers",
        "Lengths are in voxels. PoreSpy rounds radii down to whole voxels, and a mesh of an unsmoothed mask "
        "overstates its area.",
        [
            {"measure": name, "soilct": ours[name], "peers": peers[name]}
            for name in (*TOLERANCES, "mean_diameter")
        ],
    )
    return [speed, agreement]
