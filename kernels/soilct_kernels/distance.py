"""Exact Euclidean distances in integers, up to a cap, one slice at a time.

The z axis goes first. All that a block then needs from the rest of the volume is, for each column, the
number of slices to the nearest feature above and below it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isqrt

import numpy as np

from soilct_kernels import bits
from soilct_kernels.backend import Array, array_module, on_device
from soilct_kernels.cpu import distance as loops

# The largest distance, in voxels of the finest axis. Its square fits 16 bits.
CAP = 255
# Distances are counted in levels, this many to the voxel.
LEVELS_PER_VOXEL = 128
CAP_LEVEL = CAP * LEVELS_PER_VOXEL


@dataclass(frozen=True)
class Metric:
    """The squared length of a step along z, y and x, as whole numbers."""

    weights: tuple[int, ...]

    @classmethod
    def of(cls, spacing: Sequence[float]) -> "Metric":
        """Find the smallest weights that match the voxel's sides to 0.025%."""
        squares = np.minimum(np.asarray(spacing, float) / min(spacing), CAP) ** 2
        scaled = np.arange(1, 1002)[:, None] * squares
        close = (np.abs(np.rint(scaled) / scaled - 1) <= 5e-4).all(axis=1)
        return cls(tuple(round(weight) for weight in scaled[close.argmax()].tolist()))

    @property
    def unit(self) -> int:
        """The square of one voxel."""
        return min(self.weights)

    @property
    def limit(self) -> int:
        """The square of the cap."""
        return CAP * CAP * self.unit

    @property
    def dtype(self) -> type:
        return np.uint16 if self.unit == 1 else np.uint32

    @property
    def reach(self) -> int:
        """The most slices that a distance below the cap can span."""
        return isqrt((self.limit - 1) // self.weights[0])

    @cached_property
    def costs(self) -> np.ndarray:
        """The capped squares of 0, 1, 2... steps along each axis."""
        steps = np.arange(loops.MARGIN + 1)
        return np.minimum(np.outer(self.weights, steps**2), self.limit).astype(self.dtype)

    def levels(self, squares: Array) -> Array:
        """Turn squared distances into the nearest levels, as uint16."""
        xp = array_module(squares)
        roots = xp.sqrt(squares.astype(xp.float32))
        roots *= np.float32(LEVELS_PER_VOXEL / self.unit**0.5)
        roots += np.float32(0.5)
        return roots.astype(xp.uint16)


def slice_steps(features: Array, above: Array, below: Array, out: Array) -> None:
    """Count the slices to the nearest feature in each column, up to `CAP`.

    Parameters
    ----------
    features : (n, H, words) uint64
    above, below : (H, 64 * words) uint8
        The steps from the slice before the block looking up, and from the slice after it looking down.
    out : (n + 2, H, 64 * words) uint8
        Takes the steps of the block and of those two slices.
    """
    xp = array_module(features)
    nearly = xp.full(above.shape, CAP - 1, xp.uint8)  # NumPy's minimum is slower with a scalar.

    def onward(steps: Array) -> Array:
        return xp.minimum(steps, nearly) + np.uint8(1)

    out[0] = above
    for z in range(len(features)):
        out[z + 1] = onward(out[z]) * bits.unpack(~features[z])
    out[-1] = xp.minimum(onward(out[-2]), below)
    for z in range(len(features), -1, -1):
        out[z] = xp.minimum(onward(out[z + 1]), out[z])


def squared_distances(steps: Array, width: int, metric: Metric) -> Array:
    """Turn one slice of `slice_steps` into squared distances, capped at `metric.limit`.

    Nothing beyond the volume's sides is a feature. The padding beyond `width` comes out as 0.
    """
    if on_device(steps):
        from soilct_kernels.cuda import distance as device_loops

        return device_loops.transform(steps, width, metric.costs)
    out = np.empty(steps.shape, metric.dtype)
    loops.transform(steps, width, metric.costs, out.reshape(-1))
    return out
