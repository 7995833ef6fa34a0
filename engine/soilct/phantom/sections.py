"""A stock of blurred slices of random soils and rocks, from which the survey's examples are cut."""

import math
from typing import NamedTuple

import numpy as np

from soilct.labels import DENSE, ORGANIC, PORE
from soilct.phantom import bodies, scanner
from soilct.phantom.ranges import FIRST_TRAINING_SEED, log_uniform, random_soil, sometimes
from soilct.phantom.rock import cement, rock
from soilct.phantom.soil import Soil

SIDE = 256
_ROCK, _CEMENT, _TIGHT, _ROOTED = 0.15, 0.03, 0.07, 0.17


class Section(NamedTuple):
    """A slice (SIDE, SIDE) with air 0 and matrix 1, its true phases, and the sigma that blurred it."""

    grey: np.ndarray
    phases: np.ndarray
    blur: float
    is_rock: bool = False

    @property
    def porosity(self) -> float:
        return float(np.mean(self.phases[::4, ::4] == PORE))


def _soil(rng: np.random.Generator, size: float, depth: int) -> tuple[np.ndarray, np.ndarray]:
    shares = random_soil(rng)
    if rng.random() < _TIGHT:
        shares |= {"fabric": "loam", "porosity": sometimes(rng, 0.5, 0, 0.01), "voids": 0, "organic": 0}
    elif rng.random() < _ROOTED:
        # Where organic matter outweighs the pores, it is easily taken for air.
        fabric = str(rng.choice(["loam", "spongy", "clay"]))
        shares |= {
            "fabric": fabric,
            "porosity": rng.uniform(0.005, 0.09),
            "voids": 0,
            "organic": rng.uniform(0.03, 0.16),
        }
    soil = Soil(int(rng.integers(FIRST_TRAINING_SEED, 2**32)), size=size, **shares)
    grey, phases = soil.read(0, (depth, SIDE, SIDE))
    if shares["porosity"] > 0.01 and rng.random() < 0.25:
        # Thick bodies are too rare to learn from, if left to chance.
        maker = (bodies.roots, bodies.roots, bodies.fragments, bodies.vughs, bodies.stones)[rng.integers(5)]
        thick = maker(rng, rng.uniform(8, 40, rng.integers(1, 3)))
        thick["centre"] = rng.uniform(0, (depth, SIDE, SIDE), (len(thick), 3))
        bodies.paint(thick, soil.table, 0, grey, phases)
    if rng.random() < 0.15:
        # Minerals that are only a little denser than the matrix.
        grey[phases == DENSE] = 1 + rng.uniform(0.3, 0.8) * (grey[phases == DENSE] - 1)
    if rng.random() < 0.2:
        # Hard beams and dry litter leave organic matter darker.
        grey[phases == ORGANIC] *= rng.uniform(0.55, 1)
    return grey, phases


def section(seed: int, index: int) -> Section:
    rng = np.random.default_rng([seed, index])
    size = log_uniform(rng, 1.3, 13)
    sigma = log_uniform(rng, 0.5, min(2, 0.6 + 0.3 * size)) if rng.random() < 0.95 else 0.2
    sigma_z = min(sigma, 1.15)
    edge = scanner.margin(sigma_z)
    depth = 2 * edge + 1
    if (chance := rng.random()) < _ROCK + _CEMENT:
        grey, phases = (rock if chance < _ROCK else cement)(rng, (depth, SIDE, SIDE))
    else:
        grey, phases = _soil(rng, size, depth)
    return Section(
        scanner.blur(grey, sigma, sigma_z)[0].astype(np.float16), phases[edge].copy(), sigma, chance < _ROCK
    )


def resampled(image: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Bilinear values on a grid. The image is mirrored beyond its edges."""
    for axis, at in enumerate((rows, columns)):
        last = image.shape[axis] - 1
        at = last - np.abs(at % (2 * last) - last)
        first = np.minimum(at.astype(np.intp), last - 1)
        before, after = (image.take(first + step, axis).astype(np.float32) for step in (0, 1))
        image = before + (after - before) * np.expand_dims(at - first, 1 - axis).astype(np.float32)
    return image


def smooth_pattern(rng: np.random.Generator, shape: tuple[int, ...], spacing: float) -> np.ndarray:
    """A quick random image of about unit variance, with features about `spacing` pixels apart."""
    weights = []
    for side in shape:
        at = np.arange(side, dtype=np.float32)[:, None] / np.float32(spacing) + np.float32(1 + rng.random())
        nodes = np.arange(math.ceil(side / spacing) + 4, dtype=np.float32)
        weights.append(np.exp(-np.minimum((at - nodes) ** 2, 30)))
    lattice = rng.standard_normal((weights[0].shape[1], weights[1].shape[1]), np.float32)
    return np.float32(0.8) * weights[0] @ lattice @ weights[1].T
