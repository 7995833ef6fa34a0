"""Euler number and Crofton surface area, from the 2×2×2 patterns of bit planes.

Both are linear in the pattern counts. So only the sums that they need are counted, 64 voxels at a time,
and those add across blocks.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

# One of each pair of opposite steps (z, y, x) to the 26 neighbours.
DIRECTIONS = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]


def pattern_counts(phase: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Count the patterns that end in `phase[1:]`. The first slice is the one before the block.

    Parameters
    ----------
    phase, rest : (n + 1, H, words) uint64
        Bit planes of the phase, and of what it has a surface with. A volume needs an empty slice
        before its first and after its last.

    Returns
    -------
    (14,) int64
        The Euler number for 26-connectivity, then the crossings of the surface along each of `DIRECTIONS`.
    """
    slices, height, row = phase.shape
    plane = (height + 1) * row
    start, stop = row + plane, row + slices * plane

    def flat(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the planes between empty rows, and the same moved one voxel along x."""
        straight = np.zeros(stop + row, np.uint64)
        straight[row:stop].reshape(slices, height + 1, row)[:, :height] = planes
        moved = straight << np.uint64(1)
        moved[1:] |= straight[:-1] >> np.uint64(63)
        return straight, moved

    def back(bits: np.ndarray, z: int = 0, y: int = 0) -> np.ndarray:
        return bits[start - z * plane - y * row : stop - z * plane - y * row]

    def count(bits: np.ndarray) -> int:
        return int(np.bitwise_count(bits).sum(dtype=np.uint32))

    def plane_euler(straight: np.ndarray, moved: np.ndarray) -> int:
        """Vertices minus edges plus faces of closed pixels, for bits that start one row early."""
        wide = straight | moved
        edges = count(wide[row:]) + count(straight[row:] | straight[:-row])
        return count(wide[row:] | wide[:-row]) - edges + count(straight[row:])

    inner, outer = flat(phase), flat(rest)
    own = [bits[start - row : stop] for bits in inner]
    paired = [bits[start - row : stop] | bits[: stop - plane] for bits in inner]
    counts = [plane_euler(*paired) - plane_euler(*own)]
    for z, y, x in DIRECTIONS:
        here, there = int(x < 0), int(x > 0)
        leaving = back(inner[here]) & back(outer[there], z, y)
        counts.append(count(leaving | back(outer[here]) & back(inner[there], z, y)))
    return np.array(counts)


def end_crossings(phase: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Return the crossings in the outer half of an end slice, taking that half to be like its middle.

    Without them, a stack of n slices would be measured as if it had n - 1.
    """
    doubled = [np.stack([plane, plane]) for plane in (phase, rest)]
    return pattern_counts(*doubled)[1:] * np.array(DIRECTIONS)[:, 0] / 2


def crofton_area(crossings: np.ndarray, spacing: Sequence[float]) -> float:
    """Estimate a surface's area from its crossings along `DIRECTIONS`, for voxels of size `spacing`.

    A direction weighs as much as the part of the unit sphere that lies nearest to it.
    """
    steps = np.array(DIRECTIONS) * np.asarray(spacing, float)
    lengths = np.linalg.norm(steps, axis=1)
    # Equal cells of a hemisphere, on a golden-angle spiral.
    cells = np.arange(1 << 16) + 0.5
    heights, angles = cells / cells.size, cells * np.pi * (3 - 5**0.5)
    radii = np.sqrt(1 - heights**2)
    points = np.column_stack([heights, radii * np.sin(angles), radii * np.cos(angles)])
    nearest = np.abs(np.einsum("pi,di->pd", points, steps / lengths[:, None])).argmax(axis=1)
    weights = np.bincount(nearest, minlength=len(steps)) / cells.size
    return float(2 * np.prod(spacing) * np.sum(weights * crossings / lengths))
