"""Raw slices to phases, a slab at a time."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from soilct.io.store import Store
from soilct.jobs.batching import Batching, download
from soilct.jobs.conveyor import PickledAsFields
from soilct.jobs.records import Record
from soilct.stages import pores
from soilct.stages.labelling import label_slices, make_segmenter
from soilct.stages.request import SurveyedScan
from soilct.stages.settings import RunSettings
from soilct.unet.spec import Stacking
from soilct_kernels import dual
from soilct_kernels.backend import Array, to_host


@dataclass
class SegmentTask(PickledAsFields):
    """`threshold` is a classical method's, where it is fitted once for the volume."""

    scan: SurveyedScan
    settings: RunSettings
    store: Store
    batching: Batching
    threshold: int | None = None
    model_fingerprint: str | None = None

    def __post_init__(self) -> None:
        # The slices that the next slab shares with the last one read, and the number of the first.
        self._shared, self._reading = (-1, np.empty(0)), threading.Lock()

    @property
    def stacking(self) -> Stacking:
        return self.settings.stacking(self.scan.volume)

    @property
    def stores(self) -> list[Store]:
        return [self.store]

    def seen(self, index: int) -> range:
        """The slices that a slab's labels depend on."""
        seen = self.stacking.seen(range(*self.store.span(index)))
        return range(max(seen.start, 0), min(seen.stop, self.store.shape[0]))

    def own(self, index: int) -> slice:
        """Where a slab's own slices lie among those seen."""
        return slice(*(z - self.seen(index).start for z in self.store.span(index)))

    @cached_property
    def _segmenter(self) -> Any:
        geometry = self.store.shape[1:], self.scan.survey.window
        return make_segmenter(self.settings, self.model_fingerprint, self.batching.device, *geometry)

    def read(self, index: int) -> np.ndarray:
        """A slab beyond the region of interest is not read, and is blank."""
        volume, seen, (start, stop) = self.scan.volume, self.seen(index), self.store.span(index)
        raw = self.batching.buffer((len(seen), *volume.shape[1:]), volume.dtype)
        if stop <= self.scan.slices.start or start >= self.scan.slices.stop:
            raw[:] = 0
            return raw
        with self._reading:
            first, shared = self._shared
            if held := len(shared) * (first == seen.start):
                raw[:held] = shared
            volume.read(seen.start + held, seen.stop, out=raw[held:])
            first = max(self.stacking.seen(range(stop, stop + 1)).start, 0)
            self._shared = first, raw[first - seen.start :].copy()
        return raw

    def label(self, index: int, raw: Array) -> tuple[Array, Record]:
        """The phases of all the soil in a slab, from the slices seen, on their device."""
        survey, settings, batching = self.scan.survey, self.settings, self.batching
        own, record = range(*self.store.span(index)), dict[str, Any]()
        if settings.spec:
            segmenter = self._segmenter
            # A power of two divides the slab, so no call of the network is part padding.
            groups = -(-batching.batch // self.stacking.slices)
            segmenter.batch = 1 << (min(segmenter.batch, groups).bit_length() - 1)
            phases = label_slices(
                segmenter, survey, raw, self.seen(index).start, own, self.stacking, batching
            )
            shape = [segmenter.batch, *segmenter.tile_shape]
            record["network"] = {
                "device": batching.device,
                "precision": segmenter.precision,
                "batch_shape": shape,
            }
        else:
            phases = batching.xp.empty(raw.shape, np.uint8)
            fits = batching.each(
                lambda piece: self._threshold(raw[piece], own[piece.start], phases[piece]), 0, len(own)
            )
            record |= zip(
                ("thresholds", "moments"), map(np.concatenate, zip(*fits, strict=True)), strict=False
            )
        return phases, record | self._irregular(raw[self.own(index)], phases, own)

    def _threshold(self, raw: Array, z0: int, phases: Array) -> tuple[np.ndarray, ...]:
        """Label by a classical method. Return what `pores.fit_methods` found, if each slice is fitted."""
        survey, settings = self.scan.survey, self.settings
        mask = survey.mask(raw, z0)
        levels = pores.thresholded_levels(survey, settings, raw, z0, mask)
        threshold: Any = self.threshold
        fits: tuple[np.ndarray, ...] = ()
        if threshold is None:
            fits = pores.fit_methods(survey, settings, dual.histograms(levels, mask))
            own = fits[0][:, dual.METHODS.index(settings.method), None, None]
            threshold = self.batching.xp.asarray(own.astype(np.uint16))
        phases[...] = pores.phases_below(levels, threshold, mask)
        return fits

    def _irregular(self, raw: Array, phases: Array, own: range) -> Record:
        """The blank slices, and the number of voxels that are not finite."""
        xp, blank, not_finite = self.batching.xp, [], 0
        for z in np.flatnonzero(to_host(phases.max(axis=(1, 2))) == 0).tolist():
            if own[z] in self.scan.slices:
                finite = raw[z][xp.isfinite(raw[z])] if raw.dtype.kind == "f" else raw[z]
                blank += [own[z]] * (not finite.size or bool(finite.min() == finite.max()))
        if raw.dtype.kind == "f":
            counts = self.batching.each(
                lambda piece: int(xp.count_nonzero(xp.isfinite(raw[piece]))), 0, len(raw)
            )
            not_finite = raw.size - sum(counts)
        return {"blank": blank, "not_finite": not_finite}

    def compute(self, index: int, raw: np.ndarray) -> tuple[np.ndarray, Record]:
        def label() -> tuple[np.ndarray, Record]:
            phases, record = self.label(index, self.batching.upload(raw))
            return download(self.scan.cut(phases, self.store.span(index)[0])), record

        return self.batching.compute(label)

    def write(self, index: int, result: tuple[np.ndarray, Record]) -> Record:
        phases, record = result
        return record | {"tokens": [self.store.write(index, phases)]}


class SegmentTotals:
    """What the pass found in all slabs. `stage_one` is None unless each slice was thresholded alone."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.not_finite = 0
        self.blank: list[int] = []
        self.tokens: list[str] = []
        self.networks: list[dict[str, Any]] = []
        fits = []
        for record in records:
            self.not_finite += record["not_finite"]
            self.blank += record["blank"]
            self.tokens += record["tokens"]
            if "network" in record and record["network"] not in self.networks:
                self.networks.append(record["network"])
            if "thresholds" in record:
                fits.append((record["thresholds"], record["moments"]))
        self.stage_one = None
        if fits:
            thresholds, moments = map(np.concatenate, zip(*fits, strict=True))
            self.stage_one = pores.StageOne(thresholds, moments, len(thresholds))
