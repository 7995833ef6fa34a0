"""Local thickness: each pore voxel takes the size of the largest inscribed sphere that covers it.

Every pore voxel is the centre of an open sphere that reaches the nearest solid voxel's centre. A face
neighbour with a sphere at least as large covers all of it on its own side of a plane, so the six
neighbours leave only a box to paint. For most voxels that box misses the sphere, and for the rest it
keeps round pores cheap. In a wide, oblique crack the larger spheres lie further off, so there the box is
cut down by the widest ones near it. The result is the same as painting every sphere whole.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from soilct_kernels import bits, threads
from soilct_kernels.cpu import thickness as loops
from soilct_kernels.cpu import wide_spheres
from soilct_kernels.distance import Metric

# `at` is a position in flat planes. The box runs from `low` to `high`, both included, in (z, y, x) steps.
SPHERE = np.dtype([("at", "i4"), ("square", "i4"), ("low", "i2", 3), ("high", "i2", 3)])


class Inscribed:
    """The spheres of `squares` (n, H, 64 * words): squared distances to the solid, 0 outside the pores."""

    def __init__(self, squares: np.ndarray, metric: Metric) -> None:
        self.squares, self.metric, side = squares, metric, wide_spheres.CELL
        self._peaks = tuple(
            np.full([-(-length // (side << scale)) for length in squares.shape], -1, np.int32)
            for scale in range(wide_spheres.SCALES)
        )
        least = squares.dtype.type(wide_spheres.WIDE**2 * metric.unit)

        def find(z: int) -> bool:
            return wide_spheres.find_peaks(squares, z, min(z + side, len(squares)), least, self._peaks[0])

        self._is_wide = threads.map(find, range(0, len(squares), side))
        for fine, coarse in pairwise(self._peaks) if any(self._is_wide) else ():
            wide_spheres.coarsen(squares.reshape(-1), fine, coarse)

    def spheres(self, z: int, centres: np.ndarray) -> np.ndarray:
        """List what must be painted over the voxels' own distances, for the pores' planes from slice `z` on.

        The squares must hold a slice before them and one after.
        """
        squares, weights, side = self.squares, self.metric.weights, wide_spheres.CELL
        room = np.empty(int(bits.count(centres).sum()), SPHERE)
        count = loops.ridge(
            squares[z - 1 :].reshape(-1), centres.reshape(-1), *squares.shape[1:], weights, room
        )
        if any(self._is_wide[z // side : (z + len(centres) - 1) // side + 1]):
            count = wide_spheres.cut(room[:count].copy(), squares, self._peaks, z, weights, room)
        return room[:count]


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
