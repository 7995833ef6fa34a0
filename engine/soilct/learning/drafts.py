"""Pores by grey value alone: the paper's draft masks, and the plain thresholds that it compares with."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from soilct.denoise import denoise_slices
from soilct.learning.metrics import dilate
from soilct.learning.views import View
from soilct_kernels import clustering, dual, threads, vmd
from soilct_kernels.histogram import Totals

# Grey, with air 0 and matrix 1, is binned from -1 to 3.
_LEVELS_PER_GREY = 1024
# With this much noise, the image and its MMLFR image weigh the same.
_EVEN_NOISE = 0.2
# FCM sees the binarised pores, and this many pixels around them.
_RIM = 2


def _levels(view: View, denoise: bool) -> np.ndarray:
    grey = view.middle.astype(np.float32)
    if denoise and view.inside.any():
        # MMLFR also blurs thin cracks, so the detail that it removes is kept as far as noise allows.
        detail = grey - denoise_slices(grey[None], vmd.DEFAULT)[0]
        noise = 1.48 * np.median(abs(detail[view.inside][::7]))
        grey -= detail * (noise**2 / (noise**2 + _EVEN_NOISE**2))
    return ((grey.clip(-1, 3) + 1) * _LEVELS_PER_GREY).astype(np.uint16)


def _erode(mask: np.ndarray, reach: int) -> np.ndarray:
    return ~dilate(~mask, reach)


def _opened(mask: np.ndarray) -> np.ndarray:
    return dilate(_erode(mask, 1), 1)


def _histogram(levels: Sequence[np.ndarray], where: Sequence[np.ndarray]) -> np.ndarray:
    each = (dual.histograms(image[None], mask[None]) for image, mask in zip(levels, where, strict=True))
    return reduce(np.add, each)


@dataclass(frozen=True)
class Drafter:
    """Pores lie below `cut`. For a draft, so does their rim below `refined`, and morphology follows."""

    denoise: bool
    cut: int
    refined: int | None = None

    @classmethod
    def fit(cls, views: Sequence[View], method: str, paper: bool) -> Self:
        """Fit a `method` of `dual.METHODS`, or "draft". The paper's thresholds have two classes."""
        levels = threads.map(lambda view: _levels(view, not paper), views)
        histogram = _histogram(levels, [view.inside for view in views])
        if method != "draft":
            return cls(not paper, int(dual.pore_thresholds(histogram, method, 2 if paper else None)[0]))
        cut = int(dual.pore_thresholds(histogram, "otsu")[0])
        near = [_surroundings(image, cut, view.inside) for image, view in zip(levels, views, strict=True)]
        histogram = _histogram(levels, near)
        if np.count_nonzero(histogram) < 2:
            return cls(not paper, cut, cut)
        totals = Totals(histogram)
        centres = clustering.fcm(*totals.nodes(), totals.starts(0.02, 0.98, 2), totals.high - totals.low)
        return cls(not paper, cut, int(clustering.cuts_between(centres)[0, 0]))

    def pores(self, view: View) -> np.ndarray:
        levels = _levels(view, self.denoise)
        if self.refined is None:
            return (levels < self.cut) & view.inside
        pores = _surroundings(levels, self.cut, view.inside) & (levels < self.refined)
        return _erode(dilate(_opened(pores), 1), 1) & view.inside


def _surroundings(levels: np.ndarray, cut: int, inside: np.ndarray) -> np.ndarray:
    """Pores and their rims are of like area, so FCM there neither splits the matrix nor follows stones."""
    return dilate((levels < cut) & inside, _RIM) & inside
