"""The pass of `soilct denoise`: MMLFR of raw slices, and optionally all their modes."""

from dataclasses import dataclass

import numpy as np

from soilct.denoise import Tiling, denoise_memory, denoise_slices, slice_modes
from soilct.io.store import Store
from soilct.io.volume import Volume
from soilct.runner.records import Record
from soilct.stages.slab import Fields, Pace, download, slab_voxels, writing_memory
from soilct_kernels import vmd


def memory(volume: Volume, parameters: vmd.MmlfrParameters, tiling: Tiling, stores: int, pace: Pace) -> int:
    """Bytes that the pass holds."""
    voxels, (_, height, width) = slab_voxels(volume.shape), volume.shape
    each = 10 * height * width + stores * denoise_memory((height, width), parameters, tiling)
    working, writing = pace.threads * pace.piece * each, writing_memory(volume.shape, np.float32)
    return pace.memory(
        voxels * volume.dtype.itemsize, 4 * stores * voxels, working, volume.read_memory, writing
    )


@dataclass
class DenoiseTask(Fields):
    """The first store takes the denoised image, and any others a mode each."""

    volume: Volume
    parameters: vmd.MmlfrParameters
    tiling: Tiling
    stores: list[Store]
    pace: Pace

    def read(self, index: int) -> np.ndarray:
        return self.pace.read(self.volume, *self.stores[0].span(index))

    def compute(self, index: int, raw: np.ndarray) -> np.ndarray:
        return self.pace.compute(lambda: self._denoise(raw))

    def _denoise(self, raw: np.ndarray) -> np.ndarray:
        xp = self.pace.xp
        results = xp.empty((len(self.stores), *raw.shape), np.float32)

        def denoise(piece: slice) -> None:
            images, out = self.pace.upload(raw[piece]).astype(np.float32), results[:, piece]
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

        self.pace.each(denoise, 0, len(raw))
        return download(results)

    def write(self, index: int, results: np.ndarray) -> Record:
        return {
            "tokens": [store.write(index, block) for store, block in zip(self.stores, results, strict=True)]
        }

    def verify(self, index: int, record: Record) -> bool:
        return all(
            store.verify(index, token) for store, token in zip(self.stores, record["tokens"], strict=True)
        )
