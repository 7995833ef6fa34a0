"""The survey of a scan, and how it turns raw slabs into masks and corrected grey values."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from soilct.io.paths import replacing
from soilct.io.volume import Volume
from soilct.survey.fields import Nodes
from soilct.survey.scale import Scale
from soilct.survey.surfaces import within_surfaces
from soilct_kernels.backend import Array, array_module
from soilct_kernels.histogram import LEVELS

# Corrected grey is cut to this range, so that a metal inclusion cannot swamp the network.
_SEEN = (-2, 4)


def read_mask(mask: Volume, z0: int, z1: int) -> np.ndarray:
    """A user's core mask for these slices. One of a single slice holds for all."""
    return (mask.read(z0, z1) if len(mask) > 1 else mask.read(0, 1)) > 0


@dataclass
class Survey:
    """Where the soil is, and what its grey values mean. Its methods take NumPy or CuPy slabs (n, H, W).

    Attributes
    ----------
    bins : (float, float)
        The raw value of level 0, and the step between levels.
    fields : dict of arrays
        At the `nodes`, where needed: `clearance` inside the outline, `surfaces` and `shading`.
    found : dict
        What was found, for the user.
    """

    scale: Scale
    bins: tuple[float, float]
    nodes: Nodes
    fields: dict[str, np.ndarray]
    found: dict[str, Any]
    warnings: list[str]
    user_mask: Volume | None = None
    _uploaded: dict[Any, Array] = field(default_factory=dict, repr=False)

    @property
    def air(self) -> float:
        return self.scale.air

    @property
    def matrix(self) -> float:
        return self.scale.matrix

    @property
    def noise(self) -> float:
        """The standard deviation of noise, as a share of the contrast between air and matrix."""
        return self.scale.noise / (self.matrix - self.air)

    def describe(self) -> dict[str, Any]:
        """JSON values. Cupping and drift are the ranges that were removed, as shares of the contrast."""
        return {
            "air": self.air,
            "matrix": self.matrix,
            "air_source": self.scale.air_source,
            "noise": self.noise,
            **self.found,
            "warnings": self.warnings,
        }

    def save(self, path: Path) -> None:
        facts = {
            "scale": asdict(self.scale),
            "bins": self.bins,
            "found": self.found,
            "warnings": self.warnings,
        }
        with replacing(Path(path)) as temporary, open(temporary, "wb") as file:
            np.savez(file, facts=json.dumps(facts), **asdict(self.nodes), **self.fields)

    @classmethod
    def load(cls, path: Path, core: Volume | None = None) -> Self:
        with np.load(path) as file:
            arrays = dict(file)
        facts, nodes = json.loads(str(arrays.pop("facts"))), Nodes(*map(arrays.pop, "zyx"))
        return cls(
            Scale(**facts["scale"]), facts["bins"], nodes, arrays, facts["found"], facts["warnings"], core
        )

    def _field(self, name: str, xp: Any) -> Array:
        if (name, xp) not in self._uploaded:
            self._uploaded[name, xp] = xp.asarray(self.fields[name])
        return self._uploaded[name, xp]

    def _clearance(self, z: np.ndarray, xp: Any) -> Array:
        sideways = self.nodes.planes(self._field("clearance", xp), z)
        return within_surfaces(sideways, self._field("surfaces", xp), z)

    def _voxels(self, planes: Array, raw: Array) -> Array:
        return self.nodes.voxels(planes, np.arange(raw.shape[1]), np.arange(raw.shape[2]))

    def mask(self, raw: Array, z0: int) -> Array:
        """True for the soil in the slab that starts at slice `z0`; never for NaN or in a blank slice."""
        xp, z = array_module(raw), np.arange(z0, z0 + len(raw))
        if "clearance" in self.fields:
            mask = self._voxels(self._clearance(z, xp), raw) > 0
        else:
            mask = xp.ones(raw.shape, bool)
        if self.user_mask is not None:
            mask &= xp.asarray(read_mask(self.user_mask, z0, z0 + len(raw)))
        low = high = raw
        if raw.dtype.kind == "f":
            finite = xp.isfinite(raw)
            mask &= finite
            low, high = xp.where(finite, raw, np.inf), xp.where(finite, raw, -np.inf)
        low, high = low.min(axis=(1, 2)), high.max(axis=(1, 2))
        # Without noise, a slice of nothing but matrix is constant too.
        is_matrix = (xp.abs(low - np.float64(self.matrix)) < 0.25 * (self.matrix - self.air)) & (
            not self.noise
        )
        mask &= ((low < high) | is_matrix)[:, None, None]
        return mask

    def _corrected(self, raw: Array, z0: int, air: float, matrix: float) -> Array:
        """Float32 values, free of shading, on the scale with air and matrix at these values."""
        xp, gain = array_module(raw), (matrix - air) / (self.matrix - self.air)
        values = (raw - np.float32(self.air)).astype(np.float32, copy=False)
        if "shading" in self.fields:
            planes = self.nodes.planes(self._field("shading", xp), np.arange(z0, z0 + len(raw)))
            shading = self._voxels(planes, raw)
            if follows := self.scale.air_shading:
                values -= np.float32(follows) * shading
            shading *= np.float32((1 - follows) / (matrix - air))
            shading += np.float32(1 / gain)
            values /= shading
        else:
            values *= np.float32(gain)
        values += np.float32(air)
        return values

    def grey(self, raw: Array, z0: int, mask: Array) -> Array:
        """Float32 with air at 0 and matrix at 1. Outside `mask` it is 1, which reads as plain matrix."""
        xp = array_module(raw)
        return xp.where(mask, xp.clip(self._corrected(raw, z0, 0, 1), *_SEEN), np.float32(1))

    def levels(self, raw: Array, z0: int) -> Array:
        """Corrected values as uint16, for histograms. Uncorrected integers keep a level for each value."""
        xp, (first, step) = array_module(raw), self.bins
        if raw.dtype.kind == "u" and (first, step) == (0, 1) and "shading" not in self.fields:
            return raw.astype(np.uint16, copy=False)
        levels = self._corrected(
            raw, z0, *((value - first) / step + 0.5 for value in (self.air, self.matrix))
        )
        return xp.minimum(xp.fmax(levels, np.float32(0)), np.float32(LEVELS - 1)).astype(np.uint16)

    def level_to_raw(self, level: Any) -> Any:
        return self.bins[0] + self.bins[1] * level

    def level_to_grey(self, level: Any) -> Any:
        return (self.level_to_raw(level) - self.air) / (self.matrix - self.air)
