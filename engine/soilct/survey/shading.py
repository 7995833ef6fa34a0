"""Cupping and drift: how the grey of the matrix changes slowly through a scan."""

import numpy as np

from soilct.survey.outline import Outline
from soilct.survey.sample import Sample
from soilct.survey.scale import matrix_peak

_POINTS = 60_000
_FEWEST_NODES = 150
# Values further than about this from the matrix's grey are pores or minerals, and do not count.
_BANDWIDTH = 0.1
_LARGEST = 0.5


def _terms(sample: Sample, outline: Outline | None, at: tuple[np.ndarray, ...]) -> list[np.ndarray]:
    """A quadratic surface and, round a core's axis, terms for the steep rise at its rim."""
    k, row, column = at
    if outline is None:
        half = max(sample.cells.shape[1:]) / 2
        y, x = (((nodes - nodes.mean()) / half).astype(np.float32) for nodes in sample.nodes)
        y, x = y[row], x[column]
        return [y, x, y * y, x * x, y * x]
    y, x = (offsets / np.float32(outline.radius) for offsets in outline.offsets(sample))
    y, x = y[k, row, 0], x[k, 0, column]
    squared = np.minimum(y * y + x * x, np.float32(1.1))
    fourth = squared * squared
    return [y, x, squared, y * y - x * x, y * x, fourth, fourth * fourth * fourth]


def _fit(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Regression on the mode: the surface that most values lie close to. The first term is constant."""
    factors = np.zeros(terms.shape[1], np.float32)
    ridge = np.diag([1e-6] + [3.0] * (len(factors) - 1))
    for bandwidth in _BANDWIDTH * np.array([1.5, 1.5, 1, 1, 1, 1, 1, 1], np.float32):
        weighted = terms.T * np.exp(-0.5 * ((values - terms @ factors) / bandwidth) ** 2)
        factors = np.linalg.solve(weighted @ terms + ridge, weighted @ values).astype(np.float32)
    return factors


def _agreed_fit(terms: np.ndarray, values: np.ndarray, half: np.ndarray) -> np.ndarray:
    """Fit two halves of the points, and shrink what they disagree on: that is patches in the soil."""
    first, second = (_fit(terms[part], values[part]) for part in (half, ~half))
    signal, error = (np.var(terms @ factors) for factors in (first + second, first - second))
    return (first + second) / 2 * np.float32(max(0, 1 - 2 * error / (signal + 1e-12)))


def _drift(z: np.ndarray, levels: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The smooth part of the slices' matrix levels. Sudden changes are layers, and are left alone."""
    if len(z) < 8:
        return np.zeros(len(at))
    change = np.diff(levels)
    excess = change - np.median(change / np.diff(z)) * np.diff(z)
    scatter = 1.5 * np.median(np.abs(excess))
    sudden = np.abs(excess) > max(0.025, 4 * scatter)
    beside = np.convolve(sudden, [1, 1, 1], "same") > 0
    layers = np.append(0, np.cumsum(excess * (beside & (np.abs(excess) > 2 * scatter))))
    curve = np.polynomial.Polynomial.fit(z, levels - layers, min(4, len(z) // 6))
    return curve(at.clip(z[0], z[-1]))


def find_shading(sample: Sample, outline: Outline | None, inside: np.ndarray) -> np.ndarray:
    """What to subtract from the matrix's grey at each node (slices, rows, columns). Its mean is 0."""
    air, matrix = sample.rough_scale
    grey, counts = sample.at_nodes(sample.grey), inside.sum(axis=(1, 2))
    usable = np.flatnonzero(counts >= max(_FEWEST_NODES, 0.4 * counts.max()))
    if not len(usable):
        return np.zeros(inside.shape, np.float32)

    def levels(images: np.ndarray) -> np.ndarray:
        return np.array([matrix_peak(images[k][inside[k]], 0, 1) for k in usable])

    level = np.full(len(grey), np.nan, np.float32)
    level[usable] = levels(grey)
    points = np.flatnonzero(inside & np.isfinite(level)[:, None, None])
    points = points[np.linspace(0, len(points) - 1, min(_POINTS, len(points))).astype(int)]
    at = np.unravel_index(points, inside.shape)
    terms = np.stack([np.ones(len(points), np.float32), *_terms(sample, outline, at)], axis=1)
    block = max(inside.shape[1:]) // 10 + 1
    factors = _agreed_fit(terms, grey[at] - level[at[0]], (at[1] // block + at[2] // block) % 2 == 0)
    everywhere = _terms(sample, outline, np.ix_(*map(np.arange, inside.shape)))
    cupping = sum(factor * term for factor, term in zip(factors[1:], everywhere, strict=True))
    drift = _drift(sample.z[usable], levels(grey - cupping), sample.z)
    shading = cupping + drift.astype(np.float32)[:, None, None]
    return (shading - shading[at].mean()).clip(-_LARGEST, _LARGEST) * np.float32(matrix - air)
