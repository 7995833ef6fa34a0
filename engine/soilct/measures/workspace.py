"""What the passes of the measures share: the layout, the scratch files and the bit planes in them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from soilct.jobs.job import Job
from soilct.jobs.records import Record, Records
from soilct.measures.layout import BlockLayout, within
from soilct.measures.scratch import Put, ScratchFiles
from soilct_kernels import components, threads
from soilct_kernels.distance import Metric

Planes = Callable[[str, range], np.ndarray]
# The passes whose scratch files others read.
LABELS, SURFACES, DISTANCES, SIZES, TUBES = "labels", "surfaces", "distances", "sizes", "tubes"
# The masks that every volume has: what is measured, and what shares refer to.
PHASE, SOIL = "phase", "soil"
# The masks whose tubular parts are found, and the masks of those.
TUBULAR = {PHASE: "biopores", "organic": "roots"}


@dataclass(frozen=True)
class Workspace:
    folder: Path
    layout: BlockLayout
    metric: Metric

    @classmethod
    def of(cls, job: Job, layout: BlockLayout, spacing: tuple[float, ...]) -> Self:
        return cls(job.scratch, layout, Metric.of(spacing))

    def scratch(self, name: str) -> ScratchFiles:
        cut = "slabs" if name == LABELS else self.layout.blocks
        return ScratchFiles(self.folder / f"measure-{name}-of-{cut}")

    @contextmanager
    def planes(self) -> Iterator[Planes]:
        """Yield a reader of a mask's bit planes. Those beyond the volume are empty."""
        layout, face = self.layout, (self.layout.shape[1], self.layout.words)
        with self.scratch(LABELS).reading() as labels, self.scratch(TUBES).reading() as tubes:

            def stored(name: str, chunk: range) -> np.ndarray:
                get, depth = (tubes, layout.block) if name in TUBULAR.values() else (labels, layout.slab)
                return get(chunk.start // depth, f"{name}/{chunk.start}", np.uint64).reshape(-1, *face)

            def read(name: str, slices: range) -> np.ndarray:
                chunks = layout.chunks(slices) if name in TUBULAR.values() else layout.sheets(slices)
                if chunks == [slices]:
                    return stored(name, slices)
                out = np.zeros((len(slices), *face), np.uint64)
                for chunk in chunks:
                    common = range(max(chunk.start, slices.start), min(chunk.stop, slices.stop))
                    out[within(common, slices)] = stored(name, chunk)[within(common, chunk)]
                return out

            yield read

    def piece(self, scratch: str, name: str, index: int) -> components.Piece:
        with self.scratch(scratch).reading() as get:
            fields = components.EMPTY._asdict().items()
            return components.Piece(*(get(index, f"{name}/{key}", like.dtype) for key, like in fields))

    def clusters(self, scratch: str, name: str) -> components.Clusters:
        """Join the pieces that a pass left for each block. Each thread joins a stretch of them."""
        blocks, words = self.layout.blocks, self.layout.words

        def join(indices: np.ndarray) -> components.Piece:
            pieces = (self.piece(scratch, name, index) for index in indices.tolist())
            return reduce(partial(components.join, words=words), pieces)

        stretches = np.array_split(range(blocks), min(blocks, self.layout.threads))
        return components.finish(threads.map(join, stretches), words)


@dataclass(frozen=True)
class BlockTask:
    """A task of the job. It leaves arrays on the scratch of its name, and returns a small record."""

    space: Workspace
    NAME: ClassVar[str]

    @property
    def name(self) -> str:
        return self.NAME

    @property
    def count(self) -> int:
        return self.space.layout.blocks

    @property
    def lanes(self) -> int:
        return self.space.layout.lanes

    def records(self, job: Job) -> Records:
        return job.records(f"measure-{self.name}", self.count, keep=False)

    def run(self, job: Job) -> Records:
        return job.run_tasks(f"measure-{self.name}", self, self.records(job))

    def measure(self, index: int, data: Any, put: Put) -> Record:
        raise NotImplementedError

    def read(self, index: int) -> Any:
        return None

    def compute(self, index: int, data: Any) -> Record:
        scratch = self.space.scratch(self.name)
        with threads.limit(min(self.space.layout.threads, threads.count())), scratch.writing(index) as put:
            return self.measure(index, data, put)

    def write(self, index: int, record: Record) -> Record:
        return record

    def verify(self, index: int, record: Record) -> bool:
        return self.space.scratch(self.name).is_sound(index)

    def label(self, index: int, put: Put, pieces: Callable[[range], dict[str, components.Piece]]) -> None:
        """Join the named pieces of a block's chunks, and leave them for `Workspace.clusters`."""
        layout = self.space.layout

        def joined(parts: Iterable[dict[str, components.Piece]]) -> dict[str, components.Piece]:
            whole: dict[str, components.Piece] = {}
            for part in parts:
                for name, piece in part.items():
                    whole[name] = (
                        components.join(whole[name], piece, layout.words) if name in whole else piece
                    )
            return whole

        shares = threads.map(lambda share: joined(map(pieces, layout.chunks(share))), layout.shares(index))
        for name, piece in joined(shares).items():
            put_piece(put, name, piece)


def put_piece(put: Put, name: str, piece: components.Piece) -> None:
    for key, array in piece._asdict().items():
        put(f"{name}/{key}", array)
