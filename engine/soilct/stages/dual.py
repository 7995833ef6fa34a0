"""The dual pass: PFCM's sub-regions of what is not pore, and each slice's moments."""

import math
from dataclasses import dataclass

import numpy as np

from soilct.config import Settings
from soilct.io.store import Store
from soilct.labels import PHASES, PORE, SUBREGIONS
from soilct.runner.records import Record
from soilct.stages.segment import FIT_BYTES
from soilct.stages.slab import Fields, Pace, Scan, download
from soilct_kernels import dual
from soilct_kernels.backend import to_host


def working_memory(settings: Settings, shape: tuple[int, int], pace: Pace) -> int:
    """Bytes that the pass holds beside the slab's raw values, phases and dual labels."""
    return pace.threads * pace.piece * (14 * math.prod(shape) + FIT_BYTES * (settings.fit == "slice"))


@dataclass
class DualTask(Fields):
    """`table` is the volume's fit, or None to fit each slice. `phases_digest` names the phases used."""

    scan: Scan
    settings: Settings
    phases: Store
    store: Store
    pace: Pace
    table: np.ndarray | None
    phases_digest: str

    def read(self, index: int) -> tuple[np.ndarray, ...]:
        span = self.store.span(index)
        return tuple(self.pace.staged(source.read(*span)) for source in (self.scan.volume, self.phases))

    def compute(self, index: int, data: tuple[np.ndarray, ...]) -> tuple[np.ndarray, Record]:
        return self.pace.compute(lambda: self._label(self.store.span(index)[0], *data))

    def _label(self, start: int, *data: np.ndarray) -> tuple[np.ndarray, Record]:
        xp, survey = self.pace.xp, self.scan.survey
        raw, phases = map(xp.asarray, data)
        labels = xp.empty(phases.shape, np.uint8)
        whole = None if self.table is None else xp.asarray(self.table)

        def label(piece: slice) -> Record:
            levels, table, found = survey.levels(raw[piece], start + piece.start), whole, {}
            if table is None:
                fit = dual.fit(dual.histograms(levels, phases[piece] > PORE), self.settings.pfcm)
                table, found = fit.table, {"centres": fit.centres, "alpha": fit.alpha}
            labels[piece] = dual.label(levels, phases[piece], table)
            found["phases"] = dual.class_moments(levels, phases[piece], len(PHASES) + 1)
            found["subregions"] = dual.class_moments(levels, labels[piece], len(SUBREGIONS) + 1)
            return found

        parts = self.pace.each(label, 0, len(labels))
        return download(labels), {name: to_host(xp.concatenate([p[name] for p in parts])) for name in parts[0]}

    def write(self, index: int, result: tuple[np.ndarray, Record]) -> Record:
        labels, record = result
        return record | {"token": self.store.write(index, labels), "phases_digest": self.phases_digest}

    def verify(self, index: int, record: Record) -> bool:
        return record["phases_digest"] == self.phases_digest and self.store.verify(index, record["token"])
