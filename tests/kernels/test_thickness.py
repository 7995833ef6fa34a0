"""Wide spheres, whose boxes are cut, against painting every sphere whole."""

import numpy as np
import pytest
from scipy import ndimage

from soilct_kernels import bits, thickness
from soilct_kernels.distance import CAP, Metric


def crack(seed, side, width, spacing=(1, 1, 1)):
    """Its squared distances with a slice at each end, its bit planes, and the metric."""
    rng, metric = np.random.default_rng(seed), Metric.of(spacing)
    normal = rng.uniform(0.2, 1, 3) * rng.choice([-1, 1], 3)
    across = np.tensordot(normal / np.linalg.norm(normal) * spacing, np.indices((side,) * 3) - side / 2, 1)
    pores = np.abs(across) < width / 2
    squares = np.rint(ndimage.distance_transform_edt(pores, np.sqrt(metric.weights)) ** 2)
    return (
        np.pad(squares, ((1, 1), (0, 0), (0, 64 - side % 64))).astype(metric.dtype),
        bits.pack(pores),
        metric,
    )


def painted(squares, metric, lists):
    levels = metric.levels(squares[1:-1]).copy()
    for z, listed in lists:
        thickness.paint(levels, listed, z, metric)
    return levels


@pytest.mark.parametrize(("seed", "chunk"), [(0, 1), (1, 8), (2, 48)])
@pytest.mark.parametrize("spacing", [(1, 1, 1), (1.5, 1, 1)])
def test_a_wide_oblique_crack_has_the_thickness_of_whole_spheres(seed, chunk, spacing):
    squares, planes, metric = crack(seed, 48, 36, spacing)
    whole = np.zeros(np.count_nonzero(squares), thickness.SPHERE)
    whole["at"], whole["square"] = np.flatnonzero(squares[1:]), squares[squares > 0]
    whole["low"], whole["high"] = -CAP, CAP
    inscribed = thickness.Inscribed(squares, metric)
    lists = [(z, inscribed.spheres(z + 1, planes[z : z + chunk])) for z in range(0, 48, chunk)]
    assert np.array_equal(painted(squares, metric, lists), painted(squares, metric, [(0, whole)]))


def test_the_rows_to_paint_grow_no_faster_than_a_crack():
    def rows_for_each_voxel(width):
        squares, planes, metric = crack(3, 120, width)
        listed = thickness.Inscribed(squares, metric).spheres(1, planes)
        radii = np.sqrt(listed["square"])[:, None]
        sides = np.minimum(listed["high"], radii) - np.maximum(listed["low"], -radii) + 1
        large = sides[:, 0] * sides[:, 1] > 100
        return (sides[large, 0] * sides[large, 1]).sum() / np.count_nonzero(squares)

    assert rows_for_each_voxel(72) < 1.5 * rows_for_each_voxel(24)
