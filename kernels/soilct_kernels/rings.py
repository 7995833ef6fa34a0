"""Counts in rings round the centre of each slice's soil."""

from collections.abc import Sequence

import numpy as np

from soilct_kernels.cpu import rings as loops

# The bits of a word whose position has bit k set.
_POSITION_BITS = np.array([sum(1 << at for at in range(64) if at >> k & 1) for k in range(6)], np.uint64)


def ring_counts(planes: np.ndarray, pixel: Sequence[float], rings: int) -> np.ndarray:
    """Count the voxels of some masks by their distance from the centroid of the first one in their slice.

    Parameters
    ----------
    planes : (masks, n, H, words) uint64
    pixel : (float, float)
        The sides (y, x) of a pixel, in ring widths.
    rings : int
        The last ring takes all that lies beyond it.

    Returns
    -------
    (masks, rings) int64
    """
    counts = np.zeros((len(planes), rings), np.int64)
    loops.count(planes, _POSITION_BITS, float(pixel[0]), float(pixel[1]), counts)
    return counts
