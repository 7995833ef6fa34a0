"""Union-find on runs of set bits. A root is always the lowest member of its set."""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import leading_zeros

from soilct_kernels.cpu.bits import ONE, lowest, population

# A tally: cluster counts by size, their voxels, three parts of the sum of squares, and two sizes.
BINS = 48
SQUARES = 2 * BINS
LARGEST, PERCOLATING, TALLY = SQUARES + 3, SQUARES + 4, SQUARES + 5
# A core's sum of squared sizes passes 2**64, so sizes are split at this bit.
SPLIT = 20
TOP, BOTTOM = 1, 2


@njit(cache=True, nogil=True)
def _root(parent: np.ndarray, node: np.uint32) -> np.uint32:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@njit(cache=True, nogil=True)
def _link(
    runs: np.ndarray,
    ids: np.ndarray,
    others: np.ndarray,
    other_ids: np.ndarray,
    shift: int,
    offset: int,
    parent: np.ndarray,
) -> None:
    """Unite runs with the `others` that they touch, at a corner or more, once those are moved by `shift`."""
    i = j = np.uint64(0)
    while i < np.uint64(ids.size) and j < np.uint64(other_ids.size):
        stop, other_stop = runs[i + i + ONE], others[j + j + ONE] + shift
        if max(runs[i + i], others[j + j] + shift) <= min(stop, other_stop):
            a, b = _root(parent, np.uint32(ids[i])), _root(parent, np.uint32(other_ids[j] + offset))
            parent[max(a, b)] = min(a, b)
        i += np.uint64(stop <= other_stop)
        j += np.uint64(stop >= other_stop)


@njit(cache=True, nogil=True)
def _singletons(count: int) -> np.ndarray:
    parent = np.empty(count, np.uint32)
    for node in range(count):
        parent[node] = node
    return parent


@njit(cache=True, nogil=True)
def _runs(plane: np.ndarray) -> np.ndarray:
    count = 0
    for index in range(plane.size):
        count += 2 * np.int64(population(plane[index] & ~(plane[index] << ONE)))
    runs = np.empty(count, np.int32)
    count, carry = 0, np.uint64(0)
    for index in range(plane.size):
        word = plane[index] ^ (plane[index] << ONE | carry)
        carry = plane[index] >> np.uint64(63)
        while word:
            runs[count] = lowest(index, word)
            count += 1
            word &= word - ONE
    return runs[:count]


@njit(cache=True, nogil=True)
def _mark(
    marked: np.ndarray, plane: np.ndarray, runs: np.ndarray, ids: np.ndarray, ends: np.ndarray, end: int
) -> None:
    run = 0
    for index in range(marked.size):
        word = marked[index] & plane[index]
        while word:
            while runs[2 * run + 1] <= np.int64(lowest(index, word)):
                run += 1
            ends[ids[run]] |= end
            word &= word - ONE


@njit(cache=True, nogil=True)
def label(
    plane: np.ndarray, shifts: np.ndarray, top: np.ndarray, bottom: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the runs, the cluster of each, and each cluster's size and ends. Rows touch `shifts` apart."""
    runs = _runs(plane)
    parent = _singletons(runs.size // 2)
    ids = _singletons(parent.size).view(np.int32)
    for shift in shifts:
        _link(runs, ids, runs, ids, shift, np.int64(0), parent)
    sizes, count = np.zeros(parent.size, np.int64), 0
    for run in range(parent.size):
        ids[run] = count
        ids[run] = ids[parent[run]]
        count += parent[run] == run
        sizes[ids[run]] += runs[2 * run + 1] - runs[2 * run]
    ends = np.zeros(count, np.uint8)
    _mark(top, plane, runs, ids, ends, np.int64(TOP))
    _mark(bottom, plane, runs, ids, ends, np.int64(BOTTOM))
    return runs, ids, sizes[:count], ends


@njit(cache=True, nogil=True)
def join(
    first_ids: np.ndarray,
    upper_runs: np.ndarray,
    upper_ids: np.ndarray,
    lower_runs: np.ndarray,
    lower_ids: np.ndarray,
    last_ids: np.ndarray,
    offset: int,
    stride: int,
    sizes: np.ndarray,
    ends: np.ndarray,
    tally: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Merge the clusters of two pieces, the lower one's from `offset` on, and tally those that close.

    The open ones move to the front of `sizes` and `ends`. Returns the new ids on the outer faces, and
    their number.
    """
    parent = _singletons(sizes.size)
    for rows in range(-1, 2):
        _link(upper_runs, upper_ids, lower_runs, lower_ids, rows * stride, offset, parent)
    for node in range(parent.size):
        root = parent[node] = parent[parent[node]]
        if root != node:
            sizes[root] += sizes[node]
            ends[root] |= ends[node]
    renamed = np.zeros(parent.size, np.int32)
    for run in range(first_ids.size):
        renamed[parent[first_ids[run]]] = 1
    for run in range(last_ids.size):
        renamed[parent[last_ids[run] + offset]] = 1
    count = 0
    for node in range(parent.size):
        size = sizes[node]
        if renamed[node]:
            renamed[node], sizes[count], ends[count] = count, size, ends[node]
            count += 1
        elif parent[node] == node:
            octave, high, low = 63 - leading_zeros(size), size >> SPLIT, size & (1 << SPLIT) - 1
            tally[octave] += 1
            tally[BINS + octave] += size
            tally[SQUARES] += high * high
            tally[SQUARES + 1] += high * low
            tally[SQUARES + 2] += low * low
            tally[LARGEST] = max(tally[LARGEST], size)
            tally[PERCOLATING] += size * (ends[node] == TOP | BOTTOM)
    first, last = np.empty(first_ids.size, np.int32), np.empty(last_ids.size, np.int32)
    for run in range(first.size):
        first[run] = renamed[parent[first_ids[run]]]
    for run in range(last.size):
        last[run] = renamed[parent[last_ids[run] + offset]]
    return first, last, count
