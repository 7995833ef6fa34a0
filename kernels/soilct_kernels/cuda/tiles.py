"""Launches of `tiles.cu`: all tiles of many slices go through a transform at once."""

from collections.abc import Callable

import numpy as np

from soilct_kernels.backend import Array, array_module
from soilct_kernels.cuda.launch import kernel, rows_of_grid
from soilct_kernels.tiling import Axis

_BATCH_PIXELS = 1 << 26


def through_tiles(transform: Callable[[Array], Array], images: Array, y: Axis, x: Axis, out: Array) -> None:
    xp, size = array_module(images), y.sources.size * x.sources.size
    sources = [xp.asarray(axis.sources) for axis in (y, x)]
    fades = [xp.asarray(table) for table in (y.owners, x.owners, y.weights, x.weights)]
    layout = y.length, x.length, y.count, x.count, y.side, x.side
    spacing = y.step, x.step, y.margin, x.margin
    for part, count in rows_of_grid(len(images), max(_BATCH_PIXELS // size, 1)):
        tiles = xp.empty((count, y.count, x.count, y.side, x.side), np.float32)
        slices = xp.ascontiguousarray(images[part], np.float32)
        kernel("tiles.cu", "cut").each((size, count), slices, tiles, *sources, *layout)
        tiles, items = xp.ascontiguousarray(transform(tiles)), (y.length * x.length, count, out.shape[1])
        kernel("tiles.cu", "blend").each(items, tiles, out[part], *fades, *layout, *spacing)
