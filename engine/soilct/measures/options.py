"""What a user may choose about the measures."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

from soilct.errors import InputError
from soilct.io.units import Length, parse_lengths
from soilct.io.volume import Volume

_MICROMETRES, _VOXELS = (30, 150, 500, 1000), (4, 8, 16, 32)


@dataclass(frozen=True)
class MeasureOptions:
    """`everything` adds the measures that need more passes. `size_classes` are diameters."""

    everything: bool = False
    size_classes: tuple[Length, ...] = ()

    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        edges, example = options.get("size_classes"), "30,150,500,1000um"
        if isinstance(edges, Iterable) and not isinstance(edges, str):
            edges = [edge if isinstance(edge, str) else f"{edge}um" for edge in edges]
        found = [] if edges is None else parse_lengths(edges, "--size-classes", example, r"[,;]|\s(?=[0-9.])")
        lengths = tuple(edge for edge in found if edge and edge.value)
        if edges is not None and (
            not lengths
            or any(a.value >= b.value or a.is_physical != b.is_physical for a, b in pairwise(lengths))
        ):
            raise InputError(f"--size-classes takes rising diameters, such as {example}, not {edges!r}")
        return cls(bool(options.get("all_measures")), lengths)

    def parameters(self) -> dict[str, Any]:
        return {"size_classes": ",".join(map(str, self.size_classes)) or None}

    def edges(self, volume: Volume) -> list[float]:
        """The diameters between the size classes, in the unit of results."""
        if not self.size_classes:
            return list(_MICROMETRES if volume.voxel_size else _VOXELS)
        if volume.voxel_size is None and self.size_classes[0].is_physical:
            raise InputError(
                f"the voxel size of {volume.name} is unknown: give --voxel-size, or --size-classes in voxels"
            )
        return [edge.size(volume.spacing) for edge in self.size_classes]
