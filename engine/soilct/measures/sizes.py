"""The pass that paints the inscribed spheres, which gives each pore voxel its local thickness."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from soilct.jobs.records import Record
from soilct.measures.distances import TIERS
from soilct.measures.layout import within
from soilct.measures.scratch import Put
from soilct.measures.tally import Tally
from soilct.measures.workspace import DISTANCES, PHASE, SIZES, BlockTask
from soilct_kernels import bits, thickness, threads


@dataclass(frozen=True)
class Painting(BlockTask):
    """Paints the spheres that the pass `source` left. `reach` is that of each chunk's.

    Records hold the histogram of the `levels` of the radii. It may also `keep` each pore voxel's.
    """

    reach: np.ndarray
    source: str = DISTANCES
    keep: bool = False

    @property
    def name(self) -> str:
        return SIZES if self.source == DISTANCES else f"{SIZES}-{self.source}"

    def measure(self, index: int, data: None, put: Put) -> Record:
        layout, metric, tally = self.space.layout, self.space.metric, Tally()

        def stored(name: str, chunk: range, dtype: Any) -> np.ndarray:
            return get(chunk.start // layout.block, f"{name}/{chunk.start}", dtype)

        def paint(share: range) -> None:
            pores = planes(PHASE, share)
            levels = np.zeros((*pores.shape[:2], 64 * layout.words), np.uint16)
            parts = {chunk: within(chunk, share) for chunk in layout.chunks(share)}
            for chunk, part in parts.items():
                bits.scatter(stored("levels", chunk, np.uint16), pores[part], levels[part])
            for chunk in layout.chunks(range(share.start - metric.reach, share.stop + metric.reach)):
                gap = max(share.start - chunk[-1], chunk.start - share[-1])
                for tier in TIERS:
                    if gap <= min(tier, self.reach[chunk.start // layout.chunk]):
                        spheres = stored(f"spheres-{tier}", chunk, thickness.SPHERE)
                        thickness.paint(levels, spheres, chunk.start - share.start, metric)
            for chunk, part in parts.items():
                tally.add_listed(listed := bits.gather(levels[part], pores[part]))
                if self.keep:
                    put(f"levels/{chunk.start}", listed)

        with self.space.planes() as planes, self.space.scratch(self.source).reading() as get:
            threads.map(paint, layout.shares(index))
        return {"levels": tally.trimmed()}
