"""Examples for learning the grey scale: windows of one scan, with the true greys of air and matrix."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from soilct.phantom import scanner
from soilct.phantom.artefacts import Noises, broad_ring, noise_patch, ring_patch
from soilct.phantom.ranges import log_uniform, sometimes
from soilct.phantom.sections import SIDE, Section, resampled, smooth_pattern

INVERTED = 0.12


class ScanWindows(NamedTuple):
    """All but `inverted` are (n, side, side). `grey` is NaN where there is no soil."""

    grey: np.ndarray
    air: np.ndarray
    matrix: np.ndarray
    phases: np.ndarray
    inverted: bool


def _cut(rng: np.random.Generator, section: Section, zoom: float, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A window. As in a survey, some are placed where the soil is darkest."""
    span = min(side / zoom, SIDE - 2)
    corners = rng.uniform(0, SIDE - 1 - span, (3 if rng.random() < 0.4 else 1, 2))
    boxes = [np.s_[int(y) : int(y + span) : 3, int(x) : int(x + span) : 3] for y, x in corners]
    darkest = np.argmin([section.grey[box].astype(np.float32).min() for box in boxes])
    rows, columns = (np.floor(start) + np.arange(side) / zoom for start in corners[darkest])
    nearest = np.ix_(*(np.rint(at).astype(np.intp) for at in (rows, columns)))
    grey = section.grey[nearest].astype(np.float32) if zoom == 1 else resampled(section.grey, rows, columns)
    return grey, section.phases[nearest]


def _optics(rng: np.random.Generator, grey: np.ndarray, section: Section, zoom: float) -> np.ndarray:
    if zoom > 1.5:
        grey = scanner.blur(grey, rng.uniform(0.3, 0.6) * zoom, 0)
    # Rock is mostly scanned finely, which brings fringes and noise.
    chance = rng.uniform(0.55 if section.is_rock else 0, 1)
    if chance < 0.25:
        # Scatter and loose linings give edges long tails.
        return scanner.add_fringes(grey, -rng.uniform(0.05, 0.3), rng.uniform(2.5, 6))
    if chance > 0.72:
        fringed = scanner.add_fringes(
            grey,
            log_uniform(rng, 0.2, 3.5),
            (section.blur + rng.uniform(0.3, 2)) * zoom ** rng.uniform(0.5, 1),
        )
        return np.minimum(grey, fringed) if chance > 0.95 else fringed
    return grey


def _shading(rng: np.random.Generator, count: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The greys of air and of the matrix. Half of the scans have been flattened already."""
    strength = (0.25 if rng.random() < 0.45 else 1) * rng.uniform(0.2, 1.6)
    spacing = log_uniform(rng, 60, 300)
    both, gain, haze = (
        np.stack([smooth_pattern(rng, (side, side), spacing) for _ in range(count)]) * np.float32(size)
        for size in strength * rng.uniform(0, (0.05, 0.07, 0.08))
    )
    return both + haze, 1 + both + gain


def _noise(
    rng: np.random.Generator, noises: Noises, count: int, side: int, zoom: float, is_rock: bool
) -> np.ndarray:
    sigma, noise = noise_patch(rng, noises, (count, side, side))
    level = 0.008 + (0.6 * rng.random() if is_rock else 0.45 * rng.random() ** 1.8)
    level *= (rng.random() < 0.99) / max(1, 1.3 * sigma)
    if zoom > 1 and rng.random() < 0.7:
        at = np.arange(side) / zoom
        noise = np.stack([resampled(image, at, at) for image in noise])
    return np.float32(level) * noise


def _rings(rng: np.random.Generator, count: int, side: int, is_tight: bool) -> np.ndarray:
    """Dense rock lets few rays through, so its rings are strong, and they are all that it shows."""
    rings = np.zeros((count, side, side), np.float32)
    if rng.random() < (0.65 if is_tight else 0.3):
        width = 1 if rng.random() < 0.5 else log_uniform(rng, 1, 12)
        rings += np.float32(log_uniform(rng, 0.005, 0.12)) * np.stack(
            [ring_patch(rng, side, width) for _ in rings]
        )
    if rng.random() < (0.5 if is_tight else 0.04):
        rings += np.float32(rng.random()) * np.stack(
            [broad_ring(rng, side) * (rng.random() < 0.6) for _ in rings]
        )
    return rings


def draw_windows(
    rng: np.random.Generator,
    sections: Sequence[Section],
    noises: Noises,
    count: int,
    side: int,
) -> ScanWindows:
    """`count` windows from one scanner. Their soil is the same, or changes as it does with depth."""
    first = sections[int(rng.integers(len(sections)))]
    others = [sections[index] for index in rng.integers(len(sections), size=12 * (rng.random() < 0.35))]
    soils = [first, *[other for other in others if abs(math.log(other.blur / first.blur)) < 0.2][:2]]
    zoom = log_uniform(rng, 1, 4) if rng.random() < (0.5 if first.is_rock else 0.3) else 1.0
    cuts = [_cut(rng, soils[index % len(soils)], zoom, side) for index in range(count)]
    grey, phases = (np.stack(part) for part in zip(*cuts, strict=True))
    grey = _optics(rng, grey, first, zoom)
    if rng.random() < 0.05:
        # Streaks, and bubbles in a wet sample, are darker than the pores round them.
        spots = np.stack([smooth_pattern(rng, (side, side), rng.uniform(4, 12)) for _ in grey]) - 1.7
        grey -= np.float32(rng.uniform(0.2, 0.7)) * (3 * spots).clip(0, 1) * (1 - 3 * grey).clip(0, 1)
    air, matrix = _shading(rng, count, side)
    grey = air + (matrix - air) * grey + _noise(rng, noises, count, side, zoom, first.is_rock)
    grey += _rings(rng, count, side, first.porosity < 0.01)
    if rng.random() < 0.06:
        grey = ndimage.uniform_filter(grey, (1, 3, 3))
    if rng.random() < 0.3:
        grey = np.maximum(grey, np.float32(0.06 - rng.exponential(0.15)))
    if rng.random() < 0.35:
        grey = np.minimum(grey, np.float32(1.1 + rng.exponential(0.5)))
    if rng.random() < 0.2:
        levels = np.float32(rng.uniform(14, 90))
        grey = np.rint(grey * levels) / levels
    rows, columns = np.ogrid[-side // 2 : side // 2, -side // 2 : side // 2]
    for image, angle in zip(grey, rng.uniform(0, 2 * math.pi, count), strict=True):
        if reach := sometimes(rng, 0.25, -0.2, 0.5):
            image[rows * math.sin(angle) + columns * math.cos(angle) > reach * side] = np.nan
    inverted = bool(rng.random() < INVERTED)
    turn = np.s_[:, :: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
    axes = (0, 2, 1) if rng.random() < 0.5 else (0, 1, 2)
    grey, air, matrix, phases = (part[turn].transpose(axes) for part in (grey, air, matrix, phases))
    return ScanWindows(-grey if inverted else grey, air, matrix, phases, inverted)
