"""The pass of `soilct convert`: a scan is copied into a store."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from soilct.io.store import Store
from soilct.io.volume import Volume
from soilct.jobs.batching import Batching, batchings, slab_voxels, writing_memory
from soilct.jobs.job import Job
from soilct.jobs.passes import Pass
from soilct.jobs.records import Record
from soilct.jobs.resources import Resources


@dataclass
class CopyTask:
    volume: Volume
    store: Store
    invert: bool

    def read(self, index: int) -> np.ndarray:
        return self.volume.read(*self.store.span(index))

    def compute(self, index: int, block: np.ndarray) -> np.ndarray:
        if not self.invert:
            return block
        return -block if block.dtype.kind == "f" else ~block

    def write(self, index: int, block: np.ndarray) -> Record:
        return {"tokens": [self.store.write(index, block)]}

    @property
    def stores(self) -> list[Store]:
        return [self.store]


@dataclass
class ConvertPass(Pass):
    volume: Volume
    invert: bool
    name, least_disk_share = "convert", 0.01

    def choices(self, resources: Resources) -> Iterable[Batching]:
        return batchings(resources, self.volume.shape)

    def memory(self, choice: Batching) -> int:
        volume, slab = self.volume, slab_voxels(self.volume.shape) * self.volume.dtype.itemsize
        writing = writing_memory(volume.shape, volume.dtype.type)
        return choice.memory(
            slab, slab if choice.overlap or self.invert else 0, 0, volume.read_memory, writing
        )

    def disk(self) -> int:
        return math.prod(self.volume.shape) * self.volume.dtype.itemsize

    def run(self, job: Job, batching: Batching) -> None:
        store = job.store(None, self.volume, self.volume.dtype.type, self.volume.legend)
        task = CopyTask(self.volume, store, self.invert)
        job.run_tasks(self.name, task, job.records(self.name, store.slabs), batching.overlap)
