"""Euler number and Crofton surface area, from the 2×2×2 patterns of bit planes.

Both are linear in the pattern counts. So only the sums that they need are counted, 64 voxels at a time,
and those add across blocks.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from soilct_kernels import bits

# One of each pair of opposite steps (z, y, x) to the 26 neighbours.
DIRECTIONS = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]


class _Flat:
    """Bit planes (n + 1, H, words) as one string, between empty rows. The first is the slice before."""

    def __init__(self, planes: np.ndarray) -> None:
        slices, height, self.row = planes.shape
        self.plane = (height + 1) * self.row
        self.start, self.stop = self.row + self.plane, self.row + slices * self.plane
        straight = np.zeros(self.stop + self.row, np.uint64)
        straight[self.row : self.stop].reshape(slices, height + 1, self.row)[:, :height] = planes
        self.bits = straight, bits.shifted(straight, 1)

    def back(self, x: int, z: int = 0, y: int = 0) -> np.ndarray:
        offset = z * self.plane + y * self.row
        return self.bits[x][self.start - offset : self.stop - offset]

    def euler(self) -> int:
        row, first = self.row, self.start - self.row

        def of_plane(straight: np.ndarray, moved: np.ndarray) -> int:
            """Vertices minus edges plus faces of closed pixels, for bits that start one row early."""
            wide = straight | moved
            edges = _count(wide[row:]) + _count(straight[row:] | straight[:-row])
            return _count(wide[row:] | wide[:-row]) - edges + _count(straight[row:])

        own = [each[first : self.stop] for each in self.bits]
        paired = [each[first : self.stop] | each[: self.stop - self.plane] for each in self.bits]
        return of_plane(*paired) - of_plane(*own)


def _count(words: np.ndarray) -> int:
    return int(np.bitwise_count(words).sum(dtype=np.uint32))


def euler(phase: np.ndarray) -> int:
    """The first of `pattern_counts`."""
    return _Flat(phase).euler()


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
    inner, outer = _Flat(phase), _Flat(rest)
    counts = [inner.euler()]
    for z, y, x in DIRECTIONS:
        here, there = int(x < 0), int(x > 0)
        counts.append(
            _count(inner.back(here) & outer.back(there, z, y) | outer.back(here) & inner.back(there, z, y))
        )
    return np.array(counts)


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
