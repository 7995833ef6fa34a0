"""PFCM's sub-regions of what is not pore, and all else that is taken from a slab with its labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from soilct.io.store import Store
from soilct.jobs.batching import download
from soilct.jobs.conveyor import PickledAsFields, Steps
from soilct.jobs.records import Record, Records
from soilct.labels import PHASES, PORE, SUBREGIONS
from soilct.stages.previews.slabs import slab_previews
from soilct.stages.segment import SegmentTask
from soilct.stages.settings import RunSettings
from soilct.survey.result import Survey
from soilct_kernels import dual
from soilct_kernels.backend import Array, array_module, to_host

# Dense mineral begins this far above the matrix's grey, or at so many times the noise.
_DENSE, _DENSE_NOISE = 0.3, 3
# Above so many voxels, the report's histograms count one row in so many.
_FEW_VOXELS, _ROW_STEP = 1 << 22, 8


def row_step(shape: tuple[int, ...]) -> int:
    """The report's histograms count every this many rows."""
    return 1 if math.prod(shape) <= _FEW_VOXELS else _ROW_STEP


def fit_solids(survey: Survey, settings: RunSettings, histograms: Array) -> dual.Fit:
    """Fit PFCM to histograms of what is not pore.

    Dense mineral is left out, except for the paper: from about a tenth, it would take one centre for itself.
    """
    if settings.preset is None:
        dense = 1 + math.hypot(_DENSE, _DENSE_NOISE * survey.scale.noise)
        light = survey.level_to_grey(np.arange(dual.LEVELS)) < dense
        histograms = histograms * array_module(histograms).asarray(light)
    return dual.fit(histograms, settings.pfcm)


class Divided(NamedTuple):
    """A slab on the host, with both its label sets, and its records of the two passes."""

    raw: np.ndarray
    phases: np.ndarray
    labels: np.ndarray
    record: Record
    segment_record: Record


@dataclass
class DualTask(PickledAsFields):
    """`table` is the volume's fit, or None to fit each slice. `sources` are the phases' tokens."""

    segment: SegmentTask
    store: Store
    table: np.ndarray | None
    sources: Sequence[str] = ()

    @property
    def stores(self) -> list[Store]:
        return [self.store]

    @property
    def segments(self) -> bool:
        """Whether the phases are made again. Near or away depends on those beyond a region's side."""
        return bool((roi := self.segment.scan.roi) and roi.side)

    def read(self, index: int) -> tuple[np.ndarray, ...]:
        segment = self.segment
        if self.segments:
            return (segment.read(index),)
        return segment.read(index), segment.batching.read(segment.store, *self.store.span(index))

    def compute(self, index: int, data: tuple[np.ndarray, ...]) -> Divided:
        segment, start = self.segment, self.store.span(index)[0]

        def divide() -> Divided:
            raw, *stored = map(segment.batching.upload, data)
            whole, segment_record = (stored[0], {}) if stored else segment.label(index, raw)
            own, phases = segment.own(index), segment.scan.cut(whole, start)
            labels, record = self._label(start, raw[own], whole, phases)
            return Divided(data[0][own], download(phases), download(labels), record, segment_record)

        return segment.batching.compute(divide)

    def _label(self, start: int, raw: Array, whole: Array, phases: Array) -> tuple[Array, Record]:
        """Only the window round the soil is worked on. `phases` is `whole` within the region of interest."""
        batching, settings, survey = self.segment.batching, self.segment.settings, self.segment.scan.survey
        xp, step = batching.xp, row_step(self.store.shape)
        labels, shared = (
            xp.zeros(whole.shape, np.uint8),
            None if self.table is None else xp.asarray(self.table),
        )
        some_phases = xp.ascontiguousarray(phases[:, *survey.window][:, ::step])
        some_levels = xp.empty(some_phases.shape, np.uint16)

        def label(piece: slice) -> Record:
            levels, table, found = survey.window_levels(raw[piece], start + piece.start), shared, {}
            soil, some_levels[piece] = xp.ascontiguousarray(whole[piece, *survey.window]), levels[:, ::step]
            if table is None:
                fit = fit_solids(survey, settings, dual.histograms(levels, soil > PORE))
                table, found = fit.table, {"centres": fit.centres, "alpha": fit.alpha}
            divided = dual.label(levels, soil, table)
            if phases is not whole:
                soil = phases[piece, *survey.window]
                divided *= soil > 0
            labels[piece, *survey.window] = divided
            found["phases"] = dual.class_moments(levels, soil, len(PHASES) + 1)
            found["subregions"] = dual.class_moments(levels, divided, len(SUBREGIONS) + 1)
            return found

        parts = batching.each(label, 0, len(labels))
        record = {name: to_host(xp.concatenate([part[name] for part in parts])) for name in parts[0]}
        counts = [dual.histograms(some_levels, some_phases == phase, pooled=True) for phase in PHASES]
        return labels, record | {"by_phase": to_host(xp.concatenate(counts)).astype(np.uint32)}

    def write(self, index: int, slab: Divided) -> Record:
        return self.stored(index, slab, self.sources[index])

    def stored(self, index: int, slab: Divided, source: str) -> Record:
        scan, start, shape = self.segment.scan, self.store.span(index)[0], self.store.shape
        survey, rows = scan.survey, np.s_[:, :: row_step(shape)]
        previews = slab_previews(*slab[:3], start, shape, survey.air, survey.matrix, scan.slices)
        soils = (image[phases > 0] for image, phases in zip(slab.raw[rows], slab.phases[rows], strict=True))
        means = [soil.mean(dtype=np.float64) if soil.size else np.nan for soil in soils]
        greys = np.column_stack([means, survey.reference_greys(slab.raw, start)])
        token = self.store.write(index, slab.labels)
        return slab.record | previews | {"greys": greys, "source": source, "tokens": [token]}

    def verify(self, index: int, record: Record) -> bool:
        return record["source"] == self.sources[index]


@dataclass
class BothTask(DualTask):
    """Takes a slab from raw voxels to both label sets, and to the bit planes of the measures.

    It is a task of the segment pass, which leaves the `records` of the dual pass and of `packing` on its way.
    """

    records: Records | None = None
    packing: Steps | None = None
    segments = True

    def write(self, index: int, slab: Divided) -> Record:
        assert self.records
        record = self.segment.write(index, (slab.phases, slab.segment_record))
        self.records.save(index, self.stored(index, slab, source := record["tokens"][0]))
        if self.packing:
            task: Any = self.packing.task
            packed = task.compute(index, task.pack(labels=slab.phases, dual=slab.labels))
            self.packing.write(index, packed | {"source": source})
        return record
