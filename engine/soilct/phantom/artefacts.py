"""Random pieces of a scanner's noise and rings, for training examples."""

import math
from collections.abc import Sequence

import numpy as np

from soilct.phantom import scanner
from soilct.phantom.ranges import log_uniform

# Blocks of unit noise, each with the sigma of its grain.
Noises = Sequence[tuple[float, np.ndarray]]


def noise_bank(seed: int) -> Noises:
    """Blocks of unit noise, from white to coarse, each with the sigma of its grain."""
    grains = [(0, 0), (0, 0), (0.5, 0), (0.6, 0.4), (0.6, 0), (0.7, 0.7), (0.9, 0.5), (1.1, 1.1), (1.6, 1.4)]
    bank = [(a, scanner.noise((seed, i), a, b, 0, (16, 400, 400))) for i, (a, b) in enumerate(grains)]
    # Filtered back-projection leaves little noise at low frequencies.
    for sigma, noise in bank[3:7:3]:
        sharpened = scanner.add_fringes(noise, 3, 2 * sigma)
        bank.append((sigma, sharpened / sharpened.std()))
    # A scan that was cut again along another axis has its grain across the slices.
    turned = scanner.noise((seed, len(bank)), 0.7, 0.3, 0, (400, 16, 400)).swapaxes(0, 1)
    return [*bank, (0.6, turned.copy())]


def noise_patch(rng: np.random.Generator, noises: Noises, shape: tuple[int, ...]) -> tuple[float, np.ndarray]:
    """Unit noise of any grain, with the sigma of that."""
    sigma, block = noises[int(rng.integers(len(noises)))]
    corner = rng.integers(np.subtract(block.shape, shape) + 1)
    return sigma, block[*map(slice, corner, corner + shape)]


def ring_patch(rng: np.random.Generator, side: int, width: float) -> np.ndarray:
    """A square of rings, `width` pixels each, at a random place near their axis."""
    rows, columns = (np.arange(side) + rng.uniform(-300, 200) for _ in range(2))
    return scanner.rings((int(rng.integers(2**32)),), np.hypot(rows[:, None], columns) / width)


def broad_ring(rng: np.random.Generator, side: int) -> np.ndarray:
    """A square across the ring where a detector's modules meet, which often has one sharp side."""
    (y, x), radius, angle = rng.uniform(0, side, 2), log_uniform(rng, 60, 600), rng.uniform(0, 2 * math.pi)
    rows, columns = (
        np.arange(side) - y + radius * math.sin(angle),
        np.arange(side) - x + radius * math.cos(angle),
    )
    beyond = np.hypot(rows[:, None], columns) - radius
    widths = np.where(beyond > 0, log_uniform(rng, 2, 40), log_uniform(rng, 2, 40))
    return (rng.uniform(-0.33, 0.15) * np.exp(-((beyond / widths) ** 2))).astype(np.float32)
