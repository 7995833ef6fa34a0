"""The pass of `soilct phantom`: a synthetic scan, and its true phases as a store within it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from soilct.io.store import Store, slab_depth
from soilct.io.volume import Volume
from soilct.jobs.batching import slab_voxels
from soilct.jobs.job import Job
from soilct.jobs.passes import Pass
from soilct.jobs.records import Record
from soilct.jobs.resources import Resources
from soilct.labels import PHASES
from soilct.phantom.core import Phantom
from soilct_kernels import threads

TRUTH = "truth.ome.zarr"
# Each piece is made with a margin for the blur, so fewer threads are better than pieces thinner than this.
_THINNEST = 8


@dataclass
class PhantomTask:
    """Each of `threads` makes `piece` slices at a time."""

    phantom: Phantom
    stores: tuple[Store, Store]
    threads: int
    piece: int

    def read(self, index: int) -> None:
        return None

    def compute(self, index: int, _: None) -> list[np.ndarray]:
        start, stop = self.stores[0].span(index)
        blocks = [np.empty((stop - start, *store.shape[1:]), store.dtype) for store in self.stores]

        def fill(z: int) -> None:
            for block, part in zip(blocks, self.phantom.read(z, min(z + self.piece, stop)), strict=True):
                block[z - start :][: len(part)] = part

        with threads.limit(self.threads):
            threads.map(fill, range(start, stop, self.piece))
        return blocks

    def write(self, index: int, blocks: list[np.ndarray]) -> Record:
        tokens = [store.write(index, block) for store, block in zip(self.stores, blocks, strict=True)]
        return {
            "tokens": tokens,
            "counts": sum(np.bincount(image.ravel(), minlength=5) for image in blocks[1]),
        }


@dataclass
class PhantomPass(Pass):
    """A choice is a number of threads, and the slices in each one's piece. `like` has the geometry."""

    phantom: Phantom
    like: Volume
    name, outputs = "phantom", (TRUTH,)

    def choices(self, resources: Resources) -> Iterator[tuple[int, int]]:
        slab = min(slab_depth(self.like.shape), len(self.like))
        for count in range(resources.threads, 0, -1):
            deepest = -(-slab // count)
            thinnest = min(_THINNEST, deepest) if count > 1 else 1
            yield from ((count, piece) for piece in range(deepest, thinnest - 1, -1))

    def _bytes(self, voxels: int) -> int:
        return voxels * (np.dtype(self.phantom.dtype).itemsize + 1)

    def memory(self, choice: tuple[int, int]) -> int:
        return 2 * self._bytes(slab_voxels(self.like.shape)) + choice[0] * self.phantom.memory(choice[1])

    def disk(self) -> int:
        return self._bytes(math.prod(self.like.shape))

    def run(self, job: Job, choice: tuple[int, int]) -> None:
        like, dtype = self.like, np.dtype(self.phantom.dtype).type
        stores = job.store(None, like, dtype), job.store(TRUTH, like, np.uint8, PHASES)
        task = PhantomTask(self.phantom, stores, *choice)
        records = job.run_tasks(self.name, task, job.records(self.name, stores[0].slabs), overlap=0)
        counts = np.sum([record["counts"] for record in records], axis=0)
        shares = {
            name: float(counts[phase] / max(1, counts[1:].sum())) for phase, (name, _) in PHASES.items()
        }
        job.folder.save(fractions=shares)
        job.say(
            "true shares of the soil: " + ", ".join(f"{name} {share:.2%}" for name, share in shares.items())
        )
