"""Local thickness: each pore voxel takes the size of the largest inscribed sphere that covers it.

Every pore voxel is the centre of an open sphere that reaches the nearest solid voxel's centre. A face
neighbour with a sphere at least as large covers all of it on its own side of a plane, so the six
neighbours leave only a box to paint. For most voxels that box misses the sphere, and for the rest it
keeps wide pores cheap. The result is the same as painting every sphere whole.
"""

import numpy as np

from soilct_kernels import bits
from soilct_kernels.backend import Array, array_module, on_device, to_host
from soilct_kernels.cpu import thickness as loops
from soilct_kernels.cuda.launch import kernel
from soilct_kernels.distance import Metric

# `at` is a position in flat planes. The box runs from `low` to `high`, both included, in (z, y, x) steps.
SPHERE = np.dtype([("at", "i4"), ("square", "i4"), ("low", "i2", 3), ("high", "i2", 3)])


def spheres(squares: Array, centres: np.ndarray, metric: Metric) -> np.ndarray:
    """List, on the host, the spheres that must be painted over the voxels' own distances.

    Parameters
    ----------
    squares : (n + 2, H, 64 * words)
        Squared distances to the solid, 0 where there is no pore, with a slice before and after.
    centres : (n, H, words) uint64
        The pore voxels.
    """
    (_, height, stride), most = squares.shape, int(bits.count(centres).sum())
    if not on_device(squares):
        out = np.empty(most, SPHERE)
        return out[
            : loops.ridge(squares.reshape(-1), centres.reshape(-1), height, stride, metric.weights, out)
        ]
    xp, voxels = array_module(squares), 64 * centres.size
    listed, count = xp.empty(most * SPHERE.itemsize, np.uint8), xp.zeros(1, np.uint32)
    kernel("thickness.cu", "ridge", SQUARE=metric.dtype).each(
        voxels, squares, xp.asarray(centres), listed, count, voxels, height, stride, *metric.weights
    )
    return to_host(listed[: int(to_host(count)[0]) * SPHERE.itemsize]).view(SPHERE)


def paint(levels: Array, listed: np.ndarray, z: int, metric: Metric) -> None:
    """Raise uint16 `levels` (n, H, 64 * words) to those of spheres that were listed from slice `z` on.

    That slice may lie outside `levels`.
    """
    own = metric.levels(listed["square"])
    if not on_device(levels):
        loops.paint(levels, listed, own, z, metric.weights)
    elif len(listed):
        xp = array_module(levels)
        # A warp takes a sphere. Where there are few, which may be large, it takes only some of its slices.
        grid = -(-len(listed) // 8), min(max(65536 // len(listed), 1), len(levels), 32)
        given = xp.asarray(listed.view(np.uint8)), xp.asarray(own), len(listed), z
        kernel("thickness.cu", "paint", SQUARE=metric.dtype)(
            grid, levels, *given, *levels.shape, *metric.weights
        )
