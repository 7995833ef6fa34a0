"""The soil's two ends, and which of them is its surface."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from soilct.io.volume import Volume
from soilct.measures.surfaces import usual_area

ENDS = ("first", "last")
_PROBES = 17
# Shares of the usual cross-section at which the soil begins, has its surface, and is whole.
_LEVELS = (0.1, 0.5, 0.9)


class Surface(NamedTuple):
    """The soil's surface lies at one `end` of the scan, and `slice` is the first under it.

    `source` is "given", "found" or "assumed".
    """

    end: str
    slice: int
    source: str

    def depths(self, volume: Volume) -> np.ndarray:
        """How far below it each slice's near face lies, in the unit of results."""
        steps = (np.arange(len(volume)) - self.slice) * (1 if self.end == "first" else -1)
        return steps * volume.spacing[0] * volume.step + 0.0


def soil_ends(area: Callable[[int], float], depth: int) -> np.ndarray:
    """Count the slices from each end (2, 3) until the `area` of the soil reaches each of the levels."""
    area = cache(area)
    probes = np.unique(np.linspace(0, depth - 1, _PROBES).round().astype(int)).tolist()
    probes = probes if any(map(area, probes)) else list(range(depth))
    areas = np.array(list(map(area, probes)))
    usual = usual_area(areas)

    def reached(order: range, level: float) -> int:
        known = sorted(map(order.index, probes))
        place = next(place for place, at in enumerate(known) if area(order[at]) >= level)
        return bisect_left(
            order, True, known[max(place - 1, 0)], known[place], key=lambda z: area(z) >= level
        )

    return np.array([[reached(range(depth)[::way], level * usual) for level in _LEVELS] for way in (1, -1)])


def find_surface(ends: np.ndarray, depth: int, top: str | None) -> Surface:
    """Unless `top` names it, the surface is the only end with air beyond it, or by far the rougher one."""
    source, bare, relief = "given", ends[:, 1] > 0, ends[:, 2] - ends[:, 0]
    if top is None:
        clear = [bare[end] and (not bare[1 - end] or relief[end] > 2 * relief[1 - end] + 2) for end in (0, 1)]
        top, source = ENDS[bool(clear[1])], "found" if any(clear) else "assumed"
    return Surface(top, int(ends[0, 1] if top == "first" else depth - 1 - ends[1, 1]), source)
