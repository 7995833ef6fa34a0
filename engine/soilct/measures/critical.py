"""The critical diameter: the greatest distance from the walls at which the pores still percolate."""

from bisect import bisect_left

import numpy as np

from soilct.jobs.job import Job
from soilct.measures.thresholds import Thresholds
from soilct.measures.workspace import DISTANCES, Workspace

# Reading the distances costs more than labelling them, so one pass tries several thresholds.
_TRIALS = 7


def critical_level(job: Job, space: Workspace, levels: np.ndarray, deepest: tuple[int, ...] | None) -> int:
    """Return the highest of the rising `levels` at which the pores percolate. They do at the first."""
    passing, failing, rounds = 0, len(levels), 0
    while failing - passing > 1:
        rounds += 1
        places = sorted(
            set(np.linspace(passing, failing, _TRIALS + 2).astype(int).tolist()) - {passing, failing}
        )
        trial = Thresholds(space, f"critical-{rounds}", DISTANCES, levels[places].tolist(), deepest)
        trial.run(job)
        # Percolation falls with the level, so a bisection joins the fewest pieces.
        count = bisect_left(trial.levels, True, key=trial.is_cut)
        passing, failing = [passing, *places, failing][count : count + 2]
    return int(levels[passing])
