"""The three passes of the distance transform.

Along y and x, a pass tries offsets 1, 2, 3... on 64 pixels at once, until none of them can get nearer. At
the distances found in soil this is several times faster than a lower envelope of parabolas, which does not
vectorise.
"""

from typing import Any

import numpy as np

from soilct_kernels import distance_formulas
from soilct_kernels.cpu import lanes
from soilct_kernels.cpu.compiling import helper, loop

LANES = 64
# Offsets are tried four at a time, so they can pass the cap by this much.
MARGIN = 260
# The bits of each byte, as eight bytes.
_SPREAD = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.uint64)

_onward = helper(distance_formulas.onward)


@helper
def _spread(words: np.ndarray, out: np.ndarray) -> None:
    for index in range(words.size):
        for byte in range(8):
            out[np.uint64(8 * index + byte)] = _SPREAD[words[index] >> np.uint64(8 * byte) & np.uint64(255)]


@loop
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


@helper
def _relax(
    best: Any, source: np.ndarray, centre: int, step: int, low: int, high: int, costs: np.ndarray
) -> Any:
    """Lower `best` by the squares at `centre` ± k·`step`, kept between `low` and `high`, plus `costs[k]`."""
    first = 1
    while lanes.any_above(best, costs[np.uint64(first)]):
        for extra in range(4):
            k = first + extra
            before = lanes.load(source, max(centre - k * step, low), LANES)
            after = lanes.load(source, min(centre + k * step, high), LANES)
            best = lanes.minimum(best, lanes.plus(lanes.minimum(before, after), costs[np.uint64(k)]))
        first += 4
    return best


@loop
def transform(
    steps: np.ndarray,
    wanted: np.ndarray,
    width: int,
    costs: np.ndarray,
    columns: np.ndarray,
    row: np.ndarray,
    out: np.ndarray,
) -> None:
    """`columns` is room for a slice, and `row` for a row between two margins, which hold the limit."""
    height, stride = steps.shape
    along_y, along_x, limit, weight = costs[1], costs[2], costs[0, MARGIN], np.uint32(costs[0, 1])
    most = np.uint8(0)
    while costs[0, most] < limit:
        most = np.uint8(most + 1)
    for y in range(height):
        for x in range(stride):
            count = np.uint32(min(steps[y, x], most))
            columns[np.uint64(y * stride + x)] = min(np.uint32(count * count * weight), np.uint32(limit))
    for y in range(height):
        anything = np.uint64(0)
        for index in range(stride // LANES):
            anything |= wanted[y, index]
        for x in range(0, width if anything else 0, LANES):
            inside = ~np.uint64(0) >> np.uint64(max(x + LANES - width, 0))
            best = lanes.where(inside, lanes.load(columns, y * stride + x, LANES), 0)
            best = _relax(best, columns, y * stride + x, stride, x, (height - 1) * stride + x, along_y)
            lanes.store(row, MARGIN + x, lanes.where(inside, best, limit))
        for x in range(0, stride, LANES):
            best = lanes.where(wanted[y, x // LANES], lanes.load(row, MARGIN + x, LANES), 0)
            best = _relax(best, row, MARGIN + x, np.int64(1), np.int64(0), row.size, along_x)
            lanes.store(out, y * stride + x, best)
