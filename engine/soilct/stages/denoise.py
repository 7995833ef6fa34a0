"""The pass of `soilct denoise`: MMLFR of raw slices, and optionally all their modes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from soilct.io.store import Store
from soilct.io.volume import Volume
from soilct.jobs.batching import Batching, batchings, download, slab_voxels, writing_memory
from soilct.jobs.conveyor import PickledAsFields
from soilct.jobs.job import Job
from soilct.jobs.passes import Pass
from soilct.jobs.records import Record
from soilct.jobs.resources import Resources
from soilct_kernels import vmd
from soilct_kernels.denoise import Tiling, denoise_memory, denoise_slices, slice_modes


@dataclass
class DenoiseTask(PickledAsFields):
    """The first store takes the denoised image, and any others a mode each."""

    volume: Volume
    parameters: vmd.MmlfrParameters
    tiling: Tiling
    stores: list[Store]
    batching: Batching

    def read(self, index: int) -> np.ndarray:
        return self.batching.read(self.volume, *self.stores[0].span(index))

    def compute(self, index: int, raw: np.ndarray) -> np.ndarray:
        return self.batching.compute(lambda: self._denoise(raw))

    def _denoise(self, raw: np.ndarray) -> np.ndarray:
        xp = self.batching.xp
        results = xp.empty((len(self.stores), *raw.shape), np.float32)

        def denoise(piece: slice) -> None:
            images, out = self.batching.upload(raw[piece]).astype(np.float32), results[:, piece]
            # One NaN would spread over its tile. It takes the slice's mean, and is NaN again after.
            finite = xp.isfinite(images) if raw.dtype.kind == "f" else None
            if finite is not None and bool(finite.all()):
                finite = None
            if finite is not None:
                total = xp.where(finite, images, np.float32(0)).sum(axis=(1, 2), dtype=np.float64)
                mean = total / xp.maximum(finite.sum(axis=(1, 2)), 1)
                images = xp.where(finite, images, mean.astype(np.float32)[:, None, None])
            out[0] = denoise_slices(images, self.parameters, self.tiling)
            if len(out) > 1:
                out[1:] = slice_modes(images, self.parameters, self.tiling).swapaxes(0, 1)
            if finite is not None:
                out[...] = xp.where(finite, out, np.float32(np.nan))

        self.batching.each(denoise, 0, len(raw))
        return download(results)

    def write(self, index: int, results: np.ndarray) -> Record:
        return {
            "tokens": [store.write(index, block) for store, block in zip(self.stores, results, strict=True)]
        }


@dataclass
class DenoisePass(Pass):
    """With `modes`, each mode is a store inside that of the denoised image."""

    volume: Volume
    mmlfr: vmd.MmlfrParameters
    tiling: Tiling
    modes: bool
    name = "denoise"

    def __post_init__(self) -> None:
        self.outputs = tuple(f"mode_{k + 1}.ome.zarr" for k in range(self.mmlfr.modes if self.modes else 0))

    def choices(self, resources: Resources) -> Iterable[Batching]:
        return batchings(resources, self.volume.shape)

    def memory(self, choice: Batching) -> int:
        volume, stores = self.volume, 1 + len(self.outputs)
        voxels, (_, height, width) = slab_voxels(volume.shape), volume.shape
        each = 10 * height * width + stores * denoise_memory((height, width), self.mmlfr, self.tiling)
        working, writing = choice.threads * choice.piece * each, writing_memory(volume.shape, np.float32)
        return choice.memory(
            voxels * volume.dtype.itemsize, 4 * stores * voxels, working, volume.read_memory, writing
        )

    def disk(self) -> int:
        # Float32 voxels hardly compress.
        return 4 * (1 + len(self.outputs)) * math.prod(self.volume.shape)

    def run(self, job: Job, batching: Batching) -> None:
        stores = [job.store(name, self.volume, np.float32) for name in (None, *self.outputs)]
        task = DenoiseTask(self.volume, self.mmlfr, self.tiling, stores, batching)
        job.run_tasks(self.name, task, job.records(self.name, stores[0].slabs), batching.overlap)
