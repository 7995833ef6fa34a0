"""Label counts in rings round the centre of a slice's soil."""

from collections.abc import Sequence

import numpy as np

from soilct_kernels.cpu import rings as loops


def ring_counts(labels: np.ndarray, outside: int, pixel: Sequence[float], rings: int) -> np.ndarray:
    """Count each label of a slice by distance from the centroid of the soil.

    Parameters
    ----------
    labels : (H, W) uint8
    outside : int
        The label that is not soil, and is not counted, or -1.
    pixel : (float, float)
        The sides (y, x) of a pixel, in ring widths.
    rings : int
        The last ring takes all that lies beyond it.

    Returns
    -------
    (highest label + 1, rings) int64
    """
    counts = np.zeros((int(labels.max()) + 1, rings), np.int64)
    loops.count(labels, outside, float(pixel[0]), float(pixel[1]), counts)
    if 0 <= outside < len(counts):
        counts[outside] = 0
    return counts
