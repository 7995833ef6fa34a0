"""Cutting the boxes of wide spheres down to what the widest spheres near them leave uncovered."""

from typing import Any

import numpy as np

from soilct_kernels.cpu.compiling import helper, loop, vector_loop
from soilct_kernels.cpu.thickness import most_steps

# The widest sphere is kept for cells of this side, and of twice and four times that, from this radius on.
CELL, SCALES, WIDE = 4, 3, 14
# A box is cut if it has more rows than the first, until its parts have at most the second.
_MANY_ROWS, _FEW_ROWS = 400, 48
_MOST_RIVALS, _DEEPEST = 27 * SCALES + 7, 64


@loop
def find_peaks(squares: np.ndarray, start: int, stop: int, least: int, peaks: np.ndarray) -> bool:
    """Give the finest cells of some slices the flat place of their largest square, from `least` on."""
    flat, (_, height, stride), found = squares.reshape(-1), squares.shape, False
    for z in range(start, stop):
        for y in range(height):
            row, cells, count = squares[z, y], peaks[z // CELL, y // CELL], 0
            for x in range(stride):
                count += row[x] >= least
            for x in range(stride * (count > 0)):
                if row[x] >= least and (cells[x // CELL] < 0 or row[x] > flat[cells[x // CELL]]):
                    cells[x // CELL], found = (z * height + y) * stride + x, True
    return found


@loop
def coarsen(flat: np.ndarray, fine: np.ndarray, coarse: np.ndarray) -> None:
    for z, y, x in np.ndindex(fine.shape):
        at, best = fine[z, y, x], coarse[z // 2, y // 2, x // 2]
        if at >= 0 and (best < 0 or flat[at] > flat[best]):
            coarse[z // 2, y // 2, x // 2] = at


@helper
def _place(at: int, shape: tuple[int, ...]) -> tuple[Any, ...]:
    row = np.int64(np.uint32(at) // np.uint32(shape[2]))
    z = np.int64(np.uint32(row) // np.uint32(shape[1]))
    return z, row - z * shape[1], at - row * shape[2]


@loop
def _rivals(squares: np.ndarray, peaks: tuple[np.ndarray, ...], at: int, out: np.ndarray) -> int:
    """List the peaks near a sphere that are no smaller: their offsets, and the excess of their square."""
    flat, count = squares.reshape(-1), 0
    z, y, x = _place(at, squares.shape)
    for scale in range(SCALES):
        cells, side = peaks[scale], CELL << scale
        for k in range(max(z // side - 1, 0), min(z // side + 2, cells.shape[0])):
            for j in range(max(y // side - 1, 0), min(y // side + 2, cells.shape[1])):
                for i in range(max(x // side - 1, 0), min(x // side + 2, cells.shape[2])):
                    other = np.int64(cells[k, j, i])
                    if other >= 0 and other != at and flat[other] >= flat[at]:
                        place = _place(other, squares.shape)
                        out[0, count], out[1, count], out[2, count] = place[0] - z, place[1] - y, place[2] - x
                        out[3, count], count = flat[other] - flat[at], count + 1
    return count


@vector_loop
def _is_covered(
    box: np.ndarray, square: int, rivals: np.ndarray, count: int, weights: tuple[int, ...]
) -> bool:
    """Whether a box lies within a larger rival, or on a rival's side of the plane where the two meet."""
    z0, y0, x0, z1, y1, x1 = box[0], box[1], box[2], box[3], box[4], box[5]
    covering = 0
    for k in range(count):
        z, y, x, excess = rivals[0, k], rivals[1, k], rivals[2, k], rivals[3, k]
        farthest = weights[0] * max(z - z0, z1 - z) ** 2 + weights[1] * max(y - y0, y1 - y) ** 2
        farthest += weights[2] * max(x - x0, x1 - x) ** 2
        lead = weights[0] * (2 * min(z * z0, z * z1) - z * z) + weights[1] * (2 * min(y * y0, y * y1) - y * y)
        lead += weights[2] * (2 * min(x * x0, x * x1) - x * x)
        covering += (excess + lead > 0) | ((excess > 0) & (farthest < square + excess))
    return covering > 0


@helper
def _fit(box: np.ndarray, square: int, weights: tuple[int, ...]) -> int:
    """Shrink a box to its part of the sphere, and return its rows."""
    room = square - 1
    for axis in range(3):
        room -= weights[axis] * max(box[axis], -box[3 + axis], 0) ** 2
    if room < 0:
        return 0
    for axis in range(3):
        steps = most_steps(room + weights[axis] * max(box[axis], -box[3 + axis], 0) ** 2, 1 / weights[axis])
        box[axis], box[3 + axis] = max(box[axis], -steps), min(box[3 + axis], steps)
    return (box[3] - box[0] + 1) * (box[4] - box[1] + 1)


@loop
def cut(
    spheres: Any,
    squares: np.ndarray,
    peaks: tuple[np.ndarray, ...],
    z: int,
    weights: tuple[int, ...],
    out: Any,
) -> int:
    """Halve boxes until they are covered or small. Once `out` has no room to spare, they stay whole."""
    rivals, boxes = np.empty((4, _MOST_RIVALS), np.int64), np.empty((_DEEPEST, 6), np.int64)
    count, least = 0, WIDE * WIDE * min(weights[0], weights[1], weights[2])
    for index in range(spheres.size):
        sphere, near = spheres[index], 0
        for axis in range(3):
            boxes[0, axis], boxes[0, 3 + axis] = sphere.low[axis], sphere.high[axis]
        if sphere.square >= least and _fit(boxes[0], sphere.square, weights) > _MANY_ROWS:
            near = _rivals(squares, peaks, sphere.at + z * squares.shape[1] * squares.shape[2], rivals)
        top = 1
        while top:
            box, top = boxes[top - 1], top - 1
            rows = _fit(box, sphere.square, weights) if near else 1
            if not rows or (near and _is_covered(box, sphere.square, rivals, near, weights)):
                continue
            if rows <= _FEW_ROWS or count + top + 1 + spheres.size - index > out.size:
                out[count] = sphere
                for axis in range(3):
                    out[count].low[axis], out[count].high[axis] = box[axis], box[3 + axis]
                count += 1
                continue
            axis = 0 if box[3] - box[0] > box[4] - box[1] else 1
            # A row's voxels are painted many at a time.
            axis = 2 if box[5] - box[2] > 2 * (box[3 + axis] - box[axis]) else axis
            for side in range(6):
                boxes[top + 1, side] = box[side]
            box[3 + axis] = (box[axis] + box[3 + axis]) // 2
            boxes[top + 1, axis], top = box[3 + axis] + 1, top + 2
    return count
