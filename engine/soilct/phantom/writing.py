"""The job of `soilct phantom`."""

import math
import os
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from soilct import config
from soilct.errors import InputError
from soilct.io.store import Store, slab_depth
from soilct.io.units import parse_shape, parse_voxel_size
from soilct.io.volume import Volume
from soilct.labels import PHASES
from soilct.phantom.core import Phantom
from soilct.runner.admission import require_disk, require_memory
from soilct.runner.crew import Crew
from soilct.runner.folder import absolute
from soilct.runner.job import open_job
from soilct.runner.records import Record
from soilct.runner.request import execution
from soilct_kernels import threads

TRUTH = "truth.ome.zarr"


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

    def verify(self, index: int, record: Record) -> bool:
        return all(
            store.verify(index, token) for store, token in zip(self.stores, record["tokens"], strict=True)
        )


def write_phantom(out: str | os.PathLike[str], shape: Any, voxel_size: Any = None, **options: Any) -> None:
    """Write a phantom as the OME-Zarr store `out`, with its true phases as a store within it."""
    folder = absolute(out)
    if folder.suffix.lower() not in ("", ".zarr"):
        raise InputError(f"phantom writes OME-Zarr: give a name such as {folder.stem}.ome.zarr")
    running = {
        name: options.pop(name) for name in config.NAMES if name in options and name not in ("core", "dtype")
    }
    like = Volume("the phantom", parse_shape(shape), np.uint8, [])
    like.voxel_size = None if voxel_size is None else parse_voxel_size(voxel_size)
    phantom, slab = Phantom(like.shape, **options), min(slab_depth(like.shape), len(like))
    voxel_bytes = np.dtype(phantom.dtype).itemsize + 1
    held = 2 * slab * math.prod(like.shape[1:]) * voxel_bytes

    def admit(crew: Crew) -> str | None:
        require_memory(held + phantom.memory(1), crew, like)
        return require_disk(math.prod(like.shape) * voxel_bytes, folder)

    parameters = asdict(phantom) | {"voxel_size": like.voxel_size}
    identity = {"command": "phantom", "parameters": parameters, "fingerprints": {}}
    with open_job(
        folder, identity, admit=admit, **execution(config.gather(running) | {"device": "cpu"})
    ) as job:
        stores = job.store(None, like, np.dtype(phantom.dtype).type), job.store(TRUTH, like, np.uint8, PHASES)
        room = job.crew.room - held
        count = min(job.crew.threads, max(1, room // phantom.memory(min(slab, 8))))
        piece = next((n for n in range(-(-slab // count), 1, -1) if count * phantom.memory(n) <= room), 1)
        task = PhantomTask(phantom, stores, count, piece)
        records = job.run_pass("phantom", task, stores[0].slabs, keep=True, overlap=False)
        counts = np.sum([record["counts"] for record in records], axis=0)
        shares = {
            name: float(counts[phase] / max(1, counts[1:].sum())) for phase, (name, _) in PHASES.items()
        }
        job.folder.save(fractions=shares)
        job.say(
            "true shares of the soil: " + ", ".join(f"{name} {share:.2%}" for name, share in shares.items())
        )
