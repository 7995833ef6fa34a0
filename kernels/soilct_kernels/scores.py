"""The way into a network, and out of one that scores the 2×2 pixels under each of its cells."""

import numpy as np

from soilct_kernels.backend import Array, array_module, loops

NOT_FINITE = 255
# NumPy has no bfloat16, so on the CPU its bits go as this type.
BFLOAT16 = np.int16


def interleave(planes: list[Array], shape: tuple[int, ...], dtype: type = np.float32) -> Array:
    """Return channels (n, H, W) as the last axis of images, less 1 and padded with 0 to `shape`.

    Matrix is then 0, so that padding reads as plain matrix.
    """
    images = array_module(planes[0]).empty((*shape, len(planes)), dtype)
    count, height, width = planes[0].shape
    images[count:] = images[:, height:] = images[:, :, width:] = 0
    loops(images, "scores").interleave(planes, images)
    return images


def best_labels(scores: Array, classes: tuple[int, ...]) -> Array:
    """Give each pixel of (n * slices, 2h, 2w) the first of `classes` that has the highest score.

    A pixel with a score that is NaN or infinite gets `NOT_FINITE`. `scores` is contiguous
    (n, h, w, slices, 4 * classes), whose last axis is in the order `4 * class + 2 * row + column`.
    """
    count, height, width, slices, _ = scores.shape
    labels = array_module(scores).empty((count, slices, 2 * height, 2 * width), np.uint8)
    loops(scores, "scores").best_labels(scores, labels, int.from_bytes(bytes(classes), "little"), NOT_FINITE)
    return labels.reshape(-1, 2 * height, 2 * width)
