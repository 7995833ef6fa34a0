"""The pore measures on a whole volume in memory, by their definitions."""

import numpy as np
from scipy import ndimage

CORNERS = np.ones((3, 3, 3))


def cluster_sizes(mask):
    return np.bincount(ndimage.label(mask, CORNERS)[0].ravel())[1:]


def percolating(mask):
    """The voxels of the clusters that reach the first and the last slice."""
    labels = ndimage.label(mask, CORNERS)[0]
    return np.isin(labels, np.intersect1d(labels[0], labels[-1])) & mask


def local_thickness(pores, spacing=(1, 1, 1)):
    """Paint the open sphere of every pore voxel, and return the diameters at the pore voxels."""
    radii = ndimage.distance_transform_edt(pores, spacing).round(9)
    painted = np.zeros(pores.shape)
    for radius in np.unique(radii[pores]):
        painted[ndimage.distance_transform_edt(radii != radius, spacing).round(9) < radius] = radius
    return 2 * painted[pores]


def critical_diameter(pores, spacing=(1, 1, 1)):
    radii = ndimage.distance_transform_edt(pores, spacing)
    return next(
        (2 * radius for radius in np.unique(radii[pores])[::-1] if percolating(radii >= radius).any()), None
    )


def blobs(shape, share, sigma, seed):
    """A mask of smooth random blobs."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    return field <= np.quantile(field, share)


def grid(shape, spacing=(1, 1, 1), centre=None):
    """The z, y and x of each voxel from a centre, by default near the middle."""
    centre = centre or [side // 2 for side in shape]
    return np.meshgrid(
        *((np.arange(n) - c) * s for n, c, s in zip(shape, centre, spacing, strict=True)), indexing="ij"
    )


def drained(pores, diameters, spacing=(1, 1, 1)):
    """The voxels under spheres of each diameter, or wider, that can come from the first slice."""
    radii, covered, counts = ndimage.distance_transform_edt(pores, spacing).round(9), False, []
    for diameter in diameters[::-1]:
        labels = ndimage.label(radii >= round(diameter / 2, 9), CORNERS)[0]
        if (centres := np.isin(labels, labels[0]) & (labels > 0)).any():
            covered |= ndimage.distance_transform_edt(~centres, spacing).round(9) < round(diameter / 2, 9)
        counts.append(int(np.sum(covered)))
    return counts[::-1]
