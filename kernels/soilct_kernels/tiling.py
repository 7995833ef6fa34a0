"""Where the tiles of a slice lie, and how they fade into each other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Axis:
    """Tiles of `side` pixels along one axis, `step` apart, each with `margin` pixels before its own.

    Reflection fills a tile beyond the slice. Neighbours fade into each other over `margin` pixels.
    """

    length: int
    step: int
    side: int
    margin: int

    @property
    def count(self) -> int:
        return -(-self.length // self.step)

    @cached_property
    def sources(self) -> np.ndarray:
        """The slice's pixel for each pixel of each tile, (count, side)."""
        padded = np.pad(np.arange(self.length, dtype=np.int32), (self.margin, self.side), mode="reflect")
        return padded[self.step * np.arange(self.count)[:, None] + np.arange(self.side)]

    @cached_property
    def owners(self) -> np.ndarray:
        """The first tile that each pixel of the slice takes from."""
        return np.maximum(np.arange(self.length, dtype=np.int32) - self.margin // 2, 0) // self.step

    @cached_property
    def weights(self) -> np.ndarray:
        """Each pixel's share of its owner. The rest comes from the next tile."""
        left = (self.owners + 1) * self.step + self.margin // 2 - np.arange(self.length) - 0.5
        fading = (left < self.margin) & (self.owners < self.count - 1)
        return np.where(fading, left / max(self.margin, 1), 1).astype(np.float32)

    @cached_property
    def shares(self) -> list[tuple[int, int, np.ndarray]]:
        """For each tile: the first pixel it contributes to, that pixel in the tile, and the weights."""
        shares = []
        for index in range(self.count):
            start, half = index * self.step, self.margin // 2
            pixels = slice(max(start - half, 0), start + self.step + half)
            weights = np.where(self.owners[pixels] == index, self.weights[pixels], 1 - self.weights[pixels])
            shares.append((pixels.start, pixels.start - start + self.margin, weights))
        return shares
