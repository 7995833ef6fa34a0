"""Smooth fields, kept at the nodes of sampled slices and evaluated at every voxel."""

from dataclasses import dataclass

import numpy as np

from soilct_kernels.backend import Array, array_module


def _between(positions: np.ndarray, at: np.ndarray, beyond: float) -> tuple[np.ndarray, ...]:
    """The two positions round each of `at`, and how far it lies from the first towards the second."""
    first = (np.searchsorted(positions, at, side="right") - 1).clip(0, max(len(positions) - 2, 0))
    second = np.minimum(first + 1, len(positions) - 1)
    share = (at - positions[first]) / np.maximum(positions[second] - positions[first], 1)
    return first, second, share.clip(-beyond, 1 + beyond).astype(np.float32)


def _interpolate(values: Array, axis: int, positions: np.ndarray, at: np.ndarray, beyond: float) -> Array:
    xp = array_module(values)
    first, second, share = map(xp.asarray, _between(positions, at, beyond))
    start, change = values.take(first, axis=axis), values.take(second, axis=axis)
    change -= start
    change *= share.reshape(-1, *[1] * (2 - axis))
    start += change
    return start


@dataclass
class Nodes:
    """Where a field's values lie, in voxels."""

    z: np.ndarray
    y: np.ndarray
    x: np.ndarray

    def planes(self, field: Array, z: np.ndarray) -> Array:
        """The field at the nodes of slices `z`."""
        return _interpolate(field, 0, self.z, z, 0)

    def voxels(self, planes: Array, rows: np.ndarray, columns: np.ndarray) -> Array:
        return _interpolate(_interpolate(planes, 2, self.x, columns, 1), 1, self.y, rows, 1)
