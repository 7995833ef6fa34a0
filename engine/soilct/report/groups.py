"""The statistics of a study's groups. A core is one replicate."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95
TESTS = {False: "Welch's t-test", True: "Alexander-Govern test"}
LIMITS = (
    "The intervals are Student's t. p is that of Welch's t-test for two groups, and of the Alexander-Govern "
    "test for more, from SciPy, among the groups with at least two cores. Both take the cores to be "
    "independent and their values roughly normal, so they know nothing of blocks or plots. No p is corrected "
    "for the number of measures, a few cores can show only large effects, and an error that all the labels "
    "share is not in them."
)


class Estimate(NamedTuple):
    """A group's values, with the confidence interval of their mean. NaN is undefined."""

    n: int
    mean: float
    sd: float
    ci_low: float
    ci_high: float


def estimate(values: Sequence[float]) -> Estimate:
    from scipy import stats

    n, mean = len(values), float(np.mean(values)) if values else math.nan
    if n < 2:
        return Estimate(n, mean, *[math.nan] * 3)
    sd = float(np.std(values, ddof=1))
    half = float(stats.t.ppf((1 + CONFIDENCE) / 2, n - 1)) * sd / math.sqrt(n)
    return Estimate(n, mean, sd, mean - half, mean + half)


def compare(groups: Sequence[Sequence[float]]) -> tuple[str | None, float]:
    """The test of whether the groups' means are equal, and its p. None where they have no spread."""
    from scipy import stats

    groups = [values for values in groups if len(values) > 1]
    varied, many = [np.ptp(values) > 0 for values in groups], len(groups) > 2
    if len(groups) < 2 or not (all(varied) if many else any(varied)):
        return None, math.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        found = stats.alexandergovern(*groups) if many else stats.ttest_ind(*groups, equal_var=False)
    return TESTS[many], float(found.pvalue)
