"""Finding and painting the inscribed spheres that no neighbour covers."""

import numpy as np
from numba import njit

from soilct_kernels.cpu.bits import ONE, lowest


@njit(cache=True, nogil=True, error_model="numpy")
def _steps(square: int, weight: int) -> int:
    """The most steps whose weighted square is at most `square`."""
    return int(np.sqrt(square / weight))


@njit(cache=True, nogil=True, error_model="numpy")
def _gap(gain: int, weight: int) -> int:
    """A neighbour whose square is larger by `gain` covers all but what lies this many steps from it or more."""
    return int((max(gain, 0) + weight) / (2 * weight))


@njit(cache=True, nogil=True, error_model="numpy")
def ridge(
    before: np.ndarray,
    squares: np.ndarray,
    after: np.ndarray,
    centres: np.ndarray,
    stride: int,
    weights: tuple[int, int, int],
    out: np.ndarray,
) -> int:
    count = 0
    for index in range(centres.size):
        word = centres[index]
        while word:
            at = np.int64(lowest(index, word))
            word &= word - ONE
            square = np.int64(squares[at])
            up = np.int64(squares[at - stride]) if at >= stride else 0
            down = np.int64(squares[at + stride]) if at + stride < squares.size else 0
            # A row's neighbours at both ends are padding.
            back = (np.int64(before[at]) - square, up - square, np.int64(squares[at - 1]) - square)
            ahead = (np.int64(after[at]) - square, down - square, np.int64(squares[at + 1]) - square)
            nearest = 0
            for axis in range(3):
                nearest += weights[axis] * _gap(max(back[axis], ahead[axis]), weights[axis]) ** 2
            if nearest >= square:
                continue
            sphere, left = out[count], True
            sphere.at, sphere.square = at, square
            for axis in range(3):
                weight = weights[axis]
                elsewhere = nearest - weight * _gap(max(back[axis], ahead[axis]), weight) ** 2
                reach = _steps(square - 1 - elsewhere, weight)
                low = _gap(back[axis], weight) if back[axis] >= 0 else -reach
                high = -_gap(ahead[axis], weight) if ahead[axis] >= 0 else reach
                sphere.low[axis], sphere.high[axis] = low, high
                left &= low <= high
            count += left
    return count


@njit(cache=True, nogil=True, error_model="numpy")
def paint(levels: np.ndarray, spheres: np.ndarray, radii: np.ndarray, z: int, weights: tuple[int, int, int]) -> None:
    depth, height, stride = levels.shape
    flat = levels.reshape(-1)
    for index in range(spheres.size):
        sphere, level = spheres[index], radii[index]
        y, x = divmod(sphere.at, stride)
        left, right = max(sphere.low[2], -x), min(sphere.high[2], stride - 1 - x)
        aside = weights[2] * max(left, -right, 0) ** 2
        for dz in range(max(sphere.low[0], -z), min(sphere.high[0], depth - 1 - z) + 1):
            disc = sphere.square - 1 - weights[0] * dz * dz
            rows = _steps(max(disc - aside, 0), weights[1])
            for dy in range(max(sphere.low[1], -y, -rows), min(sphere.high[1], height - 1 - y, rows) + 1):
                half = _steps(disc - weights[1] * dy * dy, weights[2])
                centre = ((z + dz) * height + y + dy) * stride + x
                for at in range(centre + max(left, -half), centre + min(right, half) + 1):
                    flat[np.uint64(at)] = max(flat[np.uint64(at)], level)
