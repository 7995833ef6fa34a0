"""26-connected clusters of a volume of any depth, found on runs of voxels, without a label image.

A `Piece` stands for a range of slices. It lists only the clusters that reach its first or last slice,
since no other can grow; the rest are tallied and forgotten. Pieces join in any grouping, so one
operation labels a block slice by slice and merges the blocks of a core.
"""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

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


EMPTY = Piece(
    *[np.empty(0, np.int32)] * 4, np.empty(0, np.int64), np.empty(0, np.uint8), np.zeros(loops.TALLY, np.int64)
)
_UNMARKED = np.empty(0, np.uint64)


class Clusters(NamedTuple):
    """Bin k of `counts` and `voxels` holds the clusters of 2**k to 2**(k + 1) - 1 voxels."""

    counts: np.ndarray
    voxels: np.ndarray
    sum_of_squares: int
    largest: int
    percolating_voxels: int


def of_slice(plane: np.ndarray, top: np.ndarray | None = None, bottom: np.ndarray | None = None) -> Piece:
    """Label one bit plane. The planes `top` and `bottom` mark the ends between which clusters percolate."""
    marks = [_UNMARKED if marked is None else marked.reshape(-1) for marked in (top, bottom)]
    runs, ids, sizes, ends = loops.label(plane.reshape(-1), 64 * plane.shape[1], *marks)
    return Piece(runs, ids, runs, ids, sizes, ends, EMPTY.tally)


def join(pieces: Iterable[Piece], words: int) -> Piece:
    """Join consecutive pieces, whose rows have `words` words. Two at a time are held."""

    def pair(upper: Piece, lower: Piece) -> Piece:
        tally = upper.tally + lower.tally
        tally[loops.LARGEST] = max(upper.tally[loops.LARGEST], lower.tally[loops.LARGEST])
        sizes, ends = np.concatenate([upper.sizes, lower.sizes]), np.concatenate([upper.ends, lower.ends])
        first_ids, last_ids, count = loops.join(
            *upper[1:4], *lower[:2], lower.last_ids, len(upper.sizes), 64 * words, sizes, ends, tally
        )
        return Piece(upper.first_runs, first_ids, lower.last_runs, last_ids, sizes[:count], ends[:count], tally)

    return reduce(pair, pieces)


def finish(pieces: Iterable[Piece], words: int) -> Clusters:
    """Join all the pieces of a volume and describe its clusters."""
    tally = join((piece for part in ([EMPTY], pieces, [EMPTY]) for piece in part), words).tally
    high, mixed, low = (int(part) for part in tally[loops.SQUARES : loops.SQUARES + 3])
    return Clusters(
        tally[: loops.BINS],
        tally[loops.BINS : 2 * loops.BINS],
        (high << 2 * loops.SPLIT) + (2 * mixed << loops.SPLIT) + low,
        int(tally[loops.LARGEST]),
        int(tally[loops.PERCOLATING]),
    )
