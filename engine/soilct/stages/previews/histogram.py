"""The grey histogram of each phase, in few enough bins to draw."""

from collections.abc import Callable
from typing import Any

import numpy as np

BINS = 160
_TAIL = 2e-4
# With this few levels in use, each is a material, and not a tooth of a comb.
FEW_LEVELS = 12


def binned(
    histogram: np.ndarray, table: np.ndarray | None, to_grey: Callable[[np.ndarray], Any]
) -> dict[str, Any] | None:
    """Bin (phases, levels) counts, or return None if there are none.

    Returns the bins' `edges` in grey, each phase's `shares` of all voxels, and the `subregions` that
    `table` gives the bins. Each level is spread as far as half-way to its neighbours, which fills a comb.
    """
    levels = np.flatnonzero(histogram.any(axis=0))
    if not len(levels):
        return None
    running = np.pad(histogram[:, levels].cumsum(axis=1), ((0, 0), (1, 0))) / histogram.sum()
    low, high = levels[np.searchsorted(running.sum(axis=0)[1:], (_TAIL, 1 - _TAIL))]
    margin = 0.03 * (high - low) + 1
    edges = np.linspace(low - margin, high + margin, BINS + 1)

    gaps = np.diff(levels) if len(levels) > FEW_LEVELS else np.ones(len(levels) - 1)
    reach = np.pad(np.minimum(gaps, 3 * np.median(gaps)) if len(gaps) else gaps, 1, constant_values=1) * 0.499
    borders = np.stack([levels - reach[:-1], levels + reach[1:]], axis=1).ravel()
    below = [np.interp(edges, borders, np.repeat(phase, 2)[1:-1]) for phase in running]
    middles = ((edges[1:] + edges[:-1]) / 2).clip(0, histogram.shape[1] - 1).astype(int)
    return {
        "edges": np.asarray(to_grey(edges), float).tolist(),
        "shares": np.diff(below).round(7).tolist(),
        "subregions": None if table is None else table.ravel()[middles].tolist(),
    }
