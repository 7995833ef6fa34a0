"""What the passes share: the surveyed scan, and the ways a slab is worked through and moved."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from soilct import device as devices
from soilct.errors import RunError
from soilct.io.store import Store, slab_depth
from soilct.io.volume import Volume
from soilct.survey.survey import Survey
from soilct_kernels import threads
from soilct_kernels.backend import Array, on_device

Result = TypeVar("Result")


class Fields:
    """A dataclass that pickles as its fields, without what it has loaded since."""

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


@dataclass
class Scan(Fields):
    """A volume, the user's core mask if any, and the file of their survey."""

    volume: Volume
    core: Volume | None
    survey_path: Path

    @cached_property
    def survey(self) -> Survey:
        return Survey.load(self.survey_path, core=self.core)


@dataclass
class Pace:
    """How one process works through a slab. None of it changes a label on the CPU.

    Each of `threads` takes a `piece` of a few slices at a time. The network's input is held for
    `batch` slices. With `overlap`, the neighbouring slabs are read and written meanwhile.
    """

    device: str
    threads: int
    piece: int
    batch: int
    overlap: bool

    @property
    def xp(self) -> Any:
        return devices.module(self.device)

    def each(self, work: Callable[[slice], Result], start: int, stop: int) -> list[Result]:
        """Apply `work` to the pieces of a range of slices."""
        size = min(self.piece, -(-(stop - start) // self.threads)) if stop > start else 1
        pieces = [slice(z, min(z + size, stop)) for z in range(start, stop, size)]
        return list(map(work, pieces)) if self.device == "cuda" else threads.map(work, pieces)

    def read(self, source: Volume | Store, start: int, stop: int) -> np.ndarray:
        """Read slices. For a GPU they go straight into pinned memory, which CuPy's pool reuses."""
        start, stop = max(start, 0), min(stop, source.shape[0])
        if self.device != "cuda":
            return source.read(start, stop)
        return source.read(start, stop, out=_pinned((stop - start, *source.shape[1:]), source.dtype))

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
            return 2 * (inputs + outputs) + reading + working + writing
        return inputs + outputs + max(reading, working, writing)

    def compute(self, work: Callable[[], Result]) -> Result:
        """Run a slab's `work` on this many threads. A GPU that runs out of memory retries with less."""
        with threads.limit(min(self.threads, threads.count())):
            while True:
                try:
                    return work()
                except (MemoryError, RuntimeError) as error:
                    if self.device != "cuda" or not _is_out_of_memory(error):
                        raise
                    if self.piece == self.batch == 1:
                        raise RunError("the GPU has too little free memory: try --device cpu") from error
                self.piece, self.batch = max(self.piece // 2, 1), max(self.batch // 2, 1)
                self.xp.fft.config.get_plan_cache().clear()
                self.xp.get_default_memory_pool().free_all_blocks()
                if "torch" in sys.modules:
                    sys.modules["torch"].cuda.empty_cache()


def _is_out_of_memory(error: Exception) -> bool:
    # The pools of CuPy and torch each have a class of this name. CUDA, cuFFT and cuDNN report a status.
    statuses = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
    return type(error).__name__ == "OutOfMemoryError" or any(status in str(error) for status in statuses)


def _pinned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return import_module("cupyx").empty_pinned(shape, dtype)


def download(array: Array) -> np.ndarray:
    """Bring a slab back from a GPU, through pinned memory."""
    return array.get(out=_pinned(array.shape, array.dtype)) if on_device(array) else array


def slab_voxels(shape: tuple[int, ...], margin: int = 0) -> int:
    """Return the voxels in a volume's largest slab, with `margin` more slices on each side."""
    return min(slab_depth(shape) + 2 * margin, shape[0]) * shape[1] * shape[2]


def writing_memory(shape: tuple[int, ...], dtype: type) -> int:
    return Store.write_memory(shape, dtype, slab_depth(shape))
