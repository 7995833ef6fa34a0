"""The region of interest: what a user asks for, and where that lies in a scan."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from soilct.errors import InputError
from soilct.io.units import Length, parse_lengths
from soilct.io.volume import Volume
from soilct.stages.surface import Surface, find_surface, soil_ends
from soilct.survey.fields import Lattice, Sampled
from soilct_kernels import threads
from soilct_kernels.backend import Array
from soilct_kernels.rescale import soil_mask

NAMES = ("slices", "depth", "margin", "diameter")
# The side is found in so many slices, in at most so many pixels along an edge, and kept at so many nodes.
_SLICES, _PIXELS, _NODES = 41, 1024, 256
_RANGE = r":|–|\.\.|\bto\b|(?<=[^e\s:])\s*-"


def _slices(value: Any) -> tuple[int | None, int | None]:
    if isinstance(value, slice | range) and value.step in (None, 1):
        value = value.start, value.stop
    ends = value.strip(" []").split(":") if isinstance(value, str) else value
    if isinstance(ends, list | tuple) and len(ends) == 2:
        start, stop = ("" if end is None else str(end).strip() for end in ends)
        if all(re.fullmatch("(-?[0-9]{1,12})?", end) for end in (start, stop)):
            return int(start) if start else None, int(stop) if stop else None
    raise InputError(f"Cannot read --slices {value!r}. Write it like 100:900, which leaves out slice 900.")


def _length(value: Any, flag: str, example: str) -> Length | None:
    length, *more = parse_lengths(value, flag, example, ":")
    if more or length is None or (flag == "--diameter" and not length.value):
        raise InputError(f"{flag} takes one length above 0, such as {example}, not {value!r}")
    return length if length.value else None


@dataclass(frozen=True)
class RoiOptions:
    slices: tuple[int | None, int | None] | None = None
    depth: tuple[Length | None, ...] | None = None
    margin: Length | None = None
    diameter: Length | None = None
    top: str | None = None

    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        readers: dict[str, Callable[[Any], Any]] = {
            "slices": _slices,
            "depth": lambda value: tuple(parse_lengths(value, "--depth", "5mm:45mm", _RANGE)),
            "margin": lambda value: _length(value, "--margin", "2mm"),
            "diameter": lambda value: _length(value, "--diameter", "60mm"),
            "top": str,
        }
        found = cls(**{name: read(options[name]) for name, read in readers.items() if name in options})
        if found.depth and len(found.depth) != 2:
            raise InputError(f"--depth takes two depths, such as 5mm:45mm, not {options['depth']!r}")
        return found

    def typed(self) -> dict[str, str]:
        """The options that cut the soil, as they may be typed."""
        parts = {name: getattr(self, name) for name in NAMES if getattr(self, name)}
        return {
            name: str(part)
            if isinstance(part, Length)
            else ":".join("" if end is None else str(end) for end in part)
            for name, part in parts.items()
        }

    def parameters(self, volume: Volume) -> dict[str, Any]:
        """Those of a job: the `top`, and all that decides the `region`. Refuses one that cannot be placed."""
        lengths = [length for length in (*(self.depth or ()), self.margin, self.diameter) if length]
        if volume.voxel_size is None and any(length.is_physical for length in lengths):
            raise InputError(
                f"the voxel size of {volume.name} is unknown, so a region in mm cannot be placed. "
                "Give --voxel-size, or lengths such as 20voxels"
            )
        if not range(len(volume))[slice(*self.slices or (None,))]:
            raise InputError(f"--slices {self.typed()['slices']} takes none of the {len(volume):,} slices")
        more = {"voxel_size": volume.voxel_size} if lengths else {}
        region = self.typed() | more | ({"top": self.top} if self.depth else {})
        return {"region": region or None, "top": self.top}


@dataclass(frozen=True)
class Roi:
    """These `slices`, and in them all where the field `side` is positive, if there is one.

    `ends` are those of the whole soil, as `soil_ends` counts them.
    """

    slices: range
    side: Sampled | None
    ends: np.ndarray

    def cut(self, labels: Array, z0: int) -> Array:
        """The uint8 `labels` of the slab that starts at slice `z0`, with 0 outside the region."""
        kept = labels.copy()
        if self.side:
            kept *= soil_mask(labels, self.side.field(z0, len(labels)), (-1, 256))
        kept[: max(self.slices.start - z0, 0)] = kept[max(self.slices.stop - z0, 0) :] = 0
        return kept

    def describe(self, options: RoiOptions) -> dict[str, Any]:
        return {"options": options.typed(), "slices": [self.slices.start, self.slices.stop]}

    def mask(self, shape: tuple[int, ...], z0: int) -> np.ndarray:
        return self.cut(np.ones(shape, np.uint8), z0).view(bool)


def _below(options: RoiOptions, volume: Volume, surface: Surface) -> np.ndarray:
    """Which slices have their middle within the depths."""
    middles = surface.depths(volume) + volume.spacing[0] / 2
    upper, lower = options.depth or (None, None)
    return (middles >= (upper.size(volume.spacing) if upper else -math.inf)) & (
        middles < (lower.size(volume.spacing) if lower else math.inf)
    )


def _side(options: RoiOptions, volume: Volume, soil: Callable[[int], np.ndarray], whole: range) -> Sampled:
    """The distance inside the region's side. Towards an uneven end, it is that of the nearest whole slice."""
    from scipy import ndimage

    longest, pixel = max(volume.shape[1:]), np.array(volume.spacing[1:])
    stride = -(-longest // _PIXELS)
    every = -(-longest // (stride * _NODES))
    lattice = Lattice((0, 0), stride * every, -(-(longest - 1) // (stride * every)) + 1 + (longest == 1))
    z = np.unique(np.linspace(whole[0], whole[-1], _SLICES).round().astype(int))

    def look(index: int) -> tuple[np.ndarray, Any]:
        section = ndimage.binary_fill_holes(soil(index)[::stride, ::stride])
        centre = stride * np.array(ndimage.center_of_mass(section)) if section.any() else np.full(2, np.nan)
        inside = np.full((lattice.side, lattice.side), np.inf, np.float32)
        if options.margin:
            framed = np.pad(section, [(1, 1 + every * lattice.side - side) for side in section.shape])
            distance = ndimage.distance_transform_edt(framed, stride * pixel)[1:-1:every, 1:-1:every]
            inside[:] = distance - stride * pixel.min() / 2 - options.margin.size(volume.spacing)
        return inside, centre

    fields, centres = map(np.array, zip(*threads.map(look, z.tolist()), strict=True))
    z, fields, centres = (each[~np.isnan(centres[:, 0])] for each in (z, fields, centres))
    if options.diameter:
        # The axis is straight, and leans with the core.
        axis = np.array([np.polyval(np.polyfit(z, each, min(1, len(z) - 1)), z) for each in centres.T])
        y, x = (lattice.positions[:, None] - axis[:, :, None]) * pixel[:, None, None]
        fields = np.minimum(
            fields, options.diameter.size(volume.spacing) / 2 - np.hypot(y[:, :, None], x[:, None])
        )
    return Sampled(z, lattice, fields.astype(np.float32))


def locate(options: RoiOptions, volume: Volume, soil: Callable[[int], np.ndarray]) -> Roi | None:
    """Place a region in a volume whose `soil` is given slice by slice. None is all of it."""
    if not (typed := options.typed()):
        return None
    depth = len(volume)
    ends = soil_ends(lambda z: int(np.count_nonzero(soil(z))), depth)
    chosen = np.zeros(depth, bool)
    chosen[slice(*options.slices or (None,))] = True
    kept = np.flatnonzero(chosen & _below(options, volume, find_surface(ends, depth, options.top)))
    has_soil = ((kept >= ends[0, 0]) & (kept < depth - ends[1, 0])).any()
    side = None
    if has_soil and (options.margin or options.diameter) and soil(int(ends[0, 2])).any():
        side = _side(options, volume, soil, range(ends[0, 2], depth - ends[1, 2]))
    if not has_soil or (side and side.values.max() <= 0):
        asked = " ".join(f"--{name} {value}" for name, value in typed.items())
        raise InputError(
            f"{asked} leaves none of the soil of {volume.name}, which lies in slices {ends[0, 0]} to "
            f"{depth - 1 - ends[1, 0]}"
        )
    return Roi(range(kept[0], kept[-1] + 1), side, ends)


def place(options: RoiOptions, roi: Roi | None, soil: np.ndarray) -> tuple[Surface, dict[str, Any]]:
    """The surface, and the `region` and `surface` of a summary. `soil` counts the voxels of each slice."""
    ends = roi.ends if roi else soil_ends(soil.tolist().__getitem__, len(soil))
    surface = find_surface(ends, len(soil), options.top)
    return surface, {"region": roi and roi.describe(options), "surface": surface._asdict()}
