"""The CPU loops of `soilct_kernels.rescale`."""

import numpy as np

from soilct_kernels import rescale_formulas as formulas
from soilct_kernels.cpu.compiling import helper, loop

locate, between, is_finite = map(helper, (formulas.locate, formulas.between, formulas.is_finite))
shows_soil, on_scale, stretched = map(helper, (formulas.shows_soil, formulas.on_scale, formulas.stretched))


@helper
def _widen(plane: np.ndarray, origin: float, pitch: float, rows: np.ndarray) -> None:
    """Fill `rows` (node rows, W) with a plane's values at every column."""
    for x in range(rows.shape[1]):
        column, share = locate(x, origin, pitch, plane.shape[1])
        for row in range(len(rows)):
            rows[row, x] = between(plane[row, column], plane[row, column + 1], share)


@loop
def soil_mask(
    raw: np.ndarray,
    planes: np.ndarray,
    mask: np.ndarray,
    origin: float,
    pitch: float,
    low: float,
    high: float,
) -> None:
    rows = np.empty((planes.shape[1], raw.shape[2]), np.float32)
    for z in range(len(raw)):
        flat, shown = raw[z].ravel(), False
        for i in range(len(flat)):
            if shows_soil(flat[i], flat[min(i + 1, len(flat) - 1)], low, high):
                shown = True
                break
        _widen(planes[z], origin, pitch, rows)
        for y in range(raw.shape[1]):
            row, share = locate(y, origin, pitch, len(rows))
            above, below, values, out = rows[row], rows[row + 1], raw[z, y], mask[z, y]
            for x in range(len(out)):
                out[x] = shown & (between(above[x], below[x], share) > 0) & is_finite(np.float32(values[x]))


@loop
def rescale(
    raw: np.ndarray,
    planes: np.ndarray,
    mask: np.ndarray | None,
    out: np.ndarray,
    origin: float,
    pitch: float,
    air: float,
    contrast: float,
    follows: float,
    gain: float,
    offset: float,
    low: float,
    high: float,
) -> None:
    rows = np.empty((planes.shape[1], raw.shape[2]), np.float32)
    for z in range(len(raw)):
        _widen(planes[z], origin, pitch, rows)
        for y in range(raw.shape[1]):
            row, share = locate(y, origin, pitch, len(rows))
            above, below, values, line = rows[row], rows[row + 1], raw[z, y], out[z, y]
            for x in range(len(line)):
                grey = on_scale(
                    np.float32(values[x]), between(above[x], below[x], share), air, contrast, follows
                )
                line[x] = stretched(grey, gain, offset, low, high)
            if mask is not None:
                inside = mask[z, y]
                for x in range(len(line)):
                    line[x] = line[x] if inside[x] else np.float32(1)
