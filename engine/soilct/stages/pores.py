"""Stage one by k-means, FCM or Otsu: pores are what lies below a threshold."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from soilct.config import Settings
from soilct.denoise import Tiling, denoise_memory, denoise_slices
from soilct.io.store import slab_depth
from soilct.io.volume import Volume
from soilct.labels import MATRIX, PORE
from soilct.runner.records import Record, Records
from soilct.stages.slab import Fields, Pace, Scan
from soilct.survey.survey import Survey
from soilct_kernels import dual, threads, vmd
from soilct_kernels.backend import Array, array_module, to_host

# Denoised grey, with air 0 and matrix 1, is binned from -1 to 3.
_LEVELS_PER_GREY = dual.LEVELS // 4
_THRESHOLD_GREYS = 0.2, 0.5, 0.8
_SAMPLE_VOXELS, _MOST_SAMPLES = 1 << 23, 64
# Bytes that a slice needs for its own histogram and fit.
FIT_BYTES = 5_000_000


def _denoising(settings: Settings) -> vmd.MmlfrParameters | None:
    """A model's MMLFR is its own. Its run is compared with what a classical method would see."""
    if settings.spec is None:
        return settings.mmlfr
    return None if settings.preset else vmd.DEFAULT


def _tiling(settings: Settings) -> Tiling:
    return settings.tiling if settings.spec is None else "overlap"


def thresholded_levels(survey: Survey, settings: Settings, raw: Array, z0: int, mask: Array) -> Array:
    """Return the uint16 image that a classical method thresholds."""
    parameters = _denoising(settings)
    if parameters is None:
        return survey.levels(raw, z0)
    grey = denoise_slices(survey.grey(raw, z0, mask), parameters, _tiling(settings))
    grey *= np.float32(_LEVELS_PER_GREY)
    grey += np.float32(_LEVELS_PER_GREY + 0.5)
    return array_module(grey).clip(grey, 0, dual.LEVELS - 1, out=grey).astype(np.uint16)


def threshold_to_grey(survey: Survey, settings: Settings, level: Any) -> Any:
    """Express thresholds on the scale with air 0 and matrix 1."""
    return survey.level_to_grey(level) if _denoising(settings) is None else level / _LEVELS_PER_GREY - 1


def threshold_to_raw(survey: Survey, settings: Settings, level: np.ndarray) -> np.ndarray:
    return survey.air + (survey.matrix - survey.air) * threshold_to_grey(survey, settings, level)


def phases_below(levels: Array, threshold: Array, mask: Array) -> Array:
    """Label the levels below `threshold` as pore, and the rest of the mask as matrix."""
    phases = (levels >= threshold).view(np.uint8) * np.uint8(MATRIX - PORE)
    phases += np.uint8(PORE)
    phases *= mask
    return phases


class StageOne(NamedTuple):
    """The three methods on some histograms, which rest on so many `slices`.

    `thresholds` is (fits, methods), and `moments` (fits, methods, 3, 3) for outside, pore and the rest.
    """

    thresholds: np.ndarray
    moments: np.ndarray
    slices: int

    def by_method(self) -> dict[str, int]:
        """Return the thresholds of the first fit."""
        return dict(zip(dual.METHODS, self.thresholds[0].tolist(), strict=True))


def fit_thresholds(survey: Survey, settings: Settings, histograms: Array) -> np.ndarray:
    """Return each histogram's threshold by each method, as (fits, methods).

    A histogram alone cannot tell a slice of only pores from one with none. So unless the class count is
    fixed, a threshold that does not lie between air and matrix gives way to the grey half-way.
    """
    cuts = [to_host(dual.pore_thresholds(histograms, method, settings.classes)) for method in dual.METHODS]
    thresholds = np.stack(cuts, axis=1)
    if settings.classes is None:
        greys = threshold_to_grey(survey, settings, np.arange(dual.LEVELS))
        low, half, high = np.searchsorted(greys, _THRESHOLD_GREYS).clip(0, dual.LEVELS - 1)
        thresholds[(thresholds < low) | (thresholds > high)] = half
    return thresholds


def fit_methods(survey: Survey, settings: Settings, histograms: Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the `thresholds` and `moments` of a `StageOne`."""
    thresholds = fit_thresholds(survey, settings, histograms)
    moments = np.zeros((*thresholds.shape, 3, 3))
    for fit, histogram in enumerate(to_host(histograms)):
        levels = np.flatnonzero(histogram)
        terms = histogram[levels] * levels.astype(np.float64) ** np.arange(3)[:, None]
        for method, cut in enumerate(np.searchsorted(levels, thresholds[fit])):
            moments[fit, method, 1:] = terms[:, :cut].sum(axis=1), terms[:, cut:].sum(axis=1)
    return thresholds, moments


def sample_groups(shape: tuple[int, int, int], settings: Settings) -> list[list[int]]:
    """Return the slices that whole-volume thresholds are fitted on, spread evenly, a few for each task."""
    depth, pixels = shape[0], shape[1] * shape[2]
    count = max(2, _SAMPLE_VOXELS // pixels, min(depth // 32, _MOST_SAMPLES))
    # Beside a network, the classical methods are only compared with each other.
    count = min(depth, count if settings.spec is None else max(count // 8, 1))
    slices, size = [(2 * index + 1) * depth // (2 * count) for index in range(count)], slab_depth(shape)
    return [slices[first : first + size] for first in range(0, count, size)]


def thresholding_memory(shape: tuple[int, ...], settings: Settings, pace: Pace) -> int:
    """Bytes that all threads need to threshold their pieces of a volume, and to count the levels."""
    parameters = _denoising(settings)
    denoising = denoise_memory((shape[1], shape[2]), parameters, _tiling(settings)) if parameters else 0
    return pace.threads * (pace.piece * (14 * shape[1] * shape[2] + FIT_BYTES) + denoising)


def memory(volume: Volume, settings: Settings, pace: Pace) -> int:
    """Bytes that the sample pass holds."""
    raw = len(sample_groups(volume.shape, settings)[0]) * volume.slice_bytes
    return pace.memory(raw, 0, thresholding_memory(volume.shape, settings, pace), volume.read_memory, 0)


@dataclass
class SampleTask(Fields):
    """The histogram of the thresholded image, over groups of sample slices."""

    scan: Scan
    settings: Settings
    groups: list[list[int]]
    pace: Pace

    def read(self, index: int) -> list[np.ndarray]:
        return threads.map(lambda z: self.scan.volume.read(z, z + 1), self.groups[index])

    def compute(self, index: int, images: list[np.ndarray]) -> np.ndarray:
        survey = self.scan.survey

        def count(piece: slice) -> np.ndarray:
            histogram = np.zeros(dual.LEVELS, np.int64)
            for z, image in zip(self.groups[index][piece], images[piece], strict=True):
                raw = self.pace.upload(image)
                mask = survey.mask(raw, z)
                levels = thresholded_levels(survey, self.settings, raw, z, mask)
                histogram += to_host(dual.histograms(levels, mask))[0]
            return histogram

        return self.pace.compute(lambda: np.sum(self.pace.each(count, 0, len(images)), axis=0))

    def write(self, index: int, histogram: np.ndarray) -> Record:
        return {"histogram": histogram.astype(np.uint32)}


def fit_sample(survey: Survey, settings: Settings, records: Records, slices: int) -> StageOne:
    histogram = np.zeros((1, dual.LEVELS), np.int64)
    for record in records:
        histogram += record["histogram"]
    return StageOne(*fit_methods(survey, settings, histogram), slices)
