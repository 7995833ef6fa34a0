"""Histograms of distance levels, summed over threads and over blocks."""

import threading
from collections.abc import Iterable

import numpy as np

from soilct.jobs.records import Record
from soilct_kernels import bits


class Tally:
    """A histogram that several threads add to."""

    def __init__(self) -> None:
        self._counts, self._lock = np.zeros(bits.LEVELS, np.int64), threading.Lock()

    def add(self, levels: np.ndarray, planes: np.ndarray) -> None:
        self._add(bits.histogram(levels, planes))

    def add_listed(self, listed: np.ndarray) -> None:
        self._add(bits.histogram_of_listed(listed))

    def _add(self, counts: np.ndarray) -> None:
        with self._lock:
            self._counts += counts

    def trimmed(self) -> np.ndarray:
        """The counts up to the last that is not zero, for a record."""
        return self._counts[: np.flatnonzero(self._counts).max(initial=-1) + 1]


def total(records: Iterable[Record], name: str) -> np.ndarray:
    counts = np.zeros(bits.LEVELS, np.int64)
    for record in records:
        counts[: len(record[name])] += record[name]
    return counts
