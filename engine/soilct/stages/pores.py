"""Stage one by k-means, FCM or Otsu: pores are what lies below a threshold."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from soilct.jobs.batching import Batching
from soilct.labels import MATRIX, PORE
from soilct.stages.settings import RunSettings
from soilct.survey.survey import Survey
from soilct_kernels import dual, vmd
from soilct_kernels.backend import Array, array_module, to_host
from soilct_kernels.denoise import Tiling, denoise_memory, denoise_slices

# Denoised grey, with air 0 and matrix 1, is binned from -1 to 3.
_LEVELS_PER_GREY = dual.LEVELS // 4
_THRESHOLD_GREYS = 0.2, 0.5, 0.8
# Bytes that a slice needs for its own histogram and fit.
FIT_BYTES = 5_000_000


def _denoising(settings: RunSettings) -> vmd.MmlfrParameters | None:
    """A model's MMLFR is its own. Its run is compared with what a classical method would see."""
    if settings.spec is None:
        return settings.mmlfr
    return None if settings.preset else vmd.DEFAULT


def _tiling(settings: RunSettings) -> Tiling:
    return settings.tiling if settings.spec is None else "overlap"


def thresholded_levels(survey: Survey, settings: RunSettings, raw: Array, z0: int, mask: Array) -> Array:
    """Return the uint16 image that a classical method thresholds."""
    parameters = _denoising(settings)
    if parameters is None:
        return survey.levels(raw, z0)
    return denoised_levels(survey.grey(raw, z0, mask), parameters, _tiling(settings))


def denoised_levels(grey: Array, parameters: vmd.MmlfrParameters | None, tiling: Tiling = "overlap") -> Array:
    """Corrected slices as uint16, after MMLFR if it has `parameters`."""
    grey = denoise_slices(grey, parameters, tiling) if parameters else grey.astype(np.float32)
    grey *= np.float32(_LEVELS_PER_GREY)
    grey += np.float32(_LEVELS_PER_GREY + 0.5)
    return array_module(grey).clip(grey, 0, dual.LEVELS - 1, out=grey).astype(np.uint16)


def denoised_to_grey(level: Any) -> Any:
    return level / _LEVELS_PER_GREY - 1


def threshold_to_grey(survey: Survey, settings: RunSettings, level: Any) -> Any:
    """Express thresholds on the scale with air 0 and matrix 1."""
    return survey.level_to_grey(level) if _denoising(settings) is None else denoised_to_grey(level)


def threshold_to_raw(survey: Survey, settings: RunSettings, level: np.ndarray) -> np.ndarray:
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


def own_threshold(settings: RunSettings, sample: StageOne | None) -> int | None:
    """That of the run's method, if it is a classical one that is fitted once."""
    return sample.by_method()[settings.method] if sample and settings.spec is None else None


def fit_thresholds(
    histograms: Array, classes: int | None, to_grey: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return each histogram's threshold by each method, as (fits, methods).

    A histogram alone cannot tell a slice of only pores from one with none. So unless the class count is
    fixed, a threshold that does not lie between air and matrix gives way to the grey half-way.
    """
    cuts = [to_host(dual.pore_thresholds(histograms, method, classes)) for method in dual.METHODS]
    thresholds = np.stack(cuts, axis=1)
    if classes is None:
        greys = to_grey(np.arange(dual.LEVELS))
        low, half, high = np.searchsorted(greys, _THRESHOLD_GREYS).clip(0, dual.LEVELS - 1)
        thresholds[(thresholds < low) | (thresholds > high)] = half
    return thresholds


def fit_methods(survey: Survey, settings: RunSettings, histograms: Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the `thresholds` and `moments` of a `StageOne`."""
    thresholds = fit_thresholds(histograms, settings.classes, partial(threshold_to_grey, survey, settings))
    moments = np.zeros((*thresholds.shape, 3, 3))
    for fit, histogram in enumerate(to_host(histograms)):
        levels = np.flatnonzero(histogram)
        terms = histogram[levels] * levels.astype(np.float64) ** np.arange(3)[:, None]
        for method, cut in enumerate(np.searchsorted(levels, thresholds[fit])):
            moments[fit, method, 1:] = terms[:, :cut].sum(axis=1), terms[:, cut:].sum(axis=1)
    return thresholds, moments


def thresholding_memory(shape: tuple[int, ...], settings: RunSettings, batching: Batching) -> int:
    """Bytes that all threads need to threshold their pieces of a volume, and to count the levels."""
    parameters = _denoising(settings)
    denoising = denoise_memory((shape[1], shape[2]), parameters, _tiling(settings)) if parameters else 0
    return batching.threads * (batching.piece * (14 * shape[1] * shape[2] + FIT_BYTES) + denoising)
