"""An endless, seeded stream of training examples from randomised soils and scanners."""

import math

import numpy as np

from soilct.labels import ORGANIC, OUTSIDE, PHASES, PORE
from soilct.phantom.artefacts import broad_ring, noise_bank, noise_patch, ring_patch
from soilct.phantom.blocks import DEPTH, SIDE, Block, random_block
from soilct.phantom.ranges import log_uniform, sometimes
from soilct.phantom.sections import smooth_pattern

_POOL = 250
# The shares of examples that are oversampled; and that are lone slices, of soil and of rock.
_OVERSAMPLED, _LONE, _LONE_ROCK = 0.2, 0.2, 0.55
# Slices lie so many voxels apart, with these chances.
_STEPS = {1: 0.92, 2: 0.045, 3: 0.02, 7: 0.015}


def _interpolated(volume: np.ndarray, places: list[np.ndarray], width: float) -> np.ndarray:
    """The last three axes at `places`, by a Gaussian of sigma `width`, or linearly if that is 0."""
    weights = []
    for at, length in zip(places, volume.shape[-3:], strict=True):
        apart = np.abs(at[:, None] - np.arange(length))
        near = np.exp(-0.5 * (apart / width) ** 2) * (apart < 2) if width else (1 - apart).clip(0)
        weights.append((near / near.sum(axis=1, keepdims=True)).astype(np.float32))
    slices = weights[0] @ volume.reshape(*volume.shape[:-2], -1)
    return weights[1] @ slices.reshape(*slices.shape[:-1], *volume.shape[-2:]) @ weights[2].T


