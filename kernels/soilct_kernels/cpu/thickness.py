"""Finding and painting the inscribed spheres that no neighbour covers."""

from typing import Any

import numpy as np
from numpy import int32

from soilct_kernels.cpu import simd as simd
from soilct_kernels.cpu.bits import ONE, lowest
from soilct_kernels.cpu.compiling import helper, loop
from soilct_kernels.cpu.distance import CAP

LANES = 16


@helper
def _uncovered(square: Any, neighbour: Any, weight: Any) -> Any:
    """The least offset away from a face neighbour at which its sphere may not cover this one."""
    return int32(-CAP) if neighbour < square else int32((neighbour - square + weight) / (weight + weight))


@helper
def _axis_cost(square: Any, low: Any, high: Any, weight: Any) -> Any:
    """The squared offset of a box from a sphere's centre along one axis, or `square` if the box is empty."""
    offset = max(low, int32(0)) + min(high, int32(0))
    return int32(weight * offset * offset) if low <= high else int32(square)


@helper
def _leaves_centre(square: Any, low: Any, high: Any, weight: Any) -> Any:
    """Whether a sphere and its box both reach beyond the centre along one axis."""
    return ((low != 0) | (high != 0)) & (weight < square)


@helper
def most_steps(room: int, inverse: float) -> int:
    """The most steps whose square is at most `room` times the `inverse` of a weight."""
    return int(np.sqrt((room + 0.5) * inverse))


@loop
def ridge(
    squares: np.ndarray,
    centres: np.ndarray,
    height: int,
    stride: int,
    weights: tuple[int, ...],
    out: np.ndarray,
) -> int:
    count, area, words, unit = 0, height * stride, stride // 64, min(weights[0], weights[1], weights[2])
    for row in range(centres.size // words):
        # A row's neighbours at both ends are padding. The first and last rows look at padding too.
        above, below = row % height > 0, row % height < height - 1
        for index in range(row * words, (row + 1) * words):
            word = centres[index]
            while word:
                at = np.int64(lowest(index, word)) + area
                word &= word - ONE
                square = np.int64(squares[np.uint64(at)])
                if square <= unit:
                    continue
                back = at - area, at - stride if above else stride - 1, at - 1
                ahead = at + area, at + stride if below else stride - 1, at + 1
                sphere, nearest, spreads = out[count], np.int64(0), np.bool_(False)
                sphere.at, sphere.square = at - area, square
                for axis in range(3):
                    low = _uncovered(square, np.int64(squares[np.uint64(back[axis])]), weights[axis])
                    high = -_uncovered(square, np.int64(squares[np.uint64(ahead[axis])]), weights[axis])
                    sphere.low[axis], sphere.high[axis] = low, high
                    nearest += _axis_cost(square, low, high, weights[axis])
                    spreads |= _leaves_centre(square, low, high, weights[axis])
                count += int(spreads & (nearest < square))
    return count


@loop
def sort(spheres: np.ndarray, limits: np.ndarray, ends: np.ndarray, out: np.ndarray) -> None:
    count = low = 0
    for tier in range(limits.size):
        for index in range(spheres.size):
            if low <= spheres[index].square < limits[tier]:
                out[count] = spheres[index]
                count += 1
        low, ends[tier + 1] = limits[tier], count


@loop
def paint(
    levels: np.ndarray, spheres: np.ndarray, own: np.ndarray, first: int, weights: tuple[int, ...]
) -> None:
    depth, height, stride = levels.shape
    flat, inverse = levels.reshape(-1), (1 / weights[0], 1 / weights[1], 1 / weights[2])
    for index in range(spheres.size):
        sphere, level = spheres[index], own[index]
        row = np.uint32(sphere.at) // np.uint32(stride)
        z = np.int64(row // np.uint32(height))
        z, y, x = z + first, np.int64(row) - z * height, sphere.at - np.int64(row) * stride
        left, right = max(sphere.low[2], -x), min(sphere.high[2], stride - 1 - x)
        top, bottom = max(sphere.low[1], -y), min(sphere.high[1], height - 1 - y)
        aside = weights[2] * max(left, -right, 0) ** 2
        room = sphere.square - 1 - aside - weights[1] * max(top, -bottom, 0) ** 2
        slices = most_steps(room, inverse[0]) if room >= 0 else -1
        for dz in range(max(sphere.low[0], -slices, -z), min(sphere.high[0], slices, depth - 1 - z) + 1):
            disc = sphere.square - 1 - weights[0] * dz * dz
            rows = most_steps(disc - aside, inverse[1])
            for dy in range(max(top, -rows), min(bottom, rows) + 1):
                half = most_steps(disc - weights[1] * dy * dy, inverse[2])
                centre = ((z + dz) * height + y + dy) * stride + x
                at, stop = centre + max(left, -half), centre + min(right, half) + 1
                while at < stop:
                    start = min(at, flat.size - LANES)
                    chosen = (1 << min(stop - start, LANES)) - (1 << at - start)
                    simd.store(flat, start, simd.raised(simd.load(flat, start, LANES), chosen, level))
                    at = start + LANES
