"""Union-find on runs of set bits. A root is always the lowest member of its set."""

import numpy as np

from soilct_kernels.cpu.bits import ONE, leading_zeros, lowest, population
from soilct_kernels.cpu.compiling import helper, loop

# A tally: cluster counts by size, their voxels, three parts of the sum of squares, and two sizes.
BINS = 48
SQUARES = 2 * BINS
LARGEST, PERCOLATING, TALLY = SQUARES + 3, SQUARES + 4, SQUARES + 5
# A core's sum of squared sizes passes 2**64, so sizes are split at this bit.
SPLIT = 20
TOP, BOTTOM = 1, 2


@loop
def count_ends(planes: np.ndarray) -> int:
    count = population(planes[0] ^ planes[0] << ONE)
    for index in range(1, planes.size):
        count += population(planes[index] ^ (planes[index] << ONE | planes[index - 1] >> np.uint64(63)))
    return count


@loop
def find_runs(planes: np.ndarray, runs: np.ndarray) -> None:
    count = carry = np.uint64(0)
    for index in range(planes.size):
        word = planes[index] ^ (planes[index] << ONE | carry)
        carry = planes[index] >> np.uint64(63)
        while word:
            runs[count] = lowest(index, word)
            count += ONE
            word &= word - ONE


@helper
def _root(parent: np.ndarray, node: np.uint32) -> np.uint32:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@helper
def unite(parent: np.ndarray, first: np.uint32, second: np.uint32) -> None:
    a, b = _root(parent, first), _root(parent, second)
    parent[max(a, b)] = min(a, b)


@loop
def flatten(parent: np.ndarray) -> None:
    for node in range(parent.size):
        parent[node] = parent[parent[node]]


@loop
def link(
    runs: np.ndarray,
    ids: np.ndarray,
    others: np.ndarray,
    other_ids: np.ndarray,
    shift: int,
    overlap: int,
    parent: np.ndarray,
) -> None:
    """Unite runs with the `others` that they touch, or `overlap`, once those are moved by `shift`."""
    i = j = np.uint64(0)
    while i < np.uint64(ids.size) and j < np.uint64(other_ids.size):
        stop, other_stop = runs[i + i + ONE], others[j + j + ONE] + shift
        if (runs[i + i] + overlap <= other_stop) & (others[j + j] + shift + overlap <= stop):
            unite(parent, ids[i], other_ids[j])
        i += np.uint64(stop <= other_stop)
        j += np.uint64(stop >= other_stop)


@loop
def number(runs: np.ndarray, parent: np.ndarray, ids: np.ndarray, sizes: np.ndarray) -> int:
    """Give each run the number of its cluster, add up their sizes, and return how many there are."""
    count = 0
    for run in range(parent.size):
        ids[run] = count
        ids[run] = ids[parent[run]]
        count += parent[run] == run
        sizes[ids[run]] += runs[2 * run + 1] - runs[2 * run]
    return count


@helper
def _span(start: int, stop: int, index: int) -> np.uint64:
    """The bits of word `index` that lie in a run."""
    low, high = max(start - 64 * index, 0), min(stop - 64 * index, 64)
    return ~np.uint64(0) >> np.uint64(64 - high + low) << np.uint64(low)


@loop
def count_within(marked: np.ndarray, runs: np.ndarray, ids: np.ndarray, counts: np.ndarray) -> None:
    for run in range(ids.size):
        start, stop = runs[2 * run], runs[2 * run + 1]
        for index in range(start >> 6, (stop + 63) >> 6):
            counts[ids[run]] += population(marked[index] & _span(start, stop, index))


@loop
def draw(runs: np.ndarray, ids: np.ndarray, chosen: np.ndarray, planes: np.ndarray) -> None:
    for run in range(ids.size):
        if chosen[ids[run]]:
            start, stop = runs[2 * run], runs[2 * run + 1]
            for index in range(start >> 6, (stop + 63) >> 6):
                planes[index] |= _span(start, stop, index)


@loop
def moments(runs: np.ndarray, ids: np.ndarray, z0: int, rows: int, stride: int, sums: np.ndarray) -> None:
    for run in range(ids.size - 1, -1, -1):
        row, first = divmod(np.int64(runs[2 * run]), stride)
        z, y, n, own = (
            z0 + row // rows,
            row % rows,
            np.int64(runs[2 * run + 1] - runs[2 * run]),
            sums[ids[run]],
        )
        x = n * first + n * (n - 1) // 2
        xx = n * first * first + first * n * (n - 1) + (n - 1) * n * (2 * n - 1) // 6
        for k, term in enumerate((n * z, n * y, x, n * z * z, n * y * y, xx, n * z * y, z * x, y * x)):
            own[k] += term
        own[9], own[10] = z, max(own[10], z)


@loop
def close(
    parent: np.ndarray,
    faces: np.ndarray,
    renamed: np.ndarray,
    sizes: np.ndarray,
    ends: np.ndarray,
    tally: np.ndarray,
) -> int:
    """Merge linked clusters, and tally those that are not on the `faces`, which get their new ids.

    The open ones move to the front of `sizes` and `ends`. Returns their number.
    """
    for node in range(parent.size):
        root = parent[node] = parent[parent[node]]
        if root != node:
            sizes[root] += sizes[node]
            ends[root] |= ends[node]
    for run in range(faces.size):
        renamed[parent[faces[run]]] = 1
    count = 0
    for node in range(parent.size):
        size = sizes[node]
        if renamed[node]:
            renamed[node], sizes[count], ends[count] = count, size, ends[node]
            count += 1
        elif parent[node] == node:
            octave, high, low = 63 - leading_zeros(np.uint64(size)), size >> SPLIT, size & (1 << SPLIT) - 1
            tally[octave] += 1
            tally[BINS + octave] += size
            tally[SQUARES] += high * high
            tally[SQUARES + 1] += high * low
            tally[SQUARES + 2] += low * low
            tally[LARGEST] = max(tally[LARGEST], size)
            tally[PERCOLATING] += size * (ends[node] == TOP | BOTTOM)
    for run in range(faces.size):
        faces[run] = renamed[parent[faces[run]]]
    return count
