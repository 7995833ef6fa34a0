"""The ways in which one process works through a slab, and moves it to and from a GPU."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from soilct import device as devices
from soilct.errors import RunError
from soilct.io.store import Store, slab_depth
from soilct.io.volume import Volume
from soilct.jobs.resources import Resources
from soilct_kernels import threads
from soilct_kernels.backend import Array, on_device

# A thread takes small slices a few at a time.
_PIECE_VOXELS, _MOST_PIECE = 1 << 19, 8
# Threads wait for each other after a batch, so it is large if that costs little memory.
_BATCH_VOXELS = 1 << 26
# A GPU labels a slab faster than one writer can compress it and wait for the disk.
_GPU_WRITERS = 4
# What CUDA and cuFFT call a failed allocation.
_NO_MEMORY = 2


@dataclass
class Batching:
    """How one process works through a slab. None of it changes a label on the CPU.

    Each of `threads` takes a `piece` of a few slices at a time. The network's input is held for
    `batch` slices. Unless `overlap` is 0, the next slab is read meanwhile, and so many are written.
    """

    device: str
    threads: int
    piece: int
    batch: int
    overlap: int

    @classmethod
    def in_memory(cls, device: str, batch: int) -> "Batching":
        """For slices that a caller holds already."""
        return cls(device, threads.count(), batch if device == "cuda" else 1, batch, 0)

    @property
    def xp(self) -> Any:
        return devices.module(self.device)

    def each[Result](self, work: Callable[[slice], Result], start: int, stop: int) -> list[Result]:
        """Apply `work` to the pieces of a range of slices."""
        size = min(self.piece, -(-(stop - start) // self.threads)) if stop > start else 1
        pieces = [slice(z, min(z + size, stop)) for z in range(start, stop, size)]
        return list(map(work, pieces)) if self.device == "cuda" else threads.map(work, pieces)

    def buffer(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Memory to read into. For a GPU it is pinned, and CuPy's pool reuses it."""
        return _pinned(shape, dtype) if self.device == "cuda" else np.empty(shape, dtype)

    def read(self, source: Volume | Store, start: int, stop: int) -> np.ndarray:
        start, stop = max(start, 0), min(stop, source.shape[0])
        return source.read(start, stop, out=self.buffer((stop - start, *source.shape[1:]), source.dtype))

    def upload(self, array: np.ndarray) -> Array:
        if self.device != "cuda":
            return array
        result = self.xp.empty(array.shape, array.dtype)
        result.set(array)
        return result

    def memory(self, inputs: int, outputs: int, working: int, reading: int, writing: int) -> int:
        """Return the host bytes of a pass, from those of one slab's arrays and of its three steps."""
        if self.device == "cuda":
            # The pool of pinned memory rounds up to powers of two.
            inputs, outputs, working = 1 << inputs.bit_length(), 1 << outputs.bit_length(), 0
        if self.overlap:
            return 2 * inputs + outputs + reading + working + self.overlap * (outputs + writing)
        return inputs + outputs + max(reading, working, writing)

    def compute[Result](self, work: Callable[[], Result]) -> Result:
        """Run a slab's `work` on this many threads. A GPU that runs out of memory retries with less."""
        with threads.limit(min(self.threads, threads.count())):
            while True:
                try:
                    return work()
                except (MemoryError, RuntimeError) as error:
                    # cuDNN gives a lack of memory no type or code of its own, so any failure is retried.
                    if self.device != "cuda" or isinstance(error, RunError):
                        raise
                    if self.piece == self.batch == 1:
                        if _is_out_of_memory(error):
                            raise RunError("the GPU has too little free memory: try --device cpu") from error
                        raise
                self.piece, self.batch = max(self.piece // 2, 1), max(self.batch // 2, 1)
                self.xp.fft.config.get_plan_cache().clear()
                self.xp.get_default_memory_pool().free_all_blocks()
                if "torch" in sys.modules:
                    sys.modules["torch"].cuda.empty_cache()


def _is_out_of_memory(error: Exception) -> bool:
    codes = (getattr(error, name, None) for name in ("status", "result", "error_code"))
    torch_error = getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError)
    return isinstance(error, MemoryError | torch_error) or _NO_MEMORY in codes


def _pinned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return import_module("cupyx").empty_pinned(shape, dtype)


def download(array: Array) -> np.ndarray:
    """Bring a slab back from a GPU, through pinned memory."""
    return array.get(out=_pinned(array.shape, array.dtype)) if on_device(array) else array


def slab_voxels(shape: tuple[int, ...]) -> int:
    """Return the voxels in a volume's largest slab."""
    return min(slab_depth(shape), shape[0]) * shape[1] * shape[2]


def writing_memory(shape: tuple[int, ...], dtype: type) -> int:
    return Store.write_memory(shape, dtype, slab_depth(shape))


def batchings(resources: Resources, shape: tuple[int, ...]) -> Iterator[Batching]:
    """Yield the ways to work through a slab, from the fastest to the leanest."""
    slab = slab_depth(shape)
    if resources.device == "cuda":
        # The device's own memory is found by trial: see `Batching.compute`.
        yield from (
            Batching("cuda", resources.threads, slab, slab, overlap) for overlap in (_GPU_WRITERS, 1, 0)
        )
        return
    pixels = math.prod(shape[1:])
    piece = min(max(_PIECE_VOXELS // pixels, 1), _MOST_PIECE, slab)
    for count in range(resources.threads, 0, -1):
        for overlap in (1, 0) if count == resources.threads else (0,):
            batch = slab
            while batch > 8 * count and batch * pixels > _BATCH_VOXELS:
                batch //= 2
            while batch >= min(count, slab):
                yield Batching("cpu", count, piece, batch, overlap)
                batch //= 2
