"""26-connected clusters of a volume of any depth, found on runs of voxels, without a label image.

A `Piece` stands for a range of slices. It lists only the clusters that reach its first or last slice,
since no other can grow; the rest are tallied and forgotten. Pieces join in any grouping, so one
operation labels a block a few slices at a time and merges the blocks of a core.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple, Self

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


@dataclass(frozen=True)
class Runs:
    """The `runs` of some bit planes of this `shape`, each run's cluster, and the clusters' sizes."""

    shape: tuple[int, ...]
    runs: np.ndarray
    ids: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, planes: np.ndarray, faces_only: bool = False) -> Self:
        """Label fewer than 2**31 bits. Voxels join at faces, edges and corners, unless `faces_only`."""
        depth, height, words = planes.shape
        row, area = 64 * words, 64 * words * (height + 1)
        flat = _spaced(planes)
        runs = np.empty(loops.count_ends(flat), np.int32)
        loops.find_runs(flat, runs)
        ids = np.arange(len(runs) // 2, dtype=np.uint32)
        parent, sizes = ids.copy(), np.zeros(len(ids), np.int64)
        for shift in ((row, area) if faces_only else (row, area - row, area, area + row))[
            : 4 if depth > 1 else 1
        ]:
            loops.link(runs, ids, runs, ids, shift, int(faces_only), parent)
        return cls(planes.shape, runs, ids, sizes[: loops.number(runs, parent, ids, sizes)].copy())

    def count(self, marked: np.ndarray) -> np.ndarray:
        """How many of each cluster's voxels are set in planes of the same shape."""
        counts = np.zeros(len(self.sizes), np.int64)
        loops.count_within(_spaced(marked), self.runs, self.ids, counts)
        return counts

    def planes(self, chosen: np.ndarray) -> np.ndarray:
        """The bit planes of the `chosen` clusters."""
        return _drawn(self.runs, self.ids, chosen, self.shape)

    def only(self, chosen: np.ndarray) -> "Runs":
        """The `chosen` clusters, numbered anew."""
        kept, ids = chosen[self.ids], (chosen.cumsum() - 1).astype(np.uint32)
        return Runs(
            self.shape, self.runs.reshape(-1, 2)[kept].ravel(), ids[self.ids[kept]], self.sizes[chosen]
        )

    def moments(self, z0: int) -> np.ndarray:
        """Each cluster's sums of z, y, x, zz, yy, xx, zy, zx and yx, and its first and last slice."""
        sums = np.zeros((len(self.sizes), 11), np.int64)
        loops.moments(self.runs, self.ids, z0, self.shape[1] + 1, 64 * self.shape[2], sums)
        return sums

    def piece(self, ends: np.ndarray) -> Piece:
        area = 64 * self.shape[2] * (self.shape[1] + 1)
        runs, ids, start = self.runs, self.ids, (self.shape[0] - 1) * area
        first, last = np.searchsorted(runs, np.array([area, start], runs.dtype))
        faces = runs[:first].copy(), ids[: first // 2].copy(), runs[last:] - start, ids[last // 2 :].copy()
        return Piece(*faces, self.sizes, ends, EMPTY.tally)


def _spaced(planes: np.ndarray) -> np.ndarray:
    """Put an empty row after each slice, so that its last row does not touch the next one's first."""
    spaced = np.zeros((len(planes), planes.shape[1] + 1, planes.shape[2]), np.uint64)
    spaced[:, :-1] = planes
    return spaced.reshape(-1)


def _drawn(runs: np.ndarray, ids: np.ndarray, chosen: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    spaced = np.zeros((shape[0], shape[1] + 1, shape[2]), np.uint64)
    loops.draw(runs, ids, chosen, spaced.reshape(-1))
    return np.ascontiguousarray(spaced[:, :-1])


def label(planes: np.ndarray, top: np.ndarray | None = None, bottom: np.ndarray | None = None) -> Piece:
    """Label a few bit planes. Clusters percolate between the voxels of the planes `top` and `bottom`."""
    found = Runs.of(planes)
    ends = np.zeros(len(found.sizes), np.uint8)
    for end, marked in ((loops.TOP, top), (loops.BOTTOM, bottom)):
        if marked is not None:
            ends[found.count(marked) > 0] |= end
    return found.piece(ends)


def _unite(upper: Piece, lower: Piece, offsets: tuple[int, int], words: int, parent: np.ndarray) -> None:
    """Link the facing clusters of two pieces, whose ids start at these `offsets` in `parent`."""
    above, below = upper.last_ids + offsets[0], lower.first_ids + offsets[1]
    for rows in (-1, 0, 1):
        loops.link(upper.last_runs, above, lower.first_runs, below, 64 * words * rows, 0, parent)


def merged(upper: Piece, lower: Piece, words: int) -> np.ndarray:
    """For each cluster of two consecutive pieces, the first of those that it is one with."""
    parent = np.arange(len(upper.sizes) + len(lower.sizes), dtype=np.uint32)
    _unite(upper, lower, (0, len(upper.sizes)), words, parent)
    loops.flatten(parent)
    return parent


def reaching(pieces: Iterable[Piece], end: int, words: int) -> list[np.ndarray]:
    """For each piece of a volume, which of its clusters reach the top (0) or the bottom (1) by any way."""
    parent, ends, starts, upper = np.empty(0, np.uint32), [], [0, 0], EMPTY
    for lower in pieces:
        starts.append(starts[-1] + len(lower.sizes))
        if starts[-1] > len(parent):
            parent = np.append(parent, np.arange(len(parent), 2 * starts[-1], dtype=np.uint32))
        _unite(upper, lower, (starts[-3], starts[-2]), words, parent)
        ends.append(lower.ends & (loops.TOP, loops.BOTTOM)[end] > 0)
        upper = lower
    loops.flatten(parent := parent[: starts[-1]])
    reached = np.zeros(len(parent), bool)
    reached[parent[np.concatenate(ends)]] = True
    return np.split(reached[parent], starts[2:-1])


def face_planes(piece: Piece, chosen: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
    """The bit planes, of this `shape`, of the `chosen` clusters in a piece's first and last slice."""
    return [_drawn(*face, chosen, (1, *shape))[0] for face in (piece[:2], piece[2:4])]


def join(upper: Piece, lower: Piece, words: int) -> Piece:
    """Join two consecutive pieces, whose rows have `words` words."""
    tally = upper.tally + lower.tally
    tally[loops.LARGEST] = max(upper.tally[loops.LARGEST], lower.tally[loops.LARGEST])
    sizes, ends = np.concatenate([upper.sizes, lower.sizes]), np.concatenate([upper.ends, lower.ends])
    parent, offset = np.arange(len(sizes), dtype=np.uint32), len(upper.sizes)
    _unite(upper, lower, (0, offset), words, parent)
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
