"""The survey of a scan, and how it turns raw slabs into masks and corrected grey values."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from soilct.errors import InputError
from soilct.io.paths import replacing
from soilct.io.volume import Volume, describe
from soilct.survey.fields import Nodes
from soilct.survey.scale import Scale
from soilct.survey.surfaces import within_surfaces
from soilct_kernels.backend import Array, array_module
from soilct_kernels.histogram import LEVELS
from soilct_kernels.rescale import Field, rescale, soil_mask

# Corrected grey is cut to this range, so that a metal inclusion cannot swamp the network.
_SEEN = (-2, 4)


def check_mask(mask: Volume, volume: Volume) -> None:
    if mask.shape not in (volume.shape, (1, *volume.shape[1:])):
        raise InputError(
            f"the --core mask is {describe(mask.shape)}, but the scan is {describe(volume.shape)}: "
            "give a mask of the scan's shape, or of one slice"
        )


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
            np.savez(file, allow_pickle=False, facts=json.dumps(facts), **asdict(self.nodes), **self.fields)

    @classmethod
    def load(cls, path: Path, core: Volume | None = None) -> Self:
        with np.load(path) as file:
            arrays = dict(file)
        facts = json.loads(str(arrays.pop("facts")))
        nodes = Nodes(arrays.pop("z"), float(arrays.pop("origin")), float(arrays.pop("pitch")))
        return cls(Scale(**facts.pop("scale")), nodes=nodes, fields=arrays, user_mask=core, **facts)

    @property
    def window(self) -> tuple[slice, slice]:
        """The rows and columns beyond which no slice has soil."""
        if "clearance" not in self.fields:
            return slice(None), slice(None)
        soils = (self.fields["clearance"].max(axis=others) > 0 for others in ((0, 2), (0, 1)))
        ends = [self.nodes.positions(len(soil))[soil][[0, -1]] for soil in soils]
        reach = 2 * self.nodes.pitch
        rows, columns = (slice(max(0, int(first - reach)), int(last + reach) + 1) for first, last in ends)
        return rows, columns

    def mask(self, raw: Array, z0: int) -> Array:
        """True for the soil in the slab that starts at slice `z0`; never for NaN or in a blank slice."""
        z, clearance = np.arange(z0, z0 + len(raw)), Field.constant(1, len(raw))
        if "clearance" in self.fields:
            sideways = self.nodes.planes(self.fields["clearance"], z)
            clearance = self.nodes.field(within_surfaces(sideways, self.fields["surfaces"], z))
        # Without noise, a slice of nothing but matrix is constant too.
        near = 0 if self.noise else 0.25 * (self.matrix - self.air)
        mask = soil_mask(raw, clearance, (self.matrix - near, self.matrix + near))
        if self.user_mask is not None:
            mask &= array_module(raw).asarray(read_mask(self.user_mask, z0, z0 + len(raw)))
        return mask

    def _rescaled(self, raw: Array, z0: int, stretch: tuple, dtype: type, mask: Array = None) -> Array:
        shading = Field.constant(0, len(raw))
        if "shading" in self.fields:
            shading = self.nodes.field(
                self.nodes.planes(self.fields["shading"], np.arange(z0, z0 + len(raw)))
            )
        scale = self.air, self.matrix - self.air, self.scale.air_shading
        return rescale(raw, shading, scale, stretch, dtype, mask)

    def grey(self, raw: Array, z0: int, mask: Array) -> Array:
        """Float32 with air at 0 and matrix at 1. Outside `mask` it is 1, which reads as plain matrix."""
        return self._rescaled(raw, z0, (1, 0, *_SEEN), np.float32, mask)

    def levels(self, raw: Array, z0: int) -> Array:
        """Corrected values as uint16, for histograms. Uncorrected integers keep a level for each value."""
        first, step = self.bins
        stretch = (self.matrix - self.air) / step, (self.air - first) / step + 0.5, 0, LEVELS - 1
        return self._rescaled(raw, z0, stretch, np.uint16)

    def level_to_raw(self, level: Any) -> Any:
        return self.bins[0] + self.bins[1] * level

    def level_to_grey(self, level: Any) -> Any:
        return (self.level_to_raw(level) - self.air) / (self.matrix - self.air)
