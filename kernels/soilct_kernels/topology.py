"""Euler number and Crofton surface area, from the 2×2×2 patterns of bit planes.

Both are linear in the pattern counts. So only the sums that they need are counted, 64 voxels at a time,
and those add across blocks.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from soilct_kernels.cpu import topology as loops

# One of each pair of opposite steps (z, y, x) to the 26 neighbours.
DIRECTIONS = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]


def _string(planes: np.ndarray) -> tuple[np.ndarray, int, int, int]:
    """Bit planes (n + 1, H, words) between empty rows, the start of the second, and their strides."""
    slices, height, row = planes.shape
    plane = (height + 1) * row
    line = np.zeros(2 * row + slices * plane, np.uint64)
    line[2 * row :].reshape(slices, height + 1, row)[:, :height] = planes
    return line, 2 * row + plane, row, plane


def euler(phase: np.ndarray) -> int:
    """The first of `pattern_counts`."""
    return loops.euler(*_string(phase))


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
    inner, start, row, plane = _string(phase)
    counts, (z, y, x) = np.empty(1 + len(DIRECTIONS), np.int64), np.array(DIRECTIONS).T.copy()
    counts[0] = loops.euler(inner, start, row, plane)
    loops.crossings(inner, _string(rest)[0], start, z * plane + y * row, x, counts[1:])
    return counts


def end_crossings(phase: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Return the crossings in the outer half of an end slice, taking that half to be like its middle.

    Without them, a stack of n slices would be measured as if it had n - 1.
    """
    doubled = [np.stack([plane, plane]) for plane in (phase, rest)]
    return pattern_counts(*doubled)[1:] * np.array(DIRECTIONS)[:, 0] / 2


def crofton_weights(spacing: Sequence[float]) -> np.ndarray:
    """The area that a surface has for each crossing along `DIRECTIONS`, with voxels of size `spacing`.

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
    return 2 * np.prod(spacing) * weights / lengths
