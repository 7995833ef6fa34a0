"""How a volume is cut for the measures, and the memory and disk that this takes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from soilct.io.store import slab_depth
from soilct_kernels.cpu.tubes import REACH

_CHUNK_VOXELS, _BLOCK_VOXELS, _MOST_BLOCK_VOXELS = 1 << 20, 1 << 24, 3 << 27
_USUAL_BLOCK, _LEAST_BLOCK = 64, 4
# Peak bytes for each voxel of a block beside its squared distance, of a thread's chunk, and of one slice.
_BLOCK_BYTES, _CHUNK_BYTES, _SLICE_BYTES, _LABELLING_BYTES = 2, 24, 16, 6
_DISK_BYTES_PER_VOXEL = 0.6


def _slices(voxels: int, shape: tuple[int, ...]) -> int:
    """The largest power of two of slices that hold at most so many voxels, or 1."""
    return 1 << max(voxels // _padded_area(shape), 1).bit_length() - 1


def _padded_area(shape: tuple[int, ...]) -> int:
    return shape[1] * (shape[2] // 64 + 1) * 64


@dataclass(frozen=True)
class BlockLayout:
    """A task takes a `block` of slices, and each of its `threads` a chunk at a time. Results stay the same.

    Blocks and chunks are powers of two, so the number of blocks tells how a volume was cut. The threads are
    shared by as many tasks as there are `lanes`.
    """

    shape: tuple[int, int, int]
    block: int
    threads: int
    lanes: int = 1

    @classmethod
    def choices(cls, shape: tuple[int, int, int], threads: int, lanes: int = 1) -> Iterator["BlockLayout"]:
        """From the most lanes and threads and the deepest blocks to the leanest layout."""
        usual = min(_USUAL_BLOCK, max(_slices(_MOST_BLOCK_VOXELS, shape), _LEAST_BLOCK))
        deepest = min(max(_slices(_BLOCK_VOXELS, shape), usual), 1 << (shape[0] - 1).bit_length())
        for count in range(min(lanes, -(-shape[0] // deepest)), 1, -1):
            yield cls(shape, deepest, threads, count)
        for count in range(threads, 0, -1):
            yield cls(shape, block := deepest, count)
            while block > max(_LEAST_BLOCK, count):
                yield cls(shape, block := block // 2, count)

    @property
    def blocks(self) -> int:
        return -(-self.shape[0] // self.block)

    @property
    def chunk(self) -> int:
        return min(_slices(_CHUNK_VOXELS, self.shape), self.block)

    @property
    def slab(self) -> int:
        """The slices in a file of bit planes."""
        return slab_depth(self.shape)

    def sheets(self, slices: range) -> list[range]:
        """The parts of such files that hold any of these slices. No layout changes them."""
        return self._parts(slices, min(_slices(_CHUNK_VOXELS, self.shape), self.slab))

    @property
    def words(self) -> int:
        """Words in a row of a bit plane."""
        return self.shape[2] // 64 + 1

    @property
    def _sharers(self) -> int:
        """The threads that a task counts on. Twice its part, since other tasks are not always busy."""
        return min(self.threads, -(-2 * self.threads // self.lanes))

    def memory(self, square_bytes: int, everything: bool = False) -> int:
        """Bytes that one task may hold. `everything` labels whole blocks, and follows tubes beyond."""
        busy = min(self._sharers, self.block // self.chunk)
        block = (self.block + 2) * (_BLOCK_BYTES + square_bytes + _LABELLING_BYTES * everything)
        block += everything * min(2 * REACH, self.shape[0]) // 8
        return _padded_area(self.shape) * (block + busy * self.chunk * _CHUNK_BYTES + _SLICE_BYTES)

    def span(self, index: int) -> range:
        """The slices of a block."""
        return range(index * self.block, min((index + 1) * self.block, self.shape[0]))

    def chunks(self, slices: range) -> list[range]:
        """The chunks that hold any of these slices."""
        return self._parts(slices, self.chunk)

    def _parts(self, slices: range, size: int) -> list[range]:
        start, depth = max(slices.start, 0) // size * size, self.shape[0]
        return [range(z, min(z + size, depth)) for z in range(start, min(slices.stop, depth), size)]

    def walk(self, read: Callable[[range], Any], slices: range) -> Iterator[Any]:
        """Yield slices one by one, up or down, reading a chunk only when it is reached."""
        for _, group in groupby(slices, lambda z: z // self.chunk):
            part = sorted(group)
            yield from read(range(part[0], part[-1] + 1))[:: slices.step]

    def shares(self, index: int) -> list[range]:
        """Cut a block into one range of whole chunks for each thread."""
        span = self.span(index)
        depth = self.chunk * -(-len(span) // (self.chunk * self._sharers))
        return [span[z : z + depth] for z in range(0, len(span), depth)]


def within(part: range, whole: range) -> slice:
    """The place of the slices `part` in an array that holds the slices `whole`."""
    return slice(part.start - whole.start, part.stop - whole.start)


def measure_disk(shape: tuple[int, int, int], everything: bool = False) -> int:
    """The scratch space that the measures take for a porous, noisy soil."""
    return round((1 + everything) * _DISK_BYTES_PER_VOXEL * math.prod(shape))
