"""Large scans made quickly, by mirroring a small phantom, and runs on them."""

import io
import json
import math
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from benchmarks.harness import SOILCT, Figure, check, process
from soilct.io.store import Store
from soilct.labels import PHASES, PORE
from soilct.phantom.core import GREYS, Phantom
from soilct.phantom.scanner import noise
from soilct_kernels import threads

# Wider and deeper than a store's chunk, so that the repeats do not help compression.
BLOCK = (16, 512, 512)


class Scan(NamedTuple):
    path: Path
    shape: tuple[int, int, int]
    porosity: float
    is_core: bool = False


class Run(NamedTuple):
    seconds: Figure
    memory: Figure
    state: dict[str, Any]


def write_scan(path: Path, shape: tuple[int, int, int], dtype: str = "uint16") -> Scan:
    """Write a folder of TIFF slices. It is all soil, so that a run can skip nothing."""
    depth, height, width = map(min, BLOCK, shape)
    block = Phantom((depth, height, width), seed=8, core=False, cupping=0, drift=0, dtype=dtype).read(
        0, depth
    )
    padding = [(0, shape[1] - height), (0, shape[2] - width)]

    def encode(z: int) -> tuple[bytes, float]:
        image, labels = (np.pad(part[z], padding, "symmetric") for part in block)
        tifffile.imwrite(file := io.BytesIO(), image)
        return file.getvalue(), float(np.mean(labels == PORE))

    files, porosities = zip(*threads.map(encode, range(depth)), strict=True)
    order = np.pad(np.arange(depth), (0, shape[0] - depth), "symmetric")
    path.mkdir()
    threads.map(lambda z: (path / f"slice_{z:05}.tif").write_bytes(files[order[z]]), range(shape[0]))
    return Scan(path, shape, float(np.take(porosities, order).mean()))


def write_core(path: Path, shape: tuple[int, int, int]) -> Scan:
    """Write uint16 TIFF slices of a core in a plastic tube, with cupping and drift. Half of each is soil."""
    depth, side, _ = shape
    image, labels = Phantom(BLOCK, seed=8, core=False, cupping=0, drift=0, dtype="float32").read(0, BLOCK[0])
    padding = [(0, 0), *[(0, max(side - BLOCK[1], 0))] * 2]
    soil = np.pad(image / np.float32(GREYS["float32"][1]), padding, "symmetric")[:, :side, :side]
    radius = np.hypot(*(at - (side - 1) / 2 for at in np.ogrid[:side, :side])).astype(np.float32) / (
        0.4 * side
    )
    around = 0.1 * noise((1,), 0.6, 0.4, 0, soil.shape) + np.float32(0.45) * (np.abs(radius - 1.04) < 0.03)
    grey = np.where(radius < 1, soil, around) * (0.94 + 0.12 * np.minimum(radius, 1.1) ** 2)
    order, (air, matrix) = np.pad(np.arange(len(grey)), (0, depth), "symmetric"), GREYS["uint16"]

    def write(z: int) -> None:
        drift = np.float32((matrix - air) * (0.96 + 0.08 * z / depth))
        tifffile.imwrite(path / f"slice_{z:05}.tif", (air + drift * grey[order[z]]).astype(np.uint16))

    path.mkdir()
    threads.map(write, range(depth))
    pores = np.pad(labels == PORE, padding, "symmetric")[:, :side, :side]
    return Scan(path, shape, float(pores[:, radius < 1].mean(axis=1)[order[:depth]].mean()), True)


def run_scan(scan: Scan, out: Path, *options: object, env: dict[str, str] | None = None) -> Run:
    """Time `soilct run` into a fresh folder, as a process of its own, and check its porosity."""
    shutil.rmtree(out, ignore_errors=True)
    seconds, memory = process([*SOILCT, "run", scan.path, out, *options], env)
    summary = json.loads((out / "summary.json").read_text())
    check(abs(summary["porosity"] - scan.porosity) < 0.05, f"the porosity is near {scan.porosity}")
    labelled = summary["voxels"]["soil"] / math.prod(scan.shape)
    check(
        0.45 < labelled < 0.51 if scan.is_core else labelled == 1, "the soil, and nothing else, is labelled"
    )
    return Run(seconds, memory, json.loads((out / "run.json").read_text()))


def check_counts(out: Path) -> None:
    """Count the stored phases again, and compare with the summary."""
    store, voxels = Store(out / "phases.ome.zarr"), json.loads((out / "summary.json").read_text())["voxels"]

    def count(index: int) -> list[int]:
        slab = store.read(*store.span(index))
        return [sum(np.count_nonzero(image == phase) for image in slab) for phase in PHASES]

    counts = np.sum(threads.map(count, range(store.slabs)), axis=0).tolist()
    check(counts == [voxels[name] or 0 for name, _ in PHASES.values()], "the summary's counts are exact")


def throughput(scan: Scan, seconds: Figure) -> Figure:
    return Figure(math.prod(scan.shape) / seconds.value / 1e6, "Mvoxel/s", "higher")


def median(figures: list[Figure]) -> Figure:
    values = [figure.value for figure in figures]
    spread = max(values) - min(values) if len(values) > 1 else None
    return Figure(float(np.median(values)), figures[0].unit, spread=spread)


def results(out: Path) -> dict[str, bytes]:
    """The bytes of every file that must not depend on how the run was carried out."""
    files = [*out.glob("*.ome.zarr/**/*"), out / "summary.json", out / "slices.csv"]
    return {str(path.relative_to(out)): path.read_bytes() for path in files if path.is_file()}
