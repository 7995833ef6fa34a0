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
    top: float,
    left: float,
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
        _widen(planes[z], left, pitch, rows)
        for y in range(raw.shape[1]):
            row, share = locate(y, top, pitch, len(rows))
            above, below, values, out = rows[row], rows[row + 1], raw[z, y], mask[z, y]
            for x in range(len(out)):
                out[x] = shown & (between(above[x], below[x], share) > 0) & is_finite(np.float32(values[x]))


@loop
def rescale(
    raw: np.ndarray,
    air: np.ndarray,
    matrix: np.ndarray,
    mask: np.ndarray | None,
    out: np.ndarray,
    top: float,
    left: float,
    pitch: float,
    zero: float,
    unit: float,
    gain: float,
    offset: float,
    low: float,
    high: float,
) -> None:
    airs, matrices = np.empty((2, air.shape[1], raw.shape[2]), np.float32)
    for z in range(len(raw)):
        _widen(air[z], left, pitch, airs)
        _widen(matrix[z], left, pitch, matrices)
        for y in range(raw.shape[1]):
            row, share = locate(y, top, pitch, len(airs))
            air_above, air_below, above, below = airs[row], airs[row + 1], matrices[row], matrices[row + 1]
            values, line = raw[z, y], out[z, y]
            for x in range(len(line)):
                levels = between(air_above[x], air_below[x], share), between(above[x], below[x], share)
                grey = on_scale(np.float32(values[x]), zero, unit, *levels)
                line[x] = stretched(grey, gain, offset, low, high)
            if mask is not None:
                inside = mask[z, y]
                for x in range(len(line)):
                    line[x] = line[x] if inside[x] else np.float32(1)
