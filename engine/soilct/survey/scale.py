"""The grey values of air and of the matrix."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from soilct.survey.air import find_air
from soilct_kernels import threads

# The noise that is left after smoothing, as a share of the contrast.
_SMOOTH_NOISE = 0.09


@dataclass(frozen=True)
class Scale:
    """`air_source` is "pores", "surroundings", "assumed" or "given".

    `air_shading` is the share of cupping and drift that air shows too.
    """

    air: float
    matrix: float
    noise: float
    air_source: str
    air_shading: float = 0.0


def matrix_peak(values: np.ndarray, air: float, matrix: float) -> float:
    """The commonest grey in the bright half, given rough values for air and matrix."""
    bins, contrast = 200, matrix - air
    position = (values - np.float32(air)) * np.float32(bins / 2 / contrast)
    counts = np.bincount(position[(position >= 0) & (position < bins)].astype(np.intp), minlength=bins)
    density = ndimage.gaussian_filter1d(counts.astype(float), 4, mode="constant")
    if not density[55:].any():
        return matrix
    peak = 55 + density[55:].argmax() + 0.5
    for _ in range(3):
        weights = counts * np.exp(-0.5 * ((np.arange(bins) + 0.5 - peak) / 5) ** 2)
        peak = weights @ (np.arange(bins) + 0.5) / weights.sum()
    return air + contrast * peak * 2 / bins


def _noise(images: np.ndarray, inside: np.ndarray, lag: int = 2) -> float:
    """The standard deviation of noise, from the differences between voxels too far apart to share it."""
    rows = np.s_[:, :: 1 + inside.size // 300_000]
    images, inside = images[rows], inside[rows]
    change = np.abs(images[..., lag:] - images[..., :-lag])[inside[..., lag:] & inside[..., :-lag]]
    if not len(change):
        return 0.0
    # A mean of the small differences, since their median jumps between the steps of 8-bit data.
    return float(change[change <= 3 * np.median(change)].mean()) * 0.97


def _smoothed(images: np.ndarray, inside: np.ndarray, contrast: float) -> tuple[np.ndarray, float]:
    """Blur `images` just enough to show pores through the noise. Also return the noise that is left."""
    noise = _noise(images, inside)
    correlation = 1 - (_noise(images, inside, 1) / noise) ** 2 if noise else 0
    # The sigma of a blur that would give white noise this correlation.
    grain = math.sqrt(-0.25 / math.log(min(max(correlation, 0.06), 0.7)))
    sigma = min(max(min(1.0, 0.3 + 15 * noise), grain * noise / (_SMOOTH_NOISE * contrast)), 2.5)
    smooth = threads.map(lambda image: ndimage.gaussian_filter(image, sigma, truncate=2.5), images)
    return np.stack(smooth), noise * grain / math.hypot(grain, sigma)


def _air_shading(values: np.ndarray, shading: np.ndarray, contrast: float) -> float:
    """The slope of the pores' grey against the matrix's, or 0 where the pores show too little of it."""
    shading = shading - shading.mean()
    slope = float(shading @ values / (shading @ shading + (len(values) + 2000) * (0.01 * contrast) ** 2))
    return min(max(slope, 0), 1)


def _mean(values: np.ndarray) -> float:
    """The mean of the middle 80%."""
    cut = len(values) // 10
    return float(np.sort(values)[cut : len(values) - cut].mean())


def _has_pores(smooth: np.ndarray, inside: np.ndarray, air: float, matrix: float) -> bool:
    """Tell whether the soil is more than a Gaussian field of noise and texture."""
    values, slopes = [], []
    for image, soil in zip(smooth[:, ::3], inside[:, ::3], strict=True):
        pairs = soil[:, 1:] & soil[:, :-1]
        first, second = image[:, 1:][pairs], image[:, :-1][pairs]
        # Each window has its own matrix, as it may lie in another layer.
        values.append((first + second) / 2 - matrix_peak(first, air, matrix))
        slopes.append(np.abs(first - second))
    offsets, slope = np.concatenate(values), np.concatenate(slopes)
    if len(offsets) < 20:
        return bool(matrix - air > 0.5)
    bright, dark = (
        np.median(abs(side)) if len(side) else 0 for side in (offsets[offsets >= 0], offsets[offsets <= 0])
    )
    lowest, *bounds = np.quantile(offsets, [3e-4, 0.3, 0.6, 0.75, 0.95])
    # Fine pores can blur into one peak, but the grey still changes most slowly where it is brightest.
    middle, top = (slope[(offsets >= low) & (offsets <= high)] for low, high in (bounds[:2], bounds[2:]))
    has_edges = len(top) > 100 and top.mean() < (0.92 - 5 / math.sqrt(len(top))) * middle.mean()
    return bool(has_edges or dark > 1.5 * bright + 1e-5 or -lowest > 6.6 * bright + 1e-5)


def _grain_level(raw: np.ndarray, smooth: np.ndarray, inside: np.ndarray, air: float, matrix: float) -> float:
    """The matrix's grey far from pores, whose blur drags down the peak of the histogram."""
    contrast = matrix - air
    pores = np.float32(((smooth < air + 0.6 * contrast) | ~inside)[:, ::2, ::2])
    nearness = ndimage.uniform_filter(ndimage.uniform_filter(pores, (1, 3, 3)), (1, 3, 3))
    far = inside[:, ::2, ::2] & (nearness <= np.quantile(nearness[inside[:, ::2, ::2]], 0.12) + 1e-3)
    values = smooth[:, ::2, ::2][far]
    typical = np.abs(values - matrix_peak(values, air, matrix)) < 0.25 * contrast
    return _mean(raw[:, ::2, ::2][far][typical][:: 1 + len(values) // 50_000]) if typical.any() else matrix


def find_scale(stacks: np.ndarray, inside: np.ndarray, shading: np.ndarray, outside: float | None) -> Scale:
    """Find the scale from windows at full resolution, of which the part `inside` (n, H, W) is soil.

    `stacks` (n, 1 or 3, H, W) holds each window, between its neighbours in z if it has any. Air is the grey
    in the middle of pores, not the darkest grey, which noise and fringes set. `outside` is that of the air
    round a core, which stands in when no pore is wide enough to show it.
    """
    raw = stacks[:, stacks.shape[1] // 2]
    low, middle = (
        float(value) for value in np.quantile(raw[inside][:: 1 + inside.size // 100_000], [0.002, 0.7])
    )
    unit = middle - low or float(np.ptp(raw[inside])) or 1.0
    shading = shading * inside / np.float32(unit)
    raw, stacked = (
        np.where(inside, (values - np.float32(middle)) / np.float32(unit), np.float32(0)) - shading
        for values in (raw, stacks.mean(axis=1))
    )
    noise = _noise(raw, inside)
    # Pores are found in a smoothed copy, but their grey is read from the raw one.
    smooth, left = _smoothed(stacked, inside, max(0.45, 1 - 1.5 * noise))
    values = smooth[inside][:: 1 + inside.size // 300_000]
    darkest, upper = (float(value) for value in np.quantile(values, [3e-4, 0.75]))
    darkest = min(darkest, upper - 1e-5)
    matrix = matrix_peak(values, darkest, upper)
    smooth[~inside] = matrix

    air, source, follows = (
        matrix - max(16 * float(upper - np.median(values)), 8 * noise, 0.01),
        "assumed",
        0.0,
    )
    resolved = False
    if _has_pores(smooth, inside, darkest, matrix):
        bright = min(max(matrix, float(np.quantile(values, 0.85))), matrix + 0.4 * (matrix - darkest))
        matrix = max(matrix, _grain_level(raw, smooth, inside, darkest, bright))
        contrast = matrix - darkest
        # Shading is taken to scale the contrast, until the pores show otherwise.
        smooth += shading * ((matrix - smooth) / np.float32(contrast)).clip(0, 1)
        pores = find_air(raw, smooth, matrix, contrast, left)
        shade = shading[pores.middles]
        within = raw[pores.middles] + shade
        slope = _air_shading(within, shade, contrast)
        level = min(_mean(within - slope * shade), matrix - 0.3 * contrast)
        # A few patches that barely stand out of the noise are clay.
        if noise < 0.7 * (matrix - level) or np.mean(values < (level + matrix) / 2) > 0.1:
            air, source, follows, resolved = level, "pores", slope, pores.side >= 5
    if outside is not None and (outside := (outside - middle) / unit) < matrix:
        lighter = (air - outside) / (matrix - outside)
        if source == "assumed" or lighter > (0.3 if resolved else 0.05):
            air, source, follows = outside, "surroundings", 0.0
    return Scale(middle + unit * float(air), middle + unit * float(matrix), unit * noise, source, follows)
