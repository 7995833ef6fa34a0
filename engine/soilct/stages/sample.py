"""The sample pass: k-means, FCM and Otsu are fitted once, on slices spread through the scan."""

from dataclasses import dataclass

import numpy as np

from soilct.io.store import slab_depth
from soilct.jobs.batching import Batching
from soilct.jobs.conveyor import PickledAsFields
from soilct.jobs.job import Job
from soilct.jobs.records import Record
from soilct.stages.pores import StageOne, fit_methods, thresholded_levels, thresholding_memory
from soilct.stages.request import SlabPass, SurveyedScan
from soilct.stages.settings import RunSettings
from soilct_kernels import dual, threads
from soilct_kernels.backend import to_host

# The sample has at least so many voxels, and one slice in so many, up to a most.
_VOXELS, _INTERVAL, _MOST_SLICES = 1 << 23, 32, 64
# Beside a network, the classical methods are only compared with each other, on a sample this much smaller.
_FOR_COMPARISON = 8


def sample_slices(depth: int, pixels: int, smaller: int = 1) -> list[int]:
    """The slices that the thresholds of a whole scan are fitted on."""
    count = max(2, _VOXELS // pixels, min(depth // _INTERVAL, _MOST_SLICES))
    count = min(depth, max(count // smaller, 1))
    return [(2 * index + 1) * depth // (2 * count) for index in range(count)]


@dataclass
class SampleTask(PickledAsFields):
    """The histogram of the thresholded image, over groups of sample slices."""

    scan: SurveyedScan
    settings: RunSettings
    groups: list[list[int]]
    batching: Batching

    def read(self, index: int) -> list[np.ndarray]:
        return threads.map(lambda z: self.scan.volume.read(z, z + 1), self.groups[index])

    def compute(self, index: int, images: list[np.ndarray]) -> np.ndarray:
        survey = self.scan.survey

        def count(piece: slice) -> np.ndarray:
            histogram = np.zeros(dual.LEVELS, np.int64)
            for z, image in zip(self.groups[index][piece], images[piece], strict=True):
                raw = self.batching.upload(image)
                mask = survey.mask(raw, z)
                levels = thresholded_levels(survey, self.settings, raw, z, mask)
                histogram += to_host(dual.histograms(levels, mask))[0]
            return histogram

        return self.batching.compute(lambda: np.sum(self.batching.each(count, 0, len(images)), axis=0))

    def write(self, index: int, histogram: np.ndarray) -> Record:
        return {"histogram": histogram.astype(np.uint32)}


class SamplePass(SlabPass):
    """Its result is None if the segment pass fits the methods on each slice."""

    name, inputs = "sample", ("survey",)

    def _groups(self) -> list[list[int]]:
        (depth, height, width), size = self.volume.shape, slab_depth(self.volume.shape)
        slices = sample_slices(depth, height * width, _FOR_COMPARISON if self.settings.spec else 1)
        return [slices[first : first + size] for first in range(0, len(slices), size)]

    def slab_memory(self, batching: Batching) -> int:
        volume, working = self.volume, thresholding_memory(self.volume.shape, self.settings, batching)
        return batching.memory(len(self._groups()[0]) * volume.slice_bytes, 0, working, volume.read_memory, 0)

    def run(self, job: Job, batching: Batching, scan: SurveyedScan) -> StageOne | None:
        if self.settings.spec is None and self.settings.fit == "slice":
            return None
        task = SampleTask(scan, self.settings, groups := self._groups(), batching)
        histogram = np.zeros((1, dual.LEVELS), np.int64)
        for record in job.run_tasks(self.name, task, job.records(self.name, len(groups)), batching.overlap):
            histogram += record["histogram"]
        return StageOne(*fit_methods(scan.survey, self.settings, histogram), sum(map(len, groups)))
