"""Masks as bit planes: one bit a voxel, in rows of 64-bit words.

A row always ends in at least one spare bit, which is clear. Planes can therefore be read as one flat
string of bits in which rows never touch. Arrays that go with them have the same padded width.
"""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from soilct_kernels.cpu import bits as loops

LEVELS = 1 << 16


def pack(mask: np.ndarray) -> np.ndarray:
    """Pack the last axis of a boolean array into uint64 words."""
    width = mask.shape[-1]
    packed = np.zeros((*mask.shape[:-1], 8 * (width // 64 + 1)), np.uint8)
    packed[..., : (width + 7) // 8] = np.packbits(mask, axis=-1, bitorder="little")
    return packed.view(np.uint64)


def unpack(planes: np.ndarray, width: int) -> np.ndarray:
    return np.unpackbits(planes.view(np.uint8), axis=-1, count=width, bitorder="little").view(bool)


def shifted(planes: np.ndarray, x: int) -> np.ndarray:
    """Move all bits by -1, 0 or 1 along x. One that leaves its row lands on a spare bit."""
    if not x:
        return planes
    flat, one, rest = planes.reshape(-1), np.uint64(1), np.uint64(63)
    moved = flat << one if x > 0 else flat >> one
    if x > 0:
        moved[1:] |= flat[:-1] >> rest
    else:
        moved[:-1] |= flat[1:] << rest
    return moved.reshape(planes.shape)


def count(planes: np.ndarray) -> np.ndarray:
    """Count the set bits of each plane."""
    return np.bitwise_count(planes).sum(axis=(-2, -1), dtype=np.int64)


def gather(values: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """List the uint16 values at the set bits."""
    listed = np.empty(int(count(planes).sum()), np.uint16)
    loops.move(values.reshape(-1), planes.reshape(-1), listed, True)
    return listed


def scatter(listed: np.ndarray, planes: np.ndarray, values: np.ndarray) -> None:
    """Put what `gather` listed back at the set bits."""
    loops.move(values.reshape(-1), planes.reshape(-1), listed, False)


def fill(values: np.ndarray, planes: np.ndarray, value: Any) -> None:
    """Set the contiguous `values` at the set bits."""
    loops.fill(values.reshape(-1), planes.reshape(-1), value)


def select(planes: np.ndarray, listed: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """Keep the set bits whose listed value is at least `least`, and their values."""
    kept, values = np.empty_like(planes), np.empty_like(listed)
    return kept, values[: loops.select(planes.reshape(-1), listed, least, kept.reshape(-1), values)]


def histogram(values: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Count each uint16 value at the set bits."""
    counts = np.zeros(LEVELS, np.uint32)
    loops.histogram(values.reshape(-1), planes.reshape(-1), counts)
    return counts


def histogram_of_listed(listed: np.ndarray) -> np.ndarray:
    counts = np.zeros(LEVELS, np.uint32)
    loops.histogram_of_listed(listed, counts)
    return counts


def first_hits(planes: Iterable[np.ndarray], pending: np.ndarray, out: np.ndarray, start: int) -> None:
    """Write to each `pending` column of `out` the number of the first plane, from `start`, that holds it."""
    for number, plane in enumerate(planes, start):
        if not loops.first_hits(plane.reshape(-1), pending.reshape(-1), out.reshape(-1), number):
            break


class Places:
    """The set bits of planes, numbered in their order. It takes half a bit for each voxel."""

    def __init__(self, planes: np.ndarray) -> None:
        counts = np.bitwise_count(planes).ravel()
        self._planes, self._before = planes, (counts.cumsum(dtype=np.int32) - counts).reshape(planes.shape)

    @classmethod
    def of(cls, cells: np.ndarray, shape: Any) -> Self:
        planes = np.zeros((shape[0], shape[1], shape[2] // 64 + 1), np.uint64)
        np.bitwise_or.at(
            planes, (cells[0], cells[1], cells[2] >> 6), np.uint64(1) << (cells[2] & 63).astype(np.uint64)
        )
        return cls(planes)

    def cells(self) -> np.ndarray:
        """Their int32 (z, y, x), as (3, n)."""
        cells = np.empty((3, int(count(self._planes).sum())), np.int32)
        loops.cells(self._planes, cells)
        return cells

    def find(self, cells: np.ndarray, axis: int, step: int) -> np.ndarray:
        """The number of the bit a `step` along an axis from each of `cells`, or -1 where none is set."""
        found = np.empty(cells.shape[1], np.int32)
        loops.find(self._planes, self._before, cells, *(step * (axis == each) for each in range(3)), found)
        return found
