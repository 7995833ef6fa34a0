"""An endless, seeded stream of training examples from randomised soils and scanners."""

import math

import numpy as np

from soilct.labels import OUTSIDE, PORE
from soilct.phantom import scanner
from soilct.phantom.fields import smooth_field
from soilct.phantom.soil import FABRICS, Soil

_SIDE = 224
_DEPTH = 9
_POOL = 1500
# Soils are seeded from here up, so tests and benchmarks with small seeds are never trained on.
_FIRST_SEED = 10**6


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


class Examples:
    """Noisy crops of `side` pixels with `context` slices on each side, from a pool of blurred blocks."""

    def __init__(self, seed: int, side: int, context: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._side, self._context = side, context
        self._pool: list[tuple[np.ndarray, np.ndarray, float]] = []
        sigmas = [
            (0, 0),
            (0, 0),
            (0.5, 0),
            (0.6, 0.4),
            (0.6, 0),
            (0.7, 0.7),
            (0.9, 0.5),
            (1.1, 1.1),
            (1.6, 1.4),
        ]
        self._noises = [
            (a, scanner.noise((seed, i), a, b, 0, (24, 512, 512))) for i, (a, b) in enumerate(sigmas)
        ]

    def refresh(self) -> None:
        """Add a block of a new soil, in place of the oldest once the pool is full."""
        rng = self._rng
        fabric = str(rng.choice(list(FABRICS), p=[0.35, 0.2, 0.12, 0.13, 0.2]))
        size = _log_uniform(rng, 1.6, 14)
        porosity = rng.uniform(0.06, 0.48) if fabric == "sand" else rng.uniform(0.1, 0.67) ** 2
        organic = _log_uniform(rng, 0.01, 0.14) * (rng.random() < 0.72)
        dense = _log_uniform(rng, 0.004, 0.08) * (rng.random() < 0.75)
        soil = Soil(
            int(rng.integers(_FIRST_SEED, 2**32)),
            fabric,
            size,
            porosity * (rng.random() < 0.98),
            organic,
            dense,
        )
        sigma = _log_uniform(rng, 0.5, min(2.4, 0.6 + 0.35 * size)) if rng.random() < 0.96 else 0.3
        sigma_z = sigma * (rng.uniform(0.85, 1.15) if rng.random() < 0.9 else 0.4)
        edge = scanner.margin(sigma_z)
        grey, labels = soil.read(0, (_DEPTH + 2 * edge, _SIDE, _SIDE))
        grey, labels = scanner.blur(grey, sigma, sigma_z), labels[edge : edge + _DEPTH]
        # Where every pore is small, blur hides the air level and the survey finds one too high.
        pores = grey[labels == PORE]
        darkest = min(0.3, float(np.quantile(pores[::7], 0.03))) if len(pores) > 100 else 0.0
        if rng.random() < 0.25:
            grey = scanner.add_fringes(grey, rng.uniform(0.2, 1.4), sigma + rng.uniform(0.5, 2.5))
        self._pool = [*self._pool[1 - _POOL :], (grey.astype(np.float16), labels, darkest)]

    def draw(self) -> tuple[np.ndarray, np.ndarray]:
        """Grey slices (2 * context + 1, side, side) and the middle one's phases."""
        rng, side, context = self._rng, self._side, self._context
        block, phases, darkest = self._pool[rng.integers(len(self._pool))]
        step = 2 if rng.random() < 0.05 else 1
        z = rng.integers(step * context, _DEPTH - step * context)
        y, x = (slice(start, start + side) for start in rng.integers(_SIDE - side + 1, size=2))
        grey = block[z - step * context : z + step * context + 1 : step, y, x].astype(np.float32)
        grey, labels = self._degrade(grey, darkest), phases[z, y, x].copy()
        if rng.random() < 0.15:
            angle = rng.uniform(0, 2 * math.pi)
            rows, columns = np.ogrid[-side // 2 : side // 2, -side // 2 : side // 2]
            outside = rows * math.sin(angle) + columns * math.cos(angle) > rng.uniform(0.1, 0.5) * side
            grey[:, outside], labels[outside] = 1, OUTSIDE
        chance = rng.random()
        if chance < 0.22:
            grey[:] = grey[context]
        elif chance < 0.32:
            first = rng.integers(1, context + 1)
            grey[:first] = grey[first]
        flip_z, flip_y, flip_x, swap = rng.choice([-1, 1], 4)
        grey, labels = grey[::flip_z, ::flip_y, ::flip_x], labels[::flip_y, ::flip_x]
        return (grey.swapaxes(1, 2), labels.T) if swap > 0 else (grey, labels)

    def _degrade(self, grey: np.ndarray, darkest: float) -> np.ndarray:
        """Add a scanner's artefacts, and the errors that the survey leaves in the grey scale."""
        rng, side = self._rng, self._side
        key = (int(rng.integers(2**32)),)
        if rng.random() < 0.4:
            grey *= 1 + np.float32(rng.uniform(0, 0.05)) * smooth_field(key, 70, 0, (1, side, side))
        if rng.random() < 0.25:
            rows, columns = (np.arange(side) + rng.uniform(-300, 200) for _ in range(2))
            grey += np.float32(rng.uniform(0, 0.05)) * scanner.rings(key, np.hypot(rows[:, None], columns))
        sigma, noise = self._noises[rng.integers(len(self._noises))]
        z, y, x = (
            rng.integers(whole - part + 1) for whole, part in zip(noise.shape, grey.shape, strict=True)
        )
        strength = (0.01 + 0.55 * rng.random() ** 1.9) / max(1, 1.6 * sigma)
        grey += np.float32(strength) * noise[z : z + len(grey), y : y + side, x : x + side]
        if rng.random() < 0.3:
            grey = grey.clip(-rng.uniform(0.02, 0.6), rng.uniform(1.6, 2.6))
        if rng.random() < 0.15:
            levels = np.float32(rng.uniform(14, 60))
            grey = np.rint(grey * levels) / levels
        wide = 1.8 if rng.random() < 0.2 else 1.0
        air = darkest * rng.uniform(0.3, 1) + wide * rng.normal(0, 0.04)
        matrix = 1 + wide * rng.normal(0, 0.035)
        return (grey - np.float32(air)) / np.float32(matrix - air)
