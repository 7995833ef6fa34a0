"""Counts of 2×2×2 patterns in strings of bits, from the word `start` on."""

import numpy as np

from soilct_kernels.cpu.bits import population
from soilct_kernels.cpu.compiling import helper, loop


@helper
def _word(line: np.ndarray, at: int, x: int) -> np.uint64:
    """A word of a string of bits that is moved by `x`, which is 0 or 1."""
    word = line[np.uint64(at)]
    return word << np.uint64(x) | line[np.uint64(at - 1)] >> np.uint64(63) & np.uint64(x)


@helper
def _of_plane(own: np.uint64, own_left: np.uint64, above: np.uint64, above_left: np.uint64) -> int:
    """Vertices minus edges plus faces of closed pixels."""
    edges = population(own | own_left) + population(own | above)
    return population(own | own_left | above | above_left) - edges + population(own)


@loop
def euler(line: np.ndarray, start: int, row: int, plane: int) -> int:
    total = 0
    for at in range(start, line.size):
        a, b, c, d = (
            _word(line, at, 0),
            _word(line, at, 1),
            _word(line, at - row, 0),
            _word(line, at - row, 1),
        )
        back = at - plane
        total += _of_plane(
            a | _word(line, back, 0),
            b | _word(line, back, 1),
            c | _word(line, back - row, 0),
            d | _word(line, back - row, 1),
        ) - _of_plane(a, b, c, d)
    return total


@loop
def crossings(
    inner: np.ndarray, outer: np.ndarray, start: int, offsets: np.ndarray, xs: np.ndarray, counts: np.ndarray
) -> None:
    for step in range(counts.size):
        here, there, total = np.int64(xs[step] < 0), np.int64(xs[step] > 0), 0
        for at in range(start, inner.size):
            back = at - offsets[step]
            total += population(
                _word(inner, at, here) & _word(outer, back, there)
                | _word(outer, at, here) & _word(inner, back, there)
            )
        counts[step] = total
