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
    *[np.empty(0, np.int32)] * 4,
    np.empty(0, np.int64),
    np.empty(0, np.uint8),
    np.zeros(loops.TALLY, np.int64),
)
_UNMARKED = np.empty(0, np.uint64)


class Clusters(NamedTuple):
    """Bin k of `counts` and `voxels` holds the clusters of 2**k to 2**(k + 1) - 1 voxels."""

    counts: np.ndarray
    voxels: np.ndarray
    sum_of_squares: int
    largest: int
    percolating_voxels: int


def label(planes: np.ndarray, top: np.ndarray | None = None, bottom: np.ndarray | None = None) -> Piece:
    """Label a few bit planes. The planes `top` and `bottom` mark the ends between which clusters percolate."""
    depth, height, words = planes.shape

    def flat(given: np.ndarray | None) -> np.ndarray:
        """Put an empty row after each slice, so that its last row does not touch the next one's first."""
        if given is None:
            return _UNMARKED
        spaced = np.zeros((depth, height + 1, words), np.uint64)
        spaced[:, :height] = given
        return spaced.reshape(-1)

    row, area = 64 * words, 64 * words * (height + 1)
    shifts = np.array([row, area - row, area, area + row][: 4 if depth > 1 else 1])
    runs, ids, sizes, ends = loops.label(flat(planes), shifts, flat(top), flat(bottom))
    first, last = np.searchsorted(runs, np.array([area, (depth - 1) * area], runs.dtype))
    faces = (
        runs[:first].copy(),
        ids[: first // 2].copy(),
        runs[last:] - (depth - 1) * area,
        ids[last // 2 :].copy(),
    )
    return Piece(*faces, sizes, ends, EMPTY.tally)


def join(upper: Piece, lower: Piece, words: int) -> Piece:
    """Join two consecutive pieces, whose rows have `words` words."""
    tally = upper.tally + lower.tally
    tally[loops.LARGEST] = max(upper.tally[loops.LARGEST], lower.tally[loops.LARGEST])
    sizes, ends = np.concatenate([upper.sizes, lower.sizes]), np.concatenate([upper.ends, lower.ends])
    first_ids, last_ids, count = loops.join(
        *upper[1:4], *lower[:2], lower.last_ids, len(upper.sizes), 64 * words, sizes, ends, tally
    )
    return Piece(upper.first_runs, first_ids, lower.last_runs, last_ids, sizes[:count], ends[:count], tally)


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
