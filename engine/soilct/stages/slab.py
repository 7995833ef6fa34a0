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

    def staged(self, array: np.ndarray) -> np.ndarray:
        """Put what was read into pinned memory, from which a GPU loads at full speed."""
        if self.device != "cuda":
            return array
        pinned = import_module("cupyx").empty_pinned(array.shape, array.dtype)
        pinned[...] = array
        return pinned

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
    # CuPy and torch each have a class of this name. cuFFT and cuDNN report a status.
    return type(error).__name__ == "OutOfMemoryError" or "ALLOC_FAILED" in str(error)


def download(array: Array) -> np.ndarray:
    """Bring a slab back from a GPU, through pinned memory."""
    if not on_device(array):
        return array
    return array.get(out=import_module("cupyx").empty_pinned(array.shape, array.dtype))


def sparse(name: str, counts: np.ndarray) -> dict[str, np.ndarray]:
    """Put a mostly empty histogram into a record."""
    bins = np.flatnonzero(counts)
    return {f"{name}_bins": bins.astype(np.uint32), f"{name}_counts": counts.ravel()[bins]}


def add_sparse(total: np.ndarray, name: str, record: dict[str, Any]) -> None:
    total.ravel()[record[f"{name}_bins"]] += record[f"{name}_counts"]
