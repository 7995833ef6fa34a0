"""k-means, Otsu's method, FCM and PFCM on histograms. All fits of a batch advance together."""

from collections.abc import Callable

import numpy as np

from soilct_kernels.backend import Array, array_module
from soilct_kernels.histogram import Totals

MAX_ITERATIONS = 1000
# Centres have settled when none moves by this share of the grey range.
TOLERANCE = 1e-6
# The variance of rounding to whole levels: no class is narrower.
_MIN_GAMMA = 1 / 12
_ZOOM_POINTS = 65


def kmeans(totals: Totals, start: Array) -> Array:
    """Return Lloyd's centres (fits, classes) from `start`. An empty class keeps its centre."""
    xp, centres = totals.xp, start
    for _ in range(MAX_ITERATIONS):
        cuts = xp.concatenate([totals.low, cuts_between(centres), totals.high + 1], axis=1)
        count, total = xp.diff(totals.count_below(cuts), axis=1), xp.diff(totals.sum_below(cuts), axis=1)
        previous, centres = centres, xp.where(count > 0, total / xp.maximum(count, 1), centres)
        if bool((centres == previous).all()):
            break
    return centres


def cuts_between(centres: Array) -> Array:
    """Return the first level that is nearer to the brighter of each two neighbouring centres."""
    return array_module(centres).floor((centres[:, :-1] + centres[:, 1:]) / 2) + 1


def otsu(totals: Totals, classes: int) -> Array:
    """Return the cuts (fits, classes - 1) with the largest variance between 2 or 3 classes."""
    xp, fits = totals.xp, len(totals.total)
    rows = xp.arange(fits)
    if classes == 2:
        cuts = xp.broadcast_to(totals.levels + 1, (fits, len(totals.levels)))
        return cuts[rows, between_classes(totals, totals.high + 1, cuts, totals.high + 1).argmax(axis=1)][
            :, None
        ]
    # Search all pairs of merged cuts, then ever finer grids round the best pair.
    grids = [totals.merged_cuts()] * 2
    for _ in range(4):
        size = grids[0].shape[1]
        left, right = xp.repeat(grids[0], size, axis=1), xp.tile(grids[1], (1, size))
        pair = xp.where(left <= right, between_classes(totals, totals.high + 1, left, right), -1).argmax(
            axis=1
        )
        best = xp.stack([left[rows, pair], right[rows, pair]], axis=1)
        for side, index in enumerate((pair // size, pair % size)):
            low = grids[side][rows, xp.maximum(index - 2, 0)][:, None]
            high = grids[side][rows, xp.minimum(index + 2, size - 1)][:, None]
            centre = best[:, side, None]
            step = xp.maximum(xp.ceil(xp.maximum(high - centre, centre - low) / (_ZOOM_POINTS // 2)), 1)
            grids[side] = centre + step * (xp.arange(_ZOOM_POINTS) - _ZOOM_POINTS // 2)
    return best


def between_classes(totals: Totals, end: Array, *cuts: Array) -> Array:
    """Return the sum of squares between the classes that rising `cuts` make of the levels below `end`."""
    xp = totals.xp
    mean = totals.sum_below(end) / xp.maximum(totals.count_below(end), 1)
    score = count_before = offset_before = 0
    for cut in (*cuts, end):
        count = totals.count_below(cut)
        offset = totals.sum_below(cut) - mean * count
        score = score + (offset - offset_before) ** 2 / xp.maximum(count - count_before, 1)
        count_before, offset_before = count, offset
    return score


def fcm(values: Array, weights: Array, start: Array, extent: Array, m: float = 2.0) -> Array:
    """Return the centres (fits, classes) of fuzzy c-means on weighted `values` (fits, nodes).

    `extent` (fits, 1) is the grey range, to which the tolerance is relative.
    """
    return _settle(lambda squared: _membership(squared, m) ** m, values, weights, start, extent)


def pfcm(
    values: Array, weights: Array, start: Array, extent: Array, a: float, b: float, m: float, eta: float
) -> tuple[Array, Array]:
    """Return the centres and the scales γ of possibilistic FCM (Pal et al. 2005), the darkest first.

    FCM from `start` gives the first centres and γ, which then stays fixed.
    """
    xp = array_module(values)
    centres = fcm(values, weights, start, extent, m)
    squared = _squared_distances(values, centres)
    pull = _membership(squared, m) ** m * weights[:, None]
    gamma = xp.maximum((pull * squared).sum(axis=2) / xp.maximum(pull.sum(axis=2), 1e-300), _MIN_GAMMA)

    def influence(squared: Array, scale: Array) -> Array:
        typicality = 1 / (1 + _power(squared * scale, 1 / (eta - 1)))
        return a * _membership(squared, m) ** m + b * typicality**eta

    centres = _settle(influence, values, weights, centres, extent, (b / gamma)[:, :, None])
    rows, order = xp.arange(len(centres))[:, None], xp.argsort(centres, axis=1)
    return centres[rows, order], gamma[rows, order]


def typical_radius(gamma: Array, b: float, eta: float, alpha: Array) -> Array:
    """Return the distance from a centre at which typicality falls to `alpha`."""
    return (gamma / b * (1 / alpha - 1) ** (eta - 1)) ** 0.5


def _squared_distances(values: Array, centres: Array) -> Array:
    distances = values[:, None, :] - centres[:, :, None]
    distances *= distances
    distances += 1e-20  # A value on a centre belongs to it, with no division by zero.
    return distances


def _power(base: Array, exponent: float) -> Array:
    if exponent == 1:
        return base
    with np.errstate(over="ignore"):
        return base**exponent


def _membership(squared: Array, m: float) -> Array:
    # Relative to the nearest centre, so that a large exponent cannot overflow.
    closeness = 1 / squared if m == 2 else (squared.min(axis=1, keepdims=True) / squared) ** (1 / (m - 1))
    closeness /= closeness.sum(axis=1, keepdims=True)
    return closeness


def _settle(
    influence: Callable[..., Array], values: Array, weights: Array, start: Array, extent: Array, *extra: Array
) -> Array:
    """Move each centre to the mean of the values, weighted by `influence`, until its fit has settled."""
    xp = array_module(values)
    settled, centres, moving = start.copy(), start, xp.arange(len(start))
    for _ in range(MAX_ITERATIONS):
        pull = influence(_squared_distances(values, centres), *extra)
        pull *= weights[:, None]
        mass = pull.sum(axis=2)
        pull *= values[:, None]
        previous, centres = centres, xp.where(mass > 0, pull.sum(axis=2) / xp.maximum(mass, 1e-300), centres)
        going = (xp.abs(centres - previous) > TOLERANCE * xp.maximum(extent, 1)).any(axis=1)
        if not bool(going.all()):
            settled[moving] = centres
            moving, centres, values, weights, extent = (
                array[going] for array in (moving, centres, values, weights, extent)
            )
            extra = tuple(array[going] for array in extra)
            if len(moving) == 0:
                break
    settled[moving] = centres
    return settled
