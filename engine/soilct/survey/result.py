"""The survey of a scan, and how it turns raw slabs into masks and corrected grey values."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from soilct.errors import InputError
from soilct.io.paths import replacing
from soilct.io.volume import Volume
from soilct.survey.fields import Lattice, Sampled
from soilct.survey.padding import Padding
from soilct.survey.references import reference_greys
from soilct.survey.region import Region
from soilct.survey.sample import extent
from soilct.survey.scale import GreyScale
from soilct_kernels.backend import Array
from soilct_kernels.histogram import LEVELS
from soilct_kernels.rescale import Field, rescale

# Corrected grey is cut to this range, so that a metal inclusion cannot swamp the network.
SEEN = (-2, 4)


@dataclass
class Survey:
    """Where the soil is, and what its grey values mean. Its methods take NumPy or CuPy slabs (n, H, W).

    Attributes
    ----------
    bins : (float, float)
        The raw value of level 0, and the step between levels.
    shading : dict
        Unless it is left in, the grey of "air" and of the "matrix" throughout the scan, in `units`.
    units : (float, float)
        A raw value and a raw difference that follow any gain and offset, so that neither changes a rounding.
    found : dict
        What was found, for the user.
    references : dict
        The "depths" and "points" of `reference_greys`, where there is air or a wall round the soil.
    doubt : str or None
        Why the labels could not be trusted, and what would settle it.
    """

    scale: GreyScale
    bins: tuple[float, float]
    region: Region
    shading: dict[str, Sampled]
    found: dict[str, Any]
    warnings: list[str]
    notes: list[str]
    references: dict[str, np.ndarray]
    doubt: str | None = None
    units: tuple[float, float] = (0, 1)

    @property
    def air(self) -> float:
        return self.scale.air

    @property
    def matrix(self) -> float:
        return self.scale.matrix

    def require_trust(self, picture: Path | None = None) -> None:
        """Refuse the scan if there is a doubt, and point to the `picture` of it."""
        if self.doubt:
            shown = f"{picture} shows" if picture else "`soilct preview` draws"
            raise InputError(f"{self.doubt}. {shown} what was found")

    def describe(self) -> dict[str, Any]:
        """JSON values. Cupping and drift are the ranges that were removed, as shares of the contrast."""
        return {**asdict(self.scale), **self.found, "warnings": self.warnings}

    def save(self, path: Path) -> None:
        fields = self.shading | ({"clearance": self.region.clearance} if self.region.clearance else {})
        facts = {name: getattr(self, name) for name in ("bins", "units", "found", "warnings", "notes")} | {
            "scale": asdict(self.scale),
            "padding": asdict(self.region.padding),
            "fields": {name: [field.z.tolist(), field.lattice] for name, field in fields.items()},
        }
        with replacing(Path(path)) as temporary, open(temporary, "wb") as file:
            arrays = {name: field.values for name, field in fields.items()}
            np.savez(file, allow_pickle=False, facts=json.dumps(facts), **arrays, **self.references)

    @classmethod
    def load(cls, path: Path, core: Volume | None = None) -> Self:
        with np.load(path) as file:
            facts = json.loads(str(file["facts"]))
            places = facts.pop("fields").items()
            fields = {
                name: Sampled(np.array(z), Lattice(*lattice), file[name]) for name, (z, lattice) in places
            }
            facts["references"] = {name: file[name] for name in ("depths", "points") if name in file}
        region = Region(fields.pop("clearance", None), Padding(**facts.pop("padding")), core)
        scale = facts.pop("scale")
        return cls(
            GreyScale(**scale | {"levels": tuple(scale["levels"])}), region=region, shading=fields, **facts
        )

    @cached_property
    def window(self) -> tuple[slice, slice]:
        """The rows and columns beyond which no slice has soil."""
        if (clearance := self.region.clearance) is None:
            return slice(None), slice(None)
        lattice, nodes = clearance.lattice, extent(clearance.values.max(axis=0) > 0)
        ends = np.array(lattice.origin)[:, None] + lattice.pitch * (nodes - (1, 0))
        rows, columns = (
            slice(max(0, int(low)) if first else 0, int(high) + 1 if last < lattice.side else None)
            for (low, high), (first, last) in zip(ends, nodes, strict=True)
        )
        return rows, columns

    def spans(self, shape: tuple[int, ...]) -> list[range]:
        """The `window` in slices of this shape."""
        return [range(side)[part] for side, part in zip(shape, self.window, strict=True)]

    def slices(self, depth: int) -> range:
        """The slices beyond which a scan of this depth has no soil, as far as the survey saw."""
        if (clearance := self.region.clearance) is None or not (clearance.values > 0).any():
            return range(depth)
        seen = clearance.z[(clearance.values > 0).any(axis=(1, 2))]
        return range(int(seen[0]), int(seen[-1]) + 1)

    def mask(self, raw: Array, z0: int) -> Array:
        """True for the soil in the slab that starts at slice `z0`; never for NaN or in a blank slice."""
        # Without noise, a slice of nothing but matrix is constant too.
        near = 0 if self.scale.noise else 0.25 * (self.matrix - self.air)
        return self.region.mask(raw, z0, (self.matrix - near, self.matrix + near))

    def _rescaled(self, raw: Array, z0: int, stretch: tuple, dtype: type, mask: Array = None) -> Array:
        zero, unit = self.units
        air, matrix = (
            self.shading[name].field(z0, len(raw))
            if self.shading
            else Field.constant((level - zero) / unit, len(raw))
            for name, level in (("air", self.air), ("matrix", self.matrix))
        )
        return rescale(raw, air, matrix, self.units, stretch, dtype, mask)

    def grey(self, raw: Array, z0: int, mask: Array) -> Array:
        """Float32 with air at 0 and matrix at 1. Outside `mask` it is 1, which reads as plain matrix."""
        return self._rescaled(raw, z0, (1, 0, *SEEN), np.float32, mask)

    def levels(self, raw: Array, z0: int) -> Array:
        """Corrected values as uint16, for histograms. Uncorrected integers keep a level for each value."""
        first, step = self.bins
        stretch = (self.matrix - self.air) / step, (self.air - first) / step + 0.5, 0, LEVELS - 1
        return self._rescaled(raw, z0, stretch, np.uint16)

    def window_levels(self, raw: Array, z0: int) -> Array:
        """The `levels` of just the `window` of whole slices."""
        corner = [part.start or 0 for part in self.window]
        shading = {
            name: replace(
                field, lattice=field.lattice._replace(origin=tuple(np.subtract(field.lattice.origin, corner)))
            )
            for name, field in self.shading.items()
        }
        return replace(self, shading=shading).levels(raw[:, *self.window], z0)

    def reference_greys(self, raw: np.ndarray, z0: int) -> np.ndarray:
        """The raw grey (n, 2) of the air and the wall round the soil, or NaN."""
        if not self.references:
            return np.full((len(raw), 2), np.nan)
        return reference_greys(self.references["depths"], self.references["points"], raw, z0)

    def level_to_raw(self, level: Any) -> Any:
        return self.bins[0] + self.bins[1] * level

    def level_to_grey(self, level: Any) -> Any:
        return (self.level_to_raw(level) - self.air) / (self.matrix - self.air)
