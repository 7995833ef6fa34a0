"""The first pass: labels become bit planes, and are counted by slice and by ring."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from soilct.jobs.job import Job
from soilct.jobs.records import Record, Records
from soilct.measures.layout import within
from soilct.measures.scratch import Put
from soilct.measures.source import Labels
from soilct.measures.workspace import LABELS, BlockTask
from soilct_kernels import bits, rings, threads

_RINGS_TO_THE_SIDE, _LEAST_RING_PIXELS = 32, 4


def ring_width(shape: tuple[int, ...], spacing: tuple[float, ...]) -> float:
    """A whole number of pixels, such that about 32 rings reach from a slice's middle to its far side."""
    half, pixel = max(shape[1] * spacing[1], shape[2] * spacing[2]) / 2, max(spacing[1:])
    return pixel * max(math.ceil(half / pixel / _RINGS_TO_THE_SIDE), _LEAST_RING_PIXELS)


@dataclass(frozen=True)
class Packing(BlockTask):
    """A task for each slab. Records hold the voxels of each of `labels.masks`, `by_slice` and `by_ring`.

    A run packs each slab as it labels it, and then `sources` says which labels a record must be made from.
    """

    labels: Labels
    sources: Sequence[str] = ()
    NAME = LABELS

    @property
    def count(self) -> int:
        return -(-self.space.layout.shape[0] // self.space.layout.slab)

    @property
    def lanes(self) -> int:
        """A compressed stream of labels is read fastest in order."""
        return 1

    def records(self, job: Job) -> Records:
        key = json.dumps([self.labels.key, self.labels.spacing])
        return job.records(f"measure-{self.name}", self.count, keep=False, key=key)

    def _span(self, index: int) -> range:
        layout = self.space.layout
        return range(layout.shape[0])[index * layout.slab :][: layout.slab]

    def read(self, index: int) -> np.ndarray:
        layout, span = self.space.layout, self._span(index)
        # Reading as much as a block's memory allows keeps a reader's threads busy and its chunks whole.
        voxel_bytes = sum(volume.dtype.itemsize for volume in self.labels.volumes)
        depth = max(layout.block >> (voxel_bytes - 1).bit_length(), layout.chunk)
        parts = (span[z : z + depth] for z in range(0, len(span), depth))
        return np.concatenate([self.pack(**self.labels.read(part)) for part in parts], axis=1)

    def pack(self, **voxels: np.ndarray) -> np.ndarray:
        """The bit planes (masks, slices, rows, words) of what `Labels.read` returns."""
        layout, depth = self.space.layout, len(voxels["labels"])
        planes = np.empty((len(self.labels.masks), depth, layout.shape[1], layout.words), np.uint64)

        def pack(z: int) -> None:
            part = slice(z, z + layout.chunk)
            planes[:, part] = self.labels.pack(**{name: values[part] for name, values in voxels.items()})

        threads.map(pack, range(0, depth, layout.chunk))
        return planes

    def measure(self, index: int, planes: np.ndarray, put: Put) -> Record:
        layout, spacing = self.space.layout, self.labels.spacing
        span, width = self._span(index), ring_width(layout.shape, spacing)
        pixel = [side / width for side in spacing[1:]]
        count = int(math.hypot(layout.shape[1] * pixel[0], layout.shape[2] * pixel[1])) + 1

        def store(sheet: range) -> tuple[np.ndarray, np.ndarray]:
            part = np.ascontiguousarray(planes[:, within(sheet, span)])
            for name, each in zip(self.labels.masks, part, strict=True):
                put(f"{name}/{sheet.start}", each)
            return bits.count(part), rings.ring_counts(part, pixel, count)

        by_slice, by_ring = zip(*threads.map(store, layout.sheets(span)), strict=True)
        counts = {"by_slice": np.concatenate(by_slice, axis=1), "by_ring": np.sum(by_ring, axis=0)}
        return counts | {"source": self.sources[index] if self.sources else None}

    def verify(self, index: int, record: Record) -> bool:
        return (not self.sources or record["source"] == self.sources[index]) and super().verify(index, record)
