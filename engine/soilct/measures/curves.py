"""Measures against the pore diameter: of the pores at least that wide, and of drainage."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from soilct.jobs.job import Job
from soilct.jobs.records import Record
from soilct.measures import tally
from soilct.measures.distances import put_spheres
from soilct.measures.layout import within
from soilct.measures.scratch import Put
from soilct.measures.sizes import Painting
from soilct.measures.surfaces import Surfaces
from soilct.measures.thresholds import Thresholds, at_levels
from soilct.measures.workspace import DISTANCES, PHASE, SIZES, BlockTask, Workspace
from soilct_kernels import bits, components, threads
from soilct_kernels.distance import CAP
from soilct_kernels.thickness import Inscribed

# Diameters in voxels, four to an octave.
_DIAMETERS = np.unique([2, 3, *np.outer(2 ** np.arange(7), [4, 5, 6, 7]).ravel(), 2 * CAP])
# Four times water's surface tension of 0.072 N/m, in hPa µm.
SUCTION_TIMES_DIAMETER = 2880


@dataclass(frozen=True)
class Steps:
    """The `diameters` of a curve in voxels, with the least squared radius and the level of each."""

    diameters: np.ndarray
    squares: np.ndarray
    levels: list[int]

    @classmethod
    def up_to(cls, space: Workspace, widest: int) -> "Steps":
        squares = np.ceil(_DIAMETERS**2 / 4 * space.metric.unit).astype(space.metric.dtype)
        kept = space.metric.levels(squares) <= widest
        return cls(_DIAMETERS[kept], squares[kept], space.metric.levels(squares[kept]).tolist())

    def at_least(self, counts: np.ndarray) -> np.ndarray:
        """The voxels at or above each step, from a histogram of levels."""
        return counts[::-1].cumsum()[::-1][self.levels]


def by_diameter(
    job: Job, space: Workspace, steps: Steps, radii: np.ndarray, deepest: tuple[int, ...] | None, soil: int
) -> dict[str, Any]:
    """`radii` is the histogram of local thickness, which the pass of the sizes has kept."""
    opened = Thresholds(space, "by-diameter", SIZES, steps.levels, deepest, with_euler=True)
    euler, voxels = sum(record["euler"] for record in opened.run(job)), steps.at_least(radii).tolist()
    clusters = list(map(opened.clusters, steps.levels))
    return {
        "porosity": [count / soil for count in voxels],
        "gamma": [each.sum_of_squares / count**2 for each, count in zip(clusters, voxels, strict=True)],
        "euler": np.asarray(euler).tolist(),
        "percolating_porosity": [each.percolating_voxels / soil if deepest else None for each in clusters],
    }


@dataclass(frozen=True)
class _Joining(BlockTask):
    """A task for each level. It leaves which clusters of each block's faces are joined to the `end`."""

    centres: Thresholds
    end: int
    NAME = "joined"

    @property
    def count(self) -> int:
        return len(self.centres.levels)

    def measure(self, index: int, data: None, put: Put) -> Record:
        space = self.space
        load = partial(space.piece, self.centres.name, str(self.centres.levels[index]))
        pieces = map(load, range(space.layout.blocks))
        for block, joined in enumerate(components.reaching(pieces, self.end, space.layout.words)):
            put(str(block), joined)
        return {}


@dataclass(frozen=True)
class _Invading(BlockTask):
    """Leaves, for `Painting`, the largest sphere that can reach each pore voxel from the surface."""

    joining: _Joining
    squares: np.ndarray
    NAME = "invaded"

    def measure(self, index: int, data: None, put: Put) -> Record:
        space, layout, centres = self.space, self.space.layout, self.joining.centres
        span, face = layout.span(index), (layout.shape[1], layout.words)
        surface = Surfaces(space, centres.deepest, span).marks(span)[self.joining.end]
        wide = np.empty((len(centres.levels), len(span), *face), np.uint64)

        def select(chunk: range) -> None:
            wide[:, within(chunk, span)] = list(at_levels(space, planes, distances, chunk, centres.levels))

        def keep_joined(step: int) -> None:
            marks = np.zeros_like(wide[step]) if surface is None else surface.copy()
            piece = space.piece(centres.name, str(centres.levels[step]), index)
            first, last = components.face_planes(piece, joined(step, str(index), bool), face)
            marks[0] |= first
            marks[-1] |= last
            found = components.Runs.of(wide[step])
            wide[step] = found.planes(found.count(marks) > 0)

        def store(chunk: range) -> int:
            # Without the slices of other blocks, a few spheres are painted that they would have covered.
            held, around = (
                range(chunk.start - 1, chunk.stop + 1),
                range(max(chunk.start - 1, span.start), min(chunk.stop + 1, span.stop)),
            )
            squares: np.ndarray = np.zeros((len(held), face[0], 64 * face[1]), space.metric.dtype)
            for square, reached in zip(self.squares, wide, strict=True):
                bits.fill(squares[within(around, held)], reached[within(around, span)], square)
            return put_spheres(put, chunk, Inscribed(squares, space.metric), 1, planes(PHASE, chunk))[1]

        with space.planes() as planes:
            with space.scratch(DISTANCES).reading() as distances:
                threads.map(select, layout.chunks(span))
            with space.scratch(self.joining.name).reading() as joined:
                threads.map(keep_joined, range(len(wide)))
            return {"reach": np.array(threads.map(store, layout.chunks(span)))}


def drained_voxels(
    job: Job, space: Workspace, steps: Steps, deepest: tuple[int, ...], end: int
) -> np.ndarray:
    """The pore voxels under spheres of each diameter, or wider, that can get there from an end."""
    centres = Thresholds(space, "centres", DISTANCES, steps.levels, deepest)
    joining = _Joining(space, centres, end)
    invading = _Invading(space, joining, steps.squares)
    centres.run(job)
    joining.run(job)
    reach = np.concatenate([record["reach"] for record in invading.run(job)])
    return steps.at_least(tally.total(Painting(space, reach, invading.name).run(job), "levels"))
