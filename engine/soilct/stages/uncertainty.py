"""How far the shipped model's porosity may lie from the truth."""

import numpy as np

from soilct.labels import PORE
from soilct.survey.result import Survey

# A pore voxel that is brighter than this is partly filled, or noisy, and a small error would turn it.
_DOUBTFUL_GREY = 1 / 3
# The factors of `terms` for each side. `python -m benchmarks.calibration` fits them on random phantoms.
_BELOW, _ABOVE = (0.0027, 0, 0, 0.6103, 0), (0.0103, 0, 0.1975, 0.1089, 0.0161)


def terms(survey: Survey, by_phase: np.ndarray) -> np.ndarray:
    """What the range is linear in, from the histogram of corrected levels (phases, levels).

    They are a floor; the doubtful pores, alone and times the noise; the levels' expected error; and the
    pores of a soil with an outline, which may give up too many of them.
    """
    pores = by_phase[PORE - 1] / max(by_phase.sum(), 1)
    doubtful = pores[survey.level_to_grey(np.arange(len(pores))) > _DOUBTFUL_GREY].sum()
    error = np.hypot(survey.scale.air_error, survey.scale.matrix_error)
    outlined = 0 if survey.region.clearance is None else pores.sum()
    return np.array([1, doubtful, doubtful * survey.scale.noise, error * np.sqrt(pores.sum()), outlined])


def porosity_range(porosity: float, survey: Survey, by_phase: np.ndarray) -> list[float]:
    below, above = (np.array([_BELOW, _ABOVE]) @ terms(survey, by_phase)).tolist()
    return [max(porosity - below, 0.0), min(porosity + above, 1.0)]
