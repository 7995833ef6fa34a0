"""Tiles go through a transform one at a time, while they are in cache."""

from collections.abc import Callable

import numpy as np

from soilct_kernels import threads
from soilct_kernels.backend import Array
from soilct_kernels.tiling import Axis


def through_tiles(transform: Callable[[Array], Array], images: Array, y: Axis, x: Axis, out: Array) -> None:
    def fill(z: int) -> None:
        for row in range(y.count):
            band = images[z][y.sources[row]]
            results = threads.map(transform, (_columns(band, sources) for sources in x.sources))
            for column, tile in enumerate(results):
                _add(tile, y.share(row), x.share(column), out[z])

    if len(images) < threads.available():  # Then the threads share the tiles of a band.
        for z in range(len(images)):
            fill(z)
    else:
        threads.map(fill, range(len(images)))


def _columns(band: Array, sources: Array) -> Array:
    first, last = sources[0], sources[-1]
    return band[:, first : last + 1] if last - first == len(sources) - 1 else band.take(sources, axis=1)


def _add(tile: Array, down: tuple, across: tuple, out: Array) -> None:
    """Fade a tile's borders, add them where earlier tiles have written, and write the rest."""
    (to_y, from_y, rise_y, fall_y), (to_x, from_x, rise_x, fall_x) = down, across
    tile, out, top, left = tile[:, from_y, from_x], out[:, to_y, to_x], len(rise_y), len(rise_x)
    tile[:, :top] *= rise_y[:, None]
    tile[:, tile.shape[1] - len(fall_y) :] *= fall_y[:, None]
    tile[:, :, :left] *= rise_x
    tile[:, :, tile.shape[2] - len(fall_x) :] *= fall_x
    out[:, :top] += tile[:, :top]
    out[:, top:, :left] += tile[:, top:, :left]
    np.copyto(out[:, top:, left:], tile[:, top:, left:])
