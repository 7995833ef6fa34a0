"""The GPU's side of `soilct_kernels.scores`."""

import numpy as np

from soilct_kernels.backend import Array, array_module
from soilct_kernels.cuda.launch import kernel


def interleave(planes: list[Array], images: Array) -> None:
    count, height, width = planes[0].shape
    for channel, plane in enumerate(planes):
        array_module(plane).subtract(plane, np.float32(1), out=images[:count, :height, :width, channel])


def best_labels(scores: Array, labels: Array, names: int, not_finite: int) -> None:
    kernel("scores.cu", "best_labels").each(
        labels.size, scores, labels, labels.size, *scores.shape[1:4], scores.shape[4] // 4, names, not_finite
    )
