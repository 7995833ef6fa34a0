"""`python -m benchmarks.measure_peers LABELS.tif OUT.json`: the pore measures from the usual libraries.

Each step takes the fastest of their ways that was found, on all cores, and frees what it no longer needs.
"""

import json
import sys
import time
from pathlib import Path

import cc3d
import edt
import numpy as np
import porespy
import tifffile
from skimage import measure

from soilct_kernels import threads

PORE, ORGANIC, MATRIX = 1, 2, 3


def _sizes(clusters: np.ndarray) -> np.ndarray:
    return cc3d.statistics(clusters, no_slice_conversion=True)["voxel_counts"].astype(np.int64)


def _through(clusters: np.ndarray) -> np.ndarray:
    return np.setdiff1d(np.intersect1d(clusters[0], clusters[-1]), [0])


def _clusters(labels: np.ndarray) -> dict[str, float]:
    clusters = cc3d.connected_components(labels == PORE)
    sizes, through = _sizes(clusters), _through(clusters)
    del clusters
    return {
        "clusters": len(sizes) - 1,
        "gamma": float((sizes[1:] ** 2).sum() / sizes[1:].sum() ** 2),
        "percolating_porosity": float(sizes[through].sum() / labels.size),
        "organic_clusters": len(_sizes(cc3d.connected_components(labels == ORGANIC))) - 1,
    }


def _profiles(labels: np.ndarray) -> dict[str, float]:
    y, x = (np.arange(side) - (side - 1) / 2 for side in labels.shape[1:])
    ring = (np.hypot(y[:, None], x) / 8).astype(int).ravel()
    for label in range(1, 5):
        mask = labels == label
        np.count_nonzero(mask, axis=(1, 2)), np.bincount(ring, mask.sum(axis=0, dtype=np.uint16).ravel())
    return {}


def _surface(labels: np.ndarray) -> dict[str, float]:
    vertices, faces = measure.marching_cubes(labels == PORE, 0.5)[:2]
    return {"surface_area": float(measure.mesh_surface_area(vertices, faces))}


def _euler(labels: np.ndarray) -> dict[str, float]:
    return {"euler": int(measure.euler_number(labels == PORE, connectivity=3))}


def _distances(labels: np.ndarray) -> dict[str, float]:
    distances, means = edt.edt(labels != PORE, parallel=threads.count()), {}
    for name, label in (("organic", ORGANIC), ("matrix", MATRIX)):
        values = distances[labels == label]
        np.bincount(values.astype(np.uint8))
        means[f"{name}_distance"] = float(values.sum(dtype=float) / max(values.size, 1))
    return means


def _diameters(labels: np.ndarray) -> dict[str, float]:
    pores = labels == PORE
    radii = edt.edt(pores, parallel=threads.count())
    mean = 2 * float(porespy.filters.local_thickness(pores, dt=radii)[pores].mean())
    levels = np.unique(radii[pores])
    passing, failing = -1, len(levels)
    while failing - passing > 1:
        middle = (passing + failing) // 2
        passes = _through(cc3d.connected_components(radii >= levels[middle])).size
        passing, failing = (middle, failing) if passes else (passing, middle)
    return {"mean_diameter": mean, "critical_diameter": 2 * float(levels[passing])}


def main(source: str, out: str) -> None:
    labels, results, seconds = tifffile.imread(source), {}, {}
    for step in (_profiles, _clusters, _euler, _surface, _distances, _diameters):
        step(labels[:40, :100, :100].copy())  # Compiling is not counted.
        start = time.perf_counter()
        results |= step(labels)
        seconds[step.__name__[1:]] = time.perf_counter() - start
    Path(out).write_text(json.dumps(results | {"seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
