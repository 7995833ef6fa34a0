"""The segment pass: raw slices to phases, with the histogram that the dual pass is fitted on."""

import itertools
import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from soilct.config import Settings
from soilct.denoise import denoise_memory
from soilct.errors import RunError
from soilct.io.store import Store
from soilct.labels import PHASES, PORE
from soilct.runner.records import Record
from soilct.stages import pores
from soilct.stages.slab import Fields, Pace, Scan, download, sparse
from soilct.unet import spec as model_file
from soilct.unet.tiles import segment_memory
from soilct_kernels import dual
from soilct_kernels.backend import Array, to_host

# Bytes that a slice needs for its own histogram and fit.
FIT_BYTES = 5_000_000


def row_step(shape: tuple[int, ...]) -> int:
    """The report's histograms count every this many rows."""
    return 1 if math.prod(shape) <= 1 << 22 else 8


def context(settings: Settings, contiguous: bool) -> int:
    """Slices that the network sees on each side."""
    return settings.spec.context if settings.spec and contiguous else 0


def working_memory(settings: Settings, shape: tuple[int, int], margin: int, pace: Pace) -> int:
    """Bytes that the pass holds beside the slab's raw values and phases."""
    pixels = math.prod(shape)
    fits = FIT_BYTES * (pace.piece if settings.fit == "slice" else 1)
    denoising = denoise_memory(shape, settings.mmlfr, settings.tiling) if settings.mmlfr else 0
    if settings.spec is None:
        return pace.threads * (pace.piece * (14 * pixels + denoising) + fits)
    each = max(segment_memory(settings.spec, shape), 14 * pace.piece * pixels + fits)
    return (9 * (pace.batch + 2 * margin) + pace.batch) * pixels + pace.threads * each


