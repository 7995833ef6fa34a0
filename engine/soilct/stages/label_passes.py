"""The passes that write a run's two label sets.

The segment pass makes both. The dual pass is left with the slabs whose dual labels are damaged, or were made
with other options.
"""

import math
import zlib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from soilct.errors import RunError
from soilct.io.run_folder import DUAL_STORE, PHASES_STORE
from soilct.io.store import Store, slab_depth
from soilct.io.zarrs import StoreVolume
from soilct.jobs.batching import Batching, slab_voxels, writing_memory
from soilct.jobs.conveyor import Steps
from soilct.jobs.job import Job
from soilct.jobs.records import Records
from soilct.labels import PHASES, PORE, SUBREGIONS
from soilct.measures.layout import BlockLayout
from soilct.measures.packing import Packing
from soilct.measures.source import Labels
from soilct.measures.workspace import Workspace
from soilct.stages import pores
from soilct.stages.dual import BothTask, DualTask, fit_solids, row_step
from soilct.stages.labelling import window_depth
from soilct.stages.request import SlabPass, SurveyedScan
from soilct.stages.segment import SegmentTask, SegmentTotals
from soilct.unet.tiles import segment_memory
from soilct_kernels import dual

# Each store with its pyramid, for a noisy scan that is all soil. Clean scans compress further.
_PHASES_BYTES_PER_VOXEL, _DUAL_BYTES_PER_VOXEL = 0.15, 0.4


class Segmented(NamedTuple):
    """`task` and `records` are those of the dual pass. `fit` is None where each slice has its own."""

    store: Store
    totals: SegmentTotals
    task: DualTask
    records: Records
    fit: dual.Fit | None

    def packing(self, job: Job, layout: BlockLayout) -> Packing:
        return replace(_packing(job, self.task, self.records, layout), sources=self.totals.tokens)


class DualResult(NamedTuple):
    """`by_phase` is the histogram (phases, levels) of corrected grey."""

    records: Records
    fit: dual.Fit | None
    by_phase: np.ndarray


def run_labels(task: DualTask) -> Labels:
    phases = task.segment.store
    classes: dict[str, int | None] = {name: label for label, (name, _) in (phases.legend or {}).items()}
    return Labels(StoreVolume(phases), PORE, classes, dual=StoreVolume(task.store))


def _packing(job: Job, task: DualTask, records: Records, layout: BlockLayout) -> Packing:
    labels = replace(run_labels(task), key=records.key)
    return Packing(Workspace.of(job, layout, labels.spacing), labels)


class _LabelPass(SlabPass):
    def slab_memory(self, batching: Batching) -> int:
        volume, settings = self.volume, self.settings
        shape, pixels, stacking = volume.shape, math.prod(volume.shape[1:]), settings.stacking(volume)
        voxels, slab = slab_voxels(shape), min(slab_depth(shape), shape[0])
        labelling = pores.thresholding_memory(shape, settings, batching)
        if settings.spec:
            batch = min(batching.batch, shape[0])
            # The window of grey slices and masks, a copy of it at the volume's ends, MMLFR and the labels.
            window = (9 * window_depth(stacking, batch) + 4 * -(-batch // stacking.slices) + batch) * pixels
            labelling = window + batching.threads * segment_memory(settings.spec, shape[1:])
        dividing = (
            batching.threads * batching.piece * (14 * pixels + pores.FIT_BYTES * (settings.fit == "slice"))
        )
        dividing += (
            4 * voxels // row_step(shape) + 3 * pores.FIT_BYTES + 2 * voxels * bool(self.request.roi.typed())
        )
        seen = min(window_depth(stacking, slab), shape[0])
        raw, shared = seen * volume.slice_bytes, (seen - slab) * volume.slice_bytes
        # A slab's raw voxels are kept for its previews, while it is written.
        writing = writing_memory(shape, np.uint8) + raw * bool(batching.overlap)
        reading = volume.read_memory + shared
        return shared + batching.memory(
            raw + voxels, 2 * voxels, max(labelling - voxels, dividing), reading, writing
        )


class SegmentPass(_LabelPass):
    name, inputs, outputs = "segment", ("survey", "sample", "solids"), (PHASES_STORE,)

    def disk(self) -> int:
        return round(_PHASES_BYTES_PER_VOXEL * math.prod(self.volume.shape))

    def run(
        self,
        job: Job,
        batching: Batching,
        scan: SurveyedScan,
        sample: pores.StageOne | None,
        solids: np.ndarray | None,
    ) -> Segmented:
        volume, settings, model = self.volume, self.settings, job.folder.identity["fingerprints"].get("model")
        store = job.store(
            PHASES_STORE, volume, np.uint8, {phase: PHASES[phase] for phase in sorted(settings.phases)}
        )
        task = SegmentTask(scan, settings, store, batching, pores.own_threshold(settings, sample), model)
        fit = None if solids is None else fit_solids(scan.survey, settings, solids[None])
        dividing = DualTask(task, job.store(DUAL_STORE, volume, np.uint8, SUBREGIONS), fit and fit.table)
        key = f"{settings.pfcm} {fit and zlib.crc32(fit.table)}"
        records, divided = job.records(self.name, store.slabs), job.records("dual", store.slabs, key=key)

        todo, had = job.pending(self.name, task, records), set(divided.listed())
        if fresh := [index for index in todo if index not in had]:
            both = BothTask(task, dividing.store, dividing.table, records=divided)
            if self.request.measures:
                packing = _packing(
                    job, dividing, divided, next(BlockLayout.choices(volume.shape, batching.threads))
                )
                both.packing = Steps(packing, packing.records(job))
            job.perform(self.name, both, records, fresh, batching.overlap)
            divided.wait_for(fresh)
        job.perform(self.name, task, records, [index for index in todo if index in had], batching.overlap)

        totals = SegmentTotals(records.prefetched())
        if totals.networks and not job.finished:
            job.folder.save(network=totals.networks)
        return Segmented(store, totals, replace(dividing, sources=totals.tokens), divided, fit)

    def digest(self, result: Segmented) -> str:
        return "".join(result.totals.tokens)


class DualPass(_LabelPass):
    name, inputs, parameters, outputs = "dual", ("segment",), ("pfcm",), (DUAL_STORE,)

    def disk(self) -> int:
        return round(_DUAL_BYTES_PER_VOXEL * math.prod(self.volume.shape))

    def run(self, job: Job, batching: Batching, segmented: Segmented) -> DualResult:
        volume, records = (
            self.volume,
            job.run_tasks(self.name, segmented.task, segmented.records, batching.overlap),
        )
        # This is the last pass that reads the whole scan.
        if (
            not job.finished
            and volume.paths
            and volume.fingerprint() != job.folder.identity["fingerprints"]["input"]
        ):
            raise RunError(f"{volume.name} changed during the run: repeat it with --overwrite")
        by_phase = sum((record["by_phase"] for record in records.prefetched()), np.zeros(1, np.int64))
        return DualResult(records, segmented.fit, by_phase)
