"""The y and x passes of the distance transform.

A pass tries offsets 1, 2, 3... on 64 pixels at once, until none of them can get nearer. At the distances
found in soil this is several times faster than a lower envelope of parabolas, which does not vectorise.
"""

import numpy as np
from numba import njit

LANES = 64
# Offsets are tried four at a time, so they can pass the cap by this much.
MARGIN = 260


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
def transform(steps: np.ndarray, width: int, costs: np.ndarray, out: np.ndarray) -> None:
    height, stride = steps.shape
    limit, weight = costs[0, MARGIN], np.uint32(costs[0, 1])
    most = np.uint8(0)
    while costs[0, most] < limit:
        most = np.uint8(most + 1)
    columns = np.zeros(height * stride, costs.dtype)
    for y in range(height):
        for x in range(width):
            count = np.uint32(min(steps[y, x], most))
            columns[np.uint64(y * stride + x)] = min(np.uint32(count * count * weight), np.uint32(limit))
    row = np.full(stride + 2 * MARGIN, limit, costs.dtype)
    best = np.empty(LANES, costs.dtype)
    along_y, along_x = costs[1], costs[2]
    for y in range(height):
        for x in range(0, width, LANES):
            for i in range(LANES):
                best[i] = columns[np.uint64(y * stride + x + i)]
            _relax(columns, y * stride + x, stride, x, (height - 1) * stride + x, along_y, best)
            for i in range(LANES):
                row[np.uint64(MARGIN + x + i)] = best[i] if x + i < width else limit
        for x in range(0, stride, LANES):
            for i in range(LANES):
                best[i] = row[np.uint64(MARGIN + x + i)] if x + i < width else costs.dtype.type(0)
            _relax(row, MARGIN + x, np.int64(1), np.int64(0), row.size, along_x, best)
            for i in range(LANES):
                out[np.uint64(y * stride + x + i)] = best[i]
