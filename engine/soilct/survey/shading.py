"""How the greys of air and matrix change through a scan: smooth fields, fitted to local estimates."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from soilct.survey.steps import Step

# How far each kind of term is expected to move a level, as a share of the contrast.
_ACROSS = {"tilt": 0.01, "bowl": 0.12, "radial": 0.008, "patches": 0.006, "cone": 0.01}
_ALONG = {"slope": 0.06, "waves": 0.015, "steps": 0.3}
# The share of the matrix's shading that air is expected to show, and the spread of that share.
_FOLLOWS, _FOLLOWS_SPREAD = 0.4, 0.4
_NO_PRIOR = 10.0
# Slices that lie closer than this show the same grains and pores, and so repeat each other's errors.
_ALIKE = 12
# The part of a slice's error that its neighbours do not repeat.
_OWN = 0.5
_CONVICTION, _SCATTER = 3, 1.5
# A patch that differs from its slice by about this share of the contrast shows a grain or a body,
# unless that is within so many times what the usual patch does.
_ODD, _USUAL = 0.2, 2
# Degrees of freedom of the errors' Student distribution.
_TAILS = 4


class Places(NamedTuple):
    """Pieces of slices, each as a few `points` (n, k, 3) with their `shares` (n, k) of its soil."""

    points: np.ndarray
    shares: np.ndarray

    @property
    def z(self) -> np.ndarray:
        return self.points[:, 0, 0]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Each piece's mean of `values` (..., k, n) at `points.T`."""
        return (values * self.shares.T).sum(axis=-2)


class Estimates(NamedTuple):
    """Of one level's mean in some places, with their expected errors."""

    places: Places
    values: np.ndarray
    errors: np.ndarray


