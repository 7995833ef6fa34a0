"""The greys of air and of the matrix, as a network reads them from windows of the soil."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from soilct.survey.fields import Sampled
from soilct.survey.sample import Sample
from soilct.survey.shading import Estimates, Frame, Level, Places, fit_across, fit_along
from soilct.survey.steps import find_steps
from soilct.survey.windows import SIDE, Windows
from soilct.unet.spec import SURVEYED

# The shading within slices is read from at most so many patches, each of which is at least so full of soil.
_PATCHES, _FULL = 256, 0.3
# In soil of a smaller radius, a patch is a quarter of a window.
_NARROW = 3 * SIDE
# Fields are worked out at so many places along a window's side, and along a patch's.
_NODES, _CELLS = 6, 6
# The air round a sample differs from that in its pores by about this share of the contrast.
_SURROUNDINGS_ERROR = 0.09
# Air that is less certain than this was not seen, but assumed from the noise and the texture.
_ASSUMED = 0.24
# So was that of a soil with less than this share of pores.
_NO_PORES = 1e-4
# The contrast is widened by so many times the variance of air, since too little makes pores and organic
# matter of noise and rings, and too much loses only the few pores that would have shown the air.
_CAUTION = 4
# At a layer of the soil, air moves by less than this share of what the matrix does.
_LAYER = 0.4
# Shading leaves at least this share of the contrast everywhere.
LEAST_CONTRAST = 0.3


@dataclass(frozen=True)
class GreyScale:
    """`air_source` is "pores", "surroundings", "assumed" or "given".

    The noise and the expected errors of the levels are shares of the contrast between them. `levels` says
    where air and matrix lie if those that the survey found are 0 and 1.
    """

    air: float
    matrix: float
    noise: float
    air_source: str
    air_error: float
    matrix_error: float
    levels: tuple[float, float] = SURVEYED


class Reading(NamedTuple):
    """What the network says of some groups of windows: (groups, 2) for air and matrix, and the log odds."""

    levels: np.ndarray
    errors: np.ndarray
    inverted: np.ndarray

    @property
    def contrasts(self) -> np.ndarray:
        return self.levels[:, 1] - self.levels[:, 0]

    def estimates(self, level: int, places: Places) -> Estimates:
        return Estimates(places, self.levels[:, level], self.errors[:, level])


@dataclass
class Greys:
    """The fields of air and matrix, in the sample's grey. `flat` is the windows with air 0 and matrix 1.

    `flicker` is how far single slices stray from the fields, as a share of the contrast.
    """

    air: Level
    matrix: Level
    errors: tuple[float, float]
    air_source: str
    flat: np.ndarray
    flicker: float
    inverted: float


def _read(groups: list[np.ndarray]) -> Reading:
    from soilct.unet.survey_network import read_levels

    return Reading(*read_levels(groups))


def _frame(soil: Sampled, depths: np.ndarray) -> Frame:
    inside, (y, x) = soil.planes(depths) > 0, soil.lattice.positions
    area = np.maximum(inside.sum(axis=(1, 2)), 1)
    centres = np.stack([inside.sum(axis=2) @ y, inside.sum(axis=1) @ x], axis=1) / area[:, None]
    lines = np.stack([np.zeros(2), np.average(centres, axis=0, weights=area**4.0)], axis=1)
    if (full := area > 0.9 * area.max()).sum() > 4:
        lines = np.polyfit(depths[full], centres[full], 1).T
    k = int(area.argmax())
    distances = np.hypot(y[:, None] - centres[k, 0], x - centres[k, 1])
    radius = max(float(distances[inside[k]].max(initial=0)), soil.lattice.pitch)
    return Frame(lines, radius, (float(depths[0]), float(depths[-1])), [])


def _in_windows(level: Level, windows: Windows) -> np.ndarray:
    """A field at every voxel of the windows."""
    at, (z, y, x) = np.linspace(0, SIDE - 1, _NODES), windows.corners.T[:, :, None, None]
    weights = np.array([np.interp(np.arange(SIDE), at, node) for node in np.eye(_NODES)], np.float32)
    return weights.T @ level.at(z, y + at[:, None], x + at) @ weights


def _by_slice(values: np.ndarray, windows: Windows) -> np.ndarray:
    """The mean over each slice's soil of `values` at every voxel of the windows."""
    soil, which = ~np.isnan(windows.grey), windows.slices
    return np.bincount(which, (values * soil).sum(axis=(1, 2))) / np.bincount(which, soil.sum(axis=(1, 2)))


