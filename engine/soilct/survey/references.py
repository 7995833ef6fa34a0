"""The air and the wall round the soil. They are alike at every depth, so their grey shows the drift alone."""

import numpy as np
from scipy import ndimage

from soilct.survey.fields import Lattice

POINTS = 1024
# A wall lies within so many cells of the soil. Holders lie further off, and change with depth.
_NEAR = 12
_LEAST_CELLS = 50


def reference_points(lattice: Lattice, soil: np.ndarray, air: np.ndarray, wall: np.ndarray) -> np.ndarray:
    """Voxels (slices, 2, POINTS, 2) in the air and in the wall, from coarse masks. They are -1 for none."""
    wall = wall & ndimage.maximum_filter(soil.any(axis=0), 2 * _NEAR + 1)
    points = np.full((len(soil), 2, POINTS, 2), -1, np.int32)
    for k, kind in np.ndindex(len(soil), 2):
        if len(cells := np.argwhere((air, wall)[kind][k])) >= _LEAST_CELLS:
            chosen = cells[np.linspace(0, len(cells) - 1, POINTS).astype(int)]
            points[k, kind] = np.rint(lattice.origin + lattice.pitch * chosen).clip(0)
    return points


def reference_greys(depths: np.ndarray, points: np.ndarray, raw: np.ndarray, z0: int) -> np.ndarray:
    """The typical raw grey (n, 2) of air and wall in a slab, at the `points` of the nearest of `depths`."""
    nearest = np.abs(depths - np.arange(z0, z0 + len(raw))[:, None]).argmin(axis=1)
    y, x = np.moveaxis(np.minimum(points[nearest], np.subtract(raw.shape[1:], 1)), -1, 0)
    values = np.sort(raw[np.arange(len(raw))[:, None, None], y, x].astype(np.float64))
    # The mean of the middle half, since a median of 8-bit values moves in steps.
    return np.where(y[..., 0] < 0, np.nan, values[..., POINTS // 4 : -POINTS // 4].mean(axis=-1))
