"""Local thickness: each pore voxel takes the size of the largest inscribed sphere that covers it.

Every pore voxel is the centre of an open sphere that reaches the nearest solid voxel's centre. A face
neighbour with a sphere at least as large covers all of it on its own side of a plane, so the six
neighbours leave only a box to paint. For most voxels that box misses the sphere, and for the rest it
keeps wide pores cheap. The result is the same as painting every sphere whole.
"""

from collections.abc import Sequence

import numpy as np

from soilct_kernels import bits
from soilct_kernels.cpu import thickness as loops
from soilct_kernels.distance import Metric

# `at` is a position in flat planes. The box runs from `low` to `high`, both included, in (z, y, x) steps.
SPHERE = np.dtype([("at", "i4"), ("square", "i4"), ("low", "i2", 3), ("high", "i2", 3)])


def spheres(squares: np.ndarray, centres: np.ndarray, metric: Metric) -> np.ndarray:
    """List the spheres that must be painted over the voxels' own distances.

    Parameters
    ----------
    squares : (n + 2, H, 64 * words)
        Squared distances to the solid, 0 where there is no pore, with a slice before and after.
    centres : (n, H, words) uint64
        The pore voxels.
    """
    out = np.empty(int(bits.count(centres).sum()), SPHERE)
    return out[
        : loops.ridge(squares.reshape(-1), centres.reshape(-1), *squares.shape[1:], metric.weights, out)
    ]


def by_reach(listed: np.ndarray, tiers: Sequence[int], metric: Metric) -> list[np.ndarray]:
    """Sort spheres under the first of the rising `tiers` that holds the slices which they span each way."""
    limits, out = np.square(np.add(tiers, 1)) * metric.weights[0], np.empty_like(listed)
    ends = np.zeros(len(tiers) + 1, np.int64)
    loops.sort(listed, limits, ends, out)
    return np.split(out, ends[1:-1])


def paint(levels: np.ndarray, listed: np.ndarray, z: int, metric: Metric) -> None:
    """Raise uint16 `levels` (n, H, 64 * words) to those of spheres that were listed from slice `z` on.

    That slice may lie outside `levels`.
    """
    loops.paint(levels, listed, metric.levels(listed["square"]), z, metric.weights)
