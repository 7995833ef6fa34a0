"""Local thickness: each pore voxel takes the size of the largest inscribed sphere that covers it.

Every pore voxel is the centre of an open sphere that reaches the nearest solid voxel's centre. A face
neighbour with a sphere at least as large covers all of it on its own side of a plane, so the six
neighbours leave only a box to paint. For most voxels that box misses the sphere, and for the rest it
keeps wide pores cheap. The result is the same as painting every sphere whole.
"""

import numpy as np

from soilct_kernels.cpu import thickness as loops
from soilct_kernels.distance import Metric

# `at` is a position in the flat plane. The box runs from `low` to `high`, both included, in (z, y, x) steps.
SPHERE = np.dtype([("at", "i4"), ("square", "i4"), ("low", "i2", 3), ("high", "i2", 3)])


def spheres(
    before: np.ndarray, squares: np.ndarray, after: np.ndarray, centres: np.ndarray, metric: Metric
) -> np.ndarray:
    """List what must be painted of the spheres of one slice.

    Parameters
    ----------
    before, squares, after : (H, 64 * words)
        Squared distances to the solid in three consecutive slices, 0 where there is no pore.
    centres : (H, words) uint64
        The pore voxels to consider. Those one voxel from the solid may be left out: they cover only
        themselves, and `paint` leaves them at 0.
    """
    out = np.empty(int(np.bitwise_count(centres).sum()), SPHERE)
    flat = (each.reshape(-1) for each in (before, squares, after, centres))
    return out[: loops.ridge(*flat, squares.shape[1], metric.weights, out)]


def paint(levels: np.ndarray, listed: np.ndarray, z: int, metric: Metric) -> None:
    """Raise uint16 `levels` (n, H, 64 * words) to the radii of the spheres of slice `z`, which may lie outside."""
    loops.paint(levels, listed, metric.levels(listed["square"]), z, metric.weights)
