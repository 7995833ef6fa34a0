"""Blocks of random soil or rock as a scanner's optics blur them, from which training examples are cut."""

from typing import NamedTuple

import numpy as np

from soilct.labels import PORE
from soilct.phantom import bodies, scanner
from soilct.phantom.cracks import cut_cracks
from soilct.phantom.fields import Shape, smooth_field
from soilct.phantom.ranges import FIRST_TRAINING_SEED, log_uniform, random_soil
from soilct.phantom.rock import cement, rock
from soilct.phantom.soil import Soil

DEPTH, SIDE = 20, 208
_KINDS = {"soil": 0.77, "rock": 0.18, "cement": 0.05}
# The share of soils that come from the widest ranges. The others are ordinary ones of these fabrics.
_WIDE = 0.55
_FABRICS = {"loam": 0.36, "spongy": 0.22, "clay": 0.12, "aggregates": 0.1, "sand": 0.2}


class Block(NamedTuple):
    """`grey` (DEPTH, SIDE, SIDE) has air 0 and matrix 1, and `darkest` is what blur leaves of its pores."""

    grey: np.ndarray
    phases: np.ndarray
    darkest: float
    fringes: float
    is_rock: bool


def _soil(rng: np.random.Generator, size: float, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    fabric = str(rng.choice(list(_FABRICS), p=list(_FABRICS.values())))
    porosity = rng.uniform(0.06, 0.48) if fabric == "sand" else rng.uniform(0.05, 0.62) ** 2
    porosity *= rng.random() < 0.97
    organic = log_uniform(rng, 0.01, 0.14) * (rng.random() < (0.6 if fabric == "sand" else 0.75))
    dense = log_uniform(rng, 0.004, 0.08) * (rng.random() < 0.75)
    shares = {"fabric": fabric, "porosity": porosity, "organic": organic, "dense": dense}
    if rng.random() < _WIDE:
        shares = random_soil(rng, "crumbs" if rng.random() < 0.2 else None)
    key = int(rng.integers(FIRST_TRAINING_SEED, 2**32))
    soil = Soil(key, size=size, **shares)  # type: ignore[arg-type]
    if soil.fabric == "crumbs" and rng.random() < 0.4:
        # Crumbs at the limit of resolution blur into sheets with the grey of organic matter.
        soil.grain = rng.uniform(2.2, 5)
    # Between grains a dark line is a contact. In a massive matrix it is a crack, whose air is pore.
    soil.hairlines *= soil.packed > 0
    grey, phases = soil.read(0, shape)
    if shares["porosity"] and rng.random() < (0.15 if soil.packed > 0 else 0.55):
        cut_cracks(rng, grey, phases)
    if rng.random() < 0.08:
        voids = bodies.scatter((key,), bodies.bubbles, rng.uniform(2.5, 9), rng.uniform(0.02, 0.15), 0, shape)
        bodies.paint(voids, soil.table, 0, grey, phases)
    if rng.random() < 0.42:
        # Thick bodies are too rare to learn from, if left to chance.
        maker = (bodies.roots, bodies.fragments, bodies.biopores, bodies.vughs)[
            rng.choice(4, p=[0.58, 0.08, 0.17, 0.17])
        ]
        thick = maker(rng, rng.uniform(6, 40, rng.integers(1, 3)))
        thick["centre"] = rng.uniform((0, 30, 30), (shape[0], SIDE - 30, SIDE - 30), (len(thick), 3))
        bodies.paint(thick, soil.table, 0, grey, phases)
    return grey, phases


def random_block(rng: np.random.Generator) -> Block:
    kind, size = str(rng.choice(list(_KINDS), p=list(_KINDS.values()))), log_uniform(rng, 1.8, 12)
    sigma = log_uniform(rng, 0.5, min(2.2, 0.55 + 0.3 * size)) if rng.random() < 0.97 else 0.3
    if kind != "soil":
        size, sigma = 8, rng.uniform(0.55, 1.4)
    is_even = rng.random() < (0.6 if kind == "cement" else 0.88)
    sigma_z = min(sigma * (rng.uniform(0.9, 1.1) if is_even else rng.choice([0.4, 1.4, 1.9])), 2.6)
    edge = scanner.margin(sigma_z)
    shape = (DEPTH + 2 * edge, SIDE, SIDE)
    grey, phases = (
        _soil(rng, size, shape) if kind == "soil" else {"rock": rock, "cement": cement}[kind](rng, shape)
    )
    grey, phases = scanner.blur(grey, sigma, sigma_z), phases[edge : edge + DEPTH].copy()
    optics, fringes = rng.uniform(*{"soil": (0, 1), "rock": (0.5, 1), "cement": (-0.5, 0.8)}[kind]), 0.0
    across = rng.random() < 0.7
    if optics < 0.22:
        # Scatter and loose linings give edges long tails.
        width = rng.uniform(2, 6)
        grey = scanner.add_fringes(grey, -rng.uniform(0.05, 0.33), width, width * across)
    pores = grey[::3, ::3][phases[::3, ::3] == PORE]
    darkest = min(0.3, float(np.quantile(pores, 0.02))) if len(pores) > 30 else 0.3
    if optics > 0.76:
        fringes = log_uniform(rng, 0.2, 3.5 if size > 5 else 1.4)
        width = sigma + rng.uniform(0.5, 2.5)
        fringed = scanner.add_fringes(grey, fringes, width, width * across)
        grey = np.minimum(grey, fringed) if optics > 0.96 else fringed
    if rng.random() < (0.3 if kind == "rock" else 0.05):
        # Streaks, and bubbles in a wet sample, are darker than the pores round them.
        spots = smooth_field((int(rng.integers(2**32)),), rng.uniform(3, 8), 0, grey.shape) - 1.5
        grey -= np.float32(rng.uniform(0.3, 0.9)) * (3 * spots).clip(0, 1) * (1 - 3 * grey).clip(0, 1)
    return Block(grey, phases, darkest, fringes, kind == "rock")
