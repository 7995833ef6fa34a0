"""26-connected clusters of a volume of any depth, found on runs of voxels, without a label image.

A `Piece` stands for a range of slices. It lists only the clusters that reach its first or last slice,
since no other can grow; the rest are tallied and forgotten. Pieces join in any grouping, so one
operation labels a block a few slices at a time and merges the blocks of a core.
"""

from collections.abc import Iterable
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from soilct_kernels import bits
from soilct_kernels.cpu import components as loops


class Piece(NamedTuple):
    """Runs are (start, stop) positions in a flat bit plane, and ids index `sizes` and `ends`."""

    first_runs: np.ndarray
    first_ids: np.ndarray
    last_runs: np.ndarray
    last_ids: np.ndarray
    sizes: np.ndarray
    ends: np.ndarray
    tally: np.ndarray


_NO_FACE = np.empty(0, np.int32), np.empty(0, np.uint32)
EMPTY = Piece(
    *_NO_FACE, *_NO_FACE, np.empty(0, np.int64), np.empty(0, np.uint8), np.zeros(loops.TALLY, np.int64)
)


class Clusters(NamedTuple):
    """Bin k of `counts` and `voxels` holds the clusters of 2**k to 2**(k + 1) - 1 voxels."""

    counts: np.ndarray
    voxels: np.ndarray
    sum_of_squares: int
    largest: int
    percolating_voxels: int


def label(planes: np.ndarray, top: np.ndarray | None = None, bottom: np.ndarray | None = None) -> Piece:
    """Label a few bit planes. Clusters percolate between the voxels of the planes `top` and `bottom`."""
    depth, height, words = planes.shape
    row, area = 64 * words, 64 * words * (height + 1)

    def flat(given: np.ndarray) -> np.ndarray:
        """Put an empty row after each slice, so that its last row does not touch the next one's first."""
        spaced = np.zeros((depth, height + 1, words), np.uint64)
        spaced[:, :height] = given
        return spaced.reshape(-1)

    # A run that crosses into the next word is counted again, so there may be fewer.
    runs = np.empty(2 * int(bits.count(planes & ~(planes << np.uint64(1))).sum()), np.int32)
    runs = runs[: loops.find_runs(flat(planes), runs)]
    ids = np.arange(len(runs) // 2, dtype=np.uint32)
    parent, sizes = ids.copy(), np.zeros(len(ids), np.int64)
    for shift in (row, area - row, area, area + row) if depth > 1 else (row,):
        loops.link(runs, ids, runs, ids, shift, parent)
    sizes = sizes[: loops.number(runs, parent, ids, sizes)].copy()
    ends = np.zeros(len(sizes), np.uint8)
    for end, marked in ((loops.TOP, top), (loops.BOTTOM, bottom)):
        if marked is not None:
            loops.mark(flat(marked & planes), runs, ids, ends, end)
    first, last = np.searchsorted(runs, np.array([area, (depth - 1) * area], runs.dtype))
    first_face = runs[:first].copy(), ids[: first // 2].copy()
    return Piece(
        *first_face, runs[last:] - (depth - 1) * area, ids[last // 2 :].copy(), sizes, ends, EMPTY.tally
    )


def join(upper: Piece, lower: Piece, words: int) -> Piece:
    """Join two consecutive pieces, whose rows have `words` words."""
    tally = upper.tally + lower.tally
    tally[loops.LARGEST] = max(upper.tally[loops.LARGEST], lower.tally[loops.LARGEST])
    sizes, ends = np.concatenate([upper.sizes, lower.sizes]), np.concatenate([upper.ends, lower.ends])
    parent, offset = np.arange(len(sizes), dtype=np.uint32), len(upper.sizes)
    facing = lower.first_ids + offset
    for rows in (-1, 0, 1):
        loops.link(upper.last_runs, upper.last_ids, lower.first_runs, facing, 64 * words * rows, parent)
    faces, split = np.concatenate([upper.first_ids, lower.last_ids + offset]), len(upper.first_ids)
    count = loops.close(parent, faces, np.zeros_like(parent), sizes, ends, tally)
    return Piece(
        upper.first_runs, faces[:split], lower.last_runs, faces[split:], sizes[:count], ends[:count], tally
    )


def finish(pieces: Iterable[Piece], words: int) -> Clusters:
    """Join all the pieces of a volume, two at a time, and describe its clusters."""
    tally = reduce(partial(join, words=words), chain(pieces, [EMPTY]), EMPTY).tally
    high, mixed, low = (int(part) for part in tally[loops.SQUARES : loops.SQUARES + 3])
    return Clusters(
        tally[: loops.BINS],
        tally[loops.BINS : 2 * loops.BINS],
        (high << 2 * loops.SPLIT) + (2 * mixed << loops.SPLIT) + low,
        int(tally[loops.LARGEST]),
        int(tally[loops.PERCOLATING]),
    )
