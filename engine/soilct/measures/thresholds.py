"""The pores at or above some levels: of their distance from the walls, or of their local thickness."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from soilct.jobs.records import Record
from soilct.measures.scratch import Get, Put
from soilct.measures.surfaces import Surfaces
from soilct.measures.workspace import PHASE, BlockTask, Planes, Workspace
from soilct_kernels import bits, components, topology


def listed_levels(space: Workspace, get: Get, chunk: range) -> np.ndarray:
    """The levels that a pass left for a chunk, one for each voxel of its mask."""
    return get(chunk.start // space.layout.block, f"levels/{chunk.start}", np.uint16)


def at_levels(
    space: Workspace, planes: Planes, get: Get, chunk: range, levels: list[int]
) -> Iterator[np.ndarray]:
    """Yield a chunk's bit planes at each of the rising `levels`."""
    wide, listed = planes(PHASE, chunk), listed_levels(space, get, chunk)
    for level in levels:
        wide, listed = bits.select(wide, listed, level)
        yield wide


@dataclass(frozen=True)
class Thresholds(BlockTask):
    """Leaves the clusters at each of the rising `levels` of what the pass `source` left.

    `with_euler`, records hold the `euler` number at each.
    """

    title: str
    source: str
    levels: list[int]
    deepest: tuple[int, ...] | None
    with_euler: bool = False

    @property
    def name(self) -> str:
        return self.title

    def clusters(self, level: int) -> components.Clusters:
        return self.space.clusters(self.name, str(level))

    def is_cut(self, level: int) -> bool:
        return not self.clusters(level).percolating_voxels

    def measure(self, index: int, data: None, put: Put) -> Record:
        space, layout = self.space, self.space.layout
        surfaces, eulers = Surfaces(space, self.deepest, layout.span(index)), [[0] * len(self.levels)]

        def pieces(chunk: range) -> dict[str, components.Piece]:
            marks, found = surfaces.marks(chunk), list(at_levels(space, planes, get, chunk, self.levels))
            if self.with_euler:
                # Patterns need the slice before, and an empty one after the volume's last.
                empty, earlier = (
                    np.zeros_like(found[0][:1]),
                    layout.chunks(range(chunk.start - 1, chunk.start)),
                )
                before = (
                    at_levels(space, planes, get, earlier[0], self.levels)
                    if earlier
                    else [empty] * len(found)
                )
                after = empty[: chunk.stop == layout.shape[0]]
                pairs = zip(before, found, strict=True)
                eulers.append(
                    [topology.euler(np.concatenate([last[-1:], own, after])) for last, own in pairs]
                )
            return {
                str(level): components.label(wide, *marks)
                for level, wide in zip(self.levels, found, strict=True)
            }

        with space.planes() as planes, space.scratch(self.source).reading() as get:
            self.label(index, put, pieces)
        return {"euler": np.sum(eulers, axis=0)}