class Examples:
    """Noisy crops of `side` pixels from a pool of blocks: so many `slices`, with `context` on each side."""

    def __init__(self, seed: int, side: int, slices: int, context: int) -> None:
        self._side, self._count, self._noises = side, slices + 2 * context, noise_bank(seed)
        self._labelled = slice(context, context + slices)
        self.restart(seed)

    def restart(self, *key: int) -> None:
        """Begin another stream, with an empty pool."""
        self._rng = np.random.default_rng(key)
        self._pool: list[Block] = []

    def refresh(self) -> None:
        """Add a new block, in place of the oldest once the pool is full."""
        self._pool = [*self._pool[1 - _POOL :], random_block(self._rng)]

    def draw(self) -> tuple[np.ndarray, np.ndarray]:
        """Grey slices with their context, and the phases of those between."""
        rng, side = self._rng, self._side
        block = self._pool[rng.integers(len(self._pool))]
        # Past an end of the scan the nearest slice stands in, and a lone slice stands in for all.
        order = np.arange(self._count)
        if rng.random() < (_LONE_ROCK if block.is_rock else _LONE):
            order[:] = 0
        elif rng.random() < 0.1:
            first, last = np.sort(rng.integers(-2, self._count + 2, 2))
            order = order.clip(min(first, self._labelled.stop - 1), max(last, self._labelled.start))
            order -= order[0]
        crop = self._oversampled if rng.random() < _OVERSAMPLED else self._crop
        grey, phases = crop(block, order[-1] + 1)
        grey = self._stored(grey, block, phases)
        if rng.random() < 0.15:
            # The edge of the soil: its side, or a surface that slopes through the slices.
            angle, slope = rng.uniform(0, 2 * math.pi), sometimes(rng, 0.35, 3, 40)
            rows, columns = np.ogrid[-side // 2 : side // 2, -side // 2 : side // 2]
            edges = rng.uniform(0.1, 0.5) * side + slope * (np.arange(len(grey)) - len(grey) // 3)
            outside = rows * math.sin(angle) + columns * math.cos(angle) > edges[:, None, None]
            grey[outside], phases[outside] = 1, OUTSIDE
        flip_z, flip_y, flip_x, swap = rng.choice([-1, 1], 4)
        order, axes = order[::flip_z], (0, 2, 1) if swap > 0 else (0, 1, 2)
        grey, phases = grey[order], phases[order[self._labelled]]
        return grey[:, ::flip_y, ::flip_x].transpose(axes), phases[:, ::flip_y, ::flip_x].transpose(axes)

    def _cut(self, block: Block, count: int, side: int, step: int = 1) -> tuple[np.ndarray, np.ndarray]:
        rng, last = self._rng, DEPTH - 1
        depths = rng.integers(max(1, DEPTH - step * (count - 1))) + step * np.arange(count)
        y, x = (slice(start, start + side) for start in rng.integers(SIDE - side + 1, size=2))
        part = last - np.abs(depths % (2 * last) - last), y, x
        return block.grey[part], block.phases[part]

    def _crop(self, block: Block, count: int) -> tuple[np.ndarray, np.ndarray]:
        step = int(self._rng.choice(list(_STEPS), p=list(_STEPS.values())))
        grey, phases = self._cut(block, count, self._side, step)
        return self._scanned(grey, block), phases

    def _oversampled(self, block: Block, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Voxels finer than the blur needs. Mostly the noise is as coarse as the blur."""
        rng = self._rng
        zoom, is_coarse = log_uniform(rng, 1.3, 4), rng.random() < 0.75
        places = [rng.uniform(0.5, 1.5) + np.arange(n) / zoom for n in (count, self._side, self._side)]
        grey, phases = self._cut(block, int(places[0][-1]) + 3, int((self._side - 1) / zoom) + 4)
        grey = _interpolated(
            self._scanned(grey, block) if is_coarse else grey, places, sometimes(rng, 0.6, 0.4, 0.7)
        )
        shares = _interpolated(np.array([phases == phase for phase in PHASES], np.float32), places, 0.45)
        best, phases = shares.max(axis=0), np.zeros(grey.shape, np.uint8)
        for phase, share in zip(PHASES, shares, strict=True):
            np.putmask(phases, share == best, phase)
        return grey if is_coarse else self._scanned(grey, block), phases

    def _scanned(self, grey: np.ndarray, block: Block) -> np.ndarray:
        """Add rings and noise, and the shading that a survey leaves."""
        rng, side = self._rng, grey.shape[1]
        if rng.random() < 0.4:
            grey *= 1 + np.float32(rng.uniform(0, 0.05)) * smooth_pattern(rng, (side, side), 90)
        if rng.random() < 0.35:
            haze = smooth_pattern(rng, (side, side), log_uniform(rng, 25, 90)) + np.float32(0.5)
            grey += np.float32(min(rng.exponential(0.022), 0.065)) * haze * (1 - grey).clip(0, 1)
        if rng.random() < 0.08:
            # A looser or denser layer, which may end within the crop or its context.
            first = max(0, rng.integers(-len(grey), len(grey)))
            grey[first:, max(0, rng.integers(-side, side // 2)) :] *= np.float32(rng.uniform(0.76, 1.22))
        if rng.random() < 0.25:
            grey += np.float32(log_uniform(rng, 0.005, 0.12)) * ring_patch(rng, side, log_uniform(rng, 1, 3))
        if rng.random() < (0.25 if block.is_rock else 0.04):
            grey += broad_ring(rng, side)
        sigma, noise = noise_patch(rng, self._noises, grey.shape)
        level = 0.01 + (0.55 * rng.random() ** 1.3 if block.is_rock else 0.45 * rng.random() ** 1.6)
        grey += np.float32(level / max(1, 1.6 * sigma)) * noise
        return grey

    def _stored(self, grey: np.ndarray, block: Block, phases: np.ndarray) -> np.ndarray:
        """Clip and round as a file does, and add the survey's errors.

        On random phantoms, two thirds of those are within 0.025 of the contrast and one in 40 is past 0.1.
        """
        rng = self._rng
        if rng.random() < 0.3:
            grey = grey.clip(-rng.uniform(0.02, 0.6), rng.uniform(1.6, 2.6))
        if rng.random() < 0.15:
            levels = np.float32(rng.uniform(14, 60))
            grey = np.rint(grey * levels) / levels
        air, matrix = (0, 1) + (rng.standard_t(3, 2) * (0.024, 0.02)).clip((-0.07, -0.12), 0.2)
        # Where every pore is small, blur hides the air; where roots outweigh pores, air leans to their grey.
        air += block.darkest * rng.uniform(-0.15, 0.4)
        if (phases[0] == ORGANIC).sum() > (phases[0] == PORE).sum() and rng.random() < 0.3:
            air += rng.exponential(0.035)
        # Among fringes, it leans the other way.
        air -= min(rng.exponential(1e-3 + block.fringes * (0.09 if block.is_rock else 0.02)), 0.45)
        # The pores of rock may hold brine or resin.
        air -= sometimes(rng, 0.3 * block.is_rock, 0, 0.25)
        return (grey - np.float32(air)) / np.float32(max(matrix - air, 0.6))
