"""The pass of the 3D pore measures, for a run's labels or for any others."""

import math
from collections.abc import Iterable
from typing import Any

from soilct.errors import InputError
from soilct.io.run_folder import OBJECTS
from soilct.io.volume import Volume
from soilct.io.zarrs import store_read_memory
from soilct.jobs.job import Job
from soilct.jobs.passes import Pass
from soilct.jobs.resources import Resources
from soilct.measures.everything import measure_everything
from soilct.measures.layout import BlockLayout, measure_disk
from soilct.measures.options import MeasureOptions
from soilct.measures.pores import Measurement, square_bytes
from soilct.measures.workspace import SOIL
from soilct.stages.label_passes import DualResult, Segmented
from soilct.stages.request import Request, SurveyedScan
from soilct.stages.roi import Roi, RoiOptions, place
from soilct.stages.surface import ENDS

# Of a process's memory, one task may use this share. The rest is for those being read and written.
_TASK_SHARE = 2 / 3
_LANE_THREADS = 2


class MeasuresPass(Pass):
    """Measures labels with the geometry of `volume`, which take `read_memory` to read."""

    name, parameters = "measures", ("voxel_size", "size_classes", "top")

    def __init__(self, volume: Volume, read_memory: int, options: MeasureOptions, region: RoiOptions) -> None:
        self.volume, self.read_memory, self.options, self.region = volume, read_memory, options, region

    def choices(self, resources: Resources) -> Iterable[BlockLayout]:
        lanes = 1 if resources.workers else resources.threads // _LANE_THREADS
        return BlockLayout.choices(self.volume.shape, resources.threads, lanes)

    def memory(self, choice: BlockLayout) -> int:
        task = choice.memory(square_bytes(self.volume), self.options.everything)
        return math.ceil((task + self.read_memory) / _TASK_SHARE) + (choice.lanes - 1) * task

    def disk(self) -> int:
        return measure_disk(self.volume.shape, self.options.everything)

    def measure(self, measurement: Measurement, roi: Roi | None) -> dict[str, Any]:
        """The parts of a summary that the measures give."""
        found = {"pores": measurement.finish()}
        if self.options.everything:
            surface = place(self.region, roi, measurement.by_slice[SOIL])[0]
            found |= measure_everything(measurement, ENDS.index(surface.end))
        else:
            measurement.job.withdraw(OBJECTS)
        return found

    def is_enough(self, job: Job, found: dict[str, Any] | None) -> bool:
        """What `--all-measures` found is kept by a later job without it."""
        return found is not None and (
            not self.options.everything or ("roots" in found and (job.out / OBJECTS).exists())
        )


class RunMeasuresPass(MeasuresPass):
    """A later run without measures keeps its result."""

    inputs = ("survey", "segment", "dual")

    def __init__(self, request: Request) -> None:
        super().__init__(
            request.volume, 2 * store_read_memory(), request.measures or MeasureOptions(), request.roi
        )
        self.wanted = request.measures is not None

    def memory(self, choice: BlockLayout) -> int:
        return super().memory(choice) if self.wanted else 0

    def disk(self) -> int:
        return super().disk() if self.wanted else 0

    def run(
        self, job: Job, layout: BlockLayout, scan: SurveyedScan, segmented: Segmented, _: DualResult
    ) -> dict[str, Any] | None:
        kept = job.recall(self.name)
        if not self.wanted:
            if kept is None:
                job.withdraw(OBJECTS)
            return kept
        if job.edits and not self.is_enough(job, kept):
            raise InputError(f"new measures would mix edited labels with the run's own. {job.edits[0]}")
        return job.once(
            self.name,
            lambda: self.measure(Measurement(job, segmented.packing(job, layout), self.options), scan.roi),
            lambda found: self.is_enough(job, found),
        )
