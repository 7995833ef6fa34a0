"""The tubular parts of a mask: biopores among pores, and roots among organic matter.

From seeds spread through the mask, a centre line is followed both ways, a radius at a time. At each station,
rays across the line measure the section and find its middle. A track counts if its sections stay closed and
alike for several diameters, which those of cracks, packing pores and fragments do not. Seeds depend on their
place alone, and a track on what lies within `REACH` slices, so any block gives the same tracks.
"""

from collections.abc import Sequence

import numpy as np

from soilct_kernels import bits
from soilct_kernels.cpu import tubes as loops
from soilct_kernels.cpu.tubes import LEVELS_PER_VOXEL, REACH

__all__ = ["REACH", "SEGMENT", "paint", "radii", "track"]

# A stretch of centre line, in voxels of the finest side: the radius that holds its tube, and the tube's own.
SEGMENT = np.dtype([("start", "f4", 3), ("stop", "f4", 3), ("reach", "f4"), ("radius", "f4")])


def _sides(spacing: Sequence[float]) -> tuple[float, ...]:
    return tuple(side / min(spacing) for side in spacing)


def track(planes: np.ndarray, first: int, width: int, seeds: range, spacing: Sequence[float]) -> np.ndarray:
    """The segments from the seeds in some slices. `planes` start at slice `first`, and hold all in reach."""
    room = 1024
    while True:
        found = np.empty(room, SEGMENT)
        room = loops.track(planes, first, width, seeds.start, seeds.stop, _sides(spacing), found)
        if room <= len(found):
            return found[:room].copy()


def paint(segments: np.ndarray, planes: np.ndarray, first: int, spacing: Sequence[float]) -> np.ndarray:
    """The uint16 level of the tube's radius at each voxel of `planes`, or 0 outside all tubes."""
    sums, counts = np.zeros((2, *planes.shape[:2], 64 * planes.shape[2]), np.uint32)
    loops.paint(segments, planes, first, _sides(spacing), sums, counts)
    return np.floor_divide(sums, counts, out=sums, where=counts > 0).astype(np.uint16)


def radii() -> np.ndarray:
    """The radius of each level, in voxels."""
    return np.arange(bits.LEVELS) / LEVELS_PER_VOXEL
