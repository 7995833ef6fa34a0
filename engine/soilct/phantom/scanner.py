"""What a scanner and its reconstruction do to the true attenuation."""

import math

import numpy as np
from scipy import ndimage

from soilct.phantom.fields import Shape, white_noise

_TRUNCATE = 3.0


def margin(sigma: float) -> int:
    """Slices that a blur needs beyond each end of its result."""
    return int(_TRUNCATE * sigma + 0.5)


def blur(volume: np.ndarray, sigma: float, sigma_z: float) -> np.ndarray:
    """Gaussian blur. The result lacks `margin(sigma_z)` slices at each end."""
    if edge := margin(sigma_z):
        weights = _kernel(sigma_z)
        count = len(volume) - 2 * edge
        blurred = weights[0] * volume[:count]
        for offset, weight in enumerate(weights[1:], 1):
            blurred += weight * volume[offset : offset + count]
        volume = blurred
    return ndimage.gaussian_filter(volume, sigma, truncate=_TRUNCATE, axes=(1, 2))


def _kernel(sigma: float) -> np.ndarray:
    edge = margin(sigma)
    weights = np.exp(-0.5 * (np.arange(-edge, edge + 1) / max(sigma, 1e-3)) ** 2)
    return (weights / weights.sum()).astype(np.float32)


def add_fringes(images: np.ndarray, strength: float, sigma: float, sigma_z: float = 0) -> np.ndarray:
    """Phase contrast: a dark line on the air side of each edge and a bright one on the other.

    A negative strength gives edges long tails, as scatter does.
    """
    if not strength:
        return images
    wide = ndimage.gaussian_filter(images, (sigma_z, sigma, sigma), truncate=_TRUNCATE)
    return images + np.float32(strength) * (images - wide)


def noise(key: tuple[int, ...], sigma: float, sigma_z: float, z0: int, shape: Shape) -> np.ndarray:
    """Gaussian noise of unit variance, correlated over `sigma` in a slice and `sigma_z` across."""
    edge = margin(sigma_z)
    field = blur(white_noise(key, z0 - edge, (shape[0] + 2 * edge, *shape[1:])), sigma, sigma_z)
    field /= np.float32((_kernel(sigma) ** 2).sum() * math.sqrt((_kernel(sigma_z) ** 2).sum()))
    return field


def rings(key: tuple[int, ...], radius: np.ndarray) -> np.ndarray:
    """Ring artefacts of about unit strength: an offset for each distance from the rotation axis."""
    rng = np.random.default_rng(key)
    offsets = rng.normal(size=4096) * np.where(rng.random(4096) < 0.05, 3, 0.6)
    return np.interp(radius, np.arange(4096), offsets, period=4096).astype(np.float32)
