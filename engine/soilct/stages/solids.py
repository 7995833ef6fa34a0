"""The pass that samples what is not pore, so that PFCM is fitted before the scan is read through."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from soilct.jobs.batching import Batching
from soilct.jobs.conveyor import PickledAsFields
from soilct.jobs.job import Job
from soilct.jobs.records import Record
from soilct.labels import PORE
from soilct.stages import pores
from soilct.stages.labelling import make_segmenter
from soilct.stages.request import SlabPass, SurveyedScan
from soilct.stages.settings import RunSettings
from soilct.unet.tiles import segment_memory
from soilct_kernels import dual
from soilct_kernels.backend import to_host

# The sample has one voxel in so many, between a least and a most. It takes one slice in so many, likewise.
_VOXELS, _SLICES = (128, 1 << 19, 1 << 24), (16, 12, 64)
_LEAST_ROWS, _STRATA = 64, 1024
_GOLDEN = (5**0.5 - 1) / 2


def _share(whole: int, rule: tuple[int, int, int]) -> int:
    return min(max(whole // rule[0], rule[1]), rule[2], whole)


def _bands(slices: range, rows: range, width: int) -> list[tuple[int, slice]]:
    """Bands of equal height across the soil: one in each of some slices, and at all heights alike."""
    count = min(max(_share(len(slices), _SLICES), -(-_VOXELS[1] // (len(rows) * width))), len(slices))
    height = _share(len(slices) * len(rows) * width, _VOXELS) // (count * width)
    height = min(max(height, _LEAST_ROWS), len(rows))
    starts = ((np.arange(count) + 0.5) * _GOLDEN % 1 * len(rows) - height / 2).clip(0, len(rows) - height)
    return [
        (slices[(2 * index + 1) * len(slices) // (2 * count)], slice(rows[start], rows[start] + height))
        for index, start in enumerate(starts.astype(int).tolist())
    ]


def _scaled_up(soil: np.ndarray, labelled: np.ndarray, solid: np.ndarray) -> np.ndarray:
    """The solids' part of the histogram `soil`, from their share of what was `labelled` at a like grey."""
    ranks = labelled.cumsum() - labelled
    strata = np.minimum(ranks * _STRATA // max(labelled.sum(), 1), _STRATA - 1)
    strata = np.minimum(strata, strata[labelled > 0].max(initial=0))
    counts, solids = (np.bincount(strata, each) for each in (labelled, solid))
    # Rounded as a running sum, since most levels of a small scan count one voxel or none.
    running = (soil * (solids / np.maximum(counts, 1))[strata]).cumsum()
    return np.diff(np.rint(running), prepend=0).astype(np.int64)


@dataclass
class SolidsTask(PickledAsFields):
    """The histogram of the solids in some slices. A network labels only a band of each, as a lone slice."""

    scan: SurveyedScan
    settings: RunSettings
    batching: Batching
    threshold: int | None
    model_fingerprint: str | None

    def read(self, index: int) -> None:
        return None

    def compute(self, index: int, data: None) -> np.ndarray:
        volume, survey, settings = self.scan.volume, self.scan.survey, self.settings
        rows, columns = survey.spans(volume.shape[1:])
        bands = _bands(survey.slices(len(volume)), rows, len(columns))
        if settings.spec:
            shape = bands[0][1].stop - bands[0][1].start, len(columns)
            segmenter = make_segmenter(settings, self.model_fingerprint, self.batching.device, shape)
            segmenter.batch = 1

        def count(piece: slice) -> np.ndarray:
            histograms = np.zeros((3, dual.LEVELS), np.int64)
            for z, band in bands[piece]:
                raw = self.batching.upload(volume.read(z, z + 1))
                mask, levels = survey.mask(raw, z), survey.levels(raw, z)
                if settings.spec:
                    part: Any = slice(None), band, survey.window[1]
                    solid = segmenter.phases(survey.grey(raw, z, mask)[part], mask[part], lone=True) > PORE
                else:
                    thresholded = pores.thresholded_levels(survey, settings, raw, z, mask)
                    part, solid = ..., mask & (thresholded >= self.threshold)
                for row, counted in enumerate(
                    [(levels, mask), (levels[part], mask[part]), (levels[part], solid)]
                ):
                    histograms[row] += to_host(dual.histograms(*counted))[0]
            return histograms

        found = self.batching.compute(lambda: np.sum(self.batching.each(count, 0, len(bands)), axis=0))
        return _scaled_up(*found) if settings.spec else found[2]

    def write(self, index: int, histogram: np.ndarray) -> Record:
        return {"histogram": histogram}


class SolidsPass(SlabPass):
    """Its result is None if PFCM is fitted on each slice."""

    name, inputs = "solids", ("survey", "sample")

    def slab_memory(self, batching: Batching) -> int:
        shape, spec = self.volume.shape, self.settings.spec
        reading = self.volume.read_memory + batching.threads * self.volume.slice_bytes
        if spec is None:
            return reading + pores.thresholding_memory(shape, self.settings, batching)
        # A narrower soil has taller bands, of no more pixels.
        band = _bands(range(shape[0]), range(shape[1]), shape[2])[0][1]
        labelling = segment_memory(spec, (band.stop - band.start, shape[2]))
        return reading + batching.threads * (8 * math.prod(shape[1:]) + labelling + pores.FIT_BYTES)

    def run(
        self, job: Job, batching: Batching, scan: SurveyedScan, sample: pores.StageOne | None
    ) -> np.ndarray | None:
        if self.settings.fit == "slice":
            return None
        model = job.folder.identity["fingerprints"].get("model")
        task = SolidsTask(scan, self.settings, batching, pores.own_threshold(self.settings, sample), model)
        return job.run_tasks(self.name, task, job.records(self.name, 1))[0]["histogram"]
