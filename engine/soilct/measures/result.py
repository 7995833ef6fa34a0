"""From counts of voxels to the numbers of `summary.json`, in physical units."""

from typing import Any

import numpy as np

from soilct_kernels.components import Clusters
from soilct_kernels.distance import CAP

Values = dict[str, Any]
# The power of length in each number, or its unit.
_DIMENSIONS: dict[str, int | str] = {
    "clusters": "count",
    "gamma": "1",
    "euler": "count",
    "percolating_porosity": "share",
    "mean_diameter": 1,
    "critical_diameter": 1,
    "surface_area": 2,
    "soil_volume": 3,
    "specific_surface_area": -1,
    "diameter_cap": 1,
}
_MOST_DEPTH_BINS = 256


def undefined(calibrated: bool) -> Values:
    """Return a result in which nothing is measured yet."""
    length = "um" if calibrated else "voxel"
    units = {
        name: power if isinstance(power, str) else length if power == 1 else f"{length}^{power}"
        for name, power in (_DIMENSIONS | {"length": 1, "volume": 3, "length_density": -2}).items()
    }
    return {
        **dict.fromkeys(_DIMENSIONS),
        "units": units,
        "notes": [],
        **dict.fromkeys(("by_depth", "by_radius", "diameters", "size_classes")),
        "distance_to_pore": dict.fromkeys(("organic", "matrix")),
        "sizes": dict.fromkeys(("pore", "organic", "csocr")),
    }


def _profile(edges: np.ndarray, soil: np.ndarray, classes: dict[str, np.ndarray]) -> Values:
    shares = {
        name: [
            part / whole if whole else None
            for part, whole in zip(counts.tolist(), soil.tolist(), strict=False)
        ]
        for name, counts in classes.items()
    }
    return {"edges": edges.tolist(), "shares": shares, "soil_voxels": soil.tolist()}


def by_depth(soil: np.ndarray, classes: dict[str, np.ndarray], side: float) -> Values:
    """Bin counts by slice, which lie `side` apart."""
    starts = np.arange(0, len(soil), -(-len(soil) // _MOST_DEPTH_BINS))
    binned = {name: np.add.reduceat(counts, starts) for name, counts in classes.items()}
    return _profile(np.append(starts, len(soil)) * side, np.add.reduceat(soil, starts), binned)


def by_radius(soil: np.ndarray, classes: dict[str, np.ndarray], width: float) -> Values:
    """Describe counts by ring, out to the last soil."""
    soil = np.trim_zeros(soil, "b")
    return _profile(np.arange(len(soil) + 1) * width, soil, classes)


def lengths(counts: np.ndarray, of_level: np.ndarray, voxel: float, factor: int = 1) -> Values | None:
    """Describe a histogram of levels in bins of one voxel. A `factor` of 2 turns radii into diameters."""
    present = np.flatnonzero(counts)
    if not present.size:
        return None
    values, counts, total = factor * of_level[present], counts[present], counts.sum()
    shares, running = np.bincount(values.astype(int), counts) / total, 2 * counts.cumsum()
    middle = values[np.searchsorted(running, [total, total + 1])]
    return {
        "edges": (np.arange(len(shares) + 1) * voxel).tolist(),
        "shares": shares.tolist(),
        "mean": float((values * counts).sum() / total * voxel),
        "median": float(middle.mean() * voxel),
        "cap": factor * CAP * voxel,
        "share_at_cap": float(counts[values >= factor * CAP].sum() / total),
    }


def sizes(clusters: Clusters, volume: float) -> Values:
    """Describe clusters of voxels of this `volume`."""
    count, voxels, bins = (
        int(clusters.counts.sum()),
        int(clusters.voxels.sum()),
        clusters.largest.bit_length(),
    )
    return {
        "count": count,
        "mean": voxels / count * volume if count else None,
        "largest": clusters.largest * volume if count else None,
        "edges": [2**power * volume for power in range(bins + 1)],
        "counts": clusters.counts[:bins].tolist(),
        "shares": [each / voxels for each in clusters.voxels[:bins].tolist()],
    }
