"""Which voxels show the grey of air.

The darkest voxels do not: noise, edge fringes and streaks beside dense grains are all darker than air. Nor
do all wide dark bodies, since roots are often wider than any pore. So look for plateaus: places where a
whole square is dark.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

_SIDES = (1, 3, 5, 9, 15, 23)


@dataclass(frozen=True)
class Plateau:
    """The `middles` of squares of a `side`, their typical grey, and that of each square's brightest voxel."""

    side: int
    middles: tuple[np.ndarray, ...]
    level: float
    top: float

    @property
    def weight(self) -> int:
        return len(self.middles[0]) * self.side**2


def _widened(images: np.ndarray, step: int) -> np.ndarray:
    """From the maxima over squares, those over squares `step` wider. The images shrink by `step`."""
    images = np.maximum(images[:, step:], images[:, :-step])
    return np.maximum(images[:, :, step:], images[:, :, :-step])


class _Squares:
    """The squares of one side that lie wholly in something dark."""

    def __init__(self, side: int, smooth: np.ndarray, brightest: np.ndarray, dark: float) -> None:
        corners = np.unravel_index(np.flatnonzero(brightest <= dark), brightest.shape)
        self.side, self.middles = side, (corners[0], corners[1] + side // 2, corners[2] + side // 2)
        self.values, self.tops = smooth[self.middles], brightest[corners]

    def _plateau(self, chosen: np.ndarray) -> Plateau:
        level, top = (float(np.median(some[chosen])) for some in (self.values, self.tops))
        return Plateau(self.side, tuple(at[chosen] for at in self.middles), level, top)

    def darkest(self, count: int, tolerance: float) -> Plateau:
        """The `count` darkest, with all that noise could have made of the same grey."""
        count = min(count, len(self.tops) - 1)
        chosen = self.tops <= np.partition(self.tops, count)[count]
        for _ in range(3):
            chosen |= self.tops <= np.median(self.values[chosen]) + tolerance
        return self._plateau(chosen)

    def peak_near(self, start: float, reach: float, bandwidth: float) -> Plateau | None:
        """Those under the first peak of their histogram above `start`, if there is one within `reach`."""
        levels = start + bandwidth * np.arange(-1, reach / bandwidth + 0.3, 0.25)
        values = self.values[:: 1 + len(self.values) // 4000]
        density = np.exp(-0.5 * ((values - levels[:, None]) / bandwidth) ** 2).sum(axis=1)
        # A few stray squares make no peak.
        peaks = np.flatnonzero((np.diff(density) < 0) & (density[:-1] > max(12, 0.12 * density.max())))
        return self._plateau(np.abs(self.values - levels[peaks[0]]) < 1.5 * bandwidth) if len(peaks) else None


def _is_fringed(raw: np.ndarray, smooth: np.ndarray, plateau: Plateau, matrix: float) -> bool:
    """Tell whether a dark line runs along the inside of a plateau's edges."""
    contrast, near = matrix - plateau.level, np.zeros(smooth.shape, bool)
    near[plateau.middles] = True
    windows, reach = near.any(axis=(1, 2)), plateau.side + 16
    near, raw = ndimage.maximum_filter(near[windows], (1, reach, reach)), raw[windows]
    solid, rings = smooth[windows] > plateau.level + contrast / 2, []
    for _ in range(6):
        wider = _widened(_widened(np.pad(solid, ((0, 0), (1, 1), (1, 1))), 1), 1)
        if len(ring := raw[wider & ~solid & near]) > 40:
            rings.append(np.median(ring) + 3 * ring.std() / math.sqrt(len(ring)))
        solid = wider
    return bool(rings and min(rings) < plateau.level - 0.02 * contrast)


def find_air(raw: np.ndarray, smooth: np.ndarray, matrix: float, contrast: float, noise: float) -> Plateau:
    """Choose among the plateaus of windows (n, H, W). `noise` is what is left in `smooth`."""
    dense = np.pad(smooth > matrix + 0.5 * contrast, ((0, 0), (7, 7), (7, 7)))
    for step in (1, 2, 4, 7):
        dense = _widened(dense, step)
    if (
        dense.mean() < 0.5
        and (beside := np.where(dense, np.float32(matrix), smooth)).min() < matrix - 0.4 * contrast
    ):
        smooth, contrast = beside, min(contrast, matrix - float(np.quantile(beside[:, ::2, ::2], 3e-4)))
    dark = max(matrix - 0.3 * contrast, float(smooth.min()))
    brightest, width, wide, cores = smooth, 1, [], []
    count = int((smooth < matrix - 0.5 * contrast).sum()) // 150
    for side in (side for side in _SIDES if 2 * side <= max(2, min(smooth.shape[1:]))):
        while width < side:
            step = min(width, side - width)
            brightest, width = _widened(brightest, step), width + step
        squares = _Squares(side, smooth, brightest, dark)
        if not len(squares.tops):
            break
        plateau = squares.darkest(
            max(5, count // side), 0.03 * contrast + noise * min(0.8 + 0.15 * side, 2.5)
        )
        if side <= 3:
            darkest = plateau
        if side >= 9 and plateau.top - plateau.level <= 0.25 * (matrix - plateau.level) + 1.5 * noise:
            wide.append(plateau)
        if 5 <= side <= 9:
            cores.append(squares)
    peaks = (
        squares.peak_near(darkest.level, 3.5 * noise + 0.04 * contrast, max(0.7 * noise, 0.02 * contrast))
        for squares in cores[::-1]
    )
    best = next(filter(None, peaks), darkest)
    widest = max(wide, key=lambda plateau: plateau.weight, default=best)
    is_lighter = widest.level > best.level + 0.05 * contrast and widest.weight > best.weight
    return widest if is_lighter and _is_fringed(raw, smooth, widest, matrix) else best
