"""Local thickness, and the distance to a pore, as images."""

import numpy as np

from soilct.io.volume import Volume
from soilct.measures.distances import Nearness, ToWalls
from soilct.measures.layout import within
from soilct.measures.pores import Measurement
from soilct.measures.sizes import Painting
from soilct.measures.thresholds import listed_levels
from soilct.measures.workspace import PHASE, SOIL, BlockTask
from soilct_kernels import bits

MAPS = ("diameter", "distance")


class Map(Volume):
    """Float32 lengths, and 0 where there are none. It can be read while the measurement's job is open."""

    def __init__(self, measured: Measurement, kind: str) -> None:
        volume, space, job = measured.labels.volume, measured.space, measured.job
        super().__init__(kind, volume.shape, np.float32, [])
        self.voxel_size, self._space = volume.voxel_size, space
        task: BlockTask = Nearness(space, [SOIL], keep=True)
        if kind == "diameter":
            reach = np.concatenate(
                [record["reach"] for record in ToWalls(space, measured.surfaces()).run(job)]
            )
            task = Painting(space, reach, keep=True)
        task.run(job)
        self._source, (self._mask, factor) = task.name, (PHASE, 2) if kind == "diameter" else (SOIL, 1)
        self._lengths = (factor * measured.voxel * space.metric.lengths).astype(np.float32)

    def _fill(self, z0: int, out: np.ndarray) -> None:
        space, wanted = self._space, range(z0, z0 + len(out))
        with space.planes() as planes, space.scratch(self._source).reading() as get:
            for chunk in space.layout.chunks(wanted):
                mask = planes(self._mask, chunk)
                levels = np.zeros((*mask.shape[:2], 64 * mask.shape[2]), np.uint16)
                bits.scatter(listed_levels(space, get, chunk), mask, levels)
                common = range(max(chunk.start, z0), min(chunk.stop, wanted.stop))
                out[within(common, wanted)] = self._lengths[levels[within(common, chunk), :, : self.shape[2]]]
