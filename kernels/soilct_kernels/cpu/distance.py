"""The three passes of the distance transform.

Along y and x, a pass tries offsets 1, 2, 3... on 64 pixels at once, until none of them can get nearer. At the distances
found in soil this is several times faster than a lower envelope of parabolas, which does not vectorise.
"""

import numpy as np
from numba import njit

from soilct_kernels import distance_formulas

LANES = 64
# Offsets are tried four at a time, so they can pass the cap by this much.
MARGIN = 260
# The bits of each byte, as eight bytes.
_SPREAD = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.uint64)

_onward = njit(cache=True, nogil=True)(distance_formulas.onward)


@njit(cache=True, nogil=True)
def _spread(words: np.ndarray, out: np.ndarray) -> None:
    for index in range(words.size):
        for byte in range(8):
            out[np.uint64(8 * index + byte)] = _SPREAD[words[index] >> np.uint64(8 * byte) & np.uint64(255)]


@njit(cache=True, nogil=True)
def sweep(
    features: np.ndarray, above: np.ndarray, below: np.ndarray, y0: int, y1: int, steps: np.ndarray
) -> None:
    depth, _, stride = steps.shape
    spread = np.empty(stride // 8, np.uint64)
    is_feature, count = spread.view(np.uint8), np.empty(stride, np.uint8)
    for y in range(y0, y1):
        for x in range(stride):
            count[x] = above[y, x]
        for z in range(depth):
            _spread(features[z, y], spread)
            for x in range(stride):
                steps[z, y, x] = count[x] = _onward(count[x], is_feature[x] == 0)
        for x in range(stride):
            count[x] = below[y, x]
        for z in range(depth - 1, -1, -1):
            for x in range(stride):
                steps[z, y, x] = count[x] = min(steps[z, y, x], _onward(count[x], np.bool_(True)))


@njit(cache=True, nogil=True)
def _relax(
    source: np.ndarray, centre: int, step: int, low: int, high: int, costs: np.ndarray, best: np.ndarray
) -> None:
    """Lower `best` by the squares at `centre` ± k·`step`, kept between `low` and `high`, plus `costs[k]`."""
    square, at = costs.dtype.type, np.uint64
    limit, worst = costs[MARGIN], square(0)
    for i in range(LANES):
        worst = max(worst, best[i])
    k = 1
    while costs[k] < worst:
        c0, c1, c2, c3 = costs[k], costs[k + 1], costs[k + 2], costs[k + 3]
        # Taking the minimum with these first keeps the sums from overflowing.
        r0, r1, r2, r3 = square(limit - c0), square(limit - c1), square(limit - c2), square(limit - c3)
        a0, b0 = at(max(centre - k * step, low)), at(min(centre + k * step, high))
        a1, b1 = at(max(centre - (k + 1) * step, low)), at(min(centre + (k + 1) * step, high))
        a2, b2 = at(max(centre - (k + 2) * step, low)), at(min(centre + (k + 2) * step, high))
        a3, b3 = at(max(centre - (k + 3) * step, low)), at(min(centre + (k + 3) * step, high))
        worst = square(0)
        for lane in range(LANES):
            j = at(lane)
            nearest = min(
                best[j],
                square(min(source[a0 + j], source[b0 + j], r0) + c0),
                square(min(source[a1 + j], source[b1 + j], r1) + c1),
                square(min(source[a2 + j], source[b2 + j], r2) + c2),
                square(min(source[a3 + j], source[b3 + j], r3) + c3),
            )
            best[j] = nearest
            worst = max(worst, nearest)
        k += 4


@njit(cache=True, nogil=True)
def transform(steps: np.ndarray, wanted: np.ndarray, width: int, costs: np.ndarray, out: np.ndarray) -> None:
    height, stride = steps.shape
    square, limit, weight = costs.dtype.type, costs[0, MARGIN], np.uint32(costs[0, 1])
    most = np.uint8(0)
    while costs[0, most] < limit:
        most = np.uint8(most + 1)
    columns = np.empty(height * stride, costs.dtype)
    for y in range(height):
        for x in range(stride):
            count = np.uint32(min(steps[y, x], most)) if x < width else np.uint32(0)
            columns[np.uint64(y * stride + x)] = min(np.uint32(count * count * weight), np.uint32(limit))
    row, best = np.empty(stride + 2 * MARGIN, costs.dtype), np.empty(LANES, costs.dtype)
    for x in range(row.size):
        row[x] = limit
    spread = np.empty(stride // 8, np.uint64)
    is_wanted, along_y, along_x = spread.view(np.uint8), costs[1], costs[2]
    for y in range(height):
        anything = np.uint64(0)
        for word in wanted[y]:
            anything |= word
        for x in range(0, width if anything else 0, LANES):
            for i in range(LANES):
                best[i] = columns[np.uint64(y * stride + x + i)]
            _relax(columns, y * stride + x, stride, x, (height - 1) * stride + x, along_y, best)
            for i in range(LANES):
                row[np.uint64(MARGIN + x + i)] = best[i]
        for x in range(width, stride):
            row[MARGIN + x] = limit
        _spread(wanted[y], spread)
        for x in range(0, stride, LANES):
            for i in range(LANES):
                best[i] = square(row[np.uint64(MARGIN + x + i)] * is_wanted[np.uint64(x + i)])
            _relax(row, MARGIN + x, np.int64(1), np.int64(0), row.size, along_x, best)
            for i in range(LANES):
                out[np.uint64(y * stride + x + i)] = best[i]
