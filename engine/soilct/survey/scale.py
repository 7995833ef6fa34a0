"""The grey values of air and of the matrix."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from soilct_kernels import threads

# Sides of the squares that must fit in a pore for its grey to count. The first clears edge fringes.
_SQUARES = (9, 5, 3, 1)
# The noise that is left after smoothing, as a share of the contrast.
_SMOOTH_NOISE = 0.05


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


def _noise(images: np.ndarray, inside: np.ndarray) -> float:
    """The standard deviation of noise, from the differences between voxels too far apart to share it."""
    change = np.abs(images[..., 2:] - images[..., :-2])[inside[..., 2:] & inside[..., :-2]][::3]
    if not len(change):
        return 0.0
    # A mean of the small differences, since their median jumps between the steps of 8-bit data.
    return float(change[change <= 3 * np.median(change)].mean()) * 0.97


def _each(work: np.ufunc, images: np.ndarray, *arguments: float) -> np.ndarray:
    return np.stack(threads.map(lambda image: work(image, *arguments), images))


def _plateau(smooth: np.ndarray, brightest: np.ndarray, tolerance: float) -> tuple[float, np.ndarray]:
    """The darkest grey that fills whole squares, and the middles of those squares."""
    count = min(max(12, smooth.size // 4000), smooth.size - 1)
    middles = brightest <= np.partition(brightest.ravel(), count)[count]
    level = float(np.median(smooth[middles]))
    # The very darkest are so by chance, so take in all that noise could have made of the same grey.
    for _ in range(3):
        middles |= brightest <= level + tolerance
        level = float(np.median(smooth[middles]))
    return level, middles


def _is_fringed(smooth: np.ndarray, middles: np.ndarray, level: float) -> bool:
    """Tell whether the rims of the wide pores are darker than `level`."""
    for _ in range(_SQUARES[0] // 2 + 2):
        wider = ndimage.maximum_filter(middles, (1, 3, 3))
        rim = smooth[wider & ~middles]
        if len(rim) and np.quantile(rim, 0.35) < level:
            return True
        middles = wider
    return False


def _air_shading(values: np.ndarray, shading: np.ndarray, contrast: float) -> float:
    """The slope of the pores' grey against the matrix's, or 0 where the pores show too little of it."""
    shading = shading - shading.mean()
    slope = float(shading @ values / (shading @ shading + (len(values) + 2000) * (0.01 * contrast) ** 2))
    return min(max(slope, 0), 1)


def find_scale(
    images: np.ndarray, inside: np.ndarray, shading: np.ndarray | None = None, outside: float | None = None
) -> Scale:
    """Find the scale from windows (n, H, W) at full resolution, of which the part `inside` is soil.

    Air is the grey in the middle of pores, not the darkest grey, which noise and fringes set. `outside`
    is that of the air round a core, which stands in when no pore is wide enough to show it.
    """
    low, middle, high = np.quantile(images[inside][:: 1 + inside.size // 200_000], [0.002, 0.7, 0.998])
    low = low if outside is None else min(low, outside)
    unit = float(middle - low) or float(np.ptp(images[inside])) or 1.0
    images = np.where(inside, (images - np.float32(middle)) / np.float32(unit), np.float32(0))
    shading = np.zeros_like(images) if shading is None else shading * inside / np.float32(unit)
    flat, noise = images - shading, _noise(images, inside)
    sigma = min(max(0.6, 0.55 * noise / _SMOOTH_NOISE / max(0.3, 1 - 2 * noise)), 2.5)
    smooth = _each(ndimage.gaussian_filter, flat, sigma)
    values = smooth[inside][:: 1 + inside.size // 400_000]
    darkest, upper = (float(value) for value in np.quantile(values, [0.001, 0.75]))
    matrix = matrix_peak(values, darkest, upper) if upper > darkest else upper
    above, below = values[values >= matrix] - matrix, matrix - values[values <= matrix]
    spread, dark_spread = (1.48 * float(np.median(side)) if len(side) else 0.0 for side in (above, below))

    # Shading is taken to scale the contrast, until the pores show otherwise.
    contrast = max(matrix - darkest, 1e-6)
    smooth += shading * ((matrix - smooth) / np.float32(contrast)).clip(0, 1)
    smooth[~inside] = matrix
    residual = min(noise, 0.55 * noise / sigma)
    plateaus = [
        _plateau(smooth, _each(ndimage.maximum_filter, smooth, side), 0.03 * contrast + chance * residual)
        for side, chance in zip(_SQUARES, (2, 1.5, 1.2, 0.8), strict=True)
    ]
    wide, middles = plateaus[0]
    fringed = wide < matrix - 0.55 * contrast and _is_fringed(smooth, middles, wide - 0.04 * contrast)
    lowest = wide if fringed else min(level for level, _ in plateaus)
    # Prefer the widest squares that agree, since chance darkens them least.
    width = next(i for i, (level, _) in enumerate(plateaus) if level <= lowest + residual + 0.02 * contrast)
    air, middles = plateaus[width]
    source, follows = "pores", _air_shading(images[middles], shading[middles], contrast)
    air -= follows * float(shading[middles].mean())

    if outside is not None:
        outside = (outside - middle) / unit
        if air - outside > (0.3 if width < 2 else 0.05) * (matrix - outside):
            air, source, follows = outside, "surroundings", 0
    elif matrix - air <= 4.5 * spread + 1e-6 and dark_spread <= 1.35 * spread + 1e-6:
        air, source, follows = matrix - max(12 * spread, 6 * noise, 0.01), "assumed", 0
        air = min(air, matrix - (high - middle) / unit)
    return Scale(float(middle + unit * air), float(middle + unit * matrix), unit * noise, source, follows)


def air_and_matrix(images: np.ndarray) -> tuple[float, float]:
    """The scale of loose slices (n, H, W) that hold nothing but soil."""
    some = images[:: max(1, images.size // 2_000_000)].astype(np.float32)
    scale = find_scale(some, np.isfinite(some))
    return scale.air, scale.matrix
