"""Raw slabs to masks and corrected grey, under smooth fields that are kept at a lattice of nodes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from soilct_kernels.backend import Array, array_module, loops


class Field(NamedTuple):
    """Host `planes` (n, rows, columns) of float32, whose node (i, j) is at `origin + pitch * (i, j)`."""

    planes: np.ndarray
    origin: tuple[float, float]
    pitch: float

    @property
    def layout(self) -> tuple[np.float32, ...]:
        return tuple(map(np.float32, (*self.origin, self.pitch)))

    @classmethod
    def constant(cls, value: float, slices: int) -> "Field":
        return cls(np.full((slices, 2, 2), value, np.float32), (0, 0), 1 << 20)


def _prepared(raw: Array) -> Array:
    """Few types, so that few loops are compiled."""
    return array_module(raw).ascontiguousarray(raw, raw.dtype if raw.dtype.char in "BH" else np.float32)


def soil_mask(raw: Array, clearance: Field, plain: tuple[float, float] = (0, 0)) -> Array:
    """True where `clearance` is positive and the slab (n, H, W) is finite, except in blank slices.

    A slice is blank if it is constant, unless its value lies in the range `plain`.
    """
    raw, xp = _prepared(raw), array_module(raw)
    mask = xp.empty(raw.shape, bool)
    loops(raw, "rescale").soil_mask(raw, clearance.planes, mask, *clearance.layout, *map(np.float32, plain))
    return mask


def rescale(
    raw: Array,
    air: Field,
    matrix: Field,
    units: tuple[float, float],
    stretch: tuple[float, float, float, float],
    dtype: DTypeLike,
    mask: Array = None,
) -> Array:
    """Map `air` to 0 and `matrix` to 1 in a slab (n, H, W), and give 1 wherever a `mask` is False.

    The two fields share their nodes. As in the formulas, `units` is (zero, unit), and `stretch` is
    (gain, offset, low, high).
    """
    raw, xp = _prepared(raw), array_module(raw)
    out, mask = xp.empty(raw.shape, dtype), None if mask is None else xp.ascontiguousarray(mask)
    loops(raw, "rescale").rescale(
        raw, air.planes, matrix.planes, mask, out, *air.layout, *map(np.float32, (*units, *stretch))
    )
    return out