@dataclass(frozen=True)
class Frame:
    """The soil's `axis` (2, 2), as lines in z for y and x; its radius; its first and last slice."""

    axis: np.ndarray
    radius: float
    ends: tuple[float, float]
    steps: list[Step]

    def terms(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> list[tuple[str, np.ndarray]]:
        """The shapes that a field is a sum of, each with its kind. The coordinates broadcast."""
        within = z.clip(*self.ends)
        y, x = (
            ((at - np.polyval(line, within)) / self.radius).clip(-1.1, 1.1).astype(np.float32)
            for at, line in zip((y, x), self.axis, strict=True)
        )
        squared = np.minimum(y * y + x * x, np.float32(1.1))
        down = ((within - self.ends[0]) / max(self.ends[1] - self.ends[0], 1)).astype(np.float32)
        rows, columns = (
            [np.exp(-4 * (at - knot) ** 2) for knot in (-0.75, -0.25, 0.25, 0.75)] for at in (y, x)
        )
        kinds = {
            "tilt": [y, x, y * y - x * x, 2 * y * x],
            "bowl": [squared - 0.5, squared**2 / 2, squared**6 / 3],
            "radial": [np.exp(-((8 * np.sqrt(squared) - knot) ** 2)) for knot in range(9)],
            "patches": [row * column for row in rows for column in columns],
            "cone": [(squared - 0.5) * (2 * down - 1), (squared - 0.5) * (2 * down - 1) ** 2],
            "slope": [2 * down - 1],
            "waves": [np.cos(np.float32(k * np.pi) * down) / k for k in range(1, 11)],
            "steps": [step.risen(z).astype(np.float32) for step in self.steps],
        }
        return [(kind, term) for kind, terms in kinds.items() for term in terms]


@dataclass(frozen=True)
class Level:
    """A field: a constant, and a factor for each of a frame's terms."""

    frame: Frame
    constant: float
    factors: np.ndarray

    @property
    def steps(self) -> np.ndarray:
        return self.factors[len(self.factors) - len(self.frame.steps) :]

    def at(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        # Terms of one shape are added before they are broadcast.
        parts: dict[tuple[int, ...], np.ndarray] = {}
        for factor, (_, term) in zip(self.factors.astype(np.float32), self.frame.terms(z, y, x), strict=True):
            parts[term.shape] = parts.get(term.shape, 0) + factor * term
        return sum(parts.values(), np.array(self.constant, np.float32))

    def towards(self, other: "Level", share: float) -> "Level":
        constant = self.constant + share * (other.constant - self.constant)
        return Level(self.frame, constant, self.factors + share * (other.factors - self.factors))


def _regression(
    terms: np.ndarray, priors: np.ndarray, kinds: list[str], values: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Bayesian, with heavy-tailed errors. The data revise the priors of the first terms, by their `kinds`."""
    spreads, trust, count = priors.copy(), weights, len(kinds)
    group = np.unique(kinds, return_inverse=True)[1]
    for _ in range(6):
        weighted = terms.T * trust
        covariance = np.linalg.inv(weighted @ terms + np.diag(spreads**-2.0))
        factors = covariance @ (weighted @ values)
        trust = weights * (_TAILS + 1) / (_TAILS + weights * (values - terms @ factors) ** 2)
        # MacKay's update, which leans on the expectation as if a few terms had shown it.
        determined = np.bincount(group, (1 - covariance.diagonal() / spreads**2)[:count])[group]
        shown = np.bincount(group, factors[:count] ** 2)[group]
        spreads[:count] = np.sqrt((shown + _CONVICTION * priors[:count] ** 2) / (determined + _CONVICTION))
    return factors


def _fit(
    frame: Frame,
    found: Estimates,
    contrast: float,
    priors: dict[str, float],
    nuisance: np.ndarray,
    matrix: Level | None,
) -> Level:
    """Fit the kinds of term in `priors`. Each column of `nuisance` is a pattern of error, of unit variance.

    Air is fitted given the `matrix`, which it follows in part: at each step by a share of its own.
    """
    kinds, shapes = zip(*frame.terms(*found.places.points.T), strict=True)
    used = np.flatnonzero([kind in priors for kind in kinds])
    terms, names = found.places.mean(np.array(shapes, np.float64)[used]).T, [kinds[index] for index in used]
    groups = np.array([index if name == "steps" else -1 for index, name in enumerate(names)])
    followed = np.zeros((len(used), 0))
    if matrix is not None:
        followed = matrix.factors[used, None] / contrast * (groups[:, None] == np.unique(groups))
    expected, middle = _FOLLOWS * followed.sum(axis=1), float(np.median(found.values))
    spreads = [
        *map(priors.get, names),
        *[_FOLLOWS_SPREAD] * followed.shape[1],
        *[1] * nuisance.shape[1],
        _NO_PRIOR,
    ]
    columns = np.hstack([terms, terms @ followed, nuisance, np.ones((len(terms), 1))])
    values = (found.values - middle) / contrast - terms @ expected
    fitted = _regression(columns, np.array(spreads, float), names, values, (contrast / found.errors) ** 2)
    factors = np.zeros(len(kinds))
    factors[used] = fitted[: len(used)] + expected + followed @ fitted[len(used) :][: followed.shape[1]]
    return Level(frame, middle + contrast * fitted[-1], contrast * factors)


def fit_across(frame: Frame, found: Estimates, contrast: float, matrix: Level | None = None) -> Level:
    """The shading within slices, from how far small patches differ from the level of their slice."""
    depths, which = np.unique(found.places.z, return_inverse=True)
    repeats, free = (
        np.exp(-np.abs(depths[:, None] - depths) / _ALIKE).sum(axis=1)[which],
        np.eye(len(depths))[which],
    )
    odd = np.hypot(_ODD * contrast, _USUAL * np.median(np.abs(found.values)))
    errors = found.errors * np.exp(np.minimum((found.values / odd) ** 2, 4))
    # Grains and clods of different grey scatter the patches more than the network can know from one.
    plain = _fit(frame, found._replace(errors=errors), contrast, {"bowl": _ACROSS["bowl"]}, free, matrix)
    left = (found.values - found.places.mean(plain.at(*found.places.points.T))) / errors
    scatter = np.average(np.abs(left) * errors, weights=errors**-1.0)
    errors = np.hypot(errors, _SCATTER * scatter) * np.sqrt(repeats)
    return replace(_fit(frame, found._replace(errors=errors), contrast, _ACROSS, free, matrix), constant=0)


def fit_along(across: Level, found: Estimates, contrast: float, matrix: Level | None = None) -> Level:
    """Add the change along z to `across`, from each slice's level less the shading in it."""
    z = found.places.z
    repeated = (
        np.linalg.cholesky(np.exp(-np.abs(z[:, None] - z) / _ALIKE)) * (found.errors / contrast)[:, None]
    )
    along = _fit(across.frame, found._replace(errors=_OWN * found.errors), contrast, _ALONG, repeated, matrix)
    return replace(along, factors=along.factors + across.factors)
