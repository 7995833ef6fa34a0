"""The passes of Euclidean distances: from the soil to the pores, and from the pores to their walls."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from math import isqrt
from typing import Any

import numpy as np

from soilct.jobs.records import Record
from soilct.measures.layout import within
from soilct.measures.scratch import Put
from soilct.measures.surfaces import Surfaces
from soilct.measures.tally import Tally
from soilct.measures.workspace import DISTANCES, PHASE, BlockTask, Workspace
from soilct_kernels import bits, distance, thickness, threads
from soilct_kernels.distance import CAP

# Spheres are stored by the most slices that they span each way, so that distant slices can skip small ones.
TIERS = 4, 16, CAP


def _with_surroundings(
    space: Workspace, features: Callable[[range], np.ndarray], slices: range
) -> tuple[np.ndarray, ...]:
    """Return the arguments of `slice_steps`: the features of some slices, and the steps to those around."""
    layout, reach = space.layout, space.metric.reach
    depth, height, width = layout.shape

    def look(away: range) -> np.ndarray:
        steps = np.full((height, 64 * layout.words), CAP, np.uint8)
        bits.first_hits(layout.walk(features, away), bits.pack(np.ones((height, width), bool)), steps, 0)
        return steps

    up, down = range(slices.start - 1, -1, -1), range(slices.stop, depth)
    above, below = threads.map(look, [up[:reach], down[:reach]])
    return features(slices), above, below


@dataclass(frozen=True)
class Nearness(BlockTask):
    """Records hold a histogram for each of `masks`, of its distance levels to the mask `features`.

    It may also `keep` the levels of the first.
    """

    masks: list[str]
    features: str = PHASE
    keep: bool = False

    @property
    def name(self) -> str:
        return f"nearness-to-{self.features}"

    def read(self, index: int) -> tuple[np.ndarray, ...]:
        with self.space.planes() as planes:
            return _with_surroundings(
                self.space, partial(planes, self.features), self.space.layout.span(index)
            )

    def measure(self, index: int, data: Any, put: Put) -> Record:
        layout, metric = self.space.layout, self.space.metric
        span, steps = layout.span(index), distance.slice_steps(*data)
        tallies = {name: Tally() for name in self.masks}

        def count(chunk: range) -> None:
            masks, part = [planes(name, chunk) for name in tallies], steps[within(chunk, span)]
            squares: np.ndarray = np.empty(part.shape, metric.dtype)
            distance.squared_distances(part, reduce(np.bitwise_or, masks), layout.shape[2], metric, squares)
            levels = metric.levels(squares)
            for tally, mask in zip(tallies.values(), masks, strict=True):
                tally.add(levels, mask)
            if self.keep:
                put(f"levels/{chunk.start}", bits.gather(levels, masks[0]))

        with self.space.planes() as planes:
            threads.map(count, layout.chunks(span))
        return {name: tally.trimmed() for name, tally in tallies.items()}


def put_spheres(
    put: Put, chunk: range, inscribed: thickness.Inscribed, z: int, centres: np.ndarray
) -> tuple[np.ndarray, int]:
    """Leave what `Painting` needs of a chunk, which starts at slice `z` of the `inscribed` spheres.

    Returns the level of each of the `centres`, and the reach of the spheres in slices.
    """
    metric, spheres = inscribed.metric, inscribed.spheres(z, centres)
    listed = bits.gather(metric.levels(inscribed.squares[z : z + len(chunk)]), centres)
    put(f"levels/{chunk.start}", listed)
    for tier, some in zip(TIERS, thickness.by_reach(spheres, TIERS, metric), strict=True):
        put(f"spheres-{tier}/{chunk.start}", some)
    return listed, isqrt(int(spheres["square"].max(initial=0)) // metric.weights[0])


@dataclass(frozen=True)
class ToWalls(BlockTask):
    """Leaves each pore voxel's level, and the spheres to paint. The air beyond the soil's ends is no wall.

    Records hold the histogram of `levels`, each slice's `widest` level, and the `reach` in slices of
    each chunk's spheres.
    """

    deepest: tuple[int, ...] | None
    NAME = DISTANCES

    def _with_neighbours(self, index: int) -> range:
        span = self.space.layout.span(index)
        return range(max(span.start - 1, 0), min(span.stop + 1, self.space.layout.shape[0]))

    def read(self, index: int) -> tuple[np.ndarray, ...]:
        slices, reach = self._with_neighbours(index), self.space.metric.reach
        surfaces = Surfaces(self.space, self.deepest, range(slices.start - reach, slices.stop + reach))

        def walls(part: range) -> np.ndarray:
            found = planes(PHASE, part)
            for z in range(0, len(part), self.space.layout.chunk):
                chunk = part[z : z + self.space.layout.chunk]
                for air in surfaces.air(chunk):
                    found[within(chunk, part)] |= air
            return np.invert(found, out=found)

        with self.space.planes() as planes:
            return planes(PHASE, slices), *_with_surroundings(self.space, walls, slices)

    def measure(self, index: int, data: Any, put: Put) -> Record:
        layout, metric, tally = self.space.layout, self.space.metric, Tally()
        span, slices, pores = layout.span(index), self._with_neighbours(index), data[0]
        held = range(span.start - 1, span.stop + 1)
        steps = distance.slice_steps(*data[1:])
        squares: np.ndarray = np.zeros((len(held), *steps.shape[1:]), metric.dtype)

        def transform(part: range) -> None:
            given, out = within(part, slices), squares[within(part, held)]
            distance.squared_distances(steps[given], pores[given], layout.shape[2], metric, out)

        def store(chunk: range) -> tuple[list[int], int]:
            centres = pores[within(chunk, slices)]
            listed, reach = put_spheres(put, chunk, inscribed, chunk.start - held.start, centres)
            tally.add_listed(listed)
            by_slice = np.split(listed, bits.count(centres).cumsum()[:-1])
            return [int(each.max(initial=0)) for each in by_slice], reach

        threads.map(transform, [slices[z : z + layout.chunk] for z in range(0, len(slices), layout.chunk)])
        inscribed = thickness.Inscribed(squares, metric)
        widest, reach = zip(*threads.map(store, layout.chunks(span)), strict=True)
        return {"levels": tally.trimmed(), "widest": np.concatenate(widest), "reach": np.array(reach)}
