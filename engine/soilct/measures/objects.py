"""A row for each large pore cluster and organic body."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from soilct.jobs.job import Job
from soilct.jobs.records import Record
from soilct.measures.scratch import Put
from soilct.measures.workspace import PHASE, SOIL, TUBULAR, BlockTask, Workspace, put_piece
from soilct_kernels import bits, components, threads, topology

LEAST_VOXELS, MOST_ROWS = 500, 10_000
COLUMNS = (
    *("class", "kind", "voxels", "volume", "surface_area", "z", "y", "x", "first_slice", "last_slice"),
    *("equivalent_diameter", "length", "width", "thickness", "sphericity", "tubular_share", "length_unit"),
)
# A cluster's sums: its voxels, those in tubes, its surface's crossings, and then its `Runs.moments`.
_VOXELS, _TUBULAR, _CROSSINGS, _MOMENTS, _FIRST, _LAST = 0, 1, slice(2, 15), slice(15, 24), 24, 25
# A crack is thinner than this share of its width.
_FLAT = 0.2


@dataclass(frozen=True)
class _Summing(BlockTask):
    """Leaves the sums of each cluster that is large, or that may go on in another block."""

    masks: list[str]
    NAME = "objects"

    def measure(self, index: int, data: None, put: Put) -> Record:
        span = self.space.layout.span(index)

        def describe(name: str) -> None:
            own, around = planes(name, span), range(span.start - 1, span.stop + 1)
            found, ends = components.Runs.of(own), np.zeros_like(own)
            ends[[0, -1]] = ~np.uint64(0)
            found = found.only((found.sizes >= LEAST_VOXELS) | (found.count(ends) > 0))
            rest = np.pad(planes(SOIL, around) & ~planes(name, around), ((0, 0), (1, 1), (0, 0)))

            def beside(step: tuple[int, ...]) -> np.ndarray:
                z, y, x = step
                return found.count(
                    bits.shifted(np.ascontiguousarray(rest[1 + z :, 1 + y :][: len(own), : own.shape[1]]), -x)
                )

            crossings = threads.map(
                lambda step: beside(step) + beside(tuple(-each for each in step)), topology.DIRECTIONS
            )
            sums = [
                found.sizes,
                found.count(planes(TUBULAR[name], span)),
                *crossings,
                found.moments(span.start),
            ]
            put(f"{name}/sums", np.column_stack(sums))
            put_piece(put, name, found.piece(np.zeros(len(found.sizes), np.uint8)))

        with self.space.planes() as planes:
            for name in self.masks:
                describe(name)
        return {}


def _largest(space: Workspace, name: str) -> np.ndarray:
    """Join the blocks' clusters from the top down. Only those that reach the last slice so far are held."""
    held, upper = np.zeros((0, _LAST + 1), np.int64), components.EMPTY
    done = held
    for index in range(space.layout.blocks + 1):
        lower, own = components.EMPTY, held[:0]
        if index < space.layout.blocks:
            lower = space.piece(_Summing.NAME, name, index)
            with space.scratch(_Summing.NAME).reading() as get:
                own = get(index, f"{name}/sums", np.int64).reshape(-1, _LAST + 1)
        roots, sums = components.merged(upper, lower, space.layout.words), np.concatenate([held, own])
        is_root = roots == np.arange(len(roots))
        for combine, part in ((np.add, slice(_FIRST)), (np.minimum, _FIRST), (np.maximum, _LAST)):
            combine.at(sums[:, part], roots[~is_root], sums[~is_root, part])
        is_open, last = np.zeros(len(roots), bool), roots[lower.last_ids + len(held)]
        is_open[last] = True
        done = np.concatenate([done, sums[is_root & ~is_open & (sums[:, _VOXELS] >= LEAST_VOXELS)]])
        # Ties go by place, so that no cut into blocks changes the order.
        done = done[np.lexsort((*done[:, _MOMENTS].T, -done[:, _VOXELS]))[:MOST_ROWS]]
        held, ids = sums[is_open], (is_open.cumsum() - 1).astype(np.uint32)
        upper = lower._replace(last_ids=ids[last], sizes=held[:, _VOXELS])
    return done


def _rows(sums: np.ndarray, name: str, spacing: tuple[float, ...]) -> Iterator[list[Any]]:
    """Length, width and thickness are those of the ellipsoid with the same second moments."""
    sides, weights, count = np.array(spacing), topology.crofton_weights(spacing), sums[:, _VOXELS]
    means = sums[:, _MOMENTS] / count[:, None]
    spread = (
        means[:, [[3, 6, 7], [6, 4, 8], [7, 8, 5]]] - means[:, :3, None] * means[:, None, :3] + np.eye(3) / 12
    )
    axes = np.sqrt(20 * np.linalg.eigvalsh(spread * np.outer(sides, sides)).clip(0))[:, ::-1]
    for row, centre, (length, width, thickness) in zip(
        sums, means[:, :3].tolist(), axes.tolist(), strict=True
    ):
        voxels, area = int(row[_VOXELS]), float(row[_CROSSINGS] @ weights)
        volume, tubular = voxels * math.prod(spacing), int(row[_TUBULAR]) / voxels
        diameter = (6 * volume / math.pi) ** (1 / 3)
        kinds = (
            ("biopore", "crack" if thickness < _FLAT * width else "packing pore")
            if name == PHASE
            else ("root", "fragment")
        )
        place = [*centre, int(row[_FIRST]), int(row[_LAST])]
        shape = [diameter, length, width, thickness, math.pi * diameter**2 / area if area else None, tubular]
        yield ["pore" if name == PHASE else name, kinds[tubular < 0.5], voxels, volume, area, *place, *shape]


def list_objects(job: Job, space: Workspace, masks: list[str], spacing: tuple[float, ...]) -> list[list[Any]]:
    """The rows, with all `COLUMNS` but the last."""
    _Summing(space, masks).run(job)
    return [row for name in masks for row in _rows(_largest(space, name), name, spacing)]
