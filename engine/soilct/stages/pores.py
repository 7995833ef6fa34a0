"""Stage one by k-means, FCM or Otsu: pores are what lies below a threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from soilct.config import Settings
from soilct.denoise import denoise_slices
from soilct.labels import MATRIX, PORE
from soilct.runner.records import Record, Records
from soilct.stages.slab import Fields, Pace, Scan, add_sparse, sparse
from soilct.survey.survey import Survey
from soilct_kernels import dual, vmd
from soilct_kernels.backend import Array, array_module, to_host

# Denoised grey, with air 0 and matrix 1, is binned from -1 to 3.
_LEVELS_PER_GREY = dual.LEVELS // 4
_SAMPLE_VOXELS, _MOST_SAMPLES = 1 << 23, 64


def _denoising(settings: Settings) -> vmd.MmlfrParameters | None:
    """A model's MMLFR is its own. Its run is compared with what a classical method would see."""
    if settings.spec is None:
        return settings.mmlfr
    return None if settings.preset else vmd.DEFAULT


def thresholded_levels(survey: Survey, settings: Settings, raw: Array, z0: int, mask: Array) -> Array:
    """Return the uint16 image that a classical method thresholds."""
    parameters = _denoising(settings)
    if parameters is None:
        return survey.levels(raw, z0)
    tiling = settings.tiling if settings.preset else "overlap"
    grey = denoise_slices(survey.grey(raw, z0, mask), parameters, tiling)
    grey *= np.float32(_LEVELS_PER_GREY)
    grey += np.float32(_LEVELS_PER_GREY + 0.5)
    return array_module(grey).clip(grey, 0, dual.LEVELS - 1, out=grey).astype(np.uint16)


def threshold_to_grey(survey: Survey, settings: Settings, level: int) -> float:
    """Express a threshold on the scale with air 0 and matrix 1."""
    return float(survey.level_to_grey(level)) if _denoising(settings) is None else level / _LEVELS_PER_GREY - 1


def phases_below(levels: Array, threshold: Array, mask: Array) -> Array:
    """Label the levels below `threshold` as pore, and the rest of the mask as matrix."""
    phases = (levels >= threshold).view(np.uint8) * np.uint8(MATRIX - PORE)
    phases += np.uint8(PORE)
    phases *= mask
    return phases


def fit_slices(levels: Array, mask: Array, settings: Settings) -> tuple[Array, np.ndarray]:
    """Threshold each slice alone by all three methods.

    Returns the phases by the run's method, and moments (slices, methods, phases, 3) to compare them.
    """
    histograms, moments, found = dual.histograms(levels, mask), [], {}
    for method in dual.METHODS:
        thresholds = dual.pore_thresholds(histograms, method, settings.classes).astype(np.int32)
        found[method] = phases_below(levels, thresholds[:, None, None], mask)
        moments.append(to_host(dual.class_moments(levels, found[method], MATRIX + 1)))
    return found[settings.method], np.stack(moments, axis=1)


def sample_slices(shape: tuple[int, int, int]) -> list[int]:
    """The slices that whole-volume thresholds are fitted on: all of a small volume, else spread evenly."""
    depth, pixels = shape[0], shape[1] * shape[2]
    count = min(depth, max(2, _SAMPLE_VOXELS // pixels, min(depth // 32, _MOST_SAMPLES)))
    return [(2 * index + 1) * depth // (2 * count) for index in range(count)]


@dataclass
class SampleTask(Fields):
    """The histogram of the thresholded image, over groups of sample slices."""

    scan: Scan
    settings: Settings
    groups: list[list[int]]
    pace: Pace

    def read(self, index: int) -> list[np.ndarray]:
        return [self.scan.volume.read(z, z + 1) for z in self.groups[index]]

    def compute(self, index: int, images: list[np.ndarray]) -> np.ndarray:
        survey, xp = self.scan.survey, self.pace.xp

        def count(piece: slice) -> Array:
            levels, masks = [], []
            for z, image in zip(self.groups[index][piece], images[piece], strict=True):
                raw = xp.asarray(image)
                masks.append(survey.mask(raw, z))
                levels.append(thresholded_levels(survey, self.settings, raw, z, masks[-1]))
            return dual.histograms(xp.concatenate(levels), xp.concatenate(masks), pooled=True)

        return self.pace.compute(lambda: sum(map(to_host, self.pace.each(count, 0, len(images)))))

    def write(self, index: int, histogram: np.ndarray) -> Record:
        return sparse("levels", histogram)


def fit_sample(records: Records, settings: Settings) -> dict[str, Any]:
    """Return each method's `thresholds` on the sample, the `pores` below them, and the `soil` voxels."""
    histogram = np.zeros((1, dual.LEVELS), np.int64)
    for record in records:
        add_sparse(histogram, "levels", record)
    thresholds = {m: int(dual.pore_thresholds(histogram, m, settings.classes)[0]) for m in dual.METHODS}
    pores = np.array([[histogram[0, :threshold].sum() for threshold in thresholds.values()]])
    return {"thresholds": thresholds, "pores": pores, "soil": int(histogram.sum())}
