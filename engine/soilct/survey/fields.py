"""Smooth fields, kept at the nodes of sampled slices."""

from dataclasses import dataclass

import numpy as np

from soilct_kernels.rescale import Field


@dataclass
class Nodes:
    """A field's values lie in slices `z`, and within a slice at voxels `origin + pitch * i`."""

    z: np.ndarray
    origin: float
    pitch: float

    def positions(self, count: int) -> np.ndarray:
        return self.origin + self.pitch * np.arange(count)

    def nearest(self, voxels: np.ndarray, count: int) -> np.ndarray:
        return np.rint((voxels - self.origin) / self.pitch).astype(np.intp).clip(0, count - 1)

    def planes(self, values: np.ndarray, z: np.ndarray) -> np.ndarray:
        """A field's `values` at the nodes of any slices."""
        share, first = np.modf(np.interp(z, self.z, np.arange(len(self.z))))
        before, after = (values[np.minimum(first.astype(np.intp) + step, len(values) - 1)] for step in (0, 1))
        return before + (after - before) * share.astype(np.float32)[:, None, None]

    def field(self, planes: np.ndarray) -> Field:
        if min(planes.shape[1:]) < 2:
            planes = np.pad(planes, ((0, 0), (0, 1), (0, 1)), mode="edge")
        return Field(np.ascontiguousarray(planes, np.float32), self.origin, self.pitch)
