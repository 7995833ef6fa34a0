"""Stage one of dual segmentation: the grey level that divides pores from the rest."""

import math
from typing import NamedTuple

import numpy as np

from soilct_kernels import clustering
from soilct_kernels.backend import Array
from soilct_kernels.histogram import Totals

METHODS = ("kmeans", "fcm", "otsu")

# A class is taken for pore only if the matrix's own spread explains at most this share of it.
_MAX_MATRIX_SHARE = 0.25
# Densities are measured over windows that hold this share of the voxels.
_WINDOW = 0.1
# With this few levels in use, each is a material, and not a step of a coarse grey scale.
_FEW_LEVELS = 8


class _Peak(NamedTuple):
    """The matrix, as a normal distribution of grey levels that holds `share` of the voxels."""

    level: float
    sigma: float
    share: float

    def below(self, cuts: np.ndarray) -> np.ndarray:
        scores = (self.level - (cuts - 0.5)) / (self.sigma * math.sqrt(2))
        return self.share / 2 * np.array([math.erfc(score) for score in scores])


def darkest_class(totals: Totals, method: str, classes: int) -> Array:
    """Return each histogram's first level above its darkest class, or 0 if it has one level or none."""
    xp = totals.xp
    if method == "otsu":
        cuts = clustering.otsu(totals, classes)
    else:
        start = totals.starts(0.02, 0.98, classes)
        if method == "kmeans":
            centres = clustering.kmeans(totals, start)
        else:
            centres = clustering.fcm(*totals.nodes(), start, totals.high - totals.low)
        cuts = clustering.cuts_between(xp.sort(centres, axis=1))
    cut = xp.minimum(xp.maximum(cuts[:, :1], totals.low + 1), totals.high)
    return xp.where(totals.low < totals.high, cut, 0)[:, 0].astype(np.int64)


def safe_cut(histogram: np.ndarray, method: str) -> int:
    """Return the first level above the pores of one histogram, without splitting the matrix.

    That is the method's darkest class of 2, or else of 3, if it lies clear of the matrix's peak. If
    neither does, the pores are too few to form a class, and are what the peak's dark tail leaves unexplained.
    """
    levels = np.flatnonzero(histogram > 0)
    if len(levels) < 2:
        return 0
    totals = Totals(histogram[None])

    def share_below(cuts: np.ndarray) -> np.ndarray:
        return totals.count_below(cuts[None])[0] / totals.total[0]

    shares = np.linspace(0, 1, 101)
    quantiles = _smooth_quantiles(levels, histogram[levels], shares)
    steps = round(_WINDOW / 0.01)
    middles, widths = (quantiles[steps:] + quantiles[:-steps]) / 2, quantiles[steps:] - quantiles[:-steps]
    peak = _matrix_peak(middles, widths)

    candidates = []
    for classes in (2, 3):
        cut = darkest_class(totals, method, classes)
        if cut[0] <= peak.level and peak.below(cut)[0] <= _MAX_MATRIX_SHARE * share_below(cut)[0]:
            return int(cut[0])
        candidates.append(cut)

    # The cut that mislabels fewest voxels, if it gains more than counting noise would.
    cuts = np.unique(np.ceil(np.linspace(levels[0], peak.level, 512)))
    cuts = (
        np.ceil(_borders(levels)[np.searchsorted(levels, cuts)] + 0.5) if len(levels) > _FEW_LEVELS else cuts
    )
    gains = share_below(cuts) - 2 * peak.below(cuts)
    best = cuts[gains.argmax(), None]
    if gains.max() > 3 * math.sqrt(share_below(best)[0] / totals.total[0, 0]):
        # Blurred rims also stand out from a narrow peak: go no further than half-way to the pores' mean.
        for _ in range(clustering.MAX_ITERATIONS):
            mean = totals.sum_below(best[None])[0] / totals.count_below(best[None])[0]
            halfway = np.floor((mean + peak.level) / 2) + 1
            if halfway >= best:
                break
            best = halfway
        return int(best[0])

    # Nothing is darker than the peak. It is the pores itself if a valley parts it from a large class.
    for cut in candidates:
        dark = share_below(cut)[0]
        if 0.45 < dark < 0.8:
            reach = widths[round(dark / 0.01) :].min() / 2
            valley = np.diff(np.interp(cut[0] + np.array([-reach, reach]), quantiles, shares))[0]
            if valley < 0.75 * _WINDOW:
                return int(cut[0])
    return 0


def _borders(levels: np.ndarray) -> np.ndarray:
    """Return the edges of the stretch of grey that each occupied level stands for."""
    return np.concatenate([levels[:1] - 0.5, (levels[1:] + levels[:-1]) / 2, levels[-1:] + 0.5])


def _smooth_quantiles(levels: np.ndarray, counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return quantiles with each level's voxels spread over its stretch, which fills a comb's gaps."""
    running = np.concatenate([[0], np.cumsum(counts)]) / counts.sum()
    if len(levels) > _FEW_LEVELS:
        return np.interp(shares, running, _borders(levels))
    return np.interp(shares, np.repeat(running, 2)[1:-1], (levels[:, None] + (-0.1, 0.1)).ravel())


def _matrix_peak(middles: np.ndarray, widths: np.ndarray) -> _Peak:
    """Fit the densest window among those centred from the median to the upper quartile.

    Window i is centred on the (i + 5)% quantile. The search thus passes over pores that fill up to half
    of the scan, and dense mineral that fills up to a quarter.
    """
    densest = 45 + int(widths[45:71].argmin())

    def flanks(density: float) -> list[float]:
        """Return the levels on either side at which the density falls to this share of the peak's."""
        found = []
        for side in (slice(densest, None, -1), slice(densest, None)):
            rising = np.maximum.accumulate(widths[side])
            found.append(float(np.interp(widths[densest] / density, rising, middles[side])))
        return found

    level = sum(flanks(0.9)) / 2
    left, right = flanks(math.exp(-0.5))
    # Other materials can only widen a flank, so the narrower one is the matrix's own.
    sigma = max(min(level - left, right - level), widths[densest] / 2)
    return _Peak(level, sigma, min(_WINDOW / widths[densest] * sigma * math.sqrt(2 * math.pi), 1))