def _patches(windows: Windows, radius: float) -> tuple[np.ndarray, Places]:
    """Small squares of soil from whole slices spread through the scan, and the places of their soil."""
    parts = 2 if radius < _NARROW else 1
    side, depths = SIDE // parts, windows.slices.max() + 1
    count = np.clip(depths * _PATCHES // (parts**2 * len(windows.grey)), 1, depths)
    chosen = np.isin(windows.slices, ((np.arange(count) + 0.5) * depths / count).astype(int))
    grey = windows.grey[chosen].reshape(-1, parts, side, parts, side).swapaxes(2, 3).reshape(-1, side, side)
    corners = (
        windows.corners[chosen, None] + [(0, *at) for at in side * np.argwhere(np.ones((parts, parts)))]
    ).reshape(-1, 3)
    cell = side // _CELLS
    soil = (~np.isnan(grey)).reshape(-1, _CELLS, cell, _CELLS, cell).sum(axis=(2, 4)).reshape(len(grey), -1)
    area = soil.sum(axis=1, keepdims=True)
    full = area[:, 0] >= _FULL * area.max()
    middles = [(0, *at) for at in cell * (np.argwhere(np.ones((_CELLS, _CELLS))) + 0.5) - 0.5]
    return grey[full], Places(corners[full, None] + middles, soil[full] / area[full])


def _fields(frame: Frame, windows: Windows, slices: Reading, contrast: float) -> tuple[Level, Level]:
    """The matrix is fitted first, since air follows it where no pore shows the air."""
    patches, places = _patches(windows, frame.radius)
    small = _read(list(patches[:, None]))
    middles = Places(np.outer(windows.depths, (1, 0, 0))[:, None], np.ones((len(windows.depths), 1)))
    # A patch that shows no contrast understates its errors, which are shares of that contrast.
    small = small._replace(errors=small.errors * np.maximum(contrast / small.contrasts, 1)[:, None])
    fields: list[Level] = []
    for level in (1, 0):
        matrix = fields[0] if fields else None
        own = slices.levels[np.searchsorted(windows.depths, places.z), level]
        across = fit_across(
            frame, Estimates(places, small.levels[:, level] - own, small.errors[:, level]), contrast, matrix
        )
        found = slices.estimates(level, middles)
        found = found._replace(values=found.values - _by_slice(_in_windows(across, windows), windows))
        fields.append(fit_along(across, found, contrast, matrix))
    return fields[1], fields[0]


def _flattened(windows: Windows, air: Level, matrix: Level, contrast: float) -> np.ndarray:
    high = _in_windows(matrix, windows)
    span = np.maximum(high - _in_windows(air, windows), np.float32(LEAST_CONTRAST * contrast))
    return 1 + (windows.grey - high) / span


def _without_layers(air: Level, matrix: Level, depths: np.ndarray) -> tuple[Level, Level]:
    """Take out the steps that are the soil's own: they are blurred, and leave air nearly as it was."""
    steps = matrix.frame.steps
    is_layer = np.array([not step.is_abrupt for step in steps], bool) & (
        air.steps * matrix.steps < _LAYER * matrix.steps**2
    )
    usual = np.array([np.median(step.risen(depths)) for step in steps])

    def without(level: Level) -> Level:
        layers = level.steps * is_layer
        factors = level.factors - np.pad(layers, (len(level.factors) - len(steps), 0))
        return Level(level.frame, level.constant + float(layers @ usual), factors)

    return without(air), without(matrix)


def find_greys(sample: Sample, soil: Sampled, windows: Windows, around: np.ndarray) -> Greys:
    """Read patches and slices alone for the fields, then all windows together, flattened, for the scale.

    `around` is the grey of the air round the soil in each of `soil`'s slices, or NaN.
    """
    depths = windows.depths
    slices = _read([windows.grey[windows.slices == index] for index in range(len(depths))])
    certainty = (slices.contrasts / slices.errors[:, 0]) ** 2
    contrast = float(np.average(slices.contrasts, weights=certainty))
    steps = find_steps(sample, soil, depths, slices.levels[:, 1] / contrast)
    air, matrix = _fields(replace(_frame(soil, depths), steps=steps), windows, slices, contrast)
    strays = (slices.levels[:, 1] - _by_slice(_in_windows(matrix, windows), windows)) / contrast
    flicker = float(np.sqrt(np.average(strays**2, weights=(slices.contrasts / slices.errors[:, 1]) ** 2)))

    whole = _read([_flattened(windows, air, matrix, contrast)])
    (low, high), (air_error, matrix_error) = whole.levels[0], whole.errors[0] / whole.contrasts[0]
    air, matrix = _without_layers(air.towards(matrix, low), air.towards(matrix, high), depths)
    within = _by_slice(_in_windows(air, windows), windows)
    contrast = float(np.mean(_by_slice(_in_windows(matrix, windows), windows) - within))
    shifts, source = np.interp(depths, soil.z, around) - within, "pores"
    if np.isfinite(shifts).any() and (shift := np.nanmedian(shifts)) < (1 - LEAST_CONTRAST) * contrast:
        # The fourth power, since the network's larger errors have long tails.
        share = 1 / (1 + (_SURROUNDINGS_ERROR / air_error) ** 4)
        air, contrast = replace(air, constant=air.constant + share * shift), contrast - share * shift
        air_error += share * (_SURROUNDINGS_ERROR - air_error)
        source = "surroundings" if share > 0.5 else source
    wider = _CAUTION * air_error**2
    air, contrast = replace(air, constant=air.constant - wider * contrast), (1 + wider) * contrast
    errors = float((air_error + wider) / (1 + wider)), float(matrix_error / (1 + wider))
    flat = _flattened(windows, air, matrix, contrast)
    pores = np.mean(ndimage.uniform_filter(np.nan_to_num(flat, nan=1), (1, 3, 3)) < 0.5)
    if air_error > _ASSUMED or (source == "pores" and pores < _NO_PORES):
        source = "assumed"
    return Greys(air, matrix, errors, source, flat, flicker, float(whole.inverted[0]))


def noise_of(flat: np.ndarray) -> float:
    """The standard deviation of noise, from the differences between voxels too far apart to share it."""
    change = np.abs(flat[:, ::3, 2:] - flat[:, ::3, :-2])
    change = change[~np.isnan(change)]
    if not len(change):
        return 0.0
    # A mean of the small differences, since their median jumps between the steps of 8-bit data.
    return float(change[change <= 3 * np.median(change)].mean()) * 0.97