def _runs(valid: list[bool], start: int, stop: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield each unbroken run of valid slices as its part within `start:stop`, then its whole extent."""
    low = 0
    for is_valid, group in itertools.groupby(valid):
        high = low + len(list(group))
        if is_valid and max(low, start) < min(high, stop):
            yield max(low, start), min(high, stop), low, high
        low = high


class _Slab:
    """One slab on its device, from upload to phases. Slices are numbered as in the volume."""

    def __init__(self, task: "SegmentTask", index: int, raw: np.ndarray) -> None:
        self.task, self.survey, self.xp = task, task.scan.survey, task.pace.xp
        self.start, self.stop = task.store.span(index)
        self.first = max(self.start - task.margin, 0)
        self.raw = self.xp.asarray(raw)
        self.phases = self.xp.zeros((self.stop - self.start, *raw.shape[1:]), np.uint8)
        self.step = row_step(task.store.shape)
        self.some_levels = self.xp.empty(self.phases[:, :: self.step].shape, np.uint16)
        self.non_pore = self.xp.zeros((1, dual.LEVELS), np.int64)
        self.not_finite = 0
        self.blank = np.zeros(len(self.phases), bool)
        self.lock = threading.Lock()

    def raw_of(self, piece: slice) -> Array:
        return self.raw[piece.start - self.first : piece.stop - self.first]

    def own(self, piece: slice) -> slice:
        return slice(piece.start - self.start, piece.stop - self.start)

    def threshold(self, piece: slice) -> np.ndarray | None:
        raw, settings, moments = self.raw_of(piece), self.task.settings, None
        mask = self.survey.mask(raw, piece.start)
        levels = pores.thresholded_levels(self.survey, settings, raw, piece.start, mask)
        if self.task.threshold is None:
            self.phases[self.own(piece)], moments = pores.fit_slices(levels, mask, settings)
        else:
            self.phases[self.own(piece)] = pores.phases_below(levels, self.task.threshold, mask)
        self.count(piece)
        return moments

    def infer(self, segmenter: Any) -> None:
        """Slide a window of grey slices through the slab, so that each is corrected once."""
        pace, margin, xp = self.task.pace, self.task.margin, self.xp
        shape = (min(pace.batch, len(self.phases)) + 2 * margin, *self.raw.shape[1:])
        grey, mask = xp.empty(shape, np.float32), xp.zeros(shape, bool)
        ready, end = self.first, self.first + len(self.raw)

        def correct(piece: slice) -> None:
            raw, place = self.raw_of(piece), slice(piece.start - origin, piece.stop - origin)
            mask[place] = self.survey.mask(raw, piece.start)
            grey[place] = self.survey.grey(raw, piece.start, mask[place])

        for start in range(self.start, self.stop, pace.batch):
            stop, origin = min(start + pace.batch, self.stop), start - margin
            for kept in range(2 * margin if start > self.start else 0):
                grey[kept], mask[kept] = grey[kept + pace.batch], mask[kept + pace.batch]
            pace.each(correct, ready, min(stop + margin, end))
            ready = min(stop + margin, end)
            valid = to_host(mask[: ready - origin].any(axis=(1, 2))).tolist()
            for a, b, low, high in _runs(valid, margin, stop - origin):
                # Past an end or a blank slice, the nearest valid slice stands in.
                seen = grey[a - margin : b + margin]
                if a - margin < low or b + margin > high:
                    seen = grey[xp.asarray(np.arange(a - margin, b + margin).clip(low, high - 1))]
                found = segmenter.phases(seen, mask[a:b], lone=not margin)
                self.phases[self.own(slice(origin + a, origin + b))] = found
                del seen, found
        pace.each(self.count, self.start, self.stop)

    def count(self, piece: slice) -> None:
        raw, own = self.raw_of(piece), self.own(piece)
        levels = self.survey.levels(raw, piece.start)
        self.some_levels[own] = levels[:, :: self.step]
        not_finite = raw.size - int(self.xp.count_nonzero(self.xp.isfinite(raw))) if raw.dtype.kind == "f" else 0
        for z in np.flatnonzero(to_host(self.phases[own].max(axis=(1, 2))) == 0).tolist():
            finite = raw[z][self.xp.isfinite(raw[z])]
            self.blank[own.start + z] = not finite.size or bool(finite.min() == finite.max())
        non_pore = 0
        if self.task.settings.fit == "volume":
            non_pore = dual.histograms(levels, self.phases[own] > PORE, pooled=True)
        with self.lock:
            self.non_pore += non_pore
            self.not_finite += not_finite

    def record(self) -> Record:
        some_phases = self.xp.ascontiguousarray(self.phases[:, :: self.step])
        by_phase = np.zeros((len(PHASES), dual.LEVELS), np.int64)
        for phase in self.task.settings.phases:
            by_phase[phase - 1] = to_host(dual.histograms(self.some_levels, some_phases == phase, pooled=True))
        return {
            **sparse("non_pore", to_host(self.non_pore)),
            **sparse("by_phase", by_phase),
            "not_finite": self.not_finite,
            "blank": (self.start + np.flatnonzero(self.blank)).tolist(),
        }


@dataclass
class SegmentTask(Fields):
    """`threshold` is a classical method's, where it is fitted once for the volume."""

    scan: Scan
    settings: Settings
    store: Store
    pace: Pace
    threshold: int | None = None
    model_fingerprint: str | None = None

    @property
    def margin(self) -> int:
        return context(self.settings, self.scan.volume.contiguous)

    @cached_property
    def _segmenter(self) -> Any:
        from soilct.unet.inference import Segmenter
        from soilct.unet.model import Model

        model = Model.load(self.settings.model)
        if model_file.fingerprint(self.settings.model) != self.model_fingerprint:
            raise RunError(f"the model {self.settings.model} changed during the run")
        return Segmenter(model, self.pace.device, self.store.shape[1:])

    def read(self, index: int) -> np.ndarray:
        start, stop = self.store.span(index)
        return self.pace.staged(self.scan.volume.read(start - self.margin, stop + self.margin))

    def compute(self, index: int, raw: np.ndarray) -> tuple[np.ndarray, Record]:
        def label() -> tuple[np.ndarray, Record]:
            slab, extra = _Slab(self, index, raw), {}
            if self.settings.spec is None:
                moments = self.pace.each(slab.threshold, slab.start, slab.stop)
                if self.threshold is None:
                    extra = {"methods": np.concatenate(moments)}
            else:
                segmenter = self._segmenter
                # A power of two divides the slab, so no call of the network is part padding.
                segmenter.batch = 1 << (min(segmenter.batch, self.pace.batch).bit_length() - 1)
                slab.infer(segmenter)
                shape = [segmenter.batch, *segmenter.tile_shape]
                extra = {"network": {"device": self.pace.device, "precision": segmenter.precision, "batch_shape": shape}}
            return download(slab.phases), slab.record() | extra

        return self.pace.compute(label)

    def write(self, index: int, result: tuple[np.ndarray, Record]) -> Record:
        phases, record = result
        return record | {"token": self.store.write(index, phases)}

    def verify(self, index: int, record: Record) -> bool:
        return self.store.verify(index, record["token"])
