"""The top and bottom of the soil, which may be uneven or sloping, and the air beyond them.

A column's first soil voxel is not always on the top: in a leaning core it may be on the side. So the
top ends where the soil has reached its full cross-section.
"""

from dataclasses import dataclass

import numpy as np

from soilct.jobs.records import Record
from soilct.measures.scratch import Put
from soilct.measures.workspace import SOIL, SURFACES, BlockTask, Workspace
from soilct_kernels import bits

TOP, BOTTOM = range(2)
# A full cross-section has this share of the median area, and gains at most so many times its square root
# in a slice. A wall that tapers by 20° gains less.
_FULL_AREA, _SLOW_GROWTH = 0.8, 1.5
# A pit may go deeper than the rest of the surface by this share of the soil's length.
_PIT_DEPTH = 0.1


def usual_area(areas: np.ndarray) -> float:
    """The soil's usual cross-section, among slices of which many may lie at or past its ends."""
    return float(np.median(areas[areas >= areas.max() / 2]))


def _zone(areas: np.ndarray) -> tuple[int, int, int]:
    """Count slices from one end: to the first soil, to the full cross-section, and to the deepest pit."""
    first, last = np.flatnonzero(areas)[[0, -1]].tolist()
    middle = (first + last - 1) // 2
    full = areas[:-1] >= _FULL_AREA * np.median(areas[areas > 0])
    full &= np.diff(areas) <= _SLOW_GROWTH * np.sqrt(areas[:-1])
    rim = int(np.flatnonzero(full).min(initial=middle))
    return first, rim, min(rim + int(_PIT_DEPTH * (last - first)), middle)


def _enclosed(gaps: np.ndarray) -> np.ndarray:
    """The parts of a 2D mask that do not reach its border."""
    if not gaps.any():
        return gaps
    from scipy import ndimage

    regions = ndimage.label(np.pad(gaps, 1, constant_values=True))[0]
    return gaps & (regions[1:-1, 1:-1] != regions[0, 0])


@dataclass(frozen=True)
class FindingSurfaces(BlockTask):
    """Leaves each column's surface in slices from either end, or -1. It needs two slices of soil."""

    areas: np.ndarray
    NAME = SURFACES

    @property
    def count(self) -> int:
        return 2

    def measure(self, end: int, data: None, put: Put) -> Record:
        layout = self.space.layout
        depth, height, width = layout.shape
        first, rim, deepest = _zone(self.areas if end == TOP else self.areas[::-1])
        depths = np.full((height, 64 * layout.words), -1, np.int32)

        def follow(pending: np.ndarray, start: int, stop: int) -> None:
            slices = range(depth)[:: 1 if end == TOP else -1][start:stop]
            if pending.any():
                with self.space.planes() as planes:
                    walk = layout.walk(lambda part: planes(SOIL, part), slices)
                    bits.first_hits(walk, bits.pack(pending), depths, start)

        follow(np.ones((height, width), bool), first, rim + 1)
        follow(_enclosed(depths[:, :width] < 0), rim + 1, deepest + 1)
        put("depths", depths)
        return {"deepest": int(depths.max())}


class Surfaces:
    """The surfaces near some slices. `deepest` holds their greatest depths, or is None if there are none."""

    def __init__(self, space: Workspace, deepest: tuple[int, ...] | None, slices: range) -> None:
        self._layout, self._deepest, self._depths = space.layout, deepest or (-1, -1), {}
        with space.scratch(SURFACES).reading() as get:
            for end in (TOP, BOTTOM):
                if deepest and self._from_end(end, slices).min() <= deepest[end]:
                    depths = get(end, "depths", np.int32).reshape(space.layout.shape[1], -1)
                    self._depths[end] = depths[:, : space.layout.shape[2]]

    def _from_end(self, end: int, slices: range) -> np.ndarray:
        return np.array(slices) if end == TOP else self._layout.shape[0] - 1 - np.array(slices)

    def _compare(self, compare: np.ufunc, end: int, slices: range) -> np.ndarray | None:
        own = self._from_end(end, slices)
        if end not in self._depths or own.min() > self._deepest[end]:
            return None
        return bits.pack(compare(self._depths[end], own.astype(np.int32)[:, None, None]))

    def marks(self, slices: range) -> list[np.ndarray | None]:
        """The bit planes of the top and of the bottom, or None for one that is not in these slices."""
        return [self._compare(np.equal, end, slices) for end in (TOP, BOTTOM)]

    def air(self, slices: range) -> list[np.ndarray]:
        """The bit planes of what lies above the top or below the bottom."""
        return [air for end in (TOP, BOTTOM) if (air := self._compare(np.greater, end, slices)) is not None]
