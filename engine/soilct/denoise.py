"""MMLFR of slices of any size, tile by tile."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from soilct_kernels import threads, vmd
from soilct_kernels.backend import Array, array_module, on_device

Tiling = Literal["overlap", "paper"]

PAPER_TILE = 283
# The FFT wraps round, so this many pixels on each side of a tile are context. Neighbours fade into
# each other over the same width, which hides the difference between their filters.
MARGIN = 16
_FAST_SIDES = (48, 64, 80, 96, 120, 144, 160, 180, 200, 216, 240, 270, 288, 300, 320, 360, 384, 400)


@dataclass(frozen=True)
class _Axis:
    """Tiles along one axis: `count` of them, `step` apart, each with `margin` pixels on either side."""

    length: int
    count: int
    step: int
    side: int
    margin: int

    @property
    def padding(self) -> tuple[int, int]:
        return self.margin, (self.count - 1) * self.step + self.side - self.margin - self.length

    def source(self, index: int) -> slice:
        """Return where a tile lies in the padded slice."""
        return slice(index * self.step, index * self.step + self.side)

    def share(self, index: int) -> tuple[slice, slice, np.ndarray]:
        """Return the pixels that a tile contributes to, the same pixels in the tile, and its weights."""
        start, stop, half = index * self.step, (index + 1) * self.step, self.margin // 2
        low, high = max(start - half, 0), min(stop + half, self.length)
        weights, pixels = np.ones(high - low, np.float32), np.arange(low, high) + 0.5
        if half and index > 0:
            weights *= np.minimum((pixels - start + half) / self.margin, 1)
        if half and index < self.count - 1:
            weights *= np.minimum((stop + half - pixels) / self.margin, 1)
        return slice(low, high), slice(low - start + self.margin, high - start + self.margin), weights


def denoise_slices(images: Array, parameters: vmd.MmlfrParameters, tiling: Tiling = "overlap") -> Array:
    """Denoise slices by MMLFR.

    Parameters
    ----------
    images : (n, H, W) array
        Finite values, in NumPy or CuPy.
    parameters : MmlfrParameters
    tiling : {"overlap", "paper"}
        Overlapping tiles that fade into each other, or the paper's abutting tiles of 283 pixels.
        Either way, reflection fills the tiles beyond the slice.

    Returns
    -------
    (n, H, W) float32 array
        On the CPU, a slice's result depends neither on the other slices nor on the number of threads.
    """
    return _tiled(lambda tiles: vmd.mmlfr(tiles, parameters)[..., None, :, :], images, 1, tiling)[:, 0]


def slice_modes(images: Array, parameters: vmd.MmlfrParameters, tiling: Tiling = "overlap") -> Array:
    """Return all modes (n, K, H, W), kept or not, from the tiles of `denoise_slices`."""
    return _tiled(lambda tiles: vmd.vmd2d(tiles, parameters).modes, images, parameters.modes, tiling)


def denoise_memory(
    slice_shape: tuple[int, int], parameters: vmd.MmlfrParameters, tiling: Tiling = "overlap"
) -> int:
    """Return the peak bytes that one thread needs to denoise one slice, its result included."""
    rows, columns = (_axis(length, tiling) for length in slice_shape)
    padded = (rows.length + sum(rows.padding)) * (columns.length + sum(columns.padding))
    band = columns.count * rows.side * columns.side
    tile = vmd.image_memory((rows.side, columns.side), parameters)
    return 4 * (rows.length * columns.length + padded + 3 * band) + tile


@lru_cache
def _axis(length: int, tiling: Tiling) -> _Axis:
    if tiling == "paper":
        return _Axis(length, -(-length // PAPER_TILE), PAPER_TILE, PAPER_TILE, 0)
    if tiling != "overlap":
        raise ValueError(f"tiling must be 'overlap' or 'paper', not {tiling!r}")
    count = -(-length // (_FAST_SIDES[-1] - 2 * MARGIN))
    step = -(-length // count)
    return _Axis(length, count, step, next(s for s in _FAST_SIDES if s >= step + 2 * MARGIN), MARGIN)


def _tiled(transform: Callable[[Array], Array], images: Array, channels: int, tiling: Tiling) -> Array:
    """Apply `transform`, from (..., h, w) to (..., channels, h, w), to one band of tiles at a time."""
    if images.ndim != 3 or 0 in images.shape[1:]:
        raise ValueError(f"images must have the shape (n, H, W), not {images.shape}")
    xp = array_module(images)
    rows, columns = (_axis(length, tiling) for length in images.shape[1:])
    out = xp.zeros((len(images), channels, rows.length, columns.length), np.float32)
    down, across = (
        [(to, within, xp.asarray(weights)) for to, within, weights in map(axis.share, range(axis.count))]
        for axis in (rows, columns)
    )

    def fill(slices: slice) -> None:
        padded = xp.pad(images[slices], ((0, 0), rows.padding, columns.padding), mode="reflect")
        for row, (to_y, from_y, weights_y) in enumerate(down):
            band = padded[:, rows.source(row)]
            tiles = transform(xp.stack([band[:, :, columns.source(c)] for c in range(columns.count)]))
            for column, (to_x, from_x, weights_x) in enumerate(across):
                tile = tiles[column, :, :, from_y, from_x]
                out[slices, :, to_y, to_x] += tile * (weights_y[:, None] * weights_x)

    if on_device(images) and len(images):
        fill(slice(None))
    else:
        threads.map(fill, [slice(z, z + 1) for z in range(len(images))])
    return out
