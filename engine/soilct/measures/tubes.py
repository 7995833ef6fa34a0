"""The passes that find biopores and roots."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from soilct.jobs.job import Job
from soilct.jobs.records import Record
from soilct.measures import tally
from soilct.measures.scratch import Put
from soilct.measures.workspace import TUBES, TUBULAR, BlockTask, Workspace
from soilct_kernels import bits, threads, tubes


@dataclass(frozen=True)
class _Tracking(BlockTask):
    """Leaves the centre lines in each of `masks`. Records hold the `slices` that their tubes span."""

    masks: list[str]
    spacing: tuple[float, ...]
    NAME = "tracks"

    def measure(self, index: int, data: None, put: Put) -> Record:
        layout, side = self.space.layout, self.spacing[0] / min(self.spacing)
        span, depth = layout.span(index), layout.shape[0]
        near, ends = (
            range(max(span.start - tubes.REACH, 0), min(span.stop + tubes.REACH, depth)),
            [span.start] * 2,
        )
        for name in self.masks:
            with self.space.planes() as planes:
                held = planes(name, near)
            parts = threads.map(
                lambda z, held=held: tubes.track(
                    held, near.start, layout.shape[2], range(z, z + 1), self.spacing
                ),  # type: ignore[misc]
                span,
            )
            put(name, segments := np.concatenate(parts))
            if len(segments):
                along = np.array(
                    [
                        segments[end][:, 0] + way * segments["reach"]
                        for end in ("start", "stop")
                        for way in (-1, 1)
                    ]
                )
                ends = [
                    min(ends[0], math.floor(along.min() / side)),
                    max(ends[1], math.ceil(along.max() / side)),
                ]
        return {"slices": ends}


@dataclass(frozen=True)
class _Filling(BlockTask):
    """Leaves the bit planes of the tubes. Records hold the histogram of their radii, for each mask."""

    tracking: _Tracking
    spans: list[list[int]]
    NAME = TUBES

    def measure(self, index: int, data: None, put: Put) -> Record:
        layout = self.space.layout
        span = layout.span(index)
        near = [
            block for block, (low, high) in enumerate(self.spans) if low < span.stop and high >= span.start
        ]

        def fill(name: str) -> np.ndarray:
            counts, segments = (
                tally.Tally(),
                np.concatenate([get(block, name, tubes.SEGMENT) for block in near]),
            )

            def paint(chunk: range) -> None:
                levels = tubes.paint(segments, planes(name, chunk), chunk.start, self.tracking.spacing)
                put(f"{TUBULAR[name]}/{chunk.start}", filled := bits.pack(levels[..., : layout.shape[2]] > 0))
                counts.add(levels, filled)

            threads.map(paint, layout.chunks(span))
            return counts.trimmed()

        with self.space.planes() as planes, self.space.scratch(self.tracking.name).reading() as get:
            return {name: fill(name) for name in self.tracking.masks}


def find_tubes(
    job: Job, space: Workspace, masks: list[str], spacing: tuple[float, ...], soil: int
) -> dict[str, dict[str, Any]]:
    """Describe the tubes of each mask. A voxel adds its volume, over its tube's section, to the length."""
    tracking = _Tracking(space, masks, spacing)
    records = _Filling(space, tracking, [record["slices"] for record in tracking.run(job)]).run(job)
    radii, found = tubes.radii()[1:] * min(spacing), {}
    for name in masks:
        shares = tally.total(records, name)[1:] / soil
        lengths = shares / (np.pi * radii**2)
        found[TUBULAR[name]] = {
            "share": float(shares.sum()),
            "length_density": float(lengths.sum()),
            "mean_diameter": float(np.average(2 * radii, weights=lengths)) if shares.any() else None,
        }
    return found
