"""Fill a box of voxels from a grid of chunks, on all threads."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from soilct_kernels import threads

Triple = tuple[int, int, int]
Position = tuple[int, ...]
Box = tuple[slice, ...]
# A chunk's position in the grid, the part of it that is wanted, and the voxels to fill with that part.
Piece = tuple[Position, Box, np.ndarray]


def destination(out: np.ndarray | None, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """A new array, or the first slices of the caller's buffer."""
    if out is None:
        return np.empty(shape, dtype)
    part = out[: shape[0]]
    if part.shape != tuple(shape) or part.dtype != dtype or not part.flags.c_contiguous:
        raise ValueError(f"out must be C-contiguous {dtype} with room for {tuple(shape)}, not {out.shape}")
    return part


def shares[Item](items: Sequence[Item], each: int = 1) -> list[Sequence[Item]]:
    """Cut `items` into `each` runs for every thread, since a task for each small item costs too much."""
    count = min(len(items), each * threads.available())
    return [items[i * len(items) // count : (i + 1) * len(items) // count] for i in range(count)]


def overlaps(span: range, side: int) -> Iterator[tuple[int, slice, slice]]:
    """Yield each chunk that `span` touches, with the common part in the chunk's and the span's indices."""
    for index in range(span.start // side, (span.stop - 1) // side + 1) if span else ():
        origin = index * side
        start, stop = max(span.start, origin), min(span.stop, origin + side)
        yield index, slice(start - origin, stop - origin), slice(start - span.start, stop - span.start)


def gather(
    out: np.ndarray, corner: Position, chunks: Position, fill: Callable[[Sequence[Piece]], None]
) -> None:
    """Have `fill` put the chunks into `out`, which is the box of the volume that starts at `corner`."""
    spans = [range(start, start + side) for start, side in zip(corner, out.shape, strict=True)]
    pieces = [
        ((k, j, i), (depth, rows, columns), out[z, y, x])
        for (k, depth, z), (j, rows, y), (i, columns, x) in itertools.product(*map(overlaps, spans, chunks))
    ]
    threads.map(fill, shares(pieces, 2))
